"""The three ways to predict from weighted classifiers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound import notices, plots
from gibbsbound.arrays import Array, freeze
from gibbsbound.features.design import Design
from gibbsbound.features.monomials import monomial_names
from gibbsbound.results import printing
from gibbsbound.results.display import Summarised, Summary, upward
from gibbsbound.tables import labels
from gibbsbound.tables.table import Table, check_paired

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

FLOAT32_DRIFT = 1e-4  # of a unit row's margin, over the sweeps between fresh computations


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Classifiers with weights that sum to 1. All predictions and risks come from `scores`."""

    design: Design
    coefficients: Array
    weights: Array

    def __post_init__(self) -> None:
        freeze(self)

    def scores(self, table: Table, rows: Array) -> Iterator[tuple[slice, Array]]:
        """Yield the scores, (row, classifier), in blocks."""
        for block, features in self.design.blocks(table, rows, len(self.weights)):
            yield block, features @ self.coefficients.T

    def risks(self, table: Table, signs: Array, rows: Array) -> Array:
        """Return each classifier's share of errors on `rows`. A tie is an error."""
        right = np.zeros(len(self.weights))
        for block, scores in self.scores(table, rows):
            scores *= signs[rows[block], None]
            right += np.count_nonzero(scores > 0, axis=0)
        return (len(rows) - right) / len(rows)

    def doubts(self, table: Table, rows: Array) -> Array:
        """Return each classifier's share of `rows` whose sign float32 arithmetic could change."""
        lengths, close = np.linalg.norm(self.coefficients, axis=1), np.zeros(len(self.weights))
        for _, features in self.design.blocks(table, rows, len(self.weights)):
            slack = FLOAT32_DRIFT * np.outer(np.hypot.reduce(features, axis=1), lengths)
            close += np.count_nonzero(np.abs(features @ self.coefficients.T) <= slack, axis=0)
        return close / len(rows)

    def support(self, table: Table, rows: Array | None = None) -> Array:
        """Return, for each row, the weight of the classifiers that predict the second class."""
        rows = np.arange(len(table)) if rows is None else rows
        support = np.empty(len(rows))
        for block, scores in self.scores(table, rows):
            support[block] = (scores > 0) @ self.weights
        return np.minimum(support, 1.0)

    def plot(self, X: Any, y: Any, classes: labels.Classes, ax: "Axes | None") -> "Axes":
        """Plot rows with two numeric columns over the vote and a dozen members' boundaries."""
        encoding = self.design.encoding
        if encoding.categories != (None, None):
            raise ValueError("Boundaries can be drawn only for a model of two numeric columns.")
        check_paired(X, y)
        table = encoding.match(X)
        points = np.column_stack([column.values for column in table.columns]).astype(float)
        across, up = plots.grid(points)
        grid = encoding.match(np.column_stack([across.ravel(), up.ravel()]), warn=False)
        shown = np.searchsorted(np.cumsum(self.weights), (np.arange(12) + 0.5) / 12)
        scores = np.vstack([part[:, shown] for _, part in self.scores(grid, np.arange(len(grid)))])
        positive = labels.signs(y, len(table), classes) > 0
        return plots.boundaries(
            points, positive, self.support(grid), scores.T, encoding.names, classes, ax=ax
        )


@dataclass(frozen=True, eq=False, repr=False)
class _Predictor(Summarised):
    ensemble: Ensemble
    classes: labels.Classes
    bound: float | None

    def error(self, X: Any, y: Any) -> float:
        """Return the share of the rows that are predicted wrongly."""
        table, signs = self._labelled(X, y)
        return float(np.mean((self.ensemble.support(table) > 0.5) != (signs > 0)))

    def predict(self, X: Any) -> Array:
        """Return a label for each row. Columns are matched by name if they have names."""
        return labels.from_signs(self._support(X) > 0.5, self.classes)

    def _support(self, X: Any) -> Array:
        return self.ensemble.support(self.ensemble.design.encoding.match(X))

    def _labelled(self, X: Any, y: Any) -> tuple[Table, Array]:
        check_paired(X, y)
        table = self.ensemble.design.encoding.match(X)
        if not len(table):
            raise ValueError("X has no rows to measure an error on.")
        return table, labels.signs(y, len(table), self.classes)

    def _guarantee(self) -> str:
        if self.bound is None:
            return "It has no certified bound; `certify` gives one."
        return f"Its error is certified to be at most {upward(self.bound)}."


