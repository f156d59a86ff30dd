"""The Gaussian kernel's class, by Nyström's method (Williams and Seeger, 2001)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gibbsbound import arguments, limits
from gibbsbound.arrays import Array, Frozen
from gibbsbound.features import FeatureMap
from gibbsbound.models.base import HypothesisClass
from gibbsbound.tables import split
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.rows import PriorRows
from gibbsbound.tables.table import Table

SMALLEST_EIGENVALUE = 1e-5  # of the largest; below this a direction is mostly rounding error
SCORE_VARIANCE = 9.0  # under N(0, I), so that log odds of a few units are not unusual


MOST_LANDMARKS = 2000  # by default; time and memory grow in proportion
LANDMARK_SHARE = 0.04  # of the rows: more cost the bound about what they gain it


@dataclass(frozen=True, repr=False)
class RBF(HypothesisClass):
    """Smooth curved boundaries, from the Gaussian kernel exp(−‖x − x'‖² / 2·width²).

    Some prior rows serve as landmarks, and a saved result holds them.

    Parameters
    ----------
    features : int, optional
        The most landmarks. The default is all the prior rows, up to 2000.
    width : float, optional
        In standardised units. The default is half the median distance between the landmarks.
    intercept : bool
        Whether there is a constant term.
    standardize : bool
        Whether to centre, scale, impute and encode the columns from the prior rows.
    prior : Gaussian, Sparse, Horseshoe, Independent, Learned or a Prior of your own
        The prior on the coefficients. The default is close to the kernel's Gaussian process.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> ring = (X**2).sum(axis=1) > 1.4
    >>> gb.certify(X, ring, gb.RBF(), seed=0).bound < 0.25
    True
    """

    features: int | None = None
    width: float | None = None

    fitted = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.features is not None:
            arguments.number(
                "features", arguments.count("features", self.features), high=limits.FEATURES
            )
        if self.width is not None:
            arguments.number("width", arguments.positive("width", self.width), 1e-100, 1e100)

    def fit(self, rows: PriorRows) -> "Nystrom":
        """Take the landmarks and the width from the prior rows."""
        return fit(rows, self.features or MOST_LANDMARKS, self.width, bool(self.intercept))

    def rows_needed(self, rows: int) -> int:
        """Return enough rows for the landmarks, up to half of the table."""
        wanted = self.features or min(MOST_LANDMARKS, round(LANDMARK_SHARE * rows))
        return max(split.rows_for_scaling(rows), min(wanted, rows // 2))

    def _arguments(self) -> list[str]:
        return [
            f"{key}={getattr(self, key)}" for key in ("features", "width") if getattr(self, key)
        ]


@dataclass(frozen=True, eq=False)
class Nystrom(FeatureMap, Frozen):
    """Similarities exp(−‖x − landmark‖² / 2·width²), whitened and centred."""

    landmarks: Array
    width: float
    projection: Array
    center: Array
    intercept: bool

    @property
    def size(self) -> int:
        return len(self.center) + self.intercept

    def apply(self, encoding: Encoding, table: Table, rows: Array) -> Array:
        distances = _squared_distances(encoding.inputs(table, rows), self.landmarks)
        similarities = np.exp(distances / (-2 * self.width**2))
        return self.with_intercept(similarities @ self.projection - self.center)

    def names(self, input_names: Sequence[str]) -> list[str]:
        return ["intercept"] * self.intercept + [f"rbf{n + 1}" for n in range(len(self.center))]


def fit(rows: PriorRows, landmarks: int, width: float | None, intercept: bool) -> Nystrom:
    """Take landmarks from the prior rows, and by default the width from their distances."""
    chosen = np.sort(rows.rng().permutation(len(rows))[:landmarks])
    points = rows.encoding.inputs(rows.table, chosen)
    distances = _squared_distances(points, points)
    if width is None:
        apart = distances[distances > 1e-9 * distances.max()]
        width = float(np.sqrt(np.median(apart))) / 2 if len(apart) else 1.0
    kernel = np.exp(distances / (-2 * width**2))
    values, vectors = np.linalg.eigh(kernel)
    kept = np.flatnonzero(values > SMALLEST_EIGENVALUE * values[-1])[::-1]
    projection = vectors[:, kept] / np.sqrt(values[kept])
    features = kernel @ projection
    center = features.mean(axis=0) * intercept
    gain = np.sqrt(SCORE_VARIANCE / max(((features - center) ** 2).sum(axis=1).mean(), 0.01))
    return Nystrom(points, width, gain * projection, gain * center, intercept)


def _squared_distances(points: Array, landmarks: Array) -> Array:
    # Measuring from one landmark keeps columns that are far from 0 from cancelling.
    points, landmarks = (np.clip(p - landmarks[0], -1e100, 1e100) for p in (points, landmarks))
    squares = (points**2).sum(axis=1)[:, None] + (landmarks**2).sum(axis=1)
    return np.maximum(squares - 2 * points @ landmarks.T, 0.0)
