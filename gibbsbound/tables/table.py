"""A user's X, in any form, as named columns of numbers or of categories."""

from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gibbsbound import limits, notices
from gibbsbound.arrays import Array, digest
from gibbsbound.tables import cells
from gibbsbound.tables.columns import Column, SparseColumn, hashes, interpret
from gibbsbound.tables.conventions import Conventions, Origin


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length. Numeric ones are views of the user's data, never copies."""

    columns: tuple[Column, ...]
    named: bool
    conventions: Conventions = field(default_factory=Conventions)
    # The user's own array or CSR matrix, if these are just its columns: it gives rows faster.
    matrix: Any = None
    caveats: tuple[str, ...] = ()  # from its reading
    source: Any = None  # these columns, as they came

    # Every column as the user typed it, by name.
    typed: Mapping[str, Any] = field(default_factory=dict)
    # Columns that no model reads, but which may show that the rows are not independent.
    unused: tuple[Column, ...] = ()

    def __len__(self) -> int:
        return len(self.columns[0].values) if self.matrix is None else self.matrix.shape[0]

    def take(self, rows: Array) -> "Table":
        """Return a copy of some rows, which keeps no trace of the others' categories."""
        columns = []
        for column in self.columns:
            values, levels = column.values[rows], column.levels
            if levels is not None:
                present, values = np.unique(values, return_inverse=True)
                levels = tuple(levels[code] for code in present)
            columns.append(Column(column.name, values, levels))
        return Table(tuple(columns), self.named, self.conventions)

    def narrowed(self, places: Sequence[int]) -> "Table":
        """Return a table whose other columns are `unused`."""
        if len(places) == len(self.columns):
            return self
        kept = tuple(self.columns[place] for place in places)
        unused = tuple(column for column in self.columns if column not in kept)
        source = None if self.source is None else _columns_of(self.source, places)
        return replace(self, columns=kept, source=source, unused=self.unused + unused)

    def hashes(self, targets: Array) -> Array:
        """Return a 64-bit hash of each row with its target. Equal rows have equal ones."""
        return hashes(self.columns, targets.astype(np.float64).view(np.uint64))

    def fingerprint(self, targets: Array, groups: Array | None = None) -> str:
        """Return a digest of the values, targets and groups, whatever their dtypes and layout."""
        parts = []
        for column in self.columns:
            values = np.add(column.values, 0.0, dtype=np.float64)
            values[np.isnan(values)] = np.nan  # there are many NaNs
            parts.append(digest(values, column.levels))
        return digest(*parts, targets, *([] if groups is None else [groups.astype(np.int64)]))


def as_table(X: Any) -> Table:
    """Return training data with each column of the kind that its values suggest."""
    if isinstance(X, Table):
        return X
    if (table := _sparse(X)) is not None:
        return table
    source = _Source(X)
    raw = {name: source.column(place) for place, name in enumerate(source.names)}
    columns, conventions = interpret(raw, {}, Conventions().declaring(raw), Origin())
    conventions = replace(conventions, numbered=source.numbered)
    return Table(columns, source.named, conventions, source.matrix, source=source.given, typed=raw)


def as_known_table(X: Any, kinds: dict[str, bool], named: bool, known: Conventions) -> Table:
    """Return a model's columns from new data. `kinds` is true for those of categories."""
    if isinstance(X, Table):
        return X
    plain = not any(kinds.values()) and not cells.numeric_codes(known.missing)
    if plain and (table := _sparse(X, list(kinds))) is not None:
        return table
    source = _Source(X)
    places = source.positions(list(kinds), named, known.numbered)
    raw = {name: source.column(place) for name, place in zip(kinds, places, strict=True)}
    moved = list(places) != list(range(len(source.names)))
    return Table(
        interpret(raw, kinds, known, Origin())[0], named, known,
        source=_columns_of(source.given, places) if moved else source.given,
        typed=ChainMap(raw, source),  # type: ignore[arg-type]
    )  # fmt: skip


def rows_of(X: Any, rows: Array) -> Any:
    """Return some rows of a user's X, in its own form."""
    from sklearn.utils import _safe_indexing

    return _safe_indexing(X, rows)


def _columns_of(X: Any, places: Sequence[int]) -> Any:
    return X[:, list(places)] if hasattr(X, "get_columns") else as_frame(X).iloc[:, places]


def as_frame(X: Any) -> Any:
    """Return a table with named columns, from any library, as a pandas DataFrame; else None."""
    if hasattr(X, "iloc"):
        return X if X.ndim == 2 else None
    is_polars, fields = hasattr(X, "get_columns"), getattr(getattr(X, "dtype", 0), "names", None)
    if not (is_polars or fields):
        return X.to_pandas() if hasattr(X, "to_pandas") and hasattr(X, "columns") else None
    import pandas as pd

    if fields:
        return pd.DataFrame(X)
    # polars' own conversion would need pyarrow.
    declared = [c.name for c in X.get_columns() if str(c.dtype).startswith(("Categorical", "Enum"))]
    frame = pd.DataFrame({column.name: column.to_numpy() for column in X.get_columns()})
    return frame.astype(dict.fromkeys(declared, "category"))


