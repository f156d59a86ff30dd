"""The evidence under unknown noise and the other priors and losses, against quadrature."""

import math

import numpy as np
import pytest
from exact import PLAIN, arcs, horseshoe, line, sobol
from scipy import integrate, stats
from scipy.special import log_ndtr, logsumexp

import gibbsbound as gb

X, y = line(30)
rng = np.random.default_rng(1)
AMOUNTS, COUNTS = 0.9 * X[:, 0] + 0.4 * rng.normal(size=30), rng.poisson(np.exp(X @ [0.8, -0.3]))


def marginal(sigma):
    return stats.multivariate_normal(cov=X @ X.T + sigma**2 * np.eye(30)).logpdf(AMOUNTS)


@pytest.mark.parametrize(
    "prior", [stats.halfnorm(scale=2), stats.uniform(0.15, 0.1), stats.lognorm(0.2, scale=3)]
)
def test_unknown_gaussian_noise(prior, tmp_path):
    new = X[:9] + 0.5, 0.9 * X[:9, 0] + np.linspace(-1, 1, 9)
    made = gb.compare(X, AMOUNTS, PLAIN, loss=gb.Squared(), noise=prior, test=new, seed=0)
    made.save(tmp_path / "made.nc")
    made, sigmas = gb.load(tmp_path / "made.nc"), np.geomspace(0.15, min(8, prior.ppf(1)), 600)
    logs = np.array(list(map(marginal, sigmas))) + prior.logpdf(sigmas)
    density = np.exp(logs - logs.max())
    exact = math.log(total := integrate.trapezoid(density, sigmas)) + logs.max()
    assert made.converged and abs(made.log_evidence - exact) < min(0.05, 4 * made.log_evidence_se)
    mean, table = integrate.trapezoid(sigmas * density, sigmas) / total, made.noise_posterior()
    assert table["noise"] @ table["mass"] == pytest.approx(mean, rel=0.005)
    assert made.posterior().to_arviz().posterior["noise"].mean() == pytest.approx(mean, rel=0.01)
    each = []
    for sigma in sigmas:
        covariance = np.linalg.inv(np.eye(2) + X.T @ X / sigma**2)
        spread = np.sqrt(sigma**2 + np.einsum("ij,jk,ik->i", new[0], covariance, new[0]))
        each.append(stats.norm.pdf(new[1], new[0] @ covariance @ X.T @ AMOUNTS / sigma**2, spread))
    predictive = integrate.trapezoid(np.transpose(each) * density, sigmas) / total
    assert made.bayes.test_log_loss == pytest.approx(-np.log(predictive).mean(), rel=0.03)


@pytest.mark.filterwarnings("ignore:Column 'x1' gives away")
@pytest.mark.parametrize("flipped", [0.1, 0.0])
def test_an_unknown_rate_of_flipped_labels(flipped):
    rows = line(30, noise=flipped)
    states, rates = arcs(*rows), np.linspace(0, 0.5, 2001)
    errors = 30 * states.risks[:, None]
    exact = integrate.trapezoid(
        2 * states.masses @ (rates**errors * (1 - rates) ** (30 - errors)), rates
    )
    with pytest.warns(UserWarning, match="50% of its prior is cut off"):
        made = gb.compare(*rows, PLAIN, noise=stats.uniform(), seed=0)
    assert made.converged and abs(made.log_evidence - math.log(exact)) < 0.05


def test_bad_priors_on_the_noise():
    for loss, noise, cause in [
        (gb.Logistic(), stats.expon(), "no level of noise"),
        (gb.ZeroOne(), stats.uniform(1, 1), "no mass there"),
        (gb.ZeroOne(), stats.poisson(2), "continuous SciPy"),
    ]:
        with pytest.raises(ValueError, match=cause):
            gb.compare(X, y, loss=loss, noise=noise)


def gaussian(scores):
    return stats.norm.logpdf(AMOUNTS, scores, 0.5)


