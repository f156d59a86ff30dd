"""`compare`: Bayes beside PAC-Bayes, from one sweep."""

import math
import os
from dataclasses import replace
from typing import Any

import numpy as np

from gibbsbound import arguments, distributions, notices
from gibbsbound.arrays import Array
from gibbsbound.bayes import comparison
from gibbsbound.bayes.comparison import Comparison, Contender
from gibbsbound.bayes.noise import NoisePosterior, integrate, possible_share
from gibbsbound.losses.base import Loss
from gibbsbound.losses.likelihoods import Likelihood
from gibbsbound.models.mixtures import Model
from gibbsbound.studies.options import Options, documented
from gibbsbound.studies.starting import loss_of, start
from gibbsbound.studies.study import Study
from gibbsbound.sweeps import temperatures
from gibbsbound.sweeps.path import Path
from gibbsbound.sweeps.posterior import Posterior
from gibbsbound.sweeps.tracing import FURTHER, Tracer
from gibbsbound.tables.rows import Rows

MARGIN = 1.5  # how far beyond the pilot's likeliest β to sweep
FORECAST_ROWS = 20_000
UNSAMPLED_SHARE = 0.002  # of the noise's posterior, which may lie beyond the sweep
LOG_LOSS_BATCHES = 8
LARGEST_LOG_LOSS_BIAS = 0.05  # nats a row, between all the draws and one batch of them
LARGEST_LOG_LOSS_ERROR = 0.25  # nats a row: the Monte Carlo error of a closed form


