"""Weighing the classes in the energy so that their bounds meet the user's targets."""

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.by_class import SAFETY
from gibbsbound.bounds.statements import Statement
from gibbsbound.samplers.survey import divergence
from gibbsbound.studies.study import Scouted, Study

# A bisection of the logarithm of each targeted class's weight, over a factor of 100 either way.
STRIDES = 2.4 / 2 ** np.arange(6)


def scout(
    study: Study, statement: Statement, beta: float | None, caution: float
) -> tuple[Scouted, Array]:
    """Return the best pilot of several, and the classes' weights under which it ran."""
    problem = study.problem
    aims, costs = problem.loss.aims(problem.rows.classes), np.array(problem.outcome.costs)
    assert aims is not None
    best = None
    for stride in (*STRIDES, 0.0):
        found = study.scout(
            statement.score, beta, statement=statement, costs=costs, caution=caution
        )
        best = (found, costs) if best is None or found.score < best[0].score else best
        survey, stage = found.survey, np.searchsorted(found.survey.betas, found.beta)
        kl = divergence(found.beta, survey.log_z[stage], survey.statistics[stage])
        kl -= study.candidates[found.index].log_weight
        missed = np.array(statement.class_bounds(survey.statistics[stage], kl)) > SAFETY * aims
        costs = costs * np.exp(stride * np.where(missed, 1, -1) * (aims < 1))
        costs = costs / costs.sum()
    assert best is not None
    return best
