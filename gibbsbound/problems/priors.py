"""A problem's prior, as the law of T(z) for z ~ N(0, I), and the names of its parameters."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbsbound import arguments, distributions, limits
from gibbsbound.arrays import Array, blocks
from gibbsbound.engine.target import Tally
from gibbsbound.kernels.quantiles import CELLS, REACH, interpolated
from gibbsbound.problems.calls import Vectorised, caller_of
from gibbsbound.usercode import snapshots

LARGEST_VALUE = 1e150
DIFFERENCE = 1e-6  # in z
RESERVED = "chain", "draw", "empirical_risk"  # names that the draws' dataset has already


@dataclass(frozen=True)
class Layout:
    """The parameters' `names` and `shapes`, in the order in which a flat vector holds them."""

    names: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]

    @property
    def size(self) -> int:
        """The length of that vector."""
        return sum(map(math.prod, self.shapes))

    @property
    def labels(self) -> list[str]:
        """A name for each of its entries, such as ``theta[0]``."""
        return [
            f"{name}[{', '.join(map(str, index))}]" if shape else name
            for name, shape in zip(self.names, self.shapes, strict=True)
            for index in np.ndindex(shape)
        ]

    def split(self, vectors: Array) -> dict[str, Array]:
        """Return each parameter in its own shape, from vectors along the last axis."""
        parts = np.split(vectors, np.cumsum(list(map(math.prod, self.shapes)))[:-1], axis=-1)
        return {
            name: part.reshape(vectors.shape[:-1] + shape)
            for name, shape, part in zip(self.names, self.shapes, parts, strict=True)
        }

    def shown(self, vector: Array) -> str:
        """Spell out one vector, for an error."""
        spelt: Any = {"separator": ", ", "threshold": 12, "formatter": {"all": "{:.6g}".format}}
        texts = (f"{name}={np.array2string(w, **spelt)}" for name, w in self.split(vector).items())
        return " ".join(", ".join(texts).split())


@dataclass(frozen=True, eq=False)
class UnitCube:
    """A `Problem`'s prior as a map from the unit cube, as nested samplers take it.

    It can give any prior: hierarchies, orderings, simplices and discrete values among them.

    Parameters
    ----------
    transform : callable
        From `size` independent uniform numbers to a vector of as many parameters. It may be
        compiled by Numba. For a vectorised problem it is given many points at once, if it can
        take them.
    size : int
        The number of parameters.
    names : list of str, or dict, optional
        A name for each, or a shape for each name, as in ``{"mu": (), "theta": 8}``. By default
        they are one vector, ``w``.

    Examples
    --------
    >>> import numpy as np, gibbsbound as gb
    >>> ordered = gb.UnitCube(np.sort, 2, names=["low", "high"])
    >>> problem = gb.Problem(lambda w: 20 * (w[1] - w[0]), ordered)
    >>> draws = gb.sample(problem, beta=1, seed=0).coefficients
    >>> bool((draws.sel(feature="low") < draws.sel(feature="high")).all())
    True
    """

    transform: Callable[..., Any]
    size: int
    names: Sequence[str] | Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if not callable(self.transform):
            raise ValueError(f"UnitCube needs a function of a vector, not {self.transform!r}.")
        arguments.count("size", self.size)
        if (named := layout_of(self).size) != self.size:
            raise ValueError(f"UnitCube has a size of {self.size}, but names for {named}.")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"transform": snapshots.by_value(self.transform)}


class Transport(ABC):
    """The map T. The prior is the law of this very map, so its rounding costs no soundness."""

    work: float  # for a point, as `Target.cost` counts it
    needs_python = False

    @abstractmethod
    def __call__(self, latent: Array) -> Array:
        """Return the parameters at each z, with NaN wherever there is a `fault`."""

    @abstractmethod
    def pulled_back(self, latent: Array, gradient_at: Callable[[Array], Array]) -> Array:
        """Return the gradient in z, given a function for that in the parameters."""

    @abstractmethod
    def inverse(self, parameters: Array) -> Array:
        """Return a z that maps to one vector of parameters, or as near it as can be found."""

    def fault(self, latent: Array) -> ValueError:
        """Return the error for a z that gave NaN."""
        raise NotImplementedError


class Quantiles(Transport):
    """Rising cubics through each parameter's quantiles. SciPy's own would take most of the time."""

    def __init__(self, prior: Mapping[str, Any]) -> None:
        from scipy.interpolate import PchipInterpolator

        self.grid = np.linspace(-REACH, REACH, CELLS + 1)
        knots = np.hstack([_knots(law, self.grid) for law in prior.values()])
        firsts: dict[bytes, int] = {}
        alike = [firsts.setdefault(column.tobytes(), n) for n, column in enumerate(knots.T)]
        distinct, self.kinds = np.unique(alike, return_inverse=True)
        with np.errstate(all="ignore"):
            cubics = PchipInterpolator(self.grid, knots[:, distinct]).c
        self.cubics, self.work = np.ascontiguousarray(cubics.T), 30.0 * len(alike)

    def __call__(self, latent: Array) -> Array:
        return interpolated(self.cubics, self.kinds, latent, with_slopes=False)[0]

    def pulled_back(self, latent: Array, gradient_at: Callable[[Array], Array]) -> Array:
        values, slopes = interpolated(self.cubics, self.kinds, latent, with_slopes=True)
        return slopes * gradient_at(values)

    def inverse(self, parameters: Array) -> Array:
        pairs = zip(parameters, self.cubics[self.kinds, :, -1], strict=True)
        return np.array([np.interp(value, knots, self.grid[:-1]) for value, knots in pairs])


