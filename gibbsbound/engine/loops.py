"""The inner loops of annealing and tempering, which adapt nothing.

They run as they stand on a target that is written in Python. kernels/compiling.py compiles these
same loops for the others, so they keep to what Numba takes, and work in place.
"""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from gibbsbound.arrays import Array
from gibbsbound.engine.walkers import (
    FALL,
    GAIN,
    MEAN,
    PRECISION,
    SHARE,
    TILT_FIELDS,
    Proposals,
    Walkers,
)


class Record(NamedTuple):
    """What a tempering chain keeps track of."""

    occupants: Array  # the walker on each rung
    last_ends: Array  # for each walker: 0 on the way from the prior, 1 on the way back, else -1
    histograms: Array  # (batch, total), over every step on every rung, for small counts
    history: Array  # (round, rung, sweep) of any other totals, over evenly spaced rounds
    visits: Array  # in each batch
    accepted: Array  # (rung, axis)
    swaps: Array  # for each pair of rungs, the chance of a swap, summed over its offers
    trips: Array
    kept_positions: Array  # (draw, one of the coldest rungs, axis)
    kept_totals: Array  # (draw, rung)


class Renewals(NamedTuple):
    """Annealed particles, which take the place of a chain's walkers on some rungs."""

    positions: Array
    totals: Array
    # (ellipsoid, axis + 1, axis): where they have been. Each maps (z, 1) into the unit ball.
    reaches: Array
    firsts: Array  # (2, rung + 1): where each rung's particles begin, and its ellipsoids


@singledispatch
def measure(target: Any, position: Array, scratch: Any) -> Any:
    """Compute a position's total afresh. Each compiled target registers its own."""
    return target.totals(position[None])[0]


@singledispatch
def walk(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float, rise: float,
    rng: Generator, scratch: Any, accepted: Array, trace: Array,
) -> None:  # fmt: skip
    """Move one walker, as the beta rises by `rise` before each move.

    Each move leaves the posterior at its own beta invariant. `trace` begins with the last known
    total. It gets the total at the start and after each move, and its length sets the number of
    sweeps. Each compiled target registers its own.
    """
    trace[0] = measure(target, position, scratch)
    for move in range(1, trace.size):
        beta = first_beta + rise * move
        trace[move], taken = target.move(position, trace[move - 1], beta, proposals, rng)
        accepted += taken


def base_energy(tilts: Array, place: Any, value: float) -> float:
    """Return the energy of one coordinate, apart from the loss."""
    if not len(tilts):
        return 0.5 * value * value
    offset, share = value - tilts[place, MEAN], tilts[place, SHARE]
    return 0.5 * (share * tilts[place, PRECISION] * offset * offset + (1 - share) * value * value)


def untilt(tilts: Array, position: Array, start: Any, stop: int) -> None:
    """Lower the reference's share in some coordinates' energies, and weight them for the change."""
    for place in range(start, min(stop, len(tilts))):
        value, offset, fall = (
            position[place],
            position[place] - tilts[place, MEAN],
            tilts[place, FALL],
        )
        tilts[place, GAIN] += (
            0.5 * fall * (tilts[place, PRECISION] * offset * offset - value * value)
        )
        tilts[place, SHARE] -= fall


def weighted_walk(
    target: Any, position: Array, heading: Array, proposals: Any, first_beta: float,
    last_beta: float, rng: Generator, scratch: Any, accepted: Array, trace: Array,
) -> float:  # fmt: skip
    """Do as `walk` from one beta to the next. Return the log weight, taken before every move.

    Every loop walks through this, even at one beta: Numba compiles a function again for each
    caller whose options differ.
    """
    rise, known = (last_beta - first_beta) / (trace.size - 1), trace[0]
    walk(target, position, heading, proposals, first_beta, rise, rng, scratch, accepted, trace)
    before_moves = trace[0]
    for move in range(1, trace.size - 1):
        before_moves += trace[move]
    log_weight = -rise * before_moves
    # The fresh total differs from the last one by rounding, or because more rows are read.
    log_weight -= first_beta * (trace[0] - known)
    return log_weight


def anneal(
    target: Any,
    scratch: Any,
    walkers: Walkers,
    log_weights: Array,
    proposals: Proposals,
    first_beta: float,
    last_beta: float,
    sweeps: int,
    rng: Generator,
    accepted: Array,
) -> None:
    """Carry each walker, alone, from one beta to the next."""
    trace = np.empty(sweeps * target.moves + 1, walkers.totals.dtype)
    for index in range(log_weights.size):
        trace[0] = walkers.totals[index]
        log_weights[index] += weighted_walk(
            target, walkers.positions[index], walkers.headings[index], proposals, first_beta,
            last_beta, rng, scratch, accepted, trace,
        )  # fmt: skip
        walkers.totals[index] = trace[-1]


