"""`certify`: a classifier with a bound that does not depend on mixing."""

import os
from typing import Any

import numpy as np

from gibbsbound import arguments
from gibbsbound.bounds import pac_bayes
from gibbsbound.bounds.particles import guarantees
from gibbsbound.models.classes import Model
from gibbsbound.results import printing
from gibbsbound.results.certificate import Certificate
from gibbsbound.results.predictors import Ensemble
from gibbsbound.samplers import annealing, schedules
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies.study import Options, start


def certify(
    X: Any,
    y: Any,
    model: Model | None = None,
    *,
    delta: float = 0.05,
    beta: float | None = None,
    particles: int | None = None,
    seed: int | None = None,
    effort: float = 1.0,
    prior_rows: int | str = "auto",
    n_jobs: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Certificate:
    """Fit a classifier and prove a bound on its error, whether or not the sampler mixes.

    The rows must be independent draws from the source of future rows. Fitting anything to them
    beforehand voids the guarantee, and so does keeping the best of k calls, unless each is given
    ``delta / k``.

    Parameters
    ----------
    X, y
        As for `sweep`.
    model : Linear, Polynomial or Mixture, optional
        The default is ``Linear()``. Of a mixture, one class is chosen and its weight paid for.
    delta : float
        The probability, over the rows and the run, with which the bounds may fail.
    beta : float, optional
        The final inverse temperature. By default a pilot run picks the one with the least bound.
    particles : int, optional
        The size of the ensemble: by default 256, or fewer on a large table.
    seed, effort, prior_rows, n_jobs, executor, progress, checkpoint
        As for `sweep`. Too little `effort` loosens the bound, and never falsifies it.

    Returns
    -------
    Certificate
    """
    options = Options(seed, effort, prior_rows, n_jobs, executor, progress, checkpoint)
    delta = arguments.fraction("delta", delta)
    beta = None if beta is None else arguments.beta("beta", beta)
    particles = None if particles is None else arguments.count("particles", particles)
    settings = {"study": "certify", "delta": delta, "beta": beta, "particles": particles}
    with start(X, y, model, options, particles or schedules.PARTICLES, **settings) as study:
        problem, bound_name = study.problem, "maurer" if study.c is None else "catoni"
        bound = pac_bayes.by_name(bound_name, problem.m, delta, study.c)

        # The pilot may look at the rows as it likes. It ends with a plan.
        if beta is None and study.c is not None:
            beta = study.c * problem.m  # where Catoni's bound is least
        index, beta, survey = study.scout(bound, beta)
        plan = schedules.plan(survey, beta, study.effort, particles)

        # The certified runs get that plan, fresh streams and the rows, and nothing else.
        runs = annealing.runs(plan, problem.seed, Purpose.CERTIFIED_RUN)
        study.runner.finish(runs, survey.target, "certifying")
        pool = annealing.pool(runs)

    candidate = study.candidates[index]
    rng = stream(problem.seed, Purpose.COEFFICIENTS)
    coefficients = survey.frame.coefficients(pool.positions, rng)
    ensemble = Ensemble(problem.design(candidate.features), coefficients, pool.weights)
    risks = ensemble.risks(problem.table, problem.signs, problem.bound_indices)
    log_z, sampler_risks = pool.log_z + candidate.log_weight, pool.errors / problem.m
    positive = float(np.mean(problem.signs[problem.bound_indices] > 0))
    scatter = float(pool.run_log_z.var()) / (2 * max(1, len(runs) - 1))
    proven = guarantees(bound, log_z, beta, coefficients, pool.weights, sampler_risks, risks)
    single = coefficients[proven.single_index]
    return Certificate(
        **study.shared(),
        beta=beta,
        log_z=log_z,
        delta=delta,
        bound_name=bound_name,
        c=study.c,
        chosen=candidate.name,
        baseline=min(positive, 1 - positive),
        features=candidate.features,
        particles=coefficients,
        weights=pool.weights,
        risks=risks,
        sampler_risks=sampler_risks,
        shortfall=max(schedules.expected_shortfall(survey, plan), scatter),
        fingerprint=problem.table.fingerprint(problem.signs),
        guarantees=proven,
        digits=printing.digits_needed(ensemble.design, single, problem.table),
    )
