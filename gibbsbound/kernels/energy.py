"""The rows as the kernels read them, in a form that can be sent to another process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.kernels import kernels
from gibbsbound.losses.base import Loss

LANES = 64  # rows are padded to the width of the unrolled vector loop
STEP_OVERHEAD = 500  # the fixed work of a step, in rows
LARGEST_HISTOGRAM = 10**7


@dataclass(frozen=True, eq=False)
class Energy:
    """A kernel's target, whose loss has yet to be given its address in this process."""

    target: Any
    loss: Loss
    rows: int  # without the padding
    weights: Array | None
    passes: int  # over the rows, in a sweep
    overhead: int  # the rest of a sweep's work
    dtype: type  # of a walker's total

    @property
    def size(self) -> int:
        """The number of a walker's coordinates."""
        return len(self.target.offsets) * len(self.target.columns)

    @property
    def has_gradient(self) -> bool:
        """Whether `kernels.differentiate` takes its target."""
        return hasattr(self.target, "leapfrogs")

    @property
    def has_one_mode(self) -> bool:
        """Whether every posterior is log-concave."""
        return type(self.target) is kernels.Smooth

    @property
    def has_histogram(self) -> bool:
        """Whether the totals are integers, and few enough to tally one by one."""
        return self.dtype is np.int64 and self.total() <= min(LARGEST_HISTOGRAM, 100 * self.rows)

    def total(self, rows: int | None = None) -> float:
        """Return the weight of the first `rows`, which turns their total into a mean loss."""
        rows = min(rows or self.rows, self.rows)
        return rows if self.weights is None else self.weights[:rows].sum().item()

    def sweep_work(self, rows: int | None = None) -> int:
        """Return the work of a sweep over the first `rows`, in cells read."""
        return self.passes * padded(min(rows or self.rows, self.rows)) + self.overhead

    def on(self, rows: int | None = None) -> kernels.Target:
        """Return the target that reads only the first `rows`: all, or a multiple of `LANES`."""
        target, rows = self.target, min(rows or self.rows, self.rows)
        if hasattr(target, "loss"):
            address = self.loss.compiled(len(target.offsets)).address
            target = target._replace(loss=target.loss._replace(address=address, rows=rows))
        return target._replace(rows=padded(rows))

    def reorder(self, order: Array) -> None:
        """Sort the rows of a two-class target in place, since a long table has no room for two."""
        weights = () if self.weights is None else (self.weights,)
        for values in (*self.target.columns, *self.target.offsets, *weights):
            values[: self.rows] = values[order]

    def scratch(self) -> Array:
        """Return work space for one thread."""
        classes, rows = self.target.offsets.shape
        return aligned(1 if isinstance(self.target, kernels.TwoClasses) else 2 * classes + 5, rows)

    @contextmanager
    def working(self) -> Iterator[Array]:
        """Lend work space to a kernel. If the loss stops it, raise the loss's own error."""
        scratch = self.scratch()
        try:
            yield scratch
        except FloatingPointError:
            try:
                self._repeat(scratch)
            except Exception as error:
                raise error from None
            raise

    def _repeat(self, scratch: Array) -> None:
        """Do again in Python what a kernel stopped at."""
        rows = self.target.loss
        scores = rows.center + rows.spread * scratch[0, : self.rows, None].astype(float)
        self.loss.values(scores, rows.targets[: self.rows])

    def realigned(self) -> "Energy":
        """Return a copy that is fit for the kernels: off the wire, arrays may be read-only."""

        def restored(part: Any) -> Any:
            if isinstance(part, tuple):
                return type(part)(*map(restored, part))
            if not isinstance(part, np.ndarray):
                return part
            return realigned(part) if part.dtype == np.float32 else part.copy()

        return replace(self, target=restored(self.target))


def padded(rows: Any) -> Any:
    """Round a number of rows up to whole vectors."""
    return -(-rows // LANES) * LANES


def aligned(*shape: int) -> Array:
    """Return float32 zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape))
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
