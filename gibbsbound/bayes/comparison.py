"""The Bayesian posterior beside the one that minimises the PAC-Bayes bound."""

import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gibbsbound import limits, notices, plots
from gibbsbound.bayes.noise import NoisePosterior
from gibbsbound.display import Summary
from gibbsbound.features import FeatureMap
from gibbsbound.losses.likelihoods import Likelihood
from gibbsbound.studies.result import Result
from gibbsbound.sweeps import temperatures, unbounded
from gibbsbound.sweeps.curve import Point, listed
from gibbsbound.sweeps.path import Path
from gibbsbound.sweeps.posterior import Posterior
from gibbsbound.sweeps.temperatures import HOTTEST_ROW_BETA

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

LARGEST_EVIDENCE_ERROR = 1.0  # nats
NOISE_LEVELS = 64  # evenly spaced quantiles of its posterior, which the draws' noises are among


def likelihood_of(result: Result) -> Likelihood:
    """Return the Bayesian's model for a result's loss."""
    likelihood = result.loss.likelihood(len(result.classes))
    assert likelihood is not None
    return likelihood


def bayesian(path: Path, beta: float, unknown: NoisePosterior | None) -> Posterior:
    """Return the Bayesian's draws: at `beta`, or mixed over an `unknown` noise."""
    if unknown is None:
        return path.posterior(beta)
    noises = unknown.quantiles((np.arange(NOISE_LEVELS, 0, -1) - 0.5) / NOISE_LEVELS)
    betas = path.m * np.array(list(map(likelihood_of(path).row_beta, noises)))
    return path._mixed(np.minimum(betas, path.beta_max), None)


def is_reliable(path: Path, point: Point) -> bool:
    """Whether the chains mixed down to a point, and pinned down its evidence."""
    return path.reliable(point.beta) and point.log_z_se <= LARGEST_EVIDENCE_ERROR


