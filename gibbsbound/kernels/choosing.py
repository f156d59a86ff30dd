"""The one place that asks what kind of loss and of scorer there is."""

from gibbsbound.kernels import explorers, formula, networks
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.models.network import TwoLayers
from gibbsbound.models.parametric import Function


def choose(sample: explorers.Sample, prior: LatentPrior) -> explorers.Explorer:
    """Return the best kind of move for a scorer, a loss and a prior."""
    if isinstance(sample.scorer, Function):
        return formula.Stepping(sample, prior)
    family = networks if isinstance(sample.scorer, TwoLayers) else explorers
    if sample.loss.counts:
        signed = family is explorers and prior.classes == 1
        return (explorers.CountingSigns if signed else family.Counting)(sample, prior)
    smooth = sample.loss.smooth and prior.transport.is_linear
    return (family.Hamiltonian if smooth else family.Stepping)(sample, prior)
