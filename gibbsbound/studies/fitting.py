"""Fitting the features and the priors. Nothing here is given any of the bound's rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from gibbsbound import inspection
from gibbsbound.features import FeatureMap
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.losses.base import Loss
from gibbsbound.models.mixtures import Mixture
from gibbsbound.priors import base as priors
from gibbsbound.priors.learned import Learned
from gibbsbound.tables.rows import PriorRows


@dataclass(frozen=True, eq=False)
class Candidate:
    """One hypothesis class with its prior, and the log of its weight among the others."""

    name: str
    log_weight: float
    features: FeatureMap
    prior: LatentPrior

    @property
    def law(self) -> LatentPrior:
        """The prior as a result keeps it, without what it knows of the prior rows."""
        return replace(self.prior, forecast=None)


def candidates(
    mixture: Mixture,
    rows: PriorRows,
    loss: Loss,
    checked: Callable[[FeatureMap], FeatureMap],
    remember: Callable[[Callable[[], LatentPrior]], LatentPrior],
) -> list[Candidate]:
    """Fit every class. If all their priors have forecasts, keep only the most promising."""
    for member in mixture.classes:
        inspection.warn_if_frozen(member.prior, "The prior")
    maps = [checked(member.fit(rows)) for member in mixture.classes]
    fitted = []
    for member, weight, features in zip(mixture.classes, mixture.weights, maps, strict=True):
        fit = partial(priors.fitted, member.prior, rows, features, loss)
        # A checkpoint keeps only our own slow fit. A user's prior is asked again, in case of edits.
        prior = remember(fit) if type(member.prior) is Learned else fit()
        fitted.append(Candidate(repr(member), math.log(weight), features, prior))
    forecasts = [candidate.prior.forecast for candidate in fitted]
    bounds = [forecast.bound(rows.m, rows.delta) for forecast in forecasts if forecast is not None]
    if len(bounds) < len(fitted):
        return fitted
    # The prior rows have chosen, so the choice costs nothing.
    best = fitted[bounds.index(min(bounds))]
    return [Candidate(best.name, 0.0, best.features, best.prior)]
