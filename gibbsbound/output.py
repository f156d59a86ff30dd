"""Writing files so that a failure never damages what was there."""

import os
import secrets
import shutil
from pathlib import Path

SPARE_BYTES = 2**20


def check_writable(path: str | os.PathLike[str]) -> None:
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
    trial = _temporary(target)
    try:
        trial.touch(exist_ok=False)
        trial.unlink()
    except OSError as error:
        raise _explained(error, path) from error
    if shutil.disk_usage(target.parent).free < SPARE_BYTES:
        raise OSError(f"Cannot write {path}: the disk is full. Free some space.")


def write(path: str | os.PathLike[str], content: bytes | memoryview) -> None:
    """Replace the file at `path` in one step, or leave it as it was."""
    check_writable(path)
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
