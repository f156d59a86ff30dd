"""From a predictor's coefficients and a row's features to its scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array


class Scorer(ABC):
    """A function of a row's features and a member's coefficients, which reads no other row.

    Coefficients have the members on their first axis, and scores are (row, member[, class]).
    """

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

    is_linear = True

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
