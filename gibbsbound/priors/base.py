"""What a prior provides."""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from gibbsbound.features import FeatureMap
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.losses.base import Loss
from gibbsbound.tables.rows import PriorRows


class Prior(Protocol):
    """Any object with this `fit` can be given as ``prior=``.

    One that needs no data may have ``latent(features)`` instead. Its `repr` names it in results
    and checkpoints. It may have ``rows_needed(rows, columns)``, to ask for a number of prior rows.

    Examples
    --------
    >>> import numpy as np, gibbsbound as gb
    >>> class Decaying:
    ...     def fit(self, rows, features, loss):
    ...         zeros = np.zeros(features.size)
    ...         return gb.LatentPrior(zeros, 1 / np.arange(1, features.size + 1), zeros)
    >>> gb.certify(X, y, gb.Linear(prior=Decaying()), seed=0).chosen
    'Linear(prior=Decaying())'
    """

    def fit(self, rows: PriorRows, features: FeatureMap, loss: Loss) -> LatentPrior:
        """Return the prior over `features.size` coefficients, given the prior rows alone."""


def is_prior(prior: object) -> bool:
    """Whether an object follows the protocol."""
    fits = hasattr(prior, "fit") and not hasattr(prior, "cdf")  # SciPy's families have one too
    return not isinstance(prior, type) and (fits or hasattr(prior, "latent"))


def rows_needed(prior: Any, rows: int, columns: int) -> int:
    """Return how many prior rows a prior asks for."""
    return int(prior.rows_needed(rows, columns)) if hasattr(prior, "rows_needed") else 0


def reads_labels(prior: Any, rows: PriorRows, features: FeatureMap, loss: Loss) -> bool:
    """Whether a prior asks for rows, or comes out otherwise if their labels are changed."""
    if hasattr(prior, "rows_needed"):
        return True
    order, classes = rows.rng().permutation(len(rows)), len(rows.classes)
    if classes:
        others = -rows.targets if classes == 2 else (rows.targets + 1) % classes
    else:
        others = 2 * rows.targets + 1
    first, *rest = (
        fitted(prior, replace(rows, targets=targets), features, loss)
        for targets in (rows.targets, rows.targets[order], others)
    )
    names = "mean", "factor", "thresholds"
    return not all(
        np.array_equal(getattr(first, n), getattr(other, n)) for other in rest for n in names
    )


def fitted(prior: Any, rows: PriorRows, features: FeatureMap, loss: Loss) -> LatentPrior:
    """Fit any prior, check what it returns, and give it a mean for each class."""
    latent = prior.fit(rows, features, loss) if hasattr(prior, "fit") else prior.latent(features)
    shape = features.shape(len(rows.classes))
    if not isinstance(latent, LatentPrior) or latent.mean.shape not in (shape, shape[-1:]):
        returned = (
            f"one of shape {latent.mean.shape}" if isinstance(latent, LatentPrior) else latent
        )
        raise ValueError(f"{prior!r} must return a LatentPrior of shape {shape}, not {returned}.")
    for name in ("coefficients", "shrink", "whiten", "conic"):
        if getattr(type(latent), name) is not getattr(LatentPrior, name) or name in vars(latent):
            raise ValueError(
                f"{type(latent).__name__} overrides LatentPrior.{name}, which the compiled "
                "samplers would not obey. Express the prior by its mean, factor and thresholds."
            )
    return replace(latent, mean=np.broadcast_to(latent.mean, shape))
