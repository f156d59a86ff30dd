"""Which rows shape the prior, and which the bound is measured on."""

import math

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array
from gibbsbound.streams import Purpose, stream


def rows_for_scaling(rows: int) -> int:
    """Return how many rows to spend on centres, scales and categories."""
    return max(1, min(rows // 4, math.ceil(2 * math.sqrt(rows))))


def prior_row_count(requested: int | str, automatic: int, required: bool, rows: int) -> int:
    """Settle the `prior_rows` argument. Some rows are `required` if anything must be fitted."""
    if isinstance(requested, str):
        arguments.choice("prior_rows, unless it is a count,", requested, ["auto"])
        requested = automatic
    number = arguments.count("prior_rows", requested, 0)
    if required and not number:
        raise ValueError(
            "prior_rows=0 leaves nothing to fit the scaling, the features, the prior or a "
            "regression's range on. Allow some rows, or use standardize=False with fixed features, "
            "a data-free prior and, for a regression, range=."
        )
    if number >= rows:
        raise ValueError(
            f"prior_rows={number} leaves none of the {rows} rows or groups for the bound."
        )
    return number


def prior_indices(rows: int, number: int, seed: int, groups: Array | None = None) -> Array:
    """Draw the prior's rows, or the rows of `number` groups.

    This is given no values and no labels, and draws groups without regard to their sizes.
    """
    units = rows if groups is None else groups.max() + 1
    drawn = np.sort(stream(seed, Purpose.SPLIT).choice(units, number, replace=False))
    return drawn if groups is None else np.flatnonzero(np.isin(groups, drawn))


def others(rows: int, indices: Array) -> Array:
    """Return the rows that are not among `indices`."""
    return np.delete(np.arange(rows), indices)


def subset_order(rows: int, seed: int) -> Array:
    """Return the order in which a growing subset takes the bound's rows."""
    return stream(seed, Purpose.SUBSETS).permutation(rows)


def one_from_each(groups: Array, seed: int) -> Array:
    """Return a random row of each group."""
    order = stream(seed, Purpose.ONE_FROM_EACH).permutation(len(groups))
    return np.sort(order[np.unique(groups[order], return_index=True)[1]])
