"""What must be said with a bound for it to mean anything."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gibbsbound.results.claims import Proven
from gibbsbound.results.display import confidence, upward
from gibbsbound.tables.outcomes import Continuous, Outcome

GROUPED_CLASSES = (
    "A class's bound is on a random row of that class, in a new group that has such rows. A group "
    "with one such row counts as much as a group with twenty, so the share of all its rows that "
    "are missed can be far higher, and is not bounded."
)

GROUPED_CLAIMS = (
    "A claim about some of the rows is on a random such row of a new group that has one."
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

    @property
    def unit(self) -> str:
        """What is taken to be drawn independently."""
        return "group" if self.grouped else "row"

    def subject(self, by_class: bool) -> str:
        """Say what a bound holds on."""
        if not self.grouped:
            return "new rows"
        return "new groups, each counted once" if by_class else "a random row of a new group"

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
        notes = [GROUPED_CLASSES] * bool(classes and self.grouped) + self.further()
        return " ".join([text, *notes, *[f"This assumes that {UNSEEN}."] * self.fitted_elsewhere])

    def exported(self) -> list[dict[str, Any]]:
        """Return the further claims as JSON holds them."""
        return [
            {"claim": type(own.claim).__name__, "statement": own.claim.words(own.figure)}
            | own.claim.exported(own.figure)
            for own in self.claims
        ]

    def further(self) -> list[str]:
        """Return a sentence for each further claim."""
        words = [own.claim.words(own.figure) for own in self.claims]
        notes = [f"With the same confidence, and together with those, {own}." for own in words[:1]]
        notes += [f"Likewise, {own}." for own in words[1:]]
        return notes + [GROUPED_CLAIMS] * bool(notes and self.grouped)
