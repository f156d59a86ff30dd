import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from exact import line
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.utils.estimator_checks import parametrize_with_checks

import gibbsbound as gb


@pytest.mark.filterwarnings("ignore::gibbsbound.DataWarning")
@parametrize_with_checks(
    [
        gb.GibbsClassifier(effort=0.05),
        gb.GibbsClassifier(loss=gb.Logistic(), predictor="single", effort=0.02),
        gb.GibbsRegressor(effort=0.02),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_it_is_certify_with_the_same_defaults(mixed):
    X, y = mixed.iloc[:, :-1], mixed.iloc[:, -1]
    fitted, certificate = gb.GibbsClassifier(seed=3).fit(X, y), gb.certify(X, y, seed=3)
    assert fitted.certificate_.bound == certificate.bound
    assert np.array_equal(fitted.predict(X), certificate.vote.predict(X))
    assert list(fitted.feature_names_in_) == list(X) and list(fitted.classes_) == ["ill", "well"]


def test_scores_follow_scikit_learns_order_of_classes(wdbc):
    X, y = wdbc[0], wdbc[1].replace({"malignant": "Malignant"})
    fitted = gb.GibbsClassifier(effort=0.05, seed=0).fit(X, y)
    assert list(fitted.classes_) == ["Malignant", "benign"]
    assert get_scorer("roc_auc")(fitted, X, y) > 0.95 and fitted.score(X, y) > 0.95


QUICK = {"effort": 0.02, "seed": 0}


def test_the_estimator_with_an_executor_and_nested_parameters():
    with ThreadPoolExecutor(1) as pool:
        first = gb.GibbsClassifier(gb.Polynomial(1), executor=pool, n_jobs=-2, **QUICK)
        second = clone(first).set_params(model__degree=2, model__prior__covariance=2.0)
        copy = pickle.loads(pickle.dumps(second.fit(*line(60))))
    assert second.executor is pool and first.get_params()["model__degree"] == 1
    assert copy.model == gb.Polynomial(2, prior=gb.Gaussian(covariance=2)) != gb.Polynomial(2)
    assert copy.certificate_.degree == 2
    assert len({gb.Mixture([gb.Linear(prior=gb.Gaussian([1, 2]))]) for _ in range(2)}) == 1
