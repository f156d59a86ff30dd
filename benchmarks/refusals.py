"""How often tables of independent rows are refused, and how often dependent ones are not."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.common import markdown, publish
from gibbsbound import notices
from gibbsbound.tables import dependence, labels
from gibbsbound.tables.rows import Rows
from gibbsbound.tables.table import as_table

KINDS = "plain", "coarse", "counts", "sparse", "categories", "clusters", "curves", "few kinds"
ORDERS = "shuffled", "label", "columns", "all columns", "label and column", "score", "date"


def independent(seed):
    """Return a table of independent rows, its target, its kind and its order."""
    rng = np.random.default_rng(seed)
    rows = int(np.exp(rng.uniform(np.log(10), np.log(3000))))
    width, kind, order = rng.choice([1, 2, 3, 5, 10, 30]), rng.choice(KINDS), rng.choice(ORDERS)
    shared, group = rng.choice([0, 0.5, 0.9, 0.999]), rng.integers(rng.integers(2, 16), size=rows)
    Z = shared**0.5 * rng.normal(size=(rows, 1)) + (1 - shared) ** 0.5 * rng.normal(
        size=(rows, width)
    )
    values = {
        "coarse": np.round(Z * rng.choice([0.5, 2, 10, 100])),
        "counts": np.log1p(rng.poisson(np.exp(2 * Z))),
        "sparse": np.where(rng.choice([1, 2]) < Z, np.round(Z, rng.choice([0, 5])), 0),
        "clusters": Z + 8 * rng.normal(size=(16, width))[group],
        "curves": np.c_[Z[:, 0], np.sin(Z[:, :1] * np.arange(1, width)) + 0.05 * Z[:, 1:]],
        "few kinds": rng.normal(size=(16, width))[group % 8],
    }.get(kind, Z)
    X = pd.DataFrame(values).add_prefix("x")
    score = values @ rng.normal(size=width)
    score = score / (score.std() or 1) + rng.choice([0, 0.1, 1]) * rng.normal(size=rows)
    if kind == "categories":
        X = X.apply(lambda own: pd.cut(own, rng.integers(2, 30), labels=False)).map("c{}".format)
    if kind == "clusters" and rng.random() < 0.5:
        X["kind"] = group
    if rng.random() < 0.2:
        X["store_id"] = rng.integers(rng.integers(5, 200), size=rows)
    if rng.random() < 0.2:
        X["x0"] = X["x0"].where(rng.random(rows) < 0.9)
    y = [score, 1 * (score > 0), 1 * (score > 1), np.digitize(score, [-1, 0, 1])][rng.integers(4)]
    if order == "date":
        X["date"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=rows), "D")
        X["month"] = X["date"].dt.month
    columns = list(rng.permutation(X.columns))
    keys = {
        "shuffled": [], "label": ["y"], "columns": columns[:2], "all columns": columns,
        "label and column": ["y", columns[0]], "score": ["score"], "date": ["date"],
    }[order]  # fmt: skip
    rising = list(rng.random(len(keys)) < 0.5)
    table = X.assign(y=y, score=score).sort_values(keys, ascending=rising)
    return table[X.columns], table["y"].to_numpy(), str(kind), str(order)


def dependent(fault, seed):
    """Return a table of 100 to 3000 rows that has a fault, and its labels."""
    rng = np.random.default_rng(seed)
    rows, width = int(np.exp(rng.uniform(np.log(100), np.log(3000)))), rng.integers(2, 12)
    Z, name = rng.normal(size=(rows, width + 1)), fault.partition(",")[0]
    unit = np.arange(rows) // rng.integers(3, min(20, rows // 25) + 1)
    if name == "time series":
        memory = float(fault.split()[-1])
        Z = lfilter(
            [(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=(rows + 500, width + 1)), 0
        )[500:]
    elif name == "patients":
        Z = Z[unit] + (0.1 if "code" in fault else 0.4) * rng.normal(size=Z.shape)
    X, y = pd.DataFrame(Z[:, 1:].round(3)).add_prefix("x"), Z[:, 0] + Z[:, 1] > 0
    if "timestamp" in fault:
        X["when"] = pd.date_range("2020", periods=rows, freq="h")
    if "shuffled" in fault:
        X["code" if "code" in fault else "patient_id"] = rng.permutation(rows)[unit]
    rare = np.flatnonzero(y := Z[:, 1] + Z[:, 0] > 1.3 if "rare" in fault else y)
    taken = {
        "copies, every row twice": np.tile(np.arange(rows), 2),
        "copies, of a fifth": np.r_[:rows, : rows // 5],
        "copies, bootstrap": rng.integers(rows, size=rows),
        "copies, of a rare class": np.r_[:rows, rng.choice(rare, rows // 2) if len(rare) else []],
    }.get(fault, np.arange(rows)).astype(int)
    taken = rng.permutation(taken) if "shuffled" in fault or name == "copies" else taken
    return X.iloc[taken], y[taken]


FAULTS = [
    *(f"time series, correlation {memory}" for memory in (0.5, 0.8, 0.9, 0.99)),
    "time series, with a timestamp, 0.9",
    "patients, in order, with no ID",
    "patients, shuffled, with an ID",
    "patients, shuffled, with a code",
    *(
        f"copies, {how}"
        for how in ("every row twice", "of a fifth", "bootstrap", "of a rare class")
    ),
]


def verdict(X, y):
    """Return "refused", "caveat" or "passed", and the reason."""
    y = np.asarray(y)
    plain = y.dtype.kind == "f" or len(np.unique(y)) < 2
    classes, targets = ((), y.astype(float)) if plain else labels.fit(y, len(y))
    with notices.keeping_caveats(quiet=True):
        rows = Rows(as_table(X), np.arange(len(y)), targets, classes, None)
    with notices.keeping_caveats(quiet=True) as caveats:
        try:
            dependence.examine(rows, strict=True)
        except notices.VoidGuarantee as error:
            return "refused", str(error)
    return ("caveat", caveats[0]) if caveats else ("passed", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=5000)
    parser.add_argument(
        "--first-seed", type=int, default=20_000, help="lower ones tuned the checks"
    )
    parser.add_argument("--folder", type=Path, help="also judge these CSV files, label last")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.tables)
    innocent = [verdict(*independent(seed)[:2])[0] for seed in seeds]
    rows = [(f"independent rows ({len(seeds):,} tables)", innocent.count("refused"), "")]
    for fault in FAULTS:
        counts = Counter(verdict(*dependent(fault, seed))[0] for seed in seeds[:100])
        rows.append((f"{fault} ({counts.total()})", counts["refused"], counts["caveat"]))
    publish("guarantee.md", "refusals", markdown(["tables of", "refused", "only a caveat"], rows))
    for path in sorted(options.folder.rglob("*.csv*")) if options.folder else ():
        table = pd.read_csv(path)
        found, reason = verdict(table.iloc[:, :-1], table.iloc[:, -1])
        print(path.name, found, reason[:150])


if __name__ == "__main__":
    main()
