"""Sending whole jobs to a `concurrent.futures` executor or a Dask client.

A job's result depends on its stream alone, so doing a lost one again selects nothing.
"""

import copy
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import Any

from gibbsbound import notices
from gibbsbound.engine import jobs as work
from gibbsbound.engine.jobs import Job
from gibbsbound.engine.target import Target

POLL_SECONDS = 0.01


def finish(jobs: Sequence[Job], target: Target, executor: Any) -> Iterator[bool]:
    """Finish the jobs on the executor, yielding now and then whether results have arrived.

    Jobs that it loses are left unfinished, for the caller's own threads.
    """
    waiting = [job for job in jobs if not job.finished]
    if not waiting:
        return
    running: dict[Any, Sequence[Job]] = {}
    try:
        if hasattr(executor, "scatter"):
            # Dask keeps one copy of the data on each worker, for all of its jobs.
            shared = _share(_Parcel(target), executor)
            for job in waiting:
                running[executor.submit(_finish_parcel, [job], shared, pure=False)] = [job]
        else:
            # Other executors cannot keep data, so each worker gets it once with all of its jobs.
            workers = min(len(waiting), getattr(executor, "_max_workers", len(waiting)))
            for bundle in (waiting[first::workers] for first in range(workers)):
                running[executor.submit(work.finish, bundle, target)] = bundle
        yield from _collect(running)
    except futures.BrokenExecutor:
        pass
    finally:
        for future in running:
            future.cancel()
    if lost := sum(not job.finished for job in jobs):
        notices.warn(
            f"The executor lost {lost} of {len(jobs)} jobs, probably because a worker died. "
            "They will run in this process instead, with the same result.",
            RuntimeWarning,
        )


def _collect(running: dict[Any, Sequence[Job]]) -> Iterator[bool]:
    while running:
        if not (done := [future for future in running if future.done()]):
            time.sleep(POLL_SECONDS)
        for future in done:
            bundle = running.pop(future)
            try:
                states = future.result()
            except Exception:
                continue  # a fault in the job, unlike a death, is raised again by the local run
            for job, state in zip(bundle, states, strict=True):
                job.restore(state)
        yield bool(done)


class _Parcel:
    """Hides the target from Dask, which would take a tuple apart."""

    def __init__(self, target: Target) -> None:
        self.target = target


def _share(parcel: _Parcel, client: Any) -> Any:
    """Put the data on a Dask cluster."""
    if client.nthreads():
        return client.scatter([parcel], broadcast=True, hash=False)[0]
    # Scattering needs a worker, and an adaptive cluster starts none until it has a task.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(copy.copy, parcel, pure=False)


def _finish_parcel(jobs: Sequence[Job], parcel: _Parcel) -> list[dict[str, Any]]:
    return work.finish(jobs, parcel.target)
