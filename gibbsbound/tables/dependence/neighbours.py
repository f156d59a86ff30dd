"""Neighbouring rows that are more alike than chance and sorting explain, as in a time series."""

import re
from collections.abc import Sequence

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.tables.columns import Column, hashes
from gibbsbound.tables.dependence.evidence import (
    FEWEST_ROWS,
    Doubt,
    likeness,
    ranks,
    spaced,
    z_score,
)

TIME_NAME = re.compile(
    r"(^|[\W_])(t|ts|date|time|datetime|timestamp|year|quarter|season|month|week|weekday|dow|day"
    r"|hour|minute|second|epoch|step|tick|frame|period)s?($|[\W_])",
    re.IGNORECASE,
)
READ_ROWS, READ_CELLS, COMPARED_COLUMNS = 20_000, 4_000_000, 24
WINDOWS = 6  # across the rows. A slower change may come from sorting by something that is not here
FEWEST_TIES = 20  # among fewer, a column may be in order by chance
# Of `likeness`. Between normal values, these are correlations of about 0.4 and 0.55.
ALIKE, FAR_MORE_ALIKE = 0.25, 0.38
LEAST_Z = 4.5
FEWEST_CROSSINGS = 5  # of its trend, by a column
WALK_TURNS = 0.42, 0.58  # a random walk turns at 1/2 of its steps, noise at 2/3, and a curve seldom


