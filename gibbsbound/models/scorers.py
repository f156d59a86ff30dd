"""From a predictor's coefficients and a row's features to its scores."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gibbsbound.arrays import Array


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
        return max(scorer.width(own) for scorer, own in parts)

    def sizes(self, features: Array, coefficients: Array) -> Array:
        return self._gather("sizes", features, coefficients)

    def names(self, features: Sequence[str]) -> list[str]:
        names, ends = ["class"], np.cumsum(self.widths)
        for place, (scorer, shape) in enumerate(zip(self.scorers, self.shapes, strict=True)):
            own = features[ends[place] - self.widths[place] : ends[place]]
            own = scorer.names([name.partition(": ")[2] for name in own])
            vectors = [f"score {k + 1}: " for k in range(shape[0])] if shape[1:] else [""]
            names += [f"{place + 1}: {vector}{name}" for vector in vectors for name in own]
        return names

    def _split(self, coefficients: Array) -> list[Array]:
        flat = np.split(coefficients[:, 1:], np.cumsum(list(map(math.prod, self.shapes))), axis=1)
        return [own.reshape(-1, *shape) for own, shape in zip(flat, self.shapes, strict=False)]

    def _gather(self, method: str, features: Array, coefficients: Array) -> Array:
        columns, found = np.split(features, np.cumsum(self.widths), axis=1), []
        for place, own in enumerate(self._split(coefficients)):
            if (mine := coefficients[:, 0] == place + 1).any():
                found.append(getattr(self.scorers[place], method)(columns[place], own[mine]))
        order = np.argsort(np.argsort(coefficients[:, 0], kind="stable"))
        return np.concatenate(found, axis=1)[:, order]
