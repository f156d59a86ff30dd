"""Running tempering chains until their checks pass, and gathering what they recorded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds import controls
from gibbsbound.bounds.reweighting import DensityOfStates, reweight, reweight_draws
from gibbsbound.engine import ladders
from gibbsbound.engine.survey import Survey
from gibbsbound.engine.tempering import Chain, Ladder
from gibbsbound.kernels import kernels
from gibbsbound.kernels.energy import Energy
from gibbsbound.kernels.kernels import Record
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies.study import Study
from gibbsbound.sweeps.anchoring import PROPOSALS_PER_VISIT, anchored
from gibbsbound.sweeps.ceiling import risk_ceilings
from gibbsbound.sweeps.draws import PROBES, Draws, predictions, split_r_hat

RECOUNTED_RUNGS, RECOUNTED_DRAWS = 5, 12


def run(
    study: Study,
    index: int,
    survey: Survey,
    ladder: Ladder,
    number: int,
    needed: Callable[[Draws, Ladder, list[Record]], float] = lambda *_: math.inf,
) -> tuple[Draws, Ladder, list[Record]]:
    """Run independent chains on one class.

    Unless effort was cut, they go on while they disagree on a rung up to the β that is `needed`.
    """
    seed, energy, name = study.problem.seed, survey.energy, study.candidates[index].name
    chains = [Chain(ladder, energy, stream(seed, Purpose.CHAIN, index, n)) for n in range(number)]
    first = ladder

    def extension() -> Ladder | None:
        longer = ladders.extension(survey, ladder, unmixed, _acceptance(ladder, records))
        return longer if ladders.affordable(survey, longer, first, number, study.effort) else None

    while True:
        study.runner.finish(chains, energy, f"sampling {name}")
        records = [chain.record for chain in chains]
        draws = _draws(study, index, survey, ladder, records)
        if study.effort < 1 or not (unmixed := draws.unmixed()).any():
            return draws, ladder, records
        unmixed &= np.append(0, ladder.rungs[:-1]) < needed(draws, ladder, records)
        if not unmixed.any():
            return draws, ladder, records
        if (longer := study.decide("extension", extension)) is None:
            return replace(draws, budget=ladder.rounds), ladder, records
        ladder, chains = longer, [chain.continued(longer, energy) for chain in chains]


def density(
    study: Study, energy: Energy, ladder: Ladder, records: Sequence[Record]
) -> DensityOfStates:
    """Reweight what the chains recorded."""
    if ladder.history:
        cells = ladder.rounds * len(ladder.rungs) * energy.sweep_work()
        found = [study.runner.call(lambda: _from_history(ladder, records), cells)]
        enough = controls.DRAWS_PER_CONTROL * 2 * energy.size
        if energy.has_gradient and ladder.draws * len(records) >= enough:
            found.append(study.runner.call(lambda: _controlled(energy, ladder, records), cells))
        # Controls gain most in many dimensions. In few, the far longer history can win.
        best = min(found, key=lambda density: density.at(density.beta_max).log_z_se)
        if len(found) == 1 or not energy.has_one_mode or len(ladder.rungs) < 3:
            return best
        return study.runner.call(lambda: _anchored(study, best, energy, ladder, records), cells)
    histograms = np.vstack([record.histograms for record in records])
    rounds = np.concatenate([record.visits for record in records]) / len(ladder.rungs)
    totals = np.outer(rounds, ladder.sweeps * energy.size)
    risks = np.arange(histograms.shape[1]) / ladder.total
    return study.runner.call(
        lambda: reweight(histograms, totals, ladder.rungs, risks), histograms.size
    )


def _anchored(
    study: Study, found: DensityOfStates, energy: Energy, ladder: Ladder, records: Sequence[Record]
) -> DensityOfStates:
    """Anchor the rung whose evidence is likeliest to be wanted: Bayes's, or else the coldest."""
    likelihood = study.problem.loss.likelihood(2)
    wanted = math.inf if likelihood is None or likelihood.noise_name else study.problem.m
    rung = int(np.clip(np.searchsorted(ladder.rungs, wanted), 2, len(ladder.rungs) - 1))
    draws = np.vstack([record.kept_positions[:, rung] for record in records])
    proposals = PROPOSALS_PER_VISIT * ladder.rounds * len(ladder.rungs) * len(records)
    rng = stream(study.problem.seed, Purpose.ANCHOR)
    return anchored(found, energy, ladder.rungs[: rung + 1], draws, proposals, rng)


def _batches(chains: Sequence[Array], ladder: Ladder) -> list[Array]:
    return [batch for chain in chains for batch in np.array_split(chain, ladder.batches)]


