"""A scikit-learn face for `certify`."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite, check_random_state, column_or_1d
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from gibbsbound.arrays import Array
from gibbsbound.models.classes import Model, as_mixture
from gibbsbound.studies.certifying import certify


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
        X, y = self._checked(X, reset=True), column_or_1d(y, warn=True)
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = as_mixture(self.model).classes[0].standardize
        return tags

    def _checked(self, X: Any, reset: bool) -> Any:
        """Apply scikit-learn's checks, but leave the columns of a DataFrame as they are."""
        if hasattr(X, "iloc") and X.ndim == 2:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        finite = "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True
        return validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=finite)