CASES = {
    "Student": (gb.Independent(stats.t(3)), gb.Squared(), AMOUNTS, gaussian,
                lambda: stats.t(3).ppf(stats.norm.cdf(sobol(2)))),
    "horseshoe": (gb.Horseshoe(0.5), gb.Squared(), AMOUNTS, gaussian, lambda: horseshoe(2, 0.5)),
    "Poisson": (gb.Gaussian(), gb.Poisson(), COUNTS,
                lambda s: stats.poisson.logpmf(COUNTS, np.exp(s)), lambda: sobol(2)),
    "probit": (gb.Gaussian(), gb.Probit(), y, lambda s: log_ndtr(y * s), lambda: sobol(2)),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_evidence_and_the_certificate(name, tmp_path):
    prior, loss, targets, log_likelihood, draws = CASES[name]
    model = gb.Linear(intercept=False, standardize=False, prior=prior)
    logs = log_likelihood(draws() @ X.T).sum(axis=1)
    noise = 0.5 if loss == gb.Squared() else None
    made = gb.compare(X, targets, model, loss=loss, noise=noise, seed=0)
    assert abs(made.log_evidence - logsumexp(logs) + math.log(len(logs))) < 0.05
    certificate = gb.certify(X, targets, gb.Linear(prior=prior), loss=loss, effort=0.1, seed=0)
    certificate.save(tmp_path / "made.nc")
    loaded = gb.load(tmp_path / "made.nc")
    assert loaded.verify(X, targets) and loaded.loss == loss
    assert np.array_equal(loaded.mean.predict(X), certificate.mean.predict(X))


@pytest.mark.parametrize("prior", [gb.Gaussian(), gb.Learned()], ids=repr)
def test_predictions_are_on_the_scale_of_the_response(prior):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, 2))
    rates, chances = np.exp(3 + 0.5 * points[:, 0]), stats.norm.cdf(points[:, 0])
    options = {"effort": 0.1, "beta": "bayes", "seed": 0}
    made = gb.certify(
        points, rng.poisson(rates), gb.Linear(prior=prior), loss=gb.Poisson((0, 200)), **options
    )
    assert made.mean.predict(points) == pytest.approx(rates, rel=0.05)
    labels = rng.random(3000) < chances
    made = gb.certify(points, labels, gb.Linear(prior=prior), loss=gb.Probit(), **options)
    assert made.mean.predict(points) == pytest.approx(chances, abs=0.06)
    with pytest.raises(ValueError, match="whole numbers"):
        gb.certify(points, rates, loss=gb.Poisson())


def test_the_learning_coefficient_counts_the_parameters_that_matter():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1500, 6))
    amounts, options = points @ rng.normal(size=6) + rng.normal(size=1500), {"seed": 0, "noise": 1}
    regular, doubled = (
        gb.compare(own, amounts, PLAIN, loss=gb.Squared(), **options)
        for own in (points, np.c_[points, points[:, :2]])
    )
    for made in (regular, doubled):
        assert made.learning_coefficient == pytest.approx(3, rel=0.1)
    # At WBIC's β the posterior is normal, so the mean and the variance of its loss are known.
    share = 1 / math.log(1500)
    covariance = np.linalg.inv(np.eye(6) + share * points.T @ points)
    residuals = amounts - points @ covariance @ (share * points.T @ amounts)
    spread, slopes = covariance @ points.T @ points, points.T @ residuals
    wbic = (residuals @ residuals + np.trace(spread)) / 2 + 750 * math.log(2 * math.pi)
    heat = share**2 * (np.trace(spread @ spread) / 2 + slopes @ covariance @ slopes)
    assert abs(regular.wbic - wbic) < 4 * regular.wbic_se < 1
    assert abs(regular.learning_coefficient - heat) < 4 * regular.learning_coefficient_se < 0.3


def test_the_horseshoe_finds_three_features_of_a_hundred():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(80, 100))
    amounts = points[:, [3, 40, 77]] @ [2, -1.5, 1] + 0.5 * rng.normal(size=80)
    model = gb.Linear(intercept=False, standardize=False, prior=gb.Horseshoe())
    posterior = gb.sample(points, amounts, model, loss=gb.Squared(), beta=160, seed=0)
    low, high = posterior.coefficients.quantile([0.025, 0.975], ("chain", "draw"))
    assert posterior.converged and np.flatnonzero(low * high > 0).tolist() == [3, 40, 77]
