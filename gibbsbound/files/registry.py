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
    "schema": "files.schema.Schema",
    "selection": "results.selection.Selection",
    "side-by-side": "features.base.SideBySide",
    "single": "results.predictors.Single",
    "squared-loss": "losses.regression.Squared",
    "table": "tables.table.Table",
    "transformer": "features.stored.Stored",
    "zero-one-loss": "losses.classification.ZeroOne",
    "assessment": "results.assessment.Assessment",
    "brier": "results.claims.Brier",
    "certified-path": "results.certified_path.CertifiedPath",
    "particles": "results.particles.Particles",
    "proven": "results.claims.Proven",
    "counts": "tables.outcomes.Counts",
    "forecast": "bounds.statements.Forecast",
    "latent-prior": "samplers.latent.LatentPrior",
    "noise-posterior": "results.noise.NoisePosterior",
    "poisson-loss": "losses.regression.Poisson",
    "probit-classes": "tables.outcomes.ProbitClasses",
    "probit-loss": "losses.classification.Probit",
    "tabulated": "samplers.transports.Tabulated",
    "auc": "results.single_claims.AUC",
    "coverage": "results.single_claims.Coverage",
    "error-by": "results.single_claims.ErrorBy",
    "finding": "results.findings.Finding",
    "fitted": "features.fitted.FittedMap",
    "floor": "bounds.floor.Floor",
    "probe": "features.probes.Probe",
    "precision": "results.single_claims.Precision",
    "formula": "features.formulas.FormulaMap",
    "network": "features.networks.NetworkMap",
    "one-of": "features.base.OneOf",
    "score-function": "features.formulas.Function",
    # In checkpoints alone
    "choice": "studies.study.Choice",
    "keeping": "samplers.annealing.Keeping",
    "ladder": "samplers.tempering.Ladder",
    "plan": "samplers.annealing.Plan",
    "sketch": "samplers.sketch.Sketch",
    "survey": "samplers.survey.Survey",
    "tuning": "samplers.tuning.Tuning",
}
# A file holds the first type as the second, which `of` makes and `restored` turns back.
STAND_INS = {
    "gibbsbound.features.transformed.Transformed": "transformer",
    "gibbsbound.features.fitted.FittedMap": "fitted",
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
