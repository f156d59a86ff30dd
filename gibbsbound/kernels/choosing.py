"""The one place that asks what kind of loss and of scorer there is."""

from typing import Any

import numpy as np

from gibbsbound.engine.pilot import Pilot
from gibbsbound.engine.runner import Runner
from gibbsbound.kernels import screened
from gibbsbound.kernels.explorer import Explorer, Frame, Sample
from gibbsbound.kernels.formula import FormulaExplorer
from gibbsbound.kernels.hamiltonian import Hamiltonian
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.kernels.many_classes import CountingClasses
from gibbsbound.kernels.network_hamiltonian import HamiltonianNetwork
from gibbsbound.kernels.network_steps import CountingNetwork, SteppingNetwork
from gibbsbound.kernels.rough import Stepping
from gibbsbound.kernels.space import Space
from gibbsbound.kernels.turned import TurnedSpace
from gibbsbound.kernels.two_classes import CountingSigns

DENSE_METRIC = 300  # the most coefficients that follow a gradient through a transport

# By a scorer's `kind`: how it moves if errors are counted, if the loss is smooth, and otherwise.
EXPLORERS: dict[str, tuple[Any, Any, Any]] = {
    "linear": (CountingClasses, Hamiltonian, Stepping),
    "network": (CountingNetwork, HamiltonianNetwork, SteppingNetwork),
    "formula": (FormulaExplorer, FormulaExplorer, FormulaExplorer),
}


def choose(sample: Sample, prior: LatentPrior, *, screens: bool = False) -> Explorer:
    """Return the best move for a scorer, a loss and a prior. `screens` allows `Screening`."""
    counting, smooth, stepping = EXPLORERS[sample.scorer.kind]
    if not sample.loss.counts:
        transport, is_small = prior.transport, prior.mean.size <= DENSE_METRIC
        has_metric = transport.is_linear or (transport.is_gentle and is_small)
        return (smooth if sample.loss.smooth and has_metric else stepping)(sample, prior)
    if counting is CountingClasses and prior.classes == 1:
        is_long = len(sample.targets) >= screened.SCREENED_ROWS
        counting = screened.Screening if screens and is_long else CountingSigns
    return counting(sample, prior)


def space_of(explorer: Explorer, *options: Any) -> Space:
    """Return the coordinates that suit an explorer, with the options of `Space`."""
    return (TurnedSpace if explorer.turns else Space)(explorer, *options)


def cooled(
    explorer: Explorer, walkers: int, beta: float, rng: np.random.Generator, threads: int
) -> tuple[Pilot, Frame]:
    """Return a pilot that has cooled to `beta` in the loss's `unit`, and its walkers' frame."""
    space = space_of(explorer)
    with Runner(threads) as runner:
        pilot = Pilot(space, walkers, rng, runner)
        pilot.explore(beta / space.unit)
    return pilot, space.settled(space.layout())[1]
