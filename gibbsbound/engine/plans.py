"""From a pilot's survey to the plan of a certified run. No constant here can falsify a bound.

With the thermodynamic length Λ, and τ sweeps for a walker to forget its loss, the variance of log Ẑ
is about Λ²·τ/n after n sweeps. So work is set in multiples of Λ²: many where sweeps are cheap, and
fewer on a large table, where a nat moves the bound less.
"""

import math
from dataclasses import replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine.annealing import Keeping, Plan
from gibbsbound.engine.subsets import subset_size
from gibbsbound.engine.survey import Survey
from gibbsbound.engine.target import Pace, Target

RUNS, MOST_RUNS = 4, 64  # independent ones, for threads and executors to share
EFFORT_PER_RUNS = 8  # each such multiple of effort adds `RUNS` more
PARTICLES = 256  # more do not steady the ensemble's predictions further
FEWEST_PARTICLES = 16  # resampling fewer gains little
CHEAP_SWEEP = 1e5  # with less work in a sweep, a run takes seconds however thorough it is
CHEAP_RUN = 4e10  # the work of such a run
AMPLE_SWEEPS = 2000  # times Λ², which leaves a standard error of about 0.05 nats
SHORTFALL_SHARE = 0.0015  # of |log Z|, which loosens the bound by about that share
LEAST_SHORTFALL = 0.15  # nats; less is not worth a long run
LIFETIME = 30  # times Λ, in sweeps: a particle needs time to forget its ancestors
COLD_CROWDING = 0.8  # the power that spaces the stages, since cold ones mix more slowly
LONGEST_RUN, LONGEST_LIFE = 4e11, 4000  # the most work, and sweeps, for a particle on subsets

PATH_EFFORT = 1.3  # a path goes on past the best β, and must not be the poorer there
KEPT_SPACING = 0.5  # in thermodynamic length, between the stages whose particles it keeps
KEPT_PARTICLES = 48  # at each of those: a certificate then has some hundreds
MOST_KEPT_STAGES = 200


