"""Moves along any orthonormal axes of z, for rows that cannot be turned themselves.

A transport or a user's function forbids rotating the rows, but not the walkers. With a step length
for each of these axes, a Hamiltonian move has a dense metric.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.random import Generator

from gibbsbound.arrays import Array
from gibbsbound.engine.loops import measure, walk
from gibbsbound.kernels.compiling import integer, leaf
from gibbsbound.kernels.energy import Turned, TurnedSmooth, confirm, slope
from gibbsbound.kernels.explorer import Frame
from gibbsbound.kernels.hamiltonian import follow_trajectories
from gibbsbound.kernels.proposals import propose
from gibbsbound.kernels.rough import finite_or_far
from gibbsbound.kernels.space import Layout, Space


@leaf
def turned_back(target: Any, position: Array) -> Array:
    """Return a position's z."""
    axes, latent = target.axes, target.room[0]
    for place in range(position.size):
        latent[place] = 0.0 if axes.size else position[place]
    for axis in range(len(axes)):
        for place in range(position.size):
            latent[place] += position[axis] * axes[axis, place]
    return latent


@measure.register(Turned)
def measure_turned(target: Any, position: Array, scratch: Array) -> float:
    """Return a position's total, or stop if it is not finite."""
    return finite_or_far(measure(target.inner, turned_back(target, position), scratch), 0.0)


@register_jitable(fastmath={"contract", "reassoc"}, error_model="numpy")
def along_axes(axes: Array, vector: Array, parts: Array) -> None:
    """Fill in a vector's part along each axis."""
    for axis in range(vector.size):
        part = 0.0 if axes.size else vector[axis]
        for place in range(len(axes)):
            part += axes[axis, place] * vector[place]
        parts[axis] = part


@slope.register(Turned)
def slope_turned(target: Any, position: Array, scratch: Array, gradient: Array) -> float:
    """Do as the inner rows' `slope`."""
    total = slope(target.inner, turned_back(target, position), scratch, target.room[1])
    along_axes(target.axes, target.room[1], gradient)
    return total


@confirm.register(Turned)
def confirm_turned(target: Any, total: float, allowance: float) -> float:
    """Do as the inner rows' `confirm`."""
    return confirm(target.inner, total, allowance)


@walk.register(Turned)
def walk_turned(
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
            proposed = measure(target.inner, turned_back(target, position), scratch)
            proposed = finite_or_far(proposed, allowance)
            if (proposed - total) * (first_beta + rise * (first + axis)) < allowance:
                total = proposed
                accepted[axis] += 1
            else:
                position[axis], heading[axis] = old, -heading[axis]
            trace[first + axis] = total


@walk.register(TurnedSmooth)
def walk_turned_smooth(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Follow trajectories."""
    follow_trajectories(
        target, target.leapfrogs, position, proposals, first_beta, rise, rng, scratch, accepted,
        trace,
    )  # fmt: skip


@dataclass(frozen=True, eq=False)
class TurnedFrame(Frame):
    """A frame whose `basis` turns a whole position, and not each class's vector."""

    basis: Array

    def latent(self, positions: Array, rng: np.random.Generator | None) -> Array:
        return (positions @ self.basis.T).reshape(len(positions), *self.prior.mean.shape)

    def positions(self, latent: Array) -> Array:
        return latent.reshape(len(latent), -1) @ self.basis


class TurnedSpace(Space):
    """Rows that stay as they are, under axes that diagonalise the explorer's `curvature`."""

    def precisions(self, positions: Array | None) -> Array:
        latent = None if positions is None else self.frame.latent(positions, None)
        basis = self.frame.basis
        return np.maximum(np.sum(basis * (self._curvature(latent) @ basis), axis=0), 0.0)

    def settled(self, layout: Layout) -> tuple[Any, Frame]:
        if not self._held:
            self._lay_out(*layout[:2])
        return self.target, self.frame

    def _curvature(self, latent: Array | None) -> Array:
        latent = np.zeros((1, *self.prior.mean.shape)) if latent is None else latent
        return self.explorer.curvature(self._rows[self._fitted], self._curvatures(latent), latent)

    def _best_basis(self, latent: Array | None) -> Array:
        if latent is None:
            return np.eye(self.prior.mean.size)
        return np.linalg.eigh(self._curvature(latent))[1]

    def _lay_out(self, basis: Any, rows: int) -> None:
        super()._lay_out(None, rows)
        self._basis, self.frame = basis, TurnedFrame(self.prior, basis)
        self.target = self.target.turned(basis)
