"""The set-up that every sampling study shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.bounds.statements import Forecast, Statement
from gibbsbound.features.base import FeatureMap
from gibbsbound.losses.base import Terms
from gibbsbound.losses.classification import ZeroOne
from gibbsbound.models.classes import Model, as_mixture
from gibbsbound.results.ensemble import error_tally
from gibbsbound.samplers import pilot, schedules
from gibbsbound.samplers.checkpoint import Checkpoint
from gibbsbound.samplers.runner import Runner
from gibbsbound.samplers.space import Sample, Space
from gibbsbound.samplers.survey import Score, Survey
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies import fitting
from gibbsbound.studies.options import Options
from gibbsbound.studies.problem import Problem, prepare
from gibbsbound.tables import split

SUBSET_ROWS = 4_000_000  # about the most that a certificate reads of a long table
MERGED_ROWS = 1000  # on fewer, a step's fixed cost outweighs its rows
SAMPLED_CELLS = 2_000_000  # in which repeats are looked for
DISTINCT_SHARE = 0.7  # a weighted row costs about 1.4 plain ones


@dataclass(frozen=True, eq=False)
class Scouted:
    """The class and the β that a pilot liked best."""

    score: float
    index: int
    beta: float
    survey: Survey


@dataclass(frozen=True, eq=False)
class Study:
    """A problem, its classes with their priors, and the means to sample them.

    A study that `proves` may anneal on subsets, since only its last stage need mean anything.
    """

    problem: Problem
    candidates: list[fitting.Candidate]
    effort: float
    proves: bool
    runner: Runner
    settings: dict[str, Any]
    plain: bool = False  # no sketch, subsets or merged rows, as a checkpoint of format 1 needs

    @property
    def forecast(self) -> Forecast | None:
        """What the prior rows expect, if they chose the class."""
        return self.candidates[0].prior.forecast if len(self.candidates) == 1 else None

    def statement(self, delta: float, held_out: bool = False) -> Statement:
        """Return what a certificate of the error would state."""
        rows = self.problem.rows
        terms = Terms(
            m=self.problem.m, delta=delta, classes=rows.classes, class_counts=rows.class_counts,
            grouped=rows.groups is not None, forecast=self.forecast, held_out=held_out,
        )  # fmt: skip
        return self.problem.loss.statement(terms)

    def survey(
        self,
        index: int,
        goal: float | Score,
        statement: Statement | None = None,
        costs: Array | None = None,
        caution: float = 0.0,
    ) -> Survey:
        """Run the pilot on one class, perhaps with other `costs` for the classes' errors.

        It records the statistics of a `statement`, raised by `caution` standard deviations.
        """
        problem, candidate = self.problem, self.candidates[index]
        rows, design = problem.rows, problem.design(candidate.features)
        weights, size = (
            rows.loss_weights(problem.outcome.costs if costs is None else costs),
            candidate.prior.mean.size,
        )
        # `order` picks the sample from the bound's rows, and `copies` maps them all into it.
        order, copies = self._distinct_rows
        shuffled = self.proves and not self.plain and len(order) * size > schedules.LARGE_CELLS
        if shuffled:
            order, copies = split.subset_order(len(rows), problem.seed), None

        def gathered(values: Array | None) -> Array | None:
            if copies is not None:
                return np.bincount(copies, values)
            return None if values is None else values[order]

        sample = Sample(
            lambda block: design.matrix(rows.table, rows.indices[order[block]]),
            rows.targets[order],
            gathered(weights), problem.loss, problem.outcome, problem.m,
        )  # fmt: skip
        space = self.runner.call(
            lambda: Space(sample, candidate.prior, shuffled=shuffled), len(order) * size
        )

        def assess(scores: Array, part: slice) -> Array:
            assert statement is not None
            own, shares = rows.part(order[part]), rows.weights(statement.by_class)
            shares = shares[order[part]] if copies is None else np.bincount(copies, shares)[part]
            sums = error_tally(problem.outcome, own, statement, shares)(scores, slice(None))
            each = statement.means(sums, shares, own.places)
            return np.minimum(each + caution * each.std(axis=0), 1.0)

        is_risk = statement is None or (problem.loss.counts and not statement.by_class)
        rng = stream(problem.seed, Purpose.PILOT if self.proves else Purpose.WARM_UP, index)
        walkers = schedules.pilot_walkers(space, self.effort)
        assessed = None if is_risk else assess
        return pilot.explore(
            space, goal, walkers, rng, self.runner, assessed, sketch=not self.plain
        )

    def scout(self, score: Score, beta: float | None = None, **options: Any) -> Scouted:
        """Return the class, and the β unless it is given, with the least score."""
        scouted = (
            self._scout(index, score, beta, options) for index in range(len(self.candidates))
        )
        return min(scouted, key=lambda entry: entry.score)

    def _scout(
        self, index: int, score: Score, beta: float | None, options: dict[str, Any]
    ) -> Scouted:
        def charged(statistics: Array, kl: float) -> float:
            return score(statistics, kl - self.candidates[index].log_weight)

        survey = self.survey(index, charged if beta is None else beta, **options)
        scores = survey.scores(charged)
        stage = scores.argmin() if beta is None and not survey.settled else -1
        return Scouted(scores[stage], index, float(survey.betas[stage]), survey)

    @cached_property
    def _distinct_rows(self) -> tuple[Array, Array | None]:
        """One of each of the bound's distinct rows, and every row's place among those.

        All of them, and None, unless enough repeat to pay for weighing them.
        """
        whole, rows = self.problem.whole, self.problem.rows
        if len(rows) >= MERGED_ROWS and not self.plain:
            head = rows.indices[: SAMPLED_CELLS // len(whole.table.columns)]
            hashes = whole.table.take(head).hashes(whole.targets[head])
            if len(np.unique(hashes)) < DISTINCT_SHARE * len(head):
                hashes = whole.table.hashes(whole.targets)[rows.indices]
                return np.unique(hashes, return_index=True, return_inverse=True)[1:]
        return np.arange(len(rows)), None

    def shared(self) -> dict[str, Any]:
        """Return the fields that every result has."""
        return self.problem.shared(self.settings)


@contextmanager
def start(
    X: Any,
    y: Any,
    model: Model | None,
    options: Options,
    kept_vectors: float,
    *,
    proves: bool = False,
    **settings: Any,
) -> Iterator[Study]:
    """Check everything that can be checked before sampling, and hold the threads meanwhile."""
    mixture, loss = as_mixture(model), options.loss
    checkpoint = None if options.checkpoint is None else Checkpoint(options.checkpoint)
    problem = prepare(
        X, y, loss, mixture.rows_needed, standardize=mixture.standardize, raw=mixture.raw,
        seed=checkpoint.seed if checkpoint and options.seed is None else options.seed,
        prior_rows=options.prior_rows, groups=options.groups, delta=settings.get("delta", 0.05),
        threads=options.threads, proves=proves,
    )  # fmt: skip
    settings = {"model": mixture.describe(), "effort": float(options.effort), **settings}
    settings |= {} if loss == ZeroOne() else {"loss": repr(loss)}
    if checkpoint:
        checkpoint.claim(
            data=problem.fingerprint(), seed=problem.seed, prior_rows=len(problem.prior_indices),
            weights=list(mixture.weights), **settings,
        )  # fmt: skip

    def checked(features: FeatureMap) -> FeatureMap:
        table = problem.whole.table
        features = features.checked(problem.encoding, table)
        # A learned prior's covariance is as large as that many more vectors.
        covariance = features.size * (len(problem.prior) > split.rows_for_scaling(len(table)))
        problem.check_memory(
            features.size, kept_vectors + covariance, SUBSET_ROWS if proves else None
        )
        if len(mixture.classes) > 1 and getattr(features, "degree", 1) > 1:
            # Otherwise an overflow would show only after the lower degrees had been sampled.
            for _ in problem.design(features).blocks(table, problem.rows.indices):
                pass
        return features

    with Runner(options.threads, options.executor, options.progress, checkpoint) as runner:
        with notices.keeping_caveats(problem.caveats) as caveats:
            candidates = fitting.candidates(mixture, problem.prior, loss, checked)
        problem = replace(problem, caveats=tuple(caveats))
        plain = checkpoint is not None and checkpoint.version == 1
        yield Study(problem, candidates, float(options.effort), proves, runner, settings, plain)
