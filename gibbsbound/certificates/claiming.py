"""What a claim provides, and how δ is divided among a certificate's claims."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gibbsbound.bounds.rates import Price
from gibbsbound.certificates.findings import Finding
from gibbsbound.certificates.statements import ProvenClaim, Scope
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.studies.task import Task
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


class Claim(ABC):
    """A statement about a predictor that is fixed before the bound's rows are seen."""

    @abstractmethod
    def prove(self, evidence: Evidence, delta: float) -> Any:
        """Return the figure for which the claim fails with a chance of at most `delta`."""

    @abstractmethod
    def words(self, figure: Any, scope: Scope) -> str:
        """Say what that figure promises."""

    def prove_again(self, figure: Any, evidence: Evidence, delta: float) -> Any:
        """Recompute a figure, from rows that may be spelt otherwise than they were."""
        return self.prove(evidence, delta)

    @abstractmethod
    def findings(self, figure: Any, ensemble: Ensemble, rows: Rows) -> list[Finding]:
        """Set the figure beside what the predictor does on some rows."""

    def refusal(self, rows: Rows, moves_threshold: bool) -> str | None:
        """Say why the claim has no proof on these rows, if it has none."""
        return None

    def shown(self, figure: Any) -> Any:
        """Return the bound that a figure stands for."""
        return figure

    def exported(self, figure: Any) -> dict[str, Any]:
        """Return what an exported rule holds of the claim, besides its words."""
        return {"bound": figure}


def listed(claims: Any) -> list[Claim]:
    """Check the `claims` argument, and return each claim once."""
    given = claims if isinstance(claims, list | tuple) else [] if claims is None else [claims]
    if not all(isinstance(claim, Claim) for claim in given):
        raise ValueError(
            "claims must be a list of claims from gibbsbound.claims, such as [AUC(), "
            f"Precision('sick')], not {claims!r}."
        )
    return list(dict.fromkeys(given))


def require_proofs(claims: Sequence[Claim], task: Task, moves_threshold: bool) -> None:
    """Refuse any claim that has no proof on these rows."""
    own_loss = (
        "Claims are about errors, so they cannot go with within=." if task.loss.within else ""
    )
    for claim in claims:
        if reason := own_loss or claim.refusal(task.rows, moves_threshold):
            raise ValueError(f"{claim!r} cannot be proven here. {reason}")


def main_share(delta: float, further: object) -> float:
    """Return the main bound's share of δ: half, if there is any further claim."""
    return delta / 2 if further else delta


def prove(claims: Sequence[Claim], evidence: Evidence, delta: float) -> Iterator[ProvenClaim]:
    """Prove claims that share `delta` equally."""
    for claim in claims:
        figure = claim.prove(evidence, share := delta / len(claims))
        findings = claim.findings(figure, evidence.ensemble, evidence.rows)
        yield ProvenClaim(claim, share, figure, tuple(findings))
