"""A prior over several hypothesis classes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from gibbsbound import arguments
from gibbsbound.models.base import HypothesisClass
from gibbsbound.models.polynomial import Linear
from gibbsbound.priors import base as priors
from gibbsbound.priors.learned import Learned

KRAFT_SLACK = 1e-12  # for rounding in weights that are meant to sum to 1


@dataclass(frozen=True, init=False)
class Mixture:
    """A prior over hypothesis classes. Choosing one of them costs log(1/weight) nats.

    Parameters
    ----------
    classes : iterable of classes, such as Polynomial or Network
        They share one split of the rows, so must agree on `standardize`, and on whether the
        prior is `Learned`. If it is, the prior rows choose among them, at no cost.
    weights : iterable of float, optional
        Positive, with a sum of at most 1, and chosen without looking at the rows. They are not
        rescaled, so log Z(0) is the log of their sum. The default is 1/2, 1/4, 1/8, ...

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.certify(X, y, gb.Mixture([gb.Linear(), gb.Polynomial(3)]), seed=0).chosen
    'Linear()'
    """

    classes: tuple[HypothesisClass, ...]
    weights: tuple[float, ...]

    def __init__(
        self, classes: Iterable[HypothesisClass], weights: Iterable[float] | None = None
    ) -> None:
        members = tuple(classes) if isinstance(classes, Iterable) else ()
        if not members or not all(isinstance(member, HypothesisClass) for member in members):
            raise ValueError("A Mixture needs a list of one or more classes, such as Linear().")
        if len({(member.standardize, member.prior == Learned()) for member in members}) > 1:
            raise ValueError(
                "The classes of a Mixture share one split of the rows. Give them the same "
                "standardize=, and make all of their priors Learned or none."
            )
        if weights is None:
            weights = (2.0**-rank for rank in range(1, len(members) + 1))
        shares = tuple(arguments.positive("Each weight", weight) for weight in weights)
        if len(shares) != len(members):
            raise ValueError(f"There are {len(members)} classes but {len(shares)} weights.")
        if math.fsum(shares) > 1 + KRAFT_SLACK:
            raise ValueError(
                f"The weights sum to {math.fsum(shares):g}, more than 1. Divide them by their sum."
            )
        object.__setattr__(self, "classes", members)
        object.__setattr__(self, "weights", shares)

    @property
    def standardize(self) -> bool:
        """Whether the classes standardise."""
        return self.classes[0].standardize

    @property
    def raw(self) -> bool:
        """Whether none of the classes reads encoded columns."""
        return all(member.raw for member in self.classes)

    def rows_needed(self, rows: int, columns: int) -> tuple[int, bool]:
        """Return the default number of prior rows, and whether some are indispensable."""
        by_priors = max(priors.rows_needed(member.prior, rows, columns) for member in self.classes)
        by_features = max(member.rows_needed(rows) for member in self.classes)
        required = self.standardize or any(member.fitted for member in self.classes)
        return max(by_priors, by_features), bool(required or by_priors)

    def describe(self) -> str:
        """Return the model as a user would write it."""
        names = ", ".join(map(repr, self.classes))
        if self.weights == (1.0,):
            return names
        usual = self.weights == Mixture(self.classes).weights
        return f"Mixture([{names}]{'' if usual else f', weights={list(self.weights)}'})"


Model = HypothesisClass | Mixture


def as_mixture(model: object) -> Mixture:
    """Return any model as a mixture. None stands for `Linear()`."""
    if isinstance(model, Mixture):
        return model
    if model is None or isinstance(model, HypothesisClass):
        return Mixture([model or Linear()], [1.0])
    raise ValueError(
        f"The model must be a class such as Linear(), or a Mixture of them, not {model!r}. A "
        "transformer goes in Features, and estimators in Stack. Countable classes go to mdl, srm "
        "or, if finite, sweep."
    )
