"""What every hypothesis class provides."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from gibbsbound import arguments
from gibbsbound.arrays import digest
from gibbsbound.features import FeatureMap
from gibbsbound.priors import base as priors
from gibbsbound.priors.fixed import Gaussian
from gibbsbound.tables import split
from gibbsbound.tables.rows import PriorRows


@dataclass(frozen=True, kw_only=True, repr=False)
class HypothesisClass(ABC):
    """Predictors on the features which `fit` returns, scored as that feature map says."""

    intercept: bool = True
    standardize: bool = True
    prior: priors.Prior = field(default_factory=Gaussian)

    raw: ClassVar[bool] = False  # whether it reads the columns as they are, and not encoded
    fitted: ClassVar[bool] = False  # whether its features cannot be had without prior rows

    def __post_init__(self) -> None:
        if not priors.is_prior(self.prior):
            raise ValueError(
                "prior must be Gaussian(), Sparse(), Horseshoe(), Learned(), a SciPy distribution "
                f"in Independent(), or an object with a fit method, not {self.prior!r}."
            )
        for name in ("intercept", "standardize"):
            arguments.flag(name, getattr(self, name))

    def __repr__(self) -> str:
        options = [
            f"{key}={bool(value)}"
            for key in ("intercept", "standardize")
            if (value := getattr(self, key)) != self.__dataclass_fields__[key].default
        ]
        usual = self.prior == self.__dataclass_fields__["prior"].default_factory()  # type: ignore[operator]
        prior = [] if usual else [f"prior={spelt(self.prior, 600)}"]
        return f"{type(self).__name__}({', '.join([*self._arguments(), *options, *prior])})"

    @abstractmethod
    def fit(self, rows: PriorRows) -> FeatureMap:
        """Return the feature map, given the prior rows alone."""

    def rows_needed(self, rows: int) -> int:
        """Return how many of the rows the features are fitted on by default."""
        return split.rows_for_scaling(rows) if self.standardize else 0

    def reads_labels(self, rows: PriorRows, features: FeatureMap) -> bool:
        """Whether the features that were fitted to some rows owe anything to their labels."""
        return False

    def estimators_given(self) -> list[Any]:
        """Return the user's own objects that it fits copies of."""
        return []

    def _arguments(self) -> list[str]:
        return []


def spelt(part: object, most: int = 100) -> str:
    """Return a repr that is short, and the same in every process."""
    if type(part).__repr__ is object.__repr__:
        settings = ", ".join(
            f"{key}={value!r}" for key, value in getattr(part, "__dict__", {}).items()
        )
        text = f"{type(part).__name__}({settings})"
    else:
        text = repr(part)
    text = " ".join(re.sub(r" at 0x\w+", "", text).split())
    return text if len(text) <= most else f"{type(part).__name__}(<{digest(text)[:8]}>)"
