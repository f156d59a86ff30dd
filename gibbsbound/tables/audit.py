"""Warnings about tables that undermine a guarantee or waste it. They change nothing."""

import re
from collections.abc import Iterator

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.tables import cells, numerals, times
from gibbsbound.tables.columns import Column
from gibbsbound.tables.dependence.evidence import FEWEST_ROWS
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.table import Table

SAMPLED_ROWS = 20_000  # for the checks that sort a column
UNSEEN_SHARE = 0.1
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index|key|unnamed)($|[\W_]))|[a-z](Id|ID)$")
DATE_NAME = re.compile(r"(^|[\W_])(date|datetime|timestamp)($|[\W_])", re.IGNORECASE)
UNIT = re.compile(r"\s?[a-z]{1,3}$")
MISSING_CODE = re.compile(r"-[19]|-?(9{2,}[789]?(\.9+)?|7{3,}|8{3,})")
UNSEEN_CURE = "Raise prior_rows (--prior-rows), or group the categories."


def audit(table: Table, targets: Array, encoding: Encoding, bounded: bool = True) -> None:
    """Warn of each suspicious column, and if there will be a bound, of what would loosen it."""
    if not encoding.imputes:
        warn_if_scaled(
            table, "Pass raw values with standardize=True, or put the scaler in Features."
        )
    if len(table) < FEWEST_ROWS:
        return
    for message in _findings(table, targets, encoding):
        loosens = message.endswith(UNSEEN_CURE)
        if bounded or not loosens:
            notices.caveat(message, only_loosens=loosens)
    for column in table.columns:
        if not (encoding.is_raw and column.is_prose):
            _warn_of_spellings(column)


def warn_if_scaled(table: Table, cure: str) -> None:
    """Warn of columns that bear the marks of a scaler fitted on these rows."""
    if fitted := [column.name for column in table.columns if _is_scaled(column)]:
        notices.caveat(
            f"{_subject(fitted)} looks scaled or standardised on these very rows. Whatever is "
            f"fitted to them beforehand is part of the prior, and voids the bound. {cure}"
        )


def _findings(table: Table, targets: Array, encoding: Encoding) -> Iterator[str]:
    faults: dict[str, list[str]] = {}
    for column, known in zip(table.columns, encoding.categories, strict=True):
        column = column.at(slice(None))  # a sparse one is read once
        if (encoding.is_raw and column.is_prose) or not (column.levels or column.values.any()):
            continue
        fault = (
            _date(column)
            or _identifier(column)
            or _quantity(column)
            or _giveaway(column, targets)
            or _unseen(column, None if encoding.raw_and_unscaled else known)
        )
        for each in filter(None, (fault, _missing_code(column))):
            faults.setdefault(each, []).append(column.name)
    for fault, names in faults.items():
        yield f"{_subject(names)} {fault}"
    if targets.dtype.kind == "f" and (fault := _missing_code(Column("", targets))):
        yield f"The target {fault}"


def _subject(names: list[str]) -> str:
    return f"{'Column' if len(names) == 1 else 'Each of the columns'} {notices.listing(names)}"


def _date(column: Column) -> str | None:
    levels = [level for level in column.levels or () if level]
    fault = "looks like a date. The bound covers rows drawn like these, not later ones."
    if levels and all(map(times.ANY_DATE.fullmatch, levels)):
        return f"{fault} It is taken as categories: write it as 2024-01-31 to make it a number."
    if column.is_date or DATE_NAME.search(column.name):
        return f"{fault} If rows that are near in time are alike, group them in long blocks."
    return None


def _identifier(column: Column) -> str | None:
    fault = "looks like an ID, which loosens the bound and may leak the rows' order. Drop it."
    if column.levels is not None:
        return fault if len(column.levels) > 0.9 * len(column.values) else None
    if not column.is_whole or column.missing.any():
        return None
    values = column.values[:SAMPLED_ROWS].astype(float)
    share = len(np.unique(values)) / len(values)
    if ID_NAME.search(column.name):
        return fault if share > 0.5 else None
    in_order = (np.diff(values) > 0).all()
    dense = values.max() < values.min() + 1.5 * len(column.values)
    return fault if share > 0.9 and (in_order or dense or values.min() > 5e4) else None


def _quantity(column: Column) -> str | None:
    levels = [level for level in column.levels or () if level]
    numeric = len(levels) > 10 and all(numerals.is_number(UNIT.sub("", level)) for level in levels)
    if numeric and not all(map(cells.NUMBER.fullmatch, levels)):
        return (
            "looks like numbers with a unit or with commas, and is taken as categories. Write "
            "them as plain numbers, in one unit."
        )
    return None


