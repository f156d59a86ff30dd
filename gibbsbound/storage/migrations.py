"""From the manifest of an older saved format to the present one."""

from collections.abc import Callable
from typing import Any

FORMAT_VERSION = 4

Fields = dict[str, Any]  # as they stand in the manifest


def migrated(node: Any, version: int) -> Any:
    """Return the manifest of an older format as the present one would have written it."""
    if isinstance(node, list):
        return [migrated(item, version) for item in node]
    if isinstance(node, dict) and "mapping" in node:  # format 1
        return {"pairs": [list(pair) for pair in node["mapping"].items()]}
    if not (isinstance(node, dict) and "fields" in node):
        return node
    tag, fields = node["type"], {key: migrated(v, version) for key, v in node["fields"].items()}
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
            for finding in (own["fields"] for own in proven["fields"].get("findings", ())):
                finding["name"] = "clipped " * (not finding["at_least"]) + finding["name"]
    return tag


MIGRATIONS: dict[int, Callable[[str, Fields], str]] = {
    1: _from_format_1,
    2: _from_format_2,
    3: _from_format_3,
}
