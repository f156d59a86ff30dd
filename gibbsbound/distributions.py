"""A user's SciPy distribution: frozen, as ``stats.t(3)``, or newer, as ``stats.Normal()``."""

from typing import Any

import numpy as np

from gibbsbound.arrays import Array, digest

PROBES = np.array([-2.0, -0.5, 0.5, 2.0])


def check(name: str, distribution: Any) -> None:
    """Refuse anything but one continuous distribution of one number."""
    try:
        discrete = np.any(distribution.pdf(values := quantiles(distribution, PROBES)) <= 0)
        sound = values.shape == PROBES.shape and np.all(np.diff(values) > 0) and not discrete
        sound = sound and np.ndim(distribution.cdf(0.0)) == 0
    except (AttributeError, TypeError, ValueError):
        sound = False
    if not sound:
        raise ValueError(
            f"{name} needs one continuous SciPy distribution, with valid parameters, such as "
            "scipy.stats.t(3) or scipy.stats.halfnorm(scale=2)."
        )


def quantiles(distribution: Any, normal: Array) -> Array:
    """Return the quantiles that match some rising standard normal ones, each from its own tail."""
    from scipy.special import ndtr

    names = ("ppf", "isf") if hasattr(distribution, "ppf") else ("icdf", "iccdf")
    lower, upper = (getattr(distribution, name) for name in names)
    with np.errstate(all="ignore"):
        return np.append(lower(ndtr(normal[normal < 0])), upper(ndtr(-normal[normal >= 0])))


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
    if type(family).__name__ == f"{getattr(family, 'name', '')}_gen":
        given = [f"{float(value)!r}" for value in getattr(distribution, "args", ())]
        given += [f"{k}={float(v)!r}" for k, v in sorted(getattr(distribution, "kwds", {}).items())]
        return f"{family.name}({', '.join(each.removesuffix('.0') for each in given)})"
    marks = [f"{value:.9g}" for value in quantiles(distribution, PROBES)]
    return f"{type(family).__name__}(<{digest(marks)[:8]}>)"
