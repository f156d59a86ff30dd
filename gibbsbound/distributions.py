"""A user's SciPy distribution: frozen, as ``stats.t(3)``, or newer, as ``stats.Normal()``."""

import warnings
from typing import Any

import numpy as np

from gibbsbound.arrays import Array, digest

PROBES = np.array([-2.0, -0.5, 0.5, 2.0])


def check(name: str, distribution: Any, or_many: str = "") -> None:
    """Refuse anything but one continuous distribution of one number.

    It may be one of an array of numbers, if `or_many` says what to do about other kinds.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            densities = distribution.pdf(values := quantiles(distribution, PROBES))
        sound = len(values) == len(PROBES) and bool(or_many or values.ndim == 1)
        # The newer discrete ones have a density too, which is infinite at each of their values.
        sound = sound and not (np.isnan(values).any() or np.isinf(densities).all())
    except (AttributeError, TypeError, ValueError):
        sound = False
    if not sound:
        raise ValueError(
            f"{name} needs one continuous SciPy distribution, not a discrete one, with valid "
            "parameters, such as scipy.stats.t(3) or scipy.stats.halfnorm(scale=2)."
            + f" {or_many}".rstrip()
        )
    if not (
        np.isfinite(values).all() and np.all(np.diff(values, axis=0) > 0) and np.all(densities > 0)
    ):
        subject = describe(distribution) if values.ndim == 1 else "it"
        raise ValueError(
            f"{name}: the tails of {subject} are too heavy, or its peak too narrow, for floating "
            f"point. Its central 95% runs from {values.min():.3g} to {values.max():.3g}. "
            "Choose one with a plain scale, such as scipy.stats.halfcauchy(scale=5)."
        )


def quantiles(distribution: Any, normal: Array) -> Array:
    """Return the quantiles that match some rising standard normal ones, each from its own tail."""
    from scipy.special import ndtr

    names = ("ppf", "isf") if hasattr(distribution, "ppf") else ("icdf", "iccdf")
    lower, upper = (getattr(distribution, name) for name in names)
    with np.errstate(all="ignore"):
        tails = ndtr(-np.abs(normal)).reshape(-1, *[1] * np.ndim(distribution.cdf(0.0)))
        return np.concatenate([lower(tails[normal < 0]), upper(tails[normal >= 0])])


def log_masses(distribution: Any, edges: Array) -> Array:
    """Return the log mass between each of some rising edges and the next, even far in a tail."""
    above = distribution.sf if hasattr(distribution, "sf") else distribution.ccdf
    with np.errstate(all="ignore"):
        below = distribution.cdf(edges)
        masses = np.where(below[1:] < 0.5, np.diff(below), -np.diff(above(edges)))
        rough = distribution.logpdf((edges[1:] + edges[:-1]) / 2) + np.log(np.diff(edges))
        return np.where(masses > 1e-300, np.log(masses), rough)


def describe(distribution: Any) -> str:
    """Return a distribution as a user would write it, so that two different ones differ."""
    family = getattr(distribution, "dist", distribution)
    given = [f"{float(value)!r}" for value in getattr(distribution, "args", ())]
    given += [f"{k}={float(v)!r}" for k, v in sorted(getattr(distribution, "kwds", {}).items())]
    given = [each.removesuffix(".0") for each in given]
    if type(family).__name__ == f"{getattr(family, 'name', '')}_gen":
        return f"{family.name}({', '.join(given)})"
    if hasattr(family, "icdf") and " at 0x" not in (text := " ".join(str(family).split())):
        return text
    # A class of the user's own may hold anything, so its quantiles tell it from another.
    low, *_, high = marks = quantiles(distribution, PROBES)
    given.append(
        f"<95% in {low:.3g} to {high:.3g}, {digest([f'{mark:.9g}' for mark in marks])[:8]}>"
    )
    return f"{type(family).__name__}({', '.join(given)})"
