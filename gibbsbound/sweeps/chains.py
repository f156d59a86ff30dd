"""Running tempering chains until their checks pass, and gathering what they recorded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.reweighting import DensityOfStates, split_r_hat
from gibbsbound.engine import ladders, reweighting
from gibbsbound.engine.arrivals import Arrivals, dealt, unvisited
from gibbsbound.engine.junctions import Junction
from gibbsbound.engine.loops import Record
from gibbsbound.engine.tempering import Chain, Ladder
from gibbsbound.engine.weighing import WEIGHING, can_fit
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies.study import Scouted, Study
from gibbsbound.sweeps.ceiling import risk_ceilings
from gibbsbound.sweeps.mixing import PROBES, Mixing, predictions

RECOUNTED_RUNGS, RECOUNTED_DRAWS = 5, 12
APART = 8  # chains that lack so many times their length may well be in different modes


@dataclass(frozen=True, eq=False)
class Chains:
    """What finished chains on one class recorded."""

    coefficients: Array  # (chain, draw, one of the coldest rungs[, class], feature)
    probes: Array | None  # see `Draws`
    mixing: Mixing
    doubts: list[tuple[float, str]]  # about modes that they may have missed
    reweighted: Callable[[], tuple[DensityOfStates, tuple[float, ...]]]  # see `reweighting.checked`
    positions: Callable[[], Array]  # of the coefficients, in the target's own axes
    again: Scouted | None = None  # a survey with a mode that they stumbled on, to start afresh from


def temper(
    study: Study,
    scouted: Scouted,
    ladder: Ladder,
    number: int,
    meetings: Sequence[Junction] = (),
    needed: Callable[[Chains], float] = lambda _: math.inf,
) -> Chains:
    """Run independent chains on one class, with runs from references to some of their rungs.

    Unless effort was cut, they go on while they disagree on a rung up to the β that is `needed`.
    """
    seed, target, index, first = study.problem.seed, scouted.target, scouted.index, ladder
    chains: list[Chain] = []
    arrivals: list[Arrivals] = []
    may_look = not scouted.is_second
    for attempt in count():
        if not arrivals or any(each.renews for each in meetings):
            arrivals = [
                _arrivals(study, scouted, ladder, number, each, attempt, place)
                for place, each in enumerate(meetings)
                if each.is_weighed
            ]
        rng = stream(seed, Purpose.RENEWALS, index, attempt)
        renewals = dealt(arrivals, ladder.rungs, target, number, rng)
        chains = [
            chains[n].continued(ladder, target, own) if chains
            else Chain(ladder, target, stream(seed, Purpose.CHAIN, index, n), own)
            for n, own in enumerate(renewals)
        ]  # fmt: skip
        study.runner.finish(chains, target, f"sampling {study.candidates[index].name}")
        records = [chain.record for chain in chains]
        finished = _gathered(study, scouted, ladder, records, meetings, arrivals)
        if study.effort < 1 or not (lacks := finished.mixing.lacks()).max() > 1:
            break
        lacks[np.append(0, ladder.rungs[:-1]) >= needed(finished)] = 0
        if not lacks.max() > 1:
            break
        if may_look and lacks.max() > APART:
            may_look, again = False, _second_look(study, scouted, finished)
            if again:
                return replace(finished, again=again)
        acceptance = _acceptance(ladder, records)
        longer = ladders.extension(scouted.survey, ladder, lacks > 1, acceptance)
        if not ladders.affordable(target, longer, first, number, study.effort, lacks.max()):
            return replace(finished, mixing=replace(finished.mixing, budget=ladder.rounds))
        ladder = longer
        meetings = [replace(each, work=ladders.EXTENSION * each.work) for each in meetings]
    return finished


def _second_look(study: Study, scouted: Scouted, chains: Chains) -> Scouted | None:
    """Search again from each chain's best draw, and return the new survey if that finds a mode."""
    if not can_fit(scouted.target, WEIGHING):
        return None
    flat = chains.coefficients.reshape(len(chains.coefficients), -1, *chains.coefficients.shape[3:])
    risks = chains.mixing.risks[:, :, -chains.coefficients.shape[2] :].reshape(flat.shape[:2])
    starts = *study.starts, *flat[np.arange(len(flat)), risks.argmin(axis=1)]
    again = replace(study, starts=starts).explore(scouted.index, float(chains.mixing.betas[-1]))
    if again.survey.has_news and again.survey.findings and again.survey.findings.betas:
        return replace(again, beta=scouted.beta, is_second=True)
    return None


def _arrivals(
    study: Study, scouted: Scouted, ladder: Ladder, number: int, junction: Junction, *indices: int
) -> Arrivals:
    plan = junction.plan(scouted.target, number * ladder.batches, number * ladder.rounds)
    return Arrivals(junction, study.run(scouted, plan, Purpose.JUNCTION, scouted.index, *indices))


def _acceptance(ladder: Ladder, records: Sequence[Record]) -> Array:
    """Return the share of steps that were accepted, (rung, axis)."""
    accepted = np.mean([record.accepted for record in records], axis=0)
    visits = np.full(len(accepted), math.ceil(ladder.rounds / ladder.hot_period))
    visits[ladder.resting :] = ladder.rounds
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
    ensemble = problem.ensemble(study.candidates[index].features, flat)
    exact = ensemble.mean(problem.rows, problem.loss.values, problem.rows.weights()).reshape(
        counted.shape
    )
    return np.interp(
        betas, betas[rungs], betas[rungs] * np.sqrt(np.mean((exact - counted) ** 2, 0))
    )


def _gathered(
    study: Study,
    scouted: Scouted,
    ladder: Ladder,
    records: Sequence[Record],
    meetings: Sequence[Junction],
    arrivals: Sequence[Arrivals],
) -> Chains:
    index, target = scouted.index, scouted.target
    candidate = study.candidates[index]

    def kept() -> Array:
        return np.array([record.kept_positions for record in records])

    positions = kept()
    risks = np.array([record.kept_totals for record in records]) / target.weight()
    doubts = unvisited(scouted.survey, meetings, target, ladder.rungs, positions, risks)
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
    # The even pairs are offered a swap in the even rounds, and the odd pairs in the odd ones.
    offers = (ladder.rounds + 1 - np.arange(len(ladder.rungs) - 1) % 2) // 2
    mixing = Mixing(
        betas=ladder.rungs,
        risks=risks,
        directions="coefficients" if probes is None else "predictions",
        direction_r_hats=split_r_hat(positions).max(axis=-1),
        acceptance=_acceptance(ladder, records).mean(axis=1),
        swap_rates=np.mean([record.swaps for record in records], axis=0) / np.maximum(offers, 1),
        round_trips=sum(int(record.trips[0]) for record in records),
        rounding=_rounding(study, index, ladder.rungs, coefficients, risks),
        risk_ceilings=study.runner.call(
            lambda: risk_ceilings(study.problem, candidate, ladder.rungs), target.cost()
        ),
    )

    def reweighted() -> tuple[DensityOfStates, tuple[float, ...]]:
        density, batches = (
            reweighting.density(target, ladder, records),
            len(records) * ladder.batches,
        )
        anchors = [reweighting.anchor(each, ladder.rungs, records, batches) for each in arrivals]
        return reweighting.checked(density, ladder.rungs, anchors)

    return Chains(coefficients, probes, mixing, doubts, reweighted, kept)
