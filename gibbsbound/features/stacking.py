"""A transformer whose output is the scores of some models (Wolpert's stacking, 1992)."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from sklearn import ensemble, linear_model, svm
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils import _safe_indexing
from threadpoolctl import threadpool_limits

from gibbsbound.arrays import Array
from gibbsbound.features.transformed import first_step, reads_text

FOLDS = 5
KERNEL_ROWS = 5000  # an SVM's time grows with the square of its rows
LEAST_CHANCE = 0.01  # keeps the log odds of a unanimous forest finite


def panel(regression: bool) -> list[Any]:
    """Return a linear model, a kernel machine, a random forest and gradient boosting."""
    if regression:
        trees = ensemble.RandomForestRegressor(), ensemble.HistGradientBoostingRegressor()
        return [linear_model.Ridge(), svm.SVR(), *trees]
    trees = ensemble.RandomForestClassifier(), ensemble.HistGradientBoostingClassifier()
    return [linear_model.LogisticRegression(max_iter=1000), svm.SVC(), *trees]


def on_raw_columns(estimator: Any, kinds: Sequence[bool]) -> Any:
    """Put imputing, scaling and encoding before an estimator, unless it picks its own columns."""
    if reads_text(estimator) or isinstance(
        first_step(estimator), ColumnTransformer | FunctionTransformer
    ):
        return clone(estimator)
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    places = [[place for place, kind in enumerate(kinds) if kind == own] for own in (False, True)]
    columns = ColumnTransformer([("numbers", numbers, places[0]), ("text", text, places[1])])
    return make_pipeline(columns, clone(estimator))


class Scores(BaseEstimator):
    """Each estimator's scores: one for two classes or a regression, and else one for each class.

    `fit_transform` gives each row the scores of models that were fitted on the other `folds`.
    """

    def __init__(
        self,
        estimators: list[Any],
        classes: int,
        folds: Array,
        threads: int,
        random_state: Any = None,
    ) -> None:
        self.estimators, self.classes, self.folds = estimators, classes, folds
        self.threads, self.random_state = threads, random_state

    def fit(self, X: Any, y: Array) -> Self:
        """Fit every estimator on all the rows."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Array) -> Array:
        """Fit every estimator on all the rows, and return out-of-fold scores."""
        y = y if self.classes else (y - y.mean()) / (y.std() or 1.0)
        held = [self.folds == fold for fold in np.unique(self.folds)]
        tasks = [(e, rows) for rows in (np.zeros(len(y), bool), *held) for e in self.estimators]

        def run(task: tuple[Any, Array]) -> Any:
            # OpenMP's limit is for each thread, and its sums would depend on the core count.
            with threadpool_limits(1, "openmp"):
                model = self._fitted(task[0], X, y, np.flatnonzero(~task[1]))
                return self._scores(model, _safe_indexing(X, task[1])) if task[1].any() else model

        with warnings.catch_warnings(), ThreadPoolExecutor(self.threads) as pool:
            warnings.simplefilter("ignore", ConvergenceWarning)
            results = list(pool.map(run, tasks))
        size = len(self.estimators)
        self.models_, scores = results[:size], np.empty((len(y), size * self._width))
        for number, rows in enumerate(held, 1):
            scores[rows] = np.hstack(results[number * size : (number + 1) * size])
        return scores

    def transform(self, X: Any) -> Array:
        """Return the scores of the models that were fitted on all the rows."""
        return np.hstack([self._scores(model, X) for model in self.models_])

    def get_feature_names_out(self) -> list[str]:
        """Name each score after its estimator, and with many classes the class's place."""
        names = [type(_last_step(estimator)).__name__ for estimator in self.estimators]
        return [n + f" {k + 1}" * (self._width > 1) for n in names for k in range(self._width)]

    @property
    def _width(self) -> int:
        return self.classes if self.classes > 2 else 1

    def _fitted(self, estimator: Any, X: Any, y: Array, rows: Array) -> Any:
        """Fit a copy, or return None if the rows are too few to learn anything from."""
        if isinstance(_last_step(estimator), svm.SVC | svm.SVR) and len(rows) > KERNEL_ROWS:
            rows = np.random.default_rng(self.random_state).choice(rows, KERNEL_ROWS, replace=False)
        if len(np.unique(y[rows])) < 2:
            return None
        model = clone(estimator)
        unset = [
            k for k, v in model.get_params().items() if k.endswith("random_state") and v is None
        ]
        return model.set_params(**dict.fromkeys(unset, self.random_state)).fit(
            _safe_indexing(X, rows), y[rows]
        )

    def _scores(self, model: Any, X: Any) -> Array:
        if model is None:
            return np.zeros((len(X), self._width))
        if not self.classes:
            return model.predict(X).reshape(-1, 1)
        if hasattr(model, "predict_proba"):
            own = np.log(model.predict_proba(X) + LEAST_CHANCE)
        elif hasattr(model, "decision_function"):
            own = model.decision_function(X)
            own = np.column_stack([-own, own]) if own.ndim == 1 else own
        else:
            own = 1.0 * (model.predict(X)[:, None] == model.classes_)
        # A class that the model never saw ranks last.
        scores = np.repeat(own.min(axis=1, keepdims=True), self.classes, axis=1)
        scores[:, model.classes_] = own
        return scores if self.classes > 2 else scores[:, 1:] - scores[:, :1]


def _last_step(estimator: Any) -> Any:
    while hasattr(estimator, "steps"):
        estimator = estimator.steps[-1][1]
    return estimator
