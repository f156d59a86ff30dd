"""A user's X, in any form, as named columns of numbers or of categories."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbsbound import limits, notices
from gibbsbound.arrays import Array, digest
from gibbsbound.tables import cells


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers with NaN for the missing ones or, if there are `levels`, indices into them."""

    name: str
    values: Array
    levels: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. Numeric ones are views of the user's data, never copies."""

    columns: tuple[Column, ...]
    named: bool

    def __len__(self) -> int:
        return len(self.columns[0].values)

    def fingerprint(self, signs: Array) -> str:
        """Return a digest of the values and labels, whatever their dtypes and layout."""
        parts = []
        for column in self.columns:
            values = column.values.astype(np.float64) + 0.0
            values[np.isnan(values)] = np.nan  # there are many NaNs
            parts.append(digest(values, column.levels))
        return digest(*parts, signs.astype(np.int8))


class Source:
    """The columns of X, before their kinds are settled."""

    def __init__(self, X: Any) -> None:
        self._data = X if hasattr(X, "iloc") and X.ndim == 2 else _matrix(X)
        self.rows, width = self._data.shape
        limits.check_shape(self.rows, width)
        if not width:
            raise ValueError("X has no columns; at least one feature is needed.")
        titles = list(getattr(self._data, "columns", range(width)))
        self.named = titles != list(range(width))
        self.names = [str(title) for title in titles] if self.named else default_names(width)
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ValueError(f"More than one column is named {notices.listing(repeated)}; rename.")

    def table(self) -> Table:
        """Return all the columns, each of the kind that its values suggest."""
        return Table(tuple(self.column(index) for index in range(len(self.names))), self.named)

    def column(self, index: int, *, categorical: bool | None = None) -> Column:
        """Return one column, as categories, as numbers, or (None) as its values suggest."""
        name, data = self.names[index], self._data
        values: Any = data[:, index] if isinstance(data, np.ndarray) else data.iloc[:, index]
        if values.dtype.kind == "c":
            raise ValueError(f"Column {name!r} is complex. Pass its real and imaginary parts.")
        declared = values.dtype.name == "category"
        if values.dtype.kind in "biuf" and not categorical:
            if not isinstance(values.dtype, np.dtype):
                values = values.to_numpy(dtype=float, na_value=np.nan)
            return _numeric(name, np.asarray(values))
        try:
            codes, spellings = cells.distinct(values)
        except TypeError as error:
            raise ValueError(
                f"Column {name!r} holds cells that are neither text nor numbers ({error})."
            ) from error
        if categorical is False or not (categorical or declared):
            cure = "use .astype('category')"
            required = categorical is False
            parsed = cells.numbers(name, codes, spellings, "row {}".format, cure, required=required)
            if parsed is not None:
                return _numeric(name, parsed)
        levels = sorted({spellings[code] for code in np.unique(codes)})
        if categorical is None and len(levels) > limits.CATEGORIES:
            raise ValueError(
                f"Column {name!r} has {len(levels):,} categories, over the limit of "
                f"{limits.CATEGORIES:,}. Drop it if it is an ID, or group its values."
            )
        places = {level: place for place, level in enumerate(levels)}
        recoded = np.array([places.get(cell, 0) for cell in spellings], np.int32)[codes]
        return Column(name, recoded, tuple(levels))

    def positions(self, names: Sequence[str], named: bool) -> Iterator[int]:
        """Find a model's columns: by name if both sides have names, and otherwise by order."""
        places = {name: place for place, name in enumerate(self.names)}
        if self.named and named:
            if absent := [name for name in names if name not in places]:
                raise ValueError(
                    f"The model needs the column {notices.listing(absent)}, but X has only "
                    f"{notices.listing(self.names)}. Add or rename columns."
                )
            return (places[name] for name in names)
        if len(self.names) != len(names):
            raise ValueError(
                f"X has {len(self.names)} columns, but the model was fitted to {len(names)}: "
                f"{notices.listing(names)}. Pass those, in that order."
            )
        return iter(range(len(names)))


def default_names(width: int) -> list[str]:
    """Return the names of columns that came without any."""
    return [f"x{place}" for place in range(1, width + 1)]


def _matrix(X: Any) -> Any:
    if hasattr(X, "toarray"):
        if len(X.shape) == 2:
            limits.check_shape(*X.shape)
        cure = "Sparse input is made dense, so use fewer rows or columns."
        limits.check_memory(3 * 8 * np.prod(X.shape, dtype=float), "This matrix", cure)
        X = X.toarray()
    elif hasattr(X, "to_pandas") and hasattr(X, "columns"):
        return X.to_pandas()
    elif np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float if X.dtype.kind in "biuf" else object), np.nan)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError("The rows of X differ in length; give every row all columns.") from error
    if array.ndim != 2:
        raise ValueError(
            f"X must have two dimensions, rows and columns, but its shape is {array.shape}. "
            "Reshape a single feature with .reshape(-1, 1), or a single row with .reshape(1, -1)."
        )
    return array


def _numeric(name: str, values: Array) -> Column:
    if values.dtype.itemsize > 8:
        with np.errstate(over="ignore"):
            values = values.astype(np.float64)
    if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
        raise ValueError(
            f"Column {name!r} is infinite in row {infinite.argmax()}. Correct the value, or "
            "mark it as missing."
        )
    return Column(name, values)
