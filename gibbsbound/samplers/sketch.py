"""Where the pilot's walkers were at each stage, from which later proposals are aimed."""

from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, blocks, freeze
from gibbsbound.samplers import kernels
from gibbsbound.samplers.energy import Energy, padded

FEWEST_NEAR_ROWS = 512  # reading fewer saves little beside a step's fixed cost
# A row is near if its margin is within so many standard deviations of 0: the first where an error
# costs little, the second where it costs a nat. About nine proposals in ten then pass.
REACH = 2.8, 3.4
MEMORY = 0.6  # the weight of earlier stages in a margin's variance, since walkers are few


@dataclass(frozen=True, eq=False)
class Sketch:
    """At each of a pilot's stages, the mean and the spread of each coordinate.

    The energy's rows are sorted so that only the first `near_rows` are likely to change sides.
    """

    means: Array  # (stage, axis)
    deviations: Array
    near_rows: Array

    def __post_init__(self) -> None:
        freeze(self)


class Sketcher:
    """Gathers a `Sketch` as the pilot cools."""

    def __init__(self, energy: Energy) -> None:
        self.means, self.variances = [np.zeros(energy.size)], [np.ones(energy.size)]
        self.screens = isinstance(energy.target, kernels.Screened)
        # For each row: the last stage at which it was near, and its share of the margins' variance.
        self.last_near, self.shares = np.zeros(energy.rows, np.int32), np.ones(energy.rows)

    def add(self, energy: Energy, positions: Array, beta: float) -> None:
        """Record a stage's walkers."""
        if self.screens:
            means, variances = _margins(energy, positions)
            typical = variances.mean() + 1e-300
            self.shares = MEMORY * self.shares + (1 - MEMORY) * variances / typical
            reach = np.interp(beta / energy.rows, (0, 1), REACH)
            self.last_near[means**2 < reach**2 * typical * self.shares] = len(self.means)
        self.means.append(positions.mean(axis=0))
        self.variances.append(positions.var(axis=0, ddof=1))

    def rotate(self, turn: Array) -> None:
        """Follow a change of basis, taking the old coordinates to be uncorrelated."""

        def turned(stages: list[Array], matrix: Array) -> list[Array]:
            return list((np.reshape(stages, (-1, len(matrix))) @ matrix).reshape(len(stages), -1))

        self.means, self.variances = turned(self.means, turn), turned(self.variances, turn**2)

    def finish(self, energy: Energy) -> Sketch:
        """Sort the energy's rows, the last to settle first, and return the sketch."""
        near_rows = np.full(len(self.means), energy.rows)
        if self.screens:
            energy.reorder(np.argsort(-self.last_near, kind="stable"))
            near_rows = np.bincount(self.last_near, minlength=len(self.means))[::-1].cumsum()[::-1]
        # Each stage has few walkers, so neighbours pool what they found.
        means, logs = np.array(self.means), np.log(np.array(self.variances) + 1e-300)
        for values in (means, logs):
            values[1:-1] = values[1:-1] / 2 + (values[2:] + values[:-2]) / 4
        return Sketch(means, np.exp(logs / 2), padded(np.maximum(near_rows, FEWEST_NEAR_ROWS)))


def _margins(energy: Energy, positions: Array) -> tuple[Array, Array]:
    """Return the mean and the variance, over some walkers, of each row's margin."""
    target = energy.target
    if target.conic:
        positions = positions / np.linalg.norm(positions, axis=1, keepdims=True)
    shrunk = positions - np.clip(positions, -target.thresholds, target.thresholds)
    means, variances = np.empty((2, energy.rows))
    for block in blocks(energy.rows, len(positions)):
        margins = shrunk.astype(np.float32) @ target.columns[:, block] + target.offsets[:, block]
        means[block], variances[block] = margins.mean(axis=0), margins.var(axis=0)
    return means, variances
