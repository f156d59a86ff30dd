"""Counting errors between two classes. Each row is times its sign, so a score is a margin."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from gibbsbound.arrays import Array
from gibbsbound.elementary import widen
from gibbsbound.engine.loops import measure, walk
from gibbsbound.kernels.compiling import integer, leaf
from gibbsbound.kernels.counting import Counting, count_errors, sweep_axes, whole_weights
from gibbsbound.kernels.energy import Energy
from gibbsbound.kernels.proposals import on_prior, redraw_length
from gibbsbound.kernels.scores import coefficient
from gibbsbound.kernels.surrogate import logistic_fits


class TwoClasses(NamedTuple):
    """Rows times their labels' signs, under the 0-1 loss. A score ≤ 0 is an error."""

    columns: Array  # float32 (axis, row): what a unit step adds to each score
    offsets: Array  # float32 (class, row): the scores at z = 0
    transport: Any  # see `carry`
    rows: int  # how many of the first rows are read, with their padding
    moves: int  # in a sweep
    weights: Array | None  # see `whole_weights`
    conic: bool  # whether the errors ignore the length of z


@leaf
def measure_first_rows(target: Any, position: Array, margins: Array) -> int:
    """Compute afresh as many of a position's margins as there is room for, and count errors."""
    widen()
    columns, transport = target.columns, target.transport
    for row in range(margins.size):
        margins[row] = target.offsets[0, row]
    # Two axes a pass halve the traffic to the margins.
    for axis in range(0, position.size, 2):
        other = min(axis + 1, position.size - 1)
        first = np.float32(coefficient(transport, position, axis))
        second = np.float32(coefficient(transport, position, other) * (other - axis))
        if first != 0 or second != 0:
            for row in range(margins.size):
                margins[row] += first * columns[axis, row] + second * columns[other, row]
    return integer(count_errors(margins, columns, integer(0), np.float32(0), None, target.weights))


@measure.register(TwoClasses)
def measure_two_classes(target: Any, position: Array, scratch: Array) -> int:
    """Compute a position's margins afresh, and return its errors."""
    return measure_first_rows(target, position, scratch[0, : target.rows])


@walk.register(TwoClasses)
def walk_two_classes(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Sweep the axes, after an exact draw of the length."""
    if target.conic and on_prior(proposals):
        redraw_length(position, rng)
    # Starting afresh keeps float32 drift short, and one vector of margins serves all walkers.
    margins = scratch[0, : target.rows]
    trace[0] = measure_first_rows(target, position, margins)
    sweep_axes(
        target, position, heading, proposals, integer(0), False, first_beta, rise, rng, margins,
        None, accepted, trace,
    )  # fmt: skip


class CountingSigns(Counting):
    """The explorer of `TwoClasses`."""

    kind: Any = TwoClasses

    def scores(self, raw: Array, part: slice) -> Array:
        return raw * self.sample.targets[part, None]

    def energy(self, columns: Array, offsets: Array, rows: int) -> Energy:
        size, weights = len(columns), whole_weights(self.sample, rows, columns.shape[1])
        offsets[:, :rows] -= self.tie
        data = self.kind(*self._common(columns, offsets), size, weights, self.conic)
        return Energy(data, self.sample.loss, self.pace, rows, size, size)

    def guesses(self, columns: Array, offsets: Array, beta: float, work: float) -> Array:
        return logistic_fits(columns, offsets, self.sample.weights, self.prior, work)

    def _features(self, block: slice) -> Array:
        return self.sample.features(block) * self.sample.targets[block, None]
