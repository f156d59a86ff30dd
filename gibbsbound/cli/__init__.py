"""The `gibbsbound` command."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

from gibbsbound.cli.parser import build_parser
from gibbsbound.display import printable

BAD_INPUT, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    status = 0
    try:
        options = build_parser().parse_args(arguments)
        from gibbsbound.cli import commands  # slow, so --help does without it

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            status = getattr(commands, options.command)(options) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        _abandon_output()  # the reader, such as `head`, has had enough
    except OSError as error:
        try:
            sys.stdout.flush()
        except OSError:
            _abandon_output()
            error.filename = "The output is incomplete"
        _say("error", f"{error.filename}: {error.strerror}." if error.filename else error)
        return BAD_INPUT
    except (ImportError, ValueError) as error:
        _say("error", error)
        return BAD_INPUT
    except MemoryError:
        _say("error", "Out of memory. Use fewer rows or columns, or a lower degree.")
        return BAD_INPUT
    except KeyboardInterrupt:
        _say("interrupted", "there is no result. With --checkpoint, a run can be resumed.")
        return INTERRUPTED
    return status


def run() -> None:
    """Run the command line's command, and exit."""
    if isinstance(getattr(sys.stdout, "buffer", None), io.RawIOBase):
        # Under PYTHONUNBUFFERED, the rest of a write that only partly fits is dropped silently.
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(sys.stdout.buffer), sys.stdout.encoding)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if sys.argv[1:2] == ["predict"] and hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Most objects are the imported libraries', and collecting among them finds nothing.
    gc.set_threshold(500_000)
    status = main()
    gc.freeze()
    if status == INTERRUPTED:
        os._exit(status)  # a normal exit would wait for threads that are still computing
    sys.exit(status)


def _abandon_output() -> None:
    """Keep Python from trying again, as it exits, to write what could not be written."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _say(kind: str, message: object) -> None:
    line = printable(" ".join(str(message).split()))
    print(f"gibbsbound: {kind}: {line}", file=sys.stderr, flush=True)
