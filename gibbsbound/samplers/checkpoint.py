"""The state of unfinished jobs on disk, so that a run can go on after a kill.

The pilot is not stored. It is repeated from the seed, and jobs are taken up only if it leads
to the very same plan, so a resumed run is bit for bit the uninterrupted one.
"""

import io
import json
import os
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gibbsbound import notices, output
from gibbsbound.arrays import Array, digest
from gibbsbound.samplers.energy import Energy
from gibbsbound.samplers.jobs import Job

FORMAT_VERSION = 2  # 1 is laid out alike, but its plans came without a sketch or subsets
INTERVAL_SECONDS = 1.0


class Checkpoint:
    """A NumPy archive, without pickles, of a JSON header and the jobs' arrays."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        output.check_writable(self.path)
        self._arrays: dict[str, Array] = {}
        self._header: dict[str, object] = {}
        self._interval = INTERVAL_SECONDS
        if self.path.exists() and self.path.stat().st_size:
            self._read()
        self._unread = bool(self._arrays)

    @property
    def seed(self) -> int | None:
        """The seed of the run that wrote the file, if one did."""
        return int(str(self._header["seed"])) if self._header else None

    @property
    def version(self) -> int:
        """The file's format, which it keeps when it is resumed."""
        return int(str(self._header.get("format", FORMAT_VERSION)))

    def claim(self, **identity: object) -> None:
        """Start the file for one study, or refuse it if another study wrote it."""
        header = {"format": self.version, **identity}
        if self._header and self._header != header:
            different = [key for key in header if self._header.get(key) != header[key]]
            raise ValueError(
                f"The checkpoint {self.path} is from a run with other {' and '.join(different)}. "
                "Repeat that run's call to resume it, or name a new file."
            )
        if not self._header:
            self._header = header
            self._write()

    def resume(self, jobs: Sequence[Job], energy: Energy) -> str:
        """Restore new jobs if the file holds them, and return the name to save them under."""
        starts = [job.state()["words"] for job in jobs]
        name = digest(*energy.fingerprint, *starts, *(job.fingerprint for job in jobs))[:24]
        if self._unread and f"{name}.0.words" not in self._arrays:
            edited = f", or from before an edit to {energy.loss!r}" * hasattr(energy.loss, "name")
            notices.warn(
                f"The checkpoint {self.path} is of a run that another machine or release planned "
                f"differently{edited}. Runs are never mixed, so this one starts from its "
                "beginning.",
                UserWarning,
            )
        self._unread = False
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
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, header=json.dumps(self._header), **self._arrays)
        output.write(self.path, buffer.getbuffer())

    def _read(self) -> None:
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                self._arrays = dict(archive)
            self._header = json.loads(str(self._arrays.pop("header")))
            newer = self._header["format"] not in range(1, FORMAT_VERSION + 1) or self.seed is None
        except (ImportError, MemoryError, PermissionError):
            raise
        except Exception as error:  # a foreign file can fail in NumPy, zipfile, zlib or json
            raise ValueError(
                f"{self.path} is not a gibbsbound checkpoint, or is damaged. It was left as it "
                "is; name a new file, or delete it to start again."
            ) from error
        if newer:
            raise ValueError(f"The checkpoint {self.path} is from a newer gibbsbound; upgrade.")
