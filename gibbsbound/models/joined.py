"""One set of features in which the draws of all the classes of a mixture can be written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.features import FeatureMap, Scorer
from gibbsbound.models.polynomial import Monomials
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.table import Table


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
        end = list(accumulate(each.size for each in self.parts))[self.parts.index(part)]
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
        sizes = [math.prod(each.shape(self.classes)) for each in self.parts]
        place = next(place for place, each in enumerate(self.parts) if each is part)
        flat, start = np.zeros((len(coefficients), self.size)), 1 + sum(sizes[:place])
        flat[:, 0] = place + 1
        flat[:, start : start + sizes[place]] = coefficients.reshape(-1, sizes[place])
        return flat


@dataclass(frozen=True, eq=False)
class Choice(Scorer):
    """One of several scorers for each member. Its first coefficient says which, from 1."""

    scorers: tuple[Scorer, ...]
    shapes: tuple[tuple[int, ...], ...]  # of each one's coefficients
    widths: tuple[int, ...]  # of its features

    def scores(self, features: Array, coefficients: Array) -> Array:
        return self._gather("scores", features, coefficients)

    def width(self, coefficients: Array) -> int:
        parts = zip(self.scorers, self._split(coefficients), strict=True)
        return max(scorer.width(weights) for scorer, weights in parts)

    def sizes(self, features: Array, coefficients: Array) -> Array:
        return self._gather("sizes", features, coefficients)

    def names(self, features: Sequence[str]) -> list[str]:
        names, ends = ["class"], np.cumsum(self.widths)
        for place, (scorer, shape) in enumerate(zip(self.scorers, self.shapes, strict=True)):
            inputs = features[ends[place] - self.widths[place] : ends[place]]
            inputs = scorer.names([name.partition(": ")[2] for name in inputs])
            vectors = [f"score {k + 1}: " for k in range(shape[0])] if shape[1:] else [""]
            names += [f"{place + 1}: {vector}{name}" for vector in vectors for name in inputs]
        return names

    def _split(self, coefficients: Array) -> list[Array]:
        flat = np.split(coefficients[:, 1:], np.cumsum(list(map(math.prod, self.shapes))), axis=1)
        return [
            weights.reshape(-1, *shape) for weights, shape in zip(flat, self.shapes, strict=False)
        ]

    def _gather(self, method: str, features: Array, coefficients: Array) -> Array:
        columns, values = np.split(features, np.cumsum(self.widths), axis=1), []
        for place, weights in enumerate(self._split(coefficients)):
            if (mine := coefficients[:, 0] == place + 1).any():
                values.append(getattr(self.scorers[place], method)(columns[place], weights[mine]))
        order = np.argsort(np.argsort(coefficients[:, 0], kind="stable"))
        return np.concatenate(values, axis=1)[:, order]


def common_features(maps: Sequence[FeatureMap], classes: int) -> Any:
    """Return a map in which the draws of all the `maps` can be written."""
    if len(maps) > 1 and not all(features.scorer.is_linear for features in maps):
        return OneOf(tuple(maps), classes)
    polynomials = [features for features in maps if isinstance(features, Monomials)]
    if len(polynomials) < len(maps):
        return maps[0] if len(maps) == 1 else SideBySide(tuple(maps))
    top = max(polynomials, key=lambda features: features.degree)
    return replace(top, intercept=any(features.intercept for features in maps))
