"""Looking for modes that a pilot's walkers have missed. docs/diagnostics.md gives its limits."""

import math
from typing import NamedTuple

import numpy as np

from gibbsbound.arrays import Array, blocks, log_sum_exp
from gibbsbound.engine import shapes
from gibbsbound.engine.descent import HALVING, Landscape
from gibbsbound.engine.modes import KEPT_POINTS, NEGLIGIBLE, Scales
from gibbsbound.engine.pilot import Pilot

SHARE, LEAST_WORK = (
    0.25,
    2.5e8,
)  # of the pilot's own work; and the least, some hundredths of a second
MOST_MODES, FOLLOWED = 8, 2  # the second of chains, whose modes take far longer to weigh
MOST_DESCENDED = 64  # coordinates; with more, only the guesses are followed
MOST_STARTS = 512
DRAW_WORK = 150  # for each coordinate of a random point
WIDEST = 12.0  # times the prior, for a start in its tails
VISITS = 5, 10, 20, 40, 80  # in half of each stretch of a chain, which goes on while it stays apart
MERGED, FAR = 1.0, 3.0  # mean squared distances from the walkers, in their standard deviations
CLEAR = 3.0  # standard deviations of the walkers' losses


class Finds(NamedTuple):
    """What a search found at one β."""

    clouds: tuple[Array, ...] = ()  # some points in each mode, unless the walkers' is the only one
    is_news: bool = False  # whether the pilot has missed or misjudged any
    is_complete: bool = True  # whether there was room for all of those


class Footing(NamedTuple):
    """Where a pilot was at the stage that is searched."""

    beta: float
    log_z: float
    positions: Array
    steps: Array


