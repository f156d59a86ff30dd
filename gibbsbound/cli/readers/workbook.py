"""Excel workbooks. pandas would pad a sheet to its furthest cell before its size was checked."""

import csv
import io
import re
import warnings
import zipfile
from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.cli.readers.formats import check_cells, damage

FORMULA = re.compile(rb"<(\w+:)?f[ >/]")


def read(content: bytes, path: str) -> Array:
    """Return the typed cells of the first sheet that has any, None where empty."""
    openpyxl = notices.optional("openpyxl", "xlsx", "Reading a workbook")
    with warnings.catch_warnings(action="ignore"), damage(path, "xlsx"):  # of styles that it drops
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheets = {sheet.title: rows for sheet in visible if (rows := _rows(sheet, path))}
        title = next(iter(sheets), visible[0].title)
        stale = _uncalculated(content, book[title], openpyxl)
    if stale:
        raise ValueError(
            f"The formulas of {path}, such as that in cell {stale}, have no stored results. Open "
            "it in a spreadsheet, recalculate and save it."
        )
    if len(sheets) > 1:
        notices.caveat(
            f"{path} has the sheets {notices.listing(sheets)}, and only the first is read."
        )
    rows = sheets.get(title, [[]])
    check_cells(len(rows), width := max(map(len, rows)), path)
    grid = np.full((len(rows), width), None, object)
    for cells, row in zip(grid, rows, strict=True):
        cells[: len(row)] = row
    return grid


def as_text(grid: Array) -> str:
    """Return cells as tab-separated text, a line for each row, in which to find the layout."""
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(grid.tolist())
    return text.getvalue()


def _rows(sheet: Any, path: str) -> list[list[Any]]:
    sheet.reset_dimensions()
    rows, cells = [], 0
    for row in sheet.iter_rows(values_only=True):
        rows.append([" ".join(c.split()) or None if isinstance(c, str) else c for c in row])
        if (cells := cells + len(row) + 1) > 2**20:
            check_cells(len(rows), max(map(len, rows)), path)
            cells = 0
    return rows if any(cell is not None for row in rows for cell in row) else []


def _uncalculated(content: bytes, sheet: Any, openpyxl: Any) -> str | None:
    """Return a cell whose formula a program wrote without working it out, if there is one."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        if not any(FORMULA.search(archive.read(name)) for name in names):
            return None
        pending = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
    written = openpyxl.load_workbook(io.BytesIO(content), read_only=True)[sheet.title]
    written.reset_dimensions()
    pairs = (
        pair for rows in zip(written, sheet, strict=False) for pair in zip(*rows, strict=False)
    )
    results = [result for formula, result in pairs if formula.data_type == "f"]
    # Some programs store nothing, and others a 0 with a request to recalculate.
    stale = [cell for cell in results if cell.value is None and cell.data_type != "str"]
    if pending and all(cell.value == 0 for cell in results):
        stale = results
    return stale[0].coordinate if stale else None
