"""The PAC-Bayes trade-off along β, from a density of states."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gibbsbound import limits, plots
from gibbsbound.arrays import Array
from gibbsbound.bounds import pac_bayes
from gibbsbound.bounds.reweighting import DensityOfStates, Estimate, jackknife
from gibbsbound.bounds.statements import Statement
from gibbsbound.studies.result import Result

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

OwnBound = Callable[[float, float, int, float], float]  # of the risk, the KL, m and δ
CERTIFIED = "certified"
CLEAR_RISE = 1e-3  # of the bound


@dataclass(frozen=True)
class Point(Estimate):
    """One β on a curve. Each estimate has a standard error, named ``*_se``.

    Attributes
    ----------
    beta, log_z, kl : float
        The inverse temperature, log Z(β) and KL(Q‖P).
    empirical_risk : float
        The randomised predictor's mean loss.
    empirical_error : float
        Its error on the m rows by the measure that a certificate would bound, so clipped in a
        regression. Under the 0-1 loss it is the empirical risk.
    test_error, clipped_test_error : float or None
        Its error on any test rows, unclipped; and in a regression the clipped one, which the bound
        is about.
    bound_estimate : float
        Right only if the chains mixed: it is not a certificate. It is None, as is the
        `empirical_error`, for a `Problem` without `within`.
    bound : float or None
        The proven bound on the randomised predictor's error, if the sweep was by annealing.
    heat_capacity : float
        β² times the variance of the empirical risk, which is dKL/d(log β). It is about half the
        number of parameters that the rows pin down at this β.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> point = gb.sweep(X, y, seed=0).at(50)
    >>> point.empirical_risk < point.bound_estimate
    True
    """

    bound_estimate: float
    bound_estimate_se: float
    empirical_error: float
    empirical_error_se: float
    test_error: float | None
    clipped_test_error: float | None = field(default=None, kw_only=True)
    bound: float | None = field(default=None, kw_only=True)
    heat_capacity: float = field(default=math.nan, kw_only=True)
    heat_capacity_se: float = field(default=math.nan, kw_only=True)


def listed(values: ArrayLike, most: int, name: str = "betas") -> Array:
    """Return the values that a table is asked for, unless they are too many to finish."""
    if (flat := np.ravel(values)).size > most:
        raise ValueError(
            f"{flat.size:,} {name} are over the limit of {most:,} in one table. The curve is "
            "smooth, so take fewer and interpolate."
        )
    return flat


def bound_function(
    bound: str | OwnBound, statement: Statement, delta: float, c: float | None
) -> Callable[[Array, float], float]:
    """Return a bound as a function of statistics and the KL."""
    if bound == CERTIFIED or (statement.by_class and bound == "maurer"):
        return statement.bound
    if statement.by_class and not callable(bound):
        raise ValueError("Under Balanced the rows have unequal weights, so leave out bound=.")
    if callable(bound):
        return lambda statistics, kl: float(bound(float(statistics[0]), kl, statement.m, delta))
    named = pac_bayes.by_name(bound, statement.m, delta, c, (CERTIFIED,))
    return lambda statistics, kl: named(min(1.0, float(statistics[0])), kl)


def bound_name(bound: str | OwnBound) -> str:
    """Return what to call a bound."""
    return bound if isinstance(bound, str) else getattr(bound, "__name__", "own bound")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Curve(Result):
    """What the results of `sweep` share.

    Attributes
    ----------
    delta : float
        The probability with which the bound may fail.
    """

    delta: float
    statement: Statement  # what `certify` would state
    estimated: str  # the name of the bound that is estimated
    c: float | None  # Catoni's constant, for that
    own_bound: OwnBound | None = None
    own_bounds: Array | None = None  # its β, values and errors, for a file that holds no code

    def __post_init__(self) -> None:
        if self.own_bound is not None:
            points = list(map(self.at, self._grid(200)))
            tabulated = np.array([(p.beta, p.bound_estimate, p.bound_estimate_se) for p in points])
            object.__setattr__(self, "own_bounds", tabulated.T)
        super().__post_init__()

    @property
    def density(self) -> DensityOfStates:
        """The prior's mass at each empirical risk."""
        raise NotImplementedError

    @property
    def beta_max(self) -> float:
        """The coldest β on the curve."""
        return self.density.beta_max

    def reliable(self, beta: float) -> bool:
        """Whether the estimates at `beta` can be trusted."""
        return True

    def at(self, beta: float) -> Point:
        """Return the point at any β from 0 to `beta_max`."""
        bounds, estimate = self._bound_fields(beta), self.density.at(beta)
        heat, heat_error = self.density.heat_capacity(beta)
        nats, (tested, clipped) = self._rounding(beta), self._test_errors(beta)
        estimate = replace(
            estimate,
            log_z_se=math.hypot(estimate.log_z_se, nats),
            kl_se=math.hypot(estimate.kl_se, nats),
        )
        if estimate.kl_se == math.inf and bounds["bound_estimate"] is not None:
            bounds["bound_estimate_se"] = math.inf
        return Point(
            **vars(estimate), **bounds, test_error=tested, clipped_test_error=clipped,
            heat_capacity=heat, heat_capacity_se=heat_error,
        )  # fmt: skip

    @cached_property
    def best(self) -> Point:
        """The point with the least bound, or under ``miss_at_most`` the best proven for that."""
        return self.at(self.least(self._objective))

    @property
    def turned(self) -> bool:
        """Whether the bound has clearly risen again by `beta_max`, so that `best` is its least."""
        best, last = self.best, self.at(self.beta_max)
        noise = 2 * math.hypot(best.bound_estimate_se, last.bound_estimate_se)
        rise = last.bound_estimate - best.bound_estimate
        return rise > max(noise, CLEAR_RISE * (best.bound_estimate - self.outcome.floor))

    def least(self, function: Callable[[float], float]) -> float:
        """Return the β up to `beta_max` that minimises a function, by ever finer grids."""
        grid = self._grid(30)
        for _ in range(5):
            place = int(np.argmin([function(beta) for beta in grid]))
            beta = float(grid[place])
            grid = np.linspace(grid[max(place - 1, 0)], grid[min(place + 1, len(grid) - 1)], 9)
        return beta

    def table(
        self, betas: ArrayLike | None = None, *, bounds: Iterable[str | OwnBound] = ()
    ) -> "pd.DataFrame":
        """Return the fields of `Point` for each β, and whether that β is `reliable`.

        Parameters
        ----------
        betas : array_like, optional
            The default is a grid that includes `best`.
        bounds : list, optional
            More bounds, as `sweep` takes them, each of which gets a column under its name.
            "catoni" uses the sweep's `c`.
        """
        import pandas as pd

        chosen = (
            np.union1d(self._grid(60), self._landmark[1].beta)
            if betas is None
            else listed(betas, limits.BETAS)
        )
        extra = {bound_name(b): b for b in ([bounds] if isinstance(bounds, str) else bounds)}
        rows = []
        for beta in chosen:
            _, risks, kls = (replicates[:1] for replicates in self.density.replicates(beta))
            statistics = self._statistics(beta, risks)
            values = {name: self._bound(beta, statistics, kls, b)[0] for name, b in extra.items()}
            rows.append(asdict(self.at(beta)) | values | {"reliable": self.reliable(beta)})
        table = pd.DataFrame(rows, columns=[*Point.__dataclass_fields__, *extra, "reliable"])
        unknown = [name for name, value in vars(self.at(0.0)).items() if value is None]
        return table.drop(columns=unknown)

    def plot(self, *, ax: "Axes | None" = None, label: str | None = None, **style: Any) -> "Axes":
        """Plot the bound along β, with the empirical and any held-out error.

        A proven bound is a thick line under a hatched region, which it rules out. Estimates have
        bands two standard errors wide, and crosses where they cannot be trusted.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw.
        label : str, optional
            Give one to overlay several paths. Each then has one colour, for its bound and its
            held-out error, or its empirical error if there are no test rows.
        **style
            Matplotlib's keywords for a line, such as `color` and `linewidth`.
        """
        table = self._plotted()
        proven = "bound" in table
        names = {"bound_estimate": f"estimated bound ({self.estimated})"}
        names = {"bound": "proven bound"} if proven else names
        tested = "test_error" in table or "clipped_test_error" in table
        if label is None or not tested:
            names["empirical_error"] = "empirical risk" if self.loss.is_error else "empirical error"
        if tested and "test_error" not in table:
            names["clipped_test_error"] = "held-out error"
        if self._is_clipped:
            names = {
                name: re.sub(r"( \(.*)?$", r", clipped\1", text, count=1)
                for name, text in names.items()
            }
        names |= {"test_error": "held-out error"} if "test_error" in table else {}
        curves = {text: (table[name], table.get(f"{name}_se", 0.0)) for name, text in names.items()}
        best = self.best.beta, getattr(self.best, "bound" if proven else "bound_estimate")
        trusted, measure = table["reliable"] | proven, self.outcome.unbounded().measure
        return plots.trade_off(
            table["beta"], curves, best, trusted, measure, proven, (ax, label, style)
        )

    def plot_risk_against_kl(
        self, *, ax: "Axes | None" = None, label: str | None = None, **style: Any
    ) -> "Axes":
        """Plot the least empirical risk that each amount of KL can buy. See `plot` for the rest."""
        table, (name, point) = self.table(), self._landmark
        best = name, (point.kl, point.empirical_risk)
        columns = table["kl"], table["empirical_risk"], table["reliable"]
        return plots.risk_against_kl(*columns, best, (ax, label, style))

    def plot_heat_capacity(
        self, *, ax: "Axes | None" = None, label: str | None = None, **style: Any
    ) -> "Axes":
        """Plot the heat capacity along β, with two standard errors. See `plot` for the rest."""
        table = self._plotted()
        columns = (
            table["beta"],
            table["heat_capacity"],
            table["heat_capacity_se"],
            table["reliable"],
        )
        return plots.heat_capacity(*columns, (ax, label, style))

    def plot_density(
        self, *, ax: "Axes | None" = None, label: str | None = None, **style: Any
    ) -> "Axes":
        """Plot the prior's mass at each empirical risk, or in each narrow bin of a real one."""
        merged = DensityOfStates.exact(self.density.risks, self.density.log_masses[0], 0.0)
        return plots.density_of_states(merged.risks, merged.log_masses[0], (ax, label, style))

    @property
    def _landmark(self) -> tuple[str, Point]:
        """The point that is meant where no β is given, and its name."""
        return "least bound", self.best

    @property
    def _hottest(self) -> float:
        """A β at which the posterior is still nearly the prior."""
        return math.sqrt(self.m) / 4 / self.outcome.scale

    def _bound_fields(self, beta: float) -> dict[str, Any]:
        """Return the fields of a `Point` that need a bound."""
        proven, (_, risks, kls) = self._proven(beta), self.density.replicates(beta)
        statistics = self._statistics(beta, risks)
        bound, bound_se = self._bound(beta, statistics, kls)
        error, error_se = jackknife(self.outcome.unscaled(statistics[:, 0]))
        return {
            "bound": proven, "bound_estimate": bound, "bound_estimate_se": bound_se,
            "empirical_error": error, "empirical_error_se": error_se,
        }  # fmt: skip

    def _objective(self, beta: float) -> float:
        """Return what `best` minimises."""
        _, risks, kls = self.density.replicates(beta, rows=1)
        return self._bound(beta, self._statistics(beta, risks), kls)[0]

    def _statistics(self, beta: float, risks: Array) -> Array:
        """Return the statement's statistics, for the same replicates as the `risks`."""
        return np.minimum(risks, 1.0)[:, None]

    def _proven(self, beta: float) -> float | None:
        return None

    def _test_errors(self, beta: float) -> tuple[float | None, float | None]:
        """Return the error on the test rows, and the clipped one."""
        return None, None

    def _rounding(self, beta: float) -> float:
        """Return the nats by which the samplers' float32 may have moved log Z."""
        return 0.0

    def _bound(
        self, beta: float, statistics: Array, kls: Array, bound: str | OwnBound | None = None
    ) -> tuple[float, float]:
        if bound is None and self.own_bound is None and self.own_bounds is not None:
            betas, values, errors = self.own_bounds
            return float(np.interp(beta, betas, values)), float(np.interp(beta, betas, errors))
        chosen = bound or self.own_bound or self.estimated
        function = bound_function(chosen, self.statement, self.delta, self.c)
        return jackknife(self.outcome.unscaled(np.array(list(map(function, statistics, kls)))))

    def _grid(self, size: int) -> Array:
        if not self.beta_max:
            return np.zeros(1)
        hottest = min(self.beta_max / 100, self._hottest)
        return np.append(0.0, np.geomspace(hottest, self.beta_max, size))

    def _plotted(self) -> "pd.DataFrame":
        if not self.beta_max:
            raise ValueError("This sweep has only beta = 0 to plot; use a larger beta_max.")
        return self.table().iloc[1:]
