"""What the moves of a network share.

A position has a vector for each hidden unit, and then one for each score. The output layer is a
linear class whose columns are the units' activations.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine.loops import measure
from gibbsbound.engine.target import padded
from gibbsbound.engine.tuners import LONGEST_STEP
from gibbsbound.kernels.compiling import inner, leaf
from gibbsbound.kernels.energy import Energy, aligned
from gibbsbound.kernels.explorer import MANY_MODES, Explorer, Frame, Sample
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.kernels.scores import Affine, project
from gibbsbound.kernels.space import FITTED_ROWS
from gibbsbound.kernels.transports import Quantiles

UNSEEN = 1e-11  # of the first principal axis: one that is shorter is rounding error
UNIT_PASSES = 8  # over the rows, to take a unit out of the scores and put it back
PROBED_ROWS, PROBED_WALKERS = 500, 8  # on which activations are measured, to set steps


class Layer(NamedTuple):
    """The hidden layer, as `project`, `sweep_axes` and `pull_back` read it."""

    columns: Array
    offsets: Array  # zeros, (unit, row)
    transport: Affine
    rows: int
    weights: Array | None


class Network(NamedTuple):
    """A network that moves one weight at a time."""

    hidden: Layer
    output: Any  # the tuple of a linear class
    sums: Array  # a line of work space for each unit, and then some spare ones
    moves: int
    signs: Array  # times every activation: 0 in the padding, and the label for `TwoClasses`
    intercept: int  # 1 if the output has a bias, which comes before the units
    tanh: bool  # or else ReLU
    usual_squares: Array  # of each unit's output weights, under the prior
    longest_step: float


@leaf
def activate(value: np.float32, tanh: bool) -> np.float32:
    """Return a unit's activation. Numba's tanh does not vectorise, but Lambert's does."""
    single = np.float32
    if not tanh:
        return value if value > 0 else single(0)
    half = single(0.5) * min(max(value, single(-10)), single(10))
    square = half * half
    above = single(654729075) + square * (
        single(91891800)
        + square * (single(2837835) + square * (single(25740) + square * single(55)))
    )
    below = single(315315) + square * (single(1485) + square)
    below = single(654729075) + square * (
        single(310134825) + square * (single(18918900) + square * below)
    )
    above *= half
    return single(2) * above * below / (above * above + below * below)


@inner
def clear(line: Array, rows: int) -> None:
    """Set the first rows to 0. Assigning to a slice would take seconds to compile."""
    for row in range(rows):
        line[row] = 0


@inner
def fire(network: Any, sums: Array, activations: Array) -> None:
    """Compute one unit's activations from its sums."""
    signs, tanh = network.signs, network.tanh
    for row in range(network.hidden.rows):
        activations[row] = signs[row] * activate(sums[row], tanh)


@leaf
def output_start(network: Any) -> int:
    """Return where the output layer's coordinates start."""
    return len(network.hidden.offsets) * len(network.hidden.columns)


@inner
def fire_all(network: Any, position: Array) -> None:
    """Compute every unit's sums and activations afresh."""
    hidden, activations = network.hidden, network.output.columns
    project(hidden, position, network.sums)
    for row in range(hidden.rows * network.intercept):
        activations[0, row] = network.signs[row]
    for unit in range(len(hidden.offsets)):
        fire(network, network.sums[unit], activations[network.intercept + unit])


@measure.register(Network)
def measure_network(network: Any, position: Array, scratch: Array) -> Any:
    """Compute a network's activations afresh, and return its total."""
    fire_all(network, position)
    return measure(network.output, position[output_start(network) :], scratch)


class NetworkEnergy(Energy):
    """The energy of the output layer, with a network beneath it."""

    def __init__(self, network: Network, *terms: Any) -> None:
        super().__init__(network.output, *terms)
        self.network, self.has_images = network, True

    def ready(self, rows: int) -> Network:
        network, (classes, width) = self.network, self.data.offsets.shape
        units = len(network.hidden.offsets)
        return network._replace(
            hidden=network.hidden._replace(rows=padded(rows)),
            output=super().ready(rows)._replace(columns=aligned(network.intercept + units, width)),
            sums=aligned(units + max(units, classes + 4), width),
        )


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


