"""The stored form of each type that a file may hold, by its tag.

Tags and fields are the format, and the code may change round them. If a class moves, its entry
follows. If an attribute is renamed, write ``field=attribute``. To add or change a field, raise
`migrations.FORMAT_VERSION`, add a migration, and keep files of the old format among the fixtures.
"""

from importlib import import_module
from typing import Any, NamedTuple


class Form(NamedTuple):
    """Where a class is in the package, and the fields that a file holds of it."""

    path: str
    fields: str


RESULT = (
    "m prior_indices outcome loss grouped seed settings encoding caveats calls clipped_share "
    "prior_read_labels order fingerprint energy_costs"
)
CURVE = f"{RESULT} delta statement estimated c own_bounds"
CERTIFICATE = (
    f"{RESULT} beta log_z delta statement chosen features particles weights sampler_risks "
    "assessment guarantees brier_bound proven predictor shortfall digits energy_rows held_out "
    "threshold anytime candidates"
)
CARRIERS = ("archive", "rows")  # the fields that saving fills or empties, to carry a user's model
FORMS = {
    "comparison": Form("bayes.comparison.Comparison",
        f"{RESULT} bayes pac_bayes=least_bound noise best_noise forecast problems path "
        "unknown_noise path_of_all"),
    "contender": Form("bayes.comparison.Contender",
        "beta log_z log_z_se empirical_risk empirical_risk_se kl kl_se bound_estimate "
        "bound_estimate_se empirical_error empirical_error_se test_error clipped_test_error "
        "bound heat_capacity heat_capacity_se reliable test_log_loss"),
    "noise-posterior": Form("bayes.noise.NoisePosterior",
        "prior noises widths masses log_evidence log_evidence_se unsampled"),
    "by-class": Form("bounds.by_class.ByClass",
        "m delta costs parts joint_delta constants targets"),
    "floor": Form("bounds.floor.Floor",
        "m delta costs parts joint_delta constants targets fallback_delta"),
    "guarantees": Form("bounds.particles.Guarantees",
        "empirical_risk kl gibbs single single_index"),
    "density": Form("bounds.reweighting.DensityOfStates", "risks log_masses beta_max faults"),
    "betting": Form("bounds.statements.Betting", "m delta etas anytime"),
    "forecast": Form("bounds.statements.Forecast", "losses places weights kl own_fit"),
    "rate": Form("bounds.statements.Rate", "m delta c held_out anytime"),
    "calibration": Form("calibration.calibration.Calibration",
        f"{RESULT} level of path grid misses moved"),
    "assessment": Form("certificates.assessment.Assessment",
        "statistics baseline class_counts class_errors errors_by_row class_errors_by_row "
        "unclipped_errors unclipped_error brier_statistics confusion unanswered"),
    "certificate": Form("certificates.certificate.Certificate", CERTIFICATE),
    "auc": Form("certificates.claims.AUC", ""),
    "coverage": Form("certificates.claims.Coverage", "share"),
    "error-by": Form("certificates.claims.ErrorBy", "column as_input"),
    "precision": Form("certificates.claims.Precision", "label"),
    "finding": Form("certificates.findings.Finding",
        "name claimed observed units p_value at_least by_row unclipped clipped_share"),
    "loss-certificate": Form("certificates.own_loss.LossCertificate", CERTIFICATE),
    "single": Form("certificates.predictors.Single", "ensemble bound class_bounds digits"),
    "proven": Form("certificates.statements.ProvenClaim", "claim delta figure findings"),
    "sketch": Form("engine.survey.Sketch", "means deviations near_rows"),
    "survey": Form("engine.survey.Survey",
        "betas lengths log_z statistics steps unit frozen sketch rows_per_beta foretold walkers "
        "findings"),
    "findings": Form("engine.survey.Findings", "betas clouds is_news is_complete sighting"),
    "design": Form("features.Design", "encoding features"),
    "latent-prior": Form("kernels.latent.LatentPrior", "mean factor thresholds forecast tabulated"),
    "tabulated": Form("kernels.transports.Tabulated", "knots plain"),
    "balanced-loss": Form("losses.classification.Balanced", "costs miss_at_most"),
    "logistic-loss": Form("losses.classification.Logistic", ""),
    "probit-loss": Form("losses.classification.Probit", ""),
    "zero-one-loss": Form("losses.classification.ZeroOne", ""),
    "custom-loss": Form("losses.custom.CustomLoss", "regression range within name _probe"),
    "absolute-loss": Form("losses.regression.Absolute", "range"),
    "poisson-loss": Form("losses.regression.Poisson", "range"),
    "quantile-loss": Form("losses.regression.Quantile", "level range"),
    "squared-loss": Form("losses.regression.Squared", "range"),
    "answers": Form("models.answers.Answers", "name classes fingerprint scores scored ranks"),
    "function": Form("models.countable.Function", "name"),
    "ensemble": Form("models.ensemble.Ensemble", "design coefficients weights outcome"),
    "fitted": Form("models.fitted.FittedMap",
        "name classes fingerprint method ranks rounding reads_cleaned probe archive"),
    "one-of": Form("models.joined.OneOf", "parts classes"),
    "side-by-side": Form("models.joined.SideBySide", "parts"),
    "network": Form("models.network.NetworkMap", "columns units outputs activation"),
    "formula": Form("models.parametric.FormulaMap",
        "columns function signature rows members scores"),
    "score-function": Form("models.parametric.Function", "name size"),
    "monomials": Form("models.polynomial.Monomials", "inputs degree intercept weighted"),
    "nystrom": Form("models.rbf.Nystrom", "landmarks width projection center intercept"),
    "condition": Form("models.rules.Condition", "index threshold above text code"),
    "conjunction": Form("models.rules.Conjunction", "encoding conditions then_positive"),
    "transformer": Form("models.transformed.Transformed",
        "name centers scales intercept rows archive probe own_labels"),
    "given-loss": Form("problems.parameters.Given", "name within"),
    "parameters": Form("problems.parameters.Parameters",
        "name layout vectorized fingerprint prior_draws barred_risk members risks"),
    "layout": Form("problems.priors.Layout", "names shapes"),
    "as-given": Form("problems.records.AsGiven", "arrays refusal"),
    "rule": Form("selection.selection.Rule", "hypothesis classes bound"),
    "selection": Form("selection.selection.Selection",
        f"{RESULT} delta candidates names complexities unit risks validation_errors index "
        "searched complete"),
    "draws": Form("sweeps.draws.Draws",
        "name log_weight features betas risks coefficients density stride statistics "
        "test_errors prior probes mixing measure assessment"),
    "exact-path": Form("sweeps.exact.ExactPath",
        f"{CURVE} log_priors risks names coldest test_errors"),
    "mixing": Form("sweeps.mixing.Mixing",
        "betas risks direction_r_hats directions acceptance swap_rates round_trips "
        "risk_ceilings rounding budget anchors"),
    "path": Form("sweeps.path.Path", f"{CURVE} parts needed_beta"),
    "posterior": Form("sweeps.posterior.Posterior",
        f"{RESULT} beta problems swap_rates round_trips features coefficient_draws risk_draws "
        "resampled prior beta_draws probes"),
    "unbounded-path": Form("sweeps.unbounded.UnboundedPath", f"{CURVE} parts needed_beta"),
    "column": Form("tables.columns.Column", "name values levels"),
    "conventions": Form("tables.conventions.Conventions",
        "missing declared decimal thousands units numbered separator"),
    "schema": Form("tables.conventions.Schema",
        "missing declared decimal thousands units numbered separator charset header first_index "
        "label labels positive group"),
    "profile": Form("tables.drift.Profile", "ranges rates rows"),
    "encoding": Form("tables.encoding.Encoding",
        "names named categories centers scales imputes conventions profile floors "
        "raw_and_unscaled fewest"),
    "categorical": Form("tables.outcomes.Categorical", "classes costs"),
    "continuous": Form("tables.outcomes.Continuous", "low high power center spread"),
    "counts": Form("tables.outcomes.Counts", "low high power center spread"),
    "incurred": Form("tables.outcomes.Incurred", "low high loss predicted"),
    "pinball": Form("tables.outcomes.Pinball", "low high power center spread level"),
    "probit-classes": Form("tables.outcomes.ProbitClasses", "classes costs"),
    "prior-rows": Form("tables.rows.PriorRows",
        "table indices targets classes groups encoding m delta seed threads"),
    "table": Form("tables.table.Table", "columns named conventions"),
    "probe": Form("usercode.probes.Probe", "form titles dtypes numbers others scores"),
}  # fmt: skip


def type_of(tag: str) -> Any:
    """Return the class that has a tag."""
    module, _, name = FORMS[tag].path.rpartition(".")
    return getattr(import_module(f"gibbsbound.{module}"), name)


def attributes(tag: str) -> dict[str, str]:
    """Return the attribute that each stored field holds."""
    return {field.split("=")[0]: field.split("=")[-1] for field in FORMS[tag].fields.split()}


def tag_of(kind: type) -> str:
    """Return the tag of a class, or of its nearest base that has one."""
    tags = {f"gibbsbound.{form.path}": tag for tag, form in FORMS.items()}
    for base in kind.__mro__:
        if tag := tags.get(f"{base.__module__}.{base.__name__}"):
            return tag
    raise ValueError(f"A file cannot hold a {kind.__name__}. For a loss, derive from CustomLoss.")
