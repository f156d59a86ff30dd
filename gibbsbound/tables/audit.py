"""Warnings about tables that undermine a guarantee or waste it. They change nothing."""

import re
from collections.abc import Iterator

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.tables.table import Column, Table

FEWEST_ROWS = 30  # on fewer, these patterns arise by chance
REPEATED_SHARE = 0.2
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index|key|unnamed)($|[\W_]))|[a-z](Id|ID)$")
DATE_NAME = re.compile(r"(^|[\W_])(date|datetime|timestamp)($|[\W_])", re.IGNORECASE)
DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{2,4}|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}"
    r"|[a-z]{3,9}\.? \d\d?,? \d{4})([ t].*)?",
    re.IGNORECASE,
)
QUANTITY = re.compile(r"[-+(]?[$€£¥]\s?[-+]?[\d.,]+\)?|[-+]?[\d.,]+\s?([%$€£¥]|[a-z]{1,3})")


def audit(table: Table, signs: Array, standardize: bool) -> None:
    """Warn of each suspicious pattern."""
    if not standardize and (fitted := [c.name for c in table.columns if _is_standardised(c)]):
        notices.warn(
            f"{_subject(fitted)} looks standardised on these very rows. The prior "
            "has then seen them, which voids the bound. Pass raw values with standardize=True.",
            notices.DataWarning,
        )
    if len(table) >= FEWEST_ROWS:
        for message in _findings(table, signs):
            notices.warn(message, notices.DataWarning)


def _findings(table: Table, signs: Array) -> Iterator[str]:
    if (repeats := _repeats(table, signs)) > REPEATED_SHARE * len(table):
        yield (
            f"{repeats} of the {len(table)} rows repeat an earlier row. Copies or oversampling "
            "void the bound, which needs independent rows; chance repeats of coarse values do not."
        )
    found: dict[str, list[str]] = {}
    for column in table.columns:
        if fault := _fault(column, signs):
            found.setdefault(fault, []).append(column.name)
    for fault, names in found.items():
        yield f"{_subject(names)} {fault}"


def _subject(names: list[str]) -> str:
    return f"{'Column' if len(names) == 1 else 'Each of the columns'} {notices.listing(names)}"


def _fault(column: Column, signs: Array) -> str | None:
    levels = [level for level in column.levels or () if level]
    if (levels and all(map(DATE.fullmatch, levels))) or DATE_NAME.search(column.name):
        return (
            "looks like a date. The bound covers rows drawn like these, not later ones. "
            "Drop it, or turn it into an age or a season."
        )
    if len(levels) > 10 and all(map(QUANTITY.fullmatch, levels)):
        return "looks like numbers with a unit, and is taken as categories. Remove the unit."
    if _is_identifier(column):
        return "looks like an ID, which loosens the bound and may leak the rows' order. Drop it."
    if _gives_away(column, signs):
        return "gives away the label by itself. Drop it unless it is known at prediction time."
    return None


def _repeats(table: Table, signs: Array) -> int:
    hashes = signs.astype(np.uint64)
    for column in table.columns:
        hashes ^= column.values.astype(np.float64).view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    hashes.sort()
    return int((hashes[1:] == hashes[:-1]).sum())


def _is_identifier(column: Column) -> bool:
    rows = len(column.values)
    if column.levels is not None:
        return len(column.levels) > 0.9 * rows
    if np.any(column.values[:100] % 1):
        return False
    values = column.values.astype(float)
    if np.any(values % 1):
        return False
    distinct = len(np.unique(values))
    if ID_NAME.search(column.name):
        return distinct > rows / 2
    in_order, dense = (np.diff(values) > 0).all(), values.max() < values.min() + 1.5 * rows
    return distinct > 0.9 * rows and bool(in_order or dense or values.min() > 5e4)


def _gives_away(column: Column, signs: Array) -> bool:
    first, second = column.values[signs < 0], column.values[signs > 0]
    if min(len(first), len(second)) < 5:
        return False
    if column.levels is not None:
        return len(column.levels) <= len(signs) / 4 and not np.isin(first, second).any()
    return bool(first.max() < second.min() or second.max() < first.min())


def _is_standardised(column: Column) -> bool:
    values, rows = column.values.astype(float), len(column.values)
    if column.levels is not None or np.abs(values).max() > rows or np.all(np.abs(values) == 1):
        return False
    # Far closer to mean 0 and variance 1 than a sample from such a law would come.
    tolerance, variance = 0.002 / np.sqrt(rows), values.var()
    unit = min(abs(variance - 1), abs(variance * rows / (rows - 1) - 1)) < 2 * tolerance
    return bool(unit and abs(values.mean()) < tolerance)
