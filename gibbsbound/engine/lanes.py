"""Parallel tempering of a `Crowd`. A chain is several lanes, each a ladder of its own walkers.

The lanes of one chain move in the same calls, and share their step lengths, but never a walker.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gibbsbound.arrays import Array, Frozen
from gibbsbound.engine import covers, crowds
from gibbsbound.engine.annealing import cool
from gibbsbound.engine.covers import Cover
from gibbsbound.engine.crowds import LONGEST_TRAJECTORY, PRIOR, Crowd
from gibbsbound.engine.jobs import Job
from gibbsbound.engine.target import Target
from gibbsbound.engine.tempering import BEHIND, Ladder
from gibbsbound.engine.tuners import ACCEPTANCE, FEEDBACK, HAMILTONIAN_ACCEPTANCE
from gibbsbound.engine.walkers import Walkers, random_headings

MOST_PRIOR_DRAWS = 200_000  # among which some must be inside the support


@dataclass(frozen=True, eq=False)
class Leap:
    """A rung at which each walker is offered so many `tries` from a `cover`, in every round."""

    rung: int
    cover: Cover
    tries: int
    unseen: float  # about how many of as many new lanes would be in modes that it lacks


@dataclass(frozen=True, eq=False)
class Course(Frozen):
    """A ladder as lanes take it. Its `sweeps` are all 1, and its burn-in tunes the strides."""

    ladder: Ladder
    lanes: int
    strides: Array  # on each rung: see `crowds.sweep`
    leapfrogs: Array
    redraws: int  # from the prior, for each lane and round
    leaps: tuple[Leap, ...] = ()


class Log(NamedTuple):
    """What some lanes keep track of."""

    scales: Array  # (rung, stride): what the burn-in has multiplied each by
    last_ends: Array  # (rung, lane): see `loops.Record`
    accepted: Array  # (rung, stride)
    visits: Array  # to each rung
    swaps: Array  # (2, pair of rungs): the chances of a swap, and the offers
    trips: Array
    inside: Array  # for each lane, how many of its draws from the prior were in the support
    history: Array  # (lane, round, rung) of the totals, over evenly spaced rounds
    kept_positions: Array  # (lane, draw, one of the coldest rungs, axis)
    kept_totals: Array  # (lane, draw, rung)


class Lanes(Job):
    """One chain. A unit of its work is one level of its descent from the prior, or one round."""

    def __init__(self, course: Course, size: int, rng: np.random.Generator) -> None:
        ladder, lanes, rungs = course.ladder, course.lanes, len(course.ladder.rungs)
        super().__init__(course, len(ladder.betas) + ladder.burn_in + ladder.rounds, rng)
        self.course, positions = course, np.zeros((rungs, lanes, size))
        self.walkers = Walkers(positions, random_headings(positions, rng), np.zeros((rungs, lanes)))
        self.log = Log(
            scales=np.ones((rungs, size)),
            last_ends=np.full((rungs, lanes), -1),
            accepted=np.zeros((rungs, size)),
            visits=np.zeros(rungs),
            swaps=np.zeros((2, rungs - 1)),
            trips=np.zeros(1, np.int64),
            inside=np.zeros(lanes),
            history=np.zeros((lanes, min(ladder.history or 0, ladder.rounds), rungs)),
            kept_positions=np.zeros((lanes, ladder.draws, ladder.recorded, size)),
            kept_totals=np.zeros((lanes, ladder.draws, rungs)),
        )
        # For each leap, the log weight of the walker and then those of its tries.
        self.leapt = [np.zeros((lanes, ladder.rounds, 1 + leap.tries)) for leap in course.leaps]

    @property
    def sweeps_per_unit(self) -> float:
        return self.walkers.totals.size

    @property
    def strides(self) -> Array:
        """The course's, as they have been tuned."""
        strides, scales = self.course.strides, self.log.scales
        return strides * (scales[..., None] if strides.ndim == 3 else scales)

    def arrays(self) -> dict[str, Array]:
        leapt = {f"leap_{place}": logs for place, logs in enumerate(self.leapt)}
        arrays = self.walkers._asdict() | self.log._asdict() | leapt
        return {name: array for name, array in arrays.items() if array.size}

    def continued(self, course: Course) -> "Lanes":
        """Return lanes that go on from these finished ones."""
        lanes = Lanes(course, self.walkers.positions.shape[-1], self.rng)
        for old, new in zip(self.walkers, lanes.walkers, strict=True):
            new[...] = old
        lanes.done = len(course.ladder.betas)
        return lanes

    @np.errstate(all="ignore")
    def work(self, target: Target, stop: int) -> int:
        assert isinstance(target, Crowd)
        ladder = self.course.ladder
        if self.done < len(ladder.betas):
            self._descend(target, self.done)
        else:
            self._round(target, self.done - len(ladder.betas) - ladder.burn_in)
        return self.done + 1

    def _descend(self, target: Crowd, level: int) -> None:
        """Anneal the coldest rung's walkers one level further, leaving copies on each rung."""
        ladder, lanes, rng = self.course.ladder, self.course.lanes, self.rng
        walkers = self._on(-1)
        if not level:
            walkers.positions[:], walkers.totals[:], _ = in_support(target, lanes, rng)
        else:
            cool(
                target, walkers, np.zeros(lanes), ladder.proposals.at(level),
                ladder.betas[level - 1 : level + 1], [target.rows] * 2, ladder.descent, rng,
            )  # fmt: skip
        if level and ladder.annealed is not None:
            # A walker that has fallen far behind the pilot's, or would, goes on from one of those.
            hotter = target.totals(ladder.annealed[level - 1])
            behind = walkers.totals > hotter.max() + BEHIND * hotter.std()
            if (behind := behind | (level in ladder.entries)).any():
                walkers.positions[behind] = rng.choice(ladder.annealed[level], behind.sum())
                walkers.totals[behind] = target.totals(walkers.positions[behind])
        if len(ladder.rungs) > 1:
            self.walkers.positions[level] = walkers.positions
            self.walkers.totals[level] = walkers.totals

    def _round(self, target: Crowd, number: int) -> None:
        """Move, leap and swap. Negative rounds are burn-in."""
        course, log, ladder = self.course, self.log, self.course.ladder
        betas = ladder.rungs / target.weight()
        if number == 0:
            for counts in (log.accepted, log.visits, log.swaps, log.trips, log.inside):
                counts[...] = 0
        full_rounds, rest = divmod(number, ladder.hot_period)
        moving = slice(-1 if rest else 0, None)
        walkers = self.walkers.part(moving)
        if target.has_gradient:  # a trajectory needs no headings, so they hold its momenta
            walkers.headings[:] = _opposed(walkers.headings, self.rng)
        taken = crowds.sweep(
            target, walkers, betas[moving], self.strides[moving], course.leapfrogs[moving],
            self.rng, momenta=walkers.headings,
        )  # fmt: skip
        log.accepted[moving] += taken / course.lanes
        log.visits[moving] += 1
        if number < 0:
            self._tune(moving, taken / course.lanes, target.has_gradient)
        if not (rest or betas[0]):
            self._redraw(target)
        for leap, logs in zip(course.leaps, self.leapt, strict=True):
            logs[:, max(number, 0), 0], logs[:, max(number, 0), 1:] = covers.leap(
                target, self._on(leap.rung), betas[leap.rung], leap.cover, leap.tries, self.rng
            )
        if number >= 0:
            self._keep(number)
        if not rest and len(betas) > 1:
            self._swap(betas, full_rounds % 2)

    def _tune(self, moving: slice, rates: Array, is_hamiltonian: bool) -> None:
        log, strides = self.log, self.course.strides[moving]
        best = HAMILTONIAN_ACCEPTANCE if is_hamiltonian else ACCEPTANCE
        gains = FEEDBACK / (1 + is_hamiltonian) / np.sqrt(log.visits[moving, None])
        lengths = np.linalg.norm(strides, axis=2) if strides.ndim == 3 else strides
        if is_hamiltonian:
            lengths = lengths.max(axis=1, keepdims=True) * self.course.leapfrogs[moving, None]
        tuned = log.scales[moving] * np.exp(gains * (rates - best))
        log.scales[moving] = np.minimum(tuned, LONGEST_TRAJECTORY / lengths)

    def _redraw(self, target: Crowd) -> None:
        """Give the prior's rung exact draws, which also measure the support."""
        positions = self.rng.standard_normal((self.course.redraws, self.course.lanes, target.size))
        inside = np.isfinite(totals := target.totals(positions))
        lanes = np.flatnonzero(inside.any(axis=0))
        firsts = inside.argmax(axis=0)[lanes], lanes
        self.walkers.positions[0, lanes] = positions[firsts]
        self.walkers.totals[0, lanes] = totals[firsts]
        self.log.inside[:] += inside.sum(axis=0)

    def _keep(self, number: int) -> None:
        log, ladder, totals = self.log, self.course.ladder, self.walkers.totals.T
        if log.history.size:
            log.history[:, number * log.history.shape[1] // ladder.rounds] = totals
        if number % ladder.thinning == 0:
            coldest = self.walkers.positions[-ladder.recorded :]
            log.kept_positions[:, number // ladder.thinning] = coldest.swapaxes(0, 1)
            log.kept_totals[:, number // ladder.thinning] = totals

    def _swap(self, betas: Array, parity: int) -> None:
        """Do as `loops.swap`, in every lane."""
        log, totals, hot = self.log, self.walkers.totals, np.arange(parity, len(betas) - 1, 2)
        gains = np.diff(betas)[hot, None] * (totals[hot + 1] - totals[hot])
        chances = np.exp(np.minimum(gains, 0))
        log.swaps[0, hot] += chances.mean(axis=1)
        log.swaps[1, hot] += 1
        pairs, lanes = np.nonzero(self.rng.random(chances.shape) < chances)
        first, second = (hot[pairs], lanes), (hot[pairs] + 1, lanes)
        for values in (*self.walkers, log.last_ends):
            values[first], values[second] = values[second], values[first]
        log.trips[0] += np.sum(log.last_ends[0] == 1)
        log.last_ends[0] = 0
        log.last_ends[-1, log.last_ends[-1] == 0] = 1

    def _on(self, rung: int) -> Walkers:
        return Walkers(*(values[rung] for values in self.walkers))


def _opposed(momenta: Array, rng: np.random.Generator) -> Array:
    """Return momenta in fresh directions, whose kinetic energies are at the opposite quantiles.

    That keeps their law. A walker with energy to spare loses it sooner than by fresh draws.
    """
    from scipy.special import gammainc, gammainccinv

    fresh, half = rng.standard_normal(momenta.shape), momenta.shape[-1] / 2
    energies = gammainccinv(half, gammainc(half, PRIOR.energies(momenta)).clip(1e-15, 1 - 1e-15))
    return fresh * np.sqrt(energies / PRIOR.energies(fresh))[..., None]


def nowhere_finite(drawn: int) -> ValueError:
    """Return the error for a support that was not found."""
    return ValueError(
        f"The loss is infinite at each of {drawn:,} draws from the prior. Narrow the prior, or "
        "build the constraint into it with a UnitCube."
    )


def in_support(target: Crowd, number: int, rng: np.random.Generator) -> tuple[Array, Array, float]:
    """Return draws from the prior inside the support, their totals, and its share of the prior.

    Some repeat if it is very small. This is no start for a certified run, which never redraws.
    """
    positions, totals, drawn = np.zeros((0, target.size)), np.zeros(0), 0
    while len(totals) < number and drawn < MOST_PRIOR_DRAWS:
        fresh = rng.standard_normal((min(max(number, drawn), 4096), target.size))
        inside, drawn = np.isfinite(new := target.totals(fresh)), drawn + len(fresh)
        positions, totals = np.vstack([positions, fresh[inside]]), np.append(totals, new[inside])
    if not len(totals):
        raise nowhere_finite(drawn)
    picks = np.arange(number) % len(totals)
    return positions[picks], totals[picks], len(totals) / drawn
