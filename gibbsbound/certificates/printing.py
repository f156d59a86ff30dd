"""A polynomial rule in a form that survives being printed.

Multiplied out into the columns' own units, a rule on values far from 0 is a sum of huge terms
that nearly cancel. So it is printed in centred inputs, to as many digits as the rows demand.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.features import Design
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.models.polynomial import Monomials, monomial_names
from gibbsbound.tables import times
from gibbsbound.tables.outcomes import Continuous, Outcome
from gibbsbound.tables.table import Table

EXACT = 17  # significant digits that identify a float
CHECKED_ROWS = 50_000
MOST_TERMS = 2000
REGRESSION_SLACK = 1e-6  # of the target's spread


def is_printable(design: Design, coefficients: Array) -> bool:
    """Whether a rule is a polynomial that is short enough to print whole."""
    return (
        isinstance(design.features, Monomials) and int(np.count_nonzero(coefficients)) <= MOST_TERMS
    )


def digits_needed(rule: Ensemble, table: Table) -> int:
    """Return the fewest digits with which one member, as printed, predicts as it does."""
    if not is_printable(rule.design, rule.coefficients):
        return EXACT
    rows, outcome = np.arange(0, len(table), -(-len(table) // CHECKED_ROWS)), rule.outcome
    wanted, weights = rule.map(table, outcome.decide, rows), _monomials(rule.design).weights
    slack = 0 if outcome.classes else REGRESSION_SLACK * outcome.spread
    for digits in range(7, EXACT, 3):
        centers, scales = _rounded_encoding(rule.design, digits)
        design = replace(
            rule.design, encoding=replace(rule.design.encoding, centers=centers, scales=scales)
        )
        terms = _rounded(rule.coefficients * weights, digits)
        printed = replace(rule, design=design, coefficients=terms / weights)
        if np.abs(printed.map(table, outcome.decide, rows) - wanted).max() <= slack:
            return digits
    return EXACT


def decision(outcome: Outcome) -> str:
    """Say what is done with the sum of the terms."""
    total = "sum of each term times its coefficient"
    if isinstance(outcome, Continuous):
        center, spread, low, high = map(
            _spell, (outcome.center, outcome.spread, outcome.low, outcome.high)
        )
        value = f"{center} plus {spread} times the {total}"
        value = f"exp({value})" if outcome.link == "log" else value
        return value + f", clipped to the range from {low} to {high}" * (outcome.scale < np.inf)
    if len(outcome.classes) > 2:
        return f"the class with the largest {total}"
    test = f"above {_spell(-outcome.center)}" if outcome.center else "positive"
    return f"{outcome.classes[1]!r} if the {total} is {test}, and otherwise {outcome.classes[0]!r}"


def tables(rule: Ensemble, digits: int) -> list[Sequence[Sequence[str]]]:
    """Return the inputs with their centres and scales, and then the terms that are not 0."""
    design, features = rule.design, _monomials(rule.design)
    terms = _rounded(np.atleast_2d(rule.coefficients[0]) * features.weights, digits)
    symbols = [f"z{number}" for number in range(1, features.inputs + 1)]
    used = np.flatnonzero(terms.any(axis=0))
    names = monomial_names([features.monomials[index] for index in used], symbols)
    inputs = sorted({place for index in used for place in features.monomials[index]})
    centers, scales = _rounded_encoding(design, digits)
    meanings = design.encoding.input_names
    heads = map(repr, rule.outcome.classes) if len(terms) > 1 else ["coefficient"]
    return [
        [("input", "value", "centre", "scale")]
        + [(symbols[i], meanings[i], _spell(centers[i]), _spell(scales[i])) for i in inputs],
        [("term", *heads)]
        + [(name, *map(_spell, terms[:, index])) for name, index in zip(names, used, strict=True)],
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
    encoding, features = design.encoding, _monomials(design)
    with np.errstate(over="ignore", invalid="ignore"):
        reach = features.expand(1 + 2 * np.abs(encoding.centers / encoding.scales)[None])[0]
        usual = np.abs(coefficients) @ features.weights
        return float(np.nan_to_num(np.abs(coefficients) @ reach / (usual or 1.0), nan=np.inf))


def _rounded(values: Array, digits: int) -> Array:
    return np.array([float(f"{value:.{digits}g}") for value in values.flat]).reshape(values.shape)


def _monomials(design: Design) -> Monomials:
    assert isinstance(design.features, Monomials)
    return design.features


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
