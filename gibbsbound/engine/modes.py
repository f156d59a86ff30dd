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
from gibbsbound.engine.target import Target
from gibbsbound.engine.tuners import HAMILTONIAN_ACCEPTANCE, LONGEST_STEP, corrected
from gibbsbound.engine.walkers import Proposals, Walkers, random_headings

MOST_FITTED = 600  # coordinates; no reference in more has been near enough to be of use
WEIGHING = 6e9  # the work for a mode that a pilot has missed, at one β: at most about a second
WALKERS = 8
ROUNDS = np.array([1, 1, 1, 2, 3, 6, 12, 24]) / 50  # shares of the sweeps; each refits the last
SWEEPS = 4, 60  # the fewest and the most, for each coordinate and each sweep of a walker's memory
KEPT_POINTS = 256
TRIAL_PARTICLES, DIRECT_PARTICLES = 32, 512
VARIANCES = 0.25, 1.5  # of a crossing's log weight: less gains little, and more wastes particles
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
    doubt: float = 0.0  # the nats by which `log_z` may be short, if the weights were very uneven

    @property
    def is_weighed(self) -> bool:
        """Whether its weight can be believed."""
        return not self.doubt

    def planned(self, target: Target, work: float, particles: int) -> tuple[Bridge, float]:
        """Return the best bridge for so many particles, and the relative variance of their Ẑ."""
        bridge, sweeps = replace(self.bridge, visits=1), work / target.cost() / particles
        fewest, most = (math.ceil(self.roughness / variance) for variance in VARIANCES[::-1])
        visits = int(np.clip(sweeps / bridge.length(target), min(fewest, self.bridge.visits), most))
        options = [(visits, math.expm1(min(self.roughness / max(visits, 1), 20))), (0, self.direct)]

        def costed(visits: int, variance: float) -> tuple[Bridge, float]:
            tries = max(1, round(sweeps / replace(bridge, visits=visits).length(target)))
            return replace(bridge, visits=visits, tries=tries), variance / (tries * particles)

        return min((costed(*option) for option in options), key=lambda option: option[1])


def log_z(modes: Sequence[Mode]) -> float:
    """Return the weight of some modes together."""
    return float(log_sum_exp(np.array([mode.log_z for mode in modes])))


def weighty(modes: Sequence[Mode]) -> list[Mode]:
    """Leave out the modes that do not matter."""
    return [mode for mode in modes if mode.log_z + mode.doubt > log_z(modes) - NEGLIGIBLE]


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

    def weigh(self, beta: float, clouds: Sequence[Array], others: Array) -> list[Mode]:
        """Return the distinct modes that some clouds of points settle in.

        Any `others` that none of those reaches make one more.
        """
        modes: list[Mode] = []
        for points in (*clouds, None):
            if len(points := others[~_reached(modes, others)] if points is None else points):
                mode = self._settled(beta, points)
                modes += [mode] if np.mean(_reached(modes, mode.points)) < 0.7 else []
        references = [mode.bridge.reference for mode in modes]
        return [self._weighed(mode, references) for mode in modes]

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

    def _settled(self, beta: float, points: Array) -> Mode:
        """Run chains from some points, in axes and with steps that follow their draws."""
        target = self.target
        energies = self._call(target.totals, points) * beta / target.weight()
        best = np.argsort(energies + np.square(points).sum(axis=1) / 2)[: -(-len(points) // 4)]
        positions = points[self.rng.choice(best, WALKERS)]
        reference = shapes.first(points, target.can_turn)
        longest = 2.4 * target.total_share if target.has_gradient else LONGEST_STEP
        strides = np.full(target.size, longest / 2)  # the steps, in widths
        visits = _sweeps(target, self.work / 2) / (WALKERS * self.sweeps)
        for share in ROUNDS:
            view, steps = self._call(reference.view, target), strides * reference.widths
            draws, totals, rates = self.wander(
                view, beta, reference.inward(positions), steps, max(4, round(share * visits))
            )
            draws = reference.outward(draws)
            if target.has_gradient:
                strides = np.minimum(
                    strides * np.exp(1.5 * (rates - HAMILTONIAN_ACCEPTANCE)), longest
                )
            else:
                strides = corrected(strides, rates)
            positions, old = draws[:, -1], reference
            if share > ROUNDS[0]:
                reference = self._call(shapes.refitted, old, draws, target, beta)
                strides = shapes.carried(strides, old, reference, target.has_gradient)
        steps, means, widths = (a[None] for a in (strides, reference.means, reference.widths))
        proposals = (
            Proposals.straight(steps * widths)
            if target.has_gradient
            else Proposals.aimed(steps * widths, means, widths)
        )
        risks, flat = totals / target.weight(), draws.reshape(-1, target.size)
        points = flat[:: -(-len(flat) // KEPT_POINTS)]
        bridge = Bridge(reference, beta, proposals._replace(near_rows=self.near_rows), self.sweeps)
        return Mode(bridge, points, float(risks.mean()), float(risks.std()))

    def _weighed(self, mode: Mode, references: Sequence[Reference]) -> Mode:
        """Try longer bridges until the weights are even, or the work is spent."""
        target, bridge = self.target, mode.bridge
        view, visit = self._call(bridge.reference.view, target), replace(bridge, visits=1)
        most = max(1, int(self.work / (2 * TRIAL_PARTICLES * visit.length(target) * target.cost())))
        direct, visits = math.inf, 0
        while True:
            bridge, number = replace(bridge, visits=visits), TRIAL_PARTICLES
            walkers, logs = self._tried(view, bridge, number if visits else DIRECT_PARTICLES)
            excess = len(logs) * np.sum(normalized(logs) ** 2) - 1
            # A long left tail does no harm, and a long right one is seldom seen.
            variance = max(
                math.log1p(excess), float(np.diff(np.quantile(logs, [0.16, 0.84]))[0] / 2) ** 2
            )
            if not visits:
                direct = excess if excess < DIRECT_PARTICLES / 50 else math.inf
                first = logs, walkers
            elif variance < VARIANCES[1] or visits == most:
                break
            guess = 2 * max(visits, 1) * min(variance, 30.0)
            visits = min(most, max(math.ceil(guess), 3 * visits, 2))
        logs, walkers = first if direct < 2 else (logs, walkers)
        logs = (
            logs + log_shares(references, walkers.positions)[:, references.index(bridge.reference)]
        )
        return replace(
            mode, bridge=bridge, log_z=float(log_mean_exp(logs)), roughness=variance * visits,
            direct=direct, doubt=0.0 if variance < 3 * VARIANCES[1] else min(variance / 2, 20.0),
        )  # fmt: skip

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


def _reached(modes: Sequence[Mode], points: Array) -> Array:
    """Return whether each point is no further from some mode than its own draws may be."""
    reached = np.zeros(len(points), bool)
    for mode in modes:
        reference = mode.bridge.reference
        reached |= reference.distances(points) < 1.5 * reference.distances(mode.points).max()
    return reached
