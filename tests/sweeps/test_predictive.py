"""Predictive scores along β, against closed forms and against refitting by quadrature."""

import math
import re
import tracemalloc

import arviz as az
import numpy as np
import pandas as pd
import pytest
from exact import PLAIN, arcs, line, sobol
from scipy import stats
from scipy.special import expit, softmax

import gibbsbound as gb

pytestmark = pytest.mark.filterwarnings("ignore::gibbsbound.ConvergenceWarning")
rng = np.random.default_rng(0)
X = rng.normal(size=(260, 4))
AMOUNTS = X @ [1, -0.5, 0.3, 0] + 0.5 * rng.normal(size=260)
M, SIGMA = 60, 0.5
BAYES = M / (2 * SIGMA**2)
ROWS, TEST = (X[:M], AMOUNTS[:M]), (X[M:], AMOUNTS[M:])


@pytest.fixture(scope="module")
def gaussian():
    return gb.sweep(*ROWS, PLAIN, loss=gb.Squared(), beta_max=3 * BAYES, seed=0)


def log_loss(weights, new, targets, sigma=SIGMA):
    """Under N(0, I), and the energy Σ weights·residual² of the training rows."""
    covariance = np.linalg.inv(np.eye(4) + 2 * (ROWS[0].T * weights) @ ROWS[0])
    mean = covariance @ (2 * (ROWS[0].T * weights) @ ROWS[1])
    spread = np.sqrt(sigma**2 + np.einsum("ij,jk,ik->i", new, covariance, new))
    return -stats.norm.logpdf(targets, new @ mean, spread).mean()


def left_out(beta, units=range(M), sigma=SIGMA):
    units = np.array(units)
    weights = beta / (units.max() + 1) / np.bincount(units)[units]
    each = (
        log_loss(weights * (units != unit), *(own[units == unit] for own in ROWS), sigma)
        for unit in set(units)
    )
    return np.mean(list(each))


def test_gaussian_regression_has_its_closed_form(gaussian):
    table = gaussian.predictive(*ROWS, BAYES * np.array([0.1, 0.3, 1, 3]), SIGMA, TEST)
    for row in table.itertuples():
        gap = abs(row.loo_log_loss - left_out(row.beta))
        assert gap < min(0.01, 4 * row.loo_log_loss_mcse)
        exact = log_loss(np.full(M, row.beta / M), *TEST)
        assert abs(row.test_log_loss - exact) < min(0.01, 4 * row.test_log_loss_mcse)
    # Weights that ignore the temperature, as az.loo's do, are far off.
    [cold] = gaussian.predictive(*ROWS, [3 * BAYES]).itertuples()
    assert cold.loo_log_loss == pytest.approx(left_out(3 * BAYES, sigma=SIGMA / 3**0.5), abs=0.02)
    assert cold.loo_log_loss > left_out(3 * BAYES) + 0.2


def test_a_group_is_left_out_whole(tmp_path):
    groups = np.r_[np.arange(20), np.arange(40) % 13]
    path = gb.sweep(*ROWS, PLAIN, loss=gb.Squared(), groups=groups, beta_max=40, seed=0)
    path.save(tmp_path / "path.nc")
    loaded = gb.load(tmp_path / "path.nc")
    table = loaded.predictive(*ROWS, [40], SIGMA, groups=groups)
    assert table.equals(path.predictive(*ROWS, [40], SIGMA))
    [row] = table.itertuples()
    assert abs(row.loo_log_loss - left_out(40, groups)) < 4 * row.loo_log_loss_mcse < 0.04
    with pytest.raises(ValueError, match="with groups="):
        loaded.predictive(*ROWS)


@pytest.mark.parametrize("method", ["tempering", "annealing"])
@pytest.mark.parametrize("loss", [gb.Logistic(), gb.ZeroOne()], ids=repr)
def test_classifiers_agree_with_refitting(loss, method):
    points, signs = line(25, noise=0.2)
    if loss == gb.ZeroOne():
        states = arcs(points, signs)
        masses, margins = states.masses, states.coefficients @ points.T * signs
        losses, chances, noise = margins <= 0, np.where(margins > 0, 0.8, 0.2), 0.2
    else:
        masses, margins = 1.0, sobol(2)[: 2**14] @ points.T * signs
        losses, chances, noise = np.logaddexp(0, -margins), expit(margins), None
    path = gb.sweep(points, signs, PLAIN, loss=loss, beta_max=50, method=method, seed=0)
    # Annealing keeps only some hundreds of particles.
    slack = 1 if method == "tempering" else 3
    for row in path.predictive(points, signs, [8, 25, 50], noise).itertuples():
        others = losses.sum(axis=1, keepdims=True) - losses
        refits = softmax(np.log(np.reshape(masses, (-1, 1))) - row.beta / 25 * others, axis=0)
        errors = (refits * (margins <= 0)).sum(axis=0)
        exact = -np.log((refits * chances).sum(axis=0)).mean()
        assert row.loo_log_loss == pytest.approx(exact, abs=0.005 * slack)
        assert row.loo_error == pytest.approx(errors.mean(), abs=0.007 * slack)
        assert np.mean(errors > 0.6) <= row.loo_vote_error + 1e-9 <= np.mean(errors > 0.4) + 1e-8
        assert row.loo_error_se == pytest.approx(stats.sem(errors), rel=0.1)
    assert row.loo_error > path.at(50).empirical_error + 0.015  # so leaving out does show


