"""From a pilot's survey to the ladder of a tempering chain. Work is as in `Target.cost`."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.reweighting import BATCHES, FEWEST_DRAWS
from gibbsbound.engine import plans, tuners
from gibbsbound.engine.survey import Survey
from gibbsbound.engine.target import Target
from gibbsbound.engine.tempering import Ladder
from gibbsbound.engine.walkers import Proposals

ROUNDS_PER_RUNG = 100  # a walker then crosses the ladder some tens of times
FEWEST_ROUNDS, USUAL_ROUNDS, MOST_ROUNDS = 400, 1000, 5000
CHEAP_CHAINS = 2e9  # chains with less work than this get more rounds than usual
HEAVY_CHAINS = 2.5e11  # and chains with more get fewer
EVIDENCE_CHAINS = 2e10  # up to this, a posterior with one mode gets twice the rounds
FOCUSED_CHAINS = 3.5e10  # the most at first, if only the least bound is wanted
FEWEST_FOCUSED = 96  # rounds, with fewer of which R-hat would fail by chance
WIDE_SPACING = 1.6  # between the rungs if even so many are too dear: a quarter of all swaps pass
THINNED_WORK = 8e8  # what `sample` may spend on thinning a cheap chain
HOT_SHARE = 0.65  # of a usual visit, on a rung that mixes quickly
WARM_UP = 1 / 16  # of a chain for annealing down, and as much again for settling
KEPT_TOTALS = 10**6  # in a chain's history; reweighting more takes longer than it is worth
TRUSTED = 1.05  # times the best β, up to which the default sweep must mix, and one rung more
EXTENSION = 3  # how many times longer chains go on when they have not mixed
LONGEST_EXTENSION = 27  # times the first run
EXTENSION_WORK = 1e12  # the most in one extension
HOPE = 5.0  # by which R-hat may overstate the length that chains lack, while they settle


def for_sweep(
    survey: Survey,
    target: Target,
    beta: float,
    effort: float,
    chains: int,
    room: float,
    focused: bool = False,
    through: Sequence[float] = (),
    share: float = 1.0,
) -> Ladder:
    """Fix chains that give estimates at every β, with `room` for so many draws in all.

    If they are `focused` on the least bound, long ones are cut, and go on only if need be. The
    ladder has a rung at each β that it must go `through`, and takes a `share` of the usual work.
    """
    is_spare, pace = focused and is_heavy(survey, target, beta), target.pace
    betas = rungs(survey, beta, through, WIDE_SPACING if is_spare else 1)
    work = target.cost() * len(betas) * pace.visit * plans.RUNS  # in a round
    wanted = max(USUAL_ROUNDS, ROUNDS_PER_RUNG * len(betas), min(CHEAP_CHAINS / work, MOST_ROUNDS))
    if (
        target.has_one_mode and target.has_gradient
    ):  # its evidence is wanted to a small fraction of a nat
        wanted = np.clip(EVIDENCE_CHAINS / work, wanted, 2 * wanted)
    rounds = max(BATCHES, round(effort * min(max(HEAVY_CHAINS / work, FEWEST_ROUNDS), wanted)))
    if focused:
        rounds = min(
            rounds,
            round(
                max(
                    FEWEST_FOCUSED, effort * (FEWEST_FOCUSED if is_spare else FOCUSED_CHAINS / work)
                )
            ),
        )
    rounds = max(round(share * rounds), min(rounds, 2 * FEWEST_FOCUSED))
    # A history needs equal sweeps on all the rungs, but histograms do not.
    uneven = target.has_histogram and survey.sketch is not None
    shares = HOT_SHARE * survey.worth(target, betas) if uneven else np.ones(len(betas))
    sweeps = np.maximum(np.rint(pace.visit * shares).astype(np.int64) - (is_spare and uneven), 1)
    # With control variates the estimates rest on the kept draws, so effort must add to those.
    most = pace.kept_draws * (max(1, effort) if target.has_gradient else 1)
    thinning = math.ceil(rounds / int(np.clip(room / (chains * len(betas)), FEWEST_DRAWS, most)))
    ladder = from_survey(survey, betas, sweeps, rounds // thinning, thinning, chains)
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
    betas, pace = rungs(survey, beta), target.pace
    # A longer ladder means a slower walker, so the kept rung gets sweeps in proportion.
    sweeps = np.ones(len(betas) if tempering else 1, np.int64)
    sweeps[-1] = max(pace.visit, round(pace.kept_share * len(betas)))
    # Thinning lengthens a chain that is short and cheap. Many draws make it long enough anyway.
    unthinned = target.cost() * sweeps.sum() * max(draws, USUAL_ROUNDS)
    thinning = effort * int(np.clip(THINNED_WORK / unthinned, 1, pace.most_thinning))
    if thinning < 1:
        sweeps = np.ceil(sweeps * thinning).astype(np.int64)
    ladder = from_survey(survey, betas, sweeps, draws, max(1, round(thinning)), chains)
    return replace(ladder, hot_period=min(pace.hot_period, max(1, draws // FEWEST_DRAWS * 2)))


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
    sampled = steps[-len(unmixed) :]
    sampled[unmixed] = tuners.corrected(sampled, acceptance)[unmixed]
    return replace(longer, proposals=Proposals.straight(steps))


def is_heavy(survey: Survey, target: Target, beta: float) -> bool:
    """Whether the shortest chains to some β would do more work than a default sweep should."""
    sweeps = FEWEST_FOCUSED * survey.length(beta) * target.pace.visit * plans.RUNS
    return sweeps * target.cost() > FOCUSED_CHAINS / 2


def work(target: Target, ladder: Ladder, chains: int) -> float:
    """Return that of some chains."""
    return ladder.rounds * int(ladder.sweeps.sum()) * target.cost() * chains


def affordable(
    target: Target, ladder: Ladder, first: Ladder, chains: int, effort: float, lack: float
) -> bool:
    """Whether chains that began on the `first` ladder should go on with this longer one.

    They should not if they `lack` so many times their length that the budget would never do.
    """
    spare = min(
        LONGEST_EXTENSION * first.rounds / ladder.rounds,
        effort * EXTENSION_WORK / work(target, ladder, chains),
    )
    return spare >= 1 and lack <= HOPE * EXTENSION * spare


def rungs(survey: Survey, beta: float, through: Sequence[float] = (), spacing: float = 1) -> Array:
    """Return temperatures about one unit of thermodynamic length apart: half of all swaps pass."""
    even = survey.ladder(beta, math.ceil(survey.length(beta) / spacing))
    gaps = [[abs(survey.length(rung) - survey.length(at)) for at in through] for rung in even[1:-1]]
    kept = [rung for rung, own in zip(even[1:-1], gaps, strict=True) if min(own, default=1) > 0.4]
    return np.unique([0.0, *kept, *through, beta])


def from_survey(
    survey: Survey, betas: Array, sweeps: Array, draws: int, thinning: int, chains: int
) -> Ladder:
    """Return a ladder with the usual warm-up, which keeps only the coldest rung's draws."""
    rounds = draws * thinning
    rare = survey.findings.betas if survey.findings and survey.has_news else ()
    return Ladder(
        betas=betas,
        proposals=survey.proposals(betas),
        sweeps=sweeps,
        descent=int(np.clip(WARM_UP * rounds * sweeps.sum() / len(betas), 1, 100)),
        burn_in=max(2, int(WARM_UP * rounds)),
        draws=draws,
        thinning=thinning,
        batches=min(rounds, math.ceil(BATCHES / chains)),
        recorded=1,
        entries=tuple(np.searchsorted(betas, rare).tolist()),
        annealed=None if survey.walkers is None else np.array(list(map(survey.walkers_at, betas))),
    )
