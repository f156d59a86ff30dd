"""Hamiltonian moves (Neal, 2011), for a linear class under a smooth loss."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.random import Generator

from gibbsbound.arrays import Array
from gibbsbound.elementary import square
from gibbsbound.engine.loops import base_energy, measure, untilt, walk
from gibbsbound.engine.target import Pace
from gibbsbound.engine.tuners import LeapfrogTuner, Tuner
from gibbsbound.engine.walkers import MEAN, PRECISION, SHARE
from gibbsbound.kernels.compiling import inner, integer, leaf
from gibbsbound.kernels.energy import Energy, confirm, slope
from gibbsbound.kernels.explorer import Explorer, Sample
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.kernels.proposals import on_prior, redraw_common_part
from gibbsbound.kernels.rough import RowLoss, total_loss
from gibbsbound.kernels.scores import BLOCK_ROWS, project, steepness

LONGEST_TRAJECTORY = 2.4  # the prior's period is 2π, so a longer one would soon turn back


class Smooth(NamedTuple):
    """Rows under a loss with a gradient. A sweep is one Hamiltonian move."""

    columns: Array
    offsets: Array
    transport: Any
    rows: int
    moves: int
    loss: RowLoss
    leapfrogs: int


@register_jitable(fastmath={"contract", "reassoc"}, error_model="numpy")
def pull_back(target: Any, scratch: Array, gradient: Array) -> None:
    """Turn the slopes that `total_loss` left into the gradient of the total."""
    columns, classes, size = target.columns, len(target.offsets), len(target.columns)
    for place in range(gradient.size):
        gradient[place] = 0.0
    for start in range(0, target.rows, BLOCK_ROWS):
        block = range(np.uint64(start), np.uint64(min(start + BLOCK_ROWS, target.rows)))
        for a in range(0, size, 4):
            b, c, d = min(a + 1, size - 1), min(a + 2, size - 1), min(a + 3, size - 1)
            for k in range(classes):
                first = second = third = fourth = np.float32(0)
                for row in block:
                    slope = scratch[classes + k, row]
                    first += slope * columns[a, row]
                    second += slope * columns[b, row]
                    third += slope * columns[c, row]
                    fourth += slope * columns[d, row]
                gradient[k * size + a] += first
                gradient[k * size + b] += second * (b - a)
                gradient[k * size + c] += third * (c - b)
                gradient[k * size + d] += fourth * (d - c)


@measure.register(Smooth)
def measure_smooth(target: Any, position: Array, scratch: Array) -> float:
    """Compute a position's scores afresh, and return its total."""
    project(target, position, scratch)
    return total_loss(target, scratch)


@slope.register(Smooth)
def slope_linear(target: Any, position: Array, scratch: Array, gradient: Array) -> float:
    """Do the same, and fill in the gradient."""
    total = measure(target, position, scratch)
    pull_back(target, scratch, gradient)
    for place in range(position.size):
        gradient[place] *= steepness(target.transport, place, position[place])
    return total


@leaf
def base_slope(tilts: Array, place: int, value: float) -> float:
    """Return the slope of `base_energy`."""
    if not len(tilts):
        return value
    share = tilts[place, SHARE]
    return share * tilts[place, PRECISION] * (value - tilts[place, MEAN]) + (1 - share) * value


@inner
def follow_trajectories(
    target: Any, most_leapfrogs: int, position: Array, proposals: Any, first_beta: float,
    rise: float, rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Do as `walk`, with a trajectory for each move and a step length for each axis."""
    size, room = position.size, np.empty((4, position.size))
    gradient, trial, trial_gradient, momentum = room[0], room[1], room[2], room[3]
    steps, tilts = proposals.steps, proposals.tilts
    total = trace[0] = confirm(target, slope(target, position, scratch, gradient), 0.0)
    longest = LONGEST_TRAJECTORY / most_leapfrogs
    for axis in range(size):
        longest = max(longest, steps[axis])
    leapfrogs = min(most_leapfrogs, 1 + int(LONGEST_TRAJECTORY / longest))
    for move in range(1, trace.size):
        beta, jitter = first_beta + rise * move, 0.7 + 0.6 * rng.random()
        untilt(tilts, position, integer(0), size)
        surplus, proposed = rng.standard_exponential(), total
        for axis in range(size):
            momentum[axis], trial[axis] = rng.standard_normal(), position[axis]
            trial_gradient[axis] = gradient[axis]
            surplus += 0.5 * square(momentum[axis]) + base_energy(tilts, axis, position[axis])
        for leapfrog in range(leapfrogs):
            kick = jitter if leapfrog else jitter / 2
            for axis in range(size):
                force = base_slope(tilts, axis, trial[axis]) + beta * trial_gradient[axis]
                momentum[axis] -= kick * steps[axis] * force
                trial[axis] += jitter * steps[axis] * momentum[axis]
            proposed = slope(target, trial, scratch, trial_gradient)
        for axis in range(size):
            force = base_slope(tilts, axis, trial[axis]) + beta * trial_gradient[axis]
            momentum[axis] -= jitter / 2 * steps[axis] * force
            surplus -= 0.5 * square(momentum[axis]) + base_energy(tilts, axis, trial[axis])
        proposed = confirm(target, proposed, surplus)
        # A trajectory that overflowed gives NaN, and is refused.
        if beta * (proposed - total) < surplus:
            total = proposed
            for axis in range(size):
                position[axis], gradient[axis] = trial[axis], trial_gradient[axis]
                accepted[axis] += 1
        trace[move] = total


@walk.register(Smooth)
def walk_smooth(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Follow trajectories, after an exact draw of what no loss depends on."""
    if on_prior(proposals):
        redraw_common_part(target, position, rng)
    follow_trajectories(
        target, target.leapfrogs, position, proposals, first_beta, rise, rng, scratch,
        accepted, trace,
    )  # fmt: skip


class Hamiltonian(Explorer):
    """The explorer of `Smooth`."""

    sketches = False
    # A convex loss has only one mode, so the hot rungs matter little.
    pace = Pace(memory=2, visit=2, kept_share=0.0, most_thinning=1, kept_draws=800, hot_period=25)

    def __init__(self, sample: Sample, prior: LatentPrior) -> None:
        super().__init__(sample, prior)
        if not self.rotates:
            self.turns, self.pace = (
                True,
                self.pace._replace(visit=1, pilot_sweeps=1, pilot_walkers=32),
            )

    def curvature(self, rows: Array, curvatures: Array, latent: Array) -> Array:
        from scipy.linalg import block_diag

        slopes = self.prior.transport.slopes(latent).reshape(len(latent), -1)
        bends = np.broadcast_to(curvatures, (len(rows), self.outputs))
        classes = block_diag(*(rows.T @ (rows * bend[:, None]) for bend in bends.T))
        return classes / len(rows) * (slopes.T @ slopes) / len(slopes)

    def energy(self, columns: Array, offsets: Array, rows: int) -> Energy:
        size = len(columns) * len(offsets)
        # A quarter turn of a Gaussian takes about size^(1/4) steps that are mostly accepted.
        leapfrogs = max(2, round((3.2 if self.turns else 1.1) * size**0.25))
        data = Smooth(*self._common(columns, offsets), 1, RowLoss.of(self.sample, rows), leapfrogs)
        return Energy(data, self.sample.loss, self.pace, rows, size, (leapfrogs + 1) * (size + 20))

    def tuner(self, energy: Energy, coarse: bool) -> Tuner:
        return LeapfrogTuner(energy.size, energy.leapfrogs, 1.5 if self.turns else 1)
