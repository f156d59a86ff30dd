"""Moving a network one weight at a time: unit after unit, and then the output layer."""

from functools import singledispatch
from typing import Any

import numpy as np
from numpy.random import Generator

from gibbsbound.arrays import Array
from gibbsbound.elementary import logarithm
from gibbsbound.engine.loops import measure, walk
from gibbsbound.engine.walkers import Proposals
from gibbsbound.kernels.compiling import by_type, inner, integer, leaf
from gibbsbound.kernels.counting import (
    TIE,
    Counting,
    count_errors,
    sweep_axes,
    whole_weights,
)
from gibbsbound.kernels.energy import Energy, whole_numbers
from gibbsbound.kernels.many_classes import ManyClasses
from gibbsbound.kernels.network import (
    PROBED_ROWS,
    UNIT_PASSES,
    Network,
    NetworkExplorer,
    clear,
    fire,
    fire_all,
    output_start,
)
from gibbsbound.kernels.proposals import propose
from gibbsbound.kernels.rough import HUGE, ROUGH_WORK, Rough, RowLoss, finite_or_far, total_loss
from gibbsbound.kernels.scores import carry, coefficient, is_identity, project
from gibbsbound.kernels.two_classes import TwoClasses


@by_type
@singledispatch
def sweep_units(
    output: Any, network: Any, position: Array, heading: Array, proposals: Any, first_beta: float,
    rise: float, rng: Generator, scores: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Move each hidden weight once, under the 0-1 loss. A move is one pass over the unit's sums."""
    hidden, start, size = network.hidden, output_start(network), len(network.hidden.columns)
    aimed = Proposals(np.empty(start), *proposals[1:])
    outputs, zero = np.empty(len(output.offsets), np.float32), np.float32(0)
    fire_all(network, position)
    project(output, position[start:], scores)
    for unit in range(len(hidden.offsets)):
        sums, fired = network.sums[unit, : hidden.rows], output.columns[network.intercept + unit]
        aim_unit(network, position, unit, proposals.steps, aimed.steps, outputs)
        if is_identity(output.transport.inner):
            add_unit(outputs, integer(-1), fired[: hidden.rows], scores)
        else:  # under heavy tails one unit can round away the others
            clear(fired, hidden.rows)
            project(output, position[start:], scores)
        interval, place = face_unit(network, outputs, scores), unit * size
        trace[place] = count_errors(
            sums, hidden.columns, integer(0), zero, interval, hidden.weights
        )
        sweep_axes(
            hidden, position, heading, aimed, place, False, first_beta + rise * place, rise, rng,
            sums, interval, accepted, trace[place : place + size + 1],
        )  # fmt: skip
        fire(network, sums, fired)
        add_unit(outputs, integer(1), fired[: hidden.rows], scores)


@sweep_units.register(Rough)
def sweep_rough_units(
    output: Any, network: Any, position: Array, heading: Array, proposals: Any, first_beta: float,
    rise: float, rng: Generator, scores: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Move each hidden weight once, under a real-valued loss."""
    hidden, start, size = network.hidden, output_start(network), len(network.hidden.columns)
    columns, transport, rows = hidden.columns, hidden.transport, hidden.rows
    aimed = Proposals(np.empty(start), *proposals[1:])
    outputs, moves = np.empty(len(output.offsets), np.float32), np.empty((2, size))
    others, trial = network.sums[len(hidden.offsets) :], network.sums[-1]
    total = trace[0] = measure(network, position, scores)
    for unit in range(len(hidden.offsets)):
        sums, fired = network.sums[unit], output.columns[network.intercept + unit]
        aim_unit(network, position, unit, proposals.steps, aimed.steps, outputs)
        propose(aimed, position, heading, unit * size, rng, moves)
        clear(fired, rows)
        project(output, position[start:], others)
        for axis in range(size):
            place = unit * size + axis
            old, new, allowance = position[place], moves[0, axis], moves[1, axis]
            before, after = carry(transport, place, old), carry(transport, place, new)
            position[place], shift = new, np.float32(after - before)
            # As in `walk_rough`, rounding must stay behind neither in a spike nor after a giant.
            giant = HUGE * abs(transport.scales[place]) + 2 * abs(after)
            if (output.continuous or after != 0) and abs(before) < giant:
                for row in range(rows):
                    trial[row] = sums[row] + shift * columns[axis, row]
            else:
                clear(trial, rows)
                for other in range(size):
                    weight = np.float32(coefficient(transport, position, unit * size + other))
                    for row in range(rows):
                        trial[row] += weight * columns[other, row]
            fire(network, trial, fired)
            for k in range(outputs.size):
                for row in range(rows):
                    scores[k, row] = others[k, row] + outputs[k] * fired[row]
            proposed = finite_or_far(total_loss(output, scores), allowance)
            if (first_beta + rise * (place + 1)) * (proposed - total) < allowance:
                total = proposed
                accepted[place] += 1
                for row in range(rows):
                    sums[row] = trial[row]
            else:
                position[place], heading[place] = old, -heading[place]
            trace[place + 1] = total
        fire(network, sums, fired)


@walk.register(Network)
def walk_network(
    network: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Array, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """In each sweep move the hidden units, and then the output layer as a linear class."""
    output = network.output
    start = output_start(network)
    steps, centres, widths, near_rows, tilts = proposals
    later = Proposals(steps[start:], centres[start:], widths[start:], near_rows, tilts[start:])
    for first in range(0, trace.size - 1, network.moves):
        beta, totals = first_beta + rise * first, trace[first : first + network.moves + 1]
        sweep_units(
            output, network, position, heading, proposals, beta, rise, rng, scratch, accepted,
            totals,
        )  # fmt: skip
        walk(
            output, position[start:], heading[start:], later, beta + rise * start, rise, rng,
            scratch, accepted[start:], totals[start:],
        )  # fmt: skip


@inner
def aim_unit(
    network: Any, position: Array, unit: int, given: Array, steps: Array, outputs: Array
) -> None:
    """Fill in a unit's output weights, and steps that are longer if those are small.

    Its own weights do not enter, so its moves stay reversible.
    """
    output, start, size = network.output, output_start(network), len(network.hidden.columns)
    squares = 0.0
    for k in range(outputs.size):
        place = k * len(output.columns) + network.intercept + unit
        outputs[k] = carry(output.transport, place, position[start + place])
        squares += outputs[k] ** 2
    strength, least = squares / network.usual_squares[unit], network.longest_step**-2
    for place in range(unit * size, (unit + 1) * size):
        steps[place] = 1 / np.sqrt(least + strength * max(given[place] ** -2 - least, 0.0))


@inner
def add_unit(outputs: Array, sign: int, activations: Array, scores: Array) -> None:
    """Add one unit's part to every score, or take it away."""
    for k in range(outputs.size):
        weight = np.float32(sign * outputs[k])
        for row in range(activations.size):
            scores[k, row] += weight * activations[row]


@inner
def face_unit(network: Any, outputs: Array, scores: Array) -> tuple[Array, Array]:
    """Return the interval of one unit's sum in which each row is right, given all the others."""
    rows, spare, far = (
        network.hidden.rows,
        network.sums[len(network.hidden.offsets) :],
        np.float32(np.inf),
    )
    low, high = spare[0], spare[1]
    for row in range(rows):
        low[row], high[row] = -far, far
    confine_rows(network.output, outputs, network.signs, scores, spare)
    if network.tanh:
        for edges in (low, high):
            for row in range(rows):
                edge = np.float64(edges[row])
                inverse = np.float32(logarithm((1 + edge) / (1 - edge)) / 2)
                edges[row] = far if edge >= 1 else -far if edge <= -1 else inverse
    else:
        for row in range(rows):
            low[row] = low[row] if low[row] >= 0 else -far
            high[row] = high[row] if high[row] > 0 else -far
    return low, high


@by_type
@singledispatch
def confine_rows(output: Any, outputs: Array, signs: Array, scores: Array, spare: Array) -> None:
    """Narrow the intervals, in the first two `spare` lines, to the activations that are right."""
    low, high, weight = spare[0], spare[1], outputs[0]
    for row in range(output.rows):
        confine(scores[0, row], weight * signs[row], low, high, row)


@confine_rows.register(ManyClasses)
def confine_to_class(
    output: Any, outputs: Array, signs: Array, scores: Array, spare: Array
) -> None:
    """Do the same against every rival of each row's true class."""
    low, high, truth, true_weight, labels = spare[0], spare[1], spare[2], spare[3], output.labels
    for row in range(output.rows):
        truth[row], true_weight[row] = scores[labels[row], row] - output.tie, outputs[labels[row]]
    for k in range(outputs.size):
        weight = outputs[k]
        for row in range(output.rows):
            lead = np.float32(1) if labels[row] == k else truth[row] - scores[k, row]
            confine(lead, (true_weight[row] - weight) * signs[row], low, high, row)


@leaf
def confine(lead: np.float32, slope: np.float32, low: Array, high: Array, row: int) -> None:
    """Narrow a row's interval to the activations at which lead + slope·activation > 0."""
    edge, far = -lead / slope, np.float32(np.inf)
    floor = edge if slope > 0 else far if (slope == 0) & (lead <= 0) else -far
    ceiling = edge if slope < 0 else far
    low[row], high[row] = max(low[row], floor), min(high[row], ceiling)


class CountingNetwork(NetworkExplorer, Counting):
    """The explorer of a `Network` under the 0-1 loss."""

    def rows(self, block: slice) -> tuple[Array, Array]:
        rows, offsets = super().rows(block)
        if self.network.is_homogeneous:
            rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
        return rows, offsets

    def energy(self, columns: Array, offsets: Array, rows: int) -> Energy:
        targets, width, tie = self.sample.targets[:rows], columns.shape[1], 0.0
        if may_tie := self.network.is_homogeneous or not self.prior.transport.is_linear:
            # A score can be exactly 0, and float32 drift must not decide on which side it falls.
            typical = np.sqrt((np.mean(self.scales**2) or 1.0) * self.usual_squares.mean())
            tie = TIE * typical * self._row_length()
        # The hidden layer is never conic: tanh and the biases both feel its length.
        conic = not (may_tie or self.outer_means.any() or self.sample.plain_steps)
        fields = *self._output_fields(offsets), whole_weights(self.sample, rows, width), conic
        passes = round(1.5 * self.size) + UNIT_PASSES * self.network.units * self.outputs
        if self.outputs == 1:
            offsets[:, :rows] -= tie
            return self._energy(columns, TwoClasses(*fields), targets, passes)
        output = ManyClasses(*fields, whole_numbers(targets, width), np.float32(tie))
        return self._energy(columns, output, np.ones(rows), passes)

    def _row_length(self) -> float:
        """Return that of a typical row, leaving out rows of zeros, whose sums cannot drift."""
        lengths = np.linalg.norm(self.rows(slice(0, PROBED_ROWS))[0], axis=1)
        return float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0


class SteppingNetwork(NetworkExplorer):
    """The explorer of a `Network` under any real-valued loss."""

    def energy(self, columns: Array, offsets: Array, rows: int) -> Energy:
        loss = RowLoss.of(self.sample, rows)
        output = Rough(*self._output_fields(offsets), loss, self.sample.loss.continuous)
        passes = self.size * (ROUGH_WORK * self.outputs + 4)
        return self._energy(columns, output, np.ones(rows), passes)
