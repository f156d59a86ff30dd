"""From what tempering chains recorded to the density of states."""

from collections.abc import Sequence

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds import controls
from gibbsbound.bounds.reweighting import DensityOfStates, reweight, reweight_draws
from gibbsbound.engine.anchoring import PROPOSALS_PER_VISIT, anchored
from gibbsbound.engine.loops import Record
from gibbsbound.engine.target import Target
from gibbsbound.engine.tempering import Ladder


def density(
    target: Target,
    ladder: Ladder,
    records: Sequence[Record],
    wanted: float,
    rng: np.random.Generator,
) -> DensityOfStates:
    """Reweight all the rungs, with the most care for log Z at the `wanted` β."""
    weight = target.weight()
    if not ladder.history:
        histograms = np.vstack([record.histograms for record in records])
        rounds = np.concatenate([record.visits for record in records]) / len(ladder.rungs)
        totals = np.outer(rounds, ladder.sweeps * target.moves)
        return reweight(histograms, totals, ladder.rungs, np.arange(histograms.shape[1]) / weight)

    batches = _batches([record.history / weight for record in records], ladder)
    risks = [[batch[:, rung].ravel() for batch in batches] for rung in range(len(ladder.rungs))]
    plain = reweight_draws(risks, ladder.rungs)
    enough = controls.DRAWS_PER_CONTROL * 2 * target.size
    if not target.has_one_mode or ladder.draws * len(records) < enough:
        return plain
    # Controls gain most in many dimensions. In few, the far longer history can win.
    options = plain, _controlled(target, ladder, records)
    best = min(options, key=lambda density: density.at(density.beta_max).log_z_se)
    if len(ladder.rungs) < 3:
        return best
    rung = int(np.clip(np.searchsorted(ladder.rungs, wanted), 2, len(ladder.rungs) - 1))
    draws = np.vstack([record.kept_positions[:, rung] for record in records])
    proposals = PROPOSALS_PER_VISIT * ladder.rounds * len(ladder.rungs) * len(records)
    return anchored(best, target, ladder.rungs[: rung + 1], draws, proposals, rng)


def _controlled(target: Target, ladder: Ladder, records: Sequence[Record]) -> DensityOfStates:
    """Reweight the kept draws with control variates."""
    draws, corrections, weight = [], [], target.weight()
    for rung, beta in enumerate(ladder.rungs):
        positions = np.vstack([record.kept_positions[:, rung] for record in records])
        stein = controls.stein(positions, positions + beta / weight * target.gradients(positions))
        draws.append(_batches([record.kept_totals[:, rung] / weight for record in records], ladder))
        corrections.append(controls.corrections(_batches(np.split(stein, len(records)), ladder)))
    return reweight_draws(draws, ladder.rungs, corrections)


def _batches(chains: Sequence[Array], ladder: Ladder) -> list[Array]:
    return [batch for chain in chains for batch in np.array_split(chain, ladder.batches)]
