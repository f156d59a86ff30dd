"""Fitting a reference to each mode of a posterior, and weighing it. This is a pilot's work."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gibbsbound.arrays import Array, log_mean_exp, normalized, systematic
from gibbsbound.engine import loops, shapes
from gibbsbound.engine.bridges import Bridge, Reference, log_shares
from gibbsbound.engine.modes import MOST_VARIANCE, NEGLIGIBLE, Mode, reached
from gibbsbound.engine.runner import Runner
from gibbsbound.engine.survey import Cloud
from gibbsbound.engine.target import Target
from gibbsbound.engine.tuners import HAMILTONIAN_ACCEPTANCE, LONGEST_STEP, corrected
from gibbsbound.engine.walkers import Proposals, Walkers, random_headings

MOST_FITTED = 600  # coordinates; a covariance of more needs too many draws
WEIGHING = 2e9  # the work for a mode that a pilot has missed, at one β: a third of a second
WALKERS, KEPT_POINTS = 8, 256
ROUNDS = np.array([1, 1, 1, 2, 3, 6, 12, 24]) / 50  # shares of the sweeps; each refits the last
FEWEST_SWEEPS, MOST_SWEEPS = 4, 60  # for each coordinate, and each sweep of a walker's memory
LONG_VISIT = 10  # sweeps
FADING = 1.35  # a count of errors has heavy tails, which a reference should open up early
TRIAL_PARTICLES, DIRECT_PARTICLES = 32, 512
DIRECT_EXCESS = 1.5  # the relative variance of weights, up to which their tail is taken to be seen
MERGED = 0.7  # of a mode's draws; if more are within another's reach, the two are one
RISE = 3.0  # nats beyond half the size, by which draws are too high to be of a cloud's mode


class Rival(NamedTuple):
    """A cloud that fits far worse than the one being settled, and a total halfway to it.

    One chain that leaks into it would widen a narrow mode's reference until it swallowed both.
    """

    reference: Reference
    halfway: float

    def claims(self, draws: Array, totals: Array, own: Reference) -> Array:
        """Return whether each draw has leaked into it."""
        is_denser = self.reference.log_density(draws) > own.log_density(draws)
        return is_denser & (totals > self.halfway)


def can_fit(target: Target, work: float) -> bool:
    """Whether a reference can be fitted with so much work."""
    is_enough = work >= 2 * _sweeps(target, 0.0) * target.cost()
    return is_enough and target.size <= MOST_FITTED and not target.has_images


class Scales:
    """Weighs a target's modes, with about so much `work` for each, and counts what is `spent`."""

    def __init__(
        self, target: Target, work: float, rng: np.random.Generator, runner: Runner,
        near_rows: int = 0,
    ) -> None:  # fmt: skip
        self.target, self.work, self.rng, self.runner = target, work, rng, runner
        self.near_rows, self.spent = np.array([near_rows]), 0.0
        # A visit starts by computing the total afresh, which a second sweep may be worth.
        self.sweeps = 1 if target.total_share < 0.5 else 2
        # A stride is a step in the reference's widths. A trajectory should take a quarter turn.
        self.longest_stride = 2.4 * target.total_share if target.has_gradient else LONGEST_STEP
        self.first_strides = np.full(target.size, self.longest_stride / 2)

    def weigh(self, beta: float, clouds: Sequence[Cloud], others: Array) -> list[Mode]:
        """Return the distinct modes that some clouds settle in.

        Any `others` that none of those reaches make one more.
        """
        modes: list[Mode] = []
        for cloud, rivals in zip(clouds, self._rivals(beta, clouds), strict=True):
            mode = self._found(beta, cloud, modes, rivals)
            if mode and reached(modes, mode.points).mean() < MERGED:
                modes.append(mode)
        rest = others[~reached(modes, others)]
        if len(rest) and (mode := self._settled(beta, rest, modes)):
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

    def _rivals(self, beta: float, clouds: Sequence[Cloud]) -> list[list[Rival]]:
        """Return those of each cloud."""
        if len(clouds) < 2:
            return [[] for _ in clouds]
        target = self.target
        some = (cloud.points[:: -(-len(cloud.points) // TRIAL_PARTICLES)] for cloud in clouds)
        totals = [float(np.median(self._call(target.totals, points))) for points in some]
        gap = (target.size + 2 * RISE) * target.weight() / beta
        high = [
            (shapes.first(cloud.points, target), total)
            for cloud, total in zip(clouds, totals, strict=True)
            if total > min(totals) + gap
        ]
        return [
            [Rival(fit, (own + total) / 2) for fit, total in high if total > own + gap]
            for own in totals
        ]

    def _found(
        self, beta: float, cloud: Cloud, known: Sequence[Mode], rivals: Sequence[Rival]
    ) -> Mode | None:
        """Return the mode of a cloud. Chains may leave it, so they run only if a Gaussian fails."""
        target = self.target
        if not shapes.is_ample(cloud.points, target):
            return self._settled(beta, cloud.points, known, rivals)
        reference = shapes.heated(shapes.first(cloud.points, target), beta / cloud.beta)
        for _ in range(2):
            bridge = self._bridge(reference, beta, self.first_strides)
            walkers, logs = self._tried(self._call(reference.view, target), bridge)
            inside = walkers.positions[logs > -np.inf]  # the others break a constraint
            if (strayed := reached(known, walkers.positions)).mean() > MERGED or not len(inside):
                return None
            logs[strayed] = -np.inf
            picks = systematic(normalized(logs), len(logs), self.rng)
            draws, totals = walkers.positions[picks], walkers.totals[picks]
            if not _excess(logs) < 2 * DIRECT_EXCESS:
                plain, mode = (
                    self._mode(bridge, draws, totals),
                    self._settled(beta, cloud.points, known, rivals),
                )
                has_left = mode and beta * (mode.risk - plain.risk) > target.size / 2 + RISE
                return replace(plain, points=inside) if has_left else mode
            reference = shapes.refitted(reference, draws[:, None], target, beta)
        return self._mode(self._bridge(reference, beta, self.first_strides), draws, totals)

    def _settled(
        self, beta: float, points: Array, known: Sequence[Mode], rivals: Sequence[Rival] = ()
    ) -> Mode | None:
        """Run chains from the best of some points, in axes and with steps that follow their draws.

        What strays into a `known` mode or a rival is left out. There is no mode if all soon does.
        """
        target, strides, mode = self.target, self.first_strides, None
        energies = self._call(target.totals, points) * beta / target.weight()
        if not (inside := int(np.isfinite(energies).sum())):
            return None
        best = np.argsort(energies + np.square(points).sum(axis=1) / 2)[: -(-inside // 4)]
        positions = points[self.rng.choice(best, WALKERS)]
        reference = shapes.first(points, target)
        all_visits = _sweeps(target, self.work / 2) / (WALKERS * self.sweeps)
        for share in ROUNDS:
            view, visits = self._call(reference.view, target), max(4, round(share * all_visits))
            starts, steps = reference.inward(positions), strides * reference.widths
            draws, totals, rates = self.wander(view, beta, starts, steps, visits)
            draws = reference.outward(draws)
            strayed = reached(known, draws)
            for rival in rivals:
                strayed |= rival.claims(draws, totals, reference)
            if strayed.mean() > MERGED:
                break
            stand_ins = self.rng.choice(np.flatnonzero(~strayed), strayed.sum())
            draws[strayed] = draws.reshape(-1, target.size)[stand_ins]
            totals[strayed] = totals.flat[stand_ins]
            positions, strides, old = draws[:, -1], self._corrected(strides, rates), reference
            if share > ROUNDS[0]:
                reference = self._call(shapes.refitted, old, draws, target, beta)
                strides = shapes.carried(strides, old, reference, target.has_gradient)
                mode = self._mode(self._bridge(reference, beta, strides), draws, totals)
        return mode

    def _weighed(self, mode: Mode, references: Sequence[Reference], floor: float) -> Mode:
        """Try longer bridges, until the weights are even, or too dear, or under a `floor`."""
        target, bridge, direct = self.target, mode.bridge, math.inf
        view, place = self._call(bridge.reference.view, target), references.index(bridge.reference)
        trial = 2 * TRIAL_PARTICLES * replace(bridge, visits=1).length(target) * target.cost()
        most = max(1, int(self.work / trial))
        while True:
            (walkers, logs), visits = self._tried(view, bridge), bridge.visits
            # A long left tail does no harm, and a long right one is seldom seen.
            inside = logs[np.isfinite(logs)]
            bulk = float(np.ptp(np.quantile(inside, [0.16, 0.84])) / 2) ** 2 if len(inside) else 20
            logs = logs + log_shares(references, walkers.positions)[:, place]
            log_z, excess = float(log_mean_exp(logs)), _excess(logs)
            variance = max(bulk, math.log1p(excess), 1e-3)
            if not visits and excess < DIRECT_EXCESS * (10 if target.has_one_mode else 1):
                direct = excess
            is_settled = visits and (variance < MOST_VARIANCE or log_z + variance / 2 < floor)
            if is_settled or direct < DIRECT_EXCESS or visits == most:
                break
            hoped = math.ceil(2 * (visits or 2 / bridge.sweeps) * min(variance, 20.0))
            bridge = replace(bridge, visits=min(most, max(hoped, 3 * visits, 2)))
        return replace(
            mode, bridge=bridge, log_z=log_z, roughness=variance * visits, direct=direct,
            is_weighed=bulk < 3 * MOST_VARIANCE or direct < DIRECT_EXCESS,
        )  # fmt: skip

    def _corrected(self, strides: Array, rates: Array) -> Array:
        if not self.target.has_gradient:
            return corrected(strides, rates)
        factors = np.exp(1.5 * (rates - HAMILTONIAN_ACCEPTANCE))
        return np.minimum(strides * factors, self.longest_stride)

    def _bridge(self, reference: Reference, beta: float, strides: Array) -> Bridge:
        means, widths = reference.means[None], reference.widths[None]
        proposals = (
            Proposals.straight(strides * widths)
            if self.target.has_gradient or not self.target.can_aim
            else Proposals.aimed(strides * widths, means, widths)
        )
        # Screened sweeps make up one move, so a long visit would gain nothing.
        sweeps = LONG_VISIT if self.sweeps > 1 and not self.near_rows else self.sweeps
        proposals, fading = (
            proposals._replace(near_rows=self.near_rows),
            FADING if self.target.is_flat else 1.0,
        )
        return Bridge(reference, beta, proposals, sweeps, fading=fading)

    def _mode(self, bridge: Bridge, draws: Array, totals: Array) -> Mode:
        risks, points = totals / self.target.weight(), draws.reshape(-1, self.target.size)
        points = points[:: max(1, len(points) // KEPT_POINTS)]
        return Mode(bridge, points, float(risks.mean()), float(risks.std()))

    def _tried(self, view: Target, bridge: Bridge) -> tuple[Walkers, Array]:
        number = TRIAL_PARTICLES if bridge.visits else DIRECT_PARTICLES
        walkers, logs = Walkers.from_prior(number, view, self.rng), np.zeros(number)

        def run(part: slice, rng: np.random.Generator) -> None:
            bridge.cross(view, walkers.part(part), logs[part], rng)

        self._in_halves(run, number, bridge.length(view))
        return walkers, logs

    def _in_halves(self, run: Callable[..., Any], number: int, sweeps: float) -> list[Any]:
        """Do so many sweeps for each of some walkers. Each half has its own stream, and thread."""
        halves = zip((slice(number // 2), slice(number // 2, None)), self.rng.spawn(2), strict=True)
        self.spent += (work := number * sweeps * self.target.cost())
        return self.runner.each(lambda half: run(*half), halves, work)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.runner.call(lambda: function(*arguments), self.target.cost())


def _sweeps(target: Target, work: float) -> float:
    """Return how many sweeps a fit gets."""
    unit = target.pace.memory * (target.size + 10)
    return float(np.clip(work / target.cost(), FEWEST_SWEEPS * unit, MOST_SWEEPS * unit))


def _excess(log_weights: Array) -> float:
    """Return the relative variance of some weights."""
    return max(0.0, float(len(log_weights) * np.sum(normalized(log_weights) ** 2) - 1))
