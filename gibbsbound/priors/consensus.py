"""The learned prior for two classes under the 0-1 loss: a Gaussian among three fits."""

import math

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.losses.classification import ZeroOne
from gibbsbound.priors import logistic, ridge
from gibbsbound.streams import Purpose, stream
from gibbsbound.tables.outcomes import Categorical
from gibbsbound.tables.rows import PriorRows

# These were tuned on the tables of docs/tightness.md. No choice of them can falsify a bound.
NARROWING = 0.08  # of the posteriors' covariance: width costs more in errors than it saves in KL
DISAGREEMENT = 0.7  # of the covariance between the centres
LONGEST_ROW = 3.0  # in medians


def with_even_rows(matrix: Array) -> Array:
    """Rescale rows, which the 0-1 loss ignores, so that entries are near 1 and no row is huge."""
    lengths = np.hypot.reduce(matrix, axis=1, keepdims=True, initial=0.0)
    limits = np.maximum(np.median(lengths), lengths / LONGEST_ROW)
    return matrix / np.where(limits > 0, limits, 1.0) * math.sqrt(matrix.shape[1])


def fit(
    matrix: Array, rows: PriorRows, costs: Array | None, start: ridge.Fit, risk: float
) -> LatentPrior:
    """Centre a Gaussian among three fits, and widen it where they disagree.

    Two are Gibbs posteriors, under equal widths and under widths by relevance, at the β of a
    Bayesian who takes `risk` for the noise rate. The third is the logistic regression.
    """
    assert start.details is not None
    signed, weights = matrix * rows.targets[:, None], ridge.row_weights(rows, costs)
    relevant = logistic.by_relevance(signed, start.details, 5)
    rng = stream(rows.seed, Purpose.LEARNING)
    risk = min(risk, 0.5)
    beta = rows.units * min(6.0, math.log((1 - risk) / risk))
    moments = [
        _posterior(signed, weights, fitted.widths, beta, rng, rows.threads)
        for fitted in (start.details, relevant)
    ]
    centres = [centre for centre, _ in moments]
    scores = [np.linalg.norm(signed @ w) for w in (np.mean(centres, axis=0), start.coefficients)]
    centres.append(start.coefficients * scores[0] / (scores[1] or 1.0))
    within = np.mean([covariance for _, covariance in moments], axis=0)
    covariance = NARROWING * within + DISAGREEMENT * np.cov(np.transpose(centres), bias=True)
    covariance += 1e-9 * (np.trace(covariance) or 1.0) * np.eye(len(covariance))
    return LatentPrior(
        np.mean(centres, axis=0), np.linalg.cholesky(covariance), np.zeros(len(within))
    )


def _posterior(
    signed: Array,
    weights: Array | None,
    widths: Array,
    beta: float,
    rng: np.random.Generator,
    threads: int,
) -> tuple[Array, Array]:
    """Return the mean and covariance of Gibbs draws of one length, scaled to scores near 1."""
    # Imported here, so that naming a prior does not load Numba.
    from gibbsbound.kernels import choosing, explorer

    zeros, size = np.zeros(len(widths)), len(signed)
    sample = explorer.Sample(
        signed.__getitem__, np.ones(size), weights, ZeroOne(), Categorical(()), size
    )
    moves = choosing.choose(sample, LatentPrior(zeros, widths, zeros))
    pilot, frame = choosing.cooled(
        moves, int(np.clip(3e7 / signed.size, 32, 128)), beta, rng, threads
    )
    latent, basis = frame.latent(pilot.walkers.positions, rng), frame.basis
    assert basis is not None
    latent *= math.sqrt(len(widths)) / np.linalg.norm(latent, axis=1, keepdims=True)
    # Variances along the sampler's axes need far fewer draws than a full covariance.
    covariance = np.eye(len(widths)) + (basis * ((latent @ basis).var(axis=0) - 1)) @ basis.T
    units = widths / (np.sqrt(np.mean((signed @ (latent * widths).T) ** 2)) or 1.0)
    return latent.mean(axis=0) * units, covariance * np.outer(units, units)
