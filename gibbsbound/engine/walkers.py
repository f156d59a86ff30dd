"""A population of walkers, and the proposals that move them."""

from typing import Any, NamedTuple

import numpy as np

from gibbsbound.arrays import Array, log_mean_exp, normalized, systematic
from gibbsbound.engine.target import Target

AIM_WIDTH = 1.2  # in standard deviations, so that the quantiles cover the posterior
STEP_IN_QUANTILES = 0.6  # for each standard deviation of a straight step
QUANTILE_STEP = 0.7  # the longest, on a circle of length 2: from the middle into a tail

# A coordinate's tilt has its reference's mean and precision, that one's share 1 − λ in its energy,
# the fall in the share before each sweep, and the log weight that it has gained by the falls.
MEAN, PRECISION, SHARE, FALL, GAIN, TILT_FIELDS = range(6)


class Walkers(NamedTuple):
    """The state of some walkers, one a row."""

    positions: Array
    headings: Array  # ±1 for each coordinate: the way in which its next step goes
    totals: Array

    @classmethod
    def from_prior(cls, number: int, target: Target, rng: np.random.Generator) -> "Walkers":
        """Draw walkers exactly from the prior. At β = 0 no total matters, so each starts at 0."""
        positions = rng.standard_normal((number, target.size))
        return cls(positions, random_headings(positions, rng), np.zeros(number, target.dtype))

    def part(self, part: slice) -> "Walkers":
        """Return a view of some of the walkers."""
        return Walkers(*(array[part] for array in self))

    def resample(self, log_weights: Array, rng: np.random.Generator) -> None:
        """Resample in place, without bias, and give every walker the mean of the old weights."""
        parents = systematic(normalized(log_weights), len(log_weights), rng)
        for array in self:
            array[...] = array[parents]
        log_weights[:] = log_mean_exp(log_weights)


def random_headings(positions: Array, rng: np.random.Generator) -> Array:
    """Toss a coin for each coordinate."""
    return np.where(rng.random(positions.shape) < 0.5, -1.0, 1.0)


class Proposals(NamedTuple):
    """How to move at one temperature or, with one more axis in front, at each of several."""

    steps: Array  # for each coordinate
    centres: Array  # of the distribution along whose quantiles each one steps, and...
    widths: Array  # ...its scale, which is 0 for all of them or for none
    near_rows: Any  # how many of the first rows a screened move sweeps, or 0 for all
    tilts: Array  # (axis, field) on a bridge, where nothing may be redrawn; elsewhere with no axes

    @classmethod
    def straight(cls, steps: Array) -> "Proposals":
        """Return steps, (β, axis), that are not aimed, and read every row."""
        zeros = np.broadcast_to(0.0, steps.shape)
        return cls(
            steps,
            zeros,
            zeros,
            np.zeros(len(steps), np.int64),
            np.zeros((len(steps), 0, TILT_FIELDS)),
        )

    @classmethod
    def aimed(cls, steps: Array, centres: Array, deviations: Array) -> "Proposals":
        """Return steps along quantiles, as long as some straight ones."""
        steps = np.minimum(STEP_IN_QUANTILES * steps / deviations, QUANTILE_STEP)
        return cls.straight(steps)._replace(centres=centres, widths=AIM_WIDTH * deviations)

    def at(self, levels: int | slice) -> "Proposals":
        """Return a copy of those at one temperature, or at some."""
        return Proposals(*(values[levels].copy() for values in self))
