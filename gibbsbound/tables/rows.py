"""The two parts of a split table: the rows that a bound is measured on, and the prior rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gibbsbound.arrays import Array
from gibbsbound.streams import Purpose, stream
from gibbsbound.tables import labels
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.outcomes import Continuous, Outcome
from gibbsbound.tables.table import Table, check_paired

ORDER_COLUMNS = 8


@dataclass(frozen=True, eq=False)
class Rows:
    """Some of a table's rows, with their targets and, if they come in groups, their groups."""

    table: Table
    indices: Array
    targets: Array
    classes: labels.Classes
    groups: Array | None

    def __len__(self) -> int:
        return len(self.indices)

    def part(self, places: Array) -> "Rows":
        """Return some of these rows."""
        groups = None if self.groups is None else self.groups[places]
        return Rows(self.table, self.indices[places], self.targets[places], self.classes, groups)

    @cached_property
    def units(self) -> int:
        """The number of independent units: groups if there are any, and otherwise rows."""
        return len(self) if self.groups is None else len(np.unique(self.groups))

    @cached_property
    def places(self) -> Array:
        """Each row's place among the classes. A regression's rows are all of one."""
        if not self.classes:
            return np.zeros(len(self), np.int8)
        return labels.places(self.targets, len(self.classes))

    @cached_property
    def class_counts(self) -> tuple[int, ...]:
        """The number of units that have each class."""
        return tuple(
            round(n) for n in np.bincount(self.places, self.weights(True), len(self.classes))
        )

    def clipped_share(self, outcome: Outcome) -> float | None:
        """Return the share of a regression's targets that lie outside its range."""
        return (
            None
            if not isinstance(outcome, Continuous)
            else float(np.mean(outcome.clips(self.targets)))
        )

    def order(self) -> Array:
        """Return a few numbers that change if any rows change places, but not by rounding."""
        columns = self.table.columns[:: -(-len(self.table.columns) // ORDER_COLUMNS)]
        weights, sums = np.random.default_rng(0).standard_normal(len(self)), []
        for values in (self.targets, *(column.values[self.indices] for column in columns)):
            values = np.nan_to_num(values.astype(float))
            values /= np.abs(values).max() or 1.0
            values -= values.mean()
            sums.append(weights @ values / (np.linalg.norm(values) + 1e-2))
        return np.array(sums)

    def weights(self, by_class: bool = False) -> Array:
        """Return each row's share of its unit, or `by_class` of its unit's rows of its class."""
        if self.groups is None:
            return np.broadcast_to(1.0, len(self))
        units = self.groups * len(self.classes) + self.places if by_class else self.groups
        return 1 / np.bincount(units)[units]

    def unit_means(self, losses: Array, among: Array | slice = slice(None)) -> Array:
        """Return the mean loss of each unit, over those of its rows that are `among` some."""
        if self.groups is None:
            return np.asarray(losses[among], float)
        units = np.unique_inverse(self.groups[among])[1]
        return np.bincount(units, losses[among]) / np.bincount(units)

    def loss_weights(self, costs: ArrayLike | None) -> Array | None:
        """Return each row's weight in the mean loss, or None if they are equal.

        With `costs`, that mean is over the classes' own means.
        """
        if costs is None:
            return None if self.groups is None else self.weights()
        return (
            self.weights(True) * (np.asarray(costs) / np.maximum(self.class_counts, 1))[self.places]
        )


@dataclass(frozen=True, eq=False)
class PriorRows(Rows):
    """All that a prior or a feature map may be fitted on. It holds no cell of any other row.

    Attributes
    ----------
    targets : ndarray
        −1 and 1 for two classes, places among `classes` for more, and otherwise y itself.
    classes : tuple
        The labels, or nothing for a regression.
    groups : ndarray or None
        A number for each row's group.
    m, delta : int and float
        How many independent units the bound will have, and its chance of failing.

    Examples
    --------
    >>> import numpy as np, gibbsbound as gb
    >>> class NearTheMeans:
    ...     def fit(self, rows, features, loss):
    ...         mean = rows.targets @ features.left_out(rows) / len(rows)
    ...         return gb.LatentPrior(mean, np.full(len(mean), 0.2), np.zeros(len(mean)))
    >>> gb.certify(X, y, gb.Linear(prior=NearTheMeans()), seed=0).bound < 0.25
    True
    """

    encoding: Encoding
    m: int
    delta: float
    seed: int
    threads: int

    def frame(self) -> Any:
        """Return the raw columns, as a DataFrame or, if they came as one, an array."""
        return self.encoding.raw(self.table, self.indices)

    def y(self) -> Array:
        """Return the user's own labels, or a regression's targets."""
        return labels.at(self.places, self.classes) if self.classes else self.targets

    def inputs(self) -> Array:
        """Return the encoded columns."""
        return self.encoding.inputs(self.table, self.indices)

    def rng(self) -> np.random.Generator:
        """Return a random stream that no other part of a study uses."""
        return stream(self.seed, Purpose.FEATURES)

    def folds(self, number: int) -> Array:
        """Deal the units among folds, each class as evenly as groups allow."""
        rng = stream(self.seed, Purpose.FOLDS)
        if self.groups is not None:
            return rng.permutation(self.groups.max() + 1)[self.groups] % number
        return np.argsort(np.lexsort((rng.random(len(self)), self.places))) % number


def others(encoding: Encoding, outcome: Outcome, name: str, given: Any) -> Rows | None:
    """Read an argument that may hold a test or validation set."""
    parts = encoding.unpacked(name, given)
    return None if parts is None else labelled(encoding, outcome, *parts)


def labelled(
    encoding: Encoding, outcome: Outcome, X: Any, y: Any, groups: Any = None, *, warn: bool = True
) -> Rows:
    """Read new rows with their labels, as a model's training rows were."""
    check_paired(X, y)
    check_paired(X, groups, "groups")
    table = encoding.match(X, warn=warn)
    if not len(table):
        raise ValueError("X has no rows to measure an error on.")
    numbers = None if groups is None else labels.group_numbers(groups, len(table))
    return Rows(
        table, np.arange(len(table)), outcome.targets(y, len(table)), outcome.classes, numbers
    )
