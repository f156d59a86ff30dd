"""What every fitted feature map provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.models.scorers import Choice, InnerProduct, Scorer
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.rows import PriorRows, Rows
from gibbsbound.tables.table import Table


class FeatureMap(ABC):
    """A map from a row to its features, which reads no other row.

    If it has an `intercept`, that is its first feature, and is 1.
    """

    intercept: bool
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
class SideBySide(FeatureMap):
    """The features of several maps, in which a draw from any of their classes can be written."""

    parts: tuple[FeatureMap, ...]
    intercept = False

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def apply(self, encoding: Encoding, table: Table, rows: Array) -> Array:
        return np.hstack([part.apply(encoding, table, rows) for part in self.parts])

    def require_unchanged(self) -> None:
        for part in self.parts:
            part.require_unchanged()

    def names(self, input_names: Sequence[str]) -> list[str]:
        """Return each map's names, after its place."""
        parts = enumerate(self.parts, 1)
        return [f"{place}: {name}" for place, part in parts for name in part.names(input_names)]

    def include(self, coefficients: Array, part: FeatureMap) -> Array:
        """Return the coefficients of one part as coefficients of all."""
        end = list(accumulate(own.size for own in self.parts))[self.parts.index(part)]
        edges = [(0, 0)] * (coefficients.ndim - 1) + [(end - part.size, self.size - end)]
        return np.pad(coefficients, edges)


@dataclass(frozen=True, eq=False)
class OneOf(SideBySide):
    """The same where some class is not linear. A first coefficient says which one a draw is of."""

    classes: int

    @property
    def size(self) -> int:
        return 1 + sum(math.prod(part.shape(self.classes)) for part in self.parts)

    @property
    def dimension(self) -> int:
        return sum(part.dimension for part in self.parts)

    @property
    def scorer(self) -> Scorer:
        shapes = tuple(part.shape(self.classes) for part in self.parts)
        widths = tuple(part.dimension for part in self.parts)
        return Choice(tuple(part.scorer for part in self.parts), shapes, widths)

    def include(self, coefficients: Array, part: FeatureMap) -> Array:
        sizes = [math.prod(own.shape(self.classes)) for own in self.parts]
        place = next(place for place, own in enumerate(self.parts) if own is part)
        flat, start = np.zeros((len(coefficients), self.size)), 1 + sum(sizes[:place])
        flat[:, 0] = place + 1
        flat[:, start : start + sizes[place]] = coefficients.reshape(-1, sizes[place])
        return flat
