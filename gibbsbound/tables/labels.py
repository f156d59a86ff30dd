"""From a user's y to targets: signs for two classes, places among more, or numbers.

Classes are in sorted order, and of two the first is −1.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gibbsbound import limits, notices
from gibbsbound.arrays import Array
from gibbsbound.tables.cells import factorize, key, text

Classes = tuple[Any, ...]
PLAIN = (bool, int, float, str, bytes)
REGRESSION = "To predict a number, pass loss=Squared() or Absolute() (--loss squared)."


def fit(y: Any, rows: int) -> tuple[Classes, Array]:
    """Return the classes of `y`, each in its commonest spelling, and the targets.

    Spellings that differ only by case, spaces or as 1 and 1.0 are one class, unless declared.
    """
    (codes, values), declared = _distinct(y, rows), is_declared(y)
    fractions = any(isinstance(value, float) and value % 1 for value in values)
    if len(values) > 2 and fractions and not declared:
        raise ValueError(
            f"The labels are continuous, with {len(values):,} values such as "
            f"{notices.listing(values, 3)}, but this loss is for classes. {REGRESSION} If they "
            "are classes, make them text."
        )
    counts = np.bincount(codes, minlength=len(values))
    groups: dict[tuple, list[Any]] = {}
    for index in np.argsort(-counts, kind="stable"):
        name = key(values[index]), repr(values[index]) * declared
        groups.setdefault(name, []).append(values[index])
    for spellings in groups.values():
        if len(spellings) > 1:
            notices.caveat(
                f"The labels {notices.listing(spellings)} are taken as one class. To keep them "
                "apart, pass y as a pandas Categorical."
            )
    classes = tuple(groups[name][0] for name in sorted(groups))
    if len(classes) < 2:
        seen = f"only one class, {classes[0]!r}" if classes else "no rows"
        raise ValueError(f"The labels have {seen}; rows of two classes or more are needed.")
    if len(classes) > limits.CLASSES:
        raise ValueError(
            f"The labels have too many values: {len(classes):,}, such as "
            f"{notices.listing(classes, 3)}, where the limit is {limits.CLASSES} classes. See that "
            f"this is the right column, or merge rare classes. {REGRESSION}"
        )
    return classes, _targets(values, classes)[codes]


def is_declared(y: Any) -> bool:
    """Whether labels come as categories, of pandas or of polars, and so are taken as typed."""
    dtypes = y.dtypes if hasattr(y, "columns") else [getattr(y, "dtype", "")]
    return any(str(dtype).lower().startswith(("categor", "enum")) for dtype in dtypes)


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
    simple = alike and (isinstance(classes[0], np.generic) or type(classes[0]) in PLAIN)
    array = np.array(classes) if simple else np.fromiter(classes, object, len(classes))
    return array[places.astype(np.intp)]


def place_of(label: object, classes: Classes, subject: str) -> int:
    """Return the place of a label that the user named."""
    if (place := find([label], classes)[0]) is None:
        raise ValueError(
            f"{subject} names {label!r}, but the classes are {notices.listing(classes)}."
        )
    return place


def group_numbers(groups: Any, rows: int) -> Array:
    """Return a number for each row's group, counting groups in order of appearance."""
    codes, values = _distinct(groups, rows, "groups")
    if not all(type(value) is int for value in values):
        # Taking 7 and "7", or P7 and p7, for two groups would overstate the evidence.
        keys: dict[object, int] = {}
        codes = np.array([keys.setdefault(key(value), len(keys)) for value in values])[codes]
    firsts = np.unique(codes, return_index=True)[1]
    return np.argsort(np.argsort(firsts))[codes]


def find(values: Sequence[Any], classes: Classes) -> list[int | None]:
    """Find labels' places by any spelling, or by their own where only spelling parts classes."""
    index: dict[tuple, list[int]] = {}
    for place, known in enumerate(classes):
        index.setdefault(key(known), []).append(place)

    def one(label: object) -> int | None:
        matches = index.get(key(label), [])
        for spell in (text, repr):
            if len(matches) > 1:
                matches = [place for place in matches if spell(classes[place]) == spell(label)]
        return matches[0] if len(matches) == 1 else None

    return list(map(one, values))


def _targets(values: Sequence[Any], classes: Classes) -> Array:
    positions = find(values, classes)
    if unknown := [value for value, place in zip(values, positions, strict=True) if place is None]:
        raise ValueError(
            f"The label {notices.listing(unknown)} is not one of the model's classes, "
            f"{notices.listing(classes)}. Spell the labels as they were in training."
        )
    lookup = np.array(positions, np.int8)
    return 2 * lookup - 1 if len(classes) == 2 else lookup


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
        uniques: Any = np.unique(array)
        codes = np.searchsorted(uniques, array)
    else:
        codes, uniques = factorize(array.astype(object))
        _refuse_gaps(codes < 0, name)
    return codes, list(map(plain, uniques))


def _refuse_gaps(absent: Array, name: str = "y") -> None:
    if absent.any():
        raise ValueError(
            f"{name} is missing, NaN or infinite in {absent.sum()} rows, first in row "
            f"{absent.argmax()}. Drop those rows from X and {name}."
        )


def plain(label: Any) -> Any:
    """Return a NumPy scalar as Python's own, but for a time, which could become an integer."""
    is_time = isinstance(label, np.datetime64 | np.timedelta64)
    return label.item() if isinstance(label, np.generic) and not is_time else label
