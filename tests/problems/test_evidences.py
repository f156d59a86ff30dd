"""The evidence and the draws of problems whose answers are known."""

import numba
import numpy as np
import pytest
from posed import DATA, exact_log_z, exact_posterior, gaussian_gradient, regression
from scipy import integrate, special, stats

import gibbsbound as gb
from benchmarks.landscapes import LANDSCAPES, eggbox
from gibbsbound.engine import covers

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def agrees(value, error, exact, most=0.1):
    return abs(value - exact) <= 4 * error <= 4 * most


def has_evidence(problem, exact, **options):
    compared = gb.compare(problem, seed=0, **options)
    return compared.converged and agrees(compared.log_evidence, compared.log_evidence_se, exact)


def shares_agree(modes, exact):
    """Compare the shares of (chain, draw) labels with the truth, by the scatter of 16 batches."""
    batches = (modes.reshape(16, -1, 1) == np.arange(len(exact))).mean(axis=1)
    errors = np.maximum(batches.std(axis=0, ddof=1) / 4, np.sqrt(exact * (1 - exact) / modes.size))
    return bool(np.all(np.abs(batches.mean(axis=0) - exact) < 4.5 * errors) and errors.max() < 0.03)


@pytest.mark.parametrize("name", ["eggbox", "shells, d = 10", "Rosenbrock"])
def test_the_tests_of_nested_samplers(name):
    landscape = LANDSCAPES[name]
    assert has_evidence(landscape.problem(vectorized=True), landscape.log_evidence())


def test_the_quadrature_repeats_the_published_values():
    values = [landscape.log_evidence() for landscape in LANDSCAPES.values()]
    assert values == pytest.approx([235.856, -1.746, -5.674, -14.590, -43.108], abs=6e-4)


@pytest.mark.parametrize("fault", [None, "leaps that ignore the cover's density"])
def test_each_of_the_eggboxs_modes_has_its_share(fault, monkeypatch):
    def cell(w):
        return np.rint(w / (2 * np.pi)).astype(int) @ [6, 1]

    grid = (np.arange(800) + 0.5) * np.pi / 80
    points = np.stack(np.meshgrid(grid, grid), -1).reshape(-1, 2)
    exact = np.bincount(cell(points), special.softmax(-eggbox(points)), 36)
    if fault:
        monkeypatch.setattr(covers.Cover, "log_weights", lambda _, z, totals, beta: -(z * z).sum(1))
    draws = gb.sample(LANDSCAPES["eggbox"].problem(vectorized=True), beta=1, seed=0, effort=0.9)
    assert np.sum(exact > 0.01) == 18
    assert shares_agree(cell(draws.coefficient_draws), exact + 1e-9) == (fault is None)


def test_a_mode_that_is_far_out_in_the_prior():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 60)
    data = x, np.sin(6 * x) + 0.5 * rng.normal(size=60)

    def loss(w, data):
        return 2 * (data[1] - w[..., :1] * np.sin(w[..., 1:] * data[0])) ** 2

    grid = np.stack(np.meshgrid(np.arange(-2, 2, 0.02), np.arange(-8, 8, 0.01)), -1).reshape(-1, 2)
    logs = stats.norm.logpdf(grid).sum(axis=1) - loss(grid, data).sum(axis=1)
    exact = special.logsumexp(logs) + np.log(0.02 * 0.01)
    assert has_evidence(gb.Problem(loss, {"w": stats.norm([0, 0])}, data), exact)


def test_a_posterior_fifteen_widths_from_its_prior():
    problem = gb.Problem(lambda w: (w[0] - 15) ** 2 / 0.02, {"far": stats.norm()})
    assert has_evidence(problem, -225 / 2 / 1.01 - np.log(101) / 2)


def schools_integral(power):
    def integrand(tau):
        marginal = stats.multivariate_normal(np.zeros(8), np.diag(ERRORS**2 + tau**2) + 25)
        return 1e13 * np.log(tau) ** power * stats.halfcauchy.pdf(tau, 0, 5) * marginal.pdf(EFFECTS)

    return integrate.quad(integrand, 0, 300, points=[0.1, 10])[0] / 1e13


