"""The saved-file format: a tree of dataclasses as netCDF, with no pickles.

Arrays are variables with names of our own making. Everything else, users' text included, is
JSON in the variable `manifest`. docs/files.md describes the format.
"""

import dataclasses
import hashlib
import io
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gibbsbound import output
from gibbsbound.arrays import Array, digest
from gibbsbound.files import registry, values
from gibbsbound.files.registry import FORMAT_VERSION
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
    manifest = json.dumps(_encode(result, arrays, "result"))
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
            axes = tuple(f"{name}_axis_{axis}" for axis in range(array.ndim))
            file.dimensions.update(dict(zip(axes, array.shape, strict=True)))
            file.create_variable(name, axes, array.dtype, data=array if array.size else None)
    content = buffer.getvalue()
    output.write(path, content + SEAL + hashlib.sha256(content).digest())


def load(path: str | os.PathLike[str], transformers: Sequence[Any]) -> Any:
    """Read a result, building none but the registry's types."""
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
        manifest = registry.migrated(json.loads(arrays["manifest"].tobytes()), version)
        return _decode(manifest, arrays, transformers)
    except _NotRestored as error:
        raise ValueError(*error.args) from None
    except (KeyError, TypeError, ValueError) as error:
        raise damaged from error


class _NotRestored(Exception):
    """A part of a sound file could not be rebuilt from what the user has."""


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


def _encode(value: Any, arrays: dict[str, Array], name: str) -> Any:
    if isinstance(value, np.ndarray):
        key = f"{name}_{len(arrays)}"
        # netCDF has no booleans and no half floats.
        arrays[key] = value.astype(np.float32) if value.dtype in (bool, np.float16) else value
        return {"array": key}
    if dataclasses.is_dataclass(value):
        value = registry.storable(value)
        tag, kind = registry.tag_of(type(value))
        names = [f.name for f in dataclasses.fields(kind) if f.metadata.get("saved", True)]
        return {"type": tag, "fields": {k: _encode(getattr(value, k), arrays, k) for k in names}}
    if isinstance(value, Mapping):
        return {"pairs": [_encode(pair, arrays, name) for pair in value.items()]}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays, name) for item in value]
    return values.encode(value)


def _decode(node: Any, arrays: dict[str, Array], transformers: Sequence[Any]) -> Any:
    def decode(item: Any) -> Any:
        return _decode(item, arrays, transformers)

    match node:
        case list():
            return tuple(map(decode, node))
        case {"value": _}:
            return values.decode(node)
        case {"array": key}:
            return arrays[key]
        case {"pairs": pairs}:
            return dict(map(decode, pairs))
        case {"mapping": mapping}:  # format 1
            return {key: decode(item) for key, item in mapping.items()}
        case {"type": tag, "fields": fields}:
            built = registry.type_of(tag)(**{key: decode(item) for key, item in fields.items()})
            try:
                return built.restored(transformers) if hasattr(built, "restored") else built
            except ValueError as error:
                raise _NotRestored(*error.args) from error
    return node
