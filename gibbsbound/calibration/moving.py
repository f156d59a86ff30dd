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
FEWEST_EFFECTIVE = 40  # draws of a first run, over all the resamples. A second has five times that
STUCK = 25  # effective draws in a second run, with fewer of which its walkers are apart
QUANTILE_ERROR = 2.7  # of an interval's end, in standard deviations of one draw
MOST_SWEEPS, MOST_WORK = 64, 5e11  # in a visit, and in a first run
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
        return WALKERS * (BURN_IN + self.schedule.draws) * self.schedule.sweeps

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
        self.estimands, self.level, self.sweeps, self._runs = estimands, level, 1, count()

    def misses(self, beta: float, chosen: Array) -> Array | None:
        """Return the misses of some resamples, or None if their chains will not mix."""
        found, noise = self._run(beta, chosen, FIRST_DRAWS)
        while (error := noise.mean(axis=0).max()) > 1 / FEWEST_EFFECTIVE:
            self.sweeps *= 2
            work = len(chosen) * WALKERS * (BURN_IN + FIRST_DRAWS) * self.scouted.target.cost()
            if self.sweeps > self.study.effort * min(MOST_SWEEPS, MOST_WORK / work):
                return None
            found, noise = self._run(beta, chosen, FIRST_DRAWS)
        # Longer chains settle those whose interval ends near a mean, or whose walkers disagree.
        margin = 2 * QUANTILE_ERROR * error**0.5 / misses.half_width(self.level)
        doubtful = ((np.abs(found - 1) < margin) | (noise > 0.6 / WALKERS)).any(axis=1)
        if doubtful.any():
            found[doubtful], noise = self._run(beta, chosen[doubtful], MORE_DRAWS)
            if np.sum(noise.max(axis=1) > 1 / STUCK) > (1 - self.level) / 2 * len(self.resamples):
                return None
        return found

    def _run(self, beta: float, chosen: Array, draws: int) -> tuple[Array, Array]:
        study, scouted, pooled, run = self.study, self.scouted, self.pooled, next(self._runs)
        rng, *streams = stream(study.problem.seed, Purpose.MOVED_DRAWS, run).spawn(1 + JOBS)
        # Half start where the sample's posterior is, and half where the weights point. If those
        # are different modes, the walkers will disagree.
        picks = [
            [systematic(pooled.weights(beta, own), WALKERS // 2, rng) for own in (0, place)]
            for place in chosen
        ]
        errand = Errand(
            beta, scouted.survey.steps_at(np.array([beta]))[0], self.sweeps, draws,
            pooled.positions[np.reshape(picks, (-1, WALKERS))], self.resamples.take(chosen),
            scouted.terms, pooled.means(beta), self.level,
        )  # fmt: skip
        jobs = [
            Visits(
                replace(errand, starts=errand.starts[part], resamples=errand.resamples.take(part)),
                scouted.frame, self.estimands, own,
            )
            for part, own in zip(np.array_split(np.arange(len(chosen)), JOBS), streams, strict=True)
            if len(part)
        ]  # fmt: skip
        study.runner.finish(jobs, scouted.target, f"resampling at beta = {beta:.3g}")
        return np.vstack([job.misses for job in jobs]), np.vstack([job.noise for job in jobs])