def alike(columns: Sequence[Column], unused: Sequence[Column], label: Column) -> Doubt | None:
    """Compare neighbours with other rows nearby, within the blocks that sorting leaves."""
    head = slice(int(np.clip(READ_CELLS // len(columns), 1000, READ_ROWS)))
    varied = [
        first_rows
        for column in columns
        if len(np.unique((first_rows := column.at(head)).values)) > 1
    ]
    if not (sticky := list(filter(_is_sticky, spaced(varied, 4 * COMPARED_COLUMNS)))):
        return None
    new = _without_ties(sticky)
    label, varied = label.at(new), [column.at(new) for column in varied]
    keys = _sort_keys([label, *varied, *(column.at(new) for column in unused)])
    explaining = [key for key in keys if not _is_clock(key)]
    free = [column for column in varied if not (column in keys or _is_clock(column))]
    features = list(spaced(free, COMPARED_COLUMNS))
    cuts = sum(
        (np.diff(ranks(key.values)) != 0 for key in explaining), np.zeros(len(label.values) - 1)
    )
    blocks, fewest = np.append(0, np.cumsum(cuts > 0)), max(1.0, len(features) / 2)
    excused = False
    if len(explaining) == 1 and blocks[-1] > 0.9 * len(blocks):
        # Any curve of a fine key makes neighbours alike. A random walk is no such curve, but
        # some look like one, so it is certain only if the key ticks like a clock.
        blocks, fewest = 0 * blocks, max(2.0, fewest)
        features, excused = list(filter(_is_walk, features)), not _ticks(explaining[0])
    if not features or len(new) < FEWEST_ROWS:
        return None
    near, far = _crossings([label, *features], blocks)
    levels = likeness(near, far) * (near.sum(axis=0) >= FEWEST_CROSSINGS)
    levels[0] *= label not in keys
    if z_score(near, far) < LEAST_Z or levels.max() < ALIKE:
        return None
    strong = levels > FAR_MORE_ALIKE
    voids = not excused and bool(strong[1:].sum() >= fewest or (strong[0] and strong[1:].any()))
    names = [
        column.name for column, level in zip(features, levels[1:], strict=True) if level > ALIKE
    ]
    subject = " and ".join(
        ["the label"] * int(levels[0] > ALIKE) + [notices.listing(names, 4)] * bool(names)
    )
    return Doubt(
        f"Neighbouring rows are {'far ' * voids}more alike in {subject} than chance or sorting "
        "explains, as in a time series or in several rows from one person. Such rows are not "
        f"independent, which {'voids' if voids else 'would void'} the bound. Group them by person, "
        "or in blocks so long that one says nothing of the next, with groups= (--group). Shuffling "
        "them only hides this.",
        voids,
    )


def _without_ties(sticky: list[Column]) -> Array:
    """Return one row of each run of equal ones, if a sort by some score may have made the runs.

    Each run is then like the next. People's unchanging traits make runs that are not.
    """
    firsts = np.flatnonzero(np.append(True, np.diff(hashes(sticky)) != 0))
    trending = np.mean([_is_sticky(column.at(firsts)) for column in sticky]) >= 0.5
    return firsts if trending or len(firsts) < FEWEST_TIES else np.arange(len(sticky[0].values))


def _is_clock(column: Column) -> bool:
    """Whether a column tells the time or counts the rows, so that its order explains nothing."""
    return column.is_date or column.is_row_number or bool(TIME_NAME.search(column.name))


def _ticks(column: Column) -> bool:
    steps = np.diff(column.values / 2)
    return bool(np.mean(np.isclose(steps, np.median(steps), rtol=0.01, atol=0)) > 0.5)


def _is_sticky(column: Column) -> bool:
    """A quick first look, which no column of a shuffled table passes but by chance."""
    values = ranks(column.values)
    values = values - values.mean()
    return bool(values[1:] @ values[:-1] > ALIKE * (values @ values))


def _is_walk(column: Column) -> bool:
    steps = np.sign(np.diff(ranks(column.values)))
    steps = steps[steps != 0]
    return len(steps) > 1 and WALK_TURNS[0] < np.mean(steps[1:] != steps[:-1]) < WALK_TURNS[1]


def _sort_keys(columns: list[Column]) -> list[Column]:
    """Return the columns that the rows are sorted by, each within the ties of those before it."""
    steps = {column: np.sign(np.diff(ranks(column.values))).astype(np.int8) for column in columns}
    tied, keys = np.ones(len(columns[0].values) - 1, bool), list[Column]()
    while tied.sum() >= FEWEST_TIES:
        sorted_by = [column for column in steps if _is_sorted(column, steps[column], tied)]
        if not sorted_by:
            break
        keys += sorted_by
        for key in sorted_by:
            tied &= steps.pop(key) == 0
    return keys


def _is_sorted(column: Column, steps: Array, tied: Array) -> bool:
    if not (changes := np.count_nonzero(steps[tied])):
        return False
    if column.levels is None:
        missing = column.missing  # which may be put at either end
        tied_steps = steps[tied & ~missing[1:] & ~missing[:-1]]
        gaps = changes - np.count_nonzero(tied_steps)
        return abs(tied_steps.sum()) == np.count_nonzero(tied_steps) and gaps <= np.sum(~tied) + 1
    # Categories may be in any order, so long as each stays together.
    blocks = np.append(0, np.cumsum(~tied))
    return len(np.unique(blocks * len(column.levels) + column.values)) == blocks[-1] + 1 + changes


def _crossings(columns: list[Column], blocks: Array) -> tuple[Array, Array]:
    """Return whether the next row is across the trend from each, and the same after a shuffle.

    The shuffle stays within a block and a window, where independent rows could be in any order.
    """
    import pandas as pd

    table = pd.DataFrame(np.column_stack([ranks(column.values) for column in columns]))
    window = max(31, len(table) // WINDOWS) | 1
    centred = table - table.groupby(blocks).transform("quantile", 0.5, interpolation="lower")
    # A running median follows any monotone trend, and any long step, exactly.
    sides = np.sign(centred - centred.rolling(window, center=True).median()).to_numpy()
    rows = np.arange(window // 2, len(table) - window // 2)
    cells = blocks[rows] * len(table) + rows // window
    shuffled = rows[np.lexsort((np.random.default_rng(0).random(len(rows)), cells))]
    within, values = np.diff(cells) == 0, table.to_numpy()

    def crossed(order: Array) -> Array:
        return ((np.diff(sides[order], axis=0) != 0) & (np.diff(values[order], axis=0) != 0))[
            within
        ]

    return crossed(rows), crossed(shuffled)
