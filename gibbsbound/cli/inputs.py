"""From the command's files and flags to X and y."""

import sys
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.results.display import printable
from gibbsbound.tables import labels, reading
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.reading import Sheet

MARKS = {"point": ".", "comma": ",", None: None}


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows, and an account of how they were read."""

    X: pd.DataFrame
    y: Array
    label: str
    unlabelled: int
    named: bool
    report: str


def training(options: Namespace) -> Dataset:
    """Read the file that a study runs on."""
    sheet = reading.read(options.file, options.header)
    last = list(sheet.columns)[-1]
    label = last if options.label is None else sheet.find(options.label, "--label")
    dropped = {sheet.find(name, "--drop") for name in options.drop}
    categorical = {sheet.find(name, "--categorical") for name in options.categorical}
    if label in dropped:
        raise ValueError(
            f"{label!r} is the label, so cannot be dropped. Name another with --label."
        )
    if not (names := [name for name in sheet.columns if name != label and name not in dropped]):
        raise ValueError(f"There is no column besides the label {label!r}. Check the separator.")
    sheet, y, unlabelled = _labelled(sheet, label, options.positive)
    counts = Counter(y.tolist())
    if len(counts) == 1:
        raise ValueError(
            f"The label {label!r} has only one class, {y[0]!r}. Name another column with --label."
        )
    if len(counts) > 2:
        rare = min(counts, key=counts.__getitem__)
        raise ValueError(
            f"The label {label!r} has {len(counts)} classes, not two: "
            f"{notices.listing(sorted(counts, key=labels.key))} ({rare!r} is first in row "
            f"{sheet.lines[(y == rare).argmax()]}). Name another column with --label, or take "
            "one against the rest with --positive CLASS."
        )
    X = sheet.frame(names, categorical, MARKS[options.decimal])
    text = [name for name in names if X[name].dtype == "category"]
    classes = " and ".join(
        f"{name!r} ({counts[name]:,})" for name in sorted(counts, key=labels.key)
    )
    report = (
        f"Read {len(y):,} rows ({sheet.description}): {len(names) - len(text)} numeric and "
        f"{len(text)} categorical columns{f' ({notices.listing(text, 4)})' if text else ''}, "
        f"{int(X.isna().sum().sum()):,} missing cells.\nThe label {printable(repr(label))} has the "
        f"classes {classes}."
    )
    if unlabelled:
        report += f" Rows with no label were dropped: {unlabelled:,}."
    return Dataset(X, y, label, unlabelled, sheet.named, report)


def test_set(options: Namespace, like: Dataset) -> tuple[pd.DataFrame, Array] | None:
    """Read the rows of --test, which has the columns of the training file."""
    if options.test is None:
        return None
    try:
        sheet = reading.read(options.test, options.header, like.X.shape[1])
        names = list(like.X)
        found = _locate(sheet, [*names, like.label], like.named)
        sheet, y, _ = _labelled(sheet, found[-1], options.positive, check=False)
        text = [like.X[name].dtype == "category" for name in names]
        labels.signs(y, len(y), labels.fit(like.y, len(like.y))[0])
        return _matched(sheet, found[:-1], names, text, options), y
    except ValueError as error:
        raise ValueError(f"--test: {error}") from error


def unlabelled(options: Namespace, encoding: Encoding) -> pd.DataFrame:
    """Read the rows to predict, keeping the model's columns."""
    names = list(encoding.names)
    # Columns that never had names were called after their positions.
    places = [int(name[1:]) for name in names if name[:1] == "x" and name[1:].isdecimal()]
    sheet = reading.read(options.file, options.header, max(places, default=0))
    found = _locate(sheet, names, encoding.named and len(places) < len(names))
    text = [levels is not None for levels in encoding.categories]
    X = _matched(sheet, found, names, text, options)
    print(f"Read {len(X):,} rows ({sheet.description}).", file=sys.stderr)
    return X


def _locate(sheet: Sheet, names: list[str], named: bool) -> list[str]:
    """Return the sheet's column for each name: by name, or by order if one side has no names."""
    found = [sheet.named_like(name) for name in names]
    columns = [column for column in found if column is not None]
    if len(columns) < len(names):
        strangers = sheet.named and (named or columns)
        if strangers or len(sheet.columns) != len(names):
            absent = [name for name, column in zip(names, found, strict=True) if column is None]
            raise ValueError(
                f"The model needs the column {notices.listing(absent)}, but the file has "
                f"{notices.listing(sheet.columns)}. Give it a header with the model's names."
            )
        columns = list(sheet.columns)
    if not sheet.named or columns != found:
        places = [list(sheet.columns).index(column) + 1 for column in columns[:8]]
        rest = ", ..." if len(columns) > 8 else ""
        print(f"With no names to match, taking columns {str(places)[1:-1]}{rest}.", file=sys.stderr)
    return columns


def _matched(
    sheet: Sheet, found: list[str], names: list[str], text: list[bool], options: Namespace
) -> pd.DataFrame:
    categorical = [column for column, is_text in zip(found, text, strict=True) if is_text]
    frame = sheet.frame(found, categorical, MARKS[options.decimal], required=True)
    return frame.set_axis(names, axis=1)


def _labelled(
    sheet: Sheet, label: str, positive: str | None, check: bool = True
) -> tuple[Sheet, Array, int]:
    """Drop the rows with no label, and count them."""
    y: Any = sheet.labels(label)
    present = pd.notna(y)
    if not present.any():
        raise ValueError(f"The label {label!r} is empty in every row. Name another with --label.")
    y = y[present]
    if positive is not None:
        classes = {labels.key(value): value for value in dict.fromkeys(y.tolist())}
        if check and labels.key(positive) not in classes:
            raise ValueError(
                f"--positive: {positive!r} is not among {notices.listing(classes.values())}."
            )
        name = classes.get(labels.key(positive), positive)
        y = np.where(y == name, str(name), f"not {name}").astype(object)
    return sheet if present.all() else sheet.only(present), y, int((~present).sum())
