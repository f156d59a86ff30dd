"""The whole way from a user's columns to features."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from gibbsbound.arrays import Array, blocks
from gibbsbound.features import FeatureMap
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.table import Table


@dataclass(frozen=True, eq=False)
class Design:
    """An encoding followed by a feature map.

    A `strict` one confirms that no feature depends on its batch. Every bound is measured so.
    """

    encoding: Encoding
    features: FeatureMap
    strict: bool = field(default=False, metadata={"saved": False})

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
