"""The predictor that runs is the one that was certified."""

import functools
import pickle
import re
import types
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numba
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numba.extending import register_jitable
from printed import words
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import gibbsbound as gb
from gibbsbound.claims import AUC, Coverage

QUICK = {"seed": 0, "effort": 0.02}
pytestmark = pytest.mark.filterwarnings(
    "ignore:.* is not saved",
    "ignore::gibbsbound.DataWarning",
    "ignore::gibbsbound.ConvergenceWarning",
)


def people(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(20, 90, rows), "dose": rng.normal(size=rows)})
    return X, X["age"] + rng.normal(0, 5, rows) > 65


X, y = people(300, 0)
OLD = people(200, 1)


def older_than(age):
    return lambda w, x: w[0] * (1.0 if x[0] > age else -1.0)


@pytest.mark.parametrize(
    "study",
    [
        gb.certify,
        functools.partial(gb.sample, beta=9),
        functools.partial(gb.sweep, method="annealing"),
    ],
    ids=["certify", "sample", "path"],
)
def test_an_edit_far_from_zero_is_refused(study, tmp_path):
    study(X, y, gb.Parametric(older_than(65), 1), **QUICK).save(path := tmp_path / "model.nc")
    with pytest.raises(ValueError, match="another function"):
        gb.load(path, function=older_than(64))
    loaded = gb.load(path, function=older_than(65))
    predictor = loaded.certificate().vote if isinstance(loaded, gb.Path) else loaded.vote
    assert np.array_equal(predictor.predict(X), X["age"] > 65)


def test_an_edit_that_only_the_stored_coefficients_reach_is_refused(tmp_path):
    model = gb.Parametric(lambda w, x: x[0] - w[0], 1, prior=gb.Gaussian(60, 100))
    gb.certify(X, y, model, **QUICK).save(tmp_path / "model.nc")
    with pytest.raises(ValueError, match="another function"):
        gb.load(tmp_path / "model.nc", function=lambda w, x: x[0] - min(w[0], 30.0))


