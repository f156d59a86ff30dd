"""Decimal marks, thousands marks, and currency and percent signs: proved, never guessed."""

import re
from collections.abc import Mapping

from gibbsbound import notices
from gibbsbound.tables import cells
from gibbsbound.tables.conventions import Conventions, Origin

GAPS = " '\u00a0\u202f"
MARKED = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
SPACED = re.compile(rf"[-+]?\d{{1,3}}([{GAPS}]\d{{3}})+([.,]\d+)?", re.ASCII)
GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d*)?", re.ASCII)
    for mark, other in (".,", ",.")
}
SIGN = re.compile(r"[%€£¥₹₩₽₺₪₫¢]|(?:R|US|A|C)?\$")
OTHER = {".": ",", ",": "."}
BRACKETED = re.compile(rf"\( *([.,]?\d[\d.,{GAPS}]*?) *\)", re.ASCII)  # an accountant's minus
MOST_ANSWERS = 40  # distinct values in a column that may hold lists such as "1,2"


def without_sign(cell: str) -> tuple[str, str]:
    """Split a cell such as "($5,130)" or "24.8 %" into its number and its sign, if it has one."""
    sign = SIGN.search(cell)
    if sign is None or re.search(r"\d.*" + re.escape(sign[0]) + r".*\d", cell):
        return cell, ""
    number = (cell[: sign.start()].strip() + cell[sign.end() :].strip()).replace("−", "-")
    return (number, sign[0]) if MARKED.fullmatch(_tidy(number)) else (cell, "")


def is_number(cell: str) -> bool:
    """Whether a cell is written as a number, whichever its marks turn out to mean."""
    return bool(MARKED.fullmatch(_tidy(without_sign(cell)[0])))


def has_comma(cell: str) -> bool:
    """Whether a cell is a number with a comma in it."""
    return "," in cell and is_number(cell)


def pointed(cell: str) -> str:
    """Return a cell with a point for its decimal comma, if that makes it a number."""
    number = plain(cell, ",")
    return number if "," in cell and cells.NUMBER.fullmatch(number) else cell


def plain(cell: str, mark: str) -> str:
    """Return a number as Python spells it, given the decimal mark. Other text is left alone."""
    number = _tidy(cell)
    if isinstance(cell, cells.Typed) or not MARKED.fullmatch(number):
        return cell
    if GROUPED[mark].fullmatch(number):
        number = number.replace(OTHER[mark], "")
    # Under a decimal comma, a point that is left over must not pass as a decimal point.
    return f"{cell} (sic)" if "." in number and mark == "," else number.replace(mark, ".")


def marks(
    columns: Mapping[str, cells.Spelt], origin: Origin, known: Conventions
) -> tuple[str, bool]:
    """Return the decimal mark, and whether the other one groups thousands.

    The cells' own proof comes first. A cell like 1,234 proves nothing, and is then read as in
    training, if the file is written like the training file.
    """
    proof, doubt, grouping = _evidence(columns, origin.place)
    if origin.decimal:
        return origin.decimal, grouping or OTHER[origin.decimal] in doubt
    if len(proof) == 2:
        raise ValueError(
            f"The file mixes decimal marks: {proof['.']} and {proof[',']}. Use one throughout, "
            "or name a column of codes with --categorical."
        )
    inherited = known.decimal and origin.separator in (known.separator, None)
    usual = known.decimal if inherited else "," if origin.separator == ";" and "," in doubt else "."
    mark = next(iter(proof), usual)
    grouping |= bool(inherited and known.thousands and mark == known.decimal)
    # Once the file has proved the mark that goes with its separator, the other means thousands.
    customary = (mark, origin.separator) in ((".", ","), (",", ";"))
    grouping |= customary and bool(proof) and OTHER[mark] in doubt
    contested = not proof and known.thousands and mark != known.decimal and origin.separator == ";"
    cell = doubt.get(mark) if contested else None if grouping else doubt.get(OTHER[mark])
    if cell:
        cure = "Give the decimal mark with --decimal point or --decimal comma."
        raise ValueError(
            f"{cell} could be a decimal or in the thousands. "
            + ("Convert the column to numbers." if origin.separator is None else cure)
        )
    if mark == "," and known.decimal != ",":
        _warn_of_lists(columns, origin)
    return mark, grouping


def _evidence(
    columns: Mapping[str, cells.Spelt], place: cells.Place
) -> tuple[dict[str, str], dict[str, str], bool]:
    """Return a cell that proves each mark, one that has it in doubt, and whether any is grouped."""
    proof: dict[str, str] = {}
    doubt: dict[str, str] = {}
    grouping = False
    for name, (codes, spellings) in columns.items():
        split = ((code, *without_sign(cell)) for code, cell in enumerate(spellings))
        numbers = [(code, _tidy(cell), sign) for code, cell, sign in split]
        numbers = [entry for entry in numbers if MARKED.fullmatch(entry[1])]
        for code, cell, sign in numbers if 2 * len(numbers) >= sum(map(bool, spellings)) else ():
            fitting = [mark for mark in ".," if cells.NUMBER.fullmatch(plain(cell, mark))]
            if isinstance(spellings[code], cells.Typed):
                continue
            if len(fitting) == 2 and sign in ("$", "£") and "," in cell:
                fitting = ["."]  # dollars and pounds are not written with a decimal comma
            if len(fitting) == 1:
                evidence, mark = proof, fitting[0]
                grouping |= bool(GROUPED[mark].fullmatch(cell))
            elif fitting and ("," in cell or "." in cell):
                evidence, mark = doubt, "," if "," in cell else "."
            else:
                continue
            if mark not in evidence:
                row = int((codes == code).argmax())
                evidence[mark] = f"{spellings[code]!r} in {place(row)}, column {name!r}"
    return proof, doubt, grouping


def _warn_of_lists(columns: Mapping[str, cells.Spelt], origin: Origin) -> None:
    """Warn of columns whose decimal commas could be lists of answers, such as "1,2"."""
    for name, (_, spellings) in columns.items():
        pairs = [cell for cell in spellings if "," in cell]
        lists = all(re.fullmatch(r"\d\d?,[1-9]\d?", cell) for cell in pairs)
        if pairs and lists and (len(spellings) <= MOST_ANSWERS or origin.separator == ","):
            notices.caveat(
                f"Column {name!r} is read with a decimal comma, so {pairs[0]!r} is "
                f"{plain(pairs[0], ',')}. If its cells are lists, {origin.as_categories(name)}; "
                "if not, --decimal comma silences this."
            )


def _tidy(cell: str) -> str:
    cell = (
        f"-{bracketed[1]}" if (bracketed := BRACKETED.fullmatch(cell)) else cell.replace("−", "-")
    )
    return re.sub(f"[{GAPS}]", "", cell) if SPACED.fullmatch(cell) else cell
