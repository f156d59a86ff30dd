"""The bounds that a certified run proves. docs/guarantee.md has the argument."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbsbound.arrays import Array

Bound = Callable[[Any, float], float]  # from a predictor's risk or statistics, and its KL

# float64 resolves 4e-6 nats at this size, so 10^5 roundings in one direction lose under half a nat.
LARGEST_ENERGY = 2e10
# The mean of μ(1) is 1, so a faithful run's KL is below −t with a chance of at most exp(−t).
LEAST_KL = -20.0


@dataclass(frozen=True)
class Guarantees:
    """Two bounds on a loss in [0, 1] that hold together, and what they were computed from."""

    empirical_risk: float
    kl: float
    gibbs: float
    single: float
    single_index: int


def arithmetic_fault(log_z: float, beta: float, weights: Array, sampler_risks: Array) -> str | None:
    """Say why a run's KL cannot be trusted, if it cannot."""
    with np.errstate(all="ignore"):
        energies = beta * sampler_risks
        size, kl = abs(log_z) + weights @ np.abs(energies), -log_z - weights @ energies
    if not np.isfinite(size):
        return "The run's log Z or its energies are not finite numbers, so it has no KL."
    if size > 2 * LARGEST_ENERGY:
        return (
            f"The KL is the difference of numbers near {size / 2:.2g}, so rounding may have eaten "
            f"it. Beta times the mean loss must stay under {LARGEST_ENERGY:g}."
        )
    if kl < LEAST_KL:
        return f"The KL came out at {kl:.3g} nats, which a faithful run all but never gives."
    return None


def divergence(log_z: float, beta: float, weights: Array, sampler_risks: Array) -> float:
    """Return the KL that a run's weighted particles pay."""
    # Unlike Python's, NumPy's maximum keeps a NaN, which every bound then refuses.
    return float(np.maximum(0.0, -log_z - beta * float(weights @ sampler_risks)))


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
    """Bound the ensemble, and the single particle with the least `score`.

    The measure μ_i = Ẑ·W_i·exp(β·L_i) takes `sampler_risks`, since those are what the run was
    weighted by. The empirical side takes `risks`, from the code that predicts: a number for each
    particle, or a row of statistics that starts with one.
    """
    kl = divergence(log_z, beta, weights, sampler_risks)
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
    return Guarantees(float(np.ravel(mean)[0]), kl, gibbs, single, index)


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
