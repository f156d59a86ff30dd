"""What the searches for dependence share."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from gibbsbound.arrays import Array

FEWEST_ROWS = 30  # on fewer, every pattern arises by chance

Item = TypeVar("Item")


class Doubt(NamedTuple):
    """A sign of dependence with its cure, and whether it is beyond any innocent explanation."""

    message: str
    voids: bool


def likeness(near: Array, far: Array) -> Array:
    """Return for each column how much less some pairs of rows differ than others, up to 1."""
    return 1 - (near.sum(axis=0) + 1e-9) / (far.sum(axis=0) + 1e-9)


def z_score(near: Array, far: Array) -> float:
    """Return the standard errors by which they differ less, however the columns are correlated."""
    gains = (far.astype(float) - near).sum(axis=1)
    return float(gains.sum() / np.sqrt(gains @ gains + 1e-300))


def ranks(values: Array) -> Array:
    """Return each value's mid-rank as a share, with missing ones last."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(values))[places]


def spaced(items: Sequence[Item], most: int) -> Sequence[Item]:
    """Return at most so many items, evenly spaced."""
    return items[:: max(1, -(-len(items) // most))]
