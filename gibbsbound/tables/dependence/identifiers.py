"""A column that names units, such as patients, each of which has several alike rows."""

import re
from collections.abc import Sequence

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.tables.columns import Column
from gibbsbound.tables.dependence.evidence import Doubt, likeness, ranks, spaced, z_score

UNIT_NAME = re.compile(
    r"qid|mrn|(patient|subject|subj|participant|person|customer|client|user|household|family"
    r"|student|employee|donor|speaker|animal|account)[\W_]?(id|no|nr|num|number|code|name)?",
    re.IGNORECASE,
)
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|pid|uid|qid|uuid|mrn)($|[\W_]))|[a-z](Id|ID)$")
COMPARED_ROWS, COMPARED_COLUMNS = 10_000, 12
# Of `likeness`. Between normal values, these are correlations of about 0.45, 0.75 and 0.9.
ALIKE, VERY_ALIKE, NEAR_COPIES = 0.25, 0.5, 0.7
# A name is evidence in itself, and every column without one is a further try.
NAMED_Z, UNNAMED_Z = 3.5, 5.0
FEWEST_UNNAMED = 20  # a few tight clusters are more likely to be the kinds of an ordinary category
CURE = "Name it with groups= (--group), and leave it out of X."


def repeating(columns: Sequence[Column], unused: Sequence[Column], label: Column) -> Doubt | None:
    """Look for such a column, among the model's and the `unused` ones."""
    compared = [label, *spaced(columns, COMPARED_COLUMNS)]
    head = _ranks(compared, np.arange(min(COMPARED_ROWS, len(label.values))))
    # Columns of categories may all be one column's, in other words.
    suspects, measured = [], np.array([other.levels is None for other in compared])
    for column in (*columns, *unused):
        others = [other is not column for other in compared]
        if UNIT_NAME.fullmatch(column.name) or ID_NAME.search(column.name):
            voids = _named(column, [other for other in compared if other is not column])
        else:
            voids = _unnamed(column, head, others, measured)
        if voids:
            return Doubt(
                f"Column {column.name!r} looks like an ID that repeats, and the rows that share "
                f"one are alike. They are not independent, which voids the bound. {CURE}",
                True,
            )
        suspects += [column.name] * (voids is not None)
    if not suspects:
        return None
    return Doubt(
        f"Column {notices.listing(suspects)} looks like an ID that repeats. Several rows from one "
        f"unit are not independent, which would void the bound. {CURE}",
        False,
    )


def _named(column: Column, compared: list[Column]) -> bool | None:
    """Return whether the rows of one ID are alike, or None if the IDs hardly repeat."""
    fewest = 3 if UNIT_NAME.fullmatch(column.name) else 10
    if (pairs := _pairs(column, fewest, 0.95)) is None:
        return None
    ranked = _ranks(compared, pairs.ravel()).reshape(3, pairs.shape[1], -1)
    near, far = np.abs(ranked[1:] - ranked[0])
    alike = likeness(near, far)
    if alike[0] > VERY_ALIKE and z_score(near[:, :1], far[:, :1]) > NAMED_Z:
        return True
    many = np.sum(alike[1:] > ALIKE) >= max(1, (len(alike) - 1) / 3)
    return bool(many) and z_score(near, far) > NAMED_Z


def _unnamed(column: Column, head: Array, others: list[bool], measured: Array) -> bool | None:
    """Return whether labels are alike too, or None unless rows of one value are near copies."""
    if (pairs := _pairs(column.at(slice(len(head))), 10, 0.6)) is None:
        return None
    ranked = head[:, others][pairs]
    near, far = np.abs(ranked[1:] - ranked[0])
    # An ID's order means nothing. A measurement's next value has rows much like its own.
    unrelated = far.mean(axis=0) > ranked[0].std(axis=0) / 2
    alike = likeness(near, far) * unrelated
    copied = np.sum(alike[1:] > NEAR_COPIES) > max(1, (len(alike) - 1) / 2)
    if not (copied and z_score(near, far) > UNNAMED_Z):
        return None
    many = len(np.unique(column.values)) >= FEWEST_UNNAMED
    return bool(
        many and alike[0] > VERY_ALIKE and np.any((alike > NEAR_COPIES)[1:] & measured[others][1:])
    )


def _pairs(column: Column, fewest: int, most_share: float) -> Array | None:
    """Return some rows, a row with the same value for each, and a row with a later value."""
    if not column.is_whole:
        return None
    rows = np.flatnonzero(~column.missing)
    _, codes, sizes = np.unique(column.values[rows], return_inverse=True, return_counts=True)
    if not fewest <= len(sizes) <= most_share * len(rows) or sizes.max() > 0.5 * len(rows):
        return None
    # The file may be sorted, so the rows of one value are shuffled.
    order = np.lexsort((np.random.default_rng(0).random(len(rows)), codes))
    places = np.flatnonzero(np.diff(codes[order]) == 0)
    places = places[:: -(-len(places) // COMPARED_ROWS)]
    later = (places + sizes[codes[order[places]]]) % len(rows)
    return rows[order[np.array([places, places + 1, later])]]


def _ranks(columns: Sequence[Column], rows: Array) -> Array:
    return np.column_stack([ranks(column.values[rows]) for column in columns])
