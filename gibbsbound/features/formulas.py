"""A user's own score, as a scorer and its feature map."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.features.base import FeatureMap
from gibbsbound.features.monomials import Monomials
from gibbsbound.features.scorers import Scorer
from gibbsbound.files.trees import Supplied
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.table import Table

# Scores are brought within these sizes, unless they are 0, so that float32 keeps their signs and
# a function that overflows far down the prior is merely a very bad fit.
LEAST_SCORE, LARGEST_SCORE = 1e-30, 1e15


@dataclass(frozen=True, eq=False)
class Function(Scorer):
    """Scores ``function(w, x)``, compiled. A file holds no code, so there it may be absent."""

    name: str
    size: int
    function: Callable[..., float] | None = field(default=None, metadata={"saved": False})

    def __getstate__(self) -> dict[str, Any]:
        from numba import njit

        # Numba's wrapper can pickle a lambda, which another process must be sent.
        return {
            "name": self.name,
            "size": self.size,
            "function": self.function and njit(self._plain),
        }

    def __deepcopy__(self, memo: dict[int, Any]) -> "Function":
        return self  # it is immutable, and a copy would be compiled again

    @property
    def address(self) -> int:
        """That of the pass over rows which the kernels call."""
        return self._compiled[0].address

    def scores(self, features: Array, coefficients: Array) -> Array:
        check, scores = self._compiled[1], np.empty((len(features), len(coefficients)))
        arrays = [np.array(own, float, order="C") for own in (coefficients, features)]
        try:
            check(*arrays, scores)
        except Exception as error:
            raise ValueError(
                f"The function {self.name} raised {error!r}. It is given a w of {self.size} "
                f"entries and an x of {features.shape[1]}, and must return a number for any."
            ) from error
        if np.isnan(scores).any():
            row, member = np.argwhere(np.isnan(scores))[0]
            shown = [
                np.array2string(own, precision=3, threshold=8)
                for own in (coefficients[member], features[row])
            ]
            raise ValueError(
                f"The function {self.name} returned NaN for w = {shown[0]} and x = {shown[1]}. It "
                "must return a number for every w that the prior allows: transform w inside it, "
                "or choose a prior such as Independent(scipy.stats.expon())."
            )
        return scores

    def width(self, coefficients: Array) -> int:
        return len(coefficients)

    def sizes(self, features: Array, coefficients: Array) -> Array:
        # The kernels call the same code in float64, and round only its result.
        return 0.01 * np.abs(self.scores(features, coefficients))

    def names(self, features: Sequence[str]) -> list[str]:
        return [f"w[{place}]" for place in range(self.size)]

    def signature(self, inputs: int) -> Array:
        """Return the scores at some fixed points, by which a file knows its function again."""
        self._compiled  # noqa: B018 (a function that does not compile must say so)
        rng, found = np.random.default_rng(0), np.full(16, np.nan)
        for place in range(len(found)):
            point = rng.uniform(-(place % 2), 1 + place // 8, (1, inputs + self.size))
            with suppress(ValueError):  # it need not be defined on these made-up rows
                found[place] = self.scores(np.abs(point[:, :inputs]), point[:, inputs:])[0, 0]
        return found

    @property
    def _plain(self) -> Any:
        return getattr(self.function, "py_func", self.function)

    @cached_property
    def _compiled(self) -> tuple[Any, Any]:
        if self.function is None:
            raise ValueError(
                f"Files hold no code, so the function {self.name} is not at hand. Pass it, as in "
                f"load(path, function={self.name})."
            )
        try:
            return _compile(self._plain)
        except Exception as error:  # Numba reports this through many types of exception
            reason = " ".join(str(error).split())[:300]
            raise ValueError(
                f"Numba could not compile the function {self.name}. Write it as function(w, x) of "
                "two arrays, which it leaves as they are. It must return one float, and use only "
                f"arithmetic, math and NumPy. ({reason})"
            ) from error


@dataclass(frozen=True, eq=False)
class FormulaMap(FeatureMap):
    """The encoded columns, for a user's function to read."""

    columns: Monomials
    function: Function
    signature: Array

    intercept = False

    @property
    def size(self) -> int:
        return self.function.size

    @property
    def dimension(self) -> int:
        return self.columns.size

    @property
    def scorer(self) -> Function:
        return self.function

    def apply(self, encoding: Encoding, table: Table, rows: Array) -> Array:
        return self.columns.apply(encoding, table, rows)

    def names(self, input_names: Sequence[str]) -> list[str]:
        return self.columns.names(input_names)

    def restored(self, supplied: Sequence[Any]) -> "FormulaMap":
        """Return this map from a file, with whichever supplied function is its own."""
        functions = [each.function for each in supplied if isinstance(each, Supplied)]
        for given in functions:
            own = replace(self.function, function=given)
            if np.allclose(own.signature(self.dimension), self.signature, 1e-9, 0, equal_nan=True):
                return replace(self, function=own)
        if functions:
            raise ValueError(
                f"The file was saved with another function, {self.function.name}, whose scores "
                "differ. Pass that one, unedited."
            )
        return self


def _compile(function: Callable[..., float]) -> tuple[Any, Any]:
    """Return a C function for the kernels, and one for Python that checks every index."""
    from numba import carray, cfunc, njit, types

    vector = types.Array(types.float64, 1, "C", readonly=True)
    signature = types.float64(vector, vector)
    quick = njit(signature, error_model="numpy", forceinline=True)(function)
    careful = njit(signature, error_model="numpy", boundscheck=True)(function)

    @njit
    def limited(score: float) -> float:
        size = min(max(abs(score), LEAST_SCORE), LARGEST_SCORE)
        return size if score > 0 else -size if score < 0 else score

    @njit(error_model="numpy")
    def fill(w: Any, x: Any, out: Any) -> float:
        faults = 0
        for row in range(len(x)):
            score = quick(w, x[row])
            out[row], faults = limited(score), faults + (score != score)
        return np.nan if faults else 0.0

    def one_pass(w: Any, x: Any, out: Any, size: int, inputs: int, rows: int) -> float:
        # An exception cannot leave a C function. NaN stops the kernel, and `Energy` raises it.
        try:
            return fill(carray(w, size), carray(x, (rows, inputs)), carray(out, rows))
        except Exception:
            return np.nan

    def check(w: Any, x: Any, out: Any) -> None:
        for row in range(len(x)):
            for member in range(len(w)):
                out[row, member] = limited(careful(w[member], x[row]))

    pointers = map(types.CPointer, (types.float64, types.float64, types.float32))
    layout = types.float64(*pointers, types.intp, types.intp, types.intp)
    return cfunc(layout)(one_pass), njit("(f8[:, ::1], f8[:, ::1], f8[:, ::1])", nogil=True)(check)
