"""A user's own score: its class, its scorer and its features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from gibbsbound import arguments, limits, notices
from gibbsbound.arrays import Array
from gibbsbound.features import FeatureMap, Scorer
from gibbsbound.models.base import HypothesisClass
from gibbsbound.models.polynomial import Monomials
from gibbsbound.tables import labels, made_up
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.rows import PriorRows, Rows
from gibbsbound.tables.table import Table
from gibbsbound.usercode import snapshots, tapes
from gibbsbound.usercode.compiled import UserFunction
from gibbsbound.usercode.recognising import Supplied, recognised
from gibbsbound.usercode.snapshots import Snapshot

# Scores are brought within these sizes, unless they are 0, so that float32 keeps their signs and
# a function that overflows far down the prior is merely a very bad fit.
LEAST_SCORE, LARGEST_SCORE = 1e-30, 1e15
WITNESSES = 16  # members, under which a file keeps the function's scores


@dataclass(frozen=True, repr=False)
class Parametric(HypothesisClass):
    """A score of your own, for two classes or for regression.

    A saved file keeps the function's name, and never its code: give it to `load` again. The
    function must have been written without looking at the rows. Each study takes it as it is when
    the study is called, with the globals and the functions that it reads.

    Parameters
    ----------
    function : callable
        ``function(w, x)`` of two arrays, which returns a float and which Numba can compile. x is
        a row's columns in their order. A score beyond ±10^15 counts as that.
    size : int
        The number of entries in w.
    standardize : bool
        By default x and a regression's score are in the table's own units. If true, the columns
        are first encoded and scaled, and the score is that of the scaled target.
    prior : Gaussian, Sparse, Horseshoe, Independent, Learned or a Prior of your own
        The prior on w, by default N(0, I).

    Examples
    --------
    >>> import numpy as np, gibbsbound as gb
    >>> curve = gb.Parametric(lambda w, x: w[0] * np.tanh(w[1] * x[0]), 2)
    >>> gb.certify(X, y, curve, effort=0.1, seed=0).bound < 0.25
    True
    """

    function: Callable[..., float]
    size: int
    standardize: bool = field(default=False, kw_only=True)
    intercept: bool = field(default=True, init=False)  # whatever the function adds itself

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.function):
            raise ValueError(f"Parametric needs a function(w, x), not {self.function!r}.")
        arguments.number("size", arguments.count("size", self.size), high=limits.FEATURES)

    def fit(self, rows: PriorRows) -> "FormulaMap":
        """Return the encoded columns, with the compiled function."""
        if rows.classes:
            labels.require_two(rows.classes, "A Parametric model has one score, so it")
        columns = Monomials(len(rows.encoding.centers), 1, False, weighted=False)
        scorer = Function(self._name, int(self.size), snapshot=snapshots.take(self.function))
        return FormulaMap(columns, scorer, scorer.signature(columns.size))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"function": snapshots.by_value(self.function)}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it is immutable

    @property
    def _name(self) -> str:
        return getattr(self.function, "__name__", "function")

    def _arguments(self) -> list[str]:
        return [self._name, str(self.size)]


@dataclass(frozen=True, eq=False)
class Function(UserFunction, Scorer):
    """Scores ``function(w, x)``, of `size` coefficients."""

    size: int

    kind, usage = "formula", "function(w, x) of two arrays, which it leaves as they are"

    @property
    def address(self) -> int:
        """That of the pass over rows which the kernels call."""
        return self.compiled[0].address

    def scores(self, features: Array, coefficients: Array) -> Array:
        check, scores = self.compiled[1], np.empty((len(features), len(coefficients)))
        arrays = [np.array(array, float, order="C") for array in (coefficients, features)]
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
                np.array2string(vector, precision=3, threshold=8)
                for vector in (coefficients[member], features[row])
            ]
            raise ValueError(
                f"The function {self.name} returned NaN for w = {shown[0]} and x = {shown[1]}. It "
                "must return a number for every w that the prior allows: transform w inside it, "
                "or choose a prior such as Independent(scipy.stats.expon())."
            )
        return scores

    def operations(self, features: Array, coefficients: Array) -> int:
        """Return the length of the function's tape, or 0 unless it has one with the same scores."""
        if not (
            tape := self.snapshot and tapes.record(self.snapshot, self.size, features.shape[1])
        ):
            return 0
        scores = np.clip(tapes.replay(tape, coefficients, features), -LARGEST_SCORE, LARGEST_SCORE)
        exact = self.scores(features, coefficients)
        agree = np.isclose(scores, exact, 1e-9, 1e-9 * np.median(np.abs(exact)) + LEAST_SCORE)
        return len(tape) if agree.all() else 0

    def derivative(self, inputs: int) -> Any:
        """Return the C function that differentiates its tape."""
        return _derivative(self.snapshot, self.size, inputs)

    def width(self, coefficients: Array) -> int:
        return len(coefficients)

    def sizes(self, features: Array, coefficients: Array) -> Array:
        # The kernels call the same code in float64, and round only its result.
        return 0.01 * np.abs(self.scores(features, coefficients))

    def names(self, features: Sequence[str]) -> list[str]:
        return [f"w[{place}]" for place in range(self.size)]

    def build(self, snapshot: Snapshot) -> tuple[Any, Any]:
        return _compile(snapshot)

    def made_up_scores(self, features: Array, coefficients: Array) -> Array:
        """Return the scores of made-up rows, with NaN wherever the function is not defined."""
        return self.attempts([(coefficients, row[None]) for row in features], len(coefficients))

    def signature(self, inputs: int) -> Array:
        """Return the scores at some fixed points near 0."""
        rng, scores = np.random.default_rng(0), np.empty(16)
        for place in range(len(scores)):
            point = rng.uniform(-(place % 2), 1 + place // 8, (1, inputs + self.size))
            scores[place] = self.made_up_scores(np.abs(point[:, :inputs]), point[:, inputs:])[0, 0]
        return scores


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
        scores = self.function.made_up_scores(self.rows, members).astype(np.float32)
        return replace(self, members=members, scores=scores)

    def restored(self, supplied: Supplied) -> "FormulaMap":
        """Return this map from a file, with whichever supplied function is its own."""

        def rebuild(given: Any) -> FormulaMap | None:
            function = replace(self.function, snapshot=snapshots.take(given))
            return replace(self, function=function) if self._is_own(function) else None

        fault = (
            f"The file was saved with another function, {self.function.name}, whose scores differ. "
            "Pass that one, unedited, with any globals as they were."
        )
        return recognised(supplied.functions, rebuild, fault) or self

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
            function.made_up_scores(self.rows, self.members), self.scores, 1e-6, slack, True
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


@lru_cache(snapshots.COMPILED_KEPT)
def _derivative(function: Snapshot, size: int, inputs: int) -> Any:
    from gibbsbound.usercode import derivatives

    return derivatives.compiled(tapes.record(function, size, inputs) or [], size, LARGEST_SCORE)