class Cube(Transport):
    """A user's transform of Φ(z)."""

    def __init__(self, prior: UnitCube, vectorized: bool) -> None:
        self.size, self.caller = prior.size, caller_of(prior.transform, "transform", False)
        if vectorized and self.caller.needs_python:
            # A transform that was written for one point may take many, and mean something else.
            latent = np.random.default_rng(0).standard_normal((self.size + 16, self.size))
            alone, single = self(latent), self.caller
            self.caller, together = Vectorised(prior.transform, "transform"), np.zeros(0)
            with warnings.catch_warnings(action="ignore"), suppress(Exception):
                together = self.caller.settle(_uniform(latent), (), Tally())
            if together.shape != alone.shape or not np.allclose(together, alone, 1e-5, 1e-8):
                self.caller = single
        self.work, self.needs_python = self.caller.work + 200 * self.size, self.caller.needs_python

    def __call__(self, latent: Array) -> Array:
        return self.caller(_uniform(latent), (), (self.size,), Tally())

    def pulled_back(self, latent: Array, gradient_at: Callable[[Array], Array]) -> Array:
        values, size = self(latent), self.size
        gradients = gradient_at(values)
        for block in blocks(len(latent), size**2):
            nudged = self((latent[block, None] + DIFFERENCE * np.eye(size)).reshape(-1, size))
            slopes = (nudged.reshape(-1, size, size) - values[block, None]) / DIFFERENCE
            gradients[block] = np.einsum("nzw,nw->nz", slopes, gradients[block])
        return gradients

    def inverse(self, parameters: Array) -> Array:
        from scipy.optimize import least_squares

        def misses(latent: Array) -> Array:
            return np.arcsinh(np.nan_to_num(self(latent[None])[0])) - np.arcsinh(parameters)

        return least_squares(misses, np.linspace(-0.1, 0.1, self.size), bounds=(-8, 8)).x

    def fault(self, latent: Array) -> ValueError:
        point = _uniform(latent)
        return self.caller.fault(
            point, (), (self.size,), Layout(("u",), (point.shape,)).shown(point)
        )


def transport_of(prior: Mapping[str, Any] | UnitCube, vectorized: bool) -> Transport:
    """Return the map of a prior that has been checked."""
    return Cube(prior, vectorized) if isinstance(prior, UnitCube) else Quantiles(prior)


def layout_of(prior: Any) -> Layout:
    """Check a prior, and return its parameters."""
    if isinstance(prior, UnitCube):
        names = {"w": prior.size} if prior.names is None else prior.names
        pairs = names.items() if isinstance(names, Mapping) else [(name, ()) for name in names]
        shapes = [(name, np.broadcast_shapes(shape)) for name, shape in pairs]
    elif isinstance(prior, Mapping) and prior:
        shapes = [(name, _shape(name, law)) for name, law in prior.items()]
    else:
        raise ValueError(
            "A Problem's prior must be a dict of SciPy distributions, such as {'mu': "
            f"scipy.stats.norm(0, 5)}}, or a UnitCube, not {prior!r}."
        )
    layout = Layout(*map(tuple, zip(*shapes, strict=True))) if shapes else Layout((), ())
    for name in layout.names:
        if not isinstance(name, str) or name in RESERVED or layout.names.count(name) > 1:
            raise ValueError(
                f"A parameter cannot be called {name!r}. Each needs a string of its own, other "
                f"than {', '.join(RESERVED)}."
            )
    arguments.number("The number of parameters", layout.size, 1, limits.PARAMETERS)
    return layout


def _shape(name: str, law: Any) -> tuple[int, ...]:
    distributions.check(f"The prior of {name}", law, "For any other, use a UnitCube.")
    return np.shape(law.cdf(0.0))


def _knots(law: Any, grid: Array) -> Array:
    """Return a distribution's quantiles, (z, parameter). A tail stops where SciPy's does."""
    with warnings.catch_warnings(action="ignore"):
        knots = distributions.quantiles(law, grid).reshape(len(grid), -1)
    knots[~(np.abs(knots) < LARGEST_VALUE)], middle = np.nan, len(grid) // 2
    knots[middle:], knots[middle::-1] = (
        np.fmax.accumulate(knots[middle:]),
        np.fmin.accumulate(knots[middle::-1]),
    )
    return knots


def _uniform(latent: Array) -> Array:
    from scipy.special import ndtr

    return ndtr(latent).clip(1e-300, 1 - 2**-53)  # a quantile function may be infinite at each end
