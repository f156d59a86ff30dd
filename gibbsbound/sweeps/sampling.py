"""`sample`: draws from the Gibbs posterior at one β."""

import os
from dataclasses import replace
from typing import Any

from gibbsbound import arguments, limits, notices
from gibbsbound.engine import junctions, ladders
from gibbsbound.engine.crowds import Crowd
from gibbsbound.losses.base import Loss
from gibbsbound.models.mixtures import Model, as_mixture
from gibbsbound.studies.options import Options, documented
from gibbsbound.studies.starting import loss_of, start
from gibbsbound.studies.study import Scouted, Study
from gibbsbound.sweeps import laned
from gibbsbound.sweeps.chains import Chains, temper
from gibbsbound.sweeps.mixing import verdict
from gibbsbound.sweeps.posterior import Posterior
from gibbsbound.sweeps.tracing import Tracer


@documented
def sample(
    X: Any,
    y: Any = None,
    model: Model | None = None,
    *,
    beta: float,
    method: str = "tempering",
    chains: int = 4,
    draws: int = 1000,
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
) -> Posterior:
    """Draw from q(h) ∝ p(h)·exp(−β·L_S(h)).

    L_S is over all the rows, unless `prior_rows` is given or the model is fitted to the labels of
    some, as under `Learned`.

    Parameters
    ----------
    {posed}
    model : Linear, Polynomial, RBF, Network, Parametric, Features, Stack or Mixture, optional
        The default is ``Linear()``. A mixture's draws are resampled from a sweep of each of its
        classes, so some are repeats.
    beta : float
        The inverse temperature. It multiplies the mean loss, so a unit of loss costs β/m nats.
    method : {"tempering", "metropolis"}
        Tempering crosses between modes. Plain Metropolis is faster where there is only one.
    chains, draws : int
        The number of independent chains, and of draws that each keeps after its warm-up.
    {shared}

    Returns
    -------
    Posterior

    Warns
    -----
    ConvergenceWarning
        If the run cannot be trusted. The result's `converged` is then false.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> model = gb.Linear(standardize=False)
    >>> bayes = gb.sample(X, y, model, loss=gb.Logistic(), beta=len(y), seed=0)
    >>> bayes.converged, bool(bayes.coefficients.sel(feature="x1").min() > 0)
    (True, True)
    """
    options = Options(
        seed, effort, prior_rows, n_jobs, executor, progress, checkpoint, loss_of(X, loss), groups,
        starts=starts,
    )  # fmt: skip
    beta = options.beta("beta", beta)
    chains, draws = arguments.count("chains", chains), arguments.count("draws", draws)
    arguments.number("chains", chains, high=limits.CHAINS)
    tempering = arguments.choice("method", method, ("tempering", "metropolis")) == "tempering"
    if len(as_mixture(model).classes) > 1 and not tempering:
        raise ValueError("Only tempering can weigh a Mixture's classes; use method='tempering'.")
    settings: dict[str, Any] = {"beta": beta, "method": method, "chains": chains, "draws": draws}
    with start(
        X, y, model, options, chains * draws, bounded=False, study="sample", **settings
    ) as study:
        study = study.on_all_rows() if prior_rows == "auto" else study
        if len(study.candidates) > 1:
            posterior = Tracer(study, chains=chains).to(beta).posterior(beta, draws=draws)
        else:
            posterior = _one_class(study, beta, chains, draws, tempering)
    if not posterior.converged:
        notices.warn(verdict(posterior.problems, posterior.settings), notices.ConvergenceWarning)
    return study.finished(posterior)


def _one_class(study: Study, beta: float, chains: int, draws: int, tempering: bool) -> Posterior:
    def run(scouted: Scouted) -> Chains:
        survey, target, meetings = scouted.survey, scouted.target, []
        if isinstance(target, Crowd):
            return laned.for_sample(study, scouted, beta, chains, draws, tempering)
        ladder = ladders.for_sample(survey, target, beta, study.effort, chains, draws, tempering)
        if survey.findings and survey.findings.betas:
            work, rng = ladders.work(target, ladder, chains), study.references(scouted)
            found = junctions.fitted(survey, target, [beta], work, rng, study.runner)
            meetings = [replace(each, enough=0) for each in found if each.renews]
        return temper(
            study, scouted, junctions.relieved(ladder, meetings, target, chains), chains, meetings
        )

    finished, candidate = run(study.explore(0, beta, thoroughness=1)), study.candidates[0]
    finished = run(finished.again) if finished.again else finished
    mixing, coefficients = finished.mixing, finished.coefficients[:, :, -1]
    # The hotter rungs are only a means, and nobody has asked about them.
    faults = [*mixing.faults(beta), *finished.doubts]
    return Posterior(
        **study.shared(), beta=beta, problems=tuple(fault for _, fault in faults),
        swap_rates=mixing.swap_rates, round_trips=mixing.round_trips, prior=candidate.law,
        features=candidate.features.witnessed(coefficients), probes=finished.probes,
        coefficient_draws=coefficients, risk_draws=mixing.risks[:, :, -1],
        whole=study.problem.whole,
    )  # fmt: skip
