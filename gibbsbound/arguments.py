"""Checks on scalar arguments, with errors that name the cause and the cure."""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a finite float in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}.")
    result = float(value)
    if result < low:
        floor = "must not be negative" if low == 0 else f"must be at least {low:g}"
        raise ValueError(f"{name} {floor}, but it is {result:g}.")
    if result > high:
        raise ValueError(f"{name} must be at most {high:g}, but it is {result:g}.")
    return result


def positive(name: str, value: object, high: float = math.inf) -> float:
    """Return `value` as a finite float in (0, high]."""
    result = number(name, value, high=high)
    if result <= 0:
        raise ValueError(f"{name} must be positive, but it is {result:g}.")
    return result


def fraction(name: str, value: object, high: float = 1.0, usual: float = 0.05) -> float:
    """Return `value` as a float strictly between 0 and `high`."""
    result = number(name, value)
    if not 0 < result < high:
        raise ValueError(
            f"{name} must lie strictly between 0 and {high:g}, such as {usual}, but it is "
            f"{result:g}."
        )
    return result


def count(name: str, value: object, low: int = 1) -> int:
    """Return `value` as an integer of at least `low`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        raise ValueError(f"{name} must be a whole number of at least {low}, not {value!r}.")
    return int(value)


def flag(name: str, value: object) -> bool:
    """Return `value` if it is true or false, and not merely something that would count as one."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def beta(name: str, value: object) -> float:
    """Return `value` as an inverse temperature."""
    return number(name, value, 0)


def interval(name: str, value: Any) -> tuple[float, float] | None:
    """Return `value` as a pair of numbers in rising order, unless it is None."""
    if value is None:
        return None
    ends = (
        tuple(number(f"Each end of {name}", end) for end in value)
        if isinstance(value, Iterable)
        else ()
    )
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"{name} must be (low, high) with low < high, not {value!r}.")
    return ends[0], ends[1]


def choice(name: str, value: str, options: Collection[str]) -> str:
    """Return `value` if it is one of `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def rows(name: str, value: Any, most: int = 3) -> Any:
    """Return `value` if it is None, (X, y), or with a `most` of 3 also (X, y, groups)."""
    if value is not None and not (isinstance(value, tuple) and 2 <= len(value) <= most):
        raise ValueError(f"{name} must be a pair (X, y) of rows that are not in the sample.")
    return value
