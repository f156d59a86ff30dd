"""Where to look for the best classifiers: at the fits of a convex loss, which are easy to find."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gibbsbound.arrays import Array, log_sum_exp
from gibbsbound.kernels.latent import LatentPrior

# What multiplies the scores of unit rows. Each fit is nearer the 0-1 loss than the last.
SHARPNESS = 2.0, 8.0, 32.0, 128.0
ITERATIONS, FEWEST_ITERATIONS, MEMORY = 60, 8, 8
PASS_WORK = 4  # for a cell, in an iteration
FITTED_ROWS = 20_000


def logistic_fits(
    columns: Array, offsets: Array, weights: Array | None, prior: LatentPrior, work: float,
    labels: Array | None = None,
) -> Array:  # fmt: skip
    """Return the positions of ridge logistic fits, to signed rows unless there are `labels`."""
    some = slice(0, None, -(-columns.shape[1] // FITTED_ROWS))
    columns, offsets = np.ascontiguousarray(columns[:, some]), offsets[:, some]
    shares = np.ones(columns.shape[1]) if weights is None else weights[some] / weights.mean()
    affordable = work / (len(SHARPNESS) * PASS_WORK * columns.size * len(offsets))
    iterations = int(np.clip(affordable, FEWEST_ITERATIONS, ITERATIONS))
    truth = None if labels is None else labels[some] == np.arange(len(offsets))[:, None]

    def objective(point: Array, sharpness: float) -> tuple[float, Array]:
        scores = sharpness * (
            point.reshape(len(offsets), -1).astype(np.float32) @ columns + offsets
        )
        if truth is None:
            small = np.exp(-np.abs(scores))
            losses = np.log1p(small) - np.minimum(scores, 0)
            slopes = -np.where(scores > 0, small, 1) / (1 + small)
        else:
            logs = scores - log_sum_exp(scores, axis=0)
            losses, slopes = -logs * truth, np.exp(logs) - truth
        pull = (slopes * shares).astype(np.float32) @ columns.T
        return np.sum(losses @ shares) + point @ point / 2, point + sharpness * pull.ravel()

    point, fits = np.zeros(len(offsets) * len(columns)), []
    for sharpness in SHARPNESS:
        # The axes nearly diagonalise the rows, so their own curvatures are a good metric.
        bends = 1 + 0.05 * sharpness**2 * np.tile(np.square(columns) @ shares, len(offsets))
        point = _minimised(partial(objective, sharpness=sharpness), point, 1 / bends, iterations)
        fits.append(point.reshape(len(offsets), -1))
        point = point / 2
    if not prior.conic and not prior.mean.any():
        fits = [fit / (np.sqrt(np.mean(fit**2)) or 1.0) for fit in fits]
    return np.array([prior.transport.inverse(fit) for fit in fits[1:]])


def _minimised(
    objective: Callable[[Array], tuple[float, Array]], point: Array, metric: Array, iterations: int
) -> Array:
    """Run L-BFGS. Importing SciPy's would take longer than most pilots."""
    (value, gradient), pairs, length = objective(point), list[tuple[Array, Array]](), 1.0
    for _ in range(iterations):
        direction, parts = -gradient, []
        for step, change in reversed(pairs):
            parts.append(step @ direction / (step @ change))
            direction = direction - parts[-1] * change
        scale = pairs[-1][0] @ pairs[-1][1] / (pairs[-1][1] ** 2 @ metric) if pairs else 1.0
        direction = scale * metric * direction
        for step, change in pairs:
            direction = direction + (parts.pop() - change @ direction / (step @ change)) * step
        if -direction @ gradient < 1e-2:
            break
        trial, slopes = objective(point + length * direction)
        if trial < value and direction @ (slopes - gradient) > 0:
            pairs = [*pairs[1 - MEMORY :], (length * direction, slopes - gradient)]
            point, value, gradient, length = point + length * direction, trial, slopes, 1.0
        else:
            length /= 3
    return point
