"""A prior that is fitted to the labels of the prior rows, and its forecast for the others."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.by_class import SAFETY
from gibbsbound.bounds.statements import Forecast
from gibbsbound.features import FeatureMap
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.losses.base import Loss
from gibbsbound.priors import consensus, logistic, ridge
from gibbsbound.streams import Purpose, stream
from gibbsbound.tables.outcomes import Continuous, Pinball, margins
from gibbsbound.tables.rows import PriorRows

# These were tuned on the tables of docs/tightness.md. No choice of them can falsify a bound.
NARROWING = 0.15  # of Laplace's covariance: width costs more in errors than it saves in KL
KL_FOR_A_PARAMETER = 0.15  # each time that the rows grow by a factor of e
MOST_ROWS = 50_000
MOST_ROWS_HELD_OUT = 6  # for each prior row
SHIFTS = np.linspace(-4, 8, 49)  # of a class's log odds, among which one meets its target

LEARNT_ROW_BETA = 3.0  # in the loss's `unit`, at which the prior rows' draw is taken
LEARNT_WIDTH = 0.3  # of that posterior's steps


@dataclass(frozen=True)
class Learned:
    """A prior fitted to a random share of the rows, which then do not count towards m.

    It usually gives the tightest certificate on all but the smallest tables. The share depends
    on the table's shape alone, and the studies' `prior_rows` overrides it.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.certify(X, y, gb.Linear(prior=gb.Learned()), seed=0).bound_name
    'catoni'
    """

    def rows_needed(self, rows: int, columns: int) -> int:
        """Return the default share: 27% of a small table, and up to half of a large one."""
        share = np.interp(math.log(rows * columns), np.log([20_000, 80_000]), [0.27, 0.5])
        return min(max(1, round(share * rows)), MOST_ROWS)

    def fit(self, rows: PriorRows, features: FeatureMap, loss: Loss) -> LatentPrior:
        """Return a narrow Gaussian around a fit to the prior rows."""
        if not features.scorer.is_linear:
            return _around_a_draw(rows, features, loss)
        matrix, costs = features.left_out(rows), loss.class_costs(rows.classes)
        if loss.regression:
            outcome = loss.outcome(rows, rows.encoding.standardizes)
            assert isinstance(outcome, Continuous)
            targets = (rows.targets - outcome.center) / outcome.spread
            if outcome.link == "log":
                fit = ridge.poisson(matrix, outcome.center, rows)
            elif isinstance(outcome, Pinball):
                fit = ridge.quantile(matrix, targets, outcome.level, rows)
            else:
                fit = ridge.regression(matrix, targets, rows)
            errors = outcome.errors(outcome.in_units(fit.left_out[:, None]), rows.targets)
            forecast = _forecast(errors[:, 0] / outcome.scale, fit, rows, False)
            enough = rows.m <= MOST_ROWS_HELD_OUT * len(rows)
            return _around(fit, replace(forecast, own_fit=fit.coefficients if enough else None))

        matrix, two_class_counts = matrix * loss.log_odds, loss.is_error and len(rows.classes) == 2
        if two_class_counts:
            matrix = consensus.with_even_rows(matrix)
        fit, aims = ridge.classification(matrix, rows, costs), loss.aims(rows.classes)
        # One target of two classes is met by a threshold, which needs only a good ranking.
        ranks = aims is not None and len(aims) == 2 and np.sum(aims < 1) == 1
        blended = _blend(matrix, rows, features, costs)
        own_fit = fit.coefficients if blended is None else blended
        if aims is not None and costs is not None:
            costs = costs * np.exp(_shifts(fit, rows, aims))
            fit = ridge.classification(matrix, rows, costs)
        forecast = _forecast(_soft_errors(fit.left_out, rows), fit, rows, costs is not None)
        if two_class_counts:
            prior = replace(
                consensus.fit(matrix, rows, costs, fit, forecast.risk()), forecast=forecast
            )
        else:
            prior = _around(fit, forecast)
        if aims is not None:
            if ranks and rows.m <= MOST_ROWS_HELD_OUT * len(rows):
                prior = replace(prior, forecast=replace(forecast, own_fit=own_fit))
            return _with_free_threshold(prior, matrix)
        if not _little_left_to_learn(rows, forecast):
            return prior
        own_fit = prior.mean if blended is None else blended
        return replace(prior, forecast=replace(forecast, own_fit=own_fit))


def _around_a_draw(rows: PriorRows, features: FeatureMap, loss: Loss) -> LatentPrior:
    """Return a narrow Gaussian round the best of some Gibbs draws on the prior rows.

    Draws from different modes have no useful mean, so only one of them is used.
    """
    # Imported here, so that naming a prior does not load Numba.
    from gibbsbound.kernels import choosing, explorer

    zeros, rng = np.zeros(features.size), stream(rows.seed, Purpose.LEARNING)
    widths = zeros + features.scorer.usual_widths(loss.regression)
    start = LatentPrior(zeros, widths, zeros)
    outcome = loss.outcome(rows, rows.encoding.standardizes)
    sample = explorer.Sample(
        features.left_out(rows).__getitem__, rows.targets, rows.loss_weights(outcome.costs), loss,
        outcome, rows.units, features.scorer, plain_steps=True,
    )  # fmt: skip
    beta = LEARNT_ROW_BETA * rows.units
    pilot = choosing.cooled(choosing.choose(sample, start), 16, beta, rng, rows.threads)[0]
    best = start.coefficients(pilot.walkers.positions[pilot.walkers.totals.argmin()])
    return LatentPrior(best, LEARNT_WIDTH * pilot.tuner.record()[-1] * widths, zeros)


def _blend(
    matrix: Array, rows: PriorRows, features: FeatureMap, costs: Array | None
) -> Array | None:
    """Return weights that suit features which are each a classifier's score, if they are."""
    if not features.are_scores or len(rows.classes) != 2:
        return None
    signed = matrix * rows.targets[:, None]
    weights = logistic.blend(signed, ridge.row_weights(rows, costs), features.intercept)
    return weights if weights[features.intercept :].any() else None


