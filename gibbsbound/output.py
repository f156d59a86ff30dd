"""Writing files so that a failure never damages what was there."""

import os
import secrets
import shutil
from pathlib import Path
from typing import NamedTuple

SPARE_BYTES = 2**20


class Kind(NamedTuple):
    """A kind of file that is written: what it is, how it starts, and its usual suffixes."""

    name: str
    start: bytes
    suffixes: tuple[str, ...]


RESULT = Kind("saved result", b"\x89HDF", (".nc", ".nc4"))
RULE = Kind("exported rule", b'{\n "format": "gibbsbound rule"', (".json",))
PAGE = Kind("report", b"<!DOCTYPE html>", (".html", ".htm"))


def same_file(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> bool:
    """Whether two paths lead to one file, or would once it is written."""
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def check_writable(path: str | os.PathLike[str], kind: Kind | None = None) -> None:
    """Raise now, before a long run, if `write` is sure to fail later."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder. Name a file in it.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist. Make it first.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is not a regular file. Choose another path.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"Cannot write {path}: it is read-only. Choose another path.")
    if kind and target.exists() and target.suffix.lower() not in kind.suffixes:
        with target.open("rb") as file:
            start = file.read(len(kind.start))
        if start not in (b"", kind.start):
            raise ValueError(
                f"Writing {path} would overwrite a file that is no {kind.name}, and may be an "
                "input. Choose another path, or delete it first."
            )
    trial = _temporary(target)
    try:
        trial.touch(exist_ok=False)
        trial.unlink()
    except OSError as error:
        raise _explained(error, path) from error
    if shutil.disk_usage(target.parent).free < SPARE_BYTES:
        raise OSError(f"Cannot write {path}: the disk is full. Free some space.")


def write(
    path: str | os.PathLike[str], content: bytes | memoryview, kind: Kind | None = None
) -> None:
    """Replace the file at `path` in one step, or leave it as it was."""
    check_writable(path, kind)
    target = Path(os.path.realpath(path))
    temporary = _temporary(target)
    try:
        with temporary.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        raise _explained(error, path) from error
    finally:
        temporary.unlink(missing_ok=True)


def _temporary(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")


def _explained(error: OSError, path: str | os.PathLike[str]) -> OSError:
    reason = error.strerror or error
    return type(error)(f"Cannot write {path}: {reason}. Free some space or choose another path.")
