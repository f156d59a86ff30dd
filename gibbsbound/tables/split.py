"""Which rows shape the prior, and which the bound is measured on."""

import math

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array
from gibbsbound.streams import Purpose, stream


def rows_for_scaling(rows: int) -> int:
    """Return how many rows to spend on centres, scales and categories."""
    return max(1, min(rows // 4, math.ceil(2 * math.sqrt(rows))))


def prior_row_count(requested: int | str, automatic: int, rows: int) -> int:
    """Settle the `prior_rows` argument. `automatic` is 0 if nothing needs fitting."""
    if isinstance(requested, str):
        arguments.choice("prior_rows, unless it is a count,", requested, ["auto"])
        requested = automatic
    number = arguments.count("prior_rows", requested, 0)
    if automatic and not number:
        raise ValueError(
            "prior_rows=0 leaves nothing to fit the scaling or the prior on. Allow some rows, "
            "or use standardize=False with a data-free prior."
        )
    if number >= rows:
        raise ValueError(f"prior_rows={number} leaves none of the {rows} rows for the bound.")
    return number


def prior_indices(rows: int, number: int, seed: int) -> Array:
    """Draw the prior's rows. This is given no values and no labels, so cannot depend on them."""
    return np.sort(stream(seed, Purpose.SPLIT).choice(rows, number, replace=False))


def others(rows: int, indices: Array) -> Array:
    """Return the rows that are not among `indices`."""
    return np.delete(np.arange(rows), indices)
