"""`certify_fitted`: a certificate for a model that was trained elsewhere."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gibbsbound import arguments, notices
from gibbsbound.bounds.by_class import ByClass
from gibbsbound.bounds.floor import Floor
from gibbsbound.bounds.particles import Run
from gibbsbound.bounds.statements import Statement
from gibbsbound.certificates.certificate import Certificate
from gibbsbound.certificates.claiming import Claim, listed, main_share, require_proofs
from gibbsbound.certificates.claims import AUC, Coverage
from gibbsbound.certificates.issuing import has_floor, issue
from gibbsbound.losses.base import Loss
from gibbsbound.losses.regression import Squared
from gibbsbound.models import outputs
from gibbsbound.models.fitted import FittedMap
from gibbsbound.studies.options import Options, documented
from gibbsbound.studies.task import Task, prepare
from gibbsbound.tables import cells, labels
from gibbsbound.tables.dependence import memories
from gibbsbound.tables.table import as_table, check_paired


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
    fit it, to tune it or to choose it, which seldom shows. The certificate keeps a copy of it. A
    function cannot be copied, so is refused once it predicts otherwise on some made-up rows.

    Parameters
    ----------
    estimator : fitted model, or callable
        Anything with ``predict(X)``, or a function of X that returns a label or a number for each
        row. Its ``decision_function`` or ``predict_proba``, if it has one, ranks the rows.
    X, y
        The rows. The model is given X as it is, less any column that it does not read. An Arrow
        table comes as a pandas DataFrame.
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
    if loss.within and not loss.regression:
        raise ValueError(
            "A fitted classifier's scores have no fixed scale for your loss to read. Drop within=."
        )
    check_paired(X, y)
    check_paired(X, groups, "groups")
    with notices.keeping_caveats() as caveats:
        table = as_table(X)
    # A claim may count the columns, which must then stay in their places.
    if len(table) and all(isinstance(getattr(claim, "column", ""), str) for claim in further):
        table = table.narrowed(outputs.columns_read(estimator, table))
    problem = prepare(
        replace(table, caveats=tuple(caveats)), y, loss, lambda *_: (0, False), standardize=False,
        raw=True, seed=seed, prior_rows="auto", groups=groups, delta=delta, strict=strict,
        classes=() if loss.regression else _classes(estimator, y),
    )  # fmt: skip
    if getattr(problem.outcome, "link", "identity") != "identity":
        raise ValueError(f"{loss!r} would bound the mean absolute error, so pass loss=Absolute().")
    require_proofs(further, problem, has_floor(problem))

    name = getattr(estimator, "__name__", type(estimator).__name__)
    with notices.keeping_caveats(problem.caveats) as caveats:
        memories.examine(estimator, outputs.its_columns(estimator, table.source), name, strict)
    problem = replace(problem, caveats=tuple(caveats))
    statement = problem.statement(main_share(delta, further), None, groups is None)
    features = FittedMap.around(estimator, name, problem.encoding, problem.whole)
    has_threshold = has_floor(problem) or any(isinstance(claim, Coverage) for claim in further)
    if has_threshold or AUC() in further:
        features.require_scores()
    if has_threshold:
        features = _for_thresholds(features, problem, statement)
    identity = np.eye(features.size) if features.size > 1 else np.ones(1)
    settings = {"model": name, "study": "certify_fitted", "delta": delta, "loss": repr(loss)}
    fields = {"chosen": name, "predictor": "single", "held_out": True}
    return issue(problem, Run.none(identity), features, statement, further, settings, **fields)


def _for_thresholds(features: FittedMap, problem: Task, statement: Statement) -> FittedMap:
    """Return the map on whose scores a threshold may be put, with their rounding."""
    rows = problem.rows
    if has_floor(problem):
        assert isinstance(statement, ByClass)
        floor = Floor.replacing(statement)
        if floor.misses_allowed(0.0) >= 0:
            # The threshold takes the place of the model's own, and must read no other class's rows.
            features, rows = (
                features.ranking(),
                rows.part(np.flatnonzero(rows.places == floor.place)),
            )
    return features.with_rounding(problem.encoding, rows)


def _is_regressor(estimator: Any) -> bool:
    from sklearn.base import BaseEstimator, is_regressor

    return isinstance(estimator, BaseEstimator) and is_regressor(estimator)


def _classes(estimator: Any, y: Any) -> labels.Classes:
    """Return the classes, if the model knows some that these rows lack."""
    known = np.asarray(getattr(estimator, "classes_", ()), object).ravel().tolist()
    seen = tuple(cells.factorize(np.asarray(y, object).ravel())[1]) if known else ()
    lacking = [
        label for label, at in zip(known, labels.find(known, seen), strict=True) if at is None
    ]
    if lacking and len(lacking) == len(known):
        raise ValueError(
            f"The model predicts {notices.listing(known)}, but y has {notices.listing(seen)}. "
            "Spell the labels as the model does."
        )
    return labels.fit([*seen, *lacking], len(seen) + len(lacking))[0] if lacking else ()
