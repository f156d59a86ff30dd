"""The commands. Results go to stdout, and all else to stderr.

Files are written before anything is printed, since the reader of a pipe may leave early.
"""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import gibbsbound as gb
from gibbsbound import arguments, notices, output
from gibbsbound.certificates.certificate import Certificate
from gibbsbound.certificates.claiming import Claim
from gibbsbound.certificates.exporting import NOT_EXPORTED
from gibbsbound.certificates.predictors import Predictor
from gibbsbound.cli import choices, inputs, labelling, outputs
from gibbsbound.cli.writing import as_csv
from gibbsbound.display import Summary, printable
from gibbsbound.studies.result import Result
from gibbsbound.sweeps import temperatures
from gibbsbound.tables import cells
from gibbsbound.tables.conventions import schema_of

CERTIFIED = (
    "bound", "empirical_risk", "kl", "log_z", "beta", "bound_name", "c", "chosen", "degree",
    "baseline", "predictor", "range", "reached", "unclipped_error", "threshold", "anytime",
    "candidates", "unanswered",
)  # fmt: skip
COMPARED = (
    "noise", "best_noise", "forecast", "converged", "log_evidence", "log_evidence_se", "wbic",
    "wbic_se", "learning_coefficient", "learning_coefficient_se",
)  # fmt: skip
CALIBRATED = ("beta", "beta_se", "level", "of", "converged", "problems", "notes")
SHARED = ("m", "prior_rows", "classes", "seed", "caveats", "clipped_share")
PREDICTIVE = ("predictive.csv", "predictive.png")
FAILED_CHECK, INCOMPLETE_CHECK = 1, 3


def sweep(options: Namespace) -> None:
    """Trace the trade-off curve."""
    model, shared = choices.model(options), choices.shared(options)
    table, picture, *scores = outputs.checked(options, "sweep.csv", "sweep.png", *PREDICTIVE)
    data = inputs.training(options)
    test = inputs.test_set(options, data)
    shared |= {"method": options.method, "beta_max": options.beta_max, "strict": options.strict}
    path = gb.sweep(data.X, data.y, model, test=test, groups=data.groups, **shared)
    if options.save:
        path.save(options.save)
        outputs.wrote(options.save)
    outputs.write(table, path.table)
    outputs.draw(picture, path.plot)
    _write_predictive(scores, path, data, test, None)
    facts = asdict(path.best) | {"converged": path.converged, "turned": path.turned}
    tested = {"gibbs": _tested(path.posterior().gibbs, test)} if test and path.classes else {}
    _show(options, data, path, tested.get("gibbs", {}) | facts, tested)


def certify(options: Namespace) -> None:
    """Certify a predictor."""
    model, shared = choices.model(options), choices.shared(options)
    if options.export and options.model not in ("linear", "network"):
        raise ValueError(NOT_EXPORTED)
    if options.predictions:
        choices.refuse_fitting(options)
    outputs.checked(options)
    data = inputs.training(options)
    test = inputs.test_set(options, data)
    claims = [_claim(kind, value, data) for kind, value in options.claim]
    terms = {name: getattr(options, name) for name in ("strict", "anytime")}
    terms |= {"claims": claims, "groups": data.groups}
    if data.predictions:
        terms |= {"loss": shared["loss"], "delta": options.delta, "seed": options.seed or 0}
        columns, scores = data.predictions, data.scores or None
        answers = columns if len(columns) > 1 else columns[0]
        certificate = gb.certify_fitted(answers, data.X, data.y, scores=scores, **terms)
    else:
        terms |= {"predictor": options.predictor or ("single" if claims else "ensemble")}
        certificate = gb.certify(data.X, data.y, model, **terms, **shared)
    for path, write in (
        (options.save, certificate.save),
        (options.export, certificate.single.export),
    ):
        if path is not None:
            write(path)
            outputs.wrote(path)
    facts = {name: getattr(certificate, name) for name in CERTIFIED}
    facts |= {"measure": certificate.outcome.measure, "unit": certificate.scope.unit}
    facts |= (
        certificate.single if certificate.predictor == "single" else certificate.gibbs
    ).scope.exported()  # type: ignore[union-attr]
    facts |= {
        name: _by_text(getattr(certificate, name)) for name in ("class_errors", "class_bounds")
    }
    names = list(dict.fromkeys(statement.predictor for statement in certificate.statements))
    tested = {name: _tested(getattr(certificate, name), test) for name in names} if test else {}
    for name in names:
        predictor = getattr(certificate, name)
        facts[name] = {"bound": predictor.bound} | tested.get(name, {})
        facts[name] |= (
            {"class_bounds": _by_text(predictor.class_bounds)} if predictor.class_bounds else {}
        )
    if certificate.classes and "mean" in tested:
        tested["mean (Brier score)"] = tested.pop("mean")
    _show(options, data, certificate, facts | {"default": certificate.default_name}, tested)
    if test and not options.json:
        errors = ", ".join(
            f"{name} {figures['test_error']:.4f}" for name, figures in tested.items()
        )
        kind = "Errors" if certificate.classes else "Unclipped errors"
        counting = " (each group counts once)"
        print(
            f"{kind} on the {len(test[1]):,} test rows{counting * certificate.grouped}: {errors}."
        )


