"""Rows that are not records: a second heading, a repeated header, or totals."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.cli.readers import header
from gibbsbound.tables import cells
from gibbsbound.tables.columns import Column

SUMMARY = re.compile(
    r"(.+ )?(sub)?totals?( .+)?:?|(sum|mean|average|summe|gesamt):?", re.IGNORECASE
)
FEWEST_ROWS = 10
LAST_ROWS = 5  # in which a summary need not say that it is one


def refuse_headings(grid: Array, lines: Array) -> None:
    """Refuse a header that comes again, or a row of questions or units under it."""
    names, body = grid[0], grid[1:]
    for row in np.flatnonzero(body[:, -1] == names[-1]) if len(names) > 1 else ():
        if np.array_equal(body[row], names) and not any(map(header.is_value, names)):
            raise ValueError(f"Row {lines[row + 1]} repeats the header. Delete it.")
    if len(body) < FEWEST_ROWS:
        return
    votes = header.votes(body)
    words = votes.count("title") + votes.count("new word")
    if not {"number", "known word"} & set(votes) and words > 1:
        raise ValueError(
            f"Row {lines[1]} looks like a second heading: see {max(body[0], key=len)!r}. Delete it."
        )


def refuse_totals(raw: Mapping[str, Any], columns: Sequence[Column], lines: Array) -> None:
    """Refuse a row that holds the sums or the means of the rows above it, or of all the others."""
    numbers = [column.values for column in columns if column.levels is None]
    rows = len(lines)
    if rows < FEWEST_ROWS or not numbers:
        return
    named = sorted({row for values in raw.values() for row in _summary_rows(values)})
    starts = dict(zip(named, [0, *(row + 1 for row in named)], strict=False))
    for row in sorted({0, *named[:50], *range(rows - LAST_ROWS, rows)}):
        spans = [slice(0, row), slice(starts.get(row, 0), row)] if row else [slice(1, None)]
        agreeing = max(
            sum(_summarises(values[row], values[span], row in starts) for values in numbers[:50])
            for span in spans
        )
        if agreeing >= (1 if row in starts or len(numbers) == 1 else 2):
            raise ValueError(
                f"Row {lines[row]} holds totals or means of other rows, and is not a record. "
                "Delete it."
            )


def _summary_rows(values: Any) -> Array:
    if values.dtype.kind not in "OT" or cells.NUMBER.fullmatch(str(np.asarray(values[-1:])[0])):
        return np.zeros(0, int)
    codes, spellings = cells.distinct(values)
    rows = np.flatnonzero(np.array([bool(SUMMARY.fullmatch(cell)) for cell in spellings])[codes])
    # A common category may be called "average".
    return rows if len(rows) <= max(3, len(codes) / 10) else rows[:0]


def _summarises(value: float, others: Array, named: bool) -> bool:
    others = others[~np.isnan(others)].astype(float)
    if np.count_nonzero(others) < 3 or np.abs(others).max() > 1e300:
        return False
    if abs(value) > np.abs(others).max() and np.isclose(value, others.sum(), 1e-3, 0):
        return named or len(others) >= FEWEST_ROWS - 1
    return named and value not in others and abs(value - others.mean()) < 0.01 * others.std()
