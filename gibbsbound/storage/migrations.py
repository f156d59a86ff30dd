"""From the manifest of an older saved format to the present one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gibbsbound.arrays import Array

FORMAT_VERSION = 8

Fields = dict[str, Any]  # as they stand in the manifest, but with each array in its place


def migrated(node: Any, arrays: Mapping[str, Array], version: int) -> Any:
    """Return the manifest of an older format as the present one would have written it."""
    if isinstance(node, list):
        return [migrated(item, arrays, version) for item in node]
    if isinstance(node, dict) and "array" in node:
        return arrays[node["array"]]
    if isinstance(node, dict) and "mapping" in node:  # format 1
        return {"pairs": [list(pair) for pair in node["mapping"].items()]}
    if not (isinstance(node, dict) and "fields" in node):
        return node
    tag, fields = (
        node["type"],
        {key: migrated(v, arrays, version) for key, v in node["fields"].items()},
    )
    for step in range(version, FORMAT_VERSION):
        tag = MIGRATIONS[step](tag, fields)
    return _node(tag, **fields)


def _node(tag: str, /, **fields: Any) -> Fields:
    return {"type": tag, "fields": fields}


def _from_format_1(name: str, fields: Fields) -> str:
    """Format 1 had the classes' own names for tags, two classes, and the 0-1 loss."""
    renamed = {"DensityOfStates": "density", "ExactPath": "exact-path", "FeatureMap": "monomials"}
    tag = renamed.get(name, name.lower())
    if "classes" in fields and tag != "rule":
        outcome = _node("categorical", classes=fields.pop("classes"))
        if tag == "single":
            fields["ensemble"]["fields"]["outcome"] = outcome
        else:
            fields |= {"outcome": outcome, "loss": _node("zero-one-loss"), "grouped": False}
    if tag == "encoding":
        words = ["?", "NA", "N/A", "#N/A", "NaN", "NULL", "<NA>"]
        fields |= {"conventions": _node("conventions", missing=words), "floors": False}
    elif tag == "contender":
        risk, error = fields["empirical_risk"], fields["empirical_risk_se"]
        fields |= {"empirical_error": risk, "empirical_error_se": error}
    elif tag in ("certificate", "path", "exact-path"):
        fields.pop("bound_name", None)
        fields["statement"] = _node(
            "rate", m=fields["m"], delta=fields["delta"], c=fields.pop("c", None)
        )
    return tag


def _from_format_2(tag: str, fields: Fields) -> str:
    """Format 2 had no caveats, one claim besides the main bound, and a path's bound in settings."""
    if tag == "guarantees":
        del fields["vote"]
    elif tag == "transformer":
        fields["own_labels"] = False
    elif tag in ("path", "exact-path"):
        settings = dict(fields["settings"]["pairs"])
        fields |= {"estimated": settings.get("bound", "maurer"), "c": settings.get("c")}
    elif tag == "certificate":
        statement, bound = fields.pop("brier_statement", None), fields.pop("brier_bound", None)
        if statement:
            delta = statement["fields"]["delta"]
            fields["proven"] = [_node("proven", claim=_node("brier"), delta=delta, figure=bound)]
    return "schema" if tag == "conventions" else tag


def _from_format_3(tag: str, fields: Fields) -> str:
    """Format 3 kept every category, ranked a fitted model otherwise, and left "clipped" unsaid."""
    is_regression = "low" in fields.get("outcome", {}).get("fields", ())
    if tag == "encoding":
        fields["fewest"] = 1
    elif tag == "fitted":
        fields["ranks"] = None
    elif tag == "comparison" and is_regression:
        for side in (fields["bayes"]["fields"], fields["pac_bayes"]["fields"]):
            side |= {"clipped_test_error": side["test_error"], "test_error": None}
    elif tag == "certificate" and is_regression:
        for proven in fields.get("proven", ()):
            for finding in (node["fields"] for node in proven["fields"].get("findings", ())):
                finding["name"] = "clipped " * (not finding["at_least"]) + finding["name"]
    return tag


def _from_format_4(tag: str, fields: Fields) -> str:
    """Format 4 had two kinds of path and of draws, and a certificate's assessment spread out."""
    if tag == "certificate":
        _gather_assessment(fields)
    elif tag == "assessment":
        fields["class_errors_by_row"] = fields.pop("row_errors")
    elif tag == "draws":
        names = "direction_r_hats acceptance swap_rates round_trips risk_ceilings rounding budget"
        record = {name: fields.pop(name, None) for name in names.split()}
        record["directions"] = "coefficients" if fields.get("probes") is None else "predictions"
        fields["mixing"] = _node("mixing", betas=fields["betas"], risks=fields["risks"], **record)
    elif tag == "transformer":
        fields["probe"] = [fields.pop(name) for name in ("encoding", "probe", "outputs")]
    elif tag == "particles":
        fields["assessment"]["fields"]["brier_statistics"] = fields.pop("brier_statistics")
        fields["measure"], _ = fields.pop("log_masses"), fields.pop("on_subsets")
    elif tag in ("path", "certified-path"):
        rows = {name: fields.pop(name) for name in ("baseline", "class_counts") if name in fields}
        for part, density in zip(fields["parts"], fields.pop("densities"), strict=True):
            part["fields"]["density"] = density
            if rows:
                part["fields"]["assessment"]["fields"] |= rows
    return {"particles": "draws", "certified-path": "path"}.get(tag, tag)


def _gather_assessment(fields: Fields) -> None:
    risks, statistics = fields.pop("risks"), fields.pop("statistics", None)
    names = {name: name for name in ("baseline", "class_counts", "unclipped_error")}
    names |= {f"particle_{n}": n for n in ("class_errors", "errors_by_row", "unclipped_errors")}
    names["particle_row_errors"] = "class_errors_by_row"
    known = {new: fields.pop(old) for old, new in names.items() if old in fields}
    if len(risks) == 1 and known.get("unclipped_error") is not None:
        known.setdefault("unclipped_errors", np.array([known["unclipped_error"]]))
    statistics = risks[:, None] if statistics is None else statistics
    fields["assessment"] = _node("assessment", statistics=statistics, **known)

    rate = fields["statement"]["fields"]
    rate = rate["parts"][0]["fields"] if "parts" in rate else rate
    fields["held_out"] = bool(fields.get("held_out") or rate.get("held_out"))
    # The Brier score was a claim, and then the only one.
    if (proven := fields.get("proven")) and proven[0]["fields"]["claim"]["type"] == "brier":
        fields["brier_bound"], fields["proven"] = proven[0]["fields"]["figure"], []


def _from_format_5(tag: str, fields: Fields) -> str:
    """Format 5 had every log Z from the ladder."""
    if tag == "mixing":
        fields["anchors"] = []
    return tag


def _unchanged(tag: str, fields: Fields) -> str:
    """Formats 7 and 8 only added fields, whose defaults say what an older file meant."""
    return tag


MIGRATIONS = {
    1: _from_format_1, 2: _from_format_2, 3: _from_format_3, 4: _from_format_4, 5: _from_format_5,
    6: _unchanged, 7: _unchanged,
}  # fmt: skip
