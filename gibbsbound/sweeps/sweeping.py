"""`sweep`: the whole trade-off curve from one run."""

import os
from typing import Any

from gibbsbound import arguments, notices
from gibbsbound.bounds.statements import Rate
from gibbsbound.losses.base import Loss
from gibbsbound.models.countable import CountableClass
from gibbsbound.models.mixtures import Model
from gibbsbound.studies.options import Options, documented
from gibbsbound.studies.starting import loss_of, start
from gibbsbound.sweeps import proving, unbounded
from gibbsbound.sweeps.curve import OwnBound, bound_function, bound_name
from gibbsbound.sweeps.exact import ExactPath, exact_sweep
from gibbsbound.sweeps.mixing import verdict
from gibbsbound.sweeps.path import Path
from gibbsbound.sweeps.tracing import Tracer

KEPT = 1000  # about the particles of a certified path that is large enough for them to matter


@documented
def sweep(
    X: Any,
    y: Any = None,
    model: Model | CountableClass | None = None,
    *,
    method: str = "tempering",
    beta_max: float | None = None,
    delta: float = 0.05,
    bound: str | OwnBound = "maurer",
    c: float | None = None,
    test: Any = None,
    loss: Loss | None = None,
    groups: Any = None,
    strict: bool = True,
    starts: Any = None,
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
    {posed}
    model : a class such as Linear, Mixture, Countable or Rules, optional
        The default is ``Linear()``. A finite `Countable` or `Rules` is enumerated exactly.
    method : {"tempering", "annealing"}
        Tempering gives estimates. Annealing also proves a `bound` at every β, all at one `delta`
        and whether or not it mixed, on the assumptions of `certify`.
    beta_max : float, optional
        The coldest β. By default the sweep goes well past the least bound, and the result's
        `turned` is false if the bound has not risen again by then. Tempering then works only on
        being reliable up to a little past the least bound: give a value to have all of it so.
        A `Problem` with no bound goes to 2m, or to 1 if its loss is one number.
    delta : float
        The probability with which the bound may fail.
    bound : str or callable
        "maurer", "seeger", "mcallester", "relaxed" or "catoni"; "certified" for the one that
        `certify` would use; or your own ``bound(risk, kl, m, delta)``, of a risk in [0, 1].
    c : float, optional
        Catoni's constant, which must be chosen before seeing the rows.
    test : (X, y) or (X, y, groups), optional
        Other rows, whose error then appears in the table and the plot. Those of a `Problem` have
        the form of its data.
    {strict}
    {shared}

    Returns
    -------
    Path
        Estimates with standard errors, which are right only if the chains mixed. For a finite
        class it is an `ExactPath`. After annealing it also has `certificate` and `verify`.

    Warns
    -----
    ConvergenceWarning
        If tempering cannot be trusted. The result's `converged` is then false.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> path = gb.sweep(X, y, test=(X_test, y_test), seed=0)
    >>> path.converged, path.best.test_error < path.best.bound_estimate
    (True, True)
    >>> proven = gb.sweep(X, y, method="annealing", seed=0)
    >>> proven.certificate().gibbs.error(X_test, y_test) < proven.best.bound
    True
    """
    proves = arguments.choice("method", method, ("tempering", "annealing")) == "annealing"
    strict = arguments.flag("strict", strict) and proves  # an estimate is never refused
    options = Options(
        seed, effort, prior_rows, n_jobs, executor, progress, checkpoint, loss_of(X, loss),
        groups, strict, starts,
    )  # fmt: skip
    delta = arguments.fraction("delta", delta)
    beta_max = None if beta_max is None else options.beta("beta_max", beta_max)
    c = None if c is None else arguments.positive("c", c)
    bound_function(bound, Rate(1, delta), delta, c)
    settings: dict[str, Any] = {"study": "sweep", "beta_max": beta_max, "delta": delta}
    settings |= {"bound": bound_name(bound), "c": c}
    settings |= {"method": method} if proves else {}
    if isinstance(model, CountableClass):
        if proves:
            raise ValueError(f"{model!r} is enumerated, not sampled, so leave out method=.")
        options.refuse_unless_sampled(model)
        return exact_sweep(X, y, model, options, bound, test, **settings)

    with start(X, y, model, options, KEPT * proves, proves=proves, **settings) as study:
        tracer = Tracer(study, delta, bound, study.problem.other_rows(test, "test"), c=c)
        bound_function(bound, tracer.statement, delta, c)
        if not study.problem.has_bound and (bound != "maurer" or c is not None):
            unbounded.refuse("use for bound= or c=")
        if proves:
            path = proving.certified_path(tracer, beta_max)
        else:
            path = tracer.past_the_least() if beta_max is None else tracer.to(beta_max)
    if not (path.converged or path._is_proven):
        notices.warn(verdict(path.problems, path.settings), notices.ConvergenceWarning)
    return study.finished(path)
