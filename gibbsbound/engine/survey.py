"""What a pilot saw, from which all later work is planned."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gibbsbound.arrays import Array, Frozen
from gibbsbound.engine.target import Target
from gibbsbound.engine.walkers import Proposals

QUICK_MIXING = 0.4  # (deviation / step)² under the prior, whose loss is forgotten in a sweep or two
SLOWEST_MIXING = 16  # times that; a few walkers cannot measure more
LARGEST_ENERGY = 1e6  # of which float32 resolves a tenth of a nat
CHECK_SHARE = 0.1  # of a full sweep: what checking the far rows adds to a sweep of the near

# What to minimise, from the KL and some statistics of which the last is the mean loss.
Score = Callable[[Array, float], float]


@dataclass(frozen=True, eq=False)
class Sketch:
    """Where a pilot's walkers were, (stage, axis), from which later proposals are aimed."""

    means: Array
    deviations: Array
    near_rows: Array  # at each stage: see `Proposals`


class Cloud(NamedTuple):
    """Some points of one mode, at some β."""

    beta: float
    points: Array


@dataclass(frozen=True, eq=False)
class Findings:
    """The modes that a search found, besides or instead of the one that the walkers were in."""

    betas: tuple[float, ...] = ()  # rising: where chains need help to get between them
    clouds: tuple[tuple[Array, ...], ...] = ()  # at each of those, some points of each mode
    is_news: bool = False  # whether the pilot's own walkers had missed or misjudged any
    is_complete: bool = True  # whether there was room for all that matter
    sighting: tuple[float, float] | None = None  # the β and the mean loss of one too large to fit

    def near(self, beta: float) -> list[Cloud]:
        """Return the clouds at some β, or else those on each side of it."""
        place = int(np.searchsorted(self.betas, beta))
        places = (
            [place]
            if beta in self.betas
            else [n for n in (place, place - 1) if 0 <= n < len(self.betas)]
        )
        return [Cloud(self.betas[n], points) for n in places for points in self.clouds[n]]


@dataclass(frozen=True, eq=False)
class Survey(Frozen):
    """The pilot's record of each of its stages.

    `lengths` is the thermodynamic length ∫ sd(L_S) dβ: temperatures that are evenly spaced in it
    overlap equally.
    """

    betas: Array
    lengths: Array
    log_z: Array
    statistics: Array  # (stage, statistic)
    steps: Array
    unit: float  # see `Terrain`
    frozen: float  # the β beyond which nothing changes
    sketch: Sketch | None = None
    rows_per_beta: float | None = None  # how many rows a subset needs, if subsets are used
    foretold: bool = False  # whether the pilot worked out where to stop, and did not look further
    walkers: Array | None = None  # (stage, walker, axis): a few, if a reference might be fitted
    findings: Findings | None = None

    @property
    def has_news(self) -> bool:
        """Whether there is a mode that runs from the prior are likely to miss."""
        return self.findings is not None and self.findings.is_news

    @property
    def resolved(self) -> int:
        """The last stage before the posterior freezes, or rounding begins to shape it."""
        is_resolved = (self.betas <= self.frozen) & (
            self.betas * np.abs(self.statistics[:, -1]) < LARGEST_ENERGY
        )
        return int(np.append(is_resolved, False).argmin()) - 1

    def walkers_at(self, beta: float) -> Array:
        """Return those of the next colder stage."""
        assert self.walkers is not None
        return self.walkers[min(int(np.searchsorted(self.betas, beta)), len(self.betas) - 1)]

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

    def proposals(self, betas: Array) -> Proposals:
        """Return the proposals at each β."""
        if self.sketch is None:
            return Proposals.straight(self.steps_at(betas))
        (below, above, share), sketch = self._between(betas), self.sketch
        steps, deviations = self.steps_at(betas), self._deviations_at(betas)
        centres = sketch.means[below] * (1 - share) + sketch.means[above] * share
        return Proposals.aimed(steps, centres, deviations)._replace(
            near_rows=sketch.near_rows[below]
        )

    def worth(self, target: Target, betas: Array) -> Array:
        """Return how many sweeps each β deserves, beside a quickly mixing one. It needs a sketch.

        For given work, the variance of log Z is least with sweeps in proportion to √(τ / their
        work). A walker diffuses, so the time τ to forget its loss grows as (deviation / step)².
        """
        squares = np.mean((self._deviations_at(betas) / self.steps_at(betas)) ** 2, axis=1)
        times, full = np.clip(squares / QUICK_MIXING, 1, SLOWEST_MIXING), target.cost()
        near = np.array([target.cost(rows) for rows in self.proposals(betas).near_rows])
        return np.sqrt(times * full / np.minimum(near + CHECK_SHARE * full, full))

    def scores(self, score: Score) -> Array:
        """Return the pilot's rough estimate of a bound at each of its stages."""
        stages = zip(self.betas, self.log_z, self.statistics, strict=True)
        return np.array([score(stage[2], implied_kl(*stage)) for stage in stages])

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


def implied_kl(beta: float, log_z: float, statistics: Array) -> float:
    """Return the KL that log Z and the mean loss imply."""
    return max(0.0, -log_z - beta * float(statistics[-1]))
