"""The set-up that every sampling study shares."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from gibbsbound import arguments, limits
from gibbsbound.models.classes import Mixture, Model, as_mixture
from gibbsbound.priors.fixed import Learned
from gibbsbound.samplers import pilot, schedules
from gibbsbound.samplers.checkpoint import Checkpoint
from gibbsbound.samplers.runner import Runner
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies import learning
from gibbsbound.studies.problem import Candidate, Problem, prepare

MOST_EFFORT = 1e4


@dataclass(frozen=True)
class Options:
    """The keywords that the studies share. `sweep` describes them."""

    seed: int | None
    effort: float
    prior_rows: int | str
    n_jobs: int | None
    executor: Any
    progress: bool | None
    checkpoint: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        arguments.positive("effort", self.effort, MOST_EFFORT)
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise ValueError(
                f"n_jobs must be a number of threads, or -1 for every core, not {self.n_jobs!r}."
            )
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise ValueError("executor must be a concurrent.futures.Executor or a Dask client.")

    @property
    def threads(self) -> int:
        """The number of threads. As in scikit-learn, -1 is every core and -2 all but one."""
        wanted = int(self.n_jobs or -1)
        return wanted if wanted > 0 else max(1, limits.cores() + 1 + wanted)

    def refuse_unless_sampled(self, model: object) -> None:
        """Refuse the options that mean nothing for a class that is counted out."""
        for name in ("checkpoint", "executor"):
            if getattr(self, name) is not None:
                raise ValueError(f"{model!r} is enumerated, not sampled, so leave out {name}=.")


@dataclass(frozen=True, eq=False)
class Study:
    """A problem, its classes with their priors, and the means to sample them."""

    problem: Problem
    candidates: list[Candidate]
    c: float | None  # Catoni's constant, if the prior rows chose one
    effort: float
    runner: Runner
    settings: dict[str, Any]

    def survey(self, index: int, goal: float | pilot.Score) -> pilot.Survey:
        """Run the pilot on one class."""
        problem, candidate = self.problem, self.candidates[index]
        cells = problem.m * candidate.features.size
        space = self.runner.call(lambda: problem.space(candidate), cells)
        walkers = schedules.pilot_walkers(space, self.effort)
        purpose = Purpose.PILOT if self.settings["study"] == "certify" else Purpose.WARM_UP
        return pilot.explore(
            space, goal, walkers, stream(problem.seed, purpose, index), self.runner
        )

    def scout(
        self, score: pilot.Score, beta: float | None = None
    ) -> tuple[int, float, pilot.Survey]:
        """Return the class, and the β unless it is given, with the least score; and its survey."""
        scouted = (self._scout(index, score, beta) for index in range(len(self.candidates)))
        return min(scouted, key=lambda entry: entry[0])[1:]

    def _scout(
        self, index: int, score: pilot.Score, beta: float | None
    ) -> tuple[float, int, float, pilot.Survey]:
        def charged(risk: float, kl: float) -> float:
            return score(risk, kl - self.candidates[index].log_weight)

        survey = self.survey(index, charged if beta is None else beta)
        scores = survey.scores(charged)
        stage = scores.argmin() if beta is None else -1
        return scores[stage], index, float(survey.betas[stage]), survey

    def shared(self) -> dict[str, Any]:
        """Return the fields that every result has."""
        return self.problem.shared(self.settings)


@contextmanager
def start(
    X: Any, y: Any, model: Model | None, options: Options, kept_vectors: float, **settings: Any
) -> Iterator[Study]:
    """Check everything that can be checked before sampling, and hold the threads meanwhile."""
    mixture = as_mixture(model)
    checkpoint = None if options.checkpoint is None else Checkpoint(options.checkpoint)
    seed = checkpoint.seed if checkpoint and options.seed is None else options.seed
    learned = isinstance(mixture.classes[0].prior, Learned)
    problem = prepare(
        X, y, standardize=mixture.classes[0].standardize, seed=seed,
        prior_rows=options.prior_rows, automatic=learning.prior_row_count if learned else None,
    )  # fmt: skip
    maps = [member.features(len(problem.encoding.centers)) for member in mixture.classes]
    largest = max(maps, key=lambda features: features.size)
    problem.check_memory(largest, kept_vectors + learned * largest.size)
    if len(maps) > 1:
        # Otherwise an overflow would show only after the lower degrees had been sampled.
        for _ in problem.design(largest).blocks(problem.table, problem.bound_indices):
            pass

    effort = float(options.effort)
    settings = {"model": _describe(mixture), "effort": effort, **settings}
    if checkpoint:
        checkpoint.claim(
            data=problem.table.fingerprint(problem.signs), seed=problem.seed,
            prior_rows=len(problem.prior_indices), weights=list(mixture.weights), **settings,
        )  # fmt: skip
    with Runner(options.threads, options.executor, options.progress, checkpoint) as runner:
        candidates, c = [], None
        for member, weight, features in zip(mixture.classes, mixture.weights, maps, strict=True):
            if not isinstance(member.prior, Learned):
                prior = member.prior.latent(features)
                candidates.append(Candidate(repr(member), math.log(weight), features, prior))
        if learned:
            chosen, c = learning.learn(problem, mixture, maps, settings.get("delta", 0.05), runner)
            candidates = [chosen]
        yield Study(problem, candidates, c, effort, runner, settings)


def _describe(mixture: Mixture) -> str:
    names = ", ".join(map(repr, mixture.classes))
    if mixture.weights == (1.0,):
        return names
    usual = mixture.weights == Mixture(mixture.classes).weights
    return f"Mixture([{names}]{'' if usual else f', weights={list(mixture.weights)}'})"
