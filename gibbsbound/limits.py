"""Limits on the size of a problem, checked before anything large is allocated."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

ROWS = 50_000_000
FEATURES = 20_000
CATEGORIES = 10_000
UNITS, WEIGHTS = 1000, 200_000  # of a network
PARAMETERS = 2000  # of a problem
CLASSES = 100
DEGREE = 30
BETAS, SCORED_BETAS = 10_000, 1000  # in one table, and in one of predictive scores
CHAINS = STARTS = 1000
RESAMPLES, CALIBRATED = 5000, 2000  # the second counts coefficients
MEMORY_SHARE = 0.8
GROUPS, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def check_shape(rows: int, columns: int) -> None:
    """Refuse a table that is too large."""
    if rows > ROWS:
        raise ValueError(f"{rows:,} rows are over the limit of {ROWS:,}. Use a random subset.")
    if columns > FEATURES:
        raise ValueError(
            f"{columns:,} columns are over the limit of {FEATURES:,} features. Drop columns, "
            "or project them at random to fewer."
        )


def check_memory(needed: float, what: str, cure: str) -> None:
    """Refuse work that would need more bytes than this process is likely to get."""
    allowed = MEMORY_SHARE * memory()
    if needed > allowed:
        raise ValueError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, over the limit of "
            f"{allowed / 1e9:,.1f} GB here. {cure}"
        )


def memory() -> float:
    """Return the least of the machine's memory, the control group's and the address space left."""
    import psutil

    sizes = [psutil.virtual_memory().total]
    sizes += [words[0] for words in _control_files("memory.max", "memory.limit_in_bytes")]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            sizes.append(max(0, cap - process.memory_info().vms))
    return min(sizes)


def cores() -> int:
    """Return the number of cores that this process may use."""
    import joblib

    quotas = [words[0] / words[1] for words in _control_files("cpu.max")]
    old = zip(_control_files("cpu.cfs_quota_us"), _control_files("cpu.cfs_period_us"), strict=False)
    quotas += [quota[0] / period[0] for quota, period in old]
    return min([joblib.cpu_count(), *(math.ceil(quota) for quota in quotas if quota > 0)])


def _control_files(*names: str) -> Iterator[list[int]]:
    """Yield the numbers in these files of this process's control groups."""
    for file in _existing(GROUPS, OWN_GROUPS, names):
        with suppress(OSError, ValueError):  # a limit of "max" is none
            yield list(map(int, file.read_text().split()))


@cache
def _existing(root: Path, memberships: Path, names: tuple[str, ...]) -> list[Path]:
    """Find files in a process's control groups and in their ancestors.

    joblib and psutil see only the root group, which is not a job's own under Slurm or systemd.
    """
    files = []
    with suppress(OSError):
        for line in memberships.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            nested = Path(group.lstrip("/"))
            places = product((nested, *nested.parents), names)
            files += [root / controllers / folder / name for folder, name in places]
    return list(filter(os.path.exists, files))
