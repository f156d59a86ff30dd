"""The pilot of a large problem, which reads a random subset of the rows that grows with β.

The rows come shuffled, so a subset is the first few. docs/guarantee.md shows why that is sound.
"""

import math
from dataclasses import replace

import numpy as np

from gibbsbound.engine.pilot import Pilot
from gibbsbound.engine.survey import Score, Survey, implied_kl
from gibbsbound.engine.target import padded
from gibbsbound.engine.terrain import Terrain

ROWS_PER_BETA = 8  # a subset of this many rows for each unit of β adds a few % to the KL
FEWEST_ROWS = 2048  # a smaller subset saves little beside a step's fixed work
COARSE_WORK = 1e8  # in a sweep of all the walkers, of which there are 2 to 8
ROWS_PER_PAIR = 100_000  # a long table earns two more walkers for so many rows
GROWTH = 1.35  # of β in a stage


def subset_size(rows_per_beta: float, beta: float, rows: int) -> int:
    """Return how many of the `rows` are read at `beta`."""
    return min(rows, padded(max(FEWEST_ROWS, math.ceil(rows_per_beta * beta))))


class CoarsePilot(Pilot):
    """A few independent walkers, which take long strides."""

    coarse, turning_gap = True, 10.0
    # If the loss is the bound's own, the best β can be foretold. This is the multiple to stop at.
    stop_at: float | None = None

    @staticmethod
    def population_size(terrain: Terrain, effort: float) -> int:
        pairs = COARSE_WORK / terrain.cost / 2 + terrain.rows / ROWS_PER_PAIR
        return 2 * int(np.clip(pairs, 1, 4))

    @property
    def _rows_per_beta(self) -> float:
        return ROWS_PER_BETA * self.terrain.unevenness * self.terrain.unit

    def _survey(self) -> Survey:
        foretold = self.stop_at is not None
        return replace(super()._survey(), rows_per_beta=self._rows_per_beta, foretold=foretold)

    def _rows_at(self, beta: float) -> int:
        return subset_size(self._rows_per_beta, beta, self.terrain.rows)

    def _stride(self, beta: float) -> float:
        return max(super()._stride(beta), (GROWTH - 1) * beta)

    def _select(self) -> None:
        # Resampling would leave copies of one walker, and so no spread to measure.
        self.log_weights[:] = self.log_weights.mean()

    def _longest(self, old: float, new: float) -> float:
        # These walkers have not settled, so their energies differ too much. The true variance is
        # about the number of coordinates that the rows constrain, and each of those adds to the KL.
        kl = implied_kl(old, self.log_z[-1], self.statistics[-1])
        return math.sqrt(min(self.target.size, 10 + kl)) * (1 - old / new)

    def _far_enough(self, score: Score) -> float:
        """Return the β to stop at, from the bound's slopes if they foretell it.

        Along the Gibbs posteriors, lowering the risk by 1 raises the KL by β. So the bound is
        least where β is its slope in the risk over its slope in the KL. Unlike the bound itself,
        that ratio is hardly moved by the noise of a growing subset.
        """
        if self.stop_at is None or len(self.betas) == 1:
            return super()._far_enough(score)
        statistics, kl = np.clip(self.statistics[-1], 1 / self.terrain.rows, 0.99), self._kl()
        bound = score(statistics, kl)
        per_risk = (score(statistics * 1.001, kl) - bound) / (0.001 * statistics[-1])
        per_nat = score(statistics, kl + 1) - bound
        best = per_risk / per_nat if per_nat > 0 else math.inf
        return self.stop_at * best / math.sqrt(GROWTH)
