"""The certified run: a population that is annealed along a plan, and cannot adapt.

The proof in docs/guarantee.md rests on this file, on bridges.py and on their loops. A run is given
an immutable `Plan` and a stream of its own. It has no way to reach the pilot, its length is fixed
before it starts, and each move sees a single walker.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbsbound.arrays import Array, Frozen, log_mean_exp, log_sum_exp, normalized, systematic
from gibbsbound.engine import loops
from gibbsbound.engine.bridges import Bridge, Reference, log_shares
from gibbsbound.engine.jobs import Job
from gibbsbound.engine.target import Target
from gibbsbound.engine.walkers import Proposals, Walkers
from gibbsbound.streams import Purpose, stream


@dataclass(frozen=True, eq=False)
class Keeping(Frozen):
    """Which stages of a run are kept, and each one's share a_t(h) of the pooled measure."""

    stages: Array  # in rising order; 0 is the prior
    betas: Array
    log_c: Array  # minus the pilot's log Z. The run's own would bias the measure
    particles: int | None = None  # from each run at each of them, if not all
    even_share: float = 0.0  # the part of the measure that the stages share alike

    @classmethod
    def last(cls, betas: Array) -> "Keeping":
        """Keep every particle at the last of some temperatures, and no others."""
        return cls(np.array([len(betas) - 1]), betas[-1:], np.zeros(1))

    def log_shares(self, risks: Array) -> Array:
        """Return log a_t for particles with these mean losses, (..., their own stage).

        This is the balance heuristic (Veach and Guibas, 1995), which gives each stage the losses
        that it has particles at. For every predictor the shares sum to 1.
        """
        total = log_sum_exp(self.log_c - risks[..., None] * self.betas)
        balanced = self.log_c - risks * self.betas - total + np.log1p(-self.even_share)
        even = np.log(self.even_share / len(self.betas)) if self.even_share else -np.inf
        return np.logaddexp(balanced, even)

    def log_masses(self, pool: "Pool", risks: Array) -> Array:
        """Return log μ_i, given the particles' mean losses on all the rows, (..., stage).

        The mean of μ is the prior. It takes back the energy that the run itself used.
        """
        energies = self.betas * pool.risks.reshape(risks.shape)
        return pool.log_weights.reshape(risks.shape) + energies + self.log_shares(risks)


@dataclass(frozen=True, eq=False)
class Start:
    """Where a part of each run begins: at the prior, or across a bridge to one of the plan's β."""

    bridge: Bridge | None = None
    # By whose density it shares the measure with other starts. Any will do; None is the prior's.
    reference: Reference | None = None
    share: float = 1.0  # of a run's particles
    last_stage: int | None = None  # if it does not cool to the end. It may be a hotter one

    def route(self, betas: Array) -> range:
        """Return the stages that it comes to."""
        first = 0 if self.bridge is None else betas.tolist().index(self.bridge.beta)
        last = len(betas) - 1 if self.last_stage is None else self.last_stage
        return range(first, last + 1) if last >= first else range(first, last - 1, -1)


@dataclass(frozen=True, eq=False)
class Plan(Frozen):
    """Every choice of a certified run, made before its first random number."""

    betas: Array  # 0, and then after each stage
    rows: Array  # how many of the first rows are read at each of those
    proposals: Proposals  # for each stage
    sweeps: int  # in each stage
    particles: tuple[int, ...]  # in each of the independent runs
    keeping: Keeping
    starts: tuple[Start, ...] = (Start(),)  # every run has a part from each


class Annealing(Job):
    """One run from one start. A unit of its work carries one particle to one more stage."""

    def __init__(
        self, plan: Plan, start: Start, target: Target, particles: int, rng: np.random.Generator
    ) -> None:
        self.plan, self.start, self.drawn = plan, start, plan.keeping.particles or particles
        self.route, bridge = start.route(plan.betas), start.bridge
        self._ahead = self.route[bridge is None :]  # the prior's first stage takes no work
        particles = max(1, round(particles * start.share))
        super().__init__(plan, len(self._ahead) * particles, rng)
        self.walkers = Walkers.from_prior(particles, target, rng)
        self.log_weights = np.zeros(particles)  # their mean, exponentiated, is Ẑ
        shape = plan.keeping.particles or particles, len(plan.keeping.stages)
        self.kept_positions = np.zeros((*shape, target.size))
        self.kept_risks, self.kept_log_weights = np.zeros((2, *shape))
        self._view: Target | None = None
        self._crossing = 0.0 if bridge is None else bridge.tries * bridge.length(target)
        if bridge is None:
            self._keep(0, 1.0)

    @property
    def sweeps_per_unit(self) -> float:
        is_crossing = self._crossing and self.done < len(self.log_weights)
        return self._crossing if is_crossing else self.plan.sweeps + 0.5

    def arrays(self) -> dict[str, Array]:
        names = "log_weights", "kept_positions", "kept_risks", "kept_log_weights"
        return self.walkers._asdict() | {name: getattr(self, name) for name in names}

    def work(self, target: Target, stop: int) -> int:
        """Carry particles to the next stage, resampling first if they have all just reached one."""
        plan, bridge, particles = self.plan, self.start.bridge, len(self.log_weights)
        leg, first = divmod(self.done, particles)
        part = slice(first, min(particles, stop - leg * particles))
        if leg > 0 and first == 0:
            self.walkers.resample(self.log_weights, self.rng)
        stage, walkers = self._ahead[leg], self.walkers.part(part)
        if bridge is not None and leg == 0:
            self._view = self._view or bridge.reference.view(target)
            bridge.cross(self._view, walkers, self.log_weights[part], self.rng)
        else:
            ends = [stage - self.route.step, stage]
            cool(
                target, walkers, self.log_weights[part], plan.proposals.at(min(ends)),
                plan.betas[ends], plan.rows[ends].tolist(), plan.sweeps, self.rng,
            )  # fmt: skip
        if part.stop == particles:
            self._view = None
            self._keep(stage, target.weight(int(plan.rows[stage])))
        return leg * particles + part.stop

    def _keep(self, stage: int, weight: float) -> None:
        """Store the particles, or a few that stand for them, if the plan keeps this stage."""
        keeping, log_weights = self.plan.keeping, self.log_weights
        if stage not in keeping.stages:
            return
        picks = np.arange(len(log_weights))
        if keeping.particles:
            picks = _spread(self.walkers.totals, log_weights, keeping.particles, self.rng)
            log_weights = log_mean_exp(log_weights)
        place = np.searchsorted(keeping.stages, stage)
        self.kept_positions[:, place] = self.walkers.positions[picks]
        self.kept_risks[:, place] = self.walkers.totals[picks] / weight
        self.kept_log_weights[:, place] = log_weights


