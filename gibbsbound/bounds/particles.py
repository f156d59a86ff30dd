"""The bounds that a certified run proves. docs/guarantee.md has the argument."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array


@dataclass(frozen=True)
class Guarantees:
    """Three bounds that hold together, and what they were computed from."""

    empirical_risk: float
    kl: float
    gibbs: float
    vote: float
    single: float
    single_index: int


def guarantees(
    bound: Callable[[float, float], float],
    log_z: float,
    beta: float,
    particles: Array,
    weights: Array,
    sampler_risks: Array,
    risks: Array,
) -> Guarantees:
    """Bound the ensemble, its vote and its best single particle.

    The measure μ_i = Ẑ·W_i·exp(β·L_i) takes `sampler_risks`, since those are what the run was
    weighted by. The empirical side takes `risks`, from the code that predicts.
    """
    risk = min(1.0, float(weights @ risks))
    kl = max(0.0, -log_z - beta * float(weights @ sampler_risks))
    gibbs = bound(risk, kl)

    with np.errstate(divide="ignore"):
        log_masses = log_z + np.log(weights) + beta * sampler_risks
    # Particles with equal coefficients are one classifier, which has the sum of their masses.
    first: dict[bytes, int] = {}
    copies = np.array([first.setdefault(row.tobytes(), i) for i, row in enumerate(particles)])
    merged = np.full(len(copies), -np.inf)
    np.logaddexp.at(merged, copies, log_masses)
    lengths = np.maximum(0.0, -merged[copies])
    # Only a particle with a shorter description than all the more accurate ones can win.
    order = np.lexsort((lengths, risks))
    front = order[np.unique(np.minimum.accumulate(lengths[order]), return_index=True)[1]]
    singles = [(bound(float(risks[i]), float(lengths[i])), risks[i], int(i)) for i in front]
    single, _, index = min(singles)
    return Guarantees(risk, kl, gibbs, min(1.0, 2 * gibbs), single, index)
