"""From a user's arguments to a `Study`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from gibbsbound import blas, inspection, notices
from gibbsbound.arrays import digest
from gibbsbound.engine.checkpoint import open_at
from gibbsbound.engine.runner import Runner
from gibbsbound.losses.base import Loss
from gibbsbound.losses.classification import ZeroOne
from gibbsbound.models.mixtures import Mixture, Model, as_mixture
from gibbsbound.problems.calls import name_of
from gibbsbound.problems.parameters import Given
from gibbsbound.problems.problem import Problem
from gibbsbound.studies import posed
from gibbsbound.studies.options import Options
from gibbsbound.studies.study import Study
from gibbsbound.studies.task import Task, prepare
from gibbsbound.tables.dependence import memories


def loss_of(X: Any, loss: Loss | None) -> Loss | None:
    """Return the loss of a study: a problem's own, or else the one that was given."""
    if not isinstance(X, Problem):
        return loss
    if loss is not None:
        raise ValueError("A Problem has its own loss, so leave out loss=.")
    return Given(name_of(X.loss), X.within)


@contextmanager
def start(
    X: Any,
    y: Any,
    model: Model | None,
    options: Options,
    kept_vectors: float,
    *,
    proves: bool = False,
    bounded: bool = True,
    **settings: Any,
) -> Iterator[Study]:
    """Check everything that can be checked before sampling, and hold the threads meanwhile."""
    if isinstance(X, Problem):
        if not (y is None and model is None and options.prior_rows in ("auto", 0)):
            raise ValueError(
                "A Problem has its own data and prior. Pass it alone, without y, a model or "
                "prior_rows."
            )
        with posed.start(X, options, kept_vectors, proves, bounded, settings) as study:
            yield study
        return
    mixture, loss = as_mixture(model), options.loss
    checkpoint = None if options.checkpoint is None else open_at(options.checkpoint)
    problem = prepare(
        X, y, loss, mixture.rows_needed, standardize=mixture.standardize, raw=mixture.raw,
        seed=checkpoint.seed if checkpoint and options.seed is None else options.seed,
        prior_rows=options.prior_rows, groups=options.groups, delta=settings.get("delta", 0.05),
        threads=options.threads, proves=proves, strict=options.strict, bounded=bounded,
    )  # fmt: skip
    settings = {"model": mixture.describe(), "effort": float(options.effort), **settings}
    settings |= {} if loss == ZeroOne() else {"loss": repr(loss)}
    starts = options.start_points
    if checkpoint:
        checkpoint.claim(
            data=problem.fingerprint(), seed=problem.seed, prior_rows=len(problem.prior_indices),
            weights=list(mixture.weights), starts=digest(*starts), **settings,
        )  # fmt: skip

    with notices.keeping_caveats(problem.caveats) as caveats:
        _examine_frozen(mixture, problem, options.strict)
    runner = Runner(options.threads, options.executor, options.progress, checkpoint)
    with blas.one_thread(), runner:
        effort = float(options.effort)
        study = Study(problem, [], effort, proves, runner, settings, mixture, kept_vectors, starts)
        yield study.fitted_to(replace(problem, caveats=tuple(caveats)))


def _examine_frozen(mixture: Mixture, problem: Task, strict: bool) -> None:
    """Look for the bound's rows in whatever was fitted beforehand, and will stay so."""
    for member in mixture.classes:
        copies = [inspection.fresh_copy(estimator, 0) for estimator in member.estimators_given()]
        if names := inspection.learnt_parts(frozen := [*copies, member.prior]):
            X = problem.encoding.raw(problem.rows.table, problem.rows.indices)
            memories.examine(frozen, X, f"The frozen {names[-1]}", strict)
