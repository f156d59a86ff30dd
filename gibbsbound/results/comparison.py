"""The Bayesian posterior beside the one that minimises the PAC-Bayes bound."""

import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gibbsbound import arguments, plots
from gibbsbound.results.base import Result
from gibbsbound.results.curve import Point
from gibbsbound.results.display import Summary
from gibbsbound.results.path import Path

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

LARGEST_EVIDENCE_ERROR = 1.0  # nats


def beta_of(noise: float, m: int) -> float:
    """Return the β at which Q_β is the Bayesian posterior under a label-noise rate."""
    return m * (math.log1p(-noise) - math.log(noise))


def noise_of(beta: float, m: int) -> float:
    """Invert `beta_of`."""
    return math.exp(-beta / m) / (1 + math.exp(-beta / m))


def log_evidence(path: Path, beta: float) -> float:
    """Return log((1 − ν)^m Z(β)) for the noise rate ν of `beta`."""
    log_z = path.density.replicates(beta, rows=1)[0][0]
    return float(log_z + path.m * math.log1p(-noise_of(beta, path.m)))


def is_reliable(path: Path, point: Point) -> bool:
    """Whether the chains mixed down to a point, and pinned down its evidence."""
    return path.reliable(point.beta) and point.log_z_se <= LARGEST_EVIDENCE_ERROR


@dataclass(frozen=True)
class Contender(Point):
    """A `Point`, its randomised classifier's `test_error`, and whether it is `reliable`."""

    test_error: float | None
    reliable: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Result):
    """What `compare` returns. All of its numbers are estimates.

    Attributes
    ----------
    bayes, pac_bayes : Contender
        The Bayesian posterior at `noise`, and the posterior with the least estimated bound.
    noise, best_noise : float
        The label-noise rate that `bayes` assumes, and the rate with the most evidence.
    forecast : float
        The risk that the Bayesian expects of its randomised classifier, if the prior and
        `noise` are true.
    problems : tuple of str
        Which of these cannot be trusted, and why.
    path : Path
        The sweep behind them.
    """

    bayes: Contender
    pac_bayes: Contender
    noise: float
    best_noise: float
    forecast: float
    problems: tuple[str, ...]
    path: Path

    @property
    def converged(self) -> bool:
        """Whether both posteriors and the best rate can be trusted."""
        return not self.problems

    def table(self) -> "pd.DataFrame":
        """Return a row for each of the two posteriors."""
        import pandas as pd

        rows = [asdict(self.bayes) | {"forecast": self.forecast}, asdict(self.pac_bayes)]
        return pd.DataFrame(rows, index=pd.Index(["bayes", "pac_bayes"], name="posterior"))

    def evidence(self, rates: ArrayLike | None = None) -> "pd.DataFrame":
        """Return the log evidence for noise rates, and whether each was sampled reliably."""
        import pandas as pd

        least = max(noise_of(self.path.beta_max, self.m), 1e-300)
        rows = []
        for rate in np.linspace(least, 0.499, 100) if rates is None else np.ravel(rates):
            if arguments.fraction("A noise rate", rate, 0.5) < least * (1 - 1e-9):
                raise ValueError(f"Rates below {least:.3g} were not sampled; pass noise={rate:g}.")
            point = self.path.at(min(beta_of(rate, self.m), self.path.beta_max))
            value = log_evidence(self.path, point.beta)
            rows.append((rate, point.beta, value, point.log_z_se, is_reliable(self.path, point)))
        columns = ["noise", "beta", "log_evidence", "log_evidence_se", "reliable"]
        return pd.DataFrame(rows, columns=columns)

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the trade-off, with the Bayesian posterior and its own forecast marked."""
        ax = self.path.plot(ax=ax)
        return plots.bayes_on_trade_off(
            ax, self.bayes.beta, self.bayes.bound_estimate, self.forecast
        )

    def plot_evidence(self, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the log evidence against the noise rate."""
        table = self.evidence()
        columns = table["noise"], table["log_evidence"], table["reliable"]
        return plots.evidence(*columns, self.noise, ax=ax)

    def _summary(self) -> Summary:
        fields = {"beta": ".5g", "empirical_risk": ".4f", "kl": ".2f", "bound_estimate": ".4f"}
        fields |= {} if self.bayes.test_error is None else {"test_error": ".4f"}
        sides = self.bayes, self.pac_bayes
        rows = [
            (name.replace("_", " "), *(format(getattr(side, name), layout) for side in sides))
            for name, layout in fields.items()
        ]
        return Summary(
            f"Bayes beside PAC-Bayes for {self.settings['model']}",
            f"On {self._rows()}, with seed {self.seed}. Bayes assumes a noise rate of "
            f"{self.noise:.3g}; the rate with the most evidence is {self.best_noise:.3g}.",
            [("", "Bayes", "PAC-Bayes"), *rows, ("own forecast", f"{self.forecast:.4f}", "")],
            [
                *self.problems,
                "The forecast assumes that the prior and the noise rate are true. The bounds do "
                "not, but they are estimates. For a proof, use certify.",
            ],
        )
