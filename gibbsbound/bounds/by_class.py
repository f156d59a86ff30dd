"""Bounds on each class's error and on a weighted mean of them, which hold together."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.pac_bayes import xi
from gibbsbound.bounds.statements import ROUNDING, Forecast, Rate, Statement, catoni_constant

JOINT_SHARE = 0.8  # of δ, for the weighted mean; each class's own bound shares the rest
AIMED_SHARE = 0.6  # of δ, for the classes that have a target
MISS_PENALTY = 5.0  # what the pilot charges for passing a target, as a share of that target
SAFETY = 0.97  # of a target, at which the pilot aims because the run will differ from it


@dataclass(frozen=True)
class ByClass(Statement):
    """The mean of the classes' errors under `costs`, and each class's own error.

    `parts` bound the classes one by one. With a `joint_delta`, one more inequality confines them
    all at once: in Maurer's form, or in Catoni's if it has `constants`.
    """

    m: int
    delta: float
    costs: tuple[float, ...]
    parts: tuple[Rate, ...]
    joint_delta: float
    constants: tuple[float, ...] | None
    targets: tuple[float, ...]  # for each class; 1 where there is none

    by_class: ClassVar[bool] = True

    @classmethod
    def tuned(
        cls,
        m: int,
        delta: float,
        counts: tuple[int, ...],
        costs: Array,
        targets: Array,
        forecast: Forecast | None,
        *,
        grouped: bool,
        held_out: bool,
    ) -> "ByClass":
        """Divide δ and set the constants, from the class counts and the prior rows alone."""
        aimed = targets < 1
        # The joint inequality needs the classes' rows to be independent, which in groups they
        # are not. A held-out classifier does better with each class's binomial tail.
        joint = 0.0 if grouped or held_out else 0.2 if aimed.any() else JOINT_SHARE
        shares = np.full(len(counts), 1 - joint - AIMED_SHARE * aimed.any()) / len(counts)
        if aimed.any():
            shares += AIMED_SHARE * aimed / aimed.sum()
        elif held_out and forecast is not None:
            # A class whose bound has more slack gains more from a share of δ.
            slack = [forecast.bound(n, delta, k) - forecast.risk(k) for k, n in enumerate(counts)]
            shares = (shares + 3 * costs * slack / (costs @ slack)) / 4
        deltas = (delta * shares * (1 - ROUNDING)).tolist()
        parts = tuple(
            Rate(n, share, None, held_out) for n, share in zip(counts, deltas, strict=True)
        )
        statement = cls(
            m, delta, tuple(costs.tolist()), parts, joint * delta, None, tuple(targets.tolist())
        )
        return statement if forecast is None or held_out else statement._with_constants(forecast)

    @property
    def name(self) -> str:
        return min(self.parts, key=lambda part: not part.anytime).name

    @property
    def anytime(self) -> bool:
        return any(part.anytime for part in self.parts)

    def at_every_size(self) -> Self:
        parts = tuple(part.at_every_size() for part in self.parts)
        return replace(self, parts=parts, joint_delta=0.0, constants=None)

    def bound(self, statistics: Array, kl: float) -> float:
        """Return the bound on the weighted mean of the classes' errors."""
        separate = float(np.dot(self.costs, self.class_bounds(statistics, kl))) + ROUNDING
        if not self.joint_delta:
            return min(1.0, separate)
        risks, counts = statistics[1 : 1 + len(self.parts)], np.array([p.m for p in self.parts])
        budget = kl - math.log(self.joint_delta)
        if self.constants is None:
            budget += sum(math.log(xi(part.m)) for part in self.parts if part.m)
        constants = None if self.constants is None else np.array(self.constants)
        return min(
            1.0, separate, joint_bound(risks, counts, np.array(self.costs), budget, constants)[0]
        )

    def class_bounds(self, statistics: Array, kl: float) -> tuple[float, ...]:
        """Return the bound on each class's error."""
        pairs = enumerate(self.parts, 1)
        return tuple(part.bound(statistics[k : k + 1], kl) if part.m else 1.0 for k, part in pairs)

    def score(self, statistics: Array, kl: float) -> float:
        """Return the bound or, if there are targets, the other classes' bounds and a penalty."""
        targets = np.array(self.targets)
        if not (aimed := targets < 1).any():
            return self.bound(statistics, kl)
        bounds = np.array(self.class_bounds(statistics, kl))
        excess = np.maximum(bounds / (SAFETY * targets) - 1, 0) @ aimed
        others = np.where(aimed, 0.01, 1.0) * self.costs
        return float(others @ bounds / others.sum() + MISS_PENALTY * excess)

    def sums(self, losses: Array, weights: Array, places: Array) -> Array:
        """Return some rows' part in each class's error."""
        return class_sums(losses, weights, places, len(self.parts))

    def means(self, sums: Array, weights: Array, places: Array) -> Array:
        """Return the weighted mean of the classes' errors, and then each class's."""
        totals = np.bincount(places, weights, len(self.parts))
        errors = np.minimum(sums / np.where(totals > 0, totals, 1), 1.0)
        return np.column_stack([np.minimum(errors @ self.costs, 1.0), errors])

    def _with_constants(self, forecast: Forecast) -> "ByClass":
        """Set Catoni's constants so that they lose nothing if the forecast comes true."""
        risks = np.array([forecast.risk(place) for place in range(len(self.parts))])
        parts = tuple(
            replace(part, c=catoni_constant(risks[k], forecast.bound(part.m, part.delta, k)))
            for k, part in enumerate(self.parts)
        )
        if not self.joint_delta:
            return replace(self, parts=parts)
        counts, budget = np.array([p.m for p in parts]), forecast.kl - math.log(self.joint_delta)
        worst = joint_bound(risks, counts, np.array(self.costs), budget)[1]
        constants = map(catoni_constant, risks, np.clip(worst, 1.001 * risks, 0.99))
        return replace(self, parts=parts, constants=tuple(constants))


