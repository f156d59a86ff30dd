"""Words match numbers in every output, and `check` holds its level."""

import base64
import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from printed import words
from scipy import stats

import gibbsbound as gb
from gibbsbound.claims import AUC, Coverage, ErrorBy, Precision

pytestmark = pytest.mark.filterwarnings("ignore::gibbsbound.DataWarning")
SINGLE = {"predictor": "single", "effort": 0.05, "seed": 0}


def outputs(made, checked, folder):
    made.report(folder / "page.html")
    made.single.export(folder / "rule.json")
    page = html.unescape((folder / "page.html").read_text("utf-8"))
    return words(made), page, (folder / "rule.json").read_text("utf-8"), words(checked)


def positive(rows):
    return np.asarray(rows)[:, 0].astype(float) > 0


def test_each_group_counts_once_and_the_rows_own_figure_stands_beside(tmp_path):
    rng = np.random.default_rng(0)
    frequent = rng.random(600) < 0.05
    groups = np.repeat(np.arange(600), np.where(frequent, 30, 1))
    X = pd.DataFrame({"x": rng.normal(size=len(groups)), "site": groups % 2})
    y = (X["x"] > 0) != frequent[groups]
    claims = [Precision(True), Coverage(0.8), ErrorBy("site")]
    made = gb.certify(X, y, groups=groups, claims=claims, **SINGLE)
    kept = np.delete(np.arange(len(y)), made.prior_indices)
    X, y, said = X.iloc[kept], y.to_numpy()[kept], made.single.predict(X)[kept]
    checked = made.check(X, y, groups=groups[kept])
    by_row = np.mean(said != y), y[said].mean(), np.mean((said != y)[X["site"] == 1])
    assert by_row[1] < made.claims[claims[0]] - 0.2
    for text in outputs(made, checked, tmp_path):
        assert text.count("each group counts once") >= 4
        assert all(f"{own:.4f}".rstrip("0") in text for own in by_row)
    assert checked.table()["by_row"].iloc[:2].tolist() == pytest.approx(by_row[:2])
    for claim in json.loads((tmp_path / "rule.json").read_text())["claims"]:
        assert "each group counts once" in claim["statement"]


def test_a_clipped_error_is_called_so_with_what_clipping_hid(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=400), "site": ["n", "s"] * 200})
    y = X["x"].to_numpy() + np.where(rng.random(400) < 0.05, 900, 0)
    made = gb.certify(X, y, loss=gb.Absolute((-4, 4)), claims=[ErrorBy("site")], **SINGLE)
    kept = np.delete(np.arange(400), made.prior_indices)
    checked, errors = made.check(X.iloc[kept], y[kept]), np.abs(made.single.predict(X) - y)[kept]
    share = np.mean(np.abs(y[kept]) > 4)
    for text in outputs(made, checked, tmp_path):
        assert f"{errors.mean():.4g}" in text and f"{errors[kept % 2 == 1].mean():.4g}" in text
        assert f"{100 * share:.3g}%" in text or f"{share:.4g}" in text
        # The only errors that are not called clipped are the unclipped ones.
        assert not re.search(r"(?<!clipped )(?<!Unclipped, the )mean absolute error", text)
    row = checked.table().loc["clipped mean absolute error of single"]
    assert [row["unclipped"], row["clipped_share"]] == pytest.approx([errors.mean(), share])


DAYS = pd.to_datetime(["2024-01-31", "2024-02-29", "2024-03-01"])
SUBGROUPS = {
    "decimals": (["2.0", "1.1", "1.10"], "'1.10'"),
    "zeros": (["2", "01", "1"], "'1'"),
    "NA": ([None, "EU", "NA"], "'NA'"),
    "dates": (DAYS, "2024-03-01"),
    "booleans": (pd.array([None, False, True], "boolean"), "True"),
    "float32": (np.array([0.1, 0.2, 0.3], "f4"), "0.3"),
    "long codes": (np.array([0, 2**60, 2**60 + 1]), str(2**60 + 1)),
}


def sites(values, seed=0):
    rng = np.random.default_rng(seed)
    x, site = rng.normal(size=900), rng.choice(3, 900, p=[0.5, 0.35, 0.15])
    wrong = rng.random(900) < np.array([0.02, 0.02, 0.5])[site]
    return (
        pd.DataFrame({"x": x, "site": pd.Series(values).take(site).array}),
        (x > 0) ^ wrong,
        wrong[site == 2],
    )


@pytest.mark.parametrize("name", SUBGROUPS)
def test_subgroups_are_the_values_as_typed(name, tmp_path):
    (values, printed), claim = SUBGROUPS[name], ErrorBy("site")
    X, y, wrong = sites(values)
    gb.certify_fitted(lambda X: X["x"] > 0, X, y, claims=[claim]).report(tmp_path / "page.html")
    made = gb.certify(X, y, claims=[claim], **SINGLE)
    made.save(tmp_path / "model.nc")
    assert len(made.claims[claim]) == 3 and re.search(f"[01].\\d+ for {printed}[, ]", words(made))
    assert gb.load(tmp_path / "model.nc").claims == made.claims and made.verify(X, y)
    bound = gb.bounds.test_set(int(wrong.sum()), len(wrong), 0.025 / 3)
    assert f"is {printed}</td><td>at most {np.ceil(1e4 * bound) / 1e4:.4f}" in html.unescape(
        (tmp_path / "page.html").read_text("utf-8")
    )


