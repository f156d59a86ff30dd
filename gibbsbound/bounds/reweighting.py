"""Estimates of log Z, KL and risk at any β, by multi-histogram reweighting of draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gibbsbound import arguments, notices
from gibbsbound.arrays import Array, Frozen, log_sum_exp, normalized

BATCHES = 16
FEWEST_DRAWS = 50  # in a chain, for its checks to mean anything
NEWTON_STEPS = 200
TAIL = np.geomspace(1e-5, 0.03, 10)
BIN_EDGES = np.r_[0, TAIL, np.linspace(0.06, 0.94, 23), 1 - TAIL, 1]  # quantiles of each rung
LEAST_OVERLAP = 0.02  # of the smaller rung's draws...
ENOUGH_SHARED = 100  # ...unless this many are shared anyway


@dataclass(frozen=True)
class Estimate:
    """The Gibbs posterior at one β. Each ``*_se`` is a standard error, 0 for an exact value.

    Attributes
    ----------
    beta, log_z, empirical_risk, kl : float
        The inverse temperature, log Z(β), L_S(h_Q) and KL(Q‖P).
    """

    beta: float
    log_z: float
    log_z_se: float
    empirical_risk: float
    empirical_risk_se: float
    kl: float
    kl_se: float


@dataclass(frozen=True, eq=False)
class DensityOfStates(Frozen):
    """The prior mass of the classifiers at each empirical risk, which fixes Q_β at every β.

    Attributes
    ----------
    risks : ndarray
        The risks that were seen.
    log_masses : ndarray
        Row 0 holds the log mass at each risk. Each later row repeats the estimate without one
        batch of draws, for the jackknife. Exact masses have no later rows.
    beta_max : float
        The coldest rung.
    faults : tuple
        Each reason for distrust, after the hottest β that it affects.
    """

    risks: Array
    log_masses: Array
    beta_max: float
    faults: tuple[tuple[float, str], ...] = ()

    @classmethod
    def exact(cls, risks: Array, log_masses: Array, beta_max: float) -> "DensityOfStates":
        """Return the density of known masses, adding up those that share a risk."""
        levels, places = np.unique(risks, return_inverse=True)
        totals = np.full((1, len(levels)), -np.inf)
        np.logaddexp.at(totals[0], places, log_masses)
        return cls(levels, totals, beta_max)

    def at(self, beta: float) -> Estimate:
        """Return the estimates at any `beta` up to the coldest rung.

        Beyond a fault no standard error is known, and each is infinite.
        """
        pairs = [jackknife(values) for values in self.replicates(beta)]
        if any(beta > hottest for hottest, _ in self.faults):
            pairs = [(value, math.inf) for value, _ in pairs]
        return Estimate(float(beta), *pairs[0], *pairs[1], *pairs[2])

    def log_z(self, beta: float) -> float:
        """Return the estimate of log Z alone."""
        return float(self.replicates(beta, rows=1)[0][0])

    def replicates(self, beta: float, *, rows: int | None = None) -> tuple[Array, Array, Array]:
        """Return log Z, the risk and the KL from each of the first `rows` of `log_masses`."""
        exact = len(self.log_masses) == 1
        beta = beta if exact and beta == math.inf else arguments.beta("beta", beta)
        if beta > self.beta_max * (1 + 1e-12) and not exact:
            raise ValueError(
                f"beta={beta:g} is beyond the coldest rung, {self.beta_max:g}; "
                "run again with a larger beta_max."
            )
        # Measuring from the least risk keeps the KL accurate when β·risk is huge.
        least = self.risks.min()
        if beta == math.inf:
            log_mass = log_sum_exp(self.log_masses[:, self.risks == least])
            return (
                log_mass - (math.inf if least else 0),
                np.full(1, least),
                np.maximum(0.0, -log_mass),
            )
        exponents = self.log_masses[:rows] - beta * (self.risks - least)
        log_z, excess = log_sum_exp(exponents), normalized(exponents) @ (self.risks - least)
        kl = np.maximum(0.0, -log_z - beta * excess)
        return log_z - beta * least, np.minimum(self.risks.max(), least + excess), kl

    def heat_capacity(self, beta: float) -> tuple[float, float]:
        """Return β²·Var(L_S), which is dKL/d(log β), and its standard error."""
        if beta == math.inf:
            return 0.0, 0.0
        energies = beta * (self.risks - self.risks.min())
        weights = normalized(self.log_masses - energies)
        deviations = np.where(weights > 0, energies - (weights @ energies)[:, None], 0.0)
        value, error = jackknife((weights * deviations**2).sum(axis=1))
        return value, math.inf if any(beta > hottest for hottest, _ in self.faults) else error


def jackknife(replicates: Array) -> tuple[float, float]:
    """Return the first value, and its standard error from the leave-one-out values after it."""
    others = replicates[1:]
    error = math.sqrt((len(others) - 1) * others.var()) if len(others) else 0.0
    return float(replicates[0]), error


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


def mix(parts: Sequence[DensityOfStates], log_weights: Sequence[float]) -> DensityOfStates:
    """Return the density under the prior that gives each part its weight."""
    masses = [part.log_masses + weight for part, weight in zip(parts, log_weights, strict=True)]
    risks = np.concatenate([part.risks for part in parts])
    faults = tuple(fault for part in parts for fault in part.faults)
    return DensityOfStates(risks, np.hstack(masses), min(part.beta_max for part in parts), faults)


def estimate(
    risks: Sequence[ArrayLike] | Array, betas: ArrayLike, m: int | None = None
) -> DensityOfStates:
    """Estimate log Z, KL(Q‖P) and L_S(h_Q) from any sampler's draws.

    Parameters
    ----------
    risks : array_like
        Empirical risks in the order drawn: one sequence for each β (their lengths may differ),
        or an array of shape (chain, rung, draw).
    betas : array_like
        The β of each rung. One must be 0, since draws from the prior anchor log Z.
    m : int, optional
        Under the 0-1 loss, the number of rows, so that every risk is a multiple of 1/m. Leave it
        out for real-valued risks.

    Returns
    -------
    DensityOfStates
        Its ``at(beta)`` gives the estimates, with standard errors from 16 long batches. They
        are right only if the sampler mixed.

    Warns
    -----
    ConvergenceWarning
        If neighbouring rungs do not overlap, or the equations could not be solved.

    Examples
    --------
    Under the prior the risk is exponential, so that Z(β) = 1/(1 + β):

    >>> import numpy as np, gibbsbound as gb
    >>> rng, betas = np.random.default_rng(0), [0, 1, 3]
    >>> risks = [rng.exponential(1 / (1 + beta), 20_000) for beta in betas]
    >>> round(float(np.exp(gb.bounds.estimate(risks, betas).at(3).log_z)), 2)
    0.25
    """
    ladder = np.array([arguments.beta("beta", beta) for beta in np.ravel(betas)])
    if isinstance(risks, np.ndarray) and risks.ndim == 3:
        risks = risks.swapaxes(0, 1)
    traces = [np.asarray(trace, dtype=float).ravel() for trace in risks]
    if len(traces) != len(ladder):
        raise ValueError(
            f"There are {len(ladder)} betas but {len(traces)} rows of risks; "
            "pass risks as (rung, draw) or (chain, rung, draw)."
        )
    if 0 not in ladder:
        raise ValueError("One rung must have beta = 0: add the risks of draws from the prior.")
    batches = min(BATCHES, *map(len, traces))
    if batches < 2:
        raise ValueError("Every rung needs at least two draws.")
    pooled = np.concatenate(traces)
    if not np.isfinite(pooled).all():
        raise ValueError("Every risk must be a finite number.")
    if m is not None:
        errors = np.rint(pooled * arguments.count("m", m))
        if np.all((errors >= 0) & (errors <= m)) and np.abs(pooled * m - errors).max() <= 0.05:
            traces = [np.rint(trace * m) / m for trace in traces]
        elif len(np.unique(pooled)) <= max(10, len(pooled) / 100):
            raise ValueError(
                f"Every risk must be one of 0, 1/m, ..., 1; check that m is {m}. For a real-valued "
                "loss, leave m out."
            )
    density = reweight_draws([np.array_split(trace, batches) for trace in traces], ladder)
    for hottest, fault in density.faults:
        notices.warn(
            f"Estimates beyond beta = {hottest:g} cannot be trusted: {fault}. Add more rungs.",
            notices.ConvergenceWarning,
        )
    return density


def reweight_draws(
    draws: Sequence[Sequence[Array]], betas: Array, corrections: Sequence[Array] = ()
) -> DensityOfStates:
    """Reweight real-valued risks, given by rung and then by batch, with any rungs' corrections.

    This is MBAR (Shirts and Chodera, 2008) with near-equal risks merged at their mean. A bin
    spans a small part of a rung's spread, so that merging moves log Z by about 10^-4 a rung.
    """
    rungs = [np.concatenate(batches) for batches in draws]
    edges = np.unique([np.quantile(risks, BIN_EDGES, method="lower") for risks in rungs])
    # A value on an edge has a bin to itself, so that risks with few values stay exact.
    edges = np.union1d(edges, np.nextafter(edges, math.inf))
    histograms, sums = np.zeros((len(draws[0]), len(edges))), np.zeros(len(edges))
    for batches in draws:
        for histogram, risks in zip(histograms, batches, strict=True):
            bins = np.searchsorted(edges, risks, side="right") - 1
            histogram += np.bincount(bins, minlength=len(edges))
            sums += np.bincount(bins, risks - edges[bins], len(edges))
    means = edges + sums / np.maximum(histograms.sum(axis=0), 1)
    for risks, correction in zip(rungs, corrections, strict=False):
        bins = np.searchsorted(edges, risks, side="right") - 1
        histograms += [np.bincount(bins, added, len(edges)) for added in correction]
    totals = np.array([list(map(len, batches)) for batches in draws], float).T
    return reweight(histograms, totals, betas, means)


def reweight(histograms: Array, totals: Array, betas: Array, risks: Array) -> DensityOfStates:
    """Solve the multi-histogram equations.

    `histograms` (batch, risk) pools the draws of all rungs, and `totals` (batch, rung) says how
    many each rung gave.
    """
    seen = np.flatnonzero(histograms.sum(axis=0) > 0)
    risks, histograms = risks[seen], histograms[:, seen].astype(float)
    sizes = totals.sum(axis=0)
    counts = _positive(histograms.sum(axis=0), sizes)
    energies = betas[:, None] * (risks - risks[0])

    guess = _first_guess(counts, sizes, risks - risks[0], betas)
    free, log_masses, shares = _solve(counts, sizes, energies, guess)
    rows = [log_masses] + [
        _solve(counts - histogram, sizes - total, energies, free, tolerance=1e-3)[1]
        for histogram, total in zip(histograms, totals, strict=True)
    ]
    return DensityOfStates(
        risks, np.array(rows), float(betas.max()), _faults(shares, counts, sizes, betas)
    )


def _positive(counts: Array, sizes: Array) -> Array:
    """Mend counts that control variates left below 0, far out in a tail."""
    counts = np.maximum(counts, 0)
    return counts * (sizes.sum() / counts.sum())


def _faults(
    shares: Array, counts: Array, sizes: Array, betas: Array
) -> tuple[tuple[float, str], ...]:
    """Check the solution, in which `shares` (rung, risk) is each rung's claim on the draws."""
    if not np.abs(shares @ counts / sizes - 1).max() < 1e-3:
        return ((0.0, "the reweighting equations were not solved"),)
    order = np.argsort(betas)
    hotter = np.cumsum(shares[order], axis=0)[:-1]
    # The variance of log Z across a gap is about 1 over the number of draws that both sides share.
    shared = (hotter * (1 - hotter)) @ counts
    needed = np.clip(
        LEAST_OVERLAP * np.minimum(sizes[order][1:], sizes[order][:-1]), 1, ENOUGH_SHARED
    )
    return tuple(
        (float(hot), f"the rungs at beta = {hot:.4g} and {cold:.4g} do not overlap")
        for hot, cold, apart in zip(betas[order], betas[order][1:], shared < needed, strict=False)
        if apart
    )[:1]


