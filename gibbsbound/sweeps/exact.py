"""The result of a sweep over a finite class, by enumeration."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array, normalized
from gibbsbound.bounds.reweighting import DensityOfStates
from gibbsbound.display import Summary
from gibbsbound.sweeps import summaries
from gibbsbound.sweeps.curve import Curve

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExactPath(Curve):
    """The exact trade-off curve of a finite class. Every standard error is 0.

    Its `at`, `table` and `posterior` take any β, infinity included.

    Attributes
    ----------
    log_priors, risks : ndarray
        The log weight and the empirical risk of each hypothesis, shortest description first.
    names : tuple of str
        Their descriptions, or nothing for a class too large to list.

    Examples
    --------
    >>> import math, gibbsbound as gb
    >>> path = gb.sweep(X, y, gb.Rules(terms=1), seed=0)
    >>> path.at(math.inf).empirical_risk == float(path.risks.min())
    True
    """

    log_priors: Array
    risks: Array
    names: tuple[str, ...]
    coldest: float
    test_errors: Array | None = None

    @property
    def converged(self) -> bool:
        """True: nothing was sampled."""
        return True

    @cached_property
    def density(self) -> DensityOfStates:
        return DensityOfStates.exact(self.risks, self.log_priors, self.coldest)

    def posterior(self, beta: float | None = None) -> "pd.Series":
        """Return each hypothesis's probability at `beta`, by default the best."""
        import pandas as pd

        probabilities = self._probabilities(self.best.beta if beta is None else beta)
        return pd.Series(probabilities, index=list(self.names) or None, name="probability")

    def _probabilities(self, beta: float) -> Array:
        excess = self.risks - self.risks.min()
        if beta == np.inf:
            return normalized(np.where(excess > 0, -np.inf, self.log_priors))
        return normalized(self.log_priors - arguments.beta("beta", beta) * excess)

    def _test_errors(self, beta: float) -> tuple[float | None, float | None]:
        if self.test_errors is None:
            return None, None
        return float(self._probabilities(beta) @ self.test_errors), None

    def _summary(self) -> Summary:
        return Summary(
            f"Exact sweep of {len(self.risks):,} hypotheses up to beta = {self.beta_max:.4g}",
            f"On {self._rows()}, with the {self.estimated} bound at delta = {self.delta:g}.",
            [row[:2] for row in summaries.best_table(self)],
            [
                *summaries.edge_note(self),
                "Every hypothesis was counted, so there is no sampling error.",
            ],
        )
