"""Fitting a reference to each mode of a posterior, and weighing it. This is a pilot's work."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound.arrays import Array, log_mean_exp, log_sum_exp, normalized, systematic
from gibbsbound.engine import loops, shapes
from gibbsbound.engine.bridges import Bridge, Reference, log_shares
from gibbsbound.engine.runner import Runner
from gibbsbound.engine.survey import Cloud
from gibbsbound.engine.target import Target
from gibbsbound.engine.tuners import HAMILTONIAN_ACCEPTANCE, LONGEST_STEP, corrected
from gibbsbound.engine.walkers import Proposals, Walkers, random_headings

MOST_FITTED = 600  # coordinates; no reference in more has been near enough to be of use
WEIGHING = 2e9  # the work for a mode that a pilot has missed, at one β: a third of a second
WALKERS, LONG_VISIT = 8, 10
ROUNDS = np.array([1, 1, 1, 2, 3, 6, 12, 24]) / 50  # shares of the sweeps; each refits the last
SWEEPS = 4, 60  # the fewest and the most, for each coordinate and each sweep of a walker's memory
KEPT_POINTS = 256
TRIAL_PARTICLES, DIRECT_PARTICLES = 32, 512
VARIANCES = 0.03, 1.5  # of a crossing's log weight: less gains little, and more wastes particles
DIRECT_EXCESS = 1.5  # the relative variance of weights, up to which their tail is taken to be seen
MERGED = 0.7  # of a mode's draws; if more are within another's reach, the two are one
REACH = 1.5  # times the greatest squared distance of its draws, within which a point is a mode's
NEGLIGIBLE = 7.0  # nats below the others, at which a mode changes log Z by 0.001


@dataclass(frozen=True, eq=False)
class Mode:
    """Some part of a posterior, as trials of a bridge to it found it."""

    bridge: Bridge
    points: Array  # some draws
    risk: float  # their mean loss...
    spread: float  # ...and its standard deviation
    log_z: float = 0.0  # of its share
    roughness: float = math.inf  # the variance of a crossing's log weight, times its visits
    direct: float = math.inf  # the relative variance of a weight, with no visits
    is_weighed: bool = False  # whether its last trial had weights even enough to believe

    @property
    def cloud(self) -> Cloud:
        """Its points, from which it can be found again."""
        return Cloud(self.bridge.beta, self.points)

    def reaches(self, points: Array) -> Array:
        """Return whether each point is no further off than its own draws may be."""
        reference = self.bridge.reference
        return reference.distances(points) < REACH * reference.distances(self.points).max()

    def planned(self, target: Target, work: float, particles: int) -> tuple[Bridge, float]:
        """Return the best bridge for so many particles, and the relative variance of their Ẑ."""
        bridge, sweeps = replace(self.bridge, visits=1), work / target.cost() / particles
        options = [(0, self.direct)]
        if self.bridge.visits:
            fewest, most = (math.ceil(self.roughness / variance) for variance in VARIANCES[::-1])
            visits = int(
                np.clip(sweeps / bridge.length(target), min(fewest, self.bridge.visits), most)
            )
            options.append((visits, math.expm1(min(self.roughness / visits, 20))))

        def costed(visits: int, variance: float) -> tuple[Bridge, float]:
            tries = max(1, round(sweeps / replace(bridge, visits=visits).length(target)))
            return replace(bridge, visits=visits, tries=tries), variance / (tries * particles)

        return min((costed(*option) for option in options), key=lambda option: option[1])


def log_z(modes: Sequence[Mode]) -> float:
    """Return the weight of some modes together."""
    return float(log_sum_exp(np.array([mode.log_z for mode in modes])))


def weighty(modes: Sequence[Mode]) -> list[Mode]:
    """Leave out the modes that do not matter. One that is not weighed may, if it fits better."""
    if not modes:
        return []
    heaviest, floor = max(modes, key=lambda mode: mode.log_z), log_z(modes) - NEGLIGIBLE
    better = heaviest.risk - 2 * heaviest.spread
    return [m for m in modes if m.log_z > floor or (not m.is_weighed and m.risk < better)]


def can_fit(target: Target, work: float) -> bool:
    """Whether a reference can be fitted with so much work."""
    return target.size <= MOST_FITTED and work >= 2 * _sweeps(target, 0.0) * target.cost()


class Scales:
    """Weighs a target's modes, with about so much `work` for each, and counts what it has `spent`."""

    def __init__(
        self, target: Target, work: float, rng: np.random.Generator, runner: Runner,
        near_rows: int = 0,
    ) -> None:  # fmt: skip
        self.target, self.work, self.rng, self.runner = target, work, rng, runner
        self.near_rows, self.spent = np.array([near_rows]), 0.0
        # A visit starts by computing the total afresh, which a second sweep may be worth.
        self.sweeps = 1 if target.total_share < 0.5 else 2

    def weigh(self, beta: float, clouds: Sequence[Cloud], others: Array) -> list[Mode]:
        """Return the distinct modes that some clouds settle in.

        Any `others` that none of those reaches make one more.
        """
        modes: list[Mode] = []
        for cloud in clouds:
            mode = self._as_it_is(beta, cloud) or self._settled(beta, cloud.points, modes)
            modes += [mode] if mode and np.mean(_reached(modes, mode.points)) < MERGED else []
        if len(rest := others[~_reached(modes, others)]) and (
            mode := self._settled(beta, rest, modes)
        ):
            modes.append(mode)
        references, best = [mode.bridge.reference for mode in modes], -math.inf
        for place, mode in enumerate(modes):
            modes[place] = self._weighed(mode, references, best - 2 * NEGLIGIBLE)
            best = max(best, modes[place].log_z)
        return modes

    def wander(
        self, view: Target, beta: float, starts: Array, steps: Array, visits: int
    ) -> tuple[Array, Array, Array]:
        """Return chains' draws, (walker, visit, axis), their totals, and the acceptance rates."""
        number, rng = len(starts), self.rng
        walkers = Walkers(starts.copy(), random_headings(starts, rng), np.zeros(number, view.dtype))
        draws, totals = np.empty((number, visits, view.size)), np.empty((number, visits))
        proposals = Proposals.straight(steps[None])._replace(near_rows=self.near_rows).at(0)

        def run(part: slice, rng: np.random.Generator) -> Array:
            view.run(
                loops.wander, walkers.part(part), beta / view.weight(), proposals, self.sweeps, rng,
                accepted := np.zeros(view.size, np.int64), draws[part], totals[part],
            )  # fmt: skip
            return accepted

        accepted = self._in_halves(run, number, visits * self.sweeps)
        return draws, totals, np.sum(accepted, axis=0) / (number * visits * self.sweeps)

    def _as_it_is(self, beta: float, cloud: Cloud) -> Mode | None:
        """Return a mode that is so nearly Gaussian that it needs no chains, which might leave it."""
        target = self.target
        if target.is_flat or not shapes.is_ample(cloud.points):
            return None
        reference = shapes.heated(shapes.first(cloud.points, target.can_turn), beta / cloud.beta)
        for _ in range(2):
            bridge = self._bridge(reference, beta, np.full(target.size, self._longest / 2))
            walkers, logs = self._tried(
                self._call(reference.view, target), bridge, DIRECT_PARTICLES
            )
            if not _excess(logs) < 2 * DIRECT_EXCESS:
                return None
            picks = systematic(normalized(logs), DIRECT_PARTICLES, self.rng)
            reference = shapes.refitted(reference, walkers.positions[picks][:, None], target, beta)
        return self._mode(reference, beta, None, walkers.positions[picks], walkers.totals[picks])

    def _settled(self, beta: float, points: Array, known: Sequence[Mode]) -> Mode | None:
        """Run chains from some points, in axes and with steps that follow their draws.

        What strays into a `known` mode is left out. There is none if all soon does.
        """
        target, mode = self.target, None
        energies = self._call(target.totals, points) * beta / target.weight()
        best = np.argsort(energies + np.square(points).sum(axis=1) / 2)[: -(-len(points) // 4)]
        positions, reference = (
            points[self.rng.choice(best, WALKERS)],
            shapes.first(points, target.can_turn),
        )
        strides = np.full(target.size, self._longest / 2)  # the steps, in widths
        visits = _sweeps(target, self.work / 2) / (WALKERS * self.sweeps)
        for share in ROUNDS:
            view, steps = self._call(reference.view, target), strides * reference.widths
            draws, totals, rates = self.wander(
                view, beta, reference.inward(positions), steps, max(4, round(share * visits))
            )
            strayed = _reached(known, draws := reference.outward(draws))
            if strayed.mean() > MERGED:
                return mode
            others = self.rng.choice(np.flatnonzero(~strayed), strayed.sum())
            draws[strayed], totals[strayed] = (
                draws.reshape(-1, target.size)[others],
                totals.flat[others],
            )
            if target.has_gradient:
                strides = np.minimum(
                    strides * np.exp(1.5 * (rates - HAMILTONIAN_ACCEPTANCE)), self._longest
                )
            else:
                strides = corrected(strides, rates)
            positions, old = draws[:, -1], reference
            if share > ROUNDS[0]:
                reference = self._call(shapes.refitted, old, draws, target, beta)
                strides = shapes.carried(strides, old, reference, target.has_gradient)
                mode = self._mode(reference, beta, strides, draws.reshape(-1, target.size), totals)
        return mode

    @property
    def _longest(self) -> float:
        """The longest step that is of use, in widths: a quarter turn for a whole trajectory."""
        return 2.4 * self.target.total_share if self.target.has_gradient else LONGEST_STEP

    def _bridge(self, reference: Reference, beta: float, strides: Array) -> Bridge:
        means, widths = reference.means[None], reference.widths[None]
        proposals = (
            Proposals.straight(strides * widths)
            if self.target.has_gradient
            else Proposals.aimed(strides * widths, means, widths)
        )
        # Screened sweeps make up one move, so a long visit would gain nothing.
        sweeps = LONG_VISIT if self.sweeps > 1 and not self.near_rows else self.sweeps
        return Bridge(reference, beta, proposals._replace(near_rows=self.near_rows), sweeps)

    def _mode(
        self, reference: Reference, beta: float, strides: Array | None, draws: Array, totals: Array
    ) -> Mode:
        strides = np.full(self.target.size, self._longest / 2) if strides is None else strides
        risks, points = totals / self.target.weight(), draws[:: max(1, len(draws) // KEPT_POINTS)]
        return Mode(
            self._bridge(reference, beta, strides), points, float(risks.mean()), float(risks.std())
        )

    def _weighed(self, mode: Mode, references: Sequence[Reference], floor: float) -> Mode:
        """Try longer bridges until the weights are even, the work is spent, or it is under a `floor`."""
        target, bridge = self.target, mode.bridge
        view, place = self._call(bridge.reference.view, target), references.index(bridge.reference)
        trial = 2 * TRIAL_PARTICLES * replace(bridge, visits=1).length(target) * target.cost()
        most, direct = max(1, int(self.work / trial)), math.inf
        while True:
            visits = bridge.visits
            walkers, logs = self._tried(
                view, bridge, TRIAL_PARTICLES if visits else DIRECT_PARTICLES
            )
            # A long left tail does no harm, and a long right one is seldom seen.
            variance = float(np.diff(np.quantile(logs, [0.16, 0.84]))[0] / 2) ** 2
            is_even = variance < 3 * VARIANCES[1]
            logs = logs + log_shares(references, walkers.positions)[:, place]
            log_z, excess = float(log_mean_exp(logs)), _excess(logs)
            variance = max(variance, math.log1p(excess))
            if not visits and excess < DIRECT_EXCESS * (10 if target.has_one_mode else 1):
                direct = excess
            if (visits and variance < VARIANCES[1]) or direct < DIRECT_EXCESS or visits == most:
                break
            if visits and log_z + variance / 2 < floor:
                break
            longer = max(
                math.ceil(2 * (visits or 2 / bridge.sweeps) * min(variance, 20.0)), 3 * visits, 2
            )
            bridge = replace(bridge, visits=min(most, longer))
        roughness = max(variance, 1e-3) * bridge.visits
        return replace(
            mode,
            bridge=bridge,
            log_z=log_z,
            roughness=roughness,
            direct=direct,
            is_weighed=is_even or direct < DIRECT_EXCESS,
        )

    def _tried(self, view: Target, bridge: Bridge, number: int) -> tuple[Walkers, Array]:
        walkers, logs = Walkers.from_prior(number, view, self.rng), np.zeros(number)

        def run(part: slice, rng: np.random.Generator) -> None:
            bridge.cross(view, walkers.part(part), logs[part], rng)

        self._in_halves(run, number, bridge.length(view))
        return walkers, logs

    def _in_halves(self, run: Callable[..., Any], number: int, sweeps: float) -> list[Any]:
        """Do so many sweeps for each of some walkers. Each half has its own stream, and thread."""
        parts, work = (
            (slice(number // 2), slice(number // 2, None)),
            number * sweeps * self.target.cost(),
        )
        self.spent += work
        return self.runner.each(
            lambda job: run(*job), zip(parts, self.rng.spawn(2), strict=True), work
        )

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.runner.call(lambda: function(*arguments), self.target.cost())


def picks(modes: Sequence[Mode], number: int, rng: np.random.Generator) -> Array:
    """Return points of some modes, in proportion to their weights."""
    chosen = systematic(normalized(np.array([mode.log_z for mode in modes])), number, rng)
    return np.array([rng.choice(modes[index].points) for index in chosen])


def _sweeps(target: Target, work: float) -> float:
    """Return how many sweeps a fit gets."""
    unit = target.pace.memory * (target.size + 10)
    return float(np.clip(work / target.cost(), SWEEPS[0] * unit, SWEEPS[1] * unit))


def _excess(log_weights: Array) -> float:
    """Return the relative variance of some weights."""
    return max(0.0, float(len(log_weights) * np.sum(normalized(log_weights) ** 2) - 1))


def _reached(modes: Sequence[Mode], points: Array) -> Array:
    return np.any([np.zeros(points.shape[:-1], bool), *(mode.reaches(points) for mode in modes)], 0)
