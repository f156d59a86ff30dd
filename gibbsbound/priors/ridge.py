"""Ridge fits to the prior rows, each with the penalty that does best on rows left out."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbsbound.arrays import Array, log_sum_exp, normalized
from gibbsbound.priors import logistic
from gibbsbound.tables.rows import PriorRows

SHRINKAGE = 0.7  # of the width that leave-one-out picks, which errs on the wide side
FOLDS = 4
QUANTILE_STEPS = 8
CROSS_VALIDATED_CELLS = 1e7  # beyond this, one fold is enough to choose a width by


@dataclass(frozen=True, eq=False)
class Fit:
    """The mode under the prior N(0, width²), with what Laplace's approximation needs."""

    coefficients: Array  # ([class,] feature)
    left_out: Array  # each row's scores, had it not been fitted
    freedom: float  # the effective number of parameters
    matrix: Array
    curvatures: Array  # of each row's loss
    width: float
    details: logistic.Fit | None = None

    def covariance(self) -> Array:
        """Return the covariance of one class's coefficients."""
        scaled = self.matrix * (self.width * np.sqrt(self.curvatures))[:, None]
        values, vectors = np.linalg.eigh(scaled.T @ scaled)
        shrinkage = np.maximum(1 / (1 + np.maximum(values, 0)), 1e-12)
        return self.width**2 * (vectors * shrinkage) @ vectors.T


def row_weights(rows: PriorRows, costs: Array | None) -> Array | None:
    """Return weights that sum to the number of units, or None if they are all 1."""
    weights = rows.loss_weights(costs)
    return None if weights is None else weights * (rows.units / weights.sum())


def classification(matrix: Array, rows: PriorRows, costs: Array | None) -> Fit:
    """Fit a logistic regression, for two classes or more."""
    weights, size = row_weights(rows, costs), _typical_entry(matrix)
    if len(rows.classes) > 2:
        return _multinomial(matrix, rows, np.ones(len(rows)) if weights is None else weights, size)
    signed = matrix * rows.targets[:, None]
    # The rows of a group are near copies, so leaving out one must stand for leaving out all.
    shares = None if weights is None else (weights, weights / rows.weights(costs is not None))
    fit = logistic.fit(signed, SHRINKAGE * logistic.best_ridge(signed, size, shares).widths, shares)
    left_out = fit.left_out_margins * rows.targets
    return Fit(fit.coefficients, left_out, fit.freedom, matrix, fit.curvatures, fit.widths[0], fit)


def poisson(matrix: Array, center: float, rows: PriorRows) -> Fit:
    """Fit a Poisson regression, by reweighted least squares."""
    scores = np.log((rows.targets + rows.targets.mean()) / 2 + 0.1)
    for _ in range(5):
        rates = np.exp(scores)
        fit = regression(matrix, scores - center + rows.targets / rates - 1, rows, rates)
        scores = np.clip(center + matrix @ fit.coefficients, scores - 2, scores + 2)
    return fit


def quantile(matrix: Array, targets: Array, level: float, rows: PriorRows) -> Fit:
    """Fit a quantile, by Newton's steps on a smoothed pinball loss, with one curvature for all."""
    from scipy.special import ndtr

    fit = regression(matrix, targets, rows)
    scores = matrix @ fit.coefficients + np.quantile(targets - fit.left_out, level)
    gap = np.median(np.abs(targets - fit.left_out)) * len(rows) ** -0.2 + 1e-100
    for _ in range(QUANTILE_STEPS):
        standard = np.clip((targets - scores) / gap, -30, 30)
        density = (np.exp(-(standard**2) / 2).mean() + 1 / len(rows)) / (gap * np.sqrt(2 * np.pi))
        fit = regression(matrix, scores + (level - ndtr(-standard)) / density, rows)
        scores = (scores + matrix @ fit.coefficients) / 2
    return fit


