"""The particles that annealing runs kept of one class, and the measure that they carry."""

from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, log_sum_exp, normalized
from gibbsbound.bounds.reweighting import DensityOfStates
from gibbsbound.certificates.assessment import Assessment
from gibbsbound.sweeps.draws import Rungs

DROPPED_SHARE = 0.01  # of a posterior's weight, whose loss from a certificate adds 0.01 nats
MOST_MEMBERS = 1024
LARGEST_ERROR = 1.0  # of log Z, in nats. Beyond it one run dominates, and the scatter says little


@dataclass(frozen=True, eq=False, kw_only=True)
class Particles(Rungs):
    """Runs stand in the place of chains, and kept stages in that of rungs."""

    log_masses: Array  # log μ_i, without the class's weight
    assessment: Assessment  # of the particles, in their flat order
    brier_statistics: Array | None
    on_subsets: bool

    def density(self, beta_max: float, batches: int) -> DensityOfStates:
        """Return μ by risk, and then without each of some batches of the runs."""
        runs, masses = len(self.risks), self.log_masses.reshape(len(self.risks), -1)
        stays = np.arange(runs) * batches // runs != np.arange(batches)[:, None]
        others = np.where(stays, np.log(runs / stays.sum(axis=1, keepdims=True)), -np.inf)
        rows = np.vstack([masses.ravel(), (others[..., None] + masses).reshape(batches, -1)])
        faults = tuple(self.faults()) if self.on_subsets else ()
        return DensityOfStates(self.risks.ravel(), rows, beta_max, faults)

    def faults(self) -> list[tuple[float, str]]:
        if self.on_subsets:
            return [
                (0.0, "the runs read subsets of the rows, so log Z and the KL are no estimates")
            ]
        density = self.density(self.betas[-1], len(self.risks))
        errors = ((beta, density.at(beta).log_z_se) for beta in self.betas)
        return [
            (
                float(beta),
                f"the runs disagree (log Z has an error of {error:.1f} at beta = {beta:.4g})",
            )
            for beta, error in errors
            if error > LARGEST_ERROR
        ][:1]

    def log_mixture(self, density: DensityOfStates) -> Array:
        return -self.log_masses

    def members(self, beta: float) -> tuple[Array, Array, float]:
        """Return the flat places of the particles that matter at `beta`, their weights and log Ẑ.

        Any subset is covered by the same event, and pays for the mass that it leaves out.
        """
        exponents = (self.log_masses - beta * self.risks).ravel()
        order = np.argsort(-exponents, kind="stable")[:MOST_MEMBERS]
        enough = np.searchsorted(np.cumsum(normalized(exponents)[order]), 1 - DROPPED_SHARE)
        places = np.sort(order[: enough + 1])
        log_z = float(log_sum_exp(exponents[places])) + self.log_weight
        return places, normalized(exponents[places]), log_z
