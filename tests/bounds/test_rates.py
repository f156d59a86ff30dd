import math

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

from gibbsbound.bounds import rates
from gibbsbound.bounds.rates import Price

DRAWN, HELD_OUT = Price(0.05, 5.0, False), Price(0.05, 0.0, True)


def test_the_worked_values():
    assert DRAWN.upper(18, 120) == pytest.approx(0.33590570, abs=1e-8)
    assert 1 - DRAWN.upper(120 - 18, 120) == pytest.approx(0.04215464, abs=1e-8)
    assert 1 - DRAWN.upper(0.08 * 150, 150) == pytest.approx(0.77895551, abs=1e-8)
    prices = DRAWN, HELD_OUT, Price(0.05, 0.0, False)
    assert [price.misses_allowed(1000, 0.1) for price in prices] == [57, 84, 67]


@given(st.floats(0.005, 0.9), st.floats(1e-4, 0.5), st.floats(0, 30), st.booleans())
def test_the_units_needed_are_the_fewest(rate, delta, kl, binomial):
    price = Price(delta, kl, binomial)
    needed = price.units_needed(rate)
    assert (
        price.misses_allowed(needed + 1, rate) >= 0 > price.misses_allowed(max(needed - 2, 0), rate)
    )


def test_a_threshold_is_an_order_statistic():
    values = np.random.default_rng(0).permutation(1000).astype(float)
    assert 915 < HELD_OUT.threshold(values, np.ones(1000), 0.1) < 915.001
    assert HELD_OUT.threshold(values[:20], np.ones(20), 0.1) == math.inf


@pytest.mark.parametrize("delta", [0.05, 0.5])
def test_ties_at_the_threshold_must_be_covered(delta):
    rng, price, source = np.random.default_rng(0), Price(delta, 0.0, True), stats.binom(4, 0.5)
    edges = np.array([price.threshold(source.rvs(200, rng), np.ones(200), 0.1) for _ in range(400)])
    allowed = stats.binom.isf(1e-4, 400, delta)
    assert np.sum(source.sf(edges) > 0.1) <= allowed
    # Deploying "under the threshold" instead misses the rows that are at it.
    assert np.sum(source.sf(np.floor(edges) - 1) > 0.1) > allowed


@pytest.mark.parametrize("coins", [True, False])
def test_p_values_are_valid_and_have_power(coins):
    rng = np.random.default_rng(0)

    def rejected(mean):
        draws = rng.random((2000, 500)) < mean if coins else rng.exponential(mean, (2000, 500))
        return sum(rates.p_value(1.0 * own, 0.1, coins) <= 0.05 for own in draws)

    assert rejected(0.1) <= stats.binom.isf(1e-4, 2000, 0.05) and rejected(0.2) > 1990
