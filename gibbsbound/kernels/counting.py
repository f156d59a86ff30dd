"""Metropolis steps under the 0-1 loss, each of which counts errors in one pass over the rows."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np
from numpy.random import Generator

from gibbsbound.arrays import Array
from gibbsbound.elementary import widen
from gibbsbound.kernels.compiling import by_type, inner, integer, leaf
from gibbsbound.kernels.energy import LARGEST_COUNT, whole_numbers
from gibbsbound.kernels.explorer import Explorer, Sample
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.kernels.proposals import propose
from gibbsbound.kernels.scores import carry
from gibbsbound.tables.outcomes import margins

TIE = 2e-6  # a spike makes exact ties common, and float32 drift must not decide them
BLIND = 1e-13  # an axis that moves no unit row's margin by more than this is rounding error


@inner
def is_wrong(margin: np.float32) -> np.int32:
    """Return 1 if a margin is ≤ 0. Comparing its bits leaves the floating-point units free."""
    return np.int32(np.float32(margin).view(np.int32) <= 0)


@singledispatch
def errs(test: Any, value: Any, row: int) -> np.int32:
    """Return 1 if a row errs. Without a `test` its value is its margin."""
    return is_wrong(value)


@errs.register(np.ndarray)
def errs_by_sign(signs: Any, value: Any, row: int) -> np.int32:
    """The margin is the value times the row's sign."""
    return is_wrong(value * signs[row])


@errs.register(tuple)
def errs_outside(ends: Any, value: Any, row: int) -> np.int32:
    """The row is right only inside its interval."""
    return np.int32((value <= ends[0][row]) | (value >= ends[1][row]))


by_type(errs, forceinline=True)


@leaf
def count_errors(
    margins: Array, columns: Array, axis: int, shift: np.float32, signs: Any, weights: Any
) -> np.int32:
    """Count the errors that a shift along one axis would leave."""
    widen()
    # An int32 counter fits twice as many lanes in a vector as Numba's default.
    errors = np.int32(0)
    for row in range(margins.size):
        wrong = errs(signs, margins[row] + shift * columns[axis, row], row)
        errors = np.int32(errors + (wrong if weights is None else np.int32(-wrong & weights[row])))
    return errors


@leaf
def settle_and_count(
    margins: Array,
    columns: Array,
    owed_axis: int,
    owed: np.float32,
    axis: int,
    shift: np.float32,
    signs: Any,
    weights: Any,
) -> np.int32:
    """Apply the last accepted shift to the margins and try the next one, in a single pass."""
    widen()
    errors = np.int32(0)
    for row in range(margins.size):
        margin = margins[row] + owed * columns[owed_axis, row]
        margins[row] = margin
        wrong = errs(signs, margin + shift * columns[axis, row], row)
        errors = np.int32(errors + (wrong if weights is None else np.int32(-wrong & weights[row])))
    return errors


@inner
def sweep_axes(
    target: Any,
    position: Array,
    heading: Array,
    proposals: Any,
    start: int,
    backwards: bool,
    first_beta: float,
    rise: float,
    rng: Generator,
    margins: Array,
    signs: Any,
    accepted: Array,
    trace: Array,
) -> None:
    """Take Metropolis steps along each axis in turn, from the total in `trace[0]`.

    They move the one vector that begins at `start`.
    """
    columns, transport, weights = target.columns, target.transport, target.weights
    errors, size, moves = trace[0], len(columns), np.empty((2, len(columns)))
    owed_axis, owed = integer(0), np.float32(0)
    for first in range(1, trace.size, size):
        propose(proposals, position, heading, start, rng, moves)
        for turn in range(size):
            axis = size - 1 - turn if backwards else turn
            place = start + axis
            old, new, allowance = position[place], moves[0, axis], moves[1, axis]
            shift = np.float32(carry(transport, place, new) - carry(transport, place, old))
            if shift == 0:
                proposed = errors
            elif owed == 0:
                proposed = count_errors(margins, columns, axis, shift, signs, weights)
            else:
                proposed = settle_and_count(
                    margins, columns, owed_axis, owed, axis, shift, signs, weights
                )
                owed = np.float32(0)
            beta = first_beta + rise * (first + turn)
            if beta * (proposed - errors) < allowance:
                position[place], errors = new, proposed
                accepted[place] += 1
                if shift != 0:
                    owed_axis, owed = axis, shift
            else:
                heading[place] = -heading[place]
            trace[first + turn] = errors
    if signs is not None:  # the other classes or units will read these scores
        settle_and_count(margins, columns, owed_axis, owed, owed_axis, owed, signs, weights)


class Counting(Explorer):
    """Steps along one axis at a time, counting errors.

    A row's length changes no label, so each is scaled to 1.
    """

    blind, even_rows = BLIND, True

    def __init__(self, sample: Sample, prior: LatentPrior) -> None:
        super().__init__(sample, prior)
        self.conic, self.tie = prior.conic, 0 if prior.transport.is_linear else TIE

    def rows(self, block: slice) -> tuple[Array, Array]:
        features = self._features(block)
        # Dividing by the largest entry first keeps the squares from overflowing.
        largest = np.abs(features).max(axis=1, keepdims=True)
        whitened, offsets = self._whitened(features / np.where(largest > 0, largest, 1.0))
        lengths = np.sqrt(np.einsum("ij,ij->i", whitened, whitened) + (offsets**2).sum(axis=1))
        lengths[lengths == 0] = 1.0
        return whitened / lengths[:, None], offsets / lengths[:, None]

    def curvatures(
        self, score: Callable[[Array], Array], latent: Array, part: slice, pooling: float
    ) -> Array:
        """Weigh each row by how often the walkers' boundaries pass through it."""
        if self.conic:
            axes = tuple(range(1, latent.ndim))
            latent = latent / np.linalg.norm(latent, axis=axes, keepdims=True)
        leads = margins(self.scores(score(latent), part), self.sample.targets[part])
        spread = leads.std(axis=1)
        spread += pooling * spread.mean() + 1e-100
        distance = np.minimum(np.abs(leads.mean(axis=1)) / spread, 5.0)
        return (np.exp(-(distance**2) / 4) / spread)[:, None] ** 2

    def _features(self, block: slice) -> Array:
        return self.sample.features(block)


def whole_weights(sample: Sample, rows: int, width: int) -> Array | None:
    """Return the first rows' weights, padded, as int32, so that a total stays an exact count."""
    if (weights := sample.weights) is None:
        return None
    scale = LARGEST_COUNT / weights.sum() if weights.dtype.kind == "f" else 1
    return whole_numbers(np.rint(weights[:rows] * scale), width)
