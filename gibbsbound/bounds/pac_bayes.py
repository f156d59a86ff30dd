"""PAC-Bayes bounds on the risk of a randomised classifier, for all posteriors at once."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from gibbsbound import arguments
from gibbsbound.bounds.divergence import kl_upper
from gibbsbound.bounds.elementwise import elementwise
from gibbsbound.docstrings import documented

NAMES = ("maurer", "seeger", "mcallester", "relaxed", "catoni")
with_parameters = documented(
    parameters="""
    Parameters
    ----------
    risk : float or array_like
        The empirical risk of the randomised classifier.
    kl : float or array_like
        KL(Q‖P) in nats, for a prior P that has not seen the rows.
    m : int
        The number of rows that `risk` was measured on.
    delta : float
        The probability that the bound is allowed to fail.
    """
)


@elementwise
@with_parameters
def maurer(risk: float, kl: float, m: int, delta: float = 0.05) -> float:
    """Return the largest q with kl(risk‖q) ≤ (KL + log(ξ(m)/δ)) / m.

    {parameters}

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.maurer(0.3, 5, 1000), 4)
    0.3728
    >>> bounds.maurer([0.1, 0.3], 5, 1000).round(2).tolist()
    [0.15, 0.37]
    """
    _check(risk, kl, m, delta)
    return kl_upper(risk, (kl + math.log(xi(m)) - math.log(delta)) / m)


@elementwise
@with_parameters
def seeger(risk: float, kl: float, m: int, delta: float = 0.05) -> float:
    """Return the largest q with kl(risk‖q) ≤ c = (KL + log(2m/δ)) / (m − 1).

    {parameters}

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.seeger(0.3, 5, 1000), 4)
    0.3845
    """
    return kl_upper(risk, _budget(risk, kl, m, delta))


@elementwise
@with_parameters
def mcallester(risk: float, kl: float, m: int, delta: float = 0.05) -> float:
    """Return risk + √(c/2), where c = (KL + log(2m/δ)) / (m − 1).

    {parameters}

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.mcallester(0.3, 5, 1000), 4)
    0.3884
    """
    return min(1.0, math.sqrt(_budget(risk, kl, m, delta) / 2) + risk)


@elementwise
@with_parameters
def relaxed(risk: float, kl: float, m: int, delta: float = 0.05) -> float:
    """Return risk + √(2·risk·c) + 2c, where c = (KL + log(2m/δ)) / (m − 1).

    {parameters}

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.relaxed(0.3, 5, 1000), 4)
    0.428
    """
    budget = min(1.0, _budget(risk, kl, m, delta))
    return min(1.0, risk + math.sqrt(2 * risk * budget) + 2 * budget)


@elementwise
@with_parameters
def catoni(risk: float, kl: float, m: int, delta: float = 0.05, *, c: float) -> float:
    """Return (1 − exp(−c·risk − (KL + log(1/δ))/m)) / (1 − exp(−c)).

    {parameters}
    c : float
        A positive constant, which must be fixed before the m rows are seen.

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.catoni(0.3, 5, 1000, c=0.3), 4)
    0.3602
    """
    _check(risk, kl, m, delta)
    c = arguments.positive("c", c)
    return min(1.0, math.expm1(-c * risk - (kl - math.log(delta)) / m) / math.expm1(-c))


@elementwise
@lru_cache(maxsize=256)
def xi(m: int) -> float:
    """Return ξ(m) = Σ_k C(m, k) (k/m)^k (1 − k/m)^(m − k), the constant of `maurer`.

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.xi(10), 4)
    4.6602
    """
    m = arguments.count("m", m)
    # ξ(m) is 1 plus Ramanujan's Q(m), whose terms have fallen below exp(−72) by k = 12√m.
    terms = np.cumprod(1 - np.arange(min(m, 12 * math.isqrt(m) + 12)) / m)
    return 1 + float(terms.sum())


def by_name(
    name: str, m: int, delta: float, c: float | None, others: tuple[str, ...] = ()
) -> Callable[[float, float], float]:
    """Return one of the five bounds as a function of the risk and the KL.

    `others` are further names that the caller takes, for an error message to list.
    """
    if arguments.choice("bound", name, NAMES + others) == "catoni":
        if c is None:
            raise ValueError("Catoni's bound needs c=, a constant chosen before seeing the rows.")
        return partial(catoni, m=m, delta=delta, c=arguments.positive("c", c))
    plain = {"maurer": maurer, "seeger": seeger, "mcallester": mcallester, "relaxed": relaxed}
    return partial(plain[name], m=m, delta=delta)


def _budget(risk: float, kl: float, m: int, delta: float) -> float:
    _check(risk, kl, m, delta)
    return (kl + math.log(2 * m) - math.log(delta)) / (m - 1) if m > 1 else math.inf


@elementwise
def sub_gamma(
    risk: float, kl: float, m: int, delta: float = 0.05, *, variance: float, scale: float
) -> float:
    """Return risk + (KL + log(1/δ))/m + variance / 2(1 − scale), for a loss with no upper limit.

    It is an estimate, and never a certificate. It assumes that, for every predictor, the true risk
    minus one row's loss is sub-gamma with this variance and scale, and no data can confirm that.
    It follows Germain, Bach, Lacoste and Lacoste-Julien (2016).

    Parameters
    ----------
    risk, kl : float or array_like
        The randomised predictor's mean loss on the rows, and KL(Q‖P) in nats.
    m : int
        The number of rows.
    delta : float
        The probability that it fails although the assumption holds.
    variance, scale : float
        The assumed s² and c, with c < 1. A scale of 0 is the sub-Gaussian case.

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.sub_gamma(1.2, 5, 1000, variance=0.5, scale=0.2), 4)
    1.5205
    """
    _check(0.0, kl, m, delta)
    if arguments.number("scale", scale, 0) >= 1:
        raise ValueError(f"scale must be below 1, but it is {scale:g}. Divide the loss by more.")
    tail = arguments.number("variance", variance, 0) / (2 * (1 - scale))
    return arguments.number("risk", risk) + (kl - math.log(delta)) / m + tail


def _check(risk: float, kl: float, m: int, delta: float) -> None:
    arguments.number("risk", risk, 0, 1)
    if kl != math.inf:
        arguments.number("kl", kl, 0)
    arguments.count("m", m)
    arguments.fraction("delta", delta)
