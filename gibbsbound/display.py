"""One summary of a result, shown as plain text or as HTML."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal


@dataclass(frozen=True)
class Summary:
    """A title, an opening sentence, a table whose first row is its header, and notes."""

    title: str
    lead: str
    table: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    more_tables: Sequence[Sequence[Sequence[str]]] = ()
    caveats: Sequence[str] = ()

    def text(self) -> str:
        """Lay the summary out for a terminal."""
        tables = map(_aligned, (self.table, *self.more_tables))
        caveats = "\n".join(_wrap(f"Caveat: {each}") for each in self.caveats)
        parts = [_wrap(self.title) + "\n" + _wrap(self.lead), *tables, caveats]
        return "\n\n".join(filter(None, [*parts, "\n".join(map(_wrap, self.notes))]))

    def html(self) -> str:
        """Lay the summary out for a notebook."""
        element, tables = html_element, "".join(map(html_table, (self.table, *self.more_tables)))
        caveats = "".join(f"<p>{element('strong', f'Caveat: {c}')}</p>" for c in self.caveats)
        notes = caveats + "".join(element("p", note) for note in self.notes)
        # The classes stop MathJax from reading a name with dollar signs as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="max-width:48em">'
            f"{element('strong', self.title)}{element('p', self.lead)}"
            f"{tables}{notes}</div>"
        )


class Summarised:
    """Gives `print` and notebooks the object's summary, always with its caveats."""

    def _summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._with_caveats().text()

    def _repr_html_(self) -> str:
        return self._with_caveats().html()

    def _with_caveats(self) -> Summary:
        return replace(self._summary(), caveats=getattr(self, "caveats", ()))


def html_element(tag: str, text: str) -> str:
    """Return an element that holds some text, as text."""
    return f'<{tag} style="text-align:left">{html.escape(printable(text))}</{tag}>'


def html_table(rows: Sequence[Sequence[str]]) -> str:
    """Return a table whose first row is its header."""
    lines = (
        "<tr>" + "".join(html_element("td" if number else "th", cell) for cell in row) + "</tr>"
        for number, row in enumerate(rows)
    )
    return f"<table>{''.join(lines)}</table>"


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def downward(bound: float) -> str:
    """Show a lower bound on a share rounded down."""
    return f"{Decimal(repr(float(bound))).quantize(Decimal('0.0001'), ROUND_FLOOR):f}"


def upward(bound: float) -> str:
    """Show a bound rounded up, so that what is printed is still true."""
    exact = Decimal(repr(float(bound)))
    place = -4 if 1e-3 <= abs(bound) < 100 or not bound else exact.adjusted() - 3
    rounded = exact.quantize(Decimal(1).scaleb(place), ROUND_CEILING)
    return f"{rounded:f}" if -12 < place < 12 else f"{rounded:e}"


def confidence(delta: float) -> str:
    """Show 1 − δ as a percentage, without rounding it up to certainty."""
    return f"{100 * (1 - delta):.12g}%" if delta > 1e-9 else f"1 - {delta:g}"


def _aligned(table: Sequence[Sequence[str]]) -> str:
    rows = [[printable(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _wrap(text: str) -> str:
    return textwrap.fill(printable(text), 88, break_on_hyphens=False)
