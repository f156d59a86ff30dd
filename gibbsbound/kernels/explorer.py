"""What each kind of move provides in Python, and the way back from its positions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gibbsbound.arrays import Array, blocks
from gibbsbound.engine.target import Pace
from gibbsbound.engine.tuners import CoarseTuner, Tuner
from gibbsbound.features import InnerProduct, Scorer
from gibbsbound.kernels.energy import Energy
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.losses.base import Loss
from gibbsbound.tables.outcomes import Outcome

LARGEST_SCORE = 1e15  # its square must fit in float32

MANY_MODES = Pace(visit=2, kept_share=0.2, hot_period=1)  # the hot rungs may never rest


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows to be sampled on, in the order in which subsets take them."""

    features: Callable[[slice], Array]
    targets: Array
    weights: Array | None
    loss: Loss
    outcome: Outcome
    units: int  # the independent rows or groups that they stand for
    scorer: Scorer = field(default_factory=InnerProduct)
    plain_steps: bool = False  # whether each step must be that of one coefficient, as it stands


@dataclass(frozen=True, eq=False)
class Frame:
    """A prior, and the orthonormal axes of its latent space along which walkers move."""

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

    def positions(self, latent: Array) -> Array:
        """Return the positions of latent vectors, without what no row sees."""
        return (latent if self.basis is None else latent @ self.basis).reshape(len(latent), -1)

    def coefficients(self, positions: Array, rng: np.random.Generator) -> Array:
        """Return the coefficients of walkers' positions."""
        coefficients = np.empty((len(positions), *self.prior.mean.shape))
        for block in blocks(len(positions), self.prior.mean.size):
            coefficients[block] = self.prior.coefficients(self.latent(positions[block], rng))
        return coefficients


class Explorer(ABC):
    """A kind of move: the form of the rows that it reads, its kernel, and how it is tuned."""

    conic = False  # whether the length of a position is redrawn, since no loss depends on it
    blind = 0.0  # an axis is dropped if it moves no score by more than this; 0 keeps all
    sketches = True  # whether its proposals can be aimed by a `Sketch`
    turns = False  # whether its axes follow its `curvature`, though it cannot rotate the rows
    even_rows = False  # whether all the rows have one length
    pace = Pace()

    def __init__(self, sample: Sample, prior: LatentPrior) -> None:
        self.sample, self.prior = sample, prior
        self.dimension, self.outputs = prior.size, prior.classes  # of a row, and of its scores
        self.rotates = prior.transport.is_linear  # whether the pilot may rotate the rows

    def shape(self, dimension: int) -> tuple[int, ...]:
        """Return the shape of one walker's latent vectors, on rows of some `dimension`."""
        return (*self.prior.mean.shape[:-1], dimension)

    def frame(self, basis: Array | None) -> Frame:
        """Return the way back from positions in a basis to coefficients."""
        return Frame(self.prior, basis)

    def raw_scores(self, rows: Array, offsets: Array, latent: Array) -> Array:
        """Return walkers' scores, (row, walker[, class]), on what `rows` gave."""
        vectors = self.prior.transport(latent).reshape(-1, rows.shape[1])
        scores = (rows @ vectors.astype(rows.dtype, copy=False).T).astype(float, copy=False)
        if self.outputs == 1:
            return scores + offsets
        return scores.reshape(len(rows), -1, self.outputs) + offsets[:, None]

    def precisions(self, columns: Array, curvatures: Array, latent: Array | None) -> Array:
        """Return the mean curvature of the loss along each of a walker's coordinates."""
        along = curvatures.T @ np.square(columns, dtype=float).T
        return np.broadcast_to(along / columns.shape[1], (self.outputs, len(columns))).ravel()

    def reduced(self, latent: Array) -> Array:
        """Return the prior's latent vectors in the coordinates of `rows`."""
        return latent

    def guesses(self, columns: Array, offsets: Array, beta: float, work: float) -> Array:
        """See `Terrain.guesses`. The rows are as `energy` takes them, without their padding."""
        return np.zeros(0)

    def curvature(self, rows: Array, curvatures: Array, latent: Array) -> Array:
        """Return Gauss and Newton's matrix for the mean loss at some walkers, if it `turns`."""
        raise NotImplementedError

    def rows(self, block: slice) -> tuple[Array, Array]:
        """Return what each latent coordinate adds to some rows' scores, and the scores at 0."""
        return self._checked(*self._whitened(self.sample.features(block)))

    def _checked(self, whitened: Array, offsets: Array) -> tuple[Array, Array]:
        if max(np.abs(whitened).max(), np.abs(offsets).max()) > LARGEST_SCORE:
            raise ValueError(
                f"The scores overflow under {self.sample.loss!r}: features times the prior's width "
                f"pass {LARGEST_SCORE:g}. Correct far-out values, or narrow the prior."
            )
        return whitened, offsets

    def scores(self, raw: Array, part: slice) -> Array:
        """Turn the scores that `rows` give on a part of the sample into the loss's own."""
        return self.sample.outcome.in_units(raw)

    def curvatures(
        self, score: Callable[[Array], Array], latent: Array, part: slice, pooling: float
    ) -> Array:
        """Return how tightly each of some rows holds the posterior that `latent` is drawn from."""
        sample = self.sample
        bends = sample.loss.curvature(self.scores(score(latent), part), sample.targets[part])
        return bends * sample.outcome.spread**2

    @abstractmethod
    def energy(self, columns: Array, offsets: Array, rows: int) -> Energy:
        """Return the energy of the first `rows`, which are padded and in the walkers' axes."""

    def tuner(self, energy: Energy, coarse: bool) -> Tuner:
        """Return a fresh tuner, for a pilot with few walkers if `coarse`."""
        return (CoarseTuner if coarse else Tuner)(energy.size)

    def watch(self, energy: Energy, positions: Array, beta: float, stage: int) -> None:
        """See `Terrain.watch`."""
        return

    def near_rows(self, stages: int) -> Array:
        """See `Terrain.near_rows`."""
        return np.zeros(stages, np.int64)

    def order(self) -> Array | None:
        """Return the order that puts the near rows first, if there are any."""
        return None

    def _whitened(self, features: Array) -> tuple[Array, Array]:
        offsets = (features @ self.prior.mean.T).reshape(len(features), -1)
        return self.prior.whiten(features), offsets

    def _common(self, columns: Array, offsets: Array) -> tuple[Array, Array, Any, int]:
        """Return the fields that a linear class's tuple starts with."""
        table = self.prior.transport.table(len(columns), len(offsets))
        return columns, offsets, table, columns.shape[1]
