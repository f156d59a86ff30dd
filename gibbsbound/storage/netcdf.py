"""The saved-file format: a tree of dataclasses as netCDF, with no pickles.

Arrays are variables with names of our own making. Everything else, users' text included, is
JSON in the variable `manifest`. docs/files.md describes the format.
"""

import hashlib
import io
import json
import os
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gibbsbound import output
from gibbsbound.arrays import Array, digest
from gibbsbound.storage import migrations, trees
from gibbsbound.storage.migrations import FORMAT_VERSION
from gibbsbound.version import __version__

FORMAT = "gibbsbound"
SIGNATURE = b"\x89HDF\r\n\x1a\n"
# HDF5 can hang or crash on damaged bytes, so a digest after its end is checked before it runs.
SEAL = b"gibbsbound-sha256:"
SEAL_SIZE = len(SEAL) + 32


def save(result: Any, path: str | os.PathLike[str]) -> None:
    """Write a result atomically."""
    import h5netcdf

    arrays: dict[str, Array] = {}
    manifest = json.dumps(trees.encode(result, arrays, "result"))
    arrays["manifest"] = np.frombuffer(manifest.encode(), np.uint8)
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        file.attrs.update(
            format=FORMAT, format_version=FORMAT_VERSION, written_by=__version__,
            kind=type(result).__name__, seed=str(result.seed),
            settings=json.dumps(dict(result.settings)), caveats=json.dumps(result.caveats),
            checksum=_checksum(arrays),
        )  # fmt: skip
        for name, array in arrays.items():
            # Dimensions are slow to make, so arrays share those of the same length.
            axes = {f"long_{size}_axis_{axis}": size for axis, size in enumerate(array.shape)}
            file.dimensions.update(
                {a: size for a, size in axes.items() if a not in file.dimensions}
            )
            file.create_variable(name, tuple(axes), array.dtype, data=array if array.size else None)
    content = buffer.getvalue()
    output.write(path, content + SEAL + hashlib.sha256(content).digest(), output.RESULT)


def load(path: str | os.PathLike[str], supplied: Any) -> Any:
    """Read a result, building none but the types that have a form."""
    content = Path(path).read_bytes()
    foreign = ValueError(f"{path} is not a gibbsbound result. Name a file that `save` wrote.")
    damaged = ValueError(f"{path} is truncated or damaged. Restore it, or run the study again.")
    body, seal = content[:-SEAL_SIZE], content[-SEAL_SIZE:]
    if seal.startswith(SEAL) and seal[len(SEAL) :] != hashlib.sha256(body).digest():
        raise damaged
    if not content.startswith(SIGNATURE):
        raise damaged if SIGNATURE.startswith(content) else foreign
    import h5py  # outside the `try`: a broken installation is not a damaged file

    try:
        attributes, arrays = _read(h5py, content)
        ours = attributes.get("format") == FORMAT
        version = int(attributes["format_version"]) if ours else 0
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # HDF5 reports damage through many types of exception
        raise damaged from error
    if not ours:
        raise foreign
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that "
            f"gibbsbound {__version__} reads. Upgrade gibbsbound."
        )
    if attributes.get("checksum") != _checksum(arrays):
        raise damaged
    try:
        manifest = migrations.migrated(json.loads(arrays["manifest"].tobytes()), arrays, version)
        return trees.decode(manifest, arrays, supplied)
    except trees.NotRestored as error:
        raise ValueError(*error.args) from None
    except (KeyError, TypeError, ValueError) as error:
        raise damaged from error


def _read(h5py: ModuleType, content: bytes) -> tuple[dict[str, Any], dict[str, Array]]:
    with h5py.File(io.BytesIO(content), "r") as file:
        attributes = {
            key: value.decode() if isinstance(value, bytes) else np.asarray(value).item()
            for key, value in file.attrs.items()
            if np.size(value) == 1
        }
        names = list(file) if attributes.get("format") == FORMAT else []
        return attributes, {name: file[name][...] for name in names if "_axis_" not in name}


def _checksum(arrays: dict[str, Array]) -> str:
    return digest(*(part for name in sorted(arrays) for part in (name, arrays[name])))
