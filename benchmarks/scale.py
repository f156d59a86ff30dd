"""Time and memory on long tables, on real ones and at start-up, beside an earlier release.

Run as `python -m benchmarks.scale [FOLDER] [--release CHECKOUT]`. FOLDER has the public tables,
and CHECKOUT is a copy of the release to compare with. Every figure is from a fresh process.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import gibbsbound as gb
from benchmarks.common import ROOT, fastest, load, markdown, publish, standardised, tables, timed

PROGRAM = """
import json, resource, time, warnings
import numpy as np, pandas as pd, gibbsbound as gb
warnings.simplefilter("ignore")
def long(rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 20))
    return X, np.where((X[:, 0] > 0) != (rng.random(rows) < 0.1), 1, -1)
def table(path):
    rows = pd.read_csv(path)
    return rows.iloc[:, :-1], rows.iloc[:, -1]
gb.certify(*long(100), effort=0.01)
X, y = {rows}
found = []
for seed in range({seeds}):
    start = time.perf_counter()
    bound = gb.certify(X, y, seed=seed, n_jobs={threads}).bound
    found.append((time.perf_counter() - start, bound))
print(json.dumps([*np.mean(found, axis=0), resource.getrusage(0).ru_maxrss / 1e3]))
"""

SWEEP = """
import json, time, warnings
import pandas as pd, gibbsbound as gb
warnings.simplefilter("ignore")
rows = pd.read_csv({path!r})
X, y = rows.iloc[:, :-1], rows.iloc[:, -1]
gb.sweep(X.iloc[:200, :1], y[:200], effort=0.01)
start = time.perf_counter()
path = gb.sweep(X, y, beta_max={betas}[-1], effort=0.5, seed=0, n_jobs=1)
print(json.dumps([time.perf_counter() - start, *(path.at(b).log_z_se for b in {betas})]))
"""
SWEEP_BETAS = 1000, 3000, 10_000


def python(folder, *arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(
        command, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)} | environment
    )


def certified(folder, rows, seeds=1, threads=1):
    """Return the seconds, the bound and the peak megabytes of `certify` in one checkout."""
    return json.loads(python(folder, "-c", PROGRAM.format(rows=rows, seeds=seeds, threads=threads)))


def beside(release, rows, seconds, bound, seeds=1):
    if release is None:
        return "", ""
    old_seconds, old_bound, _ = certified(release, rows, seeds)
    return f"{seconds / old_seconds:.2f}", f"{bound / old_bound:.3f}"


def long_tables(release):
    table = []
    for size in (10**5, 10**6, 10**7):
        seconds, bound, peak = certified(ROOT, rows := f"long({size})")
        memory = f"{peak:.0f}", f"{2 * size * 160 / 1e6 + 500:.0f}"
        ratios = beside(release if size < 10**7 else None, rows, seconds, bound)
        table.append((f"{size:,}", f"{seconds:.1f}", f"{bound:.4f}", *ratios, *memory))
    header = [
        "rows",
        "seconds",
        "certificate",
        "time ÷ release",
        "bound ÷ release",
        "peak MB",
        "2·X + 500 MB",
    ]
    return markdown(header, table)


def real_tables(folder, release):
    table, paths = [], tables(folder)
    for name in ("wdbc", "spambase", "mnist_4v9", "adult"):
        (X, y), rows = load(paths[name]), f"table({str(paths[name].resolve())!r})"
        seconds, bound, _ = certified(ROOT, rows, 3)
        fit = partial(
            LogisticRegression(max_iter=1000).fit,
            standardised(X),
            np.unique(y, return_inverse=True)[1],
        )
        ratios = (
            f"{seconds / fastest(fit)[0]:.0f}",
            f"{seconds / certified(ROOT, rows, 3, 2)[0]:.2f}",
        )
        shape = "{:,} × {}".format(*X.shape)
        table.append(
            (
                name,
                shape,
                f"{seconds:.1f}",
                f"{bound:.4f}",
                *beside(release, rows, seconds, bound, 3),
                *ratios,
            )
        )
    header = [
        "table", "shape", "seconds", "certificate", "time ÷ release", "bound ÷ release",
        "× logistic regression", "two threads gain",
    ]  # fmt: skip
    return markdown(header, table)


def other_problems(folder):
    rng, rows, columns = np.random.default_rng(0), 1000, 19_000
    labels, words = rng.integers(0, 2, rows), np.minimum(rng.zipf(1.2, (rows, 30)), columns - 1)
    words[:, :3] = 20 * labels[:, None] + rng.integers(0, 24, (rows, 3))
    places = np.repeat(np.arange(rows), 30), words.ravel()
    wide = sparse.csr_matrix((np.ones(words.size), places), (rows, columns))
    problems = {"wide and sparse": ((wide, labels), gb.ZeroOne())}
    for name, loss in (
        ("spambase", gb.Logistic()),
        ("regression/abalone", gb.Squared()),
        ("regression/abalone", gb.Absolute()),
        ("many_classes/segment", gb.ZeroOne()),
        ("many_classes/segment", gb.Logistic()),
        ("many_classes/letter", gb.ZeroOne()),
    ):
        path = next(Path(folder).glob(f"{name}.csv*"))
        problems[f"{Path(name).name}, `{loss!r}`"] = load(path), loss
    table = []
    for name, ((X, y), loss) in problems.items():
        certify = partial(gb.certify, X, y, loss=loss, seed=0, n_jobs=1)
        certify(beta=1, effort=1e-3)  # compiles
        made, seconds = timed(certify)
        shape, classes = "{:,} × {:,}".format(*X.shape), len(made.classes) or ""
        table.append((name, shape, classes, f"{seconds:.1f}", f"{made.bound:.4f}"))
    return markdown(["problem", "shape", "classes", "seconds", "certificate"], table)


def long_sweep(folder, release):
    program = SWEEP.format(path=str(tables(folder)["adult"].resolve()), betas=SWEEP_BETAS)
    now, old = (np.array(json.loads(python(own, "-c", program))) for own in (ROOT, release))
    rows = [
        (name, f"{found[0]:.0f}", *(f"{error:.3f}" for error in found[1:]))
        for name, found in (("now", now), ("the release", old))
    ]
    ratios = now[0] / old[0] * (now[1:] / old[1:]) ** 2
    rows.append(("time for the same error", "", *(f"{ratio:.2f}" for ratio in ratios)))
    return markdown(["", "seconds", *(f"error at β = {beta:,}" for beta in SWEEP_BETAS)], rows)


def start_up(release):
    first = ("-m", "gibbsbound", "certify", "data/wdbc.csv")
    commands = {
        "`import numba`": ("-c", "import numba"),
        "`import gibbsbound`": ("-c", "import gibbsbound"),
        "`gibbsbound --help`": ("-m", "gibbsbound", "--help"),
        "`gibbsbound certify data/wdbc.csv`": first,
    }
    calls = (partial(python, ROOT, *command) for command in commands.values())
    times = dict(zip(commands, fastest(*calls, repeats=3), strict=True))

    def cold(folder):
        with tempfile.TemporaryDirectory() as empty:
            return timed(partial(python, folder, *first, NUMBA_CACHE_DIR=empty))[1]

    folders = {"the same, with a cold cache": ROOT, "the release, with a cold cache": release}
    times |= {name: min(cold(own), cold(own)) for name, own in folders.items() if own}
    rows = [(name, f"{t:.2f}", f"{t / times['`import numba`']:.2f}") for name, t in times.items()]
    return markdown(["command", "seconds", "× `import numba`"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--release")
    options = parser.parse_args()
    publish("performance.md", "start_up", start_up(options.release))
    publish("performance.md", "long_tables", long_tables(options.release))
    if options.folder:
        publish("performance.md", "real_tables", real_tables(options.folder, options.release))
        publish("performance.md", "other_problems", other_problems(options.folder))
    if options.folder and options.release:
        publish("performance.md", "long_sweep", long_sweep(options.folder, options.release))
