"""Accuracy for each CPU second, beside BlackJAX and emcee. Needs the `bench` extra."""

import os
import time
from functools import partial

import numpy as np

import gibbsbound as gb
from benchmarks import peers
from benchmarks.common import ROOT, load, markdown, publish, standardised, timed
from gibbsbound.plots import COLORS
from gibbsbound.results.diagnostics import statistics
from tests.exact import PLAIN, Planes

SEEDS = 40
# (particles, steps in a stage, step scale)
BLACKJAX = {20: [(1024, 200, 1.2), (512, 200, 0.8)], 100: [(384, 400, 0.8)]}


def measure(samplers, seeds):
    """Return each sampler's results and mean CPU time. They take turns, after compiling."""
    for run in samplers.values():
        run(seeds)
    turns = [
        {name: timed(partial(run, seed), time.process_time) for name, run in samplers.items()}
        for seed in range(seeds)
    ]
    return {
        name: ([turn[name][0] for turn in turns], np.mean([turn[name][1] for turn in turns]))
        for name in samplers
    }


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
        squared = np.mean((np.array(values) - exact) ** 2)
        rows.append((name, squared**0.5, seconds, 1 / (squared * seconds)))
    return [(*row, row[3] / max(peer[3] for peer in rows[2:])) for row in rows]


def draw_rows(seeds=30):
    """Return (sampler, CPU seconds, effective draws a second by ArviZ, and by the seeds)."""
    X, y = load(ROOT / "data/wdbc.csv")
    X, y = np.c_[np.ones(len(X)), standardised(X)], np.where(y == "benign", -1, 1)
    beta = 1.5 * len(y)

    def ours(method, seed):
        return gb.sample(
            X, y, PLAIN, beta=beta, method=method, seed=seed, n_jobs=1
        ).coefficient_draws

    samplers = {f"`sample`, {name}": partial(ours, name) for name in ("tempering", "metropolis")}
    samplers["emcee"] = partial(peers.emcee_draws, X * y[:, None], beta)
    rows = []
    for name, (runs, seconds) in measure(samplers, seeds).items():
        claimed = np.mean([statistics(run)["ess"].mean() for run in runs[:3]])
        variance = np.mean([run.var(axis=(0, 1)) for run in runs], axis=0)
        spread = np.var([run.mean(axis=(0, 1)) for run in runs], axis=0, ddof=1)
        rows.append((name, seconds, claimed / seconds, 1 / np.mean(spread / variance) / seconds))
    return rows


def draw(panels):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 5), layout="constrained")
    for ax, (title, bars) in zip(figure.subplots(len(panels)), panels.items(), strict=True):
        colors = [COLORS[0] if "`" in name else COLORS[6] for name in bars]
        drawn = ax.barh([name.replace("`", "") for name in bars], list(bars.values()), color=colors)
        ax.bar_label(drawn, [f" {v:,.0f}" if v > 99 else f" {v:.3g}" for v in bars.values()])
        ax.set(xlabel=title, xmargin=0.15)
        ax.invert_yaxis()
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/images/efficiency.png", dpi=100)


def main():
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    table, panels = [], {}
    for problem, seeds in ((Planes(10, 100), SEEDS), (Planes(50, 20), 30)):
        rows, size = (
            log_z_rows(problem.X, problem.y, problem.log_z(1500), seeds=seeds),
            problem.X.shape[1],
        )
        table += [
            (size, n, f"{e:.3f}", f"{s:.2f}", f"{f:.3g}", f"{r:.3g}") for n, e, s, f, r in rows
        ]
        panels[f"efficiency of log Z in {size} dimensions"] = {row[0]: row[3] for row in rows}
    header = ["d", "sampler", "RMS error", "CPU s", "efficiency", "× best peer"]
    publish("performance.md", "log_z", markdown(header, table))

    rows = draw_rows()
    table = [
        (name, f"{seconds:.2f}", f"{claimed:,.0f}", f"{claimed / rows[-1][2]:.0f}",
         f"{seen:,.0f}", f"{seen / rows[-1][3]:.0f}")
        for name, seconds, claimed, seen in rows
    ]  # fmt: skip
    header = ["sampler", "CPU s", "ESS/s by ArviZ", "× emcee", "ESS/s by seeds", "× emcee"]
    publish("performance.md", "draws", markdown(header, table))
    draw(panels | {"effective draws a CPU second on wdbc": {row[0]: row[3] for row in rows}})


if __name__ == "__main__":
    main()
