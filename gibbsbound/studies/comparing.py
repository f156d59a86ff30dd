"""`compare`: Bayes beside PAC-Bayes, from one sweep."""

import math
import os
from functools import partial
from typing import Any

import numpy as np

from gibbsbound import arguments, notices
from gibbsbound.bounds import pac_bayes
from gibbsbound.models.classes import Model
from gibbsbound.results import comparison
from gibbsbound.results.comparison import Comparison, Contender
from gibbsbound.results.path import Path
from gibbsbound.samplers.pilot import FROZEN_COST
from gibbsbound.studies import chains
from gibbsbound.studies.problem import Problem
from gibbsbound.studies.study import Options, start

MARGIN = 1.5  # how far beyond the pilot's best β to sweep
FORECAST_ROWS = 20_000


def compare(
    X: Any,
    y: Any,
    model: Model | None = None,
    *,
    noise: float | None = None,
    test: tuple[Any, Any] | None = None,
    delta: float = 0.05,
    seed: int | None = None,
    effort: float = 1.0,
    prior_rows: int | str = "auto",
    n_jobs: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Comparison:
    """Set the Bayesian posterior under label noise beside the one that minimises the bound.

    If the truth is drawn from the prior and each label is flipped with probability ν, the
    Bayesian posterior is the Gibbs posterior at β = m·log((1 − ν)/ν).

    Parameters
    ----------
    X, y, model
        As for `sweep`.
    noise : float, optional
        The rate ν, between 0 and 1/2. The default is the rate with the most evidence.
    test : (X, y), optional
        Other rows, on which to measure both posteriors' errors.
    delta, seed, effort, prior_rows, n_jobs, executor, progress, checkpoint
        As for `sweep`.

    Returns
    -------
    Comparison

    Warns
    -----
    ConvergenceWarning
        If a rate's β is too cold to sample well. The result's `converged` is then false.
    """
    options = Options(seed, effort, prior_rows, n_jobs, executor, progress, checkpoint)
    delta = arguments.fraction("delta", delta)
    noise = None if noise is None else arguments.fraction("The noise rate", noise, 0.5)
    if test is not None and not (isinstance(test, tuple) and len(test) == 2):
        raise ValueError("test must be a pair (X, y) of rows that are not in the sample.")
    settings = {"noise": noise, "delta": delta, "bound": "maurer", "c": None}
    with start(X, y, model, options, 0, study="compare", **settings) as study:
        m = study.problem.m
        if test is not None:
            study.problem.check_test_set(*test)
        scores = pac_bayes.by_name("maurer", m, delta, None), partial(_surprise, m)
        likeliest = MARGIN * max(study.scout(scores[1])[1], math.sqrt(m))
        needed = max(likeliest, comparison.beta_of(noise, m) if noise else 0)
        path = chains.trace_past_the_least(study, scores[0], delta, needed)
        beta_max = path.beta_max

    favourite = path.least(lambda beta: -comparison.log_evidence(path, beta))
    # No noise rate is exactly 1/2, though on random labels the evidence can peak there.
    favourite = max(favourite, comparison.beta_of(0.499, m))
    best_noise = comparison.noise_of(favourite, m)
    bayes = _contender(path, comparison.beta_of(noise, m) if noise else favourite, test)
    least_bound = _contender(path, path.best.beta, test)
    # On separable rows the evidence rises for ever, and the coldest rate stands for no noise.
    peaked = favourite < beta_max or beta_max >= FROZEN_COST * m
    doubts = {
        f"The noise rate {noise or best_noise:.3g}": bayes.reliable,
        f"The noise rate {best_noise:.3g}": peaked
        and comparison.is_reliable(path, path.at(favourite)),
        "The least bound": least_bound.reliable,
    }
    problems = tuple(
        f"{subject} needs a beta too cold to sample well, so its figures are not to be trusted. "
        "Try more effort."
        for subject, reliable in doubts.items()
        if not reliable
    )
    for problem in problems:
        notices.warn(problem, notices.ConvergenceWarning)
    return Comparison(
        **study.shared(), bayes=bayes, pac_bayes=least_bound, noise=noise or best_noise,
        best_noise=best_noise, problems=problems, path=path,
        forecast=_forecast(study.problem, path, bayes.beta, noise or best_noise),
    )  # fmt: skip


def _surprise(m: int, risk: float, kl: float) -> float:
    """Return the variational bound on −log evidence, at the noise rate that suits `risk`."""
    rate = min(max(risk, 1e-12), 0.5)
    return kl - m * (risk * math.log(rate) + (1 - risk) * math.log1p(-rate))


def _contender(path: Path, beta: float, test: tuple[Any, Any] | None) -> Contender:
    point = path.at(beta)
    error = None if test is None else path.posterior(beta).gibbs.error(*test)
    return Contender(**vars(point), test_error=error, reliable=comparison.is_reliable(path, point))


def _forecast(problem: Problem, path: Path, beta: float, noise: float) -> float:
    """Return ν + (1 − 2ν)·P(two draws disagree): to a Bayesian the truth is one more draw."""
    ensemble = path.posterior(beta).vote.ensemble
    rows = problem.bound_indices[:: -(-problem.m // FORECAST_ROWS)]
    shares = ensemble.support(problem.table, rows)
    return noise + (1 - 2 * noise) * float(np.mean(2 * shares * (1 - shares)))
