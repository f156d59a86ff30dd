"""The way from a row to its features, and from those and some coefficients to its scores."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from gibbsbound.arrays import Array, blocks
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.rows import PriorRows, Rows
from gibbsbound.tables.table import Table


class Scorer(ABC):
    """A function of a row's features and a member's coefficients, which reads no other row.

    Coefficients have the members on their first axis, and scores are (row, member[, class]).
    """

    kind: ClassVar[str]  # by which kernels/choosing.py finds its moves
    is_linear = False  # in the coefficients

    @abstractmethod
    def scores(self, features: Array, coefficients: Array) -> Array:
        """Return every member's scores on some rows."""

    @abstractmethod
    def width(self, coefficients: Array) -> int:
        """Return how many numbers `scores` holds for each row, to size blocks of rows by."""

    @abstractmethod
    def sizes(self, features: Array, coefficients: Array) -> Array:
        """Return the size of the terms in each score, (row, member), which sets its rounding."""

    @abstractmethod
    def names(self, features: Sequence[str]) -> list[str]:
        """Name the coefficients along their last axis."""

    def lengths(self, coefficients: Array) -> Array:
        """Return what to divide each member's scores by, to compare them with another's."""
        return np.ones(len(coefficients))

    def usual_widths(self, regression: bool) -> Array:
        """Return the standard deviations of a centred prior that suits the coefficients."""
        return np.ones(1)


@dataclass(frozen=True)
class InnerProduct(Scorer):
    """The scorer of a linear class: a vector of coefficients for each score."""

    kind, is_linear = "linear", True

    def scores(self, features: Array, coefficients: Array) -> Array:
        flat = features @ coefficients.reshape(-1, features.shape[1]).T
        return flat.reshape(len(features), *coefficients.shape[:-1])

    def width(self, coefficients: Array) -> int:
        return coefficients[..., 0].size

    def sizes(self, features: Array, coefficients: Array) -> Array:
        # A sparse prior can leave a vector far shorter than those that it was stepped from.
        lengths = np.maximum(self.lengths(coefficients), 0.1)
        return np.outer(np.hypot.reduce(features, axis=1, initial=0.0), lengths)

    def names(self, features: Sequence[str]) -> list[str]:
        return list(features)

    def lengths(self, coefficients: Array) -> Array:
        return np.linalg.norm(coefficients.reshape(len(coefficients), -1), axis=1)


class FeatureMap(ABC):
    """A map from a row to its features, which reads no other row.

    If it has an `intercept`, that is its first feature, and is 1.
    """

    intercept: bool
    is_fitted_elsewhere = False  # whether its scores are a model's own, which was never refitted
    origin = ""  # what a guarantee must say of where those scores come from
    scored = 1  # the place of the class, of two, for which the scores of `score_name` are high
    rounding = 0.0  # how far a row's score may move with its batch, beyond float64's own rounding

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of coefficients in a vector. A linear class has one for each feature."""

    @property
    def dimension(self) -> int:
        """The number of features."""
        return self.size

    @property
    def are_scores(self) -> bool:
        """Whether each feature is some model's own score, so that none should count against it."""
        return False

    @property
    def score_name(self) -> str:
        """What to call the scores of `ranking`."""
        return "its scores"

    def ranking(self) -> Self:
        """Return the map whose scores rank the rows, which need not be those that decide."""
        return self

    def shape(self, classes: int) -> tuple[int, ...]:
        """Return the shape of one predictor's coefficients."""
        return (classes,) * (classes > 2 and self.scorer.is_linear) + (self.size,)

    def require_linear(self, subject: str) -> None:
        """Refuse a map whose scores are not linear in the coefficients."""
        if not self.scorer.is_linear:
            raise ValueError(
                f"{subject} is only for classes that are linear in their coefficients. For a "
                "Network or a Parametric model, use certify."
            )

    @abstractmethod
    def apply(self, encoding: Encoding, table: Table, rows: Array) -> Array:
        """Return the features of some rows."""

    @abstractmethod
    def names(self, input_names: Sequence[str]) -> list[str]:
        """Return a distinct name for each feature."""

    @property
    def scorer(self) -> Scorer:
        """How coefficients turn these features into scores."""
        return InnerProduct()

    def left_out(self, rows: PriorRows) -> Array:
        """Return the features of the prior rows, as far as possible as if they were new."""
        return self.apply(rows.encoding, rows.table, rows.indices)

    def checked(self, encoding: Encoding, whole: Rows) -> Self:
        """Refuse a map that does not treat each row on its own. This changes no feature."""
        return self

    def witnessed(self, coefficients: Array) -> Self:
        """Return a copy that can know the user's code again, by its scores under some members."""
        return self

    def variables(self, coefficients: Array) -> dict[str, Array]:
        """Return coefficients under their own names and in their own shapes, if they have any."""
        return {}

    def require_left_out(self, risks: Array) -> None:
        """Refuse draws with these mean losses, if reweighting them cannot leave a row out."""
        return

    def require_unchanged(self) -> None:
        """Refuse to go on if the user's code no longer does what it did."""
        return

    def confirm(self, encoding: Encoding, table: Table, rows: Array, features: Array) -> None:
        """Refuse `features` that the same rows would not have had in other batches."""
        return

    def with_intercept(self, features: Array) -> Array:
        """Put the intercept, if there is one, before other features."""
        return np.hstack([np.ones((len(features), 1)), features]) if self.intercept else features


@dataclass(frozen=True, eq=False)
class Design:
    """An encoding followed by a feature map.

    A `strict` one confirms that no feature depends on its batch. Every bound is measured so.
    """

    encoding: Encoding
    features: FeatureMap
    strict: bool = False

    @property
    def names(self) -> list[str]:
        """The coefficients' names, which in a linear class are the features'."""
        return self.features.scorer.names(self.feature_names)

    @property
    def feature_names(self) -> list[str]:
        """The features' names."""
        return self.features.names(self.encoding.input_names)

    def blocks(self, table: Table, rows: Array, width: int = 0) -> Iterator[tuple[slice, Array]]:
        """Yield the features of `rows` in blocks, small enough for `width` results a row."""
        self.features.require_unchanged()
        for block in blocks(len(rows), max(width, self.features.dimension, len(table.columns))):
            features = self.features.apply(self.encoding, table, rows[block])
            if self.strict:
                self.features.confirm(self.encoding, table, rows[block], features)
            yield block, features

    def matrix(self, table: Table, rows: Array) -> Array:
        """Return the features of `rows`."""
        matrix = np.empty((len(rows), self.features.dimension))
        for block, features in self.blocks(table, rows):
            matrix[block] = features
        return matrix
