"""Features of the Gaussian kernel, by Nyström's method (Williams and Seeger, 2001)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, freeze
from gibbsbound.features import FeatureMap
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.rows import PriorRows
from gibbsbound.tables.table import Table

SMALLEST_EIGENVALUE = 1e-5  # of the largest; below this a direction is mostly rounding error
SCORE_VARIANCE = 9.0  # under N(0, I), so that log odds of a few units are not unusual


@dataclass(frozen=True, eq=False)
class Nystrom(FeatureMap):
    """Similarities exp(−‖x − landmark‖² / 2·width²), whitened and centred."""

    landmarks: Array
    width: float
    projection: Array
    center: Array
    intercept: bool

    def __post_init__(self) -> None:
        freeze(self)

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
