"""From the command's files and flags to X and y."""

import sys
from argparse import Namespace
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.cli import labelling
from gibbsbound.cli.parser import REGRESSION_LOSSES
from gibbsbound.cli.readers import reading, stray_rows
from gibbsbound.cli.readers.reading import Sheet
from gibbsbound.display import printable
from gibbsbound.studies.result import Result
from gibbsbound.tables import cells, labels
from gibbsbound.tables.conventions import Schema, schema_of
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.table import Table, default_names

MARKS = {"point": ".", "comma": ",", None: ""}


Labelled = tuple[Table, Array, Array | None]  # X, y and groups


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows, and an account of how they were read."""

    X: Table
    y: Any
    groups: Array | None
    unlabelled: int
    report: str
    predictions: list[str]  # the columns that hold them, if any do
    scores: list[Any]


def training(options: Namespace) -> Dataset:
    """Read the file that a study runs on. What that warns of goes with X, into the result."""
    with notices.keeping_caveats() as caveats:
        data = _training(options)
    return replace(data, X=replace(data.X, caveats=tuple(caveats)))


def _training(options: Namespace) -> Dataset:
    whole = reading.read(options.file, options.header, encoding=options.encoding)
    regression = options.loss[0] in REGRESSION_LOSSES
    predictions, scores, answering = _answers(whole, options)
    others = [name for name in whole.names if name not in answering] or whole.names
    label = others[-1] if options.label is None else whole.find(options.label, "--label")
    group = None if options.group is None else whole.find(options.group, "--group")
    dropped = {whole.find(name, "--drop") for name in options.drop}
    dropped |= whole.columns.keys() - whole.names
    categorical = {whole.find(name, "--categorical"): True for name in options.categorical}
    if predictions:
        if taken := answering & {label, group, *dropped}:
            raise ValueError(
                f"{notices.listing(taken)} holds predictions or scores, so cannot be the label, a "
                "group or dropped. Name the true labels with --label."
            )
        dropped |= whole.columns.keys() - {label, group, *answering}
        categorical |= {} if regression else dict.fromkeys(predictions, True)
    if label in {*dropped, group}:
        raise ValueError(
            f"{label!r} is the label, so cannot be dropped or a group. Name another with --label."
        )
    if not (names := [name for name in whole.columns if name not in {label, group, *dropped}]):
        raise ValueError(f"There is no column besides the label {label!r}. Check the separator.")
    if regression and options.positive is not None:
        raise ValueError("--positive is for classes, and a regression has none. Leave it out.")
    known = Schema(
        missing=tuple(map(str.strip, options.missing)) or cells.MISSING,
        separator=whole.separator, header=tuple(whole.names), first_index=whole.first_index,
        label=label, group=group, charset=options.encoding,
    ).declaring(whole.columns)  # fmt: skip
    sheet, X, y, gaps = _split(
        whole, {n: n for n in names}, label, categorical, known, options, regression
    )
    if regression:
        values = f"runs from {y.min():g} to {y.max():g}"
    else:
        declared = label in categorical or labels.is_declared(sheet.columns[label])
        y, known = labelling.for_training(
            y, schema_of(X.conventions), declared, options.positive, gaps
        )
        X, values = replace(X, conventions=known), labelling.account(sheet, y, known)
    unused = sheet.table({n: n for n in sorted(dropped)}, dict.fromkeys(dropped, True), known)
    X = replace(X, named=whole.named, unused=unused.columns)
    unlabelled = len(whole.lines) - len(y)
    report = f"{_account(sheet, X)}\nThe label {printable(repr(label))} {printable(values)}."
    if unlabelled:
        report += f" Rows with no label were dropped: {unlabelled:,}.{printable(gaps)}"
    return Dataset(X, y, _groups(sheet, group, known), unlabelled, report, predictions, scores)


def _answers(sheet: Sheet, options: Namespace) -> tuple[list[str], list[Any], set[str]]:
    """Return the columns of --predictions, any of --scores with their classes, and all of those."""
    predictions = [sheet.find(n, "--predictions") for n in getattr(options, "predictions", ())]
    scores: list[Any] = []
    columns = set(predictions)
    for text in getattr(options, "scores", ()):
        label, _, name = ("", "", text) if sheet.named_like(text) else text.rpartition("=")
        columns.add(name := sheet.find(name, "--scores"))
        scores.append({label: name} if label else name)
    if scores and len(scores) != len(predictions):
        raise ValueError("Give --scores once for each --predictions, or not at all.")
    return predictions, scores, columns


def test_set(options: Namespace, like: Dataset) -> Labelled | None:
    """Read the rows of --test, which has the columns of the training file."""
    if options.test is None:
        return None
    kinds = {column.name: column.levels is not None for column in like.X.columns}
    classes = () if options.loss[0] in REGRESSION_LOSSES else labels.fit(like.y, len(like.y))[0]
    try:
        X, y, groups = _like_training(
            options.test, options, kinds, like.X.named, schema_of(like.X.conventions), classes
        )
        if classes:
            labels.targets(y, len(y), classes)
        return X, y, groups
    except ValueError as error:
        raise ValueError(f"--test: {error}") from error


def training_again(options: Namespace, result: Result) -> Labelled:
    """Read a certificate's training file, or one like it, as that was read."""
    encoding, known = result.encoding, schema_of(result.encoding.conventions)
    sheet = reading.read(
        options.file, options.header, encoding.names, known, encoding=options.encoding
    )
    others = [name for name in sheet.names if name not in encoding.names] or sheet.names
    label = sheet.find(options.label, "--label") if options.label else known.label or others[-1]
    group = sheet.find(options.group, "--group") if options.group else known.group
    if result.grouped and group is None:
        raise ValueError("This certificate was made with groups. Name their column with --group.")
    known = replace(
        known, label=label, group=group, missing=tuple(options.missing) or known.missing
    )
    return _like_training(
        options.file, options, encoding.kinds, encoding.named, known, result.classes, sheet
    )


