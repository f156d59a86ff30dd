"""The commands. Results go to stdout, and all else to stderr.

Files are written before anything is printed, since the reader of a pipe may leave early.
"""

import io
import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import gibbsbound as gb
from gibbsbound import arguments, notices, output, plots
from gibbsbound.certificates.certificate import Certificate
from gibbsbound.certificates.claiming import Claim
from gibbsbound.certificates.exporting import NOT_EXPORTED
from gibbsbound.certificates.predictors import Predictor
from gibbsbound.cli import inputs, labelling
from gibbsbound.cli.parser import REGRESSION_LOSSES
from gibbsbound.cli.writing import as_csv
from gibbsbound.display import Summary, printable
from gibbsbound.losses.base import Loss
from gibbsbound.models.mixtures import Model
from gibbsbound.studies.result import Result
from gibbsbound.sweeps import temperatures
from gibbsbound.tables import cells
from gibbsbound.tables.conventions import schema_of

if TYPE_CHECKING:
    import pandas as pd

CERTIFIED = (
    "bound", "empirical_risk", "kl", "log_z", "beta", "bound_name", "c", "chosen", "degree",
    "baseline", "predictor", "range", "reached", "unclipped_error", "threshold",
)  # fmt: skip
COMPARED = (
    "noise", "best_noise", "forecast", "converged", "log_evidence", "log_evidence_se", "wbic",
    "wbic_se", "learning_coefficient", "learning_coefficient_se",
)  # fmt: skip
SHARED = ("m", "prior_rows", "classes", "seed", "caveats", "clipped_share")
PREDICTIVE = ("predictive.csv", "predictive.png")
FAILED_CHECK, INCOMPLETE_CHECK = 1, 3


def sweep(options: Namespace) -> None:
    """Trace the trade-off curve."""
    model, shared = _model(options), _shared(options)
    table, picture, *scores = _outputs(options, "sweep.csv", "sweep.png", *PREDICTIVE)
    data = inputs.training(options)
    test = inputs.test_set(options, data)
    shared |= {"method": options.method, "beta_max": options.beta_max, "strict": options.strict}
    path = gb.sweep(data.X, data.y, model, test=test, groups=data.groups, **shared)
    if options.save:
        path.save(options.save)
        _wrote(options.save)
    _write(table, path.table)
    _draw(picture, path.plot)
    _write_predictive(scores, path, data, test, None)
    facts = asdict(path.best) | {"converged": path.converged, "turned": path.turned}
    tested = {"gibbs": _tested(path.posterior().gibbs, test)} if test and path.classes else {}
    _show(options, data, path, tested.get("gibbs", {}) | facts, tested)


def certify(options: Namespace) -> None:
    """Certify a predictor."""
    model, shared = _model(options), _shared(options)
    if options.export and options.model not in ("linear", "network"):
        raise ValueError(NOT_EXPORTED)
    _outputs(options)
    data = inputs.training(options)
    test = inputs.test_set(options, data)
    claims = [_claim(kind, value, data) for kind, value in options.claim]
    shared |= {"predictor": options.predictor or ("single" if claims else "ensemble")}
    certificate = gb.certify(
        data.X, data.y, model, claims=claims, groups=data.groups, strict=options.strict, **shared
    )
    for path, write in (
        (options.save, certificate.save),
        (options.export, certificate.single.export),
    ):
        if path is not None:
            write(path)
            _wrote(path)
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
    model, shared = _model(options), _shared(options)
    files = _outputs(
        options, "compare.csv", "evidence.csv", "compare.png", "evidence.png", *PREDICTIVE
    )
    data = inputs.training(options)
    test = inputs.test_set(options, data)
    result = gb.compare(
        data.X, data.y, model, noise=options.noise, test=test, groups=data.groups, **shared
    )
    _write(files[0], lambda: result.table().reset_index())
    _write(files[1], result.evidence)
    _draw(files[2], result.plot)
    _draw(None if result.noise is None else files[3], result.plot_evidence)
    _write_predictive(files[4:], result.path, data, test, result.noise)
    sides = {"bayes": result.bayes, "pac_bayes": result.pac_bayes}
    tested = {
        name: _tested(draws().gibbs, test)
        for name, draws in (("bayes", result.posterior), ("pac_bayes", result.path.posterior))
        if test and result.classes
    }
    facts = {name: tested.get(name, {}) | asdict(side) for name, side in sides.items()}
    _show(options, data, result, {name: getattr(result, name) for name in COMPARED} | facts, tested)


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
    _certificate(options.model).report(options.out)
    _wrote(options.out)


