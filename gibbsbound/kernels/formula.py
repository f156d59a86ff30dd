"""Steps along one coefficient at a time of a user's own score, under any loss."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from gibbsbound.arrays import Array
from gibbsbound.engine.loops import measure, walk
from gibbsbound.engine.tuners import Tuner
from gibbsbound.kernels.compiling import call_address, inner, integer
from gibbsbound.kernels.energy import Energy
from gibbsbound.kernels.explorer import MANY_MODES, Explorer, Sample
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.kernels.proposals import propose
from gibbsbound.kernels.rough import RowLoss, finite_or_far, total_loss
from gibbsbound.kernels.scores import coefficient

ROW_WORK, COEFFICIENT_WORK = 40, 6  # a guess at what a call costs, in rows that are only counted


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
    coefficients: Array  # work space


@inner
def total_formula(target: Any, position: Array, scratch: Array) -> float:
    """Compute a position's coefficients and scores, and return its total, or NaN."""
    weights, factor = target.coefficients, target.factor
    for place in range(position.size):
        weights[place] = target.means[place]
        if len(factor) == 1:
            weights[place] += factor[0, place] * coefficient(target.transport, position, place)
        for axis in range(position.size if len(factor) > 1 else 0):
            weights[place] += factor[place, axis] * coefficient(target.transport, position, axis)
    data = (weights.ctypes.data, target.columns.ctypes.data, scratch.ctypes.data)
    shape = (position.size, target.columns.shape[1], target.loss.rows)
    return call_address(target.address, data + shape) + total_loss(target, scratch)


@measure.register(Formula)
def measure_formula(target: Any, position: Array, scratch: Array) -> float:
    """Return a position's total, or stop if it is not finite."""
    return finite_or_far(total_formula(target, position, scratch), 0.0)


@walk.register(Formula)
def walk_formula(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Take the guided walk of `sweep_axes`, with every score computed afresh."""
    total = trace[0] = measure(target, position, scratch)
    moves = np.empty((2, position.size))
    for first in range(1, trace.size, position.size):
        propose(proposals, position, heading, integer(0), rng, moves)
        for axis in range(position.size):
            old, position[axis], allowance = position[axis], moves[0, axis], moves[1, axis]
            proposed = finite_or_far(total_formula(target, position, scratch), allowance)
            if (proposed - total) * (first_beta + rise * (first + axis)) < allowance:
                total = proposed
                accepted[axis] += 1
            else:
                position[axis], heading[axis] = old, -heading[axis]
            trace[first + axis] = total


class FormulaEnergy(Energy):
    """The energy of a `Formula`, with the user's scorer."""

    def __init__(self, scorer: Any, *terms: Any) -> None:
        super().__init__(*terms)
        self.scorer = scorer

    def ready(self, rows: int) -> Formula:
        room = np.zeros(self.size)
        return super().ready(rows)._replace(address=self.scorer.address, coefficients=room)

    def repeat(self, data: Any, scratch: Array) -> None:
        self.scorer.scores(data.columns, data.coefficients[None])
        super().repeat(data, scratch)


class SteppingFormula(Explorer):
    """The explorer of a `Formula`."""

    sketches = False  # there may be several modes
    pace = MANY_MODES

    def __init__(self, sample: Sample, prior: LatentPrior) -> None:
        super().__init__(sample, prior)
        self.rotates, self.dimension = False, sample.features(slice(0, 1)).shape[1]

    def shape(self, dimension: int) -> tuple[int, ...]:
        return (self.prior.size,)

    def rows(self, block: slice) -> tuple[Array, Array]:
        rows = self.sample.features(block)
        # The kernel checks no index, so every row first goes through the code that does.
        latent = np.random.default_rng(0).standard_normal((2, self.prior.size))
        self.raw_scores(rows, rows, latent)
        return np.clip(rows, -1e30, 1e30), np.zeros((len(rows), 1))

    def raw_scores(self, rows: Array, offsets: Array, latent: Array) -> Array:
        return self.sample.scorer.scores(rows, self.prior.coefficients(latent))

    def energy(self, columns: Array, offsets: Array, rows: int) -> Energy:
        sample, prior, size = self.sample, self.prior, self.prior.size
        data = Formula(
            sample.features(slice(0, rows)), offsets, prior.transport.table(size),
            columns.shape[1], size, RowLoss.of(sample, rows), 0, prior.mean.copy(),
            np.atleast_2d(prior.factor).copy(), np.zeros(size),
        )  # fmt: skip
        passes = size * (ROW_WORK + COEFFICIENT_WORK * size)
        return FormulaEnergy(sample.scorer, data, sample.loss, self.pace, rows, size, passes)

    def tuner(self, energy: Energy, coarse: bool) -> Tuner:
        """Return the tuner that needs no curvature, even for few walkers."""
        return Tuner(energy.size)
