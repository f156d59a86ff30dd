"""Gaussians that fit some draws, however few or badly scaled those are."""

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine.bridges import Reference
from gibbsbound.engine.target import Target

AMPLE_POINTS = 6  # for each coordinate, from which their own covariance will do for a start
LONE_WIDTH = 0.02  # where all the points are one
NARROWEST = 1e-12
MOST_GRADIENTS = 8000


def is_ample(points: Array, target: Target) -> bool:
    """Whether some points are enough for a covariance. Those of a flat target are too alike."""
    return not target.is_flat and len(np.unique(points[:, 0])) >= AMPLE_POINTS * target.size


def heated(reference: Reference, ratio: float) -> Reference:
    """Return what a Gaussian posterior would become, if β were multiplied by `ratio`."""
    precisions = reference.widths**-2
    new = np.where(precisions > 1, 1 + ratio * (precisions - 1), precisions)
    pull = np.where(precisions > 2, ratio * precisions / new, 1.0)
    return Reference(reference.axes, reference.means * pull, new**-0.5)


def first(points: Array, target: Target) -> Reference:
    """Return a Gaussian to start from."""
    mean = points.mean(axis=0)
    if target.can_turn and is_ample(points, target):
        return from_factor(mean, (points - mean).T / len(points) ** 0.5)
    widths = points.std(axis=0)
    return Reference(None, mean, np.where(widths > NARROWEST, widths, LONE_WIDTH))


def from_factor(mean: Array, factor: Array) -> Reference:
    """Return the law of ``mean + factor @ z``. Its covariance would lose the short axes."""
    axes, widths, _ = np.linalg.svd(factor, full_matrices=False)
    return Reference(axes, mean @ axes, np.maximum(widths, NARROWEST))


def refitted(old: Reference, draws: Array, target: Target, beta: float) -> Reference:
    """Move a reference as far towards chains' draws, (chain, draw, axis), as their halves agree."""
    units = old.standardized(draws)
    shift = units.mean(axis=(0, 1))
    halves = [half.reshape(-1, target.size) for half in np.split(units - shift, 2)]
    variances = np.array([np.mean(half**2, axis=0) for half in halves]) + 1e-4
    logs = np.log(variances)
    common = np.log(variances.mean(axis=0)).mean()
    widths = np.exp(
        (common + _trust(logs - common) * (np.log(variances.mean(axis=0)) - common)) / 2
    )
    if not target.can_turn:
        return Reference(None, old.means + shift * old.widths, old.widths * widths)
    scaled = [half / np.sqrt(variances.mean(axis=0)) for half in halves]
    pairs = np.array([half.T @ half / len(half) for half in scaled]) * (1 - np.eye(target.size))
    correlations = np.eye(target.size) + min(_trust(pairs), 0.999) * pairs.mean(axis=0)
    factor = widths[:, None] * np.linalg.cholesky(correlations)
    if (
        target.has_one_mode
        and target.has_gradient
        and units[..., 0].size >= AMPLE_POINTS * target.size
    ):
        shift, factor = _matched(old, draws.reshape(-1, target.size), target, beta)
    return from_factor(
        old.outward(old.means + shift * old.widths), old.outward(factor.T * old.widths).T
    )


def carried(strides: Array, old: Reference, new: Reference, is_common: bool) -> Array:
    """Return steps in a new reference's widths that suit as well as some in an old one's did."""
    turn = new.inward(old.outward(np.eye(len(strides))))
    # A step is like a standard deviation, and precisions mix by squared cosines.
    steps = ((strides * old.widths) ** -2 @ turn**2) ** -0.5
    mixed = np.exp(np.log(strides) @ turn**2)
    return (
        mixed if is_common else np.sqrt(mixed * np.clip(steps / new.widths, mixed / 2, mixed * 2))
    )


def _trust(halves: Array) -> float:
    """Return the share of two estimates' mean that is not noise (James and Stein)."""
    noise, size = np.sum((halves[0] - halves[1]) ** 2), np.sum((halves[0] + halves[1]) ** 2)
    return float(max(0.0, 1 - noise / (size + 1e-300)))


def _matched(old: Reference, draws: Array, target: Target, beta: float) -> tuple[Array, Array]:
    """Return a mean and a factor, in an old reference's units, that are exact for a Gaussian.

    They match the gradients as well as the draws (Seyboldt and others' metric in nutpie).
    """
    draws = draws[:: -(-len(draws) // MOST_GRADIENTS)]
    forces = old.inward(draws + beta / target.weight() * target.slopes(draws)[1]) * old.widths
    units = old.standardized(draws)
    root = _power(np.cov(units.T), 0.5)
    factor = root @ _power(np.cov((forces @ root).T), -0.25)
    return units.mean(axis=0) - factor @ factor.T @ forces.mean(axis=0), factor


def _power(matrix: Array, exponent: float) -> Array:
    values, axes = np.linalg.eigh(np.atleast_2d(matrix))
    return axes * np.maximum(values, 1e-12) ** exponent @ axes.T