def _claim(kind: str, value: str, data: inputs.Dataset) -> Claim:
    if kind == "error-by":
        names = {cells.fold(column.name): column.name for column in data.X.columns}
        exact = value in names.values()
        return gb.claims.ErrorBy(value if exact else names.get(cells.fold(value), value))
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


def _model(options: Namespace) -> Model:
    prior = {} if options.prior is None else {"prior": getattr(gb, options.prior.title())()}
    if options.degree is None:
        return getattr(gb, "RBF" if options.model == "rbf" else options.model.title())(**prior)
    if options.model != "linear":
        raise ValueError(f"--model {options.model} has no degree. Leave out --degree.")
    classes = [gb.Polynomial(degree, **prior) for degree in options.degree]
    return classes[0] if len(classes) == 1 else gb.Mixture(classes)


def _loss(options: Namespace) -> Loss:
    targets = dict(getattr(options, "miss_at_most", ()))
    name = options.loss or ("balanced" if targets else "zero-one")
    if targets and name != "balanced":
        raise ValueError(f"--miss-at-most needs --loss balanced, not {name}.")
    if name in REGRESSION_LOSSES:
        return getattr(gb, name.title())(options.range)
    if options.range:
        raise ValueError("--range is for a regression. Add --loss squared or --loss absolute.")
    return (
        gb.Balanced(miss_at_most=targets)
        if name == "balanced"
        else getattr(gb, name.title().replace("-", ""))()
    )


def _shared(options: Namespace) -> dict[str, Any]:
    shared = {name: getattr(options, name) for name in ("delta", "effort", "seed", "checkpoint")}
    prior_rows = "auto" if options.prior_rows is None else options.prior_rows
    return shared | {"n_jobs": options.jobs, "prior_rows": prior_rows, "loss": _loss(options)}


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
    print(json.dumps(facts | {"delta": options.delta} | shared | read))


def _outputs(options: Namespace, *names: str) -> list[Path | None]:
    """Return the files of --out, having checked every file that the command would write."""
    given = {
        name: getattr(options, name, None) for name in ("test", "checkpoint", "save", "export")
    }
    folder = options.out if names else None
    files = [None if folder is None else Path(folder, name) for name in names]
    paths = [("FILE", options.file), *((f"--{name}", path) for name, path in given.items())]
    paths += [("--out", path) for path in (folder, *files)]
    # A checkpoint refuses any other kind of file by itself.
    named = [(flag, path) for flag, path in paths if path is not None]
    for (first, earlier), (flag, path) in combinations(named, 2):
        if flag not in ("--test", "--checkpoint") and output.same_file(earlier, path):
            if first in ("FILE", "--test", "--checkpoint"):
                raise ValueError(f"Writing {path} would overwrite an input. Choose another path.")
            raise ValueError(f"{first} and {flag} name the same file, {path}. Choose two.")
    if folder is not None:
        Path(folder).mkdir(parents=True, exist_ok=True)
    kinds = [(given["save"], output.RESULT), (given["export"], output.RULE)]
    for path, kind in [*kinds, *((file, None) for file in files)]:
        if path is not None:
            output.check_writable(path, kind)
    return files


def _write(path: Path | None, table: Callable[[], "pd.DataFrame"]) -> None:
    if path is not None:
        output.write(path, as_csv(table()).encode())
        _wrote(path)


def _draw(path: Path | None, plot: Callable[..., object]) -> None:
    if path is not None:
        from matplotlib.figure import Figure

        figure, buffer = Figure(figsize=plots.SIZE, layout="constrained"), io.BytesIO()
        plot(ax=figure.subplots())
        figure.savefig(buffer, format="png", dpi=130)
        output.write(path, buffer.getvalue())
        _wrote(path)


def _write_predictive(
    files: list[Path | None], path: Any, data: inputs.Dataset, test: Any, noise: float | None
) -> None:
    if files[0] is not None:
        table = path.predictive(data.X, data.y, None, noise, test)
        _write(files[0], lambda: table)
        _draw(files[1], lambda ax: temperatures.plot(path, table, noise, ax))


def _wrote(path: object) -> None:
    with suppress(BrokenPipeError):  # other files may still be waiting
        print(f"Wrote {path}", file=sys.stderr)
