"""Holding NumPy's and SciPy's linear algebra to one thread while a study runs.

Its rounding depends on its number of threads, and a run magnifies any change in its axes. Idle
threads also spin, on the cores that the chains need.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

# The setting is the whole process's, so the last of any overlapping studies restores it.
_lock, _holders, _restoring = threading.Lock(), set[object](), ExitStack()


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold it so until a block has ended."""
    holder = object()
    try:
        with _lock:
            _holders.add(holder)
            _restoring.enter_context(_libraries().limit(limits=1))
        yield
    finally:
        with _lock:
            _holders.discard(holder)
            if not _holders:
                _restoring.close()
