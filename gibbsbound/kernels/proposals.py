"""The proposals of a sweep along the axes, and the exact redraws that go with it."""

from typing import Any

import numpy as np
from numpy.random import Generator

from gibbsbound.arrays import Array
from gibbsbound.elementary import logarithm, square
from gibbsbound.engine.loops import base_energy, untilt
from gibbsbound.kernels.compiling import inner, leaf
from gibbsbound.kernels.scores import is_identity


@leaf
def propose(
    proposals: Any, position: Array, heading: Array, start: int, rng: Generator, moves: Array
) -> None:
    """Fill `moves` with a sweep's new values, and the rise in energy that each is allowed.

    A coordinate keeps its heading until a step is refused (Gustafson's guided walk, 1998). If it
    is aimed, it steps along the quantiles of Student's t with two degrees of freedom, which are
    bent into a circle. A step then leads from the middle to a tail or back, so that the loss is
    forgotten even sooner than under exact draws.
    """
    steps, centres, widths = proposals.steps, proposals.centres, proposals.widths
    jitter, axes, first = 0.65 + 0.7 * rng.random(), np.uint64(moves.shape[1]), np.uint64(start)
    tilts = proposals.tilts
    untilt(tilts, position, start, start + moves.shape[1])
    if widths[first] == 0:
        for axis in range(axes):
            old = position[first + axis]
            new = moves[0, axis] = old + jitter * steps[first + axis] * heading[first + axis]
            rise = base_energy(tilts, first + axis, new) - base_energy(tilts, first + axis, old)
            moves[1, axis] = rng.standard_exponential() - rise
        return
    # Without a logarithm or a random number, this loop is vectorised.
    for axis in range(axes):
        place = first + axis
        old, centre, width = position[place], centres[place], widths[place]
        step = jitter * steps[place]
        squared = square(width) + square(old - centre)
        quantile = (old - centre) / np.sqrt(squared) + step * heading[place]  # from −1 to 1
        quantile -= 2 * np.rint(quantile / 2)
        new_squared = square(width) / (1 - square(quantile))
        moves[0, axis] = centre + quantile * np.sqrt(new_squared)
        moves[1, axis] = new_squared / squared
    for axis in range(axes):
        old, new = position[first + axis], moves[0, axis]
        log_jacobian = 1.5 * logarithm(moves[1, axis])
        rise = base_energy(tilts, first + axis, new) - base_energy(tilts, first + axis, old)
        moves[1, axis] = -rise + log_jacobian
    for axis in range(axes):
        moves[1, axis] += rng.standard_exponential()


@leaf
def on_prior(proposals: Any) -> bool:
    """Return whether a move's density is the prior's times a function of the loss alone."""
    return len(proposals.tilts) == 0


@inner
def redraw_length(position: Array, rng: Generator) -> None:
    """Draw the length of z from the prior, which is its posterior if the loss ignores it."""
    # An array expression, or `chisquare`, would be slower to compile.
    squares = np.empty(position.size)
    for axis in range(position.size):
        squares[axis] = position[axis] * position[axis]
    scale = np.sqrt(2 * rng.standard_gamma(position.size / 2) / squares.sum())
    for axis in range(position.size):
        position[axis] *= scale


@inner
def redraw_common_part(target: Any, position: Array, rng: Generator) -> None:
    """Draw the mean of the classes' vectors from a Gaussian prior: no loss depends on it."""
    classes, size = len(target.offsets), len(target.columns)
    if classes > 1 and is_identity(target.transport):
        for axis in range(size):
            change = rng.standard_normal() / np.sqrt(classes)
            for k in range(classes):
                change -= position[k * size + axis] / classes
            for k in range(classes):
                position[k * size + axis] += change
