"""What a certificate promises besides its main bound, and how δ is divided among it all."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gibbsbound.arrays import Array
from gibbsbound.bounds.rates import Price
from gibbsbound.bounds.statements import Betting
from gibbsbound.certificates.findings import Finding
from gibbsbound.display import upward
from gibbsbound.losses.classification import brier
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Evidence:
    """A predictor, the bound's rows, and the KL that it must pay for having seen them."""

    ensemble: Ensemble
    rows: Rows
    kl: float
    held_out: bool  # whether it was fitted without them

    def price(self, delta: float, coins: bool = True) -> Price:
        """Return what a bound costs, on a loss that for one row is 0 or 1 if `coins`."""
        return Price(delta, self.kl, self.held_out and coins and self.rows.groups is None)


@dataclass(frozen=True, eq=False)
class Setting:
    """All that decides whether a claim has a proof."""

    rows: Rows
    moves_threshold: bool


class Wording(NamedTuple):
    """What the words of a claim depend on, besides its figure."""

    grouped: bool = False
    measure: str = "error"
    scores: str = "its scores"

    @property
    def rows(self) -> str:
        """The rows that a share is of."""
        return "a group's rows" if self.grouped else "the rows"

    @property
    def counting(self) -> str:
        """What must follow any mean over rows."""
        return ", on average where each group counts once" * self.grouped


class Claim(ABC):
    """A statement about a predictor that is fixed before the bound's rows are seen."""

    @abstractmethod
    def prove(self, evidence: Evidence, delta: float) -> Any:
        """Return the figure for which the claim fails with a chance of at most `delta`."""

    @abstractmethod
    def words(self, figure: Any, wording: Wording) -> str:
        """Say what that figure promises."""

    def prove_again(self, figure: Any, evidence: Evidence, delta: float) -> Any:
        """Recompute a figure, from rows that may be spelt otherwise than they were."""
        return self.prove(evidence, delta)

    def findings(self, figure: Any, ensemble: Ensemble, rows: Rows) -> list[Finding]:
        """Set the figure beside what the predictor does on some rows."""
        return []

    def refusal(self, setting: Setting) -> str | None:
        """Say why the claim has no proof in a setting, if it has none."""
        return None

    def shown(self, figure: Any) -> Any:
        """Return the bound that a figure stands for."""
        return figure

    def exported(self, figure: Any) -> dict[str, Any]:
        """Return what an exported rule holds of the claim, besides its words."""
        return {"bound": figure}


@dataclass(frozen=True)
class Proven:
    """A claim, its share of δ, its figure, and what the bound's rows showed."""

    claim: Claim
    delta: float
    figure: Any
    findings: tuple[Finding, ...] = ()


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

    def words(self, figure: float, wording: Wording) -> str:
        subject = "the Brier score of the mean probability"
        return f"{subject} is at most {upward(figure)}{wording.counting}"


def listed(claims: Any) -> list[Claim]:
    """Check the `claims` argument, and return each claim once."""
    given = claims if isinstance(claims, list | tuple) else [] if claims is None else [claims]
    if not all(isinstance(claim, Claim) for claim in given):
        raise ValueError(
            "claims must be a list of claims from gibbsbound.claims, such as [AUC(), "
            f"Precision('sick')], not {claims!r}."
        )
    return list(dict.fromkeys(given))


def require_proofs(claims: Sequence[Claim], setting: Setting) -> None:
    """Refuse any claim that has no proof in a setting."""
    for claim in claims:
        if reason := claim.refusal(setting):
            raise ValueError(f"{claim!r} cannot be proven here. {reason}")


def main_share(delta: float, claims: Sequence[Claim]) -> float:
    """Return the main bound's share of δ: half, if there are other claims."""
    return delta / 2 if claims else delta


def prove(claims: Sequence[Claim], evidence: Evidence, delta: float) -> tuple[Proven, ...]:
    """Prove claims that share equally what the main bound leaves of δ."""
    share = (delta - main_share(delta, claims)) / max(1, len(claims))
    figures = {claim: claim.prove(evidence, share) for claim in claims}
    return tuple(
        Proven(
            claim, share, figure, tuple(claim.findings(figure, evidence.ensemble, evidence.rows))
        )
        for claim, figure in figures.items()
    )
