"""A user's own score, with a gradient if it has one. Its moves are those of kernels/turned.py."""

from typing import Any, NamedTuple

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine.loops import measure
from gibbsbound.engine.target import Pace
from gibbsbound.engine.tuners import LeapfrogTuner, Tuner
from gibbsbound.kernels.compiling import call_address, integer, leaf
from gibbsbound.kernels.energy import Energy, TurnedEnergy, confirm, slope
from gibbsbound.kernels.explorer import MANY_MODES, Explorer, Sample
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.kernels.rough import RowLoss, finite_or_far, total_loss
from gibbsbound.kernels.scores import coefficient, steepness

ROW_WORK, COEFFICIENT_WORK = 40, 6  # a guess at what a call costs, in rows that are only counted
OPERATION_WORK = 1  # the same, for an operation of a tape and its way back
MOST_TURNED = 100  # weights; with more, turning a position would take longer than a call
MOST_LEAPFROGS = 48
PROBED_WALKERS, PROBED_ROWS = 12, 16  # the second for each weight
HAMILTONIAN = Pace(
    memory=2,
    visit=1,
    kept_share=0.1,
    most_thinning=2,
    kept_draws=800,
    hot_period=10,
    pilot_sweeps=2,
    pilot_walkers=24,
)


class Formula(NamedTuple):
    """A user's own score, whose pass over the rows is called by its address."""

    columns: Array  # float64 (row, input)
    offsets: Array  # unread, but for its shape
    transport: Any
    rows: int
    moves: int
    loss: RowLoss
    address: int
    means: Array
    factor: Array  # square, or a single row for a diagonal one
    tape_address: int  # of its derivative, or 0
    by_input: Array  # the columns as that reads them, (input, row)
    coefficients: Array  # work space for them, and for the gradient in them


@leaf
def fill_coefficients(target: Any, position: Array) -> Array:
    """Return a position's coefficients."""
    weights, factor = target.coefficients[0], target.factor
    for place in range(position.size):
        weights[place] = target.means[place]
        if len(factor) == 1:
            weights[place] += factor[0, place] * coefficient(target.transport, position, place)
        for axis in range(position.size if len(factor) > 1 else 0):
            weights[place] += factor[place, axis] * coefficient(target.transport, position, axis)
    return weights


@leaf
def run_tape(target: Any, line: Array, backwards: int) -> None:
    """Fill a line with the scores or, given the slopes in them, fill in the gradient."""
    room, (inputs, rows) = target.coefficients, target.by_input.shape
    data = room[0].ctypes.data, target.by_input.ctypes.data, line.ctypes.data, room[1].ctypes.data
    call_address(target.tape_address, (*data, inputs, rows, backwards))


@measure.register(Formula)
def measure_formula(target: Any, position: Array, scratch: Array) -> float:
    """Compute a position's scores, and return its total, or NaN."""
    weights = fill_coefficients(target, position)
    if target.tape_address:
        run_tape(target, scratch[0], integer(0))
        # Wherever a tape is not sure to agree with its function, it gives NaN.
        total = total_loss(target, scratch)
        if np.isfinite(total):
            return total
    data = (weights.ctypes.data, target.columns.ctypes.data, scratch.ctypes.data)
    shape = (position.size, target.columns.shape[1], target.loss.rows)
    return call_address(target.address, data + shape) + total_loss(target, scratch)


@confirm.register(Formula)
def confirm_formula(target: Any, total: float, allowance: float) -> float:
    """A user's function must be a number wherever the prior reaches."""
    return finite_or_far(total, allowance)


@slope.register(Formula)
def slope_formula(target: Any, position: Array, scratch: Array, gradient: Array) -> float:
    """Differentiate the tape."""
    fill_coefficients(target, position)
    run_tape(target, scratch[0], integer(0))
    total, pulls, factor = total_loss(target, scratch), target.coefficients[1], target.factor
    if not np.isfinite(total):
        total = measure(target, position, scratch)
    run_tape(target, scratch[1], integer(1))
    for axis in range(position.size):
        pull = factor[0, axis] * pulls[axis] if len(factor) == 1 else 0.0
        for place in range(position.size if len(factor) > 1 else 0):
            pull += factor[place, axis] * pulls[place]
        gradient[axis] = pull * steepness(target.transport, axis, position[axis])
    return total


