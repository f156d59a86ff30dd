"""Time and memory on long tables, on two threads, and at start-up.

An optional argument names a folder of CSV files, of which the largest are timed too.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

import gibbsbound as gb
from benchmarks.common import ROOT, fastest, load, markdown, publish, standardised, tables, timed

LONG_TABLE = """
import json, resource, sys, time, gibbsbound as gb
from tests.exact import line
gb.certify(*line(100), effort=0.01)
X, y = line(int(sys.argv[1]), 20)
start = time.perf_counter()
made = gb.certify(X, y, seed=0, n_jobs=1)
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps([seconds, peak / 1e3, X.nbytes / 1e6, made.bound, made.kl]))
"""


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, cwd=ROOT, env=os.environ | environment)


def long_tables():
    rows, last = [], None
    for size in (10**4, 10**5, 10**6):
        seconds, peak, data, bound, kl = json.loads(python("-c", LONG_TABLE, size))
        growth, last = f"{seconds / last:.1f}" if last else "", seconds
        memory = f"{peak:.0f}", f"{4 * data + 500:.0f}"
        rows.append((f"{size:,}", f"{seconds:.1f}", growth, *memory, f"{bound:.4f}", f"{kl:.0f}"))
    header = ["rows", "seconds", "× previous", "peak MB", "4·X + 500 MB", "certificate", "KL"]
    return markdown(header, rows)


def real_tables(folder):
    loaded = {name: load(path) for name, path in tables(folder).items()}
    rows = []
    for name in sorted(loaded, key=lambda name: -loaded[name][0].size)[:3]:
        X, y = loaded[name]
        run = partial(gb.certify, X, y, seed=0)
        fit = partial(
            LogisticRegression(max_iter=1000).fit,
            standardised(X),
            np.unique(y, return_inverse=True)[1],
        )
        one, two, logistic = fastest(partial(run, n_jobs=1), partial(run, n_jobs=2), fit, repeats=3)
        shape, ratios = "{:,} × {}".format(*X.shape), (f"{one / two:.2f}", f"{one / logistic:.0f}")
        rows.append((name, shape, f"{run().bound:.4f}", f"{one:.1f}", *ratios))
    header = [
        "table",
        "shape",
        "certificate",
        "seconds",
        "two threads gain",
        "× logistic regression",
    ]
    return markdown(header, rows)


def start_up():
    first = ("-m", "gibbsbound", "certify", "data/wdbc.csv")
    commands = {
        "`import numba`": ("-c", "import numba"),
        "`import gibbsbound`": ("-c", "import gibbsbound"),
        "`gibbsbound --help`": ("-m", "gibbsbound", "--help"),
        "`from gibbsbound import certify`": ("-c", "from gibbsbound import certify"),
        "`gibbsbound certify data/wdbc.csv`": first,
    }
    calls = (partial(python, *command) for command in commands.values())
    times = dict(zip(commands, fastest(*calls), strict=True))
    with tempfile.TemporaryDirectory() as empty:
        _, cold = timed(partial(python, *first, NUMBA_CACHE_DIR=empty))
    times["the same, with a cold cache"] = cold
    rows = [(name, f"{t:.2f}", f"{t / times['`import numba`']:.2f}") for name, t in times.items()]
    return markdown(["command", "seconds", "× `import numba`"], rows)


if __name__ == "__main__":
    publish("performance.md", "start_up", start_up())
    publish("performance.md", "long_tables", long_tables())
    if len(sys.argv) > 1:
        publish("performance.md", "real_tables", real_tables(sys.argv[1]))
