"""From a pilot's survey, and then from what lanes have drawn, to the course that they take next."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.reweighting import BATCHES, split_r_hat
from gibbsbound.engine import covers, crowds, ladders
from gibbsbound.engine.crowds import Crowd
from gibbsbound.engine.lanes import Course, Lanes, Leap
from gibbsbound.engine.survey import Survey

CHAINS = 4  # that the work is reckoned for
WORK = 4e9  # of all their rounds, unless the fewest take more
MOST_WORK = 6e11  # in one extension, unless that is under `MOST_CALLS`
MOST_CALLS = 1.5e6
WIDTH = 1e6  # the work in one call, beside which Python's own is small
FEWEST_LANES, MOST_LANES = BATCHES // CHAINS, 64
FEWEST_ROUNDS, MOST_ROUNDS, FEWEST_KEPT = 96, 320, 8
WARM_ROUNDS, WARM_DRAWS, TUNING_ROUNDS = 16, 1200, 16
DESCENT = 4, 24  # sweeps at each β on the way down, by steps and by trajectories
KEPT_DRAWS = 512  # for each rung and chain of a sweep
KEPT_TOTALS = 10**5  # in a chain's history
MOST_DENSE = 100  # coordinates, up to which strides follow correlations
TURN, MOST_LEAPFROGS = 0.8, 20  # of a trajectory, the first in the posterior's usual widths
MOST_REDRAWS = 1000
USUAL_SWEEPS = 4e4  # of the fewest lanes and rounds, on a ladder of middling length
MOST_FITTED_POINTS = 3000
MOST_STRAYS, APART = 0.25, 2.0  # the second is an R-hat, beyond which lanes are in several modes
RAGGED = 0.4  # lanes that a cover may lack anyway, unless it fits closely
FOUND_SHARE = 0.2  # of a cover, for the modes that a search found
TRIAL_DRAWS, LEAST_EFFICIENCY = 400, 0.01
LEAP_SHARE, MOST_LEAPT = 0.3, 2e5  # of the sweeps' calls, and in all


def warm_up(
    survey: Survey, target: Crowd, beta: float, through: Sequence[float], tempering: bool,
    one_beta: bool, effort: float,
) -> Course:  # fmt: skip
    """Return the short course whose draws show what strides and covers would suit each rung."""
    betas = ladders.rungs(survey, beta, through)
    rungs = len(betas) if tempering else 1
    # A function that takes only large batches is one whose calls are dear beside its arithmetic.
    width, fewest = WIDTH * max(1, target.fewest / 2), max(FEWEST_LANES, target.fewest)
    lanes = int(np.clip(width / target.call_cost / (4 if one_beta else rungs), fewest, MOST_LANES))
    lanes -= lanes % fewest
    draws = max(WARM_ROUNDS, math.ceil(min(effort, 1) * WARM_DRAWS / (CHAINS * lanes)))
    ladder = ladders.from_survey(survey, betas, np.ones(rungs, np.int64), draws, 1, CHAINS)
    ladder = replace(
        ladder, descent=DESCENT[target.has_gradient], burn_in=TUNING_ROUNDS, recorded=rungs,
        hot_period=max(1, rungs // 2) if one_beta else 1,
    )  # fmt: skip
    strides = survey.steps_at(ladder.rungs)
    leapfrogs = np.minimum(target.leapfrogs, 1 + crowds.LONGEST_TRAJECTORY // strides.max(axis=1))
    redraws = 1 + int(min(2 * np.expm1(-survey.log_z[0]), MOST_REDRAWS * (not one_beta)))
    return Course(ladder, lanes, strides, np.maximum.accumulate(leapfrogs.astype(int)), redraws)


def refitted(chains: Sequence[Lanes], target: Crowd) -> Course:
    """Return the chains' course, with strides that suit their draws on the rungs that kept any."""
    course, size = chains[0].course, target.size
    strides = np.mean([chain.strides for chain in chains], axis=0)
    if strides.ndim == 2 and size <= MOST_DENSE:
        strides = strides[..., None] * np.eye(size)
    leapfrogs, ladder = course.leapfrogs.copy(), course.ladder
    for rung in range(-ladder.recorded, 0):
        drawn = np.concatenate([chain.log.kept_positions[:, :, rung] for chain in chains])
        points = _spread(drawn, 20 * size + 100)
        beta, units = ladder.rungs[rung] / target.weight(), _in_units(points, strides[rung])
        if target.has_gradient:
            # The forces' covariance is the mean curvature, even over several modes.
            forces = np.nan_to_num(points + beta * target.gradients(points))
            shape = _power(crowds.across(forces[None], strides[[rung]])[0], -0.5, strides.ndim)
            shape *= 1.2 * size**-0.25
            widths = _in_units(units, shape).std(axis=0)
            usual = np.clip(1 + TURN * np.sqrt(np.mean(widths**2)), 2, MOST_LEAPFROGS)
            # The loss is forgotten sooner than the position, which matters most to `sample`.
            leapfrogs[rung] = usual * (2 if rung == -1 and ladder.hot_period > 1 else 1)
        else:
            shape = _power(units - units.mean(axis=0), 0.5, strides.ndim, most=2.0) * 1.5
        strides[rung] = shape @ strides[rung] if shape.ndim == 2 else shape * strides[rung]
    return replace(course, strides=strides, leapfrogs=np.maximum.accumulate(leapfrogs))


