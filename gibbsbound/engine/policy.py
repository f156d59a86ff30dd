"""Every constant by which work is tuned and shared out. None of them can falsify a certificate.

*Work* is counted in cells read, of which one core reads several billion a second. Λ is the
thermodynamic length, and τ the number of sweeps in which a walker forgets its loss.
"""

from typing import NamedTuple


class Pace(NamedTuple):
    """The constants that depend on the kind of move."""

    memory: int  # τ
    visit: int  # sweeps on a rung, enough to pay for computing the scores afresh
    kept_visit: int  # the fewest sweeps on the rung whose draws `sample` keeps
    kept_share: float  # ...and its sweeps for each rung of the ladder
    most_thinning: int
    most_rounds: int  # times the usual, where an evidence is wanted to a fraction of a nat
    kept_draws: int  # for each rung and chain
    straight_steps: float  # times the pilot's, on the kept rung; or 0 to leave them alone
    hot_period: int = 1  # in `sample`, until its chains disagree: see `Ladder`


class Policy:
    """The constants. A checkpoint stores the decisions that follow, so any of them may change."""

    STEPS = Pace(10, 4, 4, 0.45, 8, 1, 500, 1.6, 5)
    TRAJECTORIES = Pace(2, 2, 2, 0.0, 1, 2, 800, 0.0, 25)  # a convex loss has only one mode
    NETWORK_STEPS = Pace(10, 2, 2, 0.2, 8, 1, 500, 1.0)
    NETWORK_TRAJECTORIES = Pace(2, 2, 2, 0.1, 4, 1, 800, 0.0)
    NETWORK_LEAPFROGS = 8.0  # times the fourth root of the number of weights
    NETWORK_TURNS = 6.0  # quarter turns of an axis: the posterior has long valleys across the axes

    # The pilot
    PILOT_WORK = 3e7  # in a sweep of all its walkers
    PILOT_WALKERS = 16, 64  # fewer misjudge the loss's spread, and more tune no better
    PILOT_SWEEPS = 4  # in each stage
    ROTATION_GAP = 3.0  # the factor in β between changes of basis
    OVERSHOOT = 2.0  # how far beyond the best β to look for a better one
    NOISE_UNDERSTATED = 3  # a pilot's stages are shorter than τ, so it sees a third of the variance
    ACCEPTANCE = 0.38  # log Z is most accurate for its work near this rate
    HAMILTONIAN_ACCEPTANCE = 0.75  # a refused trajectory wastes more than a refused step
    LONGEST_STEP = 1.5  # about the best for a coordinate that only the prior holds
    FEEDBACK = 2.5  # the change in a step's logarithm, for an acceptance rate that is off by 1

    # The sketch
    SKETCHES = True
    REFERENCE_WIDTH = 1.2  # in standard deviations, so that the reference covers the posterior
    QUANTILE_STEP = 0.7  # the longest, on a circle of length 2: from the middle into a tail
    STEP_IN_QUANTILES = 0.6  # for each standard deviation of a straight step
    # A row is near the boundary if its margin is within so many standard deviations of 0: the
    # first at β = 0, the second from β = m. About nine proposals in ten then pass.
    REACH = 2.8, 3.4
    MARGIN_MEMORY = 0.6  # the weight of earlier stages in a margin's variance, as walkers are few
    FEWEST_NEAR_ROWS = 512  # reading fewer saves little beside a step's fixed work
    NEAR_SHARE = 0.5  # of the rows, beyond which reading only the near ones does not pay
    CHECK_SHARE = 0.1  # of a full sweep: what checking the far rows adds to a sweep of the near
    QUICK_MIXING = 0.4  # the sluggishness of the prior, whose loss is forgotten in a sweep or two
    SLOWEST_MIXING = 16  # times that; a few walkers cannot measure more

    # Repeated rows
    MERGED_ROWS = 1000.0  # on fewer, a step's fixed work outweighs its rows
    DISTINCT_SHARE = 0.7  # a weighted row takes about 1.4 times the work of a plain one

    # Certified runs
    RUNS, MOST_RUNS = 4, 64  # independent ones, for threads and executors to share
    EFFORT_PER_RUNS = 8  # each such multiple of effort adds `RUNS` more
    PARTICLES = 256  # more do not steady the ensemble's predictions further
    FEWEST_PARTICLES = 16  # resampling fewer gains little
    CHEAP_SWEEP = 1e5  # with less work in a sweep, a run takes seconds however thorough it is
    CHEAP_RUN = 0.45 * 4e10  # the work of such a run
    AMPLE_SWEEPS = 0.6 * 2000  # times Λ², which leaves a standard error of about 0.05 nats
    UNSKETCHED_RUN, UNSKETCHED_SWEEPS = 4e10, 2000  # those two, where sweeps achieve less
    SHORTFALL_SHARE = 0.0015  # of |log Z|, which loosens the bound by about that share
    LEAST_SHORTFALL = 0.15  # nats; less is not worth a long run
    STAGE_SWEEPS = 1, 16  # more would resample too seldom
    LIFETIME = 30  # times Λ, in sweeps: a particle needs time to forget its ancestors
    COLD_CROWDING = 0.8  # the power that spaces the stages, since cold ones mix more slowly

    # Certified paths
    PATH_RUNS = 2  # times `RUNS`, since their scatter gives the standard errors
    PATH_EFFORT = 1.3  # a path goes on past the best β, and must not be the poorer there
    KEPT_SPACING = 0.5  # in thermodynamic length, between the stages whose particles are kept
    KEPT_PARTICLES = 48  # at each of those: a certificate then has some hundreds
    MOST_KEPT_STAGES = 200
    PATH_OVERSHOOT = 1.5  # how far past the best β a pilot on subsets goes
    EVEN_SHARE = 0.5  # on subsets, where the pilot's log Z is poor: see `Keeping`

    # Certified runs on subsets
    LARGE_CELLS = 1e6  # rows × coefficients, from which subsets are used
    ROWS_PER_BETA = 8  # a subset of this many rows for each unit of β adds a few % to the KL
    FEWEST_ROWS = 2048  # a smaller subset saves little beside a step's fixed work
    COARSE_WORK = 1e8  # in a sweep of all the walkers of a coarse pilot, which has 2 to 8
    ROWS_PER_PAIR = 100_000  # a long table earns it two more walkers for so many rows
    COARSE_SWEEPS, COARSE_ROTATION_GAP = 2, 10.0
    GROWTH = 1.35  # of β in one of its stages
    LARGE_MEMORY = 10  # τ
    LARGE_STAGE_SWEEPS = 2, 4  # more would add rows too seldom
    LONGEST_RUN, LONGEST_LIFE = 4e11, 4000  # the most work, and sweeps, for one particle

    # Chains
    RUNG_SPACING = 1.0  # in thermodynamic length, which accepts about half of the swaps
    ROUNDS_PER_RUNG = 100  # a walker then crosses the ladder some tens of times
    FEWEST_ROUNDS, USUAL_ROUNDS, MOST_ROUNDS = 400, 1000, 5000
    CHEAP_CHAINS = 2e9  # chains with less work than this get more rounds than usual
    HEAVY_CHAINS = 2.5e11  # and chains with more get fewer
    EVIDENCE_CHAINS = 2e10  # the most work that `Pace.most_rounds` may lead to
    VISIT_SHARES = 0.6, 1.5  # of a usual visit, at the hot end and the cold, without a sketch
    HOT_SHARE = 0.65  # with one: on a rung that mixes quickly
    DESCENT_SHARE, BURN_IN_SHARE = 0.05, 1 / 16  # of a chain: annealing down, and then settling
    KEPT_NUMBERS = 1.2e7  # in a sweep's draws, about 100 MB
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
