"""The bound's rows as the samplers take them: merged where many repeat, or shuffled."""

from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.statements import Statement
from gibbsbound.features import FeatureMap
from gibbsbound.kernels.energy import STEP_OVERHEAD
from gibbsbound.kernels.explorer import Sample
from gibbsbound.kernels.space import Assess
from gibbsbound.models.ensemble import error_tally
from gibbsbound.studies.task import Task
from gibbsbound.tables import split

SAMPLED_CELLS = 2_000_000  # in which repeats are looked for

MERGED_ROWS = 2 * STEP_OVERHEAD  # on fewer, a step's fixed work outweighs its rows
DISTINCT_SHARE = 0.7  # a weighted row takes about 1.4 times the work of a plain one


@dataclass(frozen=True, eq=False)
class Ordering:
    """`order` picks the sample from the bound's rows, and `copies` maps them all into it."""

    problem: Task
    order: Array
    copies: Array | None = None

    def sample(self, features: FeatureMap, costs: tuple[float, ...] | None) -> Sample:
        """Return the rows to sample on, with these `costs` for the classes' errors."""
        problem, rows, design = self.problem, self.problem.rows, self.problem.design(features)
        weights = rows.loss_weights(problem.outcome.costs if costs is None else costs)
        return Sample(
            lambda block: design.matrix(rows.table, rows.indices[self.order[block]]),
            rows.targets[self.order], self._gathered(weights, slice(None)), problem.loss,
            problem.outcome, problem.m, features.scorer,
        )  # fmt: skip

    def assessor(self, statement: Statement, caution: float) -> Assess:
        """Return the way to walkers' statistics, raised by `caution` standard deviations."""
        rows, outcome = self.problem.rows, self.problem.outcome

        def assess(scores: Array, part: slice) -> Array:
            some = rows.part(self.order[part])
            shares = self._gathered(rows.weights(statement.by_class), part)
            assert shares is not None
            sums = error_tally(outcome, some, statement, shares)(scores, slice(None))
            each = statement.means(sums, shares, some.places)
            return np.minimum(each + caution * each.std(axis=0), 1.0)

        return assess

    def terms(self, reordering: Array | None) -> Array | None:
        """Return each row's place in a sample that was not shuffled, after any `reordering`."""
        if reordering is None:
            return self.copies
        places = np.argsort(reordering)
        return places if self.copies is None else places[self.copies]

    def _gathered(self, weights: Array | None, part: slice) -> Array | None:
        if self.copies is not None:
            return np.bincount(self.copies, weights)[part]
        return None if weights is None else weights[self.order[part]]


def shuffled(problem: Task) -> Ordering:
    """Take them in the order of a growing subset."""
    return Ordering(problem, split.subset_order(len(problem.rows), problem.seed))


def distinct(problem: Task) -> Ordering:
    """Take one of each distinct row if enough repeat to pay for weighing them, and else all."""
    whole, rows = problem.whole, problem.rows
    if len(rows) >= MERGED_ROWS:
        head = rows.indices[: SAMPLED_CELLS // len(whole.table.columns)]
        kinds = np.unique(whole.table.take(head).hashes(whole.targets[head]))
        if len(kinds) < DISTINCT_SHARE * len(head):
            hashes = whole.table.hashes(whole.targets)[rows.indices]
            return Ordering(problem, *np.unique(hashes, return_index=True, return_inverse=True)[1:])
    return Ordering(problem, np.arange(len(rows)))
