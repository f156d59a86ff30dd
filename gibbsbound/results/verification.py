"""The report of `Certificate.verify`."""

from collections.abc import Mapping
from dataclasses import dataclass

from gibbsbound.results.display import Summarised, Summary, upward

UNCHECKED = (
    "that log Z and the weights came from a faithful run (repeat certify "
    "with the same seed and settings for that)",
    "that the rows are independent draws from the source of the new rows",
    "that the columns, the class and the prior were chosen without seeing the bound's rows",
    "that this is not the best of several seeds or settings",
)


@dataclass(frozen=True, repr=False)
class Verification(Summarised):
    """Which of a certificate's claims could be recomputed. It is true if all of them could.

    Attributes
    ----------
    checks : mapping
        Whether each check passed.
    bound : float
        The recomputed bound on the error of `gibbs`.
    unchecked : tuple of str
        The assumptions that the data cannot confirm.
    """

    checks: Mapping[str, bool]
    bound: float
    unchecked: tuple[str, ...] = UNCHECKED

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return all(self.checks.values())

    def __bool__(self) -> bool:
        return self.ok

    def _summary(self) -> Summary:
        rows = [(name, "yes" if passed else "NO") for name, passed in self.checks.items()]
        return Summary(
            "Verified" if self.ok else "Verification FAILED",
            f"The recomputed bound is {upward(self.bound)}."
            if self.ok
            else "Either these are not the training rows, or the certificate was altered.",
            [("check", "passed"), *rows],
            [f"This cannot check {assumption}." for assumption in self.unchecked],
        )
