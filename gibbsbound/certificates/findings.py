"""One statement of a certificate, set beside what some labelled rows show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds import rates
from gibbsbound.display import downward, upward
from gibbsbound.tables.rows import Rows


@dataclass(frozen=True)
class Finding:
    """What is `claimed` of a quantity, what was `observed` on some units, and a p-value."""

    name: str
    claimed: float | None  # None for a subgroup that the certificate does not know
    observed: float | None  # None if there was no unit to measure it on
    units: int
    p_value: float = 1.0
    at_least: bool = False  # or else the claim is an upper bound
    # Nothing is claimed of these.
    by_row: float | None = None  # with each row counting once, where each group does in `observed`
    unclipped: float | None = None
    clipped_share: float | None = None  # of the targets

    @classmethod
    def of(
        cls,
        name: str,
        losses: Array,
        limit: float | None,
        rows: Rows,
        among: Array | slice = slice(None),
    ) -> "Finding":
        """Return the finding that the losses `among` some rows have a mean of at most `limit`."""
        if not len(each := rows.unit_means(losses, among)):
            return cls(name, limit, None, 0)
        p_value = 1.0 if limit is None else rates.p_value(each, limit, bool(rows.classes))
        by_row = None if rows.groups is None else float(np.mean(losses[among]))
        return cls(name, limit, float(np.mean(each)), len(each), p_value, by_row=by_row)

    def beside_unclipped(
        self, errors: Array, clipped: Array, rows: Rows, among: Array | slice = slice(None)
    ) -> "Finding":
        """Add a regression's `errors` from the targets as they are, and which were `clipped`."""
        if not self.units:
            return self
        error, share = rows.unit_means(errors, among).mean(), clipped[among].mean()
        return replace(self, unclipped=float(error), clipped_share=float(share))

    def flipped(self, claimed: float) -> "Finding":
        """Return the same of one minus the loss, which is at least `claimed`."""
        observed, by_row = (
            None if share is None else 1 - share for share in (self.observed, self.by_row)
        )
        return replace(self, claimed=claimed, observed=observed, by_row=by_row, at_least=True)

    def title(self, grouped: bool) -> str:
        """Return the name, with how the rows are counted."""
        return self.name + " (each group counts once)" * grouped

    def claim(self) -> str:
        """Return the claim, rounded so that it stays true."""
        if self.claimed is None:
            return "nothing"
        return (
            f"at least {downward(self.claimed)}"
            if self.at_least
            else f"at most {upward(self.claimed)}"
        )


def table(
    findings: Sequence[Finding], grouped: bool, heads: tuple[str, str, str]
) -> list[tuple[str, ...]]:
    """Lay findings out, under `heads` for the claim, the observation and the number of units."""

    def figures(name: str) -> list[str]:
        values = (getattr(finding, name) for finding in findings)
        return ["" if value is None else f"{value:.4g}" for value in values]

    beside = {
        "counting each row": figures("by_row"),
        "unclipped": figures("unclipped"),
        "share clipped": figures("clipped_share"),
    }
    columns = {
        "": [finding.title(grouped) for finding in findings],
        heads[0]: [finding.claim() for finding in findings],
        heads[1]: figures("observed"),
        **{head: cells for head, cells in beside.items() if any(cells)},
        heads[2]: [f"{finding.units:,}" for finding in findings],
    }
    return [tuple(columns), *zip(*columns.values(), strict=True)]


def asides(findings: Sequence[Finding], *, named: bool = False) -> list[str]:
    """Say what the bound's rows show when they are not counted, or clipped, as a claim has it.

    Unless the first is `named`, the findings are those of the sentence before, in its order.
    """

    def listed(name: str, layout: str, factor: int = 1) -> str:
        values = [getattr(finding, name) for finding in findings]
        shown = ["none" if value is None else layout.format(factor * value) for value in values]
        return ", ".join(shown) if any(value is not None for value in values) else ""

    subject, notes = f"the {findings[0].name}" if named else "that", []
    if figures := listed("by_row", "{:.4f}"):
        notes.append(f"Counting each row once instead, {subject} is {figures} on the bound's rows.")
    if figures := listed("unclipped", "{:.4g}"):
        shares = listed("clipped_share", "{:.3g}%", 100)
        notes.append(
            f"Unclipped, {subject.replace('clipped ', '')} is {figures} on the bound's rows"
            f"{shares and f', with {shares} of the targets outside the range'}."
        )
    return [" ".join([*notes, "Nothing bounds that."])] if notes else []
