"""Problems with exact answers, computed without any of the package's code."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from scipy.stats import norm, qmc

import gibbsbound as gb

PLAIN = gb.Linear(intercept=False, standardize=False)


@dataclass
class States:
    """Classifiers that stand for the whole prior, each with its mass and its risk."""

    coefficients: np.ndarray
    masses: np.ndarray
    risks: np.ndarray

    def log_z(self, beta):
        return logsumexp(-beta * self.risks, b=self.masses)

    def mean(self, values, beta):
        return softmax(np.log(self.masses) - beta * self.risks) @ values

    def risk(self, beta):
        return self.mean(self.risks, beta)

    def kl(self, beta):
        return -self.log_z(beta) - beta * self.risk(beta)


def arcs(X, y):
    """Under N(0, I) in two dimensions, the loss is constant on arcs. The axes cut them too."""
    angles = np.arctan2(X[:, 1], X[:, 0])
    cuts = np.r_[angles + np.pi / 2, angles - np.pi / 2, np.arange(4) * np.pi / 2] % (2 * np.pi)
    edges = np.r_[np.unique(cuts), 2 * np.pi]
    middles = (edges[1:] + edges[:-1]) / 2
    directions = np.c_[np.cos(middles), np.sin(middles)]
    risks = (y[:, None] * (X @ directions.T) <= 0).mean(axis=0)
    return States(directions, np.diff(edges) / (2 * np.pi), risks)


@cache
def sobol(dimension):
    """Evenly spread points that stand for N(0, I)."""
    points = norm.ppf(qmc.Sobol(dimension, seed=0).random_base2(18))
    points.setflags(write=False)
    return points


def horseshoe(dimension, scale):
    """The same for the horseshoe: normal draws, each times the size of a Cauchy draw."""
    normal, others = np.split(sobol(2 * dimension), 2, axis=1)
    return scale * normal * np.tan(np.pi / 2 * norm.cdf(others))


def quadrature(features, y, transform=lambda z: z):
    """Quasi-Monte Carlo over coefficients transform(z), z ~ N(0, I): for few features, small β."""
    coefficients = transform(sobol(features.shape[1]))
    risks = (coefficients @ (features * y[:, None]).T <= 0).mean(axis=1)
    return States(coefficients, np.full(len(risks), 1 / len(risks)), risks)


def line(rows, dimension=2, noise=0.1, seed=0):
    """Gaussian inputs, labelled by the sign of the first and then flipped at random."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, dimension))
    return X, np.where((X[:, 0] > 0) != (rng.random(rows) < noise), 1, -1)


def line_risk(coefficients, noise):
    """The true risks of classifiers through the origin, on the source of `line`."""
    angles = np.arctan2(np.linalg.norm(coefficients[..., 1:], axis=-1), coefficients[..., 0])
    # All zeros, which a sparse prior can give, tie on every row.
    return np.where(coefficients.any(axis=-1), noise + (1 - 2 * noise) * angles / np.pi, 1.0)


class Planes:
    """Independent two-dimensional problems in separate planes of a rotated space."""

    def __init__(self, planes, rows_each, seed=0):
        problems = [line(rows_each, seed=(seed, plane)) for plane in range(planes)]
        self.parts = [arcs(*problem) for problem in problems]
        X = np.zeros((planes, rows_each, planes, 2))
        for plane, (points, _) in enumerate(problems):
            X[plane, :, plane] = points
        rotation = np.linalg.qr(np.random.default_rng(seed).standard_normal((2 * planes,) * 2))[0]
        self.X = X.reshape(-1, 2 * planes) @ rotation
        self.y = np.concatenate([labels for _, labels in problems])

    def log_z(self, beta):
        return sum(part.log_z(beta / len(self.parts)) for part in self.parts)

    def risk(self, beta):
        return np.mean([part.risk(beta / len(self.parts)) for part in self.parts])

    def kl(self, beta):
        return -self.log_z(beta) - beta * self.risk(beta)


def z_score(values, truth):
    """How many standard errors the mean of independent values is from the truth."""
    values = np.asarray(values, float)
    error = values.std(axis=0, ddof=1) / len(values) ** 0.5
    return np.abs(values.mean(axis=0) - truth) / (error + 1e-100)


def screening(rows, share=0.05, seed=0):
    rng = np.random.default_rng(seed)
    sick = rng.random(rows) < share
    X = rng.normal(size=(rows, 3)) + sick[:, None] * [2.0, 1, 0]
    return pd.DataFrame(X, columns=["a", "b", "c"]), np.where(sick, "sick", "healthy")
