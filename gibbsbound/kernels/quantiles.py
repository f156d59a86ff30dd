"""Reading a table of a prior's quantiles."""

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.kernels.compiling import compiled

REACH, CELLS = 32.0, 2048  # of a table of quantiles, in z. Beyond it they go on in straight lines


def interpolated(cubics: Array, kinds: Array, latent: Array, with_slopes: bool) -> Array:
    """Return the value at each z, and then perhaps its slope. Each axis has cubics of its kind."""
    results = np.empty((1 + with_slopes, *latent.shape))
    compiled(_interpolate)(cubics, kinds, np.array(latent, order="C"), results)
    return results


def _interpolate(cubics: Array, kinds: Array, latent: Array, results: Array) -> None:
    for point in range(len(latent)):
        for axis in range(len(kinds)):
            z, kind = latent[point, axis], kinds[axis]
            inside = min(z, REACH) if z > -REACH else -REACH
            cell = min(int((inside + REACH) * (CELLS / (2 * REACH))), CELLS - 1)
            past = inside + REACH - cell * (2 * REACH / CELLS)
            a, b, c = cubics[kind, cell, 0], cubics[kind, cell, 1], cubics[kind, cell, 2]
            value = ((a * past + b) * past + c) * past + cubics[kind, cell, 3]
            slope = (3 * a * past + 2 * b) * past + c
            results[0, point, axis] = value + slope * (z - inside)
            if len(results) > 1:
                results[1, point, axis] = slope
