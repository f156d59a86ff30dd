"""Priors that owe nothing to the rows."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gibbsbound import arguments
from gibbsbound.arrays import Array, Frozen, digest
from gibbsbound.features import FeatureMap
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.losses.base import Loss
from gibbsbound.tables.rows import PriorRows

SHOWN_VALUES = 12


@dataclass(frozen=True, eq=False, repr=False)
class Gaussian(Frozen):
    """A Gaussian prior, N(0, I) by default. It must be chosen without looking at the rows.

    Parameters
    ----------
    mean : float or array_like
        One value for all features, or one for each, with the intercept first. Many classes
        share it.
    covariance : float or array_like
        A variance, a vector of variances, or a positive definite matrix. Under the 0-1 loss, the
        overall width of a centred prior changes nothing. Under any other loss it matters.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> wide = gb.Linear(prior=gb.Gaussian(covariance=100))
    >>> gb.compare(X, y, wide, loss=gb.Logistic(), seed=0).log_evidence < 0
    True
    """

    mean: ArrayLike = 0.0
    covariance: ArrayLike = 1.0

    def __post_init__(self) -> None:
        for name, most in (("mean", 1), ("covariance", 2)):
            value = np.array(getattr(self, name), dtype=float)
            if value.ndim > most or not np.all(np.abs(value) < 1e100):
                raise ValueError(f"The prior's {name} must be finite, with at most {most} axes.")
            object.__setattr__(self, name, value)
        super().__post_init__()
        self._factor()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Gaussian) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        shown = []
        for name, default in (("mean", 0), ("covariance", 1)):
            value = getattr(self, name)
            if value.size > SHOWN_VALUES:
                head = ", ".join(f"{entry:.4g}" for entry in value.flat[:3])
                size = " by ".join(map(str, value.shape))
                shown.append(f"{name}=<{size} values: {head}, ... {digest(value)[:12]}>")
            elif value.ndim:
                shown.append(f"{name}={value.tolist()!r}")
            elif value != default:
                shown.append(f"{name}={float(value)!r}")
        return f"Gaussian({', '.join(shown)})"

    def fit(self, rows: PriorRows, features: FeatureMap, loss: Loss) -> LatentPrior:
        """Return this prior in the form that the samplers take."""
        size, mean, factor = features.size, np.asarray(self.mean), self._factor()
        for name, value in (("mean", mean), ("covariance", factor)):
            if any(length != size for length in value.shape):
                raise ValueError(
                    f"The prior's {name} has shape {value.shape}, but the class has {size} "
                    f"features{', the intercept first' if features.intercept else ''}."
                )
        factor = factor if factor.ndim else np.full(size, factor)
        return LatentPrior(np.full(size, mean), factor, np.zeros(size))

    def _factor(self) -> Array:
        covariance = np.asarray(self.covariance)
        if covariance.ndim < 2 and np.all(covariance > 0):
            return np.sqrt(covariance)
        square = covariance.ndim == 2 and len(covariance) == covariance.shape[1]
        if square and np.abs(covariance - covariance.T).max() <= 1e-8 * np.abs(covariance).max():
            try:
                return np.linalg.cholesky(covariance)
            except np.linalg.LinAlgError:
                pass
        raise ValueError(
            "The prior's covariance must be positive variances or a symmetric, positive definite "
            "matrix. If it is singular, add a little to its diagonal."
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Sparse:
    """A data-free spike-and-slab prior, for tables where few features matter.

    Each coefficient is a standard normal shrunk towards 0, and so is exactly 0 with a fixed
    probability and otherwise close to exponential in size. The intercept is never 0.

    Parameters
    ----------
    active : float, optional
        How many non-zero coefficients to expect. The default is √d / 2 of d features.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.certify(X, y, gb.Polynomial(3, prior=gb.Sparse(active=2)), seed=0).bound < 0.3
    True
    """

    active: float | None = None

    def __post_init__(self) -> None:
        if self.active is not None:
            arguments.positive("active", self.active)

    def __repr__(self) -> str:
        return "Sparse()" if self.active is None else f"Sparse(active={float(self.active)!r})"

    def fit(self, rows: PriorRows, features: FeatureMap, loss: Loss) -> LatentPrior:
        """Return this prior in the form that the samplers take."""
        from statistics import NormalDist

        size = features.size
        share = min(max((self.active or math.sqrt(size) / 2) / size, 1e-9), 0.9)
        threshold = NormalDist().inv_cdf(1 - share / 2)
        thresholds, factor = np.full(size, threshold), np.ones(size)
        if features.intercept:
            # About the size of a coefficient that is not 0.
            thresholds[0], factor[0] = 0.0, 1 / (1 + threshold / 2)
        return LatentPrior(np.zeros(size), factor, thresholds)
