"""The certified run: a population that is annealed along a plan, and cannot adapt.

The proof in docs/guarantee.md rests on this file and on `kernels.anneal`. A run is given an
immutable `Plan` and a stream of its own. It has no way to reach the pilot, its length is fixed
before it starts, and each move sees a single walker.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, freeze, log_sum_exp, normalized
from gibbsbound.samplers import kernels, population
from gibbsbound.samplers.jobs import Job
from gibbsbound.streams import Purpose, stream


@dataclass(frozen=True, eq=False)
class Plan:
    """Every choice of a certified run, made before its first random number."""

    costs: Array  # β/m at the end of each stage, after a first entry of 0
    steps: Array  # (stage, axis)
    sweeps: int  # in each stage
    particles: tuple[int, ...]  # in each of the independent runs

    def __post_init__(self) -> None:
        freeze(self)


class Annealing(Job):
    """One run. A unit of its work carries one particle through one stage."""

    def __init__(self, plan: Plan, particles: int, rng: np.random.Generator) -> None:
        stages, size = plan.steps.shape
        super().__init__(plan, stages * particles, plan.sweeps + 0.5, rng)
        self.plan = plan
        self.walkers = population.from_prior(particles, size, rng)
        self.log_weights = np.zeros(particles)  # their mean, exponentiated, is Ẑ

    def arrays(self) -> dict[str, Array]:
        """Return every array that the work changes."""
        return self.walkers._asdict() | {"log_weights": self.log_weights}

    def work(self, target: kernels.Target, stop: int, margins: Array) -> int:
        """Carry particles through the present stage, resampling first if it has just begun."""
        plan, particles = self.plan, len(self.log_weights)
        stage, first = divmod(self.done, particles)
        part = slice(first, min(particles, stop - stage * particles))
        if stage > 0 and first == 0:
            population.resample(self.walkers, self.log_weights, self.rng)
        unread_acceptances = np.zeros(plan.steps.shape[1], np.int64)
        kernels.anneal(
            target, population.some(self.walkers, part), self.log_weights[part],
            plan.steps[stage].copy(), plan.costs[stage], plan.costs[stage + 1], plan.sweeps,
            self.rng, margins, unread_acceptances,
        )  # fmt: skip
        return stage * particles + part.stop


def runs(plan: Plan, seed: int, purpose: Purpose, *indices: int) -> list[Annealing]:
    """Return the plan's independent runs, each with a fresh stream."""
    return [
        Annealing(plan, particles, stream(seed, purpose, *indices, number))
        for number, particles in enumerate(plan.particles)
    ]


@dataclass(frozen=True, eq=False)
class Pool:
    """The particles of all the runs. Ẑ·weights is unbiased for Z·Q_β."""

    positions: Array
    errors: Array
    weights: Array
    log_z: float
    run_log_z: Array


def pool(runs: Sequence[Annealing]) -> Pool:
    """Combine finished runs by averaging their measures: Ẑ is averaged, never log Ẑ."""
    if not all(run.finished for run in runs):
        raise RuntimeError("An unfinished run certifies nothing.")
    shares = [run.log_weights - np.log(len(run.log_weights) * len(runs)) for run in runs]
    log_weights = np.concatenate(shares)
    return Pool(
        positions=np.concatenate([run.walkers.positions for run in runs]),
        errors=np.concatenate([run.walkers.errors for run in runs]),
        weights=normalized(log_weights),
        log_z=float(log_sum_exp(log_weights)),
        run_log_z=np.array([population.log_mean(run.log_weights) for run in runs]),
    )
