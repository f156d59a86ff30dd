"""Running jobs on threads or on an executor, with a progress bar and checkpoints.

Long work never runs on the calling thread, which therefore answers Ctrl-C at once.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

from gibbsbound.engine import remote
from gibbsbound.engine.checkpoint import Checkpoint
from gibbsbound.engine.jobs import Job
from gibbsbound.engine.progress import Gauge, Progress
from gibbsbound.engine.target import Target

Value = TypeVar("Value")

POLL_SECONDS = 0.1  # on some systems an untimed wait cannot be interrupted
INLINE_CELLS = 2e6  # less work than this is not worth handing to a thread


class Runner:
    """The threads, the executor, the bar and the checkpoint of one study."""

    def __init__(
        self,
        threads: int = 1,
        executor: Any = None,
        progress: bool | None = False,
        checkpoint: Checkpoint | None = None,
        gauge: Gauge | None = None,
    ) -> None:
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="gibbsbound")
        self._threads, self._executor, self.checkpoint = threads, executor, checkpoint
        self._progress = Progress(progress, gauge)
        self.report = self._progress.report

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._pool.shutdown(wait=kind is None, cancel_futures=True)
        self._progress.close()
        if kind is FloatingPointError:
            raise ValueError(
                "The loss returned NaN or infinity for a score that the sampler reached. It must "
                "be a finite number at every score; a narrower prior keeps the scores smaller."
            ) from None

    def each(self, function: Callable[[Any], Value], items: Iterable, cells: float) -> list[Value]:
        """Map a function over items, on the threads if it reads enough `cells`."""
        if cells < INLINE_CELLS:
            return [function(item) for item in items]
        futures = [self._pool.submit(function, item) for item in items]
        while wait(futures, POLL_SECONDS).not_done:
            self._progress.refresh()
        return [future.result() for future in futures]

    def call(self, function: Callable[[], Value], cells: float) -> Value:
        """Call a function that does dense linear algebra on a matrix of `cells` entries."""
        return self.each(lambda _: function(), [None], cells**1.5 / 10)[0]

    def remember(self, decide: Callable[[], Value], *check: Any) -> Value:
        """Make a slow decision, or read it from the checkpoint. See `Checkpoint.remember`."""
        return self.checkpoint.remember(decide, *check) if self.checkpoint else decide()

    def finish(self, jobs: Sequence[Job], target: Target, label: str) -> None:
        """Run the jobs to their end, starting from the checkpoint if it holds them."""
        checkpoint = self.checkpoint
        name = checkpoint.resume(jobs) if checkpoint else ""

        def report() -> None:
            self.report(label, sum(job.done for job in jobs), sum(job.units for job in jobs))

        def save() -> None:
            if checkpoint:
                checkpoint.save(name, jobs)

        if self._executor is not None:
            for arrived in remote.finish(jobs, target, self._executor):
                report()
                if arrived:
                    save()
        while not all(job.finished for job in jobs):
            self._advance(jobs, target, checkpoint.due() if checkpoint else math.inf, report)
            save()
        if target.tally:
            for job in jobs:
                target.tally.add(*job.tally.figures)

    def _advance(
        self, jobs: Sequence[Job], target: Target, deadline: float, report: Callable[[], None]
    ) -> None:
        """Advance the jobs in turn, a chunk at a time, and leave them all at rest."""
        unfinished = [job for job in jobs if not job.finished]
        waiting = deque(sorted(unfinished, key=lambda job: job.done / job.units))
        running: dict[Future, Job] = {}
        while running or waiting:
            # One chunk in the queue keeps the threads busy; more would delay a checkpoint.
            while waiting and len(running) <= self._threads:
                job = waiting.popleft()
                running[self._pool.submit(job.advance, target)] = job
            for future in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                future.result()
                if not (job := running.pop(future)).finished:
                    waiting.append(job)
            if time.monotonic() >= deadline:
                waiting.clear()
            report()
