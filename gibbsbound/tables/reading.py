"""Reading a file as people save them, and saying what was read."""

import difflib
import os
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.tables import cells, header, labels, layout, libsvm, numerals
from gibbsbound.tables.table import default_names


@dataclass(frozen=True, eq=False)
class Sheet:
    """A file's columns, still as text unless the format is numeric.

    Rows are numbered as the lines of the file, and columns from 1.
    """

    columns: dict[str, Array]
    lines: Array
    named: bool
    separator: str
    description: str

    def find(self, wanted: str, option: str) -> str:
        """Return the column with a name, in any letter case, or at a position."""
        names = list(self.columns)
        if (name := self.named_like(wanted)) is not None:
            return name
        if wanted.removeprefix("-").isdecimal() and len(wanted) < 10:
            if not 1 <= abs(position := int(wanted)) <= len(names):
                raise ValueError(f"{option} {wanted}: positions run from 1 to {len(names)}.")
            return names[position - 1 if position > 0 else position]
        folded = {name.casefold(): name for name in names}
        near = difflib.get_close_matches(wanted.casefold(), folded, 1, 0.5)
        hint = f"Did you mean {folded[near[0]]!r}?" if near else f"It has {notices.listing(names)}."
        raise ValueError(f"{option}: the file has no column {wanted!r}. {hint}")

    def named_like(self, wanted: str) -> str | None:
        """Return the one column with this name, ignoring case and spacing if need be."""
        if wanted in self.columns:
            return wanted
        alike = [name for name in self.columns if _fold(name) == _fold(wanted)]
        return alike[0] if len(alike) == 1 else None

    def only(self, rows: Array) -> "Sheet":
        """Return some of the rows."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Sheet(columns, self.lines[rows], self.named, self.separator, self.description)

    def frame(
        self,
        names: Sequence[str],
        categorical: Collection[str] = (),
        decimal: str | None = None,
        *,
        required: bool = False,
    ) -> pd.DataFrame:
        """Turn columns into numbers or categories. If `required`, none is text by guess."""
        free = [name for name in names if name not in categorical]
        # Most files are plain numbers, which need no look at each cell.
        numbers = {name: None if decimal == "," else _plain(self.columns[name]) for name in free}
        spelt = {n: cells.distinct(self.columns[n]) for n in names if numbers.get(n) is None}
        commas = any("," in cell for name in free if name in spelt for cell in spelt[name][1])
        if decimal is None and commas:
            texts = {name: spelt.get(name) or cells.distinct(self.columns[name]) for name in free}
            mark = numerals.decimal_mark(texts, self.lines.tolist(), self.separator)
            return self.frame(names, categorical, mark, required=required)

        columns: dict[str, Any] = {}
        for name in names:
            values = numbers.get(name)
            if values is None and name in free:
                codes, spellings = spelt[name]
                plain = [numerals.plain(cell, decimal or ".") for cell in spellings]
                cure = f"pass --categorical {name!r}"
                values = cells.numbers(name, codes, plain, self._place, cure, required=required)
            if values is None:
                codes, spellings = spelt[name]
                columns[name] = pd.Categorical(np.array([s or None for s in spellings])[codes])
            elif np.isinf(values).any():
                place = self._place(int(np.isinf(values).argmax()))
                raise ValueError(f"Column {name!r} is infinite in {place}. Correct or empty it.")
            else:
                columns[name] = values
        return pd.DataFrame(columns)

    def labels(self, name: str) -> Array:
        """Return a column as labels, None where missing, each class in its commonest spelling."""
        codes, spellings = cells.distinct(self.columns[name])
        counts = np.bincount(codes % len(spellings), minlength=len(spellings))
        values: list[Any] = [cell or None for cell in spellings]
        plain = [cell.replace(",", ".") for cell in spellings]
        if all(not cell or cells.NUMBER.fullmatch(cell) for cell in plain):
            values = [_number(cell) if cell else None for cell in plain]
        commonest: dict[tuple, Any] = {}
        for code in np.argsort(-counts, kind="stable"):
            if values[code] is not None:
                usual = commonest.setdefault(labels.key(values[code]), values[code])
                if usual != values[code]:
                    message = f"The label {values[code]!r} is taken as the class {usual!r}."
                    notices.warn(message, notices.DataWarning)
                values[code] = usual
        return np.array(values, dtype=object)[codes]

    def _place(self, row: int) -> str:
        return f"row {self.lines[row]}"


def read(path: str | os.PathLike[str], has_header: bool | None = None, width: int = 0) -> Sheet:
    """Read a delimited or LIBSVM file. The latter is given at least `width` features."""
    text, encoding = layout.read_text(path)
    if libsvm.looks_like(text):
        features, targets, names = libsvm.read(text, width)
        columns = dict(zip([*names, "label"], [*features.T, targets], strict=True))
        return Sheet(columns, np.arange(1, len(targets) + 1), True, " ", "LIBSVM format")

    grid = layout.read_grid(text)
    named = header.has_header(grid.cells, grid.lines[0]) if has_header is None else has_header
    names = default_names(grid.cells.shape[1])
    if named:
        titles = (" ".join(cell.split()) for cell in grid.cells[0])
        names = [title or f"unnamed {place}" for place, title in enumerate(titles, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"The header in row {grid.lines[0]} has {notices.listing(repeated)} more than once. "
            "Rename those columns, or pass --no-header if that row is data."
        )
    body, lines = grid.cells[int(named) :], grid.lines[int(named) :]
    if not len(body):
        raise ValueError("The file has a header but no rows of data.")
    facts = [f"{layout.SEPARATORS[grid.separator]}-separated", encoding]
    facts.append("with a header" if named else "no header")
    if grid.title_rows:
        facts.append(f"{grid.title_rows} title row{'s' * (grid.title_rows > 1)} skipped")
    columns = dict(zip(names, body.T, strict=True))
    return Sheet(columns, lines, named, grid.separator, ", ".join(facts))


def _plain(values: Array) -> Array | None:
    """Return a column that is all plainly spelt numbers, or None."""
    try:
        numbers = values.astype(float)
    except ValueError:
        return None
    # Python's float() also takes 1_000 and other scripts' digits.
    joined = "".join(values) if values.dtype == object else ""
    return numbers if joined.isascii() and "_" not in joined else None


def _number(cell: str) -> int | float:
    number = labels.key(cell)[1]
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _fold(name: str) -> str:
    return "".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())
