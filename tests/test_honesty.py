"""What is printed is what is certified, doubts are voiced, and nothing is dropped."""

import dataclasses
import datetime
import enum
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from exact import line
from printed import printed_scores
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import gibbsbound as gb
from gibbsbound import limits
from gibbsbound.bounds import reweighting
from gibbsbound.results.draws import split_r_hat

QUICK = {"effort": 0.02, "seed": 0}
Grade = enum.Enum("Grade", ["LOW", "HIGH"])


@pytest.mark.parametrize("degree", [1, 2, 3, 4, 5])
@pytest.mark.parametrize(("offset", "spread"), [(0, 1), (51.5, 0.03), (1e9, 3600), (1e9, 1)])
def test_the_printed_rule_is_the_certified_one(offset, spread, degree):
    X, y = line(3000, 3, noise=0.02)
    X = pd.DataFrame(offset + spread * X, columns=["a", "b", "c"])
    X.loc[::9, "a"] = np.nan
    single = gb.certify(X[:600], y[:600], gb.Polynomial(degree), **QUICK).single
    assert np.mean(np.sign(printed_scores(str(single), X)[:, 0]) != single.predict(X)) <= 0.002
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        terms = single.coefficients.rename({"intercept": "1"})
    full = X.dropna()
    scores = sum(value * full.eval(name.replace("^", "**")) for name, value in terms.items())
    assert caught or np.mean(np.sign(scores) != single.predict(full)) <= 0.002
    assert not (caught and offset == 0)


def test_printed_rules_say_what_gaps_and_categories_stand_for(mixed):
    X, y = mixed.iloc[:, :-1], mixed["outcome"]
    single = gb.certify(X, y, gb.Polynomial(2), **QUICK).single
    assert np.array_equal(printed_scores(str(single), X)[:, 0] > 0, single.predict(X) == "well")
    rule = gb.srm(X[["größe"]], y, gb.Rules(terms=1), seed=0)
    assert f"A missing größe stands at {float(rule.encoding.centers[0])!r}" in str(rule.rule)


def visits(name):
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(60), 20)
    X = pd.DataFrame(rng.normal(size=(60, 5))[patients] + rng.normal(0, 0.01, (1200, 5)))
    return X.assign(**{name: rng.permutation(900)[patients]}), rng.integers(2, size=60)[patients]


@pytest.mark.parametrize("name", ["patient_id", "code"])
def test_an_id_that_repeats(name, command, tmp_path):
    X, y = visits(name)
    with pytest.warns(gb.DataWarning, match=f"'{name}' looks like an ID that repeats"):
        gb.certify(X, y, **QUICK)
    X.add_prefix("v_").assign(y=y).to_csv(tmp_path / "visits.csv", index=False)
    with warnings.catch_warnings(action="default"):
        err = command("certify", tmp_path / "visits.csv", f"--drop=v_{name}", "--effort=0.01")[2]
    assert "ID that repeats" in err


@pytest.mark.parametrize(
    "step",
    [PCA(), *(getattr(preprocessing, f"{n}Scaler")() for n in ("Standard", "MinMax", "Robust"))],
    ids=repr,
)
def test_input_to_the_estimator_that_was_scaled_on_these_rows(step):
    with pytest.warns(gb.DataWarning, match="on these very rows"):
        make_pipeline(step, gb.GibbsClassifier(**QUICK)).fit(*line(200, 4, noise=0.5))


def test_categories_that_are_lost_or_doubled():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"code": [f"c{n}" for n in rng.integers(100, size=900)], "x": rng.random(900)})
    with pytest.warns(gb.DataWarning, match="'code' has a category that.*prior_rows"):
        gb.certify(X, rng.random(900) < 0.5, **QUICK)
    gb.certify(X, rng.random(900) < 0.5, prior_rows=400, **QUICK)
    with pytest.warns(gb.DataWarning, match="differ only by case or spacing, such as 'A b' and"):
        gb.certify(X.assign(code=["ab", "A b", "c"] * 300), rng.random(900) < 0.5, **QUICK)


def test_rungs_that_do_not_overlap_and_a_solver_that_stops_short(monkeypatch):
    def estimate(betas):
        rng, chances = np.random.default_rng(0), 1 / (1 + np.exp(np.divide(betas, 100)))
        return gb.bounds.estimate([rng.binomial(100, p, 2000) / 100 for p in chances], betas, 100)

    with pytest.warns(gb.ConvergenceWarning, match="beta = 0 and 1000 do not overlap"):
        assert estimate([0, 1000]).at(1000).log_z_se == np.inf
    ladder = np.linspace(0, 1000, 41)
    point = estimate(ladder).at(1000)
    assert abs(point.log_z - 100 * np.log((1 + np.exp(-10)) / 2)) < 4 * point.log_z_se < 1
    monkeypatch.setattr(reweighting, "NEWTON_STEPS", 0)
    with pytest.warns(gb.ConvergenceWarning, match="not solved"):
        estimate(ladder)


