"""How much work to do, and how to spend it: from a pilot's survey to a plan or a ladder.

The variance of log Ẑ is about Λ²·τ/n after n sweeps, for a thermodynamic length Λ and an
autocorrelation time τ of some ten sweeps. So work is set in multiples of Λ²: many where sweeps
are cheap, and fewer on a large table, where a nat moves the bound less.
"""

import math
from dataclasses import replace

import numpy as np

from gibbsbound.bounds.reweighting import BATCHES
from gibbsbound.samplers import pilot
from gibbsbound.samplers.annealing import Plan
from gibbsbound.samplers.jobs import STEP_OVERHEAD, sweep_cost
from gibbsbound.samplers.pilot import Survey
from gibbsbound.samplers.space import Space
from gibbsbound.samplers.tempering import Ladder

RUNS, MOST_RUNS = 4, 64
PARTICLES = 256
RUNG_SPACING = 1.0  # in thermodynamic length, which accepts about half of the swaps
VISIT_SWEEPS = 4  # enough to pay for computing the margins afresh
KEPT_NUMBERS = 1.2e7  # of a sweep's draws


def pilot_walkers(space: Space, effort: float) -> int:
    """Return the size of the pilot's population."""
    affordable = 3e7 / (space.dimension * (space.m + STEP_OVERHEAD))
    return _clip(min(max(affordable, 16), 64) * math.sqrt(effort), 8, 256)


def plan(survey: Survey, beta: float, effort: float, particles: int | None) -> Plan:
    """Fix every choice of a certified run that ends at `beta`."""
    length = max(survey.length(beta), 2.0)
    least = 30 * min(1.0, (20_000 / survey.m) ** 0.6)
    total = effort * min(max(4e10 / sweep_cost(survey.target), least * length**2), 2000 * length**2)
    # Long lives matter more than numbers: a particle needs time to forget its ancestors.
    usual = _clip(total / (30 * length), 16, PARTICLES * max(1.0, math.sqrt(effort)))
    lifetime = total / usual
    sweeps = _clip(lifetime / (2 * length), 1, 16)
    stages = max(1, round(lifetime / sweeps))

    particles = particles or usual
    runs = min(RUNS * math.ceil(effort / 8), MOST_RUNS, max(1, particles // 4))
    betas = survey.ladder(beta, stages, power=0.8)  # cold stages mix more slowly
    return Plan(
        costs=betas / survey.m,
        steps=survey.steps_at((betas[1:] + betas[:-1]) / 2),
        sweeps=sweeps,
        particles=tuple((particles + run) // runs for run in range(runs)),
    )


def expected_shortfall(survey: Survey, plan: Plan) -> float:
    """Return how far below log Z, in nats, the pilot expects a run on `plan` to end."""
    beta = plan.costs[-1] * survey.m
    pilot_sweeps = pilot.SWEEPS * np.interp(beta, survey.betas, np.arange(len(survey.betas)))
    planned_sweeps = plan.sweeps * len(plan.steps) * sum(plan.particles)
    # The pilot's stages are shorter than τ, so their noise understates it, about threefold.
    variance = 3 * np.interp(beta, survey.betas, survey.noise) * pilot_sweeps / planned_sweeps
    return float(variance / 2)


def sweep_ladder(survey: Survey, beta: float, effort: float, chains: int) -> Ladder:
    """Fix chains that give estimates at every β."""
    betas = _rungs(survey, beta)
    round_cost = sweep_cost(survey.target) * len(betas) * VISIT_SWEEPS * RUNS
    wanted = max(1000, 100 * len(betas), min(2e9 / round_cost, 5000))
    rounds = max(BATCHES, round(effort * min(max(2.5e11 / round_cost, 400), wanted)))
    room = KEPT_NUMBERS / (chains * len(betas) * len(survey.frame.prior.mean))
    thinning = math.ceil(rounds / _clip(room, 50, 500))
    # Cold rungs mix more slowly, and the prior needs no mixing at all.
    sweeps = np.rint(VISIT_SWEEPS * np.linspace(0.6, 1.5, len(betas))).astype(np.int64)
    return _ladder(survey, betas, sweeps, rounds // thinning, thinning, chains, len(betas))


def sample_ladder(
    survey: Survey, beta: float, effort: float, chains: int, draws: int, tempering: bool
) -> Ladder:
    """Fix chains that spend their work on the one β whose draws are wanted."""
    betas = _rungs(survey, beta)
    # The autocorrelation time grows with the thermodynamic length, and so does the ladder.
    sweeps = np.ones(len(betas) if tempering else 1, np.int64)
    sweeps[-1] = max(VISIT_SWEEPS, round(0.7 * len(betas)))
    # Thinning lengthens a chain that is short and cheap. Many draws make it long enough anyway.
    unthinned = sweep_cost(survey.target) * sweeps.sum() * max(draws, 1000)
    thinning = effort * _clip(1e9 / unthinned, 1, 8)
    if thinning < 1:
        sweeps = np.ceil(sweeps * thinning).astype(np.int64)
    ladder = _ladder(survey, betas, sweeps, draws, max(1, round(thinning)), chains, 1)
    # The pilot's steps suit the risk. Coefficients are forgotten sooner with longer ones.
    longer = np.minimum(1.6 * ladder.steps[-1], 2.0)
    return replace(ladder, steps=np.vstack([ladder.steps[:-1], longer]))


def _rungs(survey: Survey, beta: float) -> np.ndarray:
    return survey.ladder(beta, math.ceil(survey.length(beta) / RUNG_SPACING))


def _ladder(
    survey: Survey,
    betas: np.ndarray,
    sweeps: np.ndarray,
    draws: int,
    thinning: int,
    chains: int,
    recorded: int,
) -> Ladder:
    rounds = draws * thinning
    return Ladder(
        m=survey.m,
        betas=betas,
        steps=survey.steps_at(betas),
        sweeps=sweeps,
        descent=_clip(0.05 * rounds * sweeps.sum() / len(betas), 1, 100),
        burn_in=max(2, rounds // 16),
        draws=draws,
        thinning=thinning,
        batches=min(rounds, math.ceil(BATCHES / chains)),
        recorded=recorded,
    )


def _clip(value: float, low: float, high: float) -> int:
    return int(min(max(value, low), high))
