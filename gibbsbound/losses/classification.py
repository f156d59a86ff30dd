"""Losses for classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array, log_sum_exp
from gibbsbound.bounds.by_class import ByClass
from gibbsbound.losses import likelihoods
from gibbsbound.losses.base import Loss, Terms
from gibbsbound.tables import labels
from gibbsbound.tables.outcomes import Outcome, ProbitClasses, margins, probabilities
from gibbsbound.tables.rows import PriorRows


@dataclass(frozen=True)
class ZeroOne(Loss):
    """The default loss: 1 for a wrong label or a tie, and otherwise 0.

    It ignores the length of the coefficients, so the width of a centred prior changes nothing.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.certify(X, y, loss=gb.ZeroOne(), seed=0).bound < 0.3
    True
    """

    many_classes = counts = True

    def values(self, scores: Array, targets: Array) -> Array:
        return ~(margins(scores, targets) > 0)

    def likelihood(self, classes: int) -> likelihoods.Likelihood | None:
        """Return the model in which labels are flipped at random."""
        return likelihoods.FlippedLabels(classes)


@dataclass(frozen=True, repr=False)
class Balanced(Loss):
    """The mean of the classes' error rates, so that a rare class counts as much as a common one.

    Its certificate also bounds each class's own error, as `class_bounds`. These statements
    survive a change in how common the classes are.

    Parameters
    ----------
    costs : dict, optional
        The weight of each label's error rate. A label left out has 1, and the weights are scaled
        to sum to 1.
    miss_at_most : dict, optional
        For some labels, the bound to aim for, at the least cost to the other classes. The
        certificate says whether its default predictor reached it. That is easier with
        ``predictor="single"``, since the bounds of an ensemble's vote are doubled.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> loss = gb.Balanced(miss_at_most={"yes": 0.2})
    >>> certificate = gb.certify(X, y, loss=loss, predictor="single", seed=0)
    >>> certificate.reached, certificate.single.class_bounds["yes"] <= 0.2
    (True, True)
    """

    costs: Mapping[Any, float] | None = None
    miss_at_most: Mapping[Any, float] | None = None

    many_classes = counts = True
    values = ZeroOne.values

    def __post_init__(self) -> None:
        for name, check in (("costs", arguments.positive), ("miss_at_most", arguments.fraction)):
            given = getattr(self, name)
            if given is not None and not isinstance(given, Mapping):
                raise ValueError(f"{name} must be a dict by label, such as {{'sick': 0.1}}.")
            pairs = ((labels.plain(key), value) for key, value in (given or {}).items())
            checked = {key: check(f"{name}[{key!r}]", value) for key, value in pairs}
            object.__setattr__(self, name, checked or None)

    def __repr__(self) -> str:
        return f"Balanced({', '.join(f'{k}={v}' for k, v in vars(self).items() if v)})"

    def __hash__(self) -> int:
        return hash(tuple(frozenset((given or {}).items()) for given in vars(self).values()))

    def class_costs(self, classes: labels.Classes) -> Array:
        """Return the weight of each class's error rate."""
        costs = _by_place(self.costs, classes, "costs")
        return costs / costs.sum()

    def aims(self, classes: labels.Classes) -> Array | None:
        return _by_place(self.miss_at_most, classes, "miss_at_most") if self.miss_at_most else None

    def statement(self, terms: Terms) -> ByClass:
        """Return the statement about each class."""
        targets = _by_place(self.miss_at_most, terms.classes, "miss_at_most")
        return ByClass.tuned(
            terms.m, terms.delta, terms.class_counts, self.class_costs(terms.classes), targets,
            terms.forecast, grouped=terms.grouped, held_out=terms.held_out,
        )  # fmt: skip


@dataclass(frozen=True)
class Logistic(Loss):
    """log(1 + exp(−y·score)), or softmax's loss for many classes. Q_m is Bayes's posterior.

    A certificate bounds the error rate, and as `mean` the Brier score of the mean probability.
    Each has half of δ. The prior's width matters under this loss.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> certificate = gb.certify(X, y, loss=gb.Logistic(), beta="bayes", seed=0)
    >>> certificate.mean.error(X_test, y_test) < certificate.mean.bound
    True
    """

    many_classes = smooth = continuous = convex = probabilities = True

    def values(self, scores: Array, targets: Array) -> Array:
        if scores.ndim == 2:
            leads = margins(scores, targets)
            return np.log1p(np.exp(-np.abs(leads))) - np.minimum(leads, 0)  # faster than logaddexp
        return log_sum_exp(scores) - scores[np.arange(len(targets)), :, targets]

    def curvature(self, scores: Array, targets: Array) -> Array:
        """Return the second derivative, (row, class), averaged over the predictors."""
        chances = probabilities(scores)[..., int(scores.ndim == 2) :]
        # Where the scores are huge, no walker is near the bend that each of them feels.
        return (chances * (1 - chances)).mean(axis=1) + 0.01 / (1 + np.abs(scores).mean())

    def compiled(self, classes: int) -> Any:
        from gibbsbound.losses import compiled

        return compiled.built_in("logistic" if classes == 1 else "softmax")

    def likelihood(self, classes: int) -> likelihoods.Likelihood:
        """Return logistic regression's model."""
        return likelihoods.Chances(probabilities)


@dataclass(frozen=True)
class Probit(Loss):
    """−log Φ(y·score), for two classes. Q_m is Bayes's posterior for probit regression.

    A certificate bounds the error rate, and as `mean` the Brier score of the mean probability.
    Each has half of δ. The prior's width matters under this loss.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> certificate = gb.certify(X, y, loss=gb.Probit(), seed=0)
    >>> certificate.mean.error(X_test, y_test) < certificate.mean.bound
    True
    """

    smooth = continuous = convex = probabilities = True
    log_odds = 1.7

    def values(self, scores: Array, targets: Array) -> Array:
        from scipy.special import log_ndtr

        return -log_ndtr(margins(scores, targets))

    def curvature(self, scores: Array, targets: Array) -> Array:
        """Return the second derivative, (row, 1), averaged over the predictors."""
        from scipy.special import erfcx

        leads = np.clip(margins(scores, targets), -1e3, 30)
        slopes = np.sqrt(2 / np.pi) / erfcx(-leads / np.sqrt(2))
        bends = (slopes * (leads + slopes)).mean(axis=1, keepdims=True)
        return bends + 0.01 / (1 + np.abs(scores).mean())

    def compiled(self, classes: int) -> Any:
        from gibbsbound.losses import compiled

        return compiled.built_in("probit")

    def likelihood(self, classes: int) -> likelihoods.Likelihood:
        """Return probit regression's model."""
        return likelihoods.Chances(ProbitClasses(()).response)

    def outcome(self, rows: PriorRows, standardize: bool) -> Outcome:
        return ProbitClasses(rows.classes)


def brier(chances: Array, places: Array) -> Array:
    """Return half the squared distance of `chances`, (row, predictor, class), from the truth."""
    truth = places[:, None, None] == np.arange(chances.shape[-1])
    return np.minimum(((chances - truth) ** 2).sum(axis=-1) / 2, 1.0)


def _by_place(given: Mapping[Any, float] | None, classes: labels.Classes, name: str) -> Array:
    values = np.ones(len(classes))
    for label, value in (given or {}).items():
        values[labels.place_of(label, classes, name)] = value
    return values
