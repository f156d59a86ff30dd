"""The coordinates that the walkers move in.

Under an isotropic prior any orthonormal basis is as good as another, so the samplers rotate to
one in which the posterior is nearly uncorrelated, and step along its axes.
"""

import math
from collections.abc import Callable

import numpy as np

from gibbsbound.arrays import Array, blocks
from gibbsbound.engine.target import padded
from gibbsbound.engine.terrain import Terrain
from gibbsbound.engine.tuners import Tuner
from gibbsbound.kernels.energy import STEP_OVERHEAD, Energy, aligned, realigned
from gibbsbound.kernels.explorer import Explorer, Frame

FITTED_ROWS = 20_000  # enough to choose a basis from
SPARE_ROWS = 2**17  # held ahead of a growing subset, so that it is not rebuilt at every stage
FLOAT64_CELLS = 2e6  # a larger table that is read in subsets is held in float32

Assess = Callable[[Array, slice], Array]  # from scores on some rows to statistics, by walker
Layout = tuple[Array | None, int, Array | None]  # a basis, how many rows are held, and their order


class Space(Terrain):
    """An explorer's rows in the prior's latent coordinates, and their energy in the present axes.

    Unless it is `whole`, its rows are computed only as far as they are read.
    """

    target: Energy
    frame: Frame

    def __init__(
        self, explorer: Explorer, whole: bool = True, assess: Assess | None = None
    ) -> None:
        self.explorer, self.sample, self.prior = explorer, explorer.sample, explorer.prior
        self.whole, self.assess, self.sketches = whole, assess, whole and explorer.sketches
        self.rows, self.dimension, self.pace = (
            len(self.sample.targets),
            explorer.dimension,
            explorer.pace,
        )
        precision = float if whole or self.rows * self.prior.size <= FLOAT64_CELLS else np.float32
        # Memory that is never written is never taken.
        self._rows: Array = np.empty((self.rows, self.dimension), precision)
        self._offsets: Array = np.empty((self.rows, explorer.outputs), precision)
        self._used: Array = np.ones(self.dimension, bool)
        self._span: Array | None = None
        self._fitted = slice(0, None, -(-self.rows // FITTED_ROWS)) if whole else slice(FITTED_ROWS)
        self._filled = self._held = 0
        self._fill(self.rows if whole else min(self.rows, FITTED_ROWS))
        if (
            self._filled == self.rows
            and explorer.rotates
            and (self.dimension > self.rows or not whole)
        ):
            self._narrow()
        self.cost = math.prod(explorer.shape(self.dimension)) * (self.rows + STEP_OVERHEAD)

        loss, weights = self.sample.loss, self.sample.weights
        if explorer.outputs == 1:
            self.unit = loss.unit(self.sample.targets[self._fitted])
        self.least_beta, self.frozen_beta = (
            beta / self.unit for beta in loss.beta_range(self.sample.units)
        )
        if weights is not None:
            self.unevenness = float(np.mean(weights**2) / weights.mean() ** 2)

    def hold(self, rows: int) -> None:
        if self._held:
            self._lay_out(self._basis, rows + min(rows, SPARE_ROWS))
        else:
            self._lay_out(self._best_basis(None), rows)

    def turn(self, positions: Array, rng: np.random.Generator) -> tuple[Array, Array] | None:
        if (old := self.frame.basis) is None:
            return None
        latent = self.frame.latent(positions, rng)
        self._lay_out(self._best_basis(latent), self._held)
        assert self.frame.basis is not None
        return self.frame.positions(latent), old.T @ self.frame.basis

    def latent(self, positions: Array) -> Array:
        return np.array(self.frame.latent(positions, None))

    def positions(self, latent: Array) -> Array:
        return self.frame.positions(latent)

    def locate(self, starts: Array) -> Array:
        if not len(starts):
            return np.zeros((0, self.target.size))
        latent = self.explorer.reduced(self.prior.latent(starts))
        if self.explorer.rotates:
            latent = latent[..., self._used]
            latent = latent if self._span is None else latent @ self._span
        return self._of_usual_length(self.positions(latent))

    def guesses(self, beta: float, work: float) -> Array:
        columns, offsets = self._columns[:, : self._held], self._offsets[: self._held].T
        guesses = self.explorer.guesses(columns, offsets, beta, work)
        return self._of_usual_length(guesses.reshape(-1, self.target.size))

    def tuner(self, coarse: bool) -> Tuner:
        return self.explorer.tuner(self.target, coarse)

    def precisions(self, positions: Array | None) -> Array:
        latent = None if positions is None else self.frame.latent(positions, None)
        columns = self._columns[:, : self._held][:, self._fitted]
        return self.explorer.precisions(
            columns, self._curvatures(latent)[: columns.shape[1]], latent
        )

    def statistics(self, positions: Array) -> Array:
        if self.assess is None:
            return np.zeros(0)
        return self.assess(self._scores(self.frame.latent(positions, None)), self._fitted).mean(
            axis=0
        )

    def watch(self, positions: Array, beta: float, stage: int) -> None:
        self.explorer.watch(self.target, positions, beta, stage)

    def near_rows(self, stages: int) -> Array:
        return self.explorer.near_rows(stages)

    def signature(self) -> Array:
        """Return the scores and losses of a few fixed walkers, which any edit would change."""
        latent = np.random.default_rng(0).standard_normal((4, *self.explorer.shape(self.dimension)))
        scores = self._scores(np.concatenate([latent, latent / 10]))
        losses = self.sample.loss.values(scores, self.sample.targets[self._fitted])
        return np.append(np.abs(scores).mean(axis=0), losses.mean(axis=0))

    def layout(self) -> Layout:
        """Return what a pilot has left, from which `settled` can start again."""
        return self._basis, self._held, self.explorer.order()

    def settled(self, layout: Layout) -> tuple[Energy, Frame]:
        """Return the energy in a pilot's axes and order, and its frame over all the features."""
        basis, rows, order = layout
        if not self._held:
            self._lay_out(basis, rows)
        if order is not None:
            # In place, since a long table has no room for two.
            data = self.target.data
            for values in (*data.columns, *data.offsets, data.weights):
                if values is not None:
                    values[:rows] = values[order]
        if (axes := self.frame.basis) is None or self.dimension == self.prior.size:
            return self.target, self.frame
        basis = np.zeros((self.prior.size, axes.shape[1]))
        basis[self._used] = axes if self._span is None else self._span @ axes
        return self.target, Frame(self.prior, basis)

    def _of_usual_length(self, positions: Array) -> Array:
        """Give positions the length of a draw from the prior, if the loss ignores it."""
        lengths = np.linalg.norm(positions, axis=1, keepdims=True) / math.sqrt(self.target.size)
        return positions / np.where(self.explorer.conic & (lengths > 0), lengths, 1)

    def _curvatures(self, latent: Array | None) -> Array:
        """Return how tightly each fitted row, (row, class), holds the posterior of `latent`."""
        if latent is None:
            return np.ones((len(self.sample.targets[self._fitted]), 1))
        # The few walkers of a coarse pilot cannot show each row's own spread.
        pooling, weights = 0.1 if self.whole else 1.0, self.sample.weights
        bends = self.explorer.curvatures(self._raw_scores, latent, self._fitted, pooling)
        return (
            bends if weights is None else bends * (weights[self._fitted] / weights.mean())[:, None]
        )

    def _best_basis(self, latent: Array | None) -> Array | None:
        """Return axes that suit the posterior which `latent` was drawn from, or the prior.

        They diagonalise the rows, weighted by their curvature. Unlike a sample covariance, that
        needs few particles in any dimension.
        """
        if not self.explorer.rotates:
            return None
        rows = self._rows[self._fitted]
        if latent is not None:
            roots = np.sqrt(self._curvatures(latent).mean(axis=1))
            if rows.dtype != float:
                roots = (roots / (roots.max() or 1.0)).astype(rows.dtype)  # or they may overflow
            rows = rows * roots[:, None]
        if self.explorer.even_rows or len(rows) < rows.shape[1] or rows.dtype != float:
            return np.linalg.eigh((rows.T @ rows).astype(float))[1]
        # Squaring would lose the small directions, which matter once lengths do.
        return np.linalg.svd(np.linalg.qr(rows, mode="r"))[2].T

    def _lay_out(self, basis: Array | None, rows: int) -> None:
        """Express the first `rows` in `basis`, leaving out the axes that no row can see."""
        if self._held:
            del self.target, self._columns  # a long table should not be held twice
        self._basis, self._held = basis, (rows := min(rows, self.rows))
        self._fill(rows)
        size = self.dimension if basis is None else basis.shape[1]
        columns, offsets = aligned(size, padded(rows)), aligned(self.explorer.outputs, padded(rows))
        turn = None if basis is None else basis.T.astype(self._rows.dtype, copy=False)
        for block in blocks(rows, self.dimension):
            columns[:, block] = self._rows[block].T if turn is None else turn @ self._rows[block].T
        offsets[:, :rows] = self._offsets[:rows].T
        offsets[0, rows:] = 1.0  # a padding row is of the first class, and always right
        # An axis can be dropped only if all the rows are here: a later one might see it.
        if basis is not None and self.whole and self.explorer.blind:
            seen = np.maximum(columns.max(axis=1), -columns.min(axis=1)) > self.explorer.blind
            seen[-1] = True  # a walker needs at least one
            if not seen.all():
                basis, columns = basis[:, seen], realigned(columns[seen])
        self._columns: Array = columns
        self.frame = self.explorer.frame(basis)
        self.target = self.explorer.energy(columns, offsets, rows)

    def _narrow(self) -> None:
        """Keep only what the rows can see: the features that they use, or the span of the rows."""
        if (used := np.asarray(self._rows.any(axis=0))).any() and not used.all():
            self._used, self._rows = used, self._rows[:, used]
        if self._rows.shape[1] > self.rows:
            self._span, triangle = np.linalg.qr(self._rows.T.astype(float, copy=False))
            self._rows = np.ascontiguousarray(triangle.T, self._rows.dtype)
        self.dimension = self._rows.shape[1]

    def _fill(self, rows: int) -> None:
        for part in blocks(max(0, rows - self._filled), self.dimension):
            block = slice(self._filled + part.start, self._filled + part.stop)
            self._rows[block], self._offsets[block] = self.explorer.rows(block)
        self._filled = max(self._filled, rows)

    def _scores(self, latent: Array) -> Array:
        """Return walkers' scores on the fitted rows, (row, walker[, class])."""
        return self.explorer.scores(self._raw_scores(latent), self._fitted)

    def _raw_scores(self, latent: Array) -> Array:
        rows, offsets = self._rows[self._fitted], self._offsets[self._fitted]
        return self.explorer.raw_scores(rows, offsets, latent)