class NetworkExplorer(Explorer):
    """What the explorers of a network share."""

    sketches = False  # units can change places, so no coordinate has one centre
    pace = MANY_MODES
    network: Any  # its scorer

    def __init__(self, sample: Sample, prior: LatentPrior) -> None:
        super().__init__(sample, prior)
        if prior.factor.ndim > 1:
            raise ValueError("A Network's prior needs independent weights: give it variances.")
        self.network = sample.scorer
        self.outputs, self.rotates, self.conic = self.network.outputs, False, False
        hidden, outer = self.network.layers(np.array([prior.mean, prior.factor]))
        (means, scales), (self.outer_means, self.outer_scales) = hidden, outer
        self.axes: Array | None = None
        self.means, self.scales, self.widths = means, scales, np.ones(means.shape[1])
        isotropic = prior.transport.is_linear and not means.any() and np.all(scales == scales[0])
        if isotropic and not sample.plain_steps:
            # The prior is isotropic in each unit's whitened weights, so any axes will do.
            self.widths = scales[0]
            self.axes = self._principal_axes()
            self.means = np.zeros((len(means), self.axes.shape[1]))
            self.scales = np.ones_like(self.means)
        self.dimension, self.size = self.means.shape[1], self.means.size + self.outer_means.size
        squares = (self.outer_means**2 + self.outer_scales**2).sum(axis=0)
        self.usual_squares = squares[self.network.intercept :] + 1e-300

    def shape(self, dimension: int) -> tuple[int, ...]:
        return (self.size,)

    def frame(self, basis: Array | None) -> Frame:
        if self.axes is None:
            return Frame(self.prior, None)
        return NetworkFrame(self.prior, None, self.axes, self.network.units)

    def reduced(self, latent: Array) -> Array:
        if self.axes is None:
            return latent
        hidden, outer = np.split(latent, [self.network.units * len(self.axes)], axis=1)
        hidden = hidden.reshape(len(latent), self.network.units, -1) @ self.axes
        return np.hstack([hidden.reshape(len(latent), -1), outer])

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
            latent = np.random.default_rng(0).standard_normal((PROBED_WALKERS, self.size))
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

    def _output_fields(self, offsets: Array) -> tuple[Any, Array, Affine, int, int]:
        """Return what the output layer's tuple starts with. Its columns come later."""
        part = slice(self.means.size, None)
        transport = self._transport(part, self.outer_scales, self.outer_means)
        return None, offsets, transport, offsets.shape[1], 0

    def _energy(
        self, columns: Array, output: Any, signs: Array, passes: int, kind: Any = Network
    ) -> Energy:
        """Return the energy of the rows that have these `signs`."""
        network, width, rows = self.network, columns.shape[1], len(signs)
        transport = self._transport(slice(self.means.size), self.scales, self.means)
        weights, padded_signs = getattr(output, "weights", None), aligned(width)
        hidden = Layer(columns, aligned(network.units, width), transport, width, weights)
        padded_signs[:rows], moves = signs, 1 if hasattr(output, "leapfrogs") else self.size
        data = kind(
            hidden, output, None, moves, padded_signs, int(network.intercept),
            network.activation == "tanh", self.usual_squares, LONGEST_STEP,
        )  # fmt: skip
        return NetworkEnergy(data, self.sample.loss, self.pace, rows, self.size, passes)

    def _transport(self, part: slice, scales: Array, means: Array) -> Affine:
        """Return the transport of one layer's `part` of the coordinates."""
        table = self.prior.transport.table(self.size)
        if isinstance(table, Quantiles):
            table = table._replace(curved=table.curved[part].copy())
        else:
            table = table[part].copy()
        return Affine(table, scales.flatten(), means.flatten())
