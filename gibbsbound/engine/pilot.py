"""The pilot: a small, adaptive annealing run that does all the tuning.

Nothing that it estimates enters a certificate. It only chooses what later runs will do.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine.annealing import cool
from gibbsbound.engine.runner import Runner
from gibbsbound.engine.survey import Score, Sketch, Survey, implied_kl
from gibbsbound.engine.target import Target
from gibbsbound.engine.terrain import Terrain
from gibbsbound.engine.walkers import Proposals, Walkers, random_headings
from gibbsbound.engine.weighing import MOST_FITTED

SWEEP_WORK = 3e7  # of all the walkers together
FEWEST_WALKERS = 16  # fewer misjudge the loss's spread
SAMPLED = 32  # walkers of each stage, from which a reference may later be fitted
RETUNING = 4  # stages' worth of tuning, for walkers in another mode
STUCK, MOST_TRIES = 0.02, 12  # an acceptance rate, and the tries in one stage to get above it
LEAP, LEAP_STAGES = 10.0, 4  # standard deviations, where a stage usually lowers the loss by one
OVERSHOOT = 2.0  # how far beyond the best β to look for a better one


class Pilot:
    """A population that cools by one unit of thermodynamic length a stage, and its record."""

    coarse = False
    turning_gap = 3.0  # the factor in β between changes of axes

    def __init__(
        self, terrain: Terrain, number: int, rng: np.random.Generator, runner: Runner
    ) -> None:
        self.terrain, self.rng, self.runner = terrain, rng, runner
        self.rows = self._rows_at(0.0)
        self.call(terrain.hold, self.rows)
        self.walkers, log_support = self.call(terrain.populate, number, rng)
        self.log_weights = np.full(number, log_support)
        self.streams, self.tuner = rng.spawn(terrain.pace.pilot_groups), terrain.tuner(self.coarse)
        self.betas, self.lengths, self.log_z = [0.0], [0.0], [log_support]
        self.means, self.variances = [np.zeros(self.target.size)], [np.ones(self.target.size)]
        self.turned_at, self.work, self.scores, self.samples = 0.0, 0.0, [math.inf], list[Array]()
        self.keeps_samples = not self.coarse and self.target.size <= MOST_FITTED
        self._sample()
        self._move(0.0, 0.0, self.tuner.record()[0], 1)
        self.statistics, self.spreads = [self._statistics()], [float(self._risks().std())]

    @property
    def target(self) -> Target:
        """The terrain's target, in its present axes."""
        return self.terrain.target

    @property
    def sweeps(self) -> int:
        """The number in each stage."""
        return 2 if self.coarse else self.terrain.pace.pilot_sweeps

    @staticmethod
    def population_size(terrain: Terrain, effort: float) -> int:
        """Return how many walkers to use."""
        usual = np.clip(SWEEP_WORK / terrain.cost, FEWEST_WALKERS, terrain.pace.pilot_walkers)
        return int(np.clip(usual * math.sqrt(effort), 8, 256))

    def explore(self, goal: float | Score) -> Survey:
        """Anneal to a given β, or until the minimum of a given bound has been found."""
        self._cool(goal)
        return self._survey()

    def restart(self, beta: float, latent: Array, log_z: float) -> None:
        """Forget all from `beta` on, and go on from other walkers there, which weigh `log_z`."""
        self._cool(beta)
        stages = int(np.searchsorted(self.betas, beta))
        for record in self._records:
            del record[stages:]
        self._take(self.terrain.positions(latent), np.zeros_like(self.walkers.totals))
        self.walkers.totals[:] = self.call(self.target.totals, self.walkers.positions)
        self._turn(beta)
        for _ in range(RETUNING):
            self._tune(beta, beta)
        self.tuner.forget(stages)
        self.log_weights[:] = log_z
        self._record(beta)

    def recorded(self, beta: float) -> tuple[float, float]:
        """Return log Z and the mean loss at some β, which has been passed."""
        stage = min(int(np.searchsorted(self.betas, beta)), len(self.betas) - 1)
        risk = float(np.interp(beta, self.betas, [each[-1] for each in self.statistics]))
        return self.log_z[stage] + (self.betas[stage] - beta) * (
            risk + self.statistics[stage][-1]
        ) / 2, risk

    def before_leap(self, beta: float) -> float | None:
        """Return the last β, if any is hotter than this, from which the walkers fell to a new mode.

        They may have found it long after it had become the heaviest.
        """
        risks, stages = (
            [each[-1] for each in self.statistics],
            int(np.searchsorted(self.betas, beta)),
        )
        for stage in range(stages - 1, 0, -1):
            fall = risks[stage] - risks[min(stage + LEAP_STAGES, stages)]
            if fall > LEAP * max(self.spreads[stage], 1 / self.betas[stage]):
                return self.betas[stage]
        return None

    def error(self, beta: float) -> float:
        """Return the nats by which its log Z may be off at some β, without anything being amiss."""
        return 2 + 3 * math.sqrt(
            2 * np.interp(beta, self.betas, self.lengths) / len(self.log_weights)
        )

    def walkers_at(self, beta: float) -> Array:
        """Return a few of those of the next colder stage."""
        stage = int(np.searchsorted(self.betas, beta))
        return (
            self.terrain.positions(self.samples[stage]) if self.samples else self.walkers.positions
        )

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function that may take long."""
        return self.runner.call(lambda: function(*arguments), self.terrain.cost)

    @property
    def _records(self) -> tuple[list[Any], ...]:
        """All that has an entry for each stage."""
        losses = self.statistics, self.spreads, self.scores
        return (
            self.betas,
            self.lengths,
            self.log_z,
            *losses,
            self.samples,
            self.means,
            self.variances,
        )

    def _cool(self, goal: float | Score) -> None:
        least, frozen = self.terrain.least_beta, self.terrain.frozen_beta
        while self.betas[-1] < (
            max(least, min(self._far_enough(goal), frozen)) if callable(goal) else goal
        ):
            self._advance(math.inf if callable(goal) else goal)
            self.runner.report("tuning", len(self.betas))

    def _advance(self, limit: float) -> None:
        """Cool by one stage."""
        old, frozen = self.betas[-1], self.terrain.frozen_beta
        # Once nothing changes any more, a stage can go much further.
        beta = min(limit, old + self._stride(old) * (1 if old < frozen else 30))
        if self.turning_gap * self.turned_at < old < frozen:
            self._turn(old)
        self._tune(old, beta)
        self._record(beta)

    def _tune(self, old: float, new: float) -> None:
        """Move the walkers, and then correct the step lengths, until every axis moves.

        Chains that are stuck along one can still swap, and agree, and be wrong.
        """
        stages = len(self.tuner.steps)
        for _ in range(1 if self.coarse else MOST_TRIES):
            steps = self.tuner.propose(old, new, self._precisions)
            self.tuner.learn(rates := self._move(old, new, steps, self.sweeps))
            self.tuner.forget(stages)
            if rates.min() > STUCK:
                break
            old = new

    def _record(self, beta: float) -> None:
        """End a stage."""
        old, terrain = self.betas[-1], self.terrain
        spread, positions = float(self._risks().std()), self.walkers.positions
        if terrain.sketches:
            self.call(terrain.watch, positions, beta, len(self.betas))
            self.means.append(positions.mean(axis=0))
            self.variances.append(positions.var(axis=0, ddof=1))
        self._sample()
        self._select()

        # Where the loss seems constant, a floor keeps a few temperatures in case it is not.
        length = max((beta - old) * (spread + self.spreads[-1]) / 2, 0.25 * (1 - old / beta))
        self.betas.append(beta)
        self.lengths.append(self.lengths[-1] + min(length, self._longest(old, beta)))
        self.log_z.append(float(self.log_weights[0]))
        self.statistics.append(self._statistics())
        self.spreads.append(spread)

    def _sample(self) -> None:
        if self.keeps_samples:
            positions = self.walkers.positions
            self.samples.append(self.terrain.latent(positions[:: -(-len(positions) // SAMPLED)]))

    def _survey(self) -> Survey:
        terrain, steps, sketch = self.terrain, self.tuner.record(), None
        # Each stage had few walkers and few proposals, so neighbours pool what they found.
        for _ in range(3):
            steps[1:-1] = np.sqrt(steps[1:-1] * np.sqrt(steps[2:] * steps[:-2]))
        if terrain.sketches:
            means, logs = np.array(self.means), np.log(np.array(self.variances) + 1e-300)
            for values in (means, logs):
                values[1:-1] = values[1:-1] / 2 + (values[2:] + values[:-2]) / 4
            sketch = Sketch(means, np.exp(logs / 2), terrain.near_rows(len(means)))
        betas, lengths, log_z = map(np.array, (self.betas, self.lengths, self.log_z))
        statistics, frozen = np.array(self.statistics), terrain.frozen_beta
        walkers = np.array(list(map(terrain.positions, self.samples))) if self.samples else None
        return Survey(
            betas, lengths, log_z, statistics, steps, terrain.unit, frozen, sketch, walkers=walkers
        )

    def _rows_at(self, beta: float) -> int:
        return self.terrain.rows

    def _stride(self, beta: float) -> float:
        unit = self.terrain.unit
        return min(max(1 / (self.spreads[-1] + 1e-12 * unit), 0.02 * beta), max(beta, 4.0 / unit))

    def _select(self) -> None:
        self.walkers.resample(self.log_weights, self.rng)

    def _longest(self, old: float, new: float) -> float:
        """Return the most thermodynamic length that a stage is believed to have."""
        return 3.0  # one stray walker can inflate the spread

    def _far_enough(self, score: Score) -> float:
        """Return the β by which the score's minimum will have been seen."""
        for stage in range(len(self.scores), len(self.betas)):
            self.scores.append(score(self.statistics[stage], self._kl(stage)))
        return OVERSHOOT * self.betas[int(np.argmin(self.scores))]

    def _kl(self, stage: int = -1) -> float:
        return implied_kl(self.betas[stage], self.log_z[stage], self.statistics[stage])

    def _risks(self) -> Array:
        return self.walkers.totals / self.target.weight(self.rows)

    def _precisions(self, at_walkers: bool) -> Array:
        return self.terrain.precisions(self.walkers.positions if at_walkers else None)

    def _statistics(self) -> Array:
        return np.append(self.terrain.statistics(self.walkers.positions), self._risks().mean())

    def _move(self, old: float, new: float, steps: Array, sweeps: int) -> Array:
        """Anneal all the groups, and return the acceptance rate along each axis."""
        rows = self.rows, self._rows_at(new)
        number, self.rows = len(self.log_weights), rows[1]
        if self.rows > self.target.rows:
            self.call(self.terrain.hold, self.rows)
        proposals, groups = Proposals.straight(steps[None]).at(0), len(self.streams)

        def move(group: int) -> Array:
            part = slice(group * number // groups, (group + 1) * number // groups)
            walkers, weights = self.walkers.part(part), self.log_weights[part]
            rng = self.streams[group]
            return cool(self.target, walkers, weights, proposals, (old, new), rows, sweeps, rng)

        work = number * sweeps * self.target.cost(rows[1])
        accepted, self.work = self.runner.each(move, range(groups), work), self.work + work
        if not np.isfinite(self.log_weights).all():
            raise FloatingPointError
        return np.sum(accepted, axis=0) / (number * sweeps)

    def _turn(self, beta: float) -> None:
        """Let the terrain turn its axes, if it allows that."""
        self.turned_at, turn = beta, None
        if turned := self.call(self.terrain.turn, self.walkers.positions, self.rng):
            positions, turn = turned
            self._take(positions, self.walkers.totals)
            # The old coordinates are taken to be uncorrelated.
            for stages, matrix in ((self.means, turn), (self.variances, turn**2)):
                stages[:] = (np.reshape(stages, (-1, len(matrix))) @ matrix).reshape(
                    len(stages), -1
                )
        self.tuner.rotate(turn)

    def _take(self, positions: Array, totals: Array) -> None:
        self.walkers = Walkers(positions, random_headings(positions, self.rng), totals)
