"""Limits on the size of a problem, checked before anything large is allocated."""

import os
from contextlib import suppress
from pathlib import Path

ROWS = 50_000_000
FEATURES = 20_000
CATEGORIES = 10_000
DEGREE = 30
MEMORY_SHARE = 0.8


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
    """Return the least of the machine's memory, the container's and the address space left."""
    sizes = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", name).read_text()))
    with suppress(ImportError, OSError):
        import resource

        cap = resource.getrlimit(resource.RLIMIT_AS)[0]
        if cap != resource.RLIM_INFINITY:
            used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            sizes.append(max(0, cap - used))
    return min(sizes, default=16e9)
