"""Hamiltonian moves of a whole network, by back-propagation."""

from typing import Any

import numpy as np
from numpy.random import Generator

from gibbsbound.arrays import Array
from gibbsbound.engine.loops import measure, walk
from gibbsbound.engine.target import Pace
from gibbsbound.engine.tuners import LeapfrogTuner, Tuner
from gibbsbound.kernels.energy import Energy, slope
from gibbsbound.kernels.hamiltonian import Smooth, follow_trajectories, pull_back
from gibbsbound.kernels.network import UNIT_PASSES, Network, NetworkExplorer, clear, output_start
from gibbsbound.kernels.rough import RowLoss
from gibbsbound.kernels.scores import carry, steepness

LEAPFROGS = 8.0  # times the fourth root of the number of weights
QUARTER_TURNS = 6.0  # of an axis: the posterior has long valleys across the axes


class SmoothNetwork(Network):
    """A network whose output layer is `Smooth`."""


@slope.register(SmoothNetwork)
def slope_network(network: Any, position: Array, scratch: Array, gradient: Array) -> float:
    """Return a position's total, and fill in its gradient."""
    total, hidden, output = measure(network, position, scratch), network.hidden, network.output
    start, units, classes = output_start(network), len(hidden.offsets), len(output.offsets)
    for unit in range(units):
        slopes, fired = network.sums[units + unit], output.columns[network.intercept + unit]
        clear(slopes, hidden.rows)
        for k in range(classes):
            place = k * len(output.columns) + network.intercept + unit
            weight = np.float32(carry(output.transport, place, position[start + place]))
            for row in range(hidden.rows):
                value = fired[row]
                bend = np.float32(1) - value * value if network.tanh else np.float32(value > 0)
                slopes[row] += weight * bend * scratch[classes + k, row]
    pull_back(hidden, network.sums, gradient[:start])
    pull_back(output, scratch, gradient[start:])
    for place in range(start):
        gradient[place] *= steepness(hidden.transport, place, position[place])
    for place in range(start, gradient.size):
        gradient[place] *= steepness(output.transport, place - start, position[place])
    return total


@walk.register(SmoothNetwork)
def walk_smooth_network(
    network: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Follow trajectories."""
    follow_trajectories(
        network, network.output.leapfrogs, position, proposals, first_beta, rise, rng,
        scratch, accepted, trace,
    )  # fmt: skip


class HamiltonianNetwork(NetworkExplorer):
    """The explorer of a `SmoothNetwork`."""

    pace = Pace(memory=2, visit=2, kept_share=0.1, most_thinning=4, kept_draws=800, hot_period=1)

    def energy(self, columns: Array, offsets: Array, rows: int) -> Energy:
        leapfrogs = round(LEAPFROGS * self.size**0.25)
        output = Smooth(*self._output_fields(offsets), RowLoss.of(self.sample, rows), leapfrogs)
        passes = (leapfrogs + 1) * (self.size + 20 + UNIT_PASSES * self.network.units)
        return self._energy(columns, output, np.ones(rows), passes, SmoothNetwork)

    def tuner(self, energy: Energy, coarse: bool) -> Tuner:
        return LeapfrogTuner(energy.size, energy.leapfrogs, QUARTER_TURNS)
