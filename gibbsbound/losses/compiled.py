"""Real-valued losses as C functions, which the kernels call by address.

A *pass* is given a float32 array of `stride` columns, whose first rows are each class's scores.
It returns the weighted sum of the first `rows` losses. A smooth loss also writes each score's
slope in the rows that follow, and may use two more as work space.
"""

import math
from contextlib import suppress
from functools import cache, lru_cache
from pickle import UnpicklingError
from typing import Any

import numpy as np
from numba import carray, cfunc, njit, types

from gibbsbound.elementary import exponential, inlined
from gibbsbound.usercode.snapshots import COMPILED_KEPT, Snapshot

SIGNATURE = types.float64(
    types.CPointer(types.float32), types.CPointer(types.float64), types.CPointer(types.float64),
    types.intp, types.intp, types.intp, types.float64, types.float64,
)  # fmt: skip
# Sums may be reordered, so that they vectorise. NaN keeps its meaning.
OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc"}, "error_model": "numpy"}
DAMAGED_CACHE = EOFError, UnpicklingError  # as after a crash or a full disk
single = np.float32
STEEPEST = 40.0  # the score beyond which Poisson's exponential goes straight on, not to overflow


def _fit_mills_ratio() -> tuple[Any, ...]:
    """Return a polynomial in t = 1/(1 + x/3) for Φ(−x)·exp(x²/2)/t, highest power first."""
    x = 3 / np.linspace(0.08, 1, 200) - 3
    ratios = [math.erfc(each / math.sqrt(2)) / 2 * math.exp(each**2 / 2) for each in x]
    return tuple(np.polyfit(1 / (1 + x / 3), ratios * (1 + x / 3), 10).astype(single))


MILLS_RATIO = _fit_mills_ratio()


@cache
def built_in(name: str) -> Any:
    """Compile one of the passes below, or load it from the disk's cache."""
    try:
        return cfunc(SIGNATURE, cache=True, **OPTIONS)(globals()[name])
    except DAMAGED_CACHE:
        with suppress(OSError):
            njit(cache=True)(globals()[name]).recompile()  # which starts its index afresh
    except (OSError, RuntimeError):  # the cache cannot be written
        pass
    return cfunc(SIGNATURE, **OPTIONS)(globals()[name])


@lru_cache(COMPILED_KEPT)
def custom(function: Snapshot) -> tuple[Any, Any]:
    """Compile a user's loss of one row. Return its pass, and its values for (row, walker)."""
    loss = function.compiled("float64(float64, float64)")

    @njit(**OPTIONS)
    def add_up(
        scores: Any, targets: Any, weights: Any, rows: int, center: float, spread: float
    ) -> float:
        result = 0.0
        for row in range(rows):
            result += weights[row] * loss(center + spread * scores[row], targets[row])
        return result

    def total(
        scores: Any, targets: Any, weights: Any, classes: int, stride: int, rows: int,
        center: float, spread: float,
    ) -> float:  # fmt: skip
        # An exception cannot leave a C function. NaN stops the kernel, and `Energy` raises it.
        try:
            return add_up(scores, targets, weights, rows, center, spread)
        except Exception:
            return np.nan

    def values(scores: Any, targets: Any, out: Any) -> None:
        for row in range(scores.shape[0]):
            for walker in range(scores.shape[1]):
                out[row, walker] = loss(scores[row, walker], targets[row])

    return cfunc(SIGNATURE, **OPTIONS)(total), njit(nogil=True)(values)


@inlined
def decay(x: np.float32) -> np.float32:
    """Return exp(−x) for x ≥ 0, to float32's precision. Numba's own does not vectorise."""
    x = x if x < single(80) else single(80)
    halvings = np.floor(x * single(1 / np.log(2)) + single(0.5))
    rest = halvings * single(np.log(2)) - x
    tail = single(1 / 24) + rest * (single(1 / 120) + rest * single(1 / 720))
    series = single(1) + rest * (
        single(1) + rest * (single(0.5) + rest * (single(1 / 6) + rest * tail))
    )
    return series * np.int32(np.int32(single(127) - halvings) << np.int32(23)).view(np.float32)


@inlined
def log1p(x: np.float32) -> np.float32:
    """Return log(1 + x) for x in [0, 1], by the series of the inverse hyperbolic tangent."""
    ratio = x / (single(2) + x)
    square = ratio * ratio
    tail = single(2 / 7) + square * (
        single(2 / 9) + square * (single(2 / 11) + square * single(2 / 13))
    )
    return ratio * (single(2) + square * (single(2 / 3) + square * (single(2 / 5) + square * tail)))


@inlined
def log(x: np.float32) -> np.float32:
    """Return the logarithm of a positive x."""
    bits = single(x).view(np.int32)
    rest = np.int32(bits & 0x7FFFFF | 0x3F800000).view(np.float32)
    return single(np.int32((bits >> 23) - 127)) * single(np.log(2)) + log1p(rest - single(1))


