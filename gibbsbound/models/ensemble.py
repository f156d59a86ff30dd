"""Weighted predictors. Every prediction, and every risk in a certificate, comes from here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound import plots
from gibbsbound.arrays import Array, Frozen
from gibbsbound.bounds.statements import Statement
from gibbsbound.features import Design, Scorer
from gibbsbound.tables.outcomes import Outcome, Thresholded
from gibbsbound.tables.rows import Rows, labelled
from gibbsbound.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FLOAT32_DRIFT = 1e-4  # of a unit row's margin, over the sweeps between fresh computations

Tally = Callable[[Array, slice], Array]  # from a block's scores to sums, (member, quantity)


@dataclass(frozen=True, eq=False)
class Ensemble(Frozen):
    """Members with `coefficients`, (member[, class], feature), and `weights` that sum to 1."""

    design: Design
    coefficients: Array
    weights: Array
    outcome: Outcome

    @cached_property
    def scorer(self) -> Scorer:
        """How the coefficients give scores."""
        return self.design.features.scorer

    def member(self, index: int) -> "Ensemble":
        """Return one member alone."""
        return Ensemble(self.design, self.coefficients[[index]], np.ones(1), self.outcome)

    def above(self, threshold: float) -> "Ensemble":
        """Return a copy that predicts the second of two classes above a threshold on the score."""
        if not threshold:
            return self
        return replace(
            self, outcome=Thresholded(self.outcome.classes, self.outcome.costs, threshold)
        )

    def ranking(self) -> "Ensemble":
        """Return a copy whose scores are those that rank the rows."""
        return replace(self, design=replace(self.design, features=self.design.features.ranking()))

    def strict(self) -> "Ensemble":
        """Return a copy to measure a bound with, whose features are confirmed as they are made."""
        return replace(self, design=replace(self.design, strict=True))

    def read(self, X: Any) -> Table:
        """Find the model's columns in new data."""
        return self.design.encoding.match(X)

    def labelled(self, X: Any, y: Any, groups: Any = None) -> Rows:
        """Read new rows with their labels."""
        return labelled(self.design.encoding, self.outcome, X, y, groups)

    def score(self, features: Array) -> Array:
        """Return the scores, (row, member[, class]), of rows of features."""
        return self.outcome.in_units(self.scorer.scores(features, self.coefficients))

    def scores(self, table: Table, rows: Array) -> Iterator[tuple[slice, Array]]:
        """Yield the scores of some rows, in blocks."""
        for block, features in self.design.blocks(
            table, rows, self.scorer.width(self.coefficients)
        ):
            yield block, self.score(features)

    def map(
        self, table: Table, function: Callable[[Array], Array], rows: Array | None = None
    ) -> Array:
        """Return a function of each row's scores."""
        rows = np.arange(len(table)) if rows is None else rows
        if not len(rows):
            return function(self.score(np.zeros((1, self.design.features.dimension))))[:0]
        return np.concatenate([function(scores) for _, scores in self.scores(table, rows)])

    def sums(self, rows: Rows, *tallies: Tally) -> list[Array]:
        """Add up each tally over the rows, in one pass."""
        totals: list[Any] = [0.0] * len(tallies)
        for block, scores in self.scores(rows.table, rows.indices):
            totals = [
                total + tally(scores, block) for total, tally in zip(totals, tallies, strict=True)
            ]
        return totals

    def mean(
        self, rows: Rows, losses: Callable[[Array, Array], Array], weights: Array | None
    ) -> Array:
        """Return each member's weighted mean of some `losses` of its scores and the targets."""
        shares = np.ones(len(rows)) if weights is None else weights
        [sums] = self.sums(rows, lambda s, block: shares[block] @ losses(s, rows.targets[block]))
        return sums / shares.sum()

    def errors(self, rows: Rows) -> Array:
        """Return each member's error, by the measure that a certificate bounds."""
        return self.mean(rows, self.outcome.errors, rows.loss_weights(self.outcome.costs))

    def test_errors(self, rows: Rows) -> Array:
        """Return those errors as a column, with any unclipped ones beside them."""
        unbounded = self.outcome.unbounded()
        plain = [] if unbounded == self.outcome else [replace(self, outcome=unbounded)]
        return np.column_stack([ensemble.errors(rows) for ensemble in (self, *plain)])

    def statistics(self, rows: Rows, statement: Statement) -> Array:
        """Return each member's statistics for a statement about its error."""
        [sums] = self.sums(rows, error_tally(self.outcome, rows, statement))
        return statement.means(sums, rows.weights(statement.by_class), rows.places)

    def shares(self, scores: Array) -> Array:
        """Return the weight of the members that predict each class, (row, class)."""
        if scores.ndim == 2:
            second = np.minimum((scores > 0) @ self.weights, 1.0)
            return np.column_stack([1 - second, second])
        chosen = scores.argmax(axis=-1)
        return np.minimum(
            np.column_stack([(chosen == k) @ self.weights for k in range(scores.shape[-1])]), 1.0
        )

    def votes(self, scores: Array) -> Array:
        """Return the place of the class that has the most weight. A tie goes to the first."""
        if len(self.weights) == 1:
            return self.outcome.decide(scores)[:, 0]
        return self.shares(scores).argmax(axis=1)

    def doubts(self, rows: Rows, losses: Callable[[Array, Array], Array], weights: Array) -> Array:
        """Return how much float32 arithmetic could change each member's mean of some `losses`."""
        changes, width = np.zeros(len(self.weights)), self.scorer.width(self.coefficients)
        for block, features in self.design.blocks(rows.table, rows.indices, width):
            scores, targets = self.score(features), rows.targets[block]
            sizes = self.scorer.sizes(features, self.coefficients)
            slack = FLOAT32_DRIFT * self.outcome.spread * sizes
            if scores.ndim == 3:
                slack = slack[..., None] * (targets[:, None, None] == np.arange(scores.shape[2]))
            above, below = (1.0 * losses(scores + side * slack, targets) for side in (1, -1))
            changes += weights[block] @ np.abs(above - below)
        return changes / weights.sum()

    def plot(self, X: Any, y: Any, ax: "Axes | None") -> "Axes":
        """Plot rows with two numeric columns over the vote and a dozen members' boundaries."""
        encoding, classes = self.design.encoding, self.outcome.classes
        if encoding.categories != (None, None) or not classes:
            raise ValueError(
                "Boundaries can be drawn only for a classifier of two numeric columns."
            )
        rows = self.labelled(X, y)
        points = np.column_stack([column.values for column in rows.table.columns]).astype(float)
        across, up = plots.grid(points)
        grid = encoding.match(np.column_stack([across.ravel(), up.ravel()]), warn=False)
        shown = np.searchsorted(np.cumsum(self.weights), (np.arange(12) + 0.5) / 12)
        scores = (
            self.map(grid, lambda members: members[:, shown]).T
            if len(classes) == 2
            else np.zeros((0, 0))
        )
        shares = self.map(grid, self.shares)
        return plots.boundaries(points, rows.places, shares, scores, encoding.names, classes, ax=ax)


def error_tally(
    outcome: Outcome, rows: Rows, statement: Statement, weights: Array | None = None
) -> Tally:
    """Return the tally of a statement about the error, which it takes on a scale from 0 to 1."""
    weights = rows.weights(statement.by_class) if weights is None else weights

    def tally(scores: Array, block: slice) -> Array:
        losses = outcome.shares(outcome.errors(scores, rows.targets[block]))
        return statement.sums(losses, np.ascontiguousarray(weights[block]), rows.places[block])

    return tally
