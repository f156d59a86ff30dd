"""One fixed predictor, each class's error, groups, scores, and what a reviewer can check."""

import dataclasses
import io
import json
import math
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exact import PLAIN, line, screening
from printed import words
from sklearn.metrics import roc_auc_score

import gibbsbound as gb

QUICK = {"effort": 0.1, "seed": 0}
FLAGS = ["--effort=0.05", "--seed=0"]


def test_a_single_draw_pays_no_log_n():
    X, y = line(300, 3)
    made = gb.certify(X, y, PLAIN, predictor="single", **QUICK)
    risk = np.mean(y * (X @ made.particles[0]) <= 0)
    assert made.particles.shape == (1, 3) and made.verify(X, y) and "one Gibbs draw" in words(made)
    assert made.bound == made.single.bound == made.vote.bound
    assert made.bound == pytest.approx(gb.bounds.maurer(risk, -made.log_z - made.beta * risk, 300))
    assert made.log_z == gb.certify(X, y, PLAIN, **QUICK).log_z


def test_the_prior_rows_may_keep_their_own_fit():
    X, y = line(300, 3)
    made = gb.certify(X, y, gb.Linear(prior=gb.Learned()), predictor="single", **QUICK)
    rest = np.delete(np.arange(300), made.prior_indices)
    errors = int(np.sum(made.single.predict(X[rest]) != y[rest]))
    assert made.bound == gb.bounds.test_set(errors, len(rest)) and "their own fit" in words(made)
    y[rest] = -y[rest]
    again = gb.certify(X, y, gb.Linear(prior=gb.Learned()), predictor="single", **QUICK)
    assert np.array_equal(again.particles, made.particles) and again.verify(X, y)


def visits(patients=60, seed=0):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(patients), 20)
    X = rng.normal(size=(patients, 30))[groups] + rng.normal(0, 0.01, (len(groups), 30))
    return X, rng.integers(2, size=patients)[groups], groups


@pytest.mark.parametrize("model", [gb.Linear(), gb.Linear(prior=gb.Learned())], ids=repr)
@pytest.mark.parametrize("loss", [gb.ZeroOne(), gb.Balanced(), gb.Logistic()], ids=repr)
def test_patients_with_random_labels_certify_nothing(model, loss):
    X, y, groups = visits()
    made = gb.certify(X, y, model, loss=loss, groups=groups, predictor="single", **QUICK)
    with pytest.warns(gb.DataWarning, match="Neighbouring rows"):
        assert made.bound > 0.5 > gb.certify(X, y, model, loss=loss, strict=False, **QUICK).bound
    assert made.m == 60 - len(set(groups[made.prior_indices])) == 60 - made.prior_rows / 20
    assert made.verify(X, y, groups=groups) and "new group" in words(made)


@pytest.mark.filterwarnings("ignore::gibbsbound.ConvergenceWarning")
def test_every_study_counts_a_group_once():
    X, y = line(60)
    groups = np.repeat(np.arange(60), np.where(y > 0, 7, 1))
    copies, options = (X[groups], y[groups]), {"groups": [f"g{n}" for n in groups], "seed": 0}
    plain, grouped = (
        gb.sweep(X, y, PLAIN, seed=0).at(40),
        gb.sweep(*copies, PLAIN, **options).at(40),
    )
    assert abs(plain.log_z - grouped.log_z) < 4 * math.hypot(plain.log_z_se, grouped.log_z_se) < 0.2
    made = gb.certify(*copies, PLAIN, **options)
    assert made.gibbs.error(*copies, groups=groups) == pytest.approx(made.gibbs.error(X, y))
    assert made.empirical_risk == pytest.approx(made.gibbs.error(X, y))
    for result in (
        made, gb.sample(*copies, PLAIN, beta=9, draws=50, **options),
        gb.srm(*copies, [PLAIN], **options),
        gb.compare(*copies, PLAIN, effort=0.1, **options),
        gb.GibbsClassifier(PLAIN, **QUICK).fit(*copies, groups=groups).certificate_,
    ):  # fmt: skip
        assert result.m == 60 and "60 groups" in words(result)
    balanced = gb.certify(*copies, PLAIN, loss=gb.Balanced(), **options)
    assert balanced.statement.joint_delta == 0
    assert balanced.assessment.class_counts == (np.sum(y < 0), np.sum(y > 0))


@pytest.mark.parametrize("loss", [None, gb.Logistic()], ids=repr)
def test_scores_rank_well_and_agree_with_predict(loss):
    X, y = screening(3000, 0.03)
    fitted = gb.GibbsClassifier(loss=loss, **QUICK).fit(X, y)
    scores = fitted.decision_function(X)
    assert np.array_equal(scores > 0, fitted.predict(X) == "sick") and len(set(scores)) == 3000
    assert roc_auc_score(y, scores) > roc_auc_score(y, 2 * X.a + X.b) - 0.03


