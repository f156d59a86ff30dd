"""From a file's text to a grid of cells, without title rows and with the header made whole."""

import re
from array import array
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gibbsbound import limits, notices
from gibbsbound.arrays import Array, blocks
from gibbsbound.cli.readers import dialect, header
from gibbsbound.tables import cells

MOST_TITLE_ROWS = 30


@dataclass(frozen=True, eq=False)
class Grid:
    """The cells, (row, column), with the line of the file on which each row starts."""

    cells: Array
    lines: Array
    separator: str
    title_rows: int
    headed: bool  # whether the first row is known to be a header


def read_grid(
    text: str, expected: Collection[str] = (), *, separator: str = "", keep_empty: bool = False
) -> Grid:
    """Split text into cells, without its title rows and empty last columns.

    A row that holds all the `expected` names is the header. A row of nothing but separators is
    dropped, unless `keep_empty`.
    """
    if not text.strip():
        raise ValueError("The file is empty.")
    quote = '"' if separator else dialect.find_quote(text)
    separator = separator or dialect.find_separator(text, quote, expected)
    if separator == " ":
        text = dialect.spaces_only(text)
    # The rows are measured first, so that a table past the limits is never allocated.
    lines, widths, filled, lasts = _measure(text, separator, quote)
    if not filled.any():
        raise ValueError("The file has separators, but nothing between them.")
    grid = _cells(text, separator, quote, len(lines), int(widths.max()))

    rows = np.flatnonzero(filled)
    # A tie goes to the later rows, since titles come first.
    usual = Counter(widths[rows[::-1]].tolist()).most_common(1)[0][0]
    width = int(lasts[rows][widths[rows] == usual].max())
    titles, names = 0, None
    for row in rows[:MOST_TITLE_ROWS]:
        below = grid[rows[titles + 1 :][: header.SAMPLE_ROWS], :width].astype(object)
        words = [cell.strip() for cell in grid[row, : lasts[row]]]
        if names := _header_of(words, below, expected):
            grid[row, :width], widths[row], lasts[row] = names, width, width
            break
        misfit = widths[row] < width or lasts[row] > width
        padded = filled[row] <= width / 2 and lasts[row] < width and words[0] not in below[:, 0]
        comment = words[0].startswith("#") and len(below) > 1 and _starts_above_data(below)
        if not len(below) or cells.NUMBER.fullmatch(words[0]) or not (misfit or padded or comment):
            break
        titles += 1
    rows = rows[titles:]
    if (ragged := (widths[rows] < width) | (lasts[rows] > width)).any():
        row = rows[ragged.argmax()]
        raise ValueError(
            f"Row {lines[row]} has {widths[row]} cells where the others have {width}, split at "
            f"each {dialect.SEPARATORS[separator]}. Complete or delete the row, or quote cells "
            "that contain the separator."
        )
    if keep_empty:
        # In a single column an empty line is all that a missing value leaves.
        records = (widths >= width) | ((width == 1) & (np.arange(len(lines)) < rows[-1]))
        first = rows[0] if titles or names else records.argmax()
        rows = first + np.flatnonzero(records[first:])
    unbroken = rows[-1] - rows[0] == len(rows) - 1
    return Grid(
        grid[slice(rows[0], rows[-1] + 1) if unbroken else rows, :width],
        lines[rows],
        separator,
        titles,
        bool(names),
    )


def _header_of(row: list[str], below: Array, expected: Collection[str]) -> list[str] | None:
    """Return a name for each column, if the row is a header that width alone would not show."""
    width, known = below.shape[1], header.has_names(row, expected)
    if known and len(row) == width:
        return row
    numpy_style = row[0].startswith("#") and not row[0].startswith("# of ")
    short = len(row) == width - 1 and (known or len(row) > 1)
    if not (len(below) and all(row) and (numpy_style or short)):
        return None
    if not known and _starts_above_data(below):
        return None
    if numpy_style:
        # NumPy's savetxt writes its header as a comment.
        names = [name for name in (row[0].removeprefix("#").strip(), *row[1:]) if name]
        return names if len(names) == width and all(map(_is_numeric, below[:20, 0])) else None
    # R writes no heading over its row names.
    unique = len(set(below[:, 0])) == len(below)
    fractions = sum(bool(re.fullmatch(r"-?\d*\.\d+", cell)) for cell in below[:20, 0]) > 10
    return ["", *row] if unique and not fractions and not all(map(_is_numeric, row)) else None


def _starts_above_data(grid: Array) -> bool:
    return grid[0, 0].startswith("#") or header.is_heading(grid)


def _is_numeric(cell: str) -> bool:
    return cells.is_missing(cell.strip()) or header.is_value(cell.strip())


def _cells(text: str, separator: str, quote: str, rows: int, width: int) -> Array:
    limits.check_shape(rows, width)
    limits.check_memory(16.0 * rows * width, "This file", "Use fewer rows or columns.")
    grid = np.empty((rows, width), np.dtypes.StringDType())
    reader = dialect.reader(text, separator, quote)
    # Only one block at a time is held as Python's own strings.
    for block in blocks(rows, 8 * width):
        part = islice(reader, block.stop - block.start)
        grid[block] = [
            row if len(row) == width else row + [""] * (width - len(row)) for row in part
        ]
    return grid


def _measure(text: str, separator: str, quote: str) -> Array:
    """Return each row's first line, its cells, its filled cells, and where the last of them is."""
    reader, measures, line = dialect.reader(text, separator, quote), array("q"), 1
    lines: list[str] = []
    for row in reader:
        row = list(map(str.strip, row))
        last = width = len(row)
        if width > limits.FEATURES:
            limits.check_shape(0, width)
        while last and not row[last - 1]:
            last -= 1
        if reader.line_num > line:
            lines = lines or text.split("\n")
            _check_quotes(lines[line - 1 : reader.line_num], line, width, separator, quote)
        measures.extend((line, width, width - row.count(""), last))
        line = reader.line_num + 1
    # The csv module closes, without a word, a quote that is still open at the end of the text.
    last_line = text.rstrip("\n").rpartition("\n")[2]
    if measures[-4] == reader.line_num and last_line.count(quote) % 2:
        _check_quotes([last_line], reader.line_num, 0, separator, quote)
    return np.array(measures).reshape(-1, 4).T


def _check_quotes(lines: list[str], first: int, width: int, separator: str, quote: str) -> None:
    """Refuse a record of several lines unless its quotes wrap whole cells, as in RFC 4180."""
    gap = re.escape(separator)
    cell = rf"(?: *{quote}(?:[^{quote}]|{quote}{quote})*+{quote} *|(?! *{quote})[^{gap}\n]*)"
    if not re.fullmatch(rf"{cell}(?:{gap}{cell})*", "\n".join(lines)):
        raise ValueError(f"A quote in row {first} is not closed. Close or delete it.")
    # A stray quote runs on to the next one, and hides whole rows in one cell.
    if width > 1 and all(line.count(separator) == width - 1 for line in lines):
        notices.caveat(
            f"A quoted cell runs from row {first} to row {first + len(lines) - 1}, though each of "
            "those looks like a record. If they are, delete the quotes."
        )
