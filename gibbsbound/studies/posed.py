"""The study of a `Problem`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound import limits, notices
from gibbsbound.arrays import Array, digest
from gibbsbound.bounds.statements import Statement
from gibbsbound.engine import courses
from gibbsbound.engine.annealing import Plan, Pool
from gibbsbound.engine.bridges import Bridge, Reference
from gibbsbound.engine.checkpoint import open_at
from gibbsbound.engine.lanes import in_support
from gibbsbound.engine.pilot import Pilot
from gibbsbound.engine.runner import Runner
from gibbsbound.engine.scouting import scout
from gibbsbound.engine.survey import Score, Survey
from gibbsbound.engine.target import Tally
from gibbsbound.problems import calls, priors, probing
from gibbsbound.problems.parameters import Given, Parameters
from gibbsbound.problems.problem import Problem
from gibbsbound.problems.records import AsGiven, Records
from gibbsbound.problems.target import ProblemField, ProblemTarget
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies.fitting import Candidate
from gibbsbound.studies.options import Options
from gibbsbound.studies.ordering import Ordering
from gibbsbound.studies.study import THOROUGH, Scouted, Study
from gibbsbound.studies.task import Task, settle_seed
from gibbsbound.tables import dependence, labels
from gibbsbound.tables.outcomes import Incurred
from gibbsbound.tables.rows import PriorRows, Rows

PRIOR_DRAWS = 500
THREADED_CALL = 2e4  # with less work in a call, threads would only wait for Python's lock
FROZEN_ROW_BETA = 50.0  # over the range of a loss that is flat, beyond which nothing changes
MOST_TRIES = 10_000
MOST_CHECKED, CHECKED_LOSSES = 256, 10**7  # particles, whose losses must each read one row


@dataclass(frozen=True, eq=False)
class Only(Candidate):
    """A problem's one class. Its prior is the target's, and a result keeps only draws from it."""

    @property
    def law(self) -> Any:
        return None


@dataclass(frozen=True, eq=False, kw_only=True)
class ProblemStudy(Study):
    """A study whose `target` is a user's loss, with some `probes`: points inside its support."""

    target: ProblemTarget
    probes: Array

    @property
    def forecast(self) -> None:
        return None

    def explore(
        self, index: int, goal: float | Score, *, statement: Statement | None = None,
        thoroughness: float = THOROUGH, **options: Any,
    ) -> Scouted:  # fmt: skip
        task, target = self.problem, self.target
        everyone = Ordering(task, task.rows.indices)
        field = ProblemField(target, everyone.assessor(statement, 0.0) if statement else None)
        risks = target.totals(self.probes) / task.m
        field.unit = float(np.ptp(np.quantile(risks, [0.25, 0.75]))) or 1.0
        field.least_beta, field.frozen_beta = 2 * task.m**0.5 / task.outcome.scale, 1e250
        if callable(goal):
            row_beta = FROZEN_ROW_BETA * (1 if target.is_flat else 1e3) / task.outcome.scale
            field.frozen_beta = task.m * row_beta

        def fly() -> tuple[Survey, Array | None, Array]:
            rng = stream(task.seed, Purpose.PILOT if self.proves else Purpose.WARM_UP, index)
            pilot = Pilot(field, field.population_size(self.effort), rng, self.runner)
            survey = scout(pilot, goal, np.array(self.starts), self.effort * thoroughness)
            return survey, field.target.axes, target.tally.figures.copy()

        signature = np.append(risks, target.transport(self.probes))
        survey, axes, target.tally.figures[:] = self.runner.remember(
            fly, signature.copy, "the problem's loss or its prior"
        )
        settled: Any = field.settle(axes)
        return Scouted(index, survey, settled, settled, None, float(survey.betas[-1]))

    def anneal(self, scouted: Scouted, plan: Plan, purpose: Purpose, *indices: int) -> Pool:
        if (tries := round(min(np.exp(-scouted.survey.log_z[0]), MOST_TRIES))) > 1:
            # Most draws break a constraint. So each particle is one of a fixed number, and has
            # their mean weight, in which those outside still count.
            prior = Reference.prior(self.target.size)
            bridge = Bridge(prior, 0.0, plan.proposals.at(slice(1)), 1, tries=2 * tries)
            starts = (replace(start, bridge=start.bridge or bridge) for start in plan.starts)
            plan = replace(plan, starts=tuple(starts))
        pool = self.run(scouted, plan, purpose, *indices)
        inside = np.isfinite(scouted.target.totals(pool.particles)) & (pool.log_weights > -np.inf)
        if not inside.any():
            raise ValueError(
                "Nothing is certified or estimated: every particle began where the loss is "
                "infinite. Narrow the prior, or build the constraint into it with a UnitCube."
            )
        # A particle outside has no mass, and no loss to measure. Another stands in its place.
        places = np.where(inside, np.arange(len(inside)), np.flatnonzero(inside)[-1])
        points = scouted.frame.coefficients(pool.particles[places], self.references(scouted))
        if within := self.problem.loss.within:
            most = np.clip(CHECKED_LOSSES // len(self.target.records), 8, MOST_CHECKED)
            probing.require_own_rows(self.target, points[:: -(-len(points) // most)], within)
        log_weights = np.where(inside, pool.log_weights, -np.inf)
        return replace(pool, particles=points, risks=pool.risks[places], log_weights=log_weights)

    def require_exchangeable(self) -> None:
        refusal = self.problem.encoding.refusal  # type: ignore[attr-defined]
        if refusal := refusal or probing.placement(self.target, self.probes):
            raise notices.Meaningless(
                f"The rows cannot be resampled, since {refusal}. Pass them as data=, with a loss "
                "that reads each on its own."
            )

    def shared(self) -> dict[str, Any]:
        return self.problem.shared(self.settings) | {"prior_read_labels": False}

    def finished(self, result: Any) -> Any:
        return replace(result, calls=self.target.tally.calls)


@contextmanager
def start(
    problem: Problem, options: Options, kept_vectors: float, proves: bool, bounded: bool,
    settings: dict[str, Any],
) -> Iterator[Study]:  # fmt: skip
    """Try the user's functions, and hold the threads meanwhile."""
    checkpoint = None if options.checkpoint is None else open_at(options.checkpoint)
    seed = settle_seed(checkpoint.seed if checkpoint and options.seed is None else options.seed)
    layout, starts = priors.layout_of(problem.prior), options.start_points
    cure = "Ask for fewer draws or particles."
    limits.check_memory(32 * kept_vectors * layout.size, f"{kept_vectors:,} draws", cure)
    if any(w.shape != (layout.size,) for w in starts):
        raise ValueError(f"Each of the starts must be one flat vector of {layout.size} parameters.")
    target, rows, probes, coupling = _probed(problem, layout, options.groups)
    with notices.keeping_caveats() as caveats:
        if problem.within and bounded:
            _require_a_bound(target, rows, probes, coupling, problem.within, options.strict)
    task = _task(problem, rows, coupling, options.loss, seed, tuple(caveats))
    settings = {"model": repr(problem), "effort": float(options.effort), **settings}
    settings |= {} if problem.within else {"within": None}
    draws = target.transport(np.random.default_rng(0).standard_normal((PRIOR_DRAWS, layout.size)))
    if checkpoint:
        checkpoint.claim(data=task.fingerprint(), seed=seed, starts=digest(*starts), **settings)
    features = Parameters(
        calls.name_of(problem.loss), layout, problem.vectorized, target.records.fingerprint(),
        draws, losses=target.losses, records=target.records, tally=target.tally,
    )  # fmt: skip

    def gauge() -> tuple[int, int]:
        return target.tally.calls, round(options.effort * courses.usual_calls(target))

    # A function in Python is never called from two threads, which SciPy's solvers cannot bear.
    alone = target.needs_python or target.call_cost < THREADED_CALL
    threads = 1 if alone else options.threads
    nothing: Any = None  # the target has the prior, and there is no class to fit
    with Runner(threads, options.executor, options.progress, checkpoint, gauge) as runner:
        yield ProblemStudy(
            task, [Only(repr(problem), 0.0, features, nothing)], float(options.effort), proves,
            runner, settings, nothing, kept_vectors, starts, target=target, probes=probes,
        )  # fmt: skip


def _probed(
    problem: Problem, layout: priors.Layout, groups: Any
) -> tuple[ProblemTarget, Rows, Array, str]:
    """Return the target, its rows, some z inside its support, and why rows are coupled, if so."""
    transport, tally = priors.transport_of(problem.prior, problem.vectorized), Tally()
    caller = calls.caller_of(problem.loss, "loss", problem.vectorized)
    losses, records = probing.first_losses(
        caller, layout, transport, Records.of(problem.data), tally
    )
    if losses.is_one_number and groups is not None:
        raise ValueError("groups= needs a loss for each row, but this loss is one number.")
    size = len(records)
    numbers = None if groups is None else labels.group_numbers(groups, size)
    rows = Rows(records, np.arange(size), np.zeros(size), (), numbers)  # type: ignore[arg-type]
    target = ProblemTarget(transport, losses, records, rows.weights()).counting(tally)
    probes = in_support(target, probing.POINTS, np.random.default_rng(0))[0]
    values = probing.require_a_function(target, probes)
    # With groups of several sizes, the mean whose gradient the user gives is not the one sampled.
    if problem.gradient and not np.ptp(rows.weights()):
        gradient = calls.caller_of(problem.gradient, "gradient", problem.vectorized)
        if probing.gradient_fits(target, gradient, probes):
            target = ProblemTarget(transport, losses, records, rows.weights(), gradient)
    target.tally = tally
    target.is_flat = probing.is_flat(target, probes, values)
    return target, rows, probes, probing.coupling(target, probes, values)


def _require_a_bound(
    target: ProblemTarget, rows: Rows, probes: Array, coupling: str, within: tuple[float, float],
    strict: bool,
) -> None:  # fmt: skip
    """Refuse a loss that is no mean over independent rows."""
    if coupling:
        raise ValueError(
            f"No bound holds, since {coupling}. A bound is on a mean over independent rows. Drop "
            "within= to sample this problem without one."
        )
    probing.require_own_rows(target, target.transport(probes), within)
    numbers = target.records.numbers()
    if rows.groups is not None:
        numbers = numbers[np.sort(np.unique(rows.groups, return_index=True)[1])]
    if numbers.size and np.isfinite(numbers[:, -1]).all():
        inputs = numbers[:, :-1] if numbers.shape[1] > 1 else numbers
        dependence.examine_any(inputs, numbers[:, -1], (), strict)


def _task(
    problem: Problem, rows: Rows, coupling: str, loss: Any, seed: int, caveats: tuple[str, ...]
) -> Task:
    """Return the task of all the rows. The prior is the user's own, so it takes none of them."""
    assert isinstance(loss, Given)
    arrays = len(problem.data) if isinstance(problem.data, tuple) else None
    encoding: Any = AsGiven(arrays, coupling)
    none = rows.indices[:0]
    prior = PriorRows(rows.table, none, none, (), None, encoding, rows.units, 0.0, seed, 1)
    outcome = Incurred(*problem.within or (-np.inf, np.inf), loss, None)
    return Task(rows, rows, prior, none, encoding, outcome, loss, seed, caveats)
