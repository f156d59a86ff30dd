"""How well a posterior's draws predict test rows, and each training row had it been left out.

Without a row, the posterior is the same one reweighted by exp(+β·its share of the mean loss). That
weight is tempered, but the likelihood that is averaged under it is not.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array, blocks
from gibbsbound.bounds import pareto
from gibbsbound.bounds.reweighting import BATCHES
from gibbsbound.losses.base import Loss
from gibbsbound.losses.likelihoods import GaussianNoise, Likelihood
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.tables.outcomes import Incurred
from gibbsbound.tables.rows import Rows

CACHED = 8  # times the usual number of blocks, so that one stays in the processor's cache


@dataclass(frozen=True, eq=False)
class Pointwise:
    """Each row's predictive scores, and the tail index of the weights behind them."""

    rows: Rows
    log_losses: Array
    errors: Array
    vote_errors: Array
    tail_indices: Array
    monte_carlo_error: float  # of the mean log loss

    def means(self, prefix: str, costs: tuple[float, ...] | None) -> dict[str, float]:
        """Return the mean of each score, with its standard error over the independent units."""
        columns: dict[str, float] = {}
        for name, values, own_costs in (
            ("log_loss", self.log_losses, None),
            ("error", self.errors, costs),
            ("vote_error", self.vote_errors, costs),
        ):
            weights, units = self.rows.loss_weights(own_costs), self.rows.units
            shares = 1 / len(values) if weights is None else weights / weights.sum()
            with np.errstate(invalid="ignore"):  # infinite noise gives an infinite log loss
                mean = float(np.sum(shares * values))
                spread = np.sum(np.bincount(self.units, shares * (values - mean)) ** 2)
            error = math.sqrt(spread * units / (units - 1)) if units > 1 else math.inf
            columns |= {f"{prefix}_{name}": mean, f"{prefix}_{name}_se": error}
        return columns | {f"{prefix}_log_loss_mcse": self.monte_carlo_error}

    @cached_property
    def units(self) -> Array:
        """A number for each row's unit."""
        groups = self.rows.groups
        return np.arange(len(self.rows)) if groups is None else np.unique_inverse(groups)[1]


