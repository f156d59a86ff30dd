"""Made-up rows over a table's real ranges, on which a user's code can be known again.

Each column is drawn on its own, and a value is used as it is only if several units share it. So
the rows can be saved: none is anyone's.
"""

import re
from collections import Counter
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.tables import cells
from gibbsbound.tables.columns import Column
from gibbsbound.tables.rows import Rows
from gibbsbound.tables.table import Table

SHARED_BY = 3  # units, for a value or a word to be no one's own
SOURCE_ROWS, CELLS = 4000, 200_000
FEWEST_ROWS, MOST_ROWS = 64, 1024
WORD = re.compile(r"\w+")


def source(rows: Rows) -> Array:
    """Return evenly spaced rows of the table to draw on, each from another unit."""
    firsts = slice(None) if rows.groups is None else np.unique(rows.groups, return_index=True)[1]
    indices = rows.indices[firsts]
    most = np.clip(25 * CELLS // len(rows.table.columns), 200, SOURCE_ROWS)
    return indices[:: -(-len(indices) // most)]


def row_count(columns: int) -> int:
    """Return how many rows to make."""
    return int(np.clip(CELLS // columns, FEWEST_ROWS, MOST_ROWS))


def table(rows: Rows, size: int, *, cautious: bool = False) -> Table:
    """Return made-up rows with the columns of these."""
    rng, real, columns = np.random.default_rng(0), source(rows), []
    for column in rows.table.columns:
        if column.levels is None:
            columns.append(Column(column.name, values(column.values[real], size, rng, cautious)))
            continue
        texts = values(np.array(column.levels, object)[column.values[real]], size, rng, cautious)
        levels, codes = np.unique_inverse(texts)
        columns.append(Column(column.name, codes, tuple(levels)))
    return Table(tuple(columns), rows.table.named, rows.table.conventions)


def values(real: Array, size: int, rng: np.random.Generator, cautious: bool = False) -> Array:
    """Return values like some real ones. If `cautious`, they are shared ones wherever any is."""
    numeric = real.dtype.kind in "biufmM"
    codes = np.unique(real, return_inverse=True)[1] if numeric else cells.factorize(real)[0] + 1
    shared = np.bincount(codes)[codes] >= SHARED_BY
    picks = rng.choice(np.flatnonzero(shared) if cautious and shared.any() else len(real), size)
    drawn, rare = real[picks], ~shared[picks]
    if numeric:
        drawn[rare] = _between(drawn[rare], real, rng)
    elif rare.any():
        drawn[rare] = _disguised(drawn[rare], real, real[shared], rng)
    return drawn


def _between(value: Array, real: Array, rng: np.random.Generator) -> Array:
    """Move each value part of the way to a neighbour among the real ones."""
    known = np.unique(real[real == real])
    if real.dtype.kind == "b" or len(known) < 2:
        return value
    places = np.clip(
        np.searchsorted(known, value) - rng.integers(2, size=len(value)), 0, len(known) - 2
    )
    moved = known[places] + (known[places + 1] - known[places]) * rng.uniform(0.2, 0.8, len(value))
    if real.dtype.kind in "iuf" and not np.any(known % 1):
        moved = np.rint(moved)
    return np.where(value == value, moved.astype(real.dtype), value)


def _disguised(chosen: Array, real: Array, shared: Array, rng: np.random.Generator) -> list[Any]:
    """Keep only a text's punctuation, with common words of other rows in the places of its own."""
    numbers = np.array([cell for cell in real if isinstance(cell, int | float)], float)
    texts = [WORD.findall(cell) for cell in real if isinstance(cell, str)]
    counts = Counter(word for words in texts for word in set(words))

    def disguise(cell: Any) -> Any:
        if isinstance(cell, int | float):
            return type(cell)(_between(np.array([cell], float), numbers, rng)[0])
        if not isinstance(cell, str):
            return None if cell is None or not len(shared) else shared[rng.integers(len(shared))]
        places = iter(range(len(cell)))
        return WORD.sub(lambda _: borrowed(next(places)), cell)

    def borrowed(place: int) -> str:
        words = texts[rng.integers(len(texts))] or ["0"]
        word = words[place % len(words)]
        return word if counts[word] >= SHARED_BY else str(rng.integers(10))

    return list(map(disguise, chosen))
