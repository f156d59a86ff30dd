"""Testing a certificate's statements on newly labelled rows."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np

from gibbsbound.results.certified import Certified
from gibbsbound.results.display import Summarised, Summary
from gibbsbound.results.findings import Finding
from gibbsbound.results.predictors import Predictor
from gibbsbound.tables.rows import Rows

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Check(Summarised):
    """Which of a certificate's statements some new rows contradict. It is true if none.

    Attributes
    ----------
    level : float
        If all the statements are true, the chance that any is contradicted is at most this.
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

    @property
    def contradicted(self) -> tuple[str, ...]:
        """The names of the statements that the rows contradict."""
        return tuple(own.name for own in self.findings if self._fails(own))

    @property
    def ok(self) -> bool:
        """Whether none is contradicted, which does not show that they hold."""
        return not self.contradicted

    def __bool__(self) -> bool:
        return self.ok

    def table(self) -> "pd.DataFrame":
        """Return each statement's `claimed` and `observed` value, `units`, p-value and verdict."""
        import pandas as pd

        rows = [asdict(own) | {"contradicted": self._fails(own)} for own in self.findings]
        return pd.DataFrame(rows).set_index("name")

    def _fails(self, finding: Finding) -> bool:
        return finding.p_value <= self.level / len(self.findings)

    def _summary(self) -> Summary:
        rows = [
            (*own.cells(), f"{own.p_value:.2g}", "YES" if self._fails(own) else "no")
            for own in self.findings
        ]
        return Summary(
            "No claim is contradicted"
            if self.ok
            else f"CONTRADICTED: {'; '.join(self.contradicted)}",
            f"At the level {self.level:g}, for all {len(rows)} tests together.",
            [("", "claimed", "observed", "on", "p-value", "contradicted"), *rows],
            [
                "The rows must be independent, and chosen without regard to the predictions. Every "
                "check has its own chance of a false alarm, and passing one proves nothing."
            ],
        )


def findings(made: Certified, rows: Rows) -> tuple[Finding, ...]:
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
    return tuple(found)


def _errors(name: str, predictor: Predictor, rows: Rows) -> list[Finding]:
    outcome, losses = predictor.ensemble.outcome, predictor._losses_of(rows)
    coins = bool(rows.classes) and rows.groups is None and name in ("single", "vote")
    title, bound = f"{predictor._measure or outcome.measure} of {name}", predictor.bound or 1.0
    if not predictor.class_bounds:
        return [Finding.of(title, rows.unit_means(losses), bound, coins)]
    found = [
        Finding.of(
            f"share of {label!r} that {name} misses", rows.unit_means(losses, rows.places == place),
            own, coins,
        )
        for place, (label, own) in enumerate(predictor.class_bounds.items())
    ]  # fmt: skip
    if rows.groups is not None:
        return found  # one group can have several classes, so their mean has no such test
    weights = rows.loss_weights(outcome.costs)
    return [Finding.of(title, losses * np.asarray(weights) * len(rows), bound, False), *found]
