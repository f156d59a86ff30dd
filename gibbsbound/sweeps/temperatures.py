"""How well each β of a path predicts, and which β Bayes, the bound and leave-one-out would pick."""

from typing import TYPE_CHECKING

import numpy as np

from gibbsbound import notices, plots
from gibbsbound.arrays import Array
from gibbsbound.bounds.pareto import GOOD_INDEX
from gibbsbound.sweeps.predictive import warn_of_tails
from gibbsbound.tables.outcomes import Incurred
from gibbsbound.tables.rows import Rows

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from gibbsbound.sweeps.path import Path

PREDICTIVE_SCORES = 2.5e6  # rows × draws at each β, as far as these limits on the draws allow:
PREDICTIVE_DRAWS = 600, 4000
HOTTEST_ROW_BETA = 0.004  # for two classes, a noise rate of 0.499


def scores(
    path: "Path", rows: Rows, others: Rows | None, betas: Array, noise: float | None
) -> "pd.DataFrame":
    """Return the table of `Path.predictive`, for the bound's `rows` and any `others`."""
    import pandas as pd

    size = np.clip(PREDICTIVE_SCORES / (len(rows) + len(others or ())), *PREDICTIVE_DRAWS)
    records, costs = [], path.outcome.costs
    for beta in betas:
        posterior = path.posterior(beta, draws=int(size) // len(path.parts[0].risks))
        draws, record = posterior._predictive(noise), {"beta": float(beta)}
        scored = draws.left_out(rows)
        record |= scored.means("loo", costs) | {"pareto_k": scored.tail_indices.max()}
        if others is not None:
            scored = draws.tested(others)
            record |= scored.means("test", costs) | {"test_pareto_k": scored.tail_indices.max()}
        records.append(record)
    if not records:
        raise ValueError("There is no beta above 0 to score; use a larger beta_max.")
    table = pd.DataFrame(records)
    if isinstance(path.outcome, Incurred):
        table = table.drop(columns=table.filter(like="vote").columns)
    heavy = (table.filter(like="pareto_k") > GOOD_INDEX).any(axis=1)
    mixed = table["beta"].clip(upper=path.beta_max).map(path.reliable)
    if heavy.any():
        warn_of_tails(f"at {heavy.sum()} of the betas, from {table['beta'][heavy].min():.4g}")
    if not mixed.all():
        notices.warn(
            f"The draws are not reliable from beta = {table['beta'][~mixed].min():.4g}. Sweep "
            "by tempering with beta_max=, or with more effort.",
            notices.ConvergenceWarning,
        )
    return table.assign(reliable=mixed & ~heavy)


def log_evidence(path: "Path", beta: float) -> float:
    """Return the log evidence of the model whose posterior is Q_β."""
    likelihood = path.loss.likelihood(len(path.classes))
    assert likelihood is not None
    log_z = path.density.log_z(beta)
    return float(log_z + path.m * likelihood.constant(beta / path.m))


def bayes_beta(path: "Path", noise: float | None) -> float | None:
    """Return the Bayesian's β at a noise, or else at the one with the most evidence."""
    if (likelihood := path.loss.likelihood(len(path.classes))) is None:
        return None
    if noise is not None or not likelihood.noise_name:
        return path.m * likelihood.row_beta(noise)
    # No noise rate is exactly 1/2, though on random labels the evidence can peak there.
    hottest = HOTTEST_ROW_BETA * path.m * bool(path.classes)
    return max(path.least(lambda beta: -log_evidence(path, beta)), hottest)


def choices(
    path: "Path", table: "pd.DataFrame | None", noise: float | None
) -> dict[str, tuple[float, bool]]:
    """Return each choice of β that there is, and whether the sweep ended before it turned.

    Leave-one-out needs a `table` of `scores`.
    """
    bayes = bayes_beta(path, noise)
    chosen = {"Bayes": (bayes, noise is None and bayes == path.beta_max != path.m)}
    if path.outcome.scale < np.inf:
        chosen["least bound"] = path.best.beta, not path.turned
    if table is not None:
        # Heavy-tailed weights flatter a cold posterior, so only a reliable β may win.
        judged = table[table["reliable"]] if table["reliable"].any() else table
        best = judged["beta"][judged["loo_error" if bayes is None else "loo_log_loss"].idxmin()]
        chosen["leave-one-out"] = best, best == judged["beta"].max()
    return {name: (float(beta), bool(edge)) for name, (beta, edge) in chosen.items() if beta}


def plot(path: "Path", table: "pd.DataFrame", noise: float | None, ax: "Axes | None") -> "Axes":
    """Plot the score by which leave-one-out chooses, and mark the three choices of β."""
    table = table[table["beta"] > 0].sort_values("beta")
    score = "log_loss", "log loss in nats a row"
    if path.loss.likelihood(len(path.classes)) is None:
        score = "error", path.outcome.unbounded().measure
    return plots.predictive(table, *score, choices(path, table, noise), ax)
