"""The class of some models' scores (Wolpert's stacking, 1992)."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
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
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits

from gibbsbound import inspection
from gibbsbound.arrays import Array
from gibbsbound.features import FeatureMap
from gibbsbound.models import transformed
from gibbsbound.models.base import HypothesisClass, spelt
from gibbsbound.models.transformed import (
    MemberError,
    first_step,
    reads_text,
    suited,
    warn_of_recoding,
)
from gibbsbound.priors import base as priors
from gibbsbound.priors.learned import MOST_ROWS, Learned
from gibbsbound.tables import labels
from gibbsbound.tables.rows import PriorRows

FOLDS = 5
FORMAT_2_MEMBERS = 4  # of the panel, which a file of that format may need fitted again
KERNEL_ROWS = 5000  # an SVM's time grows with the square of its rows
LEAST_CHANCE = 0.01  # keeps the log odds of a unanimous forest finite


STACKED_SHARE = 0.5


@dataclass(frozen=True, repr=False)
class Stack(HypothesisClass):
    """Linear in the scores of other models: the class to use for the best guarantee on a table.

    The models are fitted on the prior rows, by default half of the table, and the prior is
    learned from their out-of-fold scores there.

    Parameters
    ----------
    estimators : list of scikit-learn estimators, optional
        The default is a linear model, an RBF support vector machine, a random forest, gradient
        boosting and extra trees, and for classes the first two again with less shrinkage. Each
        gets imputed, scaled and one-hot columns, unless it is frozen, or a pipeline that starts
        with a ColumnTransformer, a FunctionTransformer or a text vectoriser. Yours see y as you
        gave it.
    intercept : bool
        Whether to add a constant feature.
    standardize : bool
        Whether to centre and scale the scores.
    prior : Learned, Gaussian, Sparse or a Prior of your own
        The prior on the coefficients.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.certify(X, y, gb.Stack(), predictor="single", seed=0).bound < 0.25
    True
    """

    estimators: Sequence[Any] | None = None
    prior: priors.Prior = field(default_factory=Learned, kw_only=True)

    raw = fitted = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.estimators is not None:
            given = tuple(self.estimators) if isinstance(self.estimators, list | tuple) else ()
            if not given or not all(hasattr(each, "predict") for each in given):
                raise ValueError("Stack needs a list of scikit-learn estimators, or none at all.")
            object.__setattr__(self, "estimators", given)

    def fit(self, rows: PriorRows) -> transformed.Transformed:
        """Fit the estimators on the prior rows."""
        return transformed.fit(
            scores(self.estimators, rows), rows, self.standardize, bool(self.intercept)
        )

    def rows_needed(self, rows: int) -> int:
        """Return half of the rows."""
        return min(max(1, round(STACKED_SHARE * rows)), MOST_ROWS)

    def reads_labels(self, rows: PriorRows, features: FeatureMap) -> bool:
        return True

    def estimators_given(self) -> list[Any]:
        return list(self.estimators or ())

    def as_certified(self, rows: PriorRows, own_labels: bool) -> Iterator["Scores"]:
        """Yield each unfitted transformer that some release would have made of this stack."""
        # In formats 2 and 3 the frozen members had scaled columns too.
        for scale_frozen in (False, True):
            most = None if own_labels else FORMAT_2_MEMBERS
            stack = scores(self.estimators, rows, most, scale_frozen=scale_frozen)
            yield stack if own_labels else stack.set_params(own_y=False)

    def _arguments(self) -> list[str]:
        return [f"[{', '.join(map(spelt, self.estimators))}]"] if self.estimators else []


def scores(
    estimators: Sequence[Any] | None,
    rows: PriorRows,
    most: int | None = None,
    *,
    scale_frozen: bool = False,
) -> "Scores":
    """Return the unfitted stack of the user's estimators, or of the panel's first `most`."""
    members = estimators or panel(not rows.classes)[:most]
    models = [on_raw_columns(each, rows.encoding.categories, scale_frozen) for each in members]
    folds, classes = rows.folds(FOLDS), rows.classes
    return Scores(models, len(classes), folds, rows.threads, None, classes, bool(estimators))


def panel(regression: bool) -> list[Any]:
    """Return a linear model, a kernel machine, a forest and boosting, and then some variants."""
    if regression:
        trees = ensemble.RandomForestRegressor(), ensemble.HistGradientBoostingRegressor()
        return [linear_model.Ridge(), svm.SVR(), *trees, ensemble.ExtraTreesRegressor()]
    trees = ensemble.RandomForestClassifier(), ensemble.HistGradientBoostingClassifier()
    mild, sharp = (linear_model.LogisticRegression(max_iter=1000) for _ in range(2))
    # scikit-learn 1.10 replaces C by its inverse.
    sharp.set_params(**{"alpha": 0.01} if hasattr(sharp, "alpha") else {"C": 100})
    return [mild, svm.SVC(), *trees, sharp, svm.SVC(C=10), ensemble.ExtraTreesClassifier()]


def on_raw_columns(
    estimator: Any, categories: Sequence[tuple[str, ...] | None], scale_frozen: bool = False
) -> Any:
    """Put imputing, scaling and encoding before an estimator, unless it picks its own columns."""
    copy = clone(estimator)
    picks = isinstance(first_step(copy), ColumnTransformer | FunctionTransformer)
    # What stays fitted in a clone was fitted on the user's columns, and not on our scaled ones.
    if picks or reads_text(copy) or (inspection.learnt_parts(copy) and not scale_frozen):
        return copy
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    # Left to itself it would keep every value that it saw, such as a name.
    known = {place: list(levels) for place, levels in enumerate(categories) if levels}
    text = OneHotEncoder(categories=[*known.values()], handle_unknown="ignore", sparse_output=False)
    places = [place for place, levels in enumerate(categories) if levels is None], list(known)
    columns = ColumnTransformer([("numbers", numbers, places[0]), ("text", text, places[1])])
    return make_pipeline(columns, copy)


class Scores(BaseEstimator):
    """Each estimator's scores: one for two classes or a regression, and else one for each class.

    `fit_transform` gives each row the scores of models that were fitted on the other `folds`.
    A user's estimators see the user's `own_y`. The default panel sees the places of the `labels`,
    or a standardised target.
    """

    public_name, gives_scores = "Stack", True
    # An archive of format 2 lacks these.
    labels: Any = None
    places_: Any = None
    own_y = False

    def __init__(
        self,
        estimators: list[Any],
        classes: int,
        folds: Array,
        threads: int,
        random_state: Any = None,
        labels: Any = None,
        own_y: bool = False,
    ) -> None:
        self.estimators, self.classes, self.folds = estimators, classes, folds
        self.threads, self.random_state = threads, random_state
        self.labels, self.own_y = labels, own_y

    @property
    def reads_rows_alone(self) -> bool:
        """Whether this is the default panel, which is known not to read its batch."""
        return not self.own_y and self.places_ is not None

    def fit(self, X: Any, y: Array) -> Self:
        """Fit every estimator on all the rows."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Array) -> Array:
        """Fit every estimator on all the rows, and return out-of-fold scores."""
        if not (self.own_y or self.classes):
            y = (y - y.mean()) / (y.std() or 1.0)
        # Classes go by their places from here on.
        codes = (
            labels.places(labels.targets(y, len(y), self.labels), self.classes)
            if self.classes
            else y
        )
        y = y if self.own_y else codes
        held = [self.folds == fold for fold in np.unique(self.folds)]
        tasks = [(e, rows) for rows in (np.zeros(len(y), bool), *held) for e in self.estimators]

        def run(estimator: Any, left_out: Array) -> Any:
            # OpenMP's limit is for each thread, and its sums would depend on the core count.
            with threadpool_limits(1, "openmp"), _blaming(estimator):
                model, places = self._fitted(estimator, X, y, codes, np.flatnonzero(~left_out))
                if not left_out.any():
                    return model, places
                return self._scores(model, places, _safe_indexing(X, left_out))

        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            results = Parallel(self.threads, require="sharedmem")(delayed(run)(*t) for t in tasks)
        size = len(self.estimators)
        self.models_, self.places_ = map(list, zip(*results[:size], strict=True))
        self.labels = None  # an archive may be unable to hold them, and `places_` stands for them
        scores = np.empty((len(y), size * self._width))
        for number, rows in enumerate(held, 1):
            scores[rows] = np.hstack(results[number * size : (number + 1) * size])
        return scores

    def transform(self, X: Any) -> Array:
        """Return the scores of the models that were fitted on all the rows."""
        places = self.places_ or [getattr(model, "classes_", None) for model in self.models_]
        # Boosting's threads meet after every tree, which on a busy machine takes many seconds.
        with threadpool_limits(1, "openmp"):
            pairs = zip(self.models_, places, strict=True)
            return np.hstack([self._scores(*pair, X) for pair in pairs])

    def get_feature_names_out(self) -> list[str]:
        """Name each score after its estimator, and with many classes the class's place."""
        names = map(_name, self.estimators)
        return [n + f" {k + 1}" * (self._width > 1) for n in names for k in range(self._width)]

    @property
    def _width(self) -> int:
        return self.classes if self.classes > 2 else 1

    def _fitted(self, estimator: Any, X: Any, y: Array, codes: Array, rows: Array) -> Any:
        """Fit a copy, and find its classes' places. It is None if the rows can teach nothing."""
        whole = len(rows) == len(y)
        if isinstance(_last_step(estimator), svm.SVC | svm.SVR) and len(rows) > KERNEL_ROWS:
            rows = np.random.default_rng(self.random_state).choice(rows, KERNEL_ROWS, replace=False)
        X, y, codes = suited(estimator, _safe_indexing(X, rows)), y[rows], codes[rows]
        present, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
        if len(present) < 2:
            return None, None
        try:
            model = self._copy(estimator, counts.min() < 2).fit(X, y)
        except (TypeError, ValueError) as error:
            try:
                model, y = self._copy(estimator, False).fit(X, codes), codes
            except (TypeError, ValueError):
                raise error from None
            if whole and hasattr(model, "classes_"):
                warn_of_recoding(_name(estimator), self.labels, error)
        if not self.classes:
            return model, None
        if not hasattr(model, "classes_"):
            raise ValueError("it is no classifier, but y holds classes.")
        places = dict(zip(y[firsts], present.tolist(), strict=True))
        return model, np.array([places[label] for label in model.classes_])

    def _copy(self, estimator: Any, lone_row: bool) -> Any:
        model = inspection.fresh_copy(estimator, self.random_state)
        # One score for each class is needed, and not one for each pair.
        settings: dict[str, Any] = {
            k: "ovr" for k in model.get_params() if k.endswith("function_shape")
        }
        if not self.own_y and self.classes and lone_row:
            # Early stopping takes a stratified sample, which a class of one row cannot give.
            settings |= {key: False for key in model.get_params() if key.endswith("early_stopping")}
        model.set_params(**settings)  # a frozen estimator's returns None
        return model

    def _scores(self, model: Any, places: Array | None, X: Any) -> Array:
        if model is None:
            return np.zeros((len(X), self._width))
        X = suited(model, X)
        if not self.classes:
            return model.predict(X).reshape(-1, 1)
        if hasattr(model, "predict_proba"):
            answers = np.log(model.predict_proba(X) + LEAST_CHANCE)
        elif hasattr(model, "decision_function"):
            answers = model.decision_function(X)
            answers = np.column_stack([-answers, answers]) if answers.ndim == 1 else answers
        else:
            answers = 1.0 * (model.predict(X)[:, None] == model.classes_)
        # A class that the model never saw ranks last.
        scores = np.repeat(answers.min(axis=1, keepdims=True), self.classes, axis=1)
        scores[:, places] = answers
        return scores if self.classes > 2 else scores[:, 1:] - scores[:, :1]


@contextmanager
def _blaming(estimator: Any) -> Iterator[None]:
    try:
        yield
    except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise MemberError(f"The Stack's member {_name(estimator)} failed: {error}") from error


def _name(estimator: Any) -> str:
    return type(_last_step(estimator)).__name__


def _last_step(estimator: Any) -> Any:
    while hasattr(estimator, "steps"):
        estimator = estimator.steps[-1][1]
    return estimator
