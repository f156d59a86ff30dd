"""Deciding whether a file's first row is a header."""

import unicodedata
from collections import Counter
from collections.abc import Collection
from itertools import pairwise

from gibbsbound.arrays import Array
from gibbsbound.tables import cells, numerals, times

SAMPLE_ROWS = 5000


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a truth value or a time, and so is unlikely to be a name."""
    is_time = times.ANY_DATE.fullmatch(cell) or times.DURATION.fullmatch(cell)
    return numerals.is_number(cell) or cell.lower() in cells.TRUTH or bool(is_time)


def fold(name: str) -> str:
    """Return a column's name without its case, its spacing and NumPy's comment sign."""
    return cells.fold(unicodedata.normalize("NFC", name).replace("_", " ")).removeprefix("#")


def has_names(row: Collection[str], expected: Collection[str]) -> bool:
    """Whether a row holds all of a model's names."""
    return bool(expected) and set(map(fold, expected)) <= set(map(fold, row))


def votes(grid: Array) -> list[str | None]:
    """Say of each cell in the first row how it compares with those below it."""
    return [_vote(cell.strip(), grid[1:SAMPLE_ROWS, place]) for place, cell in enumerate(grid[0])]


def is_heading(grid: Array) -> bool:
    """Whether the first row is clearly unlike the rows below it."""
    tally = Counter(votes(grid))
    return tally["title"] + tally["new word"] > tally["number"] + tally["known word"]


def has_header(grid: Array, line: int) -> bool:
    """Let each column vote on whether its first cell is like the rest, and refuse a close call."""
    firsts = [cell.strip() for cell in grid[0]]
    if len(grid) == 1:
        return not any(map(is_value, firsts))
    cast = votes(grid)
    tally = Counter(cast)
    titles, like_data = tally["title"] + tally["new word"], tally["number"] + tally["known word"]
    # pandas heads unnamed columns 0, 1, 2, ..., and years make headings too.
    numbers = [cell for cell, vote in zip(firsts, cast, strict=True) if vote == "number"]
    counting = all(cell.isascii() and cell.isdigit() and len(cell) < 9 for cell in numbers) and all(
        int(after) == int(before) + 1 for before, after in pairwise(numbers)
    )
    # In a short file any word can be new, so new words alone do not outvote a number.
    if titles > like_data and (tally["title"] or not numbers):
        return True
    headed = tally["title"] or (cast[-1] == "new word" and len(grid) > 10)
    if counting and len(numbers) > 1 and headed and not tally["known word"]:
        return True
    suspicious = tally["title"] or cast[-1] == "new word" or (counting and len(numbers) > 3)
    if like_data and not suspicious:
        return False
    odd = next((place for place, vote in enumerate(cast) if vote in ("title", "new word")), 0)
    raise ValueError(
        f"Row {line} could be a header or data: see {firsts[odd]!r} in column {odd + 1}. "
        "Say which with --header or --no-header."
    )


def _vote(first: str, below: Array) -> str | None:
    values = [cell for cell in map(str.strip, below) if not cells.is_missing(cell)]
    if cells.is_missing(first) or not values:
        return None
    if is_value(first):
        return "number"
    if sum(map(is_value, values[:200])) > len(values[:200]) / 2:
        return "title"
    levels = {cell.casefold() for cell in values}
    if first.casefold() in levels:
        return "known word"
    return "new word" if len(levels) <= max(2, len(values) / 4) else None
