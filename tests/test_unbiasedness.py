"""The sharp test of the certificate: Ẑ·W[g] is unbiased for Z·E g, however starved the run."""

import numpy as np
import pytest
from broken import break_kernels
from exact import PLAIN, arcs, line, quadrature, z_score
from scipy.stats import norm

import gibbsbound as gb
from gibbsbound.samplers import annealing
from gibbsbound.samplers.space import aligned
from gibbsbound.streams import Purpose
from gibbsbound.studies.study import Options, start

X, y = line(30)
BETA = 12.0


def functions(coefficients, risks):
    """Bounded functions g: 1, two of the risk, and one that the risk does not determine."""
    return np.c_[np.ones(len(risks)), risks, risks < 0.2, coefficients[:, 1] > 0]


def truth(states):
    means = states.mean(functions(states.coefficients, states.risks), BETA)
    return np.exp(states.log_z(BETA)) * means


def prepared(model, rows=(X, y), prior_rows="auto"):
    with start(*rows, model, Options(0, 1.0, prior_rows, 1, None, False), 0, study="") as study:
        return study, study.survey(0, BETA)


def starved_runs(survey, particles, repeats=3000, log_z=lambda pool: pool.log_z):
    """Return Ẑ·W[g] from runs of three stages, with one sweep in each."""
    betas = survey.ladder(BETA, 3)
    plan = annealing.Plan(betas / survey.m, survey.steps_at(betas[1:]), 1, particles)
    margins, rng, values = aligned(len(survey.target.offsets)), np.random.default_rng(0), []
    for seed in range(repeats):
        runs = annealing.runs(plan, seed, Purpose.CERTIFIED_RUN)
        for run in runs:
            while not run.finished:
                run.done = run.work(survey.target, run.units, margins)
        pool = annealing.pool(runs)
        g = functions(survey.frame.coefficients(pool.positions, rng), pool.errors / survey.m)
        values.append(np.exp(log_z(pool)) * pool.weights @ g)
    return values


@pytest.fixture(scope="module")
def survey():
    return prepared(PLAIN)[1]


@pytest.mark.parametrize("particles", [(4,), (16,), (4, 4, 5)])
def test_starved_runs_are_unbiased(survey, particles):
    assert z_score(starved_runs(survey, particles), truth(arcs(X, y))).max() < 4


@pytest.mark.parametrize("fault", ["no accept step", "weighting after the move"])
def test_broken_kernels_are_biased(survey, fault, monkeypatch):
    break_kernels(monkeypatch, fault)
    assert z_score(starved_runs(survey, (4,)), truth(arcs(X, y))).max() > 4


def test_averaging_log_z_is_biased(survey):
    values = starved_runs(survey, (4, 4, 5), log_z=lambda pool: pool.run_log_z.mean())
    assert z_score(values, truth(arcs(X, y))).max() > 4


def other_prior(name):
    """Return a survey under a prior, and that prior's states by independent quadrature."""
    if name == "learned":
        rows = line(50)
        model = gb.Linear(intercept=False, standardize=False, prior=gb.Learned())
        study, survey = prepared(model, rows, 20)
        prior, kept = study.candidates[0].prior, study.problem.bound_indices
        return survey, quadrature(
            *(a[kept] for a in rows), lambda z: prior.mean + z @ prior.factor.T
        )
    if name == "sparse":
        prior, threshold = gb.Sparse(active=1), norm.isf(0.25)
        states = quadrature(X, y, lambda z: np.sign(z) * np.maximum(np.abs(z) - threshold, 0))
    else:
        prior = gb.Gaussian([0.5, -0.5], [4.0, 1.0])
        states = quadrature(X, y, lambda z: z * [2, 1] + [0.5, -0.5])
    return prepared(gb.Linear(intercept=False, standardize=False, prior=prior))[1], states


@pytest.mark.parametrize("name", ["shifted", "sparse", "learned"])
def test_other_priors(name, monkeypatch):
    survey, states = other_prior(name)
    assert z_score(starved_runs(survey, (4, 4)), truth(states)).max() < 4
    break_kernels(monkeypatch, "no accept step")
    assert z_score(starved_runs(survey, (4, 4), 1000), truth(states)).max() > 4


def test_certify_itself_with_its_pilot_and_a_choice_of_class():
    stretched = gb.Linear(intercept=False, standardize=False, prior=gb.Gaussian(covariance=[9, 1]))
    model = gb.Mixture([PLAIN, stretched], [0.5, 0.25])
    truths = {repr(PLAIN): truth(arcs(X, y)), repr(stretched): truth(arcs(X * [3, 1], y))}
    weights = dict(zip(truths, model.weights, strict=True))
    paid, unpaid, chosen = [], [], set()
    for seed in range(1500):
        made = gb.certify(X, y, model, beta=BETA, particles=8, effort=1e-3, seed=seed, n_jobs=1)
        values = np.exp(made.log_z) * made.weights @ functions(made.particles, made.risks)
        unpaid.append(values / truths[made.chosen])
        paid.append(unpaid[-1] / weights[made.chosen])
        chosen.add(made.chosen)
    assert len(chosen) == 2
    assert z_score(paid, 1).max() < 4 < z_score(unpaid, 1).max()