@pytest.mark.parametrize("name", ["decimals", "NA", "dates", "booleans", "float32"])
def test_a_file_has_the_same_subgroups(name, command, tmp_path):
    X, y, _ = sites(SUBGROUPS[name][0])
    X.assign(y=y).to_csv(table := tmp_path / "table.csv", index=False)
    flags = "--claim=error-by=site", "--effort=0.05", "--seed=0", "--json"
    bounds = json.loads(command("certify", table, *flags)[1])["claims"][0]["bounds"]
    assert len(bounds) == 3 and max(bounds, key=bounds.get) == SUBGROUPS[name][1].strip("'")
    gb.certify(X, y, claims=[ErrorBy("site")], **SINGLE).save(tmp_path / "model.nc")
    assert command("check", tmp_path / "model.nc", table)[0] == 0


def test_check_names_what_it_could_not_test(command, tmp_path):
    X, y, _ = sites(["north", "south", "east"])
    made = gb.certify(X, y, claims=[ErrorBy("site")], **SINGLE)
    moved = X.replace("east", "west")
    found = made.check(moved, y)
    assert not found and not found.contradicted
    assert found.untested == ("error where site is 'east'", "error where site is 'west'")
    west = np.mean((made.single.predict(moved) != y)[X["site"] == "east"])
    assert found.table().loc[found.untested[1], "observed"] == west and f"{west:.4g}" in str(found)
    made.save(tmp_path / "model.nc")
    moved.assign(y=y).to_csv(tmp_path / "new.csv", index=False)
    assert command("check", tmp_path / "model.nc", tmp_path / "new.csv")[0] == 3


def test_subgroups_survive_a_change_of_precision():
    X, y, _ = sites(SUBGROUPS["float32"][0])
    made = gb.certify(X, y, claims=[ErrorBy("site")], **SINGLE)
    for wider in X.astype(float), X.astype(float).round(6):
        assert made.check(wider, y).table()["units"][1:].sum() == 900 and made.check(wider, y)


def flips(rows, error, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 1))
    return X, positive(X) != (rng.random(rows) < error)


def test_check_holds_its_level_over_a_year_of_weeks():
    made, years, level = gb.certify_fitted(positive, *flips(2000, 0.1, 0)), 150, 0.1
    alarms = repeated = 0
    for seed in range(1, years + 1):
        X, y = flips(52 * 20, made.bound, seed)  # the worst case: the true error is the bound
        sizes = np.arange(20, len(y) + 1, 20)
        alarms += any(made.check(X[:size], y[:size], level=level).contradicted for size in sizes)
        errors = np.cumsum(positive(X) != y)[sizes - 1]
        repeated += np.any(stats.binom.sf(errors - 1, sizes, made.bound) <= level)
    # A test of one size, repeated, fails the same limit.
    assert alarms <= stats.binom.isf(1e-3, years, level) < repeated


def test_check_catches_a_doubled_error_in_a_thousand_rows():
    made = gb.certify_fitted(positive, *flips(2000, 0.1, 0))
    assert all(made.check(*flips(1000, 0.2, seed)).contradicted for seed in range(1, 101))


def test_a_test_of_one_size_pays_for_every_look():
    X, y = flips(400, 0.1, 0)
    made = gb.certify_fitted(positive, X, y, claims=[AUC()])
    row = made.check(*flips(400, 0.5, 1)).table().loc["AUC"]
    once = np.exp(
        -row["units"] * stats.entropy(*([own, 1 - own] for own in row[["observed", "claimed"]]))
    )
    assert row["p_value"] == pytest.approx(once * 400 * 401, abs=0)


def test_long_names_stay_distinct_in_the_chart(tmp_path):
    name = "the hospital at which the patient was first admitted, as recorded"
    X, y, _ = sites(
        [f"the teaching hospital of the {part} region, main building" for part in "ABC"]
    )
    made = gb.certify(X.rename(columns={"site": name}), y, claims=[ErrorBy(name)], **SINGLE)
    made.report(tmp_path / "page.html")
    chart = base64.b64decode(
        re.search(r"base64,([^\"]*)", (tmp_path / "page.html").read_text("utf-8"))[1]
    )
    assert len(set(re.findall(r">([^<]*error where[^<]*)<", chart.decode()))) == 3


def test_numpy_labels_print_plainly():
    X, y = flips(300, 0.1, 0)
    y = np.where(y, "yes", "no")
    for options in {"claims": [Precision(y[0])]}, {"loss": gb.Balanced(miss_at_most={y[0]: 0.4})}:
        assert "np." not in str(gb.certify(X, y, **options, **SINGLE))


def test_an_interval_for_a_count_starts_at_zero_or_above():
    X = flips(300, 0, 0)[0]
    counts = np.random.default_rng(1).poisson(np.exp(X[:, 0]))
    single = gb.certify(X, counts, loss=gb.Poisson(), claims=[Coverage(0.8)], **SINGLE).single
    assert single.predict_interval(X).min() == 0


def test_priors_are_named_or_refused_for_the_true_cause():
    assert repr(gb.Gaussian([1, 2], [3, 4])) == "Gaussian(mean=[1.0, 2.0], covariance=[3.0, 4.0])"
    with pytest.raises(ValueError, match="too heavy"):
        gb.Independent(stats.invgamma(0.001, scale=0.001))
    if hasattr(stats, "Normal"):
        assert re.search(
            r"Normal\(mu=1.*sigma=2", repr(gb.Independent(stats.Normal(mu=1, sigma=2)))
        )
    discrete = [
        stats.poisson(30),
        *([stats.Binomial(n=20, p=0.5)] if hasattr(stats, "Binomial") else []),
    ]
    for distribution in discrete:
        with pytest.raises(ValueError, match="not a discrete one"):
            gb.Independent(distribution)
