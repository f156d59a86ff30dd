"""What a pilot saw, from which all later work is planned."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, freeze
from gibbsbound.samplers.energy import Energy
from gibbsbound.samplers.space import Frame

# What to minimise, from the KL and some statistics of which the last is the mean loss.
Score = Callable[[Array, float], float]


@dataclass(frozen=True, eq=False)
class Survey:
    """The pilot's record of each of its stages, and the axes and steps that it settled on.

    `lengths` is the thermodynamic length ∫ sd(L_S) dβ: temperatures that are evenly spaced in it
    overlap equally. `noise` is the running variance of one walker's log weight.
    """

    betas: Array
    lengths: Array
    log_z: Array
    statistics: Array  # (stage, statistic)
    noise: Array
    steps: Array
    frame: Frame
    energy: Energy
    positions: Array
    unit: float  # see `Space.unit`
    frozen: float  # the β beyond which nothing changes
    rows_per_beta: float | None  # how many rows a subset needs, if subsets are used
    settled: bool  # whether the pilot stopped at the best β, and did not go past it

    def __post_init__(self) -> None:
        freeze(self)

    def length(self, beta: float) -> float:
        """Return the thermodynamic length from the prior to `beta`."""
        return float(np.interp(beta, self.betas, self.lengths))

    def ladder(self, beta: float, intervals: int, power: float = 1.0) -> Array:
        """Return temperatures from 0 to `beta`, evenly spaced in thermodynamic length.

        A `power` below 1 crowds them towards the cold end.
        """
        lengths = self.length(beta) * np.linspace(0, 1, intervals + 1) ** power
        betas = np.interp(lengths, self.lengths, self.betas)
        betas[-1] = beta
        return np.minimum(betas, beta)

    def steps_at(self, betas: Array) -> Array:
        """Return the step lengths, (β, axis), interpolated between the pilot's stages."""
        places = np.interp(betas, self.betas, np.arange(len(self.betas)))
        below = places.astype(int)
        above, share = np.minimum(below + 1, len(self.betas) - 1), (places - below)[:, None]
        return self.steps[below] ** (1 - share) * self.steps[above] ** share

    def scores(self, score: Score) -> Array:
        """Return the pilot's rough estimate of a bound at each of its stages."""
        stages = zip(self.betas, self.log_z, self.statistics, strict=True)
        return np.array([score(stage[2], divergence(*stage)) for stage in stages])


def divergence(beta: float, log_z: float, statistics: Array) -> float:
    """Return the KL that log Z and the mean loss imply."""
    return max(0.0, -log_z - beta * float(statistics[-1]))
