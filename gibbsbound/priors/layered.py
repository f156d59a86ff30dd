"""The default prior of a network, and the learned prior of any class that is not linear."""

from dataclasses import dataclass, replace

import numpy as np

from gibbsbound.features import FeatureMap
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.losses.base import Loss
from gibbsbound.models.network import TwoLayers
from gibbsbound.streams import Purpose, stream
from gibbsbound.tables.rows import PriorRows

# These were tuned on the tables of docs/tightness.md. No choice of them can falsify a bound.
GAIN, BIAS = 1.0, 1.2  # the standard deviations that the inputs and the bias give a unit's sum
DECAY = 1.2  # the power of its rank by which a unit's output weights shrink
OUTPUT_BIAS = 0.15
SCORE_SIZE = 3.0  # so that log odds of a few units are not unusual
FEW_INPUTS, SPARSE_SHARE = 4, 0.2  # what a later unit reads: that many, or that share if it is more
MANY_INPUTS = 256  # so many, such as pixels, are alike, and mix far faster on their principal axes
LEARNT_ROW_BETA = 3.0  # in the loss's `unit`, at which the prior rows' draw is taken
LEARNT_WIDTH = 0.3  # of that posterior's steps


@dataclass(frozen=True)
class Layered:
    """A centred prior that is scaled to each layer's inputs, and favours the first units.

    A rule that needs one unit then costs about what it would in a linear class. It is Gaussian, but
    under the 0-1 loss each unit after the first reads only some of a table's columns.
    """

    def fit(self, rows: PriorRows, features: FeatureMap, loss: Loss) -> LatentPrior:
        """Return this prior in the form that the samplers take."""
        from statistics import NormalDist

        network, prior = features.scorer, _gaussian(features, loss)
        assert isinstance(network, TwoLayers)
        inputs = network.features - network.intercept
        if not (loss.is_error and FEW_INPUTS < inputs < MANY_INPUTS):
            return prior
        thresholds, share = np.zeros(features.size), max(SPARSE_SHARE, FEW_INPUTS / inputs)
        hidden = network.layers(thresholds[None])[0][0]
        hidden[1:, network.intercept :] = NormalDist().inv_cdf(1 - share / 2)
        # Widening the weights that remain keeps the size of a unit's sum.
        return LatentPrior(prior.mean, prior.factor * (1 + 2 * thresholds), thresholds)


def _gaussian(features: FeatureMap, loss: Loss) -> LatentPrior:
    network, zeros = features.scorer, np.zeros(features.size)
    if not isinstance(network, TwoLayers):
        return LatentPrior(zeros, zeros + 1, zeros)
    bias, inputs = network.intercept, network.features - network.intercept
    unit = np.r_[[BIAS] * bias, np.full(inputs, GAIN / np.sqrt(inputs))]
    ranks = np.arange(1.0, network.units + 1) ** -DECAY
    score = np.r_[[OUTPUT_BIAS] * bias, ranks / np.linalg.norm(ranks)]
    score *= 1.0 if loss.regression else SCORE_SIZE
    factor = np.r_[np.tile(unit, network.units), np.tile(score, network.outputs)]
    return LatentPrior(zeros, factor, zeros)


def around_a_draw(rows: PriorRows, features: FeatureMap, loss: Loss) -> LatentPrior:
    """Return a narrow Gaussian round the best of some Gibbs draws on the prior rows.

    Draws from different modes have no useful mean, so only one of them is used.
    """
    # Imported here, so that naming a prior does not load Numba.
    from gibbsbound.kernels import choosing, explorer, space

    plain, rng = _gaussian(features, loss), stream(rows.seed, Purpose.LEARNING)
    # A mean that is not 0 keeps the axes unturned, so that each step is that of one coefficient.
    start = replace(plain, mean=1e-9 * plain.factor)
    outcome = loss.outcome(rows, rows.encoding.standardizes)
    sample = explorer.Sample(
        features.left_out(rows).__getitem__, rows.targets, rows.loss_weights(outcome.costs), loss,
        outcome, rows.units, features.scorer,
    )  # fmt: skip
    beta = LEARNT_ROW_BETA * rows.units
    pilot = space.cooled(choosing.choose(sample, start), 16, beta, rng, rows.threads)[0]
    best = start.coefficients(pilot.walkers.positions[pilot.walkers.totals.argmin()])
    return LatentPrior(
        best, LEARNT_WIDTH * pilot.tuner.record()[-1] * plain.factor, plain.thresholds
    )
