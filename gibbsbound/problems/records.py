"""A problem's data, which only its own loss reads."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gibbsbound import limits, notices
from gibbsbound.arrays import Array, digest

EXAMINED_COLUMNS = 64


@dataclass(frozen=True, eq=False)
class Records:
    """An array, a tuple of arrays or None. It stands where a `Table` would, and has no columns."""

    data: Any
    terms: int | None = None  # that the loss returns, if not one for each row

    columns = ()

    @classmethod
    def of(cls, data: Any) -> "Records":
        """Check some data."""
        parts = data if isinstance(data, tuple) else () if data is None else (data,)
        try:
            parts = tuple(np.array(part) if isinstance(part, list) else part for part in parts)
            lengths = {part.shape[0] for part in parts}
        except (AttributeError, IndexError, ValueError):
            raise ValueError(
                "data must be an array or a tuple of arrays, each with the rows on its first "
                "axis. Let the loss read any other constant from outside itself."
            ) from None
        if data is not None and (len(lengths) != 1 or 0 in lengths):
            raise ValueError(
                f"The arrays in data have {notices.listing(sorted(lengths)) or 'no'} rows, but "
                "each must have the same number, and at least one. Let the loss read any other "
                "array from outside itself."
            )
        limits.check_shape(max(lengths, default=0), 0)
        return cls(parts if isinstance(data, tuple) else parts[0] if parts else None)

    def __len__(self) -> int:
        return self.terms or (self.parts[0].shape[0] if self.parts else 0)

    @property
    def given(self) -> tuple[Any, ...]:
        """What the loss is given after w."""
        return () if self.data is None else (self.data,)

    @property
    def parts(self) -> tuple[Any, ...]:
        """The arrays."""
        return self.data if isinstance(self.data, tuple) else self.given

    def copy(self) -> "Records":
        """Return records that no later edit of the user's arrays will change."""
        return Records(copy.deepcopy(self.data), self.terms)

    def take(self, rows: Array) -> "Records":
        """Return some of the rows."""
        parts = tuple(getattr(part, "iloc", part)[np.array(rows)] for part in self.parts)
        return Records(parts if isinstance(self.data, tuple) else parts[0])

    def fingerprint(self, *others: Any) -> str:
        """Return a digest of the data and of some other arrays."""
        return digest(self._digest, *others)

    def numbers(self) -> Array:
        """Return the last few numeric columns, to look for rows that are not independent."""
        dense = (part for part in self.parts if not hasattr(part, "tocsr"))
        arrays = [np.asarray(part).reshape(len(self), -1) for part in dense]
        numeric = [part[:, -EXAMINED_COLUMNS:] for part in arrays if part.dtype.kind in "biuf"]
        return np.hstack([np.zeros((len(self), 0)), *numeric])[:, -EXAMINED_COLUMNS:]

    @cached_property
    def _digest(self) -> str:
        arrays = (np.asarray(values) for part in self.parts for values in _values(part))
        return digest(*(array.tolist() if array.dtype.hasobject else array for array in arrays))


def _values(part: Any) -> tuple[Any, ...]:
    if not hasattr(part, "tocsr"):
        return (part,)
    sparse = part.tocsr().sorted_indices()
    return sparse.data, sparse.indices, sparse.indptr


@dataclass(frozen=True)
class AsGiven:
    """Stands where an `Encoding` would: new rows go to the loss as they are."""

    arrays: int | None  # in the tuple, or None for one array alone
    refusal: str = ""  # why the loss has no value for a row on its own, if it has none

    names = input_names = ()

    def match(self, X: Any, *, warn: bool = True) -> Records:
        """Read data in the form of the problem's own, or take those of another `Problem`."""
        if self.refusal:
            raise notices.Meaningless(f"Rows cannot be scored one by one: {self.refusal}.")
        data = X.data if hasattr(X, "within") else X
        if data is None or self.arrays != (len(data) if isinstance(data, tuple) else None):
            form = "one array" if self.arrays is None else f"one tuple of {self.arrays} arrays"
            raise ValueError(f"Pass the rows as the problem's data were given: as {form}.")
        return Records.of(data)

    def unpacked(self, name: str, given: Any) -> tuple[Any, ...] | None:
        """Return the X and the y of an argument that holds some rows."""
        return None if given is None else (given, None)
