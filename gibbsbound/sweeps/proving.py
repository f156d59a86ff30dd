"""From annealing runs that keep many stages to a proven `Path`."""

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.bounds.particles import Run
from gibbsbound.bounds.reweighting import DensityOfStates
from gibbsbound.certificates.assessment import assess
from gibbsbound.certificates.issuing import refuse
from gibbsbound.certificates.recounting import recount
from gibbsbound.engine import plans, starts
from gibbsbound.engine.annealing import Plan, Pool
from gibbsbound.streams import Purpose
from gibbsbound.studies import aiming
from gibbsbound.studies.fitting import Candidate
from gibbsbound.studies.study import PATH_OVERSHOOT
from gibbsbound.studies.task import Task
from gibbsbound.sweeps.draws import Draws
from gibbsbound.sweeps.path import Path
from gibbsbound.sweeps.tracing import Tracer

RECOUNTED_STAGES = 3  # on subsets, where each takes a pass of its own
ON_SUBSETS = "the runs read subsets of the rows, so log Z and the KL are no estimates"


def certified_path(tracer: Tracer, beta_max: float | None) -> Path:
    """Anneal every class to one β, by default well past the pilot's best."""
    study, statement, problem = tracer.study, tracer.statement, tracer.study.problem
    costs, known, runs = None, {}, []
    if problem.loss.aims(problem.rows.classes) is not None:
        costs = aiming.scout(study, statement, None, False).costs
    if beta_max is None and not problem.has_bound:
        beta_max = tracer.past_bayes
    if beta_max is None:
        best = study.scout(
            statement.score, statement=statement, costs=costs, overshoot=PATH_OVERSHOOT
        )
        known[best.index], beta_max = best, tracer.well_past(best)
    for index in range(len(study.candidates)):
        scouted = known.pop(index, None) or study.explore(index, beta_max, costs=costs)
        plan = plans.for_path(scouted.survey, scouted.target, beta_max, study.effort)
        rng = study.references(scouted)
        plan = starts.for_path(plan, scouted.survey, scouted.target, rng, study.runner)
        pool = study.anneal(scouted, plan, Purpose.CERTIFIED_PATH, index)
        runs.append((study.candidates[index], plan, pool, bool(scouted.survey.rows_per_beta)))

    # The jackknife leaves out one run of every class at a time.
    batches = min(len(plan.particles) for _, plan, _, _ in runs)
    with notices.keeping_caveats(problem.caveats) as caveats:
        parts = [_draws(tracer, *run, costs, beta_max, batches) for run in runs]
    path = tracer.path(
        parts, caveats=tuple(caveats), fingerprint=problem.fingerprint(), energy_costs=costs
    )
    for part, (_, plan, pool, on_subsets) in zip(parts, runs, strict=True):
        _recount(path, problem, part, pool, plan.rows[plan.keeping.stages] if on_subsets else None)
    path.at(beta_max)  # where the energies are largest, so that a fault shows now
    return path


def _draws(
    tracer: Tracer, candidate: Candidate, plan: Plan, pool: Pool, on_subsets: bool,
    costs: tuple[float, ...] | None, beta_max: float, batches: int,
) -> Draws:  # fmt: skip
    """Measure a pool's particles on all the rows, and give each its mass."""
    problem, runs, keeping = tracer.study.problem, len(plan.particles), plan.keeping
    shape = runs, keeping.particles or 0, len(keeping.stages)
    ensemble, loss = problem.ensemble(candidate.features, pool.particles), problem.loss
    measured = statistics = None
    if problem.has_bound:
        measured = assess(ensemble, problem.rows, tracer.statement, loss.probabilities)
        risks, statistics = measured.statistics[:, 0], measured.statistics.reshape(*shape, -1)
    if costs or not loss.is_error:
        weights = problem.rows.loss_weights(costs or problem.outcome.costs)
        risks = ensemble.mean(problem.rows, loss.values, weights)
    measure = keeping.log_masses(pool, risks.reshape(shape))

    # The density is μ by risk, and then the same without each batch of the runs.
    stays = np.arange(runs) * batches // runs != np.arange(batches)[:, None]
    others = np.where(stays, np.log(runs / stays.sum(axis=1, keepdims=True)), -np.inf)
    without = (others[..., None] + measure.reshape(runs, -1)).reshape(batches, -1)
    faults = ((0.0, ON_SUBSETS),) * on_subsets
    return Draws(
        name=candidate.name, log_weight=candidate.log_weight, prior=candidate.law,
        features=candidate.features.witnessed(pool.particles),
        betas=np.append(keeping.betas[:-1], beta_max), risks=risks.reshape(shape),
        coefficients=pool.particles.reshape(*shape, *pool.particles.shape[1:]),
        density=DensityOfStates(risks, np.vstack([measure.ravel(), without]), beta_max, faults),
        statistics=statistics, measure=measure, assessment=measured,
        test_errors=ensemble.test_errors(tracer.test).reshape(*shape, -1) if tracer.test else None,
    )  # fmt: skip


def _recount(path: Path, problem: Task, part: Draws, pool: Pool, subsets: Array | None) -> None:
    """Refuse runs whose energies were not those of the code that predicts."""
    stages = len(part.betas)
    for stage in range(
        stages - 1, 0, -1 if subsets is None else -max(1, (stages - 1) // RECOUNTED_STAGES)
    ):
        beta, kept = part.betas[stage], slice(stage, None, stages)
        ensemble = problem.ensemble(part.features, pool.particles[kept])
        run = Run(
            pool.particles[kept],
            ensemble.weights,
            pool.risks[kept],
            beta,
            part.members(beta)[1].log_z,
        )
        subset = None if subsets is None else int(subsets[stage])
        refuse(recount(path, ensemble, problem.rows, run, subset, part.risks.ravel()[kept]))
