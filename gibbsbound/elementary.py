"""Elementary functions for compiled loops. Numba's own do not vectorise."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, register_jitable

inlined = register_jitable(fastmath={"contract"}, error_model="numpy", forceinline=True)


@inlined
def square(x: float) -> float:
    """Return x². Numba's own power rounds by the options of whatever was first to compile it."""
    return x * x


@inlined
def exponential(x: float) -> float:
    """Return exp(x) to twelve digits, for x from −700 to 300. Beyond those it is constant."""
    x = x if x > -700.0 else -700.0
    x = x if x < 300.0 else 300.0
    doublings = np.floor(x * (1 / np.log(2)) + 0.5)
    rest, series = x - doublings * np.log(2), 1.0
    for order in range(11, 0, -1):
        series = 1 + series * (rest * (1 / order))
    return series * np.int64((np.int64(np.int32(doublings)) + 1023) << 52).view(np.float64)


@inlined
def logarithm(value: float) -> float:
    """Return log(value) to 1e-12, for a positive value."""
    bits = np.float64(value).view(np.int64)
    doublings = (bits - 0x3FE6A09E667F3BCD) >> 52  # from √½
    rest = np.int64(bits - (doublings << 52)).view(np.float64)
    ratio, series = (rest - 1) / (rest + 1), 0.0
    for odd in range(13, 0, -2):
        series = series * (ratio * ratio) + 2 / odd
    return doublings * np.log(2) + ratio * series


@inlined
def sine(angle: float) -> float:
    """Return sin(angle) to 1e-11."""
    halves = np.rint(angle * (1 / np.pi))
    rest, series = angle - halves * np.pi, 1.0
    for order in range(15, 1, -2):
        series = 1 - series * (rest * rest * (1 / (order * (order - 1))))
    return rest * series * (1 - 2 * abs(halves - 2 * np.rint(halves / 2)))


def _widen(context: Any) -> Any:
    """Let the caller's loops use 512-bit vectors. On Intel's processors LLVM stops at 256."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # This is a set, whose own `add` takes only the attributes that llvmlite lists.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), generate


widen: Any = intrinsic(_widen)
