"""Accuracy for each CPU second, beside BlackJAX and emcee. Needs the `bench` extra."""

import os
import time
from collections import defaultdict
from functools import partial

import numpy as np

import gibbsbound as gb
from benchmarks import peers
from benchmarks.common import ROOT, markdown, publish, timed, wdbc
from gibbsbound.plots.style import COLORS
from gibbsbound.sweeps.diagnostics import statistics
from tests.exact import PLAIN, Planes

SEEDS = 100
FEW_SEEDS = 6  # for the peers that are far behind the best
# Particles, steps in a stage and step scale; and live points and slices. The best that we found.
BLACKJAX, WASTE_FREE, NESTED = (512, 200, 0.8), (32, 600, 0.8), (100, 20)
HELPED = "the same, given a reference"


def measure(samplers, seeds, summarise=float):
    """Return each sampler's summarised results and mean CPU time.

    The samplers take turns, after a run that compiles them.
    """
    for run in samplers.values():
        run(seeds)
    results, seconds = defaultdict(list), defaultdict(float)
    for seed in range(seeds):
        for name, run in samplers.items():
            result, duration = timed(partial(run, seed), time.process_time)
            results[name].append(summarise(result))
            seconds[name] += duration / seeds
    return {name: (np.array(results[name]), seconds[name]) for name in samplers}


def efficiency_table(measured, exact):
    """Return a table of errors and times, and the efficiencies. Our own names are in backticks."""
    rows = []
    for name, (values, seconds) in measured.items():
        squared = np.mean((values - exact) ** 2)
        rows.append((name, squared**0.5, seconds, 1 / (squared * seconds)))
    best = max(row[3] for row in rows if "`" not in row[0] and row[0] != HELPED)
    table = [(name, *map(rounded, (*figures, figures[-1] / best))) for name, *figures in rows]
    header = ["sampler", "RMS error", "CPU s", "efficiency", "× best peer"]
    return markdown(header, table), {row[0]: row[3] for row in rows}


def draw_table(samplers, seeds):
    """Return a table of effective draws a second beside the best peer's, and the rates."""

    def summarise(draws):
        return draws.mean(axis=(0, 1)), draws.var(axis=(0, 1)), statistics(draws)["ess"]

    rows = []
    for name, (runs, seconds) in measure(samplers, seeds, summarise).items():
        means, variances, claimed = runs.swapaxes(0, 1)
        seen = 1 / np.mean(means.var(axis=0, ddof=1) / variances.mean(axis=0))
        rows.append((name, seconds, claimed.mean() / seconds, seen / seconds))
    peer_claimed, peer_seen = np.max([row[2:] for row in rows if "`" not in row[0]], axis=0)
    table = [
        (name, *map(rounded, (seconds, claimed, claimed / peer_claimed, seen, seen / peer_seen)))
        for name, seconds, claimed, seen in rows
    ]
    header = ["sampler", "CPU s", "ESS/s by ArviZ", "× peer", "ESS/s by seeds", "× peer"]
    return markdown(header, table), {row[0]: row[3] for row in rows}


def log_z_table(X, y, exact, beta=1500.0, seeds=SEEDS):
    samplers = {
        "`sweep`": lambda s: gb.sweep(X, y, PLAIN, beta_max=beta, seed=s, n_jobs=1).at(beta).log_z,
        "`certify`": lambda s: gb.certify(X, y, PLAIN, beta=beta, seed=s, n_jobs=1).log_z,
        "BlackJAX {} × {} at {}/√d".format(*BLACKJAX): peers.blackjax_log_z(
            X * y[:, None], beta, *BLACKJAX
        ),
    }
    signed, draws = X * y[:, None], gb.sample(X, y, PLAIN, beta=beta, seed=0).coefficient_draws
    draws = draws.reshape(-1, X.shape[1])
    reference = draws.mean(axis=0), np.linalg.cholesky(np.cov(draws.T))
    samplers[HELPED] = peers.blackjax_log_z(signed, beta, *BLACKJAX, reference=reference)
    others = {
        "waste-free {} × {} at {}/√d".format(*WASTE_FREE): peers.blackjax_log_z(
            signed, beta, *WASTE_FREE, waste_free=True
        ),
        "nested, {} × {}".format(*NESTED): peers.nested_log_z(
            peers.counting(signed, beta), X.shape[1], *NESTED
        ),
    }
    return efficiency_table(measure(samplers, seeds) | measure(others, FEW_SEEDS), exact)


def wdbc_table(seeds=12):
    X, y = wdbc()
    beta = 1.5 * len(y)

    def ours(seed, **options):
        return gb.sample(X, y, PLAIN, beta=beta, seed=seed, n_jobs=1, **options).coefficient_draws

    samplers = {
        "`sample`, tempering": ours,
        "`sample`, long Metropolis": partial(ours, method="metropolis", draws=50_000, effort=0.3),
        "emcee": partial(peers.emcee_draws, X * y[:, None], beta),
    }
    return draw_table(samplers, seeds)


def draw(panels):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    for ax, (title, bars) in zip(figure.subplots(len(panels)), panels.items(), strict=True):
        colors = [COLORS[0] if "`" in name else COLORS[6] for name in bars]
        drawn = ax.barh([name.replace("`", "") for name in bars], list(bars.values()), color=colors)
        ax.bar_label(drawn, [f" {rounded(value)}" for value in bars.values()])
        ax.set(xlabel=title, xmargin=0.15)
        ax.invert_yaxis()
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/images/efficiency.png", dpi=100)


def rounded(value):
    """Write a figure to three digits, with no exponent."""
    return f"{float(f'{value:.3g}'):,g}"


def one_core():
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def main():
    one_core()
    problem = Planes(10, 100)
    log_z, efficiencies = log_z_table(problem.X, problem.y, problem.log_z(1500))
    publish("performance.md", "log_z", log_z)
    draws, rates = wdbc_table()
    publish("performance.md", "draws", draws)
    draw(
        {
            "efficiency of log Z in 20 dimensions": efficiencies,
            "effective draws a CPU second on wdbc": rates,
        }
    )


if __name__ == "__main__":
    main()
