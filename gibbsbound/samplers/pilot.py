"""The pilot: a small, adaptive annealing run that does all the tuning.

Nothing that it estimates enters a certificate. It only chooses what later runs will do.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, freeze
from gibbsbound.samplers import kernels, population
from gibbsbound.samplers.runner import Runner
from gibbsbound.samplers.space import Frame, Space, aligned

ACCEPTANCE = 0.38  # log Z is most accurate for its cost near this rate
LONGEST_STEP = 1.5  # about the best for a coordinate that only the prior holds
SWEEPS = 4  # in each stage
GROUPS = 4  # of walkers, each with its own stream, so that threads change nothing
FROZEN_COST = 12.0  # of one error; a colder posterior differs little
OVERSHOOT = 2.0  # how far beyond the best β to look for a better one

Score = Callable[[float, float], float]  # a bound, from the risk and the KL


@dataclass(frozen=True, eq=False)
class Survey:
    """What the pilot saw at each of its stages, and the axes and steps that it settled on.

    `lengths` is the thermodynamic length ∫ sd(L_S) dβ: temperatures that are evenly spaced in it
    overlap equally. `noise` is the running variance of one walker's log weight.
    """

    m: int
    betas: Array
    lengths: Array
    log_z: Array
    risks: Array
    noise: Array
    steps: Array
    frame: Frame
    target: kernels.Target
    positions: Array

    def __post_init__(self) -> None:
        freeze(self)

    def length(self, beta: float) -> float:
        """Return the thermodynamic length from the prior to `beta`."""
        return float(np.interp(beta, self.betas, self.lengths))

    def ladder(self, beta: float, intervals: int, power: float = 1.0) -> Array:
        """Return temperatures from 0 to `beta`, evenly spaced in thermodynamic length.

        A `power` below 1 crowds them towards the cold end.
        """
        lengths = self.length(beta) * np.linspace(0, 1, intervals + 1) ** power
        betas = np.interp(lengths, self.lengths, self.betas)
        betas[-1] = beta
        return np.minimum(betas, beta)

    def steps_at(self, betas: Array) -> Array:
        """Return the step lengths, (β, axis), interpolated between the pilot's stages."""
        places = np.interp(betas, self.betas, np.arange(len(self.betas)))
        below = places.astype(int)
        above, share = np.minimum(below + 1, len(self.betas) - 1), (places - below)[:, None]
        return self.steps[below] ** (1 - share) * self.steps[above] ** share

    def scores(self, score: Score) -> Array:
        """Return the pilot's rough estimate of a bound at each of its stages."""
        stages = zip(self.betas, self.log_z, self.risks, strict=True)
        return np.array([_score(score, *stage) for stage in stages])


def explore(
    space: Space, goal: float | Score, walkers: int, rng: np.random.Generator, runner: Runner
) -> Survey:
    """Anneal to a given β, or until the minimum of a given bound has been passed."""
    pilot = _Pilot(space, walkers, rng, runner)
    least, best_beta = math.inf, 0.0
    # Below √m every bound still falls, whatever noise may suggest.
    end = 2 * math.sqrt(space.m) if callable(goal) else goal
    while pilot.betas[-1] < end:
        pilot.advance(math.inf if callable(goal) else end)
        runner.report("tuning", len(pilot.betas))
        if callable(goal):
            value = _score(goal, pilot.betas[-1], pilot.log_z[-1], pilot.risks[-1])
            if value < least:
                least, best_beta = value, pilot.betas[-1]
            end = max(2 * math.sqrt(space.m), min(OVERSHOOT * best_beta, FROZEN_COST * space.m))
    return pilot.survey()


def _score(score: Score, beta: float, log_z: float, risk: float) -> float:
    return score(risk, max(0.0, -log_z - beta * risk))


