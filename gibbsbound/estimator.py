"""scikit-learn faces for `certify`."""

from dataclasses import KW_ONLY, dataclass, fields, is_dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Tags, assert_all_finite, check_random_state, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from gibbsbound import inspection, notices
from gibbsbound.arrays import Array
from gibbsbound.certificates.certificate import Certificate
from gibbsbound.certificates.certifying import certify
from gibbsbound.docstrings import documented
from gibbsbound.losses.base import Loss
from gibbsbound.losses.regression import Squared
from gibbsbound.models.mixtures import Model, as_mixture
from gibbsbound.models.polynomial import Linear
from gibbsbound.tables import audit, labels
from gibbsbound.tables.table import as_frame, as_table, check_paired

NESTED = ("model", "loss")
PARAMETERS = """
    Two common habits void the guarantee. One is a scaler, imputer, encoder or feature selector
    fitted earlier in a pipeline, since the prior has then seen the rows: pass the raw DataFrame,
    and put any such step in ``Features``. The other is keeping the best of several fits, as a grid
    search does: use a `Mixture`, which pays for its choice, or give each of k fits ``delta / k``.

    Parameters
    ----------
    model : Linear, Polynomial, RBF, Network, Parametric, Features, Stack or Mixture, optional
        The default is ``Linear()``.
    loss : Loss, optional
        The default is ``ZeroOne()`` for a classifier, and ``Squared()`` for a regressor.
    predictor : {"ensemble", "single"}
        Whether to certify an ensemble, or one deterministic predictor with all of `delta`.
    claims : list, optional
        Further claims from `gibbsbound.claims`, for a single predictor.
    strict : bool
        Whether to refuse a guarantee that is known to be void, or keep the reason as a caveat.
        After a pipeline's step that read the labels, only `certificate_` and `bound_` refuse.
    delta : float
        The probability with which the bounds may fail.
    beta, particles : optional
        The final inverse temperature, and the size of the ensemble. A pilot run picks them.
    effort : float
        Multiplies the sampling work.
    prior_rows : int or "auto"
        How many rows the encoding, the features and the prior are fitted on.
    seed, random_state : int, optional
        The seed, under this package's name or scikit-learn's. `seed` wins if both are given.
    n_jobs, executor, progress
        The number of threads, where to run the annealing, and whether to show a bar. A pickled
        estimator leaves its executor behind.
"""


class _Withheld(notices.VoidGuarantee, AttributeError):
    """Like scikit-learn's NotFittedError, it lets `hasattr` answer."""


