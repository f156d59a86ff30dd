"""What a claim provides, and how δ is divided among a certificate's claims."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gibbsbound import notices
from gibbsbound.arrays import Array, digest
from gibbsbound.bounds import looks
from gibbsbound.bounds.floor import Floor
from gibbsbound.bounds.rates import Price
from gibbsbound.bounds.statements import Statement
from gibbsbound.certificates.findings import Finding
from gibbsbound.certificates.statements import ProvenClaim, Scope
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.studies.task import Task
from gibbsbound.tables.rows import Rows
from gibbsbound.tables.table import as_table, caveats_of, check_paired


@dataclass(frozen=True, eq=False)
class Evidence:
    """A predictor, the bound's rows, and the KL that it must pay for having seen them."""

    ensemble: Ensemble
    rows: Rows
    kl: float
    held_out: bool  # whether it was fitted without them
    statement: Statement  # the main one

    def price(self, delta: float, *, coins: bool = True, pairs: bool = False) -> Price:
        """Return what a bound costs, on a loss of single rows, 0 or 1 if `coins`, or of `pairs`."""
        binomial = self.held_out and coins and not pairs and self.rows.groups is None
        # Pairs give no martingale, and a floor changes the scores once it has rows enough.
        if self.statement.anytime and (pairs or isinstance(self.statement, Floor)):
            return Price(delta * looks.share_of(self.rows.units), self.kl, binomial)
        return Price(delta, self.kl, binomial, self.statement.anytime)


class Claim(ABC):
    """A statement about a predictor that is fixed before the bound's rows are seen."""

    @abstractmethod
    def prove(self, evidence: Evidence, delta: float) -> Any:
        """Return the figure for which the claim fails with a chance of at most `delta`."""

    @abstractmethod
    def words(self, figure: Any, scope: Scope) -> str:
        """Say what that figure promises."""

    @abstractmethod
    def meaning(self, figure: Any, scope: Scope) -> str:
        """Say what its findings are, and on what terms they hold, but give no bound."""

    @property
    def withheld(self) -> tuple[Any, ...]:
        """The columns of X that the claim reads, and the model must not."""
        return ()

    def reads(self, figure: Any, rows: Rows) -> list[Array]:
        """Return what it takes from the rows besides the model's inputs and the labels."""
        return []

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
    withholding = {claim: claim for claim in given if claim.withheld}
    return [withholding.get(claim, claim) for claim in dict.fromkeys(given)]


def model_inputs(X: Any, y: Any, groups: Any, claims: Sequence[Claim]) -> Any:
    """Return X as a table whose columns are those that no claim withholds."""
    check_paired(X, y)
    check_paired(X, groups, "groups")
    with notices.keeping_caveats(caveats_of(X)) as caveats:
        table = as_table(X)
    withheld = {column for claim in claims for column in claim.withheld}
    withheld -= {column.name for column in table.unused}  # which the command has dropped already
    if withheld and not (table.named and all(map(names_its_column, claims))):
        raise ValueError(
            "as_input=False needs a table with named columns, and each claim must name its own."
        )
    if not (places := [at for at, each in enumerate(table.columns) if each.name not in withheld]):
        raise ValueError("as_input=False leaves the model no column. Add its inputs to X.")
    return replace(table.narrowed(places), caveats=tuple(caveats))


def names_its_column(claim: Claim) -> bool:
    """Whether a claim can do without the columns' positions."""
    return isinstance(getattr(claim, "column", ""), str)


def require_proofs(claims: Sequence[Claim], task: Task, moves_threshold: bool) -> None:
    """Refuse any claim that has no proof on these rows."""
    own_loss = (
        "Claims are about errors, so they cannot go with within=." if task.loss.within else ""
    )
    for claim in claims:
        if reason := own_loss or claim.refusal(task.rows, moves_threshold):
            raise ValueError(f"{claim!r} cannot be proven here. {reason}")


def main_share(delta: float, further: object, size: int | None = None) -> float:
    """Return the main bound's share of δ: half, if there is any further claim.

    If each `size` of a growing table gets a certificate of its own, those share it too.
    """
    return delta * (0.5 if further else 1.0) * (1.0 if size is None else looks.share_of(size))


def prove(claims: Sequence[Claim], evidence: Evidence, delta: float) -> Iterator[ProvenClaim]:
    """Prove claims that share `delta` equally."""
    for claim in claims:
        figure = claim.prove(evidence, share := delta / len(claims))
        findings = claim.findings(figure, evidence.ensemble, evidence.rows)
        yield ProvenClaim(claim, share, figure, tuple(findings))


def fingerprint(of_table: str, proven: Sequence[ProvenClaim], whole: Rows) -> str:
    """Extend a table's digest to all that some claims have read."""
    read = [part for each in proven for part in each.claim.reads(each.figure, whole)]
    return digest(of_table, *read) if read else of_table
