"""`calibrate`: the β whose intervals cover in the bootstrap, from one sweep."""

import math
import os
from functools import partial
from typing import Any

import numpy as np

from gibbsbound import arguments, limits, notices
from gibbsbound.arrays import Array
from gibbsbound.calibration import misses
from gibbsbound.calibration.calibration import Calibration
from gibbsbound.calibration.estimands import Estimands
from gibbsbound.calibration.moving import Mover
from gibbsbound.calibration.pooled import MOST_DRAWS, Pooled
from gibbsbound.calibration.resamples import Resamples
from gibbsbound.losses.base import Loss
from gibbsbound.models.parametric import Parametric
from gibbsbound.models.polynomial import Linear, Polynomial
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies.options import Options, documented
from gibbsbound.studies.starting import loss_of, start
from gibbsbound.studies.study import Scouted, Study
from gibbsbound.sweeps.tracing import Tracer

FEWEST_UNITS = 3
ENOUGH_WEIGHT = 40  # effective draws, with fewer of which a resample's draws are moved
AMPLE_WEIGHT, CLOSE = 500, 0.13  # the same, if its miss is so close to 1 that it may decide β
# The calibrated β/m is near 0.6 over the spread of the rows' losses, and less if they jump.
SPREADS, FLAT_SPREADS = 2.5, 0.5
PROBES = 16  # walkers, whose losses give that spread
MOST_PILOTS, MOST_SWEEPS, FURTHER = 12, 4, 8.0
BEYOND = 4.0  # times the calibrated β, up to which the coverage is traced


