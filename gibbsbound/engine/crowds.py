"""A target that is asked about many positions in one call, and the moves of such a crowd.

Each move is still of one walker alone: it reads that walker's position and its own random numbers,
and nothing of the others but what the plan fixed. The proof in docs/guarantee.md rests on that.
"""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from gibbsbound.arrays import Array, blocks, log_mean_exp
from gibbsbound.engine import loops
from gibbsbound.engine.target import Tally, Target
from gibbsbound.engine.walkers import Proposals, Walkers, random_headings

LONGEST_TRAJECTORY = 2.4  # the prior's period is 2π, so a longer one would soon turn back
DIVERGED = 1e4  # in z


class Crowd(Target):
    """A total that may be infinite. A sweep is one trajectory, or else a step along each axis."""

    can_turn, can_aim = True, False
    tally: Tally
    axes: Array | None = None  # see `turned`

    def __init__(self, size: int, call_cost: float, leapfrogs: int) -> None:
        self.size, self.call_cost, self.leapfrogs = size, call_cost, leapfrogs
        self.has_gradient, self.tally = leapfrogs > 0, Tally()
        self.total_share = 1 / (leapfrogs + 1 if leapfrogs else size)

    @abstractmethod
    def latent_totals(self, latent: Array) -> Array:
        """Return the total at each z."""

    def latent_gradients(self, latent: Array) -> Array:
        """Return its gradient. Any fixed function of z would keep the moves sound."""
        raise NotImplementedError

    def latent(self, positions: Array) -> Array:
        """Return the z of some positions."""
        return positions if self.axes is None else positions @ self.axes.T

    def totals(self, positions: Array) -> Array:
        flat = self.latent(positions.reshape(-1, self.size))
        return self.latent_totals(flat).reshape(positions.shape[:-1])

    def gradients(self, positions: Array) -> Array:
        """Return the total's gradient at each position."""
        pulls = self.latent_gradients(self.latent(positions.reshape(-1, self.size)))
        return (pulls if self.axes is None else pulls @ self.axes).reshape(positions.shape)

    def slopes(self, positions: Array) -> tuple[Array, Array]:
        return self.totals(positions), self.gradients(positions)

    def predictions(self, positions: Array) -> Array | None:
        """Return some numbers at each position that its mirror images share, if any are known."""
        return None

    def cost(self, rows: int | None = None) -> float:
        return self.call_cost / self.total_share

    def turned(self, axes: Array) -> Self:
        return self.copy(axes=axes if self.axes is None else self.axes @ axes)

    def counting(self, tally: Tally) -> Self:
        return self.copy(tally=tally)

    def copy(self, **changes: Any) -> Self:
        """Return a shallow copy with other attributes."""
        vars(changed := copy.copy(self)).update(changes)
        return changed

    def run(self, loop: Callable[..., None], *arguments: Any, rows: int | None = None) -> None:
        with np.errstate(all="ignore"):
            LOOPS[loop](self, *arguments)


class Tilt(NamedTuple):
    """The energy apart from the loss: the prior's, with some `share` of a reference's instead."""

    share: float = 0.0
    means: Any = 0.0
    precisions: Any = 1.0

    def energies(self, positions: Array) -> Array:
        """Return it at each position."""
        squares = np.einsum("...i,...i->...", positions, positions)
        if self.share:
            offsets = np.square(positions - self.means) @ self.precisions
            squares += self.share * (offsets - squares)
        return squares / 2

    def slopes(self, positions: Array) -> Array:
        """Return its gradient."""
        if not self.share:
            return positions
        return positions + self.share * (self.precisions * (positions - self.means) - positions)


PRIOR = Tilt()


