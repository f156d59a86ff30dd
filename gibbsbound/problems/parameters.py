"""A problem as its results keep it: a row's "score" under some parameters is its loss."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.engine.target import Tally
from gibbsbound.features import FeatureMap, Scorer
from gibbsbound.losses import likelihoods
from gibbsbound.losses.base import Loss
from gibbsbound.problems import calls
from gibbsbound.problems.priors import Layout
from gibbsbound.problems.records import Records
from gibbsbound.problems.target import Losses
from gibbsbound.usercode.recognising import Supplied, changed, recognised

WITNESSES = 8  # members, under which a file keeps the mean loss
MOST_HELD = 3e7  # losses, of all the rows under all the members


@dataclass(frozen=True)
class Given(Loss):
    """The loss of a `Problem`, which has already been computed."""

    name: str
    within: tuple[float, float] | None = None

    regression = True

    def __repr__(self) -> str:
        return f"Problem({self.name})"

    def values(self, scores: Array, targets: Array) -> Array:
        return scores

    def likelihood(self, classes: int) -> likelihoods.Likelihood:
        return likelihoods.Exact()


class Picked(NamedTuple):
    """Some rows of some records."""

    records: Records
    rows: Array


@dataclass(frozen=True, eq=False)
class Parameters(FeatureMap):
    """The `layout` of a problem's parameters, with its loss if that is at hand.

    A file holds no code and no row. It knows the loss again by its mean `risks` under some
    `members`, on the data that have the `fingerprint`.
    """

    name: str
    layout: Layout
    vectorized: bool
    fingerprint: str
    prior_draws: Array
    barred_risk: float = np.inf  # see `Tally`
    members: Array | None = None
    risks: Array | None = None
    losses: Losses | None = field(default=None, kw_only=True)
    records: Records | None = field(default=None, kw_only=True)  # that it was sampled on
    tally: Tally = field(default_factory=Tally, kw_only=True)

    intercept = False

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def scorer(self) -> "RowLosses":
        return RowLosses(self)

    def apply(self, encoding: Any, table: Any, rows: Array) -> Any:
        return Picked(table, rows)

    def names(self, input_names: Sequence[str]) -> list[str]:
        return self.layout.labels

    def variables(self, coefficients: Array) -> dict[str, Array]:
        return self.layout.split(coefficients)

    def witnessed(self, coefficients: Array) -> Self:
        if self.records is None or self.records.terms:
            return self  # no result ever calls a loss that is not of the rows of some data
        flat = coefficients.reshape(-1, self.size)
        members = flat[np.unique(np.linspace(0, len(flat) - 1, WITNESSES).astype(int))]
        risks = self._risks(members, self.records)
        return replace(self, members=members, risks=risks, barred_risk=self.tally.barred_risk)

    def require_left_out(self, risks: Array) -> None:
        if self.barred_risk <= risks.max():
            raise notices.Meaningless(
                "No row can be left out by reweighting, since some row's infinite loss bounds the "
                "posterior: without that row it would reach where no draw is."
            )

    def restored(self, supplied: Supplied) -> Self:
        """Return these from a file, with the supplied problem, or with its loss alone."""

        def rebuild(given: Any) -> Any:
            caller = calls.caller_of(getattr(given, "loss", given), "loss", self.vectorized)
            rebuilt = replace(self, losses=Losses(caller, self.layout, False))
            if not hasattr(given, "data"):
                return rebuilt  # it is checked when it first meets the data
            records = Records.of(given.data).copy()
            is_own = records.fingerprint() == self.fingerprint and rebuilt._repeats(records)
            return replace(rebuilt, records=records) if is_own else None

        fault = (
            f"The file was saved with another problem: its loss, {self.name}, or its data differ. "
            "Pass that one, unedited, with any globals as they were."
        )
        return (
            self if self.members is None else recognised(supplied.functions, rebuild, fault) or self
        )

    def require_same_loss(self, records: Records) -> Losses:
        """Return the loss for use on some records, unless it has been changed."""
        if self.losses is None:
            raise notices.MissingCode(
                f"Files hold no code, so the loss {self.name} is not at hand. Pass its Problem in "
                "Python, as in load(path, function=problem)."
            )
        known = records if records.fingerprint() == self.fingerprint else self.records
        if known is None:
            raise notices.MissingCode(
                f"Only the data that were sampled on can show that {self.name} is still the same "
                "loss, and these are others. Use load(path, function=problem), with that Problem."
            )
        if not self._repeats(known):
            raise changed(f"The loss {self.name}")
        return self.losses

    def _repeats(self, records: Records) -> bool:
        if self.members is None or self.risks is None:
            return True
        slack = 1e-6 * np.abs(self.risks).max()  # float32 may round otherwise in another batch
        return np.allclose(self._risks(self.members, records), self.risks, 1e-5, slack)

    def _risks(self, members: Array, records: Records | None) -> Array:
        assert self.losses is not None and records is not None
        return self.losses(members, records, self.tally).mean(axis=1)


class RowLosses(Scorer):
    """Calls the loss once for each member, on all the rows, and holds what it gave."""

    kind = "problem"

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self._asked: tuple[Any, Any] = None, None  # the last records and coefficients
        self._held: Array | None = None  # their losses, unless those are too many

    def scores(self, features: Any, coefficients: Array) -> Array:
        (records, rows), tally = features, self.parameters.tally
        if self._asked[0] is not records or self._asked[1] is not coefficients:
            losses, self._held = self.parameters.require_same_loss(records), None
            if len(records) * len(coefficients) <= MOST_HELD or records.terms:
                self._held = losses.sound(coefficients, records, tally).T
            self._asked, self._losses = (records, coefficients), losses
        if self._held is None:
            return self._losses.sound(coefficients, records.take(rows), tally).T
        return self._held[rows]

    def width(self, coefficients: Array) -> int:
        return len(coefficients)

    def sizes(self, features: Any, coefficients: Array) -> Array:
        return np.zeros((len(features.rows), len(coefficients)))  # the samplers round nothing

    def names(self, features: Sequence[str]) -> list[str]:
        return list(features)