@pytest.mark.parametrize("as_cube", [False, True])
def test_eight_schools(as_cube):
    def loss(w, data):
        theta = w[:, 2:] if as_cube else w[:, :1] + w[:, 1:2] * w[:, 2:]
        return ((data[0] - theta) / data[1]) ** 2 / 2 + np.log(data[1] * np.sqrt(2 * np.pi))

    def hierarchy(u):
        mu, tau = 5 * special.ndtri(u[..., :1]), 5 * np.tan(np.pi / 2 * u[..., 1:2])
        return np.concatenate([mu, tau, mu + tau * special.ndtri(u[..., 2:])], axis=-1)

    prior = {
        "mu": stats.norm(0, 5),
        "tau": stats.halfcauchy(0, 5),
        "theta": stats.norm(np.zeros(8)),
    }
    prior = gb.UnitCube(hierarchy, 10, {"mu": (), "tau": (), "theta": 8}) if as_cube else prior
    compared = gb.compare(gb.Problem(loss, prior, (EFFECTS, ERRORS), vectorized=True), seed=0)
    assert agrees(compared.log_evidence, compared.log_evidence_se, np.log(schools_integral(0)))
    draws = compared.posterior().to_arviz().posterior
    assert draws["theta"].shape[2:] == (8,) and draws["tau"].ndim == 2
    means = np.log(draws["tau"].values).reshape(16, -1).mean(axis=1)
    assert agrees(means.mean(), means.std(ddof=1) / 4, schools_integral(1) / schools_integral(0))


@pytest.mark.parametrize("method", ["tempering", "annealing"])
@pytest.mark.parametrize("gradient", [None, gaussian_gradient])
def test_the_whole_curve_of_a_regression(method, gradient):
    """One run's error is itself from only 16 batches, so three runs are pooled."""
    problem = regression(gradient=gradient)
    paths = [gb.sweep(problem, method=method, seed=seed, effort=0.5) for seed in range(3)]
    assert all(path.beta_max == 120 and path.converged for path in paths)
    for beta in (0.5, 7.0, 60.0, 120.0):
        points, (mean, covariance) = [p.at(beta) for p in paths], exact_posterior(*DATA, beta / 60)
        kl = (np.trace(covariance) + mean @ mean) / 8 - 1 - np.linalg.slogdet(covariance / 4)[1] / 2
        for name, exact in (("log_z", exact_log_z(*DATA, beta / 60)), ("kl", kl)):
            values, errors = ([getattr(p, name + end) for p in points] for end in ("", "_se"))
            assert agrees(np.mean(values), np.linalg.norm(errors) / 3, exact)


@pytest.mark.parametrize("method", ["tempering", "annealing"])
def test_a_constraint_costs_the_mass_that_it_bars(method):
    def loss(w):
        return np.where(np.all(np.diff(w) > 0, axis=1), np.square(w).sum(axis=1) / 2, np.inf)

    problem = gb.Problem(loss, {"w": stats.norm(np.zeros(5))}, vectorized=True)
    path = gb.sweep(problem, method=method, beta_max=9, seed=0, effort=0.5)
    for point in map(path.at, (0.0, 1.0, 9.0)):
        assert agrees(point.log_z, point.log_z_se, -np.log(120) - 2.5 * np.log1p(point.beta))
    assert np.all(np.diff(path.posterior(0).coefficient_draws) > 0)


def test_switched_labels_neither_lose_evidence_nor_raise_an_alarm():
    """Sixteen lanes cannot cover 120 mirror images, which only the ladder then weighs."""
    centres = np.arange(5.0) - 2

    @numba.njit
    def loss(w, centres):
        return 50 * (np.sort(w) - centres) ** 2

    exact = np.log(120) + np.sum(
        stats.norm.logpdf(centres, 0, np.sqrt(4.01)) + np.log(0.02 * np.pi) / 2
    )
    problem = gb.Problem(lambda w, c: loss(w, c), {"w": stats.norm(np.zeros(5), 2)}, centres)
    assert has_evidence(problem, exact)


def test_logistic_regression_agrees_with_the_built_in_model():
    X, y = np.c_[np.ones(60), DATA[0]], np.where(DATA[1] > 0, 1, -1)
    problem = gb.Problem(
        lambda w, data: np.logaddexp(0, -data[1] * (w @ data[0].T)), {"w": stats.norm(np.zeros(3))},
        (X, y), vectorized=True,
    )  # fmt: skip
    model = gb.Linear(intercept=False, standardize=False)
    ours, built_in = (
        gb.compare(problem, seed=0),
        gb.compare(X, y, model, loss=gb.Logistic(), seed=0),
    )
    for owner, name in [
        (lambda c: c, n) for n in ("log_evidence", "wbic", "learning_coefficient")
    ] + [(lambda c: c.bayes, n) for n in ("kl", "empirical_risk")]:
        values, errors = (
            [getattr(owner(c), name + end) for c in (ours, built_in)] for end in ("", "_se")
        )
        assert agrees(values[0], np.hypot(*errors), values[1]), name
