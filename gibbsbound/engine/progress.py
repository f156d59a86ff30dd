"""A progress bar that appears only when a run turns out to be long."""

import sys
import time
from typing import Any

DELAY_SECONDS = 1.5


class Progress:
    """One bar for each phase. `wanted=None` shows them in terminals and notebooks only."""

    def __init__(self, wanted: bool | None) -> None:
        watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._shown = watched if wanted is None else wanted
        self._start = time.monotonic() + (0 if wanted else DELAY_SECONDS)
        self._bar: Any = None
        self._label = ""

    def report(self, label: str, done: int, total: int | None = None) -> None:
        """Show how far a phase has come. The pilot has no `total`, since it adapts."""
        if not self._shown or time.monotonic() < self._start:
            return
        if label != self._label or done < self._bar.n:
            from tqdm import tqdm

            self.close()
            layout = "{l_bar}{bar}| {elapsed}<{remaining}" if total else "{desc}: stage {n}"
            self._bar = tqdm(desc=label, total=total, initial=done, leave=False, bar_format=layout)
            self._label = label
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        """Clear the bar."""
        if self._bar is not None:
            self._bar.close()
        self._bar, self._label = None, ""
