"""Drawing and resampling a population of walkers."""

import numpy as np

from gibbsbound.arrays import Array, log_sum_exp, normalized, systematic
from gibbsbound.kernels.energy import Energy
from gibbsbound.kernels.kernels import Walkers


def from_prior(number: int, energy: Energy, rng: np.random.Generator) -> Walkers:
    """Draw walkers exactly from the prior. Their totals cost nothing yet, so start at 0."""
    positions = rng.standard_normal((number, energy.size))
    headings = np.where(rng.random((number, energy.size)) < 0.5, -1.0, 1.0)
    return Walkers(positions, headings, np.zeros(number, energy.dtype))


def some(walkers: Walkers, part: slice) -> Walkers:
    """Return a view of some of the walkers."""
    return Walkers(walkers.positions[part], walkers.headings[part], walkers.errors[part])


def resample(walkers: Walkers, log_weights: Array, rng: np.random.Generator) -> None:
    """Resample in place, without bias, and give every walker the mean of the old weights."""
    parents = systematic(normalized(log_weights), len(log_weights), rng)
    for array in walkers:
        array[...] = array[parents]
    log_weights[:] = log_mean(log_weights)


def log_mean(log_weights: Array) -> float:
    """Return the logarithm of the mean weight, which estimates log Z."""
    return float(log_sum_exp(log_weights) - np.log(len(log_weights)))
