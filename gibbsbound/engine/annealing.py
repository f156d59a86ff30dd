"""The certified run: a population that is annealed along a plan, and cannot adapt.

The proof in docs/guarantee.md rests on this file and on `kernels.anneal`. A run is given an
immutable `Plan` and a stream of its own. It has no way to reach the pilot, its length is fixed
before it starts, and each move sees a single walker.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, freeze, log_sum_exp, normalized, systematic
from gibbsbound.engine import population
from gibbsbound.engine.jobs import Job
from gibbsbound.engine.tuning import Tuning
from gibbsbound.kernels import kernels
from gibbsbound.kernels.energy import Energy
from gibbsbound.streams import Purpose, stream


@dataclass(frozen=True, eq=False)
class Keeping:
    """Which stages of a run are kept, and each one's share a_t(h) of the pooled measure."""

    stages: Array  # in rising order; 0 is the prior
    betas: Array
    log_c: Array  # minus the pilot's log Z. The run's own would bias the measure
    particles: int  # from each run at each of them
    even_share: float = 0.0  # the part of the measure that the stages share alike

    def __post_init__(self) -> None:
        freeze(self)

    def log_shares(self, risks: Array) -> Array:
        """Return log a_t for particles with these mean losses, (..., their own stage).

        This is the balance heuristic (Veach and Guibas, 1995), which gives each stage the losses
        that it has particles at. For every predictor the shares sum to 1.
        """
        total = log_sum_exp(self.log_c - risks[..., None] * self.betas)
        balanced = self.log_c - risks * self.betas - total + np.log1p(-self.even_share)
        even = np.log(self.even_share / len(self.betas)) if self.even_share else -np.inf
        return np.logaddexp(balanced, even)


@dataclass(frozen=True, eq=False)
class Plan:
    """Every choice of a certified run, made before its first random number."""

    row_betas: Array  # β over the weight of the rows read: 0, and then after each stage
    tuning: Tuning  # for each stage
    sweeps: int  # in each stage
    particles: tuple[int, ...]  # in each of the independent runs
    rows: Array | None = None  # how many of the first rows are read at each of those, if not all
    keeping: Keeping | None = None  # for a certified path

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
        self.kept: dict[str, Array] = {}
        if keeping := plan.keeping:
            shape = keeping.particles, len(keeping.stages)
            self.kept = {
                "kept_positions": np.zeros((*shape, energy.size)),
                "kept_totals": np.zeros(shape),
                "kept_log_z": np.zeros(shape[1]),
            }
            self._keep(0)

    def arrays(self) -> dict[str, Array]:
        return self.walkers._asdict() | {"log_weights": self.log_weights} | self.kept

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
        if part.stop == particles:
            self._keep(stage + 1)
        return stage * particles + part.stop

    def _keep(self, stage: int) -> None:
        """Draw a few particles to stand for this stage, if the plan keeps it."""
        if (keeping := self.plan.keeping) is None or stage not in keeping.stages:
            return
        # In order of their loss, a systematic sample spreads evenly over it.
        order, place = np.argsort(self.walkers.errors), np.searchsorted(keeping.stages, stage)
        picks = order[systematic(normalized(self.log_weights[order]), keeping.particles, self.rng)]
        self.kept["kept_positions"][:, place] = self.walkers.positions[picks]
        self.kept["kept_totals"][:, place] = self.walkers.errors[picks]
        self.kept["kept_log_z"][place] = population.log_mean(self.log_weights)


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


def kept(runs: Sequence[Annealing]) -> tuple[Array, Array]:
    """Return the positions and the totals that finished runs kept, (run, particle, stage)."""
    _require_finished(runs)
    positions, totals = ([run.kept[f"kept_{n}"] for run in runs] for n in ("positions", "totals"))
    return np.array(positions), np.array(totals)


def log_masses(runs: Sequence[Annealing], risks: Array) -> Array:
    """Return log μ_i of the kept particles, given their mean losses on all the rows.

    The mean of μ is the prior. It takes back the energy that the run itself used.
    """
    plan, totals = runs[0].plan, kept(runs)[1]
    assert plan.keeping is not None
    log_z = np.array([run.kept["kept_log_z"] for run in runs])[:, None]
    energies = plan.row_betas[plan.keeping.stages] * totals
    return log_z + energies + plan.keeping.log_shares(risks) - np.log(totals[..., 0].size)


def _require_finished(runs: Sequence[Annealing]) -> None:
    if not all(run.finished for run in runs):
        raise RuntimeError("An unfinished run certifies nothing.")


def pool(runs: Sequence[Annealing]) -> Pool:
    """Combine finished runs by averaging their measures: Ẑ is averaged, never log Ẑ."""
    _require_finished(runs)
    shares = [run.log_weights - np.log(len(run.log_weights) * len(runs)) for run in runs]
    log_weights = np.concatenate(shares)
    return Pool(
        positions=np.concatenate([run.walkers.positions for run in runs]),
        errors=np.concatenate([run.walkers.errors for run in runs]),
        weights=normalized(log_weights),
        log_z=float(log_sum_exp(log_weights)),
        run_log_z=np.array([population.log_mean(run.log_weights) for run in runs]),
    )
