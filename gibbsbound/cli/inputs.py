"""From the command's files and flags to X and y."""

import sys
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.files import reading, stray_rows
from gibbsbound.files.reading import Sheet
from gibbsbound.results.display import printable
from gibbsbound.tables import audit, cells, labels
from gibbsbound.tables.conventions import Conventions
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.table import Table, default_names

MARKS = {"point": ".", "comma": ",", None: ""}


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows, and an account of how they were read."""

    X: Table
    y: Array
    unlabelled: int
    report: str


def training(options: Namespace) -> Dataset:
    """Read the file that a study runs on."""
    whole = reading.read(options.file, options.header)
    last = list(whole.columns)[-1]
    label = last if options.label is None else whole.find(options.label, "--label")
    dropped = {whole.find(name, "--drop") for name in options.drop}
    categorical = {whole.find(name, "--categorical"): True for name in options.categorical}
    if label in dropped:
        raise ValueError(
            f"{label!r} is the label, so cannot be dropped. Name another with --label."
        )
    if not (names := [name for name in whole.columns if name != label and name not in dropped]):
        raise ValueError(f"There is no column besides the label {label!r}. Check the separator.")
    known = Conventions(
        missing=tuple(map(str.strip, options.missing)) or cells.MISSING,
        separator=whole.separator, header=tuple(whole.columns), first_index=whole.first_index,
        label=label,
    )  # fmt: skip
    sheet, y, gaps = _labelled(whole, label, known)
    X = sheet.table({name: name for name in names}, categorical, known, MARKS[options.decimal])
    stray_rows.refuse_totals(sheet.columns, X.columns, sheet.lines)
    if options.positive is not None:
        seen = {cells.key(value): cells.text(value) for value in dict.fromkeys(y.tolist())}
        if (positive := seen.get(cells.key(options.positive))) is None:
            among = f"{notices.listing(seen.values())}.{gaps}"
            raise ValueError(f"--positive: {options.positive!r} is not among {among}")
        known = replace(X.conventions, labels=tuple(seen.values()), positive=positive)
        X, y = replace(X, conventions=known), _against_the_rest(y, known)
    classes = _count_classes(sheet, y, label, gaps)
    for column in sheet.table({n: n for n in dropped}, dict.fromkeys(dropped, True), known).columns:
        audit.warn_if_repeating(column, X.columns)

    unlabelled = len(whole.lines) - len(y)
    report = f"{_account(sheet, X)}\nThe label {printable(repr(label))} has the classes {classes}."
    if unlabelled:
        report += f" Rows with no label were dropped: {unlabelled:,}.{printable(gaps)}"
    return Dataset(replace(X, named=whole.named), y, unlabelled, report)


def test_set(options: Namespace, like: Dataset) -> tuple[Table, Array] | None:
    """Read the rows of --test, which has the columns of the training file."""
    if options.test is None:
        return None
    known = like.X.conventions
    kinds = {column.name: column.levels is not None for column in like.X.columns}
    try:
        sheet = reading.read(options.test, options.header, kinds, known)
        *found, label = _locate(sheet, [*kinds, str(known.label)], like.X.named, known)
        sheet, y, _ = _labelled(sheet, label, known)
        X = sheet.table(dict(zip(kinds, found, strict=True)), kinds, known, MARKS[options.decimal])
        stray_rows.refuse_totals(sheet.columns, X.columns, sheet.lines)
        y = _against_the_rest(y, known)
        labels.signs(y, len(y), labels.fit(like.y, len(like.y))[0])
        return X, y
    except ValueError as error:
        raise ValueError(f"--test: {error}") from error


def unlabelled(options: Namespace, encoding: Encoding) -> tuple[Table, list[tuple[str, list[str]]]]:
    """Read the rows to predict: the model's columns, and those of --keep as they are written."""
    known, names = encoding.conventions, list(encoding.names)
    if options.missing:
        own = () if known.missing == cells.MISSING else known.missing
        known = replace(known, missing=(*own, *map(str.strip, options.missing)))
    sheet = reading.read(options.file, options.header, names, known, keep_empty=True)
    numbers = [str(place) for place in range(len(names))]
    if known.numbered and set(numbers) <= set(sheet.columns):
        found = numbers
    else:
        # Columns that never had names were called after their positions.
        named = encoding.named and not set(names) <= set(default_names(len(sheet.columns) + 1))
        found = _locate(sheet, names, named, known)
    sources = dict(zip(names, found, strict=True))
    X = sheet.table(sources, encoding.kinds, known, MARKS[options.decimal])
    kept = [sheet.find(name, "--keep") for name in options.keep]
    print(f"Read {len(X):,} rows ({sheet.description}).", file=sys.stderr)
    return X, [(name, sheet.text(name)) for name in kept]


