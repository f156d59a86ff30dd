"""A rule as JSON, which any language can apply. docs/deploying.md has the format."""

import json
import os
from typing import Any

import numpy as np

from gibbsbound import output
from gibbsbound.arrays import Array
from gibbsbound.certificates.statements import Scope
from gibbsbound.features import FeatureMap
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.models.network import NetworkMap
from gibbsbound.models.polynomial import Monomials
from gibbsbound.tables import cells
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.outcomes import Continuous, Thresholded

FORMAT_VERSION = 2
NOT_EXPORTED = "Only a Linear, Polynomial or Network rule can be exported. Use save for any other."


def write(ensemble: Ensemble, scope: Scope, path: str | os.PathLike[str]) -> None:
    """Write an ensemble's one member, with every number in full."""
    encoding, outcome, error = ensemble.design.encoding, ensemble.outcome, scope.error
    assert error is not None
    body = _body(ensemble.design.features, ensemble.coefficients[0])
    rule: dict[str, Any] = {
        "format": "gibbsbound rule",
        "format_version": FORMAT_VERSION,
        "measure": outcome.measure,
        "bound": error.bound,
        "class_bounds": error.class_bounds and list(error.class_bounds.values()),
        "delta": scope.delta,
        "m": scope.m,
        "unit": scope.unit,
        "statement": scope.promise(outcome),
        "caveats": list(scope.caveats),
        **scope.exported(),
        "classes": [
            c if type(c) in (bool, int, float, str) else cells.text(c) for c in outcome.classes
        ],
        "missing": list(encoding.conventions.missing),
        "inputs": _inputs(encoding),
        **body,
    }
    if isinstance(outcome, Thresholded):
        rule["threshold"] = outcome.threshold
    if isinstance(outcome, Continuous):
        rule["target"] = {key: getattr(outcome, key) for key in ("center", "spread", "low", "high")}
        if outcome.link != "identity":
            rule["target"]["link"] = outcome.link
    output.write(
        path, json.dumps(rule, indent=1, ensure_ascii=False, allow_nan=False).encode(), output.RULE
    )


def _body(features: FeatureMap, coefficients: Array) -> dict[str, Any]:
    if isinstance(features, NetworkMap):
        # Without an intercept, the biases are written as 0.
        first = 1 - features.columns.intercept
        layers = (
            np.pad(w[0], ((0, 0), (first, 0))) for w in features.scorer.layers(coefficients[None])
        )
        hidden, output = (
            [{"bias": weights[0], "weights": weights[1:]} for weights in layer.tolist()]
            for layer in layers
        )
        network = {"activation": features.activation, "hidden": hidden, "output": output}
        return {"network": network}
    if not isinstance(features, Monomials):
        raise ValueError(NOT_EXPORTED)
    columns = (np.atleast_2d(coefficients) * features.weights).T
    terms = [
        {"inputs": list(monomial), "coefficients": column.tolist()}
        for monomial, column in zip(features.monomials, columns, strict=True)
        if column.any()
    ]
    return {"terms": terms}


def _inputs(encoding: Encoding) -> list[dict[str, Any]]:
    inputs: list[dict[str, Any]] = []
    for name, levels in zip(encoding.names, encoding.categories, strict=True):
        if levels is None:
            unit = encoding.conventions.units.get(name)
            inputs.append({"column": name} | ({"unit": unit} if unit else {}))
        else:
            inputs += [{"column": name, "is": level} for level in levels]
            inputs.append({"column": name, "is_not": list(levels)})
    scaling = zip(inputs, encoding.centers.tolist(), encoding.scales.tolist(), strict=True)
    return [entry | {"center": center, "scale": scale} for entry, center, scale in scaling]
