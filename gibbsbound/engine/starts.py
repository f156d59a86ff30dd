"""Where the runs of a plan should start, by measuring each start. Nothing here falsifies a bound."""

from dataclasses import replace

import numpy as np

from gibbsbound.engine import modes
from gibbsbound.engine.annealing import Plan
from gibbsbound.engine.bridges import Bridge
from gibbsbound.engine.modes import Mode, Scales
from gibbsbound.engine.runner import Runner
from gibbsbound.engine.survey import Survey
from gibbsbound.engine.target import Target

FITTING_SHARE = 0.2  # of a plan's work, for finding out whether a reference would do better
GAIN = 1.5  # the factor in variance by which it must
MOST_NOISE = 3.0  # nats by which a mode's weight must pass the pilot's, if it is not well weighed
ENTRY_LEAD = 5.0  # nats behind the others, at which a path's runs into a rare mode begin


def weighed(
    survey: Survey, target: Target, beta: float, work: float, rng: np.random.Generator,
    runner: Runner,
) -> list[Mode]:  # fmt: skip
    """Return the modes at some β, or none if `work` is too little. A rare one always gets more."""
    work = max(work, modes.WEIGHING) if survey.has_news else work
    if survey.walkers is None or not beta or not modes.can_fit(target, work):
        return []
    clouds = survey.findings.near(beta) if survey.findings else []
    # Which rows are near the boundary is known only for the pilot's own mode.
    near_rows = 0 if clouds else int(survey.proposals(np.array([beta])).near_rows[0])
    return Scales(target, work, rng, runner, near_rows).weigh(beta, clouds, survey.walkers_at(beta))


def bridges(
    found: list[Mode], target: Target, work: float, particles: int
) -> tuple[tuple[Bridge, ...], float]:
    """Share work and particles among some modes. Return their bridges, and log Ẑ's variance."""
    weights = np.exp([mode.log_z - modes.log_z(found) for mode in found])
    # A trial may have understated a light mode.
    shares = (weights + 0.15 / len(found)) / 1.15
    planned = [
        mode.planned(target, work * share, max(1, round(particles * share)))
        for mode, share in zip(found, shares, strict=True)
    ]
    variance = float(weights**2 @ [variance for _, variance in planned])
    return tuple(replace(b, share=s) for (b, _), s in zip(planned, shares, strict=True)), variance


def prior_noise(survey: Survey, target: Target, beta: float) -> float:
    """Return the variance of log Ẑ times the work, for runs from the prior."""
    share = 1.0 if survey.sketch is None else 0.45  # aimed sweeps achieve about twice as much
    return share * target.pace.memory * survey.length(beta) ** 2 * target.cost()


def for_certificate(
    plan: Plan, survey: Survey, target: Target, rng: np.random.Generator, runner: Runner
) -> Plan:
    """Return a plan that starts from references too, or instead, if they do better."""
    beta, particles = float(plan.betas[-1]), sum(plan.particles)
    work = particles * plan.sweeps * (len(plan.betas) - 1) * target.cost()
    found = weighed(survey, target, beta, FITTING_SHARE * work, rng, runner)
    known = float(np.interp(beta, survey.betas, survey.log_z))
    if not found or modes.log_z(found) < known - MOST_NOISE:
        return plan
    found = modes.weighty(found)
    spans, variance = bridges(found, target, work, particles)
    if all(mode.is_weighed for mode in found) and (
        survey.has_news or GAIN * variance < prior_noise(survey, target, beta) / work
    ):
        return replace(plan, bridges=spans, from_prior=False)
    return replace(plan, bridges=spans) if survey.has_news else plan


def for_path(
    plan: Plan, survey: Survey, target: Target, rng: np.random.Generator, runner: Runner
) -> Plan:
    """Add runs that enter the modes which runs from the prior would miss, and then go on cooling."""
    if not (survey.has_news and survey.findings and survey.findings.betas):
        return plan
    particles, hottest = sum(plan.particles), min(survey.findings.betas[0], plan.betas[-1])
    work = particles * plan.sweeps * (len(plan.betas) - 1) * target.cost()
    if not (found := weighed(survey, target, hottest, 0.0, rng, runner)):
        return plan
    # Enter where the best mode hardly counts yet, so that no stage is short of its weight.
    gap = np.ptp([mode.risk for mode in found])
    entry = max(hottest - ENTRY_LEAD / gap, hottest / 1.5) if gap else hottest
    stage = max(1, np.searchsorted(plan.betas, entry, side="right") - 1)
    found = weighed(survey, target, float(plan.betas[stage]), 0.0, rng, runner)
    even = [replace(mode, log_z=0.0) for mode in found]
    return replace(plan, bridges=bridges(even, target, work / 2, particles)[0])
