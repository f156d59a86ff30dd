"""Draws from the Gibbs posterior at one β."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound import notices, plots
from gibbsbound.arrays import Array
from gibbsbound.bounds.pareto import GOOD_INDEX
from gibbsbound.certificates.own_loss import LossGibbs
from gibbsbound.certificates.predictors import Gibbs, Mean, Probability, Vote
from gibbsbound.display import Summary
from gibbsbound.features import Design, FeatureMap
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.losses.likelihoods import GaussianNoise
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.problems.parameters import Parameters
from gibbsbound.streams import Purpose, stream
from gibbsbound.studies.result import Result
from gibbsbound.sweeps import diagnostics, groups
from gibbsbound.sweeps.mixing import predictions, verdict
from gibbsbound.sweeps.predictive import Predictive, warn_of_tails
from gibbsbound.tables import cells, split
from gibbsbound.tables.outcomes import Incurred
from gibbsbound.tables.rows import Rows, labelled

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes

MOST_LIKELIHOODS = 2.5e8  # draws × rows, at 8 bytes each
MOST_SHOWN = 12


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
    prior: LatentPrior | None = None  # unless the draws are of several classes
    beta_draws: Array | None = None  # each draw's own, if the noise has a prior
    probes: Array | None = None  # see `Draws`
    whole: Rows | None = None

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
        return (LossGibbs if isinstance(self.outcome, Incurred) else Gibbs)(self._ensemble, None)

    @property
    def vote(self) -> Vote:
        """The majority vote of the draws. It has no certified bound."""
        if not self._together.outcome.classes:
            raise AttributeError("A regression has no vote; use mean.")
        return Vote(self._together, None)

    @property
    def mean(self) -> Mean | Probability:
        """A regression's mean prediction, unclipped, or else the mean probability."""
        if self.classes and not self.loss.probabilities:
            raise AttributeError(f"There is no mean under {self.loss!r}; use vote.")
        return (Probability if self.classes else Mean)(self._together, None)

    def diagnostics(self) -> "pd.DataFrame":
        """Return the mean, sd, R-hat, bulk ESS and MCSE of the risk and of each coefficient.

        Where the class is not linear, some rows' scores take the place of the coefficients.
        """
        import pandas as pd

        coefficients = self.coefficient_draws.reshape(*self.risk_draws.shape, -1)
        scorer, names = self.features.scorer, self._flat_names()
        if not (scorer.is_linear or self._is_posed):
            coefficients = (
                coefficients[..., :0]
                if self.probes is None
                else predictions(scorer, self.probes, coefficients, self.loss.is_error)
            )
            names = [f"prediction {number + 1}" for number in range(coefficients.shape[2])]
        values = np.concatenate([self.risk_draws[..., None], coefficients], axis=2)
        moments = {"mean": values.mean(axis=(0, 1)), "sd": values.std(axis=(0, 1))}
        names = ["empirical_risk", *names]
        return pd.DataFrame(moments | diagnostics.statistics(values), index=names)

    def loo(
        self, X: Any = None, y: Any = None, noise: float | None = None, *, groups: Any = None
    ) -> Any:
        """Return ArviZ's `ELPDData` for leaving out each row or group, which `az.compare` takes.

        Unlike `az.loo` on `to_arviz`, it is right at any β. Every row is scored, in its order.
        One that only gave the prior its scales is scored as a new row. Those whose labels the prior
        read cannot be scored, and this then warns.
        Parameters
        ----------
        X, y, groups
            All the rows that were sampled on, in the same order, which only a loaded result needs.
        noise : float, optional
            The noise that a row's density is read at. The default is that for which β is Bayes's.

        Warns
        -----
        ConvergenceWarning
            If the importance weights of some rows have too heavy a tail.
        """
        draws, (whole, rows) = self._predictive(noise), self._training(X, y, groups)
        if draws.likelihood is None:
            raise ValueError(f"{self.loss!r} is no likelihood. For errors, use path.predictive.")
        left_out, fitted = draws.left_out(rows), replace(draws, is_normal=False).tested(rows)
        scores = np.empty((3, len(whole)))
        scores[:, rows.indices] = -left_out.log_losses, -fitted.log_losses, left_out.tail_indices
        if self.prior_rows and self.prior_read_labels:
            notices.warn(
                f"Only {self._rows()} are scored, since the prior may have read the labels of the "
                "others. Compare this only with scores of the same rows: of the same seed and "
                "prior_rows.",
                UserWarning,
            )
        elif self.prior_rows:
            new, rows = draws.tested(whole.part(self.prior_indices)), whole
            scores[:, self.prior_indices] = -new.log_losses, -new.log_losses, new.tail_indices
        logs, fitted_logs, tails = (rows.unit_means(values[rows.indices]) for values in scores)
        if bad := int(np.sum(tails > GOOD_INDEX)):
            warn_of_tails(
                f"for {bad:,} of the {len(tails):,} {'groups' if self.grouped else 'rows'}"
            )
        names = rows.indices if rows.groups is None else np.unique(rows.groups)
        return diagnostics.elpd_data(logs, fitted_logs, tails, names, self.risk_draws.size)

    def to_arviz(self, *, data: Any = None) -> Any:
        """Return the draws as the installed ArviZ takes them: InferenceData or a DataTree.

        It has `posterior`, and unless the model is a mixture `prior` and `log_prior`. For the m
        rows it has `observed_data`, `log_likelihood`, `posterior_predictive` and
        `prior_predictive`, at the noise for which this β is Bayes's, with a class as its place
        in `classes`. A loss without noise is Bayes's only at β = m, and elsewhere this warns. A
        file holds no rows, so for a loaded result pass the training rows as ``data=(X, y)``.
        A `Problem` has its parameters under their own names, a `prior` and any `log_likelihood`.
        """
        import xarray as xr

        datasets, rows = {"posterior": self._dataset().copy(deep=True)}, None
        if isinstance(self.features, Parameters):
            datasets = groups.by_name(datasets["posterior"], self.features)
        rng, draws = stream(self.seed, Purpose.PREDICTIVE), self._predictive(None, distinct=False)
        if self.prior is not None:
            datasets |= groups.of_prior(datasets["posterior"], self.prior, rng)
        given = self.encoding.unpacked("data", data)
        whole = self.whole if given is None else self._in_order(given[0], given[1], None)
        if whole is not None and not getattr(self.encoding, "refusal", ""):
            rows = whole.part(split.others(len(whole), self.prior_indices))
        if rows is not None and not self._is_posed:
            observed = rows.places if self.classes else rows.targets
            variables = {"y": ("row", observed.copy())}
            datasets["observed_data"] = xr.Dataset(variables, {"row": rows.indices})
        if rows is None or draws.likelihood is None or self.grouped:
            return diagnostics.inference_data(datasets)
        if len(rows) * self.risk_draws.size > MOST_LIKELIHOODS:
            notices.warn(
                "The log likelihood and the predictive draws are left out, as too large. Use fewer "
                "draws, or for leave-one-out this result's own loo.",
                UserWarning,
            )
            return diagnostics.inference_data(datasets)
        if not math.isclose(draws.betas[0], draws.row_betas[0] * self.m):
            notices.warn(
                f"These draws are at beta = {self.beta:.4g}, but {self.loss!r} is Bayes's only at "
                f"{self.m:,}. az.loo and az.waic assume a Bayesian posterior, so are wrong here: "
                "use this result's own loo.",
                UserWarning,
            )
        return diagnostics.inference_data(datasets | groups.of_rows(datasets, draws, rows, rng))

    def plot(
        self, *, ax: "Axes | None" = None, most: int = 20, label: str | None = None, **style: Any
    ) -> "Axes":
        """Plot the `most` largest coefficients, with 90% intervals, in matplotlib's `style`.

        Under the 0-1 loss, which ignores length, each draw is scaled to unit length.
        """
        draws = self._ensemble.coefficients.reshape(self.risk_draws.size, -1)
        if scale_free := self.loss.is_error and self.features.scorer.is_linear:
            draws = draws / np.maximum(np.linalg.norm(draws, axis=1, keepdims=True), 1e-300)
        name = "unit-length coefficient" if scale_free else "coefficient"
        return plots.coefficients(self._flat_names(), draws, most, name, (ax, label, style))

    def plot_boundaries(self, X: Any, y: Any, *, ax: "Axes | None" = None) -> "Axes":
        """Plot rows with two numeric columns, the vote's shares and some draws' boundaries."""
        return self._ensemble.plot(X, y, ax)

    def _training(self, X: Any, y: Any, groups: Any) -> tuple[Rows, Rows]:
        """Return all the rows that were sampled on, and the m among them."""
        if X is None and self.whole is None:
            raise ValueError("A file holds no rows, so pass those that were sampled on.")
        if X is None and self._is_posed:
            X = self.whole.table.data  # type: ignore[union-attr]
        whole = self._in_order(X, y, groups) if X is not None or self._is_posed else self.whole
        assert whole is not None
        if groups is None and self.whole is not None:
            whole = replace(whole, groups=self.whole.groups)
        if self.grouped != (whole.groups is not None):
            raise ValueError(f"This was sampled {'with' if self.grouped else 'without'} groups=.")
        rows = whole.part(split.others(len(whole), self.prior_indices))
        if rows.units != self.m:
            raise self._other_rows()
        return whole, rows

    def _in_order(self, X: Any, y: Any, groups: Any) -> Rows:
        whole = labelled(self.encoding, self.outcome, X, y, groups, warn=False)
        moved = self.order is not None and not np.allclose(whole.order(), self.order, 0, 1e-4)
        if moved or len(whole) <= self.prior_indices.max(initial=0):
            raise self._other_rows()
        return whole

    def _other_rows(self) -> ValueError:
        return ValueError(
            f"These are not the training rows, which were {self._rows()}, or they have been "
            "reordered. Pass all of them, in their order; other rows go in test=."
        )

    def _predictive(self, noise: float | None, distinct: bool = True) -> Predictive:
        """Return the draws to be scored at a `noise`, by default with any repeats merged."""
        draws, likelihood = self._ensemble.coefficients, self.loss.likelihood(len(self.classes))
        betas = np.full(len(draws), self.beta) if self.beta_draws is None else self.beta_draws
        if likelihood is None and noise is not None:
            raise ValueError(f"{self.loss!r} has no level of noise. Drop noise=.")
        row_betas = betas / self.m
        if likelihood is not None and (noise is not None or not likelihood.noise_name):
            row_betas = np.full(len(draws), likelihood.row_beta(noise))
        new = np.ones(len(draws), bool)
        if distinct:
            new[1:] = (draws[1:] != draws[:-1]).reshape(len(draws) - 1, draws[0].size).any(axis=1)
            new[1:] |= betas[1:] != betas[:-1]
        weights = np.diff(np.flatnonzero(new), append=len(new)) / len(new)
        gaussian = self.prior is not None and self.prior.transport.is_linear
        gaussian = gaussian and isinstance(likelihood, GaussianNoise)
        return Predictive(
            replace(self._ensemble, coefficients=draws[new], weights=weights), self.loss,
            self.risk_draws.ravel()[new], betas[new], row_betas[new], self.energy_costs,
            gaussian and self.features.scorer.is_linear and self.beta_draws is None,
        )  # fmt: skip

    @cached_property
    def _ensemble(self) -> Ensemble:
        draws = self.coefficient_draws.reshape(-1, *self.coefficient_draws.shape[2:])
        weights = np.full(len(draws), 1 / len(draws))
        return Ensemble(
            Design(self.encoding, self.features), draws, weights, self.outcome.unbounded()
        )

    @property
    def _together(self) -> Ensemble:
        """The draws as they predict together, which no loss of the user's judges."""
        if not isinstance(self.outcome, Incurred):
            return self._ensemble
        return replace(self._ensemble, outcome=self.outcome.prediction())

    def _flat_names(self) -> list[str]:
        names = self._ensemble.design.names
        if self.coefficient_draws.ndim == 3:
            return names
        return [f"{cells.text(label)}: {name}" for label in self.classes for name in names]

    def _dataset(self) -> "xr.Dataset":
        import xarray as xr

        chains, draws = self.risk_draws.shape
        axes: dict[str, Any] = {"chain": range(chains), "draw": range(draws)}
        axes |= (
            {"class": list(map(cells.text, self.classes))}
            if self.coefficient_draws.ndim > 3
            else {}
        )
        axes |= {"feature": self._ensemble.design.names}
        variables = {
            "coefficients": (tuple(axes), self.coefficient_draws),
            "empirical_risk": (("chain", "draw"), self.risk_draws),
        }
        if self.beta_draws is not None and (likelihood := self.loss.likelihood(len(self.classes))):
            noises = np.array(list(map(likelihood.noise, self.beta_draws / self.m)))
            variables["noise"] = ("chain", "draw"), noises.reshape(chains, draws)
        return xr.Dataset(variables, axes)

    def _parameter_rows(self) -> list[tuple[str, ...]]:
        """Return the mean and the sd of a problem's first few parameters."""
        names, draws = self._flat_names() if self._is_posed else [], self._ensemble.coefficients.T
        rows = [
            (name, f"{w.mean():.4g}", f"{w.std():.4g}")
            for name, w in zip(names, draws, strict=False)
        ]
        return [*rows[:MOST_SHOWN], *[("...", "", "")] * (len(rows) > MOST_SHOWN)]

    def _summary(self) -> Summary:
        chains, draws = self.risk_draws.shape
        resampled = "These draws were resampled from all the rungs of a sweep, so some are repeats."
        return Summary(
            f"Gibbs posterior of {self._subject()} at beta = {self.beta:.4g}",
            f"{chains} chains of {draws:,} draws, on {self._rows()}, with seed {self.seed}.",
            [
                ("", "mean", "sd"),
                ("empirical risk", f"{self.risk_draws.mean():.4f}", f"{self.risk_draws.std():.4f}"),
                *self._parameter_rows(),
            ],
            [
                *[resampled] * self.resampled,
                *["Each group counts once."] * self.grouped,
                verdict(self.problems, self.settings),
            ],
        )
