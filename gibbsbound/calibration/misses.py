"""From the resamples' intervals to the coverage, and from that to β.

A *miss* is how far the sample's posterior mean lies from the middle of a resample's interval, where
1 is at its end. It grows about as √β, so it can be interpolated where a count could not.
"""

import numpy as np

from gibbsbound.arrays import Array

FARTHEST = 4.0
HALVES = np.array([-0.5, 0.0, 0.5])
FINER = 32  # points between each β and the next, on which a fall is looked for


def half_width(level: float) -> float:
    """Return that of a normal interval, in standard deviations."""
    from scipy.special import ndtri

    return float(ndtri((1 + level) / 2))


def of_tails(masses: Array, level: float) -> Array:
    """Return misses, from a posterior's mass on the heavier side of each mean."""
    from scipy.special import ndtri

    return np.minimum(ndtri(np.clip(masses, 0.5, 1.0)) / half_width(level), FARTHEST)


def of_draws(offsets: Array, level: float) -> Array:
    """Return the misses of unweighted draws, (draw, estimand), less the means."""
    # These are NumPy's median-unbiased quantiles, whose own call takes a tenth of a calibration.
    ordered, last, shares = np.sort(offsets, axis=0), len(offsets) - 1, 0.5 + level * HALVES
    places = np.clip((last + 4 / 3) * shares - 2 / 3, 0, last - 1e-9)
    below, above = ordered[places.astype(int)], ordered[places.astype(int) + 1]
    low, middle, high = below + places[:, None] % 1 * (above - below)
    reach = np.where(middle > 0, middle - low, high - middle)
    return np.abs(middle) / np.maximum(reach, np.abs(middle) / FARTHEST + 1e-300)


def between(grid: Array, misses: Array, beta: float) -> Array:
    """Return the misses at some β, from those on a grid that reaches it."""
    place = np.interp(np.sqrt(beta), np.sqrt(grid), np.arange(len(grid)))
    below, above = misses[int(place)], misses[min(int(place) + 1, len(grid) - 1)]
    return below + place % 1 * (above - below)


def coverages(grid: Array, misses: Array, betas: Array) -> Array:
    """Return the coverage, (β, estimand), from the misses on a grid. Past its end it is NaN."""
    shares = np.full((len(betas), misses.shape[2]), np.nan)
    for row in np.flatnonzero(betas <= grid[-1]):
        shares[row] = np.mean(between(grid, misses, betas[row]) <= 1, axis=0)
    return shares


def standard_error(coverage: Array | float, resamples: int) -> Array:
    """Return that of a share of the resamples, which stays above 0 where all are covered."""
    smoothed = (coverage * resamples + 1) / (resamples + 2)
    return np.sqrt(smoothed * (1 - smoothed) / resamples)


def fine(grid: Array) -> Array:
    """Return a grid with more points between each two."""
    places = np.arange(FINER * (len(grid) - 1) + 1) / FINER
    return np.minimum(np.interp(places, np.arange(len(grid)), np.sqrt(grid)) ** 2, grid[-1])


def calibrated(grid: Array, misses: Array, level: float) -> float | None:
    """Return the β that the misses on a grid give, if they give one."""
    betas = fine(grid)
    return last_covered(betas, coverages(grid, misses, betas).min(axis=1), level) or None


def last_covered(betas: Array, least: Array, level: float) -> float | None:
    """Return the last β before the `least` coverage falls below a level, if it does.

    A dip is passed over if the coverage later recovers well past the level. Those come where a
    posterior leaves the prior's plateau for a peak, and its mean lies between the two.
    """
    covered, sure = least >= level, least >= (1 + level) / 2
    if not covered.any():
        return None
    start = np.flatnonzero(sure)[-1] if sure.any() else covered.argmax()
    return None if covered[start:].all() else float(betas[start + covered[start:].argmin() - 1])
