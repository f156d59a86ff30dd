"""A column of predictions in the place of a model."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from printed import words
from scipy import stats
from sklearn.metrics import roc_auc_score

import gibbsbound as gb
from gibbsbound.claims import AUC, Coverage, ErrorBy, Precision


def answered(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    y = np.where(rng.random(rows) < 0.3, "fraud", "ok")
    chance = stats.norm.cdf(np.where(y == "fraud", 1, -1) + 0.7 * rng.normal(size=rows)).round(3)
    answer = np.where(chance > 0.5, "fraud", "ok").astype(object)
    answer[::60], answer[7::100] = None, "I cannot tell"
    site = rng.choice(["north", "south"], rows)
    return pd.DataFrame({"site": site, "truth": y, "answer": answer, "chance": chance}), y


def clopper_pearson(wrong, delta):
    return stats.beta.isf(delta, wrong.sum() + 1, len(wrong) - wrong.sum())


CELLS = st.sampled_from(["a", " A ", "b", "c", "", None, np.nan, "NA", "no idea", 7])


@pytest.mark.filterwarnings("ignore:.*is blank or no known class")
@settings(max_examples=30)
@given(st.lists(st.tuples(CELLS, st.sampled_from("abc")), max_size=25), st.sampled_from([2, 3]))
def test_the_bound_is_clopper_and_pearsons_with_every_odd_answer_an_error(pairs, classes):
    known = "abc"[:classes]
    cells, y = zip(*[(c, c) for c in known], *(p for p in pairs if p[1] in known), strict=True)
    X, said = pd.DataFrame({"answer": cells}), np.array([str(c).strip().lower() for c in cells])
    made, wrong = gb.certify_fitted("answer", X, y, delta=0.1), said != np.array(y)
    assert made.bound == pytest.approx(clopper_pearson(wrong, 0.1), abs=1e-9)
    assert made.unanswered == np.sum(~np.isin(said, list(known)))
    assert f"There are {made.unanswered} here" in words(made)
    for predictor in made.single, made.vote, made.gibbs:
        assert predictor.error(X, y) == pytest.approx(wrong.mean())
        assert list(predictor.predict(X)) == [s if s in list(known) else None for s in said]


def test_every_claim_against_a_count_by_hand(tmp_path):
    X, y = answered()
    X.loc[3, "chance"] = np.nan
    claims = [Precision("fraud"), ErrorBy("site"), AUC(), Coverage(0.9)]
    made = gb.certify_fitted("answer", X, y, scores={"fraud": "chance"}, claims=claims)
    wrong, share = (X["answer"] != y).to_numpy(), 0.025 / 4
    assert made.bound == pytest.approx(clopper_pearson(wrong, 0.025)) and not made.caveats
    precision = 1 - clopper_pearson(wrong[X["answer"] == "fraud"], share)
    assert made.claims[claims[0]] == pytest.approx(precision)
    for site, bound in made.claims[claims[1]].items():
        assert bound == pytest.approx(clopper_pearson(wrong[X["site"] == site], share / 2))
    usable = X["answer"].isin(["fraud", "ok"]) & X["chance"].notna()
    auc = roc_auc_score(y == "fraud", X["chance"].where(usable, np.where(y == "fraud", -1, 2)))
    pairs = np.sum(y == "fraud")
    assert made.claims[AUC()] == pytest.approx(1 - gb.bounds.maurer(1 - auc, 0, pairs, share))
    missed = ~made.single.predict_set(X)[np.arange(len(y)), (y == "ok") * 1]
    assert missed[::60].all() and 0.07 < clopper_pearson(missed, share) < 0.1

    made.save(tmp_path / "model.nc")
    loaded = gb.load(tmp_path / "model.nc")
    assert "whatever made the column 'answer'" in words(loaded) and words(loaded) == words(made)
    assert loaded.verify(X, y) and not loaded.verify(X.fillna({"answer": "ok"}), y)
    fresh, truth = answered(seed=1)
    assert (
        loaded.check(fresh, truth) and loaded.check(fresh.assign(answer="?!"), truth).contradicted
    )


@pytest.mark.filterwarnings("ignore:These rows are unlike")
def test_a_floor_moves_the_threshold_on_the_scores():
    X, y = answered(2000)
    options = {"scores": {"fraud": "chance"}, "loss": gb.Balanced(miss_at_most={"fraud": 0.08})}
    made = gb.certify_fitted("answer", X, y, **options)
    threshold = float(words(made).split("moved to ")[1].split(". Below it, 'ok'")[0])
    flagged = (X["chance"] >= threshold) & X["answer"].isin(["fraud", "ok"])
    assert np.array_equal(flagged, made.single.predict(X) == "fraud")
    assert made.reached and 0.07 < clopper_pearson(~flagged[y == "fraud"], 0.04) < 0.08
    X.loc[::8, "chance"] = np.nan
    made = gb.certify_fitted("answer", X, y, **options)
    assert made.class_bounds["fraud"] == 1 and "have no usable answer or score" in words(made)


def test_columns_that_are_likely_to_be_slips_are_warned_of():
    X, y = answered()
    with pytest.warns(gb.DataWarning, match="spelt as the labels are: 'fraud', 'ok'"):
        gb.certify_fitted("answer", X.replace({"answer": {"ok": "fine"}}), y)
    with pytest.warns(gb.DataWarning, match="hardly follows the answers"):
        gb.certify_fitted("answer", X.assign(sure=abs(X["chance"] - 0.5)), y, scores="sure")


def test_groups_count_once():
    X, y = answered()
    groups = np.arange(600) // 3
    made = gb.certify_fitted("answer", X, y, groups=groups)
    assert made.bound == pytest.approx(gb.bounds.maurer(np.mean(X["answer"] != y), 0, 200))
    assert made.verify(X, y, groups=groups)


def test_among_many_classes_a_score_says_how_sure_an_answer_is():
    rng = np.random.default_rng(0)
    y, sure = rng.integers(4, size=1000), rng.random(1000)
    X = pd.DataFrame({"answer": np.where(sure < 0.3, (y + 1) % 4, y), "log p": np.log(sure)})
    made = gb.certify_fitted("answer", X, y, scores="log p", claims=[Coverage(0.9)])
    sizes = made.single.predict_set(X).sum(axis=1)
    assert set(sizes) == {1, 4} and sure[sizes == 4].max() < sure[sizes == 1].min() < 0.3


def test_a_blank_number_is_the_largest_error():
    rng = np.random.default_rng(0)
    y = rng.uniform(0, 10, 500)
    X = pd.DataFrame({"forecast": np.where(np.arange(500) < 5, np.nan, y.round())})
    made = gb.certify_fitted("forecast", X, y, loss=gb.Absolute((0, 10)), claims=[Coverage(0.995)])
    assert made.empirical_risk == pytest.approx(np.abs(X["forecast"] - y).fillna(10).mean())
    assert made.unanswered == 5 and np.isinf(made.single.predict_interval(X)).all()


def test_the_other_columns_still_show_dependence():
    X, y = answered(200)
    visits = X.assign(patient=np.arange(200)).loc[np.repeat(np.arange(200), 3)]
    with pytest.raises(ValueError, match="Nothing is certified"):
        gb.certify_fitted("answer", visits, visits["truth"])
    assert not gb.certify_fitted(
        "answer", visits, visits["truth"], groups=visits["patient"]
    ).caveats
    order = np.argsort(y)
    assert not gb.certify_fitted("answer", X[["answer"]].iloc[order], y[order]).caveats


@pytest.mark.parametrize(
    ("column", "options", "fault"),
    [
        ("reply", {}, "must be a table with the column 'reply'"),
        ("site", {}, "No cell of the column 'site' is one of the classes"),
        ("truth", {}, "is y itself"),
        ("tokens", {}, "must be one answer"),
        ("answer", {"scores": "chance"}, r"pass scores=\{'fraud': 'chance'\}"),
        ("answer", {"scores": "site"}, "must hold numbers"),
        ("answer", {"scores": 3}, "scores must be the name"),
        (["answer", "site"], {"scores": "chance"}, "for each"),
        ("answer", {"claims": [ErrorBy(0)]}, "needs its column's name"),
        (len, {"scores": "chance"}, "A model gives its own"),
        (np.array(["ok"] * 600), {}, "got ndarray. If you have the predictions themselves"),
        (pd.Series([0, 1] * 300), {}, "got Series. If you have the predictions themselves"),
        (["ok"] * 600, {}, "If you have the predictions themselves"),
        ([], {}, "at least one"),
    ],
)
def test_what_cannot_be_meant_is_refused(column, options, fault):
    X, _ = answered()
    with pytest.raises(ValueError, match=fault):
        gb.certify_fitted(column, X.assign(tokens=[[1, 2]] * 600), X["truth"], **options)


def test_a_polars_frame_gives_the_same():
    X, y = answered()
    frame = pl.DataFrame(X.astype(object).where(X.notna(), None).to_dict("list"))
    made = gb.certify_fitted("answer", frame, frame["truth"], claims=[ErrorBy("site")])
    assert made.claims == gb.certify_fitted("answer", X, y, claims=[ErrorBy("site")]).claims
    with pytest.raises(ValueError, match="is y itself"):
        gb.certify_fitted("truth", frame, frame["truth"])


def test_the_command_gives_the_same_certificate(command, tmp_path):
    (X, y), table, model = answered(), tmp_path / "answers.csv", tmp_path / "model.nc"
    claims = [AUC(), ErrorBy("site")]
    made = gb.certify_fitted(
        "answer", X, y, scores={"fraud": "chance"}, claims=claims, anytime=True
    )
    flags = "--predictions=Answer", "--claim=auc", "--claim=error-by=SITE", "--anytime", "--json"
    for separator, decimal, scores in (",", ".", "--scores=fraud=chance"), (";", ",", "--scores=4"):
        X.to_csv(table, index=False, sep=separator, decimal=decimal)
        positive = ["--positive=fraud"] * (decimal == ",")
        facts = json.loads(command("certify", table, *flags, scores, *positive, "--save", model)[1])
        assert (facts["bound"], facts["unanswered"], facts["caveats"]) == (made.bound, 16, [])
        assert facts["claims"][0]["bound"] == made.claims[AUC()]
        assert facts["claims"][1]["bounds"] == made.claims[claims[1]]
        assert command("verify", model, table)[0] == command("check", model, table)[0] == 0
    status, _, message = command("certify", table, "--predictions=answer", "--degree=2")
    assert status == 2 and "Leave out --degree" in message


def test_numeric_answers_may_have_words_among_them(command, tmp_path):
    X, y = answered()
    codes = X[["truth", "answer"]].replace({"fraud": "1", "ok": "0"}).assign(constant="0.0")
    codes.to_csv(table := tmp_path / "answers.csv", index=False)
    flags = "--predictions=constant", "--predictions=answer", "--json"
    facts = json.loads(command("certify", table, *flags)[1])
    assert facts["chosen"] == 1 and facts["candidates"] == 2
    assert facts["bound"] == pytest.approx(clopper_pearson(X["answer"] != y, 0.025))
