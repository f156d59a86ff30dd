"""Real-valued losses against closed forms, and what their certificates state."""

import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import arviz as az
import numpy as np
import pytest
from exact import PLAIN, States, line, sobol, z_score
from hypothesis import given, strategies as st
from printed import printed_scores
from scipy import stats

import gibbsbound as gb
from gibbsbound.bounds.statements import Betting
from gibbsbound.engine import checkpoint, jobs
from gibbsbound.losses import compiled

QUICK = {"effort": 0.05, "seed": 0}
HINGE = gb.CustomLoss(lambda score, y: max(0.0, 1.0 - y * score))
HUBER = gb.CustomLoss(lambda score, y: math.sqrt(1 + (score - y) ** 2), regression=True)


def plane(rows, size=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, size))
    return X, X @ np.linspace(1, -0.5, size) + 0.5 * rng.normal(size=rows)


def log_evidence(X, y, noise, variance=1.0):
    # Through the singular values, which a badly conditioned X needs.
    left, values, _ = np.linalg.svd(X)
    spreads = np.hypot(np.pad(values * variance**0.5, (0, len(y) - len(values))), noise)
    return stats.norm.logpdf(left.T @ y, scale=spreads).sum()


def test_gaussian_evidence_and_its_standard_error():
    X, y = plane(40)
    noises, misses = np.array([0.5, 2.0]), []
    betas = 40 / (2 * noises**2)
    exact = [log_evidence(X, y, noise) + 20 * math.log(2 * math.pi * noise**2) for noise in noises]
    for seed in range(50):
        path = gb.sweep(X, y, PLAIN, loss=gb.Squared(), beta_max=betas[0], effort=0.03, seed=seed)
        table = path.table(betas).set_index("beta").loc[betas]
        misses.append(abs(table["log_z"] - exact) / table["log_z_se"])
    # At the coldest β a reference is exact, so the error there is only a limit on rounding.
    assert (
        np.mean(np.less(misses, 2), axis=0).min() >= 0.85 > np.mean(np.less(misses, 1), axis=0)[1]
    )


def test_a_badly_conditioned_polynomial():
    x = np.random.default_rng(0).uniform(0, 6, 15)
    X, y = x[:, None] ** np.arange(7), np.sin(x)
    model = gb.Linear(intercept=False, standardize=False, prior=gb.Gaussian(covariance=200))
    result = gb.compare(X, y, model, loss=gb.Squared(), noise=0.25, effort=0.3, seed=0)
    error = result.log_evidence - log_evidence(X, y, 0.25, 200)
    assert abs(error) < 4 * result.log_evidence_se < 0.6


@pytest.mark.parametrize("unit", [1.0, 1e-6, 1e5])
def test_compare_finds_the_noise_in_any_units(unit):
    (X, y), (X_test, y_test) = plane(300), plane(2000, seed=1)
    test = X_test, unit * (y_test + 7)
    result = gb.compare(X, unit * (y + 7), loss=gb.Squared(), test=test, effort=0.2, seed=0)
    assert result.best_noise == pytest.approx(0.5 * unit, rel=4 / (2 * 300) ** 0.5)
    best = 0.5 * math.log(2 * math.pi * math.e * (0.5 * unit) ** 2)
    assert abs(result.bayes.test_log_loss - best) < 0.08
    assert (
        result.pac_bayes.test_error < result.pac_bayes.bound_estimate < result.bayes.bound_estimate
    )
    assert result.forecast == pytest.approx(result.bayes.test_error, rel=0.25)


