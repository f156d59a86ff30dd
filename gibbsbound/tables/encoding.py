"""Scaling, imputing and one-hot coding: all fitted on the prior's rows alone."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gibbsbound import arguments, limits
from gibbsbound.arrays import Array, Frozen
from gibbsbound.tables import cells
from gibbsbound.tables.columns import Column
from gibbsbound.tables.conventions import Conventions
from gibbsbound.tables.drift import Profile
from gibbsbound.tables.table import Table, as_known_table

INDICATOR_SCALE = 0.5  # an even split then has unit variance, and a rare category stays small
RARE, UNCOMMON = 0.04, 0.25  # shares of a column's cells that differ from its usual value
FEWEST_UNITS = 2  # a value that only one row or group has may be its name, and is never kept
FEWEST_PEERS, FEW_JUMPS = 20, 8


@dataclass(frozen=True, eq=False)
class Encoding(Frozen):
    """A map from columns to *inputs*: one for a number, and for text one a category plus "other".

    Attributes
    ----------
    names : tuple of str
        The columns. They were given by the user if `named` is true.
    categories : tuple
        For each column, None or its categories. A missing cell is the category "".
    centers, scales : ndarray
        An input is (value − center) / scale.
    imputes : bool
        Whether a missing number is taken as the center, or refused.
    conventions : Conventions
        How the training rows were written, and so how new ones are read.
    profile : Profile or None
        What all the training rows were like. It only warns, and is no part of the prior.
    """

    names: tuple[str, ...]
    named: bool
    categories: tuple[tuple[str, ...] | None, ...]
    centers: Array
    scales: Array
    imputes: bool
    conventions: Conventions = field(default_factory=Conventions)
    profile: Profile | None = None
    floors: bool = True  # false in files of format 1, whose scales are plain standard deviations
    raw_and_unscaled: bool = False
    fewest: int = FEWEST_UNITS  # that must share a category: 1 in files of formats 1 to 3

    @property
    def is_raw(self) -> bool:
        """Whether it makes no inputs, because the features read the columns as they are."""
        return not len(self.centers)

    @property
    def standardizes(self) -> bool:
        """Whether the model was told to standardise."""
        return self.imputes and not self.raw_and_unscaled

    @property
    def input_names(self) -> list[str]:
        """A name for each input."""
        names = []
        for name, levels in zip(self.names, self.categories, strict=True):
            if levels is None:
                names.append(name)
            else:
                names += [f"{name}={level or '(missing)'}" for level in (*levels, "(other)")]
        return names

    def equals(self, other: "Encoding") -> bool:
        """Whether two encodings turn the same cells into the same inputs."""
        return (
            self.categories == other.categories
            and np.allclose(self.scales, other.scales, 1e-12, 0)
            and np.allclose(self.centers, other.centers, 1e-12, 1e-12 * self.scales)
        )

    @property
    def kinds(self) -> dict[str, bool]:
        """Whether each column holds categories."""
        return {
            n: levels is not None for n, levels in zip(self.names, self.categories, strict=True)
        }

    def unpacked(self, name: str, given: Any) -> tuple[Any, ...] | None:
        """Return the X, the y and any groups of an argument that holds some rows."""
        return arguments.rows(name, given)

    def match(self, X: Any, *, warn: bool = True) -> Table:
        """Find this encoding's columns in new data, and `warn` if they are unlike the old."""
        table = as_known_table(X, self.kinds, self.named, self.conventions)
        if not self.imputes:
            _require_numbers(table)
        if warn and self.profile is not None:
            self.profile.check(table, self.categories)
        return table

    def inputs(self, table: Table, rows: Array) -> Array:
        """Return the encoded values of some rows."""
        values = raw_inputs(table, rows, self.categories)
        with np.errstate(over="ignore"):
            values -= self.centers
            values /= self.scales
        values[np.isnan(values)] = 0.0
        return values

    def raw(self, table: Table, rows: Array) -> Any:
        """Return some rows as a DataFrame of numbers and text, or as an array if they came so."""
        if not (self.named or self.conventions.numbered or any(self.kinds.values())):
            return raw_inputs(table, rows, self.categories)
        import pandas as pd

        columns = []
        for column, known in zip(table.columns, self.categories, strict=True):
            if known is None:
                columns.append(column.values[rows].astype(float))
                continue
            spellings, places, codes = _matched(column, rows, known)
            matches = zip(spellings, places, strict=True)
            columns.append(
                np.array([known[p] if p < len(known) else s for s, p in matches], object)[codes]
            )
        return pd.DataFrame(
            dict(zip(self.names if self.named else range(len(columns)), columns, strict=True))
        )


def fit(
    prior_table: Table,
    standardize: bool,
    raw: bool = False,
    floors: bool = True,
    fewest: int = FEWEST_UNITS,
    groups: Array | None = None,
) -> Encoding:
    """Fit an encoding to the prior rows, which may be in `groups`. A `raw` one makes no inputs."""
    names, width = tuple(column.name for column in prior_table.columns), len(prior_table.columns)
    categories = tuple(_shared(column, fewest, groups) for column in prior_table.columns)
    centers, scales = np.zeros(0 if raw else width), np.ones(0 if raw else width)
    if standardize and not raw:
        numeric = np.repeat([levels is None for levels in categories], _widths(categories))
        limits.check_shape(0, len(numeric))
        values = raw_inputs(prior_table, np.arange(len(prior_table)), categories)
        centers, scales = scaling(values, numeric, floors)
    return Encoding(
        names, prior_table.named, categories, centers, scales, standardize or raw,
        prior_table.conventions, None, floors, raw and not standardize, fewest,
    )  # fmt: skip


