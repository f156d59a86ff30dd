"""The one form that every prior takes for the samplers."""

from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, freeze


@dataclass(frozen=True, eq=False)
class LatentPrior:
    """The law of ``mean + factor · shrink(z)`` for z ~ N(0, I).

    `factor` is a matrix, or a vector for a diagonal one. Shrinking moves each coordinate towards
    0 by its threshold, so thresholds of 0 give a Gaussian and positive ones a spike and a slab.
    """

    mean: Array
    factor: Array
    thresholds: Array

    def __post_init__(self) -> None:
        freeze(self)

    @property
    def conic(self) -> bool:
        """Whether the length of z only scales the coefficients, which changes no prediction."""
        return not (self.mean.any() or self.thresholds.any())

    def whiten(self, features: Array) -> Array:
        """Return what each latent coordinate adds to the score of each row."""
        return features * self.factor if self.factor.ndim == 1 else features @ self.factor

    def coefficients(self, latent: Array) -> Array:
        """Map latent vectors, along the last axis, to coefficients."""
        if self.thresholds.any():
            latent = latent - np.clip(latent, -self.thresholds, self.thresholds)
        spread = latent * self.factor if self.factor.ndim == 1 else latent @ self.factor.T
        return self.mean + spread
