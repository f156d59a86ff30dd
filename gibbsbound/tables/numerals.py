"""Decimal commas and thousands marks: one convention for a whole file, never guessed."""

import re
from collections.abc import Mapping, Sequence

from gibbsbound.arrays import Array
from gibbsbound.tables import cells

GAPS = " '\u00a0\u202f"
MARKED = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
SPACED = re.compile(rf"[-+]?\d{{1,3}}([{GAPS}]\d{{3}})+([.,]\d+)?", re.ASCII)
GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d*)?", re.ASCII)
    for mark, other in (".,", ",.")
}

Spelt = tuple[Array, list[str]]  # each cell's code, and the text of each code


def plain(cell: str, mark: str) -> str:
    """Return a number as Python spells it, given the decimal mark. Other text is left alone."""
    number = _tidy(cell)
    if not MARKED.fullmatch(number):
        return cell
    other = "," if mark == "." else "."
    if GROUPED[mark].fullmatch(number):
        number = number.replace(other, "")
    # Under a decimal comma, a point that is left over must not pass as a decimal point.
    return f"{cell} (sic)" if other in number and mark == "," else number.replace(mark, ".")


def decimal_mark(columns: Mapping[str, Spelt], lines: Sequence[int], separator: str) -> str:
    """Return the decimal mark that the numbers prove. A cell like 1,234 proves neither."""
    proof: dict[str, str] = {}
    doubt: dict[str, str] = {}
    grouping = False
    for name, (codes, spellings) in columns.items():
        numbers = [(code, _tidy(cell)) for code, cell in enumerate(spellings)]
        numbers = [(code, cell) for code, cell in numbers if MARKED.fullmatch(cell)]
        for code, cell in numbers if 2 * len(numbers) >= sum(map(bool, spellings)) else ():
            marks = [mark for mark in ".," if cells.NUMBER.fullmatch(plain(cell, mark))]
            if len(marks) == 1:
                found, mark = proof, marks[0]
                grouping |= bool(GROUPED[mark].fullmatch(cell))
            elif marks and ("," in cell or "." in cell):
                found, mark = doubt, "," if "," in cell else "."
            else:
                continue
            if mark not in found:
                found[mark] = f"{cell!r} in row {lines[(codes == code).argmax()]}, column {name!r}"
    if len(proof) == 2:
        raise ValueError(
            f"The file mixes decimal marks: {proof['.']} and {proof[',']}. Use one throughout, "
            "or name a column of codes with --categorical."
        )
    mark = next(iter(proof), "," if separator == ";" and "," in doubt else ".")
    other = "," if mark == "." else "."
    if other in doubt and not grouping and not (mark == "." and proof and separator == ","):
        raise ValueError(
            f"{doubt[other]} could be a decimal or in the thousands. Give the decimal mark "
            "with --decimal point or --decimal comma."
        )
    return mark


def _tidy(cell: str) -> str:
    cell = cell.replace("−", "-")
    return re.sub(f"[{GAPS}]", "", cell) if SPACED.fullmatch(cell) else cell
