"""The way back from walkers' positions to coefficients."""

from dataclasses import dataclass

import numpy as np

from gibbsbound.arrays import Array, blocks
from gibbsbound.kernels.latent import LatentPrior


@dataclass(frozen=True, eq=False)
class Frame:
    """A prior, and the orthonormal axes of its latent space along which walkers move."""

    prior: LatentPrior
    basis: Array | None

    def latent(self, positions: Array, rng: np.random.Generator | None) -> Array:
        """Return latent vectors, (walker[, class], feature).

        The directions that no row sees get exact prior draws, or 0 without an `rng`.
        """
        shape = (len(positions), *self.prior.mean.shape[:-1], -1)
        vectors = positions.reshape(len(positions) * self.prior.classes, -1)
        if self.basis is None:
            return vectors.reshape(shape)
        dimension, size = self.basis.shape
        if size == dimension or rng is None:
            return (vectors @ self.basis.T).reshape(shape)
        noise = rng.standard_normal((len(vectors), dimension))
        return (noise + (vectors - noise @ self.basis) @ self.basis.T).reshape(shape)

    def coefficients(self, positions: Array, rng: np.random.Generator) -> Array:
        """Return the coefficients of walkers' positions."""
        coefficients = np.empty((len(positions), *self.prior.mean.shape))
        for block in blocks(len(positions), self.prior.mean.size):
            coefficients[block] = self.prior.coefficients(self.latent(positions[block], rng))
        return coefficients
