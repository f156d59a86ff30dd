"""`sweep`: the whole trade-off curve from one tempering run."""

import os
from typing import Any

from gibbsbound import arguments, notices
from gibbsbound.bounds import pac_bayes
from gibbsbound.models.classes import Model
from gibbsbound.models.countable import CountableClass
from gibbsbound.results.exact import ExactPath
from gibbsbound.results.path import Path
from gibbsbound.results.posterior import verdict
from gibbsbound.studies import chains, enumeration
from gibbsbound.studies.study import Options, start


def sweep(
    X: Any,
    y: Any,
    model: Model | CountableClass | None = None,
    *,
    beta_max: float | None = None,
    delta: float = 0.05,
    bound: str = "maurer",
    c: float | None = None,
    seed: int | None = None,
    effort: float = 1.0,
    prior_rows: int | str = "auto",
    n_jobs: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Path | ExactPath:
    """Estimate log Z, the KL, the empirical risk and a PAC-Bayes bound at every β.

    Parameters
    ----------
    X : array_like, DataFrame or sparse matrix
        One row for each example.
    y : array_like
        Labels, of any two values.
    model : Linear, Polynomial, Mixture, Countable or Rules, optional
        The default is ``Linear()``. A finite `Countable` or `Rules` is enumerated exactly.
    beta_max : float, optional
        The coldest β. By default the sweep goes on until the bound has clearly turned, and the
        result's `turned` is false if it never does.
    delta : float
        The probability with which the bound may fail.
    bound : {"maurer", "seeger", "mcallester", "relaxed", "catoni"}
        Which bound to estimate.
    c : float, optional
        Catoni's constant, which must be chosen before seeing the rows.
    seed : int, optional
        One seed gives one result, on any threads or executor. None draws one and records it.
    effort : float
        Multiplies the sampling work.
    prior_rows : int or "auto"
        How many random rows the encoding and the prior are fitted on. They do not count in m.
    n_jobs : int, optional
        Threads. None and -1 use every core, and -2 all but one.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Where to run whole chains.
    progress : bool, optional
        Whether to show a bar. By default long runs do, in a terminal or a notebook.
    checkpoint : path, optional
        A file to save the run's state in, and to resume from if it exists.

    Returns
    -------
    Path
        Estimates with standard errors, which are right only if the chains mixed. For a finite
        class it is an `ExactPath`.

    Warns
    -----
    ConvergenceWarning
        If the run cannot be trusted. The result's `converged` is then false.
    """
    options = Options(seed, effort, prior_rows, n_jobs, executor, progress, checkpoint)
    delta = arguments.fraction("delta", delta)
    beta_max = None if beta_max is None else arguments.beta("beta_max", beta_max)
    c = None if c is None else arguments.positive("c", c)
    pac_bayes.by_name(bound, 1, delta, c)
    if c is not None and bound != "catoni":
        notices.warn(f"c is Catoni's constant, and bound={bound!r} does not use it.", UserWarning)
    settings = {"study": "sweep", "beta_max": beta_max, "delta": delta, "bound": bound, "c": c}
    if isinstance(model, CountableClass):
        options.refuse_unless_sampled(model)
        return enumeration.exact_sweep(X, y, model, seed, prior_rows, **settings)

    with start(X, y, model, options, 0, **settings) as study:
        if beta_max is None:
            score = pac_bayes.by_name(bound, study.problem.m, delta, c)
            path = chains.trace_past_the_least(study, score, delta)
        else:
            path = chains.trace_path(study, beta_max, delta)
    if not path.converged:
        notices.warn(verdict(path.problems), notices.ConvergenceWarning)
    return path
