"""The types that a file may hold, by tags that never change, and the migrations of old formats.

A type may move or be renamed if its entry follows it. To rename or add a field, raise
`FORMAT_VERSION`, add a migration, and keep a file of the old format among the fixtures.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

FORMAT_VERSION = 3
TAGS = {
    "absolute-loss": "losses.regression.Absolute",
    "balanced-loss": "losses.classification.Balanced",
    "betting": "bounds.statements.Betting",
    "by-class": "bounds.by_class.ByClass",
    "categorical": "tables.outcomes.Categorical",
    "certificate": "results.certificate.Certificate",
    "column": "tables.columns.Column",
    "comparison": "results.comparison.Comparison",
    "condition": "models.rules.Condition",
    "conjunction": "models.rules.Conjunction",
    "contender": "results.comparison.Contender",
    "continuous": "tables.outcomes.Continuous",
    "conventions": "tables.conventions.Conventions",
    "custom-loss": "losses.custom.CustomLoss",
    "density": "bounds.reweighting.DensityOfStates",
    "design": "features.design.Design",
    "draws": "results.draws.Draws",
    "encoding": "tables.encoding.Encoding",
    "ensemble": "results.ensemble.Ensemble",
    "exact-path": "results.exact.ExactPath",
    "function": "models.countable.Function",
    "guarantees": "bounds.particles.Guarantees",
    "logistic-loss": "losses.classification.Logistic",
    "monomials": "features.monomials.Monomials",
    "nystrom": "features.rbf.Nystrom",
    "path": "results.path.Path",
    "posterior": "results.posterior.Posterior",
    "prior-rows": "tables.rows.PriorRows",
    "profile": "tables.drift.Profile",
    "rate": "bounds.statements.Rate",
    "rule": "results.selection.Rule",
    "selection": "results.selection.Selection",
    "side-by-side": "features.base.SideBySide",
    "single": "results.predictors.Single",
    "squared-loss": "losses.regression.Squared",
    "table": "tables.table.Table",
    "transformer": "features.stored.Stored",
    "zero-one-loss": "losses.classification.ZeroOne",
}
# A file holds the first type as the second, which `of` makes and `restored` turns back.
STAND_INS = {"gibbsbound.features.transformed.Transformed": "transformer"}
Fields = dict[str, Any]  # as they stand in the manifest


def type_of(tag: str) -> Any:
    """Return the type that has a tag."""
    module, _, name = TAGS[tag].rpartition(".")
    return getattr(import_module(f"gibbsbound.{module}"), name)


def tag_of(kind: type) -> tuple[str, type]:
    """Return the tag of a type or of its nearest base that has one, and that type."""
    tags = {f"gibbsbound.{path}": tag for tag, path in TAGS.items()}
    for base in kind.__mro__:
        if tag := tags.get(f"{base.__module__}.{base.__name__}"):
            return tag, base
    raise ValueError(f"A file cannot hold a {kind.__name__}. For a loss, derive from CustomLoss.")


def storable(value: Any) -> Any:
    """Return a dataclass, or what stands in for it in a file."""
    tag = STAND_INS.get(f"{type(value).__module__}.{type(value).__name__}")
    return value if tag is None else type_of(tag).of(value)


def migrated(node: Any, version: int) -> Any:
    """Return the manifest of an older format as the present one would have written it."""
    if isinstance(node, list):
        return [migrated(item, version) for item in node]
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
    """Format 2 had no caveats, and every field that it lacks has a default."""
    return tag


MIGRATIONS: dict[int, Callable[[str, Fields], str]] = {1: _from_format_1, 2: _from_format_2}
