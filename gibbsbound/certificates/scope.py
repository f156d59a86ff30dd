"""What must be said with a bound for it to mean anything."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gibbsbound.certificates.claims import Proven, Wording
from gibbsbound.certificates.findings import Finding, asides
from gibbsbound.display import confidence, upward
from gibbsbound.tables.outcomes import Continuous, Outcome

GROUPED_CLASSES = (
    "A class's bound is on a random row of that class, in a new group that has such rows. Each "
    "group counts once, whether it has one such row or twenty, so the share of all the class's "
    "rows that are missed can be far higher, and is not bounded."
)

UNSEEN = (
    "the model never saw these rows: none of them was used to fit it, to tune it or to choose it"
)


@dataclass(frozen=True)
class Scope:
    """A bound's chance of failing, its `m` rows or groups, and its caveats."""

    delta: float
    m: int
    grouped: bool
    caveats: tuple[str, ...]
    claims: tuple[Proven, ...] = ()  # that hold together with it
    fitted_elsewhere: bool = False
    wording: Wording = field(default_factory=Wording)
    findings: tuple[Finding, ...] = ()  # what the bound's rows showed of one predictor

    @property
    def unit(self) -> str:
        """What is taken to be drawn independently."""
        return "group" if self.grouped else "row"

    def subject(self, by_class: bool) -> str:
        """Say what a bound holds on."""
        if not self.grouped:
            return "new rows"
        subject = "new groups" if by_class else "a random row of a new group"
        return f"{subject} (each group counts once)"

    def promise(
        self, outcome: Outcome, bound: float, classes: Mapping[Any, float] | None, measure: str = ""
    ) -> str:
        """Return one predictor's guarantee in words."""
        text = (
            f"Its {measure or outcome.measure} is certified to be at most {upward(bound)} on "
            f"{self.subject(bool(classes))}, with {confidence(self.delta)} confidence."
        )
        if isinstance(outcome, Continuous):
            text += f" The target is clipped to the range from {outcome.low!r} to {outcome.high!r}."
        if classes:
            *first, last = (f"{upward(own)} of {label!r}" for label, own in classes.items())
            text += f" It misses at most {', '.join(first)} and {last}."
        notes = asides(self.findings[1:] if classes else self.findings)
        notes += [GROUPED_CLASSES] * bool(classes and self.grouped) + self.further()
        return " ".join([text, *notes, *[f"This assumes that {UNSEEN}."] * self.fitted_elsewhere])

    def exported(self) -> list[dict[str, Any]]:
        """Return the further claims as JSON holds them."""
        return [
            {"claim": type(own.claim).__name__, "statement": self._sentence("", own)}
            | own.claim.exported(own.figure)
            | {"observed": list(map(observed, own.findings))}
            for own in self.claims
        ]

    def further(self) -> list[str]:
        """Return a sentence for each further claim."""
        first = "With the same confidence, and together with those, "
        return [
            self._sentence("Likewise, " if place else first, own)
            for place, own in enumerate(self.claims)
        ]

    def _sentence(self, lead: str, proven: Proven) -> str:
        words = lead + proven.claim.words(proven.figure, self.wording)
        beside = asides(proven.findings)
        return " ".join([words + "." * bool(lead or beside), *beside])


def observed(finding: Finding) -> dict[str, Any]:
    """Return what the bound's rows showed, as JSON holds it."""
    names = "name", "observed", "units", "by_row", "unclipped", "clipped_share"
    return {name: value for name in names if (value := getattr(finding, name)) is not None}
