"""A tree of dataclasses as JSON and named arrays, with no pickles."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from gibbsbound.arrays import Array, digest
from gibbsbound.storage import forms, values


class NotRestored(Exception):
    """A part of a sound file could not be rebuilt from what the user has."""


def encode(value: Any, arrays: dict[str, Array], name: str) -> Any:
    """Return a value as JSON holds it, and add its arrays to `arrays`."""
    if isinstance(value, np.ndarray):
        if (key := next((key for key in arrays if arrays[key] is value), None)) is not None:
            return {"array": key}  # two fields share it
        key = f"{name}_{len(arrays)}"
        # netCDF has no booleans and no half floats.
        arrays[key] = value.astype(np.float32) if value.dtype in (bool, np.float16) else value
        return {"array": key}
    if dataclasses.is_dataclass(value):
        value = value.stored() if hasattr(value, "stored") else value
        tag = forms.tag_of(type(value))
        pairs = forms.attributes(tag).items()
        return {"type": tag, "fields": {k: encode(getattr(value, a), arrays, k) for k, a in pairs}}
    if isinstance(value, Mapping):
        return {"pairs": [encode(pair, arrays, name) for pair in value.items()]}
    if isinstance(value, tuple | list):
        return [encode(item, arrays, name) for item in value]
    return values.encode(value)


def digest_of(value: Any) -> str:
    """Return a digest that is the same before a value is saved, and after it is loaded."""
    if isinstance(value, np.ndarray):
        return digest(value.astype(float) + 0.0)
    if dataclasses.is_dataclass(value):
        names = forms.attributes(forms.tag_of(type(value))).values()
        return digest_of([getattr(value, name) for name in names if name not in forms.CARRIERS])
    if isinstance(value, Mapping | tuple | list):
        return digest(*map(digest_of, value.items() if isinstance(value, Mapping) else value))
    return digest(json.dumps(values.encode(value)))


def decode(node: Any, arrays: Mapping[str, Array], supplied: Any = None) -> Any:
    """Invert `encode`, building none but the types that have a form, with any `supplied` code."""

    def inner(item: Any) -> Any:
        return decode(item, arrays, supplied)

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
            names = forms.attributes(tag)
            built = forms.type_of(tag)(**{names[key]: inner(item) for key, item in fields.items()})
            try:
                return built.restored(supplied) if hasattr(built, "restored") else built
            except ValueError as error:
                raise NotRestored(*error.args) from error
    return node
