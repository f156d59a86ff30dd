"""Counting errors among many classes, which take turns to move against the rest."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from gibbsbound.arrays import Array
from gibbsbound.elementary import widen
from gibbsbound.engine.loops import measure, walk
from gibbsbound.kernels.compiling import inner, integer
from gibbsbound.kernels.counting import (
    Counting,
    count_errors,
    sweep_axes,
    whole_weights,
)
from gibbsbound.kernels.energy import Energy, whole_numbers
from gibbsbound.kernels.proposals import on_prior, redraw_common_part, redraw_length
from gibbsbound.kernels.scores import project
from gibbsbound.kernels.surrogate import logistic_fits

# With K classes, line k of `scratch` has class k's scores, or −∞ in the rows that are of class k.
# Line K + k has the best of those among the classes after k. The last five lines are:
OWN = -5  # the score of each row's true class
EARLIER = -4  # the best rival among the classes that have already moved
BARS, MARGINS, SIGNS = -3, -2, -1  # see `face_rivals`


class ManyClasses(NamedTuple):
    """Rows under the 0-1 loss, which err unless their own class leads by more than `tie`."""

    columns: Array
    offsets: Array
    transport: Any
    rows: int
    moves: int
    weights: Array | None
    conic: bool
    labels: Array
    tie: np.float32


@inner
def rank_rivals(target: Any, scratch: Array) -> None:
    """Prepare for a sweep through the classes, from their scores."""
    widen()
    classes, rows = len(target.offsets), target.rows
    earlier, last = scratch[EARLIER, :rows], scratch[2 * classes - 1, :rows]
    for row in range(rows):
        earlier[row] = last[row] = -np.inf
    for k in range(classes - 1, 0, -1):
        scores, later, best = scratch[k], scratch[classes + k], scratch[classes + k - 1]
        for row in range(rows):
            best[row] = scores[row] if scores[row] > later[row] else later[row]


@inner
def face_rivals(target: Any, moving: int, scratch: Array) -> int:
    """Make each row a two-class row for one class's vector, and return the errors.

    A row gets the bar that the class's score is held against, its margin over that, and a sign:
    1 to clear the bar, −1 to stay under it, and 0 if the row is wrong either way.
    """
    widen()
    labels, rows, tie = target.labels, target.rows, target.tie
    scores, later = scratch[moving], scratch[len(target.offsets) + moving]
    true_scores, earlier, bars = scratch[OWN], scratch[EARLIER], scratch[BARS]
    margins, signs = scratch[MARGINS, :rows], scratch[SIGNS, :rows]
    for row in range(rows):
        first, second, truth = earlier[row], later[row], true_scores[row]
        best, mine = (first if first > second else second) + tie, labels[row] == moving
        bars[row] = best if mine else truth - tie
        signs[row] = np.float32(1) if mine else -np.float32(truth > best)
    for row in range(rows):
        truth, score = true_scores[row], scores[row]
        margins[row] = (truth if labels[row] == moving else score) - bars[row]
    zero = np.float32(0)
    return integer(count_errors(margins, target.columns, integer(0), zero, signs, target.weights))


@measure.register(ManyClasses)
def measure_many_classes(target: Any, position: Array, scratch: Array) -> int:
    """Compute a position's scores afresh, and return its errors."""
    project(target, position, scratch)
    for row in range(target.rows):
        scratch[OWN, row] = scratch[target.labels[row], row]
        scratch[target.labels[row], row] = -np.inf
    rank_rivals(target, scratch)
    return face_rivals(target, integer(0), scratch)


@walk.register(ManyClasses)
def walk_many_classes(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Sweep each class in turn, as a two-class problem against the rest."""
    widen()
    if on_prior(proposals):
        redraw_common_part(target, position, rng)
        if target.conic:
            redraw_length(position, rng)
    trace[0] = measure(target, position, scratch)
    size, rows, labels = len(target.columns), target.rows, target.labels
    true_scores, earlier = scratch[OWN], scratch[EARLIER]
    bars, margins = scratch[BARS], scratch[MARGINS, :rows]
    for first in range(0, trace.size - 1, size):
        moving = first // size % len(target.offsets)
        if first > 0:
            if moving == 0:
                rank_rivals(target, scratch)
            trace[first] = face_rivals(target, moving, scratch)
        scores = scratch[moving]
        sweep_axes(
            target, position, heading, proposals, moving * size, False, first_beta + rise * first,
            rise, rng, margins, scratch[SIGNS, :rows], accepted, trace[first : first + size + 1],
        )  # fmt: skip
        for row in range(rows):
            moved, truth, best = margins[row] + bars[row], true_scores[row], earlier[row]
            mine = labels[row] == moving
            rival = np.float32(-np.inf) if mine else moved
            true_scores[row], scores[row] = moved if mine else truth, rival
            earlier[row] = rival if rival > best else best


class CountingClasses(Counting):
    """The explorer of `ManyClasses`."""

    def guesses(self, columns: Array, offsets: Array, beta: float, work: float) -> Array:
        sample = self.sample
        return logistic_fits(columns, offsets, sample.weights, self.prior, work, sample.targets)

    def energy(self, columns: Array, offsets: Array, rows: int) -> Energy:
        sample, size, width = self.sample, len(columns) * len(offsets), columns.shape[1]
        data = ManyClasses(
            *self._common(columns, offsets), size, whole_weights(sample, rows, width), self.conic,
            whole_numbers(sample.targets[:rows], width), np.float32(self.tie),
        )  # fmt: skip
        return Energy(data, sample.loss, self.pace, rows, size, size)
