"""Looking for rows that are not independent, on which no bound holds.

Evidence that has no innocent explanation is refused, and weaker evidence becomes a caveat.
"""

from functools import partial
from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.tables.columns import Column
from gibbsbound.tables.dependence import copies, identifiers, neighbours
from gibbsbound.tables.dependence.evidence import FEWEST_ROWS
from gibbsbound.tables.labels import Classes
from gibbsbound.tables.rows import Rows
from gibbsbound.tables.table import as_table


def examine(rows: Rows, strict: bool, *, is_partial: bool = False) -> None:
    """Refuse a whole table whose rows, or groups, depend on each other; or warn unless `strict`.

    One that `is_partial` may lack what tells its rows apart, as beside a model's answers.
    """
    table, label = rows.table, Column("", rows.targets)
    if rows.classes:
        label = Column("", rows.places, tuple(map(str, range(len(rows.classes)))))
    columns, unused = table.columns, table.unused
    if rows.groups is not None:
        # If the groups are independent, so are their first rows.
        firsts = np.sort(np.unique(rows.groups, return_index=True)[1])
        label, *rest = (column.at(firsts) for column in (label, *columns, *unused))
        columns, unused = tuple(rest[: len(columns)]), tuple(rest[len(columns) :])
    if len(label.values) < FEWEST_ROWS:
        return
    copied = partial(copies.excess, is_partial=is_partial)
    doubts = [
        doubt
        for search in (identifiers.repeating, copied, neighbours.alike)
        if (doubt := search(columns, unused, label))
    ]
    for doubt in sorted(doubts, key=lambda doubt: not doubt.voids):
        message = "Even with one row from each group: " * (rows.groups is not None) + doubt.message
        if doubt.voids:
            notices.void(message, strict)
            return  # the other signs have the same cause
        if rows.groups is None:
            notices.caveat(message)


def examine_any(X: Any, targets: Array, classes: Classes, strict: bool) -> None:
    """Do the same for an X that only the user's own code reads, if it is a table at all."""
    try:
        with notices.keeping_caveats(quiet=True):
            table = as_table(X)
    except ValueError:
        return
    examine(Rows(table, np.arange(len(table)), targets, classes, None), strict)
