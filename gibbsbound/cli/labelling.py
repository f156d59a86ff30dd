"""From the cells of a file's label column to classes, and back to how they were typed."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.cli.readers.reading import Sheet
from gibbsbound.tables import cells, labels
from gibbsbound.tables.conventions import Schema
from gibbsbound.tables.numerals import pointed

CODE = re.compile(r"0\d.*")  # a leading zero is no number's


def for_training(
    spelt: Array, known: Schema, declared: bool, positive: str | None, gaps: str
) -> tuple[Any, Schema]:
    """Return y, and the conventions by which other files' labels are read and predictions spelt.

    Spellings of one value are one class, unless they are `declared`.
    """
    codes, spellings = cells.factorize(spelt)
    values = _values(list(spellings), declared)
    typed: dict[Any, str] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable") if not declared else ():
        usual = typed.setdefault(cells.key(values[code]), spellings[code])
        if usual != spellings[code]:
            notices.caveat(
                f"The label {spellings[code]!r} is taken as the class {usual!r}. To keep the "
                f"labels as they are typed, pass --categorical {known.label!r}."
            )
            values[code] = values[spellings.index(usual)]
    y: Any = np.array(values, object)[codes]
    if positive is not None:
        seen = tuple(dict.fromkeys(map(cells.text, values)))
        if (place := labels.find([positive], seen)[0]) is None:
            raise ValueError(
                f"--positive: {positive!r} is not among {notices.listing(seen)}.{gaps}"
            )
        known = replace(known, labels=seen, positive=seen[place])
        return _against_the_rest(y, known), known
    if len(set(values)) == 1:
        merged = f" To tell its spellings apart, pass --categorical {known.label!r}."
        cure = merged if len(values) > 1 else gaps or " Name another column with --label."
        raise ValueError(f"The label {known.label!r} has only one class, {y[0]!r}.{cure}")
    if declared:
        import pandas as pd

        y = pd.Categorical(y)
    spelling_of = dict(zip(values, spellings, strict=True))
    classes = labels.fit(y, len(y))[0]  # refuses numbers, and too many classes
    return y, replace(
        known, labels=tuple(str(typed.get(cells.key(c), spelling_of[c])) for c in classes)
    )


def like_training(spelt: Array, known: Schema, classes: labels.Classes) -> Array:
    """Return the labels of another file, in a form that the model's classes can be found by."""
    codes, spellings = cells.factorize(spelt)
    names = set(map(cells.text, known.labels if known.positive else classes))
    y = np.array([cell if cell in names else pointed(cell) for cell in spellings], object)[codes]
    return y if known.positive is None else _against_the_rest(y, known)


def as_typed(known: Schema, classes: labels.Classes) -> dict[Any, str]:
    """Return each class as the training file had it."""
    kept = known.labels and known.positive is None
    return dict(zip(classes, known.labels if kept else map(cells.text, classes), strict=True))


def account(sheet: Sheet, y: Any, known: Schema) -> str:
    """Describe the classes, and warn of one that may be a slip."""
    counts = Counter(y.tolist())
    if len(counts) == 1:
        raise ValueError(f"The label {known.label!r} has only one class. Leave out --positive.")
    typed = as_typed(known, labels.fit(y, len(y))[0])
    rare = min(counts, key=counts.__getitem__)
    if len(counts) > 2 and counts[rare] == 1:
        notices.caveat(
            f"The class {rare!r} has just one row, {sheet.place(int((y == rare).argmax()))}. "
            "Correct it if it is a slip, or name another column with --label."
        )
    each = [
        f"{repr(c) if isinstance(c, str) else spelling} ({counts[c]:,})"
        for c, spelling in typed.items()
    ]
    each = each if len(each) <= 12 else [*each[:11], f"{len(each) - 11} more"]
    return f"has the classes {', '.join(each[:-1])} and {each[-1]}"


def _values(spellings: list[str], declared: bool) -> list[Any]:
    """Return the labels as numbers, if all are numbers and nothing is lost; or else as text."""
    plain = list(map(pointed, spellings))
    if not all(map(cells.NUMBER.fullmatch, plain)) or any(map(CODE.fullmatch, plain)):
        return spellings
    numbers = [cells.key(cell)[1] for cell in plain]
    if declared and len(set(numbers)) < len(numbers):
        return spellings
    return [int(n) if isinstance(n, float) and n.is_integer() else n for n in numbers]


def _against_the_rest(y: Array, known: Schema) -> Array:
    """Apply --positive, to labels that training had."""
    codes, values = cells.factorize(y)
    places = labels.find(values, known.labels)
    if unknown := [value for value, place in zip(values, places, strict=True) if place is None]:
        raise ValueError(
            f"Training never had the label {notices.listing(unknown)}, only "
            f"{notices.listing(known.labels)}. Spell the labels as they were in training."
        )
    positive = np.array(places) == known.labels.index(known.positive)
    return np.where(positive[codes], str(known.positive), f"not {known.positive}").astype(object)