def for_certificate(
    survey: Survey, target: Target, beta: float, effort: float, particles: int | None = None
) -> Plan:
    """Fix every choice of a run that ends at `beta`, and keeps only that stage."""
    length, whole = max(survey.length(beta), 2.0), survey.rows_per_beta is None
    # So many sweeps bring the expected shortfall of log Ẑ down to what hardly matters.
    log_z = np.interp(beta, survey.betas, survey.log_z)
    tolerance = max(SHORTFALL_SHARE * abs(log_z), LEAST_SHORTFALL)
    needed = target.pace.memory * length**2 / (2 * tolerance)
    usual, lifetime = (_lives if whole else _long_lives)(survey, target, beta, needed, effort)
    # Longer stages would resample too seldom, or on subsets add rows too seldom.
    sweeps = int(np.clip(lifetime / (2 * length), *((1, 16) if whole else (2, 4))))
    betas = _stages(survey, target, beta, max(1, round(lifetime / sweeps)))

    particles = particles or usual
    wanted = min(RUNS * math.ceil(effort / EFFORT_PER_RUNS), MOST_RUNS)
    return Plan(
        betas=betas,
        rows=np.array([_rows_at(survey, target, stage) for stage in betas]),
        proposals=survey.proposals((betas[1:] + betas[:-1]) / 2),
        sweeps=sweeps,
        particles=_dealt(particles, min(wanted, max(1, particles // (4 if whole else 1)))),
        keeping=Keeping.last(betas),
    )


def for_path(survey: Survey, target: Target, beta: float, effort: float) -> Plan:
    """Fix a run that keeps particles all the way to `beta`."""
    plan = for_certificate(survey, target, beta, effort * PATH_EFFORT)
    particles, betas = sum(plan.particles), plan.betas
    # The scatter of the runs gives the standard errors, so there are twice as many.
    runs = min(2 * len(plan.particles), particles, MOST_RUNS)
    lengths = np.interp(betas, survey.betas, survey.lengths)
    number = min(math.ceil(lengths[-1] / KEPT_SPACING), MOST_KEPT_STAGES)
    even = np.interp(np.linspace(0, lengths[-1], number + 1), lengths, np.arange(len(betas)))
    stages = np.union1d(np.rint(even).astype(int), [0, len(betas) - 1])
    keeping = Keeping(
        stages=stages,
        betas=betas[stages],
        log_c=-np.interp(betas[stages], survey.betas, survey.log_z),
        particles=int(np.clip(KEPT_PARTICLES // runs, 1, particles // runs)),
        # On subsets the pilot's log Z is poor, so half of the measure does without it.
        even_share=0.0 if survey.rows_per_beta is None else 0.5,
    )
    return replace(plan, particles=_dealt(particles, runs), keeping=keeping)


def shortfall(survey: Survey, target: Target, plan: Plan, run_log_z: Array) -> float:
    """Return roughly how far below log Z, in nats, the runs of a plan have ended."""
    sweeps = plan.sweeps * (len(plan.betas) - 1)
    one_particle = target.pace.memory * survey.length(plan.betas[-1]) ** 2 / (2 * sweeps)
    if survey.rows_per_beta:
        return one_particle  # they end nats apart, so only the best counts
    run_log_z = run_log_z[np.isfinite(run_log_z)]  # a run may have begun outside a constraint
    scatter = float(run_log_z.var()) / (2 * max(1, len(run_log_z) - 1))
    return max(one_particle / sum(plan.particles), scatter)


def _lives(
    survey: Survey, target: Target, beta: float, needed: float, effort: float
) -> tuple[int, float]:
    """Return the number of particles, and each one's sweeps: more than `needed` if it is cheap."""
    length, work = max(survey.length(beta), 2.0), target.cost()
    share = 1.0 if survey.sketch is None else 0.45  # aimed sweeps achieve about twice as much
    generous = share * CHEAP_RUN / work * min(1.0, CHEAP_SWEEP / work)
    total = effort * min(max(generous, needed), share * AMPLE_SWEEPS * length**2)
    most = PARTICLES * max(1.0, math.sqrt(effort))
    particles = int(np.clip(total / (LIFETIME * length), FEWEST_PARTICLES, most))
    return particles, total / particles


def _long_lives(
    survey: Survey, target: Target, beta: float, needed: float, effort: float
) -> tuple[int, float]:
    """Do the same on subsets, where one long life is worth more than many short ones."""
    length, memory = max(survey.length(beta), 2.0), Pace().memory
    total = effort * max(needed, memory * length)
    pairs = int(np.clip(total / (2 * memory * length**2), 1, FEWEST_PARTICLES))
    stages = survey.ladder(beta, 20, COLD_CROWDING)
    work = np.mean([target.cost(_rows_at(survey, target, stage)) for stage in stages])
    return 2 * pairs, float(min(total / pairs, effort * min(LONGEST_RUN / work, LONGEST_LIFE)))


def _stages(survey: Survey, target: Target, beta: float, number: int) -> Array:
    """Return the temperatures of a run, closer together where sweeps are worth more."""
    if survey.sketch is None:
        return survey.ladder(beta, number, COLD_CROWDING)
    even = survey.ladder(beta, math.ceil(4 * survey.length(beta)) + 1)
    work = np.append(0, np.cumsum(survey.worth(target, (even[1:] + even[:-1]) / 2)))
    return np.interp(np.linspace(0, work[-1], number + 1), work, even)


def _rows_at(survey: Survey, target: Target, beta: float) -> int:
    per_beta = survey.rows_per_beta
    return target.rows if per_beta is None else subset_size(per_beta, beta, target.rows)


def _dealt(particles: int, runs: int) -> tuple[int, ...]:
    return tuple((particles + run) // runs for run in range(runs))
