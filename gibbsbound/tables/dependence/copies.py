"""Rows that repeat more than chance explains, as after oversampling or joining a file to itself."""

from collections.abc import Sequence

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.tables.columns import Column, hashes
from gibbsbound.tables.dependence.evidence import Doubt

VOIDING_SHARE = 0.08  # of the rows. Fewer copies than this widen a bound's true margin by under 8%
SUSPICIOUS_SHARE = 0.2
FEWEST_ORIGINALS = 10  # a few kinds of row may each be common, whatever their values look like
RELABELLED_SHARE = 0.1  # of the repeated rows, whose cells also come with another label
UNREPEATED_SHARE = 0.05  # of the rows, which is about the chance that the next is of a new kind
MOST_CHANCE_NATS = 14.0  # about one table in a million


def excess(
    columns: Sequence[Column], unused: Sequence[Column], label: Column, is_partial: bool = False
) -> Doubt | None:
    """Look for rows that are equal in their label, and in every column but a row number.

    In a table that `is_partial`, rows meet by chance, and only too regular counts show copies.
    """
    rows = len(label.values)
    columns = [column for column in columns if not column.is_row_number] or columns
    cells = hashes(columns)
    keys = hashes([label], cells)
    if (repeats := int(np.sum(np.diff(np.sort(keys)) == 0))) < VOIDING_SHARE * rows:
        return None
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    subject = f"{repeats:,} of the {rows:,} rows repeat an earlier row"
    cure = (
        "Keep one of each, or name each row's original with groups= (--group). For a rare class, "
        "use Balanced() in the place of oversampling."
    )
    if is_partial and not _too_regular(counts):
        return None
    if _too_regular(counts) or _too_fine(columns, label, cells[firsts], firsts, counts):
        return Doubt(f"{subject}, which chance cannot explain. Copies void the bound. {cure}", True)
    if repeats <= SUSPICIOUS_SHARE * rows:
        return None
    return Doubt(
        f"{subject}. Copies or oversampling void the bound, which needs independent rows; chance "
        "repeats of coarse values do not.",
        False,
    )


def _too_regular(counts: Array) -> bool:
    """Whether too many rows come exactly k times, for the number that come once more or less.

    Under any source each row's count is about Poisson, so if N(k) rows come k times, k!·N(k) is
    log-convex on average. That sets the least that N(k − 1) + N(k + 1) can be for a given N(k).
    """
    tally = np.bincount(counts, minlength=counts.max() + 2)
    for k in np.flatnonzero(tally[2:] >= FEWEST_ORIGINALS) + 2:
        # Every tilt gives such a limit. The sharpest weighs the two sides alike.
        for tilt in np.geomspace(1 / 16, 16, 9):
            sides = np.array([1 / tilt, tilt]) / 2 * np.sqrt((k + 1) / k)
            # Chernoff's bound on N(k) exceeding the weighted sides, for Poisson counts.
            stakes = np.geomspace(0.01, 0.9, 8) / max(1.0, sides.max())
            lost = np.log1p(-np.outer(stakes, sides)) @ tally[[k - 1, k + 1]]
            if np.max(tally[k] * np.log1p(stakes) + lost) > MOST_CHANCE_NATS:
                return True
    return False


def _too_fine(
    columns: Sequence[Column], label: Column, cells: Array, firsts: Array, counts: Array
) -> bool:
    """Whether the repeated rows are ones that each half of the columns tells from all others.

    Where rows meet by chance, many more meet in half of their columns, or in all but the label.
    """
    repeated = counts > 1
    if np.mean(_is_shared(cells)[repeated]) > RELABELLED_SHARE:
        return False
    if np.sum(~repeated) < UNREPEATED_SHARE * counts.sum():
        return False  # a source with so many kinds of row and no more would give this
    distinct = [column.at(firsts) for column in (*columns, *[label] * (label.levels is None))]
    # A column that only recodes another, as a logarithm does, is no second coincidence.
    by_order = {_order(column.values): column for column in distinct}
    finest = sorted(by_order.values(), key=lambda column: -len(np.unique(column.values)))
    if len(finest) < 2:
        return False
    copied = repeated & ~_is_shared(hashes(finest[::2])) & ~_is_shared(hashes(finest[1::2]))
    enough = np.sum(counts[copied] - 1) >= VOIDING_SHARE * counts.sum()
    return bool(enough and copied.sum() >= FEWEST_ORIGINALS)


def _is_shared(values: Array) -> Array:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[places] > 1


def _order(values: Array) -> int:
    """Return what two columns share if one rises or falls with the other."""
    places = np.unique(values, return_inverse=True)[1]
    return min(hash(ranking.tobytes()) for ranking in (places, places.max() - places))
