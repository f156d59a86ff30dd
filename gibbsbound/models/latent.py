"""The first release's manual told authors of priors to import this name from here."""

from gibbsbound.samplers.latent import LatentPrior

__all__ = ["LatentPrior"]