def search(pilot: Pilot, stage: int, starts: Array, effort: float) -> Finds:
    """Look from some `starts`, from the terrain's guesses, and from the prior and its tails."""
    target, beta, work = (
        pilot.target,
        pilot.betas[stage],
        max(SHARE * pilot.work, LEAST_WORK * effort),
    )
    if target.has_one_mode or not beta:
        return Finds()
    at = Footing(beta, pilot.log_z[stage], pilot.walkers_at(beta), pilot.tuner.record()[stage])
    guesses = np.vstack([starts, pilot.call(pilot.terrain.guesses, beta, work)])
    land = Landscape(target, beta)
    number = min(int(work / (4 * HALVING * land.slope_cost)), MOST_STARTS)
    if target.is_flat or target.size > MOST_DESCENDED or number < 4:
        return _follow(pilot, at, guesses, land, work)
    with np.errstate(all="ignore"):
        lucky = pilot.call(_lucky, pilot, at, land, work / 2, max(1, number // 8))
        return _descend(pilot, at, np.vstack([guesses, lucky]), land, number)


def _scattered(pilot: Pilot, at: Footing, number: int) -> Array:
    """Return draws from the prior, and from as far into its tails as a mode could matter."""
    size = pilot.target.size
    widest = np.clip(math.sqrt(1 + 2 * (abs(at.log_z) + 20) / size), 2, WIDEST)
    widths = np.where(np.arange(number) % 3, widest ** pilot.rng.random(number) ** 0.5, 1)
    return widths[:, None] * pilot.rng.standard_normal((number, size))


def _lucky(pilot: Pilot, at: Footing, land: Landscape, work: float, number: int) -> Array:
    """Return the best of many draws, half of them near the walkers. A needle has no slope to it."""
    size, kept = land.target.size, []
    near = shapes.first(at.positions, land.target.can_turn)
    for block in blocks(int(work / (land.value_cost + DRAW_WORK * size)) // 2 + 1, 4 * size):
        some = block.stop - block.start
        noise = pilot.rng.standard_normal((some, size)) * pilot.rng.uniform(0.7, 2, (some, 1))
        draws = np.vstack(
            [near.outward(near.means + near.widths * noise), _scattered(pilot, at, some)]
        )
        kept.append(draws[np.argsort(land.energies(draws))[:number]])
    return (draws := np.vstack(kept))[np.argsort(land.energies(draws))[:number]]


def _follow(pilot: Pilot, at: Footing, guesses: Array, land: Landscape, work: float) -> Finds:
    """Run chains from the guesses, and from any lucky draws, until they join the walkers."""
    target, beta, steps, usual = (
        pilot.target,
        at.beta,
        at.steps,
        pilot.call(pilot.target.totals, at.positions),
    )
    draws = pilot.call(_lucky, pilot, at, land, work / 8, 4)
    lucky = pilot.call(target.totals, draws) < usual.mean()
    points = np.vstack([guesses, draws[lucky]])
    noise = max(usual.std(), target.weight() / beta)
    centre, widths = (
        at.positions.mean(axis=0),
        np.maximum(at.positions.std(axis=0), steps),
    )
    scales, apart = Scales(target, work, pilot.rng, pilot.runner), np.ones(len(points), bool)
    if not len(points):
        return Finds()
    for visits in VISITS:
        visited, totals, _ = scales.wander(target, beta, points[apart], steps, 2 * visits)
        clouds, lead = visited[:, visits:], usual.mean() - totals[:, visits:].mean(axis=1)
        offsets = np.square((clouds.mean(axis=1) - centre) / widths).mean(axis=1)
        better, points = lead > CLEAR * noise, visited[:, -1]
        apart = (offsets > MERGED) | (np.abs(lead) > noise)
        if not apart.any() or scales.spent > work * (4 if better.any() else 1):
            break
    if not (apart := better | ((offsets > FAR + 30 / target.size) & (lead > -noise))).any():
        return Finds()
    order = np.argsort(-lead)[:FOLLOWED]
    return Finds(tuple(clouds[order[apart[order]]]), True)


def _descend(pilot: Pilot, at: Footing, guesses: Array, land: Landscape, number: int) -> Finds:
    """Find the minima, and keep those to which Laplace's formula gives some weight."""
    walkers, size = at.positions, land.target.size
    starts = np.vstack([guesses, walkers[:: -(-len(walkers) // 4)], _scattered(pilot, at, number)])
    ends = pilot.call(land.descend, starts)
    # Many models are alike under a change of signs, or of order.
    images = _images(pilot, ends[0][np.argmin(ends[1])], max(2, number // 4))
    ends = _gathered(ends, pilot.call(land.descend, images))
    minima = pilot.call(_distinct, land, *ends)
    if not minima:
        return Finds()

    masses = np.array([np.linalg.slogdet(factor)[1] - energy for _, energy, factor in minima])
    known, heights = at.log_z, land.energies(walkers)
    order = [n for n in np.argsort(-masses) if masses[n] > max(known, masses.max()) - NEGLIGIBLE]
    missed = []
    for position, energy, _ in (minima[n] for n in order):
        excess = heights[land.joined(position, energy, walkers, heights)] - energy
        missed.append(not len(excess) or np.median(excess) > size / 2 + 2 * size**0.5 + 2)
    is_news = any(missed) or (len(order) > 0 and log_sum_exp(masses) > known + pilot.error(at.beta))
    if len(order) > MOST_MODES:
        # So many are left to tempering, unless the walkers have come nowhere near the best.
        order = order if masses.max() > known + 1 else []
    if not order or (len(order) == 1 and not is_news):
        return Finds()
    noise = pilot.rng.standard_normal((max(KEPT_POINTS, 8 * size), size))
    clouds = tuple(minima[n][0] + noise @ minima[n][2].T for n in order[:MOST_MODES])
    left_out = np.exp(masses[order[MOST_MODES:]] - log_sum_exp(masses)).sum()
    return Finds(clouds, bool(is_news), bool(left_out < 0.02))


def _images(pilot: Pilot, position: Array, number: int) -> Array:
    """Return a position with the signs of all, one or two coordinates changed, or with them rolled."""
    latent = pilot.terrain.latent(position[None])
    flat, size = latent.ravel(), latent.size
    flips = 1 - 2 * np.eye(size)
    pairs = [flips[a] * flips[b] for a in range(size) for b in range(a) if size < number]
    rolled = [np.roll(flat, shift) for shift in range(1, size)]
    images = np.array([-flat, *rolled, *(flat * signs for signs in (*flips, *pairs))][:number])
    return pilot.terrain.positions(images.reshape(-1, *latent.shape[1:]))


def _gathered(*parts: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(np.concatenate(arrays) for arrays in zip(*parts, strict=True))


def _distinct(
    land: Landscape, positions: Array, energies: Array, inverses: Array
) -> list[tuple[Array, float, Array]]:
    """Return the lowest position in each of the best basins, its energy and its shape's factor."""
    left, minima = np.argsort(energies)[: np.isfinite(energies).sum()], []
    while len(left) and len(minima) < 2 * MOST_MODES:
        first, left = left[0], left[1:]
        position, energy = positions[first], float(energies[first])
        minima.append((position, energy, land.factor(position, inverses[first])))
        # No mode is wider than the prior, so none weighs more than exp(−U).
        floor = max(np.linalg.slogdet(factor)[1] - low for _, low, factor in minima) - NEGLIGIBLE
        left = left[-energies[left] > floor]
        left = left[~land.joined(position, energy, positions[left], energies[left])]
    return minima
