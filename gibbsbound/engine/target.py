"""What the engine samples.

A target gives a *total* loss at each position z, whose prior is N(0, I). Its posterior at β is that
prior times exp(−β·total / weight). Every `beta` that reaches a move is already over the weight.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gibbsbound.arrays import Array

ROW_BLOCK = 64  # a subset of the rows is a whole number of these
LARGEST_HISTOGRAM = 10**7
_COUNTING = threading.Lock()


class Pace(NamedTuple):
    """How work is shared out for a kind of move. The defaults suit steps along the axes."""

    memory: int = 10  # the sweeps in which a walker forgets its loss
    visit: int = 4  # sweeps on a rung, enough to pay for computing a total afresh
    kept_share: float = 0.45  # in `sample`, the kept rung's sweeps for each rung of the ladder
    most_thinning: int = 8
    kept_draws: int = 500  # for each rung and chain
    hot_period: int = 5  # in `sample`, until its chains disagree: see `Ladder`
    pilot_sweeps: int = 4  # in a stage
    pilot_walkers: int = 64  # the most; steps that are tuned axis by axis need this many
    pilot_groups: int = 4  # of those, each with its own stream, so that threads change nothing


class Tally:
    """What the calls of a user's function have shown, in a form that a job can carry."""

    def __init__(self) -> None:
        self.figures = np.array([0.0, np.inf])

    @property
    def calls(self) -> int:
        """The number of points that it was asked about."""
        return int(self.figures[0])

    @property
    def barred_risk(self) -> float:
        """The least mean loss of the other rows, at a point where only some were infinite."""
        return float(self.figures[1])

    def add(self, calls: float, barred_risk: float = np.inf) -> None:
        """Count more."""
        with _COUNTING:
            self.figures[:] = self.figures[0] + calls, min(self.figures[1], barred_risk)


class Target(ABC):
    """A total loss, a move that leaves its posteriors invariant, and what they cost."""

    size: int  # of a position
    rows = 1  # the terms in a total. A run on subsets reads only the first few
    moves = 1  # in a sweep
    dtype: type = np.float64  # of a total
    pace = Pace()
    total_share = 1.0  # of a sweep's cost, in computing one total afresh, with any gradient
    has_gradient = has_one_mode = can_turn = False
    can_aim = True  # whether its steps can go along quantiles: see `Proposals`
    has_images = False  # whether each mode has many mirror images, which no reference could cover
    is_flat = False  # whether the total is constant but for jumps, so that no slope leads down
    fewest = 1  # positions in a call, with fewer than which it would take no less time
    tally: Tally | None = None  # if it counts its calls

    @abstractmethod
    def totals(self, positions: Array) -> Array:
        """Return the total at each position, or NaN where it has none."""

    @abstractmethod
    def cost(self, rows: int | None = None) -> float:
        """Return the work of a sweep, in numbers read. One core reads several billion a second."""

    def move(
        self, position: Array, total: float, beta: float, proposals: Any, rng: np.random.Generator
    ) -> tuple[float, Array]:
        """Move a position in place. Return its new total, and along which axes it moved.

        Each coordinate also has its `loops.base_energy`. A compiled target overrides `run` instead.
        """
        raise NotImplementedError

    def run(self, loop: Callable[..., None], *arguments: Any, rows: int | None = None) -> None:
        """Run a function of engine/loops.py on the first `rows`."""
        loop(self, None, *arguments)

    def slopes(self, positions: Array) -> tuple[Array, Array]:
        """Return the total and its gradient at each position, if it `has_gradient`."""
        raise NotImplementedError

    def turned(self, axes: Array) -> "Target":
        """Return the target of u, where z is ``axes @ u``, if it `can_turn`."""
        raise NotImplementedError

    def reweighted(self, shares: Array) -> "Target":
        """Return the target whose mean loss gives each term a share. The shares sum to 1."""
        raise NotImplementedError

    def counting(self, tally: Tally) -> "Target":
        """Return the same target, with its calls counted in another tally if it counts them."""
        return self

    def weight(self, rows: int | None = None) -> float:
        """Return what the total of the first `rows` is divided by, to give a mean loss."""
        return min(rows or self.rows, self.rows)

    @property
    def has_histogram(self) -> bool:
        """Whether the totals are integers, and few enough to tally one by one."""
        return self.dtype is np.int64 and self.weight() <= min(LARGEST_HISTOGRAM, 100 * self.rows)


def padded(rows: Any) -> Any:
    """Round a number of rows up to whole blocks."""
    return -(-rows // ROW_BLOCK) * ROW_BLOCK
