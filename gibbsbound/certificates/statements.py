"""What a certificate proves, in a form that can be worded, exported and tested on new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound.bounds import rates
from gibbsbound.certificates.findings import Finding, asides
from gibbsbound.display import confidence, upward
from gibbsbound.tables.outcomes import Continuous, Incurred, Outcome
from gibbsbound.tables.rows import Rows

if TYPE_CHECKING:
    from gibbsbound.certificates.predictors import Predictor

GROUPED_CLASSES = (
    "A class's bound is on a random row of that class, in a new group that has such rows. Each "
    "group counts once, whether it has one such row or twenty, so the share of all the class's "
    "rows that are missed can be far higher, and is not bounded."
)
UNSEEN = "the model never saw these rows (none was used to fit, tune or choose it)"
UNANSWERED = "no usable answer"
ONE_LOOK = "The guarantee is for one look: adding rows until the bound will do voids it."
LOOKS = {
    False: f"{ONE_LOOK} For that, certify with anytime=True (--anytime) from the first look on.",
    True: "The guarantee is for any number of looks: you may append rows and certify again, with "
    "the same settings, as often as you like.",
}
UNPROVEN = "It has no certified bound; `certify` gives one."


@dataclass(frozen=True)
class ProvenError:
    """The bound on one predictor's error, and any on each class's."""

    predictor: str
    measure: str
    bound: float
    class_bounds: Mapping[Any, float] | None = None
    findings: tuple[Finding, ...] = ()  # what the bound's rows showed

    def words(self, scope: "Scope") -> str:
        """Say it as a clause."""
        subject = "the mean probability" if self.predictor == "mean" else self.predictor
        return f"the {self.measure} of {subject} is at most {upward(self.bound)}{scope.counting}"

    def test(self, predictor: "Predictor", rows: Rows) -> list[Finding]:
        """Set it beside what the predictor does on some rows."""
        outcome, losses = predictor.ensemble.outcome, predictor._losses_of(rows)
        title = f"{self.measure} of {self.predictor}"
        if not self.class_bounds:
            finding = Finding.of(title, losses, self.bound, rows)
            if isinstance(outcome, Continuous):
                clipped = outcome.clips(rows.targets)
                finding = finding.beside_unclipped(predictor._unclipped_of(rows), clipped, rows)
            return [finding]
        classes = [
            Finding.of(missed(label, self.predictor), losses, bound, rows, rows.places == place)
            for place, (label, bound) in enumerate(self.class_bounds.items())
        ]
        if rows.groups is not None:
            return classes  # their weighted mean is then bounded only by way of these
        if not all(rows.class_counts):
            return [Finding(title, self.bound, None, 0), *classes]
        # The weights change with the classes' counts, so each look is paid for.
        weighted = losses * np.asarray(rows.loss_weights(outcome.costs)) * len(rows)
        mean = Finding.of(title, weighted, self.bound, rows)
        return [replace(mean, p_value=rates.at_any_size(mean.p_value, len(rows))), *classes]


@dataclass(frozen=True)
class ProvenClaim:
    """A claim that the user asked for, its share of δ, and its figure."""

    claim: Any
    delta: float
    figure: Any
    findings: tuple[Finding, ...] = ()

    predictor = "single"

    def words(self, scope: "Scope") -> str:
        """Say it as a clause."""
        return self.claim.words(self.figure, scope)

    def test(self, predictor: "Predictor", rows: Rows) -> list[Finding]:
        """Set it beside what the predictor does on some rows."""
        return self.claim.findings(self.figure, predictor.ensemble, rows)


Proven = ProvenError | ProvenClaim


@dataclass(frozen=True)
class Scope:
    """What must be said with a bound for it to mean anything."""

    delta: float
    m: int
    grouped: bool
    caveats: tuple[str, ...]
    measure: str = "error"
    scores: str = "its scores"
    fitted_elsewhere: bool = False
    origin: str = ""  # of predictions that came as a column
    anytime: bool = False
    error: ProvenError | None = None  # of the predictor that it goes with
    claims: tuple[ProvenClaim, ...] = ()  # that hold together with that

    @property
    def unit(self) -> str:
        """What is taken to be drawn independently."""
        return "group" if self.grouped else "row"

    @property
    def rows(self) -> str:
        """The rows that a share is of."""
        return "a group's rows" if self.grouped else "the rows"

    @property
    def counting(self) -> str:
        """What must follow any mean over rows."""
        return ", on average where each group counts once" * self.grouped

    def subject(self, by_class: bool) -> str:
        """Say what a bound holds on."""
        if not self.grouped:
            return "new rows"
        subject = "new groups" if by_class else "a random row of a new group"
        return f"{subject} (each group counts once)"

    def promise(self, outcome: Outcome) -> str:
        """Return one predictor's guarantee in words."""
        if (error := self.error) is None:
            return UNPROVEN
        classes = error.class_bounds
        text = (
            f"Its {error.measure} is certified to be at most {upward(error.bound)} on "
            f"{self.subject(bool(classes))}, with {confidence(self.delta)} confidence."
        )
        if isinstance(outcome, Continuous):
            text += f" The target is clipped to the range from {outcome.low!r} to {outcome.high!r}."
        if isinstance(outcome, Incurred):
            text += f" {outcome.clipping}"
        if classes:
            *first, last = (f"{upward(bound)} of {label!r}" for label, bound in classes.items())
            text += f" It misses at most {', '.join(first)} and {last}."
        notes = asides(error.findings[1:] if classes else error.findings)
        notes += [GROUPED_CLASSES] * bool(classes and self.grouped) + self.further(self.claims)
        notes += [f"This assumes that {UNSEEN}."] * self.fitted_elsewhere
        return " ".join(filter(None, [text, *notes, self.origin, LOOKS[self.anytime]]))

    def further(self, statements: Sequence[Proven]) -> list[str]:
        """Return a sentence for each of some statements that follow the main one."""
        first = "With the same confidence, and together with those, "
        return [
            self._sentence("Likewise, " if place else first, statement)
            for place, statement in enumerate(statements)
        ]

    def exported(self) -> dict[str, Any]:
        """Return what the bound's rows showed, and the further claims, as JSON holds them."""
        claims = [
            {"claim": type(proven.claim).__name__, "statement": self._sentence("", proven)}
            | proven.claim.exported(proven.figure)
            | _observed(proven)
            for proven in self.claims
        ]
        return (_observed(self.error) if self.error else {}) | {"claims": claims}

    def _sentence(self, lead: str, statement: Proven) -> str:
        beside = asides(statement.findings)
        return " ".join([lead + statement.words(self) + "." * bool(lead or beside), *beside])


def missed(label: Any, predictor: str) -> str:
    """Name a predictor's error on one class."""
    return f"share of {label!r} that {predictor} misses"


def _observed(statement: Proven) -> dict[str, Any]:
    names = "name", "observed", "units", "by_row", "unclipped", "clipped_share"
    shown = [
        {name: value for name in names if (value := getattr(finding, name)) is not None}
        for finding in statement.findings
    ]
    return {"observed": shown}
