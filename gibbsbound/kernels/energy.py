"""The engine's `Target` for a compiled move, in a form that can be sent to another process."""

import copy
import math
from collections.abc import Callable
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from gibbsbound import interrupts
from gibbsbound.arrays import Array, blocks
from gibbsbound.engine.loops import measure
from gibbsbound.engine.target import ROW_BLOCK, Pace, Target, padded
from gibbsbound.kernels.compiling import by_type, compiled
from gibbsbound.losses.base import Loss

STEP_OVERHEAD = 500  # the fixed work of a step, in rows
CALL_OVERHEAD = 2500  # that of computing a total in turned axes
LARGEST_COUNT = 2**30  # the kernels count in int32


class Energy(Target):
    """The rows as one move reads them: its tuple of `data`, which a sweep `passes` over."""

    def __init__(
        self, data: Any, loss: Loss, pace: Pace, rows: int, size: int, passes: int
    ) -> None:
        self.data, self.loss, self.pace = data, loss, pace
        self.rows, self.size, self.passes = rows, size, passes
        self.is_real = hasattr(data, "loss")  # or else it counts errors
        self.dtype, self.is_flat = np.float64 if self.is_real else np.int64, loss.counts
        self._set_leapfrogs(getattr(data, "leapfrogs", 0))
        is_linear = isinstance(data.transport, np.ndarray) and not data.transport.any()
        self.has_one_mode = is_linear and loss.convex
        self._rotates = is_linear and len(data.offsets) == 1
        self.can_turn = self._rotates or self.has_gradient

    def _set_leapfrogs(self, leapfrogs: int) -> None:
        self.leapfrogs, self.has_gradient = leapfrogs, leapfrogs > 0
        self.moves, self.total_share = (1, 1 / (leapfrogs + 1)) if leapfrogs else (self.size, 0.5)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: _writable(value) for name, value in state.items()})

    def totals(self, positions: Array) -> Array:
        self.run(evaluate, np.array(positions, order="C"), totals := np.empty(len(positions)))
        return totals

    def slopes(self, positions: Array) -> tuple[Array, Array]:
        totals, gradients = np.empty(len(positions)), np.empty(positions.shape)
        self.run(differentiate, np.array(positions, order="C"), totals, gradients)
        return totals, gradients

    def turned(self, axes: Array) -> "Energy":
        if not self._rotates:
            return TurnedEnergy(self, axes, self.leapfrogs)
        turned, columns = copy.copy(self), aligned(*self.data.columns.shape)
        for block in blocks(columns.shape[1], self.size):
            columns[:, block] = axes.T @ self.data.columns[:, block]
        turned.data = self.data._replace(columns=columns)
        return turned

    def reweighted(self, shares: Array) -> "Energy":
        other, data = copy.copy(self), self.data
        if self.is_real:
            other.data = data._replace(loss=data.loss._replace(weights=shares * self.weight()))
        else:
            counts = whole_numbers(np.rint(shares * LARGEST_COUNT), data.offsets.shape[1])
            other.data = data._replace(weights=counts)
        return other

    def cost(self, rows: int | None = None) -> int:
        overhead = self.passes * ROW_BLOCK if self.has_gradient else self.size * STEP_OVERHEAD
        return self.passes * padded(min(rows or self.rows, self.rows)) + overhead

    def weight(self, rows: int | None = None) -> float:
        weights = (self.data.loss if self.is_real else self.data).weights
        return (
            super().weight(rows) if weights is None else weights[: rows or self.rows].sum().item()
        )

    def run(self, loop: Callable[..., None], *arguments: Any, rows: int | None = None) -> None:
        classes, width = self.data.offsets.shape
        scratch = aligned(1 if classes == 1 and not self.is_real else 2 * classes + 5, width)
        data = self.ready(min(rows or self.rows, self.rows))
        try:
            with interrupts.held():
                compiled(loop)(data, scratch, *arguments)
        except FloatingPointError:
            try:
                self.repeat(data, scratch)
            except Exception as error:  # the user's code says best what went wrong
                raise error from None
            raise

    def ready(self, rows: int) -> Any:
        """Return the tuple that reads only the first `rows`, in this process and thread."""
        data = self.data._replace(rows=padded(rows))
        if not self.is_real:
            return data
        address = self.loss.compiled(len(data.offsets)).address
        return data._replace(loss=data.loss._replace(address=address, rows=rows))

    def repeat(self, data: Any, scratch: Array) -> None:
        """Do again in Python what a kernel stopped at, for the sake of its error."""
        rows = self.data.loss
        scores = rows.center + rows.spread * scratch[0, : self.rows, None].astype(float)
        self.loss.values(scores, rows.targets[: self.rows])


