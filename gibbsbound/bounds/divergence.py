"""Kullback-Leibler divergences, and inverses of the binary one that round outward."""

import math
import sys

import numpy as np
from numpy.typing import ArrayLike

from gibbsbound import arguments
from gibbsbound.bounds.elementwise import elementwise

_ROUNDING = 16 * sys.float_info.epsilon


@elementwise
def kl_upper(risk: float, budget: float) -> float:
    """Return the largest q with kl(risk‖q) ≤ budget, rounded up.

    Parameters
    ----------
    risk : float
        An empirical risk, in [0, 1].
    budget : float
        The divergence allowed, in nats. It may be infinite.

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.kl_upper(0.1, 0.05), 4)
    0.2201
    """
    return _invert(risk, budget, 1.0)


@elementwise
def kl_lower(risk: float, budget: float) -> float:
    """Return the smallest q with kl(risk‖q) ≤ budget, rounded down.

    `risk` is in [0, 1], and `budget` is the divergence allowed, in nats.

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> bounds.kl_lower(0.1, 0.05) < 0.1
    True
    """
    return _invert(risk, budget, 0.0)


def _invert(risk: float, budget: float, outside: float) -> float:
    """Bisect, moving the outer end only to points that are beyond the root despite rounding."""
    inside = risk = arguments.number("risk", risk, 0, 1)
    if budget == math.inf:
        return outside
    budget = arguments.number("the kl budget", budget, 0)
    if budget == 0:
        return risk
    while (middle := (inside + outside) / 2) not in (inside, outside):
        first = _term(risk, middle, middle - risk)
        second = _term(1 - risk, 1 - middle, risk - middle)
        error = _ROUNDING * (abs(first) + abs(second)) + sys.float_info.min
        if first + second - error >= budget:
            outside = middle
        else:
            inside = middle
    return outside


def _term(old: float, new: float, change: float) -> float:
    """Return old·log(old/new) to a few ulps, given change = new − old."""
    if old == 0:
        return 0.0
    if abs(change) <= old / 2:
        return -old * math.log1p(change / old)
    ratio = old / new
    if sys.float_info.min < ratio < math.inf:
        return old * math.log(ratio)
    return old * (math.log(old) - math.log(new))


def kl_discrete(posterior: ArrayLike, prior: ArrayLike) -> float:
    """Return KL(Q‖P) between distributions on a finite set.

    Parameters
    ----------
    posterior : array_like
        Probabilities that sum to 1.
    prior : array_like
        Weights of the same hypotheses, summing to at most 1.

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.kl_discrete([1, 0], [0.5, 0.5]), 4)
    0.6931
    """
    from scipy.special import rel_entr

    q, p = np.asarray(posterior, dtype=float), np.asarray(prior, dtype=float)
    if q.shape != p.shape:
        raise ValueError(f"The posterior has shape {q.shape} but the prior {p.shape}; match them.")
    if not (np.all(q >= 0) and abs(q.sum() - 1) <= 1e-9):
        raise ValueError("The posterior must be non-negative and sum to 1; divide it by its sum.")
    if not (np.all(p >= 0) and p.sum() <= 1 + 1e-9):
        raise ValueError("The prior must be non-negative and sum to at most 1; scale it down.")
    return max(0.0, float(rel_entr(q, p).sum()))


def kl_gaussian(
    mean: ArrayLike,
    covariance: ArrayLike = 1.0,
    prior_mean: ArrayLike = 0.0,
    prior_covariance: ArrayLike = 1.0,
) -> float:
    """Return KL(N(mean, covariance) ‖ N(prior_mean, prior_covariance)).

    Each covariance is a variance, a vector of variances or a matrix. A singular `covariance`,
    such as the 0 of a point mass, gives infinity.

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> bounds.kl_gaussian([1.0, 1.0])
    1.0
    """
    shift = np.atleast_1d(np.asarray(mean, dtype=float) - np.asarray(prior_mean, dtype=float))
    size = len(shift)

    def matrix(value: ArrayLike) -> np.ndarray:
        array = np.asarray(value, dtype=float)
        if array.shape not in ((), (size,), (size, size)) or not np.isfinite(array).all():
            raise ValueError(f"A covariance must be finite and fit a mean of length {size}.")
        array = array if array.ndim == 2 else array * np.eye(size)
        if not np.allclose(array, array.T) or np.linalg.eigvalsh(array)[0] < -1e-12 * array.max():
            raise ValueError("A covariance must be symmetric, with no negative eigenvalue.")
        return array

    q, p = matrix(covariance), matrix(prior_covariance)
    if not np.isfinite(shift).all() or np.linalg.eigvalsh(p)[0] <= 0:
        raise ValueError("The means must be finite and the prior's covariance positive definite.")
    sign, log_determinant = np.linalg.slogdet(q)
    if sign <= 0:
        return math.inf
    spread = np.trace(np.linalg.solve(p, q)) - size + np.linalg.slogdet(p)[1] - log_determinant
    return max(0.0, float(spread + shift @ np.linalg.solve(p, shift)) / 2)
