"""Rounding, NaN and a loss's own errors never become a small bound."""

import dataclasses
import math
import warnings

import mpmath
import numpy as np
import pytest
from broken import break_kernels
from exact import PLAIN, line, z_score
from hypothesis import example, given, settings, strategies as st

import gibbsbound as gb

QUICK = {"seed": 0, "effort": 0.02, "n_jobs": 1}
HINGE = gb.CustomLoss(lambda score, y: max(0.0, 1.0 - y * score))
STEP = gb.CustomLoss(lambda score, y: 1.0 if score * y < 0 else 0.0)
BY_HAND = {
    gb.ZeroOne(): lambda score, y: int(score * y <= 0),
    gb.Balanced(): lambda score, y: int(score * y <= 0),
    gb.Logistic(): lambda score, y: mpmath.log1p(mpmath.exp(-score * y)),
    gb.Squared(): lambda score, y: (score - y) ** 2,
    gb.Absolute(): lambda score, y: abs(score - y),
    gb.Quantile(0.75): lambda score, y: (y - score) * (0.75 - (y < score)),
    HINGE: lambda score, y: max(0, 1 - score * y),
}


@mpmath.workdps(60)
def precise_kl(made, X, y):
    """Return −log Ẑ − W[energy], with each particle's loss worked out afresh in 60 digits."""
    kept = np.delete(np.arange(len(y)), made.prior_indices)
    features, y = made.features_of(X[kept]).to_numpy(), y[kept].tolist()
    shares = [y.count(own) * 2 if made.class_bounds else len(y) for own in y]
    center, spread, risks = made.outcome.center, made.outcome.spread, []
    for particle in made.particles:
        scores = (center + spread * mpmath.fdot(row, particle) for row in features)
        losses = map(BY_HAND[made.loss], scores, y)
        risks.append(mpmath.fdot(losses, [1 / mpmath.mpf(share) for share in shares]))
    mean = mpmath.fdot(made.weights, risks) / mpmath.fsum(made.weights)
    return float(max(0, -made.log_z - made.beta * mean))


@settings(max_examples=30)
@given(st.sampled_from(list(BY_HAND)), st.integers(-3, 40), st.integers(-12, 15), st.booleans())
@example(gb.Logistic(), 30, 0, True)
@example(gb.Squared(), 3, 11, False)
@example(gb.Balanced(), 10, 0, False)
def test_any_beta_and_scale_is_refused_or_has_the_precise_kl(loss, beta, scale, wide):
    X, y = line(40, 60 if wide else 3, noise=0.5)
    y = y * 10.0**scale if loss.regression else y
    try:
        made = gb.certify(X, y, loss=loss, beta=10.0**beta, particles=4, **QUICK)
    except ValueError as error:
        assert "smaller beta" in str(error) or "beta must be at most" in str(error)
        # Only a huge energy may be refused.
        assert beta + (scale * loss.power if loss.regression else 0) > 4
        return
    assert made.verify(X, y)
    assert made.kl == pytest.approx(precise_kl(made, X, y), abs=0.1, rel=1e-3)


@pytest.mark.parametrize("log_z", [math.nan, math.inf, 40.0, -1e30])
def test_a_run_without_a_sound_kl_fails_verification_and_says_that_it_is_void(log_z):
    X, y = line(60)
    made = dataclasses.replace(gb.certify(X, y, **QUICK), log_z=log_z)
    assert not made.verify(X, y) and "void" in made.caveats[0]


def test_a_loss_that_jumps_at_a_spike_has_the_exact_partition_function(monkeypatch):
    X, y = np.eye(20), np.resize([-1, 1], 20)
    model = gb.Linear(intercept=False, standardize=False, prior=gb.Sparse(active=10))
    exact = (0.75 + 0.25 * math.exp(-3)) ** 20  # a row errs if its coefficient has the wrong sign

    def run(seed):
        try:
            options = {"seed": seed, "effort": 0.1, "particles": 8, "n_jobs": 1}
            return math.exp(gb.certify(X, y, model, loss=STEP, beta=60, **options).log_z)
        except ValueError:
            return math.nan

    assert z_score([run(seed) for seed in range(30)], exact) < 4
    break_kernels(monkeypatch, "rounding left at a spike")
    assert not z_score([run(seed) for seed in range(30)], exact) < 4


def test_certify_returns_nothing_that_verify_would_fail(monkeypatch):
    monkeypatch.setattr(gb.Absolute, "values", lambda self, s, y: 2 * np.abs(s - y[:, None]))
    with pytest.raises(ValueError, match="failed its own check"):
        gb.certify(*line(60), loss=gb.Absolute(), **QUICK)


class Picky(Exception):
    pass


