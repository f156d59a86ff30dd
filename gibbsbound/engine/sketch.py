"""Where the pilot's walkers were at each stage, from which later proposals are aimed."""

from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, blocks, freeze
from gibbsbound.engine.policy import Policy
from gibbsbound.kernels import kernels
from gibbsbound.kernels.energy import Energy, padded
from gibbsbound.kernels.transports import Transport


@dataclass(frozen=True, eq=False)
class Sketch:
    """At each of a pilot's stages, the mean and the spread of each coordinate.

    With the rows in its `order`, only the first `near_rows` are likely to change sides.
    """

    means: Array  # (stage, axis)
    deviations: Array
    near_rows: Array
    order: Array | None

    def __post_init__(self) -> None:
        freeze(self)


class Sketcher:
    """Gathers a `Sketch` as the pilot cools."""

    def __init__(self, policy: Policy, energy: Energy, transport: Transport) -> None:
        self.policy, self.transport = policy, transport
        self.means, self.variances = [np.zeros(energy.size)], [np.ones(energy.size)]
        self.screens = isinstance(energy.target, kernels.Screened)
        # For each row: the last stage at which it was near, and its share of the margins' variance.
        self.last_near, self.shares = np.zeros(energy.rows, np.int32), np.ones(energy.rows)

    def add(self, energy: Energy, positions: Array, beta: float) -> None:
        """Record a stage's walkers."""
        if self.screens:
            (means, variances), memory = self._margins(energy, positions), self.policy.MARGIN_MEMORY
            typical = variances.mean() + 1e-300
            self.shares = memory * self.shares + (1 - memory) * variances / typical
            reach = np.interp(beta / energy.rows, (0, 1), self.policy.REACH)
            self.last_near[means**2 < reach**2 * typical * self.shares] = len(self.means)
        self.means.append(positions.mean(axis=0))
        self.variances.append(positions.var(axis=0, ddof=1))

    def rotate(self, turn: Array) -> None:
        """Follow a change of basis, taking the old coordinates to be uncorrelated."""

        def turned(stages: list[Array], matrix: Array) -> list[Array]:
            return list((np.reshape(stages, (-1, len(matrix))) @ matrix).reshape(len(stages), -1))

        self.means, self.variances = turned(self.means, turn), turned(self.variances, turn**2)

    def finish(self) -> Sketch:
        """Return the sketch, with first the rows that were the last to settle."""
        near_rows, order = np.full(len(self.means), len(self.shares)), None
        if self.screens:
            order = np.argsort(-self.last_near, kind="stable")
            near_rows = np.bincount(self.last_near, minlength=len(self.means))[::-1].cumsum()[::-1]
        # Each stage has few walkers, so neighbours pool what they found.
        means, logs = np.array(self.means), np.log(np.array(self.variances) + 1e-300)
        for values in (means, logs):
            values[1:-1] = values[1:-1] / 2 + (values[2:] + values[:-2]) / 4
        near_rows = padded(np.maximum(near_rows, self.policy.FEWEST_NEAR_ROWS))
        return Sketch(means, np.exp(logs / 2), near_rows, order)

    def _margins(self, energy: Energy, positions: Array) -> Array:
        """Return the mean and the variance, over some walkers, of each row's float32 margin."""
        target, moments = energy.target, np.empty((2, energy.rows))
        if target.conic:
            positions = positions / np.linalg.norm(positions, axis=1, keepdims=True)
        vectors = self.transport(positions).astype(np.float32)
        for block in blocks(energy.rows, len(positions)):
            margins = vectors @ target.columns[:, block] + target.offsets[:, block]
            moments[:, block] = margins.mean(axis=0), margins.var(axis=0)
        return moments
