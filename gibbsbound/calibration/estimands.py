"""What the intervals are about: each coefficient, in the table's own units."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound import limits, notices
from gibbsbound.arrays import Array
from gibbsbound.features import Design
from gibbsbound.losses.base import Loss
from gibbsbound.models.polynomial import Monomial, Monomials, monomial_names
from gibbsbound.tables import cells
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.outcomes import Outcome

NO_LENGTH = (
    "{loss!r} ignores the length of the coefficients, so none has a meaning of its own. These are "
    "of draws that were scaled to unit length, and describe only a direction."
)
NO_COMMON_PART = (
    "Adding the same to every class's score changes nothing, so each coefficient is given as its "
    "difference from the mean over the classes."
)
BASES = "Each category is given as its difference from its column's commonest: {bases}."
STANDARDISED = "The function was given standardised columns, so w is in those units."


@dataclass(frozen=True, eq=False)
class Estimands:
    """An affine map from draws, after any scaling to unit length, to some named numbers."""

    names: tuple[str, ...]
    matrix: Array  # (coefficient of one class, term)
    offsets: Array  # of the terms
    classes: int  # vectors in a draw
    has_length: bool
    notes: tuple[str, ...]
    chosen: Any = None  # the places of the `names` among all, unless they are all

    @classmethod
    def of(cls, design: Design, outcome: Outcome, loss: Loss) -> "Estimands":
        """Return all the coefficients of a class."""
        features, encoding = design.features, design.encoding
        size = math.prod(features.shape(len(outcome.classes)))
        if size > limits.CALIBRATED:
            raise ValueError(
                f"{size:,} coefficients are over the limit of {limits.CALIBRATED:,} for calibrate. "
                "Drop columns, or lower the degree."
            )
        if not isinstance(features, Monomials):
            notes = (STANDARDISED,) * getattr(encoding, "standardizes", False)
            return cls(tuple(design.names), np.eye(size), np.zeros(size), 1, True, notes)
        vectors = outcome.spread * np.eye(features.size)
        terms = features.unscale(vectors, encoding.centers, encoding.scales)
        if outcome.center:
            terms = {(): np.zeros(features.size)} | terms
        bases = _contrasted(terms, encoding) if features.degree == 1 and features.intercept else []
        names, classes = monomial_names(list(terms), encoding.input_names), size // features.size
        if classes > 1:
            names = [f"{cells.text(label)}: {name}" for label in outcome.classes for name in names]
        offsets = outcome.center * np.array([not term for term in terms])
        notes = (NO_LENGTH.format(loss=loss),) * loss.counts + (NO_COMMON_PART,) * (classes > 1)
        notes += (BASES.format(bases=notices.listing(bases)),) * bool(bases)
        matrix = np.column_stack(list(terms.values()))
        return cls(tuple(names), matrix, offsets, classes, not loss.counts, notes)

    def only(self, wanted: Any) -> "Estimands":
        """Return those that a user names, or all for None."""
        if wanted is None:
            return self
        chosen = places(self.names, wanted)
        return replace(self, names=tuple(self.names[place] for place in chosen), chosen=chosen)

    def __call__(self, coefficients: Array) -> Array:
        """Return their values, (draw, estimand)."""
        vectors = coefficients.reshape(len(coefficients), self.classes, -1)
        if self.classes > 1:
            vectors = vectors - vectors.mean(axis=1, keepdims=True)
        if not self.has_length:
            lengths = np.linalg.norm(vectors, axis=(1, 2), keepdims=True)
            vectors = vectors / np.maximum(lengths, 1e-300)
        terms = vectors.reshape(-1, vectors.shape[2]) @ self.matrix + self.offsets
        values = terms.reshape(len(vectors), -1)
        return values if self.chosen is None else values[:, self.chosen]


def _contrasted(terms: dict[Monomial, Array], encoding: Encoding) -> list[str]:
    """Measure each category from a base, which the intercept takes in, and name the bases.

    Together a column's categories repeat the intercept, so the rows tell only their differences.
    """
    bases, start = [], 0
    for levels in encoding.categories:
        inputs = range(start, start := start + (1 if levels is None else len(levels) + 1))
        if levels is None:
            continue
        base = max(inputs, key=encoding.centers.__getitem__)  # each is a share of the rows
        bases.append(encoding.input_names[base])
        terms[()] = terms[()] + (shift := terms[(base,)])
        for index in inputs:
            terms[(index,)] = terms[(index,)] - shift
            if index == base or not encoding.centers[index]:
                del terms[(index,)]
    return bases


def places(names: tuple[str, ...], wanted: Any) -> list[int]:
    """Find some names. One may stand for a vector's entries, or for each category or class."""
    is_list = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    found: list[int] = []
    for name in map(str, wanted if is_list else [wanted]):
        parts = [
            place
            for place, each in enumerate(names)
            if each.startswith((f"{name}[", f"{name}=")) or each.endswith(f": {name}")
        ]
        if not (name in names or parts):
            raise ValueError(f"of= names {name!r}, but can name only {notices.listing(names, 12)}.")
        found += [names.index(name)] if name in names else parts
    if not found:
        raise ValueError("of= names no coefficient. For all of them, leave it out.")
    return sorted(set(found))
