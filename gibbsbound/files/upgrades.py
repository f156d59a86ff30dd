"""Fitting an archive of an older scikit-learn or SciPy to the installed ones."""

import io
import json
import re
import zipfile
from typing import Any

from gibbsbound import inspection


def rewritten(content: bytes) -> bytes:
    """Return an archive without the names that only scikit-learn 1.6 knows."""

    def rename(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("__module__") == "_loss":
            return node | {"__module__": "sklearn._loss._loss"}
        if node.get("__class__") == "_RemainderColsList":  # a list that gave a warning
            return node["content"]["content"]["data"]
        return node

    with zipfile.ZipFile(io.BytesIO(content)) as old:
        schema = old.read("schema.json")
        if not re.search(rb'"_loss"(?!:)|"_RemainderColsList"', schema):
            return content
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as new:
            new.writestr("schema.json", json.dumps(json.loads(schema, object_hook=rename)))
            for name in set(old.namelist()) - {"schema.json"}:
                new.writestr(name, old.read(name))
    return buffer.getvalue()


def complete(estimator: Any) -> None:
    """Give each part the parameters that later versions added, at their defaults."""
    import inspect

    from scipy.interpolate import BSpline
    from sklearn.base import BaseEstimator

    for part in inspection.parts(estimator):
        if isinstance(part, BSpline) and "t" in (old := vars(part)):  # SciPy 1.17 renamed these
            BSpline.__init__(part, old["t"], old["c"], old["k"], old["extrapolate"])
        if isinstance(part, BaseEstimator):
            for name, parameter in inspect.signature(type(part)).parameters.items():
                if not hasattr(part, name) and parameter.default is not parameter.empty:
                    setattr(part, name, parameter.default)
            if "_fit_dtype" in vars(part):  # SimpleImputer keeps two since 1.8
                vars(part).setdefault("_fill_dtype", part._fit_dtype)
