"""Two classes of any kind, as signs: −1 for the first in sorted order and +1 for the second."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.tables.cells import key

Classes = tuple[Any, Any]
PLAIN = (bool, int, float, str, bytes)


def fit(y: Any, rows: int) -> tuple[Classes, Array]:
    """Return the two classes of `y`, each in its commonest spelling, and the signs."""
    codes, values = _distinct(y, rows)
    counts = np.bincount(codes, minlength=len(values))
    groups: dict[tuple, list[Any]] = {}
    for index in np.argsort(-counts, kind="stable"):
        groups.setdefault(key(values[index]), []).append(values[index])
    classes = [groups[name][0] for name in sorted(groups)]
    if len(classes) < 2:
        found = f"only one class, {classes[0]!r}" if classes else "no rows"
        raise ValueError(f"The labels have {found}; rows of two classes are needed.")
    if len(classes) > 2:
        raise ValueError(
            f"The labels have {len(classes)} classes, {notices.listing(classes)}, and exactly two "
            f"are needed. Take one against the rest, as in y == {classes[0]!r}."
        )
    for spellings in groups.values():
        if len(spellings) > 1:
            notices.warn(
                f"The labels {notices.listing(spellings)} are taken as one class.",
                notices.DataWarning,
            )
    return (classes[0], classes[1]), _signs(values, classes)[codes]


def signs(y: Any, rows: int, classes: Classes) -> Array:
    """Return the signs of labels, which must be among the known classes."""
    codes, values = _distinct(y, rows)
    return _signs(values, classes)[codes]


def from_signs(positive: Array, classes: Classes) -> Array:
    """Return the second class where `positive` is true and the first elsewhere."""
    alike = type(classes[0]) is type(classes[1])
    plain = (alike and isinstance(classes[0], np.generic)) or (alike and type(classes[0]) in PLAIN)
    pair = np.array(classes) if plain else np.fromiter(classes, object, 2)
    return pair[positive.astype(np.intp)]


def _signs(values: Sequence[Any], classes: Sequence[Any]) -> Array:
    known = {key(classes[0]): -1, key(classes[1]): 1}
    if unknown := [value for value in values if key(value) not in known]:
        raise ValueError(
            f"The label {notices.listing(unknown)} is not one of the model's classes, "
            f"{notices.listing(classes)}. Spell the labels as they were in training."
        )
    return np.array([known[key(value)] for value in values], np.int8)


def _distinct(y: Any, rows: int) -> tuple[Array, list[Any]]:
    """Return each row's index into a list of the distinct labels."""
    array = np.asarray(y)
    if array.dtype.kind in "US" and not isinstance(y, np.ndarray):
        array = np.asarray(y, dtype=object)  # NumPy would have spelt a NaN as text
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"y must hold one label for each row, but its shape is {array.shape}.")
    if len(array) != rows:
        raise ValueError(f"X has {rows} rows but y has {len(array)} labels; the lengths differ.")
    if array.dtype.kind in "biufmM":
        absent = ~np.isfinite(array)
        uniques, codes = np.unique(array, return_inverse=True)
    else:
        import pandas as pd

        codes, uniques = pd.factorize(array.astype(object))
        absent = codes < 0
    if absent.any():
        raise ValueError(
            f"y is missing, NaN or infinite in {absent.sum()} rows, first in row "
            f"{absent.argmax()}. Drop those rows from X and y."
        )
    return codes, [_plain(value) for value in uniques]


def _plain(label: Any) -> Any:
    """Return a NumPy scalar as Python's own, but for a time, which could become an integer."""
    is_time = isinstance(label, np.datetime64 | np.timedelta64)
    return label.item() if isinstance(label, np.generic) and not is_time else label
