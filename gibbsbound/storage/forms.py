"""The types that a file may hold, by tags that never change.

A type may move or be renamed if its entry follows it. To rename or add a field, raise
`migrations.FORMAT_VERSION`, add a migration, and keep a file of the old format among the fixtures.
"""

from importlib import import_module
from typing import Any

TAGS = {
    "absolute-loss": "losses.regression.Absolute",
    "balanced-loss": "losses.classification.Balanced",
    "betting": "bounds.statements.Betting",
    "by-class": "bounds.by_class.ByClass",
    "categorical": "tables.outcomes.Categorical",
    "certificate": "certificates.certificate.Certificate",
    "column": "tables.columns.Column",
    "comparison": "bayes.comparison.Comparison",
    "condition": "models.rules.Condition",
    "conjunction": "models.rules.Conjunction",
    "contender": "bayes.comparison.Contender",
    "continuous": "tables.outcomes.Continuous",
    "conventions": "tables.conventions.Conventions",
    "custom-loss": "losses.custom.CustomLoss",
    "density": "bounds.reweighting.DensityOfStates",
    "design": "models.design.Design",
    "draws": "sweeps.draws.Draws",
    "encoding": "tables.encoding.Encoding",
    "ensemble": "models.ensemble.Ensemble",
    "exact-path": "sweeps.exact.ExactPath",
    "function": "models.countable.Function",
    "guarantees": "bounds.particles.Guarantees",
    "logistic-loss": "losses.classification.Logistic",
    "monomials": "models.polynomial.Monomials",
    "nystrom": "models.rbf.Nystrom",
    "path": "sweeps.path.Path",
    "posterior": "sweeps.posterior.Posterior",
    "prior-rows": "tables.rows.PriorRows",
    "profile": "tables.drift.Profile",
    "rate": "bounds.statements.Rate",
    "rule": "selection.selection.Rule",
    "schema": "tables.schema.Schema",
    "selection": "selection.selection.Selection",
    "side-by-side": "features.SideBySide",
    "single": "certificates.predictors.Single",
    "squared-loss": "losses.regression.Squared",
    "table": "tables.table.Table",
    "transformer": "models.stored.Stored",
    "zero-one-loss": "losses.classification.ZeroOne",
    "assessment": "certificates.assessment.Assessment",
    "brier": "certificates.claims.Brier",
    "certified-path": "sweeps.certified_path.CertifiedPath",
    "particles": "sweeps.particles.Particles",
    "proven": "certificates.claims.Proven",
    "counts": "tables.outcomes.Counts",
    "forecast": "bounds.statements.Forecast",
    "latent-prior": "kernels.latent.LatentPrior",
    "noise-posterior": "bayes.noise.NoisePosterior",
    "poisson-loss": "losses.regression.Poisson",
    "probit-classes": "tables.outcomes.ProbitClasses",
    "probit-loss": "losses.classification.Probit",
    "tabulated": "kernels.transports.Tabulated",
    "auc": "certificates.single_claims.AUC",
    "coverage": "certificates.single_claims.Coverage",
    "error-by": "certificates.single_claims.ErrorBy",
    "finding": "certificates.findings.Finding",
    "fitted": "models.fitted.FittedMap",
    "floor": "bounds.floor.Floor",
    "probe": "usercode.probes.Probe",
    "precision": "certificates.single_claims.Precision",
    "formula": "models.parametric.FormulaMap",
    "network": "models.network.NetworkMap",
    "one-of": "features.OneOf",
    "score-function": "models.parametric.Function",
    # In checkpoints alone
    "sketch": "engine.survey.Sketch",
    "survey": "engine.survey.Survey",
}
# A file holds the first type as the second, which `of` makes and `restored` turns back.
STAND_INS = {
    "gibbsbound.models.transformed.Transformed": "transformer",
    "gibbsbound.models.fitted.FittedMap": "fitted",
}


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
