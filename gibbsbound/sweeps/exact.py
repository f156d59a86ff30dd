"""A sweep over a finite class, by enumeration, and its result."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array, normalized
from gibbsbound.bounds.reweighting import DensityOfStates
from gibbsbound.bounds.statements import Rate
from gibbsbound.display import Summary
from gibbsbound.losses.classification import ZeroOne
from gibbsbound.models.countable import CountableClass, Hypothesis
from gibbsbound.selection.enumeration import entries
from gibbsbound.selection.selection import Rule
from gibbsbound.studies.options import Options
from gibbsbound.sweeps import summaries
from gibbsbound.sweeps.curve import Curve, bound_name

if TYPE_CHECKING:
    import pandas as pd

MOST_ENUMERATED = 20_000_000
MOST_NAMED = 20_000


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


def exact_sweep(
    X: Any,
    y: Any,
    model: CountableClass,
    options: Options,
    given_bound: Any,
    test: Any,
    **settings: Any,
) -> ExactPath:
    """Count every hypothesis of a finite class."""
    if not model.finite:
        raise ValueError("sweep needs a finite class: give a list, or search with mdl or srm.")
    arguments.rows("test", test, 2)
    listed, shared = entries(X, y, model, options, **settings)
    lengths, errors = [], []
    makers: list[Callable[[], Hypothesis]] = []
    for bits, mistakes, make in listed:
        lengths.append(bits)
        errors.append(mistakes)
        if len(makers) <= MOST_NAMED:
            makers.append(make)
        if len(errors) > MOST_ENUMERATED:
            raise ValueError(
                f"The class has more than {MOST_ENUMERATED:,} hypotheses, too many to count. "
                "Allow fewer terms or less depth, or search it with srm."
            )
    classes, beta_max = shared["outcome"].classes, settings["beta_max"]
    named = [Rule(make(), classes, 1.0) for make in makers] if len(makers) <= MOST_NAMED else []
    if test is not None and not named:
        raise ValueError(
            f"test= takes at most {MOST_NAMED:,} hypotheses. Allow fewer terms or less depth."
        )
    return ExactPath(
        **shared,
        delta=settings["delta"],
        log_priors=-math.log(2) * np.array(lengths, float),
        risks=np.array(errors) / shared["m"],
        names=tuple(rule.hypothesis.describe(classes) for rule in named),
        test_errors=None if test is None else np.array([rule.error(*test) for rule in named]),
        statement=Rate(shared["m"], settings["delta"]),
        own_bound=given_bound if callable(given_bound) else None,
        estimated=bound_name(given_bound),
        c=settings["c"],
        coldest=ZeroOne().beta_range(shared["m"])[1] if beta_max is None else beta_max,
    )