def zero_one(
    data: Any, targets: Any, weights: Any, classes: int, stride: int, rows: int, center: float,
    spread: float,
) -> float:  # fmt: skip
    """1 unless y·score is positive."""
    result = 0.0
    for row in range(rows):
        result += weights[row] * (targets[row] * data[row] <= 0)
    return result


def logistic(
    data: Any, targets: Any, weights: Any, classes: int, stride: int, rows: int, center: float,
    spread: float,
) -> float:  # fmt: skip
    """log(1 + exp(−y·score))."""
    scratch, result = carray(data, (2, stride)), 0.0
    for row in range(rows):
        sign = single(targets[row])
        margin = sign * scratch[0, row]
        small, right = decay(abs(margin)), margin > 0
        result += weights[row] * (log1p(small) - (single(0) if right else margin))
        wrong = (small if right else single(1)) / (single(1) + small)
        scratch[1, row] = -single(weights[row]) * sign * wrong
    return result


def probit(
    data: Any, targets: Any, weights: Any, classes: int, stride: int, rows: int, center: float,
    spread: float,
) -> float:  # fmt: skip
    """−log Φ(y·score)."""
    scratch, result = carray(data, (2, stride)), 0.0
    for row in range(rows):
        sign = single(targets[row])
        margin = sign * scratch[0, row]
        t, ratio = single(1) / (single(1) + abs(margin) * single(1 / 3)), single(0)
        for coefficient in MILLS_RATIO:
            ratio = ratio * t + coefficient
        energy, right = single(0.5) * margin * margin, margin > 0
        # On the wrong side exp(−energy) is factored out, since it may underflow.
        bell = decay(energy) if right else single(1)
        chance = single(1) - t * ratio * bell if right else t * ratio
        result += weights[row] * ((single(0) if right else energy) - log(chance))
        scratch[1, row] = -single(weights[row]) * sign * single((2 * np.pi) ** -0.5) * bell / chance
    return result


def softmax(
    data: Any, targets: Any, weights: Any, classes: int, stride: int, rows: int, center: float,
    spread: float,
) -> float:  # fmt: skip
    """log Σ exp(score) − the true class's score."""
    scratch, result = carray(data, (2 * classes + 2, stride)), 0.0
    tops, sums = scratch[-2], scratch[-1]
    for row in range(rows):
        tops[row], sums[row] = -np.inf, 0
    for k in range(classes):
        for row in range(rows):
            tops[row] = tops[row] if tops[row] > scratch[k, row] else scratch[k, row]
    for k in range(classes):
        scores, slopes = scratch[k], scratch[classes + k]
        for row in range(rows):
            slopes[row] = decay(tops[row] - scores[row])
            sums[row] += slopes[row]
    for row in range(rows):
        true_score = scratch[int(targets[row]), row]
        result += weights[row] * (np.log(sums[row]) + (tops[row] - true_score))
    for k in range(classes):
        slopes = scratch[classes + k]
        for row in range(rows):
            slopes[row] = single(weights[row]) * (
                slopes[row] / sums[row] - single(targets[row] == k)
            )
    return result


def squared(
    data: Any, targets: Any, weights: Any, classes: int, stride: int, rows: int, center: float,
    spread: float,
) -> float:  # fmt: skip
    """(prediction − y)²."""
    scratch, result = carray(data, (2, stride)), 0.0
    for row in range(rows):
        residual = spread * scratch[0, row] - (targets[row] - center)
        result += weights[row] * residual * residual
        scratch[1, row] = 2 * spread * weights[row] * residual
    return result


def absolute(
    data: Any, targets: Any, weights: Any, classes: int, stride: int, rows: int, center: float,
    spread: float,
) -> float:  # fmt: skip
    """|prediction − y|."""
    result = 0.0
    for row in range(rows):
        result += weights[row] * abs(spread * data[row] - (targets[row] - center))
    return result


def pinball(
    data: Any, targets: Any, weights: Any, classes: int, stride: int, rows: int, center: float,
    spread: float,
) -> float:  # fmt: skip
    """τ·(y − prediction), or (1 − τ)·(prediction − y), where `targets` has τ and then each y."""
    level, result = targets[0], 0.0
    for row in range(rows):
        residual = (targets[row + 1] - center) - spread * data[row]
        result += weights[row] * residual * (level if residual > 0 else level - 1)
    return result


def poisson(
    data: Any, targets: Any, weights: Any, classes: int, stride: int, rows: int, center: float,
    spread: float,
) -> float:  # fmt: skip
    """exp(score) − y·score + log y!, where `targets` has each row's y and then its log y!."""
    scratch, result = carray(data, (2, stride)), 0.0
    for row in range(rows):
        score, count = center + spread * scratch[0, row], targets[2 * row]
        capped = score if score < STEEPEST else STEEPEST
        rate = exponential(capped)
        result += weights[row] * (
            rate * (1 + (score - capped)) - count * score + targets[2 * row + 1]
        )
        scratch[1, row] = spread * weights[row] * (rate - count)
    return result
