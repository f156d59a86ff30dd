"""The one form that every prior takes for the samplers."""

from dataclasses import dataclass, field

import numpy as np

from gibbsbound.arrays import Array, Frozen
from gibbsbound.bounds.statements import Forecast
from gibbsbound.kernels.transports import Identity, Shrink, Tabulated, Transport


@dataclass(frozen=True, eq=False)
class LatentPrior(Frozen):
    """The law of ``mean + factor · shrink(z)`` for z ~ N(0, I): what a prior's `fit` returns.

    Parameters
    ----------
    mean : ndarray
        A value for each feature. With many classes it may have a row for each class.
    factor : ndarray
        A square matrix, or a vector for a diagonal one. All classes share it.
    thresholds : ndarray
        Shrinking moves each coordinate towards 0 by its threshold, so zeros give a Gaussian, and
        positive values a spike and a slab.
    forecast : Forecast, optional
        What a prior that was fitted to the labels expects of the bound's rows.

    Examples
    --------
    >>> import numpy as np, gibbsbound as gb
    >>> prior = gb.LatentPrior(np.zeros(3), np.array([1.0, 0.5, 0.25]), np.zeros(3))
    >>> prior.coefficients(np.ones(3)).tolist()
    [1.0, 0.5, 0.25]
    """

    mean: Array
    factor: Array
    thresholds: Array
    forecast: Forecast | None = None
    tabulated: Tabulated | None = field(default=None, kw_only=True)  # in the place of shrinking

    def __post_init__(self) -> None:
        for name in ("mean", "factor", "thresholds"):
            object.__setattr__(self, name, np.array(getattr(self, name), float))
        shapes = self.mean.shape, self.factor.shape, self.thresholds.shape
        size = self.mean.shape[-1:]
        finite = all(np.isfinite(a).all() for a in (self.mean, self.factor, self.thresholds))
        if not (size and finite and shapes[1] in (size, 2 * size) and shapes[2] == size):
            raise ValueError(
                "A LatentPrior needs a finite mean, factor and thresholds for the same number of "
                f"features, but their shapes are {shapes}."
            )
        if self.thresholds.min() < 0:
            raise ValueError("A LatentPrior's thresholds must not be negative.")
        super().__post_init__()

    @property
    def size(self) -> int:
        """The number of features."""
        return self.mean.shape[-1]

    @property
    def classes(self) -> int:
        """The number of coefficient vectors: one, unless there are more than two classes."""
        return self.mean.size // self.size

    @property
    def transport(self) -> Transport:
        """The map of each latent coordinate."""
        return self.tabulated or (Shrink(self.thresholds) if self.thresholds.any() else Identity())

    @property
    def conic(self) -> bool:
        """Whether the length of z only scales the coefficients, which changes no label."""
        return self.transport.is_linear and not self.mean.any()

    def whiten(self, features: Array) -> Array:
        """Return what each latent coordinate adds to the score of each row."""
        return features * self.factor if self.factor.ndim == 1 else features @ self.factor

    def shrink(self, latent: Array) -> Array:
        """Move latent vectors, along the last axis, towards 0 by the thresholds."""
        return self.transport(latent)

    def coefficients(self, latent: Array) -> Array:
        """Map latent vectors, along the last axis, to coefficients."""
        latent = self.shrink(latent)
        spread = latent * self.factor if self.factor.ndim == 1 else latent @ self.factor.T
        spread += self.mean
        return spread

    def latent(self, coefficients: Array) -> Array:
        """Return latent vectors that map to some coefficients, or as near them as any does."""
        spread, factor = coefficients - self.mean, self.factor
        if factor.ndim == 1:
            return self.transport.inverse(spread / np.where(factor == 0, np.inf, factor))
        return self.transport.inverse(spread @ np.linalg.pinv(factor).T)

    def log_density(self, coefficients: Array) -> Array:
        """Return the log density of each of some predictors' coefficients."""
        spread, factor = coefficients - self.mean, self.factor
        if factor.ndim == 1:
            free = factor != 0
            logs = self.transport.log_density(spread / np.where(free, factor, 1.0))[..., free]
            stretch = np.log(np.abs(factor[free])).sum()
        else:
            logs = self.transport.log_density(spread @ np.linalg.pinv(factor).T)
            stretch = np.linalg.slogdet(factor)[1]
        return logs.reshape(len(coefficients), -1).sum(axis=1) - self.classes * stretch