class _Paired:
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor."""
        check_paired(X, y)
        return super().score(X, y, sample_weight)  # type: ignore[misc]


@dataclass(eq=False, repr=False)
class _Certifying(BaseEstimator):
    """What the two estimators share."""

    model: Model | None = None
    _: KW_ONLY
    loss: Loss | None = None
    predictor: str = "ensemble"
    claims: Any = None
    strict: bool = True
    delta: float = 0.05
    beta: float | str | None = None
    particles: int | None = None
    effort: float = 1.0
    prior_rows: int | str = "auto"
    seed: int | None = None
    random_state: Any = None
    n_jobs: int | None = None
    executor: Any = None
    progress: bool | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        documented(parameters=PARAMETERS)(cls)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, and if `deep` their own, such as ``model__degree``."""
        params = super().get_params(deep=False)
        for name in NESTED if deep else ():
            params |= _nested(name, params[name])
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Models and losses are immutable, so ``model__degree`` replaces one."""
        inner = sorted(key for key in params if key.startswith(tuple(f"{n}__" for n in NESTED)))
        super().set_params(**{key: value for key, value in params.items() if key not in inner})
        for key in inner:
            name, *path = key.split("__")
            part = getattr(self, name) or (Linear() if name == "model" else None)
            setattr(self, name, _replaced(part, path, params[key]))
        return self

    def __sklearn_clone__(self) -> Self:
        # An executor cannot be copied, and is meant to be shared.
        parameters = self.get_params(deep=False)
        copy = type(self)(
            **{k: v if k == "executor" else clone(v, safe=False) for k, v in parameters.items()}
        )
        if hasattr(self, "_metadata_request"):
            copy._metadata_request = self._metadata_request
        return copy

    def __getstate__(self) -> dict[str, Any]:
        # An executor belongs to one process, and changes no result.
        return super().__getstate__() | {"executor": None}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = as_mixture(self.model).standardize
        return tags

    def _prepared(self, X: Any, y: Any, groups: Any) -> tuple[Any, Array]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        check_paired(X, y)
        check_paired(X, groups, "groups")
        with notices.keeping_caveats() as caveats:
            X, plain = as_table(self._checked(X, reset=True)), column_or_1d(y, warn=True)
            assert_all_finite(plain, input_name="y")
            if len(X) == 1:
                raise ValueError("A certificate needs more than 1 sample.")
            mixture = as_mixture(self.model)
            if mixture.standardize or mixture.raw:  # or else `certify` looks
                audit.warn_if_scaled(X, "Pass raw columns, and put the earlier steps in Features.")
            fault, supervised = inspection.pipeline_fault(self) or ("", False)
            self._refusal = notices.refusal(fault) if supervised and self.strict else ""
            if fault:
                notices.caveat(fault)
        return replace(X, caveats=tuple(caveats)), plain

    def _certify(self, X: Any, y: Any, groups: Any, loss: Loss | None) -> None:
        options: dict[str, Any] = self.get_params(deep=False) | {"loss": loss, "groups": groups}
        state = options.pop("random_state")
        if self.seed is None and state is not None:
            exact = isinstance(state, Integral)
            options["seed"] = state if exact else check_random_state(state).randint(2**31)
        self._certificate = certify(X, y, **options)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_certificate")

    @property
    def certificate_(self) -> Certificate:
        """The certificate, unless it is known to be void."""
        check_is_fitted(self)
        if self._refusal:
            raise _Withheld(self._refusal)
        return self._certificate

    @property
    def bound_(self) -> float | None:
        """The bound on the error of `predict`."""
        return self.certificate_.default.bound

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._certificate.encoding.match(self._checked(X, reset=False), warn=False)

    def _checked(self, X: Any, reset: bool) -> Any:
        """Apply scikit-learn's checks, but leave the columns of a DataFrame as they are."""
        if (frame := as_frame(X)) is not None:
            return validate_data(self, frame, reset=reset, skip_check_array=True)
        if as_mixture(self.model).raw and np.asarray(X[:1]).dtype.kind in "OU":
            return X  # documents, for a vectoriser
        finite = "allow-nan" if self.__sklearn_tags__().input_tags.allow_nan else True
        return validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=finite)


