"""Threshold rules and conjunctions of them, under a prefix-free code."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, combinations, combinations_with_replacement, product
from operator import and_
from typing import Any

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array, blocks
from gibbsbound.models.countable import CountableClass, Entry
from gibbsbound.tables import cells, labels
from gibbsbound.tables.encoding import Encoding, raw_inputs
from gibbsbound.tables.table import Table


@dataclass(frozen=True)
class Condition:
    """One input compared with a threshold."""

    index: int
    threshold: float
    above: bool
    text: str
    code: str

    def holds(self, values: Array) -> Array:
        """Return where the condition is true, given all the inputs in their original units."""
        return (values[:, self.index] > self.threshold) == self.above


@dataclass(frozen=True, eq=False)
class Conjunction:
    """If all the conditions hold, one class; otherwise the other."""

    encoding: Encoding
    conditions: tuple[Condition, ...]
    then_positive: bool

    @property
    def code(self) -> str:
        """The class, the number of conditions in unary, and the conditions."""
        terms = "".join(condition.code for condition in self.conditions)
        return f"{self.then_positive:d}{'1' * len(self.conditions)}0{terms}"

    def positive(self, X: Any, classes: labels.Classes) -> Array:
        """Return whether each row is given the second class."""
        table = self.encoding.match(X)
        holds = np.ones(len(table), bool)
        for block in blocks(len(table), len(self.encoding.centers)):
            values = _imputed(self.encoding, table, np.arange(block.start, block.stop))
            for condition in self.conditions:
                holds[block] &= condition.holds(values)
        return holds == self.then_positive

    def describe(self, classes: labels.Classes) -> str:
        """Return the rule in words."""
        then, otherwise = classes[::-1] if self.then_positive else classes
        if not self.conditions:
            return f"always {then!r}"
        test = " and ".join(condition.text for condition in self.conditions)
        return f"if {test} then {then!r} else {otherwise!r}"

    def notes(self) -> list[str]:
        """Return the value that stands in for a gap in each numeric column of the rule."""
        names, centers = self.encoding.input_names, self.encoding.centers
        used = dict.fromkeys(condition.index for condition in self.conditions)
        return [
            f"A missing {names[index]} stands at {cells.text(centers[index])}."
            for index in used
            if self.encoding.kinds.get(names[index]) is False
        ]


@dataclass(frozen=True, kw_only=True)
class Rules(CountableClass):
    """Rules such as "if a > 3 and b is 'x' then one class, else the other".

    A condition's code is its column, its direction, and then either its category, or a depth in
    unary and a place at that depth: the median first, then the quartiles, and so on. Categories
    and quantiles come from the prior rows, and a missing number stands at their mean.

    Parameters
    ----------
    terms : int
        The most conditions in a rule. 1 gives plain threshold rules.
    depth : int
        Each numeric column has up to 2^depth − 1 thresholds.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.srm(X, y, gb.Rules(terms=1, depth=2), seed=0).chosen.startswith("if x1")
    True
    """

    terms: int = 2
    depth: int = 4

    budget = 3_000_000

    def __post_init__(self) -> None:
        arguments.number("terms", arguments.count("terms", self.terms), high=8)
        arguments.number("depth", arguments.count("depth", self.depth), high=10)

    @property
    def finite(self) -> bool:
        """True: there are only so many rules."""
        return True

    def entries(
        self, encoding: Encoding, table: Table, signs: Array, prior_rows: Array, rows: Array
    ) -> Iterator[Entry]:
        """Yield the rules with their errors on `rows`, shortest first."""
        # Sets of rows are the bits of Python integers, so a rule costs a few word operations.
        values, positive = _imputed(encoding, table, rows), _as_bits(signs[rows] > 0)
        groups = defaultdict(list)
        for condition in self._conditions(encoding, _imputed(encoding, table, prior_rows)):
            groups[len(condition.code)].append((condition, _as_bits(condition.holds(values))))
        shapes = chain.from_iterable(
            combinations_with_replacement(sorted(groups), terms) for terms in range(self.terms + 1)
        )
        everything = (1 << len(rows)) - 1
        for bits, shape in sorted((2 + len(shape) + sum(shape), shape) for shape in shapes):
            for picked in _choices([(groups[length], n) for length, n in Counter(shape).items()]):
                conditions, sets = zip(*picked, strict=True) if picked else ((), ())
                errors = (reduce(and_, sets, everything) ^ positive).bit_count()
                yield bits, errors, partial(Conjunction, encoding, conditions, True)
                # With one condition, the other class is the opposite condition over again.
                if len(conditions) != 1:
                    yield (
                        bits,
                        len(rows) - errors,
                        partial(Conjunction, encoding, conditions, False),
                    )

    def _conditions(self, encoding: Encoding, prior_values: Array) -> Iterator[Condition]:
        index = 0
        for column, (name, levels) in enumerate(
            zip(encoding.names, encoding.categories, strict=True)
        ):
            start = _binary(column, len(encoding.names))
            if levels is None:
                for threshold, code in self._thresholds(prior_values[:, index]).items():
                    for above, sign in ((False, "<="), (True, ">")):
                        text = f"{name} {sign} {cells.text(threshold)}"
                        yield Condition(index, threshold, above, text, f"{start}{above:d}{code}")
            for (place, level), above in product(enumerate(levels or ()), (False, True)):
                text = f"{name} is {'' if above else 'not '}{repr(level) if level else 'missing'}"
                code = f"{start}{above:d}{_binary(place, len(levels or ()))}"
                yield Condition(index + place, 0.5, above, text, code)
            index += 1 if levels is None else len(levels) + 1

    def _thresholds(self, values: Array) -> dict[float, str]:
        """Return the distinct quantiles, each with its shortest code."""
        codes: dict[float, str] = {}
        for depth in range(self.depth):
            shares = (np.arange(2**depth) + 0.5) / 2**depth
            for place, threshold in enumerate(np.quantile(values, shares, method="lower")):
                codes.setdefault(float(threshold), "1" * depth + "0" + _binary(place, 2**depth))
        return codes


def _choices(groups: list[tuple[list, int]]) -> Iterator[tuple]:
    """Yield every way to take so many from each group. `product` would list them all first."""
    if not groups:
        yield ()
        return
    for first in combinations(*groups[0]):
        for rest in _choices(groups[1:]):
            yield first + rest


def _imputed(encoding: Encoding, table: Table, rows: Array) -> Array:
    values = raw_inputs(table, rows, encoding.categories)
    return np.where(np.isnan(values), encoding.centers, values)


def _binary(number: int, options: int) -> str:
    width = (options - 1).bit_length()
    return format(number, f"0{width}b") if width else ""


def _as_bits(flags: Array) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
