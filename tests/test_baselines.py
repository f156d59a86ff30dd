import numpy as np
import pytest
from exact import PLAIN, line, z_score
from scipy import optimize, stats
from sklearn.neighbors import KNeighborsClassifier

import gibbsbound as gb


def test_holdout_tests_on_rows_that_it_did_not_fit():
    X, y = line(400, noise=0.5)
    result = gb.baselines.holdout(X, y, KNeighborsClassifier(1), share=0.25, seed=0)
    errors = round(100 * result.empirical_risk)
    # One neighbour makes no error on the rows that it was fitted to.
    assert result.m == 100 and round(400 * result.error(X, y)) == errors > 30
    assert result.bound == pytest.approx(stats.beta.ppf(0.95, errors + 1, 100 - errors))


def test_gaussian_posterior_has_the_stated_risk_and_the_least_bound():
    X, y = line(200)
    result = gb.baselines.gaussian_posterior(X, y, PLAIN)
    draws = result.mean + np.random.default_rng(0).standard_normal((5000, 2))
    risks = (y * (draws @ X.T) <= 0).mean(axis=1)
    assert z_score(risks, result.empirical_risk) < 4 < z_score(risks, 1.05 * result.empirical_risk)
    assert result.error(X, y) == result.empirical_risk

    def bound(mean):
        risk = stats.norm.cdf(-y * (X @ mean) / np.linalg.norm(X, axis=1)).mean()
        return gb.bounds.maurer(risk, gb.bounds.kl_gaussian(mean), 200)

    assert result.bound == pytest.approx(bound(result.mean))
    assert result.bound <= optimize.minimize(bound, [1, 1], method="Nelder-Mead").fun + 1e-9
    assert gb.certify(X, y, PLAIN, seed=0).bound < result.bound
