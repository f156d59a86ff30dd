"""What every fitted feature map provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.features.scorers import InnerProduct, Scorer
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.rows import PriorRows
from gibbsbound.tables.table import Table


class FeatureMap(ABC):
    """A map from a row to `size` features, which reads no other row.

    If it has an `intercept`, that is its first feature, and is 1.
    """

    intercept: bool

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of features."""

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

    def checked(self, encoding: Encoding, table: Table) -> Self:
        """Refuse a map that does not treat each row on its own. This changes no feature."""
        return self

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

    def names(self, input_names: Sequence[str]) -> list[str]:
        """Return each map's names, after its place."""
        parts = enumerate(self.parts, 1)
        return [f"{place}: {name}" for place, part in parts for name in part.names(input_names)]

    def include(self, coefficients: Array, part: FeatureMap) -> Array:
        """Return the coefficients of one part as coefficients of all."""
        end = list(accumulate(own.size for own in self.parts))[self.parts.index(part)]
        edges = [(0, 0)] * (coefficients.ndim - 1) + [(end - part.size, self.size - end)]
        return np.pad(coefficients, edges)