class _Pilot:
    """The pilot's walkers, and its record of the stages so far."""

    def __init__(self, space: Space, number: int, rng: np.random.Generator, runner: Runner) -> None:
        self.space, self.rng, self.runner = space, rng, runner
        self.frame, self.target = runner.call(lambda: space.frame(space.basis()), space.rows.size)
        size = len(self.target.columns)
        self.walkers = population.from_prior(number, size, rng)
        self.log_weights = np.zeros(number)
        self.streams = rng.spawn(GROUPS)
        self.margins = aligned(GROUPS, len(self.target.offsets))
        self.betas, self.lengths, self.log_z, self.noise = [0.0], [0.0], [0.0], [0.0]
        self.steps = [np.full(size, LONGEST_STEP)]
        self.rotated_at = 0.0
        self._move(0.0, 0.0, self.steps[0], 1)
        self.risks = [float(self.walkers.errors.mean()) / space.m]
        self.spread = float(self.walkers.errors.std()) / space.m

    def advance(self, limit: float) -> None:
        """Cool by about one unit of thermodynamic length, then correct the step lengths."""
        old, m = self.betas[-1], self.space.m
        stride = min(max(1 / (self.spread + 1e-12), 0.02 * old), max(old, 4.0))
        beta = min(limit, old + stride * (1 if old < FROZEN_COST * m else 30))
        if old > 3 * self.rotated_at and old < FROZEN_COST * m:
            self.runner.call(self._rotate, self.space.rows.size)
            self.rotated_at = old

        rates = self._move(old, beta, self.steps[-1], SWEEPS)
        steps = self.steps[-1] * np.exp(2.5 * (rates - ACCEPTANCE))
        self.steps.append(np.clip(steps, 1e-12, LONGEST_STEP))
        self.noise.append(self.noise[-1] + float(self.log_weights.var()))
        spread = float(self.walkers.errors.std()) / m
        population.resample(self.walkers, self.log_weights, self.rng)

        # Where the loss seems constant, a floor keeps a few temperatures in case it is not.
        length = min(max((beta - old) * (spread + self.spread) / 2, 0.25 * (1 - old / beta)), 3.0)
        self.betas.append(beta)
        self.lengths.append(self.lengths[-1] + length)
        self.log_z.append(float(self.log_weights[0]))
        self.risks.append(float(self.walkers.errors.mean()) / m)
        self.spread = spread

    def survey(self) -> Survey:
        """Freeze the record."""
        record = (self.betas, self.lengths, self.log_z, self.risks, self.noise, self.steps)
        betas, lengths, log_z, risks, noise, steps = (np.array(values) for values in record)
        # Each stage tuned its steps on few proposals, so neighbours pool what they found.
        for _ in range(3):
            steps[1:-1] = np.sqrt(steps[1:-1] * np.sqrt(steps[2:] * steps[:-2]))
        return Survey(
            self.space.m, betas, lengths, log_z, risks, noise, steps,
            self.frame, self.target, self.walkers.positions,
        )  # fmt: skip

    def _move(self, old: float, new: float, steps: Array, sweeps: int) -> Array:
        """Anneal all the groups, and return the acceptance rate along each axis."""
        number, m = len(self.log_weights), self.space.m
        accepted = np.zeros((GROUPS, len(steps)), np.int64)

        def move(group: int) -> None:
            part = slice(group * number // GROUPS, (group + 1) * number // GROUPS)
            kernels.anneal(
                self.target, population.some(self.walkers, part), self.log_weights[part], steps,
                old / m, new / m, sweeps, self.streams[group], self.margins[group],
                accepted[group],
            )  # fmt: skip

        self.runner.each(move, range(GROUPS), number * sweeps * self.target.columns.size)
        return accepted.sum(axis=0) / (number * sweeps)

    def _rotate(self) -> None:
        """Turn to axes that suit the present posterior, and carry the steps over to them."""
        old = self.frame.basis
        if old is None:
            return
        latent = self.frame.latent(self.walkers.positions, self.rng)
        del self.target  # a long table should not be held twice
        self.frame, self.target = self.space.frame(self.space.basis(latent))
        assert self.frame.basis is not None
        # A step is like a standard deviation, and precisions mix by squared cosines.
        overlap = (old.T @ self.frame.basis) ** 2
        excess = np.array(self.steps) ** -2 - LONGEST_STEP**-2
        self.steps = list((excess @ overlap + LONGEST_STEP**-2) ** -0.5)
        positions = latent @ self.frame.basis
        headings = np.where(self.rng.random(positions.shape) < 0.5, -1.0, 1.0)
        self.walkers = kernels.Walkers(positions, headings, self.walkers.errors)
