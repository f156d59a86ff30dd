"""Bounds on a rate for one predictor, and thresholds chosen by them. See docs/guarantee.md."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gibbsbound.arrays import Array, log_mean_exp
from gibbsbound.bounds import classical, looks, pac_bayes

SLACK = 1e-7  # of the values' size: a threshold is moved out by this, so rounding breaks no tie
BETS = np.geomspace(1e-3, 0.9, 12)  # shares of the stake, over which a test's evidence is averaged
RISES = 2.0 ** np.arange(-4, 3)  # of a rate, in multiples of itself: each has a bet that suits it


@dataclass(frozen=True)
class Price:
    """What a predictor pays for a bound: a KL, or nothing if its losses are independent coins."""

    delta: float
    kl: float
    binomial: bool
    anytime: bool = False  # whether, with no KL, it pays for every size of a growing sample

    def upper(self, total: float, units: int) -> float:
        """Bound the mean of a loss in [0, 1], which sums to `total` over some units."""
        if not units:
            return 1.0
        if self.anytime:
            return looks.mixture_bound(total, units, self.delta)
        if self.binomial:
            return classical.test_set(min(units, math.ceil(total - 1e-6)), units, self.delta)
        return pac_bayes.maurer(min(1.0, total / units), self.kl, units, self.delta)

    def misses_allowed(self, units: int, rate: float) -> int:
        """Return the most misses whose bound is strictly below `rate`, or −1."""
        return _misses_allowed(self, units, rate)

    def units_needed(self, rate: float) -> int:
        """Return the fewest units on which no miss at all proves `rate`."""
        units = 1
        for _ in range(8):  # ξ grows so slowly that this soon settles
            nats = 0.0 if self.binomial else self.kl + math.log(pac_bayes.xi(min(units, 10**6)))
            nats = looks.mixture_nats(0, units) if self.anytime else nats
            units = math.floor((nats - math.log(self.delta)) / -math.log1p(-rate)) + 1
        return units

    def threshold(self, values: Array, weights: Array, rate: float, rounding: float = 0.0) -> float:
        """Return a t that a new value exceeds with a chance of at most `rate`, or infinity.

        Each unit's `weights` sum to 1. A value that is at the threshold lies within it, even
        if it is computed again with an error of `rounding`.
        """
        if (allowed := self.misses_allowed(round(weights.sum()), rate)) < 0:
            return math.inf
        order = np.argsort(-values)
        missed = np.searchsorted(np.cumsum(weights[order]), allowed + 1e-9, side="right")
        if (edge := float(values[order[missed]])) == math.inf:
            return edge
        size = abs(edge) + float(np.median(np.abs(values[values < math.inf])))
        return edge + SLACK * size + rounding + 1e-300


@lru_cache(maxsize=64)
def _misses_allowed(price: Price, units: int, rate: float) -> int:
    counts = range(math.ceil(rate * units))
    return bisect_left(counts, True, key=lambda misses: price.upper(misses, units) >= rate) - 1


def p_value(losses: Array, limit: float, is_rate: bool) -> float:
    """Test that independent losses, none negative, have a mean of at most `limit`.

    Betting a fixed share on loss / limit gains nothing on average. So by Ville's inequality the
    test holds its level over all the sizes of one growing sample.
    """
    bets = np.minimum(RISES * limit / max(1 - limit, 1e-9), BETS[-1]) if is_rate else BETS
    gains = np.array([np.log1p(bet * (losses / limit - 1)).sum() for bet in bets])
    return math.exp(min(0.0, -float(log_mean_exp(gains))))


def at_any_size(p_value: float, units: int) -> float:
    """Make a test of one sample size hold over all."""
    return min(1.0, p_value / looks.share_of(units))


def chernoff_p_value(rate: float, limit: float, units: int) -> float:
    """Test one sample size from its mean, which may be an average over pairs (Hoeffding, 1963)."""
    from scipy.special import rel_entr

    divergence = rel_entr(rate, limit) + rel_entr(1 - rate, 1 - limit)
    return math.exp(-units * divergence) if rate > limit else 1.0
