"""The claims that a user can ask of one deterministic predictor. docs/guarantee.md proves them."""

import math
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from gibbsbound import arguments, limits, notices
from gibbsbound.arrays import Array
from gibbsbound.bounds import looks, rates
from gibbsbound.certificates.claiming import Claim, Evidence
from gibbsbound.certificates.findings import Finding
from gibbsbound.certificates.statements import Scope
from gibbsbound.display import downward, upward
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.tables import cells, labels, subgroups
from gibbsbound.tables.outcomes import Continuous, margins
from gibbsbound.tables.rows import Rows

FEWEST_NAMES = 2  # a table of three rows may have three sites
CHOSEN_THRESHOLD = (
    "miss_at_most chooses the threshold on these rows, after which this is no ordinary rate. Drop "
    "one of the two, or claim it by certify_fitted on other rows."
)


@dataclass(frozen=True)
class Precision(Claim):
    """A lower bound on the share of the rows predicted as a class that are of that class.

    It holds only while the classes are as common as in the source. With groups it is on a random
    such row of a new group that has one.

    Parameters
    ----------
    label
        The class.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> from gibbsbound.claims import Precision
    >>> certificate = gb.certify(X, y, predictor="single", claims=[Precision("yes")], seed=0)
    >>> certificate.claims[Precision("yes")] > 0.7
    True
    """

    label: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "label", labels.plain(self.label))

    def refusal(self, rows: Rows, moves_threshold: bool) -> str | None:
        if not rows.classes:
            return "A regression has no classes."
        labels.place_of(self.label, rows.classes, "Precision")
        return CHOSEN_THRESHOLD if moves_threshold else None

    def prove(self, evidence: Evidence, delta: float) -> float:
        losses = evidence.rows.unit_means(*self._losses(evidence.ensemble, evidence.rows))
        return _complement(evidence.price(delta).upper(losses.sum(), len(losses)))

    def findings(self, figure: float, ensemble: Ensemble, rows: Rows) -> list[Finding]:
        name, (losses, chosen) = f"precision for {self.label!r}", self._losses(ensemble, rows)
        return [Finding.of(name, losses, 1 - figure, rows, chosen).flipped(figure)]

    def words(self, figure: float, scope: Scope) -> str:
        return (
            f"at least {downward(figure)} of {scope.rows} that are predicted as {self.label!r} "
            f"are so (precision){scope.counting}, while the classes stay as common as in the "
            "source"
        )

    def meaning(self, figure: float, scope: Scope) -> str:
        return (
            f"The precision for {self.label!r} is the share of such predictions that are right. It "
            "holds only while the classes stay as common as in the source."
        )

    def exported(self, figure: float) -> dict[str, Any]:
        return {"class": cells.text(self.label), "bound": figure}

    def _losses(self, ensemble: Ensemble, rows: Rows) -> tuple[Array, Array]:
        """Return whether each row is of another class, and whether it is predicted as this."""
        place = labels.place_of(self.label, rows.classes, "Precision")
        chosen = ensemble.outcome.decide(_scores(ensemble, rows))[:, 0] == place
        return rows.places != place, chosen


@dataclass(frozen=True)
class AUC(Claim):
    """A lower bound on the chance that `scores` ranks a row of each class rightly, a tie as half.

    It needs two classes, and independent rows. A fitted model is ranked by its own
    ``decision_function`` or ``predict_proba``, or if it has neither by its predicted labels.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> from gibbsbound.claims import AUC
    >>> gb.certify(X, y, predictor="single", claims=[AUC()], seed=0).claims[AUC()] > 0.8
    True
    """

    def refusal(self, rows: Rows, moves_threshold: bool) -> str | None:
        if len(rows.classes) != 2:
            return "It needs two classes."
        grouped = "It needs independent rows. Keep one random row of each group, or drop it."
        return None if rows.groups is None else grouped

    def prove(self, evidence: Evidence, delta: float) -> float:
        share, pairs = self._misranked(evidence.ensemble, evidence.rows)
        return _complement(evidence.price(delta, pairs=True).upper(share * pairs, pairs))

    def findings(self, figure: float, ensemble: Ensemble, rows: Rows) -> list[Finding]:
        share, pairs = self._misranked(ensemble, rows)
        p_value = rates.at_any_size(rates.chernoff_p_value(share, 1 - figure, pairs), len(rows))
        return [Finding("AUC", figure, 1 - share if pairs else None, pairs, p_value, True)]

    def words(self, figure: float, scope: Scope) -> str:
        return f"the AUC of {scope.scores} is at least {downward(figure)}"

    def meaning(self, figure: float, scope: Scope) -> str:
        return (
            "The AUC is the chance that a row of each class is put in the right order by "
            f"{scope.scores}. It rests on as many pairs as the smaller class has rows."
        )

    def _misranked(self, ensemble: Ensemble, rows: Rows) -> tuple[float, int]:
        """Return the share of pairs that are ranked wrongly, and how many are independent."""
        scores = _scores(ensemble.ranking(), rows)[:, 0]
        # A row with no score is on the wrong side of every other.
        scores = np.where(np.isnan(scores), -np.inf * rows.targets, scores)
        second, first = np.sort(scores[rows.targets > 0]), scores[rows.targets < 0]
        twice = sum(int(np.searchsorted(second, first, side).sum()) for side in ("left", "right"))  # type: ignore[call-overload]
        return twice / max(1, 2 * len(first) * len(second)), min(len(first), len(second))