def test_an_automatic_sweep_goes_on_until_the_bound_turns(wdbc):
    model = gb.Linear(prior=gb.Learned())
    automatic, long = (gb.sweep(*wdbc, model, beta_max=end, seed=2) for end in (None, 2000))
    assert automatic.turned and automatic.beta_max > long.best.beta
    short = gb.sweep(*wdbc, model, beta_max=41, seed=2)
    assert not short.turned and "not clearly turned" in str(short)


@pytest.mark.parametrize("draws", [8, 51])
def test_split_r_hat_is_arvizs(draws):
    from gibbsbound.results.diagnostics import _arviz

    values = np.random.default_rng(0).normal(size=(4, draws)).cumsum(axis=1)
    assert split_r_hat(values) == pytest.approx(float(_arviz().rhat(values, method="split")))


def test_verify_compares_the_samplers_risks(wdbc):
    made = gb.certify(*wdbc, **QUICK)
    report = dataclasses.replace(made, sampler_risks=made.sampler_risks + 0.02).verify(*wdbc)
    assert made.verify(*wdbc) and not report.checks["the sampler counted the same risks"]


@pytest.mark.parametrize(
    "pair",
    [
        np.array([b"fail", b"pass"]), np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
        np.array([1, 2], "timedelta64[ns]"), pd.date_range("2020", periods=2, tz="Europe/Oslo"),
        [datetime.date(2020, 1, 1), datetime.time(3)], [Decimal("0.1"), Decimal("0.2")],
        pd.interval_range(0, 2), pd.period_range("2020", periods=2, freq="Q"), list(Grade),
        pd.Series([(1, "a"), (2, b"b")]),
    ],
    ids=lambda pair: type(pair[0]).__name__,
)  # fmt: skip
def test_labels_of_any_type_survive_a_file(pair, tmp_path):
    X, signs = line(60)
    y = pd.Series(pair).iloc[(signs > 0).astype(int)].to_numpy()
    made = gb.certify(X, y, **QUICK)
    made.save(tmp_path / "model.nc")
    loaded = gb.load(tmp_path / "model.nc")
    assert loaded.classes == made.classes and loaded.verify(X, y)
    assert list(map(type, loaded.classes)) == list(map(type, made.classes))
    assert np.mean(loaded.vote.predict(X) != y) == made.vote.error(X, y) < 0.3


def test_options_that_a_class_cannot_honour(tmp_path):
    with pytest.raises(ValueError, match="leave out checkpoint"):
        gb.sweep(*line(40), gb.Rules(), checkpoint=tmp_path / "run")
    with ThreadPoolExecutor(1) as pool, pytest.raises(ValueError, match="leave out executor"):
        gb.srm(*line(40), gb.Rules(), executor=pool)
    with pytest.raises(ValueError, match="budget counts"):
        gb.srm(*line(40), [gb.Linear()], budget=5)


def test_a_missing_library_is_not_a_damaged_file(tmp_path, monkeypatch):
    gb.certify(*line(40), **QUICK).save(tmp_path / "model.nc")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match="h5py"):
        gb.load(tmp_path / "model.nc")


def test_the_estimator_with_an_executor_and_nested_parameters():
    with ThreadPoolExecutor(1) as pool:
        first = gb.GibbsClassifier(gb.Polynomial(1), executor=pool, n_jobs=-2, **QUICK)
        second = clone(first).set_params(model__degree=2, model__prior__covariance=2.0)
        copy = pickle.loads(pickle.dumps(second.fit(*line(60))))
    assert second.executor is pool and first.get_params()["model__degree"] == 1
    assert copy.model == gb.Polynomial(2, prior=gb.Gaussian(covariance=2)) != gb.Polynomial(2)
    assert copy.certificate_.degree == 2
    assert len({gb.Mixture([gb.Linear(prior=gb.Gaussian([1, 2]))]) for _ in range(2)}) == 1


def test_a_dask_cluster_that_has_no_workers_yet(loopback):
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=0, processes=False, **loopback) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=200)
        with Client(cluster) as client:
            made = gb.certify(*line(60), executor=client, **QUICK)
            assert client.nthreads()
    assert made.bound == gb.certify(*line(60), **QUICK).bound


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "1000", "job/step/memory.max": "max",
                          "job/step/cpu.max": "50000 100000"}),
        ("4:memory:/job\n2:cpu,cpuacct:/job", {
            "memory/job/memory.limit_in_bytes": "1000", "cpu,cpuacct/job/cpu.cfs_quota_us": "100",
            "cpu,cpuacct/job/cpu.cfs_period_us": "100"}),
    ],
)  # fmt: skip
def test_limits_follow_the_process_own_control_group(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "GROUPS", tmp_path)
    monkeypatch.setattr(limits, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    assert (limits.memory(), limits.cores()) == (1000, 1)
