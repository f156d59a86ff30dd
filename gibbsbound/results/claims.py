"""What a certificate promises besides its main bound, and how δ is divided among it all."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gibbsbound.arrays import Array
from gibbsbound.bounds.statements import Betting
from gibbsbound.losses.classification import brier
from gibbsbound.results.display import upward
from gibbsbound.results.ensemble import Ensemble
from gibbsbound.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Evidence:
    """A predictor, the bound's rows, and the KL that it must pay for having seen them."""

    ensemble: Ensemble
    rows: Rows
    kl: float
    held_out: bool  # whether it was fitted without them


class Claim(ABC):
    """A statement about a predictor that is fixed before the bound's rows are seen."""

    @abstractmethod
    def prove(self, evidence: Evidence, delta: float) -> Any:
        """Return the figure for which the claim fails with a chance of at most `delta`."""

    @abstractmethod
    def words(self, figure: Any) -> str:
        """Say what that figure promises."""


@dataclass(frozen=True)
class Proven:
    """A claim, its share of δ, and its figure."""

    claim: Claim
    delta: float
    figure: Any


@dataclass(frozen=True)
class Brier(Claim):
    """An upper bound on the Brier score of the members' mean probability."""

    def prove(self, evidence: Evidence, delta: float) -> float:
        mean = evidence.ensemble.weights @ self.statistics(evidence.ensemble, evidence.rows)
        return self.bound(mean, evidence.kl, evidence.rows.units, delta)

    def bound(self, statistics: Array, kl: float, m: int, delta: float) -> float:
        """Return the figure, from the weighted mean of the members' statistics."""
        return Betting.tuned(m, delta, None).bound(statistics, kl)

    def statistics(self, ensemble: Ensemble, rows: Rows) -> Array:
        """Return each member's statistics, which do not depend on δ."""
        statement, weights = Betting.tuned(rows.units, 1.0, None), rows.weights()

        def tally(scores: Array, block: slice) -> Array:
            losses = brier(ensemble.outcome.response(scores), rows.places[block])
            return statement.sums(losses, weights[block], rows.places[block])

        return statement.means(ensemble.sums(rows, tally)[0], weights, rows.places)

    def words(self, figure: float) -> str:
        return f"the Brier score of the mean probability is at most {upward(figure)}"


def main_share(delta: float, claims: Sequence[Claim]) -> float:
    """Return the main bound's share of δ: half, if there are other claims."""
    return delta / 2 if claims else delta


def prove(claims: Sequence[Claim], evidence: Evidence, delta: float) -> tuple[Proven, ...]:
    """Prove claims that share equally what the main bound leaves of δ."""
    share = (delta - main_share(delta, claims)) / max(1, len(claims))
    return tuple(Proven(claim, share, claim.prove(evidence, share)) for claim in claims)
