"""From what tempering chains recorded to the density of states."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gibbsbound.arrays import Array, log_mean_exp, log_sum_exp, normalized
from gibbsbound.bounds import controls
from gibbsbound.bounds.reweighting import DensityOfStates, jackknife, reweight, reweight_draws
from gibbsbound.engine.arrivals import Arrivals
from gibbsbound.engine.loops import Record
from gibbsbound.engine.target import Target
from gibbsbound.engine.tempering import Ladder

LEAST_REACHED = 0.5  # of the chains' draws; runs that reach fewer know too little of the posterior
DISAGREEMENT, TOLERATED = 3.0, 0.2  # standard errors, and nats besides
UNSEEN = 0.015  # nats that runs may miss in a ragged mode's tails, with no sign in their scatter
NEWTON_STEPS = 3
ALIKE = 0.25  # the symmetrised KL between two rungs, under which only one of them is anchored


class Anchor(NamedTuple):
    """An estimate of log Z at one rung, which owes nothing to the hotter ones."""

    beta: float
    log_z: Array  # and then the same without each batch
    is_whole: bool  # or else it has weighed only a part of the posterior
    unseen: float = 0.0  # nats of error that the batches share


def density(target: Target, ladder: Ladder, records: Sequence[Record]) -> DensityOfStates:
    """Reweight all the rungs."""
    weight = target.weight()
    if not ladder.history:
        histograms = np.vstack([record.histograms for record in records])
        rounds = np.concatenate([record.visits for record in records]) / len(ladder.rungs)
        totals = np.outer(rounds, ladder.sweeps * target.moves)
        return reweight(histograms, totals, ladder.rungs, np.arange(histograms.shape[1]) / weight)

    batches = _batches([record.history / weight for record in records], ladder)
    risks = [[batch[:, rung].ravel() for batch in batches] for rung in range(len(ladder.rungs))]
    plain = reweight_draws(risks, ladder.rungs)
    enough = controls.DRAWS_PER_CONTROL * 2 * target.size
    if not (target.has_one_mode and target.has_gradient) or ladder.draws * len(records) < enough:
        return plain
    # Controls gain most in many dimensions. In few, the far longer history can win.
    options = plain, _controlled(target, ladder, records)
    return min(options, key=lambda density: density.at(density.beta_max).log_z_se)


def anchor(arrivals: Arrivals, rungs: Array, records: Sequence[Record], batches: int) -> Anchor:
    """Return what some runs say of log Z. They know only of what they have reached."""
    junction = arrivals.junction
    rung = int(np.searchsorted(rungs, junction.beta))
    reached = [arrivals.reached(record.kept_positions[:, rung]) for record in records]
    shares = [part.mean() for part in np.array_split(np.ravel(reached), batches)]
    log_z = left_out(arrivals.pool.run_log_z)
    unseen = UNSEEN * (junction.renews and not junction.is_gaussian)
    if is_whole := np.mean(shares) >= LEAST_REACHED:
        log_z -= (log_share := left_out(np.log(np.maximum(shares, 1e-3))))
        # A thin tail beyond their particles may have been counted by the runs after all.
        unseen = max(unseen, min(-log_share[0], UNSEEN))
    return Anchor(junction.beta, log_z, bool(is_whole), unseen)


def checked(
    density: DensityOfStates, rungs: Array, estimates: Sequence[Anchor]
) -> tuple[DensityOfStates, tuple[float, ...]]:
    """Combine the chains' log Z with direct estimates at some rungs.

    Where the two disagree the direct one is believed, since it can hardly overstate Z, and the
    ladder is at fault. It also returns the β at which those count for more than the ladder.
    """
    if not estimates:
        return density, ()
    used: dict[int, Anchor] = {}
    trusted, disputed, faults = set(), set(), density.faults
    tempered = np.array([density.replicates(rung)[0] for rung in rungs])
    for estimate in sorted(estimates, key=lambda each: each.beta):
        beta, direct, is_whole, _ = estimate
        rung = int(np.searchsorted(rungs, beta))
        if not is_whole and direct[0] < tempered[rung, 0]:
            continue
        ours, theirs = (jackknife(values)[1] ** 2 + 1e-12 for values in (tempered[rung], direct))
        if _disagrees(gap := direct[0] - tempered[rung, 0], (ours + theirs) ** 0.5):
            disputed.add(rung)
            fault = f"log Z is {abs(gap):.1f} nats from a direct estimate at beta = {beta:.4g}"
            faults += ((float(rungs[max(used, default=0)]), fault),)
        elif not is_whole:
            continue
        trusted |= {rung} if ours > theirs or rung in disputed else set()
        used[rung] = estimate
    if not used:
        return density, ()
    goals = _combined(tempered, used, disputed)
    risks = np.minimum.accumulate([density.replicates(rung, rows=1)[1][0] for rung in rungs])
    places = _apart(goals, rungs, risks)
    rises = np.array([goals[place] for place in places]) - tempered[0]
    moved = _moved(density, rungs, tempered, risks, [0, *places], rises)
    aims = [(place, goals[place][0], 0.0) for place in places]
    aims += [(rung, *jackknife(each.log_z)) for rung, each in used.items()]
    if any(_disagrees(moved.log_z(rungs[rung]) - aim, error) for rung, aim, error in aims):
        faults += ((0.0, "the chains' log Z cannot be reconciled with the direct estimates"),)
        trusted.clear()
    return replace(moved, faults=faults), tuple(float(rungs[p]) for p in places if p in trusted)


def _disagrees(gap: float, error: float) -> bool:
    return abs(gap) > DISAGREEMENT * error + TOLERATED


def _combined(tempered: Array, anchors: dict[int, Anchor], disputed: set[int]) -> dict[int, Array]:
    """Return log Z at each anchor's rung, hottest first, by generalised least squares.

    The ladder's rungs share most of their error, so a precise anchor corrects a noisy one's too.
    """
    ours, direct = tempered[list(anchors)], np.array([each.log_z for each in anchors.values()])
    gaps, batches = direct - ours, ours.shape[1] - 1
    # On its way to a disputed rung, the ladder has slipped by more than its scatter shows.
    slips = np.cumsum(np.diff(gaps[:, 0], prepend=0) ** 2 * [rung in disputed for rung in anchors])
    ladder = (batches - 1) * np.cov(ours[:, 1:], bias=True) + np.minimum.outer(slips, slips)
    runs = np.diag([jackknife(values)[1] ** 2 + 1e-12 for values in direct])
    goals = ours + ladder @ np.linalg.solve(ladder + runs, gaps)
    return {
        rung: widened(goal, each.unseen)
        for (rung, each), goal in zip(anchors.items(), goals, strict=True)
    }


def _apart(goals: dict[int, Array], rungs: Array, risks: Array) -> list[int]:
    """Return the rungs of the most precise goals whose posteriors differ.

    To pass through two noisy goals at nearly one β, a curve would have to bend out of all shape.
    """
    places: list[int] = []
    for rung in sorted(goals, key=lambda rung: jackknife(goals[rung])[1]):
        if np.all((rungs[places] - rungs[rung]) * (risks[rung] - risks[places]) > ALIKE):
            places.append(rung)
    return sorted(places)


def widened(replicates: Array, error: float) -> Array:
    """Add to a jackknife's scatter an error that all of its batches share."""
    batches = len(replicates) - 1
    return replicates + np.append(0, error * np.resize([1, -1], batches) / (batches - 1) ** 0.5)