def regression(matrix: Array, targets: Array, rows: PriorRows, precisions: Any = 1.0) -> Fit:
    """Fit by least squares, where leaving out a row has a closed form."""
    weights = rows.weights() * precisions
    left, values, right = np.linalg.svd(matrix * np.sqrt(weights)[:, None], full_matrices=False)
    projected, trials = left.T @ (targets * np.sqrt(weights)), []
    for penalty in (values[0] or 1.0) ** 2 * np.geomspace(1e-9, 1, 28):
        kept = values**2 / (values**2 + penalty)
        coefficients = right.T @ (values / (values**2 + penalty) * projected)
        leverage = np.minimum(left**2 @ kept / weights, 0.999)
        residuals = (targets - matrix @ coefficients) / (1 - leverage)
        trials.append(
            (
                np.average(precisions * residuals**2, weights=rows.weights()),
                penalty,
                coefficients,
                residuals,
                kept,
            )
        )
    variance, penalty, coefficients, residuals, kept = min(trials, key=lambda trial: trial[0])
    variance = max(variance, 1e-12 * np.mean(targets**2), 1e-200)
    width = float(np.sqrt(variance / penalty))
    return Fit(coefficients, targets - residuals, kept.sum(), matrix, weights / variance, width)


def _typical_entry(matrix: Array) -> float:
    """Return the power of 4 nearest the size of a typical row's entries."""
    lengths = np.hypot.reduce(matrix, axis=1, initial=0.0) / np.sqrt(matrix.shape[1])
    return 4.0 ** round(np.log(np.median(lengths) or 1.0) / np.log(4))


def _multinomial(matrix: Array, rows: PriorRows, weights: Array, size: float) -> Fit:
    folds, classes = rows.folds(FOLDS), len(rows.classes)
    large = matrix.size * classes > CROSS_VALIDATED_CELLS
    held = [folds == fold for fold in range(1 if large else FOLDS)]
    tested, places, scaled = np.any(held, axis=0), rows.places, matrix / size
    starts, best = [np.zeros((classes, matrix.shape[1]))] * len(held), None
    for width in np.geomspace(0.03, 10, 8):
        scores = np.zeros((len(rows), classes))
        for number, out in enumerate(held):
            starts[number] = _softmax(scaled, places, weights * ~out, width, starts[number])
            scores[out] = scaled[out] @ starts[number].T
        losses = log_sum_exp(scores) - scores[np.arange(len(rows)), places]
        if best is not None and (weights * losses)[tested].sum() > best[0]:
            break
        best = (weights * losses)[tested].sum(), width, scores, starts[0]
    assert best is not None
    _, width, scores, start = best
    coefficients = _softmax(scaled, places, weights, width, start) / size
    # Rows that no fold left out borrow the scores of rows of their own class that one did.
    for place in np.unique(places[tested]):
        others = np.flatnonzero(~tested & (places == place))
        scores[others] = np.resize(scores[tested & (places == place)], (len(others), classes))
    chances = normalized(matrix @ coefficients.T)
    curvatures = weights * (chances * (1 - chances)).mean(axis=1)
    squares = (width / size) ** 2 * curvatures @ matrix**2
    freedom = (classes - 1) * float(np.sum(squares / (1 + squares)))
    return Fit(coefficients, scores, freedom, matrix, curvatures, width / size)


def _softmax(matrix: Array, places: Array, weights: Array, width: float, start: Array) -> Array:
    """Fit every class's vector. scikit-learn would leave out a class that the rows lack."""
    from scipy.optimize import minimize

    def objective(flat: Array) -> tuple[float, Array]:
        scores, truths = matrix @ flat.reshape(start.shape).T, (np.arange(len(places)), places)
        slopes = normalized(scores)
        slopes[truths] -= 1
        value = weights @ (log_sum_exp(scores) - scores[truths]) + flat @ flat / (2 * width**2)
        return value, ((slopes * weights[:, None]).T @ matrix).ravel() + flat / width**2

    with warnings.catch_warnings(action="ignore"):
        options = {"maxiter": 200, "ftol": 1e-6}
        best = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return best.x.reshape(start.shape)
