"""Testing a certificate's statements on newly labelled rows."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gibbsbound.bounds import rates
from gibbsbound.certificates import findings
from gibbsbound.certificates.certified import Certified
from gibbsbound.certificates.findings import Finding
from gibbsbound.certificates.predictors import Predictor
from gibbsbound.display import Summarised, Summary
from gibbsbound.tables.outcomes import Continuous
from gibbsbound.tables.rows import Rows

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
        return tuple(own.name for own in self.findings if self._fails(own))

    @property
    def untested(self) -> tuple[str, ...]:
        """The names of the statements that got no rows, and of subgroups that have no statement."""
        return tuple(own.name for own in self.findings if not _is_tested(own))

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
            asdict(own) | {"contradicted": self._fails(own), "tested": _is_tested(own)}
            for own in self.findings
        ]
        table = pd.DataFrame(rows).set_index("name")
        beside = table[["by_row", "unclipped", "clipped_share"]]
        return table.drop(columns=beside.columns[beside.isna().all()])

    @property
    def _tests(self) -> int:
        """How many share the level, which must not change as the rows grow."""
        return sum(own.claimed is not None for own in self.findings)

    def _fails(self, finding: Finding) -> bool:
        return _is_tested(finding) and finding.p_value <= self.level / self._tests

    def _summary(self) -> Summary:
        verdicts = [("p-value", "contradicted")] + [
            (f"{own.p_value:.2g}", "YES" if self._fails(own) else "no")
            if _is_tested(own)
            else ("", "NOT TESTED")
            for own in self.findings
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


def check(made: Certified, rows: Rows, level: float) -> Check:
    """Set each of a certificate's statements beside some rows."""
    names = ["single"] if made.predictor == "single" else ["gibbs", "single", "vote", "mean"]
    predictors = {name: getattr(made, name) for name in names if hasattr(made, name)}
    found = [
        finding
        for name, own in predictors.items()
        for finding in (_errors(name, own, rows) if own.bound is not None else ())
    ]
    for own in made.proven:
        found += own.claim.findings(own.figure, made.single.ensemble, rows)
    return Check(tuple(found), level, made.caveats, made.grouped)


def _is_tested(finding: Finding) -> bool:
    return finding.claimed is not None and finding.units > 0


def _errors(name: str, predictor: Predictor, rows: Rows) -> list[Finding]:
    outcome, losses = predictor.ensemble.outcome, predictor._losses_of(rows)
    title, bound = f"{predictor._measure or outcome.measure} of {name}", predictor.bound or 1.0
    if isinstance(outcome, Continuous):
        errors, clipped = predictor._unclipped_of(rows), outcome.clips(rows.targets)
        return [Finding.of(title, losses, bound, rows).beside_unclipped(errors, clipped, rows)]
    if not predictor.class_bounds:
        return [Finding.of(title, losses, bound, rows)]
    found = [
        Finding.of(
            f"share of {label!r} that {name} misses", losses, own, rows, rows.places == place
        )
        for place, (label, own) in enumerate(predictor.class_bounds.items())
    ]
    if rows.groups is not None:
        return found  # their weighted mean is then bounded only by way of these
    if not all(rows.class_counts):
        return [Finding(title, bound, None, 0), *found]
    # The weights change with the classes' counts, so each look is paid for.
    weighted = losses * np.asarray(rows.loss_weights(outcome.costs)) * len(rows)
    mean = Finding.of(title, weighted, bound, rows)
    return [replace(mean, p_value=rates.at_any_size(mean.p_value, len(rows))), *found]
