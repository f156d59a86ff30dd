"""A target as a pilot explores it. Nothing here can falsify a certificate."""

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine.target import Target
from gibbsbound.engine.tuners import Tuner
from gibbsbound.engine.walkers import Walkers


class Terrain:
    """What a pilot may learn of a target, or do to it, besides moving walkers.

    This one does nothing. A subclass can turn the axes, or hold only the rows that are read.
    """

    unit = 1.0  # the size of a typical difference in loss, by which β is judged
    least_beta, frozen_beta = 1.0, 1e9  # up to which every bound falls, and at which all stop
    unevenness = 1.0  # how many rows count for one, if their weights differ
    sketches = False  # whether the moves can be aimed by a `Sketch`

    def __init__(self, target: Target) -> None:
        self.target, self.rows, self.cost = target, target.rows, target.cost()
        self.pace = target.pace

    def hold(self, rows: int) -> None:
        """Make `target` one that can read so many rows."""

    def populate(self, number: int, rng: np.random.Generator) -> tuple[Walkers, float]:
        """Return draws from the prior where the total is finite, and the log of its mass there."""
        return Walkers.from_prior(number, self.target, rng), 0.0

    def searchable(self, known: Array) -> Target:
        """Return the target as a search may ask about it, at `known` positions among others."""
        return self.target

    def turn(self, positions: Array, rng: np.random.Generator) -> tuple[Array, Array] | None:
        """Turn to axes that suit some walkers. Return their positions and the turn, if allowed."""
        return None

    def latent(self, positions: Array) -> Array:
        """Return positions in a form that outlasts a `turn`."""
        return positions.copy()

    def positions(self, latent: Array) -> Array:
        """Invert `latent`, in the present axes."""
        return latent

    def locate(self, starts: Array) -> Array:
        """Return the positions of some points that a user knows to be good."""
        return self.positions(starts.reshape(-1, self.target.size))

    def guesses(self, beta: float, work: float) -> Array:
        """Return positions that may be in the best mode, if they take no more than some `work`."""
        return np.zeros((0, self.target.size))

    def tuner(self, coarse: bool) -> Tuner:
        """Return a fresh tuner, for a pilot with few walkers if `coarse`."""
        return Tuner(self.target.size)

    def precisions(self, positions: Array | None) -> Array:
        """Return the mean curvature of the loss along each axis, at some walkers or anywhere."""
        return np.ones(self.target.size)

    def statistics(self, positions: Array) -> Array:
        """Return the means over some walkers of what a bound reads, besides the mean loss."""
        return np.zeros(0)

    def watch(self, positions: Array, beta: float, stage: int) -> None:
        """See the walkers of a stage, to learn `near_rows`. Any later ones no longer count."""

    def near_rows(self, stages: int) -> Array:
        """Return how many of the first rows a screened move should read at each stage."""
        return np.zeros(stages, np.int64)
