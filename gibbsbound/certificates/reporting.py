"""A certificate as one HTML page, which has no script and loads nothing."""

import base64
import html
import io
import os
import warnings

from gibbsbound import notices, output, plots
from gibbsbound.certificates import findings, wording
from gibbsbound.certificates.certified import Certified
from gibbsbound.certificates.findings import Finding
from gibbsbound.display import Summary, html_element, html_table, printable
from gibbsbound.version import __version__

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 52em; margin: 2em auto; padding: 0 1em;
       color: #1a1a1a; background: #fff; overflow-wrap: anywhere }
h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin-top: 1.8em; border-bottom: 1px solid #ccc }
table { border-collapse: collapse; margin: 1em 0 } img { max-width: 100% }
th, td { padding: 0.2em 1.2em 0.2em 0; border-bottom: 1px solid #e4e4e4; vertical-align: top }
td:first-child { min-width: 9em } td + td, th { overflow-wrap: normal }
pre { background: #f4f4f4; padding: 0.7em; white-space: pre-wrap }
aside { border-left: 4px solid #d55e00; background: #fdf1e8; padding: 0.1em 1em; margin: 1em 0 }
"""
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
MOST_PLOTTED = 24


def write(made: Certified, summary: Summary, path: str | os.PathLike[str]) -> None:
    """Write the page for a certificate, given its printed summary."""
    found = [*made.findings, *(finding for own in made.proven for finding in own.findings)]
    assumed = wording.assumptions(made)
    caveats = _paragraphs(*(f"Caveat: {each}" for each in made.caveats))
    heads = "proven", "on the bound's rows", "groups" if made.grouped else "rows or pairs"
    rule = made.single._summary()
    sections = {
        "What is claimed": _paragraphs(summary.lead)
        + html_table(findings.table(found, made.grouped, heads))
        + _picture(found[:MOST_PLOTTED], made.outcome.measure if made.range else "", made.grouped)
        + _paragraphs(*(note for note in summary.notes if note != assumed)),
        "Of which predictor": _paragraphs(f"The model is {made._subject()}.")
        + html_table(summary.table)
        + _paragraphs(rule.title)
        + "".join(html_table(own) for own in (rule.table, *rule.more_tables) if own)
        + _paragraphs(*rule.notes),
        "On which rows": html_table(_rows(made)) + "".join(map(html_table, summary.more_tables)),
        "Under which assumptions": _paragraphs(assumed)
        + (caveats or _paragraphs("There is no caveat, but most mistakes leave no trace.")),
        "How to verify it": _paragraphs(
            "With the saved certificate and its table, the first line recomputes every figure "
            "above. It cannot check the assumptions. The second tests the claims on newly labelled "
            "rows. Each exits with 1 if it finds a fault."
        )
        + "<pre>gibbsbound verify MODEL TABLE\ngibbsbound check MODEL NEW_ROWS</pre>"
        + _paragraphs(
            "In Python they are load(MODEL).verify(X, y) and .check(X_new, y_new). This page was "
            f"written by gibbsbound {__version__}, whose docs/guarantee.md has the proofs."
        ),
    }
    body = "".join(f"\n<h2>{title}</h2>\n{content}" for title, content in sections.items())
    page = (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        f"<title>{html.escape(printable(summary.title))}</title><style>{STYLE}</style></head>\n<body>"
        f"{html_element('h1', summary.title)}{caveats and f'<aside>{caveats}</aside>'}{body}\n"
        "</body></html>\n"
    )
    output.write(path, page.encode(), output.PAGE)


def _paragraphs(*texts: str) -> str:
    return "".join(html_element("p", text) for text in texts)


def _rows(made: Certified) -> list[tuple[str, str]]:
    return [
        ("", ""),
        ("the bound rests on", made._rows()),
        ("columns", notices.listing(made.encoding.names, 100)),
        ("SHA-256 fingerprint of the table", made.fingerprint),
        ("seed", str(made.seed)),
    ]


def _picture(found: list[Finding], measure: str, grouped: bool) -> str:
    """Return the bounds beside what was observed. A regression's shares would not fit its axis."""
    import matplotlib
    from matplotlib.figure import Figure

    shown = [own for own in found if not (measure and own.at_least)]
    figure, buffer = (
        Figure(figsize=(7.5, 1.1 + 0.34 * len(shown)), layout="constrained"),
        io.BytesIO(),
    )
    rows = [(printable(own.name), own.claimed or 0.0, own.observed, own.at_least) for own in shown]
    # The browser draws the text, so a letter that matplotlib's font lacks does not matter.
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gibbsbound"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        quantity = (measure or "share") + " (each group counts once)" * grouped
        plots.statements(rows, quantity, figure.subplots())
        figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    source = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="The table above, as a chart" src="data:image/svg+xml;base64,{source}">'