def _locate(sheet: Sheet, names: list[str], named: bool, known: Conventions) -> list[str]:
    """Return the sheet's column for each name: by name, or by order if one side has no names."""
    columns, found = list(sheet.columns), [sheet.named_like(name) for name in names]
    matched = [column for column in found if column is not None]
    if sheet.named and len(matched) == len(names):
        return matched
    # The training file's columns, with or without its label, or else just the model's.
    layouts = [list(known.header), [n for n in known.header if n != known.label], names]
    if sheet.first_index is not None:
        layouts.append([*names, ""])
    layout = next((own for own in layouts if len(own) == len(columns) and {*names} <= {*own}), None)
    strangers = sheet.named and sheet.first_index is None and (named or matched)
    if layout is not None and not strangers:
        matched = [columns[layout.index(name)] for name in names]
    elif len(matched) < len(names) or known.header:
        absent = [name for name, column in zip(names, found, strict=True) if column is None]
        raise ValueError(
            f"The model needs the column {notices.listing(absent or names)}, but the file has "
            f"{notices.listing(columns)}. Give it a header with the model's names."
        )
    places = [columns.index(column) + 1 for column in matched[:8]]
    rest = ", ..." if len(matched) > 8 else ""
    print(f"With no names to match, taking columns {str(places)[1:-1]}{rest}.", file=sys.stderr)
    return matched


def _labelled(sheet: Sheet, label: str, known: Conventions) -> tuple[Sheet, Array, str]:
    """Drop the rows with no label, and say so if a word that could be a class stood for none."""
    y: Any = sheet.labels(label, known.missing)
    present = pd.notna(y)
    if not present.any():
        raise ValueError(f"The label {label!r} is empty in every row. Name another with --label.")
    if present.all():
        return sheet, y, ""
    words = sorted(set(map(str.strip, sheet.only(~present).text(label))) - {""})
    gaps = (
        f" {notices.listing(words)} counts as no label: to keep it as a class, pass --missing ''."
    )
    return sheet.only(present), y[present], gaps * bool(words and known.missing == cells.MISSING)


def _against_the_rest(y: Array, known: Conventions) -> Array:
    """Apply --positive, to labels that training had."""
    if known.positive is None:
        return y
    codes, values = pd.factorize(y)
    seen = set(map(cells.key, known.labels))
    if unknown := [value for value in values if cells.key(value) not in seen]:
        raise ValueError(
            f"Training never had the label {notices.listing(unknown)}, only "
            f"{notices.listing(known.labels)}. Spell the labels as they were in training."
        )
    positive = np.array([cells.key(value) == cells.key(known.positive) for value in values])
    return np.where(positive[codes], known.positive, f"not {known.positive}").astype(object)


def _count_classes(sheet: Sheet, y: Array, label: str, gaps: str) -> str:
    counts = Counter(y.tolist())
    if len(counts) == 1:
        raise ValueError(
            f"The label {label!r} has only one class, {y[0]!r}."
            f"{gaps or ' Name another column with --label.'}"
        )
    if len(counts) > 2:
        rare = min(counts, key=counts.__getitem__)
        raise ValueError(
            f"The label {label!r} has {len(counts)} classes, not two: "
            f"{notices.listing(sorted(counts, key=cells.key))} ({rare!r} is first in row "
            f"{sheet.lines[(y == rare).argmax()]}). Name another column with --label, or take "
            "one against the rest with --positive CLASS."
        )
    return " and ".join(f"{name!r} ({counts[name]:,})" for name in sorted(counts, key=cells.key))


def _account(sheet: Sheet, X: Table) -> str:
    text = [column.name for column in X.columns if column.levels is not None]
    missing = sum(int(column.missing.sum()) for column in X.columns)
    marks = ", decimal commas" * (X.conventions.decimal == ",")
    return (
        f"Read {len(X):,} rows ({sheet.description}{marks}): {len(X.columns) - len(text)} numeric "
        f"and {len(text)} categorical columns{f' ({notices.listing(text, 4)})' if text else ''}, "
        f"{missing:,} missing cells."
    )
