"""Authors of priors may import this name from here, as well as from the package itself."""

from gibbsbound.kernels.latent import LatentPrior

__all__ = ["LatentPrior"]
