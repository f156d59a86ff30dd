"""Knowing a user's code again: a file never holds it, and it may have been changed."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

Rebuilt = TypeVar("Rebuilt")


class Supplied(NamedTuple):
    """What `load` was given."""

    transformers: Sequence[Any]
    functions: Sequence[Any]


def recognised(
    candidates: Iterable[Any], rebuild: Callable[[Any], Rebuilt | None], fault: str
) -> Rebuilt | None:
    """Return what is rebuilt from the first candidate that repeats the outputs in a file.

    One that cannot even be tried, with a ValueError, may be meant for another part of the result.
    If some were tried in vain, that is the `fault`.
    """
    tried = False
    for candidate in candidates:
        with suppress(ValueError):
            if (rebuilt := rebuild(candidate)) is not None:
                return rebuilt
            tried = True
    if tried:
        raise ValueError(fault)
    return None


def changed(name: str) -> ValueError:
    """Return the refusal of a user's code that no longer does what was certified."""
    return ValueError(
        f"{name} no longer gives what it gave when it was certified: something that it reads has "
        "been refitted or changed, so the bound is not about it. Restore that, or certify again."
    )
