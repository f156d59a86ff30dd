"""Further claims, the sensitivity floor, fitted models, checks and reports."""

import json
import math
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import gibbsbound as gb
from gibbsbound.claims import AUC, Coverage, ErrorBy, Precision

ALL = [Precision("sick"), AUC(), ErrorBy("site"), Coverage(0.9)]
SINGLE = {"predictor": "single", "effort": 0.1, "seed": 0}


def clinic(rows, seed=0, rounded=False):
    rng = np.random.default_rng(seed)
    sick = rng.random(rows) < 0.3
    marker = rng.normal(2 * sick, 1)
    site = rng.choice(["north", "south", "island"], rows, p=[0.6, 0.37, 0.03])
    X = pd.DataFrame({"marker": marker.round() if rounded else marker, "site": site})
    return X, np.where(sick, "sick", "well")


X, y = clinic(900)


@pytest.fixture(scope="module")
def drawn():
    return gb.certify(X, y, claims=ALL, **SINGLE)


def test_a_draw_s_claims_follow_from_its_kl(drawn):
    kept = np.setdiff1d(np.arange(900), drawn.prior_indices)
    rows, truth, share = X.iloc[kept], y[kept], 0.05 / 8

    def bound(losses, delta=share):
        return gb.bounds.maurer(np.mean(losses), drawn.kl, len(losses), delta)

    said = drawn.single.predict(rows)
    assert drawn.bound == pytest.approx(bound(said != truth, 0.025))
    assert drawn.claims[Precision("sick")] == pytest.approx(
        1 - bound(truth[said == "sick"] != "sick")
    )
    auc = roc_auc_score(truth, drawn.single.scores(rows))
    assert drawn.claims[AUC()] == pytest.approx(
        1 - bound(np.full(np.sum(truth == "sick"), 1 - auc))
    )
    each = {
        site: bound((said != truth)[rows["site"] == site], share / 3) for site in set(X["site"])
    }
    assert drawn.claims[ErrorBy("site")] == pytest.approx(each)
    missed = ~drawn.single.predict_set(rows)[np.arange(len(kept)), 1 * (truth == "well")]
    one_more = np.arange(len(kept)) <= missed.sum()
    assert bound(missed) < 0.1 <= bound(one_more) and drawn.claims[Coverage(0.9)] == 0.9


def test_claims_print_save_export_and_verify(drawn, tmp_path):
    drawn.save(tmp_path / "model.nc")
    loaded = gb.load(tmp_path / "model.nc")
    assert loaded.claims == drawn.claims and str(loaded) == str(drawn) and loaded.verify(X, y)
    for words in ("precision", "AUC", "for 'island'", "at least 0.9 of the rows"):
        assert words in " ".join(str(loaded).split()) and words in loaded.single.guarantee()
    loaded.single.export(tmp_path / "rule.json")
    exported = json.loads((tmp_path / "rule.json").read_text())["claims"]
    assert exported[1]["bound"] == drawn.claims[AUC()] and exported[3]["reach"] >= 0
    object.__setattr__(loaded.proven[1], "figure", 0.999)
    assert not loaded.verify(X, y)


