"""Log evidence beside nautilus and dynesty, on one core and on the same NumPy functions.

Run as `python -m benchmarks.nested`. Needs the `bench` extra. nautilus takes minutes a run, so the
peers' runs are kept in build/nested.jsonl. Delete that to time them again.
"""

import json
import time
import warnings

import numba
import numpy as np

import gibbsbound as gb
from benchmarks.common import ROOT, markdown, publish, timed
from benchmarks.efficiency import one_core, rounded
from benchmarks.landscapes import LANDSCAPES

KEPT = ROOT / "build/nested.jsonl"
SEEDS = 20


def nautilus(landscape, seed):
    from nautilus import Sampler

    sampler = Sampler(
        lambda u: landscape.low + (landscape.high - landscape.low) * u,
        lambda w: -landscape.loss(w), landscape.size, vectorized=True, seed=seed,
    )  # fmt: skip
    sampler.run()
    return sampler.log_z, sampler.n_eff**-0.5, sampler.n_like


def dynesty(landscape, seed):
    from dynesty import NestedSampler

    sampler = NestedSampler(
        lambda w: -landscape.loss(w),
        lambda u: landscape.low + (landscape.high - landscape.low) * u,
        landscape.size, rstate=np.random.default_rng(seed),
    )  # fmt: skip
    sampler.run_nested(print_progress=False)
    results = sampler.results
    return results.logz[-1], results.logzerr[-1], results.ncall.sum()


def ours(problem, seed):
    comparison = gb.compare(problem, seed=seed, n_jobs=1)
    return comparison.log_evidence, comparison.log_evidence_se, comparison.calls


def peer_seeds(name):
    """nautilus takes 6 minutes or far more on the eggbox, and 15 on Rosenbrock."""
    return {nautilus: 2 if name.startswith("shells") else 1, dynesty: 6}


def run(sampler, subject, seed):
    """Return log Z, its stated error, the calls and the CPU seconds."""
    figures, seconds = timed(lambda: sampler(subject, seed), time.process_time)
    return [*map(float, figures), seconds]


def kept(peer, name, seed):
    """Return a peer's run, making it if it is not on file."""
    KEPT.parent.mkdir(exist_ok=True)
    KEPT.touch()
    key = [peer.__name__, name, seed]
    for line in map(json.loads, KEPT.read_text().splitlines()):
        if line[:3] == key:
            return line[3:]
    with warnings.catch_warnings(action="ignore"):
        figures = run(peer, LANDSCAPES[name], seed)
    with KEPT.open("a") as file:
        print(json.dumps(key + figures), file=file)
    return figures


def summarised(runs, exact):
    """Return the RMS error, the RMS of the errors over the stated ones, calls and seconds."""
    estimates, stated, calls, seconds = np.transpose(runs)
    errors = estimates - exact
    rms = np.sqrt([np.mean(errors**2), np.mean((errors / stated) ** 2)])
    return *rms, calls.mean(), seconds.mean()


def break_even(own, peer):
    """Return the added cost of a call from which a peer has less squared error × time."""
    (error, _, calls, seconds), (their_error, _, their_calls, their_seconds) = own, peer
    slope = error**2 * calls - their_error**2 * their_calls
    return (their_error**2 * their_seconds - error**2 * seconds) / slope if slope > 0 else np.inf


def measured(landscape):
    """Return our own figures for each way of calling."""
    problems = {
        "vectorised": landscape.problem(vectorized=True),
        "compiled": landscape.problem(numba.njit(landscape.loss)),
        "point by point": landscape.problem(),
    }
    own = {}
    for way, problem in problems.items():
        gb.compare(problem, seed=SEEDS, effort=0.1)  # compiling is left out
        runs = [run(ours, problem, seed) for seed in range(SEEDS)]
        own[way] = summarised(runs, exact := landscape.log_evidence())
        print(way, own[way], "worst", max(abs(each[0] - exact) for each in runs), flush=True)
    return own


def rows(name, own):
    exact = LANDSCAPES[name].log_evidence()
    peers = {
        peer.__name__: summarised([kept(peer, name, seed) for seed in range(seeds)], exact)
        for peer, seeds in peer_seeds(name).items()
    }
    best = min(error**2 * seconds for error, _, _, seconds in peers.values())
    for sampler, figures in (own | peers).items():
        error, z, calls, seconds = figures
        cost = min(break_even(figures, peer) for peer in peers.values())
        wins = "" if sampler in peers else f"{1e3 * cost:.2g} ms".replace("inf ms", "never")
        yield (
            name, sampler, f"{error:.2g}", f"{z:.2f}", f"{round(calls, -3):,.0f}",
            rounded(seconds), rounded(best / (error**2 * seconds)), wins,
        )  # fmt: skip


def main():
    one_core()
    warnings.simplefilter("ignore", gb.ConvergenceWarning)
    header = [
        "problem", "sampler", "RMS error", "÷ stated", "calls", "CPU s", "× the better peer",
        "a peer wins from",
    ]  # fmt: skip
    own = {name: measured(landscape) for name, landscape in LANDSCAPES.items()}
    table = markdown(header, [row for name in LANDSCAPES for row in rows(name, own[name])])
    publish("performance.md", "nested", table)


if __name__ == "__main__":
    main()
