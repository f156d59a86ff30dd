"""What a cell means: a number, a category or nothing. Files and arrays share these rules."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral, Number, Real
from typing import Any

import numpy as np

from gibbsbound.arrays import Array

MISSING = ("?", "NA", "N/A", "#N/A", "NaN", "NULL", "<NA>", ".", "#NULL!")
TRUTH = {"false": 0.0, "true": 1.0}
NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
DECIMAL_COMMA = re.compile(r"[-+]?\d+,(\d\d?|\d{4,})", re.ASCII)  # three digits could be thousands

Place = Callable[[int], str]  # says where a row is, in the user's terms
Spelt = tuple[Array, list[str]]  # each cell's code, and the text of each code


class Typed(str):
    """The exact spelling of a cell that is a number already, which no decimal mark applies to."""


def text(value: object) -> str:
    """Spell a value as a category, so that 1 and 1.0 agree."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", str(value)).strip()
    if isinstance(value, np.datetime64 | np.timedelta64):
        import pandas as pd

        return str(pd.Timestamp(value) if value.dtype.kind == "M" else pd.Timedelta(value))
    if isinstance(value, bool | np.bool_):
        return str(bool(value))
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real):
        # A float32 is spelt as it would be written, not as the float64 that it widens to.
        number = float(str(value)) if isinstance(value, np.floating) else float(value)
        return repr(number + 0.0).removesuffix(".0")
    return text(value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value))


def key(value: object) -> tuple[int, float, str]:
    """Return what identifies a value and orders it: case, spaces and 1 against 1.0 do not."""
    spelling = fold(text(value))
    if spelling in TRUTH:
        return 0, TRUTH[spelling], ""
    if NUMBER.fullmatch(spelling):
        # Python compares integers with floats exactly, so long codes stay apart.
        whole = spelling.isdigit() and len(spelling) < 99
        return 0, int(spelling) if whole else float(spelling), ""
    return 1, 0.0, spelling


def fold(spelling: str) -> str:
    """Return text without its case and spaces."""
    return "".join(spelling.casefold().split())


def is_missing(cell: str) -> bool:
    """Whether a stripped cell is empty, or one of the usual words for no value."""
    return not cell or cell.upper() in _USUAL


def distinct(values: object, missing: Iterable[str] = MISSING) -> Spelt:
    """Return each value's code, and the text of each code. A missing value's text is empty."""
    codes, uniques = factorize(values)
    words, numbers = {word.upper() for word in missing}, numeric_codes(missing)
    spellings = [
        Typed(text(value)) if isinstance(value, Number) else text(value) for value in uniques
    ]
    return codes, [
        "" if cell.upper() in words or (numbers and _number(cell) in numbers) else cell
        for cell in spellings
    ] + [""]


def factorize(values: object) -> tuple[Array, list[Any]]:
    """Return each value's place among the distinct ones, in order of appearance; −1 for a gap."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "OT":
        listed = values.tolist()
        if set(map(type, listed)) == {str}:  # as from a file, which then need not wait for pandas
            places = {cell: place for place, cell in enumerate(dict.fromkeys(listed))}
            return np.fromiter(map(places.__getitem__, listed), np.intp), list(places)
    import pandas as pd

    column = values if isinstance(values, pd.Series) else pd.Series(values, dtype=object)
    codes, uniques = column.factorize()
    return codes, list(uniques.values if uniques.dtype == "f4" else uniques)


def numeric_codes(missing: Iterable[str]) -> list[float]:
    """Return the numbers, such as −999, among the words for no value."""
    return [number for word in missing if (number := _number(word)) is not None]


def match(spellings: Sequence[str], known: Sequence[str]) -> Array:
    """Return the place of each category among the known ones, or len(known) if it has none.

    A category matches exactly, or else by its value as a number, or else ignoring case and
    spaces, provided that only one known category does.
    """
    places = np.full(len(spellings), len(known))
    waiting = np.arange(len(spellings))
    for identity in (str, _number, fold):
        index: dict[object, int] = {}
        for place, level in enumerate(known):
            index[identity(level)] = len(known) if identity(level) in index else place
        index.pop(None, None)
        for position in waiting.tolist():
            places[position] = index.get(identity(spellings[position]), len(known))
        if not len(waiting := np.flatnonzero(places == len(known))):
            break
    return places


def _number(cell: str) -> float | None:
    if " " in cell:
        return None
    is_text, number, _ = key(cell.replace(",", ".") if DECIMAL_COMMA.fullmatch(cell) else cell)
    return None if is_text else number


_USUAL = frozenset(word.upper() for word in MISSING)
