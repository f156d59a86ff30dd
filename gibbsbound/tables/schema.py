"""What the command knows of a training file, so that it can read others in the same way."""

from dataclasses import dataclass

from gibbsbound.tables.conventions import Conventions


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
