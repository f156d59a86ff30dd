"""What `calibrate` says, refuses, saves and prints."""

import json
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from exact import PLAIN, line
from scipy import stats

import gibbsbound as gb
from gibbsbound.calibration import calibrating, moving

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"age": rng.normal(50, 10, 300), "site": rng.choice(list("aab="), 300)})
COST = 900 + 3 * TABLE["age"] + 20 * (TABLE["site"] == "b") + rng.normal(0, 15, 300)
X = rng.normal(size=(100, 2))
y = X[:, 0] + rng.normal(size=100)
SQUARED = {"loss": gb.Squared(), "seed": 0}
NORMAL = {"w": stats.norm(np.zeros(2))}


@pytest.fixture(scope="module")
def calibration():
    return gb.calibrate(TABLE, COST, **SQUARED)


def assert_least_squares(calibration, design, targets):
    """Under a prior this wide, the posterior is the normal one of least squares."""
    table, covariance = calibration.intervals(), np.linalg.inv(design.T @ design)
    widths = np.sqrt(np.diag(covariance) * calibration.m / (2 * calibration.beta))
    fit = covariance @ design.T @ targets
    expected = fit[:, None] + np.outer(widths, stats.norm.ppf([0.5, 0.025, 0.975]))
    # An end has 2.7 times a mean's error, and there are over 1,000 effective draws.
    assert np.abs((table.to_numpy() - expected) / widths[:, None]).max() < 4 * 2.7 / 1000**0.5


def test_intervals_are_in_the_tables_units_and_from_a_base(calibration):
    assert list(calibration.intervals().index) == ["intercept", "age", "site==", "site=b"]
    assert calibration.m == 300 and calibration.posterior().beta == calibration.beta
    design = np.c_[np.ones(300), TABLE["age"], TABLE["site"] == "=", TABLE["site"] == "b"]
    assert_least_squares(calibration, design, COST)
    [note] = calibration.notes
    assert "'site=a'" in note and "not a certificate" in " ".join(str(calibration).split())


def test_a_polynomial_is_multiplied_out():
    x = TABLE["age"].to_numpy()
    found = gb.calibrate(TABLE[["age"]], COST, gb.Polynomial(2), of="age^2", **SQUARED)
    assert found.of == ("age^2",)
    assert_least_squares(found, x[:, None] ** np.arange(3), COST)


def test_the_coverage_at_any_beta(calibration):
    betas = calibration.beta * np.array([0, 1, 1.05, 3, 1e3])
    table = calibration.coverage(betas)
    assert table["coverage"][0] == 1 and table["coverage"][1] >= 0.95 > table["coverage"][2]
    share = table["coverage"][3]
    assert table["coverage_se"][3] == pytest.approx((share * (1 - share) / 200) ** 0.5, rel=0.03)
    assert table["coverage_se"][0] > 0 and list(table["reliable"]) == [True] * 4 + [False]
    parts = [
        calibration.coverage(betas, of=name)["coverage"] for name in ("intercept", "age", "site")
    ]
    assert np.array_equal(np.min(parts, axis=0), table["coverage"], equal_nan=True)


def test_four_temperatures_and_three_without_the_rows(calibration, tmp_path):
    table = calibration.temperatures()
    assert list(table.index) == ["Bayes", "least bound", "leave-one-out", "calibrated"]
    noise = (calibration.m / 2 / table["beta"]["Bayes"]) ** 0.5
    assert noise == pytest.approx(15, rel=4 / 600**0.5)
    calibration.save(tmp_path / "saved.nc")
    loaded = gb.load(tmp_path / "saved.nc")
    assert str(loaded) == str(calibration) and loaded.coverage().equals(calibration.coverage())
    assert loaded.temperatures().equals(table.drop("leave-one-out"))
    marks = {mark.get_xdata()[0] for mark in loaded.plot(TABLE, COST).lines}
    assert marks >= set(table["beta"])
    plt.close()


def test_the_zero_one_loss_has_only_a_direction():
    found = gb.calibrate(*line(150), PLAIN, seed=0)
    assert "ignores the length" in found.notes[0] and found.intervals()["upper"].max() <= 1


def test_many_classes_are_measured_from_their_mean():
    labels = np.digitize(y, [-0.6, 0.6])
    found = gb.calibrate(X[:, :1], labels, loss=gb.Logistic(), of="x1", resamples=40, seed=0)
    means = found.intervals()["mean"]
    assert means["2: x1"] > 0 == pytest.approx(means[list(found.of)].sum())


