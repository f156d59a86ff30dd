"""Fitting a `Learned` prior, its class and Catoni's constant, on the prior rows alone.

`learn` takes the prior rows out of the problem. Every other function here sees only those.
"""

import math
from collections.abc import Sequence

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds import kl_upper
from gibbsbound.features.monomials import FeatureMap
from gibbsbound.models.classes import Mixture
from gibbsbound.priors import logistic
from gibbsbound.samplers import pilot
from gibbsbound.samplers.latent import LatentPrior
from gibbsbound.samplers.runner import Runner
from gibbsbound.samplers.space import Space
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies.problem import Candidate, Problem

# These were tuned on the tables of docs/tightness.md. No choice of them can falsify a bound.
SHRINKAGE = 0.7  # of the ridge width that leave-one-out picks, which errs on the wide side
NARROWING = 0.08  # of the posteriors' covariance: width costs more in errors than it saves in KL
DISAGREEMENT = 0.7  # of the covariance between the centres
KL_FOR_A_PARAMETER = 0.15  # each time that the rows grow by a factor of e
LONGEST_ROW = 3.0  # in medians
MOST_ROWS = 50_000


def prior_row_count(rows: int, columns: int) -> int:
    """Return the default share: 27% of a small table, and up to half of a large one."""
    share = np.interp(math.log(rows * columns), np.log([20_000, 80_000]), [0.27, 0.5])
    return min(max(1, round(share * rows)), MOST_ROWS)


def learn(
    problem: Problem, mixture: Mixture, maps: Sequence[FeatureMap], delta: float, runner: Runner
) -> tuple[Candidate, float]:
    """Return the most promising class with its fitted prior, and Catoni's constant."""

    def assess(index: int) -> tuple[float, float, Array, logistic.Fit, int]:
        design = problem.design(maps[index])
        signed = _tamed(design.signed(problem.table, problem.signs, problem.prior_indices))
        ridge = logistic.fit(signed, SHRINKAGE * logistic.best_ridge(signed).widths)
        return (*_forecast(ridge, problem.m, delta), signed, ridge, index)

    assessed = runner.each(assess, range(len(maps)), math.inf)
    bound, risk, signed, ridge, index = min(assessed, key=lambda entry: entry[0])
    prior = _fit(signed, ridge, risk, stream(problem.seed, Purpose.LEARNING), runner)
    # Catoni's bound equals the kl bound at this constant, if the forecast comes true.
    c = math.log(bound * (1 - risk) / (risk * (1 - bound)))
    return Candidate(repr(mixture.classes[index]), 0.0, maps[index], prior), c


def _tamed(signed: Array) -> Array:
    """Rescale rows, which the 0-1 loss ignores, so that entries are near 1 and no row is huge."""
    lengths = np.hypot.reduce(signed, axis=1, keepdims=True, initial=0.0)
    limits = np.maximum(np.median(lengths), lengths / LONGEST_ROW)
    return signed / np.where(limits > 0, limits, 1.0) * math.sqrt(signed.shape[1])


def _forecast(ridge: logistic.Fit, m: int, delta: float) -> tuple[float, float]:
    """Return the bound and the empirical risk to expect on m further rows."""
    rows = len(ridge.left_out_margins)
    # A row near the boundary counts as part of an error, which steadies a small count.
    errors = float(np.sum(1 - np.tanh(ridge.left_out_margins))) / 2
    risk = min(0.5, (errors + 0.5) / (rows + 1))
    kl = KL_FOR_A_PARAMETER * max(ridge.freedom, 1.0) * math.log1p(m / rows)
    return min(0.99, kl_upper(risk, (kl - math.log(delta)) / m)), risk


def _fit(
    signed: Array, ridge: logistic.Fit, risk: float, rng: np.random.Generator, runner: Runner
) -> LatentPrior:
    """Centre a Gaussian among three fits, and widen it where they disagree.

    Two are Gibbs posteriors, under equal widths and under widths by relevance, at the β of a
    Bayesian who takes `risk` for the noise rate. The third is the logistic regression.
    """
    relevant = runner.call(lambda: logistic.by_relevance(signed, ridge, 5), 10 * signed.size)
    beta = len(signed) * min(6.0, math.log((1 - risk) / risk))
    moments = [_posterior(signed, fit.widths, beta, rng, runner) for fit in (ridge, relevant)]
    centres = [centre for centre, _ in moments]
    scores = [np.linalg.norm(signed @ w) for w in (np.mean(centres, axis=0), ridge.coefficients)]
    centres.append(ridge.coefficients * scores[0] / (scores[1] or 1.0))
    within = np.mean([covariance for _, covariance in moments], axis=0)
    covariance = NARROWING * within + DISAGREEMENT * np.cov(np.transpose(centres), bias=True)
    covariance += 1e-9 * (np.trace(covariance) or 1.0) * np.eye(len(covariance))
    factor = runner.call(lambda: np.linalg.cholesky(covariance), covariance.size)
    return LatentPrior(np.mean(centres, axis=0), factor, np.zeros(len(factor)))


def _posterior(
    signed: Array, widths: Array, beta: float, rng: np.random.Generator, runner: Runner
) -> tuple[Array, Array]:
    """Return the mean and covariance of Gibbs draws of one length, scaled to scores near 1."""
    zeros = np.zeros(len(widths))
    space = runner.call(
        lambda: Space(signed.copy(), LatentPrior(zeros, widths, zeros)), signed.size
    )
    survey = pilot.explore(space, beta, int(np.clip(3e7 / signed.size, 32, 128)), rng, runner)
    latent, basis = survey.frame.latent(survey.positions, rng), survey.frame.basis
    assert basis is not None
    latent *= math.sqrt(len(widths)) / np.linalg.norm(latent, axis=1, keepdims=True)
    # Variances along the sampler's axes need far fewer draws than a full covariance.
    covariance = np.eye(len(widths)) + (basis * ((latent @ basis).var(axis=0) - 1)) @ basis.T
    units = widths / (np.sqrt(np.mean((signed @ (latent * widths).T) ** 2)) or 1.0)
    return latent.mean(axis=0) * units, covariance * np.outer(units, units)
