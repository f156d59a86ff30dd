import dataclasses
import os
import subprocess
import sys

import arviz as az
import numpy as np
import pytest
from broken import break_kernels
from exact import PLAIN, Planes, arcs, line, quadrature, z_score
from scipy.special import logsumexp
from starved import prepared

import gibbsbound as gb
from gibbsbound.bounds.reweighting import split_r_hat
from gibbsbound.engine import ladders, pilot


def agrees(point, states):
    beta = point.beta
    return (
        abs(point.log_z - states.log_z(beta)) <= 4 * point.log_z_se + 1e-9
        and abs(point.kl - states.kl(beta)) <= 4 * point.kl_se + 1e-9
        and abs(point.empirical_risk - states.risk(beta)) <= 4 * point.empirical_risk_se + 1e-9
    )


@pytest.fixture(scope="module")
def path(wdbc):
    return gb.sweep(*wdbc, seed=0)


@pytest.mark.parametrize(("planes", "rows_each"), [(1, 200), (10, 100)])
def test_exact_problems(planes, rows_each):
    problem = Planes(planes, rows_each)
    path = gb.sweep(problem.X, problem.y, PLAIN, beta_max=3000, seed=0)
    assert path.converged and path.m == len(problem.y)
    for beta in (0, 10, 50, 200, 700, 1500, 3000):
        point = path.at(beta)
        assert abs(point.log_z - problem.log_z(beta)) < 0.3
        assert abs(point.kl - problem.kl(beta)) < 0.3
        assert abs(point.empirical_risk - problem.risk(beta)) < 0.002 or beta < 50
        assert agrees(point, problem) or (planes, beta) == (1, 3000)  # there the risk never moves


@pytest.mark.filterwarnings("ignore::gibbsbound.ConvergenceWarning")
def test_a_broken_kernel_disagrees(monkeypatch):
    break_kernels(monkeypatch, "no accept step")
    X, y = line(100)
    assert not agrees(gb.sweep(X, y, PLAIN, beta_max=100, effort=0.5, seed=0).at(100), arcs(X, y))


@pytest.mark.filterwarnings("ignore::gibbsbound.ConvergenceWarning")
def test_standard_errors_cover():
    problem = Planes(3, 60)
    paths = (
        gb.sweep(problem.X, problem.y, PLAIN, beta_max=400, effort=0.3, seed=s) for s in range(50)
    )
    points = [path.at(400) for path in paths]
    misses = np.array([abs(p.log_z - problem.log_z(400)) / p.log_z_se for p in points])
    assert np.mean(misses < 2) >= 0.85 > np.mean(2 * misses < 2)


@pytest.mark.filterwarnings("ignore:.*gives away")
def test_separable_data():
    X, y = line(50, noise=0)
    path = gb.sweep(X, y, PLAIN, beta_max=1e7, seed=0)
    assert path.converged and agrees(path.at(1e7), arcs(X, y))
    assert path.at(1e7).empirical_risk == 0


def test_constant_loss():
    X, y = line(10)
    path = gb.sweep(np.r_[X, X], np.r_[y, -y], PLAIN, seed=0)
    point = path.at(path.beta_max)
    assert path.converged
    assert (point.empirical_risk, point.kl) == pytest.approx((0.5, 0), abs=1e-9)
    assert point.log_z == pytest.approx(-path.beta_max / 2)
    assert gb.sweep(np.zeros((9, 3)), np.arange(9) % 2, PLAIN, seed=0).best.empirical_risk == 1


def test_duplicate_columns():
    X, y = line(80)
    path = gb.sweep(X[:, [0, 0, 0, 1]], y, PLAIN, beta_max=200, seed=0)
    assert agrees(path.at(200), arcs(X * [3**0.5, 1], y))
    assert not agrees(path.at(200), arcs(X, y))


@pytest.mark.parametrize("scale", [1e-3, 1e-8, 1e-200])
def test_a_tiny_column_that_does_not_matter(scale):
    X, y = line(80)
    X = X * [1, scale]
    path = gb.sweep(X, y, PLAIN, beta_max=20, seed=0)
    assert path.converged and abs(path.at(20).log_z - arcs(X, y).log_z(20)) < 0.3


@pytest.mark.parametrize("scale", [1e7, 1e8, 1e12])
def test_missing_a_tiny_column_that_matters_is_flagged(scale):
    X, y = line(80)
    X = X * [1, scale]
    # At full effort the chains would go on, and one might find it.
    with pytest.warns(gb.ConvergenceWarning, match="better classifiers were missed.*standardize"):
        path = gb.sweep(X, y, PLAIN, beta_max=200, effort=0.99, seed=0)
    with pytest.warns(gb.ConvergenceWarning, match="better classifiers were missed"):
        gb.sample(X, y, PLAIN, beta=200, method="metropolis", effort=0.99, seed=0)
    part, exact = path.parts[0], arcs(X, y)
    assert not path.converged and path.at(200).log_z < exact.log_z(200) - 10
    for beta, ceiling in zip(part.betas[1:], part.mixing.risk_ceilings[1:], strict=True):
        assert exact.risk(beta) + exact.kl(beta) / beta <= ceiling


