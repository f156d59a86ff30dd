"""The sharp test of the certified path: the measure pooled over stages is unbiased at every β."""

from dataclasses import replace

import numpy as np
import pytest
from exact import PLAIN, arcs, line, z_score
from starved import BETA, X, functions, pool_of, prepared, starved_plan, truth, y

import gibbsbound as gb
from gibbsbound.engine import annealing

BETAS = (1.0, 5.0, BETA)


def exact(rows):
    return np.concatenate([truth(arcs(*rows), beta)[:4] for beta in BETAS])


def integrals(log_masses, coefficients, risks):
    """Return μ(g·exp(−β·L_S)) for each β and g."""
    weights = np.exp(log_masses.ravel() - np.outer(BETAS, risks))
    return (weights @ functions(coefficients, risks.ravel())[:, :4]).ravel()


def pooled(rows, kept, repeats=3000, sizes=None, even_share=0.0, fault=lambda keeping, _: keeping):
    scouted, rng, values = prepared(PLAIN, rows)[1], np.random.default_rng(0), []
    plan = starved_plan(scouted, (4,), sizes)
    log_c = -np.interp(plan.betas, scouted.survey.betas, scouted.survey.log_z)
    plan = replace(
        plan, keeping=annealing.Keeping(np.arange(4), plan.betas, log_c, kept, even_share)
    )
    for seed in range(repeats):
        pool = pool_of(plan, scouted.target, seed)
        w = scouted.frame.coefficients(pool.particles, rng)
        risks = np.mean(w @ rows[0].T * rows[1] <= 0, axis=1)
        log_masses = fault(plan.keeping, pool).log_masses(pool, risks.reshape(kept, 4))
        values.append(integrals(log_masses, w, risks))
    return z_score(values, exact(rows)).max()


@pytest.mark.parametrize("kept", [4, 1], ids=["whole", "thinned"])
def test_the_pooled_measure_is_unbiased(kept):
    assert pooled((X, y), kept) < 4


def test_shares_from_the_runs_own_z_are_biased():
    def adapt(keeping, pool):
        return replace(keeping, log_c=-pool.log_weights[:4])

    assert pooled((X, y), 4, 8000, fault=adapt) > 4


def test_shares_that_sum_to_more_than_one_are_biased(monkeypatch):
    shares = annealing.Keeping.log_shares
    monkeypatch.setattr(annealing.Keeping, "log_shares", lambda *own: shares(*own) + np.log(1.18))
    assert pooled((X, y), 4, 1500) > 4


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
