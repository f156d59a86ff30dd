"""The Bayesian's models. Under each, log p(y | h) = constant − (β/m)·loss. β/m is the *row β*."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array


class Likelihood(ABC):
    """A family of noise models, one for each row β, or a single one if `noise_name` is empty."""

    noise_name = ""
    most_noise = math.inf

    @abstractmethod
    def row_beta(self, noise: float | None) -> float:
        """Check a level of noise, and return the β/m at which Q_β is its posterior."""

    @abstractmethod
    def noise(self, row_beta: float) -> float | None:
        """Invert `row_beta`."""

    @abstractmethod
    def constant(self, row_beta: float) -> float:
        """Return the log likelihood of a row that has no loss."""

    def likeliest_row_beta(self, risk: float) -> float:
        """Return the row β under which a mean loss is likeliest."""
        return 1.0

    def forecast(self, scores: Array, row_beta: float) -> Array | None:
        """Return the error that a Bayesian expects on each row: the truth is one more draw."""
        return None

    def draw(self, scores: Array, row_betas: Array, rng: np.random.Generator) -> Array | None:
        """Return a number, or a class's place, for each row and predictor, each with its row β."""
        return None


@dataclass(frozen=True)
class FlippedLabels(Likelihood):
    """Each label is changed with probability ν, to any other class alike."""

    classes: int
    noise_name = "noise rate"

    @property
    def most_noise(self) -> float:  # type: ignore[override]
        """The rate at which a label says nothing."""
        return 1 - 1 / self.classes

    def row_beta(self, noise: float | None) -> float:
        rate = arguments.fraction("The noise rate", noise, self.most_noise)
        return math.log(self.classes - 1) + math.log1p(-rate) - math.log(rate)

    def noise(self, row_beta: float) -> float:
        odds = (self.classes - 1) * math.exp(-row_beta)
        return odds / (1 + odds)

    def constant(self, row_beta: float) -> float:
        return math.log1p(-self.noise(row_beta))

    def likeliest_row_beta(self, risk: float) -> float:
        return self.row_beta(min(max(risk, 1e-12), 1 - 1 / self.classes - 1e-9))

    def forecast(self, scores: Array, row_beta: float) -> Array:
        agreement, rate = (_votes(scores) ** 2).sum(axis=1), self.noise(row_beta)
        return 1 - (1 - rate) * agreement - rate * (1 - agreement) / (self.classes - 1)

    def draw(self, scores: Array, row_betas: Array, rng: np.random.Generator) -> Array:
        chosen = _by_class(scores).argmax(axis=-1)
        flipped = rng.random(chosen.shape) < list(map(self.noise, row_betas))
        return (chosen + flipped * rng.integers(1, self.classes, chosen.shape)) % self.classes


class Exact(Likelihood):
    """The loss is itself minus the log likelihood, so Bayes is at β = m."""

    def row_beta(self, noise: float | None) -> float:
        if noise is not None:
            raise ValueError("This loss has no level of noise: Bayes is at beta = m. Drop noise=.")
        return 1.0

    def noise(self, row_beta: float) -> None:
        return None

    def constant(self, row_beta: float) -> float:
        return 0.0


@dataclass(frozen=True)
class Chances(Exact):
    """Logistic or probit regression, whose `response` gives each class's probability."""

    response: Callable[[Array], Array]

    def forecast(self, scores: Array, row_beta: float) -> Array:
        return 1 - (_votes(scores) * self.response(scores).mean(axis=1)).sum(axis=1)

    def draw(self, scores: Array, row_betas: Array, rng: np.random.Generator) -> Array:
        below = self.response(scores).cumsum(axis=-1)[..., :-1]
        return (below < rng.random((*scores.shape[:2], 1))).sum(axis=-1)


