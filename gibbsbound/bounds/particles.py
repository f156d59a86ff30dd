"""The bounds that a certified run proves. docs/guarantee.md has the argument."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbsbound.arrays import Array

Bound = Callable[[Any, float], float]  # from a predictor's risk or statistics, and its KL


@dataclass(frozen=True)
class Guarantees:
    """Three bounds on a loss in [0, 1] that hold together, and what they were computed from."""

    empirical_risk: float
    kl: float
    gibbs: float
    vote: float
    single: float
    single_index: int


def guarantees(
    bound: Bound,
    log_z: float,
    beta: float,
    particles: Array,
    weights: Array,
    sampler_risks: Array,
    risks: Array,
    score: Bound | None = None,
) -> Guarantees:
    """Bound the ensemble, its vote, and the single particle with the least `score`.

    The measure μ_i = Ẑ·W_i·exp(β·L_i) takes `sampler_risks`, since those are what the run was
    weighted by. The empirical side takes `risks`, from the code that predicts: a number for each
    particle, or a row of statistics that starts with one.
    """
    kl = max(0.0, -log_z - beta * float(weights @ sampler_risks))
    mean = np.minimum(1.0, weights @ risks)
    gibbs = bound(mean, kl)

    lengths = description_lengths(log_z, beta, particles, weights, sampler_risks)
    errors = risks.reshape(len(weights), -1)[:, 0]
    # Only a particle with a shorter description than all the more accurate ones is likely to win.
    order = np.lexsort((lengths, errors))
    front = order[np.unique(np.minimum.accumulate(lengths[order]), return_index=True)[1]]
    rank = score or bound
    index = min((rank(risks[i], float(lengths[i])), errors[i], int(i)) for i in front)[2]
    single = bound(risks[index], float(lengths[index]))
    return Guarantees(float(np.ravel(mean)[0]), kl, gibbs, min(1.0, 2 * gibbs), single, index)


def description_lengths(
    log_z: float, beta: float, particles: Array, weights: Array, sampler_risks: Array
) -> Array:
    """Return −log μ_i, which stands for the KL in the bound on particle i alone."""
    with np.errstate(divide="ignore"):
        log_masses = log_z + np.log(weights) + beta * sampler_risks
    # Particles with equal coefficients are one classifier, which has the sum of their masses.
    first: dict[bytes, int] = {}
    copies = np.array([first.setdefault(row.tobytes(), i) for i, row in enumerate(particles)])
    merged = np.full(len(copies), -np.inf)
    np.logaddexp.at(merged, copies, log_masses)
    return np.maximum(0.0, -merged[copies])