def compare(options: Namespace) -> None:
    """Set Bayes beside PAC-Bayes."""
    model, shared = choices.model(options), choices.shared(options)
    files = outputs.checked(
        options, "compare.csv", "evidence.csv", "compare.png", "evidence.png", *PREDICTIVE
    )
    data = inputs.training(options)
    test = inputs.test_set(options, data)
    result = gb.compare(
        data.X, data.y, model, noise=options.noise, test=test, groups=data.groups, **shared
    )
    outputs.write(files[0], lambda: result.table().reset_index())
    outputs.write(files[1], result.evidence)
    outputs.draw(files[2], result.plot)
    outputs.draw(None if result.noise is None else files[3], result.plot_evidence)
    _write_predictive(files[4:], result.path, data, test, result.noise)
    sides = {"bayes": result.bayes, "pac_bayes": result.pac_bayes}
    tested = {
        name: _tested(draws().gibbs, test)
        for name, draws in (("bayes", result.posterior), ("pac_bayes", result.path.posterior))
        if test and result.classes
    }
    facts = {name: tested.get(name, {}) | asdict(side) for name, side in sides.items()}
    _show(options, data, result, {name: getattr(result, name) for name in COMPARED} | facts, tested)


def calibrate(options: Namespace) -> None:
    """Estimate the β at which intervals cover."""
    shared: dict[str, Any] = {"model": choices.model(options), **choices.shared(options)}
    files = outputs.checked(options, "intervals.csv", "coverage.csv", "coverage.png")
    data = inputs.training(options)
    asked = {name: getattr(options, name) for name in ("level", "of", "resamples")}
    result = gb.calibrate(data.X, data.y, groups=data.groups, **asked, **shared)
    if options.save:
        result.save(options.save)
        outputs.wrote(options.save)
    # With no β the file is still written, so that an earlier run's is never taken for this one's.
    intervals = result.intervals() if result.beta else result.intervals(0.0)[:0]
    outputs.write(files[0], intervals.reset_index)
    outputs.write(files[1], result.coverage)
    outputs.draw(files[2], result.plot)
    facts = {name: getattr(result, name) for name in CALIBRATED}
    _show(options, data, result, facts | {"intervals": intervals.to_dict("index")}, {})


def predict(options: Namespace) -> None:
    """Print a prediction for each row of a file."""
    import pandas as pd

    certificate = _certificate(options.model)
    name = options.predictor or certificate.default_name
    try:
        predictor = getattr(certificate, name)
    except AttributeError as error:
        raise ValueError(f"--with {name}: {error}") from error
    seed = None if options.seed is None else arguments.count("seed", options.seed, 0)
    X, columns = inputs.unlabelled(options, certificate.encoding)
    typed = labelling.as_typed(schema_of(certificate.encoding.conventions), certificate.classes)
    predictions = predictor.predict(X, **{"seed": seed} if name == "gibbs" else {})
    if typed and name != "mean":
        predictions = pd.Series(predictions).map(typed).to_numpy()
    columns += _columns("prediction", predictions, typed.values())
    for coverage in (
        claim for claim in certificate.claims if isinstance(claim, gb.claims.Coverage)
    ):
        cover = certificate.single.predict_set if typed else certificate.single.predict_interval
        ends = typed.values() if typed else ("low", "high")
        title = f"{coverage.share:g} set has" if typed else f"{coverage.share:g} interval"
        columns += _columns(title, cover(X, coverage=coverage.share), ends)
    if options.scores:
        columns += _columns("score", scores := predictor.scores(X), typed.values())
        if len(typed) == 2:
            both = np.column_stack([(name == "mean") - scores, scores])
            columns += _columns("score", both, typed.values())
    print(f"Predicting with {name}. {printable(predictor.guarantee())}", file=sys.stderr)
    for caveat in certificate.caveats:
        notices.warn(caveat, notices.DataWarning)
    sys.stdout.write(
        as_csv(pd.concat([pd.Series(values, name=title) for title, values in columns], axis=1))
    )


def verify(options: Namespace) -> int:
    """Check a certificate against its training file, and return the exit status."""
    certificate = _proven(options.model)
    X, y, groups = inputs.training_again(options, certificate)
    try:
        report = certificate.verify(X, y, groups=groups)
    except notices.MissingCode as error:
        raise ValueError(f"verify cannot run here. {error} Then call its verify(X, y).") from error
    except ValueError as error:
        print(f"Verification FAILED\n{error}")
        return FAILED_CHECK
    with suppress(BrokenPipeError):  # the status matters more than the words
        print(report, flush=True)
    return 0 if report else FAILED_CHECK


