import dataclasses
import math

import numpy as np
import pandas as pd
import pytest
from exact import PLAIN, line, line_risk
from printed import words
from scipy import stats
from starved import prepared

import gibbsbound as gb
from gibbsbound.bounds.particles import Run
from gibbsbound.engine import annealing, plans
from gibbsbound.streams import Purpose, stream

PRIORS = [gb.Gaussian(), gb.Sparse(), gb.Learned()]


@pytest.fixture(scope="module")
def certificate(wdbc):
    return gb.certify(*wdbc, seed=0)


def test_wdbc(certificate, wdbc):
    path = gb.sweep(*wdbc, seed=0)
    assert np.array_equal(path.prior_indices, certificate.prior_indices)
    assert certificate.bound <= 0.10
    assert abs(certificate.bound - path.best.bound_estimate) <= 0.005
    assert certificate.m + certificate.prior_rows == 569


def test_the_three_bounds_recomputed_by_hand():
    X, y = line(200, 3)
    model = gb.Mixture([PLAIN], [0.125])
    made = gb.certify(X, y, model, delta=0.1, particles=30, seed=0)
    risks = (y[:, None] * (X @ made.particles.T) <= 0).mean(axis=0)
    log_masses = made.log_z + np.log(made.weights) + made.beta * risks
    kl = made.weights @ (np.log(made.weights) - log_masses)
    assert len(risks) == 30 and made.kl == pytest.approx(kl)
    assert made.bound == pytest.approx(gb.bounds.maurer(made.weights @ risks, kl, 200, 0.1))
    assert made.gibbs.error(X, y) == pytest.approx(made.empirical_risk)
    assert made.vote.bound == 2 * made.gibbs.bound == 2 * made.bound
    singles = [
        gb.bounds.maurer(r, -mass, 200, 0.1) for r, mass in zip(risks, log_masses, strict=True)
    ]
    assert made.single.bound == pytest.approx(min(singles))
    assert made.single.error(X, y) == risks[np.argmin(singles)]
    votes = np.sign(X @ made.particles.T) @ made.weights
    assert np.array_equal(made.vote.predict(X), np.sign(votes))


def test_only_equal_coefficients_merge():
    def single(particles):
        risks, weights = np.zeros(2), np.full(2, 0.5)
        return Run(particles, weights, risks, 1.0, -3.0).description_lengths()[0]

    assert single(np.array([[1.0, 2], [1, 2]])) == pytest.approx(3)
    assert single(np.array([[1.0, 2], [2, 4]])) == pytest.approx(3 + math.log(2))


def test_a_plan_cannot_change_and_an_unfinished_run_certifies_nothing():
    scouted = prepared(PLAIN, beta=10.0)[1]
    plan = plans.for_certificate(scouted.survey, scouted.target, 10.0, 1.0)
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.sweeps = 1
    for array in (plan.betas, plan.rows, plan.keeping.log_c, *plan.proposals):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(RuntimeError, match="unfinished"):
        annealing.Pool.of(annealing.runs(plan, scouted.target, 0, Purpose.CERTIFIED_RUN))


def test_streams_are_disjoint():
    keys = [(purpose, *tail) for purpose in Purpose for tail in ((), (0,), (1,), (0, 0), (0, 1))]
    assert len({stream(0, *key).random() for key in keys}) == len(keys)


@pytest.mark.filterwarnings("ignore:.*gives away")
@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_known_risk_is_covered_by_a_starved_run(prior):
    model, violations, naive = gb.Linear(intercept=False, standardize=False, prior=prior), 0, 0
    for seed in range(100):
        made = gb.certify(*line(50, 5, seed=seed), model, effort=1e-3, seed=seed)
        risk = made.weights @ line_risk(made.particles, 0.1)
        violations, naive = violations + (risk > made.bound), naive + (risk > made.empirical_risk)
    assert violations <= stats.binom.isf(1e-4, 100, 0.05) < naive


def test_random_labels_certify_nothing():
    made = gb.certify(*line(200, 40, noise=0.5), seed=0)
    assert made.bound > 0.5 and made.single.bound > 0.5
    assert "no better than" in words(made)


def test_it_speaks_plainly(certificate, wdbc):
    text = words(certificate)
    for phrase in ("95% confidence", "521 rows", "independent", "commoner class", "gibbs", "vote"):
        assert phrase in text and phrase in certificate._repr_html_()
    assert 0 <= float(text.split(" gibbs ")[1].split()[0]) - certificate.bound < 1e-4
    assert "no better" not in text and "more effort" not in text
    assert "more effort" in words(gb.certify(*wdbc, effort=1e-3, seed=0))