def left_out(logs: Array) -> Array:
    """Return the log of the mean of exp(logs), and then the same without each of them."""
    return np.array(
        [log_mean_exp(logs), *(log_mean_exp(np.delete(logs, n)) for n in range(len(logs)))]
    )


def _moved(
    density: DensityOfStates, rungs: Array, log_z: Array, risks: Array, places: list[int],
    goals: Array,
) -> DensityOfStates:  # fmt: skip
    """Move log Z, (rung, replicate), to some `goals` above its value at 0, at the later `places`.

    Each gap between two rungs takes a part of the change in proportion to its own variance.
    """
    errors = np.append(0, np.cumsum(np.diff(log_z[:, 1:], axis=0).var(axis=1) + 1e-18))
    ramps = np.array([
        np.interp(-density.risks, -risks, np.interp(errors, errors[[hot, cold]], [0, 1]))
        for hot, cold in pairwise(places)
    ])  # fmt: skip
    masses, energies = density.log_masses, np.outer(rungs[places], density.risks)
    for _ in range(NEWTON_STEPS):
        exponents = masses[:, None] - energies
        logs, means = log_sum_exp(exponents), normalized(exponents) @ ramps.T
        misses, slopes = goals.T - (logs[:, 1:] - logs[:, :1]), means[:, 1:] - means[:, :1]
        masses = masses + (np.linalg.pinv(slopes, 1e-3) @ misses[..., None])[..., 0] @ ramps
    return replace(density, log_masses=masses + (log_z[0] - log_sum_exp(masses))[:, None])


def _controlled(target: Target, ladder: Ladder, records: Sequence[Record]) -> DensityOfStates:
    """Reweight the kept draws with control variates."""
    draws, corrections, weight = [], [], target.weight()
    for rung, beta in enumerate(ladder.rungs):
        positions = np.vstack([record.kept_positions[:, rung] for record in records])
        stein = controls.stein(positions, positions + beta / weight * target.slopes(positions)[1])
        draws.append(_batches([record.kept_totals[:, rung] / weight for record in records], ladder))
        corrections.append(controls.corrections(_batches(np.split(stein, len(records)), ladder)))
    return reweight_draws(draws, ladder.rungs, corrections)


def _batches(chains: Sequence[Array], ladder: Ladder) -> list[Array]:
    return [batch for chain in chains for batch in np.array_split(chain, ladder.batches)]
