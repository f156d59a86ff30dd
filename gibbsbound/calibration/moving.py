"""Moving draws to each resample's own posterior, where weights cannot stand for it."""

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
BURN_IN, FIRST_DRAWS, MORE_DRAWS = 6, 16, 80  # visits of each
FEWEST_EFFECTIVE = 40  # draws: of the typical resample in a short run, and of any in a long one
QUANTILE_ERROR = 2.7  # of an interval's end, in standard deviations of one draw
MOST_SWEEPS, MOST_WORK = 256, 2e11  # in a visit, and in a run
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
        self.estimands, self.level, self.sweeps, self._streams = estimands, level, 1, count()

    def misses(self, beta: float, chosen: Array) -> Array | None:
        """Return the misses of some resamples, or None if their chains will not mix."""
        errand = self._errand(beta, chosen)
        found, noise = self._run(errand)
        while (error := noise.mean(axis=0).max()) > 1 / FEWEST_EFFECTIVE:
            self.sweeps *= 2
            if not self._affords(errand := replace(errand, sweeps=self.sweeps)):
                return None
            found, noise = self._run(errand)
        # Longer chains settle those whose interval ends near a mean, or whose walkers disagree.
        margin = 2 * QUANTILE_ERROR * error**0.5 / misses.half_width(self.level)
        doubts = (np.abs(found - 1) < margin) | (noise > 0.6 / WALKERS)
        left, errand = np.flatnonzero(doubts.any(axis=1)), replace(errand, draws=MORE_DRAWS)
        while len(left):
            found[left], noise = self._run(errand.take(left))
            left = left[noise.max(axis=1) > 1 / FEWEST_EFFECTIVE]
            errand = replace(errand, sweeps=4 * errand.sweeps)
            if not self._affords(errand.take(left)):
                break
        error = misses.standard_error(self.level, len(self.resamples))
        return found if len(left) <= error * len(self.resamples) / 2 else None

    def _errand(self, beta: float, chosen: Array) -> Errand:
        """Start half the walkers in the sample's posterior, and half where the weights point.

        If those are different modes, the walkers will disagree.
        """
        scouted, pooled, rng = self.scouted, self.pooled, self._stream()
        own = rng.choice(len(pooled.values), (len(chosen), WALKERS // 2), p=pooled.weights(beta, 0))
        pointed = [systematic(pooled.weights(beta, place), WALKERS // 2, rng) for place in chosen]
        return Errand(
            beta, scouted.survey.steps_at(np.array([beta]))[0], self.sweeps, FIRST_DRAWS,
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

    def _affords(self, errand: Errand) -> bool:
        work, effort = (
            len(errand.starts) * errand.work * self.scouted.target.cost(),
            self.study.effort,
        )
        return errand.sweeps <= effort * MOST_SWEEPS and work <= effort * MOST_WORK

    def _stream(self) -> np.random.Generator:
        return stream(self.study.problem.seed, Purpose.MOVED_DRAWS, next(self._streams))
