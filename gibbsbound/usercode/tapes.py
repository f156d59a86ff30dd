"""The arithmetic of a user's score, recorded so that it can be differentiated.

The function is run once in Python on stand-ins for its numbers. They refuse to be compared, so a
tape has no branch, and holds for every row and every w.
"""

import builtins
import math
import types
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.usercode.snapshots import Snapshot

LONGEST_TAPE = 1000  # operations; a longer one would take too long to compile
WHOLE_POWERS = range(1, 17)  # which are multiplied out, since their base may be negative

# Each operation's name in NumPy, and its operands' places. The last one's result is the score.
Tape = list[tuple[Any, ...]]


class Term:
    """A number that the function has computed. NumPy's `exp` calls its `exp`, and so on."""

    def __init__(self, tape: Tape, *operation: Any) -> None:
        if len(tape) == LONGEST_TAPE:
            raise OverflowError
        self.tape, self.place = tape, len(tape)
        tape.append(operation)

    def joined(self, name: str, other: Any, swapped: bool = False) -> Any:
        """Return the result of an operation on this and another number."""
        if isinstance(other, np.ndarray):
            return NotImplemented
        other = other if isinstance(other, Term) else Term(self.tape, "constant", float(other))
        return Term(self.tape, name, *(self.place, other.place)[:: -1 if swapped else 1])

    def __pow__(self: Any, power: Any) -> Any:
        if isinstance(power, Term):
            return np.exp(power * self.log())
        if power in WHOLE_POWERS:
            return math.prod([self] * (int(power) - 1), start=self)
        return 1 / self**-power if -power in WHOLE_POWERS else np.exp(power * self.log())

    def log(self) -> "Term":
        """Return the logarithm."""
        return Term(self.tape, "log", self.place)

    def __bool__(self) -> bool:
        raise TypeError

    def __eq__(self, other: object) -> bool:
        raise TypeError


def _larger(first: Any, second: Any) -> Any:
    if isinstance(first, Term):
        return first.joined("maximum", second)
    return second.joined("maximum", first) if isinstance(second, Term) else max(first, second)


METHODS: dict[str, Callable[..., Any]] = {
    "__add__": lambda a, b: a.joined("add", b), "__radd__": lambda a, b: a + b,
    "__mul__": lambda a, b: a.joined("multiply", b), "__rmul__": lambda a, b: a * b,
    "__sub__": lambda a, b: a.joined("subtract", b),
    "__rsub__": lambda a, b: a.joined("subtract", b, True),
    "__truediv__": lambda a, b: a.joined("divide", b),
    "__rtruediv__": lambda a, b: a.joined("divide", b, True),
    "__rpow__": lambda a, b: np.exp(a * math.log(b)), "__neg__": lambda a: 0 - a,
    "__abs__": lambda a: _larger(a, -a), "exp": lambda a: Term(a.tape, "exp", a.place),
    "sin": lambda a: Term(a.tape, "sin", a.place), "tanh": lambda a: Term(a.tape, "tanh", a.place),
    "cos": lambda a: np.sin(a + math.pi / 2), "tan": lambda a: np.sin(a) / np.cos(a),
    "sqrt": lambda a: Term(a.tape, "sqrt", a.place),
    "log1p": lambda a: np.log(1 + a), "expm1": lambda a: np.exp(a) - 1,
    "log10": lambda a: a.log() / math.log(10), "log2": lambda a: a.log() / math.log(2),
    "cosh": lambda a: (np.exp(a) + np.exp(-a)) / 2, "sinh": lambda a: (np.exp(a) - np.exp(-a)) / 2,
}  # fmt: skip
for _name, _method in METHODS.items():
    setattr(Term, _name, _method)

_maximum = np.frompyfunc(_larger, 2, 1)
# What takes the place of a function of `math`, of NumPy or of Python that needs real numbers.
STAND_INS: dict[str, Any] = {
    **{name: getattr(np, name) for name in (*METHODS, "log", "pow") if name[0] != "_"},
    **{name: partial(getattr(np, name), dtype=object) for name in ("zeros", "ones", "empty")},
    "maximum": _maximum,
    "minimum": lambda a, b: -_maximum(-a, -b),
    "logaddexp": lambda a, b: _maximum(a, b) + np.log1p(np.exp(-abs(a - b))),
    "fabs": abs,
}
BUILT_INS = vars(builtins) | {
    "max": lambda *values: reduce(_larger, values),
    "min": lambda *values: -reduce(_larger, [-value for value in values]),
    "float": lambda value: value,
}


def record(snapshot: Snapshot, size: int, inputs: int) -> Tape | None:
    """Return the tape of ``function(w, x)``, or None if it does what a tape cannot hold."""
    tape: Tape = []
    try:
        w = np.array([Term(tape, "weight", place) for place in range(size)])
        x = np.array([Term(tape, "input", place) for place in range(inputs)])
        score = _for_terms(snapshot.function)(w, x, *snapshot.defaults)
        return (score + 0.0).tape
    except Exception:  # the user's code can refuse a stand-in in any way
        return None


def replay(tape: Tape, coefficients: Array, features: Array) -> Array:
    """Return a tape's scores, (row, member), by NumPy."""
    sources = {"weight": coefficients.T, "input": features.T[..., None]}
    values: list[Any] = []
    with np.errstate(all="ignore"):
        for name, *operands in tape:
            if name == "constant" or name in sources:
                values.append(sources[name][operands[0]] if name in sources else operands[0])
            else:
                values.append(getattr(np, name)(*(values[place] for place in operands)))
    return np.broadcast_to(values[-1], (len(features), len(coefficients)))


def _for_terms(value: Any) -> Any:
    """Return a function, or something that it reads, as it must be to take stand-ins."""
    if value is np or value is math:
        return types.SimpleNamespace(**vars(value) | STAND_INS)
    if not hasattr(value, "py_func"):
        return STAND_INS.get(value.__name__, value) if callable(value) else value
    plain = value.py_func

    def call(*arguments: Any) -> Any:
        names = {name: _for_terms(item) for name, item in plain.__globals__.items()}
        cells = [types.CellType(_for_terms(cell.cell_contents)) for cell in plain.__closure__ or ()]
        names["__builtins__"] = BUILT_INS
        return types.FunctionType(plain.__code__, names, None, plain.__defaults__, tuple(cells))(
            *arguments
        )

    return call
