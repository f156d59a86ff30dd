"""Whether a converged sweep's errors are the size of its standard errors.

Run as `python -m benchmarks.standard_errors`.
"""

import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy import stats

import gibbsbound as gb
from benchmarks.common import markdown, publish
from gibbsbound.bounds.reweighting import BATCHES
from gibbsbound.limits import cores
from tests.exact import PLAIN, arcs, line

SEEDS, BETAS = range(400), np.linspace(10, 200, 20)
LIMITS = 2, 4  # standard errors


def errors(scale, seed):
    """Return those of log Z and the KL at each β, and their standard errors, if it converged."""
    warnings.simplefilter("ignore", gb.ConvergenceWarning)
    X, y = line(80, seed=seed)
    X = X * [1, scale]
    path, exact = gb.sweep(X, y, PLAIN, beta_max=BETAS[-1], seed=seed, n_jobs=1), arcs(X, y)
    return [
        (at.log_z - exact.log_z(at.beta), at.kl - exact.kl(at.beta), at.log_z_se, at.kl_se)
        for at in map(path.at, BETAS if path.converged else ())
    ]


def main():
    rows = []
    with ProcessPoolExecutor(cores()) as pool:
        for scale in (1, 100, 1000, 10_000):
            runs = np.array(list(filter(None, pool.map(partial(errors, scale), SEEDS))))
            nats = np.abs(runs[..., :2])
            scores = nats / runs[..., 2:]
            beyond = (f"{np.mean(scores > limit):.2%}" for limit in LIMITS)
            rows.append(
                (f"{scale:,}", len(runs), *beyond, f"{scores.max():.1f}", f"{nats.max():.2f}")
            )
    expected = (f"{2 * stats.t.sf(limit, BATCHES - 1):.2%}" for limit in LIMITS)
    rows.append(("right standard errors", "", *expected, "", ""))
    header = ["scale", "converged", *(f"over {limit}" for limit in LIMITS), "most", "most nats"]
    publish("diagnostics.md", "standard_errors", markdown(header, rows))


if __name__ == "__main__":
    main()
