"""A certificate as one HTML page, which has no script and loads nothing."""

import base64
import io
import os
import warnings
from typing import TYPE_CHECKING

from gibbsbound import notices, output, plots
from gibbsbound.certificates import findings, wording
from gibbsbound.certificates.findings import Finding
from gibbsbound.display import printable
from gibbsbound.version import __version__

if TYPE_CHECKING:
    from gibbsbound.certificates.certificate import Certificate

MOST_PLOTTED = 24


def write(certificate: "Certificate", path: str | os.PathLike[str]) -> None:
    """Write the page for a certificate."""
    import jinja2

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("gibbsbound.certificates", ""), autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True, undefined=jinja2.StrictUndefined,
    )  # fmt: skip
    proven = [finding for statement in certificate.statements for finding in statement.findings]
    heads = "proven", "on the bound's rows", "groups" if certificate.grouped else "rows or pairs"
    unit = certificate.outcome.measure if certificate.range else ""
    page = pages.get_template("report.html").render(
        certificate=certificate, summary=certificate._summary(), rule=certificate.single._summary(),
        claims=findings.table(proven, certificate.grouped, heads), version=__version__,
        chart=_picture(proven[:MOST_PLOTTED], unit, certificate.grouped, certificate.outcome.floor),
        assumptions=wording.assumptions(certificate),
        columns=notices.listing(certificate.encoding.names, 100),
    )  # fmt: skip
    output.write(path, page.encode(), output.PAGE)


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
