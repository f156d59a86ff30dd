"""Compiled passes over the rows for a tape: its scores, and their gradient by reverse mode.

Both are straight lines of arithmetic, so their loops vectorise, which the user's own cannot.
"""

from typing import Any

import numpy as np
from numba import carray, cfunc, types

from gibbsbound.elementary import exponential, logarithm, sine, widen
from gibbsbound.usercode.tapes import Tape

# Each operation's value `v` from its operands `a` and `b`, and then its slope in each of those.
RULES = {
    "add": ("{a} + {b}", "1.0", "1.0"),
    "subtract": ("{a} - {b}", "1.0", "-1.0"),
    "multiply": ("{a} * {b}", "{b}", "{a}"),
    "divide": ("{a} / {b}", "1 / {b}", "-{v} / {b}"),
    "maximum": ("{a} if {a} > {b} else {b} if {a} <= {b} else nan", "{a} > {b}", "{a} <= {b}"),
    "exp": ("exponential({a}) if {a} < 300 else nan", "{v}"),
    "log": ("logarithm({a}) if 1e-300 < {a} < 1e300 else nan", "1 / {a}"),
    "sqrt": ("sqrt({a})", "0.5 / max({v}, 1e-300)"),
    "sin": ("sine({a}) if abs({a}) < 1e6 else nan", "sine({a} + 1.5707963267948966)"),
    "tanh": ("1 - 2 / (1 + exponential(2 * {a})) + 0 * {a}", "1 - {v} * {v}"),
}
TEMPLATE = """
def one_pass(w, x, out, gradient, inputs, rows, backwards):
    widen()
    x = carray(x, (inputs, rows))
    {weights}
    if not backwards:
        for row in range(rows):
            {forward}
            out[row] = v{last} if abs(v{last}) < {largest} else nan
        return 0.0
    {sums} = 0.0
    for row in range(rows):
        {forward}
        p{last} = float(out[row])
        {backward}
    {results}
    return 0.0
"""


def compiled(tape: Tape, size: int, largest: float) -> Any:
    """Return a C function that fills `out` with the scores or, from slopes there, `gradient`.

    Its `x` is (input, row). A score is NaN if it passes `largest`, or if any step is out of range.
    """
    forward, pulls = [], {len(tape) - 1: [f"p{len(tape) - 1}"]}
    for place, (name, *operands) in enumerate(tape):
        if name in RULES:
            forward.append(f"v{place} = {_filled(RULES[name][0], place, operands)}")
        elif name != "weight":
            source = f"x[{operands[0]}, row]" if name == "input" else repr(operands[0])
            forward.append(f"v{place} = {source}")

    backward = []
    for place, (name, *operands) in reversed(list(enumerate(tape))):
        if place in pulls and name == "weight":
            backward.append(f"g{operands[0]} += {' + '.join(pulls[place])}")
        elif place in pulls and name in RULES:
            backward.append(f"q{place} = {' + '.join(pulls[place])}")
            for operand, rule in zip(operands, RULES[name][1:], strict=True):
                pulls.setdefault(operand, []).append(
                    f"q{place} * ({_filled(rule, place, operands)})"
                )

    weights = range(size)  # which are the tape's first operations
    source = TEMPLATE.format(
        weights="; ".join(f"v{n} = w[{n}]" for n in weights), forward="; ".join(forward),
        sums=" = ".join(f"g{n}" for n in weights), backward="; ".join(backward),
        last=len(tape) - 1, largest=largest,
        results="; ".join(f"gradient[{n}] = g{n}" for n in weights),
    )  # fmt: skip
    names: dict[str, Any] = {"widen": widen, "inf": np.inf, "nan": np.nan}
    names |= {f.__name__: f for f in (carray, exponential, logarithm, sine, np.sqrt)}
    exec(source, names)  # it holds numbers and our own rules, and no text of the user's
    doubles, singles = types.CPointer(types.float64), types.CPointer(types.float32)
    layout = types.float64(doubles, doubles, singles, doubles, *[types.intp] * 3)
    return cfunc(layout, fastmath={"contract", "reassoc"}, error_model="numpy")(names["one_pass"])


def _filled(rule: str, place: int, operands: list[Any]) -> str:
    return rule.format(v=f"v{place}", a=f"v{operands[0]}", b=f"v{operands[-1]}")
