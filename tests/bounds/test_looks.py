import mpmath
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

from gibbsbound import bounds
from gibbsbound.bounds import looks
from gibbsbound.bounds.rates import Price

DELTAS = st.sampled_from([1e-9, 0.001, 0.05, 0.5])


def test_the_worked_values():
    assert looks.mixture_bound(30, 1000, 0.05) == pytest.approx(0.0540183413, abs=1e-10)
    assert bounds.test_set(30, 1000) == pytest.approx(0.0404722373, abs=1e-10)
    assert bounds.rows_needed([0.02, 0.03, 0.04], 0.05).tolist() == [286, 694, 2869]
    firsts = [
        np.argmax(chances(error, 0.05, 0.05, 3000) >= 0.8) + 1 for error in (0.02, 0.03, 0.04)
    ]
    assert firsts == [234, 601, 2698]


@given(st.integers(1, 10**7), st.floats(0, 1), DELTAS)
def test_the_mixtures_bound_is_its_root_rounded_up(units, share, delta):
    total = share * units
    bound = looks.mixture_bound(total, units, delta)

    def wealth(rate):
        with mpmath.workdps(50):
            k, rate = mpmath.mpf(total), mpmath.mpf(rate)
            mixed = mpmath.beta(k + 0.5, units - k + 0.5) / mpmath.pi
            return mixed / rate**k / (1 - rate) ** (units - k)

    assert bound == 1 or wealth(bound) >= 1 / delta > wealth(bound * (1 - 1e-6))
    assert looks.mixture_bound(min(total + 0.5, units), units, delta) >= bound


def chance_of_ever_failing(bound, rate, rows):
    """The exact chance that a bound falls below the true rate at some size."""
    alive, lowest = np.ones(1), 0
    for size in range(1, rows + 1):
        alive = np.convolve(alive, [1 - rate, rate])
        while bound(lowest, size) < rate:
            alive, lowest = alive[1:], lowest + 1
    return 1 - alive.sum()


@pytest.mark.parametrize("rate", [0.02, 0.3])
def test_it_holds_over_every_look_where_the_binomial_bound_does_not(rate):
    anytime = chance_of_ever_failing(lambda k, n: looks.mixture_bound(k, n, 0.05), rate, 1500)
    assert 0 < anytime <= 0.05 < chance_of_ever_failing(bounds.test_set, rate, 400)


def chances(error, target, delta, rows):
    """The chance that the test-set bound reaches the target, on 1, 2, ... rows."""
    sizes = np.arange(1, rows + 1)
    allowed = stats.binom.ppf(delta, sizes, target)
    allowed -= stats.binom.cdf(allowed, sizes, target) > delta
    return stats.binom.cdf(allowed, sizes, error)


@settings(max_examples=40)
@given(st.floats(0.02, 0.9), st.floats(0, 0.85), DELTAS, st.sampled_from([0.2, 0.5, 0.8, 0.99]))
def test_rows_needed_is_where_the_chance_last_falls_short(target, share, delta, power):
    rows = bounds.rows_needed(share * target, target, delta, power)
    enough = chances(share * target, target, delta, int(1.2 * rows) + 100) >= power
    assert enough[rows - 1 :].all() and (rows == 1 or not enough[rows - 2])


@pytest.mark.parametrize(("error", "fault"), [(0.05, "above the error"), (0.0499999, "over")])
def test_a_plan_that_cannot_work_is_refused(error, fault):
    with pytest.raises(ValueError, match=fault):
        bounds.rows_needed(error, 0.05)


@given(st.floats(0.001, 0.5), DELTAS)
def test_the_units_needed_at_any_time_are_the_fewest(rate, delta):
    price = Price(delta, 0.0, True, anytime=True)
    units = price.units_needed(rate)
    assert price.upper(0, units) < rate <= price.upper(0, units - 1)