def check(options: Namespace) -> int:
    """Test a certificate's claims on newly labelled rows, and return the exit status."""
    certificate = _certificate(options.model)
    X, y, groups = inputs.training_again(options, certificate)
    checked = certificate.check(X, y, groups=groups, level=options.level)
    facts = {"ok": checked.ok, "findings": list(map(asdict, checked.findings))}
    facts |= {
        name: getattr(checked, name) for name in ("contradicted", "untested", "level", "caveats")
    }
    facts["unit"] = certificate.scope.unit
    with suppress(BrokenPipeError):  # the status matters more than the words
        print(json.dumps(facts) if options.json else checked, flush=True)
    return FAILED_CHECK if checked.contradicted else INCOMPLETE_CHECK * bool(checked.untested)


def report(options: Namespace) -> None:
    """Write a certificate's page."""
    if output.same_file(options.model, options.out):
        raise ValueError(f"Writing {options.out} would overwrite an input. Choose another path.")
    output.check_writable(options.out, output.PAGE)
    words = {name: getattr(options, name) for name in ("title", "intended_use", "positive")}
    _certificate(options.model).report(options.out, **words)
    outputs.wrote(options.out)


def _claim(kind: str, value: str, data: inputs.Dataset) -> Claim:
    if kind == "error-by":
        names = {cells.fold(name): name for name in data.X.typed}
        name = value if value in data.X.typed else names.get(cells.fold(value), value)
        return gb.claims.ErrorBy(name, as_input=all(name != each.name for each in data.X.unused))
    if kind == "coverage":
        return gb.claims.Coverage(float(value))
    return gb.claims.AUC() if kind == "auc" else gb.claims.Precision(value)


def _proven(path: str) -> Certificate | gb.Path:
    if not (isinstance(result := gb.load(path), Certificate | gb.Path) and result.fingerprint):
        raise ValueError(
            f"{path} holds a {type(result).__name__}. Make a model with certify --save."
        )
    if result._is_posed:
        raise ValueError(f"{path} is of a Problem, which needs its code. Use it in Python.")
    return result


def _certificate(path: str) -> Certificate:
    result = _proven(path)
    return result if isinstance(result, Certificate) else result.certificate()


def _columns(title: str, values: np.ndarray, classes: Iterable[str]) -> list[tuple[str, Any]]:
    if values.ndim == 1:
        return [(title, values)]
    return [(f"{title} {label}", column) for label, column in zip(classes, values.T, strict=True)]


def _tested(predictor: Predictor, test: Any) -> dict[str, Any]:
    """Return a predictor's errors on the rows of --test."""
    X, y, groups = test
    facts: dict[str, Any] = {"test_error": predictor.error(X, y, groups=groups)}
    if predictor.classes:
        return facts | {"test_class_errors": _by_text(predictor.class_errors(X, y, groups=groups))}
    share, error = predictor.clipping(X, y, groups=groups)
    return {
        "test_error": error,
        "clipped_test_error": facts["test_error"],
        "test_clipped_share": share,
    }


def _test_table(tested: dict[str, dict[str, Any]]) -> Summary:
    columns = {
        name: {
            f"error on {label!r}": e for label, e in figures.get("test_class_errors", {}).items()
        }
        or {
            "clipped error": figures["clipped_test_error"],
            "unclipped error": figures["test_error"],
            "share clipped": figures["test_clipped_share"],
        }
        for name, figures in tested.items()
    }
    titles = next(iter(columns.values()))
    rows = [(title, *(f"{column[title]:.4f}" for column in columns.values())) for title in titles]
    return Summary(
        "On the test rows", "These are measurements, not bounds.", [("", *columns), *rows]
    )


def _by_text(values: Mapping[Any, float] | None) -> dict[str, float] | None:
    return None if values is None else {cells.text(label): value for label, value in values.items()}


def _show(
    options: Namespace,
    data: inputs.Dataset,
    result: Result,
    facts: dict[str, Any],
    tested: dict[str, dict[str, Any]],
) -> None:
    if not options.json:
        print(f"{data.report}\n\n{result}")
        if tested:
            print(f"\n{_test_table(tested).text()}\n")
        return
    print(data.report, file=sys.stderr)
    shared = {name: getattr(result, name) for name in SHARED}
    read = {"rows": len(data.y), "columns": len(data.X.columns), "unlabelled_rows": data.unlabelled}
    delta = {"delta": options.delta} if "delta" in options else {}
    print(json.dumps(facts | delta | shared | read))


def _write_predictive(
    files: list[Path | None], path: Any, data: inputs.Dataset, test: Any, noise: float | None
) -> None:
    if files[0] is not None:
        table = path.predictive(data.X, data.y, None, noise, test)
        outputs.write(files[0], lambda: table)
        outputs.draw(files[1], lambda ax: temperatures.plot(path, table, noise, ax))
