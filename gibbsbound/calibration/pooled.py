"""A sweep's draws from all its rungs, weighted to stand for each resample's posterior."""

import numpy as np

from gibbsbound.arrays import Array, blocks, normalized
from gibbsbound.calibration.estimands import Estimands
from gibbsbound.calibration.misses import of_tails
from gibbsbound.calibration.resamples import Resamples
from gibbsbound.studies.task import Task
from gibbsbound.sweeps.tracing import Tempered

MOST_DRAWS = 24_000
FEWEST_ON_A_RUNG = 50  # of each chain, however long the ladder
AT_ONCE = 1024  # draws, so that a block of their scores has about as many rows
NEGLIGIBLE = 14.0  # nats below the heaviest draw
ROUNDING = 1e-12  # of a mean: a draw that is as near is on neither side


class Pooled:
    """Some of the draws, with each resample's mean loss under each."""

    def __init__(
        self, task: Task, tempered: Tempered, resamples: Resamples, estimands: Estimands
    ) -> None:
        part, rows = tempered.draws, task.rows
        stride = min(-(-part.risks.size // MOST_DRAWS), -(-part.risks.shape[1] // FEWEST_ON_A_RUNG))

        def thinned(values: Array) -> Array:
            return values[:, ::stride].reshape(-1, *values.shape[3:])

        def tally(scores: Array, block: slice) -> Array:
            return resamples.shares(block) @ task.loss.values(scores, rows.targets[block])

        coefficients = thinned(part.coefficients)
        self.risks = np.empty((len(resamples), len(coefficients)))
        for start in range(0, len(coefficients), AT_ONCE):
            some = slice(start, start + AT_ONCE)
            [self.risks[:, some]] = task.ensemble(part.features, coefficients[some]).sums(
                rows, tally
            )
        self._part, self._all_values = part, estimands(part.flat)
        self.values = thinned(self._all_values.reshape(*part.risks.shape, -1))
        self.log_masses = thinned(part.log_masses)
        self.positions = thinned(tempered.chains.positions())
        self._least, self._most = self.risks.min(axis=0), self.risks.max(axis=0)

    def near(self, beta: float) -> Array:
        """Return the places of the draws that have any weight in some resample's posterior."""
        heaviest = np.max(self.log_masses - beta * self._most)
        return np.flatnonzero(self.log_masses - beta * self._least >= heaviest - NEGLIGIBLE)

    def weights(self, beta: float, resamples: int | slice, near: Array) -> Array:
        """Return some draws' weights in the posteriors of some resamples. The sample's own is 0."""
        return normalized(self.log_masses[near] - beta * self.risks[resamples].take(near, axis=-1))

    def means(self, beta: float) -> Array:
        """Return the sample's own posterior mean of each estimand."""
        return self._part.weights(beta) @ self._all_values  # an error here would shift every miss

    def misses(self, beta: float, level: float) -> tuple[Array, Array]:
        """Return the misses, (resample, estimand), and each resample's effective draws."""
        means, near = self.means(beta), self.near(beta)
        offsets, slack = self.values[near] - means, ROUNDING * np.abs(means)
        sides = np.hstack([offsets < -slack, offsets > slack]).astype(float)
        tails, sizes = np.empty((len(self.risks), sides.shape[1])), np.empty(len(self.risks))
        for block in blocks(len(self.risks), len(near)):
            weights = self.weights(beta, block, near)
            tails[block], sizes[block] = weights @ sides, 1 / np.vecdot(weights, weights)
        return of_tails(np.maximum(*np.hsplit(tails[1:], 2)), level), sizes[1:]
