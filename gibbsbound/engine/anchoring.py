"""A second estimate of log Z on one rung, by importance sampling, for a posterior with one mode.

Tempering's error adds up rung by rung from the prior. This estimate goes there directly.
"""

import math
from dataclasses import replace

import numpy as np

from gibbsbound.arrays import Array, blocks, log_mean_exp, log_sum_exp, normalized
from gibbsbound.bounds.reweighting import DensityOfStates, jackknife
from gibbsbound.engine.target import Target

FREEDOM = 100  # of the Student proposal, whose tails are heavier than any such posterior's
FEWEST_EFFECTIVE = 1000  # proposals; with fewer, the weights' scatter understates the error
PROPOSALS_PER_VISIT = 4  # of a chain to a rung, which takes some twenty times a proposal's work


def anchored(
    density: DensityOfStates,
    target: Target,
    betas: Array,
    draws: Array,
    proposals: int,
    rng: np.random.Generator,
) -> DensityOfStates:
    """Correct a density by proposals that are fitted to the `draws` on the last of some rungs."""
    batches, beta = len(density.log_masses) - 1, betas[-1]
    fit, number = _fit(target, beta, draws), proposals // batches + 1
    logs = np.array([_log_weights(target, beta, *fit, number, rng) for _ in range(batches)])
    if not 1 / np.sum(normalized(logs.ravel()) ** 2) >= FEWEST_EFFECTIVE:
        return density
    each = log_mean_exp(logs)
    direct = np.array(
        [log_mean_exp(each), *(log_mean_exp(np.delete(each, n)) for n in range(batches))]
    )
    tempered = density.replicates(beta)[0]
    variances = jackknife(tempered)[1] ** 2, jackknife(direct)[1] ** 2
    shifts = (direct - tempered) * variances[0] / sum(variances)
    # Each rung added a like share of the error, so the correction to a risk's mass grows evenly
    # from the prior's mean risk to the last rung's. It is scaled to move log Z there by `shifts`.
    risks = [density.replicates(rung, rows=1)[1][0] for rung in betas[::-1]]
    shares = np.interp(density.risks, risks, np.linspace(1, 0, len(betas)))
    exponents = density.log_masses[0] - np.outer([beta, 0], density.risks)
    cold, hot = normalized(exponents) @ shares
    masses = density.log_masses + np.outer(shifts, shares / (cold - hot))
    return replace(density, log_masses=masses - log_sum_exp(masses)[:, None])


def _fit(target: Target, beta: float, draws: Array) -> tuple[Array, Array]:
    """Return a mean and a covariance's factor, which are exact if the posterior is Gaussian.

    They match the gradients as well as the draws (Seyboldt and others' metric in nutpie).
    """
    gradients = draws + beta / target.weight() * target.gradients(draws)
    root = _power(np.cov(draws.T), 0.5)
    factor = root @ _power(np.cov((gradients @ root).T), -0.25)
    return draws.mean(axis=0) - factor @ factor.T @ gradients.mean(axis=0), factor


def _power(matrix: Array, exponent: float) -> Array:
    values, axes = np.linalg.eigh(np.atleast_2d(matrix))
    return axes * np.maximum(values, 1e-100) ** exponent @ axes.T


def _log_weights(
    target: Target, beta: float, mean: Array, factor: Array, number: int, rng: np.random.Generator
) -> Array:
    size, logs = target.size, np.empty(number)
    constant = math.lgamma((FREEDOM + size) / 2) - math.lgamma(FREEDOM / 2)
    constant -= size / 2 * math.log(FREEDOM / 2) + np.linalg.slogdet(factor)[1]
    for block in blocks(number, 16 * size):
        steps = rng.standard_normal((block.stop - block.start, size))
        steps *= np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (len(steps), 1)))
        positions = mean + steps @ factor.T
        totals = target.totals(positions)
        proposal = constant - (FREEDOM + size) / 2 * np.log1p(_squares(steps) / FREEDOM)
        logs[block] = -_squares(positions) / 2 - beta * totals / target.weight() - proposal
    return logs


def _squares(vectors: Array) -> Array:
    return np.einsum("ij,ij->i", vectors, vectors)
