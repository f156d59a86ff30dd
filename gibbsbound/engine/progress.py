"""A progress bar that appears only when a run turns out to be long."""

import sys
import time
from collections.abc import Callable
from typing import Any

DELAY_SECONDS = 1.5

Gauge = Callable[[], tuple[int, int]]  # the calls made, and about how many a study will make


class Progress:
    """One bar for each phase. `wanted=None` shows them in terminals and notebooks only."""

    def __init__(self, wanted: bool | None, gauge: Gauge | None = None) -> None:
        watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._shown = watched if wanted is None else wanted
        self._start = time.monotonic() + (0 if wanted else DELAY_SECONDS)
        self._bar: Any = None
        self._label, self._gauge = "", gauge

    def report(self, label: str, done: int, total: int | None = None) -> None:
        """Show how far a phase has come. The pilot has no `total`, since it adapts."""
        if not self._shown or time.monotonic() < self._start:
            return
        if total is None and self._gauge:
            label, (done, total) = f"{label}, of the whole study", self._gauge()
            total = max(total, done + 1)
        if label != self._label or done < self._bar.n:
            from tqdm import tqdm

            self.close()
            layout = "{l_bar}{bar}| {elapsed}<{remaining}" if total else "{desc}: stage {n}"
            self._bar = tqdm(desc=label, total=total, initial=done, leave=False, bar_format=layout)
            self._label = label
        self._bar.total = total
        self._bar.update(done - self._bar.n)

    def refresh(self) -> None:
        """Show how the tuning goes, if there is a gauge. One stage of it may take long."""
        if self._gauge:
            self.report("tuning", 0)

    def close(self) -> None:
        """Clear the bar."""
        if self._bar is not None:
            self._bar.close()
        self._bar, self._label = None, ""
