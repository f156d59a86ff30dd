"""A tree of dataclasses as JSON and named arrays, with no pickles."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.storage import forms, values


@dataclasses.dataclass(frozen=True)
class Supplied:
    """A function that `load` was given, as distinct from a transformer."""

    function: Any


class NotRestored(Exception):
    """A part of a sound file could not be rebuilt from what the user has."""


def encode(value: Any, arrays: dict[str, Array], name: str) -> Any:
    """Return a value as JSON holds it, and add its arrays to `arrays`."""
    if isinstance(value, np.ndarray):
        key = f"{name}_{len(arrays)}"
        # netCDF has no booleans and no half floats.
        arrays[key] = value.astype(np.float32) if value.dtype in (bool, np.float16) else value
        return {"array": key}
    if dataclasses.is_dataclass(value):
        value = forms.storable(value)
        tag, kind = forms.tag_of(type(value))
        names = [f.name for f in dataclasses.fields(kind) if f.metadata.get("saved", True)]
        return {"type": tag, "fields": {k: encode(getattr(value, k), arrays, k) for k in names}}
    if isinstance(value, Mapping):
        return {"pairs": [encode(pair, arrays, name) for pair in value.items()]}
    if isinstance(value, tuple | list):
        return [encode(item, arrays, name) for item in value]
    return values.encode(value)


def decode(node: Any, arrays: Mapping[str, Array], transformers: Sequence[Any] = ()) -> Any:
    """Invert `encode`, building none but the registry's types."""

    def inner(item: Any) -> Any:
        return decode(item, arrays, transformers)

    match node:
        case list():
            return tuple(map(inner, node))
        case {"value": _}:
            return values.decode(node)
        case {"array": key}:
            return arrays[key]
        case {"pairs": pairs}:
            return dict(map(inner, pairs))
        case {"type": tag, "fields": fields}:
            built = forms.type_of(tag)(**{key: inner(item) for key, item in fields.items()})
            try:
                return built.restored(transformers) if hasattr(built, "restored") else built
            except ValueError as error:
                raise NotRestored(*error.args) from error
    return node