@pytest.mark.parametrize("name", ["logistic", "absolute", "custom"])
def test_evidence_error_and_draws_against_quadrature(name):
    X, y = plane(25, 2) if name == "absolute" else line(25)
    w = sobol(2)
    scores = w @ X.T
    loss, noise, logs = {
        "logistic": (gb.Logistic(), None, stats.logistic.logcdf(y * scores)),
        "absolute": (gb.Absolute((-9, 9)), 0.7, stats.laplace.logpdf(y, scores, 0.7)),
        "custom": (HINGE, None, -np.maximum(0, 1 - y * scores)),
    }[name]
    errors = np.abs(np.clip(scores, -9, 9) - y) if loss.regression else y * scores <= 0
    states = States(w, np.full(len(w), 1 / len(w)), -logs.sum(axis=1))
    result = gb.compare(X, y, PLAIN, loss=loss, noise=noise, effort=0.3, seed=0)
    assert abs(result.log_evidence - states.log_z(1)) < 4 * result.log_evidence_se < 0.2
    bayes = result.bayes
    assert (
        abs(bayes.empirical_error - states.mean(errors.mean(axis=1), 1))
        < 4 * bayes.empirical_error_se
    )
    for method in ("metropolis", "tempering"):
        drawn = gb.sample(
            X, y, PLAIN, loss=loss, beta=bayes.beta, method=method, chains=30, draws=100, seed=0
        )
        means = drawn.coefficient_draws.mean(axis=1)
        assert (
            z_score(means, states.mean(w, 1)).max() < 4 < z_score(means, states.mean(w, 0.5)).max()
        )


@given(st.lists(st.floats(-200, 200, width=32), min_size=6, max_size=6), st.booleans())
def test_the_compiled_losses_are_the_plain_ones(numbers, many):
    scores = np.reshape(numbers, (2, 1, 3)) if many else np.reshape(numbers, (6, 1))
    targets, classes = (np.array([2, 0]), 3) if many else (np.array([1, -1] * 3), 1)
    scratch = np.zeros((2 * classes + 2, len(targets)), np.float32)
    scratch[:classes] = scores.reshape(len(targets), -1).T
    arrays = scratch, targets.astype(float), np.ones(len(targets))
    call = compiled.built_in("softmax" if many else "logistic").ctypes
    pointers = [
        array.ctypes.data_as(kind) for array, kind in zip(arrays, call.argtypes, strict=False)
    ]
    total = call(*pointers, classes, len(targets), len(targets), 0.0, 1.0)
    assert total == pytest.approx(gb.Logistic().values(scores, targets).sum(), rel=1e-6, abs=1e-6)


def test_real_risks_from_any_sampler():
    rng, betas = np.random.default_rng(0), np.array([0, 0.5, 1.2, 2.3, 4])
    density = gb.bounds.estimate([rng.gamma(5, 1 / (1 + beta), 20_000) for beta in betas], betas)
    point = density.at(3)
    assert abs(point.log_z + 5 * math.log(4)) < 4 * point.log_z_se < 0.08
    assert abs(point.empirical_risk - 5 / 4) < 4 * point.empirical_risk_se


def test_the_betting_bound():
    losses, weights = np.tile([0, 0.02, 0.04, 0.14], 250)[:, None], np.ones(1000)
    statement = Betting(1000, 0.05, (0.9,))
    statistics = statement.sums(losses, weights, weights)[0] / 1000
    assert statement.bound(statistics, 5) == pytest.approx(0.0598515063, abs=1e-10)
    assert gb.bounds.maurer(0.05, 5, 1000) == pytest.approx(0.0904387347, abs=1e-10)
    coins = statement.sums(1.0 * (losses > 0.1), weights, weights)[0] / 1000
    assert statement.bound(coins, 5) == pytest.approx(
        gb.bounds.catoni(0.25, 5, 1000, c=math.log(10))
    )