def _like_training(
    path: str,
    options: Namespace,
    kinds: dict[str, bool],
    named: bool,
    known: Schema,
    classes: labels.Classes,
    sheet: Sheet | None = None,
) -> Labelled:
    sheet = sheet or reading.read(path, options.header, kinds, known, encoding=options.encoding)
    wanted = [*kinds, *filter(None, [known.group]), str(known.label)]
    located = dict(zip(wanted, _locate(sheet, wanted, named, known), strict=True))
    sources = {name: located[name] for name in kinds}
    sheet, X, y, _ = _split(sheet, sources, located[wanted[-1]], kinds, known, options, not classes)
    y = labelling.like_training(y, known, classes) if classes else y
    return X, y, _groups(sheet, located.get(known.group or ""), known)


def _split(
    sheet: Sheet,
    sources: dict[str, str],
    label: str,
    kinds: dict[str, bool],
    known: Schema,
    options: Namespace,
    regression: bool,
) -> tuple[Sheet, Table, Array, str]:
    """Return the labelled rows, their X and y, and a note on those that had no label."""
    sheet, y, gaps = _labelled(sheet, label, known)
    if regression:
        # A target is read with the other numbers, since they share one decimal mark.
        sources = sources | {str(known.label): label}
        if labels.is_declared(target := sheet.columns[label]):
            sheet = replace(sheet, columns=sheet.columns | {label: np.asarray(target, object)})
    X = sheet.table(sources, kinds, known, MARKS[options.decimal])
    stray_rows.refuse_totals(sheet.columns, X.columns, sheet.lines)
    if not regression:
        return sheet, X, y, gaps
    if X.columns[-1].levels is not None:
        words = [cell for cell in X.columns[-1].levels if not cells.NUMBER.fullmatch(cell)]
        fault = f"has text such as {words[0]!r}" if words else "is named by --categorical"
        raise ValueError(f"A regression needs numbers, but the label {label!r} {fault}.")
    return sheet, replace(X, columns=X.columns[:-1]), X.columns[-1].values.astype(float), ""


