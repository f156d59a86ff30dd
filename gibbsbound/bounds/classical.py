"""Bounds for single classifiers: countable classes, test sets and VC classes."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import log_sum_exp
from gibbsbound.bounds.divergence import kl_upper
from gibbsbound.bounds.elementwise import elementwise

FORMS = ("binomial", "kl", "hoeffding")


@elementwise
def occam(
    risk: float,
    m: int,
    delta: float = 0.05,
    *,
    prior: float | None = None,
    bits: float | None = None,
    form: str = "binomial",
) -> float:
    """Bound the risk of any hypothesis in a countable class.

    Parameters
    ----------
    risk : float
        Its empirical risk on m rows.
    m : int
        The number of rows.
    delta : float
        The probability that the bound fails for some hypothesis of the class.
    prior, bits : float
        Its prior weight p, or its length in a prefix-free code. Give one of them.
    form : {"binomial", "kl", "hoeffding"}
        The binomial tail inverse at δ·p, which is the tightest; the kl inverse of
        log(1/(δp))/m; or risk + √(log(2/(δp)) / 2m).

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.occam(0.1, 1000, bits=20), 4)
    0.1588
    """
    risk, m = arguments.number("risk", risk, 0, 1), arguments.count("m", m)
    nats = _nats(prior, bits) - math.log(arguments.fraction("delta", delta))
    if arguments.choice("form", form, FORMS) == "hoeffding":
        return min(1.0, risk + math.sqrt((nats + math.log(2)) / (2 * m)))
    if form == "kl":
        return kl_upper(risk, nats / m)
    return _binomial_inverse(math.ceil(risk * m - 1e-6), m, nats)


@elementwise
def cardinality(
    risk: float, m: int, delta: float = 0.05, *, size: int, form: str = "hoeffding"
) -> float:
    """Return `occam` under the uniform prior on a class of `size` hypotheses.

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.cardinality(0.1, 1000, size=2**20), 4)
    0.1937
    """
    return occam(risk, m, delta, bits=math.log2(arguments.count("size", size)), form=form)


@elementwise
def test_set(errors: int, m: int, delta: float = 0.05) -> float:
    """Bound by the binomial tail the risk of a classifier that made `errors` on m unseen rows.

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.test_set(100, 1000), 4)
    0.117
    """
    if arguments.count("errors", errors, 0) > arguments.count("m", m):
        raise ValueError(f"{errors} errors cannot be made on {m} rows.")
    return _binomial_inverse(int(errors), int(m), -math.log(arguments.fraction("delta", delta)))


test_set.__test__ = False  # type: ignore[attr-defined]  # or pytest collects it where imported


@elementwise
def vc(risk: float, m: int, delta: float = 0.05, *, dimension: int) -> float:
    """Return Vapnik's bound for every halfspace in `dimension` features, the intercept included.

    It is risk + 2E(1 + √(1 + risk/E)), with E = log(4τ(2m)/δ)/m and Cover's growth function τ.

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.vc(0.1, 1000, dimension=10), 4)
    0.4188
    """
    risk, m = arguments.number("risk", risk, 0, 1), arguments.count("m", m)
    below = np.arange(1, min(arguments.count("dimension", dimension), 2 * m))
    log_binomials = np.append(0.0, np.cumsum(np.log((2 * m - below) / below)))
    log_growth = math.log(2) + float(log_sum_exp(log_binomials))
    slack = (math.log(4) + log_growth - math.log(arguments.fraction("delta", delta))) / m
    return min(1.0, risk + 2 * slack * (1 + math.sqrt(1 + risk / slack)))


@elementwise
def mdl_guarantee(
    m: int,
    delta: float = 0.05,
    *,
    prior: float | None = None,
    bits: float | None = None,
    form: str = "realizable",
) -> float:
    """Bound the risk of the MDL rule, given that a hypothesis of this weight has no risk.

    The "realizable" form is log(1/(δp))/m, and the "hoeffding" form √(log(2/(δp)) / 2m).

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.mdl_guarantee(1000, bits=20), 4)
    0.0169
    """
    if arguments.choice("form", form, ("realizable", "hoeffding")) == "hoeffding":
        return occam(0.0, m, delta, prior=prior, bits=bits, form=form)
    nats = _nats(prior, bits) - math.log(arguments.fraction("delta", delta))
    return min(1.0, nats / arguments.count("m", m))


@elementwise
def srm_guarantee(
    risk: float,
    m: int,
    delta: float = 0.05,
    *,
    prior: float | None = None,
    bits: float | None = None,
) -> float:
    """Bound the risk of the SRM rule by a competitor's true `risk` plus 2√(log(2/(δp)) / m).

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> round(bounds.srm_guarantee(0.1, 1000, bits=20), 3)
    0.365
    """
    nats = _nats(prior, bits) + math.log(2) - math.log(arguments.fraction("delta", delta))
    slack = 2 * math.sqrt(nats / arguments.count("m", m))
    return min(1.0, arguments.number("risk", risk, 0, 1) + slack)


@elementwise
def sample_complexity(
    epsilon: float,
    delta: float = 0.05,
    *,
    size: int | None = None,
    bits: float | None = None,
    dimension: int | None = None,
    realizable: bool = False,
) -> int:
    """Return the least m at which a rule's guarantee is within `epsilon` of its competitor.

    Parameters
    ----------
    epsilon, delta : float
        The excess risk allowed, and the probability of failure.
    size, bits, dimension
        Give one: the size of a finite class (the rule minimises the empirical risk, and pays the
        slack of `cardinality` twice); the competitor's description length (`srm_guarantee`); or
        the features of a halfspace (the slack of `vc` at its worst, twice).
    realizable : bool
        Whether the competitor has no risk. The rule then returns a consistent hypothesis.

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> bounds.sample_complexity(0.1, size=1000, realizable=True)
    100
    """
    epsilon = arguments.fraction("epsilon", epsilon)
    if [size, bits, dimension].count(None) != 2:
        raise ValueError("Give exactly one of size=, bits= and dimension=.")

    def excess(m: int) -> float:
        if dimension is not None:
            slack = vc(0.0, m, delta, dimension=dimension) / 4
            return 4 * slack if realizable else 4 * (slack + math.sqrt(slack**2 + slack))
        length = bits if size is None else math.log2(arguments.count("size", size))
        if realizable:
            return mdl_guarantee(m, delta, bits=length)
        if size is None:
            return srm_guarantee(0.0, m, delta, bits=length)
        return 2 * cardinality(0.0, m, delta, size=size)

    low, high = 0, 1
    while excess(high) > epsilon:
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if excess(middle) > epsilon else (low, middle)
    return high


def majority_label(inputs: Iterable, labels: Iterable) -> Callable[[Iterable], list]:
    """Return the rule that gives each input the label that it most often had.

    An input never seen gets the commonest label overall. On a countable input space this rule
    is consistent, but no number of rows is enough for every distribution, so it has no bound.

    Examples
    --------
    >>> from gibbsbound import bounds
    >>> bounds.majority_label("aab", [1, 1, 0])("ab")
    [1, 0]
    """

    def identity(value: object) -> Hashable:
        return value if isinstance(value, Hashable) else tuple(np.ravel(np.array(value, object)))

    def rows(values: Iterable) -> Iterable:
        return np.asarray(values) if hasattr(values, "columns") else values

    inputs, labels = list(rows(inputs)), list(labels)
    if not labels or len(inputs) != len(labels):
        raise ValueError(f"There are {len(inputs)} inputs and {len(labels)} labels; pair them.")
    overall = Counter(labels).most_common(1)[0][0]
    votes: dict[Hashable, Counter] = {}
    for value, label in zip(inputs, labels, strict=True):
        votes.setdefault(identity(value), Counter({overall: 0}))[label] += 1
    winners = {value: counts.most_common(1)[0][0] for value, counts in votes.items()}
    return lambda values: [winners.get(identity(value), overall) for value in rows(values)]


def _nats(prior: float | None, bits: float | None) -> float:
    if (prior is None) == (bits is None):
        raise ValueError("Give exactly one of prior= (a weight) and bits= (a code length).")
    if prior is None:
        return arguments.number("bits", bits, 0) * math.log(2)
    return -math.log(arguments.positive("prior", prior, 1))


def _binomial_inverse(errors: int, m: int, nats: float) -> float:
    """Return the largest q at which `errors` or fewer have probability exp(−nats), rounded up."""
    if errors >= m:
        return 1.0
    # In logarithms, since δ·p can be far below the smallest float.
    counts = np.arange(errors + 1)
    log_binomials = np.append(0.0, np.cumsum(np.log((m - counts[:-1]) / counts[1:])))
    rounding = 1e-14 * (1 + math.sqrt(errors)) * (1 + nats + log_binomials.max())
    inside, outside = 0.0, 1.0
    while (middle := (inside + outside) / 2) not in (inside, outside):
        terms = log_binomials + counts * math.log(middle) + (m - counts) * math.log1p(-middle)
        if log_sum_exp(terms) + rounding < -nats:
            outside = middle
        else:
            inside = middle
    return outside
