"""Two other ways to a guarantee, to set beside a certificate."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gibbsbound import arguments, bounds, inspection, notices
from gibbsbound.arrays import Array
from gibbsbound.certificates.statements import ONE_LOOK
from gibbsbound.display import Summarised, Summary, confidence, upward
from gibbsbound.features import Design
from gibbsbound.losses.classification import ZeroOne
from gibbsbound.models.base import HypothesisClass
from gibbsbound.models.mixtures import as_mixture
from gibbsbound.priors.fixed import Gaussian
from gibbsbound.studies.options import documented
from gibbsbound.studies.task import prepare, settle_seed
from gibbsbound.tables import cells, dependence, labels, split
from gibbsbound.tables.dependence import memories
from gibbsbound.tables.outcomes import Outcome
from gibbsbound.tables.rows import Rows, labelled
from gibbsbound.tables.table import check_paired
from gibbsbound.usercode import batches

__all__ = ["gaussian_posterior", "holdout"]


@dataclass(frozen=True, eq=False, repr=False)
class _Baseline(Summarised):
    bound: float
    empirical_risk: float
    m: int
    delta: float
    seed: int
    caveats: tuple[str, ...] = field(default=(), kw_only=True)

    def _summary(self) -> Summary:
        lead = (
            f"With {confidence(self.delta)} confidence the error is at most {upward(self.bound)}, "
            f"from an empirical risk of {self.empirical_risk:.4f} on {self.m:,} rows."
        )
        return Summary(f"{type(self).__name__} baseline", lead, [], [ONE_LOOK])


@dataclass(frozen=True, eq=False, repr=False)
class Holdout(_Baseline):
    """A refitted `estimator`, with its `bound` from its `empirical_risk` on `m` held-out rows."""

    estimator: Any

    def _summary(self) -> Summary:
        note = "The bound is for its `estimator`: a copy that was refitted on the other rows."
        return replace(super()._summary(), notes=[note, ONE_LOOK])

    def error(self, X: Any, y: Any) -> float:
        """Return the share of the rows that are predicted wrongly."""
        check_paired(X, y)
        return float(np.mean(self.estimator.predict(X) != np.ravel(y)))


@dataclass(frozen=True, eq=False, repr=False)
class GaussianPosterior(_Baseline):
    """The randomised classifier N(`mean`, I), with its `bound`, `empirical_risk` and `kl`."""

    kl: float
    mean: Array
    design: Design
    outcome: Outcome

    def error(self, X: Any, y: Any) -> float:
        """Return the expected share of errors, exactly."""
        rows = labelled(self.design.encoding, self.outcome, X, y)
        return _risk(_unit_rows(self.design, rows), self.mean)


@documented
def holdout(
    X: Any,
    y: Any,
    estimator: Any,
    *,
    share: float = 0.5,
    delta: float = 0.05,
    strict: bool = True,
    seed: int | None = None,
) -> Holdout:
    """Fit a classifier on some rows, and bound its error by the binomial tail on the others.

    Parameters
    ----------
    X, y
        As the estimator takes them.
    estimator : scikit-learn classifier
        A fresh copy is refitted, and the bound is for that copy: the result's `estimator`. Put
        all preprocessing in it, as a pipeline.
    share : float
        The share of the rows that is held out.
    delta : float
        The probability with which the bound may fail.
    {strict}
    seed : int, optional
        Repeats the split.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> from sklearn.svm import SVC
    >>> gb.baselines.holdout(X, y, SVC(), seed=0).m
    200
    """
    from sklearn.utils import _safe_indexing, indexable

    delta, seed = arguments.fraction("delta", delta), settle_seed(seed)
    check_paired(X, y)
    X, y = indexable(X, np.ravel(y))
    m = round(arguments.fraction("share", share) * len(y))
    if not 0 < m < len(y):
        raise ValueError(f"share={share:g} of {len(y)} rows leaves none to fit on or to test on.")
    fitting = split.prior_indices(len(y), len(y) - m, seed)
    held = split.others(len(y), fitting)
    copy, name = inspection.fresh_copy(estimator, seed % 2**32), type(estimator).__name__

    def mistakes(places: Array) -> Array:
        rows = held[places]
        return 1.0 * (np.ravel(copy.predict(_safe_indexing(X, rows))) != y[rows])[:, None]

    with notices.keeping_caveats() as caveats:
        places, classes = cells.factorize(y)
        signs = 2 * places - 1 if len(classes) == 2 else places
        dependence.examine_any(X, signs, tuple(classes), strict)
        if inspection.learnt_parts(copy):
            memories.examine(copy, _safe_indexing(X, held), f"The frozen part of {name}", strict)
        inspection.warn_if_frozen(copy, name)
        if inspection.learnt_parts(estimator) and not inspection.learnt_parts(copy):
            notices.caveat(
                f"This {name} is already fitted, but holdout refits a copy. The bound is for that "
                "copy, the result's `estimator`, and says nothing of the model that you passed."
            )
        copy.fit(_safe_indexing(X, fitting), y[fitting])
        wrong = mistakes(np.arange(m))
        # A classifier that draws its answers is as well covered as one that does not.
        if np.array_equal(wrong, mistakes(np.arange(m))):
            _warn_of_batches(mistakes, wrong, name)
    errors = int(wrong.sum())
    bound = bounds.test_set(errors, m, delta)
    return Holdout(bound, errors / m, m, delta, seed, copy, caveats=tuple(caveats))


def _warn_of_batches(mistakes: Callable[[Array], Array], wrong: Array, name: str) -> None:
    try:
        batches.confirm(mistakes, wrong, name)
    except ValueError as error:
        notices.caveat(str(error))


@documented
def gaussian_posterior(
    X: Any,
    y: Any,
    model: HypothesisClass | None = None,
    *,
    delta: float = 0.05,
    strict: bool = True,
    seed: int | None = None,
    prior_rows: int | str = "auto",
) -> GaussianPosterior:
    """Minimise Maurer's bound over the posteriors N(w, I), under the prior N(0, I).

    Such a posterior errs on a row with probability Φ(−y·w·x/‖x‖), and its KL is ‖w‖²/2, so
    nothing is sampled. One seed gives it the same rows as `certify`.

    Parameters
    ----------
    X, y : array_like or DataFrame
        Rows, and their labels of two classes.
    model : Linear, Polynomial, RBF or Features, optional
        One class, with the default prior.
    delta : float
        The probability with which the bound may fail.
    {strict}
    seed : int, optional
        Repeats the split.
    prior_rows : int or "auto"
        How many rows the encoding is fitted on.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.certify(X, y, seed=0).bound < gb.baselines.gaussian_posterior(X, y, seed=0).bound
    True
    """
    from scipy.optimize import minimize

    mixture, delta = as_mixture(model), arguments.fraction("delta", delta)
    member = mixture.classes[0]
    if len(mixture.classes) > 1 or member.prior != Gaussian():
        raise ValueError("This baseline takes one class with the default prior, Gaussian().")
    problem = prepare(
        X, y, ZeroOne(), mixture.rows_needed, standardize=member.standardize, raw=member.raw,
        seed=seed, prior_rows=prior_rows, strict=strict,
    )  # fmt: skip
    labels.require_two(problem.rows.classes, "This baseline")
    with notices.keeping_caveats(problem.caveats) as caveats:
        features = member.fit(problem.prior).checked(problem.encoding, problem.whole)
        design, m = problem.design(features), problem.m
        features.require_linear("This baseline")
        problem.check_memory(features, 0)
        rows = _unit_rows(replace(design, strict=True), problem.rows)

    def objective(mean: Array) -> tuple[float, Array]:
        risk = min(max(_risk(rows, mean), 1e-12), 1 - 1e-9)
        bound = min(bounds.maurer(risk, float(mean @ mean) / 2, m, delta), 1 - 1e-12)
        slope = -np.exp(-((rows @ mean) ** 2) / 2) @ rows / (m * math.sqrt(2 * math.pi))
        # Differentiate kl(risk‖bound) = budget implicitly.
        odds = math.log(bound * (1 - risk) / (risk * (1 - bound)))
        return bound, (mean / m + odds * slope) * bound * (1 - bound) / (bound - risk)

    # The bound is not convex, so start both from the origin and from least squares.
    fitted = np.linalg.solve(rows.T @ rows + np.eye(rows.shape[1]), rows.sum(axis=0))
    options = {"ftol": 1e-12, "gtol": 1e-9, "maxiter": 3000}
    fits = [
        minimize(objective, scale * fitted, jac=True, method="L-BFGS-B", options=options)
        for scale in (0.0, 1.0, 4.0)
    ]
    mean = min(fits, key=lambda result: result.fun).x
    risk, kl = _risk(rows, mean), float(mean @ mean) / 2
    bound = bounds.maurer(risk, kl, m, delta)
    return GaussianPosterior(
        bound, risk, m, delta, problem.seed, kl, mean, design, problem.outcome,
        caveats=tuple(caveats),
    )  # fmt: skip


def _unit_rows(design: Design, rows: Rows) -> Array:
    signed = design.matrix(rows.table, rows.indices) * rows.targets[:, None]
    lengths = np.hypot.reduce(signed, axis=1, keepdims=True, initial=0.0)
    return np.divide(signed, lengths, out=signed, where=lengths > 0)


def _risk(rows: Array, mean: Array) -> float:
    from scipy.special import ndtr

    # A row of zeros is a tie under every classifier, and a tie is an error.
    return float(np.where(rows.any(axis=1), ndtr(-(rows @ mean)), 1.0).mean())