def for_sweep(course: Course, target: Crowd, effort: float, room: float) -> Course:
    """Lengthen a course to give estimates at every β, with `room` for so many draws in all."""
    ladder, rounds = course.ladder, _rounds(course, target, effort)
    most = min(KEPT_DRAWS, room / (CHAINS * len(ladder.rungs))) / course.lanes
    draws = min(rounds, max(2 * FEWEST_KEPT, int(most)))
    history = max(draws, KEPT_TOTALS // (course.lanes * len(ladder.rungs)))
    ladder = replace(ladder, draws=draws, thinning=round(rounds / draws), history=history)
    return replace(course, ladder=ladder)


def for_sample(course: Course, target: Crowd, effort: float, draws: int) -> Course:
    """Lengthen a course to give each chain at least so many `draws` at its coldest β."""
    draws = max(2 * FEWEST_KEPT, math.ceil(draws / course.lanes))
    thinning = max(1, round(_rounds(course, target, effort) / draws))
    return replace(
        course, ladder=replace(course.ladder, draws=draws, thinning=thinning, recorded=1)
    )


def with_leaps(
    course: Course, chains: Sequence[Lanes], survey: Survey, target: Crowd,
    betas: Sequence[float], rng: np.random.Generator,
) -> Course:  # fmt: skip
    """Add a leap at each of some β, if the chains' draws there can be covered well enough."""
    ladder, leaps = course.ladder, []
    visits = ladder.rounds * course.lanes * CHAINS
    most = min(LEAP_SHARE * calls(course, target), MOST_LEAPT) / len(betas) / visits
    for beta in filter(None, betas) if target.size <= MOST_DENSE else ():
        rung = int(np.searchsorted(ladder.rungs, beta)) - len(ladder.rungs)
        drawn = np.concatenate([chain.log.kept_positions[:, :, rung] for chain in chains])
        halves = (_spread(half, MOST_FITTED_POINTS // 2) for half in np.array_split(drawn, 2))
        cover, strays = covers.fitted(next(halves), next(halves), rng)
        clouds = survey.findings.near(beta) if survey.findings else []
        cover = cover.joined([covers.fit(cloud.points, 1, rng) for cloud in clouds], FOUND_SHARE)
        efficiency = covers.efficiency(cover, target, beta / target.weight(), TRIAL_DRAWS, rng)
        # Leaps among only some of the modes would hide that the lanes are apart.
        if strays < MOST_STRAYS and (efficiency > LEAST_EFFICIENCY or survey.has_news):
            # Where only draws are wanted, a few good tries in each round are enough.
            tries = most if ladder.history else min(most, 2 / (efficiency + LEAST_EFFICIENCY))
            doubt = np.clip(split_r_hat(drawn).max() - APART, RAGGED * (efficiency < 0.6), 2)
            unseen = 2 * strays * len(drawn) + float(doubt)
            leaps.append(Leap(rung, cover, max(1, round(tries)), unseen))
    return replace(course, leaps=tuple(leaps))


def extended(course: Course) -> Course:
    """Return a longer course, for chains that have not mixed."""
    ladder = course.ladder
    return replace(course, ladder=replace(ladder, thinning=ladders.EXTENSION * ladder.thinning))


def affordable(course: Course, first: Course, target: Crowd, effort: float, lack: float) -> bool:
    """Do as `ladders.affordable`."""
    budget = effort * max(MOST_CALLS, MOST_WORK / target.call_cost)
    spare = min(
        ladders.LONGEST_EXTENSION * first.ladder.rounds / course.ladder.rounds,
        budget / calls(course, target),
    )
    return spare >= 1 and lack <= ladders.HOPE * ladders.EXTENSION * spare


def calls(course: Course, target: Crowd) -> float:
    """Return about how many the sweeps of all the chains make."""
    ladder = course.ladder
    each = course.leapfrogs + 1 if target.has_gradient else np.full(len(ladder.rungs), target.size)
    in_a_round = each[-1] + each[:-1].sum() / ladder.hot_period
    return float(CHAINS * course.lanes * ladder.rounds * in_a_round)


def usual_calls(target: Crowd) -> float:
    """Return roughly how many a study makes, before its pilot has shown more."""
    return max(WORK, USUAL_SWEEPS * target.cost()) / target.call_cost


def _rounds(course: Course, target: Crowd, effort: float) -> int:
    work = calls(course, target) / course.ladder.rounds * target.call_cost
    return max(FEWEST_KEPT, round(effort * np.clip(WORK / work, FEWEST_ROUNDS, MOST_ROUNDS)))


def _spread(drawn: Array, most: int) -> Array:
    """Return some of the draws of some lanes, evenly."""
    points = drawn.reshape(-1, drawn.shape[-1])
    return points[np.unique(np.linspace(0, len(points) - 1, most).astype(int))]


def _in_units(points: Array, strides: Array) -> Array:
    return np.linalg.solve(strides.T, points.T).T if strides.ndim == 2 else points / strides


def _power(vectors: Array, exponent: float, ndim: int, most: float = 100.0) -> Array:
    """Return rows along some vectors' principal axes, as long as a power of their mean squares.

    Unless the strides are matrices, and so have an `ndim` of 3, only the lengths are returned.
    """
    # One walker on a cliff must not set the steps of all.
    sizes = np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300
    vectors = vectors * np.minimum(1, 4 * np.median(sizes) / sizes)
    squares, (number, size) = np.mean(vectors**2, axis=0), vectors.shape
    if ndim == 2:
        return np.clip((squares + 1e-300) ** exponent, 0.1, most)
    doubt = size / (size + number)
    moments = (1 - doubt) * vectors.T @ vectors / number + doubt * np.diag(squares)
    values, axes = np.linalg.eigh(moments)
    return np.clip(np.maximum(values, 1e-300) ** exponent, 0.1, most)[:, None] * axes.T
