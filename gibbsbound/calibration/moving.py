"""Moving draws to each resample's own posterior, where weights cannot stand for it."""

import math
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from gibbsbound.arrays import Array, systematic
from gibbsbound.calibration import misses
from gibbsbound.calibration.estimands import Estimands
from gibbsbound.calibration.pooled import Pooled
from gibbsbound.calibration.resamples import Resamples
from gibbsbound.engine import loops
from gibbsbound.engine.jobs import Job
from gibbsbound.engine.target import Target
from gibbsbound.engine.walkers import Proposals, Walkers, random_headings
from gibbsbound.kernels.explorer import Frame
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies.study import Scouted, Study

WALKERS = 8  # for each resample
BURN_IN, FIRST_DRAWS, MORE_DRAWS, SHARPER_DRAWS = 6, 16, 80, 400  # visits of each
TYPICAL = 40  # effective draws that a short run should give. A long one has five times as many
STUCK = 2 * WALKERS  # with fewer than so many from a long run, its walkers have not met
FASTER = 4  # the most by which the sweeps in a visit grow at once
QUANTILE_ERROR = 2.7  # of an interval's end, in standard deviations of one draw
MOST_SWEEPS = 512  # in a visit
MOST_WORK, SPARE_WORK = 3e11, 8e10  # in a run
JOBS = 8


@dataclass(frozen=True, eq=False)
class Errand:
    """Chains to run at one β: some for each resample, from its own `starts`."""

    beta: float
    steps: Array
    sweeps: int  # in a visit
    draws: int
    starts: Array  # (resample, walker, axis)
    resamples: Resamples
    terms: Array | None  # see `Scouted`
    means: Array
    level: float

    @property
    def work(self) -> int:
        """The sweeps for each resample."""
        return WALKERS * (BURN_IN + self.draws) * self.sweeps

    def take(self, places: Array) -> "Errand":
        """Return that of some of the resamples."""
        return replace(self, starts=self.starts[places], resamples=self.resamples.take(places))


class Visits(Job):
    """Finds each resample's misses, and the `noise` in them: one over the effective draws."""

    schedule: Errand

    def __init__(
        self, errand: Errand, frame: Frame, estimands: Estimands, rng: np.random.Generator
    ) -> None:
        super().__init__(errand, len(errand.starts), rng)
        self.frame, self.estimands = frame, estimands
        self.misses, self.noise = np.zeros((2, self.units, len(errand.means)))

    @property
    def sweeps_per_unit(self) -> float:
        return self.schedule.work

    def arrays(self) -> dict[str, Array]:
        return {"misses": self.misses, "noise": self.noise}

    def work(self, target: Target, stop: int) -> int:
        errand, place = self.schedule, self.done
        [shares] = errand.resamples.take(slice(place, place + 1)).shares()
        target = target.reweighted(
            shares if errand.terms is None else np.bincount(errand.terms, shares)
        )
        starts = errand.starts[place].astype(float)
        walkers = Walkers(
            starts, random_headings(starts, self.rng), np.zeros(WALKERS, target.dtype)
        )
        draws = np.empty((WALKERS, BURN_IN + errand.draws, target.size))
        target.run(
            loops.wander, walkers, errand.beta / target.weight(),
            Proposals.straight(errand.steps[None]).at(0), errand.sweeps, self.rng,
            np.zeros(target.size, np.int64), draws, np.empty(draws.shape[:2]),
        )  # fmt: skip
        kept = draws[:, BURN_IN:].reshape(-1, target.size)
        offsets = self.estimands(self.frame.coefficients(kept, self.rng)) - errand.means
        self.misses[place] = misses.of_draws(offsets, errand.level)
        between = offsets.reshape(WALKERS, errand.draws, -1).mean(axis=1).var(axis=0, ddof=1)
        self.noise[place] = between / WALKERS / (offsets.var(axis=0) + 1e-300)
        return place + 1