def _giveaway(column: Column, targets: Array) -> str | None:
    """Describe a column that parts two classes by itself."""
    stride = max(1, len(targets) // SAMPLED_ROWS)
    values, signs = column.values[::stride], targets[::stride]
    if signs.dtype.kind == "f":
        return None
    first, second = values[signs < 0], values[signs > 0]
    if min(len(first), len(second)) < 5:
        return None
    if column.levels is not None:
        apart = len(column.levels) <= len(signs) / 4 and not np.isin(first, second).any()
    else:
        apart = first.max() < second.min() or second.max() < first.min()
    fault = "gives away the label by itself. Drop it unless it is known at prediction time."
    return fault if apart else None


def _unseen(column: Column, known: tuple[str, ...] | None) -> str | None:
    if known is None:
        return None
    share = (cells.match(column.levels or (), known) == len(known))[column.values].mean()
    if share <= UNSEEN_SHARE or len(column.levels or ()) - len(known) < 3:
        return None
    return (
        f"has a category that the prior rows lack, or have only once, in {share:.0%} of the rows. "
        f'Those all count as "other", which may loosen the bound. {UNSEEN_CURE}'
    )


def _missing_code(column: Column) -> str | None:
    if column.levels is not None:
        return None
    values = column.values[:: max(1, len(column.values) // SAMPLED_ROWS)].astype(float)
    for code in np.fmin.reduce(values), np.fmax.reduce(values):
        repeats, spelling = int((values == code).sum()), cells.text(code)
        if repeats > 1 and _stands_apart(
            code, repeats, values[(values != code) & ~np.isnan(values)]
        ):
            return (
                f"has {spelling} far from its other values. If that is a code for a missing "
                f"value, pass --missing {spelling}, or in Python replace it with NaN."
            )
    return None


def _stands_apart(code: float, repeats: int, others: Array) -> bool:
    """Whether a column's repeated least or greatest value is too far out to be a measurement."""
    distances = np.unique(np.abs(others / 4 - code / 4))  # quartered, so that nothing overflows
    if len(distances) < 3:
        return False
    gap, spread = distances[0], distances[-1] - distances[0]
    if MISSING_CODE.fullmatch(cells.text(code)) and gap > spread / 3:
        return len(distances) > 9 or abs(code) > 9
    if repeats < max(3, len(others) / 1000) or len(distances) < 10:
        return False
    if not code:  # which is often a true count
        return bool(gap > spread)
    lone_negative = code < 0 <= others.min() and gap > 3 * (distances[9] - gap)
    return bool(gap > spread / 2 or lone_negative)


def _warn_of_spellings(column: Column) -> None:
    first: dict[str, str] = {}
    for level in column.levels or ():
        if (twin := first.setdefault(cells.fold(level), level)) != level:
            return notices.caveat(
                f"Column {column.name!r} has categories that differ only by case or spacing. Spell "
                "them alike if they are the same.",
                example=f"Two such are {twin!r} and {level!r}.",
            )
    return None


def _is_scaled(column: Column) -> bool:
    """Whether a column is centred, or has unit range, more exactly than a sample would."""
    values, rows = column.values, len(column.values)
    if values.dtype.kind != "f" or rows < 2 or not values.any():
        return False
    values = values.astype(float)
    if not np.abs(values).max() < 1e100 or np.all(np.abs(values) == 1):
        return False
    tolerance, variance = 0.002 / np.sqrt(rows), values.var()
    unit = min(abs(variance - 1), abs(variance * rows / (rows - 1) - 1)) < 2 * tolerance
    if unit and abs(values.mean()) < tolerance:
        return True
    # The other scalers' marks arise by themselves on a grid, or in rounded values.
    head = values[:200]
    if rows < FEWEST_ROWS or np.allclose(head, head.round(4), 0, 1e-7):
        return False
    low, quarter, middle, three_quarters, high = np.quantile(values, np.linspace(0, 1, 5))
    if len(np.unique(np.diff(np.sort(head)).round(6))) < 10:
        return False
    centred = abs(values.mean()) < 1e-7 * variance**0.5
    robust = abs(middle) < 1e-7 and abs(three_quarters - quarter - 1) < 1e-6
    touches = abs(max(high, -low) - 1) < 1e-7 and np.sum(np.abs(values) > 1 - 1e-7) <= 2
    return bool(centred or robust or touches)
