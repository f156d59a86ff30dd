"""The ways to predict from weighted members."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.certificates import exporting, printing
from gibbsbound.certificates.claims import Coverage
from gibbsbound.certificates.statements import UNPROVEN, Scope
from gibbsbound.display import Summarised, Summary
from gibbsbound.losses.classification import brier
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.models.fitted import OwnScores
from gibbsbound.models.polynomial import Monomials, monomial_names
from gibbsbound.tables import labels
from gibbsbound.tables.outcomes import Continuous
from gibbsbound.tables.rows import Rows

if TYPE_CHECKING:
    import pandas as pd

LARGEST_CANCELLATION = 1e10  # leaves float64 six digits
TIE_BREAK = 1e-9  # of the vote: enough to rank rows on which all the members agree


@dataclass(frozen=True, eq=False, repr=False)
class Predictor(Summarised):
    """A way to predict, with what is proven about it.

    Attributes
    ----------
    bound : float or None
        The certified bound on what `error` measures. It is None unless it has been proven.
    class_bounds : dict or None
        Under `Balanced`, the bound on the share of each class that is missed.
    caveats : tuple of str
        The warnings that bear on those bounds.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> predictor = gb.certify(X, y, seed=0).single
    >>> predictor.error(X_test, y_test) < predictor.bound
    True
    >>> set(predictor.predict(X_test).tolist()) == {"no", "yes"}
    True
    """

    ensemble: Ensemble
    bound: float | None
    class_bounds: Mapping[Any, float] | None = field(default=None, kw_only=True)
    scope: Scope | None = field(default=None, kw_only=True)

    @property
    def caveats(self) -> tuple[str, ...]:
        """The warnings that bear on `bound`."""
        return self.scope.caveats if self.scope else ()

    @property
    def classes(self) -> labels.Classes:
        """The labels, or nothing for a regression."""
        return self.ensemble.outcome.classes

    def predict(self, X: Any) -> Array:
        """Return a prediction for each row. Columns are matched by name if they have names."""
        return self.ensemble.outcome.spell(self.ensemble.map(self.ensemble.read(X), self._decide))

    def scores(self, X: Any) -> Array:
        """Return numbers to rank the rows by. Nothing is certified about them.

        For two classes there is one, positive where the vote is for the second. For many there
        is one for each class, and the vote's is the largest. A regression's is the mean of its
        members' unclipped predictions. A fitted model's are its own, less any `threshold`.
        """
        return self.ensemble.ranking().map(self.ensemble.read(X), self._rank)

    def error(self, X: Any, y: Any = None, *, groups: Any = None) -> float:
        """Return the error on some rows, by the measure that `bound` is about.

        So a certified regression's is clipped, and `clipping` has the other. With `groups`, it is
        the mean over the groups of their own means.
        """
        rows = self.ensemble.labelled(X, y, groups)
        weights = rows.loss_weights(self.ensemble.outcome.costs)
        return float(np.average(self._losses_of(rows), weights=weights))

    def class_errors(self, X: Any, y: Any, *, groups: Any = None) -> dict[Any, float]:
        """Return the error on each class that the rows have."""
        rows = self.ensemble.labelled(X, y, groups)
        sums = np.bincount(
            rows.places, rows.weights(True) * self._losses_of(rows), len(rows.classes)
        )
        counted = zip(rows.classes, sums.tolist(), rows.class_counts, strict=False)
        return {label: total / count for label, total, count in counted if count}

    def clipping(self, X: Any, y: Any, *, groups: Any = None) -> tuple[float, float]:
        """Return the share of a regression's targets that `error` clips, and the error without."""
        rows = self.ensemble.labelled(X, y, groups)
        error = np.average(self._unclipped_of(rows), weights=rows.loss_weights(None))
        return rows.clipped_share(self.ensemble.outcome) or 0.0, float(error)

    def guarantee(self) -> str:
        """Return what is proven, in words."""
        return self.scope.promise(self.ensemble.outcome) if self.scope else UNPROVEN

    def _unclipped_of(self, rows: Rows) -> Array:
        outcome, blocks = self.ensemble.outcome, self.ensemble.scores(rows.table, rows.indices)
        assert isinstance(outcome, Continuous)
        return np.concatenate(
            [self._unclipped(scores, rows.targets[b], outcome) for b, scores in blocks]
        )

    def _unclipped(self, scores: Array, targets: Array, outcome: Continuous) -> Array:
        return outcome.unclipped(self._decide(scores), targets)

    def _decide(self, scores: Array) -> Array:
        raise NotImplementedError

    def _losses(self, scores: Array, targets: Array) -> Array:
        return self.ensemble.outcome.mistakes(self._decide(scores), targets)

    def _losses_of(self, rows: Rows) -> Array:
        blocks = self.ensemble.scores(rows.table, rows.indices)
        return np.concatenate(
            [self._losses(scores, rows.targets[block]) for block, scores in blocks]
        )

    def _rank(self, scores: Array) -> Array:
        ensemble, weights = self.ensemble, self.ensemble.weights
        if not self.classes:
            return ensemble.outcome.response(scores) @ weights
        lengths = ensemble.scorer.lengths(ensemble.coefficients)
        scores = scores / np.maximum(lengths, 1e-300).reshape(-1, *[1] * (scores.ndim - 2))
        shares = ensemble.shares(scores)
        if scores.ndim == 3:
            means = np.einsum("rmk,m->rk", scores - scores.max(axis=-1, keepdims=True) / 2, weights)
            winners = shares.argmax(axis=1)[:, None] == np.arange(shares.shape[1])
            return shares + TIE_BREAK * (np.arctan(means) / np.pi + winners)
        # The weighted median has the vote's sign, but for rounding in the weights.
        order = np.argsort(scores, axis=1)
        middle = (np.cumsum(weights[order], axis=1) >= 0.5).argmax(axis=1)
        rows = np.arange(len(scores))
        return np.abs(scores[rows, order[rows, middle]]) * np.where(shares[:, 1] > 0.5, 1, -1)

    @property
    def _members(self) -> str:
        return f"{len(self.ensemble.weights):,} {'classifiers' if self.classes else 'functions'}"


