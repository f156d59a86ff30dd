"""Countable classes, and those among them that a user lists or generates."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, repeat
from typing import Any, Protocol

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array
from gibbsbound.models.mixtures import KRAFT_SLACK
from gibbsbound.tables import cells, labels
from gibbsbound.tables.table import rows_of
from gibbsbound.usercode.recognising import changed

WATCHED_ROWS = 256


class Hypothesis(Protocol):
    """A deterministic classifier that can say what it is."""

    def positive(self, X: Any, classes: labels.Classes) -> Array:
        """Return whether each row is given the second class."""

    def describe(self, classes: labels.Classes) -> str:
        """Return the classifier in words."""

    def notes(self) -> list[str]:
        """Return what else a reader needs in order to apply it."""


# Its code length in bits, its errors, and a way to build it, since most are never wanted.
Entry = tuple[float, int, Callable[[], Hypothesis]]


class CountableClass(ABC):
    """Hypotheses with code lengths that satisfy Kraft's inequality."""

    budget: int  # how many hypotheses a search tries by default

    @property
    @abstractmethod
    def finite(self) -> bool:
        """Whether the class is known to end."""


@dataclass(frozen=True)
class Function:
    """A user's hypothesis. A saved file keeps its name, and never its code."""

    name: str
    function: Callable[[Any], Any] | None = None
    # Some rows, and what it gave them when it was counted.
    watched: tuple[Any, Array] | None = field(default=None, compare=False)

    def positive(self, X: Any, classes: labels.Classes) -> Array:
        """Return whether each row is given the second class."""
        if self.watched and not np.array_equal(
            self._positive(self.watched[0], classes), self.watched[1]
        ):
            raise changed(f"The hypothesis {self.name!r}")
        return self._positive(X, classes)

    def watching(self, X: Any, classes: labels.Classes) -> "Function":
        """Return a copy that refuses to predict once it does otherwise on some rows."""
        return replace(self, watched=(X, self._positive(X, classes)))

    def _positive(self, X: Any, classes: labels.Classes) -> Array:
        if self.function is None:
            raise ValueError(f"Files hold no code, so call your own function {self.name!r}.")
        X = np.asarray(X) if isinstance(X, list | tuple) else X
        output = np.asarray(self.function(X))
        if output.shape != X.shape[:1]:
            raise ValueError(
                f"The hypothesis {self.name!r} returned shape {output.shape} for {X.shape[0]} "
                "rows. It must take all of X and return one prediction for each row."
            )
        if output.dtype == bool:
            return output
        # ±1 may stand for the classes, unless that contradicts the labels themselves.
        first, second = map(cells.key, classes)
        if output.dtype.kind in "if" and first != cells.key(1) and second != cells.key(-1):
            signed = np.abs(output) == 1
            if signed.all():
                return output > 0
        return labels.targets(output, len(output), classes) > 0

    def describe(self, classes: labels.Classes) -> str:
        """Return the function's name."""
        return self.name

    def notes(self) -> list[str]:
        """Return nothing: the function is its own description."""
        return []


