"""What is predicted, classes or a number, and the bounded error by which it is judged.

Scores have the axes (row, predictor), and with more than two classes a last one for the class.
Targets are signs for two classes, places among the classes for more, and otherwise numbers.
A score of NaN stands for no answer, which is the worst of errors.
"""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array, normalized
from gibbsbound.tables import labels

ROUNDING = 1e-12  # of their size: targets that differ by no more are one value
LARGEST_COUNT = 1e9
NO_ANSWER = -1  # in the place of a class


class Judged:
    """Has an error that lies from `floor` to `scale` above that."""

    floor: Any = 0.0

    @property
    def scale(self) -> float:
        """The width of that range."""
        return 1.0

    def shares(self, errors: Array) -> Array:
        """Return errors on the scale from 0 to 1 that a statement takes."""
        return np.minimum((errors - self.floor) / self.scale, 1.0)

    def unscaled(self, shares: Any) -> Any:
        """Invert `shares`."""
        return self.floor + self.scale * shares


@dataclass(frozen=True)
class Categorical(Judged):
    """One of some `classes`, judged by the error rate or, with `costs`, a mean of the classes'."""

    classes: labels.Classes
    costs: tuple[float, ...] | None = None

    center: ClassVar[float] = 0.0
    spread: ClassVar[float] = 1.0

    @property
    def measure(self) -> str:
        """The error's name."""
        if self.costs is None:
            return "error"
        return "balanced error" if len(set(self.costs)) == 1 else "cost-weighted error"

    def unbounded(self) -> Self:
        """Return itself, since an error rate needs no clipping."""
        return self

    def targets(self, y: Any, rows: int) -> Array:
        """Check and encode labels."""
        return labels.targets(y, rows, self.classes)

    def in_units(self, scores: Array) -> Array:
        """Return the scores, which have no units."""
        return scores

    def response(self, scores: Array) -> Array:
        """Return each class's probability, (row, predictor, class), if the scores stand for any."""
        return probabilities(scores)

    def errors(self, scores: Array, targets: Array) -> Array:
        """Return whether each predictor errs on each row. A tie is an error."""
        return ~(margins(scores, targets) > 0)

    def decide(self, scores: Array) -> Array:
        """Return the place of each predicted class. A tie goes to the first."""
        if scores.ndim == 2:
            return np.where(np.isnan(scores), NO_ANSWER, scores > 0)
        return np.where(np.isnan(scores[..., 0]), NO_ANSWER, scores.argmax(axis=-1))

    def spell(self, decisions: Array) -> Array:
        """Return the labels at some places, and None for no answer."""
        return labels.at(decisions, self.classes + (None,) * (NO_ANSWER in decisions))

    def mistakes(self, decisions: Array, targets: Array) -> Array:
        """Return whether each row's decision is wrong."""
        return decisions != labels.places(targets, len(self.classes))


class ProbitClasses(Categorical):
    """Two classes, whose score is the normal quantile of the second's probability."""

    def response(self, scores: Array) -> Array:
        from scipy.special import ndtr

        return ndtr(np.stack([-scores, scores], axis=-1))


@dataclass(frozen=True)
class Thresholded(Categorical):
    """Two classes, of which the second is predicted above a `threshold` that is not 0."""

    threshold: float = 0.0

    @property
    def center(self) -> float:  # type: ignore[override]
        """What is added to every score."""
        return -self.threshold

    def in_units(self, scores: Array) -> Array:
        return scores - self.threshold


@dataclass(frozen=True)
class Continuous(Judged):
    """A number, ``center + spread · score``, judged by a `power` of its error.

    Prediction and target are both clipped to [low, high] first, which bounds the error.
    """

    low: float
    high: float
    power: int
    center: float
    spread: float

    classes: ClassVar[labels.Classes] = ()
    costs: ClassVar[None] = None
    link: ClassVar[str] = "identity"  # from a prediction to its score
    least: ClassVar[float] = -np.inf  # that a target can be

    @property
    def scale(self) -> float:
        """The largest error possible."""
        return (self.high - self.low) ** self.power

    @property
    def measure(self) -> str:
        """The error's name."""
        return "clipped " * (self.scale < np.inf) + self._error_name

    @property
    def guess_name(self) -> str:
        """What to call the constant that errs least."""
        return "mean" if self.power == 2 else "median"

    def guess(self, targets: Array, weights: Array | None) -> Any:
        """Return that constant."""
        if self.power == 2:
            return np.average(targets, weights=weights)
        return np.quantile(targets, 0.5, weights=weights, method="inverted_cdf")

    def unbounded(self) -> Self:
        """Return the same with nothing clipped, as only a bound needs."""
        return replace(self, low=-np.inf, high=np.inf)

    def clips(self, targets: Array) -> Array:
        """Return whether each target lies outside the range."""
        return (targets < self.low) | (targets > self.high)

    def targets(self, y: Any, rows: int) -> Array:
        """Check numbers."""
        return labels.numbers(y, rows)

    def in_units(self, scores: Array) -> Array:
        """Return scores in the target's units."""
        return self.center + self.spread * scores

    def errors(self, scores: Array, targets: Array) -> Array:
        """Return each predictor's error on each row, in the target's units."""
        return self.mistakes(self.decide(scores), targets[:, None])

    def response(self, scores: Array) -> Array:
        """Return the predictions."""
        return scores

    def decide(self, scores: Array) -> Array:
        """Return the clipped predictions."""
        return self.clip(self.response(scores))

    def clip(self, values: Array) -> Array:
        """Bring predictions or targets within the range."""
        return np.clip(values, self.low, self.high)

    def spell(self, decisions: Array) -> Array:
        """Return the predictions, which are numbers already."""
        return decisions

    def unclipped(self, decisions: Array, targets: Array) -> Array:
        """Return each prediction's error from the target as it is, of which nothing is proven."""
        return np.where(np.isnan(decisions), self.scale, self._cost(targets - decisions))

    def mistakes(self, decisions: Array, targets: Array) -> Array:
        """Return each clipped prediction's error."""
        return self.unclipped(decisions, self.clip(targets))

    def _cost(self, residuals: Array) -> Array:
        return np.abs(residuals) ** self.power

    @property
    def _error_name(self) -> str:
        return f"mean {'squared' if self.power == 2 else 'absolute'} error"


