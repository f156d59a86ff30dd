"""The sharp test of the certified path: the measure pooled over stages is unbiased at every β."""

from dataclasses import replace

import numpy as np
import pytest
from exact import PLAIN, arcs, line, z_score
from starved import BETA, X, functions, prepared, truth, y

import gibbsbound as gb
from gibbsbound.engine import annealing
from gibbsbound.streams import Purpose

BETAS = (1.0, 5.0, BETA)


def exact(rows):
    return np.concatenate([truth(arcs(*rows), beta)[:4] for beta in BETAS])


def integrals(log_masses, coefficients, risks):
    """Return μ(g·exp(−β·L_S)) for each β and g."""
    weights = np.exp(log_masses.ravel() - np.outer(BETAS, risks))
    return (weights @ functions(coefficients, risks.ravel())[:, :4]).ravel()


def pooled(rows, kept, repeats=3000, sizes=None, even_share=0.0, fault=lambda runs: None):
    survey = prepared(PLAIN, rows)[1]
    betas, energy, rng = survey.ladder(BETA, 3), survey.energy, np.random.default_rng(0)
    log_c = -np.interp(betas, survey.betas, survey.log_z)
    plan = annealing.Plan(
        betas / (len(rows[1]) if sizes is None else sizes), survey.tuning(betas[1:]), 1, (4,),
        sizes, annealing.Keeping(np.arange(4), betas, log_c, kept, even_share),
    )  # fmt: skip
    scratch, values = energy.scratch(), []
    for seed in range(repeats):
        [run] = runs = annealing.runs(plan, energy, seed, Purpose.CERTIFIED_PATH)
        while not run.finished:
            run.done = run.work(energy, run.units, scratch)
        fault(run)
        positions, totals = annealing.kept(runs)
        w = survey.frame.coefficients(positions.reshape(totals.size, -1), rng)
        risks = np.mean(w @ rows[0].T * rows[1] <= 0, axis=1)
        values.append(integrals(annealing.log_masses(runs, risks.reshape(totals.shape)), w, risks))
    return z_score(values, exact(rows)).max()


@pytest.mark.parametrize("kept", [4, 1], ids=["whole", "thinned"])
def test_the_pooled_measure_is_unbiased(kept):
    assert pooled((X, y), kept) < 4


def test_shares_from_the_runs_own_z_are_biased():
    def adapt(run):
        keeping = replace(run.plan.keeping, log_c=-run.kept["kept_log_z"])
        run.plan = replace(run.plan, keeping=keeping)

    assert pooled((X, y), 4, 8000, fault=adapt) > 4


def test_shares_that_sum_to_more_than_one_are_biased(monkeypatch):
    shares = annealing.Keeping.log_shares
    monkeypatch.setattr(annealing.Keeping, "log_shares", lambda *own: shares(*own) + np.log(1.18))
    assert pooled((X, y), 4) > 4


@pytest.mark.parametrize("even_share", [0.0, 0.5])
def test_a_growing_subset(even_share):
    rows = line(192)
    rows[1][:40] = 1
    assert pooled(rows, 2, sizes=np.array([64, 64, 128, 192]), even_share=even_share) < 4


def test_the_sweep_itself_with_its_pilot_and_a_mixture():
    stretched = gb.Linear(intercept=False, standardize=False, prior=gb.Gaussian(covariance=[9, 1]))
    model, values = gb.Mixture([PLAIN, stretched], [0.5, 0.25]), []
    for seed in range(200):
        path = gb.sweep(
            X, y, model, method="annealing", beta_max=BETA, effort=1e-3, seed=seed, n_jobs=1
        )
        values.append([np.exp(path.at(beta).log_z) for beta in BETAS])
    each = np.array([exact((X, y))[::4], exact((X * [3, 1], y))[::4]])
    assert z_score(values, [0.5, 0.25] @ each).max() < 4 < z_score(values, each.mean(0)).max()
