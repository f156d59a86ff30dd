"""A user's own loss."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gibbsbound import arguments, notices
from gibbsbound.arrays import Array
from gibbsbound.losses import likelihoods
from gibbsbound.losses.base import Loss
from gibbsbound.storage.trees import Supplied
from gibbsbound.tables import made_up
from gibbsbound.usercode import snapshots

PROBES = 256


@dataclass(frozen=True, repr=False)
class CustomLoss(Loss):
    """A loss of your own, for two classes or for regression.

    It shapes the posterior. What is certified is still the error rate or, for a regression, the
    clipped mean absolute error. `compare` takes it for minus a log likelihood. A saved file keeps
    its name, and never its code: give it to `load` again. Each study takes the function as it is
    when the study is called, with the globals and the functions that it reads.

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
    # Some scores, targets and their losses, by which a file knows the function again.
    _probe: Array | None = field(default=None, kw_only=True, compare=False)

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
        state = {key: value for key, value in vars(self).items() if key != "_kept"}
        return state | {"function": snapshots.by_value(self.function)}

    def __deepcopy__(self, memo: dict[int, Any]) -> "CustomLoss":
        return self  # it is immutable, and a copy would be compiled again

    def values(self, scores: Array, targets: Array) -> Array:
        losses = np.empty(scores.shape)
        fill = self._compiled[1]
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
        return self._compiled[0]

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
        own = self._with(self.function)
        vars(own)["_probe"] = np.array([scores, ys, own._attempts(scores, ys)])
        return own

    def restored(self, supplied: Sequence[Any]) -> Self:
        """Return this loss from a file, with whichever supplied function is its own."""
        tried = False
        for given in (each.function for each in supplied if isinstance(each, Supplied)):
            with suppress(ValueError):  # one that does not compile may be meant for a model
                own, tried = self._with(given), True
                if (probe := self._probe) is None or np.allclose(
                    own._attempts(*probe[:2]), probe[2], 1e-9, 1e-12, True
                ):
                    return own
        if tried:
            raise ValueError(
                f"The file was saved with another loss, {self.name}, whose values differ. Pass "
                "that one, unedited, with any globals as they were."
            )
        return self

    def _with(self, function: Any) -> Self:
        """Return a copy that has compiled a function as it is now."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), function=function, _kept=None)
        vars(copy)["_snapshot"] = function and snapshots.take(function)
        vars(copy)["_kept"] = copy._compile()
        return copy

    def _attempts(self, scores: Array, targets: Array) -> Array:
        """Return the loss of each pair, with NaN wherever it is not defined."""
        fill, losses = self._compiled[1], np.full((len(scores), 1), np.nan)
        for row, (score, target) in enumerate(zip(scores, targets, strict=True)):
            with suppress(Exception):  # it is the user's code
                fill(np.array([[score]], float), np.array([target], float), losses[row : row + 1])
        return losses[:, 0]

    @property
    def _compiled(self) -> tuple[Any, Any]:
        if "_snapshot" not in vars(self):  # outside a study
            return self._with(self.function)._compiled
        # The kernels hold only its address, so it must be kept alive.
        return vars(self).get("_kept") or vars(self).setdefault("_kept", self._compile())

    def _compile(self) -> tuple[Any, Any]:
        from gibbsbound.losses import compiled

        if self.function is None:
            raise notices.MissingCode(
                f"Files hold no code, so the function of {self!r} is not at hand. Pass it in "
                f"Python, as in load(path, function={self.name})."
            )
        try:
            return compiled.custom(vars(self)["_snapshot"])
        except Exception as error:  # Numba reports this through many types of exception
            reason = " ".join(str(error).split())[:300]
            raise ValueError(
                f"Numba could not compile {self!r}. Write it as a function of two floats, (score, "
                f"y), that returns a float and uses only arithmetic, math and NumPy. ({reason})"
            ) from error