@dataclass(frozen=True)
class ErrorBy(Claim):
    """An upper bound on the error in each subgroup, such as each site.

    The error is the share of wrong labels, or a regression's clipped error. The subgroups are the
    column's values as typed, and a missing cell is one of them. They count as known in advance, as
    the classes do. With groups a bound is on a random row of the subgroup, in a new group that has
    one.

    Parameters
    ----------
    column : str or int
        The name of a column of X with at most 100 values, or else its position from 0.
    as_input : bool
        Whether the model may read that column. If not, it must be given by name, and only
        `verify` and `check` need it again.

    Examples
    --------
    >>> import pandas as pd, gibbsbound as gb
    >>> from gibbsbound.claims import ErrorBy
    >>> table = pd.DataFrame({"dose": X[:, 0], "site": ["north", "south"] * 200})
    >>> certificate = gb.certify(table, y, predictor="single", claims=[ErrorBy("site")], seed=0)
    >>> list(certificate.claims[ErrorBy("site")])
    ['north', 'south']
    """

    column: str | int
    _: KW_ONLY
    as_input: bool = field(default=True, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "column", labels.plain(self.column))
        arguments.flag("as_input", self.as_input)

    def __repr__(self) -> str:
        return f"ErrorBy(column={self.column!r}{', as_input=False' * (not self.as_input)})"

    @property
    def withheld(self) -> tuple[Any, ...]:
        return () if self.as_input else (self.column,)

    def reads(self, figure: dict[Any, float], rows: Rows) -> list[Array]:
        return list(self._members(rows, list(figure)).values())

    def refusal(self, rows: Rows, moves_threshold: bool) -> str | None:
        table = rows.table
        if (column := subgroups.find(table, self.column)) is None:
            return f"Its column must be among those of X: {notices.listing(table.typed)}."
        if (count := len(column[0])) > limits.CLASSES:
            return f"Its column has {count:,} values, over {limits.CLASSES}. Put them in bands."
        if count > FEWEST_NAMES + len(table) / 2:
            return (
                "Most of its values name a single row, and would be published. Put them in bands."
            )
        return CHOSEN_THRESHOLD if moves_threshold else None

    def prove(self, evidence: Evidence, delta: float) -> dict[Any, float]:
        return self.prove_again({}, evidence, delta)

    def prove_again(self, figure: Any, evidence: Evidence, delta: float) -> dict[Any, float]:
        rows, outcome = evidence.rows, evidence.ensemble.outcome
        errors = outcome.errors(_scores(evidence.ensemble, rows), rows.targets)[:, 0]
        members = self._members(rows, list(figure))
        # A later look may find a new subgroup, and the kth to appear must still have its share.
        share = looks.share_of(len(members)) if evidence.statement.anytime else 1 / len(members)
        price = evidence.price(delta * share, coins=bool(rows.classes))
        each = {name: rows.unit_means(errors, among) for name, among in members.items()}
        return {
            name: outcome.scale * price.upper(losses.sum() / outcome.scale, len(losses))
            for name, losses in each.items()
        }

    def findings(self, figure: dict[Any, float], ensemble: Ensemble, rows: Rows) -> list[Finding]:
        outcome, scores, findings = ensemble.outcome, _scores(ensemble, rows), []
        errors = outcome.errors(scores, rows.targets)[:, 0]
        measure = "error" if rows.classes else "clipped error"
        for name, among in self._members(rows, list(figure)).items():
            title = f"{measure} where {self.column} is {subgroups.quote(name)}"
            findings.append(Finding.of(title, errors, figure.get(name), rows, among))
            if isinstance(outcome, Continuous):
                plain = outcome.unclipped(outcome.decide(scores)[:, 0], rows.targets)
                findings[-1] = findings[-1].beside_unclipped(
                    plain, outcome.clips(rows.targets), rows, among
                )
        return findings

    def words(self, figure: dict[Any, float], scope: Scope) -> str:
        each = ", ".join(
            f"{upward(bound)} for {subgroups.quote(name)}" for name, bound in figure.items()
        )
        measure = scope.measure if "clipped" in scope.measure else "error"
        return (
            f"the {measure} by {self.column!r} is at most {each}{scope.counting}, if those are "
            "all the subgroups"
        )

    def meaning(self, figure: dict[Any, float], scope: Scope) -> str:
        unread = " The model is not given that column." * (not (self.as_input or scope.origin))
        return f"No subgroup of {self.column!r} has a bound but those listed.{unread}"

    def exported(self, figure: dict[Any, float]) -> dict[str, Any]:
        bounds = {subgroups.spell(name): bound for name, bound in figure.items()}
        return {"column": cells.text(self.column), "bounds": bounds}

    def _members(self, rows: Rows, known: list[Any]) -> dict[Any, Array]:
        """Return which rows are in each `known` subgroup, and then in each other one."""
        if (column := subgroups.find(rows.table, self.column, known)) is None:
            raise ValueError(f"{self!r} needs that column, but X lacks it. Add it.")
        places, codes = (
            {name: place for place, name in enumerate(column[0])},
            column[1][rows.indices],
        )
        names = list(dict.fromkeys([*known, *places]))[: len(known) + limits.CLASSES]
        return {name: codes == places.get(name, -1) for name in names}


