"""The result of a sweep by parallel tempering."""

import math
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gibbsbound import arguments, limits, notices, plots
from gibbsbound.arrays import Array, log_sum_exp, normalized
from gibbsbound.bounds.pareto import GOOD_INDEX
from gibbsbound.bounds.reweighting import DensityOfStates, mix
from gibbsbound.display import Summary
from gibbsbound.features import FeatureMap
from gibbsbound.streams import Purpose, stream
from gibbsbound.sweeps import diagnostics
from gibbsbound.sweeps.curve import Curve, listed
from gibbsbound.sweeps.draws import (
    Draws,
    Rungs,
    common_features,
    predictions,
    resample,
    split_r_hat,
)
from gibbsbound.sweeps.posterior import Posterior, verdict
from gibbsbound.sweeps.predictive import warn_of_tails
from gibbsbound.tables.rows import Rows, labelled

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

DIAGNOSED_COEFFICIENTS = 8  # on each rung: the worst by a quick R-hat go to ArviZ
PREDICTIVE_SCORES = 2.5e6  # rows × draws at each β, as far as these limits on the draws allow:
PREDICTIVE_DRAWS = 600, 4000
HOTTEST_ROW_BETA = 0.004  # for two classes, a noise rate of 0.499


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Path(Curve):
    """Estimates of the Gibbs posterior at every β up to `beta_max`, as `sweep` returns them.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> path = gb.sweep(X, y, seed=0)
    >>> path.at(10).kl < path.best.kl
    True
    >>> ax = path.plot()
    """

    parts: tuple[Rungs, ...]
    densities: tuple[DensityOfStates, ...]
    needed_beta: float | None = None  # up to which it was meant to be reliable, if not all the way
    energy_costs: tuple[float, ...] | None = None  # the classes' weights, if not the loss's own
    whole: Rows | None = field(default=None, metadata={"saved": False})

    @cached_property
    def density(self) -> DensityOfStates:
        """The prior's mass at each empirical risk, over all classes."""
        return mix(self.densities, [part.log_weight for part in self.parts])

    @property
    def problems(self) -> tuple[str, ...]:
        """Why the estimates cannot be trusted, if they cannot."""
        return self._faults_up_to(self.beta_max if self.needed_beta is None else self.needed_beta)

    @property
    def converged(self) -> bool:
        """Whether every check passed, which is evidence of mixing and not proof.

        That is up to the `beta_max` that was given, or else to a little past the best β.
        """
        return not self.problems

    @property
    def swap_rates(self) -> Array:
        """The swap rate between each rung and the next, class after class."""
        return np.concatenate([np.zeros(0), *(part.swap_rates for part in self._chains)])

    @property
    def round_trips(self) -> int:
        """Journeys from the prior to the coldest rung and back, in the class with fewest."""
        return min((part.round_trips for part in self._chains), default=0)

    def certificate(self, beta: float | str | None = None) -> Any:
        """Return a `Certificate` at `beta`, if the sweep was by annealing."""
        raise ValueError(
            "Tempering gives estimates, not certificates. Use sweep(..., method='annealing')."
        )

    def reliable(self, beta: float) -> bool:
        """Whether `beta` was reached, and all the rungs needed for it passed every check."""
        return beta <= self.beta_max and not self._faults_up_to(beta)

    def class_masses(self, betas: ArrayLike | None = None) -> "pd.DataFrame":
        """Return the posterior mass of each class of a mixture, with a row for each β."""
        import pandas as pd

        chosen = self._grid(60) if betas is None else listed(betas, limits.BETAS)
        masses = [normalized(self._class_log_z(beta)) for beta in chosen]
        names = [part.name for part in self.parts]
        return pd.DataFrame(masses, index=pd.Index(chosen, name="beta"), columns=names)

    def posterior(self, beta: float | str | None = None, *, draws: int | None = None) -> Posterior:
        """Return draws at `beta` (by default the best), resampled from those of all the rungs.

        A mixture's draws are coefficients of its highest-degree monomials or, if it has other
        classes, of all its features side by side. `draws`, for each chain, defaults to the
        number that the sweep kept on each rung.
        """
        return self._mixed(np.array([self._chosen(beta)]), draws)

    def predictive(
        self,
        X: Any,
        y: Any,
        betas: ArrayLike | None = None,
        noise: float | None = None,
        test: tuple[Any, ...] | None = None,
        *,
        groups: Any = None,
    ) -> "pd.DataFrame":
        """Return how well each β predicts rows that it has not seen, without refitting.

        Parameters
        ----------
        X, y, groups
            All the rows that were swept, in the same order. With groups, a group is left out.
        betas : array_like, optional
            The default is 30 temperatures up to `beta_max`.
        noise : float, optional
            The noise that the log loss is read at. By default each β is read at the noise for
            which it is Bayes's, so give one to ask whether tempering helps a fixed model.
        test : (X, y) or (X, y, groups), optional
            Other rows to score.

        Returns
        -------
        DataFrame
            A row for each `beta`. `loo_log_loss` is in nats a row. `loo_error` is one draw's, and
            `loo_vote_error` the vote's or a regression's mean's, unclipped. Each
            has a standard error over the rows, ``*_se``, and `loo_log_loss_mcse` is the error from
            the draws alone. `pareto_k` is the worst tail index of a row's weights. Test rows add
            the same columns as ``test_*``. A β is `reliable` if it mixed and no index is over 0.7.

        Warns
        -----
        ConvergenceWarning
            If some β is not reliable.
        """
        import pandas as pd

        if test is not None and not (isinstance(test, tuple) and len(test) in (2, 3)):
            raise ValueError("test must be a pair (X, y) of rows that are not in the sample.")
        rows = self.posterior(0.0, draws=1)._training(X, y, groups)[1]
        others = None if test is None else labelled(self.encoding, self.outcome, *test)
        size = np.clip(PREDICTIVE_SCORES / (len(rows) + len(others or ())), *PREDICTIVE_DRAWS)
        records, costs = [], self.outcome.costs
        for beta in self._grid(30)[1:] if betas is None else listed(betas, limits.SCORED_BETAS):
            posterior = self.posterior(beta, draws=int(size) // len(self.parts[0].risks))
            draws, record = posterior._predictive(noise), {"beta": float(beta)}
            found = draws.left_out(rows)
            record |= found.means("loo", costs) | {"pareto_k": found.tail_indices.max()}
            if others is not None:
                found = draws.tested(others)
                record |= found.means("test", costs) | {"test_pareto_k": found.tail_indices.max()}
            records.append(record)
        if not records:
            raise ValueError("There is no beta above 0 to score; use a larger beta_max.")
        table = pd.DataFrame(records)
        heavy = (table.filter(like="pareto_k") > GOOD_INDEX).any(axis=1)
        mixed = table["beta"].clip(upper=self.beta_max).map(self.reliable)
        if heavy.any():
            warn_of_tails(f"at {heavy.sum()} of the betas, from {table['beta'][heavy].min():.4g}")
        if not mixed.all():
            notices.warn(
                f"The draws are not reliable from beta = {table['beta'][~mixed].min():.4g}. Sweep "
                "by tempering with beta_max=, or with more effort.",
                notices.ConvergenceWarning,
            )
        return table.assign(reliable=mixed & ~heavy)

    def plot_predictive(
        self,
        X: Any,
        y: Any,
        betas: ArrayLike | None = None,
        noise: float | None = None,
        test: tuple[Any, ...] | None = None,
        *,
        groups: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Plot `predictive` under the bound, and mark the β of Bayes, the bound and leave-one-out.

        Without a `noise`, Bayes's β is the one with the most evidence.
        """
        return self._plot_scores(
            self.predictive(X, y, betas, noise, test, groups=groups), noise, ax
        )

    def diagnostics(self) -> "pd.DataFrame":
        """Return a row for each rung of each class.

        It has the acceptance rate, the swap rate with the next rung, the round trips, and
        ArviZ's R-hat, ESS and MCSE of the risk and of the worst coefficient. Where the class is not
        linear, that is the worst of some rows' scores, since its coefficients have symmetries.
        """
        import pandas as pd

        tables = [pd.DataFrame(_rung_table(part, self.loss.is_error)) for part in self._chains]
        return pd.concat(tables, ignore_index=True)

    def to_arviz(self, beta: float | None = None) -> Any:
        """Return `posterior(beta)` in the form that the installed ArviZ takes."""
        return self.posterior(beta).to_arviz()

    def plot_swaps(
        self, *, ax: "Axes | None" = None, label: str | None = None, **style: Any
    ) -> "Axes":
        """Plot the swap rates along each ladder, with its round trips. See `plot` for the rest."""
        prefix = "" if label is None else f"{label}, "
        if not (chains := self._chains):
            raise ValueError("Annealing makes no swaps. See diagnostics() instead.")
        ladders = {prefix + p.name: (p.betas[1:], p.swap_rates, p.round_trips) for p in chains}
        return plots.swap_rates(ladders, ax, style)

    def plot_class_masses(self, *, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Stack the posterior masses of a mixture's classes along β, in matplotlib's `style`."""
        masses = self.class_masses(self._plotted()["beta"])
        return plots.class_masses(masses.index, list(masses), masses.to_numpy().T, ax, style)

    def _chosen(self, beta: float | str | None) -> float:
        """Return the β that a user means."""
        if not (isinstance(beta, str) and beta == "bayes"):
            return self.best.beta if beta is None else arguments.beta("beta", beta)
        self.loss.require_bayes()
        return float(self.m)

    def _mixed(self, betas: Array, draws: int | None) -> Posterior:
        """Return draws from the even mixture of the posteriors at some rising β."""
        class_log_z = np.array([self._class_log_z(beta) for beta in betas])
        log_z, log_weights = log_sum_exp(class_log_z), []
        shares = log_sum_exp(class_log_z.T - log_z)
        for part, log_mixture, share in zip(self.parts, self._log_mixtures, shares, strict=True):
            tilts = (-beta * part.risks - own for beta, own in zip(betas, log_z, strict=True))
            own = reduce(np.logaddexp, tilts) - log_mixture
            log_weights.append(own - log_sum_exp(own.ravel()) + share)
        features = self._feature_map()
        size = self.parts[0].risks.shape[1] if draws is None else arguments.count("draws", draws)
        cells = size * len(self.parts[0].risks) * math.prod(features.shape(len(self.classes)))
        limits.check_memory(32 * (cells + size * len(betas)), f"{size:,} draws", "Ask for fewer.")
        rng, beta_draws = stream(self.seed, Purpose.RESAMPLING), None
        coefficients, risks = resample(self.parts, log_weights, features, size, rng)
        if len(betas) > 1:
            chances = -np.outer(risks, betas) - log_z
            beta_draws = betas[np.argmax(chances + rng.gumbel(size=chances.shape), axis=1)]
        return Posterior(
            **self._shared(), beta=float(np.median(betas)), features=features,
            problems=self._faults_up_to(betas[-1]), coefficient_draws=coefficients,
            risk_draws=risks, swap_rates=self.swap_rates, round_trips=self.round_trips,
            resampled=True, whole=self.whole, beta_draws=beta_draws, energy_costs=self.energy_costs,
            prior=self.parts[0].prior if len(self.parts) == 1 else None,
            probes=self.parts[0].probes if len(self.parts) == 1 else None,
        )  # fmt: skip

    def _log_evidence(self, beta: float) -> float:
        """Return the log evidence of the model whose posterior is Q_β."""
        likelihood = self.loss.likelihood(len(self.classes))
        assert likelihood is not None
        log_z = self.density.replicates(beta, rows=1)[0][0]
        return float(log_z + self.m * likelihood.constant(beta / self.m))

    def _bayes_beta(self, noise: float | None) -> float | None:
        """Return the Bayesian's β at a noise, or else at the one with the most evidence."""
        if (likelihood := self.loss.likelihood(len(self.classes))) is None:
            return None
        if noise is not None or not likelihood.noise_name:
            return self.m * likelihood.row_beta(noise)
        # No noise rate is exactly 1/2, though on random labels the evidence can peak there.
        hottest = HOTTEST_ROW_BETA * self.m * bool(self.classes)
        return max(self.least(lambda beta: -self._log_evidence(beta)), hottest)

    def _plot_scores(self, table: "pd.DataFrame", noise: float | None, ax: "Axes | None") -> "Axes":
        table = table[table["beta"] > 0].sort_values("beta")
        points, bayes = list(map(self.at, table["beta"])), self._bayes_beta(noise)
        name = "estimated bound" if self.best.bound is None else "proven bound"
        name += ", clipped" * (not self.classes)
        bounds = np.array([point.bound or point.bound_estimate for point in points])
        # Heavy-tailed weights flatter a cold posterior, so only a reliable β may win.
        judged = table[table["reliable"]] if table["reliable"].any() else table
        best = judged["beta"][judged["loo_error" if bayes is None else "loo_log_loss"].idxmin()]
        choices = [
            ("Bayes", bayes, noise is None and bayes == self.beta_max != self.m),
            ("least bound", self.best.beta, not self.turned),
            ("leave-one-out", best, best == judged["beta"].max()),
        ]
        marks = {text + " (or colder)" * bool(edge): beta for text, beta, edge in choices if beta}
        return plots.predictive(table, (name, bounds), marks, self.outcome.unbounded().measure, ax)

    def _faults_up_to(self, beta: float) -> tuple[str, ...]:
        rung = max(part.betas[part.betas >= min(beta, self.beta_max)][0] for part in self.parts)
        return tuple(fault for failed, fault in self._faults if failed <= rung)

    @property
    def _chains(self) -> list[Draws]:
        return [part for part in self.parts if isinstance(part, Draws)]

    @cached_property
    def _faults(self) -> list[tuple[float, str]]:
        return [
            (beta, f"in {part.name}, {fault}" if len(self.parts) > 1 else fault)
            for part, density in zip(self.parts, self.densities, strict=True)
            for beta, fault in dict.fromkeys((*part.faults(), *density.faults))
        ]

    @cached_property
    def _log_mixtures(self) -> list[Array]:
        return [part.log_mixture(own) for part, own in zip(self.parts, self.densities, strict=True)]

    def _feature_map(self) -> FeatureMap:
        return common_features(self.parts, len(self.classes))

    def _statistics(self, beta: float, risks: Array) -> Array:
        if self.parts[0].statistics is None:
            return super()._statistics(beta, risks)
        means = self._means("statistics", beta, len(risks))
        means[:, 0] = np.clip(means[:, 0], 0, 1)
        return np.clip(means, 0, 1) if self.statement.by_class else means

    def _test_errors(self, beta: float) -> tuple[float | None, float | None]:
        if self.parts[0].test_errors is None:
            return None, None
        bounded, *plain = self._means("test_errors", beta, 1)[0].tolist()
        # A file of format 3 has only the clipped one.
        return (bounded, None) if self.classes else (plain[0] if plain else None, bounded)

    def _rounding(self, beta: float) -> float:
        shares = normalized(self._class_log_z(beta))
        return float(shares @ [part.rounding_at(beta) for part in self.parts])

    def _means(self, name: str, beta: float, replicates: int) -> Array:
        """Reweight what was measured on some of the draws, over all the classes."""
        total = 0.0
        masses = normalized(self._class_log_z(beta))
        for part, log_mixture, mass in zip(self.parts, self._log_mixtures, masses, strict=True):
            log_weights = -beta * part.risks[:, :: part.stride] - log_mixture[:, :: part.stride]
            total += mass * part.means(getattr(part, name), log_weights, replicates)
        return np.asarray(total)

    def _class_log_z(self, beta: float) -> Array:
        own = [density.replicates(beta, rows=1)[0][0] for density in self.densities]
        return np.array(own) + [part.log_weight for part in self.parts]

    def _summary(self) -> Summary:
        notes = self._edge_note() + self._clipping()
        if self.converged and self._faults:
            last = max(b for part in self.parts for b in part.betas if self.reliable(b))
            notes.append(
                f"Beyond beta = {last:.4g}, past the best, the estimates are NOT reliable. "
                "To have them so, give beta_max (--beta-max)."
            )
        if len(self.parts) > 1:
            masses = normalized(self._class_log_z(self.best.beta))
            name = self.parts[masses.argmax()].name
            notes.append(f"{name} has {masses.max():.0%} of the posterior mass there.")
        return Summary(
            f"Sweep of {self._subject()} up to beta = {self.beta_max:.4g}",
            f"On {self._rows()}, with the {self.estimated} bound at delta = "
            f"{self.delta:g} and seed {self.seed}.",
            self._best_table(),
            [
                *notes,
                *["Each group counts once, in every risk and bound."] * self.grouped,
                verdict(self.problems, self.settings),
                "These are estimates, right only if the chains mixed. To prove the whole curve, "
                "use method='annealing' (--method annealing).",
            ],
        )


def _rung_table(part: Draws, scale_free: bool) -> dict[str, Any]:
    coefficients = part.coefficients.reshape(*part.risks.shape, -1)
    if part.probes is not None:
        coefficients = predictions(part.features.scorer, part.probes, coefficients, scale_free)
    suspects = np.argsort(-split_r_hat(coefficients))[:, :DIAGNOSED_COEFFICIENTS]
    traces = np.take_along_axis(coefficients, suspects[None, None], axis=3)
    worst = diagnostics.statistics(traces.reshape(*traces.shape[:2], -1))
    r_hat, ess, mcse = (worst[name].reshape(suspects.shape) for name in ("r_hat", "ess", "mcse"))
    return {
        "class": part.name,
        "beta": part.betas,
        "acceptance": part.acceptance,
        "swap_rate": np.append(part.swap_rates, np.nan),
        "round_trips": part.round_trips,
        **{f"risk_{name}": value for name, value in diagnostics.statistics(part.risks).items()},
        "coefficient_r_hat": np.fmax.reduce(r_hat, axis=1),
        "coefficient_ess": np.fmin.reduce(ess, axis=1),
        "coefficient_mcse": np.fmax.reduce(mcse, axis=1),
    }
