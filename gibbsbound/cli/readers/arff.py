"""Weka's format. SciPy's reader takes no strings, no sparse rows and no letter beyond ASCII."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.cli.readers.formats import Columns, check_cells
from gibbsbound.tables import cells

START = re.compile(r"(\s*%.*\n)*\s*@relation\b", re.IGNORECASE)
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
UNCOMMENTED = re.compile(rf"(?:{QUOTED}|[^%])*")
WORD = re.compile(rf"{QUOTED}|[^\s,]+")  # Weka parts cells at any run of commas and spaces
CELL = re.compile(rf"(?:^|,)\s*((?:{QUOTED})(?=\s*(?:,|$))|[^,]*)\s*")
WEIGHT = re.compile(r"(?<=.)\{\s*[-+.\deE]+\s*\}$")
JAVA_FIELDS = {
    "yy": "%y", "y+": "%Y", "MMMM+": "%B", "MMM": "%b", "MM?": "%m", "dd?": "%d", "D+": "%j",
    "HH?": "%H", "hh?": "%I", "mm?": "%M", "ss?": "%S", "SSS": "%f", "a+": "%p", "EEEE+": "%A",
    "E+": "%a", "Z+|X+": "%z",
}  # fmt: skip


def read(text: str, path: str) -> Columns:
    """Read the attributes as the types that they declare."""
    kinds: dict[str, str] = {}
    rows: dict[int, str] = {}
    in_data = False
    for number, line in enumerate(text.split("\n"), 1):
        line = (UNCOMMENTED.findall(line)[0] if "%" in line else line).strip()
        if in_data and line:
            rows[number] = line
        elif declared := ATTRIBUTE.match(line):
            if (name := _unquoted(declared[1])) in kinds:
                raise ValueError(f"Row {number} declares {name!r} a second time. Rename it.")
            kinds[name] = declared[2]
        in_data |= line.lower().startswith("@data")
    check_cells(len(rows), len(kinds), path)
    absent = [next(iter(_declared(kind) or ["0"])) for kind in kinds.values()]
    grid = np.array([_row(line, number, absent) for number, line in rows.items()], object)
    lines = np.array(list(rows))
    pairs = zip(kinds.items(), grid.reshape(len(rows), len(kinds)).T, strict=True)
    return {name: _column(name, kind, list(values), lines) for (name, kind), values in pairs}, lines


def _row(line: str, number: int, absent: list[str | None]) -> list[str | None]:
    """Return a row's cells, None where missing. A sparse row leaves out those that are `absent`."""
    if WEIGHT.search(line):
        raise ValueError(
            f"Row {number} has an instance weight, but a bound needs rows that count alike. "
            "Remove the weights only if the rows are independent draws without them."
        )
    if line.startswith("{"):
        row, words = list(absent), WORD.findall(line.strip("{}"))
        places = words[::2]
        if len(words) % 2 or not all(p.isdecimal() and int(p) < len(row) for p in places):
            raise ValueError(f"Row {number} is not pairs of an index and a value. Correct it.")
        for place, word in zip(places, words[1::2], strict=True):
            row[int(place)] = _cell(word)
        return row
    # Hand-typed files have empty cells and unquoted spaces, which only commas can part.
    for words in (CELL.findall(line), WORD.findall(line)):
        if len(words) == len(absent):
            return list(map(_cell, words))
    raise ValueError(
        f"Row {number} has {len(words)} cells, but the file declares {len(absent)} attributes. "
        "Correct the row."
    )


def _column(name: str, kind: str, values: list[Any], lines: Any) -> Any:
    import pandas as pd

    word, _, layout = " ".join(kind.split(maxsplit=1)).partition(" ")
    if kind.startswith("{"):
        return pd.Series(list(_nominal(name, kind, values, lines)), dtype="category")
    if word.lower() == "string":
        return pd.Series(values, dtype="category")
    if word.lower() == "relational":
        raise ValueError(f"The attribute {name!r} is relational. Flatten it into plain columns.")
    if word.lower() == "date" and layout:
        return np.array(list(_dates(name, _unquoted(layout), values, lines)), "datetime64[us]")
    if word.lower() == "date":
        return np.array(values, object)  # Weka's default is ISO 8601, as in any other file
    typed = [_number(cell) if cells.NUMBER.fullmatch(cell or "") else cell for cell in values]
    return pd.Series(typed, dtype=object).infer_objects()


def _declared(kind: str) -> list[str | None]:
    if not kind.startswith("{"):
        return []
    inside = kind[1:].rpartition("}")[0]
    return list(map(_cell, (CELL if "," in inside else WORD).findall(inside)))


def _nominal(name: str, kind: str, values: list[Any], lines: Any) -> Iterator[str | None]:
    levels, used = [level for level in _declared(kind) if level], list({*values} - {None})
    places = dict(zip(used, cells.match(used, levels).tolist(), strict=True))
    for cell, line in zip(values, lines, strict=True):
        if cell is not None and places[cell] < len(levels):
            yield levels[places[cell]]
        elif cell is None or cells.is_missing(cell):
            yield None
        else:
            raise ValueError(
                f"Row {line} has {cell!r}, but {name!r} declares only {notices.listing(levels)}. "
                "Correct the cell, or declare it."
            )


def _dates(name: str, layout: str, values: list[Any], lines: Any) -> Iterator[datetime | None]:
    def field(run: re.Match[str]) -> str:
        if run[0].startswith("'"):
            return run[0].strip("'") or "'"
        known = (code for letters, code in JAVA_FIELDS.items() if re.fullmatch(letters, run[0]))
        return next(known, run[0])

    form = re.sub(r"'[^']*'|([a-zA-Z])\1*", field, layout.replace("%", "%%"))
    for cell, line in zip(values, lines, strict=True):
        try:
            moment = None if cell is None else datetime.strptime(cell, form)
        except (ValueError, re.error) as error:
            raise ValueError(
                f"{cell!r} in row {line}, column {name!r}, cannot be read by the date format "
                f"{layout!r}. Correct one of them."
            ) from error
        yield moment.astimezone(UTC).replace(tzinfo=None) if moment and moment.tzinfo else moment


def _number(cell: str) -> int | float:
    return int(cell) if cell.isdecimal() and len(cell) < 99 else float(cell)


def _cell(word: str) -> str | None:
    return None if word.strip() in ("?", "") else _unquoted(word.strip())


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if re.fullmatch(QUOTED, word) else word
