"""Running tempering chains until their checks pass, and gathering what they recorded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.reweighting import DensityOfStates
from gibbsbound.engine import ladders, reweighting
from gibbsbound.engine.loops import Record
from gibbsbound.engine.target import Target
from gibbsbound.engine.tempering import Chain, Ladder
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies.study import Scouted, Study
from gibbsbound.sweeps.ceiling import risk_ceilings
from gibbsbound.sweeps.draws import PROBES, Draws, predictions, split_r_hat

RECOUNTED_RUNGS, RECOUNTED_DRAWS = 5, 12


def run(
    study: Study,
    scouted: Scouted,
    ladder: Ladder,
    number: int,
    needed: Callable[[Draws, Ladder, list[Record]], float] = lambda *_: math.inf,
) -> tuple[Draws, Ladder, list[Record]]:
    """Run independent chains on one class.

    Unless effort was cut, they go on while they disagree on a rung up to the β that is `needed`.
    """
    seed, target, index = study.problem.seed, scouted.target, scouted.index
    name = study.candidates[index].name
    chains = [Chain(ladder, target, stream(seed, Purpose.CHAIN, index, n)) for n in range(number)]
    first = ladder

    while True:
        study.runner.finish(chains, target, f"sampling {name}")
        records = [chain.record for chain in chains]
        draws = _draws(study, scouted, ladder, records)
        if study.effort < 1 or not (unmixed := draws.unmixed()).any():
            return draws, ladder, records
        unmixed &= np.append(0, ladder.rungs[:-1]) < needed(draws, ladder, records)
        if not unmixed.any():
            return draws, ladder, records
        longer = ladders.extension(scouted.survey, ladder, unmixed, _acceptance(ladder, records))
        if not ladders.affordable(target, longer, first, number, study.effort):
            return replace(draws, budget=ladder.rounds), ladder, records
        ladder, chains = longer, [chain.continued(longer, target) for chain in chains]


def density(
    study: Study, target: Target, ladder: Ladder, records: Sequence[Record]
) -> DensityOfStates:
    """Reweight what the chains recorded, for the evidence at Bayes's β or else the coldest."""
    likelihood, rng = study.problem.loss.likelihood(2), stream(study.problem.seed, Purpose.ANCHOR)
    wanted = math.inf if likelihood is None or likelihood.noise_name else study.problem.m
    return study.runner.call(
        lambda: reweighting.density(target, ladder, records, wanted, rng), math.inf
    )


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


def _draws(study: Study, scouted: Scouted, ladder: Ladder, records: Sequence[Record]) -> Draws:
    index, target = scouted.index, scouted.target
    candidate = study.candidates[index]
    positions: Array = np.array([record.kept_positions for record in records])
    rng = stream(study.problem.seed, Purpose.COEFFICIENTS, index)
    flat = positions.reshape(-1, positions.shape[-1])
    coefficients = study.runner.call(lambda: scouted.frame.coefficients(flat, rng), flat.size)
    coefficients = coefficients.reshape(*positions.shape[:-1], *coefficients.shape[1:])
    scorer, rows, probes = candidate.features.scorer, study.problem.rows, None
    if not scorer.is_linear:
        spaced = rows.indices[:: -(-len(rows) // PROBES)]
        probes = study.problem.design(candidate.features).matrix(rows.table, spaced)
        positions = predictions(scorer, probes, coefficients, study.problem.loss.is_error)
    elif study.problem.loss.is_error and candidate.prior.conic:
        # The exact update of the length would make even a stuck direction look lively.
        positions /= np.sqrt(np.einsum("...i,...i", positions, positions))[..., None]
    risks = np.array([record.kept_totals for record in records]) / target.weight()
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
            lambda: risk_ceilings(study.problem, candidate, ladder.rungs), target.cost()
        ),
    )
