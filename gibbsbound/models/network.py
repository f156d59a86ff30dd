"""A network with one hidden layer: its class, its prior, its scorer and its features."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gibbsbound import arguments, limits
from gibbsbound.arrays import Array
from gibbsbound.features import FeatureMap, Scorer
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.losses.base import Loss
from gibbsbound.models.base import HypothesisClass
from gibbsbound.models.polynomial import Monomials
from gibbsbound.priors import base as priors
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.rows import PriorRows
from gibbsbound.tables.table import Table

ACTIVATIONS = ("relu", "tanh")


# These were tuned on the tables of docs/tightness.md. No choice of them can falsify a bound.
GAIN, BIAS = 1.0, 1.2  # the standard deviations that the inputs and the bias give a unit's sum
DECAY = 1.2  # the power of its rank by which a unit's output weights shrink
OUTPUT_BIAS = 0.15
SCORE_SIZE = 3.0  # so that log odds of a few units are not unusual
FEW_INPUTS, SPARSE_SHARE = 4, 0.2  # what a later unit reads: that many, or that share if it is more
MANY_INPUTS = 256  # so many, such as pixels, are alike, and mix far faster on their principal axes


@dataclass(frozen=True)
class Layered:
    """A centred prior that is scaled to each layer's inputs, and favours the first units.

    A rule that needs one unit then costs about what it would in a linear class. It is Gaussian, but
    under the 0-1 loss each unit after the first reads only some of a table's columns.
    """

    def fit(self, rows: PriorRows, features: FeatureMap, loss: Loss) -> LatentPrior:
        """Return this prior in the form that the samplers take."""
        from statistics import NormalDist

        network, zeros = features.scorer, np.zeros(features.size)
        assert isinstance(network, TwoLayers)
        inputs, widths = network.features - network.intercept, network.usual_widths(loss.regression)
        if not (loss.is_error and FEW_INPUTS < inputs < MANY_INPUTS):
            return LatentPrior(zeros, widths, zeros)
        thresholds, share = np.zeros(features.size), max(SPARSE_SHARE, FEW_INPUTS / inputs)
        hidden = network.layers(thresholds[None])[0][0]
        hidden[1:, network.intercept :] = NormalDist().inv_cdf(1 - share / 2)
        # Widening the weights that remain keeps the size of a unit's sum.
        return LatentPrior(zeros, widths * (1 + 2 * thresholds), thresholds)


@dataclass(frozen=True, repr=False)
class Network(HypothesisClass):
    """A neural network with one hidden layer: each score is b + Σ v·σ(w·x + c).

    Its coefficients are each unit's c and w in turn, and then each score's b and v. Units can
    change places, so judge its draws by their predictions, as its own diagnostics do.

    Parameters
    ----------
    hidden : int
        The number of units.
    activation : {"relu", "tanh"}
        The function σ.
    intercept : bool
        Whether there are the biases b and c.
    standardize : bool
        Whether to centre, scale, impute and encode the columns from the prior rows.
    prior : Gaussian, Sparse, Horseshoe, Independent, Learned or a Prior of your own
        The prior on the coefficients, which must be independent. The default is scaled to the
        layers, and expects each unit to matter less than the one before. It is Gaussian, but under
        the 0-1 loss, with 5 to 255 inputs, each unit after the first reads only some of them.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> ring = (X**2).sum(axis=1) > 1.4
    >>> gb.certify(X, ring, gb.Network(), effort=0.1, seed=0).bound < 0.25
    True
    """

    hidden: int = 16
    activation: str = "relu"
    prior: priors.Prior = field(default_factory=Layered, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.number("hidden", arguments.count("hidden", self.hidden), high=limits.UNITS)
        arguments.choice("activation", self.activation, ACTIVATIONS)

    def fit(self, rows: PriorRows) -> "NetworkMap":
        """Return the encoded columns, with the shape of the network that reads them."""
        columns = Monomials(len(rows.encoding.centers), 1, bool(self.intercept), weighted=False)
        outputs = len(rows.classes) if len(rows.classes) > 2 else 1
        network = NetworkMap(columns, int(self.hidden), outputs, self.activation)
        if network.size > limits.WEIGHTS:
            raise ValueError(
                f"{self!r} has {network.size:,} weights on these columns, over the limit of "
                f"{limits.WEIGHTS:,}. Use fewer units or columns."
            )
        return network

    def _arguments(self) -> list[str]:
        units = [f"hidden={self.hidden}"] * (self.hidden != Network.hidden)
        return units + [f"activation={self.activation!r}"] * (self.activation != "relu")


@dataclass(frozen=True)
class TwoLayers(Scorer):
    """Scores b + Σ v·σ(w·x), from each unit's w in turn, and then each score's b and v."""

    features: int  # with the intercept
    units: int
    outputs: int
    activation: str
    intercept: bool

    kind = "network"

    @property
    def is_homogeneous(self) -> bool:
        """Whether scaling a row scales its scores alike, which changes no label."""
        return self.activation == "relu" and not self.intercept

    def layers(self, coefficients: Array) -> tuple[Array, Array]:
        """Return the weights, (member, unit, feature) and (member, score, bias and unit)."""
        hidden, outer = np.split(coefficients, [self.units * self.features], axis=1)
        members = len(coefficients)
        return hidden.reshape(members, self.units, -1), outer.reshape(members, self.outputs, -1)

    def usual_widths(self, regression: bool) -> Array:
        bias, inputs = self.intercept, self.features - self.intercept
        unit = np.r_[[BIAS] * bias, np.full(inputs, GAIN / np.sqrt(inputs))]
        ranks = np.arange(1.0, self.units + 1) ** -DECAY
        score = np.r_[[OUTPUT_BIAS] * bias, ranks / np.linalg.norm(ranks)]
        score *= 1.0 if regression else SCORE_SIZE
        return np.r_[np.tile(unit, self.units), np.tile(score, self.outputs)]

    def activations(self, features: Array, hidden: Array) -> Array:
        """Return what the units give, (row, member, unit)."""
        sums = features @ hidden.reshape(-1, features.shape[1]).T.astype(features.dtype, copy=False)
        sums = sums.reshape(len(features), -1, self.units)
        return (
            np.tanh(sums, out=sums) if self.activation == "tanh" else np.maximum(sums, 0, out=sums)
        )

    def through(self, features: Array, hidden: Array, outer: Array) -> Array:
        """Return the scores under some members' `layers`."""
        fired = self.activations(features, hidden).swapaxes(0, 1)
        scores = (fired @ outer[..., self.intercept :].swapaxes(1, 2)).swapaxes(0, 1)
        scores = np.ascontiguousarray(scores + outer[..., 0] * self.intercept)
        return scores if self.outputs > 1 else scores[..., 0]

    def scores(self, features: Array, coefficients: Array) -> Array:
        return self.through(features, *self.layers(coefficients))

    def width(self, coefficients: Array) -> int:
        return len(coefficients) * max(self.units, self.outputs)

    def sizes(self, features: Array, coefficients: Array) -> Array:
        hidden, outer = self.layers(np.abs(coefficients))
        reach = np.einsum("mu,mku->m", np.linalg.norm(hidden, axis=2), outer[..., self.intercept :])
        lengths = np.hypot.reduce(features, axis=1, initial=0.0)
        return np.outer(lengths, reach) + self.intercept * outer[..., 0].sum(axis=1)

    def names(self, features: Sequence[str]) -> list[str]:
        units = [f"unit {number + 1}" for number in range(self.units)]
        scores = [f"score {k + 1}" for k in range(self.outputs)] if self.outputs > 1 else ["score"]
        outer = ["intercept"] * self.intercept + units
        pairs = ((units, features), (scores, outer))
        return [
            f"{to}: {source}" for targets, sources in pairs for to in targets for source in sources
        ]


@dataclass(frozen=True)
class NetworkMap(FeatureMap):
    """The encoded columns, for a network to read."""

    columns: Monomials
    units: int
    outputs: int
    activation: str

    intercept = False  # the first coefficient is no more than one unit's

    @property
    def size(self) -> int:
        return self.units * self.dimension + self.outputs * (self.units + self.columns.intercept)

    @property
    def dimension(self) -> int:
        return self.columns.size

    @property
    def scorer(self) -> TwoLayers:
        intercept = self.columns.intercept
        return TwoLayers(self.dimension, self.units, self.outputs, self.activation, intercept)

    def apply(self, encoding: Encoding, table: Table, rows: Array) -> Array:
        return self.columns.apply(encoding, table, rows)

    def names(self, input_names: Sequence[str]) -> list[str]:
        return self.columns.names(input_names)
