"""A polynomial rule in a form that survives being printed.

Multiplied out into the columns' own units, a rule on values far from 0 is a sum of huge terms
that nearly cancel. So it is printed in centred inputs, to as many digits as the rows demand.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.features.design import Design
from gibbsbound.features.monomials import monomial_names
from gibbsbound.tables import times
from gibbsbound.tables.table import Table

EXACT = 17  # significant digits that identify a float
CHECKED_ROWS = 200_000
MOST_TERMS = 2000

Rows = Sequence[Sequence[str]]


def digits_needed(design: Design, coefficients: Array, table: Table) -> int:
    """Return the fewest digits with which the printed rule predicts as the rule does."""
    rows = np.arange(0, len(table), -(-len(table) // CHECKED_ROWS))
    if coefficients.size > MOST_TERMS:
        return EXACT

    def predictions(design: Design, coefficients: Array) -> Array:
        return np.concatenate([part @ coefficients > 0 for _, part in design.blocks(table, rows)])

    wanted, weights = predictions(design, coefficients), design.features.weights
    for digits in range(7, EXACT, 3):
        centers, scales = _rounded_encoding(design, digits)
        printed = replace(design, encoding=replace(design.encoding, centers=centers, scales=scales))
        terms = _rounded(coefficients * weights, digits)
        if np.array_equal(predictions(printed, terms / weights), wanted):
            return digits
    return EXACT


def tables(design: Design, coefficients: Array, digits: int) -> list[Rows]:
    """Return the inputs with their centres and scales, and then the terms that are not 0."""
    features, terms = design.features, _rounded(coefficients * design.features.weights, digits)
    symbols = [f"z{number}" for number in range(1, features.inputs + 1)]
    used = np.flatnonzero(terms)
    names = monomial_names([features.monomials[index] for index in used], symbols)
    inputs = sorted({place for index in used for place in features.monomials[index]})
    centers, scales = _rounded_encoding(design, digits)
    meanings = design.encoding.input_names
    return [
        [("input", "value", "centre", "scale")]
        + [(symbols[i], meanings[i], _spell(centers[i]), _spell(scales[i])) for i in inputs],
        [("term", "coefficient")]
        + [(name, _spell(terms[index])) for name, index in zip(names, used, strict=True)],
    ]


def legend(design: Design) -> list[str]:
    """Say how to apply the tables."""
    encoding, units = design.encoding, design.encoding.conventions.units.values()
    notes = ["Each input is (value - centre) / scale, and the term 'intercept' is 1."]
    if encoding.imputes:
        notes.append("A missing number stands at its centre.")
    if any(encoding.kinds.values()):
        notes.append(
            "The value 'column=category' is 1 in that category and otherwise 0. '(other)' is any "
            "category but these: "
            + "; ".join(
                f"{name}: {', '.join(repr(level) if level else '(missing)' for level in levels)}"
                for name, levels in zip(encoding.names, encoding.categories, strict=True)
                if levels is not None
            )
            + "."
        )
    if any(unit.startswith((times.DATE, times.SPAN)) for unit in units):
        notes.append("A duration is its seconds, and a date its seconds since 1970 (UTC).")
    return notes + ["25% is 25."] * ("%" in units)


def cancellation(design: Design, coefficients: Array) -> float:
    """Return how many times larger the multiplied-out terms are than their sum, on usual rows."""
    encoding, features = design.encoding, design.features
    with np.errstate(over="ignore", invalid="ignore"):
        reach = features.expand(1 + 2 * np.abs(encoding.centers / encoding.scales)[None])[0]
        usual = np.abs(coefficients) @ features.weights
        return float(np.nan_to_num(np.abs(coefficients) @ reach / (usual or 1.0), nan=np.inf))


def _rounded(values: Array, digits: int) -> Array:
    return np.array([float(f"{value:.{digits}g}") for value in values])


def _rounded_encoding(design: Design, digits: int) -> tuple[Array, Array]:
    """Round the scales, and round each centre at the same decimal place as its scale."""
    centers, scales = design.encoding.centers, design.encoding.scales
    if digits == EXACT:
        return centers, scales
    places = digits - 1 - np.floor(np.log10(scales)).astype(int)
    rounded = [round(center, place) for center, place in zip(centers.tolist(), places, strict=True)]
    return np.array(rounded), _rounded(scales, digits)


def _spell(number: float) -> str:
    return repr(float(number)).removesuffix(".0")
