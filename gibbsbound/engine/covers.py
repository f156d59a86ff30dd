"""A mixture that covers a posterior. Walkers leap to draws from it, whose weights also give Z."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from gibbsbound.arrays import Array, Frozen, blocks, log_mean_exp, log_sum_exp, normalized
from gibbsbound.bounds.reweighting import BATCHES
from gibbsbound.engine.crowds import PRIOR, Crowd
from gibbsbound.engine.walkers import Walkers

COMPONENTS = 1, 3, 10, 30  # that are tried
POINTS_PER_AXIS = 4  # the fewest for each component
ITERATIONS = 6
GAIN = 0.05  # nats a point, which more components must bring
FAR = 8.0  # nats below the least density of a cover's own points, besides one for each axis
FREEDOM = 10  # of each Student distribution, besides one for each axis
MEMORY = 4  # about the rounds for which a walker keeps its weight


@dataclass(frozen=True, eq=False)
class Cover(Frozen):
    """Student distributions with some `shares`, `means` and `factors` of their scale matrices."""

    shares: Array
    means: Array
    factors: Array

    def joined(self, others: Sequence["Cover"], share: float) -> "Cover":
        """Return a mixture in which any `others` divide some `share` evenly."""
        if not others:
            return self
        shares = [(1 - share) * self.shares, *(share / len(others) * c.shares for c in others)]
        means, factors = (
            [getattr(c, name) for c in (self, *others)] for name in ("means", "factors")
        )
        return Cover(*map(np.concatenate, (shares, means, factors)))

    def draw(self, number: int, rng: Generator) -> Array:
        """Return independent points."""
        size, parts = self.means.shape[1], rng.choice(len(self.shares), number, p=self.shares)
        noise = rng.standard_normal((number, size))
        noise *= np.sqrt((FREEDOM + size) / rng.chisquare(FREEDOM + size, (number, 1)))
        return self.means[parts] + np.einsum("nij,nj->ni", self.factors[parts], noise)

    def log_parts(self, points: Array) -> Array:
        """Return each component's log density times its share, (component, point).

        As with the prior's `energies`, the normal distribution's constant is left out.
        """
        (inverses, shifts, constants), size = self._terms, points.shape[1]
        units = (inverses.reshape(-1, size) @ points.T).reshape(-1, size, len(points)) - shifts
        distances = np.einsum("kip,kip->kp", units, units)
        return constants - (FREEDOM / 2 + size) * np.log(1 + distances / (FREEDOM + size))

    def log_weights(self, points: Array, totals: Array, beta: float) -> Array:
        """Return the log of the prior times exp(−β·total), over this density."""
        logs = [
            log_sum_exp(self.log_parts(points[block]), axis=0)
            for block in blocks(len(points), 16 * self.means.size)
        ]
        return -PRIOR.energies(points) - beta * totals - np.concatenate(logs)

    @cached_property
    def _terms(self) -> tuple[Array, Array, Array]:
        inverses, size = np.linalg.inv(self.factors), self.means.shape[1]
        half = (FREEDOM + size) / 2
        student = math.lgamma(half + size / 2) - math.lgamma(half) - size / 2 * math.log(half)
        constants = np.log(self.shares) - np.linalg.slogdet(self.factors)[1] + student
        return inverses, inverses @ self.means[..., None], constants[:, None]


def fitted(points: Array, others: Array, rng: Generator) -> tuple[Cover, float]:
    """Fit a mixture with as many components as suit some `others`, which were drawn apart.

    Also return the share of those that strayed far from all the `points`, into other modes.
    """
    score, size = -math.inf, points.shape[1]
    most = max(1, len(points) / (POINTS_PER_AXIS * (size + 1)))
    for number in (number for number in COMPONENTS if number <= most):
        cover = fit(points, number, rng)
        own, tested = (log_sum_exp(cover.log_parts(some), axis=0) for some in (points, others))
        if (trimmed := np.sort(tested)[len(tested) // 20 :].mean()) > score + GAIN:
            best, score = cover, trimmed
    # The finest cover shows best whether there is a gap.
    is_stray = tested < np.quantile(own, 0.01) - FAR - size
    every = np.vstack([points, others])
    return _improved(every, normalized(best.log_parts(every).T).T, 2), float(is_stray.mean())


def fit(points: Array, number: int, rng: Generator) -> Cover:
    """Fit so many components by EM, from centres that are far apart (Arthur and Vassilvitskii)."""
    units = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-300)
    nearest, gaps = np.zeros(len(points), int), np.full(len(points), 1e100)
    for place in range(number):
        centre = units[np.argmax(gaps / rng.standard_exponential(len(gaps)))]
        distances = np.square(units - centre).sum(axis=1)
        nearest[distances < gaps], gaps = place, np.minimum(gaps, distances)
    return _improved(points, nearest == np.arange(number)[:, None], ITERATIONS * (number > 1))


def leap(
    target: Crowd, walkers: Walkers, beta: float, cover: Cover, tries: int, rng: Generator
) -> tuple[Array, Array]:
    """Let each walker stay, or go to one of some draws, by their weights (Tjelmeland, 2004).

    Return the log weights: the walkers' own, and those of their `tries`.
    """
    number = len(walkers.totals)
    drawn = cover.draw(number * tries, rng)
    points = np.vstack([walkers.positions, drawn])
    totals = np.concatenate([walkers.totals, target.totals(drawn)])
    logs = cover.log_weights(points, totals, beta).reshape(tries + 1, number)
    picks = np.argmax(logs + rng.gumbel(size=logs.shape), axis=0) * number + np.arange(number)
    walkers.positions[:], walkers.totals[:] = points[picks], totals[picks]
    return logs[0], logs[1:].T


def log_z(held: Array, tried: Array) -> tuple[Array, float]:
    """Return log Z and its jackknife's replicates, and the share of the posterior that is covered.

    This is bridge sampling (Meng and Wong, 1996) from the log weights of `leap`, by walker. The
    terms of both its means are bounded, so a cover that misses some mode only adds to the error.
    """
    # Where the weights are over this, the walkers know better than the draws.
    odds, estimate = MEMORY * tried.size / held.size, float(np.median(held))
    for _ in range(4):
        turn = estimate + math.log(odds)
        sums = [
            (1 / (1 + np.exp(np.minimum(excess, 500)))).reshape(BATCHES, -1).mean(axis=1)
            for excess in (turn - tried, held - turn)
        ]
        above, below = (np.append(s.mean(), (s.sum() - s) / (BATCHES - 1)) + 1e-300 for s in sums)
        estimate = (replicates := turn + np.log(above / below))[0]
    return replicates, float(below[0])


def efficiency(cover: Cover, target: Crowd, beta: float, number: int, rng: Generator) -> float:
    """Return the effective share of a number of draws."""
    points = cover.draw(number, rng)
    logs = cover.log_weights(points, target.totals(points), beta)
    return (
        float(np.exp(2 * log_mean_exp(logs) - log_mean_exp(2 * logs)))
        if logs.max() > -np.inf
        else 0.0
    )


def _improved(points: Array, memberships: Array, iterations: int) -> Cover:
    cover = _of_members(points, memberships)
    for _ in range(iterations):
        cover = _of_members(points, normalized(cover.log_parts(points).T).T)
    return cover


def _of_members(points: Array, memberships: Array) -> Cover:
    """Return the components with some memberships, (component, point)."""
    memberships = memberships[memberships.sum(axis=1) >= 1]
    counts, size = memberships.sum(axis=1), points.shape[1]
    means = memberships @ points / counts[:, None]
    offsets = points.T - means[..., None]
    scatters = (offsets * memberships[:, None]) @ offsets.swapaxes(1, 2)
    # A component with few points takes its shape from the others.
    usual = scatters.sum(axis=0) / counts.sum()
    usual += np.diag(1e-12 * usual.diagonal() + 1e-28)
    covariances = (scatters + (size + 2) * usual) / (counts + size + 2)[:, None, None]
    values, axes = np.linalg.eigh(covariances)
    widths = np.sqrt(np.maximum(values, 1e-15 * values[:, -1:]))
    return Cover(counts / counts.sum(), means, axes * widths[:, None])