class Gibbs(Predictor):
    """The randomised predictor, which draws a fresh member for each row.

    Its `error` is the expected one, computed exactly, and counts a tie as wrong.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gibbs = gb.certify(X, y, seed=0).gibbs
    >>> gibbs.predict(X_test, seed=1).shape
    (200,)
    """

    def predict(self, X: Any, *, seed: int | None = None) -> Array:
        """Return a prediction for each row, each from an independent draw. `seed` repeats them."""
        ensemble, rng = self.ensemble, np.random.default_rng(seed)

        def draw(scores: Array) -> Array:
            chances = rng.random(len(scores))
            if len(self.classes) == 2 and len(ensemble.weights) > 1:
                return chances < ensemble.shares(scores)[:, 1]
            members = np.searchsorted(np.cumsum(ensemble.weights)[:-1], chances, side="right")
            return ensemble.outcome.decide(scores)[np.arange(len(scores)), members]

        return ensemble.outcome.spell(ensemble.map(ensemble.read(X), draw))

    def _losses(self, scores: Array, targets: Array) -> Array:
        errors = self.ensemble.outcome.errors(scores, targets) @ self.ensemble.weights
        return np.minimum(errors, self.ensemble.outcome.scale)

    def _unclipped(self, scores: Array, targets: Array, outcome: Continuous) -> Array:
        return outcome.unclipped(outcome.decide(scores), targets[:, None]) @ self.ensemble.weights

    def _summary(self) -> Summary:
        return Summary(f"A random one of {self._members} for each prediction", self.guarantee(), [])


class Vote(Predictor):
    """The weighted vote of the members' labels. A tie goes to the first class.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> vote = gb.certify(X, y, seed=0).vote
    >>> bool(((vote.shares(X) > 0.5) == (vote.predict(X) == "yes")).all())
    True
    """

    def shares(self, X: Any) -> Array:
        """Return the share of the vote for the second of two classes, or for each of many.

        It is not a calibrated probability.
        """
        shares = self.ensemble.map(self.ensemble.read(X), self.ensemble.shares)
        return shares[:, 1] if len(self.classes) == 2 else shares

    def _decide(self, scores: Array) -> Array:
        return self.ensemble.votes(scores)

    def _summary(self) -> Summary:
        return Summary(f"The majority vote of {self._members}", self.guarantee(), [])


class Mean(Predictor):
    """A regression's weighted mean of its members' clipped predictions.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.certify(X, amounts, loss=gb.Squared(), seed=0).mean.predict(X).shape
    (400,)
    """

    def _decide(self, scores: Array) -> Array:
        outcome = self.ensemble.outcome
        assert isinstance(outcome, Continuous)
        return outcome.clip(outcome.decide(scores) @ self.ensemble.weights)

    def _summary(self) -> Summary:
        return Summary(f"The mean of {self._members}", self.guarantee(), [])


