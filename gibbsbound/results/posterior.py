"""Draws from the Gibbs posterior at one β."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound import notices, plots
from gibbsbound.arrays import Array
from gibbsbound.features.base import FeatureMap
from gibbsbound.features.design import Design
from gibbsbound.results import diagnostics
from gibbsbound.results.base import Result
from gibbsbound.results.display import Summary
from gibbsbound.results.ensemble import Ensemble
from gibbsbound.results.predictors import Gibbs, Mean, Probability, Vote
from gibbsbound.tables import cells, split
from gibbsbound.tables.outcomes import Continuous
from gibbsbound.tables.rows import Rows, labelled

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes

MOST_LIKELIHOODS = 2.5e8  # draws × rows, at 8 bytes each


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
    resampled : bool
        Whether the draws were resampled from a sweep's, as for a `Mixture`, so that some repeat.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> posterior = gb.sample(X, y, beta=100, seed=0)
    >>> dict(posterior.coefficients.sizes)
    {'chain': 4, 'draw': 1000, 'feature': 3}
    """

    beta: float
    problems: tuple[str, ...]
    swap_rates: Array
    round_trips: int
    features: FeatureMap
    coefficient_draws: Array
    risk_draws: Array
    resampled: bool = False
    rows: Rows | None = field(default=None, metadata={"saved": False})

    @property
    def converged(self) -> bool:
        """Whether every check passed. That is evidence of mixing, not proof."""
        return not self.problems

    @property
    def coefficients(self) -> "xr.DataArray":
        """The draws, (chain, draw[, class], feature), on the standardised features."""
        return self._dataset()["coefficients"]

    @property
    def empirical_risks(self) -> "xr.DataArray":
        """The empirical risk of each draw, (chain, draw)."""
        return self._dataset()["empirical_risk"]

    @property
    def gibbs(self) -> Gibbs:
        """The randomised predictor. It has no certified bound."""
        return Gibbs(self._ensemble, None)

    @property
    def vote(self) -> Vote:
        """The majority vote of the draws. It has no certified bound."""
        if not self.classes:
            raise AttributeError("A regression has no vote; use mean.")
        return Vote(self._ensemble, None)

    @property
    def mean(self) -> Mean | Probability:
        """A regression's mean prediction, unclipped, or under `Logistic` the mean probability."""
        if self.classes and not self.loss.probabilities:
            raise AttributeError("Only Logistic and the regression losses have a mean; use vote.")
        return (Probability if self.classes else Mean)(self._ensemble, None)

    def diagnostics(self) -> "pd.DataFrame":
        """Return the mean, sd, R-hat, bulk ESS and MCSE of the risk and of each coefficient."""
        import pandas as pd

        coefficients = self.coefficient_draws.reshape(*self.risk_draws.shape, -1)
        values = np.concatenate([self.risk_draws[..., None], coefficients], axis=2)
        moments = {"mean": values.mean(axis=(0, 1)), "sd": values.std(axis=(0, 1))}
        names = ["empirical_risk", *self._flat_names()]
        return pd.DataFrame(moments | diagnostics.statistics(values), index=names)

    def to_arviz(self, *, data: tuple[Any, Any] | None = None) -> Any:
        """Return the draws as the installed ArviZ takes them: InferenceData or a DataTree.

        It also has the m rows' observed targets and their pointwise log likelihood, for `az.loo`,
        at the noise for which this β is Bayes's. A loss without noise is Bayes's only at β = m,
        and elsewhere this warns. A file holds no rows, so for a loaded result pass the training
        rows as ``data=(X, y)``.
        """
        import xarray as xr

        groups, rows = {"posterior": self._dataset().copy(deep=True)}, self.rows
        if data is not None:
            whole = labelled(self.encoding, self.outcome, *data)
            rows = whole.part(split.others(len(whole), self.prior_indices))
        likelihood = self.loss.likelihood(len(self.classes))
        if rows is not None:
            coordinates = {"row": rows.indices}
            observed = rows.places if self.classes else rows.targets
            groups["observed_data"] = xr.Dataset({"y": ("row", observed.copy())}, coordinates)
        if rows is None or likelihood is None or self.grouped:
            return diagnostics.inference_data(groups)
        if len(rows) * self.risk_draws.size > MOST_LIKELIHOODS:
            notices.warn(
                "The log likelihood is left out, as too large. Use fewer draws.", UserWarning
            )
            return diagnostics.inference_data(groups)
        row_beta = self.beta / self.m if likelihood.noise_name else 1.0
        if not math.isclose(self.beta, row_beta * self.m):
            notices.warn(
                f"These draws are at beta = {self.beta:.4g}, but {self.loss!r} is Bayes's only at "
                f"{self.m:,}. az.loo and az.waic assume a Bayesian posterior, so are wrong here.",
                UserWarning,
            )
        blocks = self._ensemble.scores(rows.table, rows.indices)
        losses = np.concatenate(
            [self.loss.values(own, rows.targets[block]) for block, own in blocks]
        )
        values = (likelihood.constant(row_beta) - row_beta * losses).T.reshape(
            *self.risk_draws.shape, -1
        )
        coordinates |= {name: groups["posterior"][name].values for name in ("chain", "draw")}
        groups["log_likelihood"] = xr.Dataset(
            {"y": (("chain", "draw", "row"), values)}, coordinates
        )
        return diagnostics.inference_data(groups)

    def plot(
        self, *, ax: "Axes | None" = None, most: int = 20, label: str | None = None, **style: Any
    ) -> "Axes":
        """Plot the `most` largest coefficients, with 90% intervals, in matplotlib's `style`.

        Under the 0-1 loss, which ignores length, each draw is scaled to unit length.
        """
        draws = self._ensemble.coefficients.reshape(self.risk_draws.size, -1)
        if self.loss.is_error:
            draws = draws / np.maximum(np.linalg.norm(draws, axis=1, keepdims=True), 1e-300)
        name = "coefficient of a unit-length draw" if self.loss.is_error else "coefficient"
        return plots.coefficients(self._flat_names(), draws, most, name, (ax, label, style))

    def plot_boundaries(self, X: Any, y: Any, *, ax: "Axes | None" = None) -> "Axes":
        """Plot rows with two numeric columns, the vote's shares and some draws' boundaries."""
        return self._ensemble.plot(X, y, ax)

    @cached_property
    def _ensemble(self) -> Ensemble:
        draws, outcome = (
            self.coefficient_draws.reshape(-1, *self.coefficient_draws.shape[2:]),
            self.outcome,
        )
        if isinstance(outcome, Continuous):
            # Only a bound needs clipping.
            outcome = replace(outcome, low=-math.inf, high=math.inf)
        weights = np.full(len(draws), 1 / len(draws))
        return Ensemble(Design(self.encoding, self.features), draws, weights, outcome)

    def _flat_names(self) -> list[str]:
        names = self._ensemble.design.names
        if len(self.classes) <= 2:
            return names
        return [f"{cells.text(label)}: {name}" for label in self.classes for name in names]

    def _dataset(self) -> "xr.Dataset":
        import xarray as xr

        chains, draws = self.risk_draws.shape
        axes: dict[str, Any] = {"chain": range(chains), "draw": range(draws)}
        axes |= {"class": list(map(cells.text, self.classes))} if len(self.classes) > 2 else {}
        axes |= {"feature": self._ensemble.design.names}
        variables = {
            "coefficients": (tuple(axes), self.coefficient_draws),
            "empirical_risk": (("chain", "draw"), self.risk_draws),
        }
        return xr.Dataset(variables, axes)

    def _summary(self) -> Summary:
        chains, draws = self.risk_draws.shape
        resampled = "These draws were resampled from all the rungs of a sweep, so some are repeats."
        return Summary(
            f"Gibbs posterior of {self._subject()} at beta = {self.beta:.4g}",
            f"{chains} chains of {draws:,} draws, on {self._rows()}, with seed {self.seed}.",
            [
                ("", "mean", "sd"),
                ("empirical risk", f"{self.risk_draws.mean():.4f}", f"{self.risk_draws.std():.4f}"),
            ],
            [*[resampled] * self.resampled, verdict(self.problems, self.settings)],
        )


def verdict(problems: tuple[str, ...], settings: Mapping[str, Any]) -> str:
    """Say whether chains converged, and if not, why not and which `settings` to change."""
    if not problems:
        return "The convergence checks passed."
    cures = ["more effort"]
    cures += [f"a smaller {name}" for name in ("beta", "beta_max") if name in settings]
    cures += ["more draws"] * ("draws" in settings)
    cures += ["method='tempering'"] * (settings.get("method") == "metropolis")
    return (
        f"Not converged: {'; '.join(problems)}. Try {', '.join(cures)}, or certify, whose bound "
        "does not depend on mixing."
    )