def _first_guess(counts: Array, sizes: Array, risks: Array, betas: Array) -> Array:
    """Guess free energies as if the rungs had taken turns, coldest first, at the sorted draws."""
    order = np.argsort(-betas)
    edges, ends = np.append(0, np.cumsum(counts)), np.cumsum(sizes[order])
    free = np.zeros(len(betas))
    for hot, cold, end in zip(order[:0:-1], order[-2::-1], ends[:0:-1], strict=True):
        shares = np.diff(np.clip(edges, end - sizes[hot], end)) / sizes[hot]
        exponents = np.log(shares[shares > 0]) - (betas[cold] - betas[hot]) * risks[shares > 0]
        free[cold] = free[hot] - log_sum_exp(exponents)
    return free


def _solve(
    counts: Array, sizes: Array, energies: Array, free: Array, tolerance: float = 1e-7
) -> tuple[Array, Array, Array]:
    """Find the rungs' free energies by damped Newton steps on a convex likelihood."""
    counts = _positive(counts, sizes)

    def evaluate(free: Array) -> tuple[float, Array, Array]:
        exponents = (np.log(sizes) + free)[:, None] - energies
        top = exponents.max(axis=0)
        shares = np.exp(exponents - top)
        total = shares.sum(axis=0)
        log_mixture = top + np.log(total)
        return float(counts @ log_mixture - sizes @ free), log_mixture, shares / total

    objective, log_mixture, shares = evaluate(free)
    for iteration in range(NEWTON_STEPS):
        expected = shares @ counts
        hessian = np.diag(expected + 1e-10 * sizes) - (shares * counts) @ shares.T
        step = np.linalg.solve(hessian, sizes - expected)
        step -= step[0]
        # Far from the solution the Hessian is nearly singular, so steps get longer only slowly.
        step /= max(1.0, np.abs(step).max() / (20 * 1.3**iteration))
        while (trial := evaluate(free + step))[0] > objective and np.abs(step).max() > tolerance:
            step /= 2
        free, (objective, log_mixture, shares) = free + step, trial
        # Newton's error is about the square of its last step.
        if np.abs(step).max() ** 2 < tolerance:
            break
    with np.errstate(divide="ignore"):
        log_masses = np.log(counts) - log_mixture
    return free, log_masses - log_sum_exp(log_masses), shares
