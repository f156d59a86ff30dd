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


def verdict(study, path):
    warnings.simplefilter("ignore", gb.ConvergenceWarning)
    X, y = load(path)
    m = certify(X, y, beta=1, effort=1e-3).m
    run = gb.sweep if study == "sweep" else partial(gb.sample, beta=1.5 * m, prior_rows=len(y) - m)
    result, seconds = timed(partial(run, X, y, seed=0, n_jobs=1), time.process_time)
    if result.converged:
        outcome = "converged"
    else:
        outcome = "**names its budget**" if "budget" in result.problems[-1] else "**failed**"
    print(path.name, study, round(seconds), result.problems, flush=True)
    return f"{outcome}, {seconds:.0f} s"


def certified(path):
    """Return the certified sweep's least bound and seconds, each also over `certify`'s."""
    (X, y), options = load(path), {"seed": 0, "n_jobs": 1}
    certify(X, y, beta=1, effort=1e-3)  # loads the kernels
    one, base = timed(lambda: certify(X, y, **options).bound, time.process_time)
    sweep = partial(gb.sweep, X, y, method="annealing", strict=False, **options)
    least, seconds = timed(lambda: sweep().best.bound, time.process_time)
    return f"{least:.4f} ({least / one:.3f}), {seconds:.1f} s ({seconds / base:.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    with ProcessPoolExecutor(cores()) as pool:
        futures = {
            name: [pool.submit(verdict, study, path) for study in ("sweep", "sample")]
            + [pool.submit(certified, path)]
            for name, path in tables(parser.parse_args().folder).items()
        }
        rows = [(name, *(future.result() for future in own)) for name, own in futures.items()]
    header = ["table", "`sweep`", "`sample`", "certified sweep (÷ `certify`)"]
    publish("performance.md", "convergence", markdown(header, rows))


if __name__ == "__main__":
    main()
