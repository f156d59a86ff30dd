"""The claims that a user can ask of one deterministic predictor. docs/guarantee.md proves them."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from gibbsbound import arguments, limits, notices
from gibbsbound.arrays import Array
from gibbsbound.bounds import rates
from gibbsbound.results.claims import Claim, Evidence, Setting
from gibbsbound.results.display import downward, upward
from gibbsbound.results.ensemble import Ensemble
from gibbsbound.results.findings import Finding
from gibbsbound.tables import cells, labels
from gibbsbound.tables.columns import Column
from gibbsbound.tables.outcomes import margins
from gibbsbound.tables.rows import Rows
from gibbsbound.tables.table import Table

MISSING = "(missing)"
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

    def refusal(self, setting: Setting) -> str | None:
        if not setting.rows.classes:
            return "A regression has no classes."
        labels.place_of(self.label, setting.rows.classes, "Precision")
        return CHOSEN_THRESHOLD if setting.moves_threshold else None

    def prove(self, evidence: Evidence, delta: float) -> float:
        losses = self._losses(evidence.ensemble, evidence.rows)
        return _complement(evidence.price(delta).upper(losses.sum(), len(losses)))

    def findings(self, figure: float, ensemble: Ensemble, rows: Rows) -> list[Finding]:
        name, losses = f"precision for {self.label!r}", self._losses(ensemble, rows)
        return [Finding.of(name, losses, 1 - figure, rows.groups is None).flipped(figure)]

    def words(self, figure: float) -> str:
        return (
            f"at least {downward(figure)} of the rows that are predicted as {self.label!r} are so "
            "(precision), while the classes stay as common as in the source"
        )

    def exported(self, figure: float) -> dict[str, Any]:
        return {"class": cells.text(self.label), "bound": figure}

    def _losses(self, ensemble: Ensemble, rows: Rows) -> Array:
        place = labels.place_of(self.label, rows.classes, "Precision")
        chosen = ensemble.outcome.decide(_scores(ensemble, rows))[:, 0] == place
        return rows.unit_means(rows.places != place, chosen)


@dataclass(frozen=True)
class AUC(Claim):
    """A lower bound on the chance that `scores` ranks a row of each class rightly, a tie as half.

    It needs two classes, and independent rows.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> from gibbsbound.claims import AUC
    >>> gb.certify(X, y, predictor="single", claims=[AUC()], seed=0).claims[AUC()] > 0.8
    True
    """

    def refusal(self, setting: Setting) -> str | None:
        if len(setting.rows.classes) != 2:
            return "It needs two classes."
        grouped = "It needs independent rows. Keep one random row of each group, or drop it."
        return None if setting.rows.groups is None else grouped

    def prove(self, evidence: Evidence, delta: float) -> float:
        share, pairs = self._misranked(evidence.ensemble, evidence.rows)
        return _complement(evidence.price(delta, coins=False).upper(share * pairs, pairs))

    def findings(self, figure: float, ensemble: Ensemble, rows: Rows) -> list[Finding]:
        share, pairs = self._misranked(ensemble, rows)
        p_value = rates.chernoff_p_value(share, 1 - figure, pairs)
        return [Finding("AUC", figure, 1 - share if pairs else None, pairs, p_value, True)]

    def words(self, figure: float) -> str:
        return f"the AUC of its scores is at least {downward(figure)}"

    def _misranked(self, ensemble: Ensemble, rows: Rows) -> tuple[float, int]:
        """Return the share of pairs that are ranked wrongly, and how many are independent."""
        scores = _scores(ensemble, rows)[:, 0]
        second, first = np.sort(scores[rows.targets > 0]), scores[rows.targets < 0]
        twice = sum(int(np.searchsorted(second, first, side).sum()) for side in ("left", "right"))  # type: ignore[call-overload]
        return twice / max(1, 2 * len(first) * len(second)), min(len(first), len(second))


@dataclass(frozen=True)
class ErrorBy(Claim):
    """An upper bound on the error in each subgroup, such as each site.

    The error is the share of wrong labels, or a regression's clipped error. The subgroups count as
    known in advance, as the classes do, and a missing cell is one of them. With groups a bound is
    on a random row of the subgroup, in a new group that has one.

    Parameters
    ----------
    column : str or int
        The name of a column of X with at most 100 values, or else its position from 0.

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

    def refusal(self, setting: Setting) -> str | None:
        if (column := self._column(setting.rows.table)) is None:
            names = notices.listing(own.name for own in setting.rows.table.columns)
            return f"Its column must be among those that the model is given: {names}."
        if (count := len(_subgroups(column)[0])) > limits.CLASSES:
            return f"Its column has {count:,} values, over {limits.CLASSES}. Put them in bands."
        return CHOSEN_THRESHOLD if setting.moves_threshold else None

    def prove(self, evidence: Evidence, delta: float) -> dict[Any, float]:
        each, scale = (
            self._losses(evidence.ensemble, evidence.rows),
            evidence.ensemble.outcome.scale,
        )
        price = evidence.price(delta / len(each), coins=bool(evidence.rows.classes))
        return {
            name: scale * price.upper(own.sum() / scale, len(own)) for name, own in each.items()
        }

    def findings(self, figure: dict[Any, float], ensemble: Ensemble, rows: Rows) -> list[Finding]:
        each, coins = self._losses(ensemble, rows, list(figure)), bool(rows.classes)
        return [
            Finding.of(
                f"error where {self.column} is {name!r}", each.get(name, np.zeros(0)), bound,
                coins and rows.groups is None,
            )
            for name, bound in figure.items()
        ]  # fmt: skip

    def words(self, figure: dict[Any, float]) -> str:
        each = ", ".join(f"{upward(bound)} for {name!r}" for name, bound in figure.items())
        return f"the error by {self.column!r} is at most {each}, if those are all the subgroups"

    def exported(self, figure: dict[Any, float]) -> dict[str, Any]:
        bounds = {cells.text(name): bound for name, bound in figure.items()}
        return {"column": cells.text(self.column), "bounds": bounds}

    def _column(self, table: Table) -> Column | None:
        named = [own for own in table.columns if own.name == str(self.column)]
        if isinstance(self.column, Integral) and 0 <= int(self.column) < len(table.columns):
            named.append(table.columns[int(self.column)])
        return named[0] if named else None

    def _losses(self, ensemble: Ensemble, rows: Rows, known: Any = ()) -> dict[Any, Array]:
        """Return the units' errors in each subgroup, under a `known` name where one matches."""
        column = self._column(rows.table)
        assert column is not None
        (names, codes), scores = _subgroups(column), _scores(ensemble, rows)
        if known and column.levels is not None:
            places = cells.match(names, known)
            names = [known[p] if p < len(known) else n for n, p in zip(names, places, strict=True)]
        errors, codes = ensemble.outcome.errors(scores, rows.targets)[:, 0], codes[rows.indices]
        return {
            name: rows.unit_means(errors, np.array([own == name for own in names])[codes])
            for name in dict.fromkeys(names)
        }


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
        reach = price.threshold(self._values(evidence.ensemble, rows), rows.weights(), rate)
        # A set always holds the predicted class, and an interval's ends must survive rounding.
        outcome = evidence.ensemble.outcome
        size = max(abs(getattr(outcome, end, 0.0)) for end in ("low", "high"))
        return max(reach, 0.0) + 1e-14 * size, price.units_needed(rate)

    def sets(self, figure: tuple[float, int], ensemble: Ensemble, scores: Array) -> Array:
        """Return each row's interval, or whether each class is in its set."""
        if not (classes := len(ensemble.outcome.classes)):
            return ensemble.outcome.decide(scores) + np.array([-figure[0], figure[0]])
        targets = [np.full(len(scores), k) for k in (range(classes) if classes > 2 else (-1, 1))]
        own = (
            scores - ensemble.outcome.center
        )  # a threshold that was chosen on the rows is left out
        return np.hstack([-margins(own, each) <= figure[0] for each in targets])

    def findings(self, figure: tuple[float, int], ensemble: Ensemble, rows: Rows) -> list[Finding]:
        missed = rows.unit_means(self._values(ensemble, rows) > figure[0])
        found = Finding.of("coverage", missed, 1 - self.share, rows.groups is None)
        return [found.flipped(self.share)]

    def words(self, figure: tuple[float, int]) -> str:
        text = f"its intervals or sets hold the truth for at least {self.share!r} of the rows"
        if figure[0] < math.inf:
            return f"{text}, by reaching {upward(figure[0])} from the prediction or the top score"
        return (
            f"{text}, but only by holding everything: it would take at least {figure[1]:,} "
            "independent rows or groups in the bound to do better"
        )

    def shown(self, figure: tuple[float, int]) -> float:
        return self.share

    def exported(self, figure: tuple[float, int]) -> dict[str, Any]:
        return {"bound": self.share, "reach": figure[0] if figure[0] < math.inf else None}

    def _values(self, ensemble: Ensemble, rows: Rows) -> Array:
        scores, outcome = _scores(ensemble, rows), ensemble.outcome
        if rows.classes:
            return -margins(scores - outcome.center, rows.targets)[:, 0]
        return np.abs(outcome.decide(scores)[:, 0] - rows.targets)


def _scores(ensemble: Ensemble, rows: Rows) -> Array:
    return ensemble.map(rows.table, lambda scores: scores, rows.indices)


def _complement(share: float) -> float:
    """Return 1 − share, rounded down."""
    return max(0.0, math.nextafter(1 - share, 0.0))


def _subgroups(column: Column) -> tuple[list[Any], Array]:
    """Return the names of a column's values, and each row's place among them."""
    if column.levels is not None:
        return [str(level) or MISSING for level in column.levels], column.values
    values, codes = np.unique(column.values.astype(float), return_inverse=True)
    names = [MISSING if v != v else int(v) if v.is_integer() else v for v in values.tolist()]
    return names, codes
