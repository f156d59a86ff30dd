"""From a pilot's survey to the ladder of a tempering chain."""

import math
from dataclasses import replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.reweighting import BATCHES, FEWEST_DRAWS
from gibbsbound.engine import plans, tuners
from gibbsbound.engine.survey import Survey
from gibbsbound.engine.target import Target
from gibbsbound.engine.tempering import Ladder
from gibbsbound.engine.walkers import Proposals

RUNG_SPACING = 1.0  # in thermodynamic length, which accepts about half of the swaps
ROUNDS_PER_RUNG = 100  # a walker then crosses the ladder some tens of times
FEWEST_ROUNDS, USUAL_ROUNDS, MOST_ROUNDS = 400, 1000, 5000
CHEAP_CHAINS = 2e9  # chains with less work than this get more rounds than usual
HEAVY_CHAINS = 2.5e11  # and chains with more get fewer
EVIDENCE_CHAINS = 2e10  # the most work that `Pace.most_rounds` may lead to
VISIT_SHARES = 0.6, 1.5  # of a usual visit, at the hot end and the cold, without a sketch
HOT_SHARE = 0.65  # with one: on a rung that mixes quickly
DESCENT_SHARE, BURN_IN_SHARE = 0.05, 1 / 16  # of a chain: annealing down, and then settling
KEPT_TOTALS = 10**6  # in a chain's history; reweighting more takes longer than it is worth
THINNED_WORK = 8e8  # what `sample` may spend on thinning a cheap chain
EXTENSION = 3  # how many times longer chains go on when they have not mixed
LONGEST_EXTENSION = 27  # times the first run
EXTENSION_WORK = 2e12  # the most in one extension
CROSSING_RUNGS = 2  # hotter than an unmixed one, on which a rare mode is entered and left
MIXED_SWEEPS = 2  # what an extension leaves to the other rungs, to keep walkers travelling

# The default sweep, which need be reliable only up to a little past the best β
TRUSTED = 1.05  # times the best β; the next rung after that must mix too
FOCUSED_CHAINS = 3.5e10  # the most work in its first run, which is extended only if need be
FOCUSED_ROUNDS = 64  # the fewest
PRIOR_SHARE = 0.4  # of its rungs, which are so near the prior that one sweep will do
SPARE_SHARE = 0.5  # of the last needed rung's sweeps, for each colder one
LAST_VISITS = 2  # times the usual, on the last two needed rungs, which get no help from those


