"""A user's function of two numbers or arrays, compiled for the kernels and for Python."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.usercode.snapshots import Snapshot


@dataclass(frozen=True, eq=False)
class UserFunction(ABC):
    """The function as it was when a study took it. A file holds only its `name`."""

    name: str
    snapshot: Snapshot | None = field(default=None, kw_only=True)

    usage: ClassVar[str]  # how it must be written

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "compiled"}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it is immutable, and a copy would be compiled again

    @abstractmethod
    def build(self, snapshot: Snapshot) -> tuple[Any, Any]:
        """Return a C function for the kernels, and ``fill(first, second, out)`` for Python."""

    @cached_property
    def compiled(self) -> tuple[Any, Any]:
        """What `build` gave. The kernels hold only an address, so this keeps it alive."""
        if self.snapshot is None:
            raise notices.MissingCode(
                f"Files hold no code, so the function {self.name} is not at hand. Pass it in "
                f"Python, as in load(path, function={self.name})."
            )
        try:
            return self.build(self.snapshot)
        except Exception as error:  # Numba reports this through many types of exception
            reason = " ".join(str(error).split())[:300]
            raise ValueError(
                f"Numba could not compile the function {self.name}. Write it as {self.usage}. It "
                f"must return one float, and use only arithmetic, math and NumPy. ({reason})"
            ) from error

    def attempts(self, calls: Sequence[tuple[Array, Array]], width: int) -> Array:
        """Return `width` values from each call on a made-up row, with NaN where it fails."""
        fill, values = self.compiled[1], np.full((len(calls), 1, width), np.nan)
        for arguments, out in zip(calls, values, strict=True):
            with suppress(Exception):  # it is the user's code
                fill(*(np.array(array, float, order="C") for array in arguments), out)
        return values[:, 0]
