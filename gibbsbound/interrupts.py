"""Keeping Ctrl-C out of the one place that cannot bear it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def held() -> Iterator[None]:
    """Put off Ctrl-C until a block has ended.

    Numba calls Python to unpack a random generator, and crashes the process if that call raises.
    """
    is_main = threading.current_thread() is threading.main_thread()  # no other is interrupted
    if not (is_main and callable(usual := signal.getsignal(signal.SIGINT))):
        yield
        return
    pressed = []
    try:
        signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if pressed:
            signal.raise_signal(signal.SIGINT)
