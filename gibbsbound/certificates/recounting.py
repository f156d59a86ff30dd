"""Checking the mean losses that a run counted in float32 against the code that predicts."""

from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.particles import Run
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.studies.result import Result
from gibbsbound.tables import split
from gibbsbound.tables.rows import Rows

FLOAT32_SHARE = 1e-3  # of a real-valued mean loss or of the KL, by which the sampler's may differ
FLOAT32_NATS = 0.1  # by which the KL may differ besides
AMPLIFYING = 1000  # times the rows: a β from which even the rounding of the rows' weights shows


COUNTED, PRECISE = "the sampler counted the same risks", "rounding has not eaten the KL"


def recount(
    result: Result,
    ensemble: Ensemble,
    rows: Rows,
    run: Run,
    subset: int | None,
    risks: Array | None = None,
) -> dict[str, bool]:
    """Check that float32 explains the difference, and that it hardly moves the KL.

    The run read all the `rows`, on which the members' `risks` may be known, or else a `subset`.
    """
    if not run.beta:
        return {COUNTED: True, PRECISE: True}  # its risks carry no weight
    loss, weights = result.loss, result._energy_weights(rows)
    # The run rounds each weight to 2^−30 of the sum over all the rows, of which a subset has few.
    rounding: Any = 1e-12 if weights is None else len(rows.table) * 2.0**-30
    weights = np.ones(len(rows)) if weights is None else weights
    if subset is not None:
        read = split.subset_order(len(rows), result.seed)[:subset]
        rows, weights, risks = rows.part(read), weights[read], None
    risks = ensemble.mean(rows, loss.values, weights) if risks is None else risks
    gaps, nats = run.sampler_risks - risks, 0.0
    if not loss.is_error:
        rounding = FLOAT32_SHARE * np.abs(risks) + 1e-6 * ensemble.outcome.scale
        nats = abs(run.beta * float(run.weights @ gaps))
    elif run.beta > AMPLIFYING * len(rows):
        nats = abs(run.beta * float(run.weights @ (gaps * (np.abs(gaps) <= rounding))))
    excess = np.abs(gaps) - rounding
    if not np.all(excess <= 0):
        excess -= ensemble.doubts(rows, loss.values, weights)
    return {
        COUNTED: bool(np.all(excess <= 0)),
        PRECISE: nats <= FLOAT32_NATS + FLOAT32_SHARE * run.kl,
    }
