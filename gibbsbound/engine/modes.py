"""What a pilot knows of each mode of a posterior: a bridge to it, and its weight."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gibbsbound.arrays import Array, log_sum_exp, normalized, systematic
from gibbsbound.engine.bridges import Bridge
from gibbsbound.engine.survey import Cloud
from gibbsbound.engine.target import Target

# Of a crossing's log weight: less gains little, and more wastes particles.
LEAST_VARIANCE, MOST_VARIANCE = 0.03, 1.5
REACH = 1.5  # times the greatest squared distance of its draws, within which a point is a mode's
NEGLIGIBLE = 7.0  # nats below the others, at which a mode changes log Z by 0.001


@dataclass(frozen=True, eq=False)
class Mode:
    """Some part of a posterior, as trials of a bridge to it found it."""

    bridge: Bridge
    points: Array  # some draws
    risk: float  # their mean loss...
    spread: float  # ...and its standard deviation
    log_z: float = 0.0  # of its share
    roughness: float = math.inf  # the variance of a crossing's log weight, times its visits
    direct: float = math.inf  # the relative variance of a weight, with no visits
    is_weighed: bool = False  # whether its last trial had weights even enough to believe

    @property
    def cloud(self) -> Cloud:
        """Its points, from which it can be found again."""
        return Cloud(self.bridge.beta, self.points)

    def reaches(self, points: Array) -> Array:
        """Return whether each point is no further off than its own draws may be."""
        reference = self.bridge.reference
        return reference.distances(points) < REACH * reference.distances(self.points).max()

    def planned(self, target: Target, work: float, particles: int) -> tuple[Bridge, float]:
        """Return the best bridge for so many particles, and the relative variance of their Ẑ."""
        bridge, sweeps = replace(self.bridge, visits=1), work / target.cost() / particles
        options = [(0, self.direct)]
        if self.bridge.visits:
            fewest = min(math.ceil(self.roughness / MOST_VARIANCE), self.bridge.visits)
            most = math.ceil(self.roughness / LEAST_VARIANCE)
            visits = int(np.clip(sweeps / bridge.length(target), fewest, most))
            options.append((visits, math.expm1(min(self.roughness / visits, 20))))

        def costed(visits: int, variance: float) -> tuple[Bridge, float]:
            tries = max(1, round(sweeps / replace(bridge, visits=visits).length(target)))
            return replace(bridge, visits=visits, tries=tries), variance / (tries * particles)

        return min((costed(*option) for option in options), key=lambda option: option[1])


def log_z(modes: Sequence[Mode]) -> float:
    """Return the weight of some modes together."""
    return float(log_sum_exp(np.array([mode.log_z for mode in modes])))


def weighty(modes: Sequence[Mode]) -> list[Mode]:
    """Leave out the modes that do not matter. One that is not weighed may, if it fits better."""
    if not modes:
        return []
    heaviest, floor = max(modes, key=lambda mode: mode.log_z), log_z(modes) - NEGLIGIBLE
    better = heaviest.risk - 2 * heaviest.spread
    return [m for m in modes if m.log_z > floor or (not m.is_weighed and m.risk < better)]


def picks(modes: Sequence[Mode], number: int, rng: np.random.Generator) -> Array:
    """Return points of some modes, in proportion to their weights."""
    chosen = systematic(normalized(np.array([mode.log_z for mode in modes])), number, rng)
    return np.array([rng.choice(modes[index].points) for index in chosen])


def reached(modes: Sequence[Mode], points: Array) -> Array:
    """Return whether any of some modes reaches each point."""
    nowhere = np.zeros(points.shape[:-1], bool)
    return np.any([nowhere, *(mode.reaches(points) for mode in modes)], axis=0)
