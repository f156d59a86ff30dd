"""Certifying a large problem on a random subset of its rows, which grows with β.

The rows come shuffled, so a subset is the first few. docs/guarantee.md shows why that is sound.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from gibbsbound.engine.annealing import Plan
from gibbsbound.engine.pilot import Pilot
from gibbsbound.engine.policy import Policy
from gibbsbound.engine.survey import Score, Survey, divergence
from gibbsbound.kernels.energy import STEP_OVERHEAD, padded
from gibbsbound.kernels.explorers import Explorer
from gibbsbound.kernels.space import FITTED_ROWS, Space

MOST_ROWS = 4_000_000  # about the most that a certificate reads of a long table
SPARE_ROWS = 2**17  # read ahead of a growing subset, so that it is not rebuilt at every stage
FLOAT64_CELLS = 2e6  # a larger table is held in float32


class GrowingSpace(Space):
    """A space whose rows are computed only as far as they are read."""

    pooling = 1.0  # a few walkers cannot show each row's own spread
    is_whole = False

    def __init__(self, explorer: Explorer) -> None:
        cells = len(explorer.sample.targets) * explorer.prior.size
        super().__init__(explorer, np.float32 if cells > FLOAT64_CELLS else float)

    def _start(self) -> None:
        self._fitted = slice(0, FITTED_ROWS)
        self._fill(min(self.m, FITTED_ROWS))
        if self._filled == self.m:
            self._narrow()


class CoarsePilot(Pilot):
    """A few independent walkers, which take long strides."""

    coarse = True

    @staticmethod
    def population_size(space: Space, policy: Policy, effort: float) -> int:
        work = space.size * (space.m + STEP_OVERHEAD)
        pairs = policy.COARSE_WORK / work / 2 + space.m / policy.ROWS_PER_PAIR
        return 2 * int(np.clip(pairs, 1, 4))

    @cached_property
    def _rows_per_beta(self) -> float:
        weights = self.space.sample.weights
        # Uneven weights leave fewer effective rows.
        unevenness = 1.0 if weights is None else float(np.mean(weights**2) / weights.mean() ** 2)
        return self.policy.ROWS_PER_BETA * unevenness * self.space.unit

    def _survey(self) -> Survey:
        settled = self.space.sample.loss.is_error
        return replace(super()._survey(), rows_per_beta=self._rows_per_beta, settled=settled)

    def _rhythm(self) -> tuple[int, float]:
        return self.policy.COARSE_SWEEPS, self.policy.COARSE_ROTATION_GAP

    def _rows_at(self, beta: float) -> int:
        return _size(self.policy, self._rows_per_beta * beta, self.space.m)

    def _read(self, beta: float) -> None:
        self.rows = self._rows_at(beta)
        if self.rows > self.energy.rows:
            del self.energy  # a long table should not be held twice
            held = self.rows + min(self.rows, SPARE_ROWS)
            self.energy = self._call(lambda: self.space.frame(self.basis, held))[1]

    def _stride(self, beta: float) -> float:
        return max(super()._stride(beta), (self.policy.GROWTH - 1) * beta)

    def _select(self) -> None:
        # Resampling would leave copies of one walker, and so no spread to measure.
        self.log_weights[:] = self.log_weights.mean()

    def _longest(self, old: float, new: float) -> float:
        # These walkers have not settled, so their energies differ too much. The true variance is
        # about the number of coordinates that the rows constrain, and each of those adds to the KL.
        held = min(self.energy.size, 10 + divergence(old, self.log_z[-1], self.statistics[-1]))
        return math.sqrt(held) * (1 - old / new)

    def _far_enough(self, score: Score) -> float:
        """Return the best β as the bound's slopes foretell it, if the loss is the bound's own.

        Along the Gibbs posteriors, lowering the risk by 1 raises the KL by β. So the bound is
        least where β is its slope in the risk over its slope in the KL. Unlike the bound itself,
        that ratio is hardly moved by the noise of a growing subset.
        """
        if not self.space.sample.loss.is_error:
            return super()._far_enough(score)
        statistics = np.clip(self.statistics[-1], 1 / self.space.m, 0.99)
        kl = divergence(self.betas[-1], self.log_z[-1], self.statistics[-1])
        base = score(statistics, kl)
        per_risk = (score(statistics * 1.001, kl) - base) / (0.001 * statistics[-1])
        per_nat = score(statistics, kl + 1) - base
        beyond = self.policy.PATH_OVERSHOOT if self.goes_past else 1.0
        best = per_risk / per_nat if per_nat > 0 else math.inf
        return beyond * best / math.sqrt(self.policy.GROWTH)


def lives(survey: Survey, beta: float, needed: float, effort: float) -> tuple[int, float]:
    """Return how many particles should share the `needed` sweeps, and how many each gets."""
    policy, length = survey.policy, max(survey.length(beta), 2.0)
    total = effort * max(needed, policy.LARGE_MEMORY * length)
    # Where log Ẑ is uncertain by nats, one long life is worth more than many short ones.
    pairs = int(np.clip(total / (2 * policy.LARGE_MEMORY * length**2), 1, policy.FEWEST_PARTICLES))
    stages = survey.ladder(beta, 20, policy.COLD_CROWDING)
    work = np.mean([survey.energy.sweep_work(rows_at(survey, stage)) for stage in stages])
    most = effort * min(policy.LONGEST_RUN / work, policy.LONGEST_LIFE)
    return 2 * pairs, float(min(total / pairs, most))


def rows_at(survey: Survey, beta: float) -> int:
    """Return how many rows the energy reads at `beta`."""
    assert survey.rows_per_beta is not None
    return _size(survey.policy, survey.rows_per_beta * beta, survey.energy.rows)


def expected_shortfall(survey: Survey, plan: Plan, beta: float) -> float:
    """Return how far below log Z, in nats, a run on `plan` is expected to end."""
    sweeps = plan.sweeps * len(plan.tuning)
    return survey.policy.LARGE_MEMORY * survey.length(beta) ** 2 / (2 * sweeps)


def _size(policy: Policy, wanted: float, rows: int) -> int:
    return min(rows, padded(max(policy.FEWEST_ROWS, math.ceil(wanted))))
