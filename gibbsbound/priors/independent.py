"""Priors that draw every coefficient from one distribution, by a table of its quantiles."""

import math
import warnings
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from gibbsbound import arguments, distributions
from gibbsbound.arrays import Array
from gibbsbound.features import FeatureMap
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.kernels.transports import GRID, Tabulated
from gibbsbound.losses.base import Loss
from gibbsbound.tables.rows import PriorRows

# Times a typical coefficient. Errors are counted on float32 margins that are updated in place, so
# a larger one would leave its rounding behind in them.
LARGEST_COUNTED, LARGEST = 1e4, 1e12


@dataclass(frozen=True, eq=False, repr=False)
class Independent:
    """Every coefficient, the intercept too, is an independent draw from one distribution.

    Its tails are cut at 10^12 times a typical coefficient, or under the 0-1 loss at 10^4 times.
    It must be chosen without looking at the rows.

    Parameters
    ----------
    distribution : continuous SciPy distribution
        Such as ``scipy.stats.t(3)`` or ``scipy.stats.laplace(scale=0.5)``.

    Examples
    --------
    >>> import gibbsbound as gb, scipy.stats
    >>> gb.certify(X, y, gb.Linear(prior=gb.Independent(scipy.stats.t(3))), seed=0).chosen
    'Linear(prior=Independent(t(3)))'
    """

    distribution: Any

    def __post_init__(self) -> None:
        distributions.check("Independent", self.distribution)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Independent) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"Independent({distributions.describe(self.distribution)})"

    def fit(self, rows: PriorRows, features: FeatureMap, loss: Loss) -> LatentPrior:
        """Return this prior in the form that the samplers take."""
        return _tabulated(self._knots, features.size, 0, loss)

    @cached_property
    def _knots(self) -> Array:
        with warnings.catch_warnings(action="ignore"):
            knots = distributions.quantiles(self.distribution, GRID)
        # Far out, some of SciPy's quantile functions give up or turn back.
        known, middle = np.isfinite(knots), len(GRID) // 2
        knots = np.interp(GRID, GRID[known], knots[known])
        lower = np.minimum.accumulate(knots[middle::-1])[:0:-1]
        return np.append(lower, np.maximum.accumulate(knots[middle:]))


@dataclass(frozen=True, repr=False)
class Horseshoe:
    """A prior that pulls most coefficients close to 0, and leaves a few large ones alone.

    Each is normal, with a standard deviation of `scale` times its own half-Cauchy draw (Carvalho,
    Polson and Scott, 2010). The intercept is N(0, 1). The tails are cut as those of `Independent`.

    Parameters
    ----------
    scale : float, optional
        The global scale, which is fixed. The default, 1/d for d features, expects about one
        coefficient beyond ±0.5. To let the rows choose, put several scales in a `Mixture`.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.certify(X, y, gb.Polynomial(3, prior=gb.Horseshoe()), seed=0).bound < 0.3
    True
    """

    scale: float | None = None

    def __post_init__(self) -> None:
        if self.scale is not None:
            arguments.number("scale", arguments.positive("scale", self.scale), 1e-50, 1e50)

    def __repr__(self) -> str:
        return "Horseshoe()" if self.scale is None else f"Horseshoe(scale={float(self.scale)!r})"

    def fit(self, rows: PriorRows, features: FeatureMap, loss: Loss) -> LatentPrior:
        """Return this prior in the form that the samplers take."""
        plain = int(features.intercept)
        scale = self.scale or 1 / max(1, features.size - plain)
        return _tabulated(scale * _horseshoe_knots(), features.size, plain, loss)


def _tabulated(knots: Array, size: int, plain: int, loss: Loss) -> LatentPrior:
    typical = float(np.abs(np.interp([-1.0, 1.0], GRID, knots)).max())
    transport = Tabulated(knots / typical, plain)
    factor, zeros = np.where(np.arange(size) < plain, 1.0, typical), np.zeros(size)
    largest = LARGEST_COUNTED if loss.is_error else LARGEST
    return LatentPrior(zeros, factor, zeros, tabulated=transport.within(largest))


@cache
def _horseshoe_knots() -> Array:
    from scipy.special import ndtr, ndtri

    # The logarithm of a half-Cauchy draw has the density sech/π, on which plain sums converge fast.
    logs, sizes = np.arange(-60, 80, 0.2), np.arange(-14, 36, 0.02)
    tails = ndtr(-np.exp(sizes[:, None] - logs)) @ (0.2 / math.pi / np.cosh(logs))
    return np.sign(GRID) * np.exp(np.interp(np.abs(GRID), -ndtri(tails), sizes))
