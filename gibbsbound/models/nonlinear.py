"""Hypothesis classes that are not linear in their parameters."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from gibbsbound import arguments, limits
from gibbsbound.models.classes import HypothesisClass
from gibbsbound.models.network import ACTIVATIONS, NetworkMap
from gibbsbound.models.parametric import FormulaMap, Function
from gibbsbound.models.polynomial import Monomials
from gibbsbound.priors import base as priors
from gibbsbound.priors.layered import Layered
from gibbsbound.tables import labels
from gibbsbound.tables.rows import PriorRows
from gibbsbound.usercode import snapshots


@dataclass(frozen=True, repr=False)
class Network(HypothesisClass):
    """A neural network with one hidden layer: each score is b + Σ v·σ(w·x + c).

    Its coefficients are each unit's c and w in turn, and then each score's b and v. Units can
    change places, so judge its draws by their predictions, as its own diagnostics do.

    Parameters
    ----------
    hidden : int
        The number of units.
    activation : {"relu", "tanh"}
        The function σ.
    intercept : bool
        Whether there are the biases b and c.
    standardize : bool
        Whether to centre, scale, impute and encode the columns from the prior rows.
    prior : Gaussian, Sparse, Horseshoe, Independent, Learned or a Prior of your own
        The prior on the coefficients, which must be independent. The default is scaled to the
        layers, and expects each unit to matter less than the one before. It is Gaussian, but under
        the 0-1 loss, with 5 to 255 inputs, each unit after the first reads only some of them.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> ring = (X**2).sum(axis=1) > 1.4
    >>> gb.certify(X, ring, gb.Network(), effort=0.1, seed=0).bound < 0.25
    True
    """

    hidden: int = 16
    activation: str = "relu"
    prior: priors.Prior = field(default_factory=Layered, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.number("hidden", arguments.count("hidden", self.hidden), high=limits.UNITS)
        arguments.choice("activation", self.activation, ACTIVATIONS)

    def fit(self, rows: PriorRows) -> NetworkMap:
        """Return the encoded columns, with the shape of the network that reads them."""
        columns = Monomials(len(rows.encoding.centers), 1, bool(self.intercept), weighted=False)
        outputs = len(rows.classes) if len(rows.classes) > 2 else 1
        made = NetworkMap(columns, int(self.hidden), outputs, self.activation)
        if made.size > limits.WEIGHTS:
            raise ValueError(
                f"{self!r} has {made.size:,} weights on these columns, over the limit of "
                f"{limits.WEIGHTS:,}. Use fewer units or columns."
            )
        return made

    def _arguments(self) -> list[str]:
        units = [f"hidden={self.hidden}"] * (self.hidden != Network.hidden)
        return units + [f"activation={self.activation!r}"] * (self.activation != "relu")


@dataclass(frozen=True, repr=False)
class Parametric(HypothesisClass):
    """A score of your own, for two classes or for regression.

    A saved file keeps the function's name, and never its code: give it to `load` again. The
    function must have been written without looking at the rows. Each study takes it as it is when
    the study is called, with the globals and the functions that it reads.

    Parameters
    ----------
    function : callable
        ``function(w, x)`` of two arrays, which returns a float and which Numba can compile. x is
        a row's columns in their order. A score beyond ±10^15 counts as that.
    size : int
        The number of entries in w.
    standardize : bool
        By default x and a regression's score are in the table's own units. If true, the columns
        are first encoded and scaled, and the score is that of the scaled target.
    prior : Gaussian, Sparse, Horseshoe, Independent, Learned or a Prior of your own
        The prior on w, by default N(0, I).

    Examples
    --------
    >>> import numpy as np, gibbsbound as gb
    >>> curve = gb.Parametric(lambda w, x: w[0] * np.tanh(w[1] * x[0]), 2)
    >>> gb.certify(X, y, curve, effort=0.1, seed=0).bound < 0.25
    True
    """

    function: Callable[..., float]
    size: int
    standardize: bool = field(default=False, kw_only=True)
    intercept: bool = field(default=True, init=False)  # whatever the function adds itself

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.function):
            raise ValueError(f"Parametric needs a function(w, x), not {self.function!r}.")
        arguments.number("size", arguments.count("size", self.size), high=limits.FEATURES)

    def fit(self, rows: PriorRows) -> FormulaMap:
        """Return the encoded columns, with the compiled function."""
        if rows.classes:
            labels.require_two(rows.classes, "A Parametric model has one score, so it")
        columns = Monomials(len(rows.encoding.centers), 1, False, weighted=False)
        scorer = Function(self._name, int(self.size), snapshots.take(self.function))
        return FormulaMap(columns, scorer, scorer.signature(columns.size))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"function": snapshots.by_value(self.function)}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it is immutable

    @property
    def _name(self) -> str:
        return getattr(self.function, "__name__", "function")

    def _arguments(self) -> list[str]:
        return [self._name, str(self.size)]
