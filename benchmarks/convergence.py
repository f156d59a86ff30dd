"""Whether `sweep` and `sample` converge by themselves, and the certified sweep beside `certify`.

Run as `python -m benchmarks.convergence FOLDER`. Each CSV file has a header, and its label last.
"""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import gibbsbound as gb
from benchmarks.common import certify, load, markdown, publish, tables, timed
from gibbsbound.limits import cores

LONG = 8  # times the default effort


def verdict(result, seconds):
    if result.converged:
        return f"converged, {seconds:.1f} s"
    outcome = "names its budget" if "budget" in result.problems[-1] else "failed"
    return f"**{outcome}**, {seconds:.1f} s"


def row(name, path):
    warnings.simplefilter("ignore", gb.ConvergenceWarning)
    X, y = load(path)

    def run(study, **options):
        return timed(partial(study, X, y, seed=0, n_jobs=1, **options), time.process_time)

    m = run(gb.sweep, beta_max=1, effort=0.1)[0].m  # which also loads the kernels
    one, base = run(certify)
    proven, proving = run(gb.sweep, method="annealing", strict=False)
    swept, sweeping = run(gb.sweep)
    gap = swept.best.bound_estimate / run(gb.sweep, effort=LONG)[0].best.bound_estimate - 1
    least = proven.best.bound
    cells = (
        name,
        f"{least:.4f} ({least / one.bound:.3f}), {proving:.1f} s ({proving / base:.1f})",
        f"{verdict(swept, sweeping)} ({sweeping / proving:.1f})",
        f"{gap:+.2%}",
        verdict(*run(gb.sample, beta=1.5 * m, prior_rows=len(y) - m)),
    )
    print(*cells, sep=" | ", flush=True)
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    found = tables(parser.parse_args().folder)
    with ProcessPoolExecutor(cores()) as pool:
        rows = list(pool.map(row, found, found.values()))
    header = [
        "table", "certified sweep (÷ `certify`)", "`sweep` (÷ certified sweep)", "from a long one",
        "`sample`",
    ]  # fmt: skip
    publish("performance.md", "convergence", markdown(header, rows))


if __name__ == "__main__":
    main()