def picky(score, y):
    if score > 5.0:
        raise Picky("too large")
    return max(0.0, 1.0 - y * score)


@pytest.mark.parametrize("study", [gb.certify, gb.sweep])
def test_a_loss_that_raises_is_heard_once(study, capfd, loss=gb.CustomLoss(picky)):  # noqa: B008
    with pytest.raises(Picky, match="too large"):
        study(*line(200, 5), loss=loss, **QUICK)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["coefficients", "shrink", "whiten"])
def test_a_prior_that_the_samplers_would_not_obey_is_refused(name):
    own = type("Own", (gb.LatentPrior,), {name: lambda self, latent: latent**3})

    class Cubed:
        def latent(self, features):
            return own(np.zeros(3), np.ones(3), np.zeros(3))

    with pytest.raises(ValueError, match=f"overrides LatentPrior.{name}"):
        gb.sweep(*line(60), gb.Linear(prior=Cubed()))


@pytest.mark.parametrize("constant", [0.0, 7.0, "rounded"])
def test_a_constant_target_needs_a_range(constant):
    X = line(200, 3)[0]
    y = (0.1 + X[:, 0]) - X[:, 0] if constant == "rounded" else np.full(200, constant)
    with pytest.raises(ValueError, match=r"range=\(low, high\)"):
        gb.certify(X, y, loss=gb.Squared(), **QUICK)
    with warnings.catch_warnings(action="ignore", category=gb.DataWarning):
        assert gb.certify(X, y, loss=gb.Squared((-1, 9)), **QUICK).verify(X, y)


def test_a_test_row_that_the_draws_cannot_reach_is_not_called_reliable():
    X, X_test = line(50, 3)[0], line(20, 3, seed=1)[0]
    options = {"loss": gb.Squared(), "noise": 0.5, "seed": 0, "effort": 0.3}
    y = X[:, 0] + 0.5 * line(50, seed=2)[0][:, 0]
    near = gb.compare(X, y, PLAIN, test=(X_test, X_test[:, 0] + 0.5), **options)
    covariance = np.linalg.inv(np.eye(3) + X.T @ X / 0.25)
    mean = X_test @ covariance @ X.T @ y / 0.25
    variance = 0.25 + np.sum(X_test @ covariance * X_test, axis=1)
    exact = np.mean((X_test[:, 0] + 0.5 - mean) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
    assert near.bayes.reliable and near.bayes.test_log_loss == pytest.approx(exact, abs=0.05)
    # The first has a closed form, and the second only its draws.
    for model in (PLAIN, gb.Linear(standardize=False, prior=gb.Sparse())):
        with pytest.warns(gb.ConvergenceWarning, match="test log loss"):
            far = gb.compare(X, y, model, test=(X_test, X_test[:, 0] + 40), **options)
        assert not far.bayes.reliable


def test_a_large_log_loss_in_closed_form_raises_no_false_alarm():
    X, rng = line(540, 30)[0], np.random.default_rng(0)
    y = X @ rng.normal(size=30) + rng.normal(size=540)
    options = {"loss": gb.Squared((-30, 30)), "noise": 0.2, "seed": 0, "effort": 0.3}
    bayes = gb.compare(X[:40], y[:40], PLAIN, test=(X[40:], y[40:]), **options).bayes
    covariance = np.linalg.inv(np.eye(30) + X[:40].T @ X[:40] / 0.04)
    residuals = y[40:] - X[40:] @ covariance @ X[:40].T @ y[:40] / 0.04
    variance = 0.04 + np.sum(X[40:] @ covariance * X[40:], axis=1)
    exact = np.mean(residuals**2 / variance + np.log(2 * np.pi * variance)) / 2
    # A reliable figure has a standard error of at most 0.25.
    assert exact > 5 and bayes.reliable and bayes.test_log_loss == pytest.approx(exact, abs=0.75)


@pytest.mark.filterwarnings("ignore::gibbsbound.ConvergenceWarning")
def test_the_export_warns_away_from_the_bayesians_beta():
    options = {"loss": gb.Logistic(), "draws": 60, **QUICK}
    assert gb.sample(*line(30), PLAIN, beta=30, **options).to_arviz()
    with pytest.warns(UserWarning, match="az.loo"):
        gb.sample(*line(30), PLAIN, beta=7.5, **options).to_arviz()


def test_advice_names_only_what_the_study_takes():
    with pytest.warns(gb.ConvergenceWarning, match="smaller beta_max") as caught:
        path = gb.sweep(*line(60), effort=0.003, seed=0)
    assert "etropolis" not in f"{caught[0].message}{path}" and "'tempering'" not in str(path)
    with pytest.warns(gb.ConvergenceWarning, match="method='tempering'"):
        gb.sample(*line(60), beta=9, method="metropolis", draws=5, seed=0)
