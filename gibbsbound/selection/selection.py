"""One classifier chosen by MDL or SRM, with those that it was chosen from."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound import plots
from gibbsbound.arrays import Array
from gibbsbound.certificates.predictors import Single
from gibbsbound.certificates.statements import ONE_LOOK, ProvenError, Scope
from gibbsbound.display import Summarised, Summary, confidence, upward
from gibbsbound.models.countable import Hypothesis
from gibbsbound.studies.result import Result
from gibbsbound.tables import labels
from gibbsbound.tables.table import check_paired

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Rule(Summarised):
    """A hypothesis of a countable class.

    Attributes
    ----------
    bound : float
        The Occam bound on its error, by the binomial tail.
    """

    hypothesis: Hypothesis
    classes: labels.Classes
    bound: float
    scope: Scope | None = None

    @property
    def caveats(self) -> tuple[str, ...]:
        """The warnings that bear on `bound`."""
        return self.scope.caveats if self.scope else ()

    @property
    def notes(self) -> list[str]:
        """What the description leaves out."""
        return self.hypothesis.notes()

    def predict(self, X: Any) -> Array:
        """Return a label for each row."""
        return labels.at(self.hypothesis.positive(X, self.classes), self.classes)

    def error(self, X: Any, y: Any) -> float:
        """Return the share of the rows that are predicted wrongly."""
        check_paired(X, y)
        positive = self.hypothesis.positive(X, self.classes)
        return float(np.mean(positive != (labels.targets(y, len(positive), self.classes) > 0)))

    def _summary(self) -> Summary:
        title = self.hypothesis.describe(self.classes)
        return Summary(title, f"Its error is at most {upward(self.bound)}.", [], self.notes)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Selection(Result):
    """What `mdl` and `srm` return. The bounds of all the candidates hold together.

    Attributes
    ----------
    candidates : tuple of Rule or Single
        The best classifier found in each class or, for a countable class, each hypothesis that
        made fewer errors than all the shorter ones.
    names, complexities, risks
        Their descriptions, their sizes in `unit` ("bits" or "features") and empirical risks.
    searched : int
        How many hypotheses or classes were tried.
    complete : bool
        False if the budget ran out while a longer hypothesis could still have won.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> selection = gb.srm(X, y, gb.Rules(terms=1), seed=0)
    >>> selection.rule.error(X_test, y_test) < selection.bound
    True
    """

    delta: float
    candidates: tuple[Rule | Single, ...]
    names: tuple[str, ...]
    complexities: Array
    unit: str
    risks: Array
    validation_errors: Array | None
    index: int
    searched: int
    complete: bool

    def __post_init__(self) -> None:
        scope = Scope(self.delta, self.m, self.grouped, self.caveats)
        errors = (ProvenError("single", "error", each.bound or 1.0) for each in self.candidates)
        pairs = zip(self.candidates, errors, strict=True)
        candidates = tuple(
            replace(each, scope=replace(scope, error=error)) for each, error in pairs
        )
        object.__setattr__(self, "candidates", candidates)
        super().__post_init__()

    @property
    def rule(self) -> Rule | Single:
        """The chosen classifier, with `predict`, `error` and `bound`."""
        return self.candidates[self.index]

    @property
    def chosen(self) -> str:
        """The chosen rule in words, or the chosen class."""
        return self.names[self.index]

    @property
    def bound(self) -> float:
        """The bound on the error of `rule`."""
        return float(self.rule.bound or 1.0)

    @property
    def empirical_risk(self) -> float:
        """The error of `rule` on the m rows."""
        return float(self.risks[self.index])

    @property
    def validated(self) -> Rule | Single:
        """The classifier on the `path` with the least error on the validation set."""
        if self.validation_errors is None:
            raise ValueError("No validation set was given; pass validation=(X, y) to srm.")
        path = self.path()
        return self.candidates[path.index[path["picked"]][0]]

    def table(self) -> "pd.DataFrame":
        """Return a row for each candidate."""
        import pandas as pd

        bounds = [candidate.bound for candidate in self.candidates]
        columns = {"name": self.names, self.unit: self.complexities, "empirical_risk": self.risks}
        table = pd.DataFrame({**columns, "bound": bounds})
        if self.validation_errors is not None:
            table["validation_error"] = self.validation_errors
        return table

    def path(self) -> "pd.DataFrame":
        """Return the candidates that minimise risk + λ·complexity for some λ, simplest first.

        Each wins from `lambda_min` to `lambda_max`. With a validation set, one is `picked`.
        """
        sizes, risks = self.complexities, self.risks
        indices, rates = [int(np.lexsort((risks, sizes))[0])], [math.inf]
        while len(better := np.flatnonzero(risks < risks[indices[-1]])):
            gains = (risks[indices[-1]] - risks[better]) / (sizes[better] - sizes[indices[-1]])
            indices.append(int(better[gains.argmax()]))
            rates.append(float(gains.max()))
        path = self.table().iloc[indices].assign(lambda_min=[*rates[1:], 0.0], lambda_max=rates)
        if self.validation_errors is not None:
            path["picked"] = path.index == path["validation_error"].idxmin()
        return path

    def plot(self, *, ax: "Axes | None" = None, label: str | None = None, **style: Any) -> "Axes":
        """Plot the candidates' bounds and risks against their size, in matplotlib's `style`."""
        bounds = np.array([candidate.bound for candidate in self.candidates])
        unit = "description length in bits" if self.unit == "bits" else "number of features"
        return plots.selection(
            self.complexities, self.risks, bounds, self.index, unit, (ax, label, style)
        )

    def _summary(self) -> Summary:
        rows = [
            ("*" * (index == self.index), f"{self.complexities[index]:.4g}",
             f"{self.risks[index]:.4f}", upward(candidate.bound or 1.0), self.names[index])
            for index, candidate in enumerate(self.candidates)
        ]  # fmt: skip
        subject = Scope(self.delta, self.m, self.grouped, ()).subject(False)
        kind = "hypotheses" if self.unit == "bits" else "classes"
        end = "" if self.complete else ", and stopped at the budget: a longer one might win"
        search = f"The search tried {self.searched:,} {kind}{end}."
        return Summary(
            f"{self.settings['study'].upper()} chose: {self.chosen}",
            f"With {confidence(self.delta)} confidence its error on {subject} is at most "
            f"{upward(self.bound)}, if the {self._rows()} are independent draws from their source.",
            [("", self.unit, "risk", "bound", ""), *rows[max(0, self.index - 8) :][:16]],
            [search, *getattr(self.rule, "notes", ()), ONE_LOOK],
        )
