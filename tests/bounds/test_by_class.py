"""Bounds on each class's error."""

import math

import numpy as np
import pytest
from exact import screening
from hypothesis import given, strategies as st
from printed import words
from scipy.special import rel_entr

import gibbsbound as gb
from gibbsbound.bounds.by_class import joint_bound

QUICK = {"effort": 0.1, "seed": 0}


def test_the_joint_bounds_of_two_classes():
    risks, counts, costs = np.array([0.1, 0.2]), np.array([100, 900]), np.full(2, 0.5)
    budget = 5 + math.log(20)
    maurer = joint_bound(
        risks, counts, costs, budget + math.log(gb.bounds.xi(100) * gb.bounds.xi(900))
    )
    assert maurer[0] == pytest.approx(0.26778601, abs=1e-8)
    assert joint_bound(risks, counts, costs, budget, np.array([1, 0.3]))[0] == pytest.approx(
        0.40596, abs=1e-5
    )


@given(
    st.tuples(*[st.floats(0, 1)] * 2), st.tuples(*[st.integers(0, 3000)] * 2),
    st.floats(0.01, 0.99), st.floats(0.5, 50), st.none() | st.floats(0.05, 4),
)  # fmt: skip
def test_the_joint_bound_is_the_maximum_over_a_grid(risks, counts, cost, budget, constant):
    risks, counts, costs = np.array(risks), np.array(counts), np.array([cost, 1 - cost])
    # A class may do best to spend nothing, and stay at its own risk.
    grid = np.append(np.linspace(0, 1, 501), risks)[:, None].clip(1e-12, 1 - 1e-12)
    if constant is None:
        spent = counts * (rel_entr(risks, grid) + rel_entr(1 - risks, 1 - grid))
    else:
        spent = counts * (-np.log1p(np.expm1(-constant) * grid) - constant * risks)
    allowed = spent[:, :1] + spent[:, 1] <= budget
    largest = np.max(cost * grid + (1 - cost) * grid.T, where=allowed, initial=0)
    bound = joint_bound(risks, counts, costs, budget, constant and np.full(2, constant))[0]
    assert largest <= bound < largest + 0.01


def test_a_class_that_is_mostly_missed_is_pointed_out():
    # The best rule misses 83% of the sick when they are one in 100, and 13% when they are half.
    rare, even = (gb.certify(*screening(3000, share), **QUICK) for share in (0.01, 0.5))
    assert rare.class_errors["sick"] > 0.5 and "use loss=Balanced()" in words(rare)
    assert "Balanced" not in words(even)


def test_balanced_bounds_recomputed_by_hand():
    X, y = screening(3000)
    made = gb.certify(X, y, loss=gb.Balanced({"sick": 3}), **QUICK)
    rest = np.delete(np.arange(3000), made.prior_indices)
    errors = made.gibbs.class_errors(X.iloc[rest], y[rest])
    assert errors == pytest.approx(made.class_errors)
    for label, error in errors.items():
        by_hand = gb.bounds.maurer(error, made.kl, int(np.sum(y[rest] == label)), 0.005)
        assert made.gibbs.class_bounds[label] == pytest.approx(by_hand)
    assert made.empirical_risk == pytest.approx(0.25 * errors["healthy"] + 0.75 * errors["sick"])
    assert made.statement.joint_delta == pytest.approx(0.04) and made.verify(X, y)
    # The bounds survive another prevalence.
    test = screening(20_000, 0.5, seed=1)
    for predictor in (made.gibbs, made.single, made.vote):
        assert predictor.error(*test) < predictor.bound
        assert all(e < predictor.class_bounds[c] for c, e in predictor.class_errors(*test).items())


@pytest.mark.parametrize("predictor", ["ensemble", "single"])
@pytest.mark.parametrize("prior", [gb.Gaussian(), gb.Learned()], ids=repr)
def test_a_target_is_reached_or_said_not_to_be(prior, predictor):
    def aimed(rows, target):
        loss = gb.Balanced(miss_at_most={"sick": target})
        return gb.certify(
            *screening(rows, 0.3), gb.Linear(prior=prior), loss=loss, predictor=predictor, **QUICK
        )

    target = 0.08 if predictor == "single" else 0.16  # a vote's bounds are doubled
    strict, loose, hopeless = aimed(5000, target), aimed(5000, 4 * target), aimed(200, 0.01)
    assert strict.reached and "was reached" in words(strict)
    assert target / 2 < strict.default.class_bounds["sick"] <= target
    assert loose.reached and loose.class_bounds["healthy"] < strict.class_bounds["healthy"] < 0.5
    assert not hopeless.reached and "was NOT reached" in words(hopeless)
