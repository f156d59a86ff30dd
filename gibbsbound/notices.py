"""The package's warnings, and the wording that its messages share."""

import contextlib
import importlib
import inspect
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from types import ModuleType

_CAVEATS: ContextVar[tuple[list[str], bool]] = ContextVar("caveats")


class ConvergenceWarning(UserWarning):
    """A run's estimates cannot be trusted, or a search stopped at its budget.

    Examples
    --------
    >>> import warnings, gibbsbound as gb
    >>> with warnings.catch_warnings(action="ignore", category=gb.ConvergenceWarning):
    ...     gb.sample(X, y, beta=10, draws=5, seed=0).converged
    False
    """


class DataWarning(UserWarning):
    """Something in the data undermines a guarantee or wastes it.

    Examples
    --------
    >>> import warnings, gibbsbound as gb
    >>> with warnings.catch_warnings(action="error", category=gb.DataWarning):
    ...     certificate = gb.certify(X, y, seed=0)  # any doubt would now be an error
    """


class VoidGuarantee(ValueError):
    """A proof is refused, since one of its assumptions is known to be false."""


class Meaningless(ValueError, AttributeError):
    """Something was asked of a result that has no meaning for its problem."""


class MissingCode(ValueError):
    """Something cannot be run, since a file could not hold the user's code."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn, pointing at the first caller outside the package."""
    # The package's own context managers put frames of contextlib among its own.
    inside = (os.path.dirname(__file__) + os.sep, contextlib.__file__)
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(inside):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def caveat(message: str, *, example: str = "", only_loosens: bool = False) -> None:
    """Warn of the data, and keep the warning for the result unless its cause `only_loosens`.

    A result is passed on to others, so an `example` from the cells is shown but not kept.
    """
    kept, quiet = _CAVEATS.get(([], False))
    if message not in kept:
        kept += [] if only_loosens else [message]
        if not quiet:
            warn(f"{message} {example}".rstrip(), DataWarning)


def void(message: str, strict: bool) -> None:
    """Refuse a guarantee that is known to be void or, unless `strict`, keep that as a caveat."""
    if strict:
        raise VoidGuarantee(refusal(message))
    caveat(message)


def refusal(message: str) -> str:
    """Word the refusal of a void guarantee."""
    return (
        f"Nothing is certified. {message} To go on regardless, with this as a caveat, pass "
        "strict=False (--no-strict)."
    )


@contextlib.contextmanager
def keeping_caveats(earlier: Iterable[str] = (), *, quiet: bool = False) -> Iterator[list[str]]:
    """Gather this thread's caveats after some `earlier` ones, whatever the warning filters do."""
    kept = list(earlier)
    token = _CAVEATS.set((kept, quiet))
    try:
        yield kept
    finally:
        _CAVEATS.reset(token)


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values and count the rest."""
    # NumPy's own repr would show np.str_('yes').
    shown = [re.sub(r"^np\.\w+\((.*)\)$", r"\1", repr(value)) for value in values]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(text if len(text) < 60 else text[:57] + "..." for text in shown[:most]) + rest


def optional(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a library that only an extra installs, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, which could not be imported ({error}). "
            f"Install the extra: pip install 'gibbsbound[{extra}]'."
        ) from error
