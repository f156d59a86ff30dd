"""Bootstrap resamples of the rows, or of whole groups, as weights on the rows."""

from dataclasses import dataclass, replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Resamples:
    """How often each resample has each unit, and what that makes of each row's share."""

    counts: Array  # (resample, unit)
    units: Array  # of each row
    weights: Array  # of each row in the sample's own mean loss
    strata: Array  # of each row: its class, if the mean is over the classes' own means
    scales: Array  # (resample, stratum), which keep the share of each

    @classmethod
    def of(
        cls, rows: Rows, costs: tuple[float, ...] | None, number: int, rng: np.random.Generator
    ) -> "Resamples":
        """Draw some resamples. The sample itself comes before them."""
        size, weights = rows.units, rows.loss_weights(costs)
        counts = np.ones((number + 1, size), np.uint8)
        for each in counts[1:]:
            each[:] = np.bincount(rng.integers(size, size=size), minlength=size)
        units = np.arange(size) if rows.groups is None else np.unique_inverse(rows.groups)[1]
        weights = np.ones(size) if weights is None else weights
        strata = rows.places * (costs is not None)
        totals = np.array([np.bincount(strata, weights * each[units]) for each in counts])
        scales = np.divide(totals[0], totals, out=np.zeros_like(totals), where=totals > 0)
        return cls(counts, units, weights, strata, scales / np.sum(scales * totals, 1)[:, None])

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, places: Array | slice) -> "Resamples":
        """Return some of them."""
        return replace(self, counts=self.counts[places], scales=self.scales[places])

    def shares(self, rows: slice = slice(None)) -> Array:
        """Return some rows' shares of the mean loss, (resample, row)."""
        scaled = self.scales[:, self.strata[rows]] * self.weights[rows]
        return self.counts[:, self.units[rows]] * scaled
