"""The pilot: a small, adaptive annealing run that does all the tuning.

Nothing that it estimates enters a certificate. It only chooses what later runs will do.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.samplers import kernels, population
from gibbsbound.samplers.energy import padded
from gibbsbound.samplers.runner import Runner
from gibbsbound.samplers.sketch import Sketcher
from gibbsbound.samplers.space import Space
from gibbsbound.samplers.survey import Score, Survey, divergence
from gibbsbound.samplers.tuning import Tuning

ACCEPTANCE = 0.38  # log Z is most accurate for its cost near this rate
HAMILTONIAN_ACCEPTANCE = 0.75  # a refused trajectory wastes more than a refused step
LONGEST_STEP = 1.5  # about the best for a coordinate that only the prior holds
FEEDBACK = 2.5  # the change in a step's logarithm, for an acceptance rate that is off by 1
SWEEPS = 4  # in each stage
GROUPS = 4  # of walkers, each with its own stream, so that threads change nothing
FROZEN_COST = 12.0  # of one error; a colder posterior differs little
COLDEST_COST = 1e6  # of a typical real-valued loss, which never freezes
OVERSHOOT = 2.0  # how far beyond the best β to look for a better one
ROWS_PER_BETA = 8  # a subset of this many rows for each unit of β adds a few % to the KL
SPARE_ROWS = 2**17  # read ahead of a growing subset, so that it is not rebuilt at every stage
FEWEST_ROWS = 2048  # a smaller subset saves little beside a step's fixed cost

Assess = Callable[[Array, slice], Array]  # from scores on some rows to statistics, by walker


def explore(
    space: Space,
    goal: float | Score,
    walkers: int,
    rng: np.random.Generator,
    runner: Runner,
    assess: Assess | None = None,
    *,
    sketch: bool = False,
) -> Survey:
    """Anneal to a given β, or until the minimum of a given bound has been found.

    A `sketch` is made only for coordinate moves, by a pilot that has walkers enough.
    """
    pilot = (_CoarsePilot if space.shuffled else _Pilot)(space, walkers, rng, runner, assess)
    if sketch and not (space.shuffled or space.smooth):
        pilot.sketcher = Sketcher(pilot.energy)
    end = pilot.least_beta if callable(goal) else goal
    while pilot.betas[-1] < end:
        pilot.advance(math.inf if callable(goal) else end)
        runner.report("tuning", len(pilot.betas))
        if callable(goal):
            end = max(pilot.least_beta, min(pilot.far_enough(goal), pilot.frozen))
    return pilot.survey()


class _Pilot:
    """A population that cools by one unit of thermodynamic length a stage, and its record."""

    sweeps = SWEEPS
    rotation_gap = 3.0  # the factor in β between changes of basis
    sketcher: Sketcher | None = None

    def __init__(
        self,
        space: Space,
        number: int,
        rng: np.random.Generator,
        runner: Runner,
        assess: Assess | None,
    ) -> None:
        self.space, self.rng, self.runner, self.assess = space, rng, runner, assess
        counts, units = space.loss.counts, space.sample.units
        self.frozen = (FROZEN_COST if counts else COLDEST_COST) * units / space.unit
        # Below this every bound still falls, whatever noise may suggest.
        self.least_beta = (2 * math.sqrt(units) if counts else units / 4) / space.unit
        self.rows = self.rows_at(0.0)
        self.frame, self.energy = self._call(lambda: space.frame(space.basis(), self.rows))
        self.walkers = population.from_prior(number, self.energy, rng)
        self.log_weights = np.zeros(number)
        self.streams = rng.spawn(GROUPS)
        self.betas, self.lengths, self.log_z, self.noise = [0.0], [0.0], [0.0], [0.0]
        self.steps = [np.full(self.energy.size, LONGEST_STEP)]
        # Hamiltonian steps are these fractions of what would suit one coordinate alone.
        self.fractions = [1 / self.energy.target.leapfrogs if space.smooth else 1.0]
        self.rotated_at, self.least, self.best_beta = 0.0, math.inf, 0.0
        self._move(0.0, 0.0, self.steps[0], 1)
        self.statistics, self.spread = [self._statistics()], self._spread()

    def advance(self, limit: float) -> None:
        """Cool by one stage, then correct the step lengths."""
        old = self.betas[-1]
        beta = min(limit, old + self.stride(old) * (1 if old < self.frozen else 30))
        if old > self.rotation_gap * self.rotated_at and old < self.frozen:
            self._call(self._rotate)
            self.rotated_at = old
        steps = self._by_curvature(beta) if self.space.smooth else self.anticipated(old, beta)
        rates = self._move(old, beta, steps, self.sweeps)
        fraction = self.fractions[-1]
        if self.space.smooth:
            fraction *= math.exp(0.6 * (rates.mean() - HAMILTONIAN_ACCEPTANCE))
            fraction = min(fraction, 1.2 / self.energy.target.leapfrogs)  # beyond a quarter turn
        self.fractions.append(fraction)
        self.steps.append(steps if self.space.smooth else self.corrected(steps, rates))
        self.noise.append(self.noise[-1] + float(self.log_weights.var()))
        spread = self._spread()
        if sketcher := self.sketcher:
            self._call(lambda: sketcher.add(self.energy, self.walkers.positions, beta))
        self.select()

        # Where the loss seems constant, a floor keeps a few temperatures in case it is not.
        length = max((beta - old) * (spread + self.spread) / 2, 0.25 * (1 - old / beta))
        self.betas.append(beta)
        self.lengths.append(self.lengths[-1] + self.capped(length, old, beta))
        self.log_z.append(float(self.log_weights[0]))
        self.statistics.append(self._statistics())
        self.spread = spread

    def survey(self) -> Survey:
        """Freeze the record."""
        steps = np.array(self.steps) * np.array(self.fractions)[:, None]
        # Each stage tuned its steps on few proposals, so neighbours pool what they found.
        for _ in range(3):
            steps[1:-1] = np.sqrt(steps[1:-1] * np.sqrt(steps[2:] * steps[:-2]))
        record = (self.betas, self.lengths, self.log_z, self.statistics, self.noise)
        betas, lengths, log_z, statistics, noise = map(np.array, record)
        frame = self._call(lambda: self.space.widened(self.frame))
        return Survey(
            betas, lengths, log_z, statistics, noise, steps, frame, self.energy,
            self.walkers.positions, self.space.unit, self.frozen, self.rows_per_beta, self.settles,
            self.sketcher.finish(self.energy) if self.sketcher else None,
        )  # fmt: skip

    # What a coarse pilot does otherwise.

    rows_per_beta: float | None = None
    settles = False

    def rows_at(self, beta: float) -> int:
        return self.space.m

    def stride(self, beta: float) -> float:
        unit = self.space.unit
        return min(max(1 / (self.spread + 1e-12 * unit), 0.02 * beta), max(beta, 4.0 / unit))

    def anticipated(self, old: float, new: float) -> Array:
        return self.steps[-1]

    def corrected(self, steps: Array, rates: Array) -> Array:
        return corrected(steps, rates)

    def select(self) -> None:
        population.resample(self.walkers, self.log_weights, self.rng)

    def capped(self, length: float, old: float, new: float) -> float:
        return min(length, 3.0)  # one stray walker can inflate the spread

    def far_enough(self, score: Score) -> float:
        """Return the β by which the score's minimum will have been seen."""
        stage = self.betas[-1], self.log_z[-1], self.statistics[-1]
        if (value := score(stage[2], divergence(*stage))) < self.least:
            self.least, self.best_beta = value, stage[0]
        return OVERSHOOT * self.best_beta

    def _call(self, function: Callable) -> Any:
        return self.runner.call(function, self.space.m * self.space.dimension)

    def _spread(self) -> float:
        return float(self.walkers.errors.std()) / self.energy.total(self.rows)

    def _latent(self) -> Array:
        return self.frame.latent(self.walkers.positions, None)

    def _statistics(self) -> Array:
        risk = float(self.walkers.errors.mean()) / self.energy.total(self.rows)
        if self.assess is None:
            return np.array([risk])
        return np.append(self.assess(*self.space.scores(self._latent())).mean(axis=0), risk)

    def _by_curvature(self, beta: float) -> Array:
        precisions = self.space.precisions(self.energy, self._latent())
        return LONGEST_STEP / np.sqrt(1 + beta * precisions)

    def _move(self, old: float, new: float, steps: Array, sweeps: int) -> Array:
        """Anneal all the groups, and return the acceptance rate along each axis."""
        number, old_total = len(self.log_weights), self.energy.total(self.rows)
        self.rows = self.rows_at(new)
        if self.rows > self.energy.rows:
            del self.energy  # a long table should not be held twice
            held = self.rows + min(self.rows, SPARE_ROWS)
            self.energy = self._call(lambda: self.space.frame(self.frame.basis, held))[1]
        target, total = self.energy.on(self.rows), self.energy.total(self.rows)
        self.log_weights += (old / old_total - old / total) * self.walkers.errors
        accepted = np.zeros((GROUPS, len(steps)), np.int64)
        proposals = Tuning.plain(steps[None] * self.fractions[-1]).at(0)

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

    def _rotate(self) -> None:
        """Turn to axes that suit the present posterior, and carry the steps over to them."""
        old, classes = self.frame.basis, self.space.classes
        if old is None:
            return
        latent, held = self.frame.latent(self.walkers.positions, self.rng), self.energy.rows
        del self.energy
        self.frame, self.energy = self.space.frame(self.space.basis(latent), held)
        assert self.frame.basis is not None
        turn = old.T @ self.frame.basis
        if self.sketcher:
            self.sketcher.rotate(turn)
        # A step is like a standard deviation, and precisions mix by squared cosines.
        excess = _excess(np.array(self.steps)).reshape(len(self.steps) * classes, -1)
        self.steps = list(_steps(excess @ turn**2).reshape(len(self.steps), -1))
        positions = (latent @ self.frame.basis).reshape(len(latent), -1)
        headings = np.where(self.rng.random(positions.shape) < 0.5, -1.0, 1.0)
        self.walkers = kernels.Walkers(positions, headings, self.walkers.errors)