@documented
def compare(
    X: Any,
    y: Any = None,
    model: Model | None = None,
    *,
    noise: Any = None,
    test: Any = None,
    delta: float = 0.05,
    loss: Loss | None = None,
    groups: Any = None,
    starts: Any = None,
    seed: int | None = None,
    effort: float = 1.0,
    prior_rows: int | str = "auto",
    n_jobs: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Comparison:
    """Set the Bayesian posterior and its evidence beside the posterior that minimises the bound.

    Each loss is minus a log likelihood, at the right β: m·log((K − 1)(1 − ν)/ν) for the 0-1 loss
    with K classes flipped at the rate ν, m/(2σ²) for `Squared` with Gaussian noise σ, m/b for
    `Absolute` or `Quantile` with Laplace noise b, and m for `Logistic`, `Probit`, `Poisson`, a
    `CustomLoss` or a `Problem`, which has a PAC-Bayes side only if it has `within`.

    Parameters
    ----------
    {posed}
    model : Linear, Polynomial, RBF, Network, Parametric, Features, Stack or Mixture, optional
        The default is ``Linear()``. The evidence is of all the rows, unless `prior_rows` is given
        or the model is fitted to the labels of some, as under `Learned`. The bounds come from a
        sweep of their own wherever the prior must not see their rows.
    noise : float or SciPy distribution, optional
        ν, σ or b, or a prior on it, such as ``scipy.stats.halfnorm(scale=2)``. The default is the
        level with the most evidence.
    test : (X, y) or (X, y, groups), optional
        Other rows, on which to measure both posteriors' errors and log losses.
    delta : float
        The probability with which the bound may fail.
    {shared}

    Returns
    -------
    Comparison

    Warns
    -----
    ConvergenceWarning
        If a β that is needed is too cold to sample well. The result's `converged` is then false.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> model = gb.Linear(standardize=False)
    >>> comparison = gb.compare(X, y, model, loss=gb.Logistic(), seed=0)
    >>> comparison.bayes.beta, comparison.log_evidence_se < 0.1
    (400.0, True)
    """
    options = Options(
        seed, effort, prior_rows, n_jobs, executor, progress, checkpoint, loss_of(X, loss), groups,
        starts=starts,
    )  # fmt: skip
    delta = arguments.fraction("delta", delta)
    if options.loss.likelihood(2) is None:
        raise ValueError(f"{options.loss!r} is no likelihood, so has no Bayesian; use sweep.")
    prior, noise = (noise, None) if hasattr(noise, "cdf") else (None, noise)
    noise = None if noise is None else arguments.number("The noise", noise)
    settings: dict[str, Any] = {"noise": noise, "delta": delta, "bound": "maurer", "c": None}
    if prior is not None:
        distributions.check("noise", prior)
        settings["noise"] = distributions.describe(prior)
    with start(X, y, model, options, 0, study="compare", **settings) as bounded:
        study = bounded.on_all_rows() if prior_rows == "auto" else bounded
        problem, m = study.problem, study.problem.m
        likelihood = options.loss.likelihood(len(problem.rows.classes))
        assert likelihood is not None
        given = None if noise is None and likelihood.noise_name else m * likelihood.row_beta(noise)
        hottest = 0.0 if prior is None else m * _least_row_beta(prior, likelihood)
        tracer = Tracer(study, delta, "maurer", problem.other_rows(test, "test"), bayes_beta=given)
        needed, frozen = _likeliest_beta(study, likelihood) if likelihood.noise_name else (0.0, 0.0)
        if prior is None:
            path, unknown = tracer.past_the_least(max(needed, given or 0.0)), None
            # The pilot may have stopped short of a flat peak in the evidence.
            while (
                path.beta_max < frozen
                and path.reliable(path.beta_max)
                and temperatures.bayes_beta(path, None) == path.beta_max
            ):
                path = tracer.to(min(FURTHER * path.beta_max, frozen))
        else:
            path, unknown = _past_the_noise(tracer, prior, max(needed, hottest), frozen)
            noise = float(unknown.quantiles(0.5))
            given = min(m * likelihood.row_beta(noise), path.beta_max)
        favourite = temperatures.bayes_beta(path, None) or 0.0
        beta = given or favourite
        bounds = (
            path
            if study is bounded
            else replace(
                tracer, study=bounded.with_fitting_starts(), bayes_beta=None
            ).past_the_least(beta)
        )

    best_noise, name = likelihood.noise(favourite / m), likelihood.noise_name
    noise, draws = noise or best_noise, comparison.bayesian(path, beta, unknown)
    bayes = _contender(path, beta, draws, tracer.test, None if unknown else noise)
    # Bayes's bound is that of the same noise, under a prior that has not seen the bound's rows.
    alike = bounds.at(min(beta * bounds.m / m, bounds.beta_max))
    bayes = replace(
        bayes, bound_estimate=alike.bound_estimate, bound_estimate_se=alike.bound_estimate_se,
        reliable=bayes.reliable and bounds.reliable(alike.beta),
    )  # fmt: skip
    least_bound = None
    if problem.has_bound:
        least_bound = _contender(bounds, bounds.best.beta, bounds.posterior(), tracer.test, noise)
    mixed = [
        comparison.is_reliable(path, bayes) and bounds.reliable(alike.beta),
        least_bound is None or comparison.is_reliable(bounds, least_bound),
    ]
    doubts = {
        f"The {name} {noise:.3g}" if name else "Bayes": mixed[0],
        "The least bound": mixed[1],
    }
    if unknown:
        reached = unknown.unsampled <= UNSAMPLED_SHARE or (path.classes and path.beta_max >= frozen)
        doubts[f"The posterior of the {name}"] = bool(reached) and draws.converged
    elif name:
        # On separable rows the evidence rises for ever, and the coldest rate stands for no noise.
        peaked = favourite < path.beta_max or (bool(path.classes) and path.beta_max >= frozen)
        doubts[f"The {name} {best_noise:.3g}"] = peaked and comparison.is_reliable(
            path, path.at(favourite)
        )
    stopped = "The chains were stopped by their budget. " * any(
        part.mixing and part.mixing.budget for part in (*path.parts, *bounds.parts)
    )
    problems = tuple(
        f"{subject} needs a beta too cold to sample well, so its figures are not to be trusted. "
        f"{stopped}Try more effort."
        for subject, reliable in doubts.items()
        if not reliable
    )
    if mixed != [bayes.reliable, least_bound is None or least_bound.reliable]:
        problems += (
            "The test log loss is not to be trusted: some test rows lie so far out that the draws "
            "are too few to find their density. Look for outliers among them.",
        )
    for each in problems:
        notices.warn(each, notices.ConvergenceWarning)
    compared = Comparison(
        **study.shared(), bayes=bayes, least_bound=least_bound, noise=noise, best_noise=best_noise,
        problems=problems, path=bounds, forecast=_forecast(draws, problem.rows),
        unknown_noise=unknown, path_of_all=None if path is bounds else path,
    )  # fmt: skip
    return study.finished(compared)


def _likeliest_beta(study: Study, likelihood: Likelihood) -> tuple[float, float]:
    """Return a β beyond the one with most evidence, and the β at which the posterior freezes."""
    m = study.problem.m

    def minus_log_evidence(statistics: Array, kl: float) -> float:
        # The variational bound, at the noise that suits this mean loss.
        row_beta = likelihood.likeliest_row_beta(risk := float(statistics[-1]))
        return kl + m * (row_beta * risk - likelihood.constant(row_beta))

    scouted = study.scout(minus_log_evidence)
    return MARGIN * max(scouted.beta, math.sqrt(m) / scouted.survey.unit), scouted.survey.frozen


def _least_row_beta(prior: Any, likelihood: Likelihood) -> float:
    """Check a prior on the noise, and return a row β that any sweep for it must reach."""
    if not likelihood.noise_name:
        likelihood.row_beta(prior)  # which refuses any noise
    name, share = likelihood.noise_name, possible_share(prior, likelihood)
    span = f"between 0 and {likelihood.most_noise:.3g}".replace("between 0 and inf", "above 0")
    if not share > 0:
        raise ValueError(f"The {name} must lie {span}, but its prior has no mass there.")
    if share < 0.99:
        notices.warn(
            f"The {name} must lie {span}, so {1 - share:.0%} of its prior is cut off, and the "
            "rest is scaled up to a mass of 1.",
            UserWarning,
        )
    largest = float(distributions.quantiles(prior, np.array([3.0]))[0])
    return MARGIN * likelihood.row_beta(largest) if 0 < largest < likelihood.most_noise else 0.0


def _past_the_noise(
    tracer: Tracer, prior: Any, beta: float, frozen: float
) -> tuple[Path, NoisePosterior]:
    """Sweep until next to none of the noise's posterior is beyond the coldest β."""
    m = tracer.study.problem.m
    # With few rows that posterior is wide: the logarithm of its β varies by about √(2/m).
    path = tracer.past_the_least(beta * math.exp(min(3.0, 4 * math.sqrt(2 / m))))
    while True:
        unknown = integrate(path.density, m, comparison.likelihood_of(path), prior)
        if unknown.unsampled <= UNSAMPLED_SHARE or not path.converged or path.beta_max >= frozen:
            return path, unknown
        path = tracer.to(min(FURTHER * path.beta_max, frozen))


def _contender(
    path: Path, beta: float, draws: Posterior, test: Rows | None, noise: float | None
) -> Contender:
    point = path.at(beta)
    log_loss, settled = (None, True) if test is None else _log_loss(draws, test, noise)
    reliable = comparison.is_reliable(path, point) and settled
    return Contender(**vars(point), reliable=reliable, test_log_loss=log_loss)


def _log_loss(posterior: Posterior, test: Rows, noise: float | None) -> tuple[float, bool]:
    """Return the mixture's log loss, and whether the draws are enough for it.

    Too few draws overstate it, so a figure that is still falling with their number is too high.
    A closed form needs only their mean and variance, and is judged by its standard error.
    """
    if (predictive := posterior._predictive(noise)).is_normal:
        means = predictive.tested(test).means("test", None)
        return means["test_log_loss"], means["test_log_loss_mcse"] <= LARGEST_LOG_LOSS_ERROR

    def of(part: slice) -> float:
        betas = posterior.beta_draws
        some = replace(
            posterior, coefficient_draws=posterior.coefficient_draws[:, part],
            risk_draws=posterior.risk_draws[:, part],
            beta_draws=None if betas is None else betas.reshape(-1, draws)[:, part].ravel(),
        )  # fmt: skip
        scored = some._predictive(noise).tested(test)
        return float(np.average(scored.log_losses, weights=test.loss_weights(None)))

    draws = posterior.risk_draws.shape[1]
    size, full = -(-draws // LOG_LOSS_BATCHES), of(slice(None))
    few = np.mean([of(slice(start, start + size)) for start in range(0, draws - size + 1, size)])
    return full, bool(few - full <= LARGEST_LOG_LOSS_BIAS)


def _forecast(draws: Posterior, rows: Rows) -> float | None:
    """Return the error that the Bayesian expects of one draw, over the inputs that it has seen."""
    likelihood, row_beta = comparison.likelihood_of(draws), draws.beta / draws.m
    if draws._is_posed:
        return None
    blocks = draws.gibbs.ensemble.scores(
        rows.table, rows.indices[:: -(-len(rows) // FORECAST_ROWS)]
    )
    parts = [likelihood.forecast(scores, row_beta) for _, scores in blocks]
    known = [part for part in parts if part is not None]
    return float(np.concatenate(known).mean()) if known else None
