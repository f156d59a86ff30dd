"""From a position to its coefficients, and from those to the rows' scores."""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.kernels.compiling import by_type, leaf
from gibbsbound.kernels.transports import Quantiles

BLOCK_ROWS = 512  # the scores of this many rows stay in the first cache, for all classes


class Affine(NamedTuple):
    """Another transport, after which each coordinate is scaled and shifted."""

    inner: Any
    scales: Array
    means: Array


@singledispatch
def carry(transport: Any, place: Any, value: Any) -> Any:
    """Return the coefficient that a coordinate stands for.

    A plain array holds thresholds, by which each value moves towards 0. A Gaussian prior's are 0.
    """
    threshold = transport[place]
    return value - (threshold if value > threshold else -threshold if value < -threshold else value)


@carry.register(Quantiles)
def look_up(transport: Any, place: Any, value: Any) -> Any:
    """Interpolate between two knots, or go straight on beyond the last."""
    knots = transport.knots
    spot = (value / transport.reach + 1) * (len(knots) - 1) / 2
    below = int(min(max(spot, 0.0), len(knots) - 2.0))
    between = knots[below] + (spot - below) * (knots[below + 1] - knots[below])
    return between if transport.curved[place] else value


@carry.register(Affine)
def stretch(transport: Any, place: Any, value: Any) -> Any:
    """Scale and shift what the inner transport gives."""
    return transport.means[place] + transport.scales[place] * carry(transport.inner, place, value)


@singledispatch
def steepness(transport: Any, place: Any, value: Any) -> Any:
    """Return the slope of `carry`."""
    return 1.0 if abs(value) >= transport[place] else 0.0


@steepness.register(Quantiles)
def steepness_between_knots(transport: Any, place: Any, value: Any) -> Any:
    """Take it from the knots on each side."""
    gap = transport.reach / (len(transport.knots) - 1)
    return (carry(transport, place, value + gap) - carry(transport, place, value - gap)) / (2 * gap)


@steepness.register(Affine)
def steepness_stretched(transport: Any, place: Any, value: Any) -> Any:
    """Scale the inner transport's."""
    return transport.scales[place] * steepness(transport.inner, place, value)


@by_type
@singledispatch
def is_identity(transport: Any) -> bool:
    """Return whether `carry` changes nothing."""
    return transport.max() == 0


is_identity.register(tuple, lambda transport: False)
by_type(carry, forceinline=True)
by_type(steepness, forceinline=True)


@leaf
def coefficient(transport: Any, position: Array, place: int) -> float:
    """Return one of a position's coefficients."""
    return carry(transport, place, position[place])


@leaf
def project(target: Any, position: Array, scores: Array) -> None:
    """Compute every class's scores afresh, reading the columns once."""
    columns, offsets, transport = target.columns, target.offsets, target.transport
    size = len(columns)
    for start in range(0, target.rows, BLOCK_ROWS):
        # Unsigned indices need no test for wrapping round, which would stop vectorising.
        block = range(np.uint64(start), np.uint64(min(start + BLOCK_ROWS, target.rows)))
        for k in range(len(offsets)):
            for row in block:
                scores[k, row] = offsets[k, row]
        # Four axes a pass quarter the traffic to the scores.
        for a in range(0, size, 4):
            b, c, d = min(a + 1, size - 1), min(a + 2, size - 1), min(a + 3, size - 1)
            for k in range(len(offsets)):
                first = np.float32(coefficient(transport, position, k * size + a))
                second = np.float32(coefficient(transport, position, k * size + b) * (b - a))
                third = np.float32(coefficient(transport, position, k * size + c) * (c - b))
                fourth = np.float32(coefficient(transport, position, k * size + d) * (d - c))
                for row in block:
                    pair = first * columns[a, row] + second * columns[b, row]
                    scores[k, row] += pair + third * columns[c, row] + fourth * columns[d, row]
