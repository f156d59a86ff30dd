import math

import numpy as np
import pytest
from exact import PLAIN, arcs, line, line_risk, z_score

import gibbsbound as gb


def test_evidence_is_the_exact_marginal_likelihood():
    X, y = line(80)
    states, result = arcs(X, y), gb.compare(X, y, PLAIN, noise=0.05, seed=0)
    assert result.bayes.beta == pytest.approx(80 * math.log(19))
    errors = 80 * states.risks
    for row in result.evidence([0.05, 0.1, 0.3]).itertuples():
        exact = math.log(states.masses @ (row.noise**errors * (1 - row.noise) ** (80 - errors)))
        assert abs(row.log_evidence - exact) < 4 * row.log_evidence_se < 0.2
    with pytest.raises(ValueError, match="not sampled"):
        result.evidence([1e-4])


def test_it_finds_the_noise_rate():
    X, y = line(2000, 3)
    result = gb.compare(X, y, test=line(2000, 3, seed=1), seed=0)
    assert result.converged and result.noise == result.best_noise
    assert abs(result.best_noise - np.mean(y != np.sign(X[:, 0]))) < 0.02
    assert result.pac_bayes.bound_estimate < result.bayes.bound_estimate
    assert (result.table()["test_error"] < result.table()["bound_estimate"]).all()


@pytest.mark.filterwarnings("ignore::gibbsbound.ConvergenceWarning")
def test_the_forecast_is_right_only_when_the_noise_rate_is():
    def gaps(assumed):
        for seed in range(40):
            rows = line(40, noise=0.2, seed=seed)
            result = gb.compare(*rows, PLAIN, noise=assumed, effort=0.1, seed=seed)
            risk = line_risk(result.path.posterior(result.bayes.beta).coefficient_draws, 0.2).mean()
            assert risk < result.bayes.bound_estimate
            yield risk - result.forecast

    assert z_score(list(gaps(0.2)), 0) < 4 < z_score(list(gaps(0.05)), 0)


def test_a_rate_that_is_too_cold_is_flagged():
    with pytest.warns(gb.ConvergenceWarning, match="too cold"):
        result = gb.compare(*line(300, 15, noise=0.25), noise=1e-6, effort=0.1, seed=0)
    assert not result.bayes.reliable and not result.converged and "too cold" in str(result)
    assert result.evidence([1e-6, 0.48])["reliable"].tolist() == [False, True]


@pytest.mark.parametrize("noise", [0, 0.5, -0.1])
def test_bad_noise(noise):
    with pytest.raises(ValueError, match=r"between 0 and 0\.5"):
        gb.compare(*line(20), noise=noise)
