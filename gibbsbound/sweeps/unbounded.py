"""The path of a `Problem` whose loss has no range, and so no bound."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from gibbsbound import notices, plots
from gibbsbound.display import Summary
from gibbsbound.sweeps.curve import Point
from gibbsbound.sweeps.mixing import verdict
from gibbsbound.sweeps.path import Path

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def refuse(subject: str) -> NoReturn:
    """Say why something that needs a bound is not to be had."""
    raise notices.Meaningless(
        f"There is no {subject}, since this problem has no bound. A bound needs a loss for each "
        "row, and a range to clip it to: Problem(..., within=(low, high))."
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class UnboundedPath(Path):
    """Has log Z, the KL and the mean loss at every β. Where a β is not given, it is Bayes's."""

    @property
    def best(self) -> Point:  # type: ignore[override]
        refuse("best beta")

    @property
    def turned(self) -> bool:
        refuse("turn in the bound")

    def certificate(self, beta: float | str | None = None) -> NoReturn:
        refuse("certificate")

    def plot(self, *, ax: "Axes | None" = None, label: str | None = None, **style: Any) -> "Axes":
        """Plot the mean loss along β, with that on any test rows. See `Path.plot` for the rest."""
        table, (name, point) = self._plotted(), self._landmark
        curves = {"mean loss": (table["empirical_risk"], table["empirical_risk_se"])}
        curves |= {"held-out loss": (table["test_error"], 0.0)} if "test_error" in table else {}
        mark = name, (point.beta, point.empirical_risk)
        return plots.mean_loss(table["beta"], curves, mark, table["reliable"], (ax, label, style))

    @property
    def _landmark(self) -> tuple[str, Point]:
        name = "Bayes" if self.m <= self.beta_max else "coldest"
        return name, self.at(min(self.m, self.beta_max))

    @property
    def _hottest(self) -> float:
        return float(self.parts[0].betas[1]) / 8

    def _bound_fields(self, beta: float) -> dict[str, Any]:
        names = "bound_estimate", "empirical_error"
        return dict.fromkeys([*names, *(f"{name}_se" for name in names)])

    def _bound(self, *arguments: Any) -> NoReturn:  # type: ignore[override]
        refuse("column of bounds")

    def _test_errors(self, beta: float) -> tuple[float | None, float | None]:
        return super()._test_errors(beta)[::-1]

    def _summary(self) -> Summary:
        name, point = self._landmark
        figures = {"mean loss": ("empirical_risk", ".5g"), "KL (nats)": ("kl", ".3f")}
        figures |= {"log Z": ("log_z", ".3f")}
        rows = [
            (text, f"{getattr(point, field):{layout}}", f"{getattr(point, field + '_se'):.2g}")
            for text, (field, layout) in figures.items()
        ]
        rows += (
            [] if point.test_error is None else [("held-out loss", f"{point.test_error:.5g}", "")]
        )
        evidence = "If the loss is minus a log likelihood, log Z there is the log evidence."
        return Summary(
            f"Sweep of {self._subject()} up to beta = {self.beta_max:.4g}",
            f"On {self._rows()}, with seed {self.seed}.",
            [(f"at beta = {point.beta:.4g}", "value", "standard error"), *rows],
            [
                *[evidence] * (name == "Bayes"),
                *["Each group counts once."] * self.grouped,
                verdict(self.problems, self.settings),
                "These are estimates, right only if the sampler mixed.",
            ],
        )
