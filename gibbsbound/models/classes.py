"""Hypothesis classes that are linear in some features."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from gibbsbound import arguments, limits
from gibbsbound.arrays import digest
from gibbsbound.features import FeatureMap
from gibbsbound.models import rbf, transformed
from gibbsbound.models.polynomial import Monomials
from gibbsbound.priors import base as priors
from gibbsbound.priors.fixed import Gaussian
from gibbsbound.priors.learned import MOST_ROWS, Learned
from gibbsbound.tables import split
from gibbsbound.tables.rows import PriorRows

MOST_LANDMARKS = 2000  # by default; time and memory grow in proportion
LANDMARK_SHARE = 0.04  # of the rows: more cost the bound about what they gain it
STACKED_SHARE = 0.5


@dataclass(frozen=True, kw_only=True, repr=False)
class HypothesisClass(ABC):
    """Predictors on the features which `fit` returns, scored as that feature map says."""

    intercept: bool = True
    standardize: bool = True
    prior: priors.Prior = field(default_factory=Gaussian)

    raw: ClassVar[bool] = False  # whether it reads the columns as they are, and not encoded
    fitted: ClassVar[bool] = False  # whether its features cannot be had without prior rows

    def __post_init__(self) -> None:
        if not priors.is_prior(self.prior):
            raise ValueError(
                "prior must be Gaussian(), Sparse(), Horseshoe(), Learned(), a SciPy distribution "
                f"in Independent(), or an object with a fit method, not {self.prior!r}."
            )
        for name in ("intercept", "standardize"):
            arguments.flag(name, getattr(self, name))

    def __repr__(self) -> str:
        options = [
            f"{key}={bool(value)}"
            for key in ("intercept", "standardize")
            if (value := getattr(self, key)) != self.__dataclass_fields__[key].default
        ]
        usual = self.prior == self.__dataclass_fields__["prior"].default_factory()  # type: ignore[operator]
        prior = [] if usual else [f"prior={_spelt(self.prior, 600)}"]
        return f"{type(self).__name__}({', '.join([*self._arguments(), *options, *prior])})"

    @abstractmethod
    def fit(self, rows: PriorRows) -> FeatureMap:
        """Return the feature map, given the prior rows alone."""

    def rows_needed(self, rows: int) -> int:
        """Return how many of the rows the features are fitted on by default."""
        return split.rows_for_scaling(rows) if self.standardize else 0

    def reads_labels(self, rows: PriorRows, features: FeatureMap) -> bool:
        """Whether the features that were fitted to some rows owe anything to their labels."""
        return False

    def estimators_given(self) -> list[Any]:
        """Return the user's own objects that it fits copies of."""
        return []

    def _arguments(self) -> list[str]:
        return []


@dataclass(frozen=True, kw_only=True, repr=False)
class Linear(HypothesisClass):
    """Scores w·x + b: their sign for two classes, the largest for many, or a regression's value.

    Parameters
    ----------
    intercept : bool
        Whether there is a b. It is the first coefficient.
    standardize : bool
        Whether to centre, scale, impute and encode the columns, and scale a regression's y, from
        a few *prior rows* that then do not count towards m. If false, all is taken as given.
    prior : Gaussian, Sparse, Horseshoe, Independent, Learned or a Prior of your own
        The prior on the coefficients of the standardised columns.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.certify(X, y, gb.Linear(prior=gb.Sparse()), seed=0).chosen
    'Linear(prior=Sparse())'
    """

    def fit(self, rows: PriorRows) -> Monomials:
        """Return the map that leaves the encoded columns as they are."""
        return Monomials(len(rows.encoding.centers), 1, bool(self.intercept), weighted=False)


@dataclass(frozen=True, repr=False)
class Polynomial(HypothesisClass):
    """Polynomials, with every monomial up to a degree.

    The monomials are weighted so that the default prior is the Gaussian process with kernel
    (1 + x·x'/d)^degree on d inputs, which keeps high degrees usable.

    Parameters
    ----------
    degree : int
        The highest degree.
    intercept : bool
        Whether there is a constant term.
    standardize : bool
        Whether to centre, scale, impute and encode the columns from the prior rows.
    prior : Gaussian, Sparse, Horseshoe, Independent, Learned or a Prior of your own
        The prior on the coefficients of the weighted monomials.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.certify(X, y, gb.Polynomial(2), seed=0).particles.shape[1]
    6
    """

    degree: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if arguments.count("degree", self.degree) > limits.DEGREE:
            raise ValueError(
                f"Degree {self.degree} is over the limit of {limits.DEGREE}; lower it."
            )

    def fit(self, rows: PriorRows) -> Monomials:
        """Return the monomials of the encoded columns."""
        inputs = len(rows.encoding.centers)
        return Monomials(inputs, int(self.degree), bool(self.intercept), weighted=True)

    def _arguments(self) -> list[str]:
        return [str(self.degree)]