def apply_rule():
    """Return the function that the manual gives for applying an exported rule."""
    page = (Path(__file__).parents[2] / "docs/deploying.md").read_text("utf-8")
    exec(re.search(r"```python\n(import json\n.*?)```", page, re.DOTALL)[1], namespace := {})
    return namespace["apply"]


@pytest.mark.parametrize("target", ["outcome", "town", "größe"])
def test_the_manuals_dozen_lines_apply_an_exported_rule(target, mixed, tmp_path):
    table = mixed.dropna(subset=target)
    X, loss = table.drop(columns=target), gb.Squared() if target == "größe" else None
    single = gb.certify(
        X, table[target], gb.Polynomial(2), loss=loss, predictor="single", **QUICK
    ).single
    single.export(tmp_path / "rule.json")
    rule = json.loads((tmp_path / "rule.json").read_text("utf-8"))
    wanted = single.predict(X).tolist()
    found = [apply_rule()(rule, row) for row in json.loads(X.to_json(orient="records"))]
    assert (
        found == (pytest.approx(wanted, rel=1e-12) if loss else wanted)
        and rule["bound"] == single.bound
    )


def test_a_forged_statement_fails_verification():
    X, y = screening(600, 0.3)
    made = gb.certify(X, y, loss=gb.Balanced(), **QUICK)
    parts = tuple(dataclasses.replace(part, delta=0.05) for part in made.statement.parts)
    for statement in (
        dataclasses.replace(made.statement, parts=parts),
        dataclasses.replace(made.statement, m=9999),
    ):
        checks = dataclasses.replace(made, statement=statement).verify(X, y).checks
        assert not checks["the statement is for these rows and this delta"]


@pytest.mark.parametrize(
    ("flags", "scores"),
    [
        (["--predictor=single", "--miss-at-most=ill=0.4", "--group=patient"], ["score"]),
        (["--label=town", "--loss=logistic", "--model=rbf", "--drop=patient"], ["score Köln"]),
        (["--label=größe", "--loss=absolute", "--range", "140", "200", "--group=1"], ["score"]),
        (["--model=stack", "--predictor=single", "--drop=patient", "--positive=ill"], ["score"]),
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("default::gibbsbound.DataWarning")
def test_the_command_from_a_file_to_a_verified_model(flags, scores, command, mixed, tmp_path):
    table, model = tmp_path / "table.csv", tmp_path / "model.nc"
    rows = mixed.assign(patient=mixed.index // 2).iloc[:, [5, 0, 1, 2, 3, 4]]
    rows.to_csv(table, index=False, sep=";", decimal=",")
    status, out, err = command(
        "certify", table, "--save", model, "--test", table, "--json", *flags, *FLAGS
    )
    assert status == 0, err
    made = gb.load(model)
    assert json.loads(out)["bound"] == made.bound
    assert command("verify", model, table)[:1] == (0,)
    predicted = pd.read_csv(io.StringIO(command("predict", model, table, "--scores")[1]))
    usual = made.single if made.predictor == "single" else made.vote if made.classes else made.mean
    assert list(predicted["prediction"]) == pytest.approx(list(usual.predict(rows)))
    assert set(scores) < set(predicted)
    for changed in (rows.assign(age=rows["age"] + 1), rows[:-1]):
        changed.to_csv(table, index=False)
        status, out, _ = command("verify", model, table)
        assert status == 1 and "FAILED" in out


@pytest.mark.parametrize("kind", ["counts", "floor", "network"])
def test_the_manual_applies_a_rule_of_format_2(kind, moons, tmp_path):
    page = (Path(__file__).parents[2] / "docs/deploying.md").read_text("utf-8")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1], manual := {})
    X, y = moons
    targets, options = {
        "counts": (np.exp(1 + X["x1"]).round(), {"loss": gb.Poisson()}),
        "floor": (y, {"loss": gb.Balanced(miss_at_most={y[0]: 0.1})}),
        "network": (y, {"model": gb.Network(3, "tanh", intercept=False)}),
    }[kind]
    single = gb.certify(X, targets, predictor="single", effort=0.02, seed=0, **options).single
    single.export(tmp_path / "rule.json")
    rule = manual["read_rule"](tmp_path / "rule.json")
    applied = [manual["apply"](rule, row) for row in X.to_dict("records")]
    assert rule["format_version"] == 2 and applied == pytest.approx(single.predict(X).tolist())


def test_the_manual_takes_pandas_gaps_for_gaps(mixed, tmp_path):
    X, y = mixed.drop(columns="outcome"), mixed["outcome"]
    single = gb.certify(X, y, gb.Polynomial(2), predictor="single", **QUICK).single
    single.export(tmp_path / "rule.json")
    rule, apply = json.loads((tmp_path / "rule.json").read_text("utf-8")), apply_rule()
    gaps = X.assign(age=np.nan, town=X["town"].where(X["age"] > 50, np.nan))
    with warnings.catch_warnings(action="ignore", category=gb.DataWarning):
        assert [apply(rule, row) for row in gaps.to_dict("records")] == list(single.predict(gaps))
