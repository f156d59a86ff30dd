"""Weighing the classes in the energy so that their bounds meet the user's targets."""

from dataclasses import replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.by_class import SAFETY, ByClass
from gibbsbound.bounds.statements import Statement
from gibbsbound.engine.survey import implied_kl
from gibbsbound.studies.study import Scouted, Study

# A bisection of the logarithm of each targeted class's weight, over a factor of 100 either way.
STRIDES = 2.4 / 2 ** np.arange(6)
# Standard deviations of the pilot's class errors by which a target is undershot. The pilot is
# noisy, and one draw is noisier.
CAUTION, DRAW_CAUTION = 0.8, 2.0


def scout(study: Study, statement: Statement, beta: float | None, single: bool) -> Scouted:
    """Return the best pilot of several, each under other weights for the classes."""
    assert isinstance(statement, ByClass)
    if not single:
        # The vote's bounds are doubled. If it cannot meet the targets, the Gibbs draw still may.
        halved = replace(statement, targets=tuple(t / 2 if t < 1 else t for t in statement.targets))
        scouted = _bisect(study, halved, beta, CAUTION)
        if np.all(_class_bounds(study, halved, scouted) <= halved.targets):
            return scouted
    return _bisect(study, statement, beta, DRAW_CAUTION if single else CAUTION)


def _bisect(study: Study, statement: ByClass, beta: float | None, caution: float) -> Scouted:
    aims, costs, best = np.array(statement.targets), np.array(statement.costs), None
    for stride in (*STRIDES, 0.0):
        scouted = study.scout(
            statement.score, beta, statement=statement, costs=tuple(costs.tolist()), caution=caution
        )
        best = scouted if best is None or scouted.score < best.score else best
        missed = _class_bounds(study, statement, scouted) > SAFETY * aims
        costs = costs * np.exp(stride * np.where(missed, 1, -1) * (aims < 1))
        costs = costs / costs.sum()
    assert best is not None
    return best


def _class_bounds(study: Study, statement: ByClass, scouted: Scouted) -> Array:
    survey, stage = scouted.survey, np.searchsorted(scouted.survey.betas, scouted.beta)
    kl = implied_kl(scouted.beta, survey.log_z[stage], survey.statistics[stage])
    kl -= study.candidates[scouted.index].log_weight
    return np.array(statement.class_bounds(survey.statistics[stage], kl))
