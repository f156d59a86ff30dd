"""Small array helpers that several layers share."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BLOCK_CELLS = 2**20


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Cut `rows` into slices, so that a temporary of `width` columns stays small."""
    size = max(64, BLOCK_CELLS // max(width, 1))
    for start in range(0, rows, size):
        yield slice(start, min(start + size, rows))


class Frozen:
    """Makes a dataclass's arrays read-only, with those in its tuples."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            for part in value if isinstance(value, tuple) else [value]:
                if isinstance(part, np.ndarray):
                    part.setflags(write=False)


def log_sum_exp(values: Array, axis: int = -1) -> Array:
    """Return log Σ exp; SciPy's costs too much a call for the samplers' inner loops."""
    top = values.max(axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def log_mean_exp(values: Array) -> Array:
    """Return the logarithm of the mean of exp(values), along the last axis."""
    return log_sum_exp(values) - np.log(values.shape[-1])


def normalized(log_weights: Array) -> Array:
    """Return the weights, scaled to sum to 1 along the last axis, or even if all are 0."""
    top = log_weights.max(axis=-1, keepdims=True)
    if np.isneginf(top).any():
        return normalized(np.where(np.isneginf(top), 0.0, log_weights))
    weights = np.exp(log_weights - top)
    return weights / weights.sum(axis=-1, keepdims=True)


def systematic(weights: Array, size: int, rng: np.random.Generator) -> Array:
    """Resample systematically: index i appears size × weights[i] times on average."""
    points = (rng.random() + np.arange(size)) / size
    return np.minimum(np.searchsorted(np.cumsum(weights), points, side="right"), len(weights) - 1)


def digest(*parts: object) -> str:
    """Return a SHA-256 fingerprint of arrays and plain values."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype.str}{part.shape}".encode())
            state.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            state.update(ascii(part).encode())
    return state.hexdigest()
