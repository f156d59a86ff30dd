"""`certify`: a predictor with a bound that does not depend on mixing."""

import os
from collections.abc import Sequence
from typing import Any

from gibbsbound import arguments, notices
from gibbsbound.arrays import normalized
from gibbsbound.bounds.particles import Run
from gibbsbound.bounds.statements import Statement
from gibbsbound.certificates.certificate import Certificate
from gibbsbound.certificates.claiming import Claim, listed, main_share, model_inputs, require_proofs
from gibbsbound.certificates.issuing import has_floor, issue
from gibbsbound.engine import plans, starts as starting
from gibbsbound.losses.base import Loss
from gibbsbound.models.mixtures import Model
from gibbsbound.problems.parameters import Given
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies import aiming
from gibbsbound.studies.fitting import Candidate
from gibbsbound.studies.options import Options, documented
from gibbsbound.studies.starting import loss_of, start
from gibbsbound.studies.study import Study

PREDICTORS = ("ensemble", "single")


@documented
def certify(
    X: Any,
    y: Any = None,
    model: Model | None = None,
    *,
    delta: float = 0.05,
    predictor: str = "ensemble",
    claims: Sequence[Claim] | None = None,
    beta: float | str | None = None,
    particles: int | None = None,
    loss: Loss | None = None,
    groups: Any = None,
    anytime: bool = False,
    strict: bool = True,
    starts: Any = None,
    seed: int | None = None,
    effort: float = 1.0,
    prior_rows: int | str = "auto",
    n_jobs: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Certificate:
    """Fit a predictor and prove a bound on its error, whether or not the sampler mixes.

    The rows, or their groups, must be independent draws from the source of future ones. Fitting
    anything to them beforehand voids the guarantee: put it in `Features` instead. So does keeping
    the best of k calls, unless each is given ``delta / k``, and adding rows until the bound will
    do, unless it is `anytime`. Too little `effort` loosens the bound, and never falsifies it.

    Parameters
    ----------
    {posed}
    model : Linear, Polynomial, RBF, Network, Parametric, Features, Stack or Mixture, optional
        The default is ``Linear()``. Of a mixture, one class is chosen and its weight paid for.
    delta : float
        The probability, over the rows and the run, with which the bounds may fail.
    predictor : {"ensemble", "single"}
        Whether to certify weighted members and the predictors made from them, or to spend all of
        `delta` on one deterministic predictor, whose bound is then about as tight.
    claims : list, optional
        Further claims from `gibbsbound.claims`, which need ``predictor="single"``. They share half
        of `delta`, and hold together with the main bound. Choose them before you see the rows.
    beta : float or "bayes", optional
        The final inverse temperature. By default a pilot run picks the one with the least bound.
        "bayes" is m, at which `Logistic` gives the Bayesian's own posterior.
    particles : int, optional
        The size of the ensemble: by default 256, or as few as 2 on a large table.
    {anytime}
    {strict}
    {shared}

    Returns
    -------
    Certificate

    Raises
    ------
    ValueError
        Also if the guarantee is known to be void, or if the result would not pass
        `Certificate.verify`, as when β is so large that rounding eats the KL.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> certificate = gb.certify(X, y, predictor="single", seed=0)
    >>> certificate.single.error(X_test, y_test) < certificate.bound
    True
    """
    options = Options(
        seed, effort, prior_rows, n_jobs, executor, progress, checkpoint, loss_of(X, loss),
        groups, strict, starts,
    )  # fmt: skip
    delta = arguments.fraction("delta", delta)
    single = arguments.choice("predictor", predictor, PREDICTORS) == "single"
    if (further := listed(claims)) and not single:
        raise ValueError("Claims are proven only of one predictor. Pass predictor='single'.")
    if isinstance(options.loss, Given) and not options.loss.within:
        raise notices.Meaningless(
            "Only a bounded loss can be certified. Give the range to clip each row's loss to, "
            "chosen without seeing the data: Problem(..., within=(low, high))."
        )
    if isinstance(beta, str) and beta == "bayes":
        options.loss.require_bayes()
    elif beta is not None:
        beta = options.beta("beta", beta)
    particles = None if particles is None else arguments.count("particles", particles)
    settings: dict[str, Any] = {
        "study": "certify",
        "delta": delta,
        "beta": beta,
        "particles": particles,
    }
    settings |= {"predictor": predictor} if single else {}
    settings |= {"claims": repr(further)} if further else {}
    settings |= {"anytime": True} if arguments.flag("anytime", anytime) else {}
    if any(claim.withheld for claim in further) and not isinstance(options.loss, Given):
        X = model_inputs(X, y, groups, further)
    kept = particles or plans.PARTICLES
    with start(X, y, model, options, kept, proves=True, **settings) as study:
        problem, forecast = study.problem, study.forecast
        # The statements are fixed here, by the prior rows and the counts alone.
        require_proofs(further, problem, has_floor(problem))
        # The binomial tail needs independent rows, and a user who set the run's terms wants a run.
        may_hold_out = single and groups is None and beta is None and particles is None
        may_hold_out &= not problem.loss.within  # the prior rows have judged only by the error
        # In a regression only the further claims could gain by it.
        may_hold_out &= bool(further) or not problem.loss.regression
        own_fit = forecast.own_fit if forecast and may_hold_out else None
        with_brier = problem.loss.probabilities and not single
        # Each size of the table has a split and a run of its own.
        share = main_share(delta, further or with_brier, problem.whole.units if anytime else None)
        statement = study.statement(share, own_fit is not None)
        if own_fit is None:
            wanted = None if beta is None else float(problem.m if beta == "bayes" else beta)
            candidate, run, fields = _anneal(study, statement, wanted, particles, single)
        else:
            candidate, run, fields = study.candidates[0], Run.none(own_fit), {}
    certificate = issue(
        problem, run, candidate.features, statement, further, study.settings, **fields,
        chosen=candidate.name, predictor=predictor, held_out=own_fit is not None, anytime=anytime,
    )  # fmt: skip
    return study.finished(certificate)


def _anneal(
    study: Study, statement: Statement, beta: float | None, particles: int | None, single: bool
) -> tuple[Candidate, Run, dict[str, Any]]:
    """Return the class that the pilot chose, its run, and what a certificate says of that."""
    problem = study.problem
    # The pilot may look at the rows as it likes. It ends with a plan.
    if beta is None and problem.loss.is_error and (c := getattr(statement, "c", None)):
        beta = c * problem.m  # where Catoni's bound is least
    if problem.loss.aims(problem.rows.classes) is None:
        scouted = study.scout(statement.score, beta, statement=statement)
    else:
        scouted = aiming.scout(study, statement, beta, single)
    survey, target, candidate = scouted.survey, scouted.target, study.candidates[scouted.index]
    plan = plans.for_certificate(survey, target, scouted.beta, study.effort, particles)
    plan = starting.for_certificate(plan, survey, target, study.references(scouted), study.runner)

    pool = study.anneal(scouted, plan, Purpose.CERTIFIED_RUN)
    pool = pool.drawn(stream(problem.seed, Purpose.SINGLE)) if single else pool
    weights, log_z = normalized(pool.log_weights), pool.log_z + candidate.log_weight
    fields = {
        "shortfall": plans.shortfall(survey, target, plan, pool.run_log_z),
        "energy_rows": int(plan.rows[-1]) if survey.rows_per_beta else None,
        "energy_costs": scouted.costs,
    }
    return candidate, Run(pool.particles, weights, pool.risks, scouted.beta, log_z), fields