def check_paired(X: Any, other: Any, name: str = "y") -> None:
    """Refuse pandas indexes that hold the same keys in another order.

    Aligning them would be a guess: one of the two may have been renumbered after a shuffle.
    """
    if not (hasattr(X, "iloc") and hasattr(other, "iloc")) or X.index.equals(other.index):
        return
    if len(X) == len(other) and X.index.isin(other.index).all():
        raise ValueError(
            f"X and {name} have the same index in another order, so their rows may not be paired. "
            f"Pass {name}.loc[X.index] to pair them by index, or {name}.to_numpy() by position."
        )


def caveats_of(X: Any) -> tuple[str, ...]:
    """Return what was warned of while X was read, if that was done before the study began."""
    return X.caveats if isinstance(X, Table) else ()


def default_names(width: int) -> list[str]:
    """Return the names of columns that came without any."""
    return [f"x{place}" for place in range(1, width + 1)]


class _Source(Mapping[str, Any]):
    """The columns of X, before their kinds are settled."""

    def __init__(self, X: Any) -> None:
        frame = as_frame(X)
        self._data = _matrix(X) if frame is None else frame
        # An Arrow table is known to few models, so they get its pandas form.
        self.given = frame if hasattr(X, "column_names") else X
        rows, width = self._data.shape
        limits.check_shape(rows, width)
        if not width:
            raise ValueError("X has no columns; at least one feature is needed.")
        self._titles = [] if frame is None else list(frame.columns)
        self.numbered = self._titles == list(range(width))
        self.named = bool(self._titles) and not self.numbered
        self.names = [str(title) for title in self._titles] if self.named else default_names(width)
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ValueError(f"More than one column is named {notices.listing(repeated)}; rename.")

    def __getitem__(self, name: str) -> Any:
        if name not in self.names:
            raise KeyError(name)
        return self.column(self.names.index(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def matrix(self) -> Array | None:
        plain = isinstance(self._data, np.ndarray) and self._data.dtype.kind in "biuf"
        return self._data if plain and self._data.dtype.itemsize <= 8 else None

    def column(self, place: int) -> Any:
        data = self._data
        return data[:, place] if isinstance(data, np.ndarray) else data.iloc[:, place]

    def positions(self, names: Sequence[str], named: bool, numbered: bool) -> Sequence[int]:
        """Find a model's columns: by name if both sides have names, and otherwise by order."""
        places = {cells.text(title): place for place, title in enumerate(self._titles)}
        places |= {str(title): place for place, title in enumerate(self._titles)}
        wanted = names if named else [str(place) for place in range(len(names))]
        absent = [name for name in wanted if name not in places]
        if not absent and (named or numbered):
            return [places[name] for name in wanted]
        if self.named and named:
            raise ValueError(
                f"The model needs the column {notices.listing(absent)}, but X has only "
                f"{notices.listing(self.names)}. Add or rename columns."
            )
        if len(self.names) != len(names):
            raise ValueError(
                f"X has {len(self.names)} columns, but the model was fitted to {len(names)}: "
                f"{notices.listing(names)}. Pass those, in that order."
            )
        if self.named and not absent:
            notices.warn(
                f"The columns {notices.listing(self._titles)} are taken in this order, since the "
                "model was fitted without names. Sort them if they have been moved.",
                notices.DataWarning,
            )
        return range(len(names))


def _sparse(X: Any, names: list[str] | None = None) -> Table | None:
    """Return a sparse matrix of finite numbers as a table, without making it dense."""
    if not (hasattr(X, "tocsr") and len(X.shape) == 2 and X.dtype.kind in "biuf" and X.shape[1]):
        return None
    limits.check_shape(*X.shape)
    names, rows = names or default_names(X.shape[1]), X.tocsr()
    if len(names) != X.shape[1] or np.isinf(rows.data).any():
        return None  # the dense route names the fault
    columns = rows.tocsc(copy=True)
    columns.sum_duplicates()
    sparse_columns = tuple(SparseColumn(name, columns, place) for place, name in enumerate(names))
    return Table(sparse_columns, False, matrix=rows, source=rows)


def _matrix(X: Any) -> Array:
    if hasattr(X, "toarray"):
        if len(X.shape) == 2:
            limits.check_shape(*X.shape)
        cure = "Use fewer rows or columns."
        limits.check_memory(3 * 8 * np.prod(X.shape, dtype=float), "This matrix", cure)
        X = X.toarray()
    elif np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float if X.dtype.kind in "biuf" else object), np.nan)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError("The rows of X differ in length; give every row all columns.") from error
    if array.ndim == 1 and array.size and all(isinstance(cell, str) for cell in array[:9]):
        return array[:, None]  # documents
    if array.ndim != 2:
        raise ValueError(
            f"X must have two dimensions, rows and columns, but its shape is {array.shape}. "
            "Reshape a single feature with .reshape(-1, 1), or a single row with .reshape(1, -1)."
        )
    return array
