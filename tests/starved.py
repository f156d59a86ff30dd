"""Runs with next to no mixing, whose Ẑ·W[g] must still be unbiased."""

import numpy as np
from exact import arcs, line, quadrature

from gibbsbound.engine import annealing
from gibbsbound.streams import Purpose
from gibbsbound.studies.options import Options
from gibbsbound.studies.study import start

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
        return study, study.survey(0, beta)


def starved_runs(
    survey,
    particles,
    repeats=3000,
    log_z=lambda pool: pool.log_z,
    *,
    rows=None,
    single=False,
    retune=lambda tuning: tuning,
):
    """Return Ẑ·W[g] from runs of three stages, with one sweep in each."""
    betas, energy = survey.ladder(survey.betas[-1], 3), survey.energy
    totals = [energy.total(size) for size in ([None] * 4 if rows is None else rows)]
    plan = annealing.Plan(betas / totals, retune(survey.tuning(betas[1:])), 1, particles, rows)
    scratch, rng, values = energy.scratch(), np.random.default_rng(0), []
    for seed in range(repeats):
        runs = annealing.runs(plan, energy, seed, Purpose.CERTIFIED_RUN)
        for run in runs:
            while not run.finished:
                run.done = run.work(energy, run.units, scratch)
        pool = annealing.pool(runs).drawn(rng) if single else annealing.pool(runs)
        g = functions(survey.frame.coefficients(pool.positions, rng), pool.errors / totals[-1])
        values.append(np.exp(log_z(pool)) * pool.weights @ g)
    return values
