"""The explorer of a user's own score."""

from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine import tuners
from gibbsbound.engine.policy import Pace, Policy
from gibbsbound.kernels import explorers, kernels
from gibbsbound.kernels.energy import STEP_OVERHEAD, Energy, aligned
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.models.parametric import Function

ROW_WORK, COEFFICIENT_WORK = 40, 6  # a guess at what a call costs, in rows that are only counted


@dataclass(frozen=True, eq=False)
class FormulaEnergy(Energy):
    """The energy of a `kernels.Formula`."""

    function: Function

    @property
    def size(self) -> int:
        return self.target.moves

    def on(self, rows: int | None = None) -> kernels.Target:
        return super().on(rows)._replace(address=self.function.address)  # type: ignore[call-arg]

    def scratch(self) -> Array:
        width = self.target.offsets.shape[1]
        return aligned(kernels.COEFFICIENTS + -(-2 * self.size // width), width)

    def _repeat(self, scratch: Array) -> None:
        weights = scratch[kernels.COEFFICIENTS :].reshape(-1).view(float)[: self.size]
        self.function.scores(self.target.columns, weights[None])
        super()._repeat(scratch)


class Stepping(explorers.Explorer):
    """Steps along one coefficient at a time, under any loss."""

    sketches = False  # there may be several modes

    def __init__(self, sample: explorers.Sample, prior: LatentPrior) -> None:
        super().__init__(sample, prior)
        self.rotates, self.dimension = False, sample.features(slice(0, 1)).shape[1]

    def shape(self, dimension: int) -> tuple[int, ...]:
        return (self.prior.size,)

    def rows(self, block: slice) -> tuple[Array, Array]:
        rows = self.sample.features(block)
        # The kernel checks no index, so every row first goes through the code that does.
        latent = np.random.default_rng(0).standard_normal((2, self.prior.size))
        self.raw_scores(rows, rows, latent)
        return np.clip(rows, -1e30, 1e30), np.zeros((len(rows), 1))

    def raw_scores(self, rows: Array, offsets: Array, latent: Array) -> Array:
        return self.sample.scorer.scores(rows, self.prior.coefficients(latent))

    def energy(self, columns: Array, offsets: Array, rows: int, screens: bool) -> Energy:
        prior, size, own = self.prior, self.prior.size, self._row_loss(rows)
        assert isinstance(self.sample.scorer, Function)
        target = kernels.Formula(
            self.sample.features(slice(0, rows)), offsets, prior.transport.table(size),
            columns.shape[1], size, own, 0, prior.mean.copy(), np.atleast_2d(prior.factor).copy(),
        )  # fmt: skip
        passes = size * (ROW_WORK + COEFFICIENT_WORK * size)
        return FormulaEnergy(
            target, self.sample.loss, rows, own.weights, passes, size * STEP_OVERHEAD, np.float64,
            self.sample.scorer,
        )  # fmt: skip

    def tuner(self, policy: Policy, energy: Energy, coarse: bool) -> tuners.Tuner:
        """Return the tuner that needs no curvature, even for few walkers."""
        return tuners.Tuner(policy, energy)

    def pace(self, policy: Policy) -> Pace:
        return policy.NETWORK_STEPS
