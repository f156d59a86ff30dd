"""A study's slow decisions and its unfinished jobs on disk, so that it can go on after a kill.

Jobs are filed under a digest of their plan, so no run is ever mixed with another.
"""

import io
import json
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gibbsbound import notices, output
from gibbsbound.arrays import Array, digest
from gibbsbound.engine.jobs import Job
from gibbsbound.storage import trees

FORMAT_VERSION = 7
INTERVAL_SECONDS = 1.0

Decision = TypeVar("Decision")


class Checkpoint:
    """A NumPy archive, without pickles, of a JSON header, the decisions and the jobs' arrays."""

    def __init__(self, path: Path, header: dict[str, Any], arrays: dict[str, Array]) -> None:
        self.path, self._header, self._arrays = path, header, arrays
        self.seed = int(header["seed"]) if header else None  # of the run that wrote the file
        self._decisions = json.loads(str(arrays.pop("decisions", "[]")))
        self._asked, self._interval = 0, INTERVAL_SECONDS

    def claim(self, **identity: object) -> None:
        """Start the file for one study, or refuse it if another study wrote it."""
        header = {"format": FORMAT_VERSION, **identity}
        if self._header and self._header != header:
            different = [k for k in header | self._header if self._header.get(k) != header.get(k)]
            raise ValueError(
                f"The checkpoint {self.path} is from a run with other {' and '.join(different)}. "
                "Repeat that run's call to resume it, or name a new file."
            )
        if not self._header:
            self._header = header
            self._write()

    def remember(
        self, decide: Callable[[], Decision], sign: Callable[[], Any] = list, subject: str = ""
    ) -> Decision:
        """Return the next stored decision, or else make it and store it.

        `sign` gives numbers that any edit to the `subject` would change. If they have changed, this
        decision, all later ones and every job are dropped.
        """
        number, signature, due = self._asked, np.array(sign()), self.due()
        self._asked += 1
        if number < len(self._decisions):
            known, decision = trees.decode(self._decisions[number], self._arrays)
            if known.shape == signature.shape and np.allclose(known, signature):
                return decision
            notices.warn(
                f"The checkpoint {self.path} is from before a change to {subject}. Runs are never "
                "mixed, so this one starts afresh.",
                UserWarning,
            )
            del self._decisions[number:]
            self._arrays = {name: array for name, array in self._arrays.items() if "." not in name}
        decision = decide()
        self._decisions.append(trees.encode((signature, decision), self._arrays, "decision"))
        if time.monotonic() > due:
            self._write()
        return decision

    def resume(self, jobs: Sequence[Job]) -> str:
        """Restore new jobs if the file holds them, and return the name to save them under."""
        name = digest(*_leaves(jobs[0].schedule), *(job.state()["words"] for job in jobs))[:24]
        for index, job in enumerate(jobs):
            if f"{name}.{index}.words" in self._arrays:
                job.restore({key: self._arrays[f"{name}.{index}.{key}"] for key in job.state()})
        return name

    def due(self) -> float:
        """Return the time on the monotonic clock at which to save next."""
        return time.monotonic() + self._interval

    def save(self, name: str, jobs: Sequence[Job]) -> None:
        """Write the jobs, which must be at rest."""
        start = time.monotonic()
        for index, job in enumerate(jobs):
            self._arrays |= {f"{name}.{index}.{key}": array for key, array in job.state().items()}
        self._write()
        # Saving takes at most a twentieth of the time.
        self._interval = max(INTERVAL_SECONDS, 20 * (time.monotonic() - start))

    def _write(self) -> None:
        buffer, texts = io.BytesIO(), {"header": self._header, "decisions": self._decisions}
        entries: dict[str, Any] = {name: json.dumps(text) for name, text in texts.items()}
        entries |= self._arrays
        np.savez(buffer, **entries)
        output.write(self.path, buffer.getbuffer())


def open_at(path: str | os.PathLike[str]) -> Checkpoint:
    """Return the checkpoint at a path, or one beside it if that is from another release."""
    header, arrays = _read(Path(path))
    if header.get("format", FORMAT_VERSION) == FORMAT_VERSION:
        return Checkpoint(Path(path), header, arrays)
    beside = Path(f"{os.fspath(path)}.format-{FORMAT_VERSION}")
    ours = Checkpoint(beside, *_read(beside))
    if ours.seed is None:
        ours.seed = int(header["seed"])
        notices.warn(
            f"The checkpoint {path} is from another release, and is left as it is. The run starts "
            f"again from its seed, and is saved in {beside}.",
            UserWarning,
        )
    return ours


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return a file's header and arrays, or nothing if it has yet to be written."""
    output.check_writable(path)
    if not (path.exists() and path.stat().st_size):
        return {}, {}
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(str(arrays.pop("header")))
        header["format"], int(header["seed"])  # every format has these
    except (ImportError, MemoryError, PermissionError):
        raise
    except Exception as error:  # a foreign file can fail in NumPy, zipfile, zlib or json
        raise ValueError(
            f"{path} is not a gibbsbound checkpoint, or is damaged. It was left as it is; name a "
            "new file, or delete it to start again."
        ) from error
    return header, arrays


def _leaves(value: Any) -> list[Any]:
    """Return the arrays and the numbers of a plan or a ladder."""
    parts = value
    if is_dataclass(value):
        parts = tuple(getattr(value, field.name) for field in fields(value))
    return (
        [leaf for part in parts for leaf in _leaves(part)] if isinstance(parts, tuple) else [value]
    )
