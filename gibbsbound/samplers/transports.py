"""Maps from a standard normal coordinate to the one that a prior's factor multiplies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array


class Transport(ABC):
    """A map of each coordinate on its own."""

    # Whether it is the identity. Only then may the axes be rotated, or a vector be rescaled.
    is_linear = False

    @abstractmethod
    def __call__(self, latent: Array) -> Array:
        """Map latent vectors, along the last axis."""

    @abstractmethod
    def table(self, size: int) -> Array:
        """Return what `kernels.carry` takes for each of `size` axes."""


class Identity(Transport):
    """The transport of a Gaussian prior."""

    is_linear = True

    def __call__(self, latent: Array) -> Array:
        return latent

    def table(self, size: int) -> Array:
        return np.zeros(size)


@dataclass(frozen=True, eq=False)
class Shrink(Transport):
    """Towards 0 by a threshold, which gives a spike and a slab."""

    thresholds: Array

    def __call__(self, latent: Array) -> Array:
        return latent - np.clip(latent, -self.thresholds, self.thresholds)

    def table(self, size: int) -> Array:
        return self.thresholds.copy()
