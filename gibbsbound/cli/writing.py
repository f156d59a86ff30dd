"""CSV output in which users' text stays text."""

from typing import TYPE_CHECKING

from gibbsbound.tables import cells

if TYPE_CHECKING:
    import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@")


def as_csv(table: "pd.DataFrame") -> str:
    """Return a table as CSV, without its index, safe to open in a spreadsheet."""
    return table.map(inert).rename(columns=inert).to_csv(index=False, lineterminator="\n")


def inert(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str) or value in ("+", "-") or cells.NUMBER.fullmatch(value):
        return value
    return f"'{value}" if value.lstrip().startswith(FORMULA_STARTS) else value
