"""The coordinates that the walkers move in.

Under an isotropic prior any orthonormal basis is as good as another, so the samplers rotate to
one in which the posterior is nearly uncorrelated, and step along its axes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gibbsbound.arrays import Array, blocks
from gibbsbound.losses.base import Loss
from gibbsbound.samplers import kernels
from gibbsbound.samplers.energy import Energy, aligned, padded, realigned
from gibbsbound.samplers.latent import LatentPrior
from gibbsbound.tables.outcomes import Outcome, margins

FITTED_ROWS = 20_000  # enough to choose a basis from
BLIND = 1e-13  # an axis that moves no unit row's margin by more than this is rounding error
TIE = 2e-6  # a spike makes exact ties common, and float32 drift must not decide them
LARGEST_COUNT = 2**30  # the kernels count in int32
LARGEST_SCORE = 1e15  # its square must fit in float32
SCREENED_ROWS = 1500  # on fewer, a step's fixed cost hides the rows that it could skip
FLOAT64_CELLS = 2e6  # a larger table is held in float32


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows to be sampled on, in the order in which subsets take them."""

    features: Callable[[slice], Array]
    targets: Array
    weights: Array | None
    loss: Loss
    outcome: Outcome
    units: int  # the independent rows or groups that they stand for


class Space:
    """A sample's rows in the prior's latent coordinates, computed only as far as they are read.

    Under the 0-1 loss, and no other, each row is scaled to unit length, and with two classes it
    is multiplied by its label's sign.
    """

    def __init__(self, sample: Sample, prior: LatentPrior, *, shuffled: bool = False) -> None:
        self.sample, self.prior, self.loss, self.shuffled = sample, prior, sample.loss, shuffled
        self.m, self.dimension, self.classes = len(sample.targets), prior.size, prior.classes
        self.rotates = not prior.thresholds.any()
        self.conic = prior.conic and self.loss.counts
        self.smooth = self.loss.smooth and self.rotates
        self._signed = self.loss.counts and self.classes == 1
        precision = np.float32 if shuffled and self.m * self.dimension > FLOAT64_CELLS else float
        # Memory that is never written is never taken.
        self._rows = np.empty((self.m, self.dimension), precision)
        self._offsets, self._filled = np.empty((self.m, self.classes), precision), 0
        self._fitted = (
            slice(0, FITTED_ROWS) if shuffled else slice(0, None, -(-self.m // FITTED_ROWS))
        )
        self._fill(min(self.m, FITTED_ROWS) if shuffled else self.m)
        self._used: Array = np.ones(self.dimension, bool)
        self._span: Array | None = None
        if self.rotates and self._filled == self.m and (shuffled or self.dimension > self.m):
            self._narrow()

    @cached_property
    def unit(self) -> float:
        """The size of a typical difference in loss, by which β is judged: 1 for the 0-1 loss."""
        if self.loss.counts or self.classes > 1:
            return 1.0
        targets = self.sample.targets[self._fitted]
        scores = targets.mean() + (targets.std() or 1.0) * np.array([[-1.0, 0.0, 1.0]])
        return float(self.loss.values(scores.repeat(len(targets), 0), targets).std()) or 1.0

    def scores(self, latent: Array) -> tuple[Array, slice]:
        """Return walkers' scores, (row, walker[, class]), on some of the rows; and which rows."""
        scores = self._scores(latent)
        if self._signed:
            scores *= self.sample.targets[self._fitted, None]
        return self.sample.outcome.in_units(scores), self._fitted

    def curvatures(self, latent: Array | None) -> Array:
        """Return how tightly each fitted row, (row, class), holds the posterior of `latent`.

        Under the 0-1 loss that is known only up to a factor: rows near the boundary count.
        """
        targets, weights = self.sample.targets[self._fitted], self.sample.weights
        if latent is None:
            return np.ones((len(targets), 1))
        if self.loss.counts:
            root = self._nearness(latent)[:, None] ** 2
        else:
            root = self.loss.curvature(self.scores(latent)[0], targets)
            root = root * self.sample.outcome.spread**2
        return root if weights is None else root * (weights[self._fitted] / weights.mean())[:, None]

    def precisions(self, energy: Energy, latent: Array | None) -> Array:
        """Return the mean curvature of the loss along each of a walker's coordinates."""
        curvatures = self.curvatures(latent)
        if self.shuffled:
            columns = energy.target.columns[:, : min(energy.rows, len(curvatures))]
        else:
            columns = energy.target.columns[:, : self.m][:, self._fitted]
        along = curvatures[: columns.shape[1]].T @ np.square(columns, dtype=float).T
        return np.broadcast_to(along / columns.shape[1], (self.classes, len(columns))).ravel()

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
        if self.loss.counts or len(rows) < rows.shape[1] or rows.dtype != float:
            axes = np.linalg.eigh((rows.T @ rows).astype(float))[1]
        else:
            # Squaring would lose the small directions, which matter once lengths do.
            axes = np.linalg.svd(np.linalg.qr(rows, mode="r"))[2].T
        return axes

    def frame(self, basis: Array | None, rows: int | None = None) -> tuple["Frame", Energy]:
        """Express the first `rows` in `basis`, leaving out the axes that no row can see."""
        rows = min(rows or self.m, self.m)
        self._fill(rows)
        size = self.dimension if basis is None else basis.shape[1]
        columns, offsets = aligned(size, padded(rows)), aligned(self.classes, padded(rows))
        turn = None if basis is None else basis.T.astype(self._rows.dtype, copy=False)
        for block in blocks(rows, self.dimension):
            columns[:, block] = self._rows[block].T if turn is None else turn @ self._rows[block].T
        tie = 0 if self.rotates or not self.loss.counts else TIE
        offsets[:, :rows] = self._offsets[:rows].T - tie * self._signed
        # A padding row is of the first class, which leads by 1 for ever.
        offsets[0, rows:] = 1.0
        # A subset may not see what later rows will.
        if basis is not None and not self.shuffled and self.loss.counts:
            seen = np.maximum(columns.max(axis=1), -columns.min(axis=1)) > BLIND
            seen[-1] = True
            if not seen.all():
                basis, columns = basis[:, seen], realigned(columns[seen])
        return Frame(self.prior, basis), self._energy(columns, offsets, rows, tie)

    def widened(self, frame: "Frame") -> "Frame":
        """Return one of this space's frames with its axes written in all the features."""
        if frame.basis is None or self.dimension == self.prior.size:
            return frame
        basis = np.zeros((self.prior.size, frame.basis.shape[1]))
        basis[self._used] = frame.basis if self._span is None else self._span @ frame.basis
        return Frame(self.prior, basis)

    def _narrow(self) -> None:
        """Keep only what the rows can see: the features that they use, or the span of the rows."""
        if (used := np.asarray(self._rows.any(axis=0))).any() and not used.all():
            self._used, self._rows = used, self._rows[:, used]
        if self._rows.shape[1] > self.m:
            self._span, triangle = np.linalg.qr(self._rows.T.astype(float, copy=False))
            self._rows = np.ascontiguousarray(triangle.T, self._rows.dtype)
        self.dimension = self._rows.shape[1]

    def _energy(self, columns: Array, offsets: Array, rows: int, tie: float) -> Energy:
        sample, size, width = self.sample, len(columns) * self.classes, columns.shape[1]
        common = columns, offsets, self.prior.thresholds[: len(columns)].copy(), width
        target: kernels.Target
        if self.loss.counts:
            weights = None if sample.weights is None else _padded(self._counts[:rows], width)
            if self._signed:
                screened = self.m >= SCREENED_ROWS and not self.shuffled
                target = (kernels.Screened if screened else kernels.TwoClasses)(
                    *common, size, weights, self.conic
                )
            else:
                labels = _padded(sample.targets[:rows].astype(np.int32), width)
                target = kernels.ManyClasses(
                    *common, size, weights, self.conic, labels, np.float32(tie)
                )
            return Energy(target, self.loss, rows, weights)
        weights = np.ones(rows) if sample.weights is None else sample.weights[:rows].astype(float)
        center, spread = float(sample.outcome.center), float(sample.outcome.spread)
        loss = kernels.RowLoss(
            0, rows, sample.targets[:rows].astype(float), weights, center, spread
        )
        if self.smooth:
            # A quarter turn of a Gaussian takes about size^(1/4) steps that are mostly accepted.
            target = kernels.Smooth(*common, 1, loss, max(2, round(1.1 * size**0.25)))
        else:
            target = kernels.Rough(*common, size, loss, self.loss.continuous)
        return Energy(target, self.loss, rows, weights)

    @cached_property
    def _counts(self) -> Array:
        weights = self.sample.weights
        assert weights is not None
        if weights.dtype.kind == "f":
            weights = np.rint(weights * (LARGEST_COUNT / weights.sum()))
        return weights.astype(np.int32)

    def _fill(self, rows: int) -> None:
        for part in blocks(max(0, rows - self._filled), self.dimension):
            block = slice(self._filled + part.start, self._filled + part.stop)
            features = self.sample.features(block)
            if self._signed:
                features = features * self.sample.targets[block, None]
            if self.loss.counts:
                # Dividing by the largest entry first keeps the squares from overflowing.
                largest = np.abs(features).max(axis=1, keepdims=True)
                features = features / np.where(largest > 0, largest, 1.0)
            whitened = self.prior.whiten(features)
            offsets = (features @ self.prior.mean.T).reshape(len(features), -1)
            if self.loss.counts:
                lengths = np.sqrt(
                    np.einsum("ij,ij->i", whitened, whitened) + (offsets**2).sum(axis=1)
                )
                lengths[lengths == 0] = 1.0
                whitened, offsets = whitened / lengths[:, None], offsets / lengths[:, None]
            elif max(np.abs(whitened).max(), np.abs(offsets).max()) > LARGEST_SCORE:
                raise ValueError(
                    f"The scores overflow under {self.loss!r}: features times the prior's width "
                    f"pass {LARGEST_SCORE:g}. Correct far-out values, or narrow the prior."
                )
            self._rows[block], self._offsets[block] = whitened, offsets
        self._filled = max(self._filled, rows)

    def _scores(self, latent: Array) -> Array:
        rows, offsets = self._rows[self._fitted], self._offsets[self._fitted]
        vectors = (
            self.prior.shrink(latent).reshape(-1, self.dimension).astype(rows.dtype, copy=False)
        )
        scores = (rows @ vectors.T).astype(float, copy=False)
        if self.classes == 1:
            return scores + offsets
        return scores.reshape(len(rows), -1, self.classes) + offsets[:, None]

    def _nearness(self, latent: Array) -> Array:
        """Weigh each row by how often the walkers' boundaries pass through it."""
        if self.conic:
            latent = latent / np.linalg.norm(
                latent, axis=tuple(range(1, latent.ndim)), keepdims=True
            )
        own = self._scores(latent)
        own = own if self._signed else margins(own, self.sample.targets[self._fitted])
        spread = own.std(axis=1)
        # A few walkers cannot show each row's own spread.
        spread += (1.0 if self.shuffled else 0.1) * spread.mean() + 1e-100
        distance = np.minimum(np.abs(own.mean(axis=1)) / spread, 5.0)
        return np.exp(-(distance**2) / 4) / spread


@dataclass(frozen=True, eq=False)
class Frame:
    """The way back from walkers' positions to coefficients."""

    prior: LatentPrior
    basis: Array | None

    def latent(self, positions: Array, rng: np.random.Generator | None) -> Array:
        """Return latent vectors, (walker[, class], feature).

        The directions that no row sees get exact prior draws, or 0 without an `rng`.
        """
        shape = (len(positions), *self.prior.mean.shape[:-1], -1)
        vectors = positions.reshape(len(positions) * self.prior.classes, -1)
        if self.basis is None:
            return vectors.reshape(shape)
        dimension, size = self.basis.shape
        if size == dimension or rng is None:
            return (vectors @ self.basis.T).reshape(shape)
        noise = rng.standard_normal((len(vectors), dimension))
        return (noise + (vectors - noise @ self.basis) @ self.basis.T).reshape(shape)

    def coefficients(self, positions: Array, rng: np.random.Generator) -> Array:
        """Return the coefficients of walkers' positions."""
        coefficients = np.empty((len(positions), *self.prior.mean.shape))
        for block in blocks(len(positions), self.prior.mean.size):
            coefficients[block] = self.prior.coefficients(self.latent(positions[block], rng))
        return coefficients


def _padded(values: Array, width: int) -> Array:
    return np.pad(values, (0, width - len(values)))