def for_sweep(
    survey: Survey,
    target: Target,
    beta: float,
    effort: float,
    chains: int,
    room: float,
    focus: float | None = None,
) -> Ladder:
    """Fix chains that give estimates at every β. Long ones are cut if only a `focus` matters.

    There is `room` to keep so many draws in all.
    """
    betas, pace = _rungs(survey, beta), target.pace
    work = target.cost() * len(betas) * pace.visit * plans.RUNS  # in a round
    cheap = min(CHEAP_CHAINS / work, MOST_ROUNDS)
    wanted = max(USUAL_ROUNDS, ROUNDS_PER_RUNG * len(betas), cheap)
    wanted = max(wanted, min(EVIDENCE_CHAINS / work, pace.most_rounds * wanted))
    affordable = max(HEAVY_CHAINS / work, FEWEST_ROUNDS)
    rounds = max(BATCHES, round(effort * min(affordable, wanted)))
    sweeps = np.rint(pace.visit * _visit_shares(survey, target, betas)).astype(np.int64)
    enough = max(FOCUSED_ROUNDS, effort * FOCUSED_CHAINS / work)
    if focus is not None and enough < rounds:
        rounds = round(enough)
        if target.has_histogram:
            last = min(int(np.searchsorted(betas, TRUSTED * focus)), len(betas) - 1)
            sweeps[last + 1 :] = math.ceil(SPARE_SHARE * sweeps[last])
            sweeps[max(0, last - 1) : last + 1] *= LAST_VISITS
            sweeps[: int(PRIOR_SHARE * last)] = 1
    # With control variates the estimates rest on the kept draws, so effort must add to those.
    most = pace.kept_draws * (max(1, effort) if target.has_gradient else 1)
    thinning = math.ceil(rounds / int(np.clip(room / (chains * len(betas)), FEWEST_DRAWS, most)))
    ladder = _ladder(survey, betas, sweeps, rounds // thinning, thinning, chains)
    history = max(BATCHES, KEPT_TOTALS // int(sweeps.sum()))
    return replace(ladder, recorded=len(betas), history=None if target.has_histogram else history)


def for_sample(
    survey: Survey,
    target: Target,
    beta: float,
    effort: float,
    chains: int,
    draws: int,
    tempering: bool,
) -> Ladder:
    """Fix chains that spend their work on the one β whose draws are wanted."""
    betas, pace = _rungs(survey, beta), target.pace
    # A longer ladder means a slower walker, so the kept rung gets sweeps in proportion.
    sweeps = np.ones(len(betas) if tempering else 1, np.int64)
    sweeps[-1] = max(pace.visit, round(pace.kept_share * len(betas)))
    # Thinning lengthens a chain that is short and cheap. Many draws make it long enough anyway.
    unthinned = target.cost() * sweeps.sum() * max(draws, USUAL_ROUNDS)
    thinning = effort * int(np.clip(THINNED_WORK / unthinned, 1, pace.most_thinning))
    if thinning < 1:
        sweeps = np.ceil(sweeps * thinning).astype(np.int64)
    ladder = _ladder(survey, betas, sweeps, draws, max(1, round(thinning)), chains)
    ladder = replace(ladder, hot_period=min(pace.hot_period, max(1, draws // FEWEST_DRAWS * 2)))
    if not pace.straight_steps:
        return ladder
    # Steps along quantiles suit the loss. The coefficients mix sooner with long straight ones.
    longer = np.minimum(pace.straight_steps * survey.steps_at(betas[-1:])[0], 2.0)
    proposals = ladder.proposals.at(slice(None))
    proposals.steps[-1], proposals.widths[-1] = longer, 0.0
    return replace(ladder, proposals=proposals)


def extension(survey: Survey, ladder: Ladder, unmixed: Array, acceptance: Array) -> Ladder:
    """Return the ladder on which chains go on, from how they fared on each rung (and axis)."""
    longer = replace(ladder, thinning=EXTENSION * ladder.thinning, hot_period=1)
    if survey.sketch is None:
        return longer
    # The chains may have found a mode that the pilot missed, which its sketch would not suit. So
    # they go back to straight steps, corrected by their own acceptance rates.
    steps = np.where(
        ladder.proposals.widths > 0, survey.steps_at(ladder.betas), ladder.proposals.steps
    )
    rungs = steps[-len(unmixed) :]
    rungs[unmixed] = tuners.corrected(rungs, acceptance)[unmixed]
    longer = replace(longer, proposals=Proposals.straight(steps))
    if ladder.history:
        return longer
    # Walkers pass between modes on the unmixed rungs and the next hotter ones, which get the work.
    reach = CROSSING_RUNGS
    crossing = np.convolve(unmixed, np.ones(reach + 1))[reach:] > 0
    sweeps = np.where(crossing, 0, np.minimum(ladder.sweeps, MIXED_SWEEPS))
    sweeps[crossing] = math.ceil((ladder.sweeps.sum() - sweeps.sum()) / crossing.sum())
    return replace(longer, sweeps=sweeps)


def affordable(target: Target, ladder: Ladder, first: Ladder, chains: int, effort: float) -> bool:
    """Whether chains that began on the `first` ladder may go on with this longer one."""
    work = ladder.rounds * int(ladder.sweeps.sum()) * target.cost() * chains
    most_rounds = LONGEST_EXTENSION * first.rounds
    return ladder.rounds <= most_rounds and work <= effort * EXTENSION_WORK


def _rungs(survey: Survey, beta: float) -> Array:
    return survey.ladder(beta, math.ceil(survey.length(beta) / RUNG_SPACING))


def _visit_shares(survey: Survey, target: Target, betas: Array) -> Array:
    if not target.has_histogram:
        return np.ones(len(betas))  # a history needs equal sweeps
    if survey.sketch is None:
        return np.linspace(*VISIT_SHARES, len(betas))
    return HOT_SHARE * survey.worth(target, betas)


def _ladder(
    survey: Survey, betas: Array, sweeps: Array, draws: int, thinning: int, chains: int
) -> Ladder:
    rounds = draws * thinning
    return Ladder(
        betas=betas,
        proposals=survey.proposals(betas),
        sweeps=sweeps,
        descent=int(np.clip(DESCENT_SHARE * rounds * sweeps.sum() / len(betas), 1, 100)),
        burn_in=max(2, int(BURN_IN_SHARE * rounds)),
        draws=draws,
        thinning=thinning,
        batches=min(rounds, math.ceil(BATCHES / chains)),
        recorded=1,
    )
