"""What the results of a problem have, what they refuse, and how they are run and saved."""

import pickle
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import matplotlib.pyplot as plt
import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from posed import DATA, PRIOR, QUICK, TEST, exact_log_z, exact_posterior, gaussian, regression
from scipy import sparse, stats

import gibbsbound as gb
from gibbsbound.arrays import digest
from gibbsbound.engine import checkpoint, lanes
from gibbsbound.problems import calls, parameters, priors

pytestmark = pytest.mark.filterwarnings("ignore::gibbsbound.ConvergenceWarning")
BOUNDED = regression(within=(0.9, 4))
ONE_NUMBER = gb.Problem(lambda w, data: gaussian(w, data).sum(axis=1), PRIOR, DATA, vectorized=True)
STUDIES = {
    "sample": lambda problem, **options: gb.sample(problem, beta=60, draws=100, **options),
    "sweep": gb.sweep,
    "annealing": lambda problem, **options: gb.sweep(problem, method="annealing", **options),
    "compare": gb.compare,
    "certify": gb.certify,
}


def outcomes(problem=BOUNDED, names=("sample", "sweep", "certify"), **options):
    results = [STUDIES[name](problem, **QUICK, **options) for name in names]
    return [digest(str(result), result.calls) for result in results]


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.parametrize("vectorized", [False, True])
def test_the_calls_that_are_reported_are_those_that_were_made(name, vectorized):
    counted = []

    def loss(w, data):
        counted.append(w.size // 2)
        return gaussian(w, data)

    problem = regression(loss=loss, vectorized=vectorized, within=(0.9, 4))
    result = STUDIES[name](problem, seed=0, effort=0.03)
    assert result.calls == sum(counted) and f"{result.calls:,} points" in str(result)
    assert (np.mean(counted) > 4) == vectorized


def test_a_compiled_loss_gives_the_plain_ones_draws_without_python(monkeypatch):
    def bowl(w):
        return 3 * (w[0] - w[1]) ** 2 + abs(w[0])

    for way in (calls.Caller, calls.Compiled):
        monkeypatch.setattr(way, "work", 1e4)
    one, through_python = calls.Caller.one, []
    monkeypatch.setattr(calls.Caller, "one", lambda *a: through_python.append(1) or one(*a))
    compiled = gb.sample(gb.Problem(numba.njit(bowl), PRIOR), beta=1, **QUICK)
    assert len(through_python) < 5 < compiled.calls / 1000
    plain = gb.sample(gb.Problem(bowl, PRIOR), beta=1, **QUICK)
    assert np.allclose(compiled.coefficient_draws, plain.coefficient_draws)


def test_threads_processes_and_dask_change_nothing(loopback):
    from distributed import Client

    problem = regression(loss=lambda w, data: gaussian(w, data), within=(0.9, 4))
    expected = outcomes(problem, n_jobs=1)
    with ThreadPoolExecutor(2) as threads:
        assert outcomes(problem, n_jobs=2, executor=threads) == expected
    with ProcessPoolExecutor(1, get_context("spawn")) as processes:
        assert outcomes(problem, executor=processes) == expected
    with Client(n_workers=1, silence_logs=50, **loopback) as client:
        assert outcomes(problem, executor=client) == expected


@pytest.mark.parametrize("name", ["sample", "sweep"])
def test_an_interrupted_study_goes_on_to_the_same_result(name, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL_SECONDS", 0.0)
    expected, work, rounds = outcomes(names=[name]), lanes.Lanes.work, []

    def counted(*arguments):
        rounds.append(1)
        if len(rounds) == limit:
            raise KeyboardInterrupt
        return work(*arguments)

    monkeypatch.setattr(lanes.Lanes, "work", counted)
    limit = None
    outcomes(names=[name])
    whole, limit, rounds[:] = len(rounds), len(rounds) - 5, []
    with pytest.raises(KeyboardInterrupt):
        outcomes(names=[name], checkpoint=tmp_path / "run")
    limit, rounds[:] = None, []
    assert outcomes(names=[name], checkpoint=tmp_path / "run") == expected and len(rounds) < whole


def test_a_checkpoint_is_not_mixed_with_an_edited_prior(tmp_path):
    outcomes(names=["certify"], checkpoint=tmp_path / "run")
    edited = regression(prior={"slope": stats.norm(np.zeros(2), 1)}, within=(0.9, 4))
    with pytest.warns(UserWarning, match="starts afresh"):
        assert outcomes(edited, ["certify"], checkpoint=tmp_path / "run") == outcomes(
            edited, ["certify"]
        )


def test_a_slow_function_shows_the_time_left_from_the_start(capsys):
    def slow(w):
        time.sleep(0.001)
        return np.square(w).sum(axis=1)

    gb.sample(gb.Problem(slow, PRIOR, vectorized=True), beta=1, progress=True, **QUICK)
    bars = capsys.readouterr().err.split("\r")
    for phase in ("tuning", "sampling"):
        assert any(bar.startswith(phase) and "%|" in bar and "<" in bar for bar in bars)


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.parametrize(
    "problem", [BOUNDED, regression(), ONE_NUMBER], ids=["within", "rows", "one"]
)
def test_results_save_load_and_pickle(name, problem, tmp_path):
    if name == "certify" and not problem.within:
        with pytest.raises(ValueError, match="Only a bounded loss"):
            gb.certify(problem)
        return
    result = STUDIES[name](problem, seed=0, effort=0.03)
    result.save(tmp_path / "result.nc")
    copies = [gb.load(tmp_path / "result.nc", function=given) for given in (None, problem)]
    for copy in (*copies, pickle.loads(pickle.dumps(result))):
        assert type(copy) is type(result) and str(copy) == str(result)
    assert ("bound" in str(result).split("Not converged")[0]) == (
        bool(problem.within) and name != "sample"
    )
    assert DATA[1][:2].tobytes() not in (tmp_path / "result.nc").read_bytes()


def test_leave_one_out_and_test_rows_agree_with_algebra():
    path = gb.sweep(regression(), test=TEST, seed=0)
    X, y = DATA

    def log_loss(rows, x, target):
        mean, covariance = exact_posterior(X[rows], y[rows])
        return -stats.norm.logpdf(
            target, x @ mean, np.sqrt(1 + np.sum(x @ covariance * x, axis=-1))
        )

    [row] = path.predictive(betas=[60], test=TEST).to_dict("records")
    left_out = np.mean([log_loss(np.arange(60) != n, X[n], y[n]) for n in range(60)])
    assert abs(row["loo_log_loss"] - left_out) < 4 * row["loo_log_loss_mcse"] < 0.01
    assert (
        abs(row["test_log_loss"] - log_loss(slice(None), *TEST).mean())
        < 4 * row["test_log_loss_mcse"]
    )
    assert not any("vote" in column for column in row)
    assert path.at(60).test_error == pytest.approx(path.posterior().gibbs.error(TEST), abs=0.005)
    assert path.posterior().loo().n_data_points == 60


def test_losses_that_are_too_many_to_hold_are_computed_in_blocks(monkeypatch):
    expected = gb.certify(BOUNDED, **QUICK)
    monkeypatch.setattr(parameters, "MOST_HELD", 0)
    made = gb.certify(BOUNDED, **QUICK)
    assert made.bound == pytest.approx(expected.bound) and made.verify(DATA)


def test_groups_count_once():
    groups = np.repeat(np.arange(30), [1, 3] * 15)
    compared, weights = (
        gb.compare(regression(), groups=groups, seed=0),
        1 / np.bincount(groups)[groups],
    )
    X, y = DATA
    exact = exact_log_z(X * weights[:, None] ** 0.5, y * weights**0.5) + 15 * np.log(2 * np.pi)
    assert compared.m == 30 and abs(compared.log_evidence - exact) < 4 * compared.log_evidence_se
    assert compared.posterior().loo().n_data_points == 30
    with pytest.raises(ValueError, match="one number"):
        gb.sample(ONE_NUMBER, beta=1, groups=groups)


def test_parameters_keep_their_names_and_shapes():
    prior = {"a/b": stats.norm(), "grid": stats.uniform(np.arange(6.0).reshape(2, 3))}
    posterior = gb.sample(
        gb.Problem(lambda w: w[0] ** 2, prior), beta=1, draws=60, chains=3, **QUICK
    )
    exported = posterior.to_arviz()
    assert exported.posterior["grid"].shape == (3, 60, 2, 3) and exported.prior["a/b"].ndim == 2
    for group in (exported.posterior, exported.prior):
        assert np.all(np.floor(group["grid"].values) == np.arange(6).reshape(2, 3))
    assert np.array_equal(
        posterior.coefficients.sel(feature="grid[1, 0]"), exported.posterior["grid"][..., 1, 0]
    )
    assert "grid[1, 2]" in posterior.diagnostics().index and "grid[0, 1]" in str(posterior)


def test_the_log_likelihood_is_exported():
    exported = gb.sample(regression(), beta=60, draws=50, **QUICK).to_arviz()
    expected = -gaussian(exported.posterior["slope"].values, DATA)
    assert np.allclose(exported.log_likelihood["y"], expected)


@pytest.mark.parametrize(
    "problem", [BOUNDED, regression(), ONE_NUMBER], ids=["within", "rows", "one"]
)
def test_every_plot_draws(problem):
    compared = gb.compare(problem, **QUICK)
    path, names = (
        compared.path,
        "plot plot_risk_against_kl plot_heat_capacity plot_density plot_swaps",
    )
    plots = [getattr(path, name) for name in names.split()] + [compared.plot, path.posterior().plot]
    for plot in plots + [lambda: path.plot_predictive(betas=[5, 50])] * (problem is not ONE_NUMBER):
        assert plot().has_data()
        plt.close("all")
    assert (
        ("bound_estimate" in path.table())
        == ("bound_estimate" in compared.table())
        == bool(problem.within)
    )


def test_what_has_no_meaning_is_refused_with_the_reason():
    compared = gb.compare(ONE_NUMBER, **QUICK)
    path, posterior = compared.path, compared.posterior()
    assert "WBIC" not in str(compared) and not hasattr(compared, "pac_bayes")
    asked = {
        "within=": [
            lambda: compared.pac_bayes, lambda: path.best, lambda: path.turned, path.certificate,
            lambda: path.table(bounds=["seeger"]), lambda: gb.sweep(ONE_NUMBER, bound="seeger"),
        ],
        "number of rows": [lambda: compared.wbic, lambda: compared.learning_coefficient],
        "one number": [posterior.loo, path.predictive, lambda: gb.sweep(ONE_NUMBER, test=TEST)],
        "no predictions": [lambda: posterior.mean, lambda: posterior.vote],
        "no features": [lambda: posterior.features_of(DATA)],
        "no level of noise": [lambda: gb.compare(ONE_NUMBER, noise=0.5), compared.plot_evidence],
        "own loss": [lambda: gb.sweep(ONE_NUMBER, loss=gb.Squared())],
        "alone": [lambda: gb.sweep(ONE_NUMBER, 1), lambda: gb.sweep(ONE_NUMBER, prior_rows=5)],
    }  # fmt: skip
    for reason, requests in asked.items():
        for request in requests:
            with pytest.raises(ValueError, match=reason):
                request()


def test_no_row_is_left_out_if_rows_are_coupled_or_one_bounds_the_posterior():
    x = np.random.default_rng(0).uniform(0, 3, 30)
    reasons = {
        "depends on the other rows": lambda w, x: (x - x.mean() - w) ** 2,
        "infinite loss bounds": lambda w, x: np.where(x < w, np.log(w), np.inf),
        "one row makes the others'": lambda w, x: np.where(x.max() < w, np.log(w) + 0 * x, np.inf),
    }
    for reason, loss in reasons.items():
        problem = gb.Problem(loss, {"top": stats.uniform(0, 1000)}, x, vectorized=True)
        with pytest.raises(ValueError, match=reason):
            gb.sample(problem, beta=30, **QUICK).loo()


def test_a_constraint_on_the_parameters_alone_lets_rows_be_left_out():
    x, prior = np.random.default_rng(0).normal(size=30), {"mean": stats.norm()}
    problem = gb.Problem(lambda w, x: np.inf if w[0] < 0 else (x - w) ** 2 / 2, prior, x)
    assert gb.sample(problem, beta=30, **QUICK).loo().n_data_points == 30


def test_a_start_leads_to_a_needle():
    def loss(w):
        return -np.logaddexp(0, 60 - np.square(w - 1.5).sum(axis=-1) / 2e-6)

    problem = gb.Problem(loss, {"w": stats.logistic(np.zeros(5))}, vectorized=True)
    exact = 60 + 5 * (stats.logistic.logpdf(1.5) + np.log(2e-6 * np.pi) / 2)
    compared = gb.compare(problem, starts=[np.full(5, 1.501)], seed=0, effort=0.3)
    assert abs(compared.log_evidence - exact) < 4 * compared.log_evidence_se + 1e-3 < 0.4
    with pytest.raises(ValueError, match="flat vector of 5"):
        gb.compare(problem, starts=[[1.0]])


def test_data_may_be_lists_or_a_data_frame_and_later_edits_change_nothing():
    frame = pd.DataFrame({"x": DATA[1], "town": "Oslo"}, index=np.arange(60)[::-1])

    def loss(w, data):
        return np.abs(np.asarray(data["x"] if hasattr(data, "columns") else data) - w)

    problems = [
        gb.Problem(loss, {"w": stats.norm()}, data, vectorized=True, within=(0, 3))
        for data in (frame, DATA[1].tolist())
    ]
    first, second = (gb.certify(problem, **QUICK) for problem in problems)
    assert first.bound == second.bound and first.verify(frame)
    frame["x"] += 1
    assert not first.verify(frame) and first.check(frame.iloc[:5]).findings[0].units == 5


def test_sparse_data_are_known_by_their_values():
    data = sparse.csr_array(DATA[0]), DATA[1]
    problem = regression(loss=lambda w, d: (d[1] - (d[0] @ w.T).T) ** 2, data=data, within=(0, 9))
    made = gb.certify(problem, **QUICK)
    assert (
        made.verify(data)
        and not made.verify((2 * data[0], data[1])).checks["these are the training rows"]
    )


LAWS = [
    stats.norm(3, 1e-6), stats.uniform(-5, 10), stats.halfcauchy(0, 5), stats.gamma(0.3),
    stats.beta(0.5, 0.5), stats.lognorm(3), stats.t(2), stats.truncnorm(-1, 2), stats.laplace(),
    stats.loguniform(1e-8, 1e3), stats.triang(0.2),
]  # fmt: skip
QUANTILES = priors.Quantiles({str(place): law for place, law in enumerate(LAWS)})


@settings(max_examples=60)
@given(st.floats(-5, 5), st.floats(-1e3, 1e3))
def test_a_prior_has_scipys_quantiles_and_never_leaves_its_support(z, far):
    values, outer = QUANTILES(np.repeat([[z], [far]], len(LAWS), axis=1))
    for law, value, extreme in zip(LAWS, values, outer, strict=True):
        assert law.cdf(value) == pytest.approx(stats.norm.cdf(z), rel=2e-3)
        assert law.support()[0] - 1e-12 <= extreme <= law.support()[1] + 1e-9


def test_a_transform_of_one_point_is_never_given_many():
    def ordered(u):
        u[1] = u[0] + (1 - u[0]) * u[1]  # of many points, this would mix the first two
        return u

    problem = gb.Problem(lambda w: 0 * w[:, 0], gb.UnitCube(ordered, 2), vectorized=True)
    assert np.all(np.diff(gb.sample(problem, beta=1, draws=50, **QUICK).coefficient_draws) > 0)


def test_a_function_that_compiles_for_each_shape_is_shown_few():
    jax_array, shapes = type("Array", (np.ndarray,), {"__module__": "jaxlib"}), set()

    def loss(w, data):
        shapes.add(len(w))
        return gaussian(w, data).view(jax_array)

    padded, plain = (
        gb.certify(regression(loss=f, within=(0, 4)), **QUICK) for f in (loss, gaussian)
    )
    assert shapes <= set(calls.JAX_BATCHES) and padded.bound == pytest.approx(plain.bound, rel=0.02)
