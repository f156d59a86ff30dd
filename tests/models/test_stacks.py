"""Stacks and transformers: what they see, what may not slip in, and how they are saved."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exact import line
from fixtures.format_2 import record_stacks
from fixtures.format_3 import record_frozen
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import gibbsbound as gb
from gibbsbound.models import stack
from gibbsbound.storage import estimators

QUICK = {"seed": 0, "effort": 0.02, "predictor": "single", "n_jobs": 1}
X, y = line(200, 3)
TREE = DecisionTreeClassifier().fit(X, y)


def from_a_global(rows):
    return TREE.predict_proba(rows)


FROZEN = {
    "a member": gb.Stack([FrozenEstimator(TREE)]),
    "inside a member": gb.Stack([VotingClassifier([("a", FrozenEstimator(TREE))], voting="soft")]),
    "in a union": gb.Features(make_pipeline(make_union(FrozenEstimator(PCA().fit(X))))),
    "a method": gb.Features(FunctionTransformer(TREE.predict_proba)),
    "a partial": gb.Features(
        FunctionTransformer(functools.partial(type(TREE).predict_proba, TREE))
    ),
    "a closure": gb.Features(
        FunctionTransformer((lambda own: lambda x: own.predict_proba(x))(TREE))
    ),
    "a global": gb.Features(FunctionTransformer(from_a_global)),
}


@pytest.mark.parametrize("name", FROZEN)
def test_anything_fitted_that_survives_cloning_is_a_caveat(name):
    with pytest.warns(gb.DataWarning, match="frozen"):
        made = gb.certify(X, y, FROZEN[name], **QUICK)
    assert "never saw any of these rows" in made.caveats[0]


def test_a_fitted_estimator_that_cloning_resets_is_no_caveat():
    assert gb.certify(X, y, gb.Stack([TREE]), **QUICK).caveats == ()


def test_a_step_fitted_earlier_in_a_pipeline_is_a_caveat():
    classifier = gb.GibbsClassifier(strict=False, **QUICK)
    for pipeline in (
        make_pipeline(SelectKBest(k=2), classifier),
        make_pipeline(make_column_transformer((PCA(2), [0, 1])), make_pipeline(classifier)),
    ):
        with pytest.warns(gb.DataWarning, match="Features"):
            pipeline.fit(X + 1, y)
        assert "The pipeline fitted" in classifier.certificate_.caveats[-1]
    make_pipeline(make_column_transformer((Normalizer(), [0, 1])), classifier).fit(X, y)
    assert classifier.certificate_.caveats == ()


def test_holdout_says_that_it_refits():
    with pytest.warns(gb.DataWarning, match="refits a copy"):
        assert gb.baselines.holdout(X, y, TREE, seed=0).caveats
    with pytest.warns(gb.DataWarning, match="frozen"):
        assert gb.baselines.holdout(X, y, FrozenEstimator(TREE), seed=0).caveats
    fresh = gb.baselines.holdout(X, y, DecisionTreeClassifier(), seed=0)
    assert not fresh.caveats and "refitted" in str(fresh)


class Counts(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        column = pd.Series(np.asarray(X)[:, 0])
        return column.map(column.value_counts()).to_numpy(float)[:, None]


@pytest.mark.parametrize(
    "study",
    [
        lambda X, y, model: gb.certify(X, y, model, **QUICK),
        lambda X, y, model: gb.srm(X, y, [model], effort=0.02),
        gb.baselines.gaussian_posterior,
    ],
    ids=["certify", "srm", "gaussian_posterior"],
)
def test_a_transformer_that_reads_only_large_batches_is_refused(study):
    rows = np.arange(3000)
    codes = np.where(rows < 1500, rows // 6, rows) + 0.5  # too rare to repeat among a few rows
    with pytest.raises(ValueError, match="depends on the other rows"):
        study(np.c_[codes, line(3000)[0]], rows % 2, gb.Features(Counts()))


class Witness(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.seen_ = set(y)
        return self

    def transform(self, X):
        return X


def test_members_and_transformers_see_the_users_own_y():
    words = np.where(y > 0, "yes", "no")
    assert gb.certify(X, words, gb.Features(Witness()), **QUICK).features.transformer.seen_ == {
        "yes",
        "no",
    }
    for labels, heavy in ((words, "yes"), (words, "no"), (1 + (y > 0), 1), (1 + (y > 0), 2)):
        model = gb.Stack([LogisticRegression(class_weight={heavy: 1e4})])
        member = gb.certify(X, labels, model, **QUICK).features.transformer.models_[0]
        assert np.mean(member.predict(X) == heavy) > 0.75
    counts = np.random.default_rng(0).poisson(np.exp(1 + X[:, 0] / 2))
    made = gb.certify(X, counts, gb.Stack([PoissonRegressor()]), loss=gb.Absolute(), **QUICK)
    assert made.empirical_risk < made.baseline


class NumbersOnly(LogisticRegression):
    def fit(self, X, y):
        return super().fit(X, np.asarray(y).astype(int))


def test_a_member_that_takes_only_numbers_gets_places_and_a_warning():
    with pytest.warns(UserWarning, match="NumbersOnly refused the labels"):
        made = gb.certify(X, np.where(y > 0, "b", "A"), gb.Stack([NumbersOnly()]), **QUICK)
    assert made.bound == gb.certify(X, y, gb.Stack([LogisticRegression()]), **QUICK).bound


def test_the_default_boosting_fits_with_a_class_of_one_row(monkeypatch):
    monkeypatch.setattr(
        stack,
        "panel",
        lambda _, own=stack.panel: [own(False)[3].set_params(early_stopping=True, max_iter=5)],
    )
    labels = y.copy()
    labels[gb.certify(X, y, gb.Stack(), **QUICK).prior_indices[0]] = 7
    assert gb.certify(X, labels, gb.Stack(), **QUICK).classes == (-1, 1, 7)


def test_a_member_is_made_to_fit_or_is_named():
    quadrants = 2 * (X[:, 0] > 0) + (X[:, 1] > 0)
    bounds = [
        gb.certify(X, quadrants, gb.Stack([SVC(decision_function_shape=shape)]), **QUICK).bound
        for shape in ("ovo", "ovr")
    ]
    assert bounds[0] == bounds[1] < 0.5
    with pytest.raises(ValueError, match=r"member Ridge failed.*no classifier"):
        gb.certify(X, y, gb.Stack([GaussianNB(), Ridge()]), **QUICK)
    with pytest.raises(ValueError, match=r"member SVC failed.*'C' parameter") as caught:
        gb.certify(X, y, gb.Stack([SVC(C=-1)]), **QUICK)
    assert "prior_rows" not in str(caught.value)


def search():
    grid = {"max_depth": [1, 2, 3, 4]}
    return GridSearchCV(DecisionTreeClassifier(), grid, cv=KFold(2, shuffle=True))


def test_an_unseeded_splitter_follows_the_seed():
    model = gb.Stack([search()])
    first, second = (gb.certify(X, y, model, **QUICK).particles for _ in range(2))
    assert np.array_equal(first, second) and model.estimators[0].cv.random_state is None


@pytest.mark.parametrize(
    "member",
    [
        MLPClassifier(3, max_iter=5),
        CalibratedClassifierCV(GaussianNB(), cv=2),
        search(),
        VotingClassifier([("bayes", GaussianNB())]),
        GaussianProcessClassifier(optimizer=None),
    ],
    ids=lambda member: type(member).__name__,
)
def test_a_stack_loads_from_its_file_alone(member, tmp_path):
    made = gb.certify(X, y, gb.Stack([member]), **QUICK)
    made.save(tmp_path / "model.nc")
    assert np.array_equal(gb.load(tmp_path / "model.nc").single.scores(X), made.single.scores(X))


class Own(GaussianNB):
    pass


def test_a_stack_of_the_users_own_code_loads_with_it(tmp_path):
    model, path = gb.Stack([Own(), GaussianNB()]), tmp_path / "model.nc"
    made = gb.certify(X, np.where(y > 0, "a", "B"), model, **QUICK)
    with pytest.warns(UserWarning, match=r"transformer=Stack"):
        made.save(path)
    with pytest.raises(ValueError, match=r"transformer=Stack"):
        gb.load(path)
    for given in (model, list(model.estimators), gb.Mixture([model])):
        assert np.array_equal(
            gb.load(path, transformer=given).single.scores(X), made.single.scores(X)
        )


@pytest.mark.filterwarnings("ignore:This file was saved under scikit-learn")
@pytest.mark.parametrize("name", record_stacks.STUDIES)
def test_transformers_of_format_2_open(name):
    X, y, model, _ = record_stacks.STUDIES[name]
    given = None if name.startswith("archived") else model
    assert gb.load(record_stacks.HERE / f"{name}.nc", transformer=given).verify(X, y)


def test_a_stack_of_format_3_is_fitted_again_as_it_was_certified():
    loaded = gb.load(record_frozen.FILE, transformer=record_frozen.STACK)
    assert loaded.verify(record_frozen.X, record_frozen.y)


def test_loading_never_fits_what_the_file_holds(tmp_path, monkeypatch):
    made = gb.certify(X, y, gb.Features(StandardScaler()), **QUICK)
    forged = Pipeline([("a", PCA()), ("b", StandardScaler())], memory=str(tmp_path / "written"))
    held = dataclasses.replace(
        made.features.stored(), archive=estimators.dump(forged), rows=made.features.rows
    )
    monkeypatch.setattr(type(held), "stored", lambda features: held)
    made.save(tmp_path / "model.nc")
    with pytest.raises(ValueError, match="does not give the outputs"):
        gb.load(tmp_path / "model.nc")
    assert list(tmp_path.iterdir()) == [Path(tmp_path / "model.nc")]


def test_an_archive_that_another_version_cannot_use_names_both(tmp_path, monkeypatch):
    import sklearn

    gb.certify(X, y, gb.Features(PCA()), **QUICK).save(tmp_path / "model.nc")
    saved_under = sklearn.__version__
    monkeypatch.setattr(sklearn, "__version__", "9.0")
    monkeypatch.setattr(PCA, "transform", lambda self, X: self.renamed_)
    cure = rf"9\.0 is installed.*pip install scikit-learn=={saved_under}"
    with pytest.warns(UserWarning), pytest.raises(ValueError, match=cure):
        gb.load(tmp_path / "model.nc")
