"""What a certificate's particles do on the bound's rows, for `certify` and `verify` alike."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound.arrays import Array, Frozen
from gibbsbound.bounds.by_class import class_sums
from gibbsbound.bounds.floor import Floor
from gibbsbound.bounds.statements import Betting, Statement
from gibbsbound.certificates.findings import Finding
from gibbsbound.certificates.statements import ProvenError, missed
from gibbsbound.losses.classification import brier
from gibbsbound.models.ensemble import Ensemble, Tally, error_tally
from gibbsbound.studies.result import Result
from gibbsbound.tables.outcomes import Continuous, Incurred, Outcome
from gibbsbound.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Assessment(Frozen):
    """Each particle's statistics for the main bound, and what is shown beside them."""

    statistics: Array
    baseline: float  # the error of the best constant guess
    class_counts: tuple[int, ...] = ()
    class_errors: Array | None = None
    errors_by_row: Array | None = None  # with every row alike, if the rows come in groups
    class_errors_by_row: Array | None = None
    unclipped_errors: Array | None = None  # from the targets as they are
    unclipped_error: float | None = None  # the same of the mean prediction
    brier_statistics: Array | None = None
    # The rows of each class by what the vote says of them, with a last column for no answer.
    confusion: tuple[tuple[int, ...], ...] | None = None
    unanswered: int = 0

    def of(self, places: Array, weights: Array) -> "Assessment":
        """Return the assessment of some of the particles, under new weights."""
        arrays: dict[str, Any] = {
            k: v[places] for k, v in vars(self).items() if isinstance(v, np.ndarray)
        }
        if self.unclipped_errors is not None:
            arrays["unclipped_error"] = float(weights @ arrays["unclipped_errors"])
        return replace(self, **arrays, confusion=None)

    def beside(self, error: ProvenError, weights: Array | None, result: Result) -> ProvenError:
        """Add to a statement what the bound's rows showed, under some weights of the particles."""

        def mean(values: Array | None, *place: int) -> float | None:
            return None if values is None or weights is None else float((weights @ values)[place])

        unclipped = self.unclipped_error if weights is None else mean(self.unclipped_errors)
        findings = [
            Finding(
                f"{error.measure} of {error.predictor}", error.bound,
                mean(result.outcome.unscaled(self.statistics[:, 0])), result.m,
                by_row=mean(self.errors_by_row), unclipped=unclipped,
                clipped_share=result.clipped_share,
            )
        ]  # fmt: skip
        for place, (label, bound) in enumerate((error.class_bounds or {}).items()):
            count, name = self.class_counts[place], missed(label, error.predictor)
            observed, by_row = (
                mean(errors, place) if count else None
                for errors in (self.class_errors, self.class_errors_by_row)
            )
            findings.append(Finding(name, bound, observed, count, by_row=by_row))
        return replace(error, findings=tuple(findings))


def assess(
    ensemble: Ensemble, rows: Rows, statement: Statement, with_brier: bool, with_vote: bool = False
) -> Assessment:
    """Measure every particle, and `with_vote` what they say together, in one pass over the rows."""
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

    def brier_tally(scores: Array, block: slice) -> Array:
        losses = brier(outcome.response(scores), rows.places[block])
        return Betting.tuned(rows.units, 1.0, None).sums(losses, weights[block], rows.places[block])

    def row_tally(scores: Array, block: slice) -> Array:
        return outcome.errors(scores, rows.targets[block]).sum(axis=0) / len(rows)

    def own_tally(scores: Array, block: slice) -> Array:
        return weights[block] @ outcome.unbounded().errors(scores, rows.targets[block]) / rows.units

    def confusion_tally(scores: Array, block: slice) -> Array:
        shape, pairs = (classes, classes + 1), (rows.places[block], ensemble.votes(scores))
        cells = np.ravel_multi_index(pairs, shape, mode="wrap")  # no answer, −1, comes last
        return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)

    def blank_tally(scores: Array, block: slice) -> Array:
        return np.isnan(scores.reshape(len(scores), -1)[:, 0]).sum()

    grouped = rows.groups is not None
    wanted: dict[str, Any] = {
        "statistics": error_tally(outcome, rows, statement),
        "class_errors": classes and class_tally(rows.weights(True)),
        "errors_by_row": grouped and outcome.costs is None and row_tally,
        "class_errors_by_row": grouped and classes and class_tally(np.ones(len(rows))),
        "unclipped_errors": not classes and unclipped_tally,
        "brier_statistics": with_brier and brier_tally,
        "confusion": with_vote and classes and confusion_tally,
        "unanswered": blank_tally,
    }
    if isinstance(outcome, Incurred):
        wanted |= {"class_errors": None, "class_errors_by_row": None, "unclipped_errors": own_tally}
    tallies = {name: tally for name, tally in wanted.items() if callable(tally)}
    sums: dict[str, Any] = dict(
        zip(tallies, ensemble.strict().sums(rows, *tallies.values()), strict=True)
    )
    sums["unanswered"] = int(sums["unanswered"])
    if "confusion" in sums:
        sums["confusion"] = tuple(map(tuple, sums["confusion"].astype(int).tolist()))
    shares = rows.weights(statement.by_class)
    sums["statistics"] = statement.means(sums["statistics"], shares, rows.places)
    if with_brier:
        sums["brier_statistics"] = np.minimum(sums["brier_statistics"] / weights.sum(), 1.0)
    if isinstance(outcome, Continuous):
        sums["unclipped_error"] = float(sums["unclipped_errors"][0])
        sums["unclipped_errors"] = sums["unclipped_errors"][1:]
    counts = rows.class_counts if classes else ()
    return Assessment(baseline=_baseline(outcome, rows), class_counts=counts, **sums)


def brier_bound(measured: Assessment, weights: Array, kl: float, main: Statement) -> float | None:
    """Bound the Brier score of the members' mean probability, if that was assessed."""
    if measured.brier_statistics is None:
        return None
    return Betting.tuned(main.m, main.delta, None).bound(weights @ measured.brier_statistics, kl)


def threshold(statement: Statement, ensemble: Ensemble, rows: Rows, kl: float) -> float:
    """Return the threshold on a lone member's score that a statement asks for, or else 0."""
    if not isinstance(statement, Floor):
        return 0.0
    aimed = rows.indices[rows.places == statement.place]
    scores = ensemble.map(rows.table, lambda every: every[:, 0], aimed)
    return statement.threshold(scores, kl, ensemble.design.features.rounding)


def _baseline(outcome: Outcome, rows: Rows) -> float:
    """Return the error of the best constant guess on the rows."""
    if isinstance(outcome, Incurred):
        return outcome.high  # no guess is known to do better
    weights = rows.loss_weights(outcome.costs)
    if not isinstance(outcome, Continuous):
        totals = np.bincount(rows.places, weights)
        return float((totals.sum() - totals.max()) / totals.sum())
    targets = outcome.clip(rows.targets)
    errors = outcome.mistakes(outcome.guess(targets, weights), targets)
    return float(np.average(errors, weights=weights))
