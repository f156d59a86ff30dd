"""`Problem`: what a user writes."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from gibbsbound import arguments
from gibbsbound.problems import priors
from gibbsbound.problems.calls import name_of
from gibbsbound.problems.priors import UnitCube
from gibbsbound.problems.records import Records
from gibbsbound.usercode import snapshots


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """A loss of the parameters and a prior, in the place of X, y and the model of any study.

    Parameters
    ----------
    loss : callable
        ``loss(w, data)``, or ``loss(w)`` without `data`. w is one flat float64 vector, in the
        prior's order. It returns a loss for each row, or one number if the rows are coupled, which
        counts as m = 1. `compare` reads it as minus a log likelihood. Infinity is a constraint,
        and NaN an error. If Numba has compiled it, no call goes through Python.
    prior : dict or UnitCube
        A continuous SciPy distribution for each name. One with arrays for its parameters gives an
        array, as ``norm(np.zeros(8), 1)`` does. It must be chosen without seeing the data.
    data : array or tuple of arrays, optional
        With the rows on the first axis.
    gradient : callable, optional
        That of the *mean* loss in w, with the same arguments. Moves are then Hamiltonian.
    vectorized : bool
        Whether w has a first axis of particles, and so have the results of both functions. Use
        this for JAX and PyTorch.
    within : (low, high), optional
        A range, chosen without seeing the data, to which each row's loss is clipped in a bound.
        There are bounds and certificates only with this, and for a loss that reads no other row.

    Examples
    --------
    >>> import numpy as np, gibbsbound as gb
    >>> from scipy import stats
    >>> def loss(w, x):
    ...     return 0.5 * (x - w[0]) ** 2 + 0.5 * np.log(2 * np.pi)
    >>> problem = gb.Problem(loss, {"mu": stats.norm(0, 1)}, np.array([0.5, 1.5, 1.0]))
    >>> round(gb.compare(problem, seed=0).log_evidence, 1)
    -4.1
    """

    loss: Callable[..., Any]
    prior: Mapping[str, Any] | UnitCube
    data: Any = None
    _: KW_ONLY
    gradient: Callable[..., Any] | None = None
    vectorized: bool = False
    within: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not callable(self.loss):
            raise ValueError(f"A Problem's loss must be a function(w, data), not {self.loss!r}.")
        if not (self.gradient is None or callable(self.gradient)):
            raise ValueError(f"gradient must be a function(w, data), not {self.gradient!r}.")
        arguments.flag("vectorized", self.vectorized)
        object.__setattr__(self, "within", arguments.interval("within", self.within))
        priors.layout_of(self.prior)
        Records.of(self.data)

    def __repr__(self) -> str:
        return f"Problem({name_of(self.loss)}{f', within={self.within}' if self.within else ''})"

    def __getstate__(self) -> dict[str, Any]:
        names = "loss", "gradient"
        return vars(self) | {name: snapshots.by_value(getattr(self, name)) for name in names}
