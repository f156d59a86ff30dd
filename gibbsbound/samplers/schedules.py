"""How much work to do, and how to spend it: from a pilot's survey to a plan or a ladder.

The variance of log Ẑ is about Λ²·τ/n after n sweeps, for a thermodynamic length Λ and an
autocorrelation time τ of some ten sweeps. So work is set in multiples of Λ²: many where sweeps
are cheap, and fewer on a large table, where a nat moves the bound less. Costs are in cells read,
of which one core reads 3 to 6 billion a second. No constant here can falsify a certificate.
"""

import math
from dataclasses import replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.reweighting import BATCHES
from gibbsbound.samplers import pilot
from gibbsbound.samplers.annealing import Plan
from gibbsbound.samplers.energy import STEP_OVERHEAD
from gibbsbound.samplers.space import Space
from gibbsbound.samplers.survey import Survey
from gibbsbound.samplers.tempering import Ladder
from gibbsbound.samplers.tuning import Tuning

# Pilots
LARGE_CELLS = 1e6  # rows × coefficients, from which a certificate uses subsets and few particles
PILOT_CELLS = 3e7  # in a sweep of the whole population, if that leaves it 16 walkers
COARSE_PILOT_CELLS = 1e8  # the same for a coarse pilot, which has 2 to 8
PILOT_WALKERS = 16, 64  # fewer misjudge the loss's spread, and more tune no better
ROWS_PER_PAIR = 100_000  # a long table earns a coarse pilot two more walkers for so many rows
NOISE_UNDERSTATED = 3  # times, by a pilot's stages, which are shorter than τ

# Certified runs
RUNS, MOST_RUNS = 4, 64  # independent ones, for threads and executors to share
PARTICLES = 256  # more do not steady the ensemble's predictions further
FEWEST_PARTICLES = 16  # resampling fewer gains little
CHEAP_SWEEP = 1e5  # cells; below this, a run takes seconds however thorough it is
CHEAP_RUN = 4e10  # cells that such a run may read
AMPLE_SWEEPS = 2000  # times Λ², which leaves a standard error of about 0.05 nats
SHORTFALL_SHARE = 0.0015  # of |log Z|, which loosens the bound by about that share
LEAST_SHORTFALL = 0.15  # nats; less is not worth a long run
AUTOCORRELATION = 10  # the sweeps in which a walker forgets its loss, and...
HAMILTONIAN_AUTOCORRELATION = 2  # ...the Hamiltonian moves
STAGE_SWEEPS, LARGE_STAGE_SWEEPS = (1, 16), (2, 4)  # more would resample, or add rows, too seldom
EFFORT_PER_RUNS = 8  # each such multiple of effort adds `RUNS` more, for a cluster to share
LONGEST_RUN = 4e11  # cells, for each particle of a large problem
LONGEST_LIFE = 4000  # sweeps, likewise
LIFETIME = 30  # times Λ, in sweeps: a particle needs time to forget its ancestors
COLD_CROWDING = 0.8  # the power that spaces the stages, since cold ones mix more slowly

# Sharing the work between temperatures, where the pilot made a sketch
QUICK_MIXING = 0.4  # the sluggishness of the prior, whose loss is forgotten in a sweep or two
SLOWEST_MIXING = 16  # times that; a few walkers cannot measure more
CHECK_SHARE = 0.1  # of a sweep on all the rows: what judging ten sweeps on the near ones adds
HOT_SHARE = 0.65  # of a usual visit, on a rung that mixes quickly
SKETCHED_AMPLE = 0.6  # of `AMPLE_SWEEPS`, since a sweep is then worth up to two
SKETCHED_RUN = 0.45  # of `CHEAP_RUN`: on tables that it limits, 0.1 nats hardly move the bound

