"""Logistic regression's evidence and posterior, beside BlackJAX, NumPyro and nutpie.

Run as `python -m benchmarks.evidence SONAR.csv`. It needs the `bench` extra.
"""

import sys
from functools import partial

import numpy as np

import gibbsbound as gb
from benchmarks import peers
from benchmarks.common import load, publish
from benchmarks.efficiency import draw_table, efficiency_table, measure, one_core
from tests.exact import PLAIN

LOG_EVIDENCE = -108.3847  # by 2.4 million importance samples round nutpie's draws, to 0.0008
# Particles, moves, leapfrog steps, step length and target ESS: the best that we found. With half
# the particles or moves, it is ten times less efficient.
BLACKJAX, WASTE_FREE = (2048, 2, 5, 0.3, 0.8), (512, 8, 5, 0.3, 0.8)
NUTPIE = 4000, 200_000  # draws, and importance samples


def main(path, seeds=16):
    one_core()
    X, y = load(path)
    X, y = np.c_[np.ones(len(X)), (X - X.mean()) / X.std(ddof=0)], np.where(y == y[0], 1, -1)
    m, options = len(y), {"loss": gb.Logistic(), "n_jobs": 1}
    samplers = {
        "`sweep`": lambda s: gb.sweep(X, y, PLAIN, beta_max=m, seed=s, **options).at(m).log_z
    }
    signed, layout = X * y[:, None], "{} × {} × {} at {}, ESS {}"
    smc = partial(peers.blackjax_evidence, peers.logistic(signed), X.shape[1])
    samplers[f"BlackJAX {layout.format(*BLACKJAX)}"] = smc(*BLACKJAX)
    samplers[f"waste-free {layout.format(*WASTE_FREE)}"] = smc(*WASTE_FREE, waste_free=True)
    samplers["nutpie, {:,} draws and {:,} importance samples".format(*NUTPIE)] = (
        peers.importance_evidence(signed, peers.nutpie_draws(signed, 1, NUTPIE[0]), NUTPIE[1])
    )
    publish(
        "performance.md", "evidence", efficiency_table(measure(samplers, seeds), LOG_EVIDENCE)[0]
    )

    def ours(method, seed):
        return gb.sample(X, y, PLAIN, beta=m, method=method, seed=seed, **options).coefficient_draws

    samplers = {
        f"`sample`, {method}": partial(ours, method) for method in ("tempering", "metropolis")
    }
    samplers["NumPyro's NUTS"] = peers.numpyro_draws(signed)
    samplers["nutpie"] = peers.nutpie_draws(signed)
    publish("performance.md", "nuts", draw_table(samplers, 12)[0])


if __name__ == "__main__":
    main(sys.argv[1])