class Turned(NamedTuple):
    """Other rows, with positions in other axes. A sweep steps along each."""

    inner: Any
    axes: Array  # one in each row, or none at all to keep those of z
    room: Array  # work space for z, and for the gradient in it
    moves: int
    leapfrogs: int


class TurnedSmooth(Turned):
    """The same, where a sweep is one Hamiltonian move."""


class TurnedEnergy(Energy):
    """Another energy, in the orthonormal `axes` that are the columns of a matrix."""

    def __init__(self, inner: Energy, axes: Array, leapfrogs: int) -> None:
        vars(self).update(vars(inner))
        self.inner, self.axes, self.can_turn = inner, np.array(axes.T, order="C"), True
        self._set_leapfrogs(leapfrogs)
        self.total_share = 1 / (leapfrogs + 1 if leapfrogs else self.size)

    def cost(self, rows: int | None = None) -> int:
        return super().cost(rows) + round(CALL_OVERHEAD / self.total_share)

    def turned(self, axes: Array) -> Energy:
        return TurnedEnergy(
            self.inner, self.axes.T @ axes if self.axes.size else axes, self.leapfrogs
        )

    def reweighted(self, shares: Array) -> Energy:
        return TurnedEnergy(self.inner.reweighted(shares), self.axes.T, self.leapfrogs)

    def ready(self, rows: int) -> Turned:
        kind, room = TurnedSmooth if self.leapfrogs else Turned, np.zeros((2, self.size))
        return kind(self.inner.ready(rows), self.axes, room, self.moves, self.leapfrogs)

    def repeat(self, data: Any, scratch: Array) -> None:
        self.inner.repeat(data.inner, scratch)


@singledispatch
def slope(target: Any, position: Array, scratch: Array, gradient: Array) -> float:
    """Return a position's total, and fill in its gradient. A smooth move registers its own."""
    raise NotImplementedError


@singledispatch
def confirm(target: Any, total: float, allowance: float) -> float:
    """Return a total that `slope` gave, unless it shows a fault. See `finite_or_far`."""
    return total


by_type(slope, forceinline=True)
by_type(confirm, forceinline=True)


def evaluate(target: Any, scratch: Array, positions: Array, totals: Array) -> None:
    """Compute the total at each position."""
    for index in range(len(positions)):
        try:
            totals[index] = measure(target, positions[index], scratch)
        except Exception:  # a search goes where the prior never does
            totals[index] = np.nan


def differentiate(
    target: Any, scratch: Array, positions: Array, totals: Array, gradients: Array
) -> None:
    """Compute the total and its gradient at each position."""
    for index in range(len(positions)):
        totals[index] = slope(target, positions[index], scratch, gradients[index])


def whole_numbers(values: Array, width: int) -> Array:
    """Return values as int32, padded with zeros."""
    return np.pad(values.astype(np.int32), (0, width - len(values)))


def aligned(*shape: int) -> Array:
    """Return float32 zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + size].reshape(shape)


def realigned(array: Array) -> Array:
    """Return a float32 array as `aligned` would lay it out, copying only if need be."""
    if array.ctypes.data % 64 == 0 and array.flags.writeable and array.flags.c_contiguous:
        return array
    moved = aligned(*array.shape)
    moved[...] = array
    return moved


def _writable(part: Any) -> Any:
    """Return data that is fit for the kernels: off the wire, arrays may be read-only."""
    if isinstance(part, tuple):
        return type(part)(*map(_writable, part))
    if not isinstance(part, np.ndarray):
        return part
    return realigned(part) if part.dtype == np.float32 else part.copy()