def _spread(losses: Array, log_weights: Array, number: int, rng: np.random.Generator) -> Array:
    """Resample without bias. In order of their loss, a systematic sample spreads evenly over it."""
    order = np.argsort(losses)
    return order[systematic(normalized(log_weights[order]), number, rng)]


def _joined(parts: Sequence[Annealing]) -> tuple[Array, Array, Array]:
    """Return what one run kept, (particle, stage), from the parts that it has for each start.

    At each stage, those that have got there add up by their shares, and are then resampled.
    """
    if len(parts) == 1 and len(parts[0].kept_risks) == parts[0].drawn:
        return parts[0].kept_positions, parts[0].kept_risks, parts[0].kept_log_weights
    rng, number, size = deepcopy(parts[0].rng), parts[0].drawn, parts[0].kept_positions.shape[-1]
    stages = []
    for place, stage in enumerate(parts[0].plan.keeping.stages.tolist()):
        there = [part for part in parts if stage in part.route]
        references = [part.start.reference or Reference.prior(size) for part in there]
        logs = np.concatenate([
            part.kept_log_weights[:, place] - np.log(len(part.kept_risks))
            + log_shares(references, part.kept_positions[:, place])[:, start]
            for start, part in enumerate(there)
        ])  # fmt: skip
        positions = np.concatenate([part.kept_positions[:, place] for part in there])
        risks = np.concatenate([part.kept_risks[:, place] for part in there])
        picks = _spread(risks, logs, number, rng)
        stages.append((positions[picks], risks[picks], np.full(number, log_sum_exp(logs))))
    positions, risks, logs = (np.stack(values, axis=1) for values in zip(*stages, strict=True))
    return positions, risks, logs


def cool(
    target: Target, walkers: Walkers, log_weights: Array, proposals: Proposals, betas: Any,
    rows: Sequence[int], sweeps: int, rng: np.random.Generator,
) -> Array:  # fmt: skip
    """Carry walkers from one β and number of rows to the next. Return each axis's steps taken."""
    old_weight, weight = map(target.weight, rows)
    # The same β may now be spread over more rows. Take the old energy out of the weights here, and
    # the loop puts the new one in when it computes the totals afresh.
    log_weights += (betas[0] / old_weight - betas[0] / weight) * walkers.totals
    accepted = np.zeros(target.size, np.int64)
    target.run(
        loops.anneal, walkers, log_weights, proposals, betas[0] / weight, betas[1] / weight,
        sweeps, rng, accepted, rows=rows[1],
    )  # fmt: skip
    return accepted


def runs(plan: Plan, target: Target, seed: int, purpose: Purpose, *indices: int) -> list[Annealing]:
    """Return the plan's independent runs, each start after start, and all with fresh streams."""
    return [
        Annealing(plan, start, target, particles, stream(seed, purpose, *indices, number, *later))
        for number, particles in enumerate(plan.particles)
        for start, later in zip(plan.starts, [(), *np.ndindex(len(plan.starts) - 1)], strict=True)
    ]


@dataclass(frozen=True, eq=False)
class Pool:
    """All that some runs kept, by run, then by particle and then by stage.

    The weights of one stage's particles are unbiased for Z·Q_β.
    """

    particles: Array
    risks: Array  # the mean losses that the runs counted
    log_weights: Array
    run_log_z: Array  # at the end of each run

    @classmethod
    def of(cls, runs: Sequence[Annealing]) -> "Pool":
        """Combine finished runs by averaging their measures: Ẑ is averaged, never log Ẑ."""
        if not all(run.finished for run in runs):
            raise RuntimeError("An unfinished run certifies nothing.")
        starts = len(runs[0].plan.starts)
        kept = [_joined(runs[first : first + starts]) for first in range(0, len(runs), starts)]
        positions, risks, logs = zip(*kept, strict=True)
        return cls(
            particles=np.concatenate(positions).reshape(-1, positions[0].shape[-1]),
            risks=np.concatenate(risks).ravel(),
            log_weights=np.concatenate(
                [log - np.log(len(log) * len(kept)) for log in logs]
            ).ravel(),
            run_log_z=np.array([log_mean_exp(log[:, -1]) for log in logs]),
        )

    @property
    def log_z(self) -> float:
        """log Ẑ, if one stage was kept."""
        return float(log_sum_exp(self.log_weights))

    def drawn(self, rng: np.random.Generator) -> "Pool":
        """Return one particle of one stage, drawn by its weight. With all of Ẑ, it is unbiased."""
        index = systematic(normalized(self.log_weights), 1, rng)
        log_z = np.array([self.log_z])
        return Pool(self.particles[index], self.risks[index], log_z, self.run_log_z)
