"""A user's own loss."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array
from gibbsbound.losses import likelihoods
from gibbsbound.losses.base import Loss
from gibbsbound.tables import made_up
from gibbsbound.usercode import snapshots
from gibbsbound.usercode.compiled import UserFunction
from gibbsbound.usercode.recognising import Supplied, recognised
from gibbsbound.usercode.snapshots import Snapshot

PROBES = 256


class LossFunction(UserFunction):
    """A user's ``function(score, y)``."""

    usage = "a function of two floats, (score, y)"

    def build(self, snapshot: Snapshot) -> tuple[Any, Any]:
        from gibbsbound.losses import compiled

        return compiled.custom(snapshot)

    def losses(self, scores: Array, targets: Array) -> Array:
        """Return the loss of each pair, with NaN wherever it is not defined."""
        calls = list(zip(scores[:, None, None], targets[:, None], strict=True))
        return self.attempts(calls, 1)[:, 0]


@dataclass(frozen=True, repr=False)
class CustomLoss(Loss):
    """A loss of your own, for two classes or for regression.

    It shapes the posterior. With `within` it is also what is certified, and otherwise that is the
    error rate or a regression's clipped mean absolute error. `compare` takes it for minus a log
    likelihood. A saved file keeps its name, and never its code: give it to `load` again. Each study
    takes the function as it is when it is called, with the globals and the functions that it reads.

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
    within : (low, high), optional
        Bound the mean of this loss itself, clipped to a range that was chosen without seeing the
        rows. The bound is that of one draw, so there is no vote or mean.
    name : str, optional
        What to call it. The default is the function's name.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> hinge = gb.CustomLoss(lambda score, y: max(0.0, 1.0 - y * score))
    >>> gb.certify(X, y, loss=hinge, seed=0).bound < 0.3
    True
    """

    function: Callable[[float, float], float] | None = None
    regression: bool = False
    range: tuple[float, float] | None = field(default=None, kw_only=True)
    within: tuple[float, float] | None = field(default=None, kw_only=True)
    name: str = field(default="", kw_only=True)
    # Some scores, targets and their losses, by which a file knows the function again.
    _probe: Array | None = field(default=None, kw_only=True, compare=False)

    def __post_init__(self) -> None:
        if not callable(self.function) and (self.function is not None or not self.name):
            raise ValueError(f"CustomLoss needs a function(score, y), not {self.function!r}.")
        if self.range is not None and not self.regression:
            raise ValueError("Only a regression has a range: pass regression=True, or drop it.")
        if self.range is not None and self.within is not None:
            raise ValueError("within= clips the loss, and range= the target. Give only one.")
        for name in ("range", "within"):
            object.__setattr__(self, name, arguments.interval(name, getattr(self, name)))
        object.__setattr__(self, "name", self.name or getattr(self.function, "__name__", "loss"))

    def __repr__(self) -> str:
        given = {"regression": self.regression, "range": self.range, "within": self.within}
        options = [f", {name}={value}" for name, value in given.items() if value]
        return f"CustomLoss({self.name}{''.join(options)})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"function": snapshots.by_value(self.function)}

    def __deepcopy__(self, memo: dict[int, Any]) -> "CustomLoss":
        return self  # it is immutable, and a copy would be compiled again

    @property
    def has_code(self) -> bool:  # type: ignore[override]
        """Whether the function is at hand, which after loading it may not be."""
        return self.function is not None

    def values(self, scores: Array, targets: Array) -> Array:
        losses = np.empty(scores.shape)
        fill = self._code.compiled[1]
        try:
            fill(np.array(scores, float, order="C"), targets.astype(float), losses)
        except IndexError as error:  # Numba's own, which says nothing of where
            raise ValueError(
                f"{self!r} raised {error!r}, for a y from {targets.min():g} to {targets.max():g}. "
                "Its arrays must have an entry for every index that it takes."
            ) from error
        if not np.isfinite(losses).all():
            row, place = np.argwhere(~np.isfinite(losses))[0]
            raise ValueError(
                f"{self!r} returned {losses[row, place]} for the score {scores[row, place]:.4g} "
                f"and y = {targets[row]:g}. It must be a finite number, never NaN, at every score."
            )
        return losses

    def compiled(self, classes: int) -> Any:
        return self._code.compiled[0]

    def likelihood(self, classes: int) -> likelihoods.Likelihood:
        """Return the model whose log likelihood is minus this loss."""
        return likelihoods.Exact()

    def fixed(self, targets: Array) -> Self:
        rng = np.random.default_rng(0)
        ys = made_up.values(targets[:: -(-len(targets) // made_up.SOURCE_ROWS)], PROBES, rng)
        steps = rng.normal(size=PROBES) * np.geomspace(0.01, 30, PROBES)
        scores = ys + steps * (targets.std() or 1.0) if self.regression else steps
        # A link may stand between the score and the target, so half of the scores are near 0.
        scores[::2] = steps[::2]
        loss = self._with(self.function)
        vars(loss)["_probe"] = np.array([scores, ys, loss._code.losses(scores, ys)])
        return loss

    def restored(self, supplied: Supplied) -> Self:
        """Return this loss from a file, with whichever supplied function is its own."""

        def rebuild(function: Any) -> Any:
            loss = self._with(function)
            probe = np.zeros((3, 0)) if self._probe is None else self._probe
            return (
                loss
                if np.allclose(loss._code.losses(*probe[:2]), probe[2], 1e-9, 1e-12, True)
                else None
            )

        fault = (
            f"The file was saved with another loss, {self.name}, whose values differ. Pass that "
            "one, unedited, with any globals as they were."
        )
        return recognised(supplied.functions, rebuild, fault) or self

    def _with(self, function: Any) -> Self:
        """Return a copy that has a function as it is now."""
        copy, taken = object.__new__(type(self)), function and snapshots.take(function)
        vars(copy).update(
            vars(self), function=function, _taken=LossFunction(self.name, snapshot=taken)
        )
        return copy

    @property
    def _code(self) -> LossFunction:
        """The function as a study took it or, outside one, as it is now."""
        return vars(self).get("_taken") or self._with(self.function)._code
