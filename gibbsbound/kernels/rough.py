"""Steps along one axis at a time, under any real-valued loss."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from gibbsbound.arrays import Array
from gibbsbound.engine.loops import measure, walk
from gibbsbound.kernels.compiling import call_address, inner, leaf
from gibbsbound.kernels.energy import Energy
from gibbsbound.kernels.explorer import Explorer, Sample
from gibbsbound.kernels.proposals import propose
from gibbsbound.kernels.scores import carry, project

FAR_OUT = 20.0  # nats down the prior, where a long step may overflow a sound loss, and is refused
HUGE = 1000.0  # times a typical coefficient: one that has rounded away the others' part in a score
ROUGH_WORK = 4  # for a row under a real-valued loss, in rows that are only counted


class RowLoss(NamedTuple):
    """A real-valued loss: the address of a pass over rows (losses/compiled.py), and its data."""

    address: int
    rows: int  # without the padding
    targets: Array
    weights: Array
    center: float
    spread: float

    @classmethod
    def of(cls, sample: Sample, rows: int) -> "RowLoss":
        """Return the loss of the first rows, which has yet to be given its address."""
        weights = np.ones(rows) if sample.weights is None else sample.weights[:rows].astype(float)
        targets, outcome = sample.loss.row_data(sample.targets[:rows].astype(float)), sample.outcome
        return cls(0, rows, targets, weights, float(outcome.center), float(outcome.spread))


class Rough(NamedTuple):
    """Rows under a real-valued loss that is explored one coordinate at a time."""

    columns: Array
    offsets: Array
    transport: Any
    rows: int
    moves: int
    loss: RowLoss
    continuous: bool


@inner
def total_loss(target: Any, scratch: Array) -> float:
    """Return the total of the scores in `scratch`. A smooth loss leaves its slopes after them."""
    loss = target.loss
    data = (scratch.ctypes.data, loss.targets.ctypes.data, loss.weights.ctypes.data)
    shape = (len(target.offsets), scratch.shape[1], loss.rows)
    return call_address(loss.address, data + shape + (loss.center, loss.spread))


@leaf
def finite_or_far(total: float, allowance: float) -> float:
    """Stop at a total that is not finite, leaving its scores in place, unless it is far out."""
    if np.isfinite(total):
        return total
    if allowance > -FAR_OUT:
        raise FloatingPointError
    return np.inf


@measure.register(Rough)
def measure_rough(target: Any, position: Array, scratch: Array) -> float:
    """Compute a position's scores afresh, and return its total, or stop if it is not finite."""
    project(target, position, scratch)
    return finite_or_far(total_loss(target, scratch), 0.0)


@walk.register(Rough)
def walk_rough(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Take the guided walk of `sweep_axes`, on any loss."""
    columns, transport, rows = target.columns, target.transport, target.rows
    size = len(columns)
    total = trace[0] = measure(target, position, scratch)
    moves = np.empty((2, size))
    for first in range(0, trace.size - 1, size):
        moving = first // size % len(target.offsets)
        propose(proposals, position, heading, moving * size, rng, moves)
        scores, settled = scratch[moving, :rows], scratch[-1, :rows]
        for row in range(rows):
            settled[row] = scores[row]
        for axis in range(size):
            place = moving * size + axis
            old, new, allowance = position[place], moves[0, axis], moves[1, axis]
            before, after = carry(transport, place, old), carry(transport, place, new)
            shift, proposed = np.float32(after - before), total
            if shift != 0:
                if (target.continuous or after != 0) and abs(before) < HUGE + 2 * abs(after):
                    for row in range(rows):
                        scores[row] = settled[row] + shift * columns[axis, row]
                else:
                    # A step into a spike can leave a score at exactly 0, where the loss may jump.
                    # The rounding of earlier steps must not decide on which side it falls. Nor
                    # may it stay behind when a huge coefficient becomes small.
                    position[place] = new
                    project(target, position, scratch)
                    position[place] = old
                proposed = finite_or_far(total_loss(target, scratch), allowance)
            gain = (first_beta + rise * (first + axis + 1)) * (total - proposed)
            if gain + allowance > 0:
                position[place], total = new, proposed
                accepted[place] += 1
                for row in range(rows if shift != 0 else 0):
                    settled[row] = scores[row]
            else:
                heading[place] = -heading[place]
            trace[first + axis + 1] = total
        for row in range(rows):
            scores[row] = settled[row]


class Stepping(Explorer):
    """The explorer of `Rough`."""

    def energy(self, columns: Array, offsets: Array, rows: int) -> Energy:
        size, loss = len(columns) * len(offsets), self.sample.loss
        data = Rough(
            *self._common(columns, offsets), size, RowLoss.of(self.sample, rows), loss.continuous
        )
        return Energy(data, loss, self.pace, rows, size, size * ROUGH_WORK * len(offsets))
