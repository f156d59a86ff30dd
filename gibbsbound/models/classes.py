"""Hypothesis classes with real coefficients, and priors over several of them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from gibbsbound import arguments, limits
from gibbsbound.features.monomials import FeatureMap
from gibbsbound.priors.fixed import Gaussian, Learned, Prior

KRAFT_SLACK = 1e-12  # for rounding in weights that are meant to sum to 1


@dataclass(frozen=True, kw_only=True)
class _Halfspaces:
    intercept: bool = True
    standardize: bool = True
    prior: Prior = field(default_factory=Gaussian)

    def __post_init__(self) -> None:
        if not isinstance(self.prior, Prior):
            raise ValueError(
                f"prior must be Gaussian(), Sparse() or Learned(), not {self.prior!r}."
            )
        for name in ("intercept", "standardize"):
            if getattr(self, name) not in (True, False):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}.")

    def _describe(self, *shown: str) -> str:
        options = [f"{key}=False" for key in ("intercept", "standardize") if not getattr(self, key)]
        prior = [] if self.prior == Gaussian() else [f"prior={self.prior!r}"]
        return f"{type(self).__name__}({', '.join([*shown, *options, *prior])})"


@dataclass(frozen=True, kw_only=True, repr=False)
class Linear(_Halfspaces):
    """Classifiers sign(w·x + b).

    Parameters
    ----------
    intercept : bool
        Whether there is a b. It is the first coefficient.
    standardize : bool
        Whether to centre, scale, impute and encode the columns, from a few *prior rows* that
        then do not count towards m. If false, X must be numbers and is taken exactly as given.
    prior : Gaussian, Sparse or Learned
        The prior on the coefficients of the standardised columns.
    """

    def __repr__(self) -> str:
        return self._describe()

    def features(self, inputs: int) -> FeatureMap:
        """Return the feature map for a number of encoded inputs."""
        return FeatureMap(inputs, 1, bool(self.intercept), weighted=False)


@dataclass(frozen=True, repr=False)
class Polynomial(_Halfspaces):
    """Signs of polynomials: one class, with every monomial up to a degree.

    The monomials are weighted so that the default prior is the Gaussian process with kernel
    (1 + x·x'/d)^degree on d inputs, which keeps high degrees usable.

    Parameters
    ----------
    degree : int
        The highest degree.
    intercept, standardize, prior
        As for `Linear`.
    """

    degree: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if arguments.count("degree", self.degree) > limits.DEGREE:
            raise ValueError(
                f"Degree {self.degree} is over the limit of {limits.DEGREE}; lower it."
            )

    def __repr__(self) -> str:
        return self._describe(str(self.degree))

    def features(self, inputs: int) -> FeatureMap:
        """Return the feature map for a number of encoded inputs."""
        return FeatureMap(inputs, int(self.degree), bool(self.intercept), weighted=True)


@dataclass(frozen=True, init=False)
class Mixture:
    """A prior over classes. Choosing one of them costs log(1/weight) nats.

    Parameters
    ----------
    classes : iterable of Linear or Polynomial
        They share one split of the rows, so must agree on `standardize`, and on whether the
        prior is `Learned`.
    weights : iterable of float, optional
        Positive, with a sum of at most 1, and chosen without looking at the rows. They are not
        rescaled. The default is 1/2, 1/4, 1/8, ...
    """

    classes: tuple[Linear | Polynomial, ...]
    weights: tuple[float, ...]

    def __init__(
        self, classes: Iterable[Linear | Polynomial], weights: Iterable[float] | None = None
    ) -> None:
        members = tuple(classes) if isinstance(classes, Iterable) else ()
        if not members or not all(isinstance(member, Linear | Polynomial) for member in members):
            raise ValueError("A Mixture needs a list of one or more Linear or Polynomial classes.")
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


Model = Linear | Polynomial | Mixture


def as_mixture(model: object) -> Mixture:
    """Return any model as a mixture. None stands for `Linear()`."""
    if isinstance(model, Mixture):
        return model
    if model is None or isinstance(model, Linear | Polynomial):
        return Mixture([model or Linear()], [1.0])
    raise ValueError(
        f"The model must be Linear(), Polynomial(degree) or Mixture([...]), not {model!r}. "
        "Countable classes go to mdl, srm or, if finite, sweep."
    )
