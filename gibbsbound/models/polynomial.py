"""Linear and polynomial classes, and their monomials."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np

from gibbsbound import arguments, limits
from gibbsbound.arrays import Array
from gibbsbound.features import FeatureMap
from gibbsbound.models.base import HypothesisClass
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.rows import PriorRows
from gibbsbound.tables.table import Table

LARGEST_FEATURE = 1e290  # leaves room for weights, coefficients and sums

Monomial = tuple[int, ...]  # the inputs that are multiplied, with repeats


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

    def fit(self, rows: PriorRows) -> "Monomials":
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

    def fit(self, rows: PriorRows) -> "Monomials":
        """Return the monomials of the encoded columns."""
        inputs = len(rows.encoding.centers)
        return Monomials(inputs, int(self.degree), bool(self.intercept), weighted=True)

    def _arguments(self) -> list[str]:
        return [str(self.degree)]


@dataclass(frozen=True)
class Monomials(FeatureMap):
    """Every monomial up to a degree, lowest degree first.

    If `weighted`, the inner product of two rows' features is the kernel (1 + x·x'/d)^degree.
    """

    inputs: int
    degree: int
    intercept: bool
    weighted: bool

    def __post_init__(self) -> None:
        if self.size > limits.FEATURES:
            raise ValueError(
                f"Degree {self.degree} on {self.inputs:,} inputs makes {self.size:,} monomials, "
                f"over the limit of {limits.FEATURES:,} features. Lower the degree or drop columns."
            )

    @property
    def size(self) -> int:
        return math.comb(self.inputs + self.degree, self.degree) - (not self.intercept)

    @cached_property
    def monomials(self) -> list[Monomial]:
        """The monomial behind each feature."""
        degrees = range(0 if self.intercept else 1, self.degree + 1)
        return [m for r in degrees for m in combinations_with_replacement(range(self.inputs), r)]

    @cached_property
    def weights(self) -> Array:
        """What each monomial is multiplied by."""
        if not self.weighted:
            return np.ones(self.size)
        squares = [
            math.perm(self.degree, len(monomial))
            / math.prod(map(math.factorial, Counter(monomial).values()))
            / self.inputs ** len(monomial)
            for monomial in self.monomials
        ]
        return np.sqrt(squares)

    def apply(self, encoding: Encoding, table: Table, rows: Array) -> Array:
        inputs, largest = encoding.inputs(table, rows), LARGEST_FEATURE ** (1 / self.degree)
        if inputs.size and max(inputs.max(), -inputs.min()) > largest:
            row, index = np.argwhere(np.abs(inputs) > largest)[0]
            raise ValueError(
                f"The features overflow: {encoding.input_names[index]!r} reaches "
                f"{inputs[row, index]:.3g} in row {rows[row]}, too large for degree "
                f"{self.degree}. Correct or rescale the column, or lower the degree."
            )
        return self.expand(inputs)

    def expand(self, inputs: Array) -> Array:
        """Return the features of rows of inputs."""
        parts = [np.ones((len(inputs), int(self.intercept))), inputs]
        for parents, factors in self._recipe:
            parts.append(parts[-1][:, parents] * inputs[:, factors])
        features = np.hstack(parts)
        return features * self.weights if self.weighted else features

    def names(self, input_names: Sequence[str]) -> list[str]:
        return monomial_names(self.monomials, input_names)

    def include(self, coefficients: Array, smaller: "Monomials") -> Array:
        """Return polynomials of a map that has only some of these monomials, in this one's."""
        start = int(self.intercept) - int(smaller.intercept)
        part = slice(start, start + smaller.size)
        embedded = np.zeros((*coefficients.shape[:-1], self.size))
        embedded[..., part] = coefficients * smaller.weights / self.weights[part]
        return embedded

    def unscale(self, coefficients: Array, centers: Array, scales: Array) -> dict[Monomial, Any]:
        """Multiply out a polynomial in (x − center)/scale, to give the one in x.

        Given a row of coefficients for each of several, it has an array for each term.
        """
        terms: dict[Monomial, Any] = defaultdict(float)
        weighted = (coefficients * self.weights).T
        for monomial, coefficient in zip(self.monomials, weighted, strict=True):
            powers = Counter(monomial)
            for kept in product(*(range(power + 1) for power in powers.values())):
                term, rest = coefficient, list[int]()
                for (index, power), keep in zip(powers.items(), kept, strict=True):
                    shift = (-centers[index] / scales[index]) ** (power - keep)
                    term = term * (math.comb(power, keep) * shift / scales[index] ** keep)
                    rest += [index] * keep
                terms[tuple(rest)] += term
        constant = [()] if np.any(terms.get((), 0)) and not self.intercept else []
        return {monomial: terms[monomial] for monomial in (*constant, *self.monomials)}

    @cached_property
    def _recipe(self) -> list[tuple[Array, Array]]:
        """For each degree above 1, every monomial as one of the degree below times an input."""
        recipe, last = [], np.arange(self.inputs)
        for _ in range(1, self.degree):
            parents, last = np.nonzero(last[:, None] <= np.arange(self.inputs))
            recipe.append((parents, last))
        return recipe


def monomial_names(monomials: Sequence[Monomial], input_names: Sequence[str]) -> list[str]:
    """Name monomials, marking a name that an earlier one already has."""
    names: dict[str, None] = {}
    for monomial in monomials:
        powers = Counter(monomial).items()
        name = "*".join(input_names[i] + (f"^{n}" if n > 1 else "") for i, n in powers)
        name = name if monomial else "intercept"
        while name in names:
            name += "'"
        names[name] = None
    return list(names)
