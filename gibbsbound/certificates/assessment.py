"""What a certificate's particles do on the bound's rows, for `certify` and `verify` alike."""

from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.by_class import class_sums
from gibbsbound.bounds.floor import Floor
from gibbsbound.bounds.statements import Statement
from gibbsbound.models.ensemble import Ensemble, Tally, error_tally
from gibbsbound.tables.outcomes import Continuous, Outcome
from gibbsbound.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Assessment:
    """Each particle's statistics for the statement, and what is shown beside."""

    statistics: Array
    class_errors: Array | None
    row_errors: Array | None  # the same with every row alike, if the rows come in groups
    unclipped_error: float | None  # of the mean prediction, from the targets as they are
    unclipped_errors: Array | None  # of each particle
    errors_by_row: Array | None = None  # of each, with every row alike, if they come in groups


def assess(ensemble: Ensemble, rows: Rows, statement: Statement) -> Assessment:
    """Measure every particle, in one pass over the rows."""
    outcome, classes, weights = ensemble.outcome, len(rows.classes), rows.weights()

    def class_tally(shares: Array) -> Tally:
        def tally(scores: Array, block: slice) -> Array:
            errors = outcome.errors(scores, rows.targets[block])
            return class_sums(errors, shares[block], rows.places[block], classes) / totals

        totals = np.maximum(np.bincount(rows.places, shares, classes), 1e-300)
        return tally

    def unclipped_tally(scores: Array, block: slice) -> Array:
        assert isinstance(outcome, Continuous)
        each = outcome.decide(scores)
        both = np.column_stack([each @ ensemble.weights, each])
        return weights[block] @ outcome.unclipped(both, rows.targets[block, None]) / rows.units

    tallies = {"error": error_tally(outcome, rows, statement)}
    if not classes:
        tallies["unclipped"] = unclipped_tally
    else:
        tallies["classes"] = class_tally(rows.weights(True))
        if rows.groups is not None:
            tallies["rows"] = class_tally(np.ones(len(rows)))
    if rows.groups is not None and outcome.costs is None:
        tallies["by row"] = lambda scores, block: (
            outcome.errors(scores, rows.targets[block]).sum(axis=0) / len(rows)
        )
    sums = dict(zip(tallies, ensemble.strict().sums(rows, *tallies.values()), strict=True))
    return Assessment(
        statement.means(sums["error"], rows.weights(statement.by_class), rows.places),
        sums.get("classes"),
        sums.get("rows"),
        None if classes else float(sums["unclipped"][0]),
        None if classes else sums["unclipped"][1:],
        sums.get("by row"),
    )


def threshold(statement: Statement, ensemble: Ensemble, rows: Rows, kl: float) -> float:
    """Return the threshold on a lone member's score that a statement asks for, or else 0."""
    if not isinstance(statement, Floor):
        return 0.0
    aimed = rows.indices[rows.places == statement.place]
    scores = ensemble.map(rows.table, lambda own: own[:, 0], aimed)
    return statement.threshold(scores, kl, ensemble.design.features.rounding)


def baseline(outcome: Outcome, rows: Rows) -> float:
    """Return the error of the best constant guess on the rows."""
    weights = rows.loss_weights(outcome.costs)
    if not isinstance(outcome, Continuous):
        totals = np.bincount(rows.places, weights)
        return float((totals.sum() - totals.max()) / totals.sum())
    targets = outcome.clip(rows.targets)
    if outcome.power == 2:
        guess = np.average(targets, weights=weights)
    else:
        guess = np.quantile(targets, 0.5, weights=weights, method="inverted_cdf")
    return float(np.average(np.abs(targets - guess) ** outcome.power, weights=weights))
