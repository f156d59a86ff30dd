"""Reading a file as people save them, and saying what was read."""

import difflib
import os
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.cli.readers import (
    arff,
    containers,
    dialect,
    formats,
    header,
    layout,
    libsvm,
    stray_rows,
    workbook,
)
from gibbsbound.tables import cells
from gibbsbound.tables.columns import interpret
from gibbsbound.tables.conventions import Conventions, Origin, Schema
from gibbsbound.tables.table import Table, default_names


@dataclass(frozen=True, eq=False)
class Sheet:
    """A file's columns, still as text unless the format has types.

    Rows are numbered as the lines of the file, and columns from 1.
    """

    columns: dict[str, Any]
    lines: Array
    named: bool
    description: str
    separator: str = ""
    first_index: int | None = None  # of a LIBSVM file's features

    @property
    def names(self) -> list[str]:
        """The columns that have a position: all but the queries of a LIBSVM file."""
        return [name for name in self.columns if self.first_index is None or name != libsvm.QUERY]

    def find(self, wanted: str, option: str) -> str:
        """Return the column with a name, in any letter case, or at a position."""
        names = self.names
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
        alike = [name for name in self.columns if header.fold(name) == header.fold(wanted)]
        return alike[0] if len(alike) == 1 else None

    def only(self, rows: Array) -> "Sheet":
        """Return some of the rows."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def table(
        self,
        sources: Mapping[str, str],
        kinds: Mapping[str, bool],
        known: Conventions,
        decimal: str = "",
    ) -> Table:
        """Turn columns into numbers or categories. `sources` gives the file's name for each."""
        origin = Origin(place=self.place, separator=self.separator, decimal=decimal)
        raw = {name: self.columns[source] for name, source in sources.items()}
        columns, conventions = interpret(raw, kinds, known, origin)
        return Table(columns, True, conventions, typed=self.columns | raw)

    def spellings(self, name: str, missing: Collection[str]) -> Array:
        """Return a column as stripped text, empty where it is missing."""
        codes, spellings = cells.distinct(self.columns[name], missing)
        return np.array(list(map(str, spellings)), object)[codes]

    def text(self, name: str) -> list[str]:
        """Return a column as it is written."""
        import pandas as pd

        values = pd.Series(self.columns[name].astype(object), dtype=object)
        return [
            v if isinstance(v, str) else cells.text(v) for v in values.where(values.notna(), "")
        ]

    def place(self, row: int) -> str:
        """Say where a row is in the file."""
        return f"row {self.lines[row]}"


def read(
    path: str | os.PathLike[str],
    has_header: bool | None = None,
    expected: Collection[str] = (),
    known: Schema | None = None,
    *,
    keep_empty: bool = False,
    encoding: str = "",
) -> Sheet:
    """Read a file. For a model's new rows, give its `expected` columns and `known` conventions."""
    content, kind = containers.unpack(path)
    if kind == "Parquet":
        return _declared(formats.parquet(content, str(path)), kind)
    if kind == "xlsx":
        typed = workbook.read(content, str(path))
        text = workbook.as_text(typed)
        grid = layout.read_grid(text, expected, separator="\t", keep_empty=keep_empty)
        sheet = _headed(grid, has_header, ["xlsx workbook"])
        columns = dict(zip(sheet.columns, typed[sheet.lines - 1].T, strict=False))
        return replace(sheet, columns=columns, separator="")
    text, encoding = dialect.decode(content, str(path), encoding, known.charset if known else "")
    del content  # a long file should not be held twice
    if arff.START.match(text):
        return _declared(arff.read(text, str(path)), "ARFF")
    if formats.JSON_START.match(text):
        return _declared(formats.json_lines(text, str(path)), "JSON Lines")
    if libsvm.looks_like(text):
        columns, first = libsvm.read(text, expected, known)
        lines = np.arange(1, len(columns["label"]) + 1)
        return Sheet(columns, lines, True, "LIBSVM format", first_index=first)
    grid = layout.read_grid(text, expected, keep_empty=keep_empty)
    return _headed(grid, has_header, [f"{dialect.SEPARATORS[grid.separator]}-separated", encoding])


def _declared(read: formats.Columns, kind: str) -> Sheet:
    columns, lines = read
    if not (columns and len(lines)):
        raise ValueError(f"This {kind} file has no rows of data.")
    return Sheet(columns, lines, True, f"{kind} format")


def _headed(grid: layout.Grid, named: bool | None, facts: list[str]) -> Sheet:
    if named is None:
        named = grid.headed or header.has_header(grid.cells, grid.lines[0])
    names = default_names(grid.cells.shape[1])
    if named:
        titles = (" ".join(cell.split()) for cell in grid.cells[0])
        names = [title or f"unnamed {place}" for place, title in enumerate(titles, 1)]
        stray_rows.refuse_headings(grid.cells, grid.lines)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"The header in row {grid.lines[0]} has {notices.listing(repeated)} more than once. "
            "Rename those columns, or pass --no-header if that row is data."
        )
    body, lines = grid.cells[int(named) :], grid.lines[int(named) :]
    if not len(body):
        raise ValueError("The file has a header but no rows of data.")
    facts.append("with a header" if named else "no header")
    if grid.title_rows:
        facts.append(f"{grid.title_rows} title row{'s' * (grid.title_rows > 1)} skipped")
    columns = dict(zip(names, body.T, strict=True))
    return Sheet(columns, lines, named, ", ".join(facts), grid.separator)
