"""Gibbs posteriors, PAC-Bayes trade-offs and certified predictors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gibbsbound.version import __version__

if TYPE_CHECKING:
    from gibbsbound import baselines, bounds
    from gibbsbound.estimator import GibbsClassifier, GibbsRegressor
    from gibbsbound.files.loading import load
    from gibbsbound.losses.base import Loss
    from gibbsbound.losses.classification import Balanced, Logistic, ZeroOne
    from gibbsbound.losses.custom import CustomLoss
    from gibbsbound.losses.regression import Absolute, Squared
    from gibbsbound.models.classes import RBF, Features, Linear, Mixture, Polynomial, Stack
    from gibbsbound.models.countable import Countable
    from gibbsbound.models.rules import Rules
    from gibbsbound.notices import ConvergenceWarning, DataWarning
    from gibbsbound.priors.base import Prior
    from gibbsbound.priors.fixed import Gaussian, Sparse
    from gibbsbound.priors.learned import Learned
    from gibbsbound.results.certificate import Certificate
    from gibbsbound.results.comparison import Comparison
    from gibbsbound.results.curve import Point
    from gibbsbound.results.exact import ExactPath
    from gibbsbound.results.path import Path
    from gibbsbound.results.posterior import Posterior
    from gibbsbound.results.predictors import Predictor
    from gibbsbound.results.selection import Selection
    from gibbsbound.results.verification import Verification
    from gibbsbound.samplers.latent import LatentPrior
    from gibbsbound.studies.certifying import certify
    from gibbsbound.studies.comparing import compare
    from gibbsbound.studies.sampling import sample
    from gibbsbound.studies.selecting import mdl, srm
    from gibbsbound.studies.sweeping import sweep
    from gibbsbound.tables.rows import PriorRows

__all__ = [
    "RBF",
    "Absolute",
    "Balanced",
    "Certificate",
    "Comparison",
    "ConvergenceWarning",
    "Countable",
    "CustomLoss",
    "DataWarning",
    "ExactPath",
    "Features",
    "Gaussian",
    "GibbsClassifier",
    "GibbsRegressor",
    "LatentPrior",
    "Learned",
    "Linear",
    "Logistic",
    "Loss",
    "Mixture",
    "Path",
    "Point",
    "Polynomial",
    "Posterior",
    "Predictor",
    "Prior",
    "PriorRows",
    "Rules",
    "Selection",
    "Sparse",
    "Squared",
    "Stack",
    "Verification",
    "ZeroOne",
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
    "estimator": ("GibbsClassifier", "GibbsRegressor"),
    "files.loading": ("load",),
    "losses.base": ("Loss",),
    "losses.classification": ("Balanced", "Logistic", "ZeroOne"),
    "losses.custom": ("CustomLoss",),
    "losses.regression": ("Absolute", "Squared"),
    "models.classes": ("RBF", "Features", "Linear", "Mixture", "Polynomial", "Stack"),
    "models.countable": ("Countable",),
    "models.rules": ("Rules",),
    "notices": ("ConvergenceWarning", "DataWarning"),
    "priors.base": ("Prior",),
    "priors.fixed": ("Gaussian", "Sparse"),
    "priors.learned": ("Learned",),
    "results.certificate": ("Certificate",),
    "results.comparison": ("Comparison",),
    "results.curve": ("Point",),
    "results.exact": ("ExactPath",),
    "results.path": ("Path",),
    "results.posterior": ("Posterior",),
    "results.predictors": ("Predictor",),
    "results.selection": ("Selection",),
    "results.verification": ("Verification",),
    "samplers.latent": ("LatentPrior",),
    "studies.certifying": ("certify",),
    "studies.comparing": ("compare",),
    "studies.sampling": ("sample",),
    "studies.selecting": ("mdl", "srm"),
    "studies.sweeping": ("sweep",),
    "tables.rows": ("PriorRows",),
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
