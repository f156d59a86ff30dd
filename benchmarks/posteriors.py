"""Effective draws a second on four posteriors that are not Gaussian and linear, beside NUTS.

Run as `python -m benchmarks.posteriors [NAME ...]`. Needs the `bench` extra.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import gibbsbound as gb
from benchmarks import peers
from benchmarks.common import markdown, publish
from benchmarks.efficiency import measure, one_core, rounded
from gibbsbound.sweeps.diagnostics import statistics

SEEDS = 5


class Posterior(NamedTuple):
    """One posterior, as we take it and as a JAX log density of `size` numbers."""

    sample: Callable[..., Any]
    log_density: Callable[..., Any]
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

    sample = gaussian_noise(X, y, linear(gb.Horseshoe()), 1.0)
    return Posterior(sample, log_density, 2 * size, coefficients=coefficients)


def student(rng, jnp):
    lags = np.abs(np.arange(40) - np.arange(40)[:, None])
    X = rng.normal(size=(600, 40)) @ np.linalg.cholesky(0.9**lags).T
    y = np.where(rng.logistic(size=600) < X @ (0.5 * rng.normal(size=40)), 1, -1)
    model, signed = linear(gb.Independent(stats.t(3))), X * y[:, None]

    def log_density(w):
        return -2 * jnp.log1p(w**2 / 3).sum() - jnp.logaddexp(0, -signed @ w).sum()

    return Posterior(partial(gb.sample, X, y, model, loss=gb.Logistic(), beta=600), log_density, 40)


def decays(rng, jnp):
    x = rng.uniform(0, 5, 400)
    y = np.exp(-2 * x) + 0.7 * np.exp(-0.4 * x) + 0.05 * rng.normal(size=400)

    def curve(w, x):
        return w[0] * np.exp(-np.exp(w[1]) * x[0]) + w[2] * np.exp(-np.exp(w[3]) * x[0])

    def log_density(w):
        fitted = w[0] * jnp.exp(-jnp.exp(w[1]) * x) + w[2] * jnp.exp(-jnp.exp(w[3]) * x)
        return -w @ w / 2 - jnp.sum((fitted - y) ** 2) / (2 * 0.05**2)

    def fast_first(w):
        return np.where(w[..., 1:2] > w[..., 3:], w, np.roll(w, 2, axis=-1))

    sample = gaussian_noise(x[:, None], y, gb.Parametric(curve, 4), 0.05)
    return Posterior(sample, log_density, 4, fast_first)


def tanh_units(rng, jnp):
    X = rng.normal(size=(300, 5))

    def scores(w, module=np):
        units = w.reshape(*w.shape[:-1], 3, 7)
        fired = module.tanh(units[..., :5] @ X.T + units[..., 5:6])
        return (units[..., 6:] * fired).sum(axis=-2)

    def network(w, x):
        total = 0.0
        for unit in range(3):
            inner = w[7 * unit + 5]
            for column in range(5):
                inner += w[7 * unit + column] * x[column]
            total += w[7 * unit + 6] * np.tanh(inner)
        return total

    y = scores(rng.normal(size=21)) + 0.3 * rng.normal(size=300)

    def log_density(w):
        return -w @ w / 2 - jnp.sum((scores(w, jnp) - y) ** 2) / (2 * 0.3**2)

    sample = gaussian_noise(X, y, gb.Parametric(network, 21), 0.3)
    return Posterior(sample, log_density, 21, lambda w: scores(w)[..., :20])


POSTERIORS = {
    "horseshoe regression, 90 × 120": horseshoe,
    "logistic, 600 × 40, a t(3) prior": student,
    "two decays, 400 rows": decays,
    "three tanh units, 300 rows": tanh_units,
}


def row(name, seeds=SEEDS):
    import jax.numpy as jnp

    posterior = POSTERIORS[name](np.random.default_rng(0), jnp)

    def of_peer(run):
        return lambda seed: np.asarray(posterior.coefficients(run(seed)), float)

    samplers = {
        "ours": lambda seed: posterior.sample(seed=seed, n_jobs=1).coefficient_draws,
        "BlackJAX": of_peer(peers.blackjax_draws(posterior.log_density, posterior.size)),
        "nutpie": of_peer(peers.nutpie_jax_draws(posterior.log_density, posterior.size)),
    }
    measured = measure(samplers, seeds, lambda w: statistics(posterior.judged(w))["ess"].min())
    ours, *others = rates = [np.median(ess) / seconds for ess, seconds in measured.values()]
    print(name, measured, flush=True)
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
