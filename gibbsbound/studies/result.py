"""What every result has."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array, Frozen
from gibbsbound.display import Summarised, Summary
from gibbsbound.features import Design, FeatureMap
from gibbsbound.losses.base import Loss
from gibbsbound.storage import netcdf
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.labels import Classes
from gibbsbound.tables.outcomes import Categorical, Continuous, Incurred, Outcome
from gibbsbound.tables.rows import Rows

if TYPE_CHECKING:
    import pandas as pd


class Settings(Mapping[str, Any]):
    """A read-only dictionary which, unlike a mapping proxy, can be pickled and copied."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = dict(values)

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Summarised, Frozen):
    """The outcome of a study.

    Attributes
    ----------
    m : int
        The number of rows that empirical risks and bounds are measured on.
    prior_indices : ndarray
        The positions of the other rows, on which the encoding and the prior were fitted.
    loss : Loss
        The loss.
    grouped : bool
        Whether the rows came in groups, which `m` then counts.
    seed : int
        Repeats the study exactly.
    settings : mapping
        The other arguments that the result depends on.
    encoding : Encoding
        How columns become numbers.
    caveats : tuple of str
        Each warning about the rows or the model that bears on a guarantee.
    calls : int or None
        For a `Problem`, the number of points at which the study asked for its loss or gradient.
    """

    m: int
    prior_indices: Array
    outcome: Outcome
    loss: Loss
    grouped: bool
    seed: int
    settings: Mapping[str, Any]
    encoding: Encoding
    caveats: tuple[str, ...] = ()
    calls: int | None = None
    clipped_share: float | None = None  # of a regression's targets, outside its range
    prior_read_labels: bool = True  # or else the prior rows only gave scales and features
    order: Array | None = None  # of all the rows: see `Rows.order`
    fingerprint: str = ""  # of the table, if a bound is proven
    energy_costs: tuple[float, ...] | None = None  # the classes' weights in the run, if aimed

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", Settings(self.settings))
        super().__post_init__()

    @property
    def classes(self) -> Classes:
        """The labels in sorted order, or nothing for a regression."""
        return self.outcome.classes

    @property
    def prior_rows(self) -> int:
        """The number of rows that went to the prior and do not count towards m."""
        return len(self.prior_indices)

    def features_of(self, X: Any) -> "pd.DataFrame":
        """Return the features of some rows, to which the particles or the draws apply.

        For a mixture's path, they are those of its posteriors' draws.
        """
        import pandas as pd

        if self._is_posed:
            raise notices.Meaningless("A Problem has no features: its loss reads the rows itself.")
        design, table = Design(self.encoding, self._feature_map()), self.encoding.match(X)
        matrix = design.matrix(table, np.arange(len(table)))
        return pd.DataFrame(matrix, X.index if hasattr(X, "iloc") else None, design.feature_names)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file that `gibbsbound.load` reads. A failure leaves `path` as it was."""
        netcdf.save(self, path)

    @property
    def _is_posed(self) -> bool:
        """Whether it is of a `Problem`."""
        return isinstance(self.outcome, Incurred) and self.outcome.predicted is None

    @property
    def _is_clipped(self) -> bool:
        """Whether its bounds are on something clipped."""
        return not isinstance(self.outcome, Categorical)

    def _with_caveats(self) -> Summary:
        summary = super()._with_caveats()
        calls = [f"The study asked the loss about {self.calls:,} points."] if self.calls else []
        return replace(summary, notes=[*summary.notes, *calls])

    def _shared(self) -> dict[str, Any]:
        """Return the fields that a result derived from this one inherits."""
        return {name: getattr(self, name) for name in Result.__dataclass_fields__}

    def _energy_weights(self, rows: Rows) -> Array | None:
        """Return each row's weight in the mean loss that was sampled."""
        return rows.loss_weights(self.energy_costs or self.outcome.costs)

    def _feature_map(self) -> FeatureMap:
        if not hasattr(self, "features"):
            raise ValueError(f"A {type(self).__name__} has no one set of features.")
        return self.features

    def _rows(self) -> str:
        if self._is_posed and self.m == 1:
            return "a loss of one number"
        others = f"{self.prior_rows:,} {'rows of other groups' if self.grouped else 'more'}"
        rest = f" ({others} went to the prior)" if self.prior_rows else ""
        return f"{self.m:,} {'groups' if self.grouped else 'rows'}{rest}"

    def _clipping(self) -> list[str]:
        if isinstance(self.outcome, Incurred):
            return [self.outcome.clipping] * (self.outcome.scale < np.inf)
        if not isinstance(self.outcome, Continuous):
            return []
        own_range = not self.prior_rows and self.loss.range is None
        share = "" if self.clipped_share is None else f"{100 * self.clipped_share:.3g}% of "
        return [
            "In a bound, and any error that is called clipped, predictions and targets are both "
            f"clipped to the range from {self.outcome.low!r} to {self.outcome.high!r}: nothing is "
            "stated about how far a target lies beyond it."
            + (share and f" That clips {share}these targets.")
            + " The range is that of these same rows." * own_range
        ]

    def _subject(self) -> str:
        loss = f" under {self.settings['loss']}" if "loss" in self.settings else ""
        return f"{self.settings['model']}{loss}"
