"""From a file's bytes to a grid of text cells: compression, encoding, separator and title rows."""

import codecs
import csv
import gzip
import io
import os
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from gibbsbound import limits
from gibbsbound.arrays import Array
from gibbsbound.tables import cells

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
BYTES_FOR_A_CHARACTER = 16  # of memory, while the cells are Python strings
MOST_TITLE_ROWS = 30
COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Grid:
    """The cells, (row, column), with the line of the file on which each row starts."""

    cells: Array
    lines: Array
    separator: str
    title_rows: int


def read_text(path: str | os.PathLike[str]) -> tuple[str, str]:
    """Return a file's text, with plain line ends, and the name of its encoding."""
    content = _read_bytes(path)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x89HDF")):
        raise ValueError(f"{path} is a workbook, archive or model, not text. Save it as CSV.")
    encoding = _encoding(content)
    try:
        text = content.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise ValueError(f"Line {line} is not valid {encoding}. Save the file as UTF-8.") from error
    if "\0" in text:
        raise ValueError(f"{path} holds binary data, not text. Save it as CSV.")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.rstrip("\x1a"), encoding


def read_grid(text: str) -> Grid:
    """Split text into cells, without its title rows, empty rows and empty last columns."""
    import pandas as pd

    if not text.strip():
        raise ValueError("The file is empty.")
    separator = _separator(text)
    if separator == " ":
        text = _spaces_only(text)
    # pandas pads a short row silently and does not number lines, so the rows are measured first.
    lines, widths, filled, lasts = _measure(text, separator)
    limits.check_shape(len(lines), int(widths.max()))
    needed = 16.0 * len(lines) * widths.max()
    limits.check_memory(needed, "This file", "Use fewer rows or columns.")
    if not filled.any():
        raise ValueError("The file has separators, but nothing between them.")
    try:
        # Chunks let Ctrl-C through.
        chunks = pd.read_csv(
            io.BytesIO(text.encode()), sep=separator, header=None, names=range(widths.max()),
            dtype=object, na_filter=False, skip_blank_lines=False, skipinitialspace=True,
            chunksize=max(100, 10**6 // int(widths.max())),
        )  # fmt: skip
        grid = np.vstack([chunk.to_numpy() for chunk in chunks])
    except ValueError as error:
        raise ValueError(f"The file cannot be split into cells: {error}") from error
    if len(grid) != len(lines):
        raise ValueError("The file's quotes do not pair up. Save it again as CSV.")

    rows = np.flatnonzero(filled)
    # A tie goes to the later rows, since titles come first.
    usual = Counter(widths[rows[::-1]].tolist()).most_common(1)[0][0]
    width = int(lasts[rows][widths[rows] == usual].max())
    titles = 0
    for row in rows[: min(MOST_TITLE_ROWS, len(rows) - 1)]:
        first = grid[row, 0].strip()
        if widths[row] == lasts[row] == filled[row] == width - 1 > 1 and grid[row + 1, 0] == "1":
            # R writes no heading over its row numbers.
            grid[row, :width], widths[row] = ["", *grid[row, : width - 1]], width
            break
        misfit = widths[row] < width or lasts[row] > width
        padded = filled[row] <= width / 2 and lasts[row] < width
        if cells.NUMBER.fullmatch(first) or not (misfit or padded):
            break
        titles += 1
    rows = rows[titles:]
    if (ragged := (widths[rows] < width) | (lasts[rows] > width)).any():
        row = rows[ragged.argmax()]
        raise ValueError(
            f"Row {lines[row]} has {widths[row]} cells where the others have {width}, split at "
            f"each {SEPARATORS[separator]}. Complete or delete the row, or quote cells that "
            "contain the separator."
        )
    return Grid(grid[rows, :width], lines[rows], separator, titles)


def _read_bytes(path: str | os.PathLike[str]) -> bytes:
    most = int(limits.MEMORY_SHARE * limits.memory() / BYTES_FOR_A_CHARACTER)
    cure = "Use a random subset of its rows, or load it in Python as an array."
    limits.check_memory(BYTES_FOR_A_CHARACTER * os.path.getsize(path), f"Reading {path}", cure)
    with open(path, "rb") as file:
        source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        content = bytearray()
        try:
            while len(content) <= most and (piece := source.read(2**24)):
                content += piece
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{path} is a truncated or damaged gzip file; restore it.") from error
    limits.check_memory(BYTES_FOR_A_CHARACTER * len(content), f"Reading {path}", cure)
    return bytes(content)


def _encoding(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "UTF-32"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "UTF-16"
    start = content[:2000]
    for encoding, high_bytes in (("UTF-16-LE", start[1::2]), ("UTF-16-BE", start[::2])):
        if high_bytes.count(0) > len(start) / 4:
            return encoding
    try:
        content.decode("UTF-8")
    except UnicodeDecodeError:
        # With some valid UTF-8 in it, this is a damaged or mixed file, which must not be guessed.
        if content.decode("UTF-8", "ignore").isascii():
            return "Windows-1252"
    return "UTF-8"


def _separator(text: str) -> str:
    """Return the separator that splits the first rows most evenly."""
    sample = "\n".join(islice(filter(str.strip, text[:2_000_000].split("\n")), 200))
    if declared := re.match(r'"?sep=([\t;|,])"?\n', sample):
        return declared[1]
    scores = {}
    for separator in SEPARATORS:
        source = _spaces_only(sample) if separator == " " else sample
        try:
            widths = [len(row) for row in _reader(source, separator)]
        except csv.Error:
            widths = [1]
        width, rows = Counter(widths[::-1]).most_common(1)[0]
        scores[separator] = rows / len(widths) if width > 1 else 0.0
    # Decimal commas split rows evenly too, so they lose to any other separator that does.
    body = "\n".join(sample.split("\n")[-20:][1:])
    with_commas = [word.strip('"') for word in re.split(r"[\s;|]+", body) if "," in word]
    decimal = sum(bool(COMMA_NUMBER.fullmatch(word)) for word in with_commas) > len(with_commas) / 2
    if decimal and max(scores[other] for other in SEPARATORS if other != ",") >= 0.5:
        scores[","] = 0.0
    if max(scores[other] for other in SEPARATORS if other != " ") >= 0.5:
        scores[" "] = 0.0
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _spaces_only(text: str) -> str:
    return "\n".join(line.strip(" ") for line in text.replace("\t", " ").split("\n"))


def _reader(text: str, separator: str) -> Any:
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _measure(text: str, separator: str) -> Array:
    """Return each row's first line, its cells, its filled cells, and where the last of them is."""
    reader, measures, line = _reader(text, separator), [], 1
    try:
        for row in reader:
            row = list(map(str.strip, row))
            last = width = len(row)
            while last and not row[last - 1]:
                last -= 1
            # A stray quote runs on to the next one, and hides whole rows in one cell.
            inner = (part for cell in row for part in cell.split("\n")[1:])
            if reader.line_num > line and any(
                part.count(separator) >= max(1, width - 1) for part in inner
            ):
                raise csv.Error
            measures.append((line, width, width - row.count(""), last))
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"A quote in row {line} is not closed. Close or delete it.") from error
    return np.array(measures).T
