"""Losses for numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array
from gibbsbound.losses import likelihoods
from gibbsbound.losses.base import Loss


@dataclass(frozen=True, repr=False)
class _Residual(Loss):
    range: tuple[float, float] | None = None

    regression = continuous = True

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

    def curvature(self, scores: Array, targets: Array) -> Array:
        """Return the second derivative of each row's loss."""
        return np.full((len(targets), 1), 2.0)

    def likelihood(self, classes: int) -> likelihoods.Likelihood:
        """Return the model with Gaussian noise."""
        return likelihoods.GaussianNoise()


class Absolute(_Residual):
    """|y − prediction|, in y's own units. At β = m/b, Q is Bayes's posterior for Laplace noise b.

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
