"""How many rows to label: deciding beforehand, or looking as they come. See docs/guarantee.md."""

import math
from bisect import bisect_left
from typing import Any

import numpy as np

from gibbsbound import arguments
from gibbsbound.bounds.elementwise import elementwise

MOST_PLANNED = 10**10  # rows


def share_of(count: int) -> float:
    """Return the share of δ for one of the counts 1, 2, 3, ..., whose shares sum to 1."""
    return 1 / (count * (count + 1))


def mixture_nats(total: float, units: int) -> float:
    """Return minus the log chance of a sequence of coins, if their rate has Jeffreys's prior."""
    log_beta = math.lgamma(total + 0.5) + math.lgamma(units - total + 0.5) - math.lgamma(units + 1)
    return math.log(math.pi) - log_beta


def mixture_bound(total: float, units: int, delta: float) -> float:
    """Bound the mean of losses in [0, 1] from their `total`, at every number of units at once.

    It is the largest rate against which Jeffreys's mixture has not won 1/δ, rounded up.
    """
    if total >= units:
        return 1.0
    rounding = 1e-14 * (10 + units * math.log(units))
    nats = mixture_nats(total, units) - math.log(delta) + rounding
    inside, outside = total / units, 1.0
    while (rate := (inside + outside) / 2) not in (inside, outside):
        if -total * math.log(rate) - (units - total) * math.log1p(-rate) > nats:
            outside = rate
        else:
            inside = rate
    return outside


@elementwise
def rows_needed(error: float, target: float, delta: float = 0.05, power: float = 0.8) -> int:
    """Return how many rows to label, for `test_set` to be likely to reach a target.

    That chance falls with each row until one more error is allowed, and then jumps. This is the
    number from which it stays at `power` or above.

    Parameters
    ----------
    error : float
        The true error rate that you expect.
    target : float
        The bound that you need, which must be above `error`.
    delta : float
        The probability with which that bound may fail. Beside further claims, it has half of a
        certificate's.
    power : float
        The chance of reaching the target.

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> bounds.rows_needed(0.03, 0.05)
    694
    """
    from scipy.stats import binom, nbinom

    error, target = arguments.number("error", error, 0, 1), arguments.fraction("target", target)
    delta, power = arguments.fraction("delta", delta), arguments.fraction("power", power, usual=0.8)
    if error >= target:
        raise ValueError(
            f"No number of rows is likely to prove {target!r} of a true error of {error!r}. The "
            "target must be above the error."
        )

    def fewest_rows(errors: Any) -> Any:  # on which so many errors still prove the target
        return errors + 1 + nbinom.isf(delta, errors + 1, target)

    def suffices(errors: Any) -> Any:  # even on the last row before so many are allowed
        return binom.cdf(errors - 1, fewest_rows(errors) - 1, error) >= power

    most = 1
    while fewest_rows(most) < MOST_PLANNED and not suffices(most):
        most *= 2
    first = bisect_left(range(most), True, 1, key=suffices)
    # Rows come whole, so the chance may dip again within a standard deviation or two.
    near = np.arange(first - 1, first + 2 * math.isqrt(first) + 64)
    rows = int(fewest_rows(near[~suffices(near)].max()))
    if rows > MOST_PLANNED:
        raise ValueError(f"That takes over {MOST_PLANNED:,} rows. Raise the target.")
    return rows