def test_many_classes_and_a_loss_with_no_likelihood():
    labels = np.argmax(X[:, :3] + 0.5 * np.random.default_rng(1).normal(size=(260, 3)), axis=1)
    rows, test = (X[:160], labels[:160]), (X[160:], labels[160:])
    path = gb.sweep(*rows, loss=gb.Balanced(), method="annealing", effort=0.2, seed=0)
    [row] = path.predictive(*rows, [path.best.beta], test=test).itertuples()
    posterior = path.posterior(draws=500)
    assert row.test_error == pytest.approx(posterior.gibbs.error(*test))
    assert row.test_vote_error == pytest.approx(posterior.vote.error(*test))
    assert math.isnan(row.loo_log_loss) and row.loo_error > path.best.empirical_error
    with pytest.raises(ValueError, match="no likelihood"):
        posterior.loo(*rows)


def test_a_heavy_tail_is_named():
    points, amounts = ROWS[0].copy(), ROWS[1].copy()
    points[0], amounts[0] = 12, -9
    path = gb.sweep(points, amounts, PLAIN, loss=gb.Squared(), beta_max=BAYES, seed=0)
    with pytest.warns(gb.ConvergenceWarning, match="tail index"):
        [row] = path.predictive(points, amounts, [BAYES]).itertuples()
    assert row.pareto_k > 0.7 and not row.reliable
    with pytest.warns(gb.ConvergenceWarning, match=r"for \d+ of the 60 rows"):
        assert path.posterior(BAYES).loo(points, amounts).warning


def test_loo_is_arviz_s_at_bayes_and_right_elsewhere(gaussian):
    def total(data):
        return data.elpd if hasattr(data, "elpd") else data.elpd_loo

    bayes = gb.sample(*ROWS, PLAIN, loss=gb.Squared(), beta=BAYES, seed=0)
    ours, theirs = bayes.loo(*ROWS), az.loo(bayes.to_arviz(), pointwise=True)
    assert type(ours) is type(theirs) and ours.se == pytest.approx(theirs.se, rel=0.02)
    assert total(ours) == pytest.approx(total(theirs), abs=0.05)
    warm = gaussian.posterior(0.03 * BAYES).loo(*ROWS, SIGMA)
    assert total(warm) / M == pytest.approx(-left_out(0.03 * BAYES), abs=0.02)
    assert list(az.compare({"warm": warm, "bayes": ours}).index) == ["bayes", "warm"]
    assert "60" in str(ours)


def test_other_rows_are_refused(gaussian):
    for rows in (TEST, (ROWS[0], ROWS[1][::-1])):
        with pytest.raises(ValueError, match="not the training rows"):
            gaussian.predictive(*rows, [BAYES])


def test_the_plot_marks_three_choices(gaussian):
    ax = gaussian.plot_predictive(*ROWS, noise=SIGMA, test=TEST)
    marks = {re.split(r":| \(", line.get_label())[0]: line.get_xdata()[0] for line in ax.lines}
    assert (marks["Bayes"], marks["least bound"]) == (BAYES, gaussian.best.beta)
    assert left_out(marks["leave-one-out"]) < left_out(BAYES) + 0.01


def test_the_heat_capacity_is_the_slope_of_the_kl(gaussian):
    [curve] = gaussian.plot_heat_capacity().lines
    beta, heat = curve.get_xydata()[40]
    slope = (gaussian.at(1.001 * beta).kl - gaussian.at(beta).kl) / math.log(1.001)
    assert heat == pytest.approx(slope, rel=0.01)


def test_the_commands_write_the_table(command, tmp_path):
    counts = np.random.default_rng(0).poisson(np.exp(1 + 0.5 * X[:, 0]))
    np.savetxt(tmp_path / "counts.csv", np.c_[X, counts], delimiter=",")
    for study, flags in (("sweep", ("--prior", "horseshoe", "--beta-max", 250)), ("compare", ())):
        flags += "--loss", "poisson", "--effort", 0.05, "--seed", 0, "--out", tmp_path / study
        assert command(study, tmp_path / "counts.csv", *flags)[0] == 0
        table = pd.read_csv(tmp_path / study / "predictive.csv")
        truth = -stats.poisson.logpmf(counts, np.exp(1 + 0.5 * X[:, 0])).mean()
        assert table["loo_log_loss"].min() == pytest.approx(truth, abs=0.06)
        assert (tmp_path / study / "predictive.png").stat().st_size > 10_000


def test_memory_does_not_grow_as_draws_times_rows():
    rows = line(30_000)
    path = gb.sweep(*rows, PLAIN, beta_max=5, effort=0.05, seed=0)
    tracemalloc.start()
    path.predictive(*rows, [5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000 * 600  # a byte for each


def test_the_export_serves_predictive_checks_and_prior_sensitivity(tmp_path):
    model = gb.Linear(intercept=False, standardize=False, prior=gb.Independent(stats.t(3, scale=2)))
    gb.sample(*ROWS, model, loss=gb.Squared(), beta=BAYES, seed=0).save(tmp_path / "draws.nc")
    data = gb.load(tmp_path / "draws.nc").to_arviz(data=ROWS)
    draws, prior = data.posterior["coefficients"].values, data.prior["coefficients"].values
    exact = stats.t(3, scale=2).logpdf(draws).sum(axis=-1)
    assert data.log_prior["coefficients"].values == pytest.approx(exact, abs=0.03)
    assert stats.kstest(prior.ravel(), stats.t(3, scale=2).cdf).pvalue > 1e-4
    for simulated, source in ((data.posterior_predictive, draws), (data.prior_predictive, prior)):
        residuals = (simulated["y"].values - source @ ROWS[0].T).ravel()
        assert stats.kstest(residuals, stats.norm(0, SIGMA).cdf).pvalue > 1e-4
    if hasattr(az, "plot_ppc"):
        az.plot_ppc(data, num_pp_samples=5)
    else:
        assert az.psense_summary(data, var_names=["coefficients"])["prior"].max() < 0.05
