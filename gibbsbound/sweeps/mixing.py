"""How tempering chains fared, and whether they can be trusted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbsbound.arrays import Array, Frozen, blocks
from gibbsbound.bounds.reweighting import FEWEST_DRAWS, split_r_hat
from gibbsbound.features import Scorer
from gibbsbound.sweeps import diagnostics

RISK_R_HAT = 1.05
DIRECTION_R_HAT = 1.1  # looser, because it is the worst of many
LEAST_SWAP_RATE = 0.05
LEAST_ACCEPTANCE = 0.01
ENOUGH_TRIPS = 50
MOST_ROUNDING = 0.5  # nats of an energy, beyond which the draws are of another distribution
PROBES = 12  # rows on which the predictions of a class that is not linear are diagnosed
DIAGNOSED_COEFFICIENTS = 8  # on each rung: the worst by a quick R-hat go to ArviZ


@dataclass(frozen=True, eq=False, kw_only=True)
class Mixing(Frozen):
    """The record of independent chains on one ladder."""

    betas: Array
    risks: Array  # (chain, draw, rung)
    direction_r_hats: Array  # the worst on each rung whose coefficients are kept
    directions: str  # what those are of: "coefficients" or "predictions"
    acceptance: Array  # on each rung
    swap_rates: Array  # between each rung and the next
    round_trips: int
    risk_ceilings: Array | None = None  # on each rung, what the true mean risk cannot exceed
    rounding: Array | None = None  # on each rung, the nats by which float32 may have moved log Z
    budget: int | None = None  # the rounds at which chains that had not mixed were stopped
    anchors: tuple[float, ...] = ()  # the β whose log Z is from runs, and not from the hotter rungs

    def lacks(self) -> Array:
        """Return how many times as long the chains would have to be, to agree on each rung.

        R-hat² − 1 falls in proportion to their length.
        """
        lacks = np.zeros(len(self.betas))
        if self.risks.shape[1] >= FEWEST_DRAWS:
            each = [(values**2 - 1) / (limit**2 - 1) for _, values, limit in self._r_hats()]
            lacks[-len(each[0]) :] = np.max(each, axis=0)
        return lacks

    def faults(self, hottest: float = 0.0) -> list[tuple[float, str]]:
        """Return each reason to distrust the rungs from the `hottest` on, with its own β."""
        if self.risks.shape[1] < FEWEST_DRAWS:
            return [(0.0, f"{self.risks.shape[1]} draws a chain are too few to judge")]
        swaps, acceptance = self.swap_rates, self.acceptance
        # Round trips renew a rung from the prior, however few of its own steps are taken.
        stuck = (acceptance < LEAST_ACCEPTANCE) & (self.round_trips < ENOUGH_TRIPS)
        checks = [
            (self.betas[1:], swaps, swaps < LEAST_SWAP_RATE, "rungs do not overlap (swap rate"),
            (self.betas, acceptance, stuck, "a trace is stuck (acceptance"),
            *(
                (
                    self.betas[-len(values) :],
                    values,
                    values > limit,
                    f"the {name} have not mixed (R-hat",
                )
                for name, values, limit in self._r_hats()
            ),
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
        faults = [
            (float(betas[rung]), f"{fault} {values[rung]:.2f} at beta = {betas[rung]:.4g})")
            for betas, values, failed, fault in checks
            for rung in np.flatnonzero(failed & (betas >= hottest))[:1]
        ]
        if faults and self.budget:
            stopped = f"the chains were stopped by their budget, at {self.budget:,} rounds"
            faults.append((min(faults)[0], stopped))
        return faults

    def _r_hats(self) -> list[tuple[str, Array, float]]:
        """Return what each R-hat is of, its values on the rungs that keep draws, and its limit."""
        risks = split_r_hat(self.risks[:, :, -len(self.direction_r_hats) :])
        return [
            ("risks", risks, RISK_R_HAT),
            (self.directions, self.direction_r_hats, DIRECTION_R_HAT),
        ]

    def table(self, traces: Array) -> dict[str, Any]:
        """Return a column for each diagnostic of the rungs, given their coefficients' `traces`."""
        suspects = np.argsort(-split_r_hat(traces))[:, :DIAGNOSED_COEFFICIENTS]
        traces = np.take_along_axis(traces, suspects[None, None], axis=3)
        worst = diagnostics.statistics(traces.reshape(*traces.shape[:2], -1))
        r_hat, ess, mcse = (
            worst[name].reshape(suspects.shape) for name in ("r_hat", "ess", "mcse")
        )
        return {
            "beta": self.betas,
            "acceptance": self.acceptance,
            "swap_rate": np.append(self.swap_rates, np.nan),
            "round_trips": self.round_trips,
            **{f"risk_{name}": value for name, value in diagnostics.statistics(self.risks).items()},
            "coefficient_r_hat": np.fmax.reduce(r_hat, axis=1),
            "coefficient_ess": np.fmin.reduce(ess, axis=1),
            "coefficient_mcse": np.fmax.reduce(mcse, axis=1),
        }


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


def verdict(problems: tuple[str, ...], settings: Mapping[str, Any]) -> str:
    """Say whether chains converged, and if not, why not and which `settings` to change."""
    if not problems:
        return "The convergence checks passed."
    cures = ["more effort"]
    cures += [f"a smaller {name}" for name in ("beta", "beta_max") if name in settings]
    cures += ["more draws"] * ("draws" in settings)
    cures += ["method='tempering'"] * (settings.get("method") == "metropolis")
    if settings.get("within", True):
        cures += ["or certify, whose bound does not depend on mixing"]
    return f"Not converged: {'; '.join(problems)}. Try {', '.join(cures)}."
