"""Every compiled function.

They share one file because Numba's disk cache misses edits to a callee in another file. All of
them work in place, release the GIL, and adapt nothing.

A walker is a position z, whose prior is N(0, I), and a heading of ±1 for each coordinate. Its
margins are ``offsets + Σ_j shrink(z_j) · columns[j]``, and its errors the margins that are ≤ 0.
The *cost* of an error is β/m.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.random import Generator

from gibbsbound.arrays import Array


class Target(NamedTuple):
    """The rows, as the kernels read them."""

    columns: Array  # float32 (coordinate, row): what a unit step adds to each margin
    offsets: Array  # float32 (row,): the margins at z = 0
    thresholds: Array  # a coordinate acts only beyond its threshold; all 0 for a Gaussian prior
    conic: bool  # whether the errors ignore the length of z


class Walkers(NamedTuple):
    """The state of some walkers, one a row."""

    positions: Array
    headings: Array
    errors: Array


class Record(NamedTuple):
    """What a tempering chain keeps track of."""

    occupants: Array  # the walker on each rung
    last_ends: Array  # for each walker: 0 on the way from the prior, 1 on the way back, else -1
    histograms: Array  # (batch, errors), over every step on every rung
    visits: Array  # in each batch
    accepted: Array  # (rung, axis)
    swaps: Array  # for each pair of rungs, the chance of a swap, summed over its offers
    trips: Array
    kept_positions: Array  # (draw, one of the coldest rungs, axis)
    kept_errors: Array  # (draw, rung)


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a kernel, cached on disk wherever some cache directory is writable."""
    options: dict[str, Any] = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:
        return njit(**options)(function)


@njit(inline="always")
def count_errors(margins: Array, columns: Array, axis: int, shift: np.float32) -> np.int32:
    """Count the errors that a shift along one axis would leave."""
    # An int32 counter fits twice as many lanes in a vector as Numba's default.
    errors = np.int32(0)
    for row in range(margins.size):
        errors = np.int32(errors + np.int32(margins[row] + shift * columns[axis, row] <= 0))
    return errors


@njit(inline="always")
def settle_and_count(
    margins: Array, columns: Array, owed_axis: int, owed: np.float32, axis: int, shift: np.float32
) -> np.int32:
    """Apply the last accepted shift to the margins and try the next one, in a single pass."""
    errors = np.int32(0)
    for row in range(margins.size):
        margin = margins[row] + owed * columns[owed_axis, row]
        margins[row] = margin
        errors = np.int32(errors + np.int32(margin + shift * columns[axis, row] <= 0))
    return errors


@njit(inline="always")
def shrink(value: float, threshold: float) -> float:
    """Move a value towards 0 by the threshold, stopping there."""
    return value - min(max(value, -threshold), threshold)


@compiled
def measure(target: Target, position: Array, margins: Array) -> int:
    """Compute a position's margins afresh, and return its errors."""
    columns, thresholds = target.columns, target.thresholds
    for row in range(margins.size):
        margins[row] = target.offsets[row]
    # Two axes a pass halve the traffic to the margins.
    for axis in range(0, position.size, 2):
        other = min(axis + 1, position.size - 1)
        first = np.float32(shrink(position[axis], thresholds[axis]))
        second = np.float32(shrink(position[other], thresholds[other]) * (other - axis))
        if first != 0 or second != 0:
            for row in range(margins.size):
                margins[row] += first * columns[axis, row] + second * columns[other, row]
    return int(count_errors(margins, columns, 0, np.float32(0)))


@compiled
def walk(
    target: Target,
    position: Array,
    heading: Array,
    steps: Array,
    first_cost: float,
    last_cost: float,
    rng: Generator,
    margins: Array,
    accepted: Array,
    trace: Array,
) -> None:
    """Move one walker by Metropolis steps along each axis in turn, as the cost rises evenly.

    Each step leaves the Gibbs posterior at its own cost invariant. A coordinate keeps its
    heading until a step is refused (Gustafson's guided walk), which wastes fewer steps than
    a random walk. `trace` gets the errors at the start and after each step, and its length
    sets the number of sweeps.
    """
    columns, thresholds, size = target.columns, target.thresholds, position.size
    if target.conic:
        # The loss ignores the length, so the length's posterior is its prior.
        scale = np.sqrt(rng.chisquare(size) / (position * position).sum())
        for axis in range(size):
            position[axis] *= scale
    # Starting afresh keeps float32 drift short, and one vector of margins serves all walkers.
    errors = trace[0] = measure(target, position, margins)
    rise = (last_cost - first_cost) / (trace.size - 1)
    owed_axis, owed = 0, np.float32(0)
    for first in range(1, trace.size, size):
        jitter = 0.65 + 0.7 * rng.random()
        for axis in range(size):
            old = position[axis]
            new = old + jitter * steps[axis] * heading[axis]
            shift = np.float32(shrink(new, thresholds[axis]) - shrink(old, thresholds[axis]))
            allowance = rng.standard_exponential() - 0.5 * (new * new - old * old)
            if shift == 0:
                proposed = errors
            elif owed == 0:
                proposed = count_errors(margins, columns, axis, shift)
            else:
                proposed = settle_and_count(margins, columns, owed_axis, owed, axis, shift)
                owed = np.float32(0)
            cost = first_cost + rise * (first + axis)
            if cost * (proposed - errors) < allowance:
                position[axis], errors = new, proposed
                accepted[axis] += 1
                if shift != 0:
                    owed_axis, owed = axis, shift
            else:
                heading[axis] = -heading[axis]
            trace[first + axis] = errors


