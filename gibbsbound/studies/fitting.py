"""Fitting the features and the priors. Nothing here is given any of the bound's rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from gibbsbound import inspection
from gibbsbound.features.base import FeatureMap
from gibbsbound.losses.base import Loss
from gibbsbound.models.classes import Mixture
from gibbsbound.priors import base as priors
from gibbsbound.samplers.latent import LatentPrior
from gibbsbound.tables.rows import PriorRows


@dataclass(frozen=True, eq=False)
class Candidate:
    """One hypothesis class with its prior, and the log of its weight among the others."""

    name: str
    log_weight: float
    features: FeatureMap
    prior: LatentPrior


def candidates(
    mixture: Mixture, rows: PriorRows, loss: Loss, checked: Callable[[FeatureMap], FeatureMap]
) -> list[Candidate]:
    """Fit every class. If all their priors have forecasts, keep only the most promising."""
    for member in mixture.classes:
        inspection.warn_if_frozen(member.prior, "The prior")
    maps = [checked(member.fit(rows)) for member in mixture.classes]
    found = [
        Candidate(repr(member), math.log(weight), own, priors.fitted(member.prior, rows, own, loss))
        for member, weight, own in zip(mixture.classes, mixture.weights, maps, strict=True)
    ]
    forecasts = [candidate.prior.forecast for candidate in found]
    bounds = [forecast.bound(rows.m, rows.delta) for forecast in forecasts if forecast is not None]
    if len(bounds) < len(found):
        return found
    # The prior rows have chosen, so the choice costs nothing.
    best = found[bounds.index(min(bounds))]
    return [Candidate(best.name, 0.0, best.features, best.prior)]
