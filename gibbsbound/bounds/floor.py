"""A sensitivity floor: one class's error, proven by moving the threshold of two classes."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds import looks
from gibbsbound.bounds.by_class import ByClass
from gibbsbound.bounds.rates import Price
from gibbsbound.bounds.statements import ROUNDING, Rate

# Of δ. The floor's share sets the threshold, which matters more than the other class's own slack.
FLOOR_SHARE, FALLBACK_SHARE = 0.8, 0.05


@dataclass(frozen=True)
class Floor(ByClass):
    """The class with a target is missed at most that often, and the other has an ordinary bound.

    A drawn predictor whose KL leaves too few rows keeps its threshold, and its class falls back on
    `fallback_delta`, as it does in the early looks at a growing sample. The statistics are those
    at the threshold that is deployed.
    """

    fallback_delta: float

    @classmethod
    def replacing(cls, plain: ByClass) -> "Floor":
        """Return the floor that stands for a statement with one target."""
        aimed, held_out = np.array(plain.targets) < 1, plain.parts[0].held_out
        spare = 0.0 if held_out and not plain.anytime else FALLBACK_SHARE
        shares = np.where(aimed, FLOOR_SHARE - spare, 1 - FLOOR_SHARE) * (1 - ROUNDING)
        if plain.anytime:
            # The threshold moves from look to look, so the other class pays for each.
            shares[~aimed] *= looks.share_of(plain.m)
        parts = tuple(
            Rate(part.m, plain.delta * share, None, held_out, plain.anytime and is_aimed)
            for part, share, is_aimed in zip(
                plain.parts, shares.tolist(), aimed.tolist(), strict=True
            )
        )
        return cls(
            plain.m, plain.delta, plain.costs, parts, 0.0, None, plain.targets, spare * plain.delta
        )

    @property
    def place(self) -> int:
        """That of the class which has the target."""
        return int(np.argmin(self.targets))

    def price(self, kl: float) -> Price:
        """Return what the floor costs a predictor with this KL."""
        part = self.parts[self.place]
        return Price(part.delta, kl, part.held_out, part.anytime)

    def misses_allowed(self, kl: float) -> int:
        """Return how many of the class's rows may be missed, or −1 if they are too few."""
        return self.price(kl).misses_allowed(self.parts[self.place].m, self.targets[self.place])

    def threshold(self, scores: Array, kl: float, rounding: float = 0.0) -> float:
        """Return the score above which the second class is predicted, given the aimed class's."""
        sign, target = 2 * self.place - 1, self.targets[self.place]
        # A row with no score is missed at any threshold, so it uses up an allowed miss first.
        values = -sign * scores
        values[np.isnan(values)] = max(values[~np.isnan(values)], default=0.0)
        edge = self.price(kl).threshold(values, np.ones(len(scores)), target, rounding)
        return -sign * edge if edge < math.inf else 0.0

    def class_bounds(self, statistics: Array, kl: float) -> tuple[float, ...]:
        aimed, other = self.parts[self.place], self.parts[1 - self.place]
        missed, allowed = statistics[1 + self.place], self.misses_allowed(kl)
        bounds = [1.0, 1.0]
        if allowed >= 0 and missed * aimed.m < allowed + 0.5:
            bounds[self.place] = self.targets[self.place]
        elif allowed < 0 and aimed.m:
            # If the counts alone rule out a threshold for good, the floor's share of δ is free.
            is_free = self.misses_allowed(0.0) < 0 and not self.anytime
            fallback = aimed if is_free else replace(aimed, delta=self.fallback_delta)
            bounds[self.place] = fallback.bound(np.array([missed]), kl)
        # A draw's KL reads every row, so it pays to choose among all the thresholds it could have.
        choice = math.log(self.misses_allowed(0.0) + 2)
        if other.m:
            bounds[1 - self.place] = other.bound(statistics[2 - self.place :], kl + choice)
        return tuple(bounds)

    def score(self, statistics: Array, kl: float) -> float:
        return self.bound(statistics, kl)