class Gibbs(_Predictor):
    """The randomised classifier, which draws a fresh member for each prediction.

    Attributes
    ----------
    bound : float or None
        The certified bound on its error. It is None unless it came from `certify`.
    """

    def predict(self, X: Any, *, seed: int | None = None) -> Array:
        """Return a label for each row, each from an independent draw. `seed` repeats them."""
        support = self._support(X)
        chances = np.random.default_rng(seed).random(len(support))
        return labels.from_signs(chances < support, self.classes)

    def error(self, X: Any, y: Any) -> float:
        """Return the expected share of errors, exactly. A score of 0 counts as an error."""
        table, signs = self._labelled(X, y)
        risks = self.ensemble.risks(table, signs, np.arange(len(table)))
        return min(1.0, float(self.ensemble.weights @ risks))

    def _summary(self) -> Summary:
        title = f"A random one of {len(self.ensemble.weights):,} classifiers for each prediction"
        return Summary(title, self._guarantee(), [])


class Vote(_Predictor):
    """The weighted majority vote of the members' signs. A tie goes to the first class.

    Attributes
    ----------
    bound : float or None
        As for `Gibbs`.
    """

    def shares(self, X: Any) -> Array:
        """Return each row's share of the vote for the second class. It is not calibrated."""
        return self._support(X)

    def _summary(self) -> Summary:
        title = f"The majority vote of {len(self.ensemble.weights):,} classifiers"
        return Summary(title, self._guarantee(), [])


@dataclass(frozen=True, eq=False, repr=False)
class Single(_Predictor):
    """One deterministic classifier.

    Attributes
    ----------
    bound : float
        The certified bound on its error.
    digits : int
        The significant digits that it is printed with, which were checked against the rows.
    """

    digits: int = printing.EXACT

    @property
    def coefficients(self) -> "pd.Series":
        """The coefficients by feature name, in the columns' original units.

        A positive sum predicts the second class. A category's feature is 0 or 1, and a missing
        number stands at its column's mean over the prior rows. Do not round them: to
        copy the rule, print it, which shows it in centred inputs.

        Warns
        -----
        DataWarning
            If the columns are so far from 0 that these numbers cannot hold the rule.
        """
        import pandas as pd

        encoding, features = self.ensemble.design.encoding, self.ensemble.design.features
        if printing.cancellation(self.ensemble.design, self.ensemble.coefficients[0]) > 1e10:
            notices.warn(
                "These coefficients have lost precision, since the columns are far from 0 for "
                "their spread, and the bound does not cover them. Use predict, or print the rule.",
                notices.DataWarning,
            )
        terms = features.unscale(self.ensemble.coefficients[0], encoding.centers, encoding.scales)
        names = monomial_names(list(terms), encoding.input_names)
        return pd.Series(list(terms.values()), index=names, name="coefficient")

    def _summary(self) -> Summary:
        design, coefficients = self.ensemble.design, self.ensemble.coefficients[0]
        if (terms := np.count_nonzero(coefficients)) > printing.MOST_TERMS:
            return Summary(f"One classifier of {terms:,} terms", self._guarantee(), [])
        title = (
            f"One classifier: {self.classes[1]!r} if the sum of each term times its coefficient "
            f"is positive, and otherwise {self.classes[0]!r}"
        )
        inputs, *rest = printing.tables(design, coefficients, self.digits)
        return Summary(title, self._guarantee(), inputs, [" ".join(printing.legend(design))], rest)