@dataclass(frozen=True)
class Contender(Point):
    """A `Point` of a comparison.

    Attributes
    ----------
    reliable : bool
        Whether the chains mixed down to it, and its draws are enough for `test_log_loss`.
    test_log_loss : float or None
        Minus the mean log probability, or density, that this posterior's mixture of draws gives
        the test rows, at the comparison's `noise`.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> bayes = gb.compare(X, y, loss=gb.Logistic(), test=(X_test, y_test), seed=0).bayes
    >>> bayes.reliable, bayes.test_log_loss < 0.69
    (True, True)
    """

    reliable: bool
    test_log_loss: float | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Result):
    """What `compare` returns. All of its numbers are estimates.

    Attributes
    ----------
    bayes, pac_bayes : Contender
        The Bayesian posterior at `noise`, and the posterior with the least estimated bound.
    noise, best_noise : float or None
        The noise that `bayes` assumes, and the noise with the most evidence: a rate of flipped
        labels, a standard deviation or a Laplace scale. Logistic regression has none. If the
        noise has a prior, `noise` is its posterior median, and the evidence and the test log loss
        of `bayes` are averaged over it.
    forecast : float or None
        The error that the Bayesian expects of its randomised predictor, if its model is true.
    problems : tuple of str
        Which of these cannot be trusted, and why.
    path : Path
        The sweep behind the bounds, whose prior has not seen its `m` rows. Where that set rows
        aside, `bayes` and the evidence come from another sweep, of all the rows, and only the
        `bound_estimate` of `bayes` is from this one, at the same noise.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> comparison = gb.compare(X, amounts, loss=gb.Squared(), seed=0)
    >>> round(comparison.best_noise, 1)
    0.5
    """

    bayes: Contender
    least_bound: Contender | None
    noise: float | None
    best_noise: float | None
    forecast: float | None
    problems: tuple[str, ...]
    path: Path
    unknown_noise: NoisePosterior | None = None
    path_of_all: Path | None = None  # the Bayesian's own, if `path` lacks some rows

    @property
    def pac_bayes(self) -> Contender:
        return self.least_bound or unbounded.refuse("PAC-Bayes posterior")

    @property
    def converged(self) -> bool:
        """Whether both posteriors and the best noise can be trusted."""
        return not self.problems

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood of the m rows, at the noise or under its prior."""
        unknown = self.unknown_noise
        return (
            unknown.log_evidence
            if unknown
            else temperatures.log_evidence(self._bayes_path, self.bayes.beta)
        )

    @property
    def log_evidence_se(self) -> float:
        """Its standard error."""
        unknown = self.unknown_noise
        if unknown is None:
            return self.bayes.log_z_se
        return math.hypot(unknown.log_evidence_se, self._bayes_path._rounding(self.bayes.beta))

    @property
    def wbic(self) -> float:
        """Watanabe's estimate of minus the log evidence at `noise`, for singular models too.

        It is the mean of the summed negative log likelihood, at 1/log m times Bayes's β.
        """
        constant = likelihood_of(self).constant(self.bayes.beta / self.m)
        return self.bayes.beta * self._watanabe.empirical_risk - self.m * constant

    @property
    def wbic_se(self) -> float:
        """Its standard error."""
        return self.bayes.beta * self._watanabe.empirical_risk_se

    @property
    def learning_coefficient(self) -> float:
        """The heat capacity at that same β, which tends to Watanabe's λ as the rows grow.

        λ is half the number of parameters in a regular model, and less in a singular one.
        """
        return self._watanabe.heat_capacity

    @property
    def learning_coefficient_se(self) -> float:
        """Its standard error from the draws. Another sample of rows would differ by more."""
        return self._watanabe.heat_capacity_se

    def posterior(self) -> Posterior:
        """Return the Bayesian's draws. If the noise has a prior, each has a noise of its own."""
        return bayesian(self._bayes_path, self.bayes.beta, self.unknown_noise)

    def noise_posterior(self) -> "pd.DataFrame":
        """Return the posterior `mass` and `density` of narrow cells round each `noise`."""
        import pandas as pd

        if (unknown := self.unknown_noise) is None:
            raise ValueError("The noise has no prior. Pass a SciPy distribution as noise=.")
        density = unknown.masses / unknown.widths
        return pd.DataFrame({"noise": unknown.noises, "mass": unknown.masses, "density": density})

    def table(self) -> "pd.DataFrame":
        """Return a row for each of the two posteriors."""
        import pandas as pd

        bayesian = {"forecast": self.forecast, "log_evidence": self.log_evidence}
        rows = {"bayes": asdict(self.bayes) | bayesian | {"m": self.m}}
        if self.least_bound:
            rows["pac_bayes"] = asdict(self.least_bound) | {"m": self.path.m}
        table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="posterior"))
        return table if self.least_bound else table.dropna(axis="columns")

    def evidence(self, rates: ArrayLike | None = None) -> "pd.DataFrame":
        """Return the log evidence at some levels of noise, and whether each is reliable."""
        import pandas as pd

        likelihood, coldest, rows = likelihood_of(self), self._bayes_path.beta_max, []
        for noise in self._noises() if rates is None else listed(rates, limits.BETAS, "levels"):
            if (beta := self.m * likelihood.row_beta(noise)) > coldest * (1 + 1e-9):
                least = likelihood.noise(coldest / self.m)
                raise ValueError(f"Noise below {least:.3g} was not sampled; pass noise={noise:g}.")
            point = self._bayes_path.at(min(beta, coldest))
            value = temperatures.log_evidence(self._bayes_path, point.beta)
            rows.append(
                (noise, point.beta, value, point.log_z_se, is_reliable(self._bayes_path, point))
            )
        columns = ["noise", "beta", "log_evidence", "log_evidence_se", "reliable"]
        return pd.DataFrame(rows, columns=columns)

    def plot(self, *, ax: "Axes | None" = None, label: str | None = None, **style: Any) -> "Axes":
        """Plot the trade-off and any held-out error, and mark Bayes and its own forecast.

        `label` names the curves, to overlay several, and `style` has matplotlib's line keywords.
        """
        ax = self.path.plot(ax=ax, label=label, **style)
        if not self.least_bound:
            return ax
        return plots.bayes_on_trade_off(
            ax, self.bayes.beta * self.path.m / self.m, self.bayes.bound_estimate, self.forecast
        )

    def plot_evidence(
        self, *, ax: "Axes | None" = None, label: str | None = None, **style: Any
    ) -> "Axes":
        """Plot the log evidence against the noise, with `label` and `style` as in `plot`."""
        if self.noise is None:
            raise ValueError(f"{self.loss!r} has no level of noise to plot; see log_evidence.")
        table, name = self.evidence(), likelihood_of(self).noise_name
        columns = table["noise"], table["log_evidence"], table["reliable"]
        return plots.evidence(*columns, self.noise, name, (ax, label, style))

    @property
    def _bayes_path(self) -> Path:
        return self.path_of_all or self.path

    @property
    def _watanabe(self) -> Point:
        if self.m == 1:
            raise notices.Meaningless(
                "WBIC and the learning coefficient need the number of rows, and so a loss for each."
            )
        return self._bayes_path.at(self.bayes.beta / max(1.0, math.log(self.m)))

    def _feature_map(self) -> FeatureMap:
        return self._bayes_path._feature_map()

    def _noises(self) -> list[float | None]:
        likelihood = likelihood_of(self)
        least = likelihood.noise(self._bayes_path.beta_max / self.m)
        if least is None or self.noise is None or self.best_noise is None:
            return [None]
        most = (
            likelihood.noise(HOTTEST_ROW_BETA)
            if self.classes
            else 3 * max(self.noise, self.best_noise)
        )
        return np.linspace(max(least, 1e-300), most or 0.0, 100).tolist()

    def _which_rows(self) -> list[str]:
        units = "groups" if self.grouped else "rows"
        if self.path_of_all:
            return [
                f"Bayes and the evidence are of all the {units}, which also gave the prior its "
                f"scales. Both bounds are on {self.path._rows()}."
            ]
        return [
            f"The evidence is of those {self.m:,} {units} alone, given the others. The seed "
            "chooses them, and prior_indices lists the others, so compare it only with evidence of "
            f"the same {units}."
        ] * bool(self.prior_rows)

    def _summary(self) -> Summary:
        figure = ".4g" if self._is_clipped else ".4f"
        fields = {"beta": ".5g", "empirical_risk": figure}
        fields |= {} if self.loss.is_error else {"empirical_error": figure}
        fields |= {"kl": ".2f", "bound_estimate": figure}
        fields |= dict.fromkeys(("test_error", "clipped_test_error", "test_log_loss"), figure)
        fields = {
            name: form for name, form in fields.items() if getattr(self.bayes, name) is not None
        }
        sides = self.bayes, self.least_bound or self.bayes
        clipped = ("empirical_error", "bound_estimate") * self._is_clipped
        rows = [("groups" if self.grouped else "rows", f"{self.m:,}", f"{self.path.m:,}")]
        rows += [
            (
                name.replace("_", " ") + " (clipped)" * (name in clipped),
                *(format(getattr(side, name), layout) for side in sides),  # type: ignore[misc]
            )
            for name, layout in fields.items()
        ]
        rows += [] if self.forecast is None else [("own forecast", f"{self.forecast:{figure}}", "")]
        name = likelihood_of(self).noise_name
        noise = (
            name
            and f" Bayes assumes a {name} of {self.noise:.3g}; "
            f"the likeliest is {self.best_noise:.3g}."
        )
        if unknown := self.unknown_noise:
            low, high = unknown.quantiles([0.05, 0.95])
            noise = (
                f" Under the prior {unknown.prior}, the {name} has a median of {self.noise:.3g}, "
                f"and lies between {low:.3g} and {high:.3g} with a probability of 90%."
            )
        nats = ".3f" if self._is_posed else ".2f"
        table = [("", "Bayes", "PAC-Bayes"), *rows[self.m == 1 :]]
        return Summary(
            f"Bayes{' beside PAC-Bayes' * bool(self.least_bound)} for {self._subject()}",
            f"On {self._rows()}, with seed {self.seed}.{noise} The log evidence is "
            f"{self.log_evidence:{nats}}, with a standard error of {self.log_evidence_se:{nats}}.",
            table if self.least_bound else [row[:2] for row in table],
            [*self._watanabe_note(), *self.problems, *self._notes()],
        )

    def _watanabe_note(self) -> list[str]:
        if self.m == 1:
            return []
        return [
            f"WBIC is {self.wbic:.2f} ({self.wbic_se:.2f}), and the learning coefficient "
            f"{self.learning_coefficient:.2f} ({self.learning_coefficient_se:.2f}), with "
            "standard errors in brackets."
        ]

    def _notes(self) -> list[str]:
        notes = [*self._which_rows(), *self.path._clipping()]
        notes += ["The likelihood counts each group as one row."] * self.grouped
        if not self.least_bound:
            return [*notes, "These are estimates, which take the loss for minus a log likelihood."]
        if self._is_posed:
            return [*notes, "The bounds are estimates. For a proof, use certify."]
        return [
            *notes,
            "The forecast assumes that the prior and the likelihood are true. The bounds do not, "
            "but they are estimates. For a proof, use certify.",
        ]
