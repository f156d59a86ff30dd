import warnings

import numpy as np
import pytest
from broken import break_kernels
from exact import PLAIN, arcs, line, quadrature, z_score
from scipy import stats

import gibbsbound as gb

METHODS = ("metropolis", "tempering")


def chain_means(posterior):
    """Independent chains give honest standard errors, whatever the autocorrelation."""
    w = posterior.coefficients.values
    values = [posterior.empirical_risks.values, w[..., 1] > 0, (w**2).sum(axis=-1)]
    return np.mean(values, axis=2).T


def worst_miss(method):
    X, y = line(40)
    states, beta = arcs(X, y), 25.0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gb.ConvergenceWarning)
        # With one sweep a round, a wrong swap is not forgotten before the next draw.
        options = {"chains": 40, "draws": 1000, "effort": 0.1, "seed": 1}
        posterior = gb.sample(X, y, PLAIN, beta=beta, method=method, **options)
    truth = [states.risk(beta), states.mean(states.coefficients[:, 1] > 0, beta), 2]
    return z_score(chain_means(posterior), truth).max()


@pytest.mark.parametrize("method", METHODS)
def test_stationary_distribution(method):
    assert worst_miss(method) < 4


@pytest.mark.parametrize(
    ("method", "fault"),
    [*((method, "no accept step") for method in METHODS), ("tempering", "swaps always accepted")],
)
def test_broken_kernels_miss_it(method, fault, monkeypatch):
    break_kernels(monkeypatch, fault)
    assert worst_miss(method) > 4


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("beta", [0.0, 12.0])
def test_prior_with_mean_and_covariance(method, beta):
    X, y = line(30)
    mean, factor = np.array([0.3, 1.0]), np.array([[2.0, 0], [-1, 0.5]])
    model = gb.Linear(
        intercept=False, standardize=False, prior=gb.Gaussian(mean, factor @ factor.T)
    )
    posterior = gb.sample(X, y, model, beta=beta, method=method, chains=40, draws=200, seed=2)

    def truth(factor):
        states = quadrature(X, y, lambda z: mean + z @ factor.T)
        w = states.coefficients
        return states.mean(np.c_[states.risks, w[:, 1] > 0, (w**2).sum(axis=1)], beta)

    assert z_score(chain_means(posterior), truth(factor)).max() < 4
    assert z_score(chain_means(posterior), truth(factor.T)).max() > 4


def test_directions_that_no_row_sees_are_prior():
    X, y = line(12)
    wide = np.c_[X, np.zeros((12, 58))]
    posterior = gb.sample(wide, y, PLAIN, beta=20, chains=30, draws=50, seed=3)
    assert z_score(posterior.empirical_risks.mean("draw"), arcs(X, y).risk(20)) < 4
    unseen = posterior.coefficients.values[..., 2:].ravel()
    assert stats.kstest(unseen, "norm").pvalue > 1e-4 > stats.kstest(1.1 * unseen, "norm").pvalue


def test_risks_belong_to_the_coefficients_and_arviz_reads_them(wdbc):
    import arviz
    import matplotlib.pyplot as plt

    X, y = wdbc[0].iloc[:, :3], wdbc[1]
    posterior = gb.sample(X, y, beta=300, draws=200, seed=0)
    assert posterior.converged and posterior.round_trips > 0
    assert posterior.coefficients.dims == ("chain", "draw", "feature")
    assert list(posterior.coefficients.feature) == ["intercept", *X.columns]
    rest = np.delete(np.arange(len(X)), posterior.prior_indices)
    error = posterior.gibbs.error(X.iloc[rest], y.iloc[rest])
    assert error == pytest.approx(float(posterior.empirical_risks.mean()), abs=1e-5)
    assert posterior.gibbs.bound is None and posterior.vote.bound is None

    summary, ours = arviz.summary(posterior.to_arviz(), round_to=6), posterior.diagnostics()
    assert summary.loc["empirical_risk", "ess_bulk"] == pytest.approx(ours["ess"].iloc[0], rel=1e-3)
    assert len(summary) == len(ours) == 5
    arviz.plot_trace(posterior.to_arviz())
    plt.close("all")


def test_stuck_metropolis_is_flagged_where_tempering_mixes():
    # Three narrow modes of equal mass, a third of a turn apart.
    modes, sides = np.arange(3) * 2 * np.pi / 3, np.array([-1, 1]) * (np.pi / 2 - 0.03)
    angles = np.add.outer(modes, sides).ravel()
    y = np.array([1, -1] * 3)
    X = np.c_[np.cos(angles), np.sin(angles)] * y[:, None]
    # At full effort the chains would go on until they had crossed.
    with pytest.warns(gb.ConvergenceWarning, match="not mixed.*Try"):
        stuck = gb.sample(X, y, PLAIN, beta=300, method="metropolis", chains=8, effort=0.9, seed=0)
    mixed = gb.sample(X, y, PLAIN, beta=300, chains=8, seed=0)
    assert mixed.converged and not stuck.converged
    w = mixed.coefficients.values
    assert z_score((w[..., 0] > 0).mean(axis=1), 1 / 3) < 4


def test_a_constant_risk_gets_no_ess():
    X, y = line(20, noise=0)
    posterior = gb.sample(X, y, PLAIN, beta=1e6, seed=0)
    assert posterior.converged and float(posterior.empirical_risks.max()) == 0
    assert posterior.diagnostics()["ess"].isna().tolist() == [True, False, False]
