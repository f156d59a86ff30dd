"""From annealing runs that keep many stages to a `CertifiedPath`."""

from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.certificates import assessment, claims, recounting, verification
from gibbsbound.certificates.issuing import refuse
from gibbsbound.engine import annealing, plans
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies import aiming
from gibbsbound.studies.study import PATH_OVERSHOOT, Scouted
from gibbsbound.sweeps.certified_path import CertifiedPath
from gibbsbound.sweeps.curve import bound_name
from gibbsbound.sweeps.particles import Particles
from gibbsbound.sweeps.tracing import Tracer
from gibbsbound.tables import split

RECOUNTED_STAGES = 3  # on subsets, where each takes a pass of its own


def certified_path(tracer: Tracer, beta_max: float | None) -> CertifiedPath:
    """Anneal every class to one β, by default well past the pilot's best."""
    study, statement, problem = tracer.study, tracer.statement, tracer.study.problem
    costs, known = None, {}
    if problem.loss.aims(problem.rows.classes) is not None:
        costs = aiming.scout(study, statement, None, False).costs
    if beta_max is None:
        best = study.scout(
            statement.score, statement=statement, costs=costs, overshoot=PATH_OVERSHOOT
        )
        known[best.index], beta_max = best, tracer.well_past(best)
    parts = []
    with notices.keeping_caveats(problem.caveats) as caveats:
        for index in range(len(study.candidates)):
            scouted = known.pop(index, None) or study.explore(index, beta_max, costs=costs)
            parts.append(_particles(tracer, scouted, beta_max))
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


def _particles(tracer: Tracer, scouted: Scouted, beta_max: float) -> Particles:
    study, problem, index, costs = tracer.study, tracer.study.problem, scouted.index, scouted.costs
    candidate, rows = study.candidates[index], problem.rows
    plan = plans.for_path(scouted.survey, scouted.target, beta_max, study.effort)
    pool = study.anneal(
        scouted, plan, f"certifying {candidate.name}", Purpose.CERTIFIED_PATH, index
    )
    flat = scouted.frame.coefficients(
        pool.positions, stream(problem.seed, Purpose.COEFFICIENTS, index)
    )
    design, shape = (
        problem.design(candidate.features),
        (len(plan.particles), plan.keeping.particles or 0, len(plan.keeping.stages)),
    )
    subsets = scouted.survey.rows_per_beta is not None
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
        log_masses=plan.keeping.log_masses(pool, risks.reshape(shape)), assessment=found,
        brier_statistics=brier, on_subsets=subsets, prior=candidate.law,
    )  # fmt: skip
    _recount(tracer, part, plan, subsets, pool.risks.reshape(shape), weights)
    return part


def _recount(
    tracer: Tracer,
    part: Particles,
    plan: annealing.Plan,
    subsets: bool,
    totals: Array,
    weights: Array | None,
) -> None:
    """Refuse runs whose energies were not those of the code that predicts."""
    assert plan.keeping is not None
    problem, places = tracer.study.problem, range(1, len(part.betas))
    if subsets:
        places = places[:: -max(1, len(places) // RECOUNTED_STAGES)]
    for place in places:
        size = None if not subsets else int(plan.rows[plan.keeping.stages[place]])
        counted = totals[..., place].ravel()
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