@pytest.mark.parametrize("loss", [gb.Squared((-2, 2)), gb.Absolute((-2, 2))], ids=repr)
def test_a_regressions_bound_recomputed_by_hand(loss):
    X, y = plane(300)
    made = gb.certify(X, y, PLAIN, loss=loss, **QUICK)
    predictions, scale = np.clip(X @ made.particles.T, -2, 2), 4**loss.power
    errors = np.abs(predictions - np.clip(y, -2, 2)[:, None]) ** loss.power / scale
    energy = (np.abs(X @ made.particles.T - y[:, None]) ** loss.power).mean(axis=0) @ made.weights
    budget = (-made.log_z - made.beta * energy + math.log(8 / 0.05)) / 300
    etas = made.statement.etas
    each = [
        -math.expm1(np.log1p(-eta * errors).mean(axis=0) @ made.weights - budget) / eta
        for eta in etas
    ]
    assert len(etas) == 8 and made.bound == made.mean.bound == pytest.approx(
        scale * min(each), rel=1e-4
    )
    assert np.allclose(made.mean.predict(X), predictions @ made.weights)
    assert made.mean.error(X, y) <= made.gibbs.error(X, y) == pytest.approx(made.empirical_risk)
    assert made.m == 300 and "clipped to the range from -2.0 to 2.0" in " ".join(str(made).split())


def test_logistic_shares_delta_between_the_error_and_the_brier_score():
    X, y = line(400)
    made = gb.certify(X, y, PLAIN, loss=gb.Logistic(), beta="bayes", **QUICK)
    chances = stats.logistic.cdf(X @ made.particles.T)
    assert made.beta == 400 and made.bound == gb.bounds.maurer(
        made.empirical_risk, made.kl, 400, 0.025
    )
    assert made.statement.delta == 0.025 and "Brier" in str(made)
    assert np.allclose(made.mean.predict(X), chances @ made.weights)
    assert made.mean.error(X, y) == pytest.approx(np.mean((chances @ made.weights - (y > 0)) ** 2))
    assert ((chances - (y > 0)[:, None]) ** 2).mean(axis=0) @ made.weights < made.mean.bound < 0.25


@pytest.mark.parametrize("prior", [gb.Gaussian(), gb.Sparse(), gb.Learned()], ids=repr)
@pytest.mark.parametrize(
    "loss", [gb.Logistic(), gb.Squared(), gb.Absolute(), HINGE, HUBER], ids=repr
)
def test_every_loss_under_every_prior(loss, prior, tmp_path):
    (X, y), test = (
        plane(n, seed=n) if loss.regression else line(n, 3, seed=n) for n in (600, 5000)
    )
    model = gb.Mixture([gb.Linear(prior=prior), gb.Polynomial(2, prior=prior)])
    made = gb.certify(X, y, model, loss=loss, **QUICK)
    made.save(tmp_path / "model.nc")
    loaded = gb.load(tmp_path / "model.nc")
    assert made.gibbs.error(*test) < made.bound < made.baseline
    assert made.verify(X, y) and loaded.verify(X, y) and str(loaded) == str(made)
    assert np.array_equal(loaded.gibbs.predict(X, seed=0), made.gibbs.predict(X, seed=0))


def test_a_regressions_printed_rule_and_coefficients(mixed):
    X, y = mixed[["age", "town"]], mixed["größe"] + mixed["age"].fillna(0)
    single = gb.certify(X, y, loss=gb.Squared(), predictor="single", **QUICK).single
    words = str(single).split()
    center, spread, low = (float(words[words.index(w) + 1]) for w in ("function:", "plus", "from"))
    assert np.allclose(center + spread * printed_scores(str(single), X)[:, 0], single.scores(X))
    terms, known = single.coefficients, X.dropna()
    own = (
        terms["intercept"]
        + terms["age"] * known["age"]
        + [terms[f"town={t}"] for t in known["town"]]
    )
    assert np.allclose(own, single.scores(known)) and single.predict(X).min() >= low


@pytest.mark.parametrize("loss", [gb.Logistic(), HINGE], ids=repr)
def test_executors_and_checkpoints_change_nothing(loss, tmp_path, monkeypatch):
    def study(**options):
        return gb.sweep(*line(80), loss=loss, beta_max=40, effort=0.2, seed=0, **options).at(40)

    expected, save = study(n_jobs=1), checkpoint.Checkpoint.save
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert study(executor=pool) == expected

    def interrupted(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint.Checkpoint, "save", interrupted)
        patch.setattr(checkpoint, "INTERVAL_SECONDS", 0)
        patch.setattr(jobs, "CHUNK_CELLS", 1e7)
        study(checkpoint=tmp_path / "run")
    assert study(checkpoint=tmp_path / "run") == expected


