"""The frozen proposals of a plan or a ladder."""

from dataclasses import dataclass, replace

import numpy as np

from gibbsbound.arrays import Array, freeze
from gibbsbound.kernels.kernels import Proposals


@dataclass(frozen=True, eq=False)
class Tuning:
    """The fields of `kernels.Proposals` at each of some temperatures."""

    steps: Array  # (β, axis)
    centres: Array
    widths: Array
    near_rows: Array

    def __post_init__(self) -> None:
        freeze(self)

    @classmethod
    def plain(cls, steps: Array) -> "Tuning":
        """Return straight steps that read every row."""
        zeros = np.broadcast_to(0.0, steps.shape)
        return cls(steps, zeros, zeros, np.zeros(len(steps), np.int64))

    def __len__(self) -> int:
        return len(self.steps)

    def ending_straight(self, steps: Array) -> "Tuning":
        """Return a copy whose last temperature takes these straight steps."""
        widths = np.vstack([self.widths[:-1], np.zeros_like(steps)])
        return replace(self, steps=np.vstack([self.steps[:-1], steps]), widths=widths)

    def at(self, levels: int | slice) -> Proposals:
        """Return the proposals at one temperature, or at several, as the kernels take them."""
        return Proposals(*(values[levels].copy() for values in vars(self).values()))
