"""A certificate as one HTML page, in a reviewer's words. It has no script and loads nothing."""

import base64
import datetime
import io
import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from gibbsbound import notices, output, plots
from gibbsbound.certificates import findings, wording
from gibbsbound.certificates.claims import Precision
from gibbsbound.certificates.findings import Finding
from gibbsbound.certificates.statements import GROUPED_CLASSES, LOOKS, UNANSWERED, ProvenError
from gibbsbound.display import confidence, printable
from gibbsbound.tables import labels
from gibbsbound.tables.conventions import schema_of
from gibbsbound.version import __version__

if TYPE_CHECKING:
    from gibbsbound.certificates.certificate import Certificate

MOST_PLOTTED, MOST_CROSSED = 24, 12  # claims in the chart, and classes in a square matrix
PREDICTORS = {
    "gibbs": "a random member",
    "vote": "the majority vote",
    "mean": "the members' mean",
    "single": "the one fixed member",
}


def write(
    certificate: "Certificate",
    path: str | os.PathLike[str],
    title: str | None,
    intended_use: str | None,
    positive: Any,
) -> None:
    """Write the page for a certificate."""
    import jinja2

    if not isinstance(title, str | None) or not isinstance(intended_use, str | None):
        raise ValueError("title and intended_use must be text.")
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("gibbsbound.certificates", ""), autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True, undefined=jinja2.StrictUndefined,
    )  # fmt: skip
    terms = _class_terms(certificate, positive)
    claims, grouped = list(_claims(certificate, terms)), certificate.grouped
    heads = "proven", "observed", f"{certificate.scope.unit}s counted"
    unit = certificate.outcome.measure if certificate.range else ""
    page = pages.get_template("report.html").render(
        certificate=certificate, title=title or wording.title(certificate), version=__version__,
        intended_use=(intended_use or "").splitlines(), today=datetime.date.today().isoformat(),
        confidence=confidence(certificate.delta), claims=findings.table(claims, grouped, heads),
        meanings=_meanings(certificate, claims), confusion=_confusion(certificate),
        chart=_picture(claims[:MOST_PLOTTED], unit, grouped, certificate.outcome.floor),
        columns=notices.listing(certificate.encoding.names, 100), looks=LOOKS[certificate.anytime],
        rule=certificate.single._summary(), voter=PREDICTORS[certificate.default_name],
        unproven=_unproven(certificate, terms), wording=wording,
    )  # fmt: skip
    output.write(path, page.encode(), output.PAGE)


def _class_terms(certificate: "Certificate", positive: Any) -> dict[int, str]:
    """Return by its place what the share of each class that is found is called."""
    classes, aims = certificate.classes, certificate.loss.aims(certificate.classes)
    if len(classes) != 2:
        if positive is not None:
            raise ValueError("positive is for two classes. Leave it out.")
        return {place: f"sensitivity ({label!r})" for place, label in enumerate(classes)}
    hints = [
        positive,
        schema_of(certificate.encoding.conventions).positive,
        None if aims is None else classes[aims.argmin()],
        *(claim.label for claim in certificate.claims if isinstance(claim, Precision)),
        classes[certificate.features.scored],
    ]
    place = labels.place_of(next(hint for hint in hints if hint is not None), classes, "positive")
    terms = {place: "sensitivity", 1 - place: "specificity"}
    return {place: f"{term} ({classes[place]!r})" for place, term in terms.items()}


def _claims(certificate: "Certificate", terms: dict[int, str]) -> Iterator[Finding]:
    """Yield every finding, with each class's error turned into the share that is found."""
    for statement in certificate.statements:
        if not isinstance(statement, ProvenError):
            yield from statement.findings
            continue
        whose = f" of {PREDICTORS[statement.predictor]}" * (certificate.predictor != "single")
        overall, *misses = statement.findings
        measure = "error rate" if statement.measure == "error" else statement.measure
        yield replace(overall, name=measure + whose)
        for place, term in terms.items() if misses else ():
            # In decimals, so that missing at most 0.1 is shown as finding at least 0.9.
            found = misses[place].flipped(float(1 - Decimal(str(misses[place].claimed))))
            yield replace(found, name=term + whose)


def _meanings(certificate: "Certificate", claims: list[Finding]) -> list[str]:
    """Say what the table's terms are, and on what conditions they hold."""
    notes = [*certificate._clipping(), *wording.unanswered(certificate)]
    if certificate.class_bounds:
        terms = "A sensitivity or specificity" if len(certificate.classes) == 2 else "A sensitivity"
        notes.append(f"{terms} is the share of that class's rows that are labelled rightly.")
        notes += [GROUPED_CLASSES] * certificate.grouped
    notes += [each.claim.meaning(each.figure, certificate.scope) for each in certificate.proven]
    if any(claim.by_row is not None or claim.unclipped is not None for claim in claims):
        notes.append("Nothing bounds the figures that stand beside those observed.")
    return [*notes, *wording.targets(certificate), *wording.guessing(certificate)]


def _unproven(certificate: "Certificate", terms: dict[int, str]) -> list[str]:
    """Read each class's share off the confusion matrix, unless the claims have it already."""
    if (confusion := certificate.assessment.confusion) is None or certificate.class_bounds:
        return []
    shares = ", ".join(
        f"{term} is {confusion[place][place] / total:.4f}"
        for place, term in terms.items()
        if (total := sum(confusion[place]))
    )
    return [f"In it, {shares}. Proving those takes loss=Balanced() (--loss balanced)."]


def _confusion(certificate: "Certificate") -> list[tuple[str, ...]]:
    """Return the confusion matrix or, if that would be too wide, its cells that are not 0."""
    if (confusion := certificate.assessment.confusion) is None:
        return []
    truths = list(map(repr, certificate.classes))
    answers = truths + [UNANSWERED] * bool(certificate.unanswered)
    is_wide = len(truths) > MOST_CROSSED
    heads = ("predicted", "rows") if is_wide else (*(f"predicted {t}" for t in truths), UNANSWERED)
    table = [("true class", *heads[: len(answers)])]
    for truth, counts in zip(truths, confusion, strict=True):
        cells = {answer: f"{count:,}" for answer, count in zip(answers, counts, strict=False)}
        if is_wide:
            table += [(truth, *cell) for cell in cells.items() if cell[1] != "0"]
        else:
            table.append((truth, *cells.values()))
    return table


def _picture(proven: list[Finding], measure: str, grouped: bool, floor: float) -> str:
    """Return the bounds beside what was observed. A regression's shares would not fit its axis."""
    import matplotlib
    from matplotlib.figure import Figure

    shown = [finding for finding in proven if not (measure and finding.at_least)]
    figure = Figure(figsize=(7.5, 1.1 + 0.34 * len(shown)), layout="constrained")
    buffer = io.BytesIO()
    rows = [
        (printable(finding.name), finding.claimed or 0.0, finding.observed, finding.at_least)
        for finding in shown
    ]
    # The browser draws the text, so a letter that matplotlib's font lacks does not matter.
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gibbsbound"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        quantity = (measure or "share") + " (each group counts once)" * grouped
        plots.statements(rows, quantity, floor, figure.subplots())
        figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    return base64.b64encode(buffer.getvalue()).decode()
