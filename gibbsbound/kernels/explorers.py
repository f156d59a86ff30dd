"""How walkers move, and the explorers of a linear class."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine import tuners
from gibbsbound.engine.policy import Pace, Policy
from gibbsbound.kernels import kernels
from gibbsbound.kernels.energy import LANES, STEP_OVERHEAD, Energy
from gibbsbound.kernels.frame import Frame
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.losses.base import Loss
from gibbsbound.models.scorers import InnerProduct, Scorer
from gibbsbound.tables.outcomes import Outcome, margins

TIE = 2e-6  # a spike makes exact ties common, and float32 drift must not decide them
BLIND = 1e-13  # an axis that moves no unit row's margin by more than this is rounding error
LARGEST_COUNT = 2**30  # the kernels count in int32
LARGEST_SCORE = 1e15  # its square must fit in float32
SCREENED_ROWS = 1500  # on fewer, a step's fixed work hides the rows that it could skip
ROUGH_WORK = 4  # for a row under a real-valued loss, in rows that are only counted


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


class Explorer(ABC):
    """A kind of move: the form of the rows that it reads, its kernel, and how it is tuned."""

    conic = False  # whether the length of a position is redrawn, since no loss depends on it
    blind = 0.0  # an axis is dropped if it moves no score by more than this; 0 keeps all
    sketches = True  # whether its proposals can be aimed by a `Sketch`
    even_rows = False  # whether all the rows have one length

    def __init__(self, sample: Sample, prior: LatentPrior) -> None:
        self.sample, self.prior = sample, prior
        self.dimension, self.outputs = prior.size, prior.classes  # of a row, and of its scores
        self.rotates = prior.transport.is_linear  # whether the pilot may turn the axes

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
        own = sample.loss.curvature(self.scores(score(latent), part), sample.targets[part])
        return own * sample.outcome.spread**2

    @abstractmethod
    def energy(self, columns: Array, offsets: Array, rows: int, screens: bool) -> Energy:
        """Return the energy of the first `rows`, which are padded and in the walkers' axes."""

    def tuner(self, policy: Policy, energy: Energy, coarse: bool) -> tuners.Tuner:
        """Return a fresh tuner, for a pilot with few walkers if `coarse`."""
        return (tuners.CoarseTuner if coarse else tuners.Tuner)(policy, energy)

    def pace(self, policy: Policy) -> Pace:
        """Return the policy's constants for this kind of move."""
        return policy.STEPS

    def _whitened(self, features: Array) -> tuple[Array, Array]:
        offsets = (features @ self.prior.mean.T).reshape(len(features), -1)
        return self.prior.whiten(features), offsets

    def _common(self, columns: Array, offsets: Array) -> tuple[Array, Array, Any, int]:
        table = self.prior.transport.table(len(columns), len(offsets))
        return columns, offsets, table, columns.shape[1]

    def _row_loss(self, rows: int) -> kernels.RowLoss:
        sample, outcome = self.sample, self.sample.outcome
        weights = np.ones(rows) if sample.weights is None else sample.weights[:rows].astype(float)
        targets = sample.loss.row_data(sample.targets[:rows].astype(float))
        return kernels.RowLoss(
            0, rows, targets, weights, float(outcome.center), float(outcome.spread)
        )


class Stepping(Explorer):
    """Steps along one axis at a time, under any real-valued loss."""

    def energy(self, columns: Array, offsets: Array, rows: int, screens: bool) -> Energy:
        size, loss, own = len(columns) * len(offsets), self.sample.loss, self._row_loss(rows)
        target = kernels.Rough(*self._common(columns, offsets), size, own, loss.continuous)
        passes = size * ROUGH_WORK * len(offsets)
        return Energy(target, loss, rows, own.weights, passes, size * STEP_OVERHEAD, np.float64)


class Hamiltonian(Explorer):
    """Trajectories along the gradient of a smooth loss, under a Gaussian prior."""

    sketches = False

    def energy(self, columns: Array, offsets: Array, rows: int, screens: bool) -> Energy:
        size, own = len(columns) * len(offsets), self._row_loss(rows)
        # A quarter turn of a Gaussian takes about size^(1/4) steps that are mostly accepted.
        leapfrogs = max(2, round(1.1 * size**0.25))
        target = kernels.Smooth(*self._common(columns, offsets), 1, own, leapfrogs)
        passes = (leapfrogs + 1) * (size + 20)
        return Energy(
            target, self.sample.loss, rows, own.weights, passes, passes * LANES, np.float64
        )

    def tuner(self, policy: Policy, energy: Energy, coarse: bool) -> tuners.Tuner:
        return tuners.LeapfrogTuner(policy, energy)

    def pace(self, policy: Policy) -> Pace:
        return policy.TRAJECTORIES


class Counting(Explorer):
    """Steps along one axis at a time, counting errors among many classes.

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
        own = margins(self.scores(score(latent), part), self.sample.targets[part])
        spread = own.std(axis=1)
        spread += pooling * spread.mean() + 1e-100
        distance = np.minimum(np.abs(own.mean(axis=1)) / spread, 5.0)
        return (np.exp(-(distance**2) / 4) / spread)[:, None] ** 2

    def energy(self, columns: Array, offsets: Array, rows: int, screens: bool) -> Energy:
        size, width = len(columns) * len(offsets), columns.shape[1]
        weights = None if self.sample.weights is None else _padded(self._counts[:rows], width)
        fields = (*self._common(columns, offsets), size, weights, self.conic)
        target = self._target(fields, rows, screens)
        return Energy(target, self.sample.loss, rows, weights, size, size * STEP_OVERHEAD, np.int64)

    def _features(self, block: slice) -> Array:
        return self.sample.features(block)

    def _target(self, fields: tuple, rows: int, screens: bool) -> kernels.Target:
        labels = _padded(self.sample.targets[:rows].astype(np.int32), fields[0].shape[1])
        return kernels.ManyClasses._make((*fields, labels, np.float32(self.tie)))

    @cached_property
    def _counts(self) -> Array:
        weights = self.sample.weights
        assert weights is not None
        if weights.dtype.kind == "f":
            weights = np.rint(weights * (LARGEST_COUNT / weights.sum()))
        return weights.astype(np.int32)


class CountingSigns(Counting):
    """The same for two classes. Each row is multiplied by its sign, so a score is a margin."""

    def scores(self, raw: Array, part: slice) -> Array:
        return raw * self.sample.targets[part, None]

    def _features(self, block: slice) -> Array:
        return self.sample.features(block) * self.sample.targets[block, None]

    def _target(self, fields: tuple, rows: int, screens: bool) -> kernels.Target:
        fields[1][:, :rows] -= self.tie
        long = screens and len(self.sample.targets) >= SCREENED_ROWS
        return (kernels.Screened if long else kernels.TwoClasses)(*fields)


def _padded(values: Array, width: int) -> Array:
    return np.pad(values, (0, width - len(values)))
