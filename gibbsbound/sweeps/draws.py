"""What the chains of one class returned, and whether it can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound.arrays import Array, blocks, freeze, log_sum_exp, normalized, systematic
from gibbsbound.bounds.reweighting import FEWEST_DRAWS, DensityOfStates
from gibbsbound.features import FeatureMap, OneOf, SideBySide
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.models.polynomial import Monomials
from gibbsbound.models.scorers import Scorer

RISK_R_HAT = 1.05
DIRECTION_R_HAT = 1.1  # looser, because it is the worst of many
LEAST_SWAP_RATE = 0.05
LEAST_ACCEPTANCE = 0.01
ENOUGH_TRIPS = 50
MOST_ROUNDING = 0.5  # nats of an energy, beyond which the draws are of another distribution
PROBES = 12  # rows on which the predictions of a class that is not linear are diagnosed


@dataclass(frozen=True, eq=False, kw_only=True)
class Rungs:
    """What independent chains or runs kept of one class, at each of some β."""

    name: str
    log_weight: float
    features: FeatureMap
    betas: Array
    risks: Array  # (chain, draw, rung)
    coefficients: Array  # (chain, draw, one of the coldest rungs[, class], feature)
    # The errors are measured on one draw in every `stride`. Both are (chain, draw, rung, quantity).
    stride: int = 1
    statistics: Array | None = None
    test_errors: Array | None = None
    prior: LatentPrior | None = None  # a file of format 1 or 2 has none
    probes: Array | None = None  # their features

    def __post_init__(self) -> None:
        freeze(self)

    def faults(self) -> list[tuple[float, str]]:
        """Return each reason for distrust, with the hottest β that it shows at."""
        raise NotImplementedError

    def rounding_at(self, beta: float) -> float:
        """Return the nats by which float32 may have moved log Z(β)."""
        return 0.0

    def log_mixture(self, density: DensityOfStates) -> Array:
        """Return each draw's log density under all the rungs together, relative to the prior."""
        raise NotImplementedError

    def means(self, values: Array, log_weights: Array, replicates: int) -> Array:
        """Return the weighted mean of measured draws' values, and then without each batch."""
        weights = np.exp(log_weights - log_weights.max())
        sums = np.einsum("cdr,cdrq->cdq", weights, values)
        sums = np.concatenate([sums, weights.sum(axis=2, keepdims=True)], axis=2)
        total = sums.sum(axis=(0, 1))
        parts = (
            np.array_split(sums.reshape(-1, len(total)), replicates - 1) if replicates > 1 else []
        )
        rows = np.array([total, *(total - (1 - 1e-9) * part.sum(axis=0) for part in parts)])
        return rows[:, :-1] / rows[:, -1:]