@documented
def calibrate(
    X: Any,
    y: Any = None,
    model: Linear | Polynomial | Parametric | None = None,
    *,
    level: float = 0.95,
    of: Any = None,
    resamples: int = 200,
    loss: Loss | None = None,
    groups: Any = None,
    starts: Any = None,
    seed: int | None = None,
    effort: float = 1.0,
    prior_rows: int | str = "auto",
    n_jobs: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Calibration:
    """Estimate the β at which the posterior's intervals cover as often as they say.

    The *coverage* at a β is the share of bootstrap resamples whose interval holds the sample's own
    posterior mean. The result is the last β before that falls below `level` for some coefficient.
    It is an estimate, and never a certificate. Groups are resampled whole.

    Parameters
    ----------
    {posed}
    model : Linear, Polynomial or Parametric, optional
        The default is ``Linear()``. All the rows are used, unless `prior_rows` is given or the
        prior is fitted to the labels of some, as under `Learned`.
    level : float
        The probability in each central interval.
    of : str or list of str, optional
        The coefficients that must be covered, named as in `intervals`. The default is all, which
        makes the intervals of all but one wider than they need be.
    resamples : int
        The number of resamples. The default gives β to about 14%, and four times as many to half
        of that.
    {shared}

    Returns
    -------
    Calibration

    Warns
    -----
    ConvergenceWarning
        If no β was found, or the draws cannot be trusted. The result's `converged` is then false.
    UserWarning
        If the prior holds or pulls a coefficient that was asked for. The result's `notes` say so.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> calibration = gb.calibrate(X, amounts, loss=gb.Quantile(0.9), of="x1", seed=0)
    >>> mean, lower, upper = calibration.intervals().loc["x1"]
    >>> lower < 1.5 < upper
    True
    """
    options = Options(
        seed, effort, prior_rows, n_jobs, executor, progress, checkpoint, loss_of(X, loss), groups,
        starts=starts,
    )  # fmt: skip
    level = arguments.fraction("level", level, usual=0.95)
    _check(model, level, resamples := arguments.count("resamples", resamples))
    settings: dict[str, Any] = {"study": "calibrate", "level": level, "resamples": resamples}
    with start(X, y, model, options, MOST_DRAWS, bounded=False, **settings) as study:
        study.require_exchangeable()
        study = study.on_all_rows() if prior_rows == "auto" else study
        task = study.problem
        if task.m < FEWEST_UNITS:
            raise ValueError(f"calibrate needs {FEWEST_UNITS} rows or groups, and has {task.m}.")
        design = task.design(study.candidates[0].features)
        estimands = Estimands.of(design, task.outcome, task.loss).only(of)
        needed = resamples * (task.m + 24 * MOST_DRAWS + 400 * len(estimands.names))
        limits.check_memory(needed, f"{resamples:,} resamples", "Ask for fewer.")
        rng = stream(task.seed, Purpose.BOOTSTRAP)
        drawn = Resamples.of(task.rows, task.outcome.costs, resamples, rng)
        calibration = _calibrated(study, drawn, estimands, level)
    for problem in calibration.problems:
        notices.warn(problem, notices.ConvergenceWarning)
    for doubt in calibration._doubts(calibration.of) if calibration.beta else ():
        notices.warn(doubt, UserWarning)
    return study.finished(calibration)


def _check(model: Any, level: float, resamples: int) -> None:
    if not (model is None or isinstance(model, Linear | Polynomial | Parametric)):
        raise notices.Meaningless(
            f"calibrate takes Linear, Polynomial, Parametric or a Problem, not {model!r}. A "
            "network's weights, or those of fitted features, have no meaning of their own for an "
            "interval to cover. For the beta that predicts best, use sweep and its predictive."
        )
    arguments.number("resamples", resamples, high=limits.RESAMPLES)
    if resamples < (fewest := math.ceil(2 / min(level, 1 - level) - 1e-9)):
        raise ValueError(
            f"{resamples:,} resamples cannot show a coverage of {level:g}. Ask for at least "
            f"{fewest:,}, and better five times that."
        )


def _calibrated(study: Study, drawn: Resamples, estimands: Estimands, level: float) -> Calibration:
    """Sweep, and go colder while the coverage has not yet fallen."""
    tracer, scouted = Tracer(study, wants_curve=False), _scouted(study)
    for left in reversed(range(MOST_SWEEPS)):
        tempered = tracer.tempered(scouted, beta_max := scouted.beta)
        path = tracer.path([tempered.draws])
        tempered.draws.features.require_left_out(tempered.draws.risks)
        pooled = study.runner.call(
            partial(Pooled, study.problem, tempered, drawn, estimands), math.inf
        )
        mover = Mover(study, tempered.scouted, pooled, drawn, estimands, level)
        grid, table, moved = _traced(mover, float(tempered.draws.betas[1]) / 4, beta_max)
        table = _sharpened(mover, grid, table)
        calibration = Calibration(
            **study.shared(), level=level, of=estimands.names, path=path, grid=grid, misses=table,
            moved=moved,
        )  # fmt: skip
        frozen = scouted.survey.frozen
        is_settled = calibration.beta is not None or grid[-1] < beta_max
        if is_settled or not left or beta_max >= frozen or not path.converged:
            break
        scouted = study.explore(0, min(FURTHER * beta_max, frozen))
    return calibration


def _scouted(study: Study) -> Scouted:
    """Return a pilot that has cooled as far as its own walkers' losses suggest."""
    beta = 0.0
    for _ in range(MOST_PILOTS):
        scouted = study.explore(0, beta, thoroughness=1)
        last, beta = beta, min(_suggested(study, scouted), scouted.survey.frozen)
        if beta < 1.5 * last:
            break
    return study.explore(0, beta)


def _suggested(study: Study, scouted: Scouted) -> float:
    """Return a β that should be well past the calibrated one, and past Bayes's if that is near."""
    task, survey, features = study.problem, scouted.survey, study.candidates[0].features
    if survey.walkers is None:
        return max(scouted.beta, task.m / survey.unit)
    rng, rows = stream(task.seed, Purpose.COEFFICIENTS), task.rows
    coefficients = scouted.frame.coefficients(survey.walkers[-1][:PROBES], rng)
    features.witnessed(coefficients).require_left_out(survey.statistics[:, -1])
    blocks = task.ensemble(features, coefficients).scores(rows.table, rows.indices)
    losses = np.vstack([task.loss.values(scores, rows.targets[block]) for block, scores in blocks])
    spread = float(np.median([rows.unit_means(each).std() for each in losses.T]))
    # Walkers that fit every row alike say nothing of how much colder to go.
    spread = spread or (task.m / scouted.beta if scouted.beta else survey.unit)
    row_beta = (FLAT_SPREADS if scouted.target.is_flat else SPREADS) / spread
    likelihood = task.loss.likelihood(len(rows.classes))
    bayes = likelihood.likeliest_row_beta(survey.statistics[-1, -1]) if likelihood else 0.0
    return task.m * float(np.clip(1.25 * bayes, row_beta, 2 * row_beta))


def _traced(mover: Mover, hottest: float, coldest: float) -> tuple[Array, Array, Array]:
    """Return a grid of β from 0, the misses on it, and the share of resamples that were moved.

    It stops short of a β at which neither weights nor moves can be trusted.
    """
    runner, level, beta = mover.study.runner, mover.level, 0.0
    grid: list[float] = []
    table, moved, least = [], [], 1.0
    while True:
        found, sizes = runner.call(partial(mover.pooled.misses, beta, level), math.inf)
        # At β = 0 every resample has the prior, and there is nowhere to move to.
        if len(few := np.flatnonzero((sizes < ENOUGH_WEIGHT) & (beta > 0))):
            if (better := mover.misses(beta, 1 + few, least >= level)) is None:
                break
            found[few] = better
        grid.append(beta)
        table.append(found.astype(np.float32))
        moved.append(len(few) / len(sizes))
        least = np.mean(found <= 1, axis=0).min()
        fall = None if least >= level else misses.calibrated(np.array(grid), np.array(table), level)
        if beta >= (end := min(coldest, BEYOND * max(fall or math.inf, hottest))):
            break
        # Steps are short as the coverage nears the level, and where a posterior grows rough.
        is_rough = mover.scouted.target.is_flat and found.max() > 0.8
        is_near = level <= least < (1 + level) / 2
        step = 2 ** (0.5 ** (int(is_rough) + int(is_near))) if found.max() > 1 / 3 else 4
        beta = end if fall and end < step**1.5 * beta else min(max(step * beta, hottest), end)
    return np.array(grid), np.array(table), np.array(moved)


def _sharpened(mover: Mover, grid: Array, table: Array) -> Array:
    """Return the misses, with more work on the few resamples that decide the calibrated β."""
    if (beta := misses.calibrated(grid, table, mover.level)) is None:
        return table
    known = misses.between(grid, table, beta)
    sizes = mover.study.runner.call(partial(mover.pooled.misses, beta, mover.level), math.inf)[1]
    may_fail = np.mean(known <= 1 - CLOSE, axis=0) < mover.level
    is_close = (np.abs(known - 1) < CLOSE)[:, may_fail].any(axis=1) & (sizes < AMPLE_WEIGHT)
    if len(close := np.flatnonzero(is_close)):
        # The β on each side take the correction, so that the line between them goes through it.
        above = np.searchsorted(grid, beta, "right")
        errors = known[close] - mover.sharper(beta, 1 + close, known[close])
        table[above - 1 : above + 1, close] -= errors
    return np.maximum(table, 0)
