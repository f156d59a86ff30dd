"""The keywords that the studies share."""

import os
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from gibbsbound import arguments, docstrings, limits
from gibbsbound.arrays import Array
from gibbsbound.losses.base import Loss
from gibbsbound.losses.classification import ZeroOne

MOST_EFFORT = 1e4
SHARED_PARAMETERS = """
    loss : Loss, optional
        For classes `ZeroOne` (the default), `Balanced`, `Logistic` or `Probit`; for numbers
        `Squared`, `Absolute`, `Quantile` or `Poisson`; or a `CustomLoss`.
    groups : array_like, optional
        Each row's group, such as its patient, where rows are not independent but groups are.
        Then m counts groups, and a mean loss is the mean of the groups' own means.
    starts : list of array_like, optional
        Coefficients that you know to be good, each like one of a posterior's draws. The search for
        modes also starts from them. They may have been fitted to these very rows.
    seed : int, optional
        One seed gives one result, on any threads or executor. None draws one and records it.
    effort : float
        Multiplies the sampling work.
    prior_rows : int or "auto"
        How many random rows, or groups, the encoding, the features and the prior are fitted on.
        They do not count towards m.
    n_jobs : int, optional
        Threads. None and -1 use every core, and -2 all but one.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Where to run whole chains and runs.
    progress : bool, optional
        Whether to show a bar. By default long runs do, in a terminal or a notebook.
    checkpoint : path, optional
        A file to save the run's state in, and to resume from if it exists.
"""
DATA_PARAMETERS = """
    X : array_like, DataFrame or sparse matrix
        One row for each example, raw: text and missing cells are fine.
    y : array_like
        Labels of 2 to 100 classes, or numbers under a regression loss.
"""


STRICT_PARAMETER = """
    strict : bool
        Whether to refuse a proof that is known to be void, as when the rows are plainly not
        independent. If false, the reason is kept among the result's `caveats` instead.
"""
ANYTIME_PARAMETER = """
    anytime : bool
        Whether the bounds must hold however often rows, or whole groups, are appended and the same
        call is made again. You may then stop labelling when you like. They are looser for it.
"""
POSED_PARAMETERS = """
    X : array_like, DataFrame, sparse matrix or Problem
        One row for each example, raw: text and missing cells are fine. A `Problem` takes the place
        of X, y, the model and the loss.
    y : array_like
        Labels of 2 to 100 classes, or numbers under a regression loss.
"""
documented = docstrings.documented(
    data=DATA_PARAMETERS, posed=POSED_PARAMETERS, shared=SHARED_PARAMETERS, strict=STRICT_PARAMETER,
    anytime=ANYTIME_PARAMETER,
)  # fmt: skip


@dataclass(frozen=True)
class Options:
    """The values of `SHARED_PARAMETERS`, checked."""

    seed: int | None
    effort: float
    prior_rows: int | str
    n_jobs: int | None
    executor: Any
    progress: bool | None
    checkpoint: str | os.PathLike[str] | None = None
    given_loss: Loss | None = None
    groups: Any = None
    strict: bool = False  # whether a guarantee that is known to be void is refused
    starts: Any = None

    def __post_init__(self) -> None:
        arguments.positive("effort", self.effort, MOST_EFFORT)
        arguments.flag("strict", self.strict)
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise ValueError(
                f"n_jobs must be a number of threads, or -1 for every core, not {self.n_jobs!r}."
            )
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise ValueError("executor must be a concurrent.futures.Executor or a Dask client.")
        if not isinstance(self.loss, Loss):
            raise ValueError(
                f"loss must be an object such as Logistic() or Squared(), not {self.loss!r}. A "
                "function goes in CustomLoss."
            )

    @property
    def loss(self) -> Loss:
        """The loss, which is the 0-1 loss by default."""
        return ZeroOne() if self.given_loss is None else self.given_loss

    @property
    def start_points(self) -> tuple[Array, ...]:
        """The starts, as arrays."""
        fault = "starts must be a list of vectors of finite coefficients, as in starts=[w]."
        try:
            starts = tuple(np.array(w, float) for w in (() if self.starts is None else self.starts))
        except (TypeError, ValueError):
            raise ValueError(fault) from None
        if not all(w.ndim and np.isfinite(w).all() for w in starts):
            raise ValueError(fault)
        arguments.number("The number of starts", len(starts), high=limits.STARTS)
        return starts

    @property
    def threads(self) -> int:
        """The number of threads. As in scikit-learn, -1 is every core and -2 all but one."""
        wanted = int(self.n_jobs or -1)
        return wanted if wanted > 0 else max(1, limits.cores() + 1 + wanted)

    def beta(self, name: str, value: object) -> float:
        """Check an inverse temperature."""
        return arguments.number(name, value, 0, self.loss.largest_beta)

    def refuse_unless_sampled(self, model: object) -> None:
        """Refuse the options that mean nothing for a class that is counted out."""
        for name in ("checkpoint", "executor", "starts"):
            if getattr(self, name) is not None:
                raise ValueError(f"{model!r} is enumerated, not sampled, so leave out {name}=.")
        if self.loss != ZeroOne():
            raise ValueError(
                f"{model!r} has no scores, and takes only the 0-1 loss; leave out loss=."
            )