@dataclass(frozen=True, eq=False)
class Predictive:
    """Distinct draws in the order of their chains, and the noise that each is read at."""

    ensemble: Ensemble
    loss: Loss
    risks: Array
    betas: Array
    row_betas: Array
    energy_costs: tuple[float, ...] | None
    is_normal: bool  # whether a row's score is normal under the posterior

    @cached_property
    def likelihood(self) -> Likelihood | None:
        """The Bayesian's model, if the loss has one."""
        return self.loss.likelihood(len(self.ensemble.outcome.classes))

    def log_densities(self, losses: Array) -> Array:
        """Return log p(y | x, h), (row, draw)."""
        return self._constants - self.row_betas * losses

    def left_out(self, rows: Rows) -> Pointwise:
        """Score each of the bound's rows under the posterior that lacks its unit."""
        self.ensemble.design.features.require_left_out(self.risks)
        weights = rows.loss_weights(self.energy_costs or self.ensemble.outcome.costs)
        return self._score(rows, np.ones(len(rows)) if weights is None else weights)

    def tested(self, rows: Rows) -> Pointwise:
        """Score rows under the posterior as it is."""
        return self._score(rows, None)

    def _score(self, rows: Rows, row_weights: Array | None) -> Pointwise:
        ensemble, figures, shares = self.ensemble, np.empty((4, len(rows))), rows.weights()
        influence, risks = np.zeros((2, len(self.betas)))
        total = 1.0 if row_weights is None else row_weights.sum()
        two_weights = self.loss.is_error and len(rows.classes) == 2 and rows.groups is None
        two_weights = two_weights and not np.ptp(self.betas)
        for places, starts in _whole_units(rows, ensemble.scorer.width(ensemble.coefficients)):
            scores = np.concatenate(
                [s for _, s in ensemble.scores(rows.table, rows.indices[places])]
            )
            targets, weights = rows.targets[places], ensemble.weights
            losses = np.asarray(self.loss.values(scores, targets), float)
            if row_weights is not None:
                row_shares = row_weights[places] / total
                risks += row_shares @ losses
                if two_weights:
                    figures[:, places], slopes = self._without_one_label(losses, row_shares)
                    pulls = slopes @ losses / rows.units
                    influence += weights * (pulls - pulls @ weights)
                    continue
                weights, figures[3, places] = self._without(losses, row_shares, starts)
            weights = np.broadcast_to(weights, losses.shape)
            figures[1:3, places] = self._errors(scores, losses, targets, weights)
            figures[0, places], pulls, tails = self._log_losses(
                scores, losses, targets, weights, row_weights is None
            )
            influence += shares[places] @ pulls / rows.units
            if tails is not None:
                figures[3, places] = tails
        if row_weights is not None:
            self._check_rows(risks, rows.targets)
        batches = np.array([part.sum() for part in np.array_split(influence, BATCHES)])
        return Pointwise(rows, *figures, math.sqrt(BATCHES * batches.var(ddof=1)))  # type: ignore[call-arg]

    def _without(self, losses: Array, shares: Array, starts: Array) -> tuple[Array, Array]:
        """Return the draws' weights without each row's unit, and their tail index."""
        ratios, sizes = losses * shares[:, None], np.diff(starts, append=len(losses))
        if grouped := len(starts) < len(losses):
            ratios = np.add.reduceat(ratios, starts)
        ratios *= self.betas
        if np.ptp(self.betas):
            ratios -= self._constants  # the draws differ in their noise, which the row bore on too
        if self.loss.is_error:
            # Smoothing would blur the few values that these weights take.
            reach = self.betas.max() * np.add.reduceat(shares, starts)
            tails = pareto.bounded_index(reach, 1 / np.sum(self.ensemble.weights**2))
        else:
            tails = pareto.smooth_tails(ratios)
        ratios -= ratios.max(axis=1, keepdims=True)
        weights = np.exp(ratios, out=ratios)
        weights *= self.ensemble.weights
        weights /= weights.sum(axis=1, keepdims=True)
        return weights.repeat(sizes, axis=0) if grouped else weights, tails.repeat(sizes)

    def _without_one_label(self, wrong: Array, shares: Array) -> tuple[Array, Array]:
        """Score left-out rows of two classes from the share of the draws that err on each.

        Also return the slope of each log density in that share.
        """
        weights, reach = self.ensemble.weights, self.betas[0] * shares
        known, right = np.minimum(wrong @ weights, 1.0), np.exp(-np.minimum(reach, 300))
        total = known + (1 - known) * right
        errors, flip = known / total, math.expm1(-min(self.row_betas[0], 30))
        constant = np.nan if self.likelihood is None else self._constants[0]
        tails = pareto.bounded_index(reach, 1 / np.sum(weights**2))
        figures = np.array([-constant - np.log1p(flip * errors), errors, errors > 0.5, tails])
        slopes = flip / (1 + flip * errors) * right / total**2
        return figures, slopes if self.likelihood else np.full_like(slopes, np.nan)

    def _errors(self, scores: Array, losses: Array, targets: Array, weights: Array) -> Array:
        """Return the errors of one draw and of the vote, or of a regression's mean."""
        outcome = self.ensemble.outcome
        each = losses if self.loss.is_error else outcome.errors(scores, targets)
        errors = np.einsum("rd,rd->r", weights, each)
        if isinstance(outcome, Incurred):
            return np.array([errors, np.full(len(errors), np.nan)])  # it is a loss of one draw
        if len(outcome.classes) == 2:
            return np.array([errors, errors > 0.5])
        decisions = outcome.decide(scores)
        if outcome.classes:
            votes = [np.sum(weights, 1, where=decisions == k) for k in range(scores.shape[2])]
            together = np.argmax(votes, axis=0)
        else:
            together = np.einsum("rd,rd->r", weights, decisions)
        return np.array([errors, outcome.mistakes(together, targets)])

    def _log_losses(
        self, scores: Array, losses: Array, targets: Array, weights: Array, tested: bool
    ) -> tuple[Array, Array, Array | None]:
        """Return the log losses, each draw's pull on them, and for `tested` rows a tail index."""
        rows, likelihood = len(losses), self.likelihood
        if likelihood is None or not np.isfinite(self._constants).all():
            unknown = np.full(rows, np.nan if likelihood is None else np.inf)
            return unknown, np.full(losses.shape, np.nan), unknown if tested else None
        if tested and self.is_normal:
            assert isinstance(likelihood, GaussianNoise)
            deviations = scores - (means := scores @ self.ensemble.weights)[:, None]
            variances, residuals = deviations**2 @ self.ensemble.weights, targets - means
            exact = likelihood.normal_mixture(residuals, variances, self.row_betas[0])
            logs, by_mean, by_variance = exact[..., None]
            pulls = by_mean * deviations + by_variance * (deviations**2 - variances[:, None])
            return -logs[:, 0], weights * pulls, np.zeros(rows)
        logs = self.log_densities(losses)
        logs -= (tops := logs.max(axis=1, keepdims=True))
        tails = None
        if tested and self.loss.is_error:
            tails = pareto.bounded_index(np.full(rows, self.row_betas.max()), logs.shape[1])
        elif tested:
            tails = pareto.smooth_tails(logs.copy())
        parts = np.exp(logs, out=logs)
        parts *= weights
        sums = np.maximum(parts.sum(axis=1, keepdims=True), 1e-300)
        parts /= sums
        parts -= weights
        return -(np.log(sums) + tops)[:, 0], parts, tails

    def _check_rows(self, risks: Array, targets: Array) -> None:
        mean, known = self.ensemble.weights @ risks, self.ensemble.weights @ self.risks
        slack = 0.5 / len(targets) if self.loss.is_error else 1e-6 * self.loss.unit(targets)
        if abs(mean - known) > slack + 1e-3 * abs(known):
            raise ValueError(
                f"These are not the training rows: the draws' mean loss on them is {mean:.6g}, "
                f"not {known:.6g}. Pass all the rows that were sampled on, in their order."
            )

    @cached_property
    def _constants(self) -> Array:
        assert self.likelihood is not None
        row_betas, places = np.unique_inverse(self.row_betas)
        return np.array(list(map(self.likelihood.constant, row_betas)))[places]


def warn_of_tails(where: str) -> None:
    """Say that some scores rest on too few draws."""
    notices.warn(
        f"The predictive scores cannot be trusted {where}: the weights' tail index (pareto_k) is "
        f"over {pareto.GOOD_INDEX}, so a few draws decide some rows. Look for outliers, or refit "
        "without those rows.",
        notices.ConvergenceWarning,
    )


def _whole_units(rows: Rows, width: int) -> Iterator[tuple[Array, Array]]:
    """Yield the places of blocks of rows that split no group, and where each unit starts."""
    if rows.groups is None:
        order = starts = np.arange(len(rows))
    else:
        order = np.argsort(rows.groups, kind="stable")
        starts = np.flatnonzero(np.diff(rows.groups[order], prepend=-1))
    ends = np.append(starts, len(rows))
    for block in blocks(len(rows), CACHED * width):
        first, last = np.searchsorted(starts, [block.start, block.stop])
        if first < last:
            yield order[starts[first] : ends[last]], starts[first:last] - starts[first]
