"""Starting near the answer: a Gaussian reference R, and the bridge from it to a posterior.

The energies (1 − λ)·log(p/r) + λ·β·L_S lead from R to Q_β. R is no prior, and nothing is paid for
it. docs/guarantee.md has the proof, which needs r to be the density of what is really drawn.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, Frozen, log_sum_exp
from gibbsbound.engine import loops
from gibbsbound.engine.target import Target
from gibbsbound.engine.walkers import Proposals, Walkers


@dataclass(frozen=True, eq=False)
class Reference(Frozen):
    """Independent normals along orthonormal `axes`: a matrix's columns, or else those of z."""

    axes: Array | None
    means: Array
    widths: Array

    @classmethod
    def prior(cls, size: int) -> "Reference":
        """Return N(0, I)."""
        return cls(None, np.zeros(size), np.ones(size))

    def view(self, target: Target) -> Target:
        """Return a target in these axes."""
        return target if self.axes is None else target.turned(self.axes)

    def outward(self, coordinates: Array) -> Array:
        """Return the positions that have some coordinates along these axes."""
        return coordinates if self.axes is None else coordinates @ self.axes.T

    def inward(self, positions: Array) -> Array:
        """Return the coordinates of some positions."""
        return positions if self.axes is None else positions @ self.axes

    def standardized(self, positions: Array) -> Array:
        """Return how many widths some positions are from the mean, along each axis."""
        return (self.inward(positions) - self.means) / self.widths

    def distances(self, positions: Array) -> Array:
        """Return the sums of the squares of those."""
        return np.square(self.standardized(positions)).sum(axis=-1)

    def log_density(self, positions: Array) -> Array:
        """Return log r, but for a constant that depends only on the size."""
        return -self.distances(positions) / 2 - np.log(self.widths).sum()


def log_shares(references: Sequence[Reference], positions: Array) -> Array:
    """Return log b_k, (..., start), by which runs from several starts add up.

    At every position the shares sum to 1, and each start has those where it is densest.
    """
    logs = np.stack([reference.log_density(positions) for reference in references], axis=-1)
    return logs - log_sum_exp(logs)[..., None]


@dataclass(frozen=True, eq=False)
class Bridge(Frozen):
    """How particles get from a reference to the posterior at `beta`."""

    reference: Reference
    beta: float
    proposals: Proposals  # in the reference's axes
    sweeps: int  # in a visit
    visits: int = 0  # to the λ between 0 and 1. With none, this is importance sampling
    tries: int = 1  # crossings for each particle, which is one of them and has their mean weight
    fading: float = 1.0  # the reference's share in the energy is 1 − λ to this power

    def length(self, target: Target) -> float:
        """Return the work of one crossing, in sweeps."""
        return self.visits * (self.sweeps + target.total_share) + target.total_share

    def cross(
        self, view: Target, walkers: Walkers, log_weights: Array, rng: np.random.Generator
    ) -> None:
        """Fill in walkers whose weights are unbiased for Z·Q_β, given the reference's `view`."""
        # λ rises slowly at each end, where the tails of one density meet the bulk of the other.
        middles, reference = (np.arange(self.visits + 1) + 0.5) / (self.visits + 1), self.reference
        rises = np.sqrt(np.sin(np.pi * middles))
        rises[-1] /= self.sweeps
        risen = np.append(0, sums := rises.cumsum()) / sums[-1]
        shares = np.c_[risen, (1 - risen) ** self.fading]
        view.run(
            loops.bridge, walkers, log_weights, np.c_[reference.means, reference.widths], shares,
            self.beta / view.weight(), self.proposals.at(0), self.sweeps, self.tries, rng,
        )  # fmt: skip
        walkers.positions[...] = reference.outward(walkers.positions)
