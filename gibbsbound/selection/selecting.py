"""`mdl` and `srm`: choosing one classifier by its errors and its complexity."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gibbsbound import arguments, notices
from gibbsbound.arrays import Array
from gibbsbound.bounds import classical
from gibbsbound.certificates import printing
from gibbsbound.certificates.predictors import Single
from gibbsbound.engine import plans, starts as starting
from gibbsbound.models.base import HypothesisClass
from gibbsbound.models.countable import CountableClass
from gibbsbound.models.mixtures import Mixture, Model
from gibbsbound.selection import enumeration
from gibbsbound.selection.selection import Rule, Selection
from gibbsbound.streams import Purpose
from gibbsbound.studies.options import Options, documented
from gibbsbound.studies.starting import start
from gibbsbound.studies.study import Study
from gibbsbound.tables import labels

SEARCH_EFFORT = 0.25  # finding a good classifier takes less than weighing all of them


@documented
def mdl(
    X: Any,
    y: Any,
    model: CountableClass,
    *,
    delta: float = 0.05,
    budget: int | None = None,
    groups: Any = None,
    strict: bool = True,
    seed: int | None = None,
    prior_rows: int | str = "auto",
) -> Selection:
    """Find the hypothesis with the shortest description among those that make no error.

    Parameters
    ----------
    X, y : array_like or DataFrame
        Rows, and their labels of two classes. A `Countable` class's functions get X as it is.
    model : Countable or Rules
        The class to search, shortest description first.
    delta : float
        The probability with which the bound may fail.
    budget : int, optional
        The most hypotheses to try: by default 100,000 functions or 3,000,000 rules.
    groups : array_like, optional
        Each row's group, where rows are not independent. One random row of each is used.
    {strict}
    seed : int, optional
        Repeats the choice of those rows, of the prior rows, and of any sampling.
    prior_rows : int or "auto"
        How many rows the encoding, and the thresholds of `Rules`, are taken from.

    Returns
    -------
    Selection

    Raises
    ------
    ValueError
        If no hypothesis within the budget is consistent with the rows.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> multiples = gb.Countable({f"by {k}": lambda n, k=k: n % k == 0 for k in range(2, 10)})
    >>> gb.mdl(list(range(100)), [n % 7 == 0 for n in range(100)], multiples).chosen
    'by 7'
    """
    if not isinstance(model, CountableClass):
        raise ValueError(
            f"mdl needs a Countable or Rules class, not {model!r}; try srm or certify."
        )
    options = Options(seed, 1.0, prior_rows, None, None, None, groups=groups, strict=strict)
    selection = _search(X, y, model, "mdl", delta, budget, None, options)
    if selection.empirical_risk:
        raise ValueError(
            f"No consistent hypothesis is among the {selection.searched:,} tried: the best errs on "
            f"{selection.empirical_risk:.1%} of the rows. Use srm, which allows errors"
            f"{'' if selection.complete else ', or raise the budget'}."
        )
    return selection


@documented
def srm(
    X: Any,
    y: Any,
    classes: Iterable[HypothesisClass] | Model | CountableClass,
    *,
    delta: float = 0.05,
    validation: tuple[Any, Any] | None = None,
    budget: int | None = None,
    groups: Any = None,
    strict: bool = True,
    starts: Any = None,
    seed: int | None = None,
    effort: float = 1.0,
    prior_rows: int | str = "auto",
    n_jobs: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> Selection:
    """Choose a classifier by structural risk minimisation.

    Over real-valued classes, this anneals towards β = ∞ for an approximate minimiser of the 0-1
    loss in each, and takes the least VC bound, at confidence δ·weight. Over a countable class
    it minimises risk + √(−log p / 2m), and stops when no longer hypothesis can win.

    Parameters
    ----------
    X, y : array_like or DataFrame
        Rows, and their labels of two classes.
    classes : list of classes such as Polynomial, Mixture, Countable or Rules
        A list is weighted 1/2, 1/4, ...
    delta : float
        The probability with which any of the bounds may fail.
    validation : (X, y), optional
        Other rows, on which to pick λ along the path of risk + λ·complexity.
    budget : int, optional
        The most hypotheses of a countable class to try: by default 100,000 functions or 3,000,000
        rules. A search that reaches it warns, and returns its best so far.
    groups : array_like, optional
        Each row's group, where rows are not independent. One random row of each is used.
    {strict}
    starts : list of array_like, optional
        Coefficients that you know to be good. Each joins the search in the classes of its size.
    seed : int, optional
        Repeats the choice of those rows, of the prior rows, and of any sampling.
    prior_rows : int or "auto"
        How many rows the encoding, and the thresholds of `Rules`, are taken from.
    effort : float
        Multiplies the annealing.
    n_jobs, executor, progress
        The number of threads, where to run the annealing, and whether to show a bar.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.srm(X, y, [gb.Linear(), gb.Polynomial(4)], seed=0).chosen
    'Linear()'
    """
    options = Options(
        seed, effort, prior_rows, n_jobs, executor, progress, groups=groups, strict=strict,
        starts=starts,
    )  # fmt: skip
    arguments.rows("validation", validation, 2)
    if isinstance(classes, CountableClass):
        options.refuse_unless_sampled(classes)
        selection = _search(X, y, classes, "srm", delta, budget, validation, options)
        if not selection.complete:
            notices.warn(
                f"The search stopped at its budget of {selection.searched:,} hypotheses. The bound "
                "holds, but a longer hypothesis might do better: raise budget= to go on.",
                notices.ConvergenceWarning,
            )
        return selection

    delta = arguments.fraction("delta", delta)
    if budget is not None:
        raise ValueError("budget counts the hypotheses of a Countable or Rules class; use effort.")
    model = Mixture(classes) if isinstance(classes, Iterable) else classes
    X, y, seed = enumeration.one_from_each_group(X, y, groups, seed)
    options = replace(options, seed=seed, groups=None)
    with start(X, y, model, options, plans.PARTICLES, study="srm", delta=delta) as study:
        labels.require_two(study.problem.rows.classes, "The VC bound of srm")
        for candidate in study.candidates:
            candidate.features.require_linear("The VC bound of srm")
        study.problem.other_rows(validation, "validation")
        minimisers = [_minimiser(study, index, delta) for index in range(len(study.candidates))]
    singles, risks = zip(*minimisers, strict=True)
    shared: dict[str, Any] = study.shared() | {"grouped": groups is not None}
    return Selection(
        **shared,
        delta=delta,
        candidates=singles,
        names=tuple(candidate.name for candidate in study.candidates),
        complexities=np.array([candidate.features.size for candidate in study.candidates]),
        unit="features",
        risks=np.array(risks),
        validation_errors=_errors(singles, validation),
        index=int(np.argmin([single.bound for single in singles])),
        searched=len(singles),
        complete=True,
    )


def _minimiser(study: Study, index: int, delta: float) -> tuple[Single, float]:
    """Return the most accurate particle of a frozen population, and its empirical risk."""
    problem, candidate = study.problem, study.candidates[index]
    beta = min(problem.loss.beta_range(problem.m)[1] / 2, problem.loss.largest_beta)
    scouted = study.explore(index, beta)
    plan = plans.for_certificate(
        scouted.survey, scouted.target, beta, SEARCH_EFFORT * study.effort, 32
    )
    plan = starting.for_certificate(
        plan, scouted.survey, scouted.target, study.references(scouted), study.runner
    )
    pool = study.anneal(scouted, plan, Purpose.SEARCH, index)
    ensemble = problem.ensemble(candidate.features, pool.particles[[pool.risks.argmin()]])
    risk = float(ensemble.strict().errors(problem.rows)[0])
    share = delta * math.exp(candidate.log_weight)
    bound = classical.vc(risk, problem.m, share, dimension=candidate.features.size)
    digits = printing.digits_needed(ensemble, problem.whole.table)
    return Single(ensemble, bound, digits), risk


def _search(
    X: Any,
    y: Any,
    model: CountableClass,
    study: str,
    delta: float,
    budget: int | None,
    validation: tuple[Any, Any] | None,
    options: Options,
) -> Selection:
    delta = arguments.fraction("delta", delta)
    budget = arguments.count("budget", model.budget if budget is None else budget)
    listed, shared = enumeration.entries(
        X, y, model, options, study=study, delta=delta, budget=budget
    )
    m, classes = shared["m"], shared["outcome"].classes
    records, winner, searched, complete = enumeration.search(listed, m, budget, study == "srm")
    rules = tuple(enumeration.rule(record, m, delta, classes) for record in records)
    return Selection(
        **shared,
        delta=delta,
        candidates=rules,
        names=tuple(rule.hypothesis.describe(classes) for rule in rules),
        complexities=np.array([bits for bits, _, _ in records], float),
        unit="bits",
        risks=np.array([errors for _, errors, _ in records]) / m,
        validation_errors=_errors(rules, validation),
        index=winner,
        searched=searched,
        complete=complete,
    )


def _errors(candidates: Sequence[Rule | Single], rows: tuple[Any, Any] | None) -> Array | None:
    return None if rows is None else np.array([candidate.error(*rows) for candidate in candidates])
