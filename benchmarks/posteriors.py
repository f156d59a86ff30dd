"""Effective draws a second on four posteriors that are not Gaussian and linear, beside NUTS.

Run as `python -m benchmarks.posteriors [NAME ...]`. Needs the `bench` extra.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np
from scipy import stats

import gibbsbound as gb
from benchmarks import peers
from benchmarks.common import markdown, publish
from benchmarks.efficiency import measure, one_core, rounded
from gibbsbound.sweeps.diagnostics import statistics

SEEDS = 5


class Posterior(NamedTuple):
    """One posterior, as we take it and as a log density of `size` numbers for each peer."""

    sample: Callable[..., Any]
    log_density: Callable[..., Any]
    with_gradient: Callable[..., Any]  # for Numba
    size: int
    # What the ESS is taken of, from (chain, draw, coefficient): alike in all mirror images.
    judged: Callable[..., Any] = lambda w: w
    coefficients: Callable[..., Any] = lambda u: u  # from the numbers that NUTS samples


def linear(prior):
    return gb.Linear(intercept=False, standardize=False, prior=prior)


def gaussian_noise(X, y, model, noise):
    return partial(gb.sample, X, y, model, loss=gb.Squared(), beta=len(y) / (2 * noise**2))


def horseshoe(rng, jnp):
    X, size = rng.normal(size=(90, 120)), 120
    y = X[:, :5] @ [3, -2, 1.5, 1, -1] + rng.normal(size=90)

    def coefficients(u):
        return u[..., :size] * jnp.exp(u[..., size:]) / size

    def log_density(u):  # not centred, with the logarithms of the half-Cauchy scales
        prior = -u[:size] @ u[:size] / 2 - jnp.logaddexp(u[size:], -u[size:]).sum()
        return prior - jnp.sum((X @ coefficients(u) - y) ** 2) / 2

    def with_gradient(u):
        normal, logs = u[:size], u[size:]
        scales = np.exp(logs) / size
        residuals = X @ (normal * scales) - y
        pull = -(residuals @ X) * scales
        value = -(normal @ normal + residuals @ residuals) / 2 - np.logaddexp(logs, -logs).sum()
        return value, np.concatenate((pull - normal, pull * normal - np.tanh(logs)))

    sample = gaussian_noise(X, y, linear(gb.Horseshoe()), 1.0)
    return Posterior(sample, log_density, with_gradient, 2 * size, coefficients=coefficients)


def student(rng, jnp):
    lags = np.abs(np.arange(40) - np.arange(40)[:, None])
    X = rng.normal(size=(600, 40)) @ np.linalg.cholesky(0.9**lags).T
    y = np.where(rng.logistic(size=600) < X @ (0.5 * rng.normal(size=40)), 1, -1)
    model, signed = linear(gb.Independent(stats.t(3))), X * y[:, None]

    def log_density(w):
        return -2 * jnp.log1p(w**2 / 3).sum() - jnp.logaddexp(0, -signed @ w).sum()

    def with_gradient(w):
        odds = np.exp(-signed @ w)
        value = -2 * np.log1p(w**2 / 3).sum() - np.log1p(odds).sum()
        return value, (odds / (1 + odds)) @ signed - 4 * w / (3 + w**2)

    sample = partial(gb.sample, X, y, model, loss=gb.Logistic(), beta=600)
    return Posterior(sample, log_density, with_gradient, 40)


def decays(rng, jnp):
    x = rng.uniform(0, 5, 400)
    y = np.exp(-2 * x) + 0.7 * np.exp(-0.4 * x) + 0.05 * rng.normal(size=400)

    def curve(w, x):
        return w[0] * np.exp(-np.exp(w[1]) * x[0]) + w[2] * np.exp(-np.exp(w[3]) * x[0])

    def log_density(w):
        fitted = w[0] * jnp.exp(-jnp.exp(w[1]) * x) + w[2] * jnp.exp(-jnp.exp(w[3]) * x)
        return -w @ w / 2 - jnp.sum((fitted - y) ** 2) / (2 * 0.05**2)

    def with_gradient(w):
        first, second = np.exp(-np.exp(w[1]) * x), np.exp(-np.exp(w[3]) * x)
        residuals = (w[0] * first + w[2] * second - y) / 0.05
        a, b, timed = residuals @ first, residuals @ second, residuals * x
        rates = w[0] * np.exp(w[1]) * (timed @ first), w[2] * np.exp(w[3]) * (timed @ second)
        pull = np.array([-a, rates[0], -b, rates[1]]) / 0.05
        return -(w @ w + residuals @ residuals) / 2, pull - w

    def fast_first(w):
        return np.where(w[..., 1:2] > w[..., 3:], w, np.roll(w, 2, axis=-1))

    sample = gaussian_noise(x[:, None], y, gb.Parametric(curve, 4), 0.05)
    return Posterior(sample, log_density, with_gradient, 4, fast_first)


def tanh_scores(X, w, module=np):
    units = w.reshape(*w.shape[:-1], 3, 7)
    fired = module.tanh(units[..., :5] @ X.T + units[..., 5:6])
    return (units[..., 6:] * fired).sum(axis=-2)


def tanh_table(rng):
    X = rng.normal(size=(300, 5))
    return X, tanh_scores(X, rng.normal(size=21)) + 0.3 * rng.normal(size=300)


def tanh_units(rng, jnp):
    X, y = tanh_table(rng)
    scores = partial(tanh_scores, X)

    def network(w, x):
        total = 0.0
        for unit in range(3):
            inner = w[7 * unit + 5]
            for column in range(5):
                inner += w[7 * unit + column] * x[column]
            total += w[7 * unit + 6] * np.tanh(inner)
        return total

    def log_density(w):
        return -w @ w / 2 - jnp.sum((scores(w, jnp) - y) ** 2) / (2 * 0.3**2)

    inputs = np.c_[X, np.ones(len(X))]

    def with_gradient(w):
        units, pull = w.copy().reshape(3, 7), np.empty((3, 7))
        fired, outer = np.tanh(units[:, :6].copy() @ inputs.T), units[:, 6].copy()
        residuals = (outer @ fired - y) / 0.3
        pull[:, :6] = (np.outer(outer, residuals) * (1 - fired**2)) @ inputs
        pull[:, 6] = fired @ residuals
        return -(w @ w + residuals @ residuals) / 2, -pull.ravel() / 0.3 - w

    sample = gaussian_noise(X, y, gb.Parametric(network, 21), 0.3)
    return Posterior(sample, log_density, with_gradient, 21, lambda w: scores(w)[..., :20])


POSTERIORS = {
    "horseshoe regression, 90 × 120": horseshoe,
    "logistic, 600 × 40, a t(3) prior": student,
    "two decays, 400 rows": decays,
    "three tanh units, 300 rows": tanh_units,
}


def row(name, seeds=SEEDS):
    import jax
    import jax.numpy as jnp

    posterior = POSTERIORS[name](np.random.default_rng(0), jnp)

    point = np.random.default_rng(1).normal(size=posterior.size) / 2
    slopes = jax.grad(posterior.log_density)(point), posterior.with_gradient(point)[1]
    np.testing.assert_allclose(*slopes, rtol=1e-3, atol=1e-2)

    def of_peer(run):
        return lambda seed: np.asarray(posterior.coefficients(run(seed)), float)

    samplers = {
        "ours": lambda seed: posterior.sample(seed=seed, n_jobs=1).coefficient_draws,
        "BlackJAX": of_peer(peers.blackjax_draws(posterior.log_density, posterior.size)),
        "nutpie": of_peer(
            peers.nutpie_of(numba.njit(posterior.with_gradient, fastmath=True), posterior.size)
        ),
    }
    measured = measure(samplers, seeds, lambda w: statistics(posterior.judged(w))["ess"].min())
    ours, *others = rates = [np.median(ess) / seconds for ess, seconds in measured.values()]
    return name, rounded(measured["ours"][1]), *map(rounded, (*rates, ours / max(others)))


def main():
    one_core()
    warnings.simplefilter("ignore", gb.ConvergenceWarning)
    rows = [row(name) for name in POSTERIORS if all(word in name for word in sys.argv[1:])]
    header = ["posterior", "our CPU s", "`sample`", "BlackJAX", "nutpie", "× the faster"]
    if sys.argv[1:]:
        print(markdown(header, rows))
    else:
        publish("performance.md", "posteriors", markdown(header, rows))


if __name__ == "__main__":
    main()
