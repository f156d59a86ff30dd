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
from gibbsbound.certificates.claiming import (
    Claim,
    listed,
    main_share,
    model_inputs,
    names_its_column,
    require_proofs,
)
from gibbsbound.certificates.claims import AUC, Coverage
from gibbsbound.certificates.issuing import has_floor, issue
from gibbsbound.losses.base import Loss
from gibbsbound.losses.regression import Squared
from gibbsbound.models import answers, outputs
from gibbsbound.models.fitted import FittedMap, OwnScores
from gibbsbound.studies.options import Options, documented
from gibbsbound.studies.task import Task, prepare, settle_seed
from gibbsbound.tables import cells, dependence, labels
from gibbsbound.tables.dependence import memories
from gibbsbound.tables.table import Table, caveats_of, check_paired


@documented
def certify_fitted(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    scores: Any = None,
    loss: Loss | None = None,
    claims: Sequence[Claim] | None = None,
    groups: Any = None,
    anytime: bool = False,
    strict: bool = True,
    delta: float = 0.05,
    seed: int | None = 0,
) -> Certificate:
    """Prove a bound, and any further claims, for a fitted model on rows that it never saw.

    The model is never refitted or changed. The guarantee is void if any of these rows was used to
    fit it, to tune it or to put it forward, which seldom shows. The certificate keeps a copy of it.
    A function cannot be copied, so is refused once it predicts otherwise on some made-up rows.

    Parameters
    ----------
    estimator : fitted model, callable, str, or a list of those
        Anything with ``predict(X)``, or a function of X that returns a label or a number for each
        row. Its ``decision_function`` or ``predict_proba``, if it has one, ranks the rows. Or the
        name of a column of X that holds the predictions, in which a cell that is blank or no class
        counts as an error. Of a list, the one with the least bound is returned, and `chosen` is its
        position. Each has an equal share of `delta`, which pays for the choice.
    X, y
        The rows. The model is given X as it is, less any column that it does not read. An Arrow
        table comes as a pandas DataFrame.
    scores : str or dict, optional
        The column of scores that goes with a column of predictions, or a list with one for each.
        Of two classes it is the score of the second in sorted order, unless it comes as
        ``{"sick": "probability"}``. Of more, it says how sure each answer is.
    loss : Loss, optional
        What is bounded: by default the error rate or, for a scikit-learn regressor, `Squared`. A
        regression with no range takes it from a few rows, which then do not count. Under
        ``miss_at_most`` the threshold is moved, so predict with the certificate's `single`.
    claims : list, optional
        Further claims from `gibbsbound.claims`, which share half of `delta`.
    groups : array_like, optional
        Each row's group, where groups are independent and rows are not. The model must never have
        seen any row of these groups.
    {anytime}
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
    options = Options(settle_seed(seed), 1.0, "auto", None, None, None, None, loss, groups, strict)
    delta, further = arguments.fraction("delta", delta), listed(claims)
    anytime = arguments.flag("anytime", anytime)
    is_list = isinstance(estimator, list | tuple)
    models = list(estimator) if is_list else [estimator]
    if not isinstance(scores, list | tuple):
        scores = [scores] * (len(models) if scores is None else 1)
    if not models or len(scores) != len(models):
        raise ValueError("Give at least one model or column, and any scores= for each, in a list.")
    for model, own_scores in zip(models, scores, strict=True):
        _require_model(model, own_scores)
    if loss is None and any(map(_is_regressor, models)):
        options = replace(options, given_loss=Squared())

    def certified(place: int) -> Certificate:
        model, own_scores = models[place], scores[place]
        if isinstance(model, str):
            task, features = _of_column(model, own_scores, X, y, further, options)
        else:
            task, features = _of_model(model, X, y, further, options)
        if getattr(task.outcome, "link", "identity") != "identity":
            raise ValueError(f"{loss!r} would bound the mean absolute error: pass loss=Absolute().")
        certificate = _issue(task, features, further, delta, len(models), anytime)
        return replace(certificate, chosen=place) if is_list else certificate

    # Each has its share of δ, so all hold together, and any rule may choose among them.
    return min(map(certified, range(len(models))), key=lambda one: (not one.reached, one.bound))


def _require_model(model: Any, scores: Any) -> None:
    if isinstance(model, str):
        return
    if isinstance(model, type) or not callable(getattr(model, "predict", model)):
        given = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise ValueError(
            "certify_fitted needs a fitted model or a function, or the name of the column of X "
            f"that holds the predictions, but got {given}. {answers.AS_A_COLUMN}"
        )
    if scores is not None:
        raise ValueError("scores= goes with a column of predictions. A model gives its own.")


def _of_column(
    name: str, scores: Any, X: Any, y: Any, further: Sequence[Claim], options: Options
) -> tuple[Task, OwnScores]:
    if options.loss.within:
        raise ValueError("A column of predictions is judged by its errors. Drop within=.")
    if not all(map(names_its_column, further)):
        raise ValueError("Beside a column of predictions, ErrorBy needs its column's name.")
    with notices.keeping_caveats(caveats_of(X)) as caveats:
        table = answers.read(X, name, scores, options.loss.regression)
    check_paired(X, y)
    check_paired(X, options.groups, "groups")
    is_namesake = getattr(y, "name", None) == name
    if is_namesake and np.array_equal(np.asarray(y, str), np.asarray(table.typed[name], str)):
        raise ValueError(f"The column {name!r} is y itself. Name that of the predictions.")
    task = _task(replace(table, caveats=tuple(caveats)), y, options, inputs=False)
    with notices.keeping_caveats(task.caveats) as caveats:
        features = answers.Answers.of(name, scores, task.encoding, task.whole)
        if rows := answers.context(task.whole, name, getattr(y, "name", None)):
            dependence.examine(rows, options.strict, is_partial=True)
    return replace(task, caveats=tuple(caveats)), features


def _of_model(
    model: Any, X: Any, y: Any, further: Sequence[Claim], options: Options
) -> tuple[Task, OwnScores]:
    loss, name = options.loss, getattr(model, "__name__", type(model).__name__)
    if loss.within and not loss.regression:
        raise ValueError(
            "A fitted classifier's scores have no fixed scale for your loss to read. Drop within=."
        )
    withheld = {column for claim in further for column in claim.withheld}
    if read := sorted(withheld.intersection(getattr(model, "feature_names_in_", ()))):
        raise ValueError(f"{name} was fitted to {notices.listing(read)}. Drop as_input=False.")
    table = model_inputs(X, y, options.groups, further)
    # A claim may count the columns, which must then stay in their places.
    if len(table) and all(map(names_its_column, further)):
        table = table.narrowed(outputs.columns_read(model, table))
    task = _task(table, y, options, classes=() if loss.regression else _classes(model, y))
    with notices.keeping_caveats(task.caveats) as caveats:
        memories.examine(model, outputs.its_columns(model, table.source), name, options.strict)
    features = FittedMap.around(model, name, task.encoding, task.whole)
    return replace(task, caveats=tuple(caveats)), features


def _task(table: Table, y: Any, options: Options, **more: Any) -> Task:
    return prepare(
        table, y, options.loss, lambda *_: (0, False), standardize=False, raw=True,
        seed=options.seed, prior_rows="auto", groups=options.groups, strict=options.strict, **more,
    )  # fmt: skip


def _issue(
    task: Task,
    features: OwnScores,
    further: Sequence[Claim],
    delta: float,
    candidates: int,
    anytime: bool,
) -> Certificate:
    require_proofs(further, task, has_floor(task))
    # A range from prior rows changes with the split, so each size then pays for itself.
    size = task.whole.units if anytime and len(task.prior) else None
    share = main_share(delta / candidates, further, size)
    statement = task.statement(share, None, task.whole.groups is None)
    if anytime and size is None:
        statement = statement.at_every_size()
    has_threshold = has_floor(task) or any(isinstance(claim, Coverage) for claim in further)
    if has_threshold or AUC() in further:
        features.require_scores()
    if has_threshold:
        features = _for_thresholds(features, task, statement)
    identity = np.eye(features.size) if features.size > 1 else np.ones(1)
    settings = {"study": "certify_fitted", "delta": delta, "loss": repr(task.loss)}
    settings |= {"model": features.title}
    return issue(
        task, Run.none(identity), features, statement, further, settings, chosen=features.name,
        predictor="single", held_out=True, anytime=anytime, candidates=candidates,
    )  # fmt: skip


def _for_thresholds(features: OwnScores, problem: Task, statement: Statement) -> OwnScores:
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
