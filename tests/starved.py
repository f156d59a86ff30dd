"""Runs with next to no mixing, whose Ẑ·W[g] must still be unbiased."""

import numpy as np
from exact import arcs, line, quadrature, z_score

from gibbsbound.arrays import normalized
from gibbsbound.engine import annealing
from gibbsbound.streams import Purpose
from gibbsbound.studies.options import Options
from gibbsbound.studies.starting import start

X, y = line(30)
BETA = 12.0


def functions(coefficients, risks):
    """Bounded functions g: 1, two of the risk, and two that the risk does not determine."""
    flat = coefficients.reshape(len(risks), -1)
    return np.c_[
        np.ones(len(risks)), np.tanh(risks), risks < 0.41, flat[:, 1] > 0, flat[:, 0] > 0.8
    ]


def truth(states, beta=BETA):
    means = states.mean(functions(states.coefficients, states.risks), beta)
    return np.exp(states.log_z(beta)) * means


def circle(X, y):
    """From the exact arcs, but for the last function, which depends on the length."""
    return np.append(truth(arcs(X, y))[:-1], truth(quadrature(X, y))[-1])


def prepared(model, rows=(X, y), prior_rows="auto", beta=BETA, **options):
    options = Options(0, 1.0, prior_rows, 1, None, False, **options)
    with start(*rows, model, options, 0, study="") as study:
        return study, study.explore(0, beta)


def starved_plan(scouted, particles, rows=None, retune=lambda proposals: proposals, **starts):
    """Return a plan of three stages, with one sweep in each."""
    betas = scouted.survey.ladder(scouted.beta, 3)
    rows = np.full(4, scouted.target.rows) if rows is None else rows
    proposals = retune(scouted.survey.proposals(betas[1:]))
    keeping = annealing.Keeping.last(betas)
    return annealing.Plan(betas, rows, proposals, 1, particles, keeping, **starts)


def pool_of(plan, target, seed):
    runs = annealing.runs(plan, target, seed, Purpose.CERTIFIED_RUN)
    for run in runs:
        while not run.finished:
            run.advance(target)
    return annealing.Pool.of(runs)


def starved_runs(
    scouted, particles, repeats=None, log_z=lambda pool: pool.log_z, *, single=False, **options
):
    """Return Ẑ·W[g] from each of some starved runs, by default of 12,000 particles in all."""
    repeats = repeats or 12_000 // particles[0]
    plan, rng = starved_plan(scouted, particles, **options), np.random.default_rng(0)
    pools = [pool_of(plan, scouted.target, seed) for seed in range(repeats)]
    pools = [pool.drawn(rng) for pool in pools] if single else pools
    positions, risks = (
        np.concatenate([getattr(p, name) for p in pools]) for name in ("particles", "risks")
    )
    g = functions(scouted.frame.coefficients(positions, rng), risks).reshape(repeats, -1, 5)
    weights = normalized(np.array([pool.log_weights for pool in pools]))
    return np.exp(list(map(log_z, pools)))[:, None] * np.einsum("rp,rpg->rg", weights, g)


def is_biased(exact, scouted, particles, repeats=None, **options):
    """Whether starved runs miss the truth. Most faults show in an eighth of them."""
    repeats = repeats or 12_000 // particles[0]
    tries = (starved_runs(scouted, particles, n, **options) for n in (repeats // 8, repeats))
    with np.errstate(over="ignore", invalid="ignore"):  # a broken run's Ẑ can be any size
        return any(not z_score(values, exact).max() <= 4 for values in tries)
