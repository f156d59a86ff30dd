"""How the training cells were written. A model keeps this, and reads new rows the same way."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from gibbsbound.tables import cells


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """What a few new rows could not show by themselves.

    Attributes
    ----------
    missing : tuple of str
        The words and numbers that stand for no value, besides an empty cell.
    declared : mapping
        By column: those words, in capitals, that it declared as categories, and so keeps.
    decimal, thousands : str and bool
        The decimal mark, or "" if none was seen, and whether the other mark grouped thousands.
    units : mapping
        By column: a currency sign, "%", "duration", or one of the kinds of date in `times`.
    numbered : bool
        Whether the columns were labelled 0, 1, 2, ..., as pandas does by default.
    separator : str
        The file's separator, or "" for anything but delimited text.
    """

    missing: tuple[str, ...] = cells.MISSING
    declared: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    decimal: str = ""
    thousands: bool = False
    units: Mapping[str, str] = field(default_factory=dict)
    numbered: bool = False
    separator: str = ""

    def declaring(self, columns: Mapping[str, Any]) -> Self:
        """Note each category of the training columns that is spelt as a usual word for no value."""
        words = {
            name: tuple(w for w in map(cells.text, column.dtype.categories) if cells.is_missing(w))
            for name, column in columns.items()
            if column.dtype.name == "category" and self.missing == cells.MISSING
        }
        return replace(self, declared={n: tuple(map(str.upper, w)) for n, w in words.items() if w})

    def missing_in(self, column: str | None) -> list[str]:
        """Return the words that stand for no value in one column."""
        kept = self.declared.get(column or "", ())
        return [word for word in self.missing if word.upper() not in kept]


@dataclass(frozen=True, kw_only=True)
class Schema(Conventions):
    """The conventions of its cells, and what its columns were for."""

    charset: str = ""  # the text encoding that the user named, if any
    header: tuple[str, ...] = ()  # all its columns, used or not, in order
    first_index: int | None = None  # the number of a LIBSVM file's first feature
    label: str | None = None  # the label's column
    labels: tuple[str, ...] = ()  # the classes as they were typed
    positive: str | None = None  # the one that was taken against the rest
    group: str | None = None  # the column that named each row's group


def schema_of(known: Conventions) -> Schema:
    """Return any conventions as a schema. One from Python says nothing of a file."""
    return Schema(**vars(known))


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Where some cells come from: Python, unless `separator` is given."""

    place: cells.Place = "row {}".format
    separator: str | None = None  # "" for a file whose numbers are not text
    decimal: str = ""  # the mark that the user gave

    def as_categories(self, name: str) -> str:
        """Say how to have a column taken as categories."""
        in_python = self.separator is None
        return "use .astype('category')" if in_python else f"pass --categorical {name!r}"
