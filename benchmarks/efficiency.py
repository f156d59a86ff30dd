"""Accuracy for each CPU second, beside BlackJAX and emcee. Needs the `bench` extra."""

import os
import time
from collections import defaultdict
from functools import partial

import numpy as np

import gibbsbound as gb
from benchmarks import peers
from benchmarks.common import ROOT, markdown, publish, timed, wdbc
from gibbsbound.plots import COLORS
from gibbsbound.results.diagnostics import statistics
from tests.exact import PLAIN, Planes

SEEDS = 40
# (particles, steps in a stage, step scale)
BLACKJAX = {20: [(1024, 200, 1.2), (512, 200, 0.8)], 100: [(1024, 200, 1.2)]}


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


def log_z_rows(X, y, exact, beta=1500.0, seeds=SEEDS):
    """Return (sampler, RMS error, CPU seconds, efficiency, ratio to the best peer)."""
    samplers = {
        "`sweep`": lambda s: gb.sweep(X, y, PLAIN, beta_max=beta, seed=s, n_jobs=1).at(beta).log_z,
        "`certify`": lambda s: gb.certify(X, y, PLAIN, beta=beta, seed=s, n_jobs=1).log_z,
    }
    for settings in BLACKJAX[X.shape[1]]:
        name = "BlackJAX {} × {} at {}/√d".format(*settings)
        samplers[name] = peers.blackjax_log_z(X * y[:, None], beta, *settings)
    rows = []
    for name, (values, seconds) in measure(samplers, seeds).items():
        squared = np.mean((values - exact) ** 2)
        rows.append((name, squared**0.5, seconds, 1 / (squared * seconds)))
    return [(*row, row[3] / max(peer[3] for peer in rows[2:])) for row in rows]


def draw_rows(seeds=30):
    """Return (sampler, CPU seconds, effective draws a second by ArviZ, and by the seeds)."""
    X, y = wdbc()
    beta = 1.5 * len(y)

    def ours(seed, **options):
        return gb.sample(X, y, PLAIN, beta=beta, seed=seed, n_jobs=1, **options).coefficient_draws

    def summarise(draws):
        return draws.mean(axis=(0, 1)), draws.var(axis=(0, 1)), statistics(draws)["ess"]

    samplers = {
        "`sample`, tempering": ours,
        "`sample`, Metropolis": partial(ours, method="metropolis"),
        "`sample`, long Metropolis": partial(ours, method="metropolis", draws=20_000, effort=0.3),
        "emcee": partial(peers.emcee_draws, X * y[:, None], beta),
    }
    rows = []
    for name, (runs, seconds) in measure(samplers, seeds, summarise).items():
        means, variances, claimed = runs.swapaxes(0, 1)
        seen = 1 / np.mean(means.var(axis=0, ddof=1) / variances.mean(axis=0))
        rows.append((name, seconds, claimed.mean() / seconds, seen / seconds))
    return rows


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


def publish_log_z(problem, seeds):
    """Publish the table for one exact problem, and return the efficiencies."""
    rows = log_z_rows(problem.X, problem.y, problem.log_z(1500), seeds=seeds)
    table = [(name, *map(rounded, figures)) for name, *figures in rows]
    header = ["sampler", "RMS error", "CPU s", "efficiency", "× best peer"]
    publish("performance.md", f"log_z_{problem.X.shape[1]}", markdown(header, table))
    return {row[0]: row[3] for row in rows}


def publish_draws():
    """Publish the table of effective draws, and return their rates by the seeds."""
    rows = draw_rows()
    peer_claimed, peer_seen = rows[-1][2:]
    table = [
        (name, *map(rounded, (seconds, claimed, claimed / peer_claimed, seen, seen / peer_seen)))
        for name, seconds, claimed, seen in rows
    ]
    header = ["sampler", "CPU s", "ESS/s by ArviZ", "× emcee", "ESS/s by seeds", "× emcee"]
    publish("performance.md", "draws", markdown(header, table))
    return {row[0]: row[3] for row in rows}


def main():
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    panels = {
        "efficiency of log Z in 20 dimensions": publish_log_z(Planes(10, 100), SEEDS),
        "effective draws a CPU second on wdbc": publish_draws(),
    }
    draw(panels)
    publish_log_z(Planes(50, 20), 30)


if __name__ == "__main__":
    main()
