"""What a certificate can state. docs/guarantee.md proves each statement.

A statement reads *statistics* of a predictor: means over the rows of functions of its loss in
[0, 1], the first being that loss itself. An ensemble's are the weighted means of its members'.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds import classical, looks, pac_bayes
from gibbsbound.bounds.divergence import kl_upper

TILTS = 8  # values of η that a betting bound pays to choose from
TUNED_ROWS = 100_000  # whose grid of η serves a sample that may grow to any size
ROUNDING = 1e-12  # added to a bound that is not rounded outward by its own arithmetic


@dataclass(frozen=True, eq=False)
class Forecast:
    """What the prior rows lead a learned prior to expect. It can only set constants.

    Attributes
    ----------
    losses, places, weights : ndarray
        Each prior row's loss in [0, 1] under a fit that left it out, its class and its weight.
    kl : float
        The KL that the bound's rows are expected to cost.
    own_fit : ndarray or None
        Coefficients fitted to the prior rows, if these are expected to beat a Gibbs draw.
    """

    losses: Array
    places: Array
    weights: Array
    kl: float
    own_fit: Array | None = None

    def risk(self, place: int | None = None) -> float:
        """Return the loss to expect, on one class or on all, kept away from 0."""
        weights = self.weights if place is None else self.weights * (self.places == place)
        return min(0.95, (float(np.sum(self.losses * weights)) + 0.5) / (float(weights.sum()) + 1))

    def bound(self, m: int, delta: float, place: int | None = None) -> float:
        """Return the bound to expect from m rows."""
        return min(0.99, kl_upper(self.risk(place), (self.kl - math.log(delta)) / max(m, 1)))


def catoni_constant(risk: float, bound: float) -> float:
    """Return the C at which Catoni's bound equals the kl inverse that takes `risk` to `bound`."""
    return math.log(bound * (1 - risk) / (risk * (1 - bound)))


class Statement(ABC):
    """A bound on the true mean of a loss in [0, 1], which fails with probability `delta`."""

    m: int
    delta: float
    by_class: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str:
        """The inequality behind it."""

    @abstractmethod
    def bound(self, statistics: Array, kl: float) -> float:
        """Return the bound for a predictor with these statistics and this KL."""

    @property
    @abstractmethod
    def anytime(self) -> bool:
        """Whether it holds at every size of a growing sample."""

    @abstractmethod
    def at_every_size(self) -> Self:
        """Return the form that does, for one predictor that never sees the rows."""

    def score(self, statistics: Array, kl: float) -> float:
        """Return what the choice of β and of a single predictor should minimise."""
        return self.bound(statistics, kl)

    def class_bounds(self, statistics: Array, kl: float) -> tuple[float, ...] | None:
        """Return a bound on each class's error, if that is part of the statement."""
        return None

    def sums(self, losses: Array, weights: Array, places: Array) -> Array:
        """Return some rows' part in the statistics, (predictor, statistic)."""
        return (weights @ losses)[:, None]

    def means(self, sums: Array, weights: Array, places: Array) -> Array:
        """Return the statistics, given the `sums` and the weights and classes of all the rows."""
        return np.minimum(sums / weights.sum(), 1.0)


@dataclass(frozen=True)
class Rate(Statement):
    """The error rate: by Maurer's bound, by Catoni's if there is a `c`, or by the binomial tail.

    The tail is only for one classifier that was fitted without the rows, and so is Jeffreys's
    mixture, which takes the place of all three if `anytime`.
    """

    m: int
    delta: float
    c: float | None = None
    held_out: bool = False
    anytime: bool = False

    @property
    def name(self) -> str:
        if self.anytime:
            return "mixture"
        return "binomial" if self.held_out else "maurer" if self.c is None else "catoni"

    def bound(self, statistics: Array, kl: float) -> float:
        risk = min(1.0, float(statistics[0]))
        if self.anytime:
            return looks.mixture_bound(risk * self.m, self.m, self.delta)
        if self.held_out:
            return classical.test_set(math.ceil(risk * self.m - 1e-6), self.m, self.delta)
        return pac_bayes.by_name(self.name, self.m, self.delta, self.c)(risk, kl)

    def at_every_size(self) -> Self:
        return replace(self, c=None, anytime=True)


@dataclass(frozen=True)
class Betting(Statement):
    """Any loss in [0, 1], through the mean of log(1 − η·loss), at the best of some η."""

    m: int
    delta: float
    etas: tuple[float, ...]
    anytime: bool = False

    name: ClassVar[str] = "betting"

    @classmethod
    def tuned(cls, m: int, delta: float, forecast: Forecast | None) -> "Betting":
        """Take the η that suits a forecast, or else a grid that depends on m alone."""
        constants = np.geomspace(min(1.0, 3 / math.sqrt(m)), 5, 60 if forecast else TILTS)
        grid = cls(m, delta, tuple((-np.expm1(-constants)).tolist()))
        if forecast is None:
            return grid
        # One more row with the worst loss keeps a small sample from making η reckless.
        losses, weights = np.append(forecast.losses, 1.0)[:, None], np.append(forecast.weights, 0.5)
        expected = grid.sums(losses, weights, weights)[0] / weights.sum()
        return cls(m, delta, (grid.etas[grid._bounds(expected, forecast.kl, 1).argmin()],))

    def bound(self, statistics: Array, kl: float) -> float:
        return min(1.0, self.score(statistics, kl) * (1 + ROUNDING))

    def at_every_size(self) -> Self:
        return replace(self, etas=self.tuned(TUNED_ROWS, self.delta, None).etas, anytime=True)

    def score(self, statistics: Array, kl: float) -> float:
        """Return the bound before it is capped, which tells apart even vacuous ones."""
        return float(self._bounds(statistics, kl, len(self.etas)).min())

    def sums(self, losses: Array, weights: Array, places: Array) -> Array:
        """Return some rows' part in the mean loss, and in each mean of log(1 − η·loss)."""
        logs = (weights @ np.log1p(-eta * losses) for eta in self.etas)
        return np.column_stack([weights @ losses, *logs])

    def _bounds(self, statistics: Array, kl: float, choices: int) -> Array:
        budget = (kl + math.log(choices / self.delta)) / self.m
        return -np.expm1(statistics[1 : 1 + len(self.etas)] - budget) / self.etas