def sweep(
    target: Crowd, walkers: Walkers, betas: Array, strides: Array, leapfrogs: Array, rng: Generator,
    tilt: Tilt = PRIOR, momenta: Array | None = None,
) -> Array:  # fmt: skip
    """Move walkers, (level, walker), in place. Return how many moved along each axis of each level.

    Each level has its own β, `strides` and number of `leapfrogs`, which must not fall from one to
    the next. Its strides are the rows of a matrix, or else a length along each axis. Any
    `momenta` stand for fresh ones, and are left as the trajectories end.
    """
    if target.has_gradient:
        first = rng.standard_normal(walkers.positions.shape) if momenta is None else momenta
        taken = _follow_trajectories(target, walkers, betas, strides, leapfrogs, rng, tilt, first)
        return np.repeat(taken.sum(axis=1, keepdims=True), target.size, axis=1)
    return _step(target, walkers, betas, strides, rng, tilt)


def along(lengths: Array, strides: Array) -> Array:
    """Return the sum of each level's strides, with some lengths, (level, walker, stride)."""
    return lengths @ strides if strides.ndim == 3 else lengths * strides[:, None]


def across(vectors: Array, strides: Array) -> Array:
    """Return some vectors' inner products with each of their level's strides."""
    return along(vectors, strides.swapaxes(1, 2) if strides.ndim == 3 else strides)


def _step(
    target: Crowd, walkers: Walkers, betas: Array, strides: Array, rng: Generator, tilt: Tilt
) -> Array:
    """Step along each stride, keeping a heading until a step is refused (Gustafson, 1998)."""
    positions, headings, totals = walkers
    lengths = headings * rng.uniform(0.65, 1.35, (*totals.shape, 1))
    allowances, energies = rng.standard_exponential(positions.shape), tilt.energies(positions)
    taken = np.empty(positions.shape, bool)
    for axis in range(target.size):
        stride = (
            strides[:, axis] if strides.ndim == 3 else strides * (np.arange(target.size) == axis)
        )
        trials = positions + lengths[..., axis, None] * stride[:, None]
        new_totals, new_energies = target.totals(trials), tilt.energies(trials)
        # Outside the support the rise is infinite or NaN, and either is refused.
        rises = betas[:, None] * (new_totals - totals) + new_energies - energies
        moved = taken[..., axis] = rises < allowances[..., axis]
        positions[moved] = trials[moved]
        np.copyto(totals, new_totals, where=moved)
        np.copyto(energies, new_energies, where=moved)
    np.negative(headings, out=headings, where=~taken)
    return taken.sum(axis=1)


def _follow_trajectories(
    target: Crowd, walkers: Walkers, betas: Array, strides: Array, leapfrogs: Array, rng: Generator,
    tilt: Tilt, first_momenta: Array,
) -> Array:  # fmt: skip
    """Make a Hamiltonian move. Drifting before the first kick spares the gradient at the start."""
    positions, _, totals = walkers
    trials, momenta = positions.copy(), first_momenta.copy()
    surplus = rng.standard_exponential(totals.shape) + tilt.energies(positions)
    surplus += PRIOR.energies(momenta)
    # Now and then the steps are far shorter, which frees a walker from the neck of a funnel.
    jitters = 1.3 - 1.2 * rng.random((*totals.shape, 1)) ** 2
    # Each level's last drift is a half, like its first.
    drifts = np.where(np.arange(1, leapfrogs[-1] + 1)[:, None] < leapfrogs, 1.0, 0.5)
    trials += along(jitters / 2 * momenta, strides)
    for leapfrog, first in enumerate(np.searchsorted(leapfrogs, np.arange(len(drifts)), "right")):
        trial, momentum, jitter = trials[first:], momenta[first:], jitters[first:]
        forces = tilt.slopes(trial) + betas[first:, None, None] * target.gradients(trial)
        momentum -= jitter * across(forces, strides[first:])
        trial += along(drifts[leapfrog, first:, None, None] * jitter * momentum, strides[first:])
        if not np.abs(trial).max() < DIVERGED:
            # Those will be refused, and must not ask for parameters that are NaN.
            lost = ~(np.abs(trial).max(axis=-1) < DIVERGED)
            trial[lost], momentum[lost] = positions[first:][lost], 0.0
            surplus[first:][lost] = -np.inf
    surplus -= tilt.energies(trials) + PRIOR.energies(momenta)
    new_totals = target.totals(trials)
    moved = betas[:, None] * (new_totals - totals) < surplus
    positions[moved], totals[moved] = trials[moved], new_totals[moved]
    first_momenta[moved] = momenta[moved]
    return moved