class FormulaEnergy(Energy):
    """The energy of a `Formula`, with the user's scorer."""

    def __init__(self, scorer: Any, has_tape: bool, *terms: Any) -> None:
        super().__init__(*terms)
        self.scorer, self.has_tape = scorer, has_tape
        self.has_one_mode = self._rotates = False

    def ready(self, rows: int) -> Formula:
        data = super().ready(rows)
        data = data._replace(address=self.scorer.address, coefficients=np.zeros((2, self.size)))
        if not self.has_tape:
            return data
        by_input = np.ascontiguousarray(data.by_input[:, :rows])
        return data._replace(
            tape_address=self.scorer.derivative(len(by_input)).address, by_input=by_input
        )

    def repeat(self, data: Any, scratch: Array) -> None:
        self.scorer.scores(data.columns, data.coefficients[:1])
        super().repeat(data, scratch)


class FormulaExplorer(Explorer):
    """The explorer of a `Formula`: Hamiltonian if it has a tape, and otherwise by steps.

    A gradient by finite differences costs as much as a whole sweep of steps, and seldom repays it.
    """

    sketches = False  # there may be several modes
    scorer: Any

    def __init__(self, sample: Sample, prior: LatentPrior) -> None:
        super().__init__(sample, prior)
        self.scorer, size, some = sample.scorer, prior.size, sample.features(slice(0, 64))
        self.rotates, self.dimension = False, some.shape[1]
        latent = np.random.default_rng(0).standard_normal((4, size))
        self.turns = prior.transport.is_gentle and size <= MOST_TURNED and not sample.plain_steps
        self.operations = 0
        if self.turns and sample.loss.smooth:
            self.operations = self.scorer.operations(some, prior.coefficients(latent))
        if self.turns and not self.operations:
            # A weight that is a threshold, say, has no slope, and needs steps of its own.
            self.turns = bool(self._slopes(some, latent).any(axis=(0, 1)).all())
        self.leapfrogs = min(2 * size + 2, MOST_LEAPFROGS) if self.operations else 0
        self.pace = HAMILTONIAN if self.leapfrogs else MANY_MODES

    def shape(self, dimension: int) -> tuple[int, ...]:
        return (self.prior.size,)

    def rows(self, block: slice) -> tuple[Array, Array]:
        rows = self.sample.features(block)
        # The kernel checks no index, so every row first goes through the code that does.
        latent = np.random.default_rng(0).standard_normal((2, self.prior.size))
        self.raw_scores(rows, rows, latent)
        return np.clip(rows, -1e30, 1e30), np.zeros((len(rows), 1))

    def raw_scores(self, rows: Array, offsets: Array, latent: Array) -> Array:
        return self.scorer.scores(rows, self.prior.coefficients(latent))

    def curvature(self, rows: Array, curvatures: Array, latent: Array) -> Array:
        some = slice(0, None, -(-len(rows) // (PROBED_ROWS * self.prior.size)))
        rows, curvatures = rows[some], curvatures[some]
        slopes = self._slopes(rows, latent[:: -(-len(latent) // PROBED_WALKERS)])
        each = slopes.transpose(1, 2, 0) @ (slopes.swapaxes(0, 1) * curvatures) / len(rows)
        # One walker on a cliff must not shorten the steps of all.
        sizes = np.einsum("wii->w", each) + 1e-300
        return np.tensordot(np.minimum(1, 3 * np.median(sizes) / sizes), each, 1) / len(each)

    def energy(self, columns: Array, offsets: Array, rows: int) -> Energy:
        sample, prior, size = self.sample, self.prior, self.prior.size
        inputs = sample.features(slice(0, rows))
        by_input = np.ascontiguousarray(inputs[: rows if self.operations else 0].T)
        data = Formula(
            inputs, offsets, prior.transport.table(size),
            columns.shape[1], size, RowLoss.of(sample, rows), 0, prior.mean.copy(),
            np.atleast_2d(prior.factor).copy(), 0, by_input, np.zeros((2, size)),
        )  # fmt: skip
        call, gradient = ROW_WORK + COEFFICIENT_WORK * size, OPERATION_WORK * self.operations
        passes = (self.leapfrogs + 1) * gradient if self.leapfrogs else size * call
        terms = data, sample.loss, self.pace, rows, size, passes
        plain = FormulaEnergy(self.scorer, self.operations > 0, *terms)
        return TurnedEnergy(plain, np.zeros((0, 0)), self.leapfrogs)

    def tuner(self, energy: Energy, coarse: bool) -> Tuner:
        if self.leapfrogs:
            return LeapfrogTuner(energy.size, self.leapfrogs, self.leapfrogs / 3)
        return Tuner(energy.size)

    def _slopes(self, rows: Array, latent: Array) -> Array:
        """Return the scores' slopes in z, (row, walker, axis)."""
        size, gap = self.prior.size, 1e-7
        nudged = latent[:, None] + gap * np.eye(size + 1, size)
        scores = self.raw_scores(rows, rows, nudged.reshape(-1, size)).reshape(
            len(rows), -1, size + 1
        )
        return (scores[..., :-1] - scores[..., -1:]) / gap
