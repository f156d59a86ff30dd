"""Checking that a user's function of a row does not read the other rows of its batch."""

import warnings
from collections.abc import Callable

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array

TOLERANCE = 1e-4  # of the largest output: float32 sums change this much with the batch
TIED_SHARE = 0.01  # of the rows, in which such rounding may tip a threshold or a tie
FEW_ROWS = 48
CURE = "Learn all that it needs in fit, so that each row is then read on its own."


def confirm(
    function: Callable[[Array], Array], outputs: Array, name: str, cure: str = CURE
) -> None:
    """Compare the `outputs` of one batch with what `function` gives for some of its places."""
    places, sizes = np.arange(len(outputs)), np.abs(outputs).max(axis=0)
    extremes = dict.fromkeys([0, len(places) - 1, int(np.abs(outputs).max(axis=1).argmax())])
    halves = places[::-2], places[:: -(-len(places) // FEW_ROWS)]
    fault = f"The output of {name} for a row depends on the other rows in the batch, or is random"
    for part in (*halves, *(places[[place]] for place in extremes)):
        with warnings.catch_warnings(action="ignore"):
            try:
                share = 1 - agreement(function(part), outputs[part], sizes)
            except (IndexError, ValueError):  # as when one row is standardised by itself
                share = 1.0
        if share > TIED_SHARE:
            raise ValueError(f"{fault}, which would void the bound. {cure}")
        if share:
            notices.caveat(f"{fault}, in under 1% of the rows. The bound does not cover that.")


def agreement(outputs: Array, wanted: Array, sizes: Array) -> float:
    """Return the share of the rows whose outputs agree, for columns of these `sizes`."""
    if outputs.shape != wanted.shape:
        return 0.0
    slack = TOLERANCE * sizes + 1e-7 * sizes.max()
    return float(np.mean((np.abs(outputs - wanted) <= slack).all(axis=1)))
