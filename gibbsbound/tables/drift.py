"""Warnings for new rows that are unlike the training rows. They change no prediction."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array, Frozen
from gibbsbound.tables import cells
from gibbsbound.tables.columns import Column
from gibbsbound.tables.table import Table

PROFILED_CELLS = 2_000_000
QUANTILES = np.array([0, 0.01, 0.99, 1])
FALSE_ALARMS = 0.01  # the chance of one, for rows from the training source
MOST_NAMED = 5  # columns in one warning

Categories = Sequence[tuple[str, ...] | None]


@dataclass(frozen=True, eq=False)
class Profile(Frozen):
    """For each column, its usual range, and how often training cells were missing or strange.

    A strange cell is a number outside the range, or a category that the prior rows lack.
    """

    ranges: Array  # (column, low and high)
    rates: Array  # (column, missing and strange)
    rows: int  # that the rates were counted on

    def check(self, table: Table, categories: Categories) -> None:
        """Warn of columns where such cells are much commoner than in training."""
        findings = list(self._findings(table, categories))
        if findings:
            rest = len(findings) - MOST_NAMED
            notices.warn(
                f"These rows are unlike the training rows, so the bound may not cover them. "
                f"{' '.join(findings[:MOST_NAMED])}{f' So do {rest} more.' if rest > 0 else ''}",
                notices.DataWarning,
            )

    def _evidence(self, count: int, rows: int, rate: float) -> float:
        """Return the nats against one rate for both sets of rows. Either may be too few to tell."""
        pooled = (count + rate * self.rows) / (rows + self.rows)
        return _poisson_nats(count, pooled * rows) + self.rows * _poisson_nats(rate, pooled)

    def _findings(self, table: Table, categories: Categories) -> Iterator[str]:
        rows, nats = len(table), math.log(len(categories) / FALSE_ALARMS)
        for place, (column, known) in enumerate(zip(table.columns, categories, strict=True)):
            strange = "far-out values" if known is None else "unseen categories"
            flags = _oddities(column, known, self.ranges[place])
            for kind, odd, rate in zip(
                ("missing cells", strange), flags, self.rates[place], strict=True
            ):
                count = int(odd.sum())
                if count > (2 * rate + 0.02) * rows and self._evidence(count, rows, rate) > nats:
                    row = int(odd.argmax())
                    value = column.values[row]
                    cell = float(value) if column.levels is None else column.levels[value]
                    example = f"{cell!r} in " if kind == strange else ""
                    yield (
                        f"Column {column.name!r} has {kind} in {count:,} of {rows:,} rows, against "
                        f"{rate:.0%} in training (such as {example}record {row + 1})."
                    )


def profile(table: Table, categories: Categories) -> Profile:
    """Describe the training rows, from evenly spaced ones if the table is large."""
    stride = max(1, len(table) // max(2000, PROFILED_CELLS // len(categories)))
    ranges, rates = np.zeros((2, len(categories), 2))
    for place, (whole, known) in enumerate(zip(table.columns, categories, strict=True)):
        column = Column(whole.name, whole.values[::stride], whole.levels)
        values = column.values.astype(float)
        if known is None and len(values := values[~np.isnan(values)]):
            ranks = np.rint(QUANTILES * (len(values) - 1)).astype(int)
            least, low, high, most = np.sort(values / 4)[ranks]
            low, high = (low, high) if high > low else (least, most)
            with np.errstate(over="ignore"):
                ranges[place] = 4 * low - (high - low), 4 * high + (high - low)
        counts = [odd.sum() for odd in _oddities(column, known, ranges[place])]
        rates[place] = (np.array(counts) + 0.5) / (len(column.values) + 1)
    return Profile(ranges, rates, len(range(0, len(table), stride)))


def _oddities(column: Column, known: tuple[str, ...] | None, usual: Array) -> tuple[Array, Array]:
    """Return where a column is missing, and where it is strange."""
    values, missing = column.values, column.missing
    if known is None:
        return missing, (values < usual[0]) | (values > usual[1])
    return missing, (cells.match(column.levels or (), known) == len(known))[values] & ~missing


def _poisson_nats(count: float, mean: float) -> float:
    return count * math.log(count / mean) - count + mean
