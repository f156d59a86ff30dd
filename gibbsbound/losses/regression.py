"""Losses for numbers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array
from gibbsbound.losses import likelihoods
from gibbsbound.losses.base import Loss
from gibbsbound.tables.outcomes import Continuous, Counts, Pinball, as_counts, pinball
from gibbsbound.tables.rows import PriorRows

COLDEST_SQUARED = 1e10  # for a row: noise of 10^-5 of the targets' spread, which float32 resolves


@dataclass(frozen=True, repr=False)
class _Residual(Loss):
    range: tuple[float, float] | None = None

    regression = continuous = convex = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "range", arguments.interval("range", self.range))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({f'range={self.range}' if self.range else ''})"

    def values(self, scores: Array, targets: Array) -> Array:
        return np.abs(scores - targets[:, None]) ** self.power

    def compiled(self, classes: int) -> Any:
        from gibbsbound.losses import compiled

        return compiled.built_in("squared" if self.power == 2 else "absolute")


class Squared(_Residual):
    """(y − prediction)², in y's own units. At β = m/(2σ²), Q is Bayes's posterior for noise σ.

    Parameters
    ----------
    range : (low, high), optional
        A certificate bounds the mean squared error after both prediction and y are clipped to
        this. The default is the range of the prior rows. A wide one loosens the bound.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> certificate = gb.certify(X, amounts, loss=gb.Squared(range=(-4, 4)), seed=0)
    >>> certificate.mean.error(X, amounts) < certificate.mean.bound
    True
    """

    power, smooth = 2, True

    def beta_range(self, m: int) -> tuple[float, float]:
        return m / 4, COLDEST_SQUARED * m

    def curvature(self, scores: Array, targets: Array) -> Array:
        """Return the second derivative of each row's loss."""
        return np.full((len(targets), 1), 2.0)

    def likelihood(self, classes: int) -> likelihoods.Likelihood:
        """Return the model with Gaussian noise."""
        return likelihoods.GaussianNoise()


class Absolute(_Residual):
    """The absolute error, in y's units. At β = m/b, Q is Bayes's posterior for Laplace noise b.

    Parameters
    ----------
    range : (low, high), optional
        A certificate bounds the mean absolute error after both prediction and y are clipped to
        this. The default is the range of the prior rows. A wide one loosens the bound.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> certificate = gb.certify(X, amounts, loss=gb.Absolute(), seed=0)
    >>> certificate.mean.bound < certificate.baseline
    True
    """

    def likelihood(self, classes: int) -> likelihoods.Likelihood:
        """Return the model with Laplace noise."""
        return likelihoods.LaplaceNoise()


@dataclass(frozen=True, repr=False)
class Quantile(Loss):
    """The pinball loss, whose best predictor is a quantile of y.

    A y above the prediction costs `level` times the gap, and one below it 1 − `level` times. At
    β = m/b, Q is Bayes's posterior for asymmetric Laplace noise of scale b. Real noise is rarely
    that, so take intervals from `calibrate`.

    Parameters
    ----------
    level : float
        Strictly between 0 and 1: 0.5 is the median.
    range : (low, high), optional
        A certificate bounds the mean pinball loss after both prediction and y are clipped to
        this. The default is the range of the prior rows. A wide one loosens the bound.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> certificate = gb.certify(X, amounts, loss=gb.Quantile(0.9), seed=0)
    >>> bool(0.8 < (amounts < certificate.mean.predict(X)).mean() < 0.97)
    True
    """

    level: float
    range: tuple[float, float] | None = field(default=None, kw_only=True)

    regression = continuous = convex = True

    def __post_init__(self) -> None:
        level = arguments.fraction("The quantile's level", self.level, usual=0.9)
        object.__setattr__(self, "level", level)
        object.__setattr__(self, "range", arguments.interval("range", self.range))

    def __repr__(self) -> str:
        return f"Quantile({self.level!r}{f', range={self.range}' if self.range else ''})"

    def values(self, scores: Array, targets: Array) -> Array:
        return pinball(targets[:, None] - scores, self.level)

    def compiled(self, classes: int) -> Any:
        from gibbsbound.losses import compiled

        return compiled.built_in("pinball")

    def row_data(self, targets: Array) -> Array:
        return np.append(self.level, targets)

    def likelihood(self, classes: int) -> likelihoods.Likelihood:
        """Return the model with asymmetric Laplace noise."""
        return likelihoods.SkewedLaplaceNoise(self.level)

    def outcome(self, rows: PriorRows, standardize: bool) -> Pinball:
        plain = super().outcome(rows, standardize)
        assert isinstance(plain, Continuous)
        return Pinball(plain.low, plain.high, self.power, plain.center, plain.spread, self.level)


class Poisson(_Residual):
    """Minus the log probability of a count whose mean is exp(score). Q_m is Bayes's posterior.

    It predicts that mean. Standardising adds the logarithm of the prior rows' mean to the score.

    Parameters
    ----------
    range : (low, high), optional
        A certificate bounds the mean absolute error after both prediction and y are clipped to
        this. The default is the range of the prior rows. A wide one loosens the bound.

    Examples
    --------
    >>> import numpy as np, gibbsbound as gb
    >>> counts = np.random.default_rng(0).poisson(np.exp(2 + 0.6 * X[:, 0]))
    >>> certificate = gb.certify(X, counts, loss=gb.Poisson(), seed=0)
    >>> certificate.mean.error(X, counts) < certificate.mean.bound
    True
    """

    smooth = True

    def values(self, scores: Array, targets: Array) -> Array:
        from gibbsbound.losses.compiled import STEEPEST

        capped, (counts, constants) = np.minimum(scores, STEEPEST), self._pairs(targets)[..., None]
        return np.exp(capped) * (1 + (scores - capped)) - counts * scores + constants

    def unit(self, targets: Array) -> float:
        scores = np.log(targets.mean() + 0.5) + np.array([[-1.0, 0.0, 1.0]])
        return float(self.values(scores.repeat(len(targets), 0), targets).std())

    def curvature(self, scores: Array, targets: Array) -> Array:
        """Return the second derivative, (row, 1), averaged over the predictors."""
        from gibbsbound.losses.compiled import STEEPEST

        return np.exp(np.minimum(scores, STEEPEST)).mean(axis=1, keepdims=True) + 1e-100

    def compiled(self, classes: int) -> Any:
        from gibbsbound.losses import compiled

        return compiled.built_in("poisson")

    def row_data(self, targets: Array) -> Array:
        return self._pairs(targets).T.ravel()

    def check(self, targets: Array) -> None:
        as_counts(targets)

    def likelihood(self, classes: int) -> likelihoods.Likelihood:
        """Return Poisson regression's model."""
        return likelihoods.PoissonCounts()

    def outcome(self, rows: PriorRows, standardize: bool) -> Counts:
        plain, center = super().outcome(rows, False), 0.0
        assert isinstance(plain, Continuous)
        if standardize and len(rows):
            center = float(np.log((rows.targets.sum() + 0.5) / len(rows)))
        return Counts(plain.low, plain.high, self.power, center, 1.0)

    def _pairs(self, targets: Array) -> Array:
        from scipy.special import gammaln

        return np.array([targets, gammaln(targets + 1)])