# Chains
RUNG_SPACING = 1.0  # in thermodynamic length, which accepts about half of the swaps
VISIT_SWEEPS = 4  # enough to pay for computing the scores afresh
VISIT_MOVES = 2  # the same for Hamiltonian moves
ROUNDS_PER_RUNG = 100  # a walker then crosses the ladder some tens of times
FEWEST_ROUNDS, USUAL_ROUNDS, MOST_ROUNDS = 400, 1000, 5000
CHEAP_CHAINS, COSTLY_CHAINS = 2e9, 2.5e11  # cells, below and above which rounds depart from usual
EVIDENCE_CHAINS = 2e10  # cells for which a smooth loss runs longer, as an evidence is read in nats,
EVIDENCE_ROUNDS = 4  # ...but at most so many times as long
VISIT_SHARES = 0.6, 1.5  # at the hot end and the cold end, where no sketch measures the mixing
KEPT_SHARE = 0.7  # of the other rungs' sweeps, for the one whose draws `sample` keeps
DESCENT_SHARE, BURN_IN_SHARE = 0.05, 1 / 16  # of a chain's work: annealing down, and then settling
KEPT_NUMBERS = 1.2e7  # of a sweep's draws, about 100 MB
FEWEST_DRAWS = 50  # in a chain, for R-hat to mean anything
KEPT_DRAWS, KEPT_SMOOTH_DRAWS = 500, 800  # a rung and a chain; control variates need more
KEPT_TOTALS = 10**6  # in a chain's history, beyond which reweighting costs more than it gains
THINNED_CELLS = 1e9  # what `sample` may spend on thinning a cheap chain
EXTENSION = 3  # how many times longer chains go on when they have not mixed
LONGEST_EXTENSION = 27  # times the first run, and...
EXTENSION_CELLS = 2e12  # ...the cells that one extension may read
CROSSING_RUNGS = 2  # hotter than an unmixed one, on which a rare mode is entered and left
MIXED_SWEEPS = 2  # what an extension leaves to the other rungs, to keep walkers travelling
LONGER_STEPS = 1.6  # the pilot's steps suit the risk; coefficients are forgotten sooner with these


def pilot_walkers(space: Space, effort: float) -> int:
    """Return the size of the pilot's population."""
    cells = space.classes * space.dimension * (space.m + STEP_OVERHEAD)
    if space.shuffled:
        return 2 * _clip(COARSE_PILOT_CELLS / cells / 2 + space.m / ROWS_PER_PAIR, 1, 4)
    return _clip(np.clip(PILOT_CELLS / cells, *PILOT_WALKERS) * math.sqrt(effort), 8, 256)


