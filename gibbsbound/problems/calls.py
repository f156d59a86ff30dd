"""Asking a user's function about many points: compiled, vectorised, or point by point."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine.target import Tally
from gibbsbound.usercode import snapshots

BLOCK_CELLS = 2**16  # of results in one call, so that the function's temporaries stay in the cache
JAX_BATCHES = 16, 32, 64, 128, 512  # JAX compiles a function for each shape, so it sees only these
PYTHON_CALL = 1.5e5  # the work of one, as `Target.cost` counts it

Shape = tuple[int, ...]


class Caller:
    """A function of a point and of whatever else is `given`."""

    fewest = 1  # points in a call
    work = PYTHON_CALL  # for a point, besides the function's own arithmetic
    needs_python = True

    def __init__(self, function: Callable[..., Any], role: str) -> None:
        self.function, self.title = function, f"The {role} {name_of(function)}"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"function": snapshots.by_value(self.function)}

    def __call__(self, points: Array, given: tuple, shape: Shape, tally: Tally) -> Array:
        """Return a result for each point, with NaN wherever there is a `fault`."""
        results = np.full((len(points), *shape), np.nan)
        with np.errstate(all="ignore"):
            self._fill(points, given, results, tally)
        return results

    def one(self, point: Array, given: tuple, tally: Tally) -> Array:
        """Return whatever one point gives, and let any exception through."""
        tally.add(1)
        return _as_array(self.function(point.copy(), *given))

    def fault(self, point: Array, given: tuple, shape: Shape, shown: str) -> ValueError:
        """Return the error for a point that gave NaN or −∞, where its parameters are `shown`."""
        try:
            with np.errstate(all="ignore"):
                result = self.one(point, given, Tally())
        except Exception as error:  # it is the user's code
            return self.raised(error, shown)
        if result.shape != shape:
            return self.misshapen(result.shape, f"{shape}", shown)
        if (wrong := ~(result > -np.inf)).any():
            place = f" in row {wrong.argmax()}" * bool(shape and self.title.startswith("The loss"))
            return ValueError(
                f"{self.title} returned {result[wrong][0]}{place} at {shown}. It must give numbers "
                "wherever the prior reaches. Narrow the prior, or have the loss return np.inf "
                "where the model has no answer."
            )
        return ValueError(
            f"{self.title} failed at {shown}, but not when it was asked again. It must give the "
            "same result each time, whatever other particles it is given."
        )

    def raised(self, error: Exception, shown: str) -> ValueError:
        """Return the error for an exception."""
        fault = ValueError(
            f"{self.title} raised {' '.join(repr(error).split())[:400]} at {shown}. Mend it, or "
            "have the loss return np.inf where the model has no answer."
        )
        fault.__cause__ = error
        return fault

    def misshapen(self, shape: Shape, wanted: str, shown: str) -> ValueError:
        """Return the error for a result of the wrong shape."""
        return ValueError(
            f"{self.title} returned the shape {shape} at {shown}, where {wanted} is needed."
        )

    def _fill(self, points: Array, given: tuple, results: Array, tally: Tally) -> None:
        shape = results.shape[1:]
        for place, point in enumerate(points):
            with suppress(Exception):  # `fault` raises it again, unless the point is far out
                result = self.one(point, given, tally)
                if result.shape == shape or (result.ndim == 0 and result == np.inf):
                    results[place] = result


class Compiled(Caller):
    """A function that Numba has compiled, which a compiled loop calls."""

    work, needs_python = 0.0, False

    def _fill(self, points: Array, given: tuple, results: Array, tally: Tally) -> None:
        try:
            _loop(self.function, results.ndim > 1)(np.array(points, order="C"), results, *given)
            tally.add(len(points))
        except Exception:
            super()._fill(points, given, results, tally)


class Vectorised(Caller):
    """A function of many points at once."""

    fewest, work = 2, 200.0  # one point alone would lose its axis to a `squeeze`
    batches: tuple[int, ...] = ()  # the only numbers of points to give it, if there are such

    def settle(self, points: Array, given: tuple, tally: Tally) -> Array:
        """Return whatever some first points give, and learn from it how to call the function."""
        tally.add(len(points))
        results = self.function(points.copy(), *given)
        if any(type(each).__module__.startswith("jax") for each in (results, self.function)):
            self.fewest, self.batches = JAX_BATCHES[0], JAX_BATCHES
        return _as_array(results)

    def one(self, point: Array, given: tuple, tally: Tally) -> Array:
        results = self._many(point[None], self.fewest, given, tally)
        return results[0] if results.shape[:1] == (self.fewest,) else results

    def misshapen(self, shape: Shape, wanted: str, shown: str) -> ValueError:
        fault = super().misshapen(shape, f"{wanted} for each particle", shown)
        return ValueError(f"{fault} Those are the first axis of w, and of the result.")

    def _fill(self, points: Array, given: tuple, results: Array, tally: Tally) -> None:
        start, most = 0, max(JAX_BATCHES[0], BLOCK_CELLS // max(results[:1].size, points.shape[1]))
        while left := len(points) - start:
            # Padding a quarter of a batch takes less time than more calls would.
            sizes = [size for size in self.batches if size <= min(most, 1.34 * left)]
            size = max([self.fewest, *sizes]) if self.batches else max(self.fewest, min(most, left))
            part = slice(start, start := start + min(size, left))
            try:
                results[part] = self._shaped(points[part], size, given, results.shape[1:], tally)
            except Exception:
                super()._fill(points[part], given, results[part], tally)

    def _shaped(self, points: Array, size: int, given: tuple, shape: Shape, tally: Tally) -> Array:
        results = self._many(points, size, given, tally)
        if results.shape != (size, *shape):
            raise ValueError
        return results[: len(points)]

    def _many(self, points: Array, size: int, given: tuple, tally: Tally) -> Array:
        tally.add(size)
        return _as_array(self.function(points.take(np.arange(size), 0, mode="clip"), *given))


def caller_of(function: Callable[..., Any], role: str, vectorized: bool) -> Caller:
    """Return the way to call a function."""
    numba = sys.modules.get("numba.core.dispatcher")
    is_compiled = numba is not None and isinstance(function, numba.Dispatcher)
    return (Vectorised if vectorized else Compiled if is_compiled else Caller)(function, role)


def name_of(function: Any) -> str:
    """Return what to call a function."""
    return getattr(getattr(function, "func", function), "__name__", type(function).__name__)


def _as_array(result: Any) -> Array:
    return np.asarray(result.detach() if hasattr(result, "detach") else result, float)


@lru_cache(snapshots.COMPILED_KEPT)
def _loop(function: Any, gives_vectors: bool) -> Any:
    from numba import njit

    def numbers(points: Array, results: Array, *given: Any) -> None:
        for place in range(len(points)):
            results[place] = function(points[place], *given)

    def vectors(points: Array, results: Array, *given: Any) -> None:
        for place in range(len(points)):
            result = function(points[place], *given)
            for entry in range(len(result) if len(result) == results.shape[1] else 0):
                results[place, entry] = result[entry]

    return njit(nogil=True)(vectors if gives_vectors else numbers)
