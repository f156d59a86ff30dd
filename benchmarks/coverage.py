"""How often a certificate is wrong, on sources whose true risks are known."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np
from scipy import stats

import gibbsbound as gb
from benchmarks.common import PRIORS, markdown, publish
from gibbsbound.limits import cores
from tests.exact import line, line_risk

DIMENSION, NOISE, ROWS = 5, 0.1, 100
EFFORTS = {"healthy": 0.05, "starved": 0.001}
FRESH = 5000  # rows or groups that stand for the source, where there is no closed form


def classes(size, seed, share=0.2):
    """Two Gaussian classes. A hyperplane's error on each has a closed form."""
    rng = np.random.default_rng(seed)
    y = np.where(rng.random(size) < share, 1, -1)
    y[:2] = 1, -1
    return rng.standard_normal((size, DIMENSION)) + np.outer(y, np.eye(DIMENSION)[0]), y


def three_classes(size, seed):
    X = line(size, DIMENSION, seed=seed)[0]
    return X, (X[:, :3] + 0.3 * np.random.default_rng([seed, 1]).standard_normal((size, 3))).argmax(
        axis=1
    )


def amounts(size, seed):
    X = line(size, DIMENSION, seed=seed)[0]
    return X, X[:, 0] + 0.5 * np.random.default_rng([seed, 1]).standard_t(3, size)


def patients(size, seed):
    """Groups of near copies, whose size depends on the label. Some visits change it."""
    X, y = classes(size, seed, 0.3)
    rng = np.random.default_rng([seed, 1])
    groups = np.repeat(np.arange(size), 1 + rng.poisson(np.where(y > 0, 5, 0.5)))
    flips = np.where(rng.random(len(groups)) < 0.05, -1, 1)
    return (
        X[groups] + 0.1 * rng.standard_normal((len(groups), DIMENSION)),
        y[groups] * flips,
        groups,
    )


def error_rate(certify, seed):
    made = certify(*line(ROWS, DIMENSION, NOISE, seed))
    risks = line_risk(made.particles, NOISE)
    vote = NOISE + (1 - 2 * NOISE) * made.vote.error(*line(FRESH, DIMENSION, 0.0, seed=10**6))
    single = risks[made.guarantees.single_index]
    return made.weights @ risks > made.bound or single > made.single.bound or vote > made.vote.bound


def whole_path(certify, seed):
    options = {name: value for name, value in certify.keywords.items() if name != "predictor"}
    path = gb.sweep(*line(ROWS, DIMENSION, NOISE, seed), method="annealing", **options)
    along = map(path.certificate, np.linspace(0, path.beta_max, 5))
    return any(made.weights @ line_risk(made.particles, NOISE) > made.bound for made in along)


def by_class(certify, seed):
    """The truth is each class's own error, so this covers any change of prevalence."""
    made = certify(*classes(ROWS, seed), loss=gb.Balanced())
    errors = stats.norm.cdf(
        -made.particles[:, 0] / np.maximum(np.linalg.norm(made.particles, axis=1), 1e-300)
    )
    errors[~made.particles.any(axis=1)] = 1.0
    found = (made.gibbs, made.weights @ errors), (made.single, errors[made.guarantees.single_index])
    return any(error > min(own.bound, *own.class_bounds.values()) for own, error in found)


def measured(source, loss, certify, seed):
    (X, y, *groups), (X_new, y_new, *new_groups) = source(ROWS, seed), source(FRESH, 10**6)
    made, new = certify(X, y, loss=loss, groups=groups[0] if groups else None), (X_new, y_new)
    named = {"groups": new_groups[0]} if groups else {}
    for own in (getattr(made, name, None) for name in ("gibbs", "single", "mean")):
        if own is None or own.bound is None:
            continue
        each = own.class_errors(*new, **named) if own.class_bounds else {}
        if own.error(*new, **named) > own.bound or any(
            e > own.class_bounds[c] for c, e in each.items()
        ):
            return True
    return False


def pinball(residuals):
    return np.maximum(0.9 * residuals, -0.1 * residuals)


