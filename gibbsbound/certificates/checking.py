"""Testing a certificate's statements on newly labelled rows."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from gibbsbound.certificates import findings
from gibbsbound.certificates.findings import Finding
from gibbsbound.display import Summarised, Summary

if TYPE_CHECKING:
    import pandas as pd

MOST_NAMED = 8


@dataclass(frozen=True, repr=False)
class Check(Summarised):
    """How a certificate's statements fare on new rows. It is true if all were tested, and passed.

    Attributes
    ----------
    level : float
        If all the statements are true, the chance that any is ever contradicted is at most this,
        however often one growing file is checked.
    caveats : tuple of str
        The certificate's own.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> certificate = gb.certify(X, y, predictor="single", seed=0)
    >>> certificate.check(X_test, y_test).ok, certificate.check(-X_test, y_test).contradicted
    (True, ('error of single',))
    """

    findings: tuple[Finding, ...]
    level: float
    caveats: tuple[str, ...] = ()
    grouped: bool = False

    @property
    def contradicted(self) -> tuple[str, ...]:
        """The names of the statements that the rows contradict."""
        return tuple(finding.name for finding in self.findings if self._fails(finding))

    @property
    def untested(self) -> tuple[str, ...]:
        """The names of the statements that got no rows, and of subgroups that have no statement."""
        return tuple(finding.name for finding in self.findings if not _is_tested(finding))

    @property
    def ok(self) -> bool:
        """Whether none is contradicted or untested, which does not show that they hold."""
        return not (self.contradicted or self.untested)

    def __bool__(self) -> bool:
        return self.ok

    def table(self) -> "pd.DataFrame":
        """Return each statement's `claimed` and `observed` value, `units`, p-value and verdict.

        With groups, each counts once in `observed`, and `by_row` counts each row. A regression's
        errors are clipped, and have `unclipped` and `clipped_share` beside them.
        """
        import pandas as pd

        rows = [
            asdict(finding) | {"contradicted": self._fails(finding), "tested": _is_tested(finding)}
            for finding in self.findings
        ]
        table = pd.DataFrame(rows).set_index("name")
        beside = table[["by_row", "unclipped", "clipped_share"]]
        return table.drop(columns=beside.columns[beside.isna().all()])

    @property
    def _tests(self) -> int:
        """How many share the level, which must not change as the rows grow."""
        return sum(finding.claimed is not None for finding in self.findings)

    def _fails(self, finding: Finding) -> bool:
        return _is_tested(finding) and finding.p_value <= self.level / self._tests

    def _summary(self) -> Summary:
        verdicts = [("p-value", "contradicted")] + [
            (f"{finding.p_value:.2g}", "YES" if self._fails(finding) else "no")
            if _is_tested(finding)
            else ("", "NOT TESTED")
            for finding in self.findings
        ]
        table = findings.table(self.findings, self.grouped, ("claimed", "observed", "on"))
        titles = [
            f"{word}: {'; '.join(names[:MOST_NAMED])}{'; ...' * (len(names) > MOST_NAMED)}"
            for word, names in (("CONTRADICTED", self.contradicted), ("NOT TESTED", self.untested))
            if names
        ]
        untested = (
            "A claim that got no rows has not passed, and a subgroup that was not certified has no "
            "bound."
        )
        return Summary(
            ". ".join(titles) or "No claim is contradicted",
            f"At the level {self.level:g}, for all {self._tests} tests together.",
            [(*row, *verdict) for row, verdict in zip(table, verdicts, strict=True)],
            [
                *[untested] * bool(self.untested),
                "The rows must be independent, and chosen without regard to the predictions. "
                "Append new ones to the same file: the level then holds over all the checks of it. "
                "Passing proves nothing.",
            ],
        )


def _is_tested(finding: Finding) -> bool:
    return finding.claimed is not None and finding.units > 0
