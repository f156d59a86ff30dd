"""Letting a bound, which is written for numbers, take arrays."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
SCALARS = (int, float, str, type(None), np.generic)


def elementwise(function: Function) -> Function:
    """Broadcast the arguments as NumPy does. Numbers alone still give a plain number."""

    @wraps(function)
    def broadcast(*values: Any, **named: Any) -> Any:
        if all(isinstance(value, SCALARS) for value in (*values, *named.values())):
            return function(*values, **named)

        def one(*each: Any) -> Any:
            return function(
                *each[: len(values)], **dict(zip(named, each[len(values) :], strict=True))
            )

        arrays = [np.asarray(value, object) for value in (*values, *named.values())]
        results = np.frompyfunc(one, len(arrays), 1)(*arrays)
        return np.array(results.tolist()) if isinstance(results, np.ndarray) else results

    return cast(Function, broadcast)