def bridge(
    target: Any, scratch: Any, walkers: Walkers, log_weights: Array, reference: Array,
    shares: Array, beta: float, proposals: Proposals, sweeps: int, tries: int, rng: Generator,
) -> None:  # fmt: skip
    """Make walkers by annealing from a `reference`, (axis, its mean and width), to the posterior.

    `shares` has, between the visits, the loss's share λ in the energy and then the reference's.
    Each walker is one of several `tries`, drawn by its weight, and has the mean of their weights.
    """
    size, (steps, centres, widths, near_rows, _) = len(reference), proposals
    trace = np.empty(sweeps * target.moves + 1, walkers.totals.dtype)
    position, heading, tilts = np.empty(size), np.empty(size), np.empty((size, TILT_FIELDS))
    tilted, accepted = Proposals(steps, centres, widths, near_rows, tilts), np.zeros(size, np.int64)
    log_volume = 0.0
    for axis in range(size):
        log_volume += np.log(reference[axis, 1])
        tilts[axis, MEAN], tilts[axis, PRECISION] = reference[axis, 0], reference[axis, 1] ** -2
    for index in range(log_weights.size):
        log_sum = -np.inf
        for _ in range(tries):
            for axis in range(size):
                position[axis] = reference[axis, 0] + reference[axis, 1] * rng.standard_normal()
                tilts[axis, SHARE], tilts[axis, GAIN] = 1.0, 0.0
            for axis in range(size if len(shares) > 2 else 0):
                heading[axis] = 1.0 if rng.random() < 0.5 else -1.0
            total, log_weight = measure(target, position, scratch), log_volume
            for visit in range(len(shares) - 2):
                old, new, trace[0] = shares[visit, 0], shares[visit + 1, 0], total
                for axis in range(size):
                    tilts[axis, FALL] = (tilts[axis, SHARE] - shares[visit + 1, 1]) / sweeps
                log_weight += weighted_walk(
                    target, position, heading, tilted, old * beta, new * beta, rng, scratch,
                    accepted, trace,
                )  # fmt: skip
                total = trace[-1]
            # The last change needs no move. It takes out whatever is left of the reference.
            log_weight -= (1 - shares[-2, 0]) * beta * total
            for axis in range(size):
                tilts[axis, FALL] = tilts[axis, SHARE]
            untilt(tilts, position, np.int64(0), size)
            for axis in range(size):
                log_weight += tilts[axis, GAIN]
            log_sum = np.logaddexp(log_sum, log_weight)
            if log_sum - log_weight <= rng.standard_exponential():
                walkers.totals[index] = total
                for axis in range(size):
                    walkers.positions[index, axis] = position[axis]
        log_weights[index] = log_sum - np.log(tries)


def wander(
    target: Any, scratch: Any, walkers: Walkers, beta: float, proposals: Proposals, sweeps: int,
    rng: Generator, accepted: Array, draws: Array, totals: Array,
) -> None:  # fmt: skip
    """Fill in each walker's `draws` and their `totals`, by a plain chain."""
    trace = np.empty(sweeps * target.moves + 1, walkers.totals.dtype)
    for index in range(len(draws)):
        position, heading = walkers.positions[index], walkers.headings[index]
        trace[-1] = measure(target, position, scratch)
        for visit in range(draws.shape[1]):
            trace[0] = trace[-1]
            weighted_walk(
                target, position, heading, proposals, beta, beta, rng, scratch, accepted, trace
            )
            totals[index, visit] = trace[-1]
            for axis in range(position.size):
                draws[index, visit, axis] = position[axis]


