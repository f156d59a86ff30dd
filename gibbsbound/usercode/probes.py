"""Made-up rows in the form of the user's own X, with the scores that a model gave them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound import inspection
from gibbsbound.arrays import Array
from gibbsbound.tables import made_up
from gibbsbound.tables.rows import Rows
from gibbsbound.tables.table import as_frame, rows_of
from gibbsbound.usercode.batches import TOLERANCE

BATCH = 256  # always the same, since a model's rounding changes with its batch

Scoring = Callable[[Any, int], Array]  # from an X and its length


@dataclass(frozen=True, eq=False)
class Probe:
    """Columns of the user's own types, and the `form` in which they go together."""

    form: str
    titles: tuple[Any, ...]
    dtypes: tuple[Any, ...]  # a name, or the categories of an ordered column
    numbers: Array  # the columns that NumPy holds as numbers, (column, row)
    others: tuple[
        tuple[Any, ...] | None, ...
    ]  # for each column, its cells if it is not among those
    scores: Array

    def agrees(self, scoring: Scoring, most: int | None = None) -> bool:
        """Whether a model gives these scores again, on at `most` so many rows."""
        scores = self.scored(scoring, most)
        return scores is not None and agree(scores, self.scores[:most])

    def scored(self, scoring: Scoring, most: int | None = None) -> Array | None:
        """Return a model's scores, or None if it fails on these rows."""
        size = len(self.numbers.T[:most])
        batches = np.split(np.arange(size), range(BATCH, size, BATCH))

        def score() -> Array:
            X = self._rows()
            return np.concatenate([scoring(rows_of(X, rows), len(rows)) for rows in batches])

        return inspection.attempt(score)

    def _rows(self) -> Any:
        import pandas as pd

        numbers = iter(self.numbers)
        columns = [next(numbers) if others is None else _objects(others) for others in self.others]
        if self.form in ("pandas", "polars"):
            dtypes = [
                d if isinstance(d, str) else pd.CategoricalDtype(d, True) for d in self.dtypes
            ]
            series = [
                pd.Series(column).astype(d) for column, d in zip(columns, dtypes, strict=True)
            ]
            frame = pd.concat(series, axis=1).set_axis(self.titles, axis=1)
            return frame if self.form == "pandas" else _polars(frame)
        array = np.column_stack(columns).astype(self.dtypes[0])
        return FORMS[self.form](array if self.titles else array[:, 0])


def make(rows: Rows, scoring: Scoring) -> Probe | None:
    """Return the first kind of made-up rows that a model will score, if there is any."""
    for probe in _candidates(rows_of(rows.table.source, made_up.source(rows))):
        if (scores := probe.scored(scoring)) is not None:
            return replace(probe, scores=scores)
    return None


def agree(scores: Array, wanted: Array) -> bool:
    """Whether scores are the same but for rounding."""
    slack = TOLERANCE * np.median(np.abs(wanted)) + 1e-9 * np.abs(wanted).max()
    return scores.shape == wanted.shape and np.allclose(scores, wanted, TOLERANCE, slack)


def _candidates(X: Any) -> Iterator[Probe]:
    if (frame := as_frame(X)) is not None:
        columns = [column for _, column in frame.items()]
        real, titles = list(map(_cells, columns)), tuple(frame.columns)
        dtypes = tuple(
            tuple(column.cat.categories)
            if getattr(column.dtype, "ordered", False)
            else str(column.dtype)
            for column in columns
        )
        form = "polars" if hasattr(X, "get_columns") else "pandas"
    else:
        array = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
        titles = tuple(range(array.shape[1])) if array.ndim == 2 else ()
        dtypes = ("str" if array.dtype.kind == "U" else str(array.dtype),)
        array = array if array.dtype.kind in "biuf" else array.astype(object)
        real = list(array.reshape(len(array), -1).T)
        form = next(form for form, sign in SIGNS.items() if hasattr(X, sign))
    for cautious in (False, True):
        rng, size = np.random.default_rng(0), made_up.row_count(len(real))
        invented = [made_up.values(column, size, rng, cautious) for column in real]
        numbers = np.array([column for column in invented if column.dtype.kind in "biuf"], float)
        others = tuple(
            None if column.dtype.kind in "biuf" else _plain(column) for column in invented
        )
        yield Probe(form, titles, dtypes, numbers.reshape(-1, size), others, np.zeros(0))


def _cells(column: Any) -> Array:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufmM":
        return column.to_numpy()
    if column.dtype.kind == "M":  # with a time zone, which its dtype gives back
        return column.dt.tz_localize(None).to_numpy()
    return column.astype(object).where(column.notna(), None).to_numpy()


def _plain(cells: Array) -> tuple[Any, ...]:
    return tuple(map(str, cells) if cells.dtype.kind == "M" else cells)


def _objects(cells: tuple[Any, ...]) -> Array:
    return np.fromiter(cells, object, len(cells))


def _polars(frame: Any) -> Any:
    import polars

    # polars' own conversion would need pyarrow.
    return polars.DataFrame({name: _cells(column).tolist() for name, column in frame.items()})


def _sparse(array: Array) -> Any:
    from scipy.sparse import csr_matrix

    return csr_matrix(array)


def _series(array: Array) -> Any:
    import pandas as pd

    return pd.Series(array)


SIGNS = {"sparse": "toarray", "series": "iloc", "array": "shape", "list": "__len__"}
FORMS: dict[str, Callable[[Array], Any]] = {
    "sparse": _sparse,
    "series": _series,
    "array": np.asarray,
    "list": np.ndarray.tolist,
}
