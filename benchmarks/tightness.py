"""Certificates beside the baselines and the published ones, on a folder of tables.

Run as `python -m benchmarks.tightness FOLDER`. Each CSV file has a header, and its label last.
"""

import argparse
import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

import gibbsbound as gb
from benchmarks.common import (
    PRIORS,
    certify,
    geometric_mean,
    load,
    markdown,
    on_columns,
    publish,
    tables,
)

# Biggs and Guedj, AISTATS 2023, appendix table 2: the best of their bounds on the Gibbs risk.
PUBLISHED = {
    "haberman": 0.414, "breast_cancer_wisconsin": 0.139, "tic_tac_toe": 0.215, "banknote": 0.129,
    "kr_vs_kp": 0.163, "spambase": 0.305, "mushroom": 0.055, "adult": 0.211,
}  # fmt: skip
MOST_MONOMIALS = 1000


def one_split(path, effort, seed):
    """Return the bounds from 80% of a table, and the errors on the rest."""
    X, X_test, y, y_test = train_test_split(*load(path), test_size=0.2, random_state=seed)
    inputs = pd.get_dummies(X).shape[1]
    degrees = [r for r in (1, 2, 3) if r == 1 or math.comb(inputs + r, r) <= MOST_MONOMIALS]
    models = {name: gb.Linear(prior=prior) for name, prior in PRIORS.items()}
    if len(degrees) > 1:
        models["Learned 1..3"] = gb.Mixture(gb.Polynomial(r, prior=gb.Learned()) for r in degrees)
    row = {"degrees": degrees[-1], "exceeded": 0, "checked": 0}
    for name, model in models.items():
        made = certify(X, y, model, effort=effort, seed=seed, n_jobs=1)
        row |= {name: made.bound, f"{name} error": made.gibbs.error(X_test, y_test)}
        for predictor in (made.gibbs, made.single, made.vote):
            row["checked"] += 1
            row["exceeded"] += predictor.error(X_test, y_test) > predictor.bound
        if name == "Gaussian":
            row["exceeded by default"] = row["exceeded"]
    row.setdefault("Learned 1..3", row["Learned"])
    row.setdefault("Learned 1..3 error", row["Learned error"])
    for name, baseline in (
        ("N(w, I)", gb.baselines.gaussian_posterior(X, y, seed=seed, strict=False)),
        (
            "hold-out",
            gb.baselines.holdout(
                X, y, on_columns(LogisticRegression(max_iter=1000)), seed=seed, strict=False
            ),
        ),
    ):
        row |= {name: baseline.bound, f"{name} error": baseline.error(X_test, y_test)}
    return row


def published_protocol(name, path, effort, seed):
    X, y = load(path)
    if name == "adult":
        X = X[:32561].dropna()
        y = y[X.index]
    X = pd.get_dummies(X).astype(float)
    X = MinMaxScaler((-1, 1)).fit_transform(X.fillna(X.mean()))
    X, _, y, _ = train_test_split(X, y, test_size=0.2, random_state=seed)
    return certify(X, y, gb.Linear(standardize=False), effort=effort, seed=seed, n_jobs=1).bound


def report(results):
    means = pd.DataFrame({name: splits.mean() for name, splits in results.items()}).T
    methods = [*PRIORS, "Learned 1..3", "N(w, I)", "hold-out"]
    rows = [
        (name, *(f"{row[m]:.3f} ({row[f'{m} error']:.3f})" for m in methods))
        for name, row in means.iterrows()
    ]
    totals = sum(splits.sum() for splits in results.values()).astype(int)
    note = (
        f"A held-out error was above its bound in {totals['exceeded']} of {totals['checked']:,} "
        f"cases (all priors, predictors and splits), {totals['exceeded by default']} of them under "
        "the default prior."
    )
    publish("tightness.md", "bounds", f"{markdown(['table', *methods], rows)}\n\n{note}")

    pairs = [("Gaussian", "N(w, I)"), *((method, "hold-out") for method in methods[:4])]
    ratios = pd.DataFrame({f"{a} ÷ {b}": means[a] / means[b] for a, b in pairs})
    ratios.loc["geometric mean"] = ratios.apply(geometric_mean)
    cells = ratios.map(lambda ratio: f"**{ratio:.3f}**" if ratio > 1 else f"{ratio:.3f}")
    cells["top degree"] = means["degrees"].astype(int).astype(str)
    publish(
        "tightness.md", "ratios", markdown(["table", *cells], list(cells.fillna("").itertuples()))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--effort", type=float, default=1.0)
    options = parser.parse_args()
    paths, results, rows = tables(options.folder), {}, []
    with ProcessPoolExecutor() as pool:
        for name, path in paths.items():
            splits = pool.map(partial(one_split, path, options.effort), range(options.splits))
            results[name] = pd.DataFrame(splits)
            print(name, flush=True)
        report(results)
        for name in (name for name in PUBLISHED if name in paths):
            run = partial(published_protocol, name, paths[name], options.effort)
            bound = np.mean(list(pool.map(run, range(20))))
            rows.append((name, PUBLISHED[name], round(bound, 4), round(bound / PUBLISHED[name], 3)))
    if rows:
        rows.append(("geometric mean", "", "", round(geometric_mean([row[3] for row in rows]), 3)))
        publish(
            "tightness.md", "published", markdown(["table", "published", "ours", "ratio"], rows)
        )


if __name__ == "__main__":
    main()
