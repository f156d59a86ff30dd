"""Checking the mean losses that a run counted in float32 against the code that predicts."""

from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.losses.base import Loss
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.tables.rows import Rows

FLOAT32_SHARE = 1e-3  # of a real-valued mean loss or of the KL, by which the sampler's may differ
FLOAT32_NATS = 0.1  # by which the KL may differ besides
AMPLIFYING = 1000  # times the rows: a β from which even the rounding of the rows' weights shows


def recount(
    ensemble: Ensemble,
    rows: Rows,
    loss: Loss,
    weights: Array | None,
    counted: Array,
    beta: float,
    risks: Array | None = None,
) -> tuple[bool, float]:
    """Return whether float32 explains the difference, and the nats by which it moves the KL."""
    # The run rounds each weight to 2^−30 of the sum over all the rows, of which these may be few.
    everything = len(rows.table)
    rounding: Any = 1e-12 if weights is None else everything * 2.0**-30
    weights = np.ones(len(rows)) if weights is None else weights
    risks = ensemble.mean(rows, loss.values, weights) if risks is None else risks
    gaps, nats = counted - risks, 0.0
    if not loss.is_error:
        rounding = FLOAT32_SHARE * np.abs(risks) + 1e-6 * ensemble.outcome.scale
        nats = abs(beta * float(ensemble.weights @ gaps))
    elif beta > AMPLIFYING * len(rows):
        nats = abs(beta * float(ensemble.weights @ (gaps * (np.abs(gaps) <= rounding))))
    excess = np.abs(gaps) - rounding
    if not np.all(excess <= 0):
        excess -= ensemble.doubts(rows, loss.values, weights)
    return bool(np.all(excess <= 0)), nats


def is_negligible(nats: float, kl: float) -> bool:
    """Whether rounding has moved a KL by too little to matter."""
    return nats <= FLOAT32_NATS + FLOAT32_SHARE * kl