def test_leave_one_out_by_arviz_is_the_exact_one(tmp_path):
    X, y = plane(60)
    drawn = gb.sample(X, y, PLAIN, loss=gb.Squared(), beta=60 / (2 * 0.5**2), seed=0)
    whole = log_evidence(X, y, 0.5)
    exact = sum(
        whole - log_evidence(np.delete(X, row, 0), np.delete(y, row), 0.5) for row in range(60)
    )
    drawn.save(tmp_path / "drawn.nc")
    for data in (drawn.to_arviz(), gb.load(tmp_path / "drawn.nc").to_arviz(data=(X, y))):
        loo = az.loo(data)
        assert abs((loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) - exact) < 0.3
        assert np.array_equal(data.observed_data["y"], y)


class Decaying:
    def latent(self, features):
        zeros = np.zeros(features.size)
        return gb.LatentPrior(zeros, 1 / np.arange(1, features.size + 1), zeros)


def test_a_users_prior_and_bound(tmp_path):
    def own(risk, kl, m, delta):
        return gb.bounds.seeger(risk, kl, m, delta)

    X, y = line(100)
    ours = gb.sweep(
        X, y, gb.Linear(prior=gb.Gaussian(0, [1, 1 / 4, 1 / 9])), bound="seeger", seed=0
    )
    theirs = gb.sweep(X, y, gb.Linear(prior=Decaying()), bound=own, seed=0)
    noise = math.hypot(ours.best.bound_estimate_se, theirs.best.bound_estimate_se)
    assert abs(theirs.best.bound_estimate - ours.best.bound_estimate) < 4 * noise
    theirs.save(tmp_path / "path.nc")
    assert gb.load(tmp_path / "path.nc").at(30).bound_estimate == pytest.approx(
        theirs.at(30).bound_estimate, 1e-3
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gb.certify(*plane(50), loss=gb.Logistic()), "Squared"),
        (lambda: gb.certify(line(50)[0], ["a", "b"] * 25, loss=gb.Squared()), "needs numbers"),
        (lambda: gb.certify(*line(50), loss=gb.CustomLoss(lambda s, y: open(s))), "not compile"),  # noqa: SIM115
        (lambda: gb.certify(*line(50), loss=gb.CustomLoss(lambda s, y: math.log(s))), "NaN"),
        (lambda: gb.sweep(*line(50), loss=gb.CustomLoss(lambda s, y: math.sqrt(3 + s))), "NaN"),
        (lambda: gb.certify(*line(50), loss="logistic"), r"Logistic\(\)"),
        (lambda: gb.certify(line(60)[0], np.arange(60) % 3, loss=HINGE), "takes two classes"),
        (lambda: gb.certify(*plane(50), PLAIN, loss=gb.Squared(), prior_rows=0), "range="),
        (lambda: gb.certify(*plane(50), loss=gb.Squared(), beta="bayes"), "noise"),
        (lambda: gb.compare(*line(50), loss=gb.Logistic(), noise=0.1), "no level of noise"),
        (lambda: gb.compare(*line(50), loss=gb.Balanced()), "no likelihood"),
        (lambda: gb.sweep(*line(50), gb.Rules(), loss=gb.Logistic()), "only the 0-1 loss"),
        (lambda: gb.Squared((1, 0)), "low < high"),
    ],
)
def test_bad_losses(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_a_loss_that_overflows_only_where_the_prior_never_goes():
    exponential = gb.CustomLoss(lambda score, y: np.exp(-y * score))
    X, y = line(200)
    assert gb.certify(X, y, loss=exponential, seed=0).bound < 0.3
