"""Rungs of a ladder at which annealing runs from references meet the chains.

Their particles renew the walkers there, which takes the chains between modes in the right
proportions. Their Ẑ is a second estimate of log Z, which owes nothing to the hotter rungs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gibbsbound.bounds.reweighting import BATCHES
from gibbsbound.engine import modes, starts
from gibbsbound.engine.annealing import Keeping, Plan
from gibbsbound.engine.modes import Mode
from gibbsbound.engine.runner import Runner
from gibbsbound.engine.survey import Survey
from gibbsbound.engine.target import Target
from gibbsbound.engine.tempering import Ladder
from gibbsbound.engine.walkers import Proposals
from gibbsbound.engine.weighing import WEIGHING

FEWEST_PARTICLES = 16  # in a run
TRIES = 3.0  # the effective crossings for each renewal, so that few particles are taken twice
# The chains' share of a sweep's usual work, if runs renew them, and if runs give the better log Z.
RENEWED_SHARE, OUTDONE_SHARE = 0.5, 0.3
CHECK_SHARE, USEFUL_CHECK = 0.1, 0.3  # the runs' otherwise, if their error is under so many nats
RESTING = 100  # rounds between the moves of hot rungs that are hardly needed
ENOUGH = 2e4  # effective crossings to one of several junctions, which leave an error of 0.007
APART = 0.3  # in thermodynamic length; nearer junctions would do one job


@dataclass(frozen=True, eq=False)
class Junction:
    """The modes at one rung's β, and the work that the runs to them get."""

    beta: float
    modes: list[Mode]
    work: float
    renews: bool
    enough: float = math.inf  # effective crossings, for its log Z

    @property
    def is_weighed(self) -> bool:
        """Whether runs can tell the weights of all its modes."""
        return all(mode.is_weighed for mode in self.modes)

    @property
    def is_gaussian(self) -> bool:
        """Whether all its modes are so near their references that they need no annealing."""
        return all(mode.direct < 0.5 for mode in self.modes)

    def variance(self, target: Target) -> float:
        """Return that of its log Ẑ."""
        return starts.bridged(self.modes, target, self.work, BATCHES * FEWEST_PARTICLES)[1]

    def plan(self, target: Target, runs: int, rounds: int) -> Plan:
        """Fix runs with a particle for each of so many rounds, if that many can be afforded."""
        effective = 1 / (self.variance(target) + 1e-12)
        particles = max(FEWEST_PARTICLES, int(min(rounds * self.renews, effective / TRIES) / runs))
        work = self.work * min(1, max(TRIES * rounds, self.enough) / effective)
        betas = np.array([self.beta])
        return Plan(
            betas, np.array([target.rows]), Proposals.straight(np.zeros((0, target.size))), 1,
            (particles,) * runs, replace(Keeping.last(betas), particles=particles),
            starts.bridged(self.modes, target, work, particles * runs)[0],
        )  # fmt: skip


def temperatures(survey: Survey, coldest: float, wanted: float, focused: bool) -> list[float]:
    """Return where a sweep may have junctions: at the β that is `wanted`, and between modes."""
    if not (survey.findings and survey.findings.betas):
        return [min(wanted, coldest)]
    *crossings, searched = (min(beta, coldest) for beta in survey.findings.betas)
    others = [searched] * (len(survey.findings.clouds[-1]) > 1) + [coldest] * (not focused)
    kept = {wanted, *crossings}
    for beta in others:
        if all(abs(survey.length(beta) - survey.length(at)) > APART for at in kept):
            kept.add(beta)
    return sorted(kept)


def fitted(
    survey: Survey, target: Target, betas: Sequence[float], work: float, rng: np.random.Generator,
    runner: Runner,
) -> list[Junction]:  # fmt: skip
    """Return the junctions that can be had at some β, beside chains that do so much `work`.

    One that is not `is_weighed` gets no runs, and is kept only if the chains may miss its modes.
    """
    junctions = []
    for beta in betas:
        found = starts.weighed(survey, target, beta, starts.FITTING_SHARE * work, rng, runner)
        found = modes.weighty(found)
        junction = Junction(beta, found, work, renews=False)
        if len(found) > 1 or survey.has_news:
            junction = Junction(beta, found, max(work, WEIGHING), renews=True, enough=ENOUGH)
        if found and (junction.is_weighed or survey.has_news):
            junctions.append(junction)
    return junctions


def shared(
    junctions: Sequence[Junction], survey: Survey, target: Target, wanted: float, coldest: float,
    work: float,
) -> tuple[list[Junction], float]:  # fmt: skip
    """Divide a sweep's `work` by what gives log Z better. Return the chains' share of it, too."""
    if any(junction.renews for junction in junctions):
        return [
            each if each.beta == wanted else replace(each, work=each.work / len(junctions))
            for each in junctions
        ], RENEWED_SHARE
    longer = max(survey.length(coldest) / max(survey.length(wanted), 1.0), 1.0)
    tempered = starts.prior_noise(survey, target, wanted) * longer / work
    for junction in (junction for junction in junctions if junction.beta == wanted):
        if (main := replace(junction, work=work)).variance(target) < tempered:
            return [main], OUTDONE_SHARE
        if (check := replace(junction, work=CHECK_SHARE * work)).variance(target) < USEFUL_CHECK**2:
            return [check], 1.0
    return [], 1.0


def relieved(ladder: Ladder, junctions: Sequence[Junction], target: Target, chains: int) -> Ladder:
    """Let a ladder for one β do less, if that rung can be renewed for every draw."""
    if not any(
        j.is_weighed and j.renews and TRIES * j.variance(target) * chains * ladder.draws < 1
        for j in junctions
    ):
        return ladder
    return replace(
        ladder, sweeps=np.ones_like(ladder.sweeps), thinning=1, hot_period=RESTING, descent=1,
        burn_in=2, is_renewed=True,
    )  # fmt: skip
