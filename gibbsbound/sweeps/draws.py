"""The weighted draws of one class, from which a `Path` reads every β."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gibbsbound.arrays import Array, Frozen, blocks, log_sum_exp, normalized, systematic
from gibbsbound.bounds.particles import Run
from gibbsbound.bounds.reweighting import DensityOfStates
from gibbsbound.certificates.assessment import Assessment
from gibbsbound.features import FeatureMap
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.sweeps.mixing import Mixing, predictions

DROPPED_SHARE = 0.01  # of a posterior's weight, whose loss from a certificate adds 0.01 nats
MOST_MEMBERS = 1024
LARGEST_ERROR = 1.0  # of log Z, in nats. Beyond it one run dominates, and the scatter says little


@dataclass(frozen=True, eq=False, kw_only=True)
class Draws(Frozen):
    """What independent chains kept on their rungs, or independent runs at their stages.

    Tempering leaves its `mixing`. Annealing leaves a `measure` and an `assessment`, which prove
    bounds.
    """

    name: str
    log_weight: float  # of the class
    features: FeatureMap
    betas: Array
    risks: Array  # (chain, draw, rung)
    coefficients: Array  # (chain, draw, rung[, class], feature)
    density: DensityOfStates
    # The errors are measured on one draw in every `stride`. Both are (chain, draw, rung, quantity).
    stride: int = 1
    statistics: Array | None = None
    test_errors: Array | None = None
    prior: LatentPrior | None = None  # a file of format 1 or 2 has none
    probes: Array | None = None  # the features of some rows, if the class is not linear
    mixing: Mixing | None = None
    measure: Array | None = None  # log μ_i, without the class's weight
    assessment: Assessment | None = None  # of the draws, in their flat order

    @cached_property
    def log_masses(self) -> Array:
        """The log of the prior mass that each draw stands for, up to a constant."""
        if self.measure is not None:
            return self.measure
        log_z = np.array([self.density.log_z(beta) for beta in self.betas])
        risks, places = np.unique(self.risks, return_inverse=True)
        parts = (
            -np.outer(risks[block], self.betas) - log_z for block in blocks(len(risks), len(log_z))
        )
        return -np.concatenate(list(map(log_sum_exp, parts)))[places].reshape(self.risks.shape)

    @cached_property
    def faults(self) -> tuple[tuple[float, str], ...]:
        """Each reason for distrust, with the hottest β that it shows at."""
        if self.mixing:
            return *self.mixing.faults(), *self.density.faults
        for beta in () if self.density.faults else self.betas.tolist():
            if (error := self.density.at(beta).log_z_se) > LARGEST_ERROR:
                fault = (
                    f"the runs disagree (log Z has an error of {error:.1f} at beta = {beta:.4g})"
                )
                return ((beta, fault),)
        return self.density.faults

    def is_anchored(self, beta: float) -> bool:
        """Whether the rungs from `beta` to one of the anchors passed every check."""
        if self.mixing is None or any(beta > hottest for hottest, _ in self.density.faults):
            return False
        below, above = self.betas[self.betas <= beta][-1], self.betas[self.betas >= beta][0]
        return any(
            all(failed > max(anchor, above) for failed, _ in self.mixing.faults(min(anchor, below)))
            for anchor in self.mixing.anchors
        )

    @property
    def flat(self) -> Array:
        """The coefficients, with one axis for all the draws."""
        return self.coefficients.reshape(-1, *self.coefficients.shape[3:])

    def weights(self, beta: float) -> Array:
        """Return those of the `flat` draws in the posterior at some β."""
        return normalized((self.log_masses - beta * self.risks).ravel())

    def rounding(self, beta: float) -> float:
        """Return the nats by which float32 may have moved log Z(β)."""
        nats = self.mixing.rounding if self.mixing else None
        return 0.0 if nats is None else float(np.interp(beta, self.betas, nats))

    def means(self, values: Array, beta: float, replicates: int) -> Array:
        """Return the mean at `beta` of the measured draws' values, and then without each batch."""
        log_weights = (self.log_masses - beta * self.risks)[:, :: self.stride]
        weights = np.exp(log_weights - log_weights.max())
        sums = np.einsum("cdr,cdrq->cdq", weights, values)
        sums = np.concatenate([sums, weights.sum(axis=2, keepdims=True)], axis=2)
        total = sums.sum(axis=(0, 1))
        parts = (
            np.array_split(sums.reshape(-1, len(total)), replicates - 1) if replicates > 1 else []
        )
        rows = np.array([total, *(total - (1 - 1e-9) * part.sum(axis=0) for part in parts)])
        return rows[:, :-1] / rows[:, -1:]

    def members(self, beta: float) -> tuple[Array, Run]:
        """Return the flat places of the particles that matter at `beta`, and those as a run.

        Any subset is covered by the same event, and pays for the mass that it leaves out.
        """
        assert self.measure is not None
        exponents = (self.measure - beta * self.risks).ravel()
        order = np.argsort(-exponents, kind="stable")[:MOST_MEMBERS]
        enough = np.searchsorted(np.cumsum(normalized(exponents)[order]), 1 - DROPPED_SHARE)
        places = np.sort(order[: enough + 1])
        log_z = float(log_sum_exp(exponents[places])) + self.log_weight
        weights, risks = normalized(exponents[places]), self.risks.ravel()[places]
        return places, Run(self.flat[places], weights, risks, beta, log_z)

    def diagnostics(self, scale_free: bool) -> dict[str, Any]:
        """Return the columns of `Path.diagnostics`."""
        if self.mixing is None:
            points = [self.density.at(beta) for beta in self.betas]
            sizes = [1 / np.sum(self.members(beta)[1].weights ** 2) for beta in self.betas]
            columns = {name: [getattr(p, name) for p in points] for name in ("log_z", "log_z_se")}
            return {"class": self.name, "beta": self.betas, "particles": sizes, **columns}
        traces = self.coefficients.reshape(*self.risks.shape, -1)
        if self.probes is not None:
            traces = predictions(self.features.scorer, self.probes, traces, scale_free)
        return {"class": self.name, **self.mixing.table(traces)}


def resample(
    parts: Sequence[Draws],
    log_weights: Sequence[Array],
    features: Any,
    size: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return coefficients and risks, resampled within each chain and kept in time order."""
    coefficients, risks = [], []
    for chain in range(len(parts[0].risks)):
        weights = [values[chain].ravel() for values in log_weights]
        times = np.concatenate([np.linspace(0, 1, len(values)) for values in weights])
        order = np.argsort(times, kind="stable")
        picks = order[systematic(normalized(np.concatenate(weights)[order]), size, rng)]
        risks.append(np.concatenate([part.risks[chain].ravel() for part in parts])[picks])
        classes = parts[0].coefficients.shape[3:-1] if features.scorer.is_linear else ()
        chosen, start = np.empty((size, *classes, features.size)), 0
        for part in parts:
            draws = part.coefficients[chain].reshape(-1, *part.coefficients.shape[3:])
            mine = (start <= picks) & (picks < start + len(draws))
            taken = draws[picks[mine] - start]
            chosen[mine] = (
                taken if features is part.features else features.include(taken, part.features)
            )
            start += len(draws)
        coefficients.append(chosen)
    return np.array(coefficients), np.array(risks)
