"""The bounds that a certified run proves. docs/guarantee.md has the argument."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gibbsbound.arrays import Array


class Guarantees(NamedTuple):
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
    weights: Array,
    sampler_risks: Array,
    risks: Array,
    copies: Array,
) -> Guarantees:
    """Bound the ensemble, its vote and its best single particle.

    The measure μ_i = Ẑ·W_i·exp(β·L_i) takes `sampler_risks`, since those are what the run was
    weighted by. The empirical side takes `risks`, from the code that predicts. Particles with
    the same number in `copies` have equal coefficients.
    """
    risk = min(1.0, float(weights @ risks))
    kl = max(0.0, -log_z - beta * float(weights @ sampler_risks))
    gibbs = bound(risk, kl)

    with np.errstate(divide="ignore"):
        log_masses = log_z + np.log(weights) + beta * sampler_risks
    merged = np.full(copies.max() + 1, -np.inf)
    np.logaddexp.at(merged, copies, log_masses)
    lengths = np.maximum(0.0, -merged[copies])
    # Only a particle with a shorter description than all the more accurate ones can win.
    order = np.lexsort((lengths, risks))
    front = order[np.unique(np.minimum.accumulate(lengths[order]), return_index=True)[1]]
    singles = [(bound(float(risks[i]), float(lengths[i])), risks[i], int(i)) for i in front]
    single, _, index = min(singles)
    return Guarantees(risk, kl, gibbs, min(1.0, 2 * gibbs), single, index)