@dataclass(frozen=True)
class Pinball(Continuous):
    """A number's quantile at some `level`, judged by the pinball loss."""

    level: float

    @property
    def scale(self) -> float:
        return (self.high - self.low) * max(self.level, 1 - self.level)

    @property
    def guess_name(self) -> str:
        return f"{self.level!r} quantile"

    def guess(self, targets: Array, weights: Array | None) -> Any:
        return np.quantile(targets, self.level, weights=weights, method="inverted_cdf")

    def _cost(self, residuals: Array) -> Array:
        return pinball(residuals, self.level)

    @property
    def _error_name(self) -> str:
        return f"mean pinball loss at {self.level!r}"


class Counts(Continuous):
    """A count, whose prediction is the exponential of the score."""

    link, least = "log", 0.0

    def targets(self, y: Any, rows: int) -> Array:
        """Check counts."""
        return as_counts(labels.numbers(y, rows))

    def response(self, scores: Array) -> Array:
        return np.exp(np.minimum(scores, 300.0))


@dataclass(frozen=True)
class Incurred(Judged):
    """The user's own `loss`, clipped to [low, high], as the error of whatever is `predicted`.

    A `Problem` predicts nothing, and has no targets.
    """

    low: float
    high: float
    loss: Any = field(compare=False)
    predicted: Categorical | Continuous | None

    costs: ClassVar[None] = None

    @property
    def floor(self) -> float:  # type: ignore[override]
        return self.low

    @property
    def scale(self) -> float:
        return self.high - self.low

    @property
    def measure(self) -> str:
        """The error's name."""
        return "clipped " * (self.scale < np.inf) + "mean loss"

    @property
    def clipping(self) -> str:
        """What must be said with a bound."""
        return (
            f"In a bound, each row's loss is clipped to the range from {self.low!r} to "
            f"{self.high!r}: nothing is stated about how far a loss lies beyond it."
        )

    @property
    def classes(self) -> labels.Classes:
        """The labels, if it is those that are predicted."""
        return self.predicted.classes if self.predicted else ()

    @property
    def center(self) -> float:
        """What is added to every score."""
        return self.predicted.center if self.predicted else 0.0

    @property
    def spread(self) -> float:
        """What every score is multiplied by."""
        return self.predicted.spread if self.predicted else 1.0

    def unbounded(self) -> Self:
        """Return the same with nothing clipped."""
        return replace(self, low=-np.inf, high=np.inf)

    def targets(self, y: Any, rows: int) -> Array:
        """Check the targets."""
        if self.predicted is None and y is not None:
            raise ValueError("A Problem has no y. Pass its rows as one argument, like its data.")
        return self.predicted.targets(y, rows) if self.predicted else np.zeros(rows)

    def in_units(self, scores: Array) -> Array:
        """Return scores as the loss takes them."""
        return self.predicted.in_units(scores) if self.predicted else scores

    def errors(self, scores: Array, targets: Array) -> Array:
        """Return each predictor's clipped loss on each row."""
        return self.loss.values(scores, targets).clip(self.low, self.high)

    def clips(self, scores: Array, targets: Array) -> Array:
        """Return whether each of those lies outside the range."""
        return self.errors(scores, targets) != self.loss.values(scores, targets)

    def prediction(self) -> Categorical | Continuous:
        """Return what is predicted, or refuse if nothing is."""
        if self.predicted is None:
            raise notices.Meaningless(
                "A Problem has parameters, and makes no predictions. Apply your own model to them."
            )
        return self.predicted

    def __getattr__(self, name: str) -> Any:
        if name not in ("response", "decide", "spell", "mistakes"):
            raise AttributeError(name)
        return getattr(self.prediction(), name)


Outcome = Categorical | Continuous | Incurred


def is_constant(least: float, most: float) -> bool:
    """Whether targets between these two differ by rounding alone."""
    return most - least <= max(ROUNDING * max(abs(least), abs(most)), 1e-100)


def as_counts(targets: Array) -> Array:
    """Return targets, unless one is no count."""
    if (wrong := (targets < 0) | (targets != np.rint(targets)) | (targets > LARGEST_COUNT)).any():
        raise ValueError(
            f"Poisson needs whole numbers from 0 to {LARGEST_COUNT:g}, but y has "
            f"{targets[wrong][0]:g} in row {wrong.argmax()}. For amounts, use Squared or Absolute."
        )
    return targets


def pinball(residuals: Array, level: float) -> Array:
    """Return the loss whose mean is least at a quantile. A residual is y less its prediction."""
    return np.maximum(level * residuals, (level - 1) * residuals)


def probabilities(scores: Array) -> Array:
    """Return each class's probability, (row, predictor, class), from log odds."""
    return normalized(scores if scores.ndim == 3 else np.stack([0 * scores, scores], axis=-1))


def margins(scores: Array, targets: Array) -> Array:
    """Return how far the true class leads the best of the others, (row, predictor)."""
    if scores.ndim == 2:
        return scores * targets[:, None]
    rows, others = np.arange(len(targets)), scores.copy()
    others[rows, :, targets] = -np.inf
    return scores[rows, :, targets] - others.max(axis=-1)