@pytest.mark.parametrize(
    "model", [gb.Linear(), gb.Polynomial(3), gb.Polynomial(2, intercept=False)]
)
def test_single_is_in_original_units(model, moons):
    X = moons[0] * [1000, 0.01] + [5000, -3]
    single = gb.certify(X, moons[1], model, effort=0.05, seed=0).single
    terms = single.coefficients.rename({"intercept": "1"})
    scores = sum(value * X.eval(name.replace("^", "**")) for name, value in terms.items())
    assert np.array_equal(np.where(scores > 0, "upper", "lower"), single.predict(X))


def test_gibbs_draws_afresh_for_each_row(certificate, wdbc):
    shares = certificate.vote.shares(wdbc[0])
    row = np.abs(shares - 0.5).argmin()
    copies = wdbc[0].iloc[[row] * 4000]
    drawn = certificate.gibbs.predict(copies, seed=0)
    assert abs(np.mean(drawn == "malignant") - shares[row]) < 4 * 0.5 / 4000**0.5 < shares[row]
    assert np.array_equal(drawn, certificate.gibbs.predict(copies, seed=0))


def test_verify(certificate, wdbc):
    X, y = wdbc
    report = certificate.verify(X[X.columns[::-1]], y)
    assert report and report.bound == certificate.bound and "cannot check" in str(report)
    assert not certificate.verify(X, y[::-1].to_numpy())
    for forged in (
        {"log_z": certificate.log_z + 1},
        {"delta": 0.01},
        {"seed": 1},
        {"particles": -certificate.particles},
        {"guarantees": dataclasses.replace(certificate.guarantees, single=0.01)},
    ):
        assert not dataclasses.replace(certificate, **forged).verify(X, y)
    with pytest.raises(ValueError, match="569 rows"):
        certificate.verify(X[:100], y[:100])


def test_a_mixture_picks_a_fitting_degree(moons):
    model = gb.Mixture([gb.Polynomial(degree) for degree in range(1, 6)])
    assert gb.certify(*moons, model, effort=0.2, seed=0).degree >= 3
    assert gb.certify(*line(1000), model, effort=0.2, seed=0).degree == 1


def test_sparse_wins_where_few_features_matter():
    X = pd.DataFrame(line(300, 200)[0])
    y = X[0] + X[1] - X[2] > 0
    sparse, dense = (
        gb.certify(X, y, gb.Linear(prior=p), effort=0.3, seed=0) for p in PRIORS[1::-1]
    )
    assert sparse.bound <= 0.7 * dense.bound
    assert set(sparse.single.coefficients.abs().nlargest(3).index) == {"x1", "x2", "x3"}


def test_learned_uses_catoni_and_picks_its_degree_for_free(moons):
    def mixture(prior):
        return gb.Mixture([gb.Polynomial(degree, prior=prior) for degree in (1, 2, 3)])

    made = gb.certify(*moons, mixture(gb.Learned()), seed=0)
    assert made.degree == 3 and "Catoni" in words(made) and made.verify(*moons)
    assert made.bound == gb.bounds.catoni(made.empirical_risk, made.kl, made.m, c=made.c)
    assert made.bound < gb.certify(*moons, mixture(gb.Gaussian()), seed=0).bound


@pytest.mark.parametrize("used", [20, 300])
def test_a_wide_table_costs_what_its_rows_can_see(used):
    X, y = line(60, used)
    wide = np.zeros((60, 900))
    wide[:, ::3][:, :used] = X
    assert prepared(PLAIN, (wide, y))[1].target.size == min(used, 60)
    made = gb.certify(wide, y, PLAIN, effort=0.05, seed=0)
    assert np.array_equal(made.sampler_risks, made.risks)
    assert stats.kstest(made.particles[:, 1::3].ravel(), "norm").pvalue > 1e-4


QUICK = {"effort": 0.02, "seed": 0}


def test_verify_compares_the_samplers_risks(wdbc):
    made = gb.certify(*wdbc, **QUICK)
    report = dataclasses.replace(made, sampler_risks=made.sampler_risks + 0.02).verify(*wdbc)
    assert made.verify(*wdbc) and not report.checks["the sampler counted the same risks"]
