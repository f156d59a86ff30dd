"""Three tanh units as a `Problem` with a JAX gradient, beside NUTS and BlackJAX's SMC.

Run as `python -m benchmarks.gradients`. Needs the `bench` extra.
"""

import warnings

import numba
import numpy as np
from scipy import stats

import gibbsbound as gb
from benchmarks import peers
from benchmarks.common import markdown, publish
from benchmarks.efficiency import efficiency_table, measure, one_core, rounded
from benchmarks.posteriors import tanh_scores, tanh_table, tanh_units
from gibbsbound.sweeps.diagnostics import statistics

X, y = tanh_table(np.random.default_rng(0))
SEEDS = 10
LOG_EVIDENCE = -118.466  # ± 0.027
# Particles, moves, leapfrogs, the step and the ESS: the best of a search (docs/performance.md).
SMC = {"BlackJAX": (500, 5, 20, 0.02, 0.7), "waste-free": (100, 30, 15, 0.025, 0.5)}


def losses(w, data):
    import jax.numpy as jnp

    inputs, targets = data
    return ((tanh_scores(inputs, w, jnp) - targets) / 0.3) ** 2 / 2 + np.log(
        0.3 * (2 * np.pi) ** 0.5
    )


def log_likelihood(w):
    return -losses(w, (X, y)).sum()


def problem():
    import jax

    gradient = jax.vmap(jax.grad(lambda w, data: losses(w, data).mean()), (0, None))
    data = jax.numpy.asarray(X), jax.numpy.asarray(y)
    return gb.Problem(
        jax.jit(losses), {"w": stats.norm(np.zeros(21))}, data, gradient=jax.jit(gradient),
        vectorized=True,
    )  # fmt: skip


def least_ess(draws):
    """Return that of 20 rows' scores, which are alike in all the mirror images."""
    return statistics(tanh_scores(X[:20], np.asarray(draws, float)))["ess"].min()


def draws_table(ours):
    density = numba.njit(tanh_units(np.random.default_rng(0), np).with_gradient, fastmath=True)
    samplers = {
        "`sample`": lambda seed: gb.sample(ours, beta=len(y), seed=seed).coefficient_draws,
        "BlackJAX's NUTS": peers.blackjax_draws(lambda w: log_likelihood(w) - w @ w / 2, 21),
        "nutpie": peers.nutpie_of(density, 21),
    }
    measured = measure(samplers, SEEDS, least_ess)
    rates = {name: np.median(ess) / seconds for name, (ess, seconds) in measured.items()}
    faster = max(list(rates.values())[1:])
    rows = [
        (name, *map(rounded, (np.median(ess), seconds, rates[name], rates[name] / faster)))
        for name, (ess, seconds) in measured.items()
    ]
    return markdown(["sampler", "least ESS", "CPU s", "ESS a second", "× the faster NUTS"], rows)


def evidence_table(ours):
    samplers = {"`compare`": lambda seed: gb.compare(ours, seed=seed).log_evidence}
    for name, settings in SMC.items():
        label = f"{name} " + "{} × {} × {} at {}, ESS {}".format(*settings)
        samplers[label] = peers.blackjax_evidence(
            log_likelihood, 21, *settings, waste_free=name == "waste-free"
        )
    return efficiency_table(measure(samplers, 2 * SEEDS), LOG_EVIDENCE)[0]


def main():
    one_core()
    warnings.simplefilter("ignore", gb.ConvergenceWarning)
    ours = problem()
    publish("performance.md", "gradient draws", draws_table(ours))
    publish("performance.md", "gradient evidence", evidence_table(ours))


if __name__ == "__main__":
    main()
