"""One deterministic predictor's certificate, beside the best hold-out bound of four models.

Run as `python -m benchmarks.panel FOLDER`. Each CSV file has a header, and its label last.
Tables in its folders `imbalanced`, `many_classes` and `regression` get sections of their own.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

import gibbsbound as gb
from benchmarks.common import geometric_mean, load, markdown, on_columns, publish, tables

LEARNED = gb.Linear(prior=gb.Learned())


def split(path, seed):
    X, X_test, y, y_test = train_test_split(*load(path), test_size=0.2, random_state=seed)
    return X, y, (X_test, y_test), partial(gb.certify, X, y, seed=seed, n_jobs=1)


def two_classes(path, seed):
    X, y, test, certify = split(path, seed)
    panel = {
        "logistic": LogisticRegression(max_iter=1000),
        "SVC": SVC(),
        "forest": RandomForestClassifier(random_state=seed),
        "boosting": HistGradientBoostingClassifier(random_state=seed),
    }
    row = {n: gb.baselines.holdout(X, y, on_columns(m), seed=seed).bound for n, m in panel.items()}
    stack, learned = (certify(model, predictor="single") for model in (gb.Stack(), LEARNED))
    return row | {
        "Stack": stack.bound,
        "error": stack.single.error(*test),
        "Learned": learned.bound,
    }


def drawn_against_ensemble(path, seed):
    certify = partial(split(path, seed)[-1], effort=0.1)
    return {"ratio": certify(predictor="single").bound / certify().bound}


def imbalanced(path, seed):
    X, y, _, certify = split(path, seed)
    fit, held = train_test_split(np.arange(len(y)), test_size=0.5, random_state=seed)
    model = on_columns(LogisticRegression(max_iter=1000, class_weight="balanced"))
    wrong = model.fit(X.iloc[fit], y.iloc[fit]).predict(X.iloc[held]) != y.iloc[held]
    counts = wrong.groupby(y.iloc[held]).agg(["sum", "size"]).itertuples(index=False)
    balanced = partial(certify, loss=gb.Balanced(), effort=0.25)
    aimed = certify(loss=gb.Balanced(miss_at_most={y.value_counts().idxmin(): 0.25}), effort=0.25)
    return {
        "hold-out": np.mean([gb.bounds.test_set(errors, m, 0.025) for errors, m in counts]),
        "`Learned`, single": balanced(LEARNED, predictor="single").bound,
        "`Learned`, ensemble": balanced(LEARNED).bound,
        "`Gaussian`, ensemble": balanced().bound,
        "rows of the rare class": y.value_counts().min(),
        "share that reach a miss rate of 0.25": aimed.reached,
    }


def other_targets(losses, path, seed):
    _, _, test, certify = split(path, seed)
    row = {}
    for name, loss in losses.items():
        made = certify(loss=loss)
        row |= {f"{name}guessing": made.baseline, f"{name}certificate": made.bound}
        row |= {f"{name}held-out error": made.gibbs.error(*test)}
    return row


def means(pool, function, folder, splits):
    """Return a row for each table. The largest, which is the least noisy, gets one split."""
    futures = {
        name: [
            pool.submit(function, path, seed)
            for seed in range(splits if len(load(path)[1]) < 15_000 else 1)
        ]
        for name, path in tables(folder).items()
    }
    return pd.DataFrame(
        {name: pd.DataFrame(f.result() for f in own).mean() for name, own in futures.items()}
    ).T


def show(marker, table, note=""):
    cells = table.map(
        lambda value: "" if np.isnan(value) else f"{value:.{0 if value > 20 else 3}f}"
    )
    publish("tightness.md", marker, markdown(["table", *cells], list(cells.itertuples())) + note)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    folder, splits = options.folder, options.splits
    with ProcessPoolExecutor() as pool:
        table = means(pool, two_classes, folder, splits)
        table["Stack ÷ best"] = table["Stack"] / table.iloc[:, :4].min(axis=1)
        table["Learned ÷ logistic"] = table.pop("Learned") / table["logistic"]
        table.loc["geometric mean"] = table.iloc[:, -2:].apply(geometric_mean)
        ratio = means(pool, drawn_against_ensemble, folder, splits)["ratio"].mean()
        show(
            "panel",
            table,
            "\n\nUnder the default prior, "
            f"a single draw's bound averages {ratio:.3f} of the ensemble's.",
        )

        table = means(pool, imbalanced, folder / "imbalanced", 2 * splits)
        table.iloc[:, 1:4] = table.iloc[:, 1:4].div(table["hold-out"], axis=0)
        table.loc["geometric mean"] = table.iloc[:, 1:4].apply(geometric_mean)
        show("imbalanced", table)
        show(
            "many_classes",
            means(pool, partial(other_targets, {"": None}), folder / "many_classes", 1),
        )
        losses = {"absolute: ": gb.Absolute(), "squared: ": gb.Squared()}
        show("regression", means(pool, partial(other_targets, losses), folder / "regression", 1))


if __name__ == "__main__":
    main()
