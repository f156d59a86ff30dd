"""Warnings stay with a certificate, and its words match its numbers."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from exact import line
from printed import words

import gibbsbound as gb

QUICK = {"seed": 0, "effort": 0.05}
pytestmark = pytest.mark.filterwarnings("ignore::gibbsbound.DataWarning")


@pytest.fixture(scope="module")
def visits():
    X, y = line(300)
    return pd.DataFrame({"a": X[:, 0], "patient_id": np.arange(300) // 10}), y


def test_a_caveat_is_kept_and_shown_everywhere(visits, tmp_path):
    made = gb.certify(*visits, **QUICK)
    [caveat] = made.caveats
    assert "ID that repeats" in caveat
    made.save(tmp_path / "model.nc")
    loaded, report = gb.load(tmp_path / "model.nc"), made.verify(*visits)
    for shown in (
        made,
        loaded,
        loaded.single,
        loaded.vote,
        report,
        gb.srm(*visits, gb.Rules(terms=1)).rule,
    ):
        assert shown.caveats == (caveat,) and caveat in words(shown)
        assert "ID that repeats" in shown._repr_html_()
    assert report and "Verified" not in str(report)
    loaded.single.export(tmp_path / "rule.json")
    rule = json.loads((tmp_path / "rule.json").read_text())
    assert (rule["caveats"], rule["delta"], rule["m"], rule["unit"]) == (
        [caveat],
        0.05,
        made.m,
        "row",
    )
    clean = gb.certify(visits[0][["a"]], visits[1], groups=visits[0]["patient_id"], **QUICK)
    assert clean.caveats == () and "Caveat" not in str(clean)


@pytest.mark.parametrize("flags", [[], ["--drop", "patient_id"]])
def test_the_commands_keep_what_reading_warned_of(flags, visits, command, tmp_path):
    table, model = tmp_path / "table.csv", tmp_path / "model.nc"
    visits[0].assign(label=visits[1]).to_csv(table, index=False)
    out = command("certify", table, *flags, "--effort=0.05", "--json", "--save", model)[1]
    [caveat] = json.loads(out)["caveats"]
    status, out, _ = command("verify", model, table)
    assert status == 0 and caveat in words(out) and "Verified" not in out
    with warnings.catch_warnings(action="default"):
        assert caveat in command("predict", model, table)[2]


def test_an_estimator_keeps_its_own_warning():
    X, y = line(200)
    fitted = gb.GibbsClassifier(**QUICK).fit((X - X.mean(axis=0)) / X.std(axis=0), y)
    assert "looks scaled" in fitted.certificate_.caveats[0]


def test_groups_with_balanced_show_the_rows_own_miss_rate(tmp_path):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(300), 20)
    hard = (np.arange(300) % 10 == 0)[group]
    sick = np.tile(np.arange(20), 300) < np.where(hard, 19, 1)
    X = (rng.normal(size=6000) + 6 * (sick & ~hard))[:, None]
    made = gb.certify(X, sick, loss=gb.Balanced(), groups=group, predictor="single", **QUICK)
    kept = np.delete(np.arange(6000), made.prior_indices)
    missed = 1 - made.single.predict(X[kept])[sick[kept]].mean()
    assert missed > 2 * made.class_bounds[True] and f"{missed:.4f}" in str(made)
    made.single.export(tmp_path / "rule.json")
    rule = json.loads((tmp_path / "rule.json").read_text())
    for text in (made, made.single, rule["statement"]):
        assert "new group that has such rows" in words(text)
    assert rule["unit"] == "group"


def test_a_clipped_error_comes_with_the_unclipped_one():
    X = line(300)[0]
    y = np.where(np.arange(300) % 20, X[:, 0], 1000.0)
    made = gb.certify(X, y, loss=gb.Absolute((-3, 3)), **QUICK)
    kept = np.delete(np.arange(300), made.prior_indices)
    error, share = np.abs(made.mean.predict(X) - y)[kept].mean(), np.mean(np.abs(y[kept]) > 3)
    assert (made.unclipped_error, made.clipped_share) == pytest.approx((error, share))
    assert made.mean.clipping(X[kept], y[kept]) == pytest.approx((share, error))
    assert f"{error:.4g}" in words(made) and f"{100 * share:.3g}%" in words(made)


@pytest.mark.parametrize(("target", "reached"), [(0.2, True), (0.08, False)])
def test_a_target_is_reached_only_by_the_predictor_that_predicts(target, reached):
    X, y = line(500, noise=0.02)
    fitted = gb.GibbsClassifier(loss=gb.Balanced(miss_at_most={1: target}), **QUICK).fit(X, y)
    made = fitted.certificate_
    assert made.class_bounds[1] <= target
    assert made.reached == reached == (made.vote.class_bounds[1] <= target)
    assert fitted.bound_ == made.vote.bound == made.default.bound
    assert np.array_equal(fitted.predict(X), made.default.predict(X))
    assert "vote misses at most" in str(made) and "list of classes is complete" in words(made)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_table_of_a_few_rows_raises_no_arithmetic_warning(rows):
    X = line(rows)[0]
    model = gb.Linear(standardize=False)
    assert gb.certify(X, X[:, 0], model, loss=gb.Absolute((-3, 3)), **QUICK).m == rows
