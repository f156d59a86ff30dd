"""Networks and a user's own model. The evidence needs the `bench` extra.

Run as `python -m benchmarks.networks PART [FOLDER]`, where only "tables" needs the public tables.
"""

import argparse
import math
import time
from functools import partial

import numpy as np

import gibbsbound as gb
from benchmarks import peers
from benchmarks.common import ROOT, certify, geometric_mean, load, markdown, publish, tables, timed
from benchmarks.efficiency import efficiency_table, measure, one_core

UNITS = 4
# Particles, moves, leapfrog steps, step length and ESS. The best that we found.
BLACKJAX = (512, 2, 20, 0.1, 0.8), (256, 2, 40, 0.1, 0.8)
EXACT_COEFFICIENTS = {3: 13.5, 4: 15, 5: 16, 6: 17}  # Watanabe (2013), table 3


def beside_linear(folder):
    rows, ratios = [], []
    for name, path in tables(folder).items():
        X, y = load(path)
        runs = [partial(certify, X, y, m, seed=0, n_jobs=1) for m in (gb.Linear(), gb.Network())]
        for run in runs:
            run(effort=0.01)  # to compile
        (linear, quick), (network, slow) = (timed(run, time.process_time) for run in runs)
        ratios.append(network.bound / linear.bound)
        bounds = (f"{made.bound:.4f}" for made in (linear, network))
        rows.append(
            (
                name,
                f"{len(y):,}",
                *bounds,
                f"{ratios[-1]:.3f}",
                f"{slow:.1f}",
                f"{slow / quick:.1f}",
            )
        )
        print(*rows[-1], flush=True)
    rows.append(("geometric mean", "", "", "", f"**{geometric_mean(ratios):.3f}**", "", ""))
    header = ["table", "rows", "`Linear()`", "`Network()`", "ratio", "CPU s", "× `Linear()`'s"]
    publish("tightness.md", "networks", markdown(header, rows))


def small_network():
    """Return our evidence as a function of the seed, and the peer's as one of its settings."""
    import jax.numpy as jnp

    X, y = (own[:200].to_numpy() for own in load(ROOT / "data/moons.csv"))
    X, signs = (X - X.mean(axis=0)) / X.std(axis=0), np.where(y == y[0], 1, -1)
    model = gb.Network(UNITS, "tanh", standardize=False, prior=gb.Gaussian())

    def ours(seed, **options):
        path = gb.sweep(X, signs, model, loss=gb.Logistic(), beta_max=200, seed=seed, **options)
        return path.at(200).log_z

    def likelihood(w):
        hidden, outer = w[: 3 * UNITS].reshape(UNITS, 3), w[3 * UNITS :]
        scores = outer[0] + jnp.tanh(hidden[:, 0] + X @ hidden[:, 1:].T) @ outer[1:]
        return -jnp.logaddexp(0, -signs * scores).sum()

    return partial(ours, n_jobs=1), partial(peers.blackjax_evidence, likelihood, 4 * UNITS + 1)


def evidence(seeds=64):
    ours, theirs = small_network()
    others = {"BlackJAX {} × {} × {} at {}, ESS {}".format(*own): theirs(*own) for own in BLACKJAX}
    reference = np.mean([ours(1000 + seed, effort=3) for seed in range(12)])
    measured = measure({"`sweep`": ours} | others, seeds)
    publish("performance.md", "network_evidence", efficiency_table(measured, reference)[0])


def reduced_rank(w, x):
    """One output of B·A·x. x holds the six inputs, and then which output is wanted."""
    rank, score = len(w) // 12, 0.0
    for unit in range(rank):
        hidden = 0.0
        for column in range(6):
            hidden += w[6 * unit + column] * x[column]
        score += w[6 * rank + int(x[6]) * rank + unit] * hidden
    return score


def learning_coefficients(samples=100, sigma=0.1):
    rng, rows = np.random.default_rng(0), []
    inputs = rng.normal(size=(samples, 6))
    outputs = inputs @ rng.normal(size=(6, 3)) @ rng.normal(size=(3, 6))
    X = np.c_[inputs.repeat(6, axis=0), np.tile(np.arange(6), samples)]
    y = outputs.ravel() + sigma * rng.normal(size=len(X))
    beta = len(y) / (2 * sigma**2) / math.log(len(y))
    for rank, exact in EXACT_COEFFICIENTS.items():
        model = gb.Parametric(reduced_rank, 12 * rank)
        study = partial(gb.sample, X, y, model, loss=gb.Squared(), beta=beta, seed=0, n_jobs=1)
        posterior, seconds = timed(study, time.process_time)
        found = beta**2 * float(posterior.empirical_risks.var())
        rows.append(
            (rank, 6 * rank, exact, f"{found:.1f}", f"{found / exact:.2f}", f"{seconds:.0f}")
        )
        print(*rows[-1], posterior.problems, flush=True)
    header = ["rank", "d/2", "exact λ", "ours", "ratio", "CPU s"]
    publish("temperatures.md", "reduced_rank", markdown(header, rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("tables", "evidence", "reduced-rank"))
    parser.add_argument("folder", nargs="?")
    options = parser.parse_args()
    one_core()
    if options.part == "tables":
        beside_linear(options.folder)
    else:
        (evidence if options.part == "evidence" else learning_coefficients)()


if __name__ == "__main__":
    main()