def _soft_errors(scores: Array, rows: PriorRows) -> Array:
    """Count a row near the boundary as part of an error, which steadies a small count."""
    return (1 - np.tanh(margins(scores[:, None], rows.targets)[:, 0])) / 2


def _forecast(losses: Array, fit: ridge.Fit, rows: PriorRows, by_class: bool) -> Forecast:
    kl = KL_FOR_A_PARAMETER * max(fit.freedom, 1.0) * math.log1p(rows.m / rows.units)
    return Forecast(losses, rows.places, rows.weights(by_class), kl)


def _around(fit: ridge.Fit, forecast: Forecast) -> LatentPrior:
    factor = np.linalg.cholesky(NARROWING * fit.covariance())
    return LatentPrior(fit.coefficients, factor, np.zeros(len(factor)), forecast)


def _shifts(fit: ridge.Fit, rows: PriorRows, aims: Array) -> Array:
    """Return how far each class's log odds must move for its forecast to meet its target."""
    shifts = np.zeros(len(aims))
    for place in np.flatnonzero(aims < 1).tolist():
        count = round(rows.class_counts[place] * rows.m / rows.units)
        direction = 2 * place - 1 if len(aims) == 2 else np.arange(len(aims)) == place
        for shifts[place] in SHIFTS:
            errors = _soft_errors(fit.left_out + shifts[place] * direction, rows)
            expected = _forecast(errors, fit, rows, True)
            if expected.bound(count, rows.delta / 2, place) <= SAFETY * aims[place]:
                break
    return np.minimum(shifts, 4.0)


def _with_free_threshold(prior: LatentPrior, matrix: Array) -> LatentPrior:
    """Widen a prior along its first feature, so that the pilot can still trade the classes."""
    covariance = prior.factor @ prior.factor.T
    covariance[0, 0] += (
        0.1 * np.mean((matrix @ prior.mean.T) ** 2) / (np.mean(matrix[:, 0] ** 2) or 1.0)
    )
    return replace(prior, factor=np.linalg.cholesky(covariance))


def _little_left_to_learn(rows: PriorRows, forecast: Forecast) -> bool:
    """Whether the fit itself, by the binomial tail, is expected to beat a Gibbs draw.

    It does, unless it has learned next to nothing or the bound has far more rows to learn from.
    """
    guessing = 1 - 1 / len(rows.classes)
    return forecast.risk() < 0.9 * guessing and rows.m <= MOST_ROWS_HELD_OUT * len(rows)
