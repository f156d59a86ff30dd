"""What every loss provides."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.statements import Betting, Forecast, Rate, Statement, catoni_constant
from gibbsbound.losses.likelihoods import Likelihood
from gibbsbound.tables import labels
from gibbsbound.tables.outcomes import Categorical, Continuous, Incurred, Outcome, is_constant
from gibbsbound.tables.rows import PriorRows

FROZEN_ROW_BETA = 12.0  # when one error weighs so many nats, a colder posterior differs little
COLDEST_ROW_BETA = 1e6  # for a typical real-valued loss, which never freezes


@dataclass(frozen=True, kw_only=True)
class Terms:
    """All that a statement may depend on. Of the bound's rows that is only how many there are."""

    m: int
    delta: float
    classes: labels.Classes
    class_counts: tuple[int, ...]
    grouped: bool
    forecast: Forecast | None
    held_out: bool  # whether the predictor was fitted without the bound's rows


class Loss(ABC):
    """The base of all losses. For one of your own, use `CustomLoss` or derive from it.

    Attributes
    ----------
    regression : bool
        Whether y is a number, and not a class.
    many_classes : bool
        Whether there may be more than two classes.
    counts : bool
        Whether it counts errors. Only then does the length of the coefficients not matter.
    smooth : bool
        Whether its compiled form gives slopes, for Hamiltonian moves.
    continuous : bool
        Whether it is known to have no jump, at which rounding in a score could change it much.
    convex : bool
        Whether it is known to be convex in the scores, so that a search for modes may be spared.
    probabilities : bool
        Whether its scores stand for probabilities, so that their Brier score is certified too.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> isinstance(gb.Squared(), gb.Loss), gb.Squared().regression
    (True, True)
    """

    regression: bool = False
    many_classes = counts = smooth = continuous = convex = probabilities = False
    has_code = True  # unless it is a user's own, from a file
    range: tuple[float, float] | None = None
    within: tuple[float, float] | None = None  # if it is itself certified, clipped to this
    power = 1  # of the clipped error that a regression certifies
    log_odds = 1.0  # that a unit of a classifier's score stands for, roughly

    @abstractmethod
    def values(self, scores: Array, targets: Array) -> Array:
        """Return the losses, (row, predictor)."""

    @property
    def is_error(self) -> bool:
        """Whether its mean is the very error that a certificate bounds."""
        return self.counts

    @property
    def largest_beta(self) -> float:
        """The limit on β. Only a count has a scale of its own that sets one."""
        return 1e10 if self.counts else 1e250

    def unit(self, targets: Array) -> float:
        """Return the size of a typical difference in loss, by which β is judged."""
        if self.counts:
            return 1.0
        scores = targets.mean() + (targets.std() or 1.0) * np.array([[-1.0, 0.0, 1.0]])
        return float(self.values(scores.repeat(len(targets), 0), targets).std()) or 1.0

    def beta_range(self, m: int) -> tuple[float, float]:
        """Return, in `unit`, the β up to which every bound falls, and that at which all stop."""
        if self.counts:
            return 2 * math.sqrt(m), FROZEN_ROW_BETA * m
        return m / 4, COLDEST_ROW_BETA * m

    def compiled(self, classes: int) -> Any:
        """Return the pass over rows that the kernels call. This one counts errors."""
        if not self.counts:
            raise NotImplementedError
        from gibbsbound.losses import compiled

        return compiled.built_in("zero_one")

    def row_data(self, targets: Array) -> Array:
        """Return what that pass reads of the rows."""
        return targets

    def check(self, targets: Array) -> None:
        """Refuse targets that this loss cannot take."""
        return

    def fixed(self, targets: Array) -> "Loss":
        """Return the loss as it is now, for a study of targets like these."""
        return self

    def likelihood(self, classes: int) -> Likelihood | None:
        """Return the Bayesian's model under which Q_β is a posterior, if there is one."""
        return None

    def require_bayes(self) -> None:
        """Refuse beta="bayes" unless that is m."""
        if getattr(self.likelihood(2), "noise_name", True):
            raise ValueError(
                f"beta='bayes' is for a loss such as Logistic, not {self!r}, whose beta would "
                "depend on the noise. Pass a number, such as compare(...).bayes.beta."
            )

    def curvature(self, scores: Array, targets: Array) -> Array:
        """Return the second derivative, (row, class), smoothed over the predictors' spread."""
        gap = scores.std(axis=1, keepdims=True)
        gap = gap + 0.1 * gap.mean() + 1e-9 * np.abs(scores).mean() + 1e-100
        left, middle, right = (self.values(scores + side * gap, targets) for side in (-1, 0, 1))
        second = (left + right - 2 * middle).mean(axis=1, keepdims=True) / gap**2
        return np.abs(second) + 1e-3 * np.abs(second).mean() + 1e-100

    def class_costs(self, classes: labels.Classes) -> Array | None:
        """Return the weight of each class's mean loss, or None if all rows count alike."""
        return None

    def aims(self, classes: labels.Classes) -> Array | None:
        """Return the bound to aim for on each class's error, 1 if none; or None if none has one."""
        return None

    def outcome(self, rows: PriorRows, standardize: bool) -> Outcome:
        """Return what is predicted. A regression's range and scale come from the prior rows."""
        if not self.regression:
            costs = self.class_costs(rows.classes)
            return Categorical(rows.classes, None if costs is None else tuple(costs.tolist()))
        targets = rows.targets
        ends = (float(targets.min()), float(targets.max())) if len(targets) else (0.0, 1.0)
        low, high = self.range or ends
        if is_constant(low, high) and not self.range:  # an estimate, or a toy table
            low, high = low - (abs(low) or 1.0), high + (abs(high) or 1.0)
        if not (standardize and len(targets)):
            return Continuous(low, high, self.power, 0.0, 1.0)
        constant = is_constant(targets.min(), targets.max())
        spread = (high - low) / 4 if constant else float(targets.std())
        return Continuous(low, high, self.power, float(targets.mean()), spread)

    def judged(self, outcome: Any) -> Outcome:
        """Return what a bound is about: an `outcome`'s error, or this loss if it has a range."""
        return outcome if self.within is None else Incurred(*self.within, self, outcome.unbounded())

    def statement(self, terms: Terms) -> Statement:
        """Return the statement that a certificate makes."""
        m, delta, forecast = terms.m, terms.delta, terms.forecast
        if self.within:
            return Betting.tuned(m, delta, None)  # a forecast is of the error, and not of this
        if self.regression:
            return Betting.tuned(m, delta, forecast)
        if forecast is None or terms.held_out:
            return Rate(m, delta, None, terms.held_out)
        return Rate(m, delta, catoni_constant(forecast.risk(), forecast.bound(m, delta)))