class PoissonCounts(Exact):
    """Poisson regression."""

    def draw(self, scores: Array, row_betas: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(np.exp(np.minimum(scores, 40.0)))  # NumPy's limit is near exp(43)


class GaussianNoise(Likelihood):
    """y is the prediction plus normal noise of standard deviation σ."""

    noise_name = "noise sd"

    def row_beta(self, noise: float | None) -> float:
        return 0.5 / arguments.positive("The noise's standard deviation", noise) ** 2

    def noise(self, row_beta: float) -> float:
        return math.sqrt(0.5 / row_beta) if row_beta else math.inf

    def constant(self, row_beta: float) -> float:
        return 0.5 * math.log(row_beta / math.pi) if row_beta else -math.inf

    def likeliest_row_beta(self, risk: float) -> float:
        return 0.5 / max(risk, 1e-300)

    def forecast(self, scores: Array, row_beta: float) -> Array:
        return 0.5 / row_beta + 2 * scores.var(axis=1)

    def draw(self, scores: Array, row_betas: Array, rng: np.random.Generator) -> Array:
        return rng.normal(scores, list(map(self.noise, row_betas)))

    def normal_mixture(self, residuals: Array, variances: Array, row_beta: float) -> Array:
        """Return the log density of rows whose scores are normal.

        After it come its slopes in the scores' mean and in their variance.
        """
        variances = variances + self.noise(row_beta) ** 2
        slopes = residuals / variances
        logs = -(residuals * slopes + np.log(2 * math.pi * variances)) / 2
        return np.array([logs, slopes, (slopes**2 - 1 / variances) / 2])


class LaplaceNoise(Likelihood):
    """y is the prediction plus Laplace noise of scale b."""

    noise_name = "noise scale"

    def row_beta(self, noise: float | None) -> float:
        return 1 / arguments.positive("The noise's scale", noise)

    def noise(self, row_beta: float) -> float:
        return 1 / row_beta if row_beta else math.inf

    def constant(self, row_beta: float) -> float:
        return math.log(row_beta / 2) if row_beta else -math.inf

    def likeliest_row_beta(self, risk: float) -> float:
        return 1 / max(risk, 1e-300)

    def forecast(self, scores: Array, row_beta: float) -> Array:
        gaps = np.abs(_gaps(scores))
        return (gaps + np.exp(-row_beta * gaps) / row_beta).mean(axis=1)

    def draw(self, scores: Array, row_betas: Array, rng: np.random.Generator) -> Array:
        return rng.laplace(scores, list(map(self.noise, row_betas)))


@dataclass(frozen=True)
class SkewedLaplaceNoise(LaplaceNoise):
    """The asymmetric Laplace noise of Yu and Moyeed (2001), whose quantile at `level` is 0."""

    level: float

    def constant(self, row_beta: float) -> float:
        return math.log(self.level * (1 - self.level) * row_beta) if row_beta else -math.inf

    def forecast(self, scores: Array, row_beta: float) -> Array:
        gaps = _gaps(scores)
        slopes = np.where(gaps > 0, self.level, 1 - self.level)
        tails = slopes * np.exp(-row_beta * (1 - slopes) * np.abs(gaps)) + 1 - 2 * slopes
        return (slopes * np.abs(gaps) + tails / (row_beta * (1 - slopes))).mean(axis=1)

    def draw(self, scores: Array, row_betas: Array, rng: np.random.Generator) -> Array:
        up, down = rng.standard_exponential((2, *scores.shape))
        noises = np.array(list(map(self.noise, row_betas)))
        return scores + noises * (up / self.level - down / (1 - self.level))


def _gaps(scores: Array) -> Array:
    """Return each draw's scores less another's. Half a turn pairs it with another chain."""
    return scores - np.roll(scores, scores.shape[1] // 2, axis=1)


def _by_class(scores: Array) -> Array:
    return scores if scores.ndim == 3 else np.stack([0 * scores, scores], axis=-1)


def _votes(scores: Array) -> Array:
    """Return the share of the predictors that choose each class, (row, class)."""
    scores = _by_class(scores)
    return (scores.argmax(axis=-1)[..., None] == np.arange(scores.shape[-1])).mean(axis=1)
