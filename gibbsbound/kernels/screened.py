"""Counting errors on a long table, where cold sweeps read only the rows near the boundary."""

from typing import Any

import numpy as np
from numpy.random import Generator

from gibbsbound.arrays import Array, blocks
from gibbsbound.engine.loops import untilt, walk
from gibbsbound.engine.target import padded
from gibbsbound.engine.walkers import FALL
from gibbsbound.kernels.compiling import integer
from gibbsbound.kernels.counting import sweep_axes
from gibbsbound.kernels.energy import STEP_OVERHEAD, Energy
from gibbsbound.kernels.explorer import Sample
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.kernels.proposals import on_prior, redraw_length
from gibbsbound.kernels.two_classes import CountingSigns, TwoClasses, measure_first_rows

SCREENED_ROWS = 1500  # on fewer, a step's fixed work hides the rows that it could skip
# A row is near if its margin is within so many standard deviations of 0: the first at β = 0, the
# second from β = m. About nine proposals in ten then pass.
REACH = 2.8, 3.4
MARGIN_MEMORY = 0.6  # the weight of earlier stages in a margin's variance, as walkers are few


class Screened(TwoClasses):
    """A type apart, so that a short table compiles less."""


@walk.register(Screened)
def walk_screened(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """With `near_rows`, the sweeps read only those, and make up a single move.

    That move is a proposal, which all the rows then judge (Liu's surrogate transition, 2001).
    """
    if target.conic and on_prior(proposals):
        redraw_length(position, rng)
    # A walker that is fresh from the prior has no total yet to be judged against.
    screened, total = proposals.near_rows > 0 and first_beta > 0, trace[0]
    backwards, before = False, np.empty((2, position.size))
    if screened:
        # The test on all the rows is valid only for a reversible proposal. So all its steps are
        # at one β and λ, and a fair coin decides whether the axes are taken forwards or backwards.
        first_beta, rise, backwards = first_beta + rise * (trace.size - 1), 0.0, rng.random() < 0.5
        for _ in range((trace.size - 1) // position.size):
            untilt(proposals.tilts, position, integer(0), position.size)
        for axis in range(len(proposals.tilts)):
            proposals.tilts[axis, FALL] = 0.0
        for axis in range(position.size):
            before[0, axis], before[1, axis] = position[axis], heading[axis]
    margins = scratch[0, : proposals.near_rows if screened else target.rows]
    trace[0] = measure_first_rows(target, position, margins)
    sweep_axes(
        target, position, heading, proposals, integer(0), backwards, first_beta, rise, rng,
        margins, None, accepted, trace,
    )  # fmt: skip
    if screened:
        proposed = measure_first_rows(target, position, scratch[0, : target.rows])
        far_change = (proposed - trace[-1]) - (total - trace[0])
        if first_beta * far_change > rng.standard_exponential():
            proposed = total
            for axis in range(position.size):
                position[axis], heading[axis] = before[0, axis], -before[1, axis]
        for move in range(trace.size):
            trace[move] = total if move < trace.size - 1 else proposed


class Screening(CountingSigns):
    """The explorer of `Screened`, which learns from a pilot's walkers which rows are near."""

    kind = Screened

    def __init__(self, sample: Sample, prior: LatentPrior) -> None:
        super().__init__(sample, prior)
        # For each row: the last stage at which it was near, and its share of the margins' variance.
        rows = len(sample.targets)
        self.last_near, self.shares = np.zeros(rows, np.int32), np.ones(rows)

    def watch(self, energy: Energy, positions: Array, beta: float, stage: int) -> None:
        if self.conic:
            positions = positions / np.linalg.norm(positions, axis=1, keepdims=True)
        vectors, data = self.prior.transport(positions).astype(np.float32), energy.data
        means, variances = np.empty((2, energy.rows))
        for block in blocks(energy.rows, len(positions)):
            margins = vectors @ data.columns[:, block] + data.offsets[:, block]
            means[block], variances[block] = margins.mean(axis=0), margins.var(axis=0)
        typical, reach = variances.mean() + 1e-300, np.interp(beta / energy.rows, (0, 1), REACH)
        self.shares = MARGIN_MEMORY * self.shares + (1 - MARGIN_MEMORY) * variances / typical
        np.minimum(self.last_near, stage - 1, out=self.last_near)
        self.last_near[means**2 < reach**2 * typical * self.shares] = stage

    def near_rows(self, stages: int) -> Array:
        counts = np.bincount(self.last_near, minlength=stages)[::-1].cumsum()[::-1]
        # Reading very few saves little beside a step's fixed work, and reading most does not pay.
        counts = padded(np.maximum(counts, STEP_OVERHEAD))
        return np.where(counts < len(self.last_near) / 2, counts, 0)

    def order(self) -> Array:
        return np.argsort(-self.last_near, kind="stable")
