"""One statement of a certificate, set beside what some labelled rows show."""

from dataclasses import dataclass, replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds import rates
from gibbsbound.results.display import downward, upward


@dataclass(frozen=True)
class Finding:
    """What is `claimed` of a quantity, what was `observed` on some units, and a p-value."""

    name: str
    claimed: float
    observed: float | None  # None if there was no unit to measure it on
    units: int
    p_value: float = 1.0
    at_least: bool = False  # or else the claim is an upper bound

    @classmethod
    def of(cls, name: str, losses: Array, limit: float, coins: bool) -> "Finding":
        """Return the finding that some units' losses have a mean of at most `limit`."""
        if not len(losses):
            return cls(name, limit, None, 0)
        p_value = rates.p_value(losses, limit, coins)
        return cls(name, limit, float(np.mean(losses)), len(losses), p_value)

    def flipped(self, claimed: float) -> "Finding":
        """Return the same of one minus the loss, which is at least `claimed`."""
        observed = None if self.observed is None else 1 - self.observed
        return replace(self, claimed=claimed, observed=observed, at_least=True)

    def cells(self) -> tuple[str, str, str, str]:
        """Return the name, the claim, the observation and the number of units, as text."""
        claim = (
            f"at least {downward(self.claimed)}"
            if self.at_least
            else f"at most {upward(self.claimed)}"
        )
        observed = "" if self.observed is None else f"{self.observed:.4g}"
        return self.name, claim, observed, f"{self.units:,}"