@dataclass(frozen=True, repr=False)
class RBF(HypothesisClass):
    """Smooth curved boundaries, from the Gaussian kernel exp(−‖x − x'‖² / 2·width²).

    Some prior rows serve as landmarks, and a saved result holds them.

    Parameters
    ----------
    features : int, optional
        The most landmarks. The default is all the prior rows, up to 2000.
    width : float, optional
        In standardised units. The default is half the median distance between the landmarks.
    intercept : bool
        Whether there is a constant term.
    standardize : bool
        Whether to centre, scale, impute and encode the columns from the prior rows.
    prior : Gaussian, Sparse, Horseshoe, Independent, Learned or a Prior of your own
        The prior on the coefficients. The default is close to the kernel's Gaussian process.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> ring = (X**2).sum(axis=1) > 1.4
    >>> gb.certify(X, ring, gb.RBF(), seed=0).bound < 0.25
    True
    """

    features: int | None = None
    width: float | None = None

    fitted = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.features is not None:
            arguments.number(
                "features", arguments.count("features", self.features), high=limits.FEATURES
            )
        if self.width is not None:
            arguments.number("width", arguments.positive("width", self.width), 1e-100, 1e100)

    def fit(self, rows: PriorRows) -> rbf.Nystrom:
        """Take the landmarks and the width from the prior rows."""
        return rbf.fit(rows, self.features or MOST_LANDMARKS, self.width, bool(self.intercept))

    def rows_needed(self, rows: int) -> int:
        """Return enough rows for the landmarks, up to half of the table."""
        wanted = self.features or min(MOST_LANDMARKS, round(LANDMARK_SHARE * rows))
        return max(split.rows_for_scaling(rows), min(wanted, rows // 2))

    def _arguments(self) -> list[str]:
        return [
            f"{key}={getattr(self, key)}" for key in ("features", "width") if getattr(self, key)
        ]


@dataclass(frozen=True, repr=False)
class Features(HypothesisClass):
    """Linear in the output of any scikit-learn transformer, without voiding the guarantee.

    A copy is fitted on the prior rows' raw columns, with their labels, and on nothing else. Text
    reaches it as strings, and a missing text cell as "".

    Parameters
    ----------
    transformer : scikit-learn transformer
        It may be a pipeline, and may give sparse output. Its output for a row must not depend on
        the other rows in the batch.
    intercept : bool
        Whether to add a constant feature.
    standardize : bool
        Whether to centre and scale its output. If false, a transformer that learns nothing may
        have ``prior_rows=0``.
    prior : Gaussian, Sparse, Horseshoe, Independent, Learned or a Prior of your own
        The prior on the coefficients.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> from sklearn.preprocessing import SplineTransformer
    >>> gb.certify(X, y, gb.Features(SplineTransformer()), seed=0).bound < 0.35
    True
    """

    transformer: Any

    raw = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.transformer, type) or not hasattr(self.transformer, "transform"):
            raise ValueError(
                f"Features needs a transformer, such as PCA(5), not {self.transformer!r}. Wrap a "
                "function in scikit-learn's FunctionTransformer."
            )

    def fit(self, rows: PriorRows) -> transformed.Transformed:
        """Fit a copy of the transformer on the prior rows."""
        return transformed.fit(self.transformer, rows, self.standardize, bool(self.intercept))

    def rows_needed(self, rows: int) -> int:
        """Return a tenth of the rows, since a transformer may have much to learn."""
        return max(split.rows_for_scaling(rows), min(rows // 10, 5000))

    def reads_labels(self, rows: PriorRows, features: FeatureMap) -> bool:
        return transformed.reads_labels(self.transformer, rows, features)

    def estimators_given(self) -> list[Any]:
        return [self.transformer]

    def _arguments(self) -> list[str]:
        return [_spelt(self.transformer)]


@dataclass(frozen=True, repr=False)
class Stack(HypothesisClass):
    """Linear in the scores of other models: the class to use for the best guarantee on a table.

    The models are fitted on the prior rows, by default half of the table, and the prior is
    learned from their out-of-fold scores there.

    Parameters
    ----------
    estimators : list of scikit-learn estimators, optional
        The default is a linear model, an RBF support vector machine, a random forest, gradient
        boosting and extra trees, and for classes the first two again with less shrinkage. Each
        gets imputed, scaled and one-hot columns, unless it is frozen, or a pipeline that starts
        with a ColumnTransformer, a FunctionTransformer or a text vectoriser. Yours see y as you
        gave it.
    intercept : bool
        Whether to add a constant feature.
    standardize : bool
        Whether to centre and scale the scores.
    prior : Learned, Gaussian, Sparse or a Prior of your own
        The prior on the coefficients.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.certify(X, y, gb.Stack(), predictor="single", seed=0).bound < 0.25
    True
    """

    estimators: Sequence[Any] | None = None
    prior: priors.Prior = field(default_factory=Learned, kw_only=True)

    raw = fitted = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.estimators is not None:
            given = tuple(self.estimators) if isinstance(self.estimators, list | tuple) else ()
            if not given or not all(hasattr(each, "predict") for each in given):
                raise ValueError("Stack needs a list of scikit-learn estimators, or none at all.")
            object.__setattr__(self, "estimators", given)

    def fit(self, rows: PriorRows) -> transformed.Transformed:
        """Fit the estimators on the prior rows."""
        from gibbsbound.models import stack

        scores = stack.scores(self.estimators, rows)
        return transformed.fit(scores, rows, self.standardize, bool(self.intercept))

    def rows_needed(self, rows: int) -> int:
        """Return half of the rows."""
        return min(max(1, round(STACKED_SHARE * rows)), MOST_ROWS)

    def reads_labels(self, rows: PriorRows, features: FeatureMap) -> bool:
        return True

    def estimators_given(self) -> list[Any]:
        return list(self.estimators or ())

    def _arguments(self) -> list[str]:
        return [f"[{', '.join(map(_spelt, self.estimators))}]"] if self.estimators else []


def _spelt(part: object, most: int = 100) -> str:
    """Return a repr that is short, and the same in every process."""
    if type(part).__repr__ is object.__repr__:
        settings = ", ".join(
            f"{key}={value!r}" for key, value in getattr(part, "__dict__", {}).items()
        )
        text = f"{type(part).__name__}({settings})"
    else:
        text = repr(part)
    text = " ".join(re.sub(r" at 0x\w+", "", text).split())
    return text if len(text) <= most else f"{type(part).__name__}(<{digest(text)[:8]}>)"
