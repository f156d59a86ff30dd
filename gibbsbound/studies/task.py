"""From a user's X and y to checked and split rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound import arguments, limits, notices
from gibbsbound.arrays import Array
from gibbsbound.bounds.statements import Forecast, Statement
from gibbsbound.features import Design, FeatureMap
from gibbsbound.losses.base import Loss, Terms
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.streams import fresh_seed
from gibbsbound.tables import audit, dependence, drift, encoding, labels, split
from gibbsbound.tables.outcomes import Continuous, Outcome, is_constant
from gibbsbound.tables.rows import PriorRows, Rows, others
from gibbsbound.tables.table import as_table, caveats_of, check_paired

SCALED_CELLS = 20_000_000  # of a larger table, so many give the scales
TOY_ROWS = 30  # scikit-learn requires a fit on so few, though their prior rows may agree by chance


@dataclass(frozen=True, eq=False)
class Task:
    """A labelled table: the `whole` of it, the bound's `rows`, and the `prior` rows."""

    whole: Rows
    rows: Rows
    prior: PriorRows
    prior_indices: Array
    encoding: encoding.Encoding
    outcome: Outcome
    loss: Loss
    seed: int
    caveats: tuple[str, ...] = ()

    @property
    def m(self) -> int:
        """The number of the bound's rows, or of its groups."""
        return self.prior.m

    def fingerprint(self) -> str:
        """Return a digest of all the data."""
        return self.whole.table.fingerprint(self.whole.targets, self.whole.groups)

    def undivided(self) -> "Task":
        """Return the problem of all the rows, for an estimate whose prior reads no label.

        Its columns are scaled by all the rows, and its features are fitted on as many as before.
        None of that depends on the seed.
        """
        whole, known, units = self.whole, self.encoding, self.whole.units
        terms = known.standardizes, known.is_raw, units, self.prior.delta, 0, self.prior.threads

        def some(number: int) -> PriorRows:
            indices = split.prior_indices(len(whole), number, 0, whole.groups)
            return _prior_rows(whole, indices, *terms)

        most = max(
            self.prior.units,
            SCALED_CELLS * units // (len(whole) * max(len(known.centers), len(known.names))),
        )
        scaling = some(min(units, most))
        outcome = self.loss.outcome(scaling, known.standardizes)
        if isinstance(outcome, Continuous) and isinstance(self.outcome, Continuous):
            outcome = replace(outcome, low=self.outcome.low, high=self.outcome.high)
        profile = drift.profile(whole.table, scaling.encoding.categories)
        outcome = self.loss.judged(outcome)
        return replace(
            self, rows=whole, prior=replace(some(self.prior.units), encoding=scaling.encoding),
            prior_indices=self.prior_indices[:0], outcome=outcome,
            encoding=replace(scaling.encoding, profile=profile),
        )  # fmt: skip

    @property
    def has_bound(self) -> bool:
        """Whether its error has a range, as all do but a `Problem`'s loss."""
        return self.outcome.scale < math.inf

    def statement(self, delta: float, forecast: Forecast | None, held_out: bool) -> Statement:
        """Return what a certificate of the error would state."""
        rows = self.rows
        terms = Terms(
            m=self.m, delta=delta, classes=rows.classes, class_counts=rows.class_counts,
            grouped=rows.groups is not None, forecast=forecast, held_out=held_out,
        )  # fmt: skip
        return self.loss.statement(terms)

    def ensemble(
        self, features: FeatureMap, coefficients: Array, weights: Array | None = None
    ) -> Ensemble:
        """Return some predictors on these features, by default with equal weights."""
        even = np.full(len(coefficients), 1 / len(coefficients))
        return Ensemble(
            self.design(features), coefficients, even if weights is None else weights, self.outcome
        )

    def design(self, features: FeatureMap) -> Design:
        """Return the way from the table to some features."""
        return Design(self.encoding, features)

    def check_memory(
        self, features: FeatureMap, kept_vectors: float, read_rows: int | None = None
    ) -> None:
        """Refuse features whose rows, basis and `kept_vectors` of coefficients would not fit."""
        rows, size = len(self.whole), features.dimension
        kept_vectors *= math.prod(features.shape(len(self.rows.classes))) / size
        cells = 16 * rows if read_rows is None else 12 * min(rows, read_rows)
        needed = size * (cells + 64 * min(rows, size) + 32 * kept_vectors)
        cure = "Use fewer rows, columns, draws or particles, or a lower degree."
        limits.check_memory(needed, f"{rows:,} rows of {size:,} features", cure)

    def other_rows(self, pair: Any, name: str) -> Rows | None:
        """Read a test or validation set now, before a long run."""
        return others(self.encoding, self.outcome, name, pair)

    def shared(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Return the fields that every result has."""
        return {
            "m": self.m, "prior_indices": self.prior_indices, "outcome": self.outcome,
            "loss": self.loss, "grouped": self.whole.groups is not None, "seed": self.seed,
            "settings": settings, "encoding": self.encoding, "caveats": self.caveats,
            "clipped_share": self.rows.clipped_share(self.outcome),
        }  # fmt: skip


def settle_seed(seed: int | None) -> int:
    """Check the user's seed, or draw one."""
    return fresh_seed() if seed is None else arguments.count("seed", seed, 0)


def prepare(
    X: Any,
    y: Any,
    loss: Loss,
    rows_needed: Callable[[int, int], tuple[int, bool]],
    *,
    standardize: bool,
    seed: int | None,
    prior_rows: int | str,
    raw: bool = False,
    groups: Any = None,
    delta: float = 0.05,
    threads: int = 1,
    proves: bool = True,
    strict: bool,
    bounded: bool = True,
    classes: labels.Classes = (),
    inputs: bool = True,
) -> Task:
    """Check, split and encode.

    `rows_needed` gives the default number of prior rows from the table's shape, and whether any
    are required. With groups, that shape and `prior_rows` count groups. Any `classes` stand for
    those that y has. If `strict`, rows that are plainly not independent are refused. A study is
    `bounded` if it proves or estimates a bound. Columns that are no `inputs`, but a model's
    answers, are not examined.
    """
    with notices.keeping_caveats(caveats_of(X)) as caveats:
        seed, whole = settle_seed(seed), _read(X, y, groups, loss, classes)
    table, units = whole.table, whole.units
    loss = loss.fixed(whole.targets)
    if not raw:
        encoding.check(table, standardize)
    usual, required = rows_needed(units, len(table.columns))
    lacks_range = loss.regression and loss.range is None and loss.within is None
    if lacks_range and proves:
        usual, required = max(usual, split.rows_for_scaling(units)), True
    number = split.prior_row_count(prior_rows, usual, required, units)
    indices = split.prior_indices(len(whole), number, seed, whole.groups)

    with notices.keeping_caveats(caveats) as caveats:
        if inputs:
            dependence.examine(whole, strict)

    # From here on, whatever is fitted is given this copy of the prior rows and nothing else.
    prior = _prior_rows(whole, indices, standardize, raw, units - number, delta, seed, threads)
    fitted = prior.encoding
    # An estimate that has no prior rows may take its range from all the rows. A proof never does.
    ranged = (
        replace(prior, targets=whole.targets) if lacks_range and not (number or proves) else prior
    )
    if lacks_range and proves and is_constant(prior.targets.min(), prior.targets.max()):
        fault = (
            f"The target is {prior.targets[0]:.12g} in all {len(prior):,} prior rows, so they show "
            "no range to clip it to. Give the range of its possible values, as in "
            f"{type(loss).__name__}(range=(low, high)) or --range LO HI."
        )
        if units > TOY_ROWS:
            raise ValueError(fault)
        with notices.keeping_caveats(caveats) as caveats:
            notices.caveat(fault)
    outcome = loss.judged(loss.outcome(ranged, standardize))

    with notices.keeping_caveats(caveats) as caveats:
        if inputs:
            audit.audit(table, whole.targets, fitted, bounded)
    fitted = replace(fitted, profile=drift.profile(table, fitted.categories))
    rows = whole.part(split.others(len(whole), indices))
    return Task(whole, rows, prior, indices, fitted, outcome, loss, seed, tuple(caveats))


def _prior_rows(
    whole: Rows, indices: Array, standardize: bool, raw: bool, *terms: Any
) -> PriorRows:
    """Return a copy of some rows, with an encoding that is fitted to them."""
    some, table = whole.part(indices), whole.table.take(indices)
    groups = None if some.groups is None else np.unique(some.groups, return_inverse=True)[1]
    fitted = encoding.fit(table, standardize, raw, groups=groups)
    return PriorRows(
        table, np.arange(len(some)), some.targets, some.classes, groups, fitted, *terms
    )


def _read(X: Any, y: Any, groups: Any, loss: Loss, classes: labels.Classes) -> Rows:
    if y is None:
        raise ValueError("y is missing. Pass X and y, or a Problem in the place of both.")
    check_paired(X, y)
    check_paired(X, groups, "groups")
    table = as_table(X)
    size = len(table)
    if classes:
        targets = labels.targets(y, size, classes)
    else:
        classes, targets = ((), labels.numbers(y, size)) if loss.regression else labels.fit(y, size)
    if not size:
        raise ValueError("X has no rows.")
    loss.check(targets)
    if not loss.many_classes:
        labels.require_two(classes, repr(loss))
    numbers = None if groups is None else labels.group_numbers(groups, size)
    return Rows(table, np.arange(size), targets, classes, numbers)
