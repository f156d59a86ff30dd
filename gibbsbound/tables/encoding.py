"""Scaling, imputing and one-hot coding: all fitted on the prior's rows alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbsbound import limits
from gibbsbound.arrays import Array, freeze
from gibbsbound.tables import cells
from gibbsbound.tables.columns import Column
from gibbsbound.tables.conventions import Conventions
from gibbsbound.tables.drift import Profile
from gibbsbound.tables.table import Table, as_known_table

INDICATOR_SCALE = 0.5  # an even split then has unit variance, and a rare category stays small
FORMAT_1 = Conventions(missing=cells.MISSING[:-2])  # its files had none, and knew fewer words


@dataclass(frozen=True, eq=False)
class Encoding:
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
    conventions: Conventions = FORMAT_1
    profile: Profile | None = None

    def __post_init__(self) -> None:
        freeze(self)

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
        with np.errstate(over="ignore"):
            values = (raw_inputs(table, rows, self.categories) - self.centers) / self.scales
        values[np.isnan(values)] = 0.0
        return values


def fit(table: Table, prior_rows: Array, standardize: bool) -> Encoding:
    """Fit an encoding. Of the other rows it reads nothing but the columns' names and kinds."""
    names, width = tuple(column.name for column in table.columns), len(table.columns)
    if not standardize:
        _require_numbers(table)
        centers, scales = np.zeros(width), np.ones(width)
        return Encoding(
            names, table.named, (None,) * width, centers, scales, False, table.conventions
        )

    categories = tuple(_seen(column, prior_rows) for column in table.columns)
    centers, scales = _moments(raw_inputs(table, prior_rows, categories))
    numeric = np.repeat([levels is None for levels in categories], _widths(categories))
    # A column that is constant here may vary elsewhere. Its peers are the best guide to how much.
    varied = scales[numeric & (scales > 0)]
    typical = np.quantile(varied, 0.5, method="higher") if len(varied) else 1.0
    scales = np.where(scales > 0, scales, np.maximum(np.abs(centers), typical))
    scales[~numeric] = INDICATOR_SCALE
    return Encoding(names, table.named, categories, centers, scales, True, table.conventions)


def raw_inputs(table: Table, rows: Array, categories: tuple[tuple[str, ...] | None, ...]) -> Array:
    """Return the inputs in the user's units: numbers, NaN where missing, and 0-1 indicators."""
    widths = _widths(categories)
    values, start = np.zeros((len(rows), sum(widths))), 0
    for column, known, width in zip(table.columns, categories, widths, strict=True):
        if known is None:
            values[:, start] = column.values[rows]
        else:
            place = cells.match(column.levels or (), known)
            values[np.arange(len(rows)), start + place[column.values[rows]]] = 1.0
        start += width
    return values


def _widths(categories: tuple[tuple[str, ...] | None, ...]) -> list[int]:
    return [1 if levels is None else len(levels) + 1 for levels in categories]


def _seen(column: Column, rows: Array) -> tuple[str, ...] | None:
    if column.levels is None:
        return None
    if len(column.levels) > limits.CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} has {len(column.levels):,} categories, over the limit of "
            f"{limits.CATEGORIES:,}. Drop it if it is an ID, or group its values."
        )
    return tuple(column.levels[code] for code in np.unique(column.values[rows]))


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
