"""A column's values as subgroups. They are the user's own, and are never read as anything else."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.tables import cells, numerals, times
from gibbsbound.tables.table import Table

MISSING = "(missing)"


def find(
    table: Table, column: str | int, known: Sequence[Any] = ()
) -> tuple[list[Any], Array] | None:
    """Return a column's values in order, and each row's place among them; or None if it is absent.

    A value that stands for a `known` one takes its name.
    """
    names, title = [each.name for each in table.columns], str(column)
    if title not in (*names, *table.typed) and not isinstance(column, str):
        title = names[column] if 0 <= column < len(names) else ""
    read = table.columns[names.index(title)] if title in names else None
    if read is None and title not in table.typed:
        return None
    codes, values = _distinct(table.typed.get(title, read and read.values))
    if known:
        firsts = np.unique(codes, return_index=True)[1]
        numbers = None if read is None or read.levels is not None else read.values[firsts]
        values = _renamed(values, known, numbers)
    ordered = sorted(
        set(values), key=lambda value: (value != MISSING, cells.key(value), spell(value))
    )
    places = {value: place for place, value in enumerate(ordered)}
    return ordered, np.array([places[value] for value in values])[codes]


def spell(value: Any) -> str:
    """Return a subgroup as it would be typed."""
    text = cells.text(value)
    return text.removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else text


def quote(value: Any) -> str:
    """Return a subgroup for a sentence: text in quotes, and anything else as it would be typed."""
    return repr(value) if isinstance(value, str) else spell(value)


def _distinct(typed: Any) -> tuple[Array, list[Any]]:
    """Return each row's place among the distinct values, all of which occur."""
    if isinstance(typed, np.ndarray) and typed.dtype.kind not in "OTUS":
        import pandas as pd

        typed = pd.Series(typed)
    codes, uniques = cells.factorize(typed)
    present, codes = np.unique_inverse(codes)
    values = [_plain(uniques[code]) if code >= 0 else "" for code in present]
    gap = MISSING + "'" * (MISSING in values)
    # 1 and "1" in one column could not be told apart in print.
    spelt: dict[str, Any] = {"": gap}
    return codes, [spelt.setdefault(spell(value), value) for value in values]


def _plain(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        number = float(cells.text(value))
        return int(number) if number.is_integer() else number
    if isinstance(value, str | bytes):
        return cells.text(value)
    return value.item() if isinstance(value, np.integer | np.bool_) else value


def _renamed(values: list[Any], known: Sequence[Any], numbers: Array | None) -> list[Any]:
    """Match values to known ones, which a file or a change of dtype may spell otherwise."""
    present, exact = set(map(spell, values)), {spell(name): name for name in known}
    # Text that these rows still spell exactly is a subgroup of its own, and takes in no other.
    others = [name for name in known if not (isinstance(name, str) and name in present)]

    def renamed(place: int, value: Any) -> Any:
        if (text := spell(value)) in exact:
            return exact[text]
        if MISSING in exact and cells.is_missing(text):
            return MISSING
        for same in (cells.fold, _number, _float32):
            fits = [other for other in others if same(spell(other)) == same(text) is not None]
            if len(fits) == 1:
                return fits[0]
        # A file of format 3 knows a date or an amount by the number that it was read as.
        read = [] if numbers is None else [other for other in others if other == numbers[place]]
        return read[0] if read else value

    return [renamed(place, value) for place, value in enumerate(values)]


def _number(text: str) -> float | None:
    if moments := times.from_text([text], ""):
        return float(moments[0][0])
    is_text, number, _ = cells.key(numerals.pointed(text))
    return None if is_text else number


def _float32(text: str) -> Any:
    number = _number(text)
    return np.float32(number) if number is not None and number % 1 and abs(number) < 1e30 else None
