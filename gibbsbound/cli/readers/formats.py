"""Parquet and JSON Lines, and what all the formats with typed cells share."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gibbsbound import limits, notices
from gibbsbound.arrays import Array
from gibbsbound.cli.readers import containers

JSON_START = re.compile(r'\s*(\{\s*("[^"\n]*"\s*:|\})|\[\s*[\[{])')

Columns = tuple[dict[str, Any], Array]  # by name, with the line on which each row starts


def parquet(content: bytes, path: str) -> Columns:
    """Read a Parquet file."""
    reader = notices.optional("pyarrow.parquet", "parquet", "Reading Parquet")
    with damage(path, "Parquet"):
        file = reader.ParquetFile(io.BytesIO(content))
    facts = file.metadata
    check_cells(facts.num_rows, facts.num_columns, path)
    groups = map(facts.row_group, range(facts.num_row_groups))
    containers.check_size(sum(group.total_byte_size for group in groups) / 4, path)
    with damage(path, "Parquet"):
        frame = file.read().to_pandas()
    # A named index is a column, unless that has been kept too.
    levels = [name for name in frame.index.names if name and name not in frame.columns]
    frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    return {str(name): values for name, values in frame.items()}, np.arange(1, len(frame) + 1)


def json_lines(text: str, path: str) -> Columns:
    """Read one JSON object a line."""
    import pandas as pd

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
    check_cells(len(records), len(names), path)
    columns = {name: pd.Series([row.get(name) for row in records], dtype=object) for name in names}
    return {name: values.infer_objects() for name, values in columns.items()}, np.array(list(lines))


class _TooLarge(ValueError):
    """A refusal by the limits, which is no sign of damage."""


def check_cells(rows: int, columns: int, path: str) -> None:
    """Refuse a table that is over the limits."""
    try:
        limits.check_shape(rows, columns)
        containers.check_size(2.0 * rows * columns, path)
    except ValueError as error:
        raise _TooLarge(*error.args) from None


@contextmanager
def damage(path: str, kind: str) -> Iterator[None]:
    """Report whatever a library's reader raises as damage to the file."""
    try:
        yield
    except (ImportError, MemoryError, _TooLarge):
        raise
    except Exception as error:  # these readers report damage through many types of exception
        raise ValueError(f"{path} is a damaged {kind} file ({error}). Save it again.") from error
