"""A user's own score, as a scorer and its feature map."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.features import FeatureMap
from gibbsbound.models.polynomial import Monomials
from gibbsbound.models.scorers import Scorer
from gibbsbound.storage.trees import Supplied
from gibbsbound.tables import made_up
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.rows import Rows
from gibbsbound.tables.table import Table
from gibbsbound.usercode import snapshots
from gibbsbound.usercode.snapshots import Snapshot

# Scores are brought within these sizes, unless they are 0, so that float32 keeps their signs and
# a function that overflows far down the prior is merely a very bad fit.
LEAST_SCORE, LARGEST_SCORE = 1e-30, 1e15
WITNESSES = 16  # members, under which a file keeps the function's scores


@dataclass(frozen=True, eq=False)
class Function(Scorer):
    """Scores ``function(w, x)``, compiled. A file holds no code, so there it may be absent."""

    name: str
    size: int
    function: Snapshot | None = field(default=None, metadata={"saved": False})

    kind = "formula"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_compiled"}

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

    def attempts(self, features: Array, coefficients: Array) -> Array:
        """Return the scores of made-up rows, with NaN wherever the function is not defined."""
        check, scores = self._compiled[1], np.full((len(features), len(coefficients)), np.nan)
        coefficients, features = (np.array(a, float, order="C") for a in (coefficients, features))
        for row in range(len(features)):
            with suppress(Exception):  # it is the user's code
                check(coefficients, features[row : row + 1], scores[row : row + 1])
        return scores

    def signature(self, inputs: int) -> Array:
        """Return the scores at some fixed points near 0."""
        rng, found = np.random.default_rng(0), np.empty(16)
        for place in range(len(found)):
            point = rng.uniform(-(place % 2), 1 + place // 8, (1, inputs + self.size))
            found[place] = self.attempts(np.abs(point[:, :inputs]), point[:, inputs:])[0, 0]
        return found

    @cached_property
    def _compiled(self) -> tuple[Any, Any]:
        if self.function is None:
            raise notices.MissingCode(
                f"Files hold no code, so the function {self.name} is not at hand. Pass it in "
                f"Python, as in load(path, function={self.name})."
            )
        try:
            return _compile(self.function)
        except Exception as error:  # Numba reports this through many types of exception
            reason = " ".join(str(error).split())[:300]
            raise ValueError(
                f"Numba could not compile the function {self.name}. Write it as function(w, x) of "
                "two arrays, which it leaves as they are. It must return one float, and use only "
                f"arithmetic, math and NumPy. ({reason})"
            ) from error


@dataclass(frozen=True, eq=False)
class FormulaMap(FeatureMap):
    """The encoded columns, for a user's function to read.

    A file knows the function again by its `scores` on some made-up `rows`, under some of the
    `members` that the study ended with. One of format 3 has only the `signature`.
    """

    columns: Monomials
    function: Function
    signature: Array
    rows: Array | None = None
    members: Array | None = None
    scores: Array | None = None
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

    def checked(self, encoding: Encoding, whole: Rows) -> Self:
        table = made_up.table(whole, made_up.row_count(self.dimension))
        return replace(self, rows=self.apply(encoding, table, np.arange(len(table))))

    def witnessed(self, coefficients: Array) -> Self:
        assert self.rows is not None
        flat = coefficients.reshape(-1, self.size)
        members = flat[np.unique(np.linspace(0, len(flat) - 1, WITNESSES).astype(int))]
        scores = self.function.attempts(self.rows, members).astype(np.float32)
        return replace(self, members=members, scores=scores)

    def restored(self, supplied: Sequence[Any]) -> "FormulaMap":
        """Return this map from a file, with whichever supplied function is its own."""
        name, size = self.function.name, self.size
        verdicts = []
        for given in (each.function for each in supplied if isinstance(each, Supplied)):
            with suppress(ValueError):  # one that does not compile may be meant for a loss
                verdicts.append(self._is_own(own := Function(name, size, snapshots.take(given))))
                if verdicts[-1]:
                    return replace(self, function=own)
        if verdicts:
            raise ValueError(
                f"The file was saved with another function, {name}, whose scores differ. Pass "
                "that one, unedited, with any globals as they were."
            )
        return self

    def _is_own(self, function: Function) -> bool:
        if not np.allclose(function.signature(self.dimension), self.signature, 1e-9, 0, True):
            return False
        if self.rows is None or self.members is None or self.scores is None:
            notices.warn(
                f"This file is from an earlier release, which kept too little to tell whether "
                f"{function.name} has been edited. Run verify, or else the study again.",
                notices.DataWarning,
            )
            return True
        slack = 1e-9 * np.median(np.nan_to_num(np.abs(self.scores)))
        return np.allclose(
            function.attempts(self.rows, self.members), self.scores, 1e-6, slack, True
        )


@lru_cache(snapshots.COMPILED_KEPT)
def _compile(function: Snapshot) -> tuple[Any, Any]:
    """Return a C function for the kernels, and one for Python."""
    from numba import carray, cfunc, njit, types

    vector = types.Array(types.float64, 1, "C", readonly=True)
    score_of = function.compiled(types.float64(vector, vector))

    @njit
    def limited(score: float) -> float:
        size = min(max(abs(score), LEAST_SCORE), LARGEST_SCORE)
        return size if score > 0 else -size if score < 0 else score

    @njit(error_model="numpy")
    def fill(w: Any, x: Any, out: Any) -> float:
        faults = 0
        for row in range(len(x)):
            score = score_of(w, x[row])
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
                out[row, member] = limited(score_of(w[member], x[row]))

    pointers = map(types.CPointer, (types.float64, types.float64, types.float32))
    layout = types.float64(*pointers, types.intp, types.intp, types.intp)
    return cfunc(layout)(one_pass), njit("(f8[:, ::1], f8[:, ::1], f8[:, ::1])", nogil=True)(check)