def test_a_coefficient_that_the_prior_holds():
    twice = X[:, [0, 1, 1]]
    with pytest.warns(UserWarning, match="'x2', 'x3' hardly narrow.*prior's pull"):
        gb.calibrate(twice, y, **SQUARED)
    with pytest.warns(gb.ConvergenceWarning, match="never falls"):
        found = gb.calibrate(twice, y, of="x3", resamples=40, **SQUARED)
    assert found.beta is None and "prior's pull" in found.notes[0]
    for ask in (found.intervals, found.posterior):
        with pytest.raises(ValueError, match="No beta is given"):
            ask()
    assert len(found.intervals(50)) == 4


def test_a_mean_that_the_prior_pulls():
    model = gb.Linear(intercept=False, standardize=False, prior=gb.Gaussian(covariance=0.1))
    with pytest.warns(UserWarning, match="mean of 'x1' by .* prior pulls"):
        gb.calibrate(X, y + X[:, 0], model, **SQUARED)


def test_it_goes_colder_than_its_first_guess(monkeypatch):
    usual = gb.calibrate(X, y, **SQUARED)
    monkeypatch.setattr(calibrating, "SPREADS", 0.02)
    assert abs(gb.calibrate(X, y, **SQUARED).beta - usual.beta) < usual.beta_se


def test_moved_draws_repeat_anywhere_and_resume(tmp_path, monkeypatch):
    monkeypatch.setattr(calibrating, "ENOUGH_WEIGHT", 1000)
    options = SQUARED | {"resamples": 40, "checkpoint": tmp_path / "state"}
    first = gb.calibrate(X, y, n_jobs=1, **options)
    with ThreadPoolExecutor(2) as executor:
        other = gb.calibrate(X, y, n_jobs=2, executor=executor, **options | {"checkpoint": None})
    monkeypatch.setattr(moving.Visits, "work", None)
    resumed = gb.calibrate(X, y, **options)
    assert first.moved.any() and np.array_equal(first.misses, other.misses)
    assert np.array_equal(first.misses, resumed.misses)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, y > 0, gb.Network(2)), {}, "no meaning of their own"),
        ((X, y > 0), {"of": "x9"}, "can name only 'intercept', 'x1', 'x2'"),
        ((X, y > 0), {"of": []}, "names no coefficient"),
        ((X, y > 0), {"level": 95}, "such as 0.95"),
        ((X, y > 0), {"level": 0.999}, "at least 2,000"),
        ((X, y > 0), {"resamples": 10**9}, "at most 5000"),
        ((X[:2], y[:2], PLAIN), {"loss": gb.Squared()}, "needs 3 rows"),
        ((gb.Problem(lambda w: w @ w, NORMAL),), {}, "one number"),
        ((gb.Problem(lambda w, y: (y - w) ** 2, NORMAL, y[:2]),), {}, "depends on its place"),
        (
            (gb.Problem(lambda w, y: np.where(y < w, w, np.inf), {"w": stats.norm(4)}, y),),
            {}, "infinite loss",
        ),
    ],
)  # fmt: skip
def test_what_cannot_be_calibrated_is_refused(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        gb.calibrate(*arguments, seed=0, **options)


def test_the_command(command, tmp_path):
    table = TABLE.rename(columns={"age": "=age"}).assign(cost=COST)
    table.to_csv(file := tmp_path / "costs.csv", index=False)
    flags = "--loss", "quantile=0.8", "--level", 0.9, "--of", "=age", "--seed", 0, "--json"
    status, out, _ = command("calibrate", file, *flags, "--out", tmp_path, "--save", tmp_path / "c")
    facts, saved = json.loads(out), gb.load(tmp_path / "c")
    assert status == 0 and facts["intervals"] == saved.intervals().to_dict("index")
    assert (saved.loss, saved.level, saved.of) == (gb.Quantile(0.8), 0.9, ("=age",))
    assert pd.read_csv(tmp_path / "intervals.csv")["coefficient"][1] == "'=age"
    assert np.isclose(pd.read_csv(tmp_path / "coverage.csv")["beta"], facts["beta"]).any()
    assert (tmp_path / "coverage.png").read_bytes().startswith(b"\x89PNG")
    for loss in ("quantile", "quantile=90", "squared=0.9"):
        status, _, error = command("calibrate", file, "--loss", loss)
        assert status == 2 and "quantile=0.9" in error
