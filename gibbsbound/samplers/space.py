"""The coordinates that the walkers move in.

Under an isotropic prior any orthonormal basis is as good as another, so the samplers rotate to
one in which the posterior is nearly uncorrelated, and step along its axes.
"""

from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, blocks
from gibbsbound.samplers.kernels import Target
from gibbsbound.samplers.latent import LatentPrior

LANES = 64  # rows are padded to the width of the unrolled vector loop
FITTED_ROWS = 20_000  # enough to choose a basis from
BLIND = 1e-13  # an axis that moves no unit row's margin by more than this is rounding error
TIE = 2e-6  # a spike makes exact ties common, and float32 drift must not decide them


class Space:
    """Signed rows in the prior's latent coordinates, each scaled to unit length.

    Takes over `signed` and overwrites it, so that a long table is held once.
    """

    def __init__(self, signed: Array, prior: LatentPrior) -> None:
        self.prior, self.rows, self.offsets = prior, signed, np.empty(len(signed))
        for block in blocks(*signed.shape):
            # Dividing by the largest entry first keeps the squares from overflowing.
            largest = np.abs(signed[block]).max(axis=1, keepdims=True)
            scaled = signed[block] / np.where(largest > 0, largest, 1.0)
            rows, offsets = prior.whiten(scaled), scaled @ prior.mean
            lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows) + offsets**2)
            lengths[lengths == 0] = 1.0
            self.rows[block], self.offsets[block] = rows / lengths[:, None], offsets / lengths
        self.m, self.dimension = signed.shape
        self.rotates = not prior.thresholds.any()
        # With more features than rows, all that the rows can see lies in their span.
        wide = self.rotates and self.dimension > self.m
        self._span = np.linalg.qr(self.rows.T)[0] if wide else None

    def basis(self, latent: Array | None = None) -> Array | None:
        """Return axes that suit the posterior which `latent` was drawn from, or the prior.

        They diagonalise the rows near the decision boundary, which set the posterior's
        curvature. Unlike a sample covariance, that needs few particles in any dimension.
        """
        if not self.rotates:
            return None
        stride = -(-self.m // FITTED_ROWS)
        rows = self.rows[::stride]
        if latent is not None:
            if self.prior.conic:
                latent = latent / np.linalg.norm(latent, axis=1, keepdims=True)
            margins = rows @ latent.T + self.offsets[::stride, None]
            spread = margins.std(axis=1)
            spread += 0.1 * spread.mean() + 1e-100
            distance = np.minimum(np.abs(margins.mean(axis=1)) / spread, 5.0)
            rows = rows * (np.exp(-(distance**2) / 4) / spread)[:, None]
        if self._span is None:
            return np.linalg.eigh(rows.T @ rows)[1]
        rows = rows @ self._span
        return self._span @ np.linalg.eigh(rows.T @ rows)[1]

    def frame(self, basis: Array | None) -> tuple["Frame", Target]:
        """Express the rows in `basis`, leaving out the axes that no row can see."""
        size = self.dimension if basis is None else basis.shape[1]
        padded = -(-self.m // LANES) * LANES
        columns, offsets = aligned(size, padded), aligned(padded)
        for block in blocks(self.m, self.dimension):
            rows = self.rows[block].T
            columns[:, block] = rows if basis is None else basis.T @ rows
        # A padding row has margin 1 for ever, so it is never an error.
        offsets[: self.m], offsets[self.m :] = self.offsets - (0 if self.rotates else TIE), 1.0
        if basis is not None:
            seen = np.maximum(columns.max(axis=1), -columns.min(axis=1)) > BLIND
            seen[-1] = True
            if not seen.all():
                basis, columns = basis[:, seen], realigned(columns[seen])
        thresholds = self.prior.thresholds[: len(columns)].copy()
        return Frame(self.prior, basis), Target(columns, offsets, thresholds, self.prior.conic)


@dataclass(frozen=True, eq=False)
class Frame:
    """The way back from walkers' positions to coefficients."""

    prior: LatentPrior
    basis: Array | None

    def latent(self, positions: Array, rng: np.random.Generator) -> Array:
        """Return latent vectors, with exact prior draws in the directions that no row sees."""
        if self.basis is None:
            return positions
        dimension, size = self.basis.shape
        if size == dimension:
            return positions @ self.basis.T
        noise = rng.standard_normal((*positions.shape[:-1], dimension))
        return noise + (positions - noise @ self.basis) @ self.basis.T

    def coefficients(self, positions: Array, rng: np.random.Generator) -> Array:
        """Return the coefficients of positions, which lie along the last axis."""
        return self.prior.coefficients(self.latent(positions, rng))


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