def test_steps_shrink_to_fit_a_thin_wedge(monkeypatch):
    X, y = line(80)

    def steps_in_widths():
        for scale in np.geomspace(100, 3000, 12):
            states = arcs(X * [1, scale], y)
            width = 2 * np.pi * states.masses[states.risks == states.risks.min()].sum()
            yield prepared(PLAIN, (X * [1, scale], y), beta=200.0)[1].survey.steps[-1].min() / width

    assert max(steps_in_widths()) < 5  # a longer one could hardly land inside
    monkeypatch.setattr(pilot, "MOST_TRIES", 1)
    assert max(steps_in_widths()) > 5


@pytest.mark.parametrize("seed", range(3))
def test_a_mode_that_the_pilot_falls_into_late_is_weighed_from_where_it_leads(seed):
    X, y = line(80)
    path = gb.sweep(X * [1, 1e4], y, PLAIN, beta_max=200, seed=seed)
    assert path.converged
    assert all(agrees(path.at(beta), arcs(X * [1, 1e4], y)) for beta in (30, 60, 200))


def test_more_features_than_rows():
    problem = Planes(2, 15)
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((300, 4)))[0]
    path = gb.sweep(problem.X @ basis.T, problem.y, PLAIN, beta_max=60, seed=0)
    assert path.converged and agrees(path.at(60), problem)


def test_the_default_sweep_passes_the_minimum(path):
    table = path.table()
    assert path.converged and path.best.beta < path.beta_max / 1.2
    assert path.best.bound_estimate == table["bound_estimate"].min()
    expected = gb.bounds.maurer(path.best.empirical_risk, path.best.kl, path.m)
    assert path.best.bound_estimate == expected
    assert table["empirical_risk"].is_monotonic_decreasing and table["kl"].is_monotonic_increasing
    with pytest.raises(ValueError, match="coldest rung"):
        path.table([2 * path.beta_max])


def test_posterior_between_rungs():
    X, y = line(60)
    path = gb.sweep(X, y, PLAIN, beta_max=200, seed=0)
    risks = path.posterior(17.0, draws=400).empirical_risks.values.reshape(20, -1).mean(axis=1)
    assert z_score(risks, arcs(X, y).risk(17.0)) < 4 < z_score(risks, arcs(X, y).risk(25.0))


def test_diagnostics(path):
    table = path.diagnostics()
    assert table["beta"].iloc[[0, -1]].tolist() == [0, path.beta_max]
    assert table["swap_rate"].dropna().between(0.3, 0.8).all() and path.round_trips > 10
    assert (table[["risk_r_hat", "coefficient_r_hat"]] < 1.1).all().all()
    assert path.to_arviz().posterior.sizes["chain"] == 4


def test_a_starved_run_warns(wdbc):
    with pytest.warns(gb.ConvergenceWarning, match="more effort"):
        assert not gb.sweep(*wdbc, effort=0.01, seed=0).converged


@pytest.mark.parametrize(
    ("field", "cause"), [("swap_rates", "do not overlap"), ("acceptance", "stuck")]
)
def test_each_fault_is_named(path, field, cause):
    values = getattr(path.parts[0].mixing, field).copy()
    values[-2] = 0
    mixing = dataclasses.replace(path.parts[0].mixing, round_trips=0, **{field: values})
    part = dataclasses.replace(path.parts[0], mixing=mixing)
    faulty = dataclasses.replace(path, parts=(part,))
    assert not faulty.converged and cause in faulty.problems[0]
    assert faulty.reliable(10) and not faulty.reliable(path.beta_max)


def test_mixture_against_quadrature():
    X, y = line(40, 1)
    y = np.where(np.abs(X[:, 0]) > 1.5, -y, y)
    model = gb.Mixture([gb.Polynomial(r, standardize=False) for r in (1, 2)])
    path = gb.sweep(X, y, model, beta_max=25, seed=0)
    parts = [quadrature(np.c_[X**0, X], y), quadrature(np.c_[X**0, 2**0.5 * X, X**2], y)]
    log_z = np.array([part.log_z(20) for part in parts]) + np.log([0.5, 0.25])
    masses, point = np.exp(log_z - logsumexp(log_z)), path.at(20)
    risk = masses @ [part.risk(20) for part in parts]
    assert abs(point.log_z - logsumexp(log_z)) < 4 * point.log_z_se < np.log(4 / 3)
    assert abs(point.empirical_risk - risk) < 4 * point.empirical_risk_se
    assert path.class_masses([20]).values[0] == pytest.approx(masses, abs=4 * point.log_z_se)
    posterior = gb.sample(X, y, model, beta=20, chains=30, draws=100, seed=0)
    assert z_score(posterior.empirical_risks.mean("draw"), risk) < 4
    assert posterior.gibbs.error(X, y) == pytest.approx(float(posterior.empirical_risks.mean()))


