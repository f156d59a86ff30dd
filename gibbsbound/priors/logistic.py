"""Ridge logistic regression on signed rows, with what a learned prior needs from it.

scikit-learn's has no penalty for each feature, no posterior variances and no leave-one-out.
"""

from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array

RIDGE, TOGETHER = 0.5, 0.1  # the penalties of `blend`, tuned on the tables of docs/tightness.md

# Each row's weight, and the weight that goes when it is left out; None if all are 1.
Shares = tuple[Array, Array] | None


@dataclass(frozen=True, eq=False)
class Fit:
    """The mode under the prior N(0, widths²), and Laplace's approximation around it."""

    widths: Array
    coefficients: Array
    variances: Array
    left_out_margins: Array  # roughly each row's margin, had it not been fitted
    freedom: float  # the effective number of parameters
    curvatures: Array  # of each row's weighted loss
    shares: Shares

    @property
    def loss(self) -> float:
        """The mean logistic loss of rows left out."""
        weights = None if self.shares is None else self.shares[0]
        return float(np.average(np.logaddexp(0, -self.left_out_margins), weights=weights))


def fit(signed: Array, widths: Array, shares: Shares = None) -> Fit:
    """Fit by damped Newton steps, in the rows' span if that is the smaller space."""
    rows, (weights, removed) = signed * widths, shares or (1.0, 1.0)
    span = np.linalg.qr(rows.T)[0] if rows.shape[1] > len(rows) else np.eye(rows.shape[1])
    rows = rows @ span

    def objective(point: Array) -> float:
        return float((weights * np.logaddexp(0, -rows @ point)).sum() + point @ point / 2)

    point = np.zeros(rows.shape[1])
    for _ in range(50):
        wrong = np.exp(-np.logaddexp(0, rows @ point))
        curvature = wrong * (1 - wrong)
        scaled = rows * np.sqrt(weights * curvature)[:, None]
        hessian = scaled.T @ scaled + np.eye(len(point))
        gradient = rows.T @ (weights * wrong) - point
        step, present = np.linalg.solve(hessian, gradient), objective(point)
        if step @ gradient < 1e-4:
            break
        while objective(point + step) > present:
            step /= 2
        point += step

    covariance = np.linalg.inv(hessian)
    leverage = removed * np.einsum("ij,ij->i", rows @ covariance, rows)
    learnt = np.einsum("ij,ij->i", span @ (np.eye(len(point)) - covariance), span)
    return Fit(
        widths=widths,
        coefficients=widths * (span @ point),
        variances=widths**2 * (1 - learnt),
        left_out_margins=rows @ point
        - wrong * leverage / np.maximum(1 - curvature * leverage, 1e-3),
        freedom=float(learnt.sum()),
        curvatures=weights * curvature,
        shares=shares,
    )


def best_ridge(signed: Array, entry: float, shares: Shares) -> Fit:
    """Widen a common prior until rows left out stop gaining from it, for a typical `entry`."""
    best = None
    for width in np.geomspace(0.1, 10, 9):
        trial = fit(signed, np.full(signed.shape[1], width / entry), shares)
        if best is not None and trial.loss > best.loss:
            break
        best = trial
    assert best is not None
    return best


def by_relevance(signed: Array, start: Fit, rounds: int) -> Fit:
    """Give each feature a width that suits its coefficient, which favours a few strong ones."""
    for _ in range(rounds):
        squares = start.coefficients**2 + start.variances
        start = fit(signed, np.sqrt(0.9 * squares + 0.1 * squares.mean()), start.shares)
    return start


def blend(signed: Array, weights: Array | None, intercept: bool) -> Array:
    """Fit weights for some models' scores, which are not negative and are shrunk together."""
    from scipy.optimize import minimize

    shares, members = np.ones(len(signed)) if weights is None else weights, slice(intercept, None)

    def objective(point: Array) -> tuple[float, Array]:
        margins, apart = signed @ point, np.zeros_like(point)
        apart[members] = point[members] - point[members].mean()
        pull, wrong = RIDGE * point + TOGETHER * apart, np.exp(-np.logaddexp(0, margins))
        return shares @ np.logaddexp(0, -margins) + pull @ point / 2, pull - (
            shares * wrong
        ) @ signed

    limits = [(None if place < intercept else 0, None) for place in range(signed.shape[1])]
    return minimize(objective, np.zeros(len(limits)), jac=True, bounds=limits).x
