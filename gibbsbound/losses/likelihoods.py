"""The Bayesian's models. Under each, log p(y | h) = constant(cost) − cost · loss, at cost β/m."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array, normalized


class Likelihood(ABC):
    """A family of noise models, one for each cost, or a single one if `noise_name` is empty."""

    noise_name = ""

    @abstractmethod
    def cost(self, noise: float | None) -> float:
        """Check a level of noise, and return the β/m at which Q_β is its posterior."""

    @abstractmethod
    def noise(self, cost: float) -> float | None:
        """Invert `cost`."""

    @abstractmethod
    def constant(self, cost: float) -> float:
        """Return the log likelihood of a row that has no loss."""

    def likeliest_cost(self, risk: float) -> float:
        """Return the cost under which a mean loss is likeliest."""
        return 1.0

    def forecast(self, scores: Array, cost: float) -> Array | None:
        """Return the error that a Bayesian expects on each row: the truth is one more draw."""
        return None


@dataclass(frozen=True)
class FlippedLabels(Likelihood):
    """Each label is changed with probability ν, to any other class alike."""

    classes: int
    noise_name = "noise rate"

    def cost(self, noise: float | None) -> float:
        rate = arguments.fraction("The noise rate", noise, 1 - 1 / self.classes)
        return math.log(self.classes - 1) + math.log1p(-rate) - math.log(rate)

    def noise(self, cost: float) -> float:
        odds = (self.classes - 1) * math.exp(-cost)
        return odds / (1 + odds)

    def constant(self, cost: float) -> float:
        return math.log1p(-self.noise(cost))

    def likeliest_cost(self, risk: float) -> float:
        return self.cost(min(max(risk, 1e-12), 1 - 1 / self.classes - 1e-9))

    def forecast(self, scores: Array, cost: float) -> Array:
        agreement, rate = (_votes(scores) ** 2).sum(axis=1), self.noise(cost)
        return 1 - (1 - rate) * agreement - rate * (1 - agreement) / (self.classes - 1)


class Exact(Likelihood):
    """The loss is itself minus the log likelihood, so Bayes is at β = m."""

    def cost(self, noise: float | None) -> float:
        if noise is not None:
            raise ValueError("This loss has no level of noise: Bayes is at beta = m. Drop noise=.")
        return 1.0

    def noise(self, cost: float) -> None:
        return None

    def constant(self, cost: float) -> float:
        return 0.0


class LogOdds(Exact):
    """Logistic regression."""

    def forecast(self, scores: Array, cost: float) -> Array:
        return 1 - (_votes(scores) * probabilities(scores).mean(axis=1)).sum(axis=1)


class GaussianNoise(Likelihood):
    """y is the prediction plus normal noise of standard deviation σ."""

    noise_name = "noise sd"

    def cost(self, noise: float | None) -> float:
        return 0.5 / arguments.positive("The noise's standard deviation", noise) ** 2

    def noise(self, cost: float) -> float:
        return math.sqrt(0.5 / cost) if cost else math.inf

    def constant(self, cost: float) -> float:
        return 0.5 * math.log(cost / math.pi) if cost else -math.inf

    def likeliest_cost(self, risk: float) -> float:
        return 0.5 / max(risk, 1e-300)

    def forecast(self, scores: Array, cost: float) -> Array:
        return 0.5 / cost + 2 * scores.var(axis=1)


class LaplaceNoise(Likelihood):
    """y is the prediction plus Laplace noise of scale b."""

    noise_name = "noise scale"

    def cost(self, noise: float | None) -> float:
        return 1 / arguments.positive("The noise's scale", noise)

    def noise(self, cost: float) -> float:
        return 1 / cost if cost else math.inf

    def constant(self, cost: float) -> float:
        return math.log(cost / 2) if cost else -math.inf

    def likeliest_cost(self, risk: float) -> float:
        return 1 / max(risk, 1e-300)

    def forecast(self, scores: Array, cost: float) -> Array:
        # Half a turn pairs each draw with one from another chain.
        gaps = np.abs(scores - np.roll(scores, scores.shape[1] // 2, axis=1))
        return (gaps + np.exp(-cost * gaps) / cost).mean(axis=1)


def probabilities(scores: Array) -> Array:
    """Return each class's probability, (row, predictor, class), from log odds."""
    return normalized(scores if scores.ndim == 3 else np.stack([0 * scores, scores], axis=-1))


def _votes(scores: Array) -> Array:
    """Return the share of the predictors that choose each class, (row, class)."""
    scores = scores if scores.ndim == 3 else np.stack([0 * scores, scores], axis=-1)
    return (scores.argmax(axis=-1)[..., None] == np.arange(scores.shape[-1])).mean(axis=1)
