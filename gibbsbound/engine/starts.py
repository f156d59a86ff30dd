"""Where the runs of a plan should start, by measuring. Nothing here can falsify a bound."""

from dataclasses import replace

import numpy as np

from gibbsbound.engine import modes, shapes
from gibbsbound.engine.annealing import Plan, Start
from gibbsbound.engine.bridges import Reference
from gibbsbound.engine.modes import Mode
from gibbsbound.engine.runner import Runner
from gibbsbound.engine.survey import Survey
from gibbsbound.engine.target import Target
from gibbsbound.engine.weighing import WEIGHING, Scales, can_fit

FITTING_SHARE = 0.25  # of a plan's work, for finding out whether a reference would do better
GAIN = 3.0  # the factor in variance by which it must
EARLY_FADING = 2.5  # see `Bridge`
SHORT, MOST_NOISE = 0.3, 3.0  # nats below the pilot's log Z: references may miss a mode, or must
EVEN_SHARE = 0.15  # of the work goes to all modes alike, since a trial may understate a light one
PRIOR_SHARE, PRIOR_WIDTH = 0.1, 4.0  # of the particles, for a mode that the references miss
HEATING = 1.6  # the factor in β by which a path's runs go past the last change of modes


def weighed(
    survey: Survey, target: Target, beta: float, work: float, rng: np.random.Generator,
    runner: Runner,
) -> list[Mode]:  # fmt: skip
    """Return the modes at some β, or none if `work` is too little. A rare one always gets more."""
    work = max(work, WEIGHING) if survey.has_news else work
    is_resolved = 0 < beta <= survey.betas[survey.resolved]
    if survey.walkers is None or not is_resolved or not can_fit(target, work):
        return []
    clouds = survey.findings.near(beta) if survey.findings else []
    # Which rows are near the boundary is known only for the pilot's own mode.
    near_rows = 0 if clouds else int(survey.proposals(np.array([beta])).near_rows[0])
    return Scales(target, work, rng, runner, near_rows).weigh(beta, clouds, survey.walkers_at(beta))


def bridged(
    found: list[Mode], target: Target, work: float, particles: int
) -> tuple[tuple[Start, ...], float]:
    """Share work and particles among some modes. Return their starts, and log Ẑ's variance."""
    weights, starts, variance = np.exp([mode.log_z - modes.log_z(found) for mode in found]), [], 0.0
    for mode, weight in zip(found, weights.tolist(), strict=True):
        share = (1 - EVEN_SHARE) * weight + EVEN_SHARE / len(found)
        bridge, own = mode.planned(target, work * share, max(1, round(particles * share)))
        starts.append(Start(bridge, bridge.reference, share))
        variance += weight**2 * own
    return tuple(starts), variance


def prior_noise(survey: Survey, target: Target, beta: float) -> float:
    """Return the variance of log Ẑ times the work, for runs from the prior."""
    share = 1.0 if survey.sketch is None else 0.45  # aimed sweeps achieve about twice as much
    return share * target.pace.memory * survey.length(beta) ** 2 * target.cost()


def for_certificate(
    plan: Plan, survey: Survey, target: Target, rng: np.random.Generator, runner: Runner
) -> Plan:
    """Return a plan that starts mainly from references, if they do better."""
    beta, particles = float(plan.betas[-1]), sum(plan.particles)
    work = particles * plan.sweeps * (len(plan.betas) - 1) * target.cost()
    found = weighed(survey, target, beta, FITTING_SHARE * work, rng, runner)
    known = float(np.interp(beta, survey.betas, survey.log_z))
    if not found or (modes.log_z(found) < known - MOST_NOISE and not survey.has_news):
        return plan
    found = modes.weighty(found)
    if target.is_flat and not survey.has_news:
        # A late visit to a far tail gives a huge weight, which no second estimate discounts here.
        found = [replace(mode, bridge=replace(mode.bridge, fading=EARLY_FADING)) for mode in found]
    starts, variance = bridged(found, target, work, particles)
    gains = GAIN * variance < prior_noise(survey, target, beta) / work
    if all(mode.is_weighed for mode in found) and (survey.has_news or gains):
        if modes.log_z(found) > known - SHORT and not survey.has_news:
            return replace(plan, starts=starts)
        # Under a wider density, the prior's few runs get only what is far from every reference.
        wider = Reference(None, np.zeros(target.size), np.full(target.size, PRIOR_WIDTH))
        return replace(plan, starts=(Start(None, wider, PRIOR_SHARE), *starts))
    return replace(plan, starts=(_prior(survey, target), *starts)) if survey.has_news else plan


def for_path(
    plan: Plan, survey: Survey, target: Target, rng: np.random.Generator, runner: Runner
) -> Plan:
    """Add runs into the modes that those from the prior would miss, which go on both ways."""
    findings, betas, particles = survey.findings, plan.betas, sum(plan.particles)
    if not (findings and findings.is_news and findings.betas):
        return plan
    entry = min(int(np.searchsorted(betas, findings.betas[-1])), len(betas) - 1)
    if not (found := modes.weighty(weighed(survey, target, float(betas[entry]), 0.0, rng, runner))):
        return plan
    work = particles * plan.sweeps * (len(betas) - 1) * target.cost()
    colder = bridged(found, target, work / 4, particles)[0]
    # Hotter than this, the prior's runs know of all that counts.
    hottest = max(1, int(np.searchsorted(betas, findings.betas[0] / HEATING)))
    hotter = tuple(replace(start, last_stage=hottest) for start in colder if hottest < entry)
    return replace(plan, starts=(_prior(survey, target), *colder, *hotter))


def _prior(survey: Survey, target: Target) -> Start:
    """Return the start at the prior, with a share of the measure where its runs will end.

    The prior's own density is so low there that a reference to another mode could take that.
    """
    assert survey.findings is not None
    clouds = survey.findings.clouds[0] if survey.findings.betas else ()
    if len(clouds) < 2:
        return Start()
    worst = max(clouds, key=lambda points: target.totals(points).mean())
    return Start(reference=shapes.first(worst, target))
