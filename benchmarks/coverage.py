"""How often a certificate is wrong, on a source whose true risks are known."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np
from scipy import stats

import gibbsbound as gb
from benchmarks.common import PRIORS, markdown, publish
from tests.exact import line, line_risk

SAMPLES, DIMENSION, NOISE = 1000, 5, 0.1
EFFORTS = {"healthy": 0.1, "starved": 0.001}
FRESH = line(20_000, DIMENSION, 0.0, seed=SAMPLES)


def margins(prior, rows, effort, delta, seed):
    """Return each predictor's bound minus its true risk."""
    model = gb.Linear(intercept=False, standardize=False, prior=prior)
    sample = line(rows, DIMENSION, NOISE, seed)
    made = gb.certify(*sample, model, delta=delta, effort=effort, seed=seed, n_jobs=1)
    risks = line_risk(made.particles, NOISE)
    vote = NOISE + (1 - 2 * NOISE) * made.vote.error(*FRESH)
    single = risks[made.guarantees.single_index]
    return made.bound - made.weights @ risks, made.single.bound - single, made.vote.bound - vote


def random_labels(seed):
    X, y = line(500, 20, 0.5, seed)
    models = (gb.Linear(prior=prior) for prior in PRIORS.values())
    certificates = (gb.certify(X, y, model, effort=0.1, seed=seed) for model in models)
    return [min(made.bound, made.single.bound) for made in certificates]


def main():
    table = []
    with ProcessPoolExecutor() as pool:
        for prior, rows, sampler in product(PRIORS, (50, 500), EFFORTS):
            cells = []
            for delta in (0.05, 0.5):
                run = partial(margins, PRIORS[prior], rows, EFFORTS[sampler], delta)
                violations = np.sum(
                    np.array(list(pool.map(run, range(SAMPLES), chunksize=50))) < 0, axis=0
                )
                assert violations.max() <= stats.binom.isf(1e-3, SAMPLES, delta), "UNSOUND"
                cells.append(" / ".join(map(str, violations)))
            table.append((prior, rows, sampler, *cells))
        bounds = np.array(list(pool.map(random_labels, range(100))))
    header = ["prior", "rows", "sampler", "δ = 0.05 (50 allowed)", "δ = 0.5 (500 allowed)"]
    below = ", ".join(
        f"{n} with `{name}`" for name, n in zip(PRIORS, np.sum(bounds < 0.5, axis=0), strict=True)
    )
    note = f"Of 100 samples with random labels, the number with any bound below 1/2 was {below}."
    publish("guarantee.md", "coverage", f"{markdown(header, table)}\n\n{note}")


if __name__ == "__main__":
    main()
