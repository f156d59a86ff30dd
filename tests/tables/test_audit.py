"""Warnings about tables that undermine a guarantee."""

import numpy as np
import pandas as pd
import pytest
from exact import PLAIN, line
from sklearn import preprocessing
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import gibbsbound as gb

QUICK = {"effort": 0.02, "seed": 0}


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
    with pytest.warns(gb.DataWarning, match="differ only by case or spacing.*'A b' and"):
        gb.certify(X.assign(code=["ab", "A b", "c"] * 300), rng.random(900) < 0.5, **QUICK)


X, y = line(60, 3)


X = np.rint(20 * X) + 60


def quick(X, y, model=None, **options):
    return gb.certify(X, y, model, **{"effort": 0.01, "seed": 0} | options)


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (np.arange(60), "an ID"),
        ([f"P-{row}" for row in range(60)], "an ID"),
        (pd.date_range("2020-01-01", periods=60), "a date"),
        (["03/04/2021", "5/6/2021"] * 30, "a date"),
        ([f"{row % 20} kg" for row in range(60)], "a unit"),
        (y + X[:, 0] / 1000, "gives away"),
        (np.where(y > 0, "paid", "unpaid"), "gives away"),
    ],
)
def test_suspicious_columns(column, cause):
    with pytest.warns(gb.DataWarning, match=f"'extra'.*{cause}"):
        quick(pd.DataFrame(X).assign(extra=column), y)


@pytest.mark.filterwarnings("ignore::gibbsbound.ConvergenceWarning")
@pytest.mark.parametrize("study", [gb.certify, gb.sweep, gb.compare, gb.GibbsClassifier().fit])
def test_warnings_point_at_the_caller(study):
    with pytest.warns(gb.DataWarning, match="Each of the columns 'a', 'b' looks like") as caught:
        study(pd.DataFrame(X).add_prefix("x").assign(a=range(60), b=range(1, 61)), y)
    assert {warning.filename for warning in caught} == {__file__}


def test_prestandardised_columns():
    for ddof in (0, 1):
        with pytest.warns(gb.DataWarning, match="standardised on these very rows"):
            quick((X - X.mean(axis=0)) / X.std(axis=0, ddof=ddof), y, PLAIN)


@pytest.mark.filterwarnings("error")
def test_ordinary_tables_raise_no_warning(wdbc, mixed):
    for rows in (wdbc, (mixed.iloc[:, :-1], mixed.iloc[:, -1]), (*line(5000, 20), PLAIN)):
        assert quick(*rows).bound < 0.5