class _CoarsePilot(_Pilot):
    """For a large problem: a few independent walkers, long strides, and a subset of the rows.

    So few proposals cannot tune each axis. The rows' curvature gives the steps' proportions,
    and the acceptance rate their common scale.
    """

    sweeps = 2
    rotation_gap = 10.0
    growth = 1.35  # of β in a stage

    def __init__(
        self,
        space: Space,
        number: int,
        rng: np.random.Generator,
        runner: Runner,
        assess: Assess | None,
    ) -> None:
        weights = space.sample.weights
        # Uneven weights leave fewer effective rows.
        unevenness = 1.0 if weights is None else float(np.mean(weights**2) / weights.mean() ** 2)
        self.rows_per_beta = ROWS_PER_BETA * unevenness * space.unit
        self.settles = space.loss.counts
        self.shape: Array | None = None
        super().__init__(space, number, rng, runner, assess)

    def rows_at(self, beta: float) -> int:
        return subset(beta, self.rows_per_beta, self.space.m)

    def stride(self, beta: float) -> float:
        return max(super().stride(beta), (self.growth - 1) * beta)

    def anticipated(self, old: float, new: float) -> Array:
        if self.shape is None or self.rotated_at == old:
            shape = self.space.precisions(self.energy, self._latent() if old else None)
            self.shape = shape / (shape.max() or 1.0) + 1e-300
        # Keep the steps of the axes that the rows hold, which halve as β doubles.
        excess = _excess(self.steps[-1])
        strength = max(excess.sum() / self.shape.sum(), 0.01)
        return _steps(self.shape * strength * (new / old if old else 1.0) ** 1.5)

    def corrected(self, steps: Array, rates: Array) -> Array:
        excess = _excess(steps)
        rate = np.average(rates, weights=excess * steps**2 + 1e-300)
        return _steps(excess * math.exp(-2 * FEEDBACK * (rate - ACCEPTANCE)))

    def select(self) -> None:
        # Resampling would leave copies of one walker, and so no spread to measure.
        self.log_weights[:] = self.log_weights.mean()

    def capped(self, length: float, old: float, new: float) -> float:
        # Walkers that lag by different amounts overstate the energy's variance, which is about
        # the number of coordinates that the rows hold, and so no more than the KL.
        held = min(self.energy.size, 10 + divergence(old, self.log_z[-1], self.statistics[-1]))
        return min(length, math.sqrt(held) * (1 - old / new))

    def far_enough(self, score: Score) -> float:
        """Under the 0-1 loss, return the β at which risk and KL trade as the score prices them.

        Along the Gibbs posteriors a unit of risk costs β nats. Unlike the score itself, that
        price is hardly moved by the noise of a growing subset.
        """
        if not self.settles:
            return super().far_enough(score)
        statistics = np.clip(self.statistics[-1], 1 / self.space.m, 0.99)
        kl = divergence(self.betas[-1], self.log_z[-1], self.statistics[-1])
        base = score(statistics, kl)
        per_risk = (score(statistics * 1.001, kl) - base) / (0.001 * statistics[-1])
        per_nat = score(statistics, kl + 1) - base
        return per_risk / per_nat / math.sqrt(self.growth) if per_nat > 0 else math.inf


def corrected(steps: Array, rates: Array) -> Array:
    """Return steps that would be accepted at nearer the best rate than these were."""
    return np.clip(steps * np.exp(FEEDBACK * (rates - ACCEPTANCE)), 1e-12, LONGEST_STEP)


def subset(beta: float, rows_per_beta: float | None, m: int) -> int:
    """Return how many of the m rows the energy reads at `beta`."""
    if rows_per_beta is None:
        return m
    return min(m, padded(max(FEWEST_ROWS, math.ceil(rows_per_beta * beta))))


def _excess(steps: Array) -> Array:
    """Return the precision that the rows add along each axis, in the steps' own units."""
    return steps**-2 - LONGEST_STEP**-2


def _steps(excess: Array) -> Array:
    return (excess + LONGEST_STEP**-2) ** -0.5
