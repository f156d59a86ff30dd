"""The rows as the kernels read them, in a form that can be sent to another process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound.arrays import Array, digest
from gibbsbound.losses.base import Loss
from gibbsbound.samplers import kernels

LANES = 64  # rows are padded to the width of the unrolled vector loop
STEP_OVERHEAD = 500  # the fixed cost of a step, in rows
ROUGH_COST = 4  # of a row under a real-valued loss, in rows that are only counted
LARGEST_HISTOGRAM = 10**7


@dataclass(frozen=True, eq=False)
class Energy:
    """A kernel's target, whose loss has yet to be given its address in this process."""

    target: Any
    loss: Loss
    rows: int  # without the padding
    weights: Array | None

    @property
    def size(self) -> int:
        """The number of a walker's coordinates."""
        return len(self.target.offsets) * len(self.target.columns)

    @property
    def smooth(self) -> bool:
        """Whether the moves are Hamiltonian."""
        return isinstance(self.target, kernels.Smooth)

    @property
    def dtype(self) -> type:
        """The type of a walker's total."""
        return np.int64 if self.loss.counts else np.float64

    @property
    def has_histogram(self) -> bool:
        """Whether the totals are counts, and few enough to tally one by one."""
        return self.loss.counts and self.total() <= min(LARGEST_HISTOGRAM, 100 * self.rows)

    @property
    def fingerprint(self) -> tuple[Any, ...]:
        """What a checkpoint knows this energy by."""
        target = self.target
        if isinstance(target, kernels.TwoClasses) and self.weights is None:
            return target.columns, target.offsets[0], target.thresholds, target.conic
        labels = target.loss.targets if hasattr(target, "loss") else getattr(target, "labels", 0)
        return (digest(*target[:3], labels, self.weights, self.loss),)

    def total(self, rows: int | None = None) -> float:
        """Return the weight of the first `rows`, which turns their total into a mean loss."""
        rows = min(rows or self.rows, self.rows)
        return rows if self.weights is None else self.weights[:rows].sum().item()

    def sweep_work(self, rows: int | None = None) -> int:
        """Return the cost of a sweep over the first `rows`, in cells read."""
        cells = padded(min(rows or self.rows, self.rows))
        if self.smooth:
            return (self.target.leapfrogs + 1) * (self.size + 20) * (cells + LANES)
        classes = len(self.target.offsets)
        return self.size * (
            cells * (1 if self.loss.counts else ROUGH_COST * classes) + STEP_OVERHEAD
        )

    def on(self, rows: int | None = None) -> kernels.Target:
        """Return the target that reads only the first `rows`: all, or a multiple of `LANES`."""
        target, rows = self.target, min(rows or self.rows, self.rows)
        if not self.loss.counts:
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
            rows = self.target.loss
            scores = rows.center + rows.spread * scratch[0, : self.rows, None].astype(float)
            try:
                self.loss.values(scores, rows.targets)
            except Exception as error:
                raise error from None
            raise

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
