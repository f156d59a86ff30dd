"""Running tempering chains, and gathering what they recorded."""

from collections.abc import Sequence

import numpy as np

from gibbsbound.bounds.reweighting import DensityOfStates, reweight
from gibbsbound.results.draws import Draws, split_r_hat
from gibbsbound.results.path import Path
from gibbsbound.samplers import pilot, schedules
from gibbsbound.samplers.kernels import Record
from gibbsbound.samplers.tempering import Chain, Ladder
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies.ceiling import risk_ceilings
from gibbsbound.studies.study import Study

EXTENSION = 4.0  # how much further a sweep goes whose bound has not turned


def run(
    study: Study, index: int, survey: pilot.Survey, ladder: Ladder, number: int
) -> tuple[Draws, list[Record]]:
    """Run independent chains on one class."""
    seed, candidate = study.problem.seed, study.candidates[index]
    chains = [Chain(ladder, stream(seed, Purpose.CHAIN, index, chain)) for chain in range(number)]
    study.runner.finish(chains, survey.target, f"sampling {candidate.name}")
    records = [chain.record for chain in chains]

    positions = np.array([record.kept_positions for record in records])
    rng = stream(seed, Purpose.COEFFICIENTS, index)
    flat = positions.reshape(-1, positions.shape[-1])
    coefficients = study.runner.call(lambda: survey.frame.coefficients(flat, rng), flat.size)
    if survey.target.conic:
        # The exact update of the length would make even a stuck direction look lively.
        positions /= np.sqrt(np.einsum("...i,...i", positions, positions))[..., None]
    # The even pairs are offered a swap in the even rounds, and the odd pairs in the odd ones.
    offers = (ladder.rounds + 1 - np.arange(len(ladder.rungs) - 1) % 2) // 2
    accepted = np.mean([record.accepted for record in records], axis=(0, 2))
    draws = Draws(
        name=candidate.name,
        log_weight=candidate.log_weight,
        features=candidate.features,
        betas=ladder.rungs,
        risks=np.array([record.kept_errors for record in records]) / ladder.m,
        coefficients=coefficients.reshape(*positions.shape[:-1], -1),
        direction_r_hats=split_r_hat(positions).max(axis=-1),
        acceptance=accepted / (ladder.rounds * ladder.sweeps),
        swap_rates=np.mean([record.swaps for record in records], axis=0) / np.maximum(offers, 1),
        round_trips=sum(int(record.trips[0]) for record in records),
        risk_ceilings=study.runner.call(
            lambda: risk_ceilings(study.problem, candidate, ladder.rungs),
            survey.target.columns.size,
        ),
    )
    return draws, records


def trace_path(
    study: Study, beta_max: float, delta: float, chains: int = 4, survey: pilot.Survey | None = None
) -> Path:
    """Temper every class down to `beta_max`. A lone class may reuse a `survey` that got there."""
    parts, densities = [], []
    for index in range(len(study.candidates)):
        if survey is None or len(study.candidates) > 1 or survey.betas[-1] < beta_max:
            survey = study.survey(index, beta_max)
        ladder = schedules.sweep_ladder(survey, beta_max, study.effort, chains)
        draws, records = run(study, index, survey, ladder, chains)
        parts.append(draws)
        densities.append(_density(study, ladder, records))
    return Path(**study.shared(), delta=delta, parts=tuple(parts), densities=tuple(densities))


def trace_past_the_least(
    study: Study, score: pilot.Score, delta: float, least_beta_max: float = 0.0
) -> Path:
    """Temper until the bound has clearly turned, or until nothing colder could differ."""
    m = study.problem.m
    _, best, survey = study.scout(score)
    beta_max = min(float(survey.betas[-1]), pilot.OVERSHOOT * max(best, m**0.5))
    path = trace_path(study, max(beta_max, least_beta_max), delta, survey=survey)
    # The pilot is too noisy to see the turn of a flat bound. Unmixed chains cannot see it either.
    while path.converged and not path.turned and path.beta_max < pilot.FROZEN_COST * m:
        path = trace_path(study, min(EXTENSION * path.beta_max, pilot.FROZEN_COST * m), delta)
    return path


def _density(study: Study, ladder: Ladder, records: Sequence[Record]) -> DensityOfStates:
    histograms = np.vstack([record.histograms for record in records])
    rounds = np.concatenate([record.visits for record in records]) / len(ladder.rungs)
    totals = np.outer(rounds, ladder.sweeps * ladder.steps.shape[1])
    return study.runner.call(lambda: reweight(histograms, totals, ladder.rungs), histograms.size)
