"""Formats that declare their columns: Parquet, JSON Lines and ARFF. And workbooks, as text."""

import csv
import io
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from gibbsbound import limits, notices
from gibbsbound.arrays import Array
from gibbsbound.files import containers

ARFF_START = re.compile(r"(\s*%.*\n)*\s*@relation\b", re.IGNORECASE)
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
ARFF_ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
ARFF_CELL = re.compile(rf"\s*({QUOTED}|[^,%]*)\s*(,|%.*|$)")
JSON_START = re.compile(r'\s*(\{\s*("[^"\n]*"\s*:|\})|\[\s*[\[{])')

Columns = tuple[dict[str, Any], Array]  # by name, with the line on which each row starts


def parquet(content: bytes, path: str) -> Columns:
    """Read a Parquet file."""
    reader = notices.optional("pyarrow.parquet", "parquet", "Reading Parquet")
    with _damage(path, "Parquet"):
        file = reader.ParquetFile(io.BytesIO(content))
    facts = file.metadata
    _check_cells(facts.num_rows, facts.num_columns, path)
    groups = map(facts.row_group, range(facts.num_row_groups))
    containers.check_size(sum(group.total_byte_size for group in groups) / 4, path)
    with _damage(path, "Parquet"):
        frame = file.read().to_pandas()
    frame = frame.reset_index(drop=not any(frame.index.names))
    return {str(name): values for name, values in frame.items()}, np.arange(1, len(frame) + 1)


def workbook_text(content: bytes, path: str) -> str:
    """Return the first sheet with any cells as tab-separated text, a line for each row.

    pandas would pad the sheet to its furthest cell before its size could be checked.
    """
    openpyxl = notices.optional("openpyxl", "xlsx", "Reading a workbook")
    sheets = {}
    with warnings.catch_warnings(), _damage(path, "xlsx"):
        warnings.simplefilter("ignore")  # of styles that it cannot keep
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            rows, cells = [], 0
            for row in sheet.iter_rows(values_only=True):
                rows.append(["" if cell is None else " ".join(str(cell).split()) for cell in row])
                if (cells := cells + len(row) + 1) > 2**20:
                    _check_cells(len(rows), max(map(len, rows)), path)
                    cells = 0
            if any(map(any, rows)) and sheet.sheet_state == "visible":
                sheets[sheet.title] = rows
    if len(sheets) > 1:
        notices.warn(
            f"{path} has the sheets {notices.listing(sheets)}, and only the first is read.",
            notices.DataWarning,
        )
    rows = next(iter(sheets.values()), [[]])
    width, text = max(map(len, rows)), io.StringIO()
    _check_cells(len(rows), width, path)
    padded = (row + [""] * (width - len(row)) for row in rows)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(padded)
    return text.getvalue()


def json_lines(text: str, path: str) -> Columns:
    """Read one JSON object a line."""
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    records: list[dict[str, Any]] = []
    for number, line in lines.items():
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            if records:
                raise ValueError(f"Row {number} is not valid JSON. Correct it.") from error
            record = None
        if not isinstance(record, dict) or any(isinstance(v, dict | list) for v in record.values()):
            kind = "JSON, but not JSON Lines with one flat object on each line"
            raise containers.unread(f"Row {number} of {path}" if records else path, kind)
        records.append(record)
    # Records may leave out what is missing, so the fullest shows which column is last.
    names = list(dict.fromkeys(name for row in (max(records, key=len), *records) for name in row))
    _check_cells(len(records), len(names), path)
    columns = {name: pd.Series([row.get(name) for row in records], dtype=object) for name in names}
    return {name: values.infer_objects() for name, values in columns.items()}, np.array(list(lines))


def arff(text: str, path: str) -> Columns:
    """Read Weka's format. SciPy's reader takes neither strings nor any letter beyond ASCII."""
    attributes: dict[str, str] = {}
    rows: dict[int, list[str]] = {}
    in_data = False
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("%"):
            continue
        if not in_data:
            in_data = line.lower().startswith("@data")
            if found := ARFF_ATTRIBUTE.match(line):
                attributes[_unquoted(found[1])] = found[2]
        elif line.startswith("{"):
            raise containers.unread(path, "a sparse ARFF file")
        else:
            rows[number] = list(_arff_cells(line))
            if len(rows[number]) != len(attributes):
                raise ValueError(
                    f"Row {number} has {len(rows[number])} cells, but the file declares "
                    f"{len(attributes)} attributes. Correct the row."
                )
    _check_cells(len(rows), len(attributes), path)
    grid = np.array(list(rows.values()), object).reshape(len(rows), len(attributes))
    return {
        name: pd.Series(values, dtype="category") if kind.startswith("{") else values
        for (name, kind), values in zip(attributes.items(), grid.T, strict=True)
    }, np.array(list(rows))


def _arff_cells(line: str) -> Iterator[str]:
    for cell in ARFF_CELL.finditer(line):
        yield "" if cell[1].strip() == "?" else _unquoted(cell[1].strip())
        if cell[2] != ",":
            return


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if re.fullmatch(QUOTED, word) else word


class _TooLarge(ValueError):
    """A refusal by the limits, which is no sign of damage."""


def _check_cells(rows: int, columns: int, path: str) -> None:
    try:
        limits.check_shape(rows, columns)
        containers.check_size(2.0 * rows * columns, path)
    except ValueError as error:
        raise _TooLarge(*error.args) from None


@contextmanager
def _damage(path: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError, _TooLarge):
        raise
    except Exception as error:  # these readers report damage through many types of exception
        raise ValueError(f"{path} is a damaged {kind} file ({error}). Save it again.") from error