@pytest.mark.parametrize(
    ("claims", "options", "cause"),
    [
        ([AUC()], {"predictor": "ensemble"}, "predictor='single'"),
        ([AUC()], {"groups": np.arange(900) // 2}, "independent rows"),
        ([AUC], {}, "list of claims"),
        ([Precision("ill")], {}, "classes are"),
        ([ErrorBy("marker")], {}, "in bands"),
        ([ErrorBy("town")], {}, "must be among"),
        (
            [Precision("sick")],
            {"loss": gb.Balanced(miss_at_most={"sick": 0.1})},
            "no ordinary rate",
        ),
        ([ErrorBy("site")], {"loss": gb.Balanced(miss_at_most={"sick": 0.1})}, "no ordinary rate"),
    ],
)
def test_a_claim_without_a_proof_is_refused(claims, options, cause):
    with pytest.raises(ValueError, match=cause):
        gb.certify(X, y, claims=claims, **SINGLE | options)


def test_with_groups_each_counts_once():
    def rule(rows):
        return np.where(rows["marker"] > 1, "sick", "well")

    copies = np.r_[np.arange(900), np.zeros(500, int)]
    claims = [Precision("sick"), ErrorBy("site"), Coverage(0.7)]
    made = gb.certify_fitted(rule, X.iloc[copies], y[copies], claims=claims, groups=copies)
    wrong = y[rule(X) == "sick"] != "sick"
    exact = 1 - gb.bounds.maurer(wrong.mean(), 0, len(wrong), 0.025 / 3)
    assert made.m == 900 and made.claims[Precision("sick")] == pytest.approx(exact)
    assert made.verify(X.iloc[copies], y[copies], groups=copies)


@pytest.mark.filterwarnings("ignore:.* repeat an earlier row", "ignore:These rows are unlike")
@pytest.mark.parametrize("label", ["sick", "well"])
@pytest.mark.parametrize("prior", [gb.Gaussian(), gb.Learned()], ids=repr)
def test_the_floor_covers_tied_rows_in_every_form_of_the_rule(prior, label, tmp_path):
    rows, loss = clinic(3000, rounded=True), gb.Balanced(miss_at_most={label: 0.2})
    rows = rows[0][["marker"]], rows[1]
    gb.certify(*rows, gb.Linear(prior=prior), loss=loss, **SINGLE).save(tmp_path / "floor.nc")
    made, values = gb.load(tmp_path / "floor.nc"), np.arange(-4.0, 7)
    grid, centre = pd.DataFrame({"marker": values}), 2 * (label == "sick")
    said = made.single.predict(grid)
    chances = stats.norm.cdf(values + 0.5, centre) - stats.norm.cdf(values - 0.5, centre)
    assert made.reached and made.class_bounds[label] == 0.2 and made.verify(*rows)
    assert 0.05 < chances @ (said != label) < 0.1  # the next value in would miss 31%
    made.single.export(tmp_path / "rule.json")
    rule = json.loads((tmp_path / "rule.json").read_text())
    z = (values - rule["inputs"][0]["center"]) / rule["inputs"][0]["scale"]
    sums = sum(term["coefficients"][0] * z ** len(term["inputs"]) for term in rule["terms"])
    series = made.single.coefficients
    for second in (sums > rule["threshold"], series["intercept"] + series["marker"] * values > 0):
        assert np.array_equal(second, said == "well")
    assert rule["format_version"] == 2 and f"above {made.threshold!r}" in " ".join(
        str(made.single).split()
    )


def test_a_draw_pays_for_its_choice_of_threshold():
    made = gb.certify(X, y, loss=gb.Balanced(miss_at_most={"sick": 0.2}), **SINGLE)
    sick, well = made.assessment.class_counts
    most = sum(gb.bounds.maurer(k / sick, 0, sick, 0.0375) < 0.2 for k in range(sick)) - 1
    exact = gb.bounds.maurer(made.class_errors["well"], made.kl + math.log(most + 2), well, 0.01)
    assert made.class_bounds == pytest.approx({"sick": 0.2, "well": exact})


def test_too_few_rows_are_counted():
    model, loss = gb.Linear(prior=gb.Learned()), gb.Balanced(miss_at_most={"sick": 0.01})
    made = gb.certify(X, y, model, loss=loss, **SINGLE)
    assert not made.reached and not made.threshold and made.verify(X, y)
    assert f"at least {math.ceil(math.log(0.04) / math.log(0.99))} of them" in " ".join(
        str(made).split()
    )


def fitted(last, rows=None):
    columns = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    return make_pipeline(columns, last).fit(*rows or clinic(500, seed=1))


@pytest.mark.parametrize(
    "last",
    [
        LogisticRegression(),
        DecisionTreeClassifier(max_depth=2),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.8),
    ],
    ids=["logistic", "tied scores", "its own threshold"],
)
def test_a_fitted_model_is_certified_as_it_predicts(last, tmp_path, monkeypatch):
    model = fitted(last)
    with monkeypatch.context() as patch:
        patch.setattr(type(model), "fit", None)
        made = gb.certify_fitted(model, X.assign(unused=1.5), y, claims=[AUC()])
    new = clinic(300, seed=2)[0].assign(unused=1.5)
    assert np.array_equal(made.single.predict(new.iloc[:, ::-1]), model.predict(new.iloc[:, :2]))
    assert made.bound == gb.bounds.test_set(int(np.sum(model.predict(X) != y)), 900, 0.025)
    auc = roc_auc_score(y, model.predict_proba(X)[:, 1])
    exact = 1 - gb.bounds.maurer(1 - auc, 0, int(np.sum(y == "sick")), 0.025)
    assert made.claims[AUC()] == pytest.approx(exact) and "never saw" in made.single.guarantee()
    model.fit(X, y[::-1])
    made.save(tmp_path / "fitted.nc")
    assert gb.load(tmp_path / "fitted.nc").verify(X.assign(unused=1.5), y)


def test_a_function_gets_the_rows_as_they_are_and_is_saved_by_name(tmp_path):
    def rule(rows):
        return np.where(rows["site"].isna() | (rows["marker"] > 1), "sick", "well")

    gaps = X.assign(site=X["site"].where(X["site"] != "south"))
    made = gb.certify_fitted(rule, gaps, y, claims=[ErrorBy("site")])
    assert made.empirical_risk == pytest.approx(np.mean(rule(gaps) != y))
    assert made.claims[ErrorBy("site")]["(missing)"] > 0.6
    with pytest.warns(UserWarning, match="not saved"):
        made.save(tmp_path / "rule.nc")
    with pytest.raises(ValueError, match="function=model"):
        gb.load(tmp_path / "rule.nc").single.predict(gaps)
    assert gb.load(tmp_path / "rule.nc", function=rule).verify(gaps, y)


def test_fitted_models_that_cannot_be_certified():
    for model, cause in [
        (lambda rows: rows["marker"] > rows["marker"].mean(), "depends on the other rows"),
        (lambda rows: rows["marker"], "must return those labels"),
        (LogisticRegression, "fitted model or a function"),
        (LogisticRegression(), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=cause):
            gb.certify_fitted(model, X[["marker"]], y == "sick")


def test_a_class_that_the_rows_lack_still_counts_as_wrong():
    rows = clinic(500, seed=1)
    model = fitted(
        LogisticRegression(), (rows[0], np.where(rows[0]["marker"] > 2, "dead", rows[1]))
    )
    made = gb.certify_fitted(model, X, y, claims=[Coverage(0.8)])
    assert made.empirical_risk == pytest.approx(np.mean(model.predict(X) != y))
    assert made.single.predict_set(X).shape == (900, 3)


def test_intervals_are_split_conformal_ones():
    points = np.random.default_rng(0).normal(size=(1200, 2))
    amounts = points[:, 0] + np.random.default_rng(1).standard_t(2, 1200)
    model, rows = LinearRegression().fit(points[:200], amounts[:200]), (points[200:], amounts[200:])
    made = gb.certify_fitted(
        model, *rows, loss=gb.Absolute((-4, 4)), claims=[Coverage()], delta=0.1
    )
    low, high = made.single.predict_interval(rows[0]).T
    assert np.sum((rows[1] < low) | (rows[1] > high)) == 84  # the worked value
    few = gb.certify_fitted(model, rows[0][:30], rows[1][:30], claims=[Coverage()])
    assert np.isinf(few.single.predict_interval(rows[0])).all() and "at least 36" in str(few)
    options = {"claims": [Coverage()], "predictor": "single", "seed": 0}
    regressor = gb.GibbsRegressor(gb.Linear(prior=gb.Learned()), **options).fit(*rows)
    assert np.ptp(regressor.predict_interval(points[:1])) == pytest.approx(
        high[0] - low[0], rel=0.2
    )


def test_check_names_the_claim_that_fails(drawn):
    rows, truth = clinic(3000, seed=3)
    assert drawn.check(rows, truth) and len(drawn.check(rows, truth).table()) == 7
    rows.loc[rows["site"] == "island", "marker"] *= -3
    rows["site"] = rows["site"].str.upper()
    changed = np.where(
        rows["site"] == "ISLAND",
        np.where(drawn.single.predict(rows) == "sick", "well", "sick"),
        truth,
    )
    assert drawn.check(rows, changed).contradicted == ("error where site is 'island'",)


@pytest.mark.parametrize("loss", [gb.Balanced(), gb.Logistic(), gb.Squared()], ids=repr)
def test_check_covers_every_predictor_of_an_ensemble(loss):
    def targets(rows):
        return rows[0], 1.0 * (rows[1] == "sick") if loss.regression else rows[1]

    made, (rows, truth) = (
        gb.certify(*targets((X, y)), loss=loss, effort=0.05, seed=0),
        targets(clinic(1000, 1)),
    )
    found = made.check(rows, truth[::-1]).contradicted
    assert made.check(rows, truth) and any("gibbs" in name for name in found)
    assert loss == gb.Balanced() or any("mean" in name.split()[-1] for name in found)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_from_a_table_to_a_report_and_a_check(command, tmp_path):
    site, sick = "<script>alert(1)</script>", "<b>病 $x^$"
    for name, (rows, truth) in (("old", (X, y)), ("new", clinic(1000, 1))):
        table = rows.replace("island", site).assign(state=np.where(truth == "sick", sick, truth))
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    table.assign(marker=-table["marker"]).to_csv(tmp_path / "drifted.csv", index=False)
    claims = ["auc", f"precision={sick}", "error-by=Site", "coverage=0.9"]
    model, flags = tmp_path / "model.nc", [part for own in claims for part in ("--claim", own)]
    _, out, _ = command(
        "certify", tmp_path / "old.csv", *flags, "--save", model, "--json", "--seed", 0
    )
    assert [own["claim"] for own in json.loads(out)["claims"]] == [
        "AUC",
        "Precision",
        "ErrorBy",
        "Coverage",
    ]
    assert [
        command("check", model, tmp_path / f"{name}.csv")[0] for name in ("new", "drifted")
    ] == [0, 1]
    assert "0.9 set has well" in command("predict", model, tmp_path / "new.csv")[1]
    assert command("report", model, "--out", model)[0] == 2
    assert command("report", model, "--out", tmp_path / "page.html")[0] == 0
    page, made = Page((tmp_path / "page.html").read_text("utf-8")), gb.load(model)
    assert not page.tags & {"script", "b", "link"} and site in page.text and sick in page.text
    assert [link[:19] for link in page.links] == ["data:image/svg+xml;"]
    assert (
        made.fingerprint in page.text
        and f"at least {math.floor(1e4 * made.claims[AUC()]) / 1e4:.4f}" in page.text
    )
