"""A network with one hidden layer, as a feature map and its scorer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.features import FeatureMap
from gibbsbound.models.polynomial import Monomials
from gibbsbound.models.scorers import Scorer
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.table import Table

ACTIVATIONS = ("relu", "tanh")


@dataclass(frozen=True)
class TwoLayers(Scorer):
    """Scores b + Σ v·σ(w·x), from each unit's w in turn, and then each score's b and v."""

    features: int  # with the intercept
    units: int
    outputs: int
    activation: str
    intercept: bool

    kind = "network"

    @property
    def is_homogeneous(self) -> bool:
        """Whether scaling a row scales its scores alike, which changes no label."""
        return self.activation == "relu" and not self.intercept

    def layers(self, coefficients: Array) -> tuple[Array, Array]:
        """Return the weights, (member, unit, feature) and (member, score, bias and unit)."""
        hidden, outer = np.split(coefficients, [self.units * self.features], axis=1)
        members = len(coefficients)
        return hidden.reshape(members, self.units, -1), outer.reshape(members, self.outputs, -1)

    def activations(self, features: Array, hidden: Array) -> Array:
        """Return what the units give, (row, member, unit)."""
        sums = features @ hidden.reshape(-1, features.shape[1]).T.astype(features.dtype, copy=False)
        sums = sums.reshape(len(features), -1, self.units)
        return (
            np.tanh(sums, out=sums) if self.activation == "tanh" else np.maximum(sums, 0, out=sums)
        )

    def through(self, features: Array, hidden: Array, outer: Array) -> Array:
        """Return the scores under some members' `layers`."""
        fired = self.activations(features, hidden).swapaxes(0, 1)
        scores = (fired @ outer[..., self.intercept :].swapaxes(1, 2)).swapaxes(0, 1)
        scores = np.ascontiguousarray(scores + outer[..., 0] * self.intercept)
        return scores if self.outputs > 1 else scores[..., 0]

    def scores(self, features: Array, coefficients: Array) -> Array:
        return self.through(features, *self.layers(coefficients))

    def width(self, coefficients: Array) -> int:
        return len(coefficients) * max(self.units, self.outputs)

    def sizes(self, features: Array, coefficients: Array) -> Array:
        hidden, outer = self.layers(np.abs(coefficients))
        reach = np.einsum("mu,mku->m", np.linalg.norm(hidden, axis=2), outer[..., self.intercept :])
        lengths = np.hypot.reduce(features, axis=1, initial=0.0)
        return np.outer(lengths, reach) + self.intercept * outer[..., 0].sum(axis=1)

    def names(self, features: Sequence[str]) -> list[str]:
        units = [f"unit {number + 1}" for number in range(self.units)]
        scores = [f"score {k + 1}" for k in range(self.outputs)] if self.outputs > 1 else ["score"]
        outer = ["intercept"] * self.intercept + units
        pairs = ((units, features), (scores, outer))
        return [
            f"{to}: {source}" for targets, sources in pairs for to in targets for source in sources
        ]


@dataclass(frozen=True)
class NetworkMap(FeatureMap):
    """The encoded columns, for a network to read."""

    columns: Monomials
    units: int
    outputs: int
    activation: str

    intercept = False  # the first coefficient is no more than one unit's

    @property
    def size(self) -> int:
        return self.units * self.dimension + self.outputs * (self.units + self.columns.intercept)

    @property
    def dimension(self) -> int:
        return self.columns.size

    @property
    def scorer(self) -> TwoLayers:
        intercept = self.columns.intercept
        return TwoLayers(self.dimension, self.units, self.outputs, self.activation, intercept)

    def apply(self, encoding: Encoding, table: Table, rows: Array) -> Array:
        return self.columns.apply(encoding, table, rows)

    def names(self, input_names: Sequence[str]) -> list[str]:
        return self.columns.names(input_names)
