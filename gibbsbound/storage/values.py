"""Labels that JSON cannot hold, as a tag and some text. Reading one runs no code from the file."""

import datetime
import enum
import sys
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from pathlib import PurePath
from typing import Any
from uuid import UUID

import numpy as np

from gibbsbound import notices

Codec = tuple[type, Callable[[Any], Any], Callable[[Any], Any]]


def encode(value: Any) -> Any:
    """Return a value as JSON holds it."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    for tag, (kind, spell, _) in _codecs().items():
        if isinstance(value, kind):
            return {"value": tag, "text": spell(value)}
    if isinstance(value, np.generic):
        return encode(value.item())
    notices.warn(
        f"A file cannot hold a {type(value).__name__}, so {value!r} is saved as its text.",
        notices.DataWarning,
    )
    return str(value)


def decode(node: dict[str, Any]) -> Any:
    """Invert `encode`."""
    return _codecs()[node["value"]][2](node["text"])


def _codecs() -> dict[str, Codec]:
    """Return each tag's type, and its ways to text and back. A subclass precedes its base."""
    import pandas as pd

    return {
        "enum": (enum.Enum, _spell_member, _member),
        "bytes": (bytes, bytes.hex, bytes.fromhex),
        "datetime64": (np.datetime64, _spell_numpy_time, _numpy_time),
        "timedelta64": (np.timedelta64, _spell_numpy_time, _numpy_time),
        "Timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
        "Timedelta": (pd.Timedelta, str, pd.Timedelta),
        "Period": (pd.Period, lambda p: [str(p), p.freqstr], lambda parts: pd.Period(*parts)),
        "Interval": (
            pd.Interval,
            lambda span: [encode(part) for part in (span.left, span.right, span.closed)],
            lambda parts: pd.Interval(*(decode(p) if isinstance(p, dict) else p for p in parts)),
        ),
        **{
            kind.__name__: (kind, kind.isoformat, kind.fromisoformat)
            for kind in (datetime.datetime, datetime.date, datetime.time)
        },
        "timedelta": (
            datetime.timedelta,
            lambda span: [span.days, span.seconds, span.microseconds],
            lambda parts: datetime.timedelta(*parts),
        ),
        **{
            kind.__name__: (kind, str, kind)
            for kind in (Decimal, Fraction, complex, UUID, PurePath)
        },
    }


def _spell_numpy_time(value: Any) -> list[Any]:
    return [int(value.astype(np.int64)), value.dtype.str]


def _numpy_time(parts: list[Any]) -> Any:
    return np.int64(parts[0]).astype(parts[1])


def _spell_member(member: enum.Enum) -> list[str]:
    return [type(member).__module__, type(member).__qualname__, member.name, str(member)]


def _member(parts: list[str]) -> Any:
    """Return an enumeration's member if its module is loaded already, and otherwise its text."""
    module, path, name, text = parts
    kind: Any = reduce(
        lambda owner, part: getattr(owner, "__dict__", {}).get(part),
        path.split("."),
        sys.modules.get(module),
    )
    return kind.__members__.get(name, text) if isinstance(kind, enum.EnumType) else text
