"""From a user's y to targets: signs for two classes, places among more, or numbers.

Classes are in sorted order, and of two the first is −1.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gibbsbound import limits, notices
from gibbsbound.arrays import Array
from gibbsbound.tables.cells import key

Classes = tuple[Any, ...]
PLAIN = (bool, int, float, str, bytes)
REGRESSION = "To predict a number, pass loss=Squared() or Absolute() (--loss squared)."


def fit(y: Any, rows: int) -> tuple[Classes, Array]:
    """Return the classes of `y`, each in its commonest spelling, and the targets."""
    codes, values = _distinct(y, rows)
    if len(values) > 2 and any(isinstance(value, float) and value % 1 for value in values):
        raise ValueError(
            f"The labels are continuous, with {len(values):,} values such as "
            f"{notices.listing(values, 3)}, but this loss is for classes. {REGRESSION} If they "
            "are classes, make them text."
        )
    counts = np.bincount(codes, minlength=len(values))
    groups: dict[tuple, list[Any]] = {}
    for index in np.argsort(-counts, kind="stable"):
        groups.setdefault(key(values[index]), []).append(values[index])
    classes = tuple(groups[name][0] for name in sorted(groups))
    if len(classes) < 2:
        found = f"only one class, {classes[0]!r}" if classes else "no rows"
        raise ValueError(f"The labels have {found}; rows of two classes or more are needed.")
    if len(classes) > limits.CLASSES:
        raise ValueError(
            f"The labels have too many values: {len(classes):,}, such as "
            f"{notices.listing(classes, 3)}, where the limit is {limits.CLASSES} classes. See that "
            f"this is the right column, or merge rare classes. {REGRESSION}"
        )
    for spellings in groups.values():
        if len(spellings) > 1:
            notices.warn(
                f"The labels {notices.listing(spellings)} are taken as one class.",
                notices.DataWarning,
            )
    return classes, _targets(values, classes)[codes]


def require_two(classes: Classes, subject: str) -> None:
    """Refuse more than two classes."""
    if len(classes) > 2:
        raise ValueError(
            f"{subject} takes two classes, but the labels have {len(classes)} classes, "
            f"{notices.listing(classes)}. Take one against the rest, as in y == {classes[0]!r}."
        )


def targets(y: Any, rows: int, classes: Classes) -> Array:
    """Return the targets of labels, which must be among the known classes."""
    codes, values = _distinct(y, rows)
    return _targets(values, classes)[codes]


def numbers(y: Any, rows: int) -> Array:
    """Return the targets of a regression."""
    array = _column(y, rows)
    try:
        if array.dtype.kind in "cmM":
            raise TypeError(f"its dtype is {array.dtype}")
        array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regression loss needs numbers in y, but {error}. For classes, leave out loss=."
        ) from error
    _refuse_gaps(~(np.abs(array) < 1e100))
    return array


def places(targets: Array, classes: int) -> Array:
    """Return each target's place among the classes."""
    return (targets > 0).astype(np.int8) if classes == 2 else targets


def at(places: Array, classes: Classes) -> Array:
    """Return the classes at some places, in an array of their own type."""
    alike = len(set(map(type, classes))) == 1
    plain = alike and (isinstance(classes[0], np.generic) or type(classes[0]) in PLAIN)
    array = np.array(classes) if plain else np.fromiter(classes, object, len(classes))
    return array[places.astype(np.intp)]


def place_of(label: object, classes: Classes, subject: str) -> int:
    """Return the place of a label that the user named."""
    keys = list(map(key, classes))
    if key(label) not in keys:
        raise ValueError(
            f"{subject} names {label!r}, but the classes are {notices.listing(classes)}."
        )
    return keys.index(key(label))


def group_numbers(groups: Any, rows: int) -> Array:
    """Return a number for each row's group, counting groups in order of appearance."""
    codes, values = _distinct(groups, rows, "groups")
    if not all(type(value) is int for value in values):
        # Taking 7 and "7", or P7 and p7, for two groups would overstate the evidence.
        keys: dict[object, int] = {}
        codes = np.array([keys.setdefault(key(value), len(keys)) for value in values])[codes]
    firsts = np.unique(codes, return_index=True)[1]
    return np.argsort(np.argsort(firsts))[codes]


def _targets(values: Sequence[Any], classes: Classes) -> Array:
    known = dict(
        zip(map(key, classes), (-1, 1) if len(classes) == 2 else range(len(classes)), strict=True)
    )
    if unknown := [value for value in values if key(value) not in known]:
        raise ValueError(
            f"The label {notices.listing(unknown)} is not one of the model's classes, "
            f"{notices.listing(classes)}. Spell the labels as they were in training."
        )
    return np.array([known[key(value)] for value in values], np.int8)


def _column(y: Any, rows: int, name: str = "y") -> Array:
    array = np.asarray(y)
    if array.dtype.kind in "US" and not isinstance(y, np.ndarray):
        array = np.asarray(y, dtype=object)  # NumPy would have spelt a NaN as text
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(
            f"{name} must hold one label for each row, but its shape is {array.shape}."
        )
    if len(array) != rows:
        raise ValueError(
            f"X has {rows} rows but {name} has {len(array)} labels; the lengths differ."
        )
    return array


def _distinct(y: Any, rows: int, name: str = "y") -> tuple[Array, list[Any]]:
    """Return each row's index into a list of the distinct labels."""
    array = _column(y, rows, name)
    if array.dtype.kind in "biufmM":
        _refuse_gaps(~np.isfinite(array), name)
        uniques = np.unique(array)
        codes = np.searchsorted(uniques, array)
    else:
        import pandas as pd

        codes, uniques = pd.factorize(array.astype(object))
        _refuse_gaps(codes < 0, name)
    return codes, [_plain(value) for value in uniques]


def _refuse_gaps(absent: Array, name: str = "y") -> None:
    if absent.any():
        raise ValueError(
            f"{name} is missing, NaN or infinite in {absent.sum()} rows, first in row "
            f"{absent.argmax()}. Drop those rows from X and {name}."
        )


def _plain(label: Any) -> Any:
    """Return a NumPy scalar as Python's own, but for a time, which could become an integer."""
    is_time = isinstance(label, np.datetime64 | np.timedelta64)
    return label.item() if isinstance(label, np.generic) and not is_time else label