class Mover:
    """Runs the sweep's own move on resamples, with as many sweeps as hotter β have needed."""

    def __init__(
        self, study: Study, scouted: Scouted, pooled: Pooled, resamples: Resamples,
        estimands: Estimands, level: float,
    ) -> None:  # fmt: skip
        self.study, self.scouted, self.pooled, self.resamples = study, scouted, pooled, resamples
        self.estimands, self.level, self._streams = estimands, level, count()
        self.sweeps = {0.0: 1}  # in a visit, as found at each β

    def misses(self, beta: float, chosen: Array, is_needed: bool) -> Array | None:
        """Return the misses of some resamples, or None if their chains will not mix.

        They get less work unless this β `is_needed` to find the calibrated one.
        """
        budget = self.study.effort * (MOST_WORK if is_needed else SPARE_WORK)
        # Far from the level one middling run will do, since the resamples' own error is larger.
        errand = self._errand(beta, chosen, FIRST_DRAWS if is_needed else MORE_DRAWS // 2)
        if not (is_needed or self._affords(errand, budget)):
            return None
        found, noise = self._run(errand)
        typical = noise.mean(axis=0)
        lack = TYPICAL * typical.max() * errand.draws / FIRST_DRAWS
        self.sweeps[beta] = max(1, math.ceil(errand.sweeps * min(lack, FASTER)))
        if not is_needed and lack <= 1:
            return found
        # Longer chains settle those whose interval may end on either side of a mean.
        errors = QUANTILE_ERROR * np.maximum(noise, typical) ** 0.5 / misses.half_width(self.level)
        left = np.flatnonzero((np.abs(found - 1) < 2 * errors).any(axis=1))
        errand = replace(errand, draws=MORE_DRAWS, sweeps=self.sweeps[beta])
        excused = misses.standard_error(self.level, len(self.resamples)) * len(self.resamples)
        is_owed = is_needed  # one long run, whatever it costs
        while len(left):
            if not (self._affords(errand.take(left), budget) or is_owed):
                return None
            found[left], noise = self._run(errand.take(left))
            if len(left := left[noise.max(axis=1) > 1 / STUCK]) <= excused:
                break
            errand, is_owed = replace(errand, sweeps=FASTER * errand.sweeps), False
        return found

    def sharper(self, beta: float, chosen: Array, known: Array) -> Array:
        """Return the `known` misses of a few resamples, from far longer chains if those will do."""
        errand = self._errand(beta, chosen, SHARPER_DRAWS)
        if not self._affords(errand, self.study.effort * SPARE_WORK):
            return known
        found, noise = self._run(errand)
        return np.where(noise.max(axis=1, keepdims=True) < 1 / TYPICAL, found, known)

    def _errand(self, beta: float, chosen: Array, draws: int) -> Errand:
        """Start half the walkers in the sample's posterior, and half where the weights point.

        If those are different modes, the walkers will disagree.
        """
        scouted, pooled, rng = self.scouted, self.pooled, self._stream()
        near, half = pooled.near(beta), WALKERS // 2
        own = rng.choice(near, (len(chosen), half), p=pooled.weights(beta, 0, near))
        pointed = [near[systematic(pooled.weights(beta, n, near), half, rng)] for n in chosen]
        sweeps = self.sweeps[max(hotter for hotter in self.sweeps if hotter < beta)]
        return Errand(
            beta, scouted.survey.steps_at(np.array([beta]))[0], sweeps, draws,
            pooled.positions[np.hstack([own, pointed])], self.resamples.take(chosen), scouted.terms,
            pooled.means(beta), self.level,
        )  # fmt: skip

    def _run(self, errand: Errand) -> tuple[Array, Array]:
        size, scouted = len(errand.starts), self.scouted
        parts = np.array_split(np.arange(size), min(JOBS, size))
        jobs = [
            Visits(errand.take(part), scouted.frame, self.estimands, self._stream())
            for part in parts
        ]
        self.study.runner.finish(jobs, scouted.target, f"resampling at beta = {errand.beta:.3g}")
        return np.vstack([job.misses for job in jobs]), np.vstack([job.noise for job in jobs])

    def _affords(self, errand: Errand, budget: float) -> bool:
        target = self.scouted.target
        work = len(errand.starts) * errand.work * target.cost() * max(1, target.fewest / WALKERS)
        return work <= budget and errand.sweeps <= self.study.effort * MOST_SWEEPS

    def _stream(self) -> np.random.Generator:
        return stream(self.study.problem.seed, Purpose.MOVED_DRAWS, next(self._streams))
