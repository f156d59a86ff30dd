"""`certify_fitted`: a certificate for a model that was trained elsewhere."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from gibbsbound import arguments, notices
from gibbsbound.features import fitted
from gibbsbound.losses.base import Loss
from gibbsbound.losses.regression import Squared
from gibbsbound.results.certificate import Certificate
from gibbsbound.results.claims import Claim, Setting, listed, main_share, require_proofs
from gibbsbound.studies.issuing import Run, has_floor, issue
from gibbsbound.studies.options import Options, documented
from gibbsbound.studies.problem import prepare
from gibbsbound.tables import cells, labels
from gibbsbound.tables.dependence import memories


@documented
def certify_fitted(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    loss: Loss | None = None,
    claims: Sequence[Claim] | None = None,
    groups: Any = None,
    strict: bool = True,
    delta: float = 0.05,
    seed: int | None = 0,
) -> Certificate:
    """Prove a bound, and any further claims, for a fitted model on rows that it never saw.

    The model is never refitted or changed. The guarantee is void if any of these rows was used to
    fit it, to tune it or to choose it, which cannot be checked. The certificate keeps a copy of
    it, so a model that is trained further is no longer covered.

    Parameters
    ----------
    estimator : fitted model, or callable
        Anything with ``predict(X)``, or a function of X that returns a label or a number for each
        row. Its ``decision_function`` or ``predict_proba``, if it has one, ranks the rows.
    X, y
        The rows. The model is given X as it is, less any column that is not among its
        ``feature_names_in_``.
    loss : Loss, optional
        What is bounded: by default the error rate or, for a scikit-learn regressor, `Squared`. A
        regression with no range takes it from a few rows, which then do not count. Under
        ``miss_at_most`` the threshold is moved, so predict with the certificate's `single`.
    claims : list, optional
        Further claims from `gibbsbound.claims`, which share half of `delta`.
    groups : array_like, optional
        Each row's group, where groups are independent and rows are not. The model must never have
        seen any row of these groups.
    {strict}
    delta : float
        The probability with which the bounds may fail.
    seed : int, optional
        Picks the rows that give a regression its range.

    Returns
    -------
    Certificate
        Its `single` predicts as the model does, clipped to the range in a regression.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> from sklearn.linear_model import LogisticRegression
    >>> model = LogisticRegression().fit(X, y)
    >>> certificate = gb.certify_fitted(model, X_test, y_test, claims=[gb.claims.AUC()])
    >>> certificate.bound < 0.2, certificate.claims[gb.claims.AUC()] > 0.8
    (True, True)
    """
    if isinstance(estimator, type) or not callable(getattr(estimator, "predict", estimator)):
        raise ValueError(f"certify_fitted needs a fitted model or a function, not {estimator!r}.")
    default = Squared() if loss is None and _is_regressor(estimator) else loss
    loss = Options(seed, 1.0, "auto", None, None, None, given_loss=default, strict=strict).loss
    delta, further = arguments.fraction("delta", delta), listed(claims)
    problem = prepare(
        X, y, loss, lambda *_: (0, False), standardize=False, raw=True, seed=seed,
        prior_rows="auto", groups=groups, delta=delta, strict=strict,
        classes=() if loss.regression else _classes(estimator, y),
    )  # fmt: skip
    if getattr(problem.outcome, "link", "identity") != "identity":
        raise ValueError(f"{loss!r} would bound the mean absolute error, so pass loss=Absolute().")
    require_proofs(further, Setting(problem.rows, has_floor(problem)))
    name = getattr(estimator, "__name__", type(estimator).__name__)
    with notices.keeping_caveats(problem.caveats) as caveats:
        memories.examine(estimator, fitted.its_columns(estimator, X), name, strict)
    problem = replace(problem, caveats=tuple(caveats))
    # A copy cannot be refitted behind the certificate's back, but not every model can be copied.
    with suppress(Exception):
        estimator = deepcopy(estimator)
    features = fitted.FittedMap(name, problem.rows.classes, estimator)
    features = features.checked(problem.encoding, problem.whole.table)
    identity = np.eye(features.size) if features.size > 1 else np.ones(1)
    statement = problem.statement(main_share(delta, further), None, groups is None)
    settings = {"model": name, "study": "certify_fitted", "delta": delta, "loss": repr(loss)}
    return issue(
        problem, settings, Run.none(name, features, identity), statement, further, "single"
    )


def _is_regressor(estimator: Any) -> bool:
    from sklearn.base import BaseEstimator, is_regressor

    return isinstance(estimator, BaseEstimator) and is_regressor(estimator)


def _classes(estimator: Any, y: Any) -> labels.Classes:
    """Return the classes, if the model knows some that these rows lack."""
    known = np.asarray(getattr(estimator, "classes_", ()), object).ravel().tolist()
    seen = tuple(cells.factorize(np.asarray(y, object).ravel())[1]) if known else ()
    lacking = [own for own, at in zip(known, labels.find(known, seen), strict=True) if at is None]
    if lacking and len(lacking) == len(known):
        raise ValueError(
            f"The model predicts {notices.listing(known)}, but y has {notices.listing(seen)}. "
            "Spell the labels as the model does."
        )
    return labels.fit([*seen, *lacking], len(seen) + len(lacking))[0] if lacking else ()