@dataclass(frozen=True, eq=False, kw_only=True)
class Draws(Rungs):
    """Tempering chains on one ladder."""

    direction_r_hats: Array  # the worst on each rung whose coefficients are kept
    acceptance: Array  # on each rung
    swap_rates: Array  # between each rung and the next
    round_trips: int
    risk_ceilings: Array | None = None  # on each rung, what the true mean risk cannot exceed
    budget: int | None = None  # the rounds at which chains that had not mixed were stopped

    rounding: Array | None = None  # on each rung, of the energies: see `rounding_at`

    def rounding_at(self, beta: float) -> float:
        return 0.0 if self.rounding is None else float(np.interp(beta, self.betas, self.rounding))

    def unmixed(self) -> Array:
        """Return whether the chains disagree on each rung, which longer ones may cure."""
        unmixed = np.zeros(len(self.betas), bool)
        if self.risks.shape[1] >= FEWEST_DRAWS:
            failed = np.any([failed for _, _, failed, _ in self._mixing_checks()], axis=0)
            unmixed[-len(failed) :] = failed
        return unmixed

    def faults(self) -> list[tuple[float, str]]:
        if self.risks.shape[1] < FEWEST_DRAWS:
            return [(0.0, f"{self.risks.shape[1]} draws a chain are too few to judge")]
        swaps, acceptance = self.swap_rates, self.acceptance
        # Round trips renew a rung from the prior, however few of its own steps are taken.
        stuck = (acceptance < LEAST_ACCEPTANCE) & (self.round_trips < ENOUGH_TRIPS)
        checks = [
            (self.betas[1:], swaps, swaps < LEAST_SWAP_RATE, "rungs do not overlap (swap rate"),
            (self.betas, acceptance, stuck, "a trace is stuck (acceptance"),
            *self._mixing_checks(),
        ]
        if self.risk_ceilings is not None:
            excess = self.risks.mean(axis=(0, 1)) - self.risk_ceilings
            fault = (
                "better classifiers were missed, as the features differ hugely in size: "
                "rescale them or use standardize=True (excess risk"
            )
            checks.append((self.betas, excess, excess > 0, fault))
        if self.rounding is not None:
            fault = "float32 is too coarse: centre or rescale the target and the columns (nats lost"
            checks.append((self.betas, self.rounding, self.rounding > MOST_ROUNDING, fault))
        found = [
            (float(betas[rung]), f"{fault} {values[rung]:.2f} at beta = {betas[rung]:.4g})")
            for betas, values, failed, fault in checks
            for rung in np.flatnonzero(failed)[:1]
        ]
        if found and self.budget:
            stopped = f"the chains were stopped by their budget, at {self.budget:,} rounds"
            found.append((min(found)[0], stopped))
        return found

    def _mixing_checks(self) -> list[tuple[Array, Array, Array, str]]:
        """Return for each R-hat its rungs, its values, where it fails, and the fault's name."""
        directions, recorded = self.direction_r_hats, self.betas[-len(self.direction_r_hats) :]
        risks = split_r_hat(self.risks[:, :, -len(recorded) :])
        return [
            (recorded, values, values > limit, f"the {name} have not mixed (R-hat")
            for name, values, limit in (
                ("risks", risks, RISK_R_HAT),
                (
                    "coefficients" if self.probes is None else "predictions",
                    directions,
                    DIRECTION_R_HAT,
                ),
            )
        ]

    def log_mixture(self, density: DensityOfStates) -> Array:
        log_z = np.array([density.replicates(rung, rows=1)[0][0] for rung in self.betas])
        risks, places = np.unique(self.risks, return_inverse=True)
        parts = (
            -np.outer(risks[block], self.betas) - log_z for block in blocks(len(risks), len(log_z))
        )
        return np.concatenate(list(map(log_sum_exp, parts)))[places].reshape(self.risks.shape)


def split_r_hat(values: Array) -> Array:
    """Return the plain split R-hat of (chain, draw, ...) values, for all trailing axes at once.

    It equals ArviZ's ``method="split"``, but importing ArviZ takes longer than most runs. Traces
    that all hold one value get about 1, and traces stuck at different values get a huge number.
    """
    half = values.shape[1] // 2
    if half < 2:
        return np.full(values.shape[2:], np.inf)
    halves = [*values[:, :half], *values[:, -half:]]
    within = np.mean([part.var(axis=0, ddof=1) for part in halves], axis=0)
    between = np.var([part.mean(axis=0) for part in halves], axis=0, ddof=1)
    return np.sqrt((half - 1) / half + between / (within + 1e-20))


def predictions(scorer: Scorer, probes: Array, coefficients: Array, scale_free: bool) -> Array:
    """Return some rows' scores in the place of coefficients, which may have symmetries."""
    flat = coefficients.reshape(-1, coefficients.shape[-1])
    parts = (scorer.scores(probes, flat[block]) for block in blocks(len(flat), flat.shape[1]))
    scores = np.concatenate(list(parts), axis=1).swapaxes(0, 1)
    scores = scores - scores.mean(axis=2, keepdims=True) if scores.ndim == 3 else scores
    scores = scores.reshape(*coefficients.shape[:-1], -1)
    if scale_free:
        return scores / np.maximum(np.linalg.norm(scores, axis=-1, keepdims=True), 1e-300)
    return scores


def common_features(parts: Sequence[Rungs], classes: int) -> Any:
    """Return a map in which the draws of all the parts can be written."""
    maps = [part.features for part in parts]
    if len(maps) > 1 and not all(own.scorer.is_linear for own in maps):
        return OneOf(tuple(maps), classes)
    polynomials = [own for own in maps if isinstance(own, Monomials)]
    if len(polynomials) < len(maps):
        return maps[0] if len(maps) == 1 else SideBySide(tuple(maps))
    top = max(polynomials, key=lambda features: features.degree)
    return replace(top, intercept=any(own.intercept for own in maps))


def resample(
    parts: Sequence[Rungs],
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
            own = part.coefficients[chain].reshape(-1, *part.coefficients.shape[3:])
            mine = (start <= picks) & (picks < start + len(own))
            taken = own[picks[mine] - start]
            chosen[mine] = (
                taken if features is part.features else features.include(taken, part.features)
            )
            start += len(own)
        coefficients.append(chosen)
    return np.array(coefficients), np.array(risks)
