"""What a cell means: a number, a category or nothing. Files and arrays share these rules."""

import re
import unicodedata
from collections.abc import Callable
from numbers import Integral, Real

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null", "<na>"})
TRUTH = {"false": 0.0, "true": 1.0}
NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
MOSTLY, PARTLY = 0.8, 0.2  # shares of a column's cells that are numbers

Place = Callable[[int], str]  # says where a row is, in the user's terms


def text(value: object) -> str:
    """Spell a value as a category, so that 1 and 1.0 agree."""
    if isinstance(value, bool | np.bool_):
        return str(bool(value))
    if isinstance(value, Integral):
        return str(int(value))
    if isinstance(value, Real):
        return repr(float(value) + 0.0).removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    return unicodedata.normalize("NFC", str(value)).strip()


def is_missing(cell: str) -> bool:
    """Whether a stripped cell stands for no value."""
    return cell.lower() in MISSING


def distinct(values: object) -> tuple[Array, list[str]]:
    """Return each value's code, and the text of each code. A missing value's text is empty."""
    import pandas as pd

    column = values if isinstance(values, pd.Series) else pd.Series(values, dtype=object)
    codes, uniques = column.factorize()
    spellings = [text(value) for value in uniques]
    return codes, ["" if is_missing(cell) else cell for cell in spellings] + [""]


def numbers(
    name: str, codes: Array, spellings: list[str], place: Place, cure: str, *, required: bool
) -> Array | None:
    """Return a column's numbers, or None if it holds categories.

    A column that is `required` to be numbers, or mostly is, must be so throughout.
    """
    if all(cell.lower() in TRUTH or not cell for cell in spellings):
        return np.array([TRUTH.get(cell.lower(), np.nan) for cell in spellings])[codes]
    parsed = np.array([float(cell) if NUMBER.fullmatch(cell) else np.nan for cell in spellings])
    values = parsed[codes]
    wordy = (np.isnan(parsed) & np.array([bool(cell) for cell in spellings]))[codes]
    words, numeric = int(wordy.sum()), int((~np.isnan(values)).sum())
    if not words:
        return values
    row = int(wordy.argmax())
    fault = f"{spellings[codes[row]]!r} in {place(row)}, column {name!r}, is not a number"
    if required:
        raise ValueError(f"{fault}, but the model was fitted to numbers there. Correct the cell.")
    if numeric >= MOSTLY * (numeric + words) or (words == 1 and numeric > 1):
        raise ValueError(
            f"{fault}, though {numeric} other cells there are. Correct it, leave it empty, or "
            f"{cure} to take the column as categories."
        )
    if numeric >= PARTLY * (numeric + words) or len(np.unique(codes[~np.isnan(values)])) > 10:
        notices.warn(
            f"{fault}, so the whole column is taken as categories, though {numeric} of its cells "
            "are numbers. Correct the others if it is meant to be numeric.",
            notices.DataWarning,
        )
    return None
