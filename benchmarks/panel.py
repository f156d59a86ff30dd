"""One deterministic predictor's certificate, beside the best hold-out bound of four models.

Run as `python -m benchmarks.panel FOLDER`. Each CSV file has a header, and its label last.
Name sections after it to run only those.
Tables in its folders `imbalanced`, `many_classes` and `regression` get sections of their own.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn import ensemble
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC, SVR

import gibbsbound as gb
from benchmarks.common import geometric_mean, load, markdown, on_columns, publish, tables
from gibbsbound.limits import cores

LEARNED = gb.Linear(prior=gb.Learned())


def split(path, seed):
    X, X_test, y, y_test = train_test_split(*load(path), test_size=0.2, random_state=seed)
    return X, y, (X_test, y_test), partial(gb.certify, X, y, seed=seed, n_jobs=1, strict=False)


def two_classes(path, seed):
    X, y, test, certify = split(path, seed)
    panel = {
        "logistic": LogisticRegression(max_iter=1000),
        "SVC": SVC(),
        "forest": ensemble.RandomForestClassifier(random_state=seed),
        "boosting": ensemble.HistGradientBoostingClassifier(random_state=seed),
    }
    row = {
        n: gb.baselines.holdout(X, y, on_columns(m), seed=seed, strict=False).bound
        for n, m in panel.items()
    }
    stack, learned = (certify(model, predictor="single") for model in (gb.Stack(), LEARNED))
    return row | {
        "Stack": stack.bound,
        "error": stack.single.error(*test),
        "Learned": learned.bound,
    }


def imbalanced(path, seed):
    X, y, _, certify = split(path, seed)
    fit, held = train_test_split(np.arange(len(y)), test_size=0.5, random_state=seed)
    model = on_columns(LogisticRegression(max_iter=1000, class_weight="balanced"))
    wrong = model.fit(X.iloc[fit], y.iloc[fit]).predict(X.iloc[held]) != y.iloc[held]
    counts = wrong.groupby(y.iloc[held]).agg(["sum", "size"]).itertuples(index=False)
    balanced = partial(certify, loss=gb.Balanced(), effort=0.25)
    return {
        "hold-out": np.mean([gb.bounds.test_set(errors, m, 0.025) for errors, m in counts]),
        "`Learned`, single": balanced(LEARNED, predictor="single").bound,
        "`Learned`, ensemble": balanced(LEARNED).bound,
        "`Gaussian`, ensemble": balanced().bound,
        "rows of the rare class": y.value_counts().min(),
    }


def misses_allowed(rows, rate, delta):
    """By the binomial tail, or −1."""
    return int(np.sum(stats.binom.cdf(np.arange(rows), rows, rate) < delta)) - 1


def floors(path, seed):
    """False alarms under a sensitivity floor, by hand and by `miss_at_most`. 1 if not reached."""
    (X, y), row = load(path), {}
    rare, halves = (
        y.value_counts().idxmin(),
        train_test_split(X, y, test_size=0.5, random_state=seed),
    )
    model = on_columns(LogisticRegression(max_iter=1000, class_weight="balanced"))
    scores = model.fit(halves[0], halves[2] == rare).decision_function(halves[1])
    sick, well = np.sort(scores[halves[3] == rare]), scores[halves[3] != rare]
    for rate in (0.05, 0.1, 0.25):
        misses = misses_allowed(len(sick), rate, 0.025)
        alarms = len(well) if misses < 0 else int(np.sum(well >= sick[misses]))
        loss = gb.Balanced(miss_at_most={rare: rate})
        made = gb.certify(
            X, y, LEARNED, loss=loss, predictor="single", seed=seed, n_jobs=1, strict=False
        )
        [ours] = (bound for label, bound in made.class_bounds.items() if label != rare)
        row[f"{rate}: by hand"] = gb.bounds.test_set(alarms, len(well), 0.025)
        row[f"{rate}: ours"] = ours if made.reached else 1.0
    return row


def intervals(path, seed):
    """The widths of 90% intervals that hold with 95% confidence."""
    X, y, (X_test, y_test), certify = split(path, seed)
    X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=0.5, random_state=seed)
    panel = {
        "ridge": Ridge(),
        "SVR": SVR(),
        "forest": ensemble.RandomForestRegressor(random_state=seed),
        "boosting": ensemble.HistGradientBoostingRegressor(random_state=seed),
    }
    row, misses = {}, misses_allowed(len(y_held), 0.1, 0.05)
    for name, model in panel.items():
        residuals = np.abs(on_columns(model).fit(X_fit, y_fit).predict(X_held) - y_held)
        row[name] = 2 * np.sort(residuals)[-1 - misses]
    claims = [gb.claims.Coverage(0.9)]
    made = certify(gb.Stack(), loss=gb.Squared(), predictor="single", claims=claims)
    low, high = made.single.predict_interval(X_test).T
    return row | {"Stack": np.mean(high - low), "covered": y_test.between(low, high).mean()}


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


def show_panel(pool, folder, splits):
    table = means(pool, two_classes, folder, splits)
    table["Stack ÷ best"] = table["Stack"] / table.iloc[:, :4].min(axis=1)
    table["Learned ÷ logistic"] = table.pop("Learned") / table["logistic"]
    table.loc["geometric mean"] = table.iloc[:, -2:].apply(geometric_mean)
    show("panel", table)


def show_imbalanced(pool, folder, splits):
    table = means(pool, imbalanced, folder / "imbalanced", 6)
    table.iloc[:, 1:4] = table.iloc[:, 1:4].div(table["hold-out"], axis=0)
    table.loc["geometric mean"] = table.iloc[:, 1:4].apply(geometric_mean)
    show("imbalanced", table)


def show_floors(pool, folder, splits):
    table = means(pool, floors, folder / "imbalanced", splits)
    ratios = table.iloc[:, 1::2].to_numpy() / table.iloc[:, ::2].to_numpy()
    ratios = ratios[table.iloc[:, ::2].to_numpy() < 1]
    note = f"Where the hand-made floor is reached, ours is {geometric_mean(ratios):.3f} of it as a"
    show("floors", table, f"\n\n{note} geometric mean, and at most {ratios.max():.3f}.")


def show_intervals(pool, folder, splits):
    table = means(pool, intervals, folder / "regression", min(splits, 4))
    table["Stack ÷ best"] = table["Stack"] / table.iloc[:, :4].min(axis=1)
    show("intervals", table)


def show_others(pool, folder, splits):
    plain = partial(other_targets, {"": None})
    show("many_classes", means(pool, plain, folder / "many_classes", 1))
    losses = {"absolute: ": gb.Absolute(), "squared: ": gb.Squared()}
    show("regression", means(pool, partial(other_targets, losses), folder / "regression", 1))


SECTIONS = {
    "panel": show_panel, "imbalanced": show_imbalanced, "floors": show_floors,
    "intervals": show_intervals, "others": show_others,
}  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    parser.add_argument("--splits", type=int, default=10)
    options = parser.parse_args()
    with ProcessPoolExecutor(cores()) as pool:
        for name in options.sections:
            SECTIONS[name](pool, options.folder, options.splits)


if __name__ == "__main__":
    main()