def clipped_pinball(misses, spreads):
    """The mean of the pinball loss, clipped to 1, of normal residuals. It has a closed form."""

    def above(level):  # the mean of the residual's excess over a level
        z = (misses - level) / spreads
        return spreads * (z * stats.norm.cdf(z) + stats.norm.pdf(z))

    return 0.9 * (above(0) - above(1 / 0.9)) + 0.1 * (above(0) - above(-10) + 10)


def normal_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((ROWS, DIMENSION))
    return X, X[:, 0] + 0.5 * rng.standard_normal(ROWS)


def own_loss(made, slopes, intercepts):
    spreads = np.sqrt(0.25 + np.square(slopes - np.eye(DIMENSION)[0]).sum(axis=1))
    risks = clipped_pinball(-intercepts, spreads)
    single = risks[made.guarantees.single_index]
    return made.weights @ risks > made.bound or single > made.single.bound


def residual_losses(w, data):
    return pinball(data[1] - w[:, :1] - w[:, 1:] @ data[0].T)


def own_problem(certify, seed):
    """The setting's prior is for a table's model, so this has N(0, I) throughout."""
    options = {name: value for name, value in certify.keywords.items() if name != "model"}
    prior = {"intercept": stats.norm(), "slopes": stats.norm(np.zeros(DIMENSION))}
    problem = gb.Problem(residual_losses, prior, normal_rows(seed), vectorized=True, within=(0, 1))
    made = gb.certify(problem, **options)
    return own_loss(made, made.particles[:, 1:], made.particles[:, 0])


PINBALL = gb.CustomLoss(lambda s, y: max(0.9 * (y - s), 0.1 * (s - y)), True, within=(0, 1))


def custom_loss(certify, seed):
    made = certify(*normal_rows(seed), loss=PINBALL)
    return own_loss(made, made.particles, np.zeros(len(made.particles)))


STATEMENTS = {
    "error rate": error_rate,
    "a certified path, at five β": whole_path,
    "three classes": partial(measured, three_classes, None),
    "logistic: error and Brier score": partial(measured, classes, gb.Logistic()),
    "squared error": partial(measured, amounts, gb.Squared()),
    "absolute error": partial(measured, amounts, gb.Absolute()),
    "pinball loss": partial(measured, amounts, gb.Quantile(0.9)),
    "a `CustomLoss`, with `within`": custom_loss,
    "a `Problem`, with `within`": own_problem,
    "balanced, and each class": by_class,
    "groups": partial(measured, patients, None),
    "groups: balanced, and each class": partial(measured, patients, gb.Balanced()),
}
# The prior, the predictor and the sampler.
SETTINGS = [
    ("Gaussian", "ensemble", "healthy"), ("Sparse", "single", "starved"),
    ("Learned", "ensemble", "starved"), ("Learned", "single", "healthy"),
]  # fmt: skip


def violated(statement, setting, delta, seed):
    prior, predictor, sampler = setting
    model = gb.Linear(intercept=False, standardize=False, prior=PRIORS[prior])
    options = {"predictor": predictor, "effort": EFFORTS[sampler], "delta": delta, "seed": seed}
    return STATEMENTS[statement](partial(gb.certify, model=model, n_jobs=1, **options), seed)


def count_violations(marker, violated, statements, settings, samples):
    """Publish a table, and stop if a statement fails too often or a broken one never does."""
    table = []
    with ProcessPoolExecutor(cores()) as pool:
        for statement in statements:
            counts, excess = [], False
            for setting, delta in product(settings.values(), (0.05, 0.5)):
                run = partial(violated, statement, setting, delta)
                counts.append(sum(pool.map(run, range(samples), chunksize=25)))
                excess |= counts[-1] > stats.binom.isf(1e-3, samples, delta)
            pairs = zip(counts[::2], counts[1::2], strict=True)
            table.append((statement, *(f"{first} / {second}" for first, second in pairs)))
            print(table[-1], flush=True)
            assert excess == statement.startswith("BROKEN"), "UNSOUND"
    note = (
        f"Of {samples} samples in each cell, δ = 0.05 allows {samples // 20} on average, and "
        f"δ = 0.5 allows {samples // 2}."
    )
    publish("guarantee.md", marker, f"{markdown(['statement', *settings], table)}\n\n{note}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=400)
    named = {", ".join(setting): setting for setting in SETTINGS}
    count_violations("coverage", violated, STATEMENTS, named, parser.parse_args().samples)
