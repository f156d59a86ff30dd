"""The explorers of a network: those of a linear class, with a hidden layer beneath."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine import tuners
from gibbsbound.engine.policy import Pace, Policy
from gibbsbound.kernels import explorers, kernels
from gibbsbound.kernels.energy import LANES, STEP_OVERHEAD, Energy, aligned
from gibbsbound.kernels.explorers import ROUGH_WORK, TIE, Sample
from gibbsbound.kernels.frame import Frame
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.kernels.space import FITTED_ROWS
from gibbsbound.models.network import TwoLayers

UNSEEN = 1e-11  # of the first principal axis: one that is shorter is rounding error
UNIT_PASSES = 8  # over the rows, to take a unit out of the scores and put it back
PROBED_ROWS, PROBED_WALKERS = 500, 8  # on which activations are measured, to set steps


@dataclass(frozen=True, eq=False)
class NetworkEnergy(Energy):
    """The energy of a target with a hidden layer."""

    @property
    def size(self) -> int:
        target = self.target
        return len(target.hidden.transport.scales) + len(target.transport.scales)

    def scratch(self) -> Array:
        """Return the lines that `kernels.parts` divides."""
        (classes, rows), hidden = self.target.offsets.shape, self.target.hidden
        units = len(hidden.offsets)
        return aligned(2 * (classes + units) + 5 + max(units, classes + 4) + hidden.intercept, rows)


@dataclass(frozen=True, eq=False)
class NetworkFrame(Frame):
    """A frame whose hidden units all share some `axes`, which the pilot never turns."""

    axes: Array
    units: int

    def coefficients(self, positions: Array, rng: np.random.Generator) -> Array:
        start, zeros = self.units * self.axes.shape[1], np.zeros(len(self.axes))
        unit = Frame(LatentPrior(zeros, zeros, zeros), self.axes)
        hidden = unit.latent(positions[:, :start].reshape(-1, self.axes.shape[1]), rng)
        latent = np.hstack([hidden.reshape(len(positions), -1), positions[:, start:]])
        return self.prior.coefficients(latent)


class NetworkExplorer(explorers.Explorer):
    """What the explorers of a network share."""

    sketches = False  # units can change places, so no coordinate has one centre

    def __init__(self, sample: Sample, prior: LatentPrior) -> None:
        super().__init__(sample, prior)
        assert isinstance(sample.scorer, TwoLayers)
        if prior.factor.ndim > 1:
            raise ValueError("A Network's prior needs independent weights: give it variances.")
        self.network = sample.scorer
        self.outputs, self.rotates, self.conic = self.network.outputs, False, False
        (means, self.outer_means), (scales, self.outer_scales) = (
            (own[0] for own in self.network.layers(values[None]))
            for values in (prior.mean, prior.factor)
        )
        self.axes: Array | None = None
        self.means, self.scales, self.widths = means, scales, np.ones(means.shape[1])
        if prior.transport.is_linear and not means.any() and np.all(scales == scales[0]):
            # The prior is isotropic in each unit's whitened weights, so any axes will do.
            self.widths = scales[0]
            self.axes = self._principal_axes()
            self.means = np.zeros((len(means), self.axes.shape[1]))
            self.scales = np.ones_like(self.means)
        self.dimension = self.means.shape[1]
        squares = (self.outer_means**2 + self.outer_scales**2).sum(axis=0)
        self.usual_squares = squares[self.network.intercept :] + 1e-300

    def shape(self, dimension: int) -> tuple[int, ...]:
        return (self.means.size + self.outer_means.size,)

    def frame(self, basis: Array | None) -> Frame:
        if self.axes is None:
            return Frame(self.prior, None)
        return NetworkFrame(self.prior, None, self.axes, self.network.units)

    def rows(self, block: slice) -> tuple[Array, Array]:
        rows = self.sample.features(block) * self.widths
        rows = rows if self.axes is None else rows @ self.axes
        offsets = np.zeros((len(rows), self.outputs))
        reach = np.abs(rows).max() * (np.abs(self.means) + np.abs(self.scales)).max()
        self._checked(np.array([reach, reach * self.usual_squares.max() ** 0.5]), offsets)
        return rows, offsets

    def raw_scores(self, rows: Array, offsets: Array, latent: Array) -> Array:
        return self.network.through(rows, *self._weights(latent))

    def precisions(self, columns: Array, curvatures: Array, latent: Array | None) -> Array:
        """Return Gauss and Newton's curvatures, pooled over the units, which can change places."""
        if latent is None:
            latent = np.random.default_rng(0).standard_normal((PROBED_WALKERS, *self.shape(0)))
        some, held = slice(0, None, -(-columns.shape[1] // PROBED_ROWS)), curvatures.mean(axis=1)
        fired = self.network.activations(columns.T[some], self._weights(latent[:PROBED_WALKERS])[0])
        bends = (1 - fired**2) ** 2 if self.network.activation == "tanh" else fired > 0
        along = np.square(columns, dtype=float) @ held / len(held) * bends.mean()
        outer = np.full(self.outer_means.shape, np.mean(held[some] * (fired**2).mean(axis=(1, 2))))
        outer[:, : self.network.intercept] = held.mean()
        hidden = np.outer(self.usual_squares, along) * self.scales**2
        return np.append(hidden, outer * self.outer_scales**2)

    def _principal_axes(self) -> Array:
        rows = self.sample.features(slice(0, FITTED_ROWS)) * self.widths
        whole = len(rows) == len(self.sample.targets)  # only then is an axis known to be unseen
        triangle = np.linalg.qr(rows / (np.abs(rows).max() or 1.0), mode="r")
        _, lengths, axes = np.linalg.svd(triangle, full_matrices=not whole)
        return axes[: max(1, np.sum(lengths > UNSEEN * lengths[0])) if whole else None].T

    def _weights(self, latent: Array) -> tuple[Array, Array]:
        hidden, outer = np.split(self.prior.transport(latent), [self.means.size], axis=1)
        return (
            self.means + self.scales * hidden.reshape(-1, *self.means.shape),
            self.outer_means + self.outer_scales * outer.reshape(-1, *self.outer_means.shape),
        )

    def _fields(
        self, columns: Array, offsets: Array, signs: Array, moves: int | None = None
    ) -> tuple[Any, ...]:
        """Return what every target of a network starts with."""
        start, size, width = self.means.size, self.shape(0)[0], columns.shape[1]
        table = self.prior.transport.table(size)
        inner, outer = (
            kernels.Affine(_part(table, part), scales.flatten(), means.flatten())
            for part, scales, means in (
                (slice(start), self.scales, self.means),
                (slice(start, None), self.outer_scales, self.outer_means),
            )
        )
        padded = aligned(width)
        padded[: len(signs)] = signs
        hidden = kernels.Hidden(
            aligned(self.network.units, width), inner, padded, int(self.network.intercept),
            self.network.activation == "tanh", self.usual_squares, Policy.LONGEST_STEP,
        )  # fmt: skip
        return columns, offsets, outer, width, moves or size, hidden


class Counting(NetworkExplorer, explorers.Counting):
    """Steps along one weight at a time, counting errors."""

    def rows(self, block: slice) -> tuple[Array, Array]:
        rows, offsets = super().rows(block)
        if self.network.is_homogeneous:
            rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
        return rows, offsets

    def energy(self, columns: Array, offsets: Array, rows: int, screens: bool) -> Energy:
        network, targets, width = self.network, self.sample.targets[:rows], columns.shape[1]
        size, two, tie = self.shape(0)[0], self.outputs == 1, 0.0
        if may_tie := network.is_homogeneous or not self.prior.transport.is_linear:
            # A score can be exactly 0, and float32 drift must not decide on which side it falls.
            typical = np.sqrt((np.mean(self.scales**2) or 1.0) * self.usual_squares.mean())
            tie = TIE * typical * self._length
        offsets[:, :rows] -= tie * two
        weights = (
            None if self.sample.weights is None else np.pad(self._counts[:rows], (0, width - rows))
        )
        fields = self._fields(columns, offsets, targets if two else np.ones(rows))
        labels = np.pad(targets.astype(np.int32), (0, width - rows))
        fields += weights, not (may_tie or self.outer_means.any()), labels, np.float32(tie)
        target = (kernels.CountingNetwork if two else kernels.ManyClassNetwork)._make(fields)
        passes = round(1.5 * size) + UNIT_PASSES * network.units * self.outputs
        return NetworkEnergy(
            target, self.sample.loss, rows, weights, passes, size * STEP_OVERHEAD, np.int64
        )

    def pace(self, policy: Policy) -> Pace:
        return policy.NETWORK_STEPS

    @property
    def _length(self) -> float:
        """That of a typical row, leaving out rows of zeros, whose sums cannot drift."""
        lengths = np.linalg.norm(self.rows(slice(0, PROBED_ROWS))[0], axis=1)
        return float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0


class Stepping(NetworkExplorer):
    """Steps along one weight at a time, under any real-valued loss."""

    def energy(self, columns: Array, offsets: Array, rows: int, screens: bool) -> Energy:
        size, loss, own = self.shape(0)[0], self.sample.loss, self._row_loss(rows)
        fields = self._fields(columns, offsets, np.ones(rows))
        passes = size * (ROUGH_WORK * self.outputs + 4)
        return NetworkEnergy(
            kernels.RoughNetwork._make((*fields, own, loss.continuous)), loss, rows, own.weights,
            passes, size * STEP_OVERHEAD, np.float64,
        )  # fmt: skip

    def pace(self, policy: Policy) -> Pace:
        return policy.NETWORK_STEPS


class Hamiltonian(NetworkExplorer, explorers.Hamiltonian):
    """Trajectories along the gradient of a smooth loss, under a Gaussian prior."""

    def energy(self, columns: Array, offsets: Array, rows: int, screens: bool) -> Energy:
        size, own = self.shape(0)[0], self._row_loss(rows)
        leapfrogs = round(Policy.NETWORK_LEAPFROGS * size**0.25)
        fields = self._fields(columns, offsets, np.ones(rows), 1)
        passes = (leapfrogs + 1) * (size + 20 + UNIT_PASSES * self.network.units)
        return NetworkEnergy(
            kernels.SmoothNetwork._make((*fields, own, leapfrogs)), self.sample.loss, rows,
            own.weights, passes, passes * LANES, np.float64,
        )  # fmt: skip

    def tuner(self, policy: Policy, energy: Energy, coarse: bool) -> tuners.Tuner:
        return tuners.LeapfrogTuner(policy, energy, policy.NETWORK_TURNS)

    def pace(self, policy: Policy) -> Pace:
        return policy.NETWORK_TRAJECTORIES


def _part(table: Any, part: slice) -> Any:
    """Return a transport's table for some of the coordinates."""
    if isinstance(table, kernels.Quantiles):
        return table._replace(curved=table.curved[part].copy())
    return table[part].copy()
