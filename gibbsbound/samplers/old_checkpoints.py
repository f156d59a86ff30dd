"""Checkpoints of formats 1 and 2. This module is frozen, and no other knows about them.

They hold jobs but no plan. So their pilot is repeated under the constants that they were written
with, and their jobs are taken up if it leads to the very same plan.
"""

import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gibbsbound import notices
from gibbsbound.arrays import Array, digest
from gibbsbound.samplers import checkpoint, kernels
from gibbsbound.samplers.energy import Energy
from gibbsbound.samplers.jobs import Job
from gibbsbound.samplers.policy import Pace, Policy
from gibbsbound.samplers.tuning import Tuning

FORMAT_2 = dict(  # noqa: C408
    STEPS=Pace(10, 4, 4, 0.7, 8, 1, 500, 1.6), TRAJECTORIES=Pace(2, 2, 3, 0.0, 1, 4, 800, 0.0),
    PILOT_WORK=3e7, PILOT_WALKERS=(16, 64), PILOT_SWEEPS=4, ROTATION_GAP=3.0, OVERSHOOT=2.0,
    NOISE_UNDERSTATED=3, ACCEPTANCE=0.38, HAMILTONIAN_ACCEPTANCE=0.75, LONGEST_STEP=1.5,
    FEEDBACK=2.5, SKETCHES=True, REFERENCE_WIDTH=1.2, QUANTILE_STEP=0.7, STEP_IN_QUANTILES=0.6,
    REACH=(2.8, 3.4), MARGIN_MEMORY=0.6, FEWEST_NEAR_ROWS=512, NEAR_SHARE=0.5, CHECK_SHARE=0.1,
    QUICK_MIXING=0.4, SLOWEST_MIXING=16, MERGED_ROWS=1000.0, DISTINCT_SHARE=0.7, RUNS=4,
    MOST_RUNS=64, EFFORT_PER_RUNS=8, PARTICLES=256, FEWEST_PARTICLES=16, CHEAP_SWEEP=100000.0,
    CHEAP_RUN=1.8e10, AMPLE_SWEEPS=1200.0, UNSKETCHED_RUN=4e10, UNSKETCHED_SWEEPS=2000,
    SHORTFALL_SHARE=0.0015, LEAST_SHORTFALL=0.15, STAGE_SWEEPS=(1, 16), LIFETIME=30,
    COLD_CROWDING=0.8, LARGE_CELLS=1e6, ROWS_PER_BETA=8, FEWEST_ROWS=2048, COARSE_WORK=1e8,
    ROWS_PER_PAIR=100000, COARSE_SWEEPS=2, COARSE_ROTATION_GAP=10.0, GROWTH=1.35, LARGE_MEMORY=10,
    LARGE_STAGE_SWEEPS=(2, 4), LONGEST_RUN=4e11, LONGEST_LIFE=4000, RUNG_SPACING=1.0,
    ROUNDS_PER_RUNG=100, FEWEST_ROUNDS=400, USUAL_ROUNDS=1000, MOST_ROUNDS=5000, CHEAP_CHAINS=2e9,
    HEAVY_CHAINS=2.5e11, EVIDENCE_CHAINS=2e10, VISIT_SHARES=(0.6, 1.5), HOT_SHARE=0.65,
    DESCENT_SHARE=0.05, BURN_IN_SHARE=0.0625, KEPT_NUMBERS=1.2e7, KEPT_TOTALS=1000000,
    THINNED_WORK=1e9, EXTENSION=3, LONGEST_EXTENSION=27, EXTENSION_WORK=2e12, CROSSING_RUNGS=2,
    MIXED_SWEEPS=2,
    TRUSTED=math.inf, FOCUSED_CHAINS=math.inf,
)  # fmt: skip
POLICIES = {
    1: FORMAT_2 | {"SKETCHES": False, "LARGE_CELLS": math.inf, "MERGED_ROWS": math.inf},
    2: FORMAT_2,
}
SCHEDULE_FIELDS = {
    "Plan": "row_betas tuning sweeps particles rows",
    "Ladder": "total betas tuning sweeps descent burn_in draws thinning batches recorded history",
}


def open_any(path: str | os.PathLike[str]) -> checkpoint.Checkpoint:
    """Return a checkpoint of any format, or a new one. A file keeps its format."""
    header, arrays = checkpoint.read(Path(path))
    kind = Replayed if header.get("format") in POLICIES else checkpoint.Checkpoint
    return kind(Path(path), header, arrays)


class Replayed(checkpoint.Checkpoint):
    """A checkpoint that stores no decisions."""

    def __init__(self, path: Path, header: dict[str, Any], arrays: dict[str, Array]) -> None:
        super().__init__(path, header, arrays)
        self.policy, self._unread = Policy(), bool(arrays)
        vars(self.policy).update(POLICIES[header["format"]])

    def remember(self, kind: str, decide: Callable[[], Any]) -> Any:
        """Decide afresh."""
        return decide()

    def resume(self, jobs: Sequence[Job], energy: Energy) -> str:
        """Restore new jobs if the file holds them, and warn if it holds only others."""
        name = super().resume(jobs, energy)
        if self._unread and f"{name}.0.words" not in self._arrays:
            edited = f", or from before an edit to {energy.loss!r}" * hasattr(energy.loss, "name")
            notices.warn(
                f"The checkpoint {self.path} is of a run that another machine planned differently"
                f"{edited}. Runs are never mixed, so this one starts from its beginning.",
                UserWarning,
            )
        self._unread = False
        return name

    def _name(self, jobs: Sequence[Job], energy: Energy) -> str:
        starts = [job.state()["words"] for job in jobs]
        return digest(*_of_energy(energy), *starts, *map(_of_job, jobs))


def _of_energy(energy: Energy) -> tuple[Any, ...]:
    target = energy.target
    thresholds = target.transport[: len(target.columns)]
    if isinstance(target, kernels.TwoClasses) and energy.weights is None:
        return target.columns, target.offsets[0], thresholds, target.conic
    labels = target.loss.targets if hasattr(target, "loss") else getattr(target, "labels", 0)
    return (digest(*target[:2], thresholds, labels, energy.weights, energy.loss),)


def _of_job(job: Job) -> str:
    names = SCHEDULE_FIELDS[type(job.schedule).__name__].split()
    given = [value for name in names if (value := getattr(job.schedule, name)) is not None]
    return digest(*(_of_tuning(v) if isinstance(v, Tuning) else v for v in given), job.units)


def _of_tuning(tuning: Tuning) -> Array | str:
    if not (tuning.widths.any() or tuning.near_rows.any()):
        return tuning.steps
    return digest(tuning.steps, tuning.centres, tuning.widths, tuning.near_rows)
