"""Text that several docstrings share, written once, so that `help` still shows each whole."""

import inspect
from collections.abc import Callable
from typing import TypeVar

Documented = TypeVar("Documented")


def documented(**texts: str) -> Callable[[Documented], Documented]:
    """Return a decorator that puts each text in the place of its ``{name}``."""

    def fill(subject: Documented) -> Documented:
        page = inspect.cleandoc(subject.__doc__ or "")
        for name, text in texts.items():
            page = page.replace(f"{{{name}}}", inspect.cleandoc(text))
        subject.__doc__ = page
        return subject

    return fill
