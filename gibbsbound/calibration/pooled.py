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
        self.log_masses, self.values = thinned(part.log_masses), estimands(coefficients)
        self.positions = thinned(tempered.chains.positions())

    def weights(self, beta: float, resamples: int | slice) -> Array:
        """Return the draws' weights in the posteriors of some resamples. The sample's own is 0."""
        return normalized(self.log_masses - beta * self.risks[resamples])

    def means(self, beta: float) -> Array:
        """Return the sample's own posterior mean of each estimand."""
        return self.weights(beta, 0) @ self.values

    def misses(self, beta: float, level: float) -> tuple[Array, Array]:
        """Return the misses, (resample, estimand), and each resample's effective draws."""
        means = self.means(beta)
        offsets, slack = self.values - means, ROUNDING * np.abs(means)
        sides = np.hstack([offsets < -slack, offsets > slack]).astype(float)
        tails, sizes = np.empty((len(self.risks), sides.shape[1])), np.empty(len(self.risks))
        for block in blocks(*self.risks.shape):
            weights = self.weights(beta, block)
            tails[block], sizes[block] = weights @ sides, 1 / np.vecdot(weights, weights)
        return of_tails(np.maximum(*np.hsplit(tails[1:], 2)), level), sizes[1:]
