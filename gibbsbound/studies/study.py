"""The set-up that every sampling study shares, and its pilots."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.bounds.statements import Forecast, Statement
from gibbsbound.engine import annealing
from gibbsbound.engine.annealing import Plan, Pool
from gibbsbound.engine.pilot import Pilot
from gibbsbound.engine.runner import Runner
from gibbsbound.engine.scouting import scout
from gibbsbound.engine.subsets import CoarsePilot
from gibbsbound.engine.survey import Score, Survey
from gibbsbound.engine.target import Target
from gibbsbound.features import FeatureMap
from gibbsbound.kernels.choosing import choose, space_of
from gibbsbound.kernels.explorer import Frame
from gibbsbound.kernels.space import Layout
from gibbsbound.models.mixtures import Mixture
from gibbsbound.priors import base as priors
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies import fitting, ordering
from gibbsbound.studies.task import Task
from gibbsbound.tables import split

LARGE_CELLS = 1e6  # rows × coefficients, from which a study that proves reads subsets
MOST_READ_ROWS = 4_000_000  # about the most that it then reads of a long table
PATH_OVERSHOOT = 1.5  # how far past the foretold best β a certified path goes
THOROUGH = 8  # a sweep or a certificate takes about so many times as long as one posterior
Finished = TypeVar("Finished")
TASKS = {Purpose.SEARCH: "searching", Purpose.JUNCTION: "weighing"}


@dataclass(frozen=True, eq=False)
class Scouted:
    """One class as a pilot left it, with the β that it chose and the `score` there."""

    index: int  # among the study's candidates
    survey: Survey
    target: Target
    frame: Frame
    costs: tuple[float, ...] | None  # the classes' weights, if not the loss's own
    beta: float
    score: float = 0.0
    is_second: bool = False  # whether chains have already sent the pilot back once
    terms: Array | None = None  # each row's place among the target's terms, if not its own


@dataclass(frozen=True, eq=False)
class Study:
    """A problem, its classes with their priors, and the means to sample them.

    A study that `proves` may anneal on subsets, since its energies need not mean anything.
    """

    problem: Task
    candidates: list[fitting.Candidate]
    effort: float
    proves: bool
    runner: Runner
    settings: dict[str, Any]
    mixture: Mixture
    kept_vectors: float  # of coefficients, for which there must be room
    starts: tuple[Array, ...] = ()  # coefficients that the user knows to be good

    def on_all_rows(self) -> "Study":
        """Return the study with no rows set aside, unless its prior needs their labels."""
        if not len(self.problem.prior_indices) or self.reads_labels:
            return self
        return self.fitted_to(self.problem.undivided())

    def fitted_to(self, problem: Task) -> "Study":
        """Return the study of a problem, with its features and priors fitted."""

        def checked(features: FeatureMap) -> FeatureMap:
            table = problem.whole.table
            features = features.checked(problem.encoding, problem.whole)
            # A learned prior's covariance is as large as that many more vectors.
            learned = features.scorer.is_linear and len(problem.prior) > split.rows_for_scaling(
                len(table)
            )
            read_rows = MOST_READ_ROWS if self.proves else None
            problem.check_memory(features, self.kept_vectors + learned * features.size, read_rows)
            if len(self.mixture.classes) > 1 and getattr(features, "degree", 1) > 1:
                # Otherwise an overflow would show only after the lower degrees had been sampled.
                for _ in problem.design(features).blocks(table, problem.rows.indices):
                    pass
            return features

        with notices.keeping_caveats(problem.caveats) as caveats:
            candidates = fitting.candidates(
                self.mixture, problem.prior, problem.loss, checked, self.runner.remember
            )
        return replace(
            self, problem=replace(problem, caveats=tuple(caveats)), candidates=candidates
        )

    @cached_property
    def reads_labels(self) -> bool:
        """Whether the features or the prior were fitted to the labels of some rows."""
        rows, loss = self.problem.prior, self.problem.loss
        return bool(len(self.problem.prior_indices)) and any(
            priors.reads_labels(member.prior, rows, candidate.features, loss)
            or member.reads_labels(rows, candidate.features)
            for member, candidate in zip(self.mixture.classes, self.candidates, strict=False)
        )

    @property
    def forecast(self) -> Forecast | None:
        """What the prior rows expect, if they chose the class."""
        return self.candidates[0].prior.forecast if len(self.candidates) == 1 else None

    def statement(self, delta: float, held_out: bool = False) -> Statement:
        """Return what a certificate of the error would state."""
        return self.problem.statement(delta, self.forecast, held_out)

    def explore(
        self,
        index: int,
        goal: float | Score,
        *,
        statement: Statement | None = None,
        costs: tuple[float, ...] | None = None,
        caution: float = 0.0,
        overshoot: float = 1.0,
        thoroughness: float = THOROUGH,
    ) -> Scouted:
        """Run the pilot on one class, to a β or past the least of a score.

        It records the statistics of a `statement`, raised by `caution` standard deviations. On
        subsets it stops at `overshoot` times the best β. `thoroughness` multiplies the least
        work of its search.
        """
        problem, candidate, rows = self.problem, self.candidates[index], self._distinct_rows
        cells = len(rows.order) * candidate.prior.mean.size
        if not (whole := not self.proves or cells <= LARGE_CELLS):
            rows = ordering.shuffled(problem)
        assess = None
        if statement and (statement.by_class or not problem.loss.is_error):
            assess = rows.assessor(statement, caution)
        explorer = choose(rows.sample(candidate.features, costs), candidate.prior, screens=whole)
        space = self.runner.call(lambda: space_of(explorer, whole, assess), cells)

        # Only a user's own code, or a network, can hide a mode at the point of a needle.
        is_tame = problem.loss.counts or (
            problem.loss.convex and candidate.features.scorer.is_linear
        )
        search, starts = self.effort * (1 if is_tame else thoroughness), self._starts_of(candidate)

        def fly() -> tuple[Survey, Layout]:
            kind = Pilot if whole else CoarsePilot
            rng = stream(problem.seed, Purpose.PILOT if self.proves else Purpose.WARM_UP, index)
            pilot = kind(space, kind.population_size(space, self.effort), rng, self.runner)
            if isinstance(pilot, CoarsePilot) and problem.loss.is_error:
                pilot.stop_at = overshoot
            return scout(pilot, goal, starts, search), space.layout()

        subject = f"the features, the prior or {problem.loss!r}"
        survey, layout = self.runner.remember(fly, space.signature, subject)
        target, frame = self.runner.call(lambda: space.settled(layout), cells)
        terms = rows.terms(layout[2]) if whole else None
        return Scouted(index, survey, target, frame, costs, float(survey.betas[-1]), terms=terms)

    def scout(self, score: Score, beta: float | None = None, **options: Any) -> Scouted:
        """Return the class, and the β unless it is given, with the least score."""

        def best_of(index: int) -> Scouted:
            def charged(statistics: Array, kl: float) -> float:
                return score(statistics, kl - self.candidates[index].log_weight)

            scouted = self.explore(index, charged if beta is None else beta, **options)
            survey = scouted.survey
            scores = survey.scores(charged)
            stage = scores.argmin() if beta is None and not survey.foretold else -1
            return replace(scouted, beta=float(survey.betas[stage]), score=scores[stage])

        return min(map(best_of, range(len(self.candidates))), key=lambda scouted: scouted.score)

    def references(self, scouted: Scouted) -> np.random.Generator:
        """Return the stream for fitting references, which is a pilot's and no run's."""
        return stream(self.problem.seed, Purpose.REFERENCES, scouted.index, self.proves)

    def run(self, scouted: Scouted, plan: Plan, purpose: Purpose, *indices: int) -> Pool:
        """Carry out a plan. The runs get that, fresh streams and the rows, and nothing else."""
        runs = annealing.runs(plan, scouted.target, self.problem.seed, purpose, *indices)
        task = TASKS.get(purpose, "certifying")
        self.runner.finish(runs, scouted.target, f"{task} {self.candidates[scouted.index].name}")
        return Pool.of(runs)

    def anneal(self, scouted: Scouted, plan: Plan, purpose: Purpose, *indices: int) -> Pool:
        """Do the same, and return the particles as coefficients."""
        pool = self.run(scouted, plan, purpose, *indices)
        rng = stream(self.problem.seed, Purpose.COEFFICIENTS, *indices)
        return replace(pool, particles=scouted.frame.coefficients(pool.particles, rng))

    def shared(self) -> dict[str, Any]:
        """Return the fields that every result has, with those that a result of draws reads."""
        of_draws = {"prior_read_labels": self.reads_labels, "order": self._order}
        return self.problem.shared(self.settings) | of_draws

    def finished(self, result: Finished) -> Finished:
        """Return the study's result, with whatever could be known only at its end."""
        return result

    def require_exchangeable(self) -> None:
        """Refuse a loss that could not be read on a resample of the rows."""

    def with_fitting_starts(self) -> "Study":
        """Return the study without starts that were meant for another encoding of the table."""
        shapes = [each.prior.mean.shape for each in self.candidates]
        return replace(self, starts=tuple(w for w in self.starts if w.shape in shapes))

    def _starts_of(self, candidate: fitting.Candidate) -> Array:
        """Return the starts that have the shape of a class's coefficients."""
        shapes = [each.prior.mean.shape for each in self.candidates]
        for start in self.starts:
            if start.shape not in shapes:
                raise ValueError(
                    f"One of the starts has the shape {start.shape}, but this model's coefficients "
                    f"have {' or '.join(map(str, dict.fromkeys(shapes)))}. Give a list of them, "
                    "each like one of a posterior's draws, with any intercept first."
                )
        return np.array([w for w in self.starts if w.shape == candidate.prior.mean.shape])

    @cached_property
    def _order(self) -> Array:
        return self.problem.whole.order()

    @cached_property
    def _distinct_rows(self) -> ordering.Ordering:
        return ordering.distinct(self.problem)
