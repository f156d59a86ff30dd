"""The pilot: a small, adaptive annealing run that does all the tuning.

Nothing that it estimates enters a certificate. It only chooses what later runs will do.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine import population
from gibbsbound.engine.policy import Policy
from gibbsbound.engine.runner import Runner
from gibbsbound.engine.sketch import Sketcher
from gibbsbound.engine.survey import Score, Survey, divergence
from gibbsbound.engine.tuning import Tuning
from gibbsbound.kernels import kernels
from gibbsbound.kernels.energy import STEP_OVERHEAD
from gibbsbound.kernels.space import Space

GROUPS = 4  # of walkers, each with its own stream, so that threads change nothing

Assess = Callable[[Array, slice], Array]  # from scores on some rows to statistics, by walker


class Pilot:
    """A population that cools by one unit of thermodynamic length a stage, and its record."""

    coarse = False
    goes_past = False  # whether the best β must be passed, even if it can be foretold

    def __init__(
        self,
        space: Space,
        policy: Policy,
        number: int,
        rng: np.random.Generator,
        runner: Runner,
        assess: Assess | None = None,
    ) -> None:
        self.space, self.policy, self.rng = space, policy, rng
        self.runner, self.assess = runner, assess
        hottest, coldest = space.sample.loss.beta_range(space.sample.units)
        self.least_beta, self.frozen = hottest / space.unit, coldest / space.unit
        self.rows, self.basis = self._rows_at(0.0), self._call(space.basis)
        self.frame, self.energy = self._call(lambda: space.frame(self.basis, self.rows))
        self.walkers = population.from_prior(number, self.energy, rng)
        self.log_weights = np.zeros(number)
        self.streams = rng.spawn(GROUPS)
        self.betas, self.lengths, self.log_z, self.noise = [0.0], [0.0], [0.0], [0.0]
        self.tuner = space.explorer.tuner(policy, self.energy, self.coarse)
        sketches = policy.SKETCHES and space.explorer.sketches and not self.coarse
        self.sketcher = Sketcher(policy, self.energy, space.prior.transport) if sketches else None
        self.rotated_at, self.least, self.best_beta = 0.0, math.inf, 0.0
        self._move(0.0, 0.0, self.tuner.record()[0], 1)
        self.statistics, self.spread = [self._statistics()], self._spread()

    @staticmethod
    def population_size(space: Space, policy: Policy, effort: float) -> int:
        """Return how many walkers to use."""
        work = space.size * (space.m + STEP_OVERHEAD)
        usual = np.clip(policy.PILOT_WORK / work, *policy.PILOT_WALKERS)
        return int(np.clip(usual * math.sqrt(effort), 8, 256))

    def explore(self, goal: float | Score) -> Survey:
        """Anneal to a given β, or until the minimum of a given bound has been found."""
        end = self.least_beta if callable(goal) else goal
        while self.betas[-1] < end:
            self._advance(math.inf if callable(goal) else end)
            self.runner.report("tuning", len(self.betas))
            if callable(goal):
                end = max(self.least_beta, min(self._far_enough(goal), self.frozen))
        survey, framed = self._survey(), (self.frame, self.energy)
        return self._call(lambda: survey.within(self.space, self.policy, framed))

    def _advance(self, limit: float) -> None:
        """Cool by one stage, then correct the step lengths."""
        old, (sweeps, rotation_gap) = self.betas[-1], self._rhythm()
        beta = min(limit, old + self._stride(old) * (1 if old < self.frozen else 30))
        if old > rotation_gap * self.rotated_at and old < self.frozen:
            self.tuner.rotate(self._call(self._rotate))
            self.rotated_at = old
        steps = self.tuner.propose(old, beta, self._precisions)
        self.tuner.learn(self._move(old, beta, steps, sweeps))
        self.noise.append(self.noise[-1] + float(self.log_weights.var()))
        spread = self._spread()
        if sketcher := self.sketcher:
            self._call(lambda: sketcher.add(self.energy, self.walkers.positions, beta))
        self._select()

        # Where the loss seems constant, a floor keeps a few temperatures in case it is not.
        length = max((beta - old) * (spread + self.spread) / 2, 0.25 * (1 - old / beta))
        self.betas.append(beta)
        self.lengths.append(self.lengths[-1] + min(length, self._longest(old, beta)))
        self.log_z.append(float(self.log_weights[0]))
        self.statistics.append(self._statistics())
        self.spread = spread

    def _survey(self) -> Survey:
        steps = self.tuner.record()
        # Each stage tuned its steps on few proposals, so neighbours pool what they found.
        for _ in range(3):
            steps[1:-1] = np.sqrt(steps[1:-1] * np.sqrt(steps[2:] * steps[:-2]))
        record = (self.betas, self.lengths, self.log_z, self.statistics, self.noise)
        betas, lengths, log_z, statistics, noise = map(np.array, record)
        return Survey(
            betas, lengths, log_z, statistics, noise, steps, self.walkers.positions, self.basis,
            self.energy.rows, self.space.unit, self.frozen,
            self.sketcher.finish() if self.sketcher else None,
        )  # fmt: skip

    def _rhythm(self) -> tuple[int, float]:
        """Return the sweeps in a stage, and the factor in β between changes of basis."""
        return self.policy.PILOT_SWEEPS, self.policy.ROTATION_GAP

    def _rows_at(self, beta: float) -> int:
        return self.space.m

    def _read(self, beta: float) -> None:
        """Make the energy that of `beta`."""

    def _stride(self, beta: float) -> float:
        unit = self.space.unit
        return min(max(1 / (self.spread + 1e-12 * unit), 0.02 * beta), max(beta, 4.0 / unit))

    def _select(self) -> None:
        population.resample(self.walkers, self.log_weights, self.rng)

    def _longest(self, old: float, new: float) -> float:
        """Return the most thermodynamic length that a stage is believed to have."""
        return 3.0  # one stray walker can inflate the spread

    def _far_enough(self, score: Score) -> float:
        """Return the β by which the score's minimum will have been seen."""
        stage = self.betas[-1], self.log_z[-1], self.statistics[-1]
        if (value := score(stage[2], divergence(*stage))) < self.least:
            self.least, self.best_beta = value, stage[0]
        return self.policy.OVERSHOOT * self.best_beta

    def _call(self, function: Callable) -> Any:
        return self.runner.call(function, self.space.m * self.space.dimension)

    def _spread(self) -> float:
        return float(self.walkers.errors.std()) / self.energy.total(self.rows)

    def _latent(self) -> Array:
        return self.frame.latent(self.walkers.positions, None)

    def _precisions(self, at_walkers: bool) -> Array:
        return self.space.precisions(self.energy, self._latent() if at_walkers else None)

    def _statistics(self) -> Array:
        risk = float(self.walkers.errors.mean()) / self.energy.total(self.rows)
        if self.assess is None:
            return np.array([risk])
        return np.append(self.assess(*self.space.scores(self._latent())).mean(axis=0), risk)

    def _move(self, old: float, new: float, steps: Array, sweeps: int) -> Array:
        """Anneal all the groups, and return the acceptance rate along each axis."""
        number, old_total = len(self.log_weights), self.energy.total(self.rows)
        self._read(new)
        target, total = self.energy.on(self.rows), self.energy.total(self.rows)
        self.log_weights += (old / old_total - old / total) * self.walkers.errors
        accepted = np.zeros((GROUPS, len(steps)), np.int64)
        proposals = Tuning.plain(steps[None]).at(0)

        def move(group: int) -> None:
            part = slice(group * number // GROUPS, (group + 1) * number // GROUPS)
            with self.energy.working() as scratch:
                kernels.anneal(
                    target, population.some(self.walkers, part), self.log_weights[part], proposals,
                    old / total, new / total, sweeps, self.streams[group], scratch, accepted[group],
                )  # fmt: skip

        self.runner.each(move, range(GROUPS), number * sweeps * self.energy.sweep_work(self.rows))
        if not np.isfinite(self.log_weights).all():
            raise FloatingPointError
        return accepted.sum(axis=0) / (number * sweeps)

    def _rotate(self) -> Array | None:
        """Turn to axes that suit the present posterior, and return the turn, if one is allowed."""
        if (old := self.frame.basis) is None:
            return None
        latent, held = self.frame.latent(self.walkers.positions, self.rng), self.energy.rows
        del self.energy  # a long table should not be held twice
        self.basis = self.space.basis(latent)
        self.frame, self.energy = self.space.frame(self.basis, held)
        assert self.frame.basis is not None
        turn = old.T @ self.frame.basis
        if self.sketcher:
            self.sketcher.rotate(turn)
        positions = (latent @ self.frame.basis).reshape(len(latent), -1)
        headings = np.where(self.rng.random(positions.shape) < 0.5, -1.0, 1.0)
        self.walkers = kernels.Walkers(positions, headings, self.walkers.errors)
        return turn