CODED = X.assign(
    ward=np.resize(["01", "02", "1"], 300), day=pd.date_range("2020", periods=300)[::-1]
)
DOCUMENTS = [f"{'old' if age > 65 else 'young'} case{row}" for row, age in enumerate(X["age"])]
FORMS = {
    "a frame": (X, lambda X, age: X["age"] > age),
    "codes": (CODED, lambda X, age: (X["age"] > age) & (X["ward"].str.len() == 2)),
    "dates": (CODED, lambda X, age: (X["age"] > age) & (X["day"].dt.month < 11)),
    "polars": (
        pl.DataFrame(X.to_dict("list")),
        lambda X, age: (X.get_column("age") > age).to_numpy(),
    ),
    "arrow": (pa.table(X), lambda X, age: X["age"].to_numpy() > age),
    "float32": (X.to_numpy("f4"), lambda X, age: X[:, 0] > age),
    "a list": (X.to_numpy().tolist(), lambda X, age: [row[0] > age for row in X]),
    "sparse": (sparse.csr_matrix(X), lambda X, age: X.toarray()[:, 0] > age),
    "documents": (DOCUMENTS, lambda X, age: [("old" in text) == (age == 65) for text in X]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_fitted_function_is_known_again_on_any_kind_of_rows(form, tmp_path):
    rows, rule = FORMS[form]
    gb.certify_fitted(functools.partial(rule, age=65), rows, y).save(path := tmp_path / "model.nc")
    with pytest.raises(ValueError, match="does not give the scores"):
        gb.load(path, function=functools.partial(rule, age=64))
    assert gb.load(path, function=functools.partial(rule, age=65)).verify(rows, y)


def test_a_function_that_no_made_up_row_suits_never_loads(tmp_path):
    answers = dict(zip(X["age"], y, strict=True))

    def look_up(rows):
        return [answers[age] for age in rows["age"]]

    made = gb.certify_fitted(look_up, X, y)
    made.save(tmp_path / "model.nc")
    assert gb.load(tmp_path / "model.nc").bound == made.bound
    with pytest.raises(ValueError, match="run certify_fitted again"):
        gb.load(tmp_path / "model.nc", function=look_up)
    answers[X["age"][0]] ^= True
    with pytest.raises(ValueError, match="no longer gives"):
        made.single.predict(X)


def test_a_refit_or_a_change_behind_a_function_is_noticed():
    model, limit = LogisticRegression().fit(*OLD), [65]
    shift = FunctionTransformer(lambda rows: rows - limit[0])
    predictors = [
        gb.certify_fitted(lambda rows: model.predict(rows), X, y).single,
        gb.certify(X, y, gb.Features(shift), **QUICK).vote,
        gb.certify(X, y, gb.Stack([FrozenEstimator(model)]), **QUICK).vote,
        gb.srm(X, y, gb.Countable([lambda rows: rows["age"] > limit[0]])).rule,
    ]
    frozen = gb.certify_fitted(model, X, y).single
    assert all(own.error(X, y) < 0.3 for own in predictors)
    model.fit(OLD[0], ~OLD[1])
    limit[0] = 40
    for own in predictors:
        with pytest.raises(ValueError, match="no longer gives"):
            own.predict(X)
    assert frozen.error(X, y) < frozen.bound


def test_a_frozen_member_reads_the_columns_as_they_were_given():
    # Scaled ages are all near 0, where this tree says the same of everyone.
    tree = DecisionTreeClassifier(max_depth=1).fit(*OLD)
    made = gb.certify(X, y, gb.Stack([FrozenEstimator(tree)]), **QUICK)
    np.testing.assert_array_equal(made.vote.predict(X), tree.predict(X))


COLUMN, SIGN = 1, np.ones(1)
settings = types.ModuleType("settings")
settings.centre = 0.0


@numba.njit
def chosen(x):
    return x[COLUMN] - settings.centre


@register_jitable
def signed(value):
    return SIGN[0] * value


def score(w, x):
    return signed(chosen(x)) + 1e-3 * w[0]


def test_a_study_takes_a_function_as_it_is_when_called(monkeypatch):
    model = gb.Parametric(score, 1)
    before = gb.certify(X, y, model, **QUICK)
    monkeypatch.setitem(globals(), "COLUMN", 0)
    monkeypatch.setattr(settings, "centre", 65.0)
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        remote = gb.certify(X, y, model, executor=executor, **QUICK)
    local = gb.certify(X, y, model, **QUICK)
    assert remote.bound == local.bound < 0.3 < before.bound
    try:
        SIGN[0] = -1
        assert gb.certify(X, y, model, **QUICK).bound > 0.8
        for made, expected in ((before, X["dose"] > 0), (local, X["age"] > 65)):
            for own in made, pickle.loads(pickle.dumps(made)):
                assert np.mean(own.vote.predict(X) == expected) > 0.99
    finally:
        SIGN[0] = 1


def test_a_study_takes_a_loss_as_it_is_when_called():
    scale = np.ones(1)
    loss = gb.CustomLoss(lambda score, y: scale[0] + 0 * score)
    for scale[0] in (1.0, 3.0):
        assert gb.sample(X, y, loss=loss, beta=1, **QUICK).empirical_risks.mean() == scale[0]


COSTS = np.array([1.0, 2.0])


@numba.njit
def cost(place):
    return COSTS[place]


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (None, gb.CustomLoss(lambda s, y: COSTS[int(y)] * (s - y) ** 2, regression=True)),
        (None, gb.CustomLoss(lambda s, y: cost(int(y)) * (s - y) ** 2, regression=True)),
        (gb.Parametric(lambda w, x: w[0] * cost(2), 1), gb.Squared()),
        (gb.Parametric(lambda w, x: w[0] * COSTS[2 * (w[0] > 2.5)], 1), gb.Squared()),
    ],
    ids=["a loss", "its helper", "a model's helper", "only far out"],
)
def test_an_index_past_the_end_is_a_clear_error(model, loss):
    with pytest.raises(ValueError, match="raised IndexError"):
        gb.sample(X, np.arange(300) % 4, model, loss=loss, beta=5, seed=0)


