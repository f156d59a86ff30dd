"""What a pilot saw, from which all later work is planned."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gibbsbound.arrays import Array, freeze
from gibbsbound.engine.policy import Pace, Policy
from gibbsbound.engine.sketch import Sketch
from gibbsbound.engine.tuning import Tuning
from gibbsbound.kernels.energy import Energy
from gibbsbound.kernels.frame import Frame
from gibbsbound.kernels.space import Space

ABSENT: Any = None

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
    positions: Array  # of the walkers at the end
    basis: Array | None
    held_rows: int
    unit: float  # see `Space.unit`
    frozen: float  # the β beyond which nothing changes
    sketch: Sketch | None = None
    rows_per_beta: float | None = None  # how many rows a subset needs, if subsets are used
    settled: bool = False  # whether the pilot stopped at the best β, and did not go past it
    # A checkpoint leaves these out, and `within` makes them again.
    frame: Frame = field(default=ABSENT, metadata={"saved": False})
    energy: Energy = field(default=ABSENT, metadata={"saved": False})
    policy: Policy = field(default=ABSENT, metadata={"saved": False})
    pace: Pace = field(default=ABSENT, metadata={"saved": False})

    def __post_init__(self) -> None:
        freeze(self)

    def within(
        self, space: Space, policy: Policy, framed: tuple[Frame, Energy] | None = None
    ) -> "Survey":
        """Return a copy that has the space's rows in its own axes and order."""
        frame, energy = framed or space.frame(self.basis, self.held_rows)
        if self.sketch and self.sketch.order is not None:
            energy.reorder(self.sketch.order)
        pace = space.explorer.pace(policy)
        return replace(self, frame=space.widened(frame), energy=energy, policy=policy, pace=pace)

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
        """Return the lengths of straight steps, (β, axis)."""
        below, above, share = self._between(betas)
        return self.steps[below] ** (1 - share) * self.steps[above] ** share

    def tuning(self, betas: Array) -> Tuning:
        """Return the proposals at each β."""
        if self.sketch is None:
            return Tuning.plain(self.steps_at(betas))
        (below, above, share), sketch = self._between(betas), self.sketch
        steps, deviations = self.steps_at(betas), self._deviations_at(betas)
        near_rows, policy = sketch.near_rows[below], self.policy
        return Tuning(
            steps=np.minimum(policy.STEP_IN_QUANTILES * steps / deviations, policy.QUANTILE_STEP),
            centres=sketch.means[below] * (1 - share) + sketch.means[above] * share,
            widths=policy.REFERENCE_WIDTH * deviations,
            near_rows=np.where(near_rows < policy.NEAR_SHARE * self.energy.rows, near_rows, 0),
        )

    def sluggishness(self, betas: Array) -> Array:
        """Return (deviation / step)², averaged over the axes, at each β. It needs a sketch.

        A walker diffuses, so the time that it takes to forget its loss is about proportional.
        """
        return np.mean((self._deviations_at(betas) / self.steps_at(betas)) ** 2, axis=1)

    def _deviations_at(self, betas: Array) -> Array:
        assert self.sketch is not None
        (below, above, share), deviations = self._between(betas), self.sketch.deviations
        between = deviations[below] ** (1 - share) * deviations[above] ** share
        # Walkers that are near copies understate the spread, and the step then knows better.
        return np.maximum(between, self.steps_at(betas) / 2)

    def _between(self, betas: Array) -> tuple[Array, Array, Array]:
        """Return the stages on each side of each β, and how far it is towards the second."""
        places = np.interp(betas, self.betas, np.arange(len(self.betas)))
        below = places.astype(int)
        return below, np.minimum(below + 1, len(self.betas) - 1), (places - below)[:, None]

    def scores(self, score: Score) -> Array:
        """Return the pilot's rough estimate of a bound at each of its stages."""
        stages = zip(self.betas, self.log_z, self.statistics, strict=True)
        return np.array([score(stage[2], divergence(*stage)) for stage in stages])


def divergence(beta: float, log_z: float, statistics: Array) -> float:
    """Return the KL that log Z and the mean loss imply."""
    return max(0.0, -log_z - beta * float(statistics[-1]))
