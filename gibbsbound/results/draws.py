"""What the chains of one class returned, and whether it can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, freeze, log_sum_exp, normalized, systematic
from gibbsbound.bounds.reweighting import DensityOfStates
from gibbsbound.features.monomials import FeatureMap

RISK_R_HAT = 1.05
DIRECTION_R_HAT = 1.1  # looser, because it is the worst of many
LEAST_SWAP_RATE = 0.05
LEAST_ACCEPTANCE = 0.01
FEWEST_DRAWS = 50  # in a chain


@dataclass(frozen=True, eq=False, kw_only=True)
class Draws:
    """Independent chains on one ladder, for one class."""

    name: str
    log_weight: float
    features: FeatureMap
    betas: Array
    risks: Array  # (chain, draw, rung)
    coefficients: Array  # (chain, draw, one of the coldest rungs, feature)
    direction_r_hats: Array  # the worst on each of those rungs
    acceptance: Array  # on each rung
    swap_rates: Array  # between each rung and the next
    round_trips: int
    risk_ceilings: Array | None = None  # on each rung, what the true mean risk cannot exceed

    def __post_init__(self) -> None:
        freeze(self)

    def faults(self) -> list[tuple[float, str]]:
        """Return each reason for distrust, with the hottest β that it shows at."""
        if self.risks.shape[1] < FEWEST_DRAWS:
            return [(0.0, f"{self.risks.shape[1]} draws a chain are too few to judge")]
        recorded = self.betas[-len(self.direction_r_hats) :]
        risk_r_hats = split_r_hat(self.risks[:, :, -len(recorded) :])
        swaps, directions, acceptance = self.swap_rates, self.direction_r_hats, self.acceptance
        checks = [
            (self.betas[1:], swaps, swaps < LEAST_SWAP_RATE, "rungs do not overlap (swap rate"),
            (self.betas, acceptance, acceptance < LEAST_ACCEPTANCE, "a trace is stuck (acceptance"),
            (recorded, risk_r_hats, risk_r_hats > RISK_R_HAT, "the risks have not mixed (R-hat"),
            (recorded, directions, directions > DIRECTION_R_HAT,
             "the coefficients have not mixed (R-hat"),
        ]  # fmt: skip
        if self.risk_ceilings is not None:
            excess = self.risks.mean(axis=(0, 1)) - self.risk_ceilings
            fault = (
                "better classifiers were missed, as the features differ hugely in size: "
                "rescale them or use standardize=True (excess risk"
            )
            checks.append((self.betas, excess, excess > 0, fault))
        return [
            (float(betas[rung]), f"{fault} {values[rung]:.2f} at beta = {betas[rung]:.4g})")
            for betas, values, failed, fault in checks
            for rung in np.flatnonzero(failed)[:1]
        ]

    def log_weights(self, density: DensityOfStates, beta: float) -> Array:
        """Return the log weights that turn the draws of all rungs into draws at `beta`."""
        log_z = np.array([density.replicates(rung, rows=1)[0][0] for rung in self.betas])
        risks, places = np.unique(self.risks, return_inverse=True)
        log_mixture = log_sum_exp(-np.outer(risks, self.betas) - log_z)
        return (-beta * risks - log_mixture)[places].reshape(self.risks.shape)


def split_r_hat(values: Array) -> Array:
    """Return the plain split R-hat of (chain, draw, ...) values, for all trailing axes at once.

    It equals ArviZ's ``method="split"``, but importing ArviZ takes longer than most runs. Traces
    that all hold one value get about 1, and traces stuck at different values get a huge number.
    """
    half = values.shape[1] // 2
    if half < 2:
        return np.full(values.shape[2:], np.inf)
    halves = np.concatenate([values[:, :half], values[:, -half:]])
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    between = halves.mean(axis=1).var(axis=0, ddof=1)
    return np.sqrt((half - 1) / half + between / (within + 1e-20))


def resample(
    parts: Sequence[Draws],
    log_weights: Sequence[Array],
    features: FeatureMap,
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
        chosen, start = np.empty((size, features.size)), 0
        for part in parts:
            own = part.coefficients[chain].reshape(-1, part.features.size)
            mine = (start <= picks) & (picks < start + len(own))
            chosen[mine] = part.features.embed(own[picks[mine] - start], features)
            start += len(own)
        coefficients.append(chosen)
    return np.array(coefficients), np.array(risks)
