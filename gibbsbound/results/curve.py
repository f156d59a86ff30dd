"""The PAC-Bayes trade-off along β, from a density of states."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gibbsbound import plots
from gibbsbound.arrays import Array
from gibbsbound.bounds import pac_bayes
from gibbsbound.bounds.reweighting import DensityOfStates, Estimate, jackknife
from gibbsbound.results.base import Result

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Point(Estimate):
    """One β on the curve: `beta`, `log_z`, `empirical_risk`, `kl` and `bound_estimate`.

    Each estimate has a standard error, named ``*_se``. From a sampler, `bound_estimate` is right
    only if the chains mixed: it is not a certificate.
    """

    bound_estimate: float
    bound_estimate_se: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Curve(Result):
    """What the results of `sweep` share.

    Attributes
    ----------
    delta : float
        The probability with which the bound may fail.
    """

    delta: float

    @property
    def density(self) -> DensityOfStates:
        """The prior's mass at each empirical risk."""
        raise NotImplementedError

    @property
    def beta_max(self) -> float:
        """The coldest β on the curve."""
        return self.density.beta_max

    def at(self, beta: float) -> Point:
        """Return the point at any β from 0 to `beta_max`."""
        log_z, risks, kls = self.density.replicates(beta)
        bounds = np.array(list(map(self._bound, risks, kls)))
        estimates = (number for row in (log_z, risks, kls, bounds) for number in jackknife(row))
        return Point(float(beta), *estimates)

    @cached_property
    def best(self) -> Point:
        """The point with the least estimated bound."""

        def bound(beta: float) -> float:
            _, risks, kls = self.density.replicates(beta, rows=1)
            return self._bound(risks[0], kls[0])

        return self.at(self.least(bound))

    @property
    def turned(self) -> bool:
        """Whether the bound has clearly risen again by `beta_max`, so that `best` is its least."""
        best, last = self.best, self.at(self.beta_max)
        noise = 2 * math.hypot(best.bound_estimate_se, last.bound_estimate_se)
        return last.bound_estimate - best.bound_estimate > max(noise, 1e-3 * best.bound_estimate)

    def least(self, function: Callable[[float], float]) -> float:
        """Return the β up to `beta_max` that minimises a function, by ever finer grids."""
        grid = self._grid(30)
        for _ in range(5):
            place = int(np.argmin([function(beta) for beta in grid]))
            beta = float(grid[place])
            grid = np.linspace(grid[max(place - 1, 0)], grid[min(place + 1, len(grid) - 1)], 9)
        return beta

    def table(self, betas: ArrayLike | None = None) -> "pd.DataFrame":
        """Return a row of `Point` fields for each β. The default is a grid that includes `best`."""
        import pandas as pd

        chosen = np.union1d(self._grid(60), self.best.beta) if betas is None else np.ravel(betas)
        rows = [asdict(self.at(beta)) for beta in chosen]
        return pd.DataFrame(rows, columns=list(Point.__dataclass_fields__))

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the bound and the empirical risk along β, with bands of two standard errors."""
        table = self._plotted()
        curves = {
            label: (table[name], table[f"{name}_se"])
            for label, name in (
                (f"estimated bound ({self.settings['bound']})", "bound_estimate"),
                ("empirical risk", "empirical_risk"),
            )
        }
        best = (self.best.beta, self.best.bound_estimate)
        return plots.trade_off(table["beta"], curves, best, ax=ax)

    def plot_risk_against_kl(self, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the least empirical risk that each amount of KL can buy."""
        table = self.table()
        best = (self.best.kl, self.best.empirical_risk)
        return plots.risk_against_kl(table["kl"], table["empirical_risk"], best, ax=ax)

    def plot_density(self, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the density of states: the prior's mass at each empirical risk."""
        merged = DensityOfStates.exact(self.density.risks, self.density.log_masses[0], 0.0)
        return plots.density_of_states(merged.risks, merged.log_masses[0], ax=ax)

    def _bound(self, risk: float, kl: float) -> float:
        name, c = self.settings["bound"], self.settings["c"]
        return pac_bayes.by_name(name, self.m, self.delta, c)(risk, kl)

    def _grid(self, size: int) -> Array:
        if not self.beta_max:
            return np.zeros(1)
        hottest = min(self.beta_max / 100, math.sqrt(self.m) / 4)
        return np.append(0.0, np.geomspace(hottest, self.beta_max, size))

    def _plotted(self) -> "pd.DataFrame":
        if not self.beta_max:
            raise ValueError("This sweep has only beta = 0 to plot; use a larger beta_max.")
        return self.table().iloc[1:]

    def _best_table(self) -> list[tuple[str, ...]]:
        best = self.best
        return [
            ("at the best beta", "value", "standard error"),
            ("beta", f"{best.beta:.4g}", ""),
            ("empirical risk", f"{best.empirical_risk:.4f}", f"{best.empirical_risk_se:.4f}"),
            ("KL (nats)", f"{best.kl:.2f}", f"{best.kl_se:.2f}"),
            ("log Z", f"{best.log_z:.2f}", f"{best.log_z_se:.2f}"),
            ("estimated bound", f"{best.bound_estimate:.4f}", f"{best.bound_estimate_se:.4f}"),
        ]

    def _edge_note(self) -> list[str]:
        note = (
            "The bound has not clearly turned by the coldest beta, so a colder one may be better."
        )
        return [] if self.turned else [note]
