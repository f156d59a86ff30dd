"""The one place that asks what kind of loss and of scorer there is."""

from typing import Any

from gibbsbound.kernels import screened
from gibbsbound.kernels.explorer import Explorer, Sample
from gibbsbound.kernels.formula import SteppingFormula
from gibbsbound.kernels.hamiltonian import Hamiltonian
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.kernels.many_classes import CountingClasses
from gibbsbound.kernels.network_hamiltonian import HamiltonianNetwork
from gibbsbound.kernels.network_steps import CountingNetwork, SteppingNetwork
from gibbsbound.kernels.rough import Stepping
from gibbsbound.kernels.two_classes import CountingSigns

# By a scorer's `kind`: how it moves if errors are counted, if the loss is smooth, and otherwise.
EXPLORERS: dict[str, tuple[Any, Any, Any]] = {
    "linear": (CountingClasses, Hamiltonian, Stepping),
    "network": (CountingNetwork, HamiltonianNetwork, SteppingNetwork),
    "formula": (SteppingFormula, SteppingFormula, SteppingFormula),
}


def choose(sample: Sample, prior: LatentPrior, *, screens: bool = False) -> Explorer:
    """Return the best move for a scorer, a loss and a prior. `screens` allows `Screening`."""
    counting, smooth, stepping = EXPLORERS[sample.scorer.kind]
    if not sample.loss.counts:
        is_smooth = sample.loss.smooth and prior.transport.is_linear
        return (smooth if is_smooth else stepping)(sample, prior)
    if counting is CountingClasses and prior.classes == 1:
        is_long = len(sample.targets) >= screened.SCREENED_ROWS
        counting = screened.Screening if screens and is_long else CountingSigns
    return counting(sample, prior)