@compiled
def anneal(
    target: Target,
    walkers: Walkers,
    log_weights: Array,
    steps: Array,
    first_cost: float,
    last_cost: float,
    sweeps: int,
    rng: Generator,
    margins: Array,
    accepted: Array,
) -> None:
    """Carry each walker, alone, from one cost to the next, weighting it before every step."""
    trace = np.empty(sweeps * steps.size + 1, np.int32)
    rise = (last_cost - first_cost) / (trace.size - 1)
    for index in range(log_weights.size):
        position, heading = walkers.positions[index], walkers.headings[index]
        walk(target, position, heading, steps, first_cost, last_cost, rng, margins, accepted, trace)
        log_weights[index] -= rise * trace[:-1].sum()
        # Should rounding make the fresh count differ from the last one, that is weighted too.
        log_weights[index] -= first_cost * (trace[0] - walkers.errors[index])
        walkers.errors[index] = trace[-1]


@compiled
def temper(
    target: Target,
    walkers: Walkers,
    costs: Array,
    steps: Array,
    sweeps: Array,
    first_visit: int,
    last_visit: int,
    thinning: int,
    rng: Generator,
    margins: Array,
    record: Record,
) -> None:
    """Visit the rungs in turn, and offer swaps after each round. Negative visits are burn-in."""
    rungs, size = steps.shape
    rounds = len(record.kept_errors) * thinning
    buffer = np.empty(sweeps.max() * size + 1, np.int32)
    for visit in range(first_visit, last_visit):
        round_number, rung = divmod(visit, rungs)
        index, cost, accepted = record.occupants[rung], costs[rung], record.accepted[rung]
        position, heading = walkers.positions[index], walkers.headings[index]
        trace = buffer[: sweeps[rung] * size + 1]
        if visit == 0:
            record.accepted[:], record.swaps[:], record.trips[:] = 0, 0, 0
        if cost > 0:
            walk(target, position, heading, steps[rung], cost, cost, rng, margins, accepted, trace)
        else:
            # The prior needs no chain. Each exact draw stands in for a sweep.
            for first in range(1, trace.size, size):
                for axis in range(size):
                    position[axis] = rng.standard_normal()
                    accepted[axis] += 1
                trace[first : first + size] = measure(target, position, margins)
        walkers.errors[index] = trace[-1]

        if visit >= 0:
            batch = round_number * len(record.visits) // rounds
            record.visits[batch] += 1
            for step in range(1, trace.size):
                record.histograms[batch, trace[step]] += 1
            draw, place = round_number // thinning, rung - rungs + record.kept_positions.shape[1]
            if round_number % thinning == 0:
                record.kept_errors[draw, rung] = trace[-1]
                if place >= 0:
                    for axis in range(size):
                        record.kept_positions[draw, place, axis] = position[axis]
        if rung == rungs - 1 and rungs > 1:
            swap(walkers.errors, costs, round_number % 2, rng, record)


@compiled
def swap(errors: Array, costs: Array, parity: int, rng: Generator, record: Record) -> None:
    """Offer a swap to the even pairs of rungs, or to the odd ones, and count round trips."""
    occupants, last_ends = record.occupants, record.last_ends
    for rung in range(parity, costs.size - 1, 2):
        hot, cold = occupants[rung], occupants[rung + 1]
        gain = (costs[rung + 1] - costs[rung]) * (errors[cold] - errors[hot])
        chance = np.exp(min(0.0, gain))
        record.swaps[rung] += chance
        if rng.random() < chance:
            occupants[rung], occupants[rung + 1] = cold, hot
    # A round trip ends when a walker from the prior has been to the coldest rung and is back.
    record.trips[0] += last_ends[occupants[0]] == 1
    last_ends[occupants[0]] = 0
    if last_ends[occupants[-1]] == 0:
        last_ends[occupants[-1]] = 1