def _from_history(ladder: Ladder, records: Sequence[Record]) -> DensityOfStates:
    batches = _batches([record.history / ladder.total for record in records], ladder)
    draws = [[batch[:, rung].ravel() for batch in batches] for rung in range(len(ladder.rungs))]
    return reweight_draws(draws, ladder.rungs)


def _controlled(energy: Energy, ladder: Ladder, records: Sequence[Record]) -> DensityOfStates:
    """Reweight the kept draws with control variates."""
    draws, corrections = [], []
    for rung, beta in enumerate(ladder.rungs):
        positions = np.vstack([record.kept_positions[:, rung] for record in records])
        risks = [record.kept_errors[:, rung] / ladder.total for record in records]
        gradients = np.empty_like(positions)
        kernels.differentiate(energy.on(), positions, energy.scratch(), gradients)
        stein = controls.stein(positions, positions + beta / ladder.total * gradients)
        draws.append(_batches(risks, ladder))
        corrections.append(controls.corrections(_batches(np.split(stein, len(records)), ladder)))
    return reweight_draws(draws, ladder.rungs, corrections)


def _acceptance(ladder: Ladder, records: Sequence[Record]) -> Array:
    """Return the share of steps that were accepted, (rung, axis)."""
    accepted = np.mean([record.accepted for record in records], axis=0)
    visits = np.full(len(accepted), math.ceil(ladder.rounds / ladder.hot_period))
    visits[-1] = ladder.rounds
    return accepted / (visits * ladder.sweeps)[:, None]


def _rounding(
    study: Study, index: int, betas: Array, coefficients: Array, risks: Array
) -> Array | None:
    """Return the nats by which the chains' energies differ from float64's, on each rung."""
    problem, recorded = study.problem, coefficients.shape[2]
    if problem.loss.is_error:
        return None  # errors are counted exactly
    rungs = np.unique(np.linspace(-recorded, -1, RECOUNTED_RUNGS).astype(int))
    draws = np.unique(np.linspace(0, risks.shape[1] - 1, RECOUNTED_DRAWS).astype(int))
    some, counted = coefficients[0, draws][:, rungs], risks[0, draws][:, rungs]
    flat = some.reshape(counted.size, *some.shape[2:])
    design, weights = problem.design(study.candidates[index].features), problem.rows.weights()
    ensemble = Ensemble(design, flat, np.ones(len(flat)), problem.outcome)
    exact = ensemble.mean(problem.rows, problem.loss.values, weights).reshape(counted.shape)
    return np.interp(
        betas, betas[rungs], betas[rungs] * np.sqrt(np.mean((exact - counted) ** 2, 0))
    )


def _draws(
    study: Study, index: int, survey: Survey, ladder: Ladder, records: Sequence[Record]
) -> Draws:
    candidate, target = study.candidates[index], survey.energy.target
    positions: Array = np.array([record.kept_positions for record in records])
    rng = stream(study.problem.seed, Purpose.COEFFICIENTS, index)
    flat = positions.reshape(-1, positions.shape[-1])
    coefficients = study.runner.call(lambda: survey.frame.coefficients(flat, rng), flat.size)
    coefficients = coefficients.reshape(*positions.shape[:-1], *coefficients.shape[1:])
    scorer, rows, probes = candidate.features.scorer, study.problem.rows, None
    if not scorer.is_linear:
        spaced = rows.indices[:: -(-len(rows) // PROBES)]
        probes = study.problem.design(candidate.features).matrix(rows.table, spaced)
        positions = predictions(scorer, probes, coefficients, study.problem.loss.is_error)
    elif getattr(target, "conic", False):
        # The exact update of the length would make even a stuck direction look lively.
        positions /= np.sqrt(np.einsum("...i,...i", positions, positions))[..., None]
    risks = np.array([record.kept_errors for record in records]) / ladder.total
    # The even pairs are offered a swap in the even rounds, and the odd pairs in the odd ones.
    offers = (ladder.rounds + 1 - np.arange(len(ladder.rungs) - 1) % 2) // 2
    return Draws(
        name=candidate.name,
        log_weight=candidate.log_weight,
        features=candidate.features.witnessed(coefficients),
        prior=candidate.law,
        betas=ladder.rungs,
        risks=risks,
        coefficients=coefficients,
        probes=probes,
        direction_r_hats=split_r_hat(positions).max(axis=-1),
        acceptance=_acceptance(ladder, records).mean(axis=1),
        swap_rates=np.mean([record.swaps for record in records], axis=0) / np.maximum(offers, 1),
        round_trips=sum(int(record.trips[0]) for record in records),
        rounding=_rounding(study, index, ladder.rungs, coefficients, risks),
        risk_ceilings=study.runner.call(
            lambda: risk_ceilings(study.problem, candidate, ladder.rungs), target.columns.size
        ),
    )