def hinge(score, y, margin=1.0, *, weights=COSTS):
    return weights[1] * max(0.0, margin - y * score)


def test_default_arguments_and_pickled_lambdas():
    scores, signs = np.array([[0.25], [0.25]]), np.array([1, -1])
    assert gb.CustomLoss(hinge).values(scores, signs).ravel().tolist() == [1.5, 2.5]
    assert gb.CustomLoss(functools.partial(hinge, margin=2.0)).values(scores, signs)[0] == 3.5
    model = gb.Parametric(lambda w, x, age=65.0: w[0] * (x[0] - age), 1)
    again = pickle.loads(pickle.dumps(model))
    assert gb.certify(X, y, again, **QUICK).bound == gb.certify(X, y, model, **QUICK).bound < 0.3


def test_a_loaded_path_takes_its_loss_again(tmp_path):
    path = gb.sweep(X, y, loss=gb.CustomLoss(hinge), beta_max=20, **QUICK)
    path.save(file := tmp_path / "path.nc")
    with pytest.raises(ValueError, match=r"load\(path, function=hinge\)"):
        gb.load(file).predictive(X, y, [10])
    with pytest.raises(ValueError, match="another loss"):
        gb.load(file, function=functools.partial(hinge, margin=1.1))
    assert gb.load(file, function=hinge).predictive(X, y, [10]).equals(path.predictive(X, y, [10]))


class Wobbly:
    """Its scores tie, and move by a rounding error with the size of the batch."""

    classes_, error = np.array([0, 1]), -3e-6

    def decision_function(self, rows):
        return rows[:, 0] / 3 - 1.1 + self.error * (len(rows) == 1)

    def predict(self, rows):
        return 1 * (self.decision_function(rows) > 0)


def graded(rows=2000):
    rng = np.random.default_rng(0)
    grades = rng.integers(8, size=(rows, 1)).astype(float)
    return grades, 1 * (rng.random(rows) < (grades[:, 0] + 1) / 9)


@pytest.mark.parametrize("own_threshold", [False, True])
def test_a_floor_holds_row_by_row_and_as_printed(own_threshold):
    (grades, sick), model = graded(), Wobbly()
    if own_threshold:
        model.predict = lambda rows: 1 * (rows[:, 0] > 5)
    made = gb.certify_fitted(model, grades, sick, loss=gb.Balanced(miss_at_most={1: 0.2}))
    printed = float(re.search(r"model's decision_function was moved to (\S+)\.", words(made))[1])
    kinds = np.arange(8.0)[:, None]
    assert printed == made.threshold and made.reached
    assert np.array_equal(
        model.decision_function(kinds) <= printed, made.single.predict(kinds) == 0
    )
    assert [made.single.predict(row[None])[0] for row in kinds] == made.single.predict(
        kinds
    ).tolist()
    assert np.arange(1, 9) @ (made.single.predict(kinds) == 0) / 36 <= 0.2


@pytest.mark.parametrize("error", [-3e-6, 3e-6])
def test_sets_hold_tied_rows_one_at_a_time(error):
    (grades, sick), model = graded(), Wobbly()
    model.error = error
    single = gb.certify_fitted(model, grades, sick, claims=[Coverage(0.8)]).single
    kinds = np.arange(8.0)[:, None]
    assert np.array_equal(
        [single.predict_set(row[None])[0] for row in kinds], single.predict_set(kinds)
    )


def auc_bound(scores):
    return 1 - gb.bounds.maurer(1 - roc_auc_score(y, scores), 0, min(y.sum(), (~y).sum()), 0.025)


