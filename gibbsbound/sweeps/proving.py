"""From annealing runs that keep many stages to a `CertifiedPath`."""

from functools import partial
from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.certificates import assessment, claims, recounting, verification
from gibbsbound.certificates.issuing import refuse
from gibbsbound.engine import annealing, plans
from gibbsbound.engine.survey import Survey
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies import aiming
from gibbsbound.sweeps.certified_path import CertifiedPath
from gibbsbound.sweeps.curve import bound_name
from gibbsbound.sweeps.particles import Particles
from gibbsbound.sweeps.tracing import Tracer
from gibbsbound.tables import split

RECOUNTED_STAGES = 3  # on subsets, where each takes a pass of its own


def certified_path(tracer: Tracer, beta_max: float | None) -> CertifiedPath:
    """Anneal every class to one β, by default well past the pilot's best."""
    study, statement, problem = tracer.study, tracer.statement, tracer.study.problem
    costs, surveys = None, {}
    if problem.loss.aims(problem.rows.classes) is not None:
        costs = study.choose(lambda: aiming.scout(study, statement, None, False)).costs
    if beta_max is None:
        found = study.scout(statement.score, statement=statement, costs=costs, goes_past=True)
        surveys[found.index], beta_max = found.survey, tracer.well_past(found)
    parts = []
    with notices.keeping_caveats(problem.caveats) as caveats:
        for index in range(len(study.candidates)):
            survey = surveys.pop(index, None) or study.survey(index, beta_max, costs)
            parts.append(_particles(tracer, index, survey, beta_max, costs))
    # The jackknife leaves out one run of every class at a time.
    fewest = min(len(part.risks) for part in parts)
    shared: dict[str, Any] = study.shared() | {"caveats": tuple(caveats)}
    path = CertifiedPath(
        **shared, delta=tracer.delta, statement=statement,
        estimated=bound_name(tracer.bound), c=tracer.c, whole=problem.whole, parts=tuple(parts),
        own_bound=tracer.bound if callable(tracer.bound) else None,
        densities=tuple(part.density(beta_max, fewest) for part in parts),
        baseline=assessment.baseline(problem.outcome, problem.rows),
        class_counts=problem.rows.class_counts if problem.rows.classes else (),
        fingerprint=problem.fingerprint(),
        energy_costs=None if costs is None else tuple(costs.tolist()),
    )  # fmt: skip
    path.at(beta_max)  # where the energies are largest, so that a fault shows now
    return path


def _particles(
    tracer: Tracer, index: int, survey: Survey, beta_max: float, costs: Array | None
) -> Particles:
    study, problem = tracer.study, tracer.study.problem
    candidate, rows = study.candidates[index], problem.rows
    plan = study.decide("plan", partial(plans.for_path, survey, beta_max, study.effort))
    assert plan.keeping is not None

    # As in `certify`, the runs get that plan, fresh streams and the rows, and nothing else.
    runs = annealing.runs(plan, survey.energy, problem.seed, Purpose.CERTIFIED_PATH, index)
    study.runner.finish(runs, survey.energy, f"certifying {candidate.name}")
    positions, totals = annealing.kept(runs)
    rng = stream(problem.seed, Purpose.COEFFICIENTS, index)
    flat = survey.frame.coefficients(positions.reshape(totals.size, -1), rng)

    design, shape = problem.design(candidate.features), totals.shape
    ensemble = Ensemble(design, flat, np.full(len(flat), 1 / len(flat)), problem.outcome)
    found = assessment.assess(ensemble, rows, tracer.statement)
    weights = rows.loss_weights(problem.outcome.costs if costs is None else costs)
    risks, is_risk = found.statistics[:, 0], problem.loss.is_error and costs is None
    if not is_risk:
        shares = np.ones(len(rows)) if weights is None else weights
        risks = ensemble.mean(rows, problem.loss.values, shares)
    brier = claims.Brier().statistics(ensemble, rows) if problem.loss.probabilities else None
    part = Particles(
        name=candidate.name, log_weight=candidate.log_weight,
        features=candidate.features.witnessed(flat),
        betas=np.append(plan.keeping.betas[:-1], beta_max), risks=risks.reshape(shape),
        coefficients=flat.reshape(*shape, *flat.shape[1:]),
        statistics=found.statistics.reshape(*shape, -1),
        test_errors=ensemble.test_errors(tracer.test).reshape(*shape, -1) if tracer.test else None,
        log_masses=annealing.log_masses(runs, risks.reshape(shape)), assessment=found,
        brier_statistics=brier, on_subsets=plan.rows is not None, prior=candidate.law,
    )  # fmt: skip
    _recount(tracer, part, plan, survey, totals, weights)
    return part


def _recount(
    tracer: Tracer,
    part: Particles,
    plan: annealing.Plan,
    survey: Survey,
    totals: Array,
    weights: Array | None,
) -> None:
    """Refuse runs whose energies were not those of the code that predicts."""
    assert plan.keeping is not None
    problem, places = tracer.study.problem, range(1, len(part.betas))
    if plan.rows is not None:
        places = places[:: -max(1, len(places) // RECOUNTED_STAGES)]
    for place in places:
        size = None if plan.rows is None else int(plan.rows[plan.keeping.stages[place]])
        counted = totals[..., place].ravel() / survey.energy.total(size)
        own = part.coefficients[:, :, place].reshape(len(counted), *part.coefficients.shape[3:])
        even, rows, shares = np.full(len(own), 1 / len(own)), problem.rows, weights
        ensemble = Ensemble(problem.design(part.features), own, even, problem.outcome)
        risks: Array | None = part.risks[..., place].ravel()
        if size is not None:
            read = split.subset_order(len(rows), problem.seed)[:size]
            rows, shares, risks = rows.part(read), None if weights is None else weights[read], None
        beta = part.betas[place]
        same, nats = recounting.recount(ensemble, rows, problem.loss, shares, counted, beta, risks)
        kl = max(0.0, -part.members(beta)[2] - beta * float(counted.mean()))
        refuse(
            {verification.COUNTED: same, verification.PRECISE: recounting.is_negligible(nats, kl)}
        )
