"""Dates as seconds since 1970 (UTC), and durations as seconds."""

import re
from typing import Any

import numpy as np

from gibbsbound.arrays import Array

CLOCK = r"([ T]\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?( ?(Z|UTC|[-+]\d\d:?\d\d))?)?"
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
YEAR_FIRST = rf"\d{{4}}(-\d\d?-|/\d\d?/)\d\d?|\d\d?[- ]{MONTH}[- ]\d{{4}}|{MONTH} \d\d?,? \d{{4}}"
PLAIN_DATE = re.compile(rf"({YEAR_FIRST}){CLOCK}", re.IGNORECASE)
LOCAL_DATE = re.compile(rf"(\d\d?)[-/.](\d\d?)[-/.]\d{{4}}{CLOCK}", re.IGNORECASE)
# Without its century, or with points, a date is recognised but not read.
UNREAD_DATE = rf"\d\d?([-/.]\d\d?[-/.]|[- ]{MONTH}[- ])\d\d|\d{{4}}\.\d\d?\.\d\d?"
ANY_DATE = re.compile(rf"{PLAIN_DATE.pattern}|{LOCAL_DATE.pattern}|({UNREAD_DATE}){CLOCK}", re.I)
DURATION = re.compile(r"(-?\d+ days?,? \+?)?\d+:\d\d:\d\d(\.\d+)?|-?\d+ days?")
DATE, DAY_FIRST, MONTH_FIRST, SPAN = "date", "date, day first", "date, month first", "duration"


def from_dtype(values: Any) -> tuple[Array, str] | None:
    """Return a column's seconds and its unit, if its dtype is a date's or a duration's."""
    if values.dtype.kind not in "mM" and not values.dtype.name.startswith("period"):
        return None
    import pandas as pd

    series = pd.Series(values)
    if values.dtype.kind == "m":
        return series.dt.total_seconds().to_numpy(float, na_value=np.nan), SPAN
    return _since_1970(series if values.dtype.kind == "M" else series.dt.start_time), DATE


def from_text(spellings: list[str], known_unit: str) -> tuple[Array, str] | None:
    """Return the seconds of each spelling and their unit, if all are dates or all durations.

    03/04/2021 is read only if another date, or else the model, shows which is the day.
    """
    filled = [cell for cell in spellings if cell]
    if not (filled and (ANY_DATE.fullmatch(filled[0]) or DURATION.fullmatch(filled[0]))):
        return None
    import pandas as pd

    if all(map(DURATION.fullmatch, filled)):
        series = pd.Series([cell or None for cell in spellings], dtype=object)
        return pd.to_timedelta(series).dt.total_seconds().to_numpy(float, na_value=np.nan), SPAN
    if all(map(PLAIN_DATE.fullmatch, filled)):
        unit = DATE
    elif all(map(LOCAL_DATE.fullmatch, filled)):
        parts = np.array([re.split(r"\D", cell)[:2] for cell in filled], int)
        proved = {(True, False): DAY_FIRST, (False, True): MONTH_FIRST, (False, False): known_unit}
        unit = proved.get((parts[:, 0].max() > 12, parts[:, 1].max() > 12), "")
        if unit not in (DAY_FIRST, MONTH_FIRST):
            return None
    else:
        return None
    if unit != DATE:
        order = r"\3-\2-\1" if unit == DAY_FIRST else r"\3-\1-\2"
        spellings = [re.sub(r"^(\d+)\D(\d+)\D(\d+)", order, cell) for cell in spellings]
    try:
        # One at a time, since pandas 2 holds a parsed column in nanoseconds, which end in 2262.
        moments = [np.datetime64(pd.Timestamp(cell).asm8, "us") for cell in spellings]
    except ValueError:
        return None
    return _since_1970(pd.Series(np.array(moments))), unit


def _since_1970(dates: Any) -> Array:
    import pandas as pd

    moments = pd.to_datetime(dates, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    return np.where(np.isnat(moments), np.nan, moments.astype(np.int64) / 1e6)
