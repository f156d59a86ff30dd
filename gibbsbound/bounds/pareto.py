"""Pareto-smoothed importance weights (Vehtari and others, 2024), for many rows at once.

ArviZ's own takes one row at a time, which is a hundred times slower.
"""

import math

import numpy as np

from gibbsbound.arrays import Array, normalized

GOOD_INDEX = 0.7  # beyond it, no practical number of draws gives a trustworthy mean
FEWEST_IN_TAIL = 5


def smooth_tails(log_ratios: Array) -> Array:
    """Smooth the largest of each row's ratios in place, and return the rows' tail indices."""
    draws = log_ratios.shape[1]
    size = math.ceil(min(draws / 5, 3 * math.sqrt(draws)))
    if size < FEWEST_IN_TAIL:
        return np.full(len(log_ratios), np.inf)
    rows, places = np.arange(len(log_ratios))[:, None], np.argpartition(log_ratios, -size - 1)
    places = places[:, -size - 1 :]
    places = places[rows, np.argsort(log_ratios[rows, places])]
    logs = log_ratios[rows, places]
    tail, shares = np.exp(logs - logs[:, -1:]), (np.arange(size) + 0.5) / size
    with np.errstate(all="ignore"):
        index, scale = _fit(tail[:, 1:] - tail[:, :1])
        quantiles = tail[:, :1] + scale * np.expm1(-index * np.log1p(-shares)) / index
        smoothed = np.minimum(np.log(quantiles), 0) + logs[:, -1:]
    # Ties leave nothing to fit. The largest ratio then speaks for the tail.
    fitted = np.isfinite(smoothed).all(axis=1)
    log_ratios[rows[fitted], places[fitted, 1:]] = smoothed[fitted]
    return np.where(fitted, index[:, 0], bounded_index(logs[:, -1] - logs[:, 0], draws))


def bounded_index(log_range: Array, draws: float) -> Array:
    """Return the index of the Pareto tail whose largest draw would be as far out."""
    return log_range / math.log(max(draws, 2))


def _fit(excess: Array) -> tuple[Array, Array]:
    """Fit generalised Pareto laws to rows of sorted values, as Zhang and Stephens (2009) do."""
    size = excess.shape[1]
    points = 30 + math.isqrt(size)
    rates = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = rates / (3 * excess[:, [int(size / 4 + 0.5) - 1]]) + 1 / excess[:, -1:]
    indices = np.column_stack([np.log1p(-rate[:, None] * excess).mean(axis=1) for rate in rates.T])
    weights = normalized(size * (np.log(-rates / indices) - indices))
    rate = (weights * rates).sum(axis=1, keepdims=True)
    index = np.log1p(-rate * excess).mean(axis=1, keepdims=True)
    return (size * index + 5) / (size + 10), -index / rate