class Countable(CountableClass):
    """A user's finite or countable class. It must be fixed without looking at the rows.

    Parameters
    ----------
    hypotheses : iterable of callable, or mapping from names to callables
        Each takes all of X and returns a prediction for each row, from that row alone: a label,
        or a boolean that is true for the second class in sorted order. An iterator may be
        endless, and must come in order of falling weight.
    weights, code_lengths : iterable of float, optional
        Prior weights, or lengths in bits, whose 2^−length are the weights. Their sum is checked
        against 1 (Kraft's inequality) as they are consumed. The default is equal weights for
        a list, and 1/2, 1/4, ... for an iterator.
    names : iterable of str, optional
        What to call the hypotheses.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> signs = gb.Countable({"first": lambda X: X[:, 0] > 0, "second": lambda X: X[:, 1] > 0})
    >>> gb.srm(X, y, signs).chosen
    'first'
    """

    budget = 100_000

    def __init__(
        self,
        hypotheses: Iterable[Any],
        *,
        weights: Iterable[float] | None = None,
        code_lengths: Iterable[float] | None = None,
        names: Iterable[str] | None = None,
    ) -> None:
        if weights is not None and code_lengths is not None:
            raise ValueError("Give weights or code_lengths, not both.")
        if isinstance(hypotheses, dict):
            names, hypotheses = names or list(hypotheses), list(hypotheses.values())
        self._size = len(hypotheses) if isinstance(hypotheses, Sized) else None
        if self._size == 0:
            raise ValueError("A class needs at least one hypothesis.")
        for given in (weights, code_lengths, names):
            if self._size and isinstance(given, Sized) and len(given) != self._size:
                raise ValueError(f"{self._size} hypotheses need as many values, not {len(given)}.")
        if weights is not None:
            code_lengths = (-math.log2(arguments.positive("Each weight", p)) for p in weights)
        elif code_lengths is None:
            code_lengths = repeat(math.log2(self._size)) if self._size else count(1)
        self._source = iter(hypotheses), iter(code_lengths), iter(() if names is None else names)
        # An iterator can be read once, so what it gave is kept for the next search.
        self._members: list[tuple[float, Function]] = []
        self._mass, self._fault, self._lock = 0.0, "", threading.Lock()
        if self._size:
            while self._consume():
                pass
            self._members.sort(key=lambda member: member[0])

    def __repr__(self) -> str:
        return f"Countable({self._size or 'an iterator of'} hypotheses)"

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Countable) and self.finite and other.finite:
            return self._members == other._members
        return self is other

    def __hash__(self) -> int:
        return hash(self._size)

    @property
    def finite(self) -> bool:
        """Whether the hypotheses came as a collection, and not as an iterator."""
        return self._size is not None

    def entries(self, X: Any, signs: Array, classes: labels.Classes) -> Iterator[Entry]:
        """Yield the hypotheses with their errors, shortest first."""
        some = rows_of(X, np.arange(0, len(signs), -(-len(signs) // WATCHED_ROWS)))
        for index in count():
            with self._lock:
                if (self._fault or index == len(self._members)) and not self._consume():
                    return
            bits, function = self._members[index]
            errors = np.count_nonzero(function.positive(X, classes) != (signs > 0))
            yield bits, int(errors), partial(function.watching, some, classes)

    def _consume(self) -> bool:
        """Take one more hypothesis. A class that has once broken a rule stays broken."""
        if self._fault:
            raise ValueError(self._fault)
        hypotheses, lengths, names = self._source
        if (function := next(hypotheses, self)) is self:
            return False
        number = len(self._members) + 1
        try:
            if not callable(function):
                raise ValueError(f"Hypothesis {number} is {function!r}; give a function of X.")
            if (length := next(lengths, None)) is None:
                raise ValueError(f"Hypothesis {number} has no weight or code length; add one.")
            bits = arguments.number("Each code length", length, -1000)
            self._mass += 2.0**-bits
            if self._mass > 1 + KRAFT_SLACK + number * 1e-16:
                raise ValueError(
                    f"The first {number} weights sum to {self._mass:.6g}, more than 1, which "
                    "breaks Kraft's inequality. Scale the weights down, or lengthen the codes."
                )
            if not self._size and self._members and bits < self._members[-1][0] - 1e-9:
                raise ValueError(
                    f"Hypothesis {number} has a shorter code than the one before. An iterator "
                    "must give them shortest first; a list may be in any order."
                )
        except ValueError as error:
            self._fault = str(error)
            raise
        given_name = getattr(function, "__name__", str(function))
        name = next(names, f"hypothesis {number}" if given_name == "<lambda>" else given_name)
        self._members.append((max(bits, 0.0), Function(str(name), function)))
        return True
