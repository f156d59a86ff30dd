"""The set-up that every sampling study shares, and its pilots."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gibbsbound import inspection, notices
from gibbsbound.arrays import Array
from gibbsbound.bounds.statements import Forecast, Statement
from gibbsbound.engine import subsets
from gibbsbound.engine.checkpoint import Checkpoint, open_at
from gibbsbound.engine.pilot import Pilot
from gibbsbound.engine.policy import Policy
from gibbsbound.engine.runner import Runner
from gibbsbound.engine.survey import Score, Survey
from gibbsbound.features import FeatureMap
from gibbsbound.kernels import choosing
from gibbsbound.kernels.space import Space
from gibbsbound.losses.classification import ZeroOne
from gibbsbound.models.mixtures import Mixture, Model, as_mixture
from gibbsbound.priors import base as priors
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies import fitting, ordering
from gibbsbound.studies.options import Options
from gibbsbound.studies.problem import Problem, prepare
from gibbsbound.tables import split
from gibbsbound.tables.dependence import memories

Decision = TypeVar("Decision")

ORDERINGS = {"plain": ordering.plain, "merged": ordering.merged, "shuffled": ordering.shuffled}


@dataclass(frozen=True, eq=False)
class Choice:
    """A class and a β that a pilot chose, with all that is needed to lay its rows out again."""

    index: int
    beta: float
    survey: Survey
    ordering: str
    costs: Array | None
    signature: Array | None  # of the space, if there is a checkpoint
    score: float = 0.0


@dataclass(frozen=True, eq=False)
class Study:
    """A problem, its classes with their priors, and the means to sample them.

    A study that `proves` may anneal on subsets, since its energies need not mean anything.
    """

    problem: Problem
    candidates: list[fitting.Candidate]
    effort: float
    proves: bool
    runner: Runner
    settings: dict[str, Any]
    checkpoint: Checkpoint | None
    mixture: Mixture
    kept_vectors: float  # of coefficients, for which there must be room

    def on_all_rows(self) -> "Study":
        """Return the study with no rows set aside, unless its prior needs their labels."""
        if not len(self.problem.prior_indices) or self.reads_labels:
            return self
        return self.fitted_to(self.problem.undivided())

    def fitted_to(self, problem: Problem) -> "Study":
        """Return the study of a problem, with its features and priors fitted."""

        def checked(features: FeatureMap) -> FeatureMap:
            table = problem.whole.table
            features = features.checked(problem.encoding, problem.whole)
            # A learned prior's covariance is as large as that many more vectors.
            learned = features.scorer.is_linear and len(problem.prior) > split.rows_for_scaling(
                len(table)
            )
            read_rows = subsets.MOST_ROWS if self.proves else None
            problem.check_memory(features, self.kept_vectors + learned * features.size, read_rows)
            if len(self.mixture.classes) > 1 and getattr(features, "degree", 1) > 1:
                # Otherwise an overflow would show only after the lower degrees had been sampled.
                for _ in problem.design(features).blocks(table, problem.rows.indices):
                    pass
            return features

        with notices.keeping_caveats(problem.caveats) as caveats:
            found = fitting.candidates(
                self.mixture, problem.prior, problem.loss, checked, self.decide
            )
        return replace(self, problem=replace(problem, caveats=tuple(caveats)), candidates=found)

    @cached_property
    def reads_labels(self) -> bool:
        """Whether the features or the prior were fitted to the labels of some rows."""
        rows, loss = self.problem.prior, self.problem.loss
        return bool(len(self.problem.prior_indices)) and any(
            priors.reads_labels(member.prior, rows, own.features, loss)
            or member.reads_labels(rows, own.features)
            for member, own in zip(self.mixture.classes, self.candidates, strict=False)
        )

    @property
    def policy(self) -> Policy:
        """The constants that its work is planned by."""
        return Policy()

    @property
    def forecast(self) -> Forecast | None:
        """What the prior rows expect, if they chose the class."""
        return self.candidates[0].prior.forecast if len(self.candidates) == 1 else None

    def statement(self, delta: float, held_out: bool = False) -> Statement:
        """Return what a certificate of the error would state."""
        return self.problem.statement(delta, self.forecast, held_out)

    def decide(self, kind: str, decide: Callable[[], Decision]) -> Decision:
        """Make a decision, or read it from the checkpoint."""
        return self.checkpoint.remember(kind, decide) if self.checkpoint else decide()

    def choose(self, choose: Callable[[], Choice]) -> Choice:
        """Run some pilots, or read their choice from the checkpoint if it suits these rows."""
        choice = self.decide("pilot", choose)
        if choice.survey.energy is not None:
            return choice
        assert self.checkpoint and choice.signature is not None
        space = self._space(choice.index, choice.ordering, choice.costs)
        signature = space.signature()
        if signature.shape == choice.signature.shape and np.allclose(signature, choice.signature):
            return replace(choice, survey=choice.survey.within(space, self.policy))
        notices.warn(
            f"The checkpoint {self.checkpoint.path} is from before a change to the features, the "
            f"prior or {self.problem.loss!r}. Runs are never mixed, so this one starts afresh.",
            UserWarning,
        )
        self.checkpoint.forget("pilot")
        return self.decide("pilot", choose)

    def survey(self, index: int, beta: float, costs: Array | None = None) -> Survey:
        """Run the pilot on one class down to `beta`, perhaps with other `costs` for the classes."""
        return self.choose(lambda: self._explore(index, beta, costs=costs)).survey

    def scout(self, score: Score, beta: float | None = None, **options: Any) -> Choice:
        """Return the class, and the β unless it is given, with the least score."""

        def best_of(index: int) -> Choice:
            def charged(statistics: Array, kl: float) -> float:
                return score(statistics, kl - self.candidates[index].log_weight)

            found = self._explore(index, charged if beta is None else beta, **options)
            scores = found.survey.scores(charged)
            stage = scores.argmin() if beta is None and not found.survey.settled else -1
            return replace(found, beta=float(found.survey.betas[stage]), score=scores[stage])

        indices = range(len(self.candidates))
        return self.choose(lambda: min(map(best_of, indices), key=lambda found: found.score))

    def shared(self) -> dict[str, Any]:
        """Return the fields that every result has, with those that a result of draws reads."""
        own = {"prior_read_labels": self.reads_labels, "order": self._order}
        return self.problem.shared(self.settings) | own

    def _explore(
        self,
        index: int,
        goal: float | Score,
        statement: Statement | None = None,
        costs: Array | None = None,
        caution: float = 0.0,
        goes_past: bool = False,
    ) -> Choice:
        """Run one pilot, which records the statistics of a `statement`."""
        problem, policy = self.problem, self.policy
        name = "merged" if self._many_repeat else "plain"
        cells = len(self._ordering(name).order) * self.candidates[index].prior.mean.size
        name = "shuffled" if self.proves and cells > policy.LARGE_CELLS else name
        space, assess = self._space(index, name, costs), None
        if statement and (statement.by_class or not problem.loss.is_error):
            assess = self._ordering(name).assessor(statement, caution)
        kind = Pilot if space.is_whole else subsets.CoarsePilot
        rng = stream(problem.seed, Purpose.PILOT if self.proves else Purpose.WARM_UP, index)
        walkers = kind.population_size(space, policy, self.effort)
        pilot = kind(space, policy, walkers, rng, self.runner, assess)
        pilot.goes_past = goes_past
        survey = pilot.explore(goal)
        signature = space.signature() if self.checkpoint else None
        return Choice(index, float(survey.betas[-1]), survey, name, costs, signature)

    def _space(self, index: int, name: str, costs: Array | None) -> Space:
        candidate = self.candidates[index]
        sample = self._ordering(name).sample(candidate.features, costs)
        explorer = choosing.choose(sample, candidate.prior)
        kind = subsets.GrowingSpace if name == "shuffled" else Space
        cells = len(sample.targets) * candidate.prior.mean.size
        return self.runner.call(lambda: kind(explorer), cells)

    def _ordering(self, name: str) -> ordering.Ordering:
        known = vars(self).setdefault("_orderings", {})
        return known.get(name) or known.setdefault(name, ORDERINGS[name](self.problem))

    @cached_property
    def _order(self) -> Array:
        return self.problem.whole.order()

    @cached_property
    def _many_repeat(self) -> bool:
        return ordering.many_repeat(self.problem, self.policy)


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
    if checkpoint:
        checkpoint.claim(
            data=problem.fingerprint(), seed=problem.seed, prior_rows=len(problem.prior_indices),
            weights=list(mixture.weights), **settings,
        )  # fmt: skip

    with notices.keeping_caveats(problem.caveats) as caveats:
        _examine_frozen(mixture, problem, options.strict)
    with Runner(options.threads, options.executor, options.progress, checkpoint) as runner:
        effort = float(options.effort)
        study = Study(
            problem, [], effort, proves, runner, settings, checkpoint, mixture, kept_vectors
        )
        yield study.fitted_to(replace(problem, caveats=tuple(caveats)))


def _examine_frozen(mixture: Mixture, problem: Problem, strict: bool) -> None:
    """Look for the bound's rows in whatever was fitted beforehand, and will stay so."""
    for member in mixture.classes:
        copies = [inspection.fresh_copy(own, 0) for own in member.estimators_given()]
        if names := inspection.learnt_parts(frozen := [*copies, member.prior]):
            X = problem.encoding.raw(problem.rows.table, problem.rows.indices)
            memories.examine(frozen, X, f"The frozen {names[-1]}", strict)