@pytest.mark.parametrize("columns", [1, 2])
def test_the_auc_is_of_the_models_own_scores(columns):
    class Overridden:
        def predict_proba(self, rows):
            second = 1 / (1 + np.exp(-rows["dose"].to_numpy() - rows["age"].to_numpy() / 99))
            return np.c_[1 - second, second][:, -columns:]

        def predict(self, rows):
            return rows["age"] > 65

    model = Overridden()
    made, own = gb.certify_fitted(model, X, y, claims=[AUC()]), model.predict_proba(X)[:, -1]
    assert made.claims[AUC()] == pytest.approx(auc_bound(own)) and "predict_proba" in words(made)
    assert roc_auc_score(y, made.single.scores(X)) == roc_auc_score(y, own)
    assert np.array_equal(made.single.predict(X), model.predict(X))


def test_with_no_scores_the_auc_says_that_it_ranks_labels():
    made = gb.certify_fitted(lambda rows: rows["age"] > 65, X, y, claims=[AUC()])
    assert made.claims[AUC()] == pytest.approx(auc_bound(X["age"] > 65))
    assert "AUC of the predicted labels" in words(made)


@pytest.mark.parametrize("classes", [3, 4])
def test_scores_for_each_pair_of_classes_are_not_misread(classes):
    def bands(rows):
        return np.digitize(rows["age"] + 9 * rows["dose"], [40, 55, 70][: classes - 1])

    pairs, each = (
        SVC(decision_function_shape=s).fit(OLD[0], bands(OLD[0])) for s in ("ovo", "ovr")
    )
    sets = (
        gb.certify_fitted(own, X, bands(X), claims=[Coverage(0.9)]).single.predict_set(X)
        for own in (pairs, each)
    )
    assert np.array_equal(*sets) and pairs.decision_function_shape == "ovo"


PLAIN = LogisticRegression()
BY_KIND = make_column_transformer(
    (OneHotEncoder(), make_column_selector(dtype_include=[object, "category"])),
    ("passthrough", make_column_selector(dtype_include=np.number)),
)
SAVED = {
    "a tuned threshold": TunedThresholdClassifierCV(PLAIN, cv=2),
    "a fixed threshold": FixedThresholdClassifier(KNeighborsClassifier(p=1), threshold=0.7),
    "a search": GridSearchCV(PLAIN, {"tol": [1e-3, 1e-2]}, scoring="roc_auc", cv=2),
    "a selector": make_pipeline(BY_KIND, PLAIN),
    "boosting": HistGradientBoostingClassifier(max_iter=3),
}


@pytest.mark.filterwarnings("error:.* is not saved")
@pytest.mark.parametrize("name", SAVED)
def test_everyday_models_are_saved(name, tmp_path):
    def columns(rows):
        ward = pd.Categorical(np.where(rows["dose"] > 0, "01", "02"))
        return rows.assign(ward=ward) if name in ("a selector", "boosting") else rows

    model = SAVED[name].fit(columns(OLD[0]), OLD[1])
    gb.certify_fitted(model, columns(X), y).save(tmp_path / "model.nc")
    assert np.array_equal(
        gb.load(tmp_path / "model.nc").single.predict(columns(X)), model.predict(columns(X))
    )


def test_a_text_pipeline_in_a_stack():
    model = gb.Stack([make_pipeline(CountVectorizer(), LogisticRegression())])
    made = gb.certify(DOCUMENTS, y, model, predictor="single", **QUICK)
    assert np.array_equal(made.single.predict(DOCUMENTS), X["age"] > 65)


def test_a_fitted_model_on_an_arrow_table_and_its_export(tmp_path):
    model, table = LogisticRegression().fit(*OLD), pa.table(X.assign(site="north"))
    single = gb.certify_fitted(model, table, y).single
    assert np.array_equal(single.predict(table), model.predict(X))
    with pytest.raises(ValueError, match="Use save"):
        single.export(tmp_path / "rule.json")
