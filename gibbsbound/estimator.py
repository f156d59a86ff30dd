"""A scikit-learn face for `certify`."""

from dataclasses import fields, is_dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, assert_all_finite, check_random_state, column_or_1d
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from gibbsbound.arrays import Array
from gibbsbound.models.classes import Linear, Model, as_mixture
from gibbsbound.studies.certifying import certify
from gibbsbound.tables import audit
from gibbsbound.tables.table import as_frame, as_table, check_paired


class GibbsClassifier(ClassifierMixin, BaseEstimator):
    """A binary classifier with a certificate. It predicts by the majority vote.

    Two common habits void the guarantee. One is a scaler, imputer, encoder or feature selector
    fitted earlier in a pipeline, since the prior has then seen the rows: pass the raw DataFrame
    instead, which is scaled and encoded here from rows set aside. The other is keeping the best
    of several fits, as a grid search does: use a `Mixture`, which pays for its choice, or give
    each of k fits ``delta / k``.

    Parameters
    ----------
    model : Linear, Polynomial or Mixture, optional
        The default is ``Linear()``.
    delta, beta, particles, effort, prior_rows, n_jobs, executor, progress
        As for `certify`.
    seed, random_state : int, optional
        The seed, under this package's name or scikit-learn's. `seed` wins if both are given.

    Attributes
    ----------
    certificate_ : Certificate
        The bound on the error of `predict` is ``certificate_.vote.bound``.
    classes_ : ndarray
        The two labels.
    """

    def __init__(
        self,
        model: Model | None = None,
        *,
        delta: float = 0.05,
        beta: float | None = None,
        particles: int | None = None,
        effort: float = 1.0,
        prior_rows: int | str = "auto",
        seed: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        executor: Any = None,
        progress: bool | None = None,
    ) -> None:
        self.model = model
        self.delta = delta
        self.beta = beta
        self.particles = particles
        self.effort = effort
        self.prior_rows = prior_rows
        self.seed = seed
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.executor = executor
        self.progress = progress

    def fit(self, X: Any, y: Any) -> Self:
        """Certify a classifier on the rows, and return the estimator."""
        if y is None:
            raise ValueError("GibbsClassifier requires y to be passed, but the target y is None.")
        check_paired(X, y)
        X, y = as_table(self._checked(X, reset=True)), column_or_1d(y, warn=True)
        if as_mixture(self.model).classes[0].standardize:  # otherwise `certify` looks
            audit.warn_if_scaled(X, "Pass the raw columns, with no step before this estimator.")
        assert_all_finite(y, input_name="y")
        kind = type_of_target(y, input_name="y", raise_unknown=True)
        if kind != "binary" and len(np.unique(y)) > 2:
            raise ValueError(
                f"Only binary classification is supported, but y is {kind}. "
                "Take one class against the rest."
            )
        options = self.get_params(deep=False)
        state = options.pop("random_state")
        if self.seed is None and state is not None:
            exact = isinstance(state, Integral)
            options["seed"] = state if exact else check_random_state(state).randint(2**31)
        self.certificate_ = certify(X, y, **options)
        self.classes_ = np.sort(np.array(self.certificate_.classes, dtype=y.dtype))
        return self

    def predict(self, X: Any) -> Array:
        """Return the majority vote's label for each row."""
        check_is_fitted(self)
        labels = self.certificate_.vote.predict(self._checked(X, reset=False))
        return labels.astype(self.classes_.dtype)

    def decision_function(self, X: Any) -> Array:
        """Return the vote's margin for the second class, from −1 to 1."""
        check_is_fitted(self)
        margins = 2 * self.certificate_.vote.shares(self._checked(X, reset=False)) - 1
        # scikit-learn sorts "B" before "a", and the certificate does not.
        return margins if self.classes_[1] == self.certificate_.classes[1] else -margins

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the rows that are predicted rightly."""
        check_paired(X, y)
        return super().score(X, y, sample_weight)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, and if `deep` those of the model, such as ``model__degree``."""
        own = super().get_params(deep=False)
        return own | _nested("model", self.model) if deep else own

    def set_params(self, **params: Any) -> Self:
        """Set parameters. The model is immutable, so ``model__degree`` replaces it."""
        super().set_params(**{k: v for k, v in params.items() if not k.startswith("model__")})
        for name in sorted(key for key in params if key.startswith("model__")):
            self.model = _replaced(self.model or Linear(), name.split("__")[1:], params[name])
        return self

    def __sklearn_clone__(self) -> Self:
        # An executor cannot be copied, and is meant to be shared.
        own = self.get_params(deep=False)
        return type(self)(
            **{k: v if k == "executor" else clone(v, safe=False) for k, v in own.items()}
        )

    def __getstate__(self) -> dict[str, Any]:
        # An executor belongs to one process, and changes no result.
        return super().__getstate__() | {"executor": None}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = as_mixture(self.model).classes[0].standardize
        return tags

    def _checked(self, X: Any, reset: bool) -> Any:
        """Apply scikit-learn's checks, but leave the columns of a DataFrame as they are."""
        if (frame := as_frame(X)) is not None:
            return validate_data(self, frame, reset=reset, skip_check_array=True)
        finite = "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True
        return validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=finite)


def _nested(prefix: str, part: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for field in fields(part) if is_dataclass(part) else ():
        name, value = f"{prefix}__{field.name}", getattr(part, field.name)
        found |= {name: value} | _nested(name, value)
    return found


def _replaced(part: Any, path: list[str], value: Any) -> Any:
    name, *rest = path
    if not is_dataclass(part) or name not in {field.name for field in fields(part)}:
        raise ValueError(f"{part!r} has no parameter {name!r}. Set a model that has one.")
    return replace(part, **{name: _replaced(getattr(part, name), rest, value) if rest else value})  # type: ignore[type-var]
