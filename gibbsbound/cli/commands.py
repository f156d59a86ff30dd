"""The commands. Results go to stdout, and all else to stderr.

Files are written before anything is printed, since the reader of a pipe may leave early.
"""

import io
import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

import gibbsbound as gb
from gibbsbound import arguments, output, plots
from gibbsbound.cli import inputs
from gibbsbound.files.writing import as_csv
from gibbsbound.models.classes import Model
from gibbsbound.results.base import Result
from gibbsbound.results.certificate import Certificate

CERTIFIED = (
    "bound", "empirical_risk", "kl", "log_z", "beta", "bound_name", "c", "chosen", "degree",
    "baseline",
)  # fmt: skip
PREDICTORS = ("gibbs", "single", "vote")


def sweep(options: Namespace) -> None:
    """Trace the trade-off curve."""
    data = inputs.training(options)
    table, picture = _outputs(options, "sweep.csv", "sweep.png")
    path = gb.sweep(data.X, data.y, _model(options), beta_max=options.beta_max, **_shared(options))
    _write(table, path.table)
    _draw(picture, path.plot)
    _show(options, data, path, asdict(path.best) | {"converged": path.converged})


def certify(options: Namespace) -> None:
    """Certify a classifier."""
    data = inputs.training(options)
    test = inputs.test_set(options, data)
    if options.save is not None:
        _check_output(options, Path(options.save))
    certificate = gb.certify(data.X, data.y, _model(options), **_shared(options))
    if options.save is not None:
        certificate.save(options.save)
        _wrote(options.save)
    facts = {name: getattr(certificate, name) for name in CERTIFIED}
    for name in PREDICTORS:
        predictor = getattr(certificate, name)
        facts[name] = {"bound": predictor.bound}
        facts[name] |= {"test_error": predictor.error(*test)} if test else {}
    _show(options, data, certificate, facts)
    if test and not options.json:
        errors = ", ".join(f"{name} {facts[name]['test_error']:.4f}" for name in PREDICTORS)
        print(f"\nErrors on the {len(test[1]):,} test rows: {errors}.")


def compare(options: Namespace) -> None:
    """Set Bayes beside PAC-Bayes."""
    data = inputs.training(options)
    test = inputs.test_set(options, data)
    files = _outputs(options, "compare.csv", "evidence.csv", "compare.png", "evidence.png")
    result = gb.compare(
        data.X, data.y, _model(options), noise=options.noise, test=test, **_shared(options)
    )
    facts = {
        name: getattr(result, name) for name in ("noise", "best_noise", "forecast", "converged")
    }
    sides = {"bayes": asdict(result.bayes), "pac_bayes": asdict(result.pac_bayes)}
    _write(files[0], lambda: result.table().reset_index())
    _write(files[1], result.evidence)
    _draw(files[2], result.plot)
    _draw(files[3], result.plot_evidence)
    _show(options, data, result, facts | sides)


def predict(options: Namespace) -> None:
    """Print a prediction for each row of a file."""
    certificate = gb.load(options.model)
    if not isinstance(certificate, Certificate):
        kind = type(certificate).__name__
        raise ValueError(f"{options.model} holds a {kind}. Make a model with certify --save.")
    seed = None if options.seed is None else arguments.count("seed", options.seed, 0)
    X, kept = inputs.unlabelled(options, certificate.encoding)
    draws = {"seed": seed} if options.predictor == "gibbs" else {}
    predictions = getattr(certificate, options.predictor).predict(X, **draws)
    columns = [
        pd.Series(values, name=name) for name, values in (*kept, ("prediction", predictions))
    ]
    sys.stdout.write(as_csv(pd.concat(columns, axis=1)))


def _model(options: Namespace) -> Model:
    prior = getattr(gb, options.prior.title())()
    if options.degree is None:
        return gb.Linear(prior=prior)
    classes = [gb.Polynomial(degree, prior=prior) for degree in options.degree]
    return classes[0] if len(classes) == 1 else gb.Mixture(classes)


def _shared(options: Namespace) -> dict[str, Any]:
    names = ("delta", "effort", "seed", "checkpoint")
    prior_rows = "auto" if options.prior_rows is None else options.prior_rows
    shared = {name: getattr(options, name) for name in names}
    return shared | {"n_jobs": options.jobs, "prior_rows": prior_rows}


def _show(options: Namespace, data: inputs.Dataset, result: Result, facts: dict[str, Any]) -> None:
    if not options.json:
        print(f"{data.report}\n\n{result}")
        return
    print(data.report, file=sys.stderr)
    shared = {name: getattr(result, name) for name in ("m", "prior_rows", "classes", "seed")}
    read = {"rows": len(data.y), "columns": len(data.X.columns), "unlabelled_rows": data.unlabelled}
    print(json.dumps(facts | {"delta": options.delta} | shared | read))


def _outputs(options: Namespace, *names: str) -> list[Path | None]:
    """Return the files of --out, having checked that they can be written."""
    if options.out is None:
        return [None] * len(names)
    Path(options.out).mkdir(parents=True, exist_ok=True)
    return [_check_output(options, Path(options.out, name)) for name in names]


def _check_output(options: Namespace, path: Path) -> Path:
    for source in (options.file, getattr(options, "test", None), options.checkpoint):
        if source is not None and os.path.realpath(source) == os.path.realpath(path):
            raise ValueError(f"Writing {path} would overwrite an input. Choose another path.")
    output.check_writable(path)
    return path


def _write(path: Path | None, table: Callable[[], pd.DataFrame]) -> None:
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


def _wrote(path: object) -> None:
    with suppress(BrokenPipeError):  # other files may still be waiting
        print(f"Wrote {path}", file=sys.stderr)
