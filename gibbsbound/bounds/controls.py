"""Control variates from Stein's identity, as corrections to the weights of draws.

Under a density exp(−U), both ∂U/∂z and z·∂U/∂z − 1 have mean 0 along every axis (Mira, Solgi and
Imparato, 2013). The loss is close to a linear function of them, so most of its noise cancels.
"""

import numpy as np

from gibbsbound.arrays import Array

DRAWS_PER_CONTROL = 8  # with fewer, fitting the controls adds much of the noise that they remove


def stein(positions: Array, gradients: Array) -> Array:
    """Return the controls of some draws, given the gradient of U at each."""
    return np.hstack([gradients, (positions - positions.mean(axis=0)) * gradients - 1])


def corrections(batches: list[Array]) -> Array:
    """Return (batch, draw): what each batch's mean control adds to the other draws' weights.

    A weighted mean is then a regression estimate. Each batch is corrected with a slope that was
    fitted to the others, which keeps the fit from biasing it.
    """
    controls = np.vstack(batches)
    centre, scale = controls.mean(axis=0), controls.std(axis=0) + 1e-300
    controls = (controls - centre) / scale
    scatter = controls.T @ controls + 1e-9 * len(controls) * np.eye(controls.shape[1])
    added, start = np.zeros((len(batches), len(controls))), 0
    for row, batch in zip(added, batches, strict=True):
        held_out, rest = slice(start, start + len(batch)), len(controls) - len(batch)
        mean = -controls[held_out].sum(axis=0) / rest
        others = scatter - controls[held_out].T @ controls[held_out] - rest * np.outer(mean, mean)
        slope = np.linalg.solve(others, batch.sum(axis=0) / scale)
        row[:] = mean @ slope - controls @ slope
        row[held_out], start = 0.0, held_out.stop
    return added