@dataclass(frozen=True)
class Coverage(Claim):
    """Intervals, or sets of classes, that hold the truth for at least a share of new rows.

    They come from ``single.predict_interval`` and ``single.predict_set``. The share is over all
    rows, and not for each kind of row. A regression's target is not clipped for it.

    Parameters
    ----------
    share : float
        Between 0 and 1.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> from gibbsbound.claims import Coverage
    >>> options = {"predictor": "single", "claims": [Coverage(0.9)], "seed": 0}
    >>> single = gb.certify(X, amounts, loss=gb.Squared(), **options).single
    >>> low, high = single.predict_interval(X).T
    >>> bool(((low <= amounts) & (amounts <= high)).mean() > 0.9)
    True
    """

    share: float = 0.9

    def __post_init__(self) -> None:
        object.__setattr__(self, "share", arguments.fraction("The coverage", self.share, usual=0.9))

    def prove(self, evidence: Evidence, delta: float) -> tuple[float, int]:
        """Return how far the sets reach, and the fewest units for which that is finite."""
        rows, price, rate = evidence.rows, evidence.price(delta), _complement(self.share)
        values = self._values(evidence.ensemble, rows)
        rounding = evidence.ensemble.design.features.rounding
        reach = price.threshold(values, rows.weights(), rate, rounding)
        # A set always holds the predicted class, and an interval's ends must survive rounding.
        outcome = evidence.ensemble.outcome
        size = max(abs(getattr(outcome, end, 0.0)) for end in ("low", "high"))
        return max(reach, 0.0) + 1e-14 * size, price.units_needed(rate)

    def sets(self, figure: tuple[float, int], ensemble: Ensemble, scores: Array) -> Array:
        """Return each row's interval, or whether each class is in its set."""
        if not (classes := len(ensemble.outcome.classes)):
            ends = ensemble.outcome.decide(scores) + np.array([-figure[0], figure[0]])
            ends[:] = [-math.inf, math.inf] if figure[0] == math.inf else ends
            return np.maximum(ends, ensemble.outcome.least)  # type: ignore[union-attr]
        targets = [np.full(len(scores), k) for k in (range(classes) if classes > 2 else (-1, 1))]
        # A threshold that was chosen on the rows is left out.
        unmoved = scores - ensemble.outcome.center
        return np.hstack([_unless_nan(-margins(unmoved, each)) <= figure[0] for each in targets])

    def findings(self, figure: tuple[float, int], ensemble: Ensemble, rows: Rows) -> list[Finding]:
        missed = self._values(ensemble, rows) > figure[0]
        return [Finding.of("coverage", missed, 1 - self.share, rows).flipped(self.share)]

    def words(self, figure: tuple[float, int], scope: Scope) -> str:
        return (
            f"its intervals or sets hold the truth for at least {self.share!r} of {scope.rows}"
            f"{scope.counting}, {self._how(*figure, scope)}"
        )

    def meaning(self, figure: tuple[float, int], scope: Scope) -> str:
        return (
            f"Coverage is how often an interval or a set holds the truth. It is {self.share!r} "
            f"{self._how(*figure, scope).removeprefix('but ')}."
        )

    def shown(self, figure: tuple[float, int]) -> float:
        return self.share

    def exported(self, figure: tuple[float, int]) -> dict[str, Any]:
        return {"bound": self.share, "reach": figure[0] if figure[0] < math.inf else None}

    def _how(self, reach: float, needed: int, scope: Scope) -> str:
        if reach < math.inf:
            return f"by reaching {upward(reach)} from the prediction or the top score"
        if needed <= scope.m:
            return "but only by holding everything, since too many rows have no answer"
        return (
            f"but only by holding everything: it would take at least {needed:,} independent rows "
            "or groups in the bound to do better"
        )

    def _values(self, ensemble: Ensemble, rows: Rows) -> Array:
        scores, outcome = _scores(ensemble, rows), ensemble.outcome
        if rows.classes:
            return _unless_nan(-margins(scores - outcome.center, rows.targets)[:, 0])
        return _unless_nan(np.abs(outcome.decide(scores)[:, 0] - rows.targets))


def _unless_nan(distances: Array) -> Array:
    """Put a row that has no answer beyond any finite reach."""
    return np.where(np.isnan(distances), math.inf, distances)


def _scores(ensemble: Ensemble, rows: Rows) -> Array:
    return ensemble.map(rows.table, lambda scores: scores, rows.indices)


def _complement(share: float) -> float:
    """Return 1 − share, rounded down."""
    return max(0.0, math.nextafter(1 - share, 0.0))
