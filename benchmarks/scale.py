"""Time and memory on long tables, on real ones and at start-up.

Run as `python -m benchmarks.scale [FOLDER]`, where FOLDER has the public tables.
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


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
    return subprocess.check_output(command, cwd=ROOT, env=os.environ | environment)


def certified(rows, seeds=1, threads=1):
    """Return the seconds, the bound and the peak megabytes of `certify` in a fresh process."""
    program = PROGRAM.format(rows=rows, seeds=seeds, threads=threads)
    python("-c", program)  # fills the cache: a smaller run would not need every kernel
    return json.loads(python("-c", program))


def long_tables():
    table = []
    for size in (10**5, 10**6, 10**7):
        seconds, bound, peak = certified(f"long({size})")
        memory = f"{peak:.0f}", f"{2 * size * 160 / 1e6 + 500:.0f}"
        table.append((f"{size:,}", f"{seconds:.1f}", f"{bound:.4f}", *memory))
    return markdown(["rows", "seconds", "certificate", "peak MB", "2·X + 500 MB"], table)


def real_tables(folder):
    table, paths = [], tables(folder)
    for name in ("wdbc", "spambase", "mnist_4v9", "adult"):
        (X, y), rows = load(paths[name]), f"table({str(paths[name].resolve())!r})"
        seconds, bound, _ = certified(rows, 3)
        places = np.unique(y, return_inverse=True)[1]
        fit = partial(LogisticRegression(max_iter=1000).fit, standardised(X), places)
        ratios = f"{seconds / fastest(fit)[0]:.0f}", f"{seconds / certified(rows, 3, 2)[0]:.2f}"
        table.append(
            (name, "{:,} × {}".format(*X.shape), f"{seconds:.1f}", f"{bound:.4f}", *ratios)
        )
    header = ["seconds", "certificate", "× logistic regression", "two threads gain"]
    return markdown(["table", "shape", *header], table)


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
        certify = partial(gb.certify, X, y, loss=loss, seed=0, n_jobs=1, strict=False)
        certify()  # compiles
        made, seconds = timed(certify)
        shape, classes = "{:,} × {:,}".format(*X.shape), len(made.classes) or ""
        table.append((name, shape, classes, f"{seconds:.1f}", f"{made.bound:.4f}"))
    return markdown(["problem", "shape", "classes", "seconds", "certificate"], table)


def start_up():
    first = ("-m", "gibbsbound", "certify", "data/wdbc.csv")
    commands = {
        "`import numba`": ("-c", "import numba"),
        "`import gibbsbound`": ("-c", "import gibbsbound"),
        "`gibbsbound --help`": ("-m", "gibbsbound", "--help"),
        "`gibbsbound certify data/wdbc.csv`": first,
    }
    calls = (partial(python, *command) for command in commands.values())
    times = dict(zip(commands, fastest(*calls, repeats=7), strict=True))
    with tempfile.TemporaryDirectory() as empty:
        cold = timed(partial(python, *first, NUMBA_CACHE_DIR=empty))[1]
    times["the same, with a cold cache"] = cold
    rows = [(name, f"{t:.2f}", f"{t / times['`import numba`']:.2f}") for name, t in times.items()]
    return markdown(["command", "seconds", "× `import numba`"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    folder = parser.parse_args().folder
    publish("performance.md", "start_up", start_up())
    publish("performance.md", "long_tables", long_tables())
    if folder:
        publish("performance.md", "real_tables", real_tables(folder))
        publish("performance.md", "other_problems", other_problems(folder))