class GibbsClassifier(_Paired, ClassifierMixin, _Certifying):
    """A classifier with a certificate. It predicts by the vote, or by its single predictor.

    {parameters}

    Attributes
    ----------
    certificate_ : Certificate
        Its `default` is what predicts, and has the bounds on each class's error.
    bound_ : float
        The bound on the error of `predict`. For a vote it is twice ``certificate_.bound``.
    classes_ : ndarray
        The labels.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> classifier = gb.GibbsClassifier(predictor="single", seed=0).fit(X, y)
    >>> 1 - classifier.score(X_test, y_test) < classifier.bound_
    True
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Certify a classifier on rows, or on independent `groups` of them."""
        declared = y if labels.is_declared(y) else None
        X, y = self._prepared(X, y, groups)
        if getattr(self.loss, "regression", False):
            raise ValueError(f"{self.loss!r} is for numbers; use GibbsRegressor.")
        if y.dtype.kind in "Of":
            type_of_target(y, input_name="y", raise_unknown=True)
        self._certify(X, y if declared is None else declared, groups, self.loss)
        self.classes_ = np.sort(np.array(self._certificate.classes, dtype=y.dtype))
        return self

    def predict(self, X: Any) -> Array:
        """Return a label for each row."""
        rows = self._new_rows(X)
        return self._certificate.default.predict(rows).astype(self.classes_.dtype)

    def decision_function(self, X: Any) -> Array:
        """Return scores that rank the rows and agree with `predict`.

        For two classes there is one, which is positive for the second.
        """
        rows = self._new_rows(X)
        certificate, order = self._certificate, self._order()
        scores = certificate.default.scores(rows)
        if scores.ndim == 2:
            return scores[:, order]
        if certificate.loss.probabilities:
            # Log odds rank as `predict_proba` does. Near 0 the vote may differ, and then decides.
            first, second = np.log(certificate.mean.predict_proba(rows) + 1e-300).T  # type: ignore[union-attr]
            scores = np.where(
                (second > first) == (scores > 0), second - first, 1e-9 * np.tanh(scores)
            )
        return scores if order[0] == 0 else np.where(scores == 0, 1e-300, -scores)

    @available_if(lambda self: getattr(self.loss, "probabilities", False))
    def predict_proba(self, X: Any) -> Array:
        """Return the mean probability of each class, under `Logistic` or `Probit`.

        Its Brier score is what ``certificate_.mean.bound`` bounds. `predict` follows the vote,
        which very near the boundary may not be the likeliest class.
        """
        rows = self._new_rows(X)
        return self._certificate.mean.predict_proba(rows)[:, self._order()]  # type: ignore[union-attr]

    def predict_set(self, X: Any) -> Array:
        """Return whether each of `classes_` is in each row's set, under the claim `Coverage`."""
        rows = self._new_rows(X)
        return self._certificate.single.predict_set(rows)[:, self._order()]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = getattr(self.loss, "many_classes", True)
        return tags

    def _order(self) -> Array:
        """Return the certificate's place of each class: scikit-learn sorts "B" before "a"."""
        return np.argsort(np.array(self._certificate.classes, dtype=self.classes_.dtype))


class GibbsRegressor(_Paired, RegressorMixin, _Certifying):
    """A regressor with a certificate. It predicts the mean of its members' clipped predictions.

    {parameters}

    Attributes
    ----------
    certificate_ : Certificate
        Its `default` is what predicts.
    bound_ : float
        The bound on the clipped error of `predict`.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> regressor = gb.GibbsRegressor(loss=gb.Absolute(), seed=0).fit(X, amounts)
    >>> regressor.certificate_.bound < regressor.certificate_.baseline
    True
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Certify a regressor on rows, or on independent `groups` of them."""
        X, y = self._prepared(X, y, groups)
        if not getattr(self.loss, "regression", True):
            raise ValueError(f"{self.loss!r} is for classes; use GibbsClassifier.")
        self._certify(X, y, groups, self.loss or Squared())
        return self

    def predict(self, X: Any) -> Array:
        """Return a number for each row."""
        rows = self._new_rows(X)
        return self._certificate.default.predict(rows)

    def predict_interval(self, X: Any) -> Array:
        """Return the low and the high end for each row, under the claim `Coverage`."""
        rows = self._new_rows(X)
        return self._certificate.single.predict_interval(rows)


def _nested(prefix: str, part: Any) -> dict[str, Any]:
    if hasattr(part, "get_params"):
        return {f"{prefix}__{name}": value for name, value in part.get_params().items()}
    parameters: dict[str, Any] = {}
    for field in fields(part) if is_dataclass(part) else ():
        if field.name.startswith("_"):
            continue
        name, value = f"{prefix}__{field.name}", getattr(part, field.name)
        parameters |= {name: value} | _nested(name, value)
    return parameters


def _replaced(part: Any, path: list[str], value: Any) -> Any:
    if hasattr(part, "set_params"):
        return clone(part).set_params(**{"__".join(path): value})
    name, *rest = path
    if name not in {field.name for field in (fields(part) if is_dataclass(part) else ())}:
        raise ValueError(f"{part!r} has no parameter {name!r}. Set one that has.")
    return replace(part, **{name: _replaced(getattr(part, name), rest, value) if rest else value})