def class_sums(losses: Array, weights: Array, places: Array, classes: int) -> Array:
    """Return the weighted sum of the losses in each class, (predictor, class)."""
    return losses.T @ ((places[:, None] == np.arange(classes)) * weights[:, None])


def joint_bound(
    risks: Array, counts: Array, costs: Array, budget: float, constants: Array | None = None
) -> tuple[float, Array]:
    """Bound costs·R over Σ m_c·d(L_c, R_c) ≤ budget, and return the worst R too.

    d is kl, or Catoni's function with the `constants`. What is returned is the dual, which is
    an upper bound at every multiplier, so a rough search can only loosen it.
    """
    worst, divergence = _maurer(risks) if constants is None else _catoni(risks, constants)
    present, costs = counts > 0, np.maximum(costs, 1e-300)
    low, high, best = -40.0, 20.0, (math.inf, risks)
    for _ in range(36):
        multiplier = math.exp((low + high) / 2)
        errors = np.where(present, worst(multiplier * np.maximum(counts, 1) / costs), 1.0)
        spent = float(counts[present] @ divergence(errors)[present])
        dual = float(costs @ errors) + multiplier * (budget - spent)
        dual += ROUNDING * (1 + multiplier * float(counts.sum()) / 100)
        best = min(best, (dual, errors), key=lambda pair: pair[0])
        low, high = ((low + high) / 2, high) if spent > budget else (low, (low + high) / 2)
    return best


# The r in [0, 1] that maximises r − price·d(L, r), and d itself.
Family = tuple[Callable[[Array], Array], Callable[[Array], Array]]


def _maurer(risks: Array) -> Family:
    from scipy.special import rel_entr

    def worst(price: Array) -> Array:
        # The positive root of r(1 − r) = price·(r − L), in forms that do not cancel.
        price = np.minimum(price, 1e100)
        root = np.sqrt((1 - price) ** 2 + 4 * price * risks)
        small = 2 * price * risks / np.maximum(root + price - 1, 1e-300)
        return np.clip(np.where(price <= 1, (1 - price + root) / 2, small), risks, 1 - 1e-16)

    return worst, lambda errors: rel_entr(risks, errors) + rel_entr(1 - risks, 1 - errors)


def _catoni(risks: Array, constants: Array) -> Family:
    etas = -np.expm1(-constants)
    return (
        lambda price: np.clip(1 / etas - price, 0.0, 1.0),
        lambda errors: -np.log1p(-etas * errors) - constants * risks,
    )
