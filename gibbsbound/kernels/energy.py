"""The engine's `Target` for a compiled move, in a form that can be sent to another process."""

import math
from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine.loops import measure
from gibbsbound.engine.target import ROW_BLOCK, Pace, Target, padded
from gibbsbound.kernels.compiling import by_type, compiled
from gibbsbound.losses.base import Loss

STEP_OVERHEAD = 500  # the fixed work of a step, in rows


class Energy(Target):
    """The rows as one move reads them: its tuple of `data`, which a sweep `passes` over."""

    def __init__(
        self, data: Any, loss: Loss, pace: Pace, rows: int, size: int, passes: int
    ) -> None:
        self.data, self.loss, self.pace = data, loss, pace
        self.rows, self.size, self.passes = rows, size, passes
        self.is_real = hasattr(data, "loss")  # or else it counts errors
        self.has_gradient = self.has_one_mode = hasattr(data, "leapfrogs")
        self.dtype = np.float64 if self.is_real else np.int64
        self.moves = 1 if self.has_gradient else size

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: _writable(value) for name, value in state.items()})

    def totals(self, positions: Array) -> Array:
        totals: Array = np.empty(len(positions), self.dtype)
        self.run(evaluate, positions, totals)
        return totals

    def gradients(self, positions: Array) -> Array:
        self.run(differentiate, positions, gradients := np.empty_like(positions))
        return gradients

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


@by_type
@singledispatch
def slope(target: Any, position: Array, scratch: Array, gradient: Array) -> float:
    """Return a position's total, and fill in its gradient. A smooth move registers its own."""
    raise NotImplementedError


def evaluate(target: Any, scratch: Array, positions: Array, totals: Array) -> None:
    """Compute the total at each position."""
    for index in range(len(positions)):
        totals[index] = measure(target, positions[index], scratch)


def differentiate(target: Any, scratch: Array, positions: Array, gradients: Array) -> None:
    """Compute the gradient of the total at each position."""
    for index in range(len(positions)):
        slope(target, positions[index], scratch, gradients[index])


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
    copy = aligned(*array.shape)
    copy[...] = array
    return copy


def _writable(part: Any) -> Any:
    """Return data that is fit for the kernels: off the wire, arrays may be read-only."""
    if isinstance(part, tuple):
        return type(part)(*map(_writable, part))
    if not isinstance(part, np.ndarray):
        return part
    return realigned(part) if part.dtype == np.float32 else part.copy()
