"""Rungs of a ladder at which annealing runs from references meet the chains.

Their particles renew the walkers there, which takes the chains between modes in the right
proportions. Their Ẑ is a second estimate of log Z, which owes nothing to the hotter rungs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine import modes, starts
from gibbsbound.engine.annealing import Keeping, Plan, Pool
from gibbsbound.engine.bridges import Reference
from gibbsbound.engine.loops import Renewals
from gibbsbound.engine.modes import REACH, Mode
from gibbsbound.engine.runner import Runner
from gibbsbound.engine.search import CLEAR
from gibbsbound.engine.survey import Findings, Survey
from gibbsbound.engine.target import Target
from gibbsbound.engine.tempering import Ladder
from gibbsbound.engine.walkers import Proposals

FEWEST_PARTICLES = 16  # in a run
TRIES = 3.0  # the effective crossings for each renewal, so that few particles are taken twice
RUNS_SHARE, CHAINS_SHARE = 1.0, 0.25  # of a sweep's work, where a reference gives the better log Z
CHECK_SHARE, USEFUL_CHECK = 0.1, 0.3  # elsewhere, if that leaves an error of at most so many nats
RESTING = 100  # rounds between the moves of hot rungs that are hardly needed
ENOUGH = 2e4  # effective crossings to one of several junctions, which leave an error of 0.007
APART = 0.3  # in thermodynamic length; nearer junctions would do one job
VISITED = 0.01  # of the chains' draws, with which they weigh a mode by themselves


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

    def variance(self, target: Target) -> float:
        """Return that of its log Ẑ."""
        return starts.bridged(self.modes, target, self.work, 16 * FEWEST_PARTICLES)[1]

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


@dataclass(frozen=True, eq=False)
class Arrivals:
    """What the runs to a junction brought: as many equally weighted particles from each."""

    junction: Junction
    pool: Pool

    @property
    def reaches(self) -> list[Reference]:
        """Ellipsoids that amply hold the particles, each of which is within a distance of 1."""
        references = [mode.bridge.reference for mode in self.junction.modes]
        nearest = np.argmax([r.log_density(self.pool.particles) for r in references], axis=0)
        radii = (
            (REACH * r.distances(self.pool.particles[nearest == n]).max(initial=1.0)) ** 0.5
            for n, r in enumerate(references)
        )
        return [replace(r, widths=r.widths * s) for r, s in zip(references, radii, strict=True)]

    def reached(self, positions: Array) -> Array:
        """Return whether each position is where the runs have been."""
        return np.any([reach.distances(positions) <= 1 for reach in self.reaches], axis=0)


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
        renews = len(found := modes.weighty(found)) > 1 or survey.has_news
        junction = Junction(
            beta,
            found,
            max(work, modes.WEIGHING * renews),
            renews,
            ENOUGH if renews else math.inf,
        )
        junctions += [junction] if found and (junction.is_weighed or survey.has_news) else []
    return junctions


def faults(
    survey: Survey, junctions: Sequence[Junction], target: Target, rungs: Array, positions: Array,
    risks: Array,
) -> list[tuple[float, str]]:  # fmt: skip
    """Return each mode that was found, and neither weighed nor visited, with the β that it affects.

    The chains' `positions` and `risks` are (chain, draw, one of the coldest rungs).
    """
    findings, faults = survey.findings or Findings(), []
    if not findings.is_complete:
        faults.append((findings.betas[0] / 2, "more modes were found than could be weighed"))
    unweighed: list[tuple[float, float, Mode | None]] = [
        (junction.beta, mode.risk, mode)
        for junction in junctions
        for mode in junction.modes * (not junction.is_weighed)
    ]
    unweighed += [(*findings.sighting, None)] if findings.sighting else []
    for beta, risk, mode in unweighed:
        rung = min(int(np.searchsorted(rungs, beta)), len(rungs) - 1) - len(rungs)
        if rungs[-1] < beta / 2 or (mode and mode.reaches(positions[:, :, rung]).mean() > VISITED):
            continue
        # Where errors are counted, a cold posterior is many small modes, and most are alike.
        least = risks[:, :, rung].mean() - CLEAR * risks[:, :, rung].std()
        if risk < least or (mode and not target.is_flat):
            fault = f"a mode was found that could not be weighed (at beta = {beta:.4g})"
            faults.append((beta / 2, fault))
    return faults[:1]


def shared(
    junctions: Sequence[Junction], survey: Survey, target: Target, wanted: float, coldest: float,
    work: float,
) -> tuple[list[Junction], float]:  # fmt: skip
    """Divide a sweep's `work` by what gives log Z better. Return the junctions, and the chains' share."""
    if any(junction.renews for junction in junctions):
        some = len(junctions)
        return [replace(j, work=j.work / (1 if j.beta == wanted else some)) for j in junctions], 0.5
    lengths = survey.length(coldest) / max(survey.length(wanted), 1.0)
    tempered = starts.prior_noise(survey, target, wanted) * max(lengths, 1.0) / work
    for junction in (junction for junction in junctions if junction.beta == wanted):
        if (main := replace(junction, work=RUNS_SHARE * work)).variance(target) < tempered:
            return [main], CHAINS_SHARE
        if (check := replace(junction, work=CHECK_SHARE * work)).variance(target) < USEFUL_CHECK**2:
            return [check], 1.0
    return [], 1.0


def relieved(ladder: Ladder, junctions: Sequence[Junction], target: Target) -> Ladder:
    """Let a ladder for one β do less, if that rung can be renewed for every draw."""
    if not any(
        j.is_weighed and j.renews and TRIES * j.variance(target) * 4 * ladder.draws < 1
        for j in junctions
    ):
        return ladder
    return replace(
        ladder, sweeps=np.ones_like(ladder.sweeps), thinning=1, hot_period=RESTING, descent=1,
        burn_in=2, is_renewed=True,
    )  # fmt: skip


def renewals(
    arrivals: Sequence[Arrivals], rungs: Array, target: Target, chains: int,
    rng: np.random.Generator,
) -> list[Renewals]:  # fmt: skip
    """Deal each chain the particles of its own runs, run after run, for the junctions that renew."""
    size, counts = target.size, np.zeros((2, len(rungs) + 1), np.int64)
    positions, totals = np.zeros((chains, 0, size)), np.zeros((chains, 0))
    maps = np.zeros((0, size + 1, size))
    for each in (each for each in arrivals if each.junction.renews):
        pool, reaches = each.pool, each.reaches
        places = np.arange(len(pool.risks)).reshape(len(pool.run_log_z), -1)
        places = rng.permuted(places, axis=1).reshape(chains, -1)
        positions = np.hstack([positions, pool.particles[places]])
        totals = np.hstack([totals, pool.risks[places] * target.weight()])
        maps = np.vstack(
            [maps, [np.vstack([r.inward(np.eye(size)), -r.means]) / r.widths for r in reaches]]
        )
        counts[:, np.searchsorted(rungs, each.junction.beta) + 1] = places.shape[1], len(reaches)
    totals = np.rint(totals).astype(np.int64) if target.dtype is np.int64 else totals
    return [
        Renewals(*own, maps, counts.cumsum(axis=1)) for own in zip(positions, totals, strict=True)
    ]