def test_a_second_process_compiles_nothing():
    program = """
import numpy as np, gibbsbound as gb
X = np.random.default_rng(0).normal(size=(40, 2))
for study in (gb.sweep, gb.certify):
    study(X, X.sum(axis=1) > 0, seed=0)
"""
    talkative = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    logs = [subprocess.check_output([sys.executable, "-c", program], env=talkative) for _ in "12"]
    assert logs[1].count(b"data loaded") >= 2 and b"data saved" not in logs[1]


@pytest.mark.filterwarnings("ignore:.*repeat an earlier row")
def test_repeated_rows_are_merged_and_counted_exactly(monkeypatch):
    X, y = line(60)
    copies, explore, sizes = (
        np.random.default_rng(0).geometric(0.05, 3000) % 60,
        pilot.Pilot.explore,
        [],
    )
    monkeypatch.setattr(
        pilot.Pilot, "explore", lambda own, goal: sizes.append(own.rows) or explore(own, goal)
    )
    point = gb.sweep(X[copies], y[copies], PLAIN, beta_max=80, seed=0).at(60)
    assert agrees(point, arcs(X[copies], y[copies])) and not agrees(point, arcs(X, y))
    made = gb.certify(X[copies], y[copies], PLAIN, effort=0.1, seed=0)
    assert sizes == [60, 60] and np.array_equal(made.sampler_risks, made.risks)


def test_chains_go_on_until_they_mix_or_name_their_budget(wdbc, monkeypatch):
    for name in ("USUAL_ROUNDS", "FEWEST_ROUNDS", "MOST_ROUNDS", "ROUNDS_PER_RUNG"):
        monkeypatch.setattr(ladders, name, 3 if name == "ROUNDS_PER_RUNG" else 60)
    first, second = (gb.sweep(*wdbc, beta_max=2000, seed=0, n_jobs=n) for n in (1, 2))
    assert first.converged and first.at(2000) == second.at(2000)
    monkeypatch.setattr(ladders, "LONGEST_EXTENSION", 1)
    with pytest.warns(gb.ConvergenceWarning, match="stopped by their budget"):
        gb.sweep(*wdbc, beta_max=2000, seed=0)


def test_held_out_errors_and_several_bounds_in_one_table():
    (X, y), test = line(60), line(500, seed=1)
    path, states = (
        gb.sweep(X, y, PLAIN, test=test, seed=0),
        arcs(np.r_[X, test[0]], np.r_[y, test[1]]),
    )
    risks, errors = (
        (rows[1][:, None] * (rows[0] @ states.coefficients.T) <= 0).mean(axis=0)
        for rows in ((X, y), test)
    )
    table = path.table([5, 30], bounds=["seeger", "certified"])
    exact = [dataclasses.replace(states, risks=risks).mean(errors, beta) for beta in (5, 30)]
    # 2000 draws on each of the rungs near a β, whose errors spread by less than 1/2.
    assert np.abs(table["test_error"] - exact).max() < 4 * 0.25 / 2000**0.5 < exact[0] - exact[1]
    assert np.array_equal(
        table["seeger"], gb.bounds.seeger(table["empirical_risk"], table["kl"], 60)
    )
    assert table["reliable"].all() and np.array_equal(table["certified"], table["bound_estimate"])


def test_a_sweep_can_show_the_bound_that_certify_uses(wdbc):
    model = gb.Linear(prior=gb.Learned())
    made, path = gb.certify(*wdbc, model, seed=0), gb.sweep(*wdbc, model, bound="certified", seed=0)
    assert path.best.beta == pytest.approx(made.beta, rel=0.01)
    assert (
        abs(path.best.bound_estimate - made.bound)
        < 0.002
        < path.table(bounds=["maurer"])["maurer"].min() - made.bound
    )


def test_an_exact_path_takes_any_beta():
    X, y = line(50)
    rules = gb.Countable([lambda X: X[:, 0] > 0, lambda X: X[:, 1] > 0], weights=[0.25, 0.5])
    path = gb.sweep(X, y, rules, beta_max=3, test=(X, -y))
    point, risk = path.at(np.inf), np.mean(np.sign(X[:, 0]) != y)
    assert (point.kl, point.empirical_risk, point.test_error) == pytest.approx(
        (np.log(4), risk, 1 - risk)
    )
    assert path.at(1e5).kl == pytest.approx(point.kl) and path.posterior(np.inf).max() == 1


def test_an_automatic_sweep_goes_on_until_the_bound_turns(wdbc):
    model = gb.Linear(prior=gb.Learned())
    automatic, long = (gb.sweep(*wdbc, model, beta_max=end, seed=2) for end in (None, 2000))
    assert automatic.turned and automatic.beta_max > long.best.beta
    short = gb.sweep(*wdbc, model, beta_max=41, seed=2)
    assert not short.turned and "not clearly turned" in str(short)


@pytest.mark.parametrize("draws", [8, 51])
def test_split_r_hat_is_arvizs(draws):
    values = np.random.default_rng(0).normal(size=(4, draws)).cumsum(axis=1)
    assert split_r_hat(values) == pytest.approx(float(az.rhat(values, method="split")))
