"""The coordinates that the walkers move in.

Under an isotropic prior any orthonormal basis is as good as another, so the samplers rotate to
one in which the posterior is nearly uncorrelated, and step along its axes.
"""

import math
from functools import cached_property

import numpy as np

from gibbsbound.arrays import Array, blocks
from gibbsbound.kernels.energy import Energy, aligned, padded, realigned
from gibbsbound.kernels.explorers import Explorer
from gibbsbound.kernels.frame import Frame

FITTED_ROWS = 20_000  # enough to choose a basis from


class Space:
    """An explorer's rows in the prior's latent coordinates."""

    pooling = 0.1  # the share of the rows' mean spread that is added to each row's own
    is_whole = True  # whether every energy holds all the rows

    def __init__(self, explorer: Explorer, precision: type = float) -> None:
        self.explorer, self.sample, self.prior = explorer, explorer.sample, explorer.prior
        self.m, self.dimension = len(self.sample.targets), explorer.dimension
        self.classes, self.rotates = explorer.outputs, explorer.rotates
        # Memory that is never written is never taken.
        self._rows: Array = np.empty((self.m, self.dimension), precision)
        self._offsets: Array = np.empty((self.m, self.classes), precision)
        self._used: Array = np.ones(self.dimension, bool)
        self._span: Array | None = None
        self._filled, self._fitted = 0, slice(0, None, -(-self.m // FITTED_ROWS))
        self._start()

    @property
    def size(self) -> int:
        """The number of a walker's coordinates."""
        return math.prod(self.explorer.shape(self.dimension))

    @cached_property
    def unit(self) -> float:
        """The size of a typical difference in loss, by which β is judged."""
        return 1.0 if self.classes > 1 else self.sample.loss.unit(self.sample.targets[self._fitted])

    def scores(self, latent: Array) -> tuple[Array, slice]:
        """Return walkers' scores, (row, walker[, class]), on some of the rows; and which rows."""
        return self.explorer.scores(self._scores(latent), self._fitted), self._fitted

    def signature(self) -> Array:
        """Return the scores and losses of a few fixed walkers, which any edit would change."""
        shape = self.explorer.shape(self.dimension)
        latent = np.random.default_rng(0).standard_normal((4, *shape))
        scores, part = self.scores(np.concatenate([latent, latent / 10]))
        losses = self.sample.loss.values(scores, self.sample.targets[part])
        return np.append(np.abs(scores).mean(axis=0), losses.mean(axis=0))

    def curvatures(self, latent: Array | None) -> Array:
        """Return how tightly each fitted row, (row, class), holds the posterior of `latent`."""
        if latent is None:
            return np.ones((len(self.sample.targets[self._fitted]), 1))
        own = self.explorer.curvatures(self._scores, latent, self._fitted, self.pooling)
        weights = self.sample.weights
        return own if weights is None else own * (weights[self._fitted] / weights.mean())[:, None]

    def precisions(self, energy: Energy, latent: Array | None) -> Array:
        """Return the mean curvature of the loss along each of a walker's coordinates."""
        columns = energy.target.columns[:, : energy.rows][:, self._fitted]
        curvatures = self.curvatures(latent)[: columns.shape[1]]
        return self.explorer.precisions(columns, curvatures, latent)

    def basis(self, latent: Array | None = None) -> Array | None:
        """Return axes that suit the posterior which `latent` was drawn from, or the prior.

        They diagonalise the rows, weighted by their curvature. Unlike a sample covariance, that
        needs few particles in any dimension.
        """
        if not self.rotates:
            return None
        rows = self._rows[self._fitted]
        if latent is not None:
            roots = np.sqrt(self.curvatures(latent).mean(axis=1))
            if rows.dtype != float:
                roots = (roots / (roots.max() or 1.0)).astype(rows.dtype)  # or they may overflow
            rows = rows * roots[:, None]
        if self.explorer.even_rows or len(rows) < rows.shape[1] or rows.dtype != float:
            return np.linalg.eigh((rows.T @ rows).astype(float))[1]
        # Squaring would lose the small directions, which matter once lengths do.
        return np.linalg.svd(np.linalg.qr(rows, mode="r"))[2].T

    def frame(self, basis: Array | None, rows: int | None = None) -> tuple[Frame, Energy]:
        """Express the first `rows` in `basis`, leaving out the axes that no row can see."""
        rows = min(rows or self.m, self.m)
        self._fill(rows)
        size = self.dimension if basis is None else basis.shape[1]
        columns, offsets = aligned(size, padded(rows)), aligned(self.classes, padded(rows))
        turn = None if basis is None else basis.T.astype(self._rows.dtype, copy=False)
        for block in blocks(rows, self.dimension):
            columns[:, block] = self._rows[block].T if turn is None else turn @ self._rows[block].T
        offsets[:, :rows] = self._offsets[:rows].T
        offsets[0, rows:] = 1.0  # a padding row is of the first class, and always right
        # An axis can be dropped only if all the rows are here: a later one might see it.
        if basis is not None and self.is_whole and self.explorer.blind:
            seen = np.maximum(columns.max(axis=1), -columns.min(axis=1)) > self.explorer.blind
            seen[-1] = True  # a walker needs at least one
            if not seen.all():
                basis, columns = basis[:, seen], realigned(columns[seen])
        return self.explorer.frame(basis), self.explorer.energy(
            columns, offsets, rows, self.is_whole
        )

    def widened(self, frame: Frame) -> Frame:
        """Return one of this space's frames with its axes written in all the features."""
        if frame.basis is None or self.dimension == self.prior.size:
            return frame
        basis = np.zeros((self.prior.size, frame.basis.shape[1]))
        basis[self._used] = frame.basis if self._span is None else self._span @ frame.basis
        return Frame(self.prior, basis)

    def _start(self) -> None:
        self._fill(self.m)
        if self.dimension > self.m:
            self._narrow()

    def _narrow(self) -> None:
        """Keep only what the rows can see: the features that they use, or the span of the rows."""
        if not self.rotates:
            return
        if (used := np.asarray(self._rows.any(axis=0))).any() and not used.all():
            self._used, self._rows = used, self._rows[:, used]
        if self._rows.shape[1] > self.m:
            self._span, triangle = np.linalg.qr(self._rows.T.astype(float, copy=False))
            self._rows = np.ascontiguousarray(triangle.T, self._rows.dtype)
        self.dimension = self._rows.shape[1]

    def _fill(self, rows: int) -> None:
        for part in blocks(max(0, rows - self._filled), self.dimension):
            block = slice(self._filled + part.start, self._filled + part.stop)
            self._rows[block], self._offsets[block] = self.explorer.rows(block)
        self._filled = max(self._filled, rows)

    def _scores(self, latent: Array) -> Array:
        rows, offsets = self._rows[self._fitted], self._offsets[self._fitted]
        return self.explorer.raw_scores(rows, offsets, latent)