def _shared(column: Column, fewest: int, groups: Array | None) -> tuple[str, ...] | None:
    """Return the categories that at least so many units have, and any for a missing cell."""
    if column.levels is None:
        return None
    codes, size = column.values.astype(np.int64), len(column.levels)
    codes = codes if groups is None else np.unique(groups * size + codes) % max(size, 1)
    counts = zip(column.levels, np.bincount(codes, minlength=size), strict=True)
    return tuple(level for level, count in counts if count >= fewest or not level)


def check(table: Table, standardize: bool) -> None:
    """Refuse a table that could not be encoded."""
    if not standardize:
        _require_numbers(table)
    for column in table.columns:
        if len(column.levels or ()) > limits.CATEGORIES:
            raise ValueError(
                f"Column {column.name!r} has {len(column.levels or ()):,} categories, over the "
                f"limit of {limits.CATEGORIES:,}. Drop it if it is an ID, or group its "
                "values. For text, use Features with a vectoriser."
            )


def scaling(
    values: Array, numeric: Array | None = None, floors: bool = True
) -> tuple[Array, Array]:
    """Return a centre and a scale for each column. Those that are not `numeric` are indicators."""
    numeric = np.ones(values.shape[1], bool) if numeric is None else numeric
    centers, scales = _moments(values)
    if floors:
        scales[numeric] = _floored(values[:, numeric], scales[numeric])
    # A column that is constant here may vary elsewhere. Its peers are the best guide to how much.
    varied = scales[numeric & (scales > 0)]
    typical = np.quantile(varied, 0.5, method="higher") if len(varied) else 1.0
    scales = np.where(scales > 0, scales, np.maximum(np.abs(centers), typical))
    scales[~numeric] = INDICATOR_SCALE
    return centers, scales


def _floored(values: Array, scales: Array) -> Array:
    """Scale a column that mostly holds one value as an indicator is, by its jumps from that value.

    Its standard deviation would turn each rare jump into a huge input.
    """
    present = ~np.isnan(values)
    usual = np.sort(values, axis=0)[
        np.maximum(present.sum(axis=0) - 1, 0) // 2, np.arange(len(scales))
    ]
    jumps = np.where(present, np.abs(values / 2 - usual / 2), 0.0)
    counts = np.count_nonzero(jumps, axis=0)
    shares = np.where(scales > 0, counts / np.maximum(present.sum(axis=0), 1), 1.0)
    sizes = 2 * INDICATOR_SCALE * (jumps / np.maximum(counts, 1)).sum(axis=0)
    if (rare := shares <= UNCOMMON).sum() < FEWEST_PEERS:
        return np.where(shares <= RARE, np.maximum(scales, sizes), scales)
    # So many such columns are pixels or counts, of one kind, and a few jumps may all be faint.
    scales = np.where(rare, np.maximum(scales, sizes), scales)
    faint = np.median(scales[scales > 0]) * np.minimum(1, FEW_JUMPS / np.maximum(counts, 1))
    return np.where(rare, np.maximum(scales, faint), scales)


def raw_inputs(table: Table, rows: Array, categories: tuple[tuple[str, ...] | None, ...]) -> Array:
    """Return the inputs in the user's units: numbers, NaN where missing, and 0-1 indicators."""
    if table.matrix is not None:
        taken = table.matrix[rows]
        dense = taken if isinstance(taken, np.ndarray) else taken.toarray()
        return dense.astype(float, order="C", copy=False)
    widths = _widths(categories)
    values, start = np.zeros((len(rows), sum(widths))), 0
    for column, known, width in zip(table.columns, categories, widths, strict=True):
        if known is None:
            values[:, start] = column.values[rows]
        else:
            _, places, codes = _matched(column, rows, known)
            values[np.arange(len(rows)), start + places[codes]] = 1.0
        start += width
    return values


def _matched(column: Column, rows: Array, known: tuple[str, ...]) -> tuple[list[str], Array, Array]:
    """Return the rows' distinct categories, their places among the known, and each row's code."""
    levels, codes = column.levels or (), column.values[rows]
    if len(levels) > len(rows):
        present, codes = np.unique(codes, return_inverse=True)
        levels = tuple(levels[code] for code in present)
    return list(levels), cells.match(levels, known), codes


def _widths(categories: tuple[tuple[str, ...] | None, ...]) -> list[int]:
    return [1 if levels is None else len(levels) + 1 for levels in categories]


def _moments(values: Array) -> tuple[Array, Array]:
    """Return means and standard deviations, skipping NaN, safe from overflow and underflow."""
    present = ~np.isnan(values)
    counts, values = np.maximum(present.sum(axis=0), 1), np.where(present, values, 0.0)
    units = np.ldexp(0.5, np.frexp(np.abs(values).max(axis=0))[1])
    values = values / units
    means = values.sum(axis=0) / counts
    deviations = np.sqrt((((values - means) * present) ** 2).sum(axis=0) / counts)
    return means * units, np.where(deviations > 1e-12, deviations, 0.0) * units


def _require_numbers(table: Table) -> None:
    for column in table.columns:
        if column.levels is not None:
            fault = "holds text or categories"
        elif (missing := np.isnan(column.values)).any():
            fault = f"is missing (NaN) in row {missing.argmax()}"
        else:
            continue
        raise ValueError(
            f"Column {column.name!r} {fault}, but standardize=False takes numbers exactly as "
            "given. Use standardize=True, which imputes and encodes, or change the column."
        )
