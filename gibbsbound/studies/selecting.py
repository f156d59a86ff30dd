"""`mdl` and `srm`: choosing one classifier by its errors and its complexity."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gibbsbound import arguments, notices
from gibbsbound.arrays import Array
from gibbsbound.bounds import classical
from gibbsbound.models.classes import Linear, Mixture, Model, Polynomial
from gibbsbound.models.countable import CountableClass
from gibbsbound.results import printing
from gibbsbound.results.predictors import Ensemble, Single
from gibbsbound.results.selection import Rule, Selection
from gibbsbound.samplers import annealing, pilot, schedules
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies import enumeration
from gibbsbound.studies.study import Options, Study, start

SEARCH_EFFORT = 0.25  # finding a good classifier takes less than weighing all of them


def mdl(
    X: Any,
    y: Any,
    model: CountableClass,
    *,
    delta: float = 0.05,
    budget: int | None = None,
    seed: int | None = None,
    prior_rows: int | str = "auto",
) -> Selection:
    """Find the hypothesis with the shortest description among those that make no error.

    Parameters
    ----------
    X, y
        As for `sweep`. A `Countable` class's functions are given X as it is.
    model : Countable or Rules
        The class to search, shortest description first.
    delta : float
        The probability with which the bound may fail.
    budget : int, optional
        The most hypotheses to try: by default 100,000 functions or 3,000,000 rules.
    seed, prior_rows
        As for `sweep`. They pick the rows that `Rules` takes its thresholds from.

    Returns
    -------
    Selection

    Raises
    ------
    ValueError
        If no hypothesis within the budget is consistent with the rows.
    """
    if not isinstance(model, CountableClass):
        raise ValueError(
            f"mdl needs a Countable or Rules class, not {model!r}; try srm or certify."
        )
    selection = _search(X, y, model, "mdl", delta, budget, None, seed, prior_rows)
    if selection.empirical_risk:
        raise ValueError(
            f"No consistent hypothesis is among the {selection.searched:,} tried: the best errs on "
            f"{selection.empirical_risk:.1%} of the rows. Use srm, which allows errors"
            f"{'' if selection.complete else ', or raise the budget'}."
        )
    return selection


def srm(
    X: Any,
    y: Any,
    classes: Iterable[Linear | Polynomial] | Model | CountableClass,
    *,
    delta: float = 0.05,
    validation: tuple[Any, Any] | None = None,
    budget: int | None = None,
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
    X, y
        As for `sweep`.
    classes : list of Linear or Polynomial, Mixture, Countable or Rules
        A list is weighted 1/2, 1/4, ...
    delta : float
        The probability with which any of the bounds may fail.
    validation : (X, y), optional
        Other rows, on which to pick λ along the path of risk + λ·complexity.
    budget : int, optional
        As for `mdl`. A search that reaches it warns, and returns its best so far.
    seed, effort, prior_rows, n_jobs, executor, progress
        As for `sweep`.

    Returns
    -------
    Selection
    """
    options = Options(seed, effort, prior_rows, n_jobs, executor, progress)
    if validation is not None and not (isinstance(validation, tuple) and len(validation) == 2):
        raise ValueError("validation must be a pair (X, y) of rows that are not in the sample.")
    if isinstance(classes, CountableClass):
        options.refuse_unless_sampled(classes)
        selection = _search(X, y, classes, "srm", delta, budget, validation, seed, prior_rows)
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
    with start(X, y, model, options, schedules.PARTICLES, study="srm", delta=delta) as study:
        if validation is not None:
            study.problem.check_test_set(*validation)
        found = [_minimiser(study, index, delta) for index in range(len(study.candidates))]
    singles, risks = zip(*found, strict=True)
    return Selection(
        **study.shared(),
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
    beta = min(pilot.FROZEN_COST / 2 * problem.m, arguments.LARGEST_BETA)
    survey = study.survey(index, beta)
    plan = schedules.plan(survey, beta, SEARCH_EFFORT * study.effort, 32)
    runs = annealing.runs(plan, problem.seed, Purpose.SEARCH, index)
    study.runner.finish(runs, survey.target, f"searching {candidate.name}")
    pool = annealing.pool(runs)
    rng = stream(problem.seed, Purpose.COEFFICIENTS, index)
    best = survey.frame.coefficients(pool.positions[[pool.errors.argmin()]], rng)
    ensemble = Ensemble(problem.design(candidate.features), best, np.ones(1))
    risk = float(ensemble.risks(problem.table, problem.signs, problem.bound_indices)[0])
    share = delta * math.exp(candidate.log_weight)
    bound = classical.vc(risk, problem.m, share, dimension=candidate.features.size)
    digits = printing.digits_needed(ensemble.design, best[0], problem.table)
    return Single(ensemble, problem.classes, bound, digits), risk


def _search(
    X: Any,
    y: Any,
    model: CountableClass,
    study: str,
    delta: float,
    budget: int | None,
    validation: tuple[Any, Any] | None,
    seed: int | None,
    prior_rows: int | str,
) -> Selection:
    delta = arguments.fraction("delta", delta)
    budget = arguments.count("budget", model.budget if budget is None else budget)
    found, shared = enumeration.entries(
        X, y, model, seed, prior_rows, study=study, delta=delta, budget=budget
    )
    m, classes = shared["m"], shared["classes"]
    records, winner, searched, complete = enumeration.search(found, m, budget, study == "srm")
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
