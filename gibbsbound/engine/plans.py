"""From a pilot's survey to the plan of a certified run.

The variance of log Ẑ is about Λ²·τ/n after n sweeps. So work is set in multiples of Λ²: many
where sweeps are cheap, and fewer on a large table, where a nat moves the bound less.
"""

import math
from dataclasses import replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine import subsets
from gibbsbound.engine.annealing import Keeping, Plan
from gibbsbound.engine.survey import Survey


def plan(survey: Survey, beta: float, effort: float, particles: int | None) -> Plan:
    """Fix every choice of a certified run that ends at `beta`."""
    policy, energy, length = survey.policy, survey.energy, max(survey.length(beta), 2.0)
    # So many sweeps bring the expected shortfall of log Ẑ down to what hardly matters.
    log_z = np.interp(beta, survey.betas, survey.log_z)
    tolerance = max(policy.SHORTFALL_SHARE * abs(log_z), policy.LEAST_SHORTFALL)
    needed, whole = survey.pace.memory * length**2 / (2 * tolerance), survey.rows_per_beta is None
    usual, lifetime = (_lives if whole else subsets.lives)(survey, beta, needed, effort)
    limits = policy.STAGE_SWEEPS if whole else policy.LARGE_STAGE_SWEEPS
    sweeps = int(np.clip(lifetime / (2 * length), *limits))
    betas = _stages(survey, beta, max(1, round(lifetime / sweeps)))

    particles = particles or usual
    wanted = min(policy.RUNS * math.ceil(effort / policy.EFFORT_PER_RUNS), policy.MOST_RUNS)
    runs = min(wanted, max(1, particles // (4 if whole else 1)))
    rows = [energy.rows if whole else subsets.rows_at(survey, stage) for stage in betas]
    totals = {size: energy.total(size) for size in set(rows)}
    return Plan(
        row_betas=betas / [totals[size] for size in rows],
        tuning=survey.tuning((betas[1:] + betas[:-1]) / 2),
        sweeps=sweeps,
        particles=tuple((particles + run) // runs for run in range(runs)),
        rows=None if whole else np.array(rows),
    )


def for_path(survey: Survey, beta: float, effort: float) -> Plan:
    """Fix a run that keeps particles all the way to `beta`."""
    policy, made = survey.policy, plan(survey, beta, effort * survey.policy.PATH_EFFORT, None)
    total = sum(made.particles)
    runs = min(policy.PATH_RUNS * len(made.particles), total, policy.MOST_RUNS)
    rows = [None] * len(made.row_betas) if made.rows is None else made.rows.tolist()
    totals = {size: survey.energy.total(size) for size in set(rows)}
    betas = made.row_betas * [totals[size] for size in rows]
    lengths = np.interp(betas, survey.betas, survey.lengths)
    number = min(math.ceil(lengths[-1] / policy.KEPT_SPACING), policy.MOST_KEPT_STAGES)
    even = np.interp(np.linspace(0, lengths[-1], number + 1), lengths, np.arange(len(betas)))
    stages = np.union1d(np.rint(even).astype(int), [0, len(betas) - 1])
    keeping = Keeping(
        stages=stages,
        betas=betas[stages],
        log_c=-np.interp(betas[stages], survey.betas, survey.log_z),
        particles=int(np.clip(policy.KEPT_PARTICLES // runs, 1, total // runs)),
        even_share=0.0 if made.rows is None else policy.EVEN_SHARE,
    )
    particles = tuple((total + run) // runs for run in range(runs))
    return replace(made, particles=particles, keeping=keeping)


def expected_shortfall(survey: Survey, plan: Plan, beta: float) -> float:
    """Return how far below log Z, in nats, the pilot expects a run on `plan` to end."""
    if plan.rows is not None:
        return subsets.expected_shortfall(survey, plan, beta)
    policy, stages = survey.policy, np.interp(beta, survey.betas, np.arange(len(survey.betas)))
    noise = policy.NOISE_UNDERSTATED * np.interp(beta, survey.betas, survey.noise)
    variance = noise * (policy.PILOT_SWEEPS * stages)
    return float(variance / (plan.sweeps * len(plan.tuning) * sum(plan.particles)) / 2)


def worth(survey: Survey, betas: Array) -> Array:
    """Return how many sweeps each β deserves, for its length, beside a quickly mixing one.

    For given work, the variance of log Z is least with sweeps in proportion to √(τ / their work).
    """
    policy, full = survey.policy, survey.energy.sweep_work()
    times = np.clip(survey.sluggishness(betas) / policy.QUICK_MIXING, 1, policy.SLOWEST_MIXING)
    near = np.array([survey.energy.sweep_work(rows) for rows in survey.tuning(betas).near_rows])
    return np.sqrt(times * full / np.minimum(near + policy.CHECK_SHARE * full, full))


def _lives(survey: Survey, beta: float, needed: float, effort: float) -> tuple[int, float]:
    """Return the number of particles, and each one's sweeps: more than `needed` if it is cheap."""
    policy, length = survey.policy, max(survey.length(beta), 2.0)
    work, sketched = survey.energy.sweep_work(), survey.sketch is not None
    run = policy.CHEAP_RUN if sketched else policy.UNSKETCHED_RUN
    ample = policy.AMPLE_SWEEPS if sketched else policy.UNSKETCHED_SWEEPS
    generous = run / work * min(1.0, policy.CHEAP_SWEEP / work)
    total = effort * min(max(generous, needed), ample * length**2)
    most = policy.PARTICLES * max(1.0, math.sqrt(effort))
    particles = int(np.clip(total / (policy.LIFETIME * length), policy.FEWEST_PARTICLES, most))
    return particles, total / particles


def _stages(survey: Survey, beta: float, number: int) -> Array:
    """Return the temperatures of a run, closer together where sweeps are worth more."""
    if survey.sketch is None:
        return survey.ladder(beta, number, survey.policy.COLD_CROWDING)
    even = survey.ladder(beta, math.ceil(4 * survey.length(beta)) + 1)
    work = np.append(0, np.cumsum(worth(survey, (even[1:] + even[:-1]) / 2)))
    return np.interp(np.linspace(0, work[-1], number + 1), work, even)
