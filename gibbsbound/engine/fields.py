"""A `Crowd` as a pilot explores it, knowing only what its walkers show."""

import math

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine.courses import MOST_DENSE
from gibbsbound.engine.crowds import Crowd
from gibbsbound.engine.lanes import in_support
from gibbsbound.engine.shapes import AMPLE_POINTS
from gibbsbound.engine.terrain import Terrain
from gibbsbound.engine.tuners import LeapfrogTuner, Precisions, Tuner
from gibbsbound.engine.walkers import Walkers, random_headings

PILOT_SWEEP = 2e6  # the work of all the walkers, if that affords more than the fewest
FEWEST_WALKERS, MOST_WALKERS = 48, 256


class Field(Terrain):
    """Turns to the principal axes of the walkers or, if there is a gradient, of their forces."""

    target: Crowd

    def __init__(self, target: Crowd) -> None:
        super().__init__(target)
        self._plain = target

    def population_size(self, effort: float) -> int:
        """Return how many walkers a pilot should have."""
        wanted = max(PILOT_SWEEP / self.cost, AMPLE_POINTS / 2 * self.target.size)
        return round(
            np.clip(wanted, FEWEST_WALKERS, MOST_WALKERS) * np.clip(effort, 0.1, 16) ** 0.5
        )

    def populate(self, number: int, rng: np.random.Generator) -> tuple[Walkers, float]:
        positions, totals, share = in_support(self.target, number, rng)
        return Walkers(positions, random_headings(positions, rng), totals), math.log(share)

    def settle(self, axes: Array | None) -> Crowd:
        """Turn to some axes of z, and return the target there."""
        self.target = self._plain if axes is None else self._plain.turned(axes)
        return self.target

    def turn(self, positions: Array, rng: np.random.Generator) -> tuple[Array, Array] | None:
        if self.target.size > min(MOST_DENSE, len(np.unique(positions[:, 0])) / 2):
            return None
        vectors = self._gradients(positions) if self.target.has_gradient else positions
        turn = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)[2].T
        self.target = self.target.turned(turn)
        return positions @ turn, turn

    def latent(self, positions: Array) -> Array:
        return self.target.latent(positions).copy()

    def positions(self, latent: Array) -> Array:
        return latent if self.target.axes is None else latent @ self.target.axes

    def tuner(self, coarse: bool) -> Tuner:
        size, leapfrogs = self.target.size, self.target.leapfrogs
        return ForceTuner(size, leapfrogs, leapfrogs / 3) if leapfrogs else Tuner(size)

    def precisions(self, positions: Array | None) -> Array:
        assert positions is not None
        return self._gradients(positions).var(axis=0)

    def _gradients(self, positions: Array) -> Array:
        """Return the mean loss's. One walker on a cliff must not shorten the steps of all."""
        pulls = np.nan_to_num(self.target.gradients(positions)).clip(-1e100, 1e100)
        sizes = np.linalg.norm(pulls, axis=1, keepdims=True) + 1e-300
        return pulls * np.minimum(1, 4 * np.median(sizes) / sizes) / self.target.weight()


class ForceTuner(LeapfrogTuner):
    """For precisions that are the variance of the gradient. β times that is about the curvature."""

    def propose(self, old: float, new: float, precisions: Precisions) -> Array:
        return super().propose(old, new, lambda at_walkers: (old or new) * precisions(at_walkers))
