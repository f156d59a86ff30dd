"""Gibbs posteriors, PAC-Bayes trade-offs and certified classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gibbsbound.version import __version__

if TYPE_CHECKING:
    from gibbsbound import baselines, bounds
    from gibbsbound.estimator import GibbsClassifier
    from gibbsbound.models.classes import Linear, Mixture, Polynomial
    from gibbsbound.models.countable import Countable
    from gibbsbound.models.rules import Rules
    from gibbsbound.notices import ConvergenceWarning, DataWarning
    from gibbsbound.priors.fixed import Gaussian, Learned, Sparse
    from gibbsbound.results.loading import load
    from gibbsbound.studies.certifying import certify
    from gibbsbound.studies.comparing import compare
    from gibbsbound.studies.sampling import sample
    from gibbsbound.studies.selecting import mdl, srm
    from gibbsbound.studies.sweeping import sweep

__all__ = [
    "ConvergenceWarning",
    "Countable",
    "DataWarning",
    "Gaussian",
    "GibbsClassifier",
    "Learned",
    "Linear",
    "Mixture",
    "Polynomial",
    "Rules",
    "Sparse",
    "__version__",
    "baselines",
    "bounds",
    "certify",
    "compare",
    "load",
    "mdl",
    "sample",
    "srm",
    "sweep",
]

# Each name is imported on first use, so that no one waits for Numba or scikit-learn needlessly.
_HOMES = {
    "estimator": ("GibbsClassifier",),
    "models.classes": ("Linear", "Mixture", "Polynomial"),
    "models.countable": ("Countable",),
    "priors.fixed": ("Gaussian", "Learned", "Sparse"),
    "models.rules": ("Rules",),
    "notices": ("ConvergenceWarning", "DataWarning"),
    "results.loading": ("load",),
    "studies.certifying": ("certify",),
    "studies.comparing": ("compare",),
    "studies.sampling": ("sample",),
    "studies.selecting": ("mdl", "srm"),
    "studies.sweeping": ("sweep",),
}


def __getattr__(name: str) -> Any:
    if name in ("baselines", "bounds"):
        return import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
