"""From raw cells to columns of numbers or of categories, for Python and files alike."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.tables import cells, numerals, times
from gibbsbound.tables.conventions import Conventions, Origin

GLANCED_ROWS = 20_000
MOSTLY, PARTLY = 0.8, 0.2  # shares of a column's cells that are numbers


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers with NaN for the missing ones or, if there are `levels`, indices into them."""

    name: str
    values: Array
    levels: tuple[str, ...] | None = None
    is_date: bool = False

    def at(self, rows: Array | slice) -> "Column":
        """Return some of the cells."""
        return Column(self.name, self.values[rows], self.levels, self.is_date)

    @property
    def is_whole(self) -> bool:
        """Whether the first cells are categories or whole numbers."""
        head = self.values[:GLANCED_ROWS]
        return head.dtype.kind != "f" or not (np.any(head[:100] % 1 > 0) or np.any(head % 1 > 0))

    @property
    def is_row_number(self) -> bool:
        """Whether it gives each row a name of its own, or counts through the rows."""
        if self.levels is not None:
            return len(self.levels) > 0.9 * len(self.values) and not self.is_prose
        return self.is_whole and bool(np.all(np.diff(self.values[:GLANCED_ROWS].astype(float)) > 0))

    @property
    def is_prose(self) -> bool:
        """Whether it holds text of several words."""
        return any(" " in level for level in (self.levels or ())[:100])

    @property
    def missing(self) -> Array:
        """Whether each cell is missing."""
        if self.levels is None:
            return np.isnan(self.values)
        return np.array([not level for level in self.levels], bool)[self.values]


class SparseColumn(Column):
    """One column of a CSC matrix, which is dense only while it is being read."""

    _matrix: Any
    _place: int

    def __init__(self, name: str, matrix: Any, place: int) -> None:
        vars(self).update(name=name, _matrix=matrix, _place=place)

    @property
    def values(self) -> Array:  # type: ignore[override]
        """The column's numbers."""
        matrix, values = self._matrix, np.zeros(self._matrix.shape[0])
        stored = slice(*matrix.indptr[self._place : self._place + 2])
        values[matrix.indices[stored]] = matrix.data[stored]
        return values


def hashes(columns: Iterable[Column], start: Array | None = None) -> Array:
    """Return a 64-bit hash of each row, going on from a `start`. Equal rows have equal ones."""
    mixed: Any = np.uint64(0) if start is None else start
    for column in columns:
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
        mixed = mixed + column.values.astype(np.float64).view(np.uint64)
    return mixed


def interpret(
    raw: Mapping[str, Any], kinds: Mapping[str, bool], known: Conventions, origin: Origin
) -> tuple[tuple[Column, ...], Conventions]:
    """Return the columns, and the conventions that they were found to follow.

    `kinds` is true for a column that must be categories, and false for one that must be numbers.
    Any other is what its values suggest.
    """
    numbers: dict[str, tuple[Array, str]] = {}
    spelt: dict[str, cells.Spelt] = {}
    for name, values in raw.items():
        if values.dtype.kind == "c":
            raise ValueError(f"Column {name!r} is complex. Pass its real and imaginary parts.")
        if not kinds.get(name) and (typed := _typed(values)):
            numbers[name] = typed
        else:
            spelt[name] = _spelt(name, values, known)
    free = [n for n in spelt if not kinds.get(n, raw[n].dtype.name == "category")]
    texts = {name: spelt[name] for name in free}
    if origin.separator is None:
        # In Python "1,5" is a category, unless it has a sign or the model has numbers there.
        texts = {n: s for n, s in texts.items() if n in kinds or _is_marked(s[1])}

    mark, thousands = origin.decimal or ".", False
    commas = any(numerals.has_comma(cell) for _, spellings in texts.values() for cell in spellings)
    if commas or "," in (origin.decimal, known.decimal):
        # Columns of plainly spelt numbers are evidence too, and may hold 1.234 for a thousand.
        written = {n: _spelt(n, raw[n], known) for n in numbers if is_text(raw[n])}
        if origin.separator != "" or commas:
            spelt, texts, free = spelt | written, texts | written, [*free, *written]
        try:
            mark, thousands = numerals.marks(texts, origin, known)
        except ValueError:
            if origin.separator is not None or kinds:
                raise
            texts = {}
    for name in free:
        numbers.pop(name, None)
        own_mark = mark if name in texts else None
        if parsed := _parsed(name, spelt[name], own_mark, name in kinds, known, origin):
            numbers[name] = parsed

    columns = tuple(
        _numeric(name, *numbers[name], known, origin)
        if name in numbers
        else _categorical(name, spelt[name])
        for name in raw
    )
    for name in numbers.keys() & kinds.keys():
        _check_unit(name, *numbers[name], known.units.get(name, ""))
    units = {name: unit for name, (_, unit) in numbers.items() if unit}
    if origin.separator and not origin.decimal and mark == "." and not thousands:
        # Whole numbers alone show no mark.
        mark = "." * any(np.any(values[:10_000] % 1 > 0) for values, _ in numbers.values())
    return columns, replace(known, decimal=mark, thousands=thousands, units=units)


def is_text(values: Any) -> bool:
    """Whether a column is an array of strings, as a text file gives."""
    return isinstance(values, np.ndarray) and values.dtype.kind in "OT"


