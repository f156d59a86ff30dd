"""What must be said with a bound for it to mean anything."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gibbsbound.results.display import confidence, upward
from gibbsbound.tables.outcomes import Continuous, Outcome

GROUPED_CLASSES = (
    "A class's bound is on a random row of that class, in a new group that has such rows. A group "
    "with one such row counts as much as a group with twenty, so the share of all its rows that "
    "are missed can be far higher, and is not bounded."
)


@dataclass(frozen=True)
class Scope:
    """A bound's chance of failing, its `m` rows or groups, and its caveats."""

    delta: float
    m: int
    grouped: bool
    caveats: tuple[str, ...]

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
        return f"{text} {GROUPED_CLASSES}" if classes and self.grouped else text
