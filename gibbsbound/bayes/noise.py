"""Unknown noise: its posterior, and a sweep's evidence integrated over its prior."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbsbound import distributions
from gibbsbound.arrays import Array, Frozen, log_sum_exp, normalized
from gibbsbound.bounds.reweighting import DensityOfStates, jackknife
from gibbsbound.losses.likelihoods import Likelihood

CELLS, REFINEMENTS = 200, 3
NEGLIGIBLE = 20.0  # nats under the likeliest cell
WIDEST = 1e6  # times the least noise that was sampled, where the prior has no end


@dataclass(frozen=True, eq=False)
class NoisePosterior(Frozen):
    """The posterior mass of narrow cells of the noise, and the evidence that they sum to."""

    prior: str
    noises: Array  # the middle of each cell, rising
    widths: Array
    masses: Array
    log_evidence: float
    log_evidence_se: float
    unsampled: float  # roughly the mass that lies beyond the sweep's coldest β

    def quantiles(self, shares: Any) -> Array:
        """Return the noise under which each share of the posterior lies."""
        return np.interp(shares, np.cumsum(self.masses) - self.masses / 2, self.noises)


def possible_share(prior: Any, likelihood: Likelihood) -> float:
    """Return the prior's mass on the levels of noise that the model allows."""
    return float(prior.cdf(likelihood.most_noise) - prior.cdf(0.0))


def integrate(
    density: DensityOfStates, m: int, likelihood: Likelihood, prior: Any
) -> NoisePosterior:
    """Integrate on ever finer cells, which close in on the posterior."""
    least, (low, high) = likelihood.noise(density.beta_max / m), prior.support()
    assert least is not None
    high = min(high, likelihood.most_noise, WIDEST * max(least, low, float(prior.median())))
    edges = np.geomspace(max(low, least, 1e-300), max(high, 1.001 * least), CELLS + 1)

    def log_evidence(noise: float, rows: int | None = 1) -> Array:
        row_beta = min(likelihood.row_beta(noise), density.beta_max / m)
        return density.replicates(m * row_beta, rows=rows)[0] + m * likelihood.constant(row_beta)

    for refinement in range(REFINEMENTS + 1):
        noises, masses = (edges[1:] + edges[:-1]) / 2, distributions.log_masses(prior, edges)
        logs = masses + [log_evidence(noise)[0] for noise in noises]
        kept = np.flatnonzero(logs >= logs.max() - NEGLIGIBLE)
        if refinement < REFINEMENTS:
            ends = edges[max(kept[0] - 1, 0)], edges[min(kept[-1] + 2, CELLS)]
            edges = np.geomspace(*ends, CELLS + 1)
    # The noise that the sweep did not reach is given the evidence of the least that it did.
    if cut := low < least and edges[0] <= least * (1 + 1e-9):
        masses[0] = distributions.log_masses(prior, np.array([max(low, 0.0), edges[1]]))[0]
    replicates = masses + np.transpose([log_evidence(noise, None) for noise in noises])
    value, error = jackknife(log_sum_exp(replicates))
    shares = normalized(replicates[0])
    return NoisePosterior(
        distributions.describe(prior), noises, np.diff(edges), shares,
        value - math.log(possible_share(prior, likelihood)), error, float(cut * shares[0]),
    )  # fmt: skip
