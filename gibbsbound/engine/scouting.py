"""A pilot's whole flight: it cools, searches, and mends its record by what it finds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine import modes
from gibbsbound.engine.modes import Mode
from gibbsbound.engine.pilot import Pilot
from gibbsbound.engine.search import Search
from gibbsbound.engine.survey import Cloud, Findings, Score, Survey
from gibbsbound.engine.weighing import WEIGHING, Scales, can_fit

MOST_LEVELS, MOST_WORK = 20, 6  # the second in multiples of `WEIGHING`
LONGEST_STRIDE = 2.5  # the factor in β from one level to the next
EVEN = 0.8  # nats between two modes, within which a rung is taken to be where they cross
LIKE_ENERGIES = 3.0  # nats; modes that differ by less change places too slowly to need such a rung


class Level(NamedTuple):
    """The modes at one β, and those of them that the pilot should go on from."""

    beta: float
    modes: list[Mode]
    leaders: list[Mode]
    is_junction: bool  # whether chains will need help there


def scout(pilot: Pilot, goal: float | Score, starts: Array, effort: float) -> Survey:
    """Explore to a goal, with every mode that can be found. The terrain can locate the `starts`."""
    survey, terrain = pilot.explore(goal), pilot.terrain
    if pilot.coarse:
        return survey
    stage = survey.resolved if pilot.samples else len(pilot.betas) - 1
    # Far past the least bound a count of errors is glassy, and every walker has a mode to itself.
    if callable(goal) and pilot.target.is_flat and pilot.samples:
        stage = min(stage, int(np.argmin(pilot.scores)) + 1)
    beta, finds = pilot.betas[stage], Search(pilot, stage, effort).finds(terrain.locate(starts))
    if finds.is_crowded and not finds.clouds:
        return replace(survey, walkers=None)  # a reference would cover only some of the modes
    if pilot.samples and not pilot.target.has_one_mode and pilot.before_leap(beta):
        finds = finds._replace(clouds=finds.clouds or (pilot.walkers_at(beta),), is_news=True)
    if not finds.is_news:
        findings = Findings((beta,), (finds.clouds,)) if finds.clouds else None
        return replace(survey, findings=findings)
    if not can_fit(pilot.target, work := WEIGHING * max(effort, 1) ** 0.5):
        least = min(np.mean(pilot.target.totals(cloud)) for cloud in finds.clouds)
        return replace(survey, findings=Findings(sighting=(beta, least / pilot.target.weight())))

    clouds = [Cloud(beta, each) for each in finds.clouds]
    levels = sorted(_levels(pilot, beta, clouds, work), key=lambda level: level.beta)
    if len(levels) == len(levels[0].modes) == 1 and _agrees(pilot, beta, levels[0].modes):
        return survey
    junctions = {
        level.beta: [terrain.latent(mode.points) for mode in modes.weighty(level.modes)]
        for level in levels
        if level.is_junction
    }
    number = len(pilot.log_weights)
    leaders = [terrain.latent(modes.picks(level.leaders, number, pilot.rng)) for level in levels]
    for level, latent in zip(levels, leaders, strict=True):
        pilot.restart(level.beta, latent, modes.log_z(level.leaders))
    survey = pilot.explore(goal)  # which may turn the axes again
    points = tuple(tuple(map(terrain.positions, each)) for each in junctions.values())
    is_complete = not finds.is_crowded or len(levels[-1].modes) < len(finds.clouds)
    return replace(survey, findings=Findings(tuple(junctions), points, True, is_complete))


def _levels(pilot: Pilot, beta: float, clouds: list[Cloud], work: float) -> list[Level]:
    """Follow modes to hotter β, through each change of the heaviest, until the pilot agrees."""
    scales, ceiling = Scales(pilot.target, work, pilot.rng, pilot.runner), beta
    found = scales.weigh(beta, clouds, pilot.walkers_at(beta))
    levels = {beta: Level(beta, found, modes.weighty(found), True)}
    for _ in range(MOST_LEVELS):
        least = min(mode.risk for mode in found)
        low = [mode for mode in found if beta * (mode.risk - least) < LIKE_ENERGIES]
        high = [mode for mode in found if mode not in low]
        lead = modes.log_z(low) - max((mode.log_z for mode in high), default=-np.inf)
        if lead < EVEN and (lead > -EVEN or beta >= ceiling):
            if lead > -EVEN:
                levels[beta] = Level(beta, found, low, True)
            found, ceiling, clouds = high, beta, [mode.cloud for mode in high]
            continue
        if lead > 0:
            clouds = [mode.cloud for mode in found]
            if _agrees(pilot, beta, found):
                if not (hotter := pilot.before_leap(beta)) or scales.spent > MOST_WORK * work:
                    break
                beta = max(hotter, beta / LONGEST_STRIDE)
                found = scales.weigh(beta, clouds, pilot.walkers_at(beta))
                continue
            levels.setdefault(beta, Level(beta, found, modes.weighty(found), not high))
        if scales.spent > MOST_WORK * work:
            break
        # The slope of log Z is minus the mean loss.
        rivals = [(mode.log_z, mode.risk) for mode in high if mode.is_weighed]
        meetings = [
            beta - (modes.log_z(low) - log_z) / (risk - least)
            for log_z, risk in rivals or [pilot.recorded(beta)]
            if beta * (risk - least) >= LIKE_ENERGIES
        ]
        beta = min(max([beta / LONGEST_STRIDE, *meetings]), ceiling)
        found = scales.weigh(beta, clouds, pilot.walkers_at(beta))
    return list(levels.values())


def _agrees(pilot: Pilot, beta: float, found: list[Mode]) -> bool:
    """Whether the pilot's record at some β is that of these modes."""
    log_z, risk = pilot.recorded(beta)
    heaviest = max(found, key=lambda mode: mode.log_z)
    is_near = abs(risk - heaviest.risk) < 2 * heaviest.spread + 1 / beta
    return is_near and modes.log_z(found) < log_z + pilot.error(beta)
