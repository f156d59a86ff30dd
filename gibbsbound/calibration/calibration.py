"""The result of `calibrate`."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gibbsbound import arguments, limits, notices, plots
from gibbsbound.arrays import Array
from gibbsbound.calibration import misses
from gibbsbound.calibration.estimands import Estimands, places
from gibbsbound.display import Summary
from gibbsbound.features import Design, FeatureMap
from gibbsbound.studies.result import Result
from gibbsbound.sweeps import temperatures
from gibbsbound.sweeps.curve import listed
from gibbsbound.sweeps.path import Path
from gibbsbound.sweeps.posterior import MOST_SHOWN, Posterior

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# Halving β doubles a variance that the rows set, and adds a third if the prior sets half of it.
HELD = 4 / 3
PULLED = 0.5  # standard deviations, by which halving β may move a mean. So much costs 3 in 95
FEW_UNITS = 30
IS_HELD = (
    "The intervals of {} hardly narrow as beta grows. The prior's pull, and not the rows, is what "
    "keeps them covered, so their coverage says nothing. Widen the prior, drop columns that repeat "
    "others, or rule out values that fit alike."
)
COUNTS = "Under a loss that counts errors, intervals from resampling tend to be too narrow."
IS_PULLED = (
    "Halving beta moves the mean of {} by over half a standard deviation, as when the prior pulls "
    "it. Resampling cannot see such a bias, so expect less coverage, or widen the prior."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(Result):
    """What `calibrate` returns. All of its numbers are estimates, and none is a certificate.

    Attributes
    ----------
    level : float
        The probability in each interval, and the coverage that was asked for.
    of : tuple of str
        The coefficients that were calibrated.
    path : Path
        The sweep behind it. Its prior took its scales from these same rows, so use its bounds
        only as a guide.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> calibration = gb.calibrate(X, amounts, loss=gb.Squared(), seed=0)
    >>> list(calibration.intervals().index)
    ['intercept', 'x1', 'x2']
    >>> bool(calibration.coverage([calibration.beta])["coverage"][0] >= 0.95)
    True
    """

    level: float
    of: tuple[str, ...]
    path: Path
    grid: Array  # of β, from 0 to the coldest whose coverage is known
    misses: Array  # (β, resample, coefficient): see misses.py
    moved: Array  # at each β, the share of the resamples whose draws were moved

    @cached_property
    def beta(self) -> float | None:
        """The calibrated β, or None if `problems` says why there is none."""
        return misses.calibrated(self.grid, self.misses, self.level)

    @property
    def beta_se(self) -> float | None:
        """Its standard error from the number of resamples. Another sample would differ by more."""
        if self.beta is None:
            return None
        # Near the calibrated β, an interval's width goes as 1/√β.
        width = misses.half_width(self.level)
        slope = width * np.exp(-(width**2) / 2) / np.sqrt(2 * np.pi)
        return float(self.beta * misses.standard_error(self.level, self.misses.shape[1]) / slope)

    @property
    def problems(self) -> tuple[str, ...]:
        """Why there is no β, or why it cannot be trusted."""
        faults = self.path._faults_up_to(self.beta or self.grid[-1])
        unmixed = (f"Not converged: {'; '.join(faults)}. Try more effort.",) * bool(faults)
        return unmixed if self.beta else (self._why_none(), *unmixed)

    @property
    def converged(self) -> bool:
        """Whether there is a β, and every check of the draws passed."""
        return not self.problems

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the intervals must know: which mean little, or lean on the prior."""
        units = "groups" if self.grouped else "rows"
        few = f"With only {self.m} {units}, intervals from resampling tend to be too narrow."
        doubts = self._doubts(self._estimands.names)
        narrow = [few] * (self.m < FEW_UNITS) + [COUNTS] * self.loss.counts
        return *self._estimands.notes, *doubts, *narrow

    def posterior(self, *, draws: int | None = None) -> Posterior:
        """Return draws at the calibrated β. See `Path.posterior`."""
        return self.path.posterior(self._chosen(None), draws=draws)

    def intervals(self, beta: float | None = None) -> "pd.DataFrame":
        """Return the `mean`, `lower` and `upper` of every coefficient, in the table's own units.

        Those that are not in `of` were not calibrated. Give a `beta` for the intervals there.
        """
        import pandas as pd

        weights, tail = self._weights(self._chosen(beta)), (1 - self.level) / 2
        ends = [
            np.quantile(values, [tail, 1 - tail], weights=weights, method="inverted_cdf")
            for values in self._values.T
        ]
        table = np.column_stack([weights @ self._values, ends])
        names = pd.Index(self._estimands.names, name="coefficient")
        return pd.DataFrame(table, names, ["mean", "lower", "upper"])

    def coverage(self, betas: ArrayLike | None = None, *, of: Any = None) -> "pd.DataFrame":
        """Return the coverage in the bootstrap at each β.

        Parameters
        ----------
        betas : array_like, optional
            The default is a grid that includes the calibrated β.
        of : str or list of str, optional
            Some of the coefficients that were calibrated. The default is all of those.

        Returns
        -------
        DataFrame
            A row for each `beta`, with the least `coverage`, its `coverage_se`, the `coefficient`
            that has it, and whether the sweep is `reliable` there. The coverage is NaN where the
            draws cannot support one, and beyond about four times the calibrated β.
        """
        import pandas as pd

        usual = np.union1d(misses.fine(self.grid)[:: misses.FINER // 4], self.beta or 0.0)
        asked = usual if betas is None else listed(betas, limits.BETAS)
        asked = np.array([arguments.beta("beta", beta) for beta in asked])
        chosen = list(range(len(self.of))) if of is None else places(self.of, of)
        shares = misses.coverages(self.grid, self.misses[..., chosen], asked)
        least, known = shares.min(axis=1), asked <= self.grid[-1]
        names = np.array(self.of, object)[chosen][shares.argmin(axis=1)]
        return pd.DataFrame({
            "beta": asked, "coverage": least,
            "coverage_se": misses.standard_error(least, self.misses.shape[1]),
            "coefficient": np.where(known, names, None),
            "reliable": known & [self.path.reliable(beta) for beta in asked],
        })  # fmt: skip

    def temperatures(
        self, X: Any = None, y: Any = None, *, groups: Any = None, noise: float | None = None,
        leave_one_out: bool = True,
    ) -> "pd.DataFrame":  # fmt: skip
        """Return the β of Bayes, the least bound, leave-one-out and calibration, with coverages.

        Parameters
        ----------
        X, y, groups
            All the rows, in their order. A loaded result has leave-one-out only if given them.
        noise : float, optional
            The noise that Bayes and leave-one-out assume. By default Bayes's has the most
            evidence, and each β predicts at the noise for which it is Bayes's.
        leave_one_out : bool
            Whether to include it. It takes some seconds, where the others take none.

        Returns
        -------
        DataFrame
            The columns of `coverage`, for each choice that this problem has. One is `or_colder`
            if the sweep ended before it turned.
        """
        scores = None
        if leave_one_out and (X is not None or self.path.whole is not None):
            # Leave-one-out is chosen among the β that are reliable, so the others do not matter.
            with warnings.catch_warnings(action="ignore", category=notices.ConvergenceWarning):
                scores = self.path.predictive(X, y, None, noise, groups=groups)
        chosen = temperatures.choices(self.path, scores, noise)
        chosen |= {"calibrated": (self.beta, False)} if self.beta else {}
        table = self.coverage([beta for beta, _ in chosen.values()]).set_axis(list(chosen))
        return table.assign(or_colder=[is_edge for _, is_edge in chosen.values()])

    def plot(
        self, X: Any = None, y: Any = None, *, groups: Any = None, noise: float | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":  # fmt: skip
        """Plot the coverage along β, with two standard errors, and mark the four `temperatures`."""
        marks = self.temperatures(X, y, groups=groups, noise=noise)[["beta", "or_colder"]]
        chosen = {name: (beta, is_edge) for name, beta, is_edge in marks.itertuples()}
        table = self.coverage()
        return plots.coverage(table[table["beta"] > 0], self.level, chosen, ax)

    @cached_property
    def _estimands(self) -> Estimands:
        return Estimands.of(Design(self.encoding, self._feature_map()), self.outcome, self.loss)

    @cached_property
    def _values(self) -> Array:
        return self._estimands(self.path.parts[0].flat)

    def _doubts(self, among: tuple[str, ...]) -> list[str]:
        """Say which of some coefficients the prior holds, and which it pulls."""
        beta, moments = self.beta or self.grid[-1], []
        for weights in (self._weights(beta), self._weights(beta / 2)):
            mean = weights @ self._values
            moments.append((mean, weights @ (self._values - mean) ** 2))
        (mean, variance), (hot_mean, hot_variance) = moments
        names = np.array(self._estimands.names, object)
        judged = np.isin(names, among) & (np.ptp(self._values, axis=0) > 0) & (beta > 0)
        # An entry of a unit vector that is near 1 moves with the vector's spread alone.
        moves = self._estimands.has_length & ((hot_mean - mean) ** 2 > PULLED**2 * variance)
        found = {
            IS_HELD: judged & (hot_variance < HELD * variance),
            IS_PULLED: judged & moves,
        }
        return [text.format(notices.listing(names[at])) for text, at in found.items() if at.any()]

    def _weights(self, beta: float) -> Array:
        return self.path.parts[0].weights(beta)

    def _chosen(self, beta: float | None) -> float:
        if beta is not None:
            return arguments.number("beta", beta, 0, self.path.beta_max)
        if self.beta is None:
            raise ValueError(f"{self._why_none()} For a beta of your own, use intervals(beta).")
        return self.beta

    def _why_none(self) -> str:
        coldest = self.grid[-1]
        if misses.coverages(self.grid, self.misses, self.grid[-1:]).min() < self.level:
            return (
                f"No beta up to {coldest:.4g} has a coverage of {self.level:g}. A mean may lie in "
                "the tail of its own posterior, or between two modes: name others with of=."
            )
        if coldest < self.path.beta_max:
            return (
                f"No beta is given. The coverage holds up to {coldest:.4g}, and beyond that the "
                "draws cannot support one: the weights degenerate, and chains on the resamples do "
                "not mix. Try more effort, or fewer coefficients."
            )
        return (
            f"No beta is given, since the coverage never falls below {self.level:g} up to "
            f"beta = {coldest:.4g}. The rows do not pin the coefficients down, or they fit exactly."
        )

    def _feature_map(self) -> FeatureMap:
        return self.path._feature_map()

    def _summary(self) -> Summary:
        resampled = f"{self.misses.shape[1]:,} resamples{' of whole groups' * self.grouped}"
        lead = f"On {self._rows()}, with {resampled} and seed {self.seed}."
        rows: list[tuple[str, ...]] = []
        notes = [*self.problems, *self.notes]
        if self.beta:
            lead += (
                f" The {100 * self.level:g}% intervals cover at beta = {self.beta:.4g}, with a "
                f"standard error of {self.beta_se:.2g}."
            )
            table = self.intervals().loc[list(self.of)]
            covered = misses.coverages(self.grid, self.misses, np.array([self.beta]))[0]
            rows = [("", "mean", "lower", "upper", "coverage")]
            for (name, *figures), share in zip(table.itertuples(), covered, strict=True):
                rows.append((name, *_to_width(*figures), f"{share:.3f}"))
            rows[MOST_SHOWN + 1 :] = [("...", *[""] * 4)] * (len(table) > MOST_SHOWN)
        notes.append("This is an estimate from the bootstrap, and not a certificate.")
        return Summary(f"Calibration of {self._subject()}", lead, rows, notes)


def _to_width(mean: float, lower: float, upper: float) -> tuple[str, str, str]:
    """Show an interval with enough digits to tell its ends apart."""
    size = max(abs(lower), abs(upper)) / (upper - lower) if upper > lower else 1.0
    digits = min(4 + max(0, int(np.log10(size)) - 1), 15)
    return f"{mean:.{digits}g}", f"{lower:.{digits}g}", f"{upper:.{digits}g}"