def plan(survey: Survey, beta: float, effort: float, particles: int | None) -> Plan:
    """Fix every choice of a certified run that ends at `beta`."""
    energy, length = survey.energy, max(survey.length(beta), 2.0)
    total, large = effort * _sweeps_needed(survey, beta, length), survey.rows_per_beta is not None
    if large:
        # Where log Ẑ is uncertain by nats, one long life is worth more than many short ones.
        usual = 2 * _clip(total / (2 * AUTOCORRELATION * length**2), 1, FEWEST_PARTICLES)
        lifetime = total / max(1, usual / 2)
        stages = survey.ladder(beta, 20, COLD_CROWDING)
        cost = np.mean([energy.sweep_work(_rows(survey, stage)) for stage in stages])
        lifetime = min(lifetime, effort * min(LONGEST_RUN / cost, LONGEST_LIFE))
    else:
        most = PARTICLES * max(1.0, math.sqrt(effort))
        usual = _clip(total / (LIFETIME * length), FEWEST_PARTICLES, most)
        lifetime = total / usual
    sweeps = _clip(lifetime / (2 * length), *(LARGE_STAGE_SWEEPS if large else STAGE_SWEEPS))
    betas = _stages(survey, beta, max(1, round(lifetime / sweeps)))

    particles = particles or usual
    runs = min(
        RUNS * math.ceil(effort / EFFORT_PER_RUNS),
        MOST_RUNS,
        max(1, particles // (1 if large else 4)),
    )
    rows = np.array([_rows(survey, stage) for stage in betas])
    totals = {size: energy.total(size) for size in set(rows.tolist())}
    return Plan(
        row_betas=betas / [totals[size] for size in rows],
        tuning=survey.tuning((betas[1:] + betas[:-1]) / 2),
        sweeps=sweeps,
        particles=tuple((particles + run) // runs for run in range(runs)),
        rows=rows if large else None,
    )


def _stages(survey: Survey, beta: float, number: int) -> Array:
    """Return the temperatures of a run, closer together where sweeps are worth more."""
    if survey.sketch is None:
        return survey.ladder(beta, number, COLD_CROWDING)
    even = survey.ladder(beta, math.ceil(4 * survey.length(beta)) + 1)
    work = np.append(0, np.cumsum(_worth(survey, (even[1:] + even[:-1]) / 2)))
    return np.interp(np.linspace(0, work[-1], number + 1), work, even)


def _worth(survey: Survey, betas: Array) -> Array:
    """Return how many sweeps each β deserves, for its length, beside a quickly mixing one.

    For a given cost, the variance of log Z is least with sweeps in proportion to √(τ / cost).
    """
    times = np.clip(survey.sluggishness(betas) / QUICK_MIXING, 1, SLOWEST_MIXING)
    return np.sqrt(times * survey.energy.sweep_work() / _sweep_works(survey, betas))


def _sweep_works(survey: Survey, betas: Array) -> Array:
    """Return the cost of a sweep at each β, with its share of the checks on all the rows."""
    energy = survey.energy
    near = np.array([energy.sweep_work(rows) for rows in survey.tuning(betas).near_rows])
    return np.minimum(near + CHECK_SHARE * energy.sweep_work(), energy.sweep_work())


def _sweeps_needed(survey: Survey, beta: float, length: float) -> float:
    """Return how many sweeps bring the expected shortfall of log Ẑ down to what hardly matters."""
    cost, log_z = survey.energy.sweep_work(), np.interp(beta, survey.betas, survey.log_z)
    tolerance = max(SHORTFALL_SHARE * abs(log_z), LEAST_SHORTFALL)
    memory = HAMILTONIAN_AUTOCORRELATION if survey.energy.smooth else AUTOCORRELATION
    needed = memory * length**2 / (2 * tolerance)
    if survey.rows_per_beta is not None:
        return max(needed, AUTOCORRELATION * length)
    generous = CHEAP_RUN / cost * min(1.0, CHEAP_SWEEP / cost)
    run, ample = (SKETCHED_RUN, SKETCHED_AMPLE) if survey.sketch else (1, 1)
    return min(max(run * generous, needed), ample * AMPLE_SWEEPS * length**2)


def _rows(survey: Survey, beta: float) -> int:
    return pilot.subset(beta, survey.rows_per_beta, survey.energy.rows)


def expected_shortfall(survey: Survey, plan: Plan, beta: float) -> float:
    """Return how far below log Z, in nats, the pilot expects a run on `plan` to end."""
    planned_sweeps = plan.sweeps * len(plan.tuning)
    if plan.rows is not None:
        return AUTOCORRELATION * survey.length(beta) ** 2 / (2 * planned_sweeps)
    pilot_sweeps = pilot.SWEEPS * np.interp(beta, survey.betas, np.arange(len(survey.betas)))
    variance = NOISE_UNDERSTATED * np.interp(beta, survey.betas, survey.noise) * pilot_sweeps
    return float(variance / (planned_sweeps * sum(plan.particles)) / 2)


def sweep_ladder(survey: Survey, beta: float, effort: float, chains: int) -> Ladder:
    """Fix chains that give estimates at every β."""
    betas, energy = _rungs(survey, beta), survey.energy
    visit = VISIT_MOVES if energy.smooth else VISIT_SWEEPS
    round_cost = energy.sweep_work() * len(betas) * visit * RUNS
    cheap = min(CHEAP_CHAINS / round_cost, MOST_ROUNDS)
    wanted = max(USUAL_ROUNDS, ROUNDS_PER_RUNG * len(betas), cheap)
    if energy.smooth:
        wanted = max(wanted, min(EVIDENCE_CHAINS / round_cost, EVIDENCE_ROUNDS * wanted))
    rounds = max(
        BATCHES, round(effort * min(max(COSTLY_CHAINS / round_cost, FEWEST_ROUNDS), wanted))
    )
    room = KEPT_NUMBERS / (chains * len(betas) * survey.frame.prior.mean.size)
    # Under a smooth loss the estimates rest on the kept draws, so effort must add to those.
    most = KEPT_SMOOTH_DRAWS * max(1, effort) if energy.smooth else KEPT_DRAWS
    thinning = math.ceil(rounds / _clip(room, FEWEST_DRAWS, most))
    sweeps = np.rint(visit * _visit_shares(survey, betas)).astype(np.int64)
    ladder = _ladder(survey, betas, sweeps, rounds // thinning, thinning, chains, len(betas))
    if energy.has_histogram:
        return ladder
    return replace(ladder, history=max(BATCHES, KEPT_TOTALS // int(sweeps.sum())))


def _visit_shares(survey: Survey, betas: Array) -> Array:
    if not survey.energy.has_histogram:
        return np.ones(len(betas))  # a history needs equal sweeps
    if survey.sketch is None:
        return np.linspace(*VISIT_SHARES, len(betas))
    return HOT_SHARE * _worth(survey, betas)


def sample_ladder(
    survey: Survey, beta: float, effort: float, chains: int, draws: int, tempering: bool
) -> Ladder:
    """Fix chains that spend their work on the one β whose draws are wanted."""
    betas, smooth = _rungs(survey, beta), survey.energy.smooth
    # The autocorrelation time grows with the thermodynamic length, and so does the ladder.
    sweeps = np.ones(len(betas) if tempering else 1, np.int64)
    sweeps[-1] = VISIT_MOVES + 1 if smooth else max(VISIT_SWEEPS, round(KEPT_SHARE * len(betas)))
    # Thinning lengthens a chain that is short and cheap. Many draws make it long enough anyway.
    unthinned = survey.energy.sweep_work() * sweeps.sum() * max(draws, USUAL_ROUNDS)
    thinning = effort * _clip(THINNED_CELLS / unthinned, 1, 1 if smooth else 8)
    if thinning < 1:
        sweeps = np.ceil(sweeps * thinning).astype(np.int64)
    ladder = _ladder(survey, betas, sweeps, draws, max(1, round(thinning)), chains, 1)
    if smooth:
        return ladder
    # Quantiles hasten the loss, not the coefficients, so the rung that is kept steps straight.
    longer = np.minimum(LONGER_STEPS * survey.steps_at(betas[-1:])[0], 2.0)
    return replace(ladder, tuning=ladder.tuning.ending_straight(longer))


def extension(survey: Survey, ladder: Ladder, unmixed: Array, acceptance: Array) -> Ladder:
    """Return the ladder on which chains go on, from how they fared on each rung (and axis)."""
    longer = replace(ladder, thinning=EXTENSION * ladder.thinning)
    if survey.sketch is None:
        return longer
    # They may have met a mode that the pilot did not, so its sketch goes and its steps are mended.
    steps = np.where(ladder.tuning.widths > 0, survey.steps_at(ladder.betas), ladder.tuning.steps)
    rungs = steps[-len(unmixed) :]
    rungs[unmixed] = pilot.corrected(rungs, acceptance)[unmixed]
    longer = replace(longer, tuning=Tuning.plain(steps))
    if ladder.history:
        return longer
    # Walkers pass between modes on those rungs and the next hotter ones, which get the work.
    crossing = np.convolve(unmixed, np.ones(CROSSING_RUNGS + 1))[CROSSING_RUNGS:] > 0
    sweeps = np.where(crossing, 0, np.minimum(ladder.sweeps, MIXED_SWEEPS))
    sweeps[crossing] = math.ceil((ladder.sweeps.sum() - sweeps.sum()) / crossing.sum())
    return replace(longer, sweeps=sweeps)


def affordable(ladder: Ladder, first_rounds: int, sweep_work: float, effort: float) -> bool:
    """Whether chains that have not mixed may go on with this longer ladder."""
    cells = ladder.rounds * int(ladder.sweeps.sum()) * sweep_work
    return ladder.rounds <= LONGEST_EXTENSION * first_rounds and cells <= effort * EXTENSION_CELLS


def _rungs(survey: Survey, beta: float) -> Array:
    return survey.ladder(beta, math.ceil(survey.length(beta) / RUNG_SPACING))


def _ladder(
    survey: Survey,
    betas: Array,
    sweeps: Array,
    draws: int,
    thinning: int,
    chains: int,
    recorded: int,
) -> Ladder:
    rounds = draws * thinning
    return Ladder(
        total=survey.energy.total(),
        betas=betas,
        tuning=survey.tuning(betas),
        sweeps=sweeps,
        descent=_clip(DESCENT_SHARE * rounds * sweeps.sum() / len(betas), 1, 100),
        burn_in=max(2, int(BURN_IN_SHARE * rounds)),
        draws=draws,
        thinning=thinning,
        batches=min(rounds, math.ceil(BATCHES / chains)),
        recorded=recorded,
    )


def _clip(value: float, low: float, high: float) -> int:
    return int(min(max(value, low), high))