def _sweep_one_level(
    target: Crowd, walkers: Walkers, beta: float, proposals: Proposals, rng: Generator,
    tilt: Tilt = PRIOR,
) -> Array:  # fmt: skip
    steps, level = proposals.steps, Walkers(*(values[None] for values in walkers))
    leapfrogs = np.array([min(target.leapfrogs, 1 + int(LONGEST_TRAJECTORY / steps.max()))])
    return sweep(target, level, np.array([beta]), steps[None], leapfrogs, rng, tilt)[0]


def _leave_outsiders(walkers: Walkers, log_weights: Array) -> None:
    """Take all weight from the walkers outside the support. They still count, and stay in place."""
    outside = ~np.isfinite(walkers.totals)
    log_weights[outside], walkers.totals[outside] = -np.inf, 0.0


def _anneal(
    target: Crowd, walkers: Walkers, log_weights: Array, proposals: Proposals, first_beta: float,
    last_beta: float, sweeps: int, rng: Generator, accepted: Array,
) -> None:  # fmt: skip
    if not first_beta:
        walkers.totals[:] = target.totals(walkers.positions)
        _leave_outsiders(walkers, log_weights)
    rise = (last_beta - first_beta) / sweeps
    for done in range(1, sweeps + 1):
        log_weights -= rise * walkers.totals
        accepted += _sweep_one_level(target, walkers, first_beta + rise * done, proposals, rng)


def _bridge(
    target: Crowd, walkers: Walkers, log_weights: Array, reference: Array, shares: Array,
    beta: float, proposals: Proposals, sweeps: int, tries: int, rng: Generator,
) -> None:  # fmt: skip
    (means, widths), visits = reference.T, len(shares) - 2
    times = np.append(np.arange(1, visits * sweeps + 1) / sweeps, visits + 1)
    levels = np.array([np.interp(times, np.arange(visits + 2), column) for column in shares.T]).T
    for block in blocks(len(log_weights), tries * target.size):
        number = block.stop - block.start
        positions = means + widths * rng.standard_normal((number * tries, target.size))
        crowd = Walkers(positions, random_headings(positions, rng), target.totals(positions))
        logs, risen, tilt = np.zeros(len(positions)), 0.0, Tilt(1.0, means, widths**-2)
        _leave_outsiders(crowd, logs)
        for left, (rise, share) in zip(range(len(levels))[::-1], levels, strict=True):
            logs += tilt.energies(positions) - (rise - risen) * beta * crowd.totals
            risen, tilt = rise, tilt._replace(share=share)
            logs -= tilt.energies(positions)
            if left:  # the last change needs no move
                _sweep_one_level(target, crowd, risen * beta, proposals, rng, tilt)
        logs = logs.reshape(number, tries) + np.log(widths).sum()
        picks = np.arange(number) * tries + np.argmax(logs + rng.gumbel(size=logs.shape), axis=1)
        walkers.positions[block], walkers.totals[block] = positions[picks], crowd.totals[picks]
        log_weights[block] = log_mean_exp(logs)


def _wander(
    target: Crowd, walkers: Walkers, beta: float, proposals: Proposals, sweeps: int, rng: Generator,
    accepted: Array, draws: Array, totals: Array,
) -> None:  # fmt: skip
    walkers.totals[:] = target.totals(walkers.positions)
    for visit in range(draws.shape[1]):
        for _ in range(sweeps):
            accepted += _sweep_one_level(target, walkers, beta, proposals, rng)
        draws[:, visit], totals[:, visit] = walkers.positions, walkers.totals


# Each does for a whole crowd what its namesake does for one walker after another.
LOOPS: dict[Any, Callable[..., None]] = {
    loops.anneal: _anneal,
    loops.bridge: _bridge,
    loops.wander: _wander,
}
