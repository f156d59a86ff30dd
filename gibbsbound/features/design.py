"""The whole way from a user's columns to features."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, blocks
from gibbsbound.features.monomials import FeatureMap
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.table import Table

LARGEST_FEATURE = 1e290  # leaves room for weights, coefficients and sums


@dataclass(frozen=True, eq=False)
class Design:
    """An encoding followed by a feature map."""

    encoding: Encoding
    features: FeatureMap

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return self.features.names(self.encoding.input_names)

    def blocks(self, table: Table, rows: Array, width: int = 0) -> Iterator[tuple[slice, Array]]:
        """Yield the features of `rows` in blocks, small enough for `width` results a row."""
        for block in blocks(len(rows), max(width, self.features.size)):
            inputs = self.encoding.inputs(table, rows[block])
            too_large = np.abs(inputs) > LARGEST_FEATURE ** (1 / self.features.degree)
            if too_large.any():
                row, index = np.argwhere(too_large)[0]
                raise ValueError(
                    f"The features overflow: {self.encoding.input_names[index]!r} reaches "
                    f"{inputs[row, index]:.3g} in row {rows[block][row]}, too large for degree "
                    f"{self.features.degree}. Correct or rescale the column, or lower the degree."
                )
            yield block, self.features.expand(inputs)

    def signed(self, table: Table, signs: Array, rows: Array) -> Array:
        """Return the features of `rows`, each times its label's sign."""
        matrix = np.empty((len(rows), self.features.size))
        for block, features in self.blocks(table, rows):
            np.multiply(features, signs[rows[block], None], out=matrix[block])
        return matrix
