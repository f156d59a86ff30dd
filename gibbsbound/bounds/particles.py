"""The bounds that a certified run proves. docs/guarantee.md has the argument."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.statements import Statement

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


class Run(NamedTuple):
    """Weighted particles at one β. They carry the measure μ_i = Ẑ·W_i·exp(β·L_i).

    The L_i are `sampler_risks`, since those are what the run was weighted by.
    """

    particles: Array
    weights: Array
    sampler_risks: Array
    beta: float
    log_z: float

    @classmethod
    def none(cls, coefficients: Array) -> "Run":
        """Return what stands for a run, for one predictor that never saw the bound's rows."""
        return cls(coefficients[None], np.ones(1), np.zeros(1), 0.0, 0.0)

    @property
    def kl(self) -> float:
        """What the weighted particles pay."""
        # Unlike Python's, NumPy's maximum keeps a NaN, which every bound then refuses.
        return float(
            np.maximum(0.0, -self.log_z - self.beta * float(self.weights @ self.sampler_risks))
        )

    def fault(self) -> str | None:
        """Say why the KL cannot be trusted, if it cannot."""
        with np.errstate(all="ignore"):
            energies = self.beta * self.sampler_risks
            size = abs(self.log_z) + self.weights @ np.abs(energies)
            kl = -self.log_z - self.weights @ energies
        if not np.isfinite(size):
            return "The run's log Z or its energies are not finite numbers, so it has no KL."
        if size > 2 * LARGEST_ENERGY:
            return (
                f"The KL is the difference of numbers near {size / 2:.2g}, so rounding may have "
                f"eaten it. Beta times the mean loss must stay under {LARGEST_ENERGY:g}."
            )
        if kl < LEAST_KL:
            return f"The KL came out at {kl:.3g} nats, which a faithful run all but never gives."
        return None

    def guarantees(self, statement: Statement, statistics: Array) -> Guarantees:
        """Bound the ensemble, and the best single particle.

        Their `statistics` must come from the code that predicts.
        """
        mean, lengths = np.minimum(1.0, self.weights @ statistics), self.description_lengths()
        errors = statistics[:, 0]
        # Only a particle with a shorter description than all more accurate ones is likely to win.
        order = np.lexsort((lengths, errors))
        front = order[np.unique(np.minimum.accumulate(lengths[order]), return_index=True)[1]]
        scores = (
            (statement.score(statistics[i], float(lengths[i])), errors[i], int(i)) for i in front
        )
        index = min(scores)[2]
        single = statement.bound(statistics[index], float(lengths[index]))
        return Guarantees(float(mean[0]), self.kl, statement.bound(mean, self.kl), single, index)

    def description_lengths(self) -> Array:
        """Return −log μ_i, which stands for the KL in the bound on particle i alone."""
        with np.errstate(divide="ignore"):
            log_masses = self.log_z + np.log(self.weights) + self.beta * self.sampler_risks
        # Particles with equal coefficients are one classifier, which has the sum of their masses.
        first: dict[bytes, int] = {}
        copies = np.array([first.setdefault(w.tobytes(), i) for i, w in enumerate(self.particles)])
        merged = np.full(len(copies), -np.inf)
        np.logaddexp.at(merged, copies, log_masses)
        return np.maximum(0.0, -merged[copies])
