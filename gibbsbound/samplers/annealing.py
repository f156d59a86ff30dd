"""The certified run: a population that is annealed along a plan, and cannot adapt.

The proof in docs/guarantee.md rests on this file and on `kernels.anneal`. A run is given an
immutable `Plan` and a stream of its own. It has no way to reach the pilot, its length is fixed
before it starts, and each move sees a single walker.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, freeze, log_sum_exp, normalized, systematic
from gibbsbound.samplers import kernels, population
from gibbsbound.samplers.energy import Energy
from gibbsbound.samplers.jobs import Job
from gibbsbound.samplers.tuning import Tuning
from gibbsbound.streams import Purpose, stream


@dataclass(frozen=True, eq=False)
class Plan:
    """Every choice of a certified run, made before its first random number."""

    row_betas: Array  # β over the weight of the rows read: 0, and then after each stage
    tuning: Tuning  # for each stage
    sweeps: int  # in each stage
    particles: tuple[int, ...]  # in each of the independent runs
    rows: Array | None = None  # how many of the first rows are read at each of those, if not all

    def __post_init__(self) -> None:
        freeze(self)


class Annealing(Job):
    """One run. A unit of its work carries one particle through one stage."""

    def __init__(
        self, plan: Plan, energy: Energy, particles: int, rng: np.random.Generator
    ) -> None:
        super().__init__(plan, len(plan.tuning) * particles, plan.sweeps + 0.5, rng)
        self.plan = plan
        self.walkers = population.from_prior(particles, energy, rng)
        self.log_weights = np.zeros(particles)  # their mean, exponentiated, is Ẑ

    def arrays(self) -> dict[str, Array]:
        return self.walkers._asdict() | {"log_weights": self.log_weights}

    def work(self, energy: Energy, stop: int, scratch: Array) -> int:
        """Carry particles through the present stage, resampling first if it has just begun."""
        plan, particles = self.plan, len(self.log_weights)
        stage, first = divmod(self.done, particles)
        part = slice(first, min(particles, stop - stage * particles))
        if stage > 0 and first == 0:
            population.resample(self.walkers, self.log_weights, self.rng)
        walkers, log_weights = population.some(self.walkers, part), self.log_weights[part]
        first_beta, rows = plan.row_betas[stage], None
        if plan.rows is not None:
            # The same β is spread over more rows. Take the old energy out of the weights here,
            # and the kernel puts the new one in when it counts afresh.
            old_rows, rows = plan.rows[stage : stage + 2].tolist()
            first_beta *= energy.total(old_rows) / energy.total(rows)
            log_weights += (plan.row_betas[stage] - first_beta) * walkers.errors
        unread_acceptances = np.zeros(energy.size, np.int64)
        kernels.anneal(
            energy.on(rows), walkers, log_weights, plan.tuning.at(stage), first_beta,
            plan.row_betas[stage + 1], plan.sweeps, self.rng, scratch, unread_acceptances,
        )  # fmt: skip
        return stage * particles + part.stop


def runs(plan: Plan, energy: Energy, seed: int, purpose: Purpose, *indices: int) -> list[Annealing]:
    """Return the plan's independent runs, each with a fresh stream."""
    return [
        Annealing(plan, energy, particles, stream(seed, purpose, *indices, number))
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

    def drawn(self, rng: np.random.Generator) -> "Pool":
        """Return one particle, drawn by its weight. With all of Ẑ, it is unbiased too."""
        index = systematic(self.weights, 1, rng)
        return Pool(
            self.positions[index], self.errors[index], np.ones(1), self.log_z, self.run_log_z
        )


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
