"""Fitting a skops archive of an older scikit-learn or SciPy to the installed ones.

Whatever is loaded must then repeat the outputs that were saved with it.
"""

import inspect
import io
import json
import zipfile
from typing import Any

import numpy as np

from gibbsbound import inspection
from gibbsbound.arrays import Array

SCHEMA = "schema.json"
Node = dict[str, Any]  # of the schema


def rewritten(content: bytes) -> bytes:
    """Return an archive whose objects the installed libraries can build."""
    with zipfile.ZipFile(io.BytesIO(content)) as old:
        files = {name: old.read(name) for name in old.namelist()}

    def rewrite(node: Node) -> Node:
        if node.get("__module__") == "_loss":  # scikit-learn 1.6
            return node | {"__module__": "sklearn._loss._loss"}
        if node.get("__module__") == "gibbsbound.features.stacking":  # up to format 4
            return node | {"__module__": "gibbsbound.models.stack"}
        if node.get("__class__") == "_RemainderColsList":  # in 1.6, a list that gave a warning
            return node["content"]["content"]["data"]
        if node.get("__class__") == "BSpline" and node["content"]["__loader__"] == "DictNode":
            return _spline_as_dict(node["content"])
        if node.get("__loader__") == "TreeNode":
            _add_categories(node, files)
        return node

    files[SCHEMA] = json.dumps(json.loads(files[SCHEMA], object_hook=rewrite)).encode()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as new:
        for name, data in files.items():
            new.writestr(name, data)
    return buffer.getvalue()


def complete(estimator: Any) -> None:
    """Give each part what later versions added, at its default, and build its splines."""
    from scipy.interpolate import BSpline
    from sklearn.base import BaseEstimator

    for part in inspection.parts(estimator):
        if not isinstance(part, BaseEstimator):
            continue
        for name, parameter in inspect.signature(type(part)).parameters.items():
            if not hasattr(part, name) and parameter.default is not parameter.empty:
                setattr(part, name, parameter.default)
        state = vars(part)
        if "_fit_dtype" in state:  # SimpleImputer keeps two since 1.8
            state.setdefault("_fill_dtype", part._fit_dtype)
        if "categorical_features" in state:  # trees and forests have these since 1.10
            state.setdefault("is_categorical_", None)
        if splines := state.get("bsplines_"):
            state.setdefault("_unique_knot_mask", np.zeros(len(splines), bool))  # since 1.10
            for place, spline in enumerate(splines):
                if isinstance(spline, dict):
                    splines[place] = BSpline(
                        spline["t"], spline["c"], spline["k"], spline["extrapolate"]
                    )


def _spline_as_dict(state: Node) -> Node:
    """Keep a spline's numbers alone, since SciPy 1.17 and 1.18 each changed how it holds them."""
    numbers = {key.lstrip("_"): node for key, node in state["content"].items() if key != "_asarray"}
    key_types = state["key_types"] | {"content": state["key_types"]["content"][: len(numbers)]}
    return state | {"content": numbers, "key_types": key_types}


def _add_categories(tree: Node, files: dict[str, bytes]) -> None:
    """Say that a tree's features and splits are all numeric, as scikit-learn 1.10 requires."""
    from sklearn.tree._tree import NODE_DTYPE

    arguments = tree["__reduce__"]["args"]["content"]
    if "split_kind" not in NODE_DTYPE.names or len(arguments) > 3:
        return
    entry = tree["content"]["content"]["nodes"]
    old = np.load(io.BytesIO(files[entry["file"]]), allow_pickle=False)
    nodes = np.zeros(len(old), NODE_DTYPE)
    for name in old.dtype.names:
        nodes[name] = old[name]
    nodes["split_kind"] = np.where(old["left_child"] < 0, -1, 0)  # a leaf, or a numeric split
    files[entry["file"]] = _saved(nodes)
    features = int(arguments[0]["content"])
    files[name := f"numeric {features}.npy"] = _saved(np.full(features, -1, np.intp))
    arguments.append(entry | {"file": name, "__id__": name})


def _saved(array: Array) -> bytes:
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()
