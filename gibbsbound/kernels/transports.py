"""Maps from a standard normal coordinate to the one that a prior's factor multiplies."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gibbsbound.arrays import Array, Frozen

REACH = 8.0  # of a table, in z: all but 1e-15 of the prior
GRID = np.linspace(-REACH, REACH, 2049)
GENTLE = 30.0  # the most that a slope may vary over the prior's bulk, for one metric to suit it all


class Quantiles(NamedTuple):
    """A transport as the kernels read it: a table of its values at evenly spaced z."""

    knots: Array
    reach: float  # of z, on each side
    curved: Array  # whether each coordinate goes through it


class Transport(ABC):
    """A map of each coordinate on its own."""

    # Whether it is the identity. Only then may the axes be rotated, or a vector be rescaled.
    is_linear = False

    @property
    def is_gentle(self) -> bool:
        """Whether it is smooth enough for moves across the axes. A spike or a funnel is not."""
        return self.is_linear

    def slopes(self, latent: Array) -> Array:
        """Return the map's slope along each coordinate."""
        return (self(latent + 0.01) - self(latent - 0.01)) / 0.02

    @abstractmethod
    def __call__(self, latent: Array) -> Array:
        """Map latent vectors, along the last axis."""

    @abstractmethod
    def inverse(self, values: Array) -> Array:
        """Return latent vectors that map to some values."""

    @abstractmethod
    def table(self, size: int, vectors: int = 1) -> Any:
        """Return what `scores.carry` takes for some vectors of `size` axes, end to end."""

    @abstractmethod
    def log_density(self, values: Array) -> Array:
        """Return the log density of each mapped coordinate or, at a spike, its log mass."""


class Identity(Transport):
    """The transport of a Gaussian prior."""

    is_linear = True

    def __call__(self, latent: Array) -> Array:
        return latent

    def inverse(self, values: Array) -> Array:
        return values

    def table(self, size: int, vectors: int = 1) -> Array:
        return np.zeros(size * vectors)

    def log_density(self, values: Array) -> Array:
        return _log_normal(values)


@dataclass(frozen=True, eq=False)
class Shrink(Transport):
    """Towards 0 by a threshold, which gives a spike and a slab."""

    thresholds: Array

    def __call__(self, latent: Array) -> Array:
        return latent - np.clip(latent, -self.thresholds, self.thresholds)

    def inverse(self, values: Array) -> Array:
        return values + np.sign(values) * self.thresholds

    def table(self, size: int, vectors: int = 1) -> Array:
        return np.tile(self.thresholds, vectors)

    def log_density(self, values: Array) -> Array:
        spikes = [math.log(math.erf(each / math.sqrt(2)) or 1.0) for each in self.thresholds]
        return np.where(values == 0, spikes, _log_normal(np.abs(values) + self.thresholds))


@dataclass(frozen=True, eq=False)
class Tabulated(Transport, Frozen):
    """Straight lines through a quantile function's values on `GRID`.

    The prior is the law of this very map, so the table's coarseness costs no soundness.
    """

    knots: Array  # rising, with a typical size of 1
    plain: int = 0  # how many of the first coordinates stay normal

    @property
    def is_gentle(self) -> bool:
        slopes = np.diff(self.knots)[np.abs(GRID[1:]) < 2]
        return bool(slopes.max() < GENTLE * slopes.min())

    def __call__(self, latent: Array) -> Array:
        spots = (latent / REACH + 1) * (len(self.knots) - 1) / 2
        below = np.clip(spots, 0, len(self.knots) - 2).astype(int)
        values = self.knots[below] + (spots - below) * np.diff(self.knots)[below]
        return np.where(self._curved(latent.shape[-1]), values, latent)

    def inverse(self, values: Array) -> Array:
        return np.where(self._curved(values.shape[-1]), np.interp(values, self.knots, GRID), values)

    def table(self, size: int, vectors: int = 1) -> Quantiles:
        return Quantiles(self.knots.copy(), REACH, np.tile(self._curved(size), vectors))

    def log_density(self, values: Array) -> Array:
        below = np.clip(np.searchsorted(self.knots, values) - 1, 0, len(self.knots) - 2)
        slopes = np.maximum(np.diff(self.knots) / np.diff(GRID), 1e-100)[below]
        curved = _log_normal(GRID[below] + (values - self.knots[below]) / slopes) - np.log(slopes)
        return np.where(self._curved(values.shape[-1]), curved, _log_normal(values))

    def within(self, largest: float) -> "Tabulated":
        """Return a copy whose values stop at ±`largest`."""
        return replace(self, knots=np.clip(self.knots, -largest, largest))

    def _curved(self, size: int) -> Array:
        return np.arange(size) >= self.plain


def _log_normal(latent: Array) -> Array:
    return -(latent**2 + math.log(2 * math.pi)) / 2
