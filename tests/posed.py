"""Small problems whose answers quadrature or algebra gives."""

import numpy as np
from scipy import stats

import gibbsbound as gb

rng = np.random.default_rng(0)
X = rng.normal(size=(160, 2))
y = X @ [1.0, -0.5] + rng.normal(size=160)
DATA, TEST = (X[:60], y[:60]), (X[60:], y[60:])
PRIOR = {"slope": stats.norm(np.zeros(2), 2)}
QUICK = {"seed": 0, "effort": 0.1}


def gaussian(w, data):
    """Takes one point or many."""
    return (data[1] - w @ data[0].T) ** 2 / 2 + np.log(2 * np.pi) / 2


def gaussian_gradient(w, data):
    return (w @ data[0].T - data[1]) @ data[0] / len(data[1])


def regression(**options):
    return gb.Problem(
        **{"loss": gaussian, "prior": PRIOR, "data": DATA, "vectorized": True} | options
    )


def exact_posterior(X, y, row_beta=1.0):
    covariance = np.linalg.inv(row_beta * X.T @ X + np.eye(2) / 4)
    return row_beta * covariance @ X.T @ y, covariance


def exact_log_z(X, y, row_beta=1.0):
    marginal = stats.multivariate_normal(np.zeros(len(y)), 4 * X @ X.T + np.eye(len(y)) / row_beta)
    constant = np.log(2 * np.pi / row_beta) - row_beta * np.log(2 * np.pi)
    return marginal.logpdf(y) + len(y) / 2 * constant