def _typed(values: Any) -> tuple[Array, str] | None:
    """Return a column that needs no look at each cell, with its unit."""
    if values.dtype.kind in "biuf":
        plain = isinstance(values.dtype, np.dtype)
        return np.asarray(values) if plain else values.to_numpy(float, na_value=np.nan), ""
    if not is_text(values):
        return times.from_dtype(values)
    try:
        numbers, joined = values.astype(float), "".join(values.tolist())
    except (TypeError, ValueError):
        return None
    # Python's float() also takes 1_000 and other scripts' digits.
    return (numbers, "") if joined.isascii() and "_" not in joined else None


def _spelt(name: str, values: Any, known: Conventions) -> cells.Spelt:
    try:
        return cells.distinct(values, known.missing_in(name))
    except TypeError as error:
        raise ValueError(
            f"Column {name!r} holds cells that are neither text nor numbers ({error})."
        ) from error


def _is_marked(spellings: list[str]) -> bool:
    """Whether a column has a currency or percent sign, or a negative amount in brackets."""
    return any(_signs(spellings)) or any(map(numerals.BRACKETED.fullmatch, spellings))


def _signs(spellings: list[str]) -> set[str]:
    """Return the currency and percent signs on a column's numbers, and "" if one has none."""
    if not numerals.SIGN.search("".join(spellings)):
        return {""}
    split = (numerals.without_sign(cell) for cell in spellings)
    return {sign for number, sign in split if sign or cells.NUMBER.fullmatch(number.strip("0"))}


def _parsed(
    name: str,
    spelt: cells.Spelt,
    mark: str | None,
    required: bool,
    known: Conventions,
    origin: Origin,
) -> tuple[Array, str] | None:
    """Return a column's numbers and their unit, or None if it holds categories.

    A column that is `required` to be numbers, or mostly is, must be so throughout.
    """
    codes, spellings = spelt
    if all(cell.lower() in cells.TRUTH or not cell for cell in spellings):
        return np.array([cells.TRUTH.get(cell.lower(), np.nan) for cell in spellings])[codes], ""
    if moments := times.from_text(spellings, known.units.get(name, "")):
        return moments[0][codes], moments[1]
    plain, signs = spellings, _signs(spellings)
    # An amount may lack its currency's sign, but 0.5 beside 50% could mean either.
    unit = max(signs) if len(signs - {""}) == 1 and signs != {"%", ""} else ""
    if mark:
        plain = [numerals.without_sign(cell)[0] for cell in spellings] if unit else spellings
        plain = [numerals.plain(cell, mark) for cell in plain]
    parsed = np.array([float(cell) if cells.NUMBER.fullmatch(cell) else np.nan for cell in plain])
    values = parsed[codes]
    wordy = (np.isnan(parsed) & np.array([bool(cell) for cell in spellings]))[codes]
    words, numeric = int(wordy.sum()), int((~np.isnan(values)).sum())
    if not words:
        return values, unit
    row = int(wordy.argmax())
    fault = f"{spellings[codes[row]]!r} in {origin.place(row)}, column {name!r}, is not a number"
    if required and known.units.get(name, "").startswith(times.DATE):
        raise ValueError(f"{fault} or an unambiguous date. Write the dates as 2024-01-31.")
    if required:
        raise ValueError(f"{fault}, but the model was fitted to numbers there. Correct the cell.")
    if numeric >= MOSTLY * (numeric + words) or (words == 1 and numeric > 1):
        gap = "leave it empty" if origin.separator is None else "name it with --missing"
        raise ValueError(
            f"{fault}, though {numeric} other cells there are. Correct it, {gap}, or "
            f"{origin.as_categories(name)} to take the column as categories."
        )
    if numeric >= PARTLY * (numeric + words) or len(np.unique(codes[~np.isnan(values)])) > 10:
        notices.caveat(
            f"Column {name!r} is taken as categories, though {numeric} of its cells are numbers. "
            "Correct the others if it is meant to be numeric.",
            example=f"{fault}.",
        )
    return None


def _check_unit(name: str, values: Array, unit: str, known_unit: str) -> None:
    new, old = (repr(u.split(",")[0]) if u else "plain numbers" for u in (unit, known_unit))
    if new == old or np.isnan(values).all():
        return
    message = f"Column {name!r} is written as {new}, but the model was fitted to {old}."
    if unit and known_unit:
        raise ValueError(f"{message} Convert the column.")
    if {unit, known_unit} & {"%", times.SPAN} or "date" in new + old:
        notices.warn(
            f"{message} 25% counts as 25, a duration as its seconds, and a date as its seconds "
            "since 1970: see that the plain numbers do too.",
            notices.DataWarning,
        )


def _numeric(name: str, values: Array, unit: str, known: Conventions, origin: Origin) -> Column:
    if values.dtype.itemsize > 8:
        with np.errstate(over="ignore"):
            values = values.astype(np.float64)
    if codes := cells.numeric_codes(known.missing):
        values = np.where(np.isin(values, codes), np.nan, values)
    if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
        raise ValueError(
            f"Column {name!r} is infinite in {origin.place(int(infinite.argmax()))}. Correct the "
            "value, or mark it as missing."
        )
    return Column(name, values, None, unit.startswith(times.DATE))


def _categorical(name: str, spelt: cells.Spelt) -> Column:
    codes, spellings = spelt
    levels = sorted({str(spellings[code]) for code in np.unique(codes)})
    places = {level: place for place, level in enumerate(levels)}
    recoded = np.array([places.get(cell, 0) for cell in spellings], np.int32)[codes]
    return Column(name, recoded, tuple(levels))
