"""A job is one independent chain or run, which can stop, be copied and go on anywhere."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.engine.target import Tally, Target

CHUNK_CELLS = 6e8  # about 0.05 s of work, so that an interrupt is answered soon


class Job(ABC):
    """Work in `units` pieces. The result depends on the stream alone, not on the stops."""

    def __init__(self, schedule: object, units: int, rng: np.random.Generator) -> None:
        self.schedule, self.units, self.rng, self.done = schedule, units, rng, 0
        self.tally = Tally()

    @property
    def finished(self) -> bool:
        """Whether all the work is done."""
        return self.done == self.units

    def advance(self, target: Target) -> None:
        """Do the next short chunk."""
        sweeps, target = CHUNK_CELLS / target.cost(), target.counting(self.tally)
        while sweeps > 0 and not self.finished:
            start, each = self.done, self.sweeps_per_unit
            self.done = self.work(
                target, min(self.units, start + max(target.fewest, math.ceil(sweeps / each)))
            )
            sweeps -= (self.done - start) * each

    @property
    @abstractmethod
    def sweeps_per_unit(self) -> float:
        """The work of the next unit."""

    @abstractmethod
    def work(self, target: Target, stop: int) -> int:
        """Do one or more units, not beyond `stop`, and return how many are now done."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """Return every array that the work changes."""

    def state(self) -> dict[str, Array]:
        """Return all that has changed since the job was made."""
        generator = self.rng.bit_generator.state
        counters = [self.done, generator["has_uint32"], generator["uinteger"]]
        words = np.concatenate([np.array(counters, np.uint64), generator["state"]["state"]])
        return {"words": words, "tally": self.tally.figures, **self.arrays()}

    def restore(self, state: dict[str, Array]) -> None:
        """Go on from the `state` of a job that was made in the same way."""
        for name, array in self.arrays().items():
            array[...] = state[name]
        self.tally.figures[:] = state["tally"]
        generator = dict(self.rng.bit_generator.state)
        self.done, generator["has_uint32"], generator["uinteger"] = state["words"][:3].tolist()
        self.rng.bit_generator.state = generator | {"state": {"state": state["words"][3:]}}


def finish(jobs: Sequence[Job], target: Target) -> list[dict[str, Array]]:
    """Run copies of the jobs to their end, on a worker, and return their states."""
    copies = deepcopy(jobs)
    for job in copies:
        while not job.finished:
            job.advance(target)
    return [job.state() for job in copies]
