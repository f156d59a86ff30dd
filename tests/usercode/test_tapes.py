"""A user's score is differentiated exactly if it can be recorded, and still sampled if not."""

import math
from math import exp

import numba
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from starved import prepared

import gibbsbound as gb
from gibbsbound.usercode import snapshots, tapes

X = np.random.default_rng(0).uniform(0.1, 2, (70, 2))
Y = np.sin(X.sum(axis=1))
FACTOR = np.array([[1.0, 0, 0], [0.3, 0.5, 0], [-0.2, 0.1, 0.8]])


@numba.njit
def softplus(value):
    return math.log1p(exp(value))


def everything(w, x, scale=0.5):
    hidden = np.zeros(2)
    hidden[0], hidden[1] = np.tanh(w[:2] @ x), softplus(w[2] - x[0])
    waves = np.sin(w[0] * x[0]) * math.cos(w[1]) / (1 + w[2] ** 2) + x[1] ** w[0] / 9
    return scale * np.sum(hidden * w[1:]) + waves - np.sqrt(abs(w[1]) + x[0]) + max(w[0], x[1])


@pytest.fixture(scope="module")
def scouted():
    model = gb.Parametric(everything, 3, prior=gb.Gaussian(0.2, FACTOR @ FACTOR.T))
    return prepared(model, (X, Y), given_loss=gb.Squared((-2, 2)))[1]


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_the_gradient_is_that_of_the_function_in_python(scouted, seed):
    position = np.random.default_rng(seed).standard_normal((1, 3))

    def total(position):
        w = scouted.frame.coefficients(position, None)[0]
        return sum((everything(w, x) - y) ** 2 for x, y in zip(X, Y, strict=True))

    slopes = [(total(position + gap) - total(position - gap)) / 2e-7 for gap in 1e-7 * np.eye(3)]
    totals, gradients = scouted.target.slopes(position)
    assert scouted.target.inner.has_tape and totals[0] == pytest.approx(total(position), 1e-5)
    assert gradients[0] == pytest.approx(slopes, abs=1e-5 * totals[0])


@pytest.mark.parametrize(
    "function",
    [
        lambda w, x: w[0] if x[0] > 1 else w[1],
        lambda w, x: w[0] if x[0] == 1 else w[1],
        lambda w, x: w[0] if x[0] else w[1],
        lambda w, x: w[int(x[0])],
        lambda w, x: math.erf(w[0] * x[0]),
        lambda w, x: np.sum(np.arange(5000) * w[0]),
    ],
    ids=["order", "equality", "truth", "index", "another function", "too long"],
)
def test_what_a_tape_cannot_hold_is_not_recorded(function):
    assert tapes.record(snapshots.take(function), 2, 1) is None
    assert tapes.record(snapshots.take(lambda w, x: w[0] * x[0] + w[1]), 2, 1)


def test_a_tape_with_other_scores_is_not_used(monkeypatch):
    monkeypatch.setitem(tapes.STAND_INS, "cos", np.sin)
    model = gb.Parametric(everything, 3)
    assert not prepared(model, (X, Y), given_loss=gb.Squared((-2, 2)))[1].target.inner.has_tape


def test_the_function_is_asked_wherever_the_tape_is_out_of_range():
    def sigmoid(w, x):
        return 1 / (1 + np.exp(-w[0] * x[0]))

    scouted = prepared(gb.Parametric(sigmoid, 1), (X, Y), given_loss=gb.Squared((-2, 2)))[1]
    far = np.array([[-3000.0]]) @ scouted.frame.basis
    assert scouted.target.inner.has_tape
    assert scouted.target.totals(far)[0] == pytest.approx(np.sum(Y**2))
