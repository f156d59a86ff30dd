"""The result of a sweep."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gibbsbound import arguments, limits, plots
from gibbsbound.arrays import Array, log_sum_exp, normalized
from gibbsbound.bounds.reweighting import DensityOfStates, mix
from gibbsbound.certificates import verification
from gibbsbound.certificates.certificate import Certificate
from gibbsbound.certificates.own_loss import certificate_type
from gibbsbound.certificates.verification import Verification
from gibbsbound.display import Summary
from gibbsbound.features import FeatureMap
from gibbsbound.models.joined import common_features
from gibbsbound.streams import Purpose, stream
from gibbsbound.sweeps import proof, summaries, temperatures
from gibbsbound.sweeps.curve import CLEAR_RISE, Curve, listed
from gibbsbound.sweeps.draws import Draws, resample
from gibbsbound.sweeps.posterior import Posterior
from gibbsbound.tables.rows import Rows, others

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Path(Curve):
    """Estimates of the Gibbs posterior at every β up to `beta_max`, as `sweep` returns them.

    After annealing each point also has a proven `bound`. With probability at least 1 − `delta`
    those hold at all β together, so β may be chosen after looking at the curve.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> path = gb.sweep(X, y, seed=0)
    >>> path.at(10).kl < path.best.kl
    True
    >>> ax = path.plot()
    """

    parts: tuple[Draws, ...]  # one for each class
    needed_beta: float | None = None  # up to which it was meant to be reliable, if not all the way
    whole: Rows | None = None

    @cached_property
    def density(self) -> DensityOfStates:
        """The prior's mass at each empirical risk, over all classes."""
        return mix([part.density for part in self.parts], [part.log_weight for part in self.parts])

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
        return np.concatenate(
            [np.zeros(0), *(part.mixing.swap_rates for part in self.parts if part.mixing)]
        )

    @property
    def round_trips(self) -> int:
        """Journeys from the prior to the coldest rung and back, in the class with fewest."""
        return min((part.mixing.round_trips for part in self.parts if part.mixing), default=0)

    @property
    def turned(self) -> bool:
        """Whether the bound has clearly risen again by `beta_max`, so that `best` is its least."""
        if not self._is_proven:
            return super().turned
        return self._objective(self.beta_max) > (1 + CLEAR_RISE) * self._objective(self.best.beta)

    def certificate(self, beta: float | str | None = None) -> Certificate:
        """Return the predictors at `beta`, by default the best, if the sweep was by annealing.

        All the certificates of one path hold together. Of a mixture, each takes one class. Under
        a loss with no level of noise, `beta` may be "bayes".
        """
        part, run, assessment = proof.members(self.parts, self.statement, self._chosen(beta))
        fields = self._shared() | {
            "delta": self.delta,
            "chosen": part.name,
            "features": part.features,
        }
        return certificate_type(self.outcome).of(run, assessment, self.statement, **fields)

    def verify(self, X: Any, y: Any = None, *, groups: Any = None) -> Verification:
        """Check the best certificate, and every particle of the path, against the training data."""
        best = self.certificate()
        report, rows = best.verify(X, y, groups=groups), verification.read(best, X, y, groups)[1]
        same = all(proof.holds(best, part, rows) for part in self.parts)
        return replace(report, checks={**report.checks, "so it is at every other beta": same})

    def reliable(self, beta: float) -> bool:
        """Whether `beta` was reached, and the rungs needed for it passed every check.

        Those lead to it from the prior, or from a β whose log Z is known by unbiased runs.
        """
        return beta <= self.beta_max and not self._faults_at(beta)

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
        X: Any = None,
        y: Any = None,
        betas: ArrayLike | None = None,
        noise: float | None = None,
        test: Any = None,
        *,
        groups: Any = None,
    ) -> "pd.DataFrame":
        """Return how well each β predicts rows that it has not seen, without refitting.

        Parameters
        ----------
        X, y, groups
            All the rows that were swept, in the same order, which only a loaded path needs. With
            groups, a group is left out.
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
        tested = others(self.encoding, self.outcome, "test", test)
        rows = self.posterior(0.0, draws=1)._training(X, y, groups)[1]
        chosen = self._grid(30)[1:] if betas is None else listed(betas, limits.SCORED_BETAS)
        return temperatures.scores(self, rows, tested, chosen, noise)

    def plot_predictive(
        self,
        X: Any = None,
        y: Any = None,
        betas: ArrayLike | None = None,
        noise: float | None = None,
        test: Any = None,
        *,
        groups: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Plot the log loss of `predictive`, and mark the β of Bayes, the bound and leave-one-out.

        Without a `noise`, Bayes's β is the one with the most evidence. A loss that is no
        likelihood has one draw's error in the place of the log loss.
        """
        table = self.predictive(X, y, betas, noise, test, groups=groups)
        return temperatures.plot(self, table, noise, ax)

    def diagnostics(self) -> "pd.DataFrame":
        """Return a row for each rung of each class.

        It has the acceptance rate, the swap rate with the next rung, the round trips, and
        ArviZ's R-hat, ESS and MCSE of the risk and of the worst coefficient. Where the class is not
        linear, that is the worst of some rows' scores, since its coefficients have symmetries.
        After annealing it has each kept stage's effective particles and log Z instead.
        """
        import pandas as pd

        tables = [pd.DataFrame(part.diagnostics(self.loss.is_error)) for part in self.parts]
        return pd.concat(tables, ignore_index=True)

    def to_arviz(self, beta: float | None = None) -> Any:
        """Return `posterior(beta)` in the form that the installed ArviZ takes."""
        return self.posterior(beta).to_arviz()

    def plot_swaps(
        self, *, ax: "Axes | None" = None, label: str | None = None, **style: Any
    ) -> "Axes":
        """Plot the swap rates along each ladder, with its round trips. See `plot` for the rest."""
        prefix = "" if label is None else f"{label}, "
        if not (ladders := {prefix + part.name: part.mixing for part in self.parts if part.mixing}):
            raise ValueError("Annealing makes no swaps. See diagnostics() instead.")
        return plots.swap_rates(ladders, ax, style)

    def plot_class_masses(self, *, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Stack the posterior masses of a mixture's classes along β, in matplotlib's `style`."""
        masses = self.class_masses(self._plotted()["beta"])
        return plots.class_masses(masses.index, list(masses), masses.to_numpy().T, ax, style)

    def _chosen(self, beta: float | str | None) -> float:
        """Return the β that a user means."""
        if not (isinstance(beta, str) and beta == "bayes"):
            return self._landmark[1].beta if beta is None else arguments.beta("beta", beta)
        self.loss.require_bayes()
        return float(self.m)

    def _mixed(self, betas: Array, draws: int | None) -> Posterior:
        """Return draws from the even mixture of the posteriors at some rising β."""
        class_log_z = np.array([self._class_log_z(beta) for beta in betas])
        log_z, log_weights = log_sum_exp(class_log_z), []
        shares = log_sum_exp(class_log_z.T - log_z)
        for part, share in zip(self.parts, shares, strict=True):
            tilts = (-beta * part.risks - log for beta, log in zip(betas, log_z, strict=True))
            logs = reduce(np.logaddexp, tilts) + part.log_masses
            log_weights.append(logs - log_sum_exp(logs.ravel()) + share)
        features = self._feature_map()
        size = self.parts[0].risks.shape[1] if draws is None else arguments.count("draws", draws)
        cells = size * len(self.parts[0].risks) * math.prod(features.shape(len(self.classes)))
        limits.check_memory(32 * (cells + size * len(betas)), f"{size:,} draws", "Ask for fewer.")
        rng, beta_draws = stream(self.seed, Purpose.RESAMPLING), None
        coefficients, risks = resample(self.parts, log_weights, features, size, rng)
        if len(betas) > 1:
            chances = -np.outer(risks, betas) - log_z
            beta_draws = betas[np.argmax(chances + rng.gumbel(size=chances.shape), axis=1)]
        faults = (self._faults_up_to if len(betas) > 1 else self._faults_at)(betas[-1])
        return Posterior(
            **self._shared(), beta=float(np.median(betas)), features=features,
            problems=faults, coefficient_draws=coefficients,
            risk_draws=risks, swap_rates=self.swap_rates, round_trips=self.round_trips,
            resampled=True, whole=self.whole, beta_draws=beta_draws,
            prior=self.parts[0].prior if len(self.parts) == 1 else None,
            probes=self.parts[0].probes if len(self.parts) == 1 else None,
        )  # fmt: skip

    def _faults_at(self, beta: float) -> tuple[str, ...]:
        faults, beta = self._faults_up_to(beta), min(beta, self.beta_max)
        return () if faults and all(part.is_anchored(beta) for part in self.parts) else faults

    def _faults_up_to(self, beta: float) -> tuple[str, ...]:
        rung = max(part.betas[part.betas >= min(beta, self.beta_max)][0] for part in self.parts)
        return tuple(fault for failed, fault in self._faults if failed <= rung)

    @cached_property
    def _faults(self) -> list[tuple[float, str]]:
        return [
            (beta, f"in {part.name}, {fault}" if len(self.parts) > 1 else fault)
            for part in self.parts
            for beta, fault in part.faults
        ]

    def _feature_map(self) -> FeatureMap:
        return common_features([part.features for part in self.parts], len(self.classes))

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
        return (plain[0] if plain else None, bounded) if self._is_clipped else (bounded, None)

    def _rounding(self, beta: float) -> float:
        shares = normalized(self._class_log_z(beta))
        return float(shares @ [part.rounding(beta) for part in self.parts])

    def _means(self, name: str, beta: float, replicates: int) -> Array:
        """Reweight what was measured on some of the draws, over all the classes."""
        means = [part.means(getattr(part, name), beta, replicates) for part in self.parts]
        return np.tensordot(normalized(self._class_log_z(beta)), means, 1)

    def _class_log_z(self, beta: float) -> Array:
        return np.array([part.density.log_z(beta) + part.log_weight for part in self.parts])

    @property
    def _is_proven(self) -> bool:
        return self.parts[0].assessment is not None

    def _objective(self, beta: float) -> float:
        if not self._is_proven:
            return super()._objective(beta)
        return self.statement.score(*proof.terms(self.parts, self.statement, beta))

    def _proven(self, beta: float) -> float | None:
        if not self._is_proven:
            return None
        return self.outcome.unscaled(
            self.statement.bound(*proof.terms(self.parts, self.statement, beta))
        )

    def _summary(self) -> Summary:
        return (summaries.proven if self._is_proven else summaries.estimated)(self)
