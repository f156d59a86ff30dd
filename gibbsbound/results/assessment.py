"""What a certificate's particles do on the bound's rows, for `certify` and `verify` alike."""

from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.by_class import class_sums
from gibbsbound.bounds.statements import Statement
from gibbsbound.losses.classification import brier
from gibbsbound.losses.likelihoods import probabilities
from gibbsbound.results.ensemble import Ensemble, Tally, error_tally
from gibbsbound.tables.outcomes import Continuous, Outcome
from gibbsbound.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Assessment:
    """Each particle's statistics for the error and for the Brier score, and its class errors."""

    statistics: Array
    brier_statistics: Array | None
    class_errors: Array | None


def assess(
    ensemble: Ensemble, rows: Rows, statement: Statement, brier_statement: Statement | None
) -> Assessment:
    """Measure every particle, in one pass over the rows."""
    outcome, classes, by_class = ensemble.outcome, len(rows.classes), rows.weights(True)

    def class_tally(scores: Array, block: slice) -> Array:
        errors = outcome.errors(scores, rows.targets[block])
        return class_sums(errors, by_class[block], rows.places[block], classes)

    def brier_tally(scores: Array, block: slice) -> Array:
        assert brier_statement is not None
        losses = brier(probabilities(scores), rows.places[block])
        return brier_statement.sums(losses, weights[block], rows.places[block])

    weights = rows.weights()
    tallies: list[Tally] = [error_tally(outcome, rows, statement), class_tally]
    sums = ensemble.sums(rows, *tallies, *[brier_tally] * (brier_statement is not None))
    return Assessment(
        statement.means(sums[0], rows.weights(statement.by_class), rows.places),
        brier_statement.means(sums[2], weights, rows.places) if brier_statement else None,
        sums[1] / np.maximum(rows.class_counts, 1) if classes else None,
    )


def baseline(outcome: Outcome, rows: Rows) -> float:
    """Return the error of the best constant guess on the rows."""
    weights = rows.loss_weights(outcome.costs)
    if not isinstance(outcome, Continuous):
        totals = np.bincount(rows.places, weights)
        return float((totals.sum() - totals.max()) / totals.sum())
    targets = outcome.decide(rows.targets)
    if outcome.power == 2:
        guess = np.average(targets, weights=weights)
    else:
        guess = np.quantile(targets, 0.5, weights=weights, method="inverted_cdf")
    return float(np.average(np.abs(targets - guess) ** outcome.power, weights=weights))