def _groups(sheet: Sheet, name: str | None, known: Schema) -> Array | None:
    if name is None:
        return None
    groups = sheet.spellings(name, known.missing_in(known.group))
    if (absent := groups == "").any():
        raise ValueError(f"The group {name!r} is missing in {sheet.place(int(absent.argmax()))}.")
    return groups


def unlabelled(options: Namespace, encoding: Encoding) -> tuple[Table, list[tuple[str, Any]]]:
    """Read the rows to predict: the model's columns, and those of --keep as they are written."""
    known, names = schema_of(encoding.conventions), list(encoding.names)
    if options.missing:
        usual = () if known.missing == cells.MISSING else known.missing
        known = replace(known, missing=(*usual, *map(str.strip, options.missing)))
    sheet = reading.read(
        options.file, options.header, names, known, keep_empty=True, encoding=options.encoding
    )
    numbers = [str(place) for place in range(len(names))]
    if known.numbered and set(numbers) <= set(sheet.columns):
        located = numbers
    else:
        # Columns that never had names were called after their positions.
        named = encoding.named and not set(names) <= set(default_names(len(sheet.columns) + 1))
        located = _locate(sheet, names, named, known)
    sources = dict(zip(names, located, strict=True))
    X = sheet.table(sources, encoding.kinds, known, MARKS[options.decimal])
    kept = [sheet.find(name, "--keep") for name in options.keep]
    print(f"Read {len(X):,} rows ({sheet.description}).", file=sys.stderr)
    return X, [(name, sheet.text(name)) for name in kept]


def _locate(sheet: Sheet, names: list[str], named: bool, known: Schema) -> list[str]:
    """Return the sheet's column for each name: by name, or by order if one side has no names."""
    columns, located = sheet.names, [sheet.named_like(name) for name in names]
    matched = [column for column in located if column is not None]
    if sheet.named and len(matched) == len(names):
        return matched
    # The training file's columns, with or without its label, or else just the model's.
    layouts = [list(known.header), [n for n in known.header if n != known.label], names]
    if sheet.first_index is not None:
        layouts.append([*names, ""])
    layout = next(
        (layout for layout in layouts if len(layout) == len(columns) and {*names} <= {*layout}),
        None,
    )
    strangers = sheet.named and sheet.first_index is None and (named or matched)
    if layout is not None and not strangers:
        matched = [columns[layout.index(name)] for name in names]
    elif len(matched) < len(names) or known.header:
        absent = [name for name, column in zip(names, located, strict=True) if column is None]
        raise ValueError(
            f"The model needs the column {notices.listing(absent or names)}, but the file has "
            f"{notices.listing(columns)}. Give it a header with the model's names."
        )
    places = [columns.index(column) + 1 for column in matched[:8]]
    rest = ", ..." if len(matched) > 8 else ""
    print(f"With no names to match, taking columns {str(places)[1:-1]}{rest}.", file=sys.stderr)
    return matched


def _labelled(sheet: Sheet, label: str, known: Schema) -> tuple[Sheet, Array, str]:
    """Drop the rows with no label, and say so if a word that could be a class stood for none."""
    y = sheet.spellings(label, known.missing_in(known.label))
    present = y != ""
    if not present.any():
        raise ValueError(f"The label {label!r} is empty in every row. Name another with --label.")
    if present.all():
        return sheet, y, ""
    words = sorted(set(map(str.strip, sheet.only(~present).text(label))) - {""})
    gaps = (
        f" {notices.listing(words)} counts as no label: to keep it as a class, pass --missing ''."
    )
    return sheet.only(present), y[present], gaps * bool(words and known.missing == cells.MISSING)


def _account(sheet: Sheet, X: Table) -> str:
    text = [column.name for column in X.columns if column.levels is not None]
    missing = sum(int(column.missing.sum()) for column in X.columns)
    marks = ", decimal commas" * (X.conventions.decimal == ",")
    return (
        f"Read {len(X):,} rows ({sheet.description}{marks}): {len(X.columns) - len(text)} numeric "
        f"and {len(text)} categorical columns{f' ({notices.listing(text, 4)})' if text else ''}, "
        f"{missing:,} missing cells."
    )
