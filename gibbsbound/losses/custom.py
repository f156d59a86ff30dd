"""A user's own loss."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array
from gibbsbound.losses import likelihoods
from gibbsbound.losses.base import Loss


@dataclass(frozen=True, repr=False)
class CustomLoss(Loss):
    """A loss of your own, for two classes or for regression.

    It shapes the posterior. What is certified is still the error rate or, for a regression, the
    clipped mean absolute error. `compare` takes it for minus a log likelihood. A saved file keeps
    its name, and never its code.

    Parameters
    ----------
    function : callable
        ``function(score, y)`` of two floats, which Numba must be able to compile. y is −1 or 1,
        or for a regression the target, in whose units the score then is. It must be finite.
    regression : bool
        Whether y is a number.
    range : (low, high), optional
        For a regression, what the certified error is clipped to. The default is the range of the
        prior rows.
    name : str, optional
        What to call it. The default is the function's name.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> hinge = gb.CustomLoss(lambda score, y: max(0.0, 1.0 - y * score))
    >>> gb.certify(X, y, loss=hinge, seed=0).bound < 0.3
    True
    """

    function: Callable[[float, float], float] | None = field(
        default=None, metadata={"saved": False}
    )
    regression: bool = False
    range: tuple[float, float] | None = field(default=None, kw_only=True)
    name: str = field(default="", kw_only=True)

    def __post_init__(self) -> None:
        if not callable(self.function) and (self.function is not None or not self.name):
            raise ValueError(f"CustomLoss needs a function(score, y), not {self.function!r}.")
        if self.range is not None and not self.regression:
            raise ValueError("Only a regression has a range: pass regression=True, or drop it.")
        object.__setattr__(self, "range", arguments.interval("range", self.range))
        object.__setattr__(self, "name", self.name or getattr(self.function, "__name__", "loss"))

    def __repr__(self) -> str:
        options = [", regression=True"] * self.regression + [f", range={self.range}"] * bool(
            self.range
        )
        return f"CustomLoss({self.name}{''.join(options)})"

    def __getstate__(self) -> dict[str, Any]:
        from numba import njit

        # Numba's wrapper can pickle a lambda, which another process must be sent.
        state = {key: value for key, value in vars(self).items() if key != "_compiled"}
        return state | {"function": self.function and njit(self._plain_function)}

    def __deepcopy__(self, memo: dict[int, Any]) -> "CustomLoss":
        return self  # it is immutable, and a copy would be compiled again

    def values(self, scores: Array, targets: Array) -> Array:
        losses = np.empty(scores.shape)
        self._compiled[1](np.array(scores, float, order="C"), targets.astype(float), losses)
        if not np.isfinite(losses).all():
            row, place = np.argwhere(~np.isfinite(losses))[0]
            raise ValueError(
                f"{self!r} returned {losses[row, place]} for the score {scores[row, place]:.4g} "
                f"and y = {targets[row]:g}. It must be a finite number, never NaN, at every score."
            )
        return losses

    def compiled(self, classes: int) -> Any:
        return self._compiled[0]

    def likelihood(self, classes: int) -> likelihoods.Likelihood:
        """Return the model whose log likelihood is minus this loss."""
        return likelihoods.Exact()

    @property
    def _plain_function(self) -> Any:
        return getattr(self.function, "py_func", self.function)

    @cached_property
    def _compiled(self) -> tuple[Any, Any]:
        from gibbsbound.losses import compiled

        if self.function is None:
            raise ValueError(f"Files hold no code, so the function of {self!r} is not at hand.")
        try:
            return compiled.custom(self._plain_function)
        except Exception as error:  # Numba reports this through many types of exception
            reason = " ".join(str(error).split())[:300]
            raise ValueError(
                f"Numba could not compile {self!r}. Write it as a function of two floats, (score, "
                f"y), that returns a float and uses only arithmetic, math and NumPy. ({reason})"
            ) from error
