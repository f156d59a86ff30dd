"""The standard tests of nested samplers, each with its log evidence by quadrature.

Each loss is minus a log likelihood. It takes one point or many, and Numba can compile it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import integrate, special, stats

import gibbsbound as gb

SHELL = np.log(0.1 * np.sqrt(2 * np.pi))


class Landscape(NamedTuple):
    """A loss under a uniform prior on a cube."""

    loss: Callable
    low: float
    high: float
    size: int
    log_evidence: Callable[[], float]

    def problem(self, loss=None, **options):
        prior = stats.uniform(np.full(self.size, self.low), self.high - self.low)
        return gb.Problem(loss or self.loss, {"x": prior}, **options)


def eggbox(w):
    return -((2 + np.cos(w[..., 0] / 2) * np.cos(w[..., 1] / 2)) ** 5)


def shells(w):
    squares, across = (w * w).sum(axis=-1) + 3.5**2, 7 * w[..., 0]
    left, right = np.sqrt(squares + across) - 2, np.sqrt(squares - across) - 2
    return SHELL - np.logaddexp(-50 * left**2, -50 * right**2)


def rosenbrock(w):
    return (100 * (w[..., 1:] - w[..., :-1] ** 2) ** 2 + (1 - w[..., :-1]) ** 2).sum(axis=-1)


def middles(low, high, cells):
    return low + (np.arange(cells) + 0.5) * (high - low) / cells


def eggbox_evidence(cells=1500):
    grid = middles(0, 10 * np.pi, cells)
    return special.logsumexp(-eggbox(np.stack(np.meshgrid(grid, grid), -1))) - 2 * np.log(cells)


def shells_evidence(size):
    sphere = 2 * np.pi ** (size / 2) / special.gamma(size / 2)
    one = integrate.quad(lambda r: r ** (size - 1) * stats.norm.pdf(r, 2, 0.1), 1, 3)[0]
    return np.log(2 * sphere * one) - size * np.log(12)


def rosenbrock_evidence(size=10, cells=1500):
    """Each coordinate meets only the next, so the integral is a product of matrices."""
    grid = middles(-5, 5, cells)
    link = np.exp(-rosenbrock(np.stack(np.meshgrid(grid, grid, indexing="ij"), -1))) / cells
    masses = np.full(cells, 1 / cells)
    for _ in range(size - 1):
        masses = masses @ link
    return np.log(masses.sum())


LANDSCAPES = {
    "eggbox": Landscape(eggbox, 0, 10 * np.pi, 2, eggbox_evidence),
    **{
        f"shells, d = {size}": Landscape(shells, -6, 6, size, partial(shells_evidence, size))
        for size in (2, 5, 10)
    },
    "Rosenbrock": Landscape(rosenbrock, -5, 5, 10, rosenbrock_evidence),
}