class Probability(Predictor):
    """The weighted mean of the members' probabilities, under `Logistic` or `Probit`.

    Its `error` is the Brier score: (p − truth)² for two classes, and for many half the squared
    distance from the true class's indicator.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.certify(X, y, loss=gb.Logistic(), seed=0).mean.predict_proba(X).shape
    (400, 2)
    """

    def predict(self, X: Any) -> Array:
        """Return the probability of the second of two classes, or of each of many."""
        chances = self.predict_proba(X)
        return chances[:, 1] if len(self.classes) == 2 else chances

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class, (row, class)."""
        return self.ensemble.map(self.ensemble.read(X), self._decide)

    def scores(self, X: Any) -> Array:
        """Return the probabilities, as `predict` does."""
        return self.predict(X)

    def _decide(self, scores: Array) -> Array:
        return np.einsum("rmk,m->rk", self.ensemble.outcome.response(scores), self.ensemble.weights)

    def _losses(self, scores: Array, targets: Array) -> Array:
        return brier(self._decide(scores)[:, None], labels.places(targets, len(self.classes)))[:, 0]

    def _summary(self) -> Summary:
        return Summary(f"The mean probability of {self._members}", self.guarantee(), [])


@dataclass(frozen=True, eq=False, repr=False)
class Single(Predictor):
    """One deterministic predictor. Print it to see its rule, in a form that can be copied.

    Attributes
    ----------
    digits : int
        The significant digits that it is printed with, which were checked against the rows.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> single = gb.certify(X, y, predictor="single", seed=0).single
    >>> list(single.coefficients.index)
    ['intercept', 'x1', 'x2']
    >>> single.export("rule.json")
    """

    digits: int = printing.EXACT

    @property
    def coefficients(self) -> "pd.Series | pd.DataFrame":
        """The coefficients by feature name, with a column for each class if there are many.

        A linear or polynomial rule's are in the columns' original units. A positive sum predicts
        the second of two classes. A category's feature is 0 or 1, and a missing number stands at
        its column's mean over the prior rows. Under `Poisson` the sum is the logarithm of the
        prediction. Do not round them: to copy the rule, print it. Those of a class that is not
        linear are as they were sampled, on any standardised columns and target.

        Warns
        -----
        DataWarning
            If the columns are so far from 0 that these numbers cannot hold the rule.
        """
        import pandas as pd

        design, outcome = self.ensemble.design, self.ensemble.outcome
        if not self.ensemble.scorer.is_linear:
            return pd.Series(self.ensemble.coefficients[0], design.names, name="coefficient")
        vectors = outcome.spread * np.atleast_2d(self.ensemble.coefficients[0])
        encoding, features = design.encoding, design.features
        if isinstance(features, Monomials):
            if (
                max(printing.cancellation(design, vector) for vector in vectors)
                > LARGEST_CANCELLATION
            ):
                notices.warn(
                    "These coefficients have lost precision, since the columns are far from 0 for "
                    "their spread, and the bound does not cover them. Use predict, or print "
                    "the rule.",
                    notices.DataWarning,
                )
            terms = [
                features.unscale(vector, encoding.centers, encoding.scales) for vector in vectors
            ]
            names = monomial_names(list(terms[0]), encoding.input_names)
            table = pd.DataFrame(
                [[rule.get(term, 0.0) for rule in terms] for term in terms[0]], names
            )
        else:
            table = pd.DataFrame(vectors.T, design.names)
        if outcome.center:
            table.loc["intercept"] = table[0].get("intercept", 0.0) + outcome.center
        return (
            table.set_axis(self.classes, axis=1)
            if len(vectors) > 1
            else table[0].rename("coefficient")
        )

    def predict_interval(self, X: Any, *, coverage: float | None = None) -> Array:
        """Return the low and the high end for each row, under the claim `Coverage`.

        If there are several such claims, `coverage` says which.
        """
        if self.classes:
            raise ValueError("A classifier has no intervals; use predict_set.")
        return self._covering(X, coverage)

    def predict_set(self, X: Any, *, coverage: float | None = None) -> Array:
        """Return whether each class is in each row's set, under the claim `Coverage`.

        The columns follow `classes`. If there are several such claims, `coverage` says which.
        """
        if not self.classes:
            raise ValueError("A regression has no sets; use predict_interval.")
        return self._covering(X, coverage)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a polynomial or a network as JSON, in the format of docs/deploying.md."""
        assert self.scope is not None
        exporting.write(self.ensemble, self.scope, path)

    def _covering(self, X: Any, coverage: float | None) -> Array:
        covers = [
            partial(proven.claim.sets, proven.figure, self.ensemble)
            for proven in (self.scope.claims if self.scope else ())
            if isinstance(proven.claim, Coverage) and coverage in (None, proven.claim.share)
        ]
        if len(covers) > 1:
            raise ValueError("Several coverages were claimed. Choose one with coverage=.")
        if not covers:
            raise ValueError(
                f"That needs a certificate with claims=[Coverage({coverage or 0.9})] and "
                "predictor='single'."
            )
        return self.ensemble.map(self.ensemble.read(X), covers[0])

    def _decide(self, scores: Array) -> Array:
        return self.ensemble.outcome.decide(scores)[:, 0]

    def _rank(self, scores: Array) -> Array:
        return (scores if self.classes else self.ensemble.outcome.response(scores))[:, 0]

    def _summary(self) -> Summary:
        design, coefficients = self.ensemble.design, self.ensemble.coefficients[0]
        kind, terms = "classifier" if self.classes else "function", np.count_nonzero(coefficients)
        if isinstance(design.features, OwnScores):
            return Summary(f"One {kind}: {design.features.subject}", self.guarantee(), [])
        if not printing.is_printable(design, coefficients):
            return Summary(f"One {kind}, with {terms:,} coefficients", self.guarantee(), [])
        inputs, *rest = printing.tables(self.ensemble, self.digits)
        title = f"One {kind}: {printing.decision(self.ensemble.outcome)}"
        return Summary(title, self.guarantee(), inputs, [" ".join(printing.legend(design))], rest)
