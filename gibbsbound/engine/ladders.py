"""From a pilot's survey to the ladder of a tempering chain."""

import math
from dataclasses import replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.reweighting import BATCHES, FEWEST_DRAWS
from gibbsbound.engine import plans, tuners
from gibbsbound.engine.survey import Survey
from gibbsbound.engine.tempering import Ladder
from gibbsbound.engine.tuning import Tuning


def for_sweep(
    survey: Survey, beta: float, effort: float, chains: int, focus: float | None = None
) -> Ladder:
    """Fix chains that give estimates at every β. Long ones are cut if only a `focus` matters."""
    betas, energy, policy, pace = _rungs(survey, beta), survey.energy, survey.policy, survey.pace
    work = energy.sweep_work() * len(betas) * pace.visit * policy.RUNS  # in a round
    cheap = min(policy.CHEAP_CHAINS / work, policy.MOST_ROUNDS)
    wanted = max(policy.USUAL_ROUNDS, policy.ROUNDS_PER_RUNG * len(betas), cheap)
    wanted = max(wanted, min(policy.EVIDENCE_CHAINS / work, pace.most_rounds * wanted))
    affordable = max(policy.HEAVY_CHAINS / work, policy.FEWEST_ROUNDS)
    rounds = max(BATCHES, round(effort * min(affordable, wanted)))
    sweeps = np.rint(pace.visit * _visit_shares(survey, betas)).astype(np.int64)
    enough = max(policy.FOCUSED_ROUNDS, effort * policy.FOCUSED_CHAINS / work)
    if focus is not None and enough < rounds:
        rounds = round(enough)
        if energy.has_histogram:
            last = min(int(np.searchsorted(betas, policy.TRUSTED * focus)), len(betas) - 1)
            sweeps[last + 1 :] = math.ceil(policy.SPARE_SHARE * sweeps[last])
            sweeps[max(0, last - 1) : last + 1] *= policy.LAST_VISITS
            sweeps[: int(policy.PRIOR_SHARE * last)] = 1
    room = policy.KEPT_NUMBERS / (chains * len(betas) * survey.frame.prior.mean.size)
    # With control variates the estimates rest on the kept draws, so effort must add to those.
    most = pace.kept_draws * (max(1, effort) if energy.has_gradient else 1)
    thinning = math.ceil(rounds / int(np.clip(room, FEWEST_DRAWS, most)))
    ladder = _ladder(survey, betas, sweeps, rounds // thinning, thinning, chains)
    history = max(BATCHES, policy.KEPT_TOTALS // int(sweeps.sum()))
    return replace(ladder, recorded=len(betas), history=None if energy.has_histogram else history)


def for_sample(
    survey: Survey, beta: float, effort: float, chains: int, draws: int, tempering: bool
) -> Ladder:
    """Fix chains that spend their work on the one β whose draws are wanted."""
    betas, policy, pace = _rungs(survey, beta), survey.policy, survey.pace
    # A longer ladder means a slower walker, so the kept rung gets sweeps in proportion.
    sweeps = np.ones(len(betas) if tempering else 1, np.int64)
    sweeps[-1] = max(pace.kept_visit, round(pace.kept_share * len(betas)))
    # Thinning lengthens a chain that is short and cheap. Many draws make it long enough anyway.
    unthinned = survey.energy.sweep_work() * sweeps.sum() * max(draws, policy.USUAL_ROUNDS)
    thinning = effort * int(np.clip(policy.THINNED_WORK / unthinned, 1, pace.most_thinning))
    if thinning < 1:
        sweeps = np.ceil(sweeps * thinning).astype(np.int64)
    ladder = _ladder(survey, betas, sweeps, draws, max(1, round(thinning)), chains)
    ladder = replace(ladder, hot_period=min(pace.hot_period, max(1, draws // FEWEST_DRAWS * 2)))
    if not pace.straight_steps:
        return ladder
    # Steps along quantiles suit the loss. The coefficients mix sooner with long straight ones.
    longer = np.minimum(pace.straight_steps * survey.steps_at(betas[-1:])[0], 2.0)
    return replace(ladder, tuning=ladder.tuning.ending_straight(longer))


def extension(survey: Survey, ladder: Ladder, unmixed: Array, acceptance: Array) -> Ladder:
    """Return the ladder on which chains go on, from how they fared on each rung (and axis)."""
    policy = survey.policy
    longer = replace(ladder, thinning=policy.EXTENSION * ladder.thinning, hot_period=1)
    if survey.sketch is None:
        return longer
    # The chains may have found a mode that the pilot missed, which its sketch would not suit. So
    # they go back to straight steps, corrected by their own acceptance rates.
    steps = np.where(ladder.tuning.widths > 0, survey.steps_at(ladder.betas), ladder.tuning.steps)
    rungs = steps[-len(unmixed) :]
    rungs[unmixed] = tuners.corrected(policy, rungs, acceptance)[unmixed]
    longer = replace(longer, tuning=Tuning.plain(steps))
    if ladder.history:
        return longer
    # Walkers pass between modes on the unmixed rungs and the next hotter ones, which get the work.
    reach = policy.CROSSING_RUNGS
    crossing = np.convolve(unmixed, np.ones(reach + 1))[reach:] > 0
    sweeps = np.where(crossing, 0, np.minimum(ladder.sweeps, policy.MIXED_SWEEPS))
    sweeps[crossing] = math.ceil((ladder.sweeps.sum() - sweeps.sum()) / crossing.sum())
    return replace(longer, sweeps=sweeps)


def affordable(survey: Survey, ladder: Ladder, first: Ladder, chains: int, effort: float) -> bool:
    """Whether chains that began on the `first` ladder may go on with this longer one."""
    work = ladder.rounds * int(ladder.sweeps.sum()) * survey.energy.sweep_work() * chains
    most_rounds = survey.policy.LONGEST_EXTENSION * first.rounds
    return ladder.rounds <= most_rounds and work <= effort * survey.policy.EXTENSION_WORK


def _rungs(survey: Survey, beta: float) -> Array:
    return survey.ladder(beta, math.ceil(survey.length(beta) / survey.policy.RUNG_SPACING))


def _visit_shares(survey: Survey, betas: Array) -> Array:
    if not survey.energy.has_histogram:
        return np.ones(len(betas))  # a history needs equal sweeps
    if survey.sketch is None:
        return np.linspace(*survey.policy.VISIT_SHARES, len(betas))
    return survey.policy.HOT_SHARE * plans.worth(survey, betas)


def _ladder(
    survey: Survey, betas: Array, sweeps: Array, draws: int, thinning: int, chains: int
) -> Ladder:
    rounds, policy = draws * thinning, survey.policy
    return Ladder(
        total=survey.energy.total(),
        betas=betas,
        tuning=survey.tuning(betas),
        sweeps=sweeps,
        descent=int(np.clip(policy.DESCENT_SHARE * rounds * sweeps.sum() / len(betas), 1, 100)),
        burn_in=max(2, int(policy.BURN_IN_SHARE * rounds)),
        draws=draws,
        thinning=thinning,
        batches=min(rounds, math.ceil(BATCHES / chains)),
        recorded=1,
    )
