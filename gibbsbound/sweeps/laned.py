"""Running the lanes of a `Crowd` until their checks pass, and gathering what they recorded."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.reweighting import BATCHES, DensityOfStates, reweight_draws, split_r_hat
from gibbsbound.engine import courses, covers, reweighting
from gibbsbound.engine.arrivals import unvisited
from gibbsbound.engine.crowds import Crowd
from gibbsbound.engine.lanes import Course, Lanes, Log
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies.study import Scouted, Study
from gibbsbound.sweeps.chains import Chains
from gibbsbound.sweeps.mixing import DIRECTION_R_HAT, Mixing

ENOUGH_ERROR = 0.03  # of log Z where it is wanted
PRECISION_SHARE = 0.25  # of the budget, up to which chains that have mixed go on for its sake
LEAST_COVERED = 0.2  # of the posterior, with less of which a leap says too little of Z


def for_sample(
    study: Study, scouted: Scouted, beta: float, number: int, draws: int, tempering: bool
) -> Chains:
    """Run chains for the draws at one β."""
    survey, target = scouted.survey, _crowd(scouted)
    course = courses.warm_up(survey, target, beta, [beta], tempering, True, study.effort)
    lengthen = partial(courses.for_sample, target=target, effort=study.effort, draws=draws)
    for chains, can_go_on in _attempts(study, scouted, course, number, lengthen, [beta], draws):
        if not (lack := chains.mixing.lacks().max()) > 1 or not can_go_on(lack, 1.0):
            break
    return chains


def for_sweep(
    study: Study, scouted: Scouted, beta: float, through: Sequence[float], wanted: float,
    room: float, needed: Callable[[Chains], float],
) -> Chains:  # fmt: skip
    """Run chains for every β, which leap at those that they go `through`.

    They go on while they disagree up to the β that is `needed`, or log Z is rough where `wanted`.
    """
    survey, target = scouted.survey, _crowd(scouted)
    course = courses.warm_up(survey, target, beta, through, True, False, study.effort)
    lengthen = partial(courses.for_sweep, target=target, effort=study.effort, room=room)
    for chains, can_go_on in _attempts(study, scouted, course, courses.CHAINS, lengthen, through):
        if (lacks := chains.mixing.lacks()).max() > 1:
            lacks[np.append(0, course.ladder.rungs[:-1]) >= needed(chains)] = 0
        if lacks.max() > 1:
            if not can_go_on(lacks.max(), 1.0):
                break
        elif not can_go_on(1.0, PRECISION_SHARE) or _error(chains, wanted) < ENOUGH_ERROR:
            break
    return chains


def _attempts(
    study: Study, scouted: Scouted, course: Course, number: int,
    lengthen: Callable[[Course], Course], through: Sequence[float], draws: int | None = None,
) -> Iterator[tuple[Chains, Callable[[float, float], bool]]]:  # fmt: skip
    """Warm up, and then yield ever longer chains. Each is the burn-in of the next.

    With each comes whether to go on, given what it lacks and a share of the budget.
    """
    target, runner, rng = _crowd(scouted), study.runner, study.references(scouted)
    streams = (stream(study.problem.seed, Purpose.CHAIN, 0, n) for n in range(number))
    chains, first = [Lanes(course, target.size, own) for own in streams], lengthen(course)
    runner.finish(chains, target, "warming up")

    def next_course() -> Course:
        longer = lengthen(courses.refitted(chains, target))
        return courses.with_leaps(longer, chains, scouted.survey, target, through, rng)

    def can_go_on(lack: float, share: float) -> bool:
        longer, budget = courses.extended(course), share * study.effort
        return study.effort >= 1 and courses.affordable(longer, first, target, budget, lack)

    while True:
        course = runner.call(next_course, math.inf)
        chains, lengthen = [chain.continued(course) for chain in chains], courses.extended
        runner.finish(chains, target, f"sampling {study.candidates[0].name}")
        yield runner.call(partial(_gathered, scouted, target, chains, draws), math.inf), can_go_on


def _crowd(scouted: Scouted) -> Crowd:
    assert isinstance(scouted.target, Crowd)
    return scouted.target


def _error(chains: Chains, beta: float) -> float:
    return chains.reweighted()[0].at(beta).log_z_se


def _gathered(
    scouted: Scouted, target: Crowd, chains: Sequence[Lanes], draws: int | None
) -> Chains:
    course, logs = chains[0].course, Log(*map(np.array, zip(*(c.log for c in chains), strict=True)))
    rungs, lanes = course.ladder.rungs, len(chains) * course.lanes
    positions = logs.kept_positions.reshape(lanes, *logs.kept_positions.shape[2:])
    risks = logs.kept_totals.reshape(lanes, -1, len(rungs)) / target.weight()

    def by_chain(values: Array) -> Array:
        """Put each chain's lanes end to end, with as many draws as were asked for."""
        joined = values.reshape(len(chains), -1, *values.shape[2:])
        most = joined.shape[1]
        return joined[:, np.arange(draws or most) * most // (draws or most)]

    swaps = logs.swaps.sum(axis=0)
    mixing = Mixing(
        betas=rungs,
        risks=by_chain(risks),
        directions="parameters",
        direction_r_hats=_r_hats(target, positions, risks[..., -positions.shape[2] :]),
        acceptance=logs.accepted.mean(axis=2).sum(axis=0) / logs.visits.sum(axis=0),
        swap_rates=swaps[0] / np.maximum(swaps[1], 1),
        round_trips=int(logs.trips.sum()),
    )
    kept = by_chain(positions)
    coefficients = scouted.frame.coefficients(kept.reshape(-1, target.size), chains[0].rng)
    doubts = unvisited(scouted.survey, [], target, rungs, kept, mixing.risks)
    reweighted = cache(partial(_reweighted, target, chains, logs))
    return Chains(coefficients.reshape(kept.shape), None, mixing, doubts, reweighted, lambda: kept)


def _r_hats(target: Crowd, positions: Array, risks: Array) -> Array:
    """Return the worst R-hat on each rung, where every lane is judged as a chain of its own."""
    latent = target.latent(positions)
    r_hats = split_r_hat(latent).max(axis=-1)
    apart = np.flatnonzero(r_hats > DIRECTION_R_HAT)
    if len(apart) and (losses := target.predictions(positions[:, :, apart])) is not None:
        # Lanes may stay in mirror images, as when a mixture's labels are switched. Those differ
        # only in the order and the signs of z, and give each row the same loss.
        alike = np.concatenate([losses, np.sort(np.abs(latent[:, :, apart]))], axis=-1)
        r_hats[apart] = np.minimum(r_hats[apart], split_r_hat(alike).max(axis=-1))
    return np.maximum(r_hats, split_r_hat(risks))


def _reweighted(
    target: Crowd, chains: Sequence[Lanes], logs: Log
) -> tuple[DensityOfStates, tuple[float, ...]]:
    """Return the density of states. Each of its batches is some whole lanes."""
    course, rungs = chains[0].course, chains[0].course.ladder.rungs
    risks = logs.history.reshape(BATCHES, -1, len(rungs)).transpose(2, 0, 1) / target.weight()
    density = reweight_draws(list(map(list, risks)), rungs)
    inside = logs.inside.reshape(BATCHES, -1).mean(axis=1) / (course.ladder.rounds * course.redraws)
    support = reweighting.left_out(np.log(np.maximum(inside, 1e-12)))
    density, anchors = replace(density, log_masses=density.log_masses + support[:, None]), []
    for place, leap in enumerate(course.leaps):
        weights = np.concatenate([chain.leapt[place] for chain in chains])
        log_z, covered = covers.log_z(weights[..., 0], weights[..., 1:])
        # A mode that no lane has met is missing from this estimate, but not from the ladder's.
        # Each round trip is another chance to meet it (Good, 1953).
        unseen = leap.unseen / (len(weights) + logs.trips.sum())
        if covered > LEAST_COVERED:
            log_z = reweighting.widened(log_z, unseen)
            anchors.append(reweighting.Anchor(float(rungs[leap.rung]), log_z, True))
    return reweighting.checked(density, rungs, anchors)
