"""`compare`: Bayes beside PAC-Bayes, from one sweep."""

import math
import os
from typing import Any

import numpy as np

from gibbsbound import arguments, notices
from gibbsbound.arrays import Array, log_mean_exp
from gibbsbound.losses.base import Loss
from gibbsbound.losses.likelihoods import Likelihood
from gibbsbound.models.mixtures import Model
from gibbsbound.results import comparison
from gibbsbound.results.comparison import Comparison, Contender
from gibbsbound.results.path import Path
from gibbsbound.studies.options import Options, documented
from gibbsbound.studies.study import Study, start
from gibbsbound.studies.tracing import Tracer
from gibbsbound.tables.rows import Rows

MARGIN = 1.5  # how far beyond the pilot's likeliest β to sweep
FORECAST_ROWS = 20_000
LOG_LOSS_BATCHES = 8
LARGEST_LOG_LOSS_BIAS = 0.05  # nats a row, between all the draws and one batch of them


@documented
def compare(
    X: Any,
    y: Any,
    model: Model | None = None,
    *,
    noise: float | None = None,
    test: tuple[Any, ...] | None = None,
    delta: float = 0.05,
    loss: Loss | None = None,
    groups: Any = None,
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
    with K classes flipped at the rate ν, m for `Logistic` or a `CustomLoss`, m/(2σ²) for
    `Squared` with Gaussian noise σ, and m/b for `Absolute` with Laplace noise b.

    Parameters
    ----------
    {data}
    model : Linear, Polynomial, RBF, Features, Stack or Mixture, optional
        The default is ``Linear()``. For the evidence of all the rows as given, it must have
        ``standardize=False``.
    noise : float, optional
        ν, σ or b. The default is the one with the most evidence.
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
        seed, effort, prior_rows, n_jobs, executor, progress, checkpoint, loss, groups
    )
    delta = arguments.fraction("delta", delta)
    if options.loss.likelihood(2) is None:
        raise ValueError(f"{options.loss!r} is no likelihood, so has no Bayesian; use sweep.")
    noise = None if noise is None else arguments.number("The noise", noise)
    settings: dict[str, Any] = {"noise": noise, "delta": delta, "bound": "maurer", "c": None}
    with start(X, y, model, options, 0, study="compare", **settings) as study:
        problem, m = study.problem, study.problem.m
        likelihood = options.loss.likelihood(len(problem.rows.classes))
        assert likelihood is not None
        given = None if noise is None and likelihood.noise_name else m * likelihood.row_beta(noise)
        tracer = Tracer(study, delta, "maurer", problem.other_rows(test, "test"))
        needed, frozen = _likeliest_beta(study, likelihood) if likelihood.noise_name else (0.0, 0.0)
        path = tracer.past_the_least(max(needed, given or 0.0))

    favourite = float(m)
    if likelihood.noise_name:
        favourite = path.least(lambda beta: -comparison.log_evidence(path, beta))
        # No noise rate is exactly 1/2, though on random labels the evidence can peak there.
        favourite = max(favourite, comparison.HOTTEST_ROW_BETA * m * bool(problem.rows.classes))
    row_beta = (given or favourite) / m
    bayes, least_bound = (
        _contender(path, beta, tracer.test, row_beta)
        for beta in (given or favourite, path.best.beta)
    )
    best_noise, name = likelihood.noise(favourite / m), likelihood.noise_name
    noise = noise or best_noise
    doubts = {
        f"The {name} {noise:.3g}" if name else "Bayes": comparison.is_reliable(path, bayes),
        "The least bound": comparison.is_reliable(path, least_bound),
    }
    if name:
        # On separable rows the evidence rises for ever, and the coldest rate stands for no noise.
        peaked = favourite < path.beta_max or (bool(path.classes) and path.beta_max >= frozen)
        doubts[f"The {name} {best_noise:.3g}"] = peaked and comparison.is_reliable(
            path, path.at(favourite)
        )
    stopped = "The chains were stopped by their budget. " * any(
        getattr(own, "budget", None) for own in path.parts
    )
    problems = tuple(
        f"{subject} needs a beta too cold to sample well, so its figures are not to be trusted. "
        f"{stopped}Try more effort."
        for subject, reliable in doubts.items()
        if not reliable
    )
    if any(comparison.is_reliable(path, side) > side.reliable for side in (bayes, least_bound)):
        problems += (
            "The test log loss is overstated, and not to be trusted: some test rows lie so far "
            "out that a few draws decide their density. Look for outliers among them.",
        )
    for each in problems:
        notices.warn(each, notices.ConvergenceWarning)
    return Comparison(
        **study.shared(), bayes=bayes, pac_bayes=least_bound, noise=noise, best_noise=best_noise,
        problems=problems, path=path, forecast=_forecast(path, problem.rows, bayes.beta),
    )  # fmt: skip


def _likeliest_beta(study: Study, likelihood: Likelihood) -> tuple[float, float]:
    """Return a β beyond the one with most evidence, and the β at which the posterior freezes."""
    m = study.problem.m

    def minus_log_evidence(statistics: Array, kl: float) -> float:
        # The variational bound, at the noise that suits this mean loss.
        row_beta = likelihood.likeliest_row_beta(risk := float(statistics[-1]))
        return kl + m * (row_beta * risk - likelihood.constant(row_beta))

    found = study.scout(minus_log_evidence)
    return MARGIN * max(found.beta, math.sqrt(m) / found.survey.unit), found.survey.frozen


def _contender(path: Path, beta: float, test: Rows | None, row_beta: float) -> Contender:
    point = path.at(beta)
    log_loss, bias = (None, 0.0) if test is None else _log_loss(path, beta, test, row_beta)
    reliable = comparison.is_reliable(path, point) and bias <= LARGEST_LOG_LOSS_BIAS
    return Contender(**vars(point), reliable=reliable, test_log_loss=log_loss)


def _log_loss(path: Path, beta: float, test: Rows, row_beta: float) -> tuple[float, float]:
    """Return the mixture's log loss, and how much higher it is from fewer draws.

    Too few draws overstate it, so a figure that is still falling with their number is too high.
    """
    ensemble, whole, batched = path.posterior(beta).gibbs.ensemble, [], []
    for block, scores in ensemble.scores(test.table, test.indices):
        logs = -row_beta * path.loss.values(scores, test.targets[block])
        batches = np.array_split(logs, min(LOG_LOSS_BATCHES, logs.shape[1]), axis=1)
        whole.append(log_mean_exp(logs))
        batched.append(np.mean([log_mean_exp(batch) for batch in batches], axis=0))
    full, few = (
        float(np.average(np.concatenate(logs), weights=test.loss_weights(None)))
        for logs in (whole, batched)
    )
    return -comparison.likelihood_of(path).constant(row_beta) - full, full - few


def _forecast(path: Path, rows: Rows, beta: float) -> float | None:
    """Return the error that the Bayesian expects of one draw, over the inputs that it has seen."""
    ensemble, likelihood = path.posterior(beta).gibbs.ensemble, comparison.likelihood_of(path)
    indices = rows.indices[:: -(-len(rows) // FORECAST_ROWS)]
    parts = [
        likelihood.forecast(own, beta / path.m) for _, own in ensemble.scores(rows.table, indices)
    ]
    known = [part for part in parts if part is not None]
    return float(np.concatenate(known).mean()) if known else None