def temper(
    target: Any,
    scratch: Any,
    walkers: Walkers,
    betas: Array,
    ladder: Proposals,
    sweeps: Array,
    first_visit: int,
    last_visit: int,
    thinning: int,
    resting: int,
    hot_period: int,
    renewals: Renewals,
    rng: Generator,
    record: Record,
) -> None:
    """Visit the rungs in turn, and offer swaps after each round. Negative visits are burn-in."""
    steps, centres, widths, near_rows, tilts = ladder
    rungs, size = steps.shape
    rounds, moves = len(record.kept_totals) * thinning, target.moves
    buffer = np.empty(sweeps.max() * moves + 1, walkers.totals.dtype)
    for visit in range(first_visit, last_visit):
        round_number, rung = divmod(visit, rungs)
        rests = rung < resting and round_number % hot_period > 0
        if rests and rung < rungs - 1:
            if visit >= 0 and round_number % thinning == 0:
                total = walkers.totals[record.occupants[rung]]
                record.kept_totals[round_number // thinning, rung] = total
            continue
        index, beta, accepted = record.occupants[rung], betas[rung], record.accepted[rung]
        position, heading = walkers.positions[index], walkers.headings[index]
        trace = buffer[: sweeps[rung] * moves + 1]
        renew(renewals, rung, round_number, rounds, position, walkers.totals[index : index + 1])
        trace[0] = walkers.totals[index]
        if visit == 0:
            record.accepted[:], record.swaps[:], record.trips[:] = 0, 0, 0
        if rests:
            trace = buffer[:1]
        elif beta > 0:
            proposals = Proposals(
                steps[rung], centres[rung], widths[rung], near_rows[rung], tilts[rung]
            )
            weighted_walk(
                target, position, heading, proposals, beta, beta, rng, scratch, accepted, trace
            )
        else:
            # The prior needs no chain. Each exact draw stands in for a sweep.
            for first in range(1, trace.size, moves):
                for axis in range(size):
                    position[axis] = rng.standard_normal()
                    accepted[axis] += 1
                trace[first : first + moves] = measure(target, position, scratch)
        walkers.totals[index] = trace[-1]

        if visit >= 0:
            batch = round_number * len(record.visits) // rounds
            record.visits[batch] += 1
            for move in range(1, trace.size if record.histograms.size else 0):
                record.histograms[batch, int(trace[move])] += 1
            if record.history.size:
                entry = round_number * len(record.history) // rounds
                for sweep in range(sweeps[rung]):
                    record.history[entry, rung, sweep] = trace[(sweep + 1) * moves]
            draw, place = round_number // thinning, rung - rungs + record.kept_positions.shape[1]
            if round_number % thinning == 0:
                record.kept_totals[draw, rung] = trace[-1]
                if place >= 0:
                    for axis in range(size):
                        record.kept_positions[draw, place, axis] = position[axis]
        if rung == rungs - 1 and rungs > 1:
            swap(walkers.totals, betas, round_number % 2, rng, record)


def renew(
    renewals: Renewals, rung: int, round_number: int, rounds: int, position: Array, total: Array
) -> None:
    """Put a particle in a walker's place, if one is due on this rung.

    That is a Gibbs step within the particles' reach. A walker beyond it may be in a mode that they
    do not know, and stays.
    """
    first, number = (
        renewals.firsts[0, rung],
        renewals.firsts[0, rung + 1] - renewals.firsts[0, rung],
    )
    due = round_number * number // rounds
    if due == (round_number - 1) * number // rounds:
        return
    for place in range(renewals.firsts[1, rung], renewals.firsts[1, rung + 1]):
        reach, distance = renewals.reaches[place], 0.0
        for axis in range(position.size):
            unit = reach[-1, axis]
            for other in range(position.size):
                unit += position[other] * reach[other, axis]
            distance += unit * unit
        if distance <= 1:
            total[0] = renewals.totals[first + due % number]
            for axis in range(position.size):
                position[axis] = renewals.positions[first + due % number, axis]
            return


def swap(totals: Array, betas: Array, parity: int, rng: Generator, record: Record) -> None:
    """Offer a swap to the even pairs of rungs, or to the odd ones, and count round trips.

    Taking the two by turns is non-reversible tempering (Syed and others, 2022).
    """
    occupants, last_ends = record.occupants, record.last_ends
    for rung in range(parity, betas.size - 1, 2):
        hot, cold = occupants[rung], occupants[rung + 1]
        gain = (betas[rung + 1] - betas[rung]) * (totals[cold] - totals[hot])
        chance = np.exp(min(0.0, gain))
        record.swaps[rung] += chance
        if rng.random() < chance:
            occupants[rung], occupants[rung + 1] = cold, hot
    # A round trip ends when a walker from the prior has been to the coldest rung and is back.
    record.trips[0] += last_ends[occupants[0]] == 1
    last_ends[occupants[0]] = 0
    if last_ends[occupants[-1]] == 0:
        last_ends[occupants[-1]] = 1
