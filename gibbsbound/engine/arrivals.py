"""What the runs to a ladder's junctions bring its chains, and what neither of them has reached."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine import modes
from gibbsbound.engine.annealing import Pool
from gibbsbound.engine.bridges import Reference
from gibbsbound.engine.junctions import Junction
from gibbsbound.engine.loops import Renewals
from gibbsbound.engine.search import CLEAR
from gibbsbound.engine.survey import Findings, Survey
from gibbsbound.engine.target import Target

VISITED = 0.01  # of the chains' draws, with which they weigh a mode by themselves
NOTABLE = 3.0  # nats below all the modes, beyond which one is not worth a warning by its weight


@dataclass(frozen=True, eq=False)
class Arrivals:
    """The particles at one junction: as many from each run, with equal weights within it."""

    junction: Junction
    pool: Pool

    @cached_property
    def reaches(self) -> list[Reference]:
        """Ellipsoids that amply hold the particles, each of which is within a distance of 1."""
        references = [mode.bridge.reference for mode in self.junction.modes]
        particles, reaches = self.pool.particles, []
        nearest = np.argmax([each.log_density(particles) for each in references], axis=0)
        for place, reference in enumerate(references):
            squared = modes.REACH * reference.distances(particles[nearest == place]).max(initial=1)
            reaches.append(replace(reference, widths=reference.widths * squared**0.5))
        return reaches

    def reached(self, positions: Array) -> Array:
        """Return whether each position is where the runs have been."""
        return np.any([reach.distances(positions) <= 1 for reach in self.reaches], axis=0)


def dealt(
    arrivals: Sequence[Arrivals], rungs: Array, target: Target, chains: int,
    rng: np.random.Generator,
) -> list[Renewals]:  # fmt: skip
    """Deal each chain the particles of its own runs, run after run, where a junction renews."""
    size, counts = target.size, np.zeros((2, len(rungs) + 1), np.int64)
    positions, totals, maps = np.zeros((chains, 0, size)), np.zeros((chains, 0)), []
    for each in (each for each in arrivals if each.junction.renews):
        pool, rung = each.pool, np.searchsorted(rungs, each.junction.beta)
        places = np.arange(len(pool.risks)).reshape(len(pool.run_log_z), -1)
        places = rng.permuted(places, axis=1).reshape(chains, -1)
        positions = np.hstack([positions, pool.particles[places]])
        totals = np.hstack([totals, pool.risks[places] * target.weight()])
        maps += [np.vstack([r.inward(np.eye(size)), -r.means]) / r.widths for r in each.reaches]
        counts[:, rung + 1] = places.shape[1], len(each.reaches)
    totals = np.rint(totals).astype(np.int64) if target.dtype is np.int64 else totals
    shared = np.reshape(maps, (-1, size + 1, size)), counts.cumsum(axis=1)
    return [Renewals(positions[chain], totals[chain], *shared) for chain in range(chains)]


def unvisited(
    survey: Survey, junctions: Sequence[Junction], target: Target, rungs: Array, positions: Array,
    risks: Array,
) -> list[tuple[float, str]]:  # fmt: skip
    """Return a fault, and the hottest β that it affects, if a mode is neither weighed nor visited.

    The chains' `positions` and `risks` are (chain, draw, one of the coldest rungs).
    """
    findings = survey.findings or Findings()
    if not findings.is_complete:
        return [(findings.betas[0] / 2, "more modes were found than could be weighed")]

    def rung(beta: float) -> int:
        return min(int(np.searchsorted(rungs, beta)), len(rungs) - 1) - len(rungs)

    def lead(beta: float, risk: float) -> float:
        """Return by how many standard deviations a mode's loss is below the chains'."""
        seen = risks[:, :, rung(beta)]
        return float((seen.mean() - risk) / (seen.std() + 1 / beta))

    missed = []
    for junction in (junction for junction in junctions if not junction.is_weighed):
        beta, floor = junction.beta, modes.log_z(junction.modes) - NOTABLE
        for mode in junction.modes:
            # A mode with the chains' own loss is likely a mirror image. Where errors are counted,
            # a cold posterior is many small modes, and only a clearly better one stands out.
            is_other = mode.log_z > floor and abs(lead(beta, mode.risk)) > 1 and not target.is_flat
            is_visited = mode.reaches(positions[:, :, rung(beta)]).mean() > VISITED
            missed += [beta] * (not is_visited and (is_other or lead(beta, mode.risk) > CLEAR))
    if (sighting := findings.sighting) and rungs[-1] >= sighting[0] and lead(*sighting) > CLEAR:
        missed.append(sighting[0])
    fault = "a mode was found that could not be weighed (at beta = {:.4g})"
    return [(beta / 2, fault.format(beta)) for beta in sorted(missed)[:1]]
