"""Draws from the Gibbs posterior at one β."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound import plots
from gibbsbound.arrays import Array
from gibbsbound.features.design import Design
from gibbsbound.features.monomials import FeatureMap
from gibbsbound.results import diagnostics
from gibbsbound.results.base import Result
from gibbsbound.results.display import Summary
from gibbsbound.results.predictors import Ensemble, Gibbs, Vote

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(Result):
    """Draws from Q_β, as `sample` and `Path.posterior` return them.

    Attributes
    ----------
    beta : float
        The inverse temperature.
    problems : tuple of str
        Why the draws cannot be trusted, if they cannot.
    swap_rates : ndarray
        Between each rung and the next. It is empty for plain Metropolis.
    round_trips : int
        Journeys from the prior to the coldest rung and back, over all chains.
    """

    beta: float
    problems: tuple[str, ...]
    swap_rates: Array
    round_trips: int
    features: FeatureMap
    coefficient_draws: Array
    risk_draws: Array

    @property
    def converged(self) -> bool:
        """Whether every check passed. That is evidence of mixing, not proof."""
        return not self.problems

    @property
    def coefficients(self) -> "xr.DataArray":
        """The draws, (chain, draw, feature), as coefficients of the standardised features."""
        return self._dataset()["coefficients"]

    @property
    def empirical_risks(self) -> "xr.DataArray":
        """The empirical risk of each draw, (chain, draw)."""
        return self._dataset()["empirical_risk"]

    @property
    def gibbs(self) -> Gibbs:
        """The randomised classifier. It has no certified bound."""
        return Gibbs(self._ensemble, self.classes, None)

    @property
    def vote(self) -> Vote:
        """The majority vote of the draws. It has no certified bound."""
        return Vote(self._ensemble, self.classes, None)

    def diagnostics(self) -> "pd.DataFrame":
        """Return the mean, sd, R-hat, bulk ESS and MCSE of the risk and of each coefficient."""
        import pandas as pd

        values = np.concatenate([self.risk_draws[..., None], self.coefficient_draws], axis=2)
        moments = {"mean": values.mean(axis=(0, 1)), "sd": values.std(axis=(0, 1))}
        names = ["empirical_risk", *self._ensemble.design.names]
        return pd.DataFrame(moments | diagnostics.statistics(values), index=names)

    def to_arviz(self) -> Any:
        """Return the draws as the installed ArviZ takes them: InferenceData or a DataTree."""
        return diagnostics.inference_data(self._dataset().copy(deep=True))

    def plot(self, *, ax: "Axes | None" = None, most: int = 20) -> "Axes":
        """Plot the `most` largest coefficients of the unit-length draws, with 90% intervals."""
        draws = self._ensemble.coefficients
        lengths = np.maximum(np.linalg.norm(draws, axis=1, keepdims=True), 1e-300)
        return plots.coefficients(self._ensemble.design.names, draws / lengths, most=most, ax=ax)

    def plot_boundaries(self, X: Any, y: Any, *, ax: "Axes | None" = None) -> "Axes":
        """Plot rows with two numeric columns, the vote's shares and some draws' boundaries."""
        return self._ensemble.plot(X, y, self.classes, ax)

    @cached_property
    def _ensemble(self) -> Ensemble:
        draws = self.coefficient_draws.reshape(-1, self.features.size)
        weights = np.full(len(draws), 1 / len(draws))
        return Ensemble(Design(self.encoding, self.features), draws, weights)

    def _dataset(self) -> "xr.Dataset":
        import xarray as xr

        chains, draws = self.risk_draws.shape
        variables = {
            "coefficients": (("chain", "draw", "feature"), self.coefficient_draws),
            "empirical_risk": (("chain", "draw"), self.risk_draws),
        }
        names = self._ensemble.design.names
        return xr.Dataset(
            variables, {"chain": range(chains), "draw": range(draws), "feature": names}
        )

    def _summary(self) -> Summary:
        chains, draws = self.risk_draws.shape
        return Summary(
            f"Gibbs posterior of {self.settings['model']} at beta = {self.beta:.4g}",
            f"{chains} chains of {draws:,} draws, on {self._rows()}, with seed {self.seed}.",
            [
                ("", "mean", "sd"),
                ("empirical risk", f"{self.risk_draws.mean():.4f}", f"{self.risk_draws.std():.4f}"),
            ],
            [verdict(self.problems)],
        )


def verdict(problems: tuple[str, ...]) -> str:
    """Say whether chains converged, and if not, why not and what to try."""
    if not problems:
        return "The convergence checks passed."
    return (
        f"Not converged: {'; '.join(problems)}. Try more effort, a smaller beta, tempering "
        "rather than plain Metropolis, or certify, whose bound does not depend on mixing."
    )
