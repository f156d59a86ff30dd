"""The numbers of a certificate, and the predictors that they bound."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.particles import Guarantees, arithmetic_fault, description_lengths
from gibbsbound.bounds.statements import Statement
from gibbsbound.certificates import printing
from gibbsbound.certificates.claims import Brier, Claim, Proven, Wording
from gibbsbound.certificates.findings import Finding
from gibbsbound.certificates.predictors import Gibbs, Mean, Predictor, Probability, Single, Vote
from gibbsbound.certificates.scope import Scope
from gibbsbound.features import FeatureMap
from gibbsbound.models.design import Design
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.models.fitted import FittedMap
from gibbsbound.studies.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Certified(Result):
    """See `Certificate`, which adds the wording and the checks that read these."""

    beta: float
    log_z: float
    delta: float
    statement: Statement
    chosen: str
    baseline: float
    features: FeatureMap
    particles: Array
    weights: Array
    risks: Array
    sampler_risks: Array
    shortfall: float
    fingerprint: str
    guarantees: Guarantees
    digits: int = printing.EXACT
    predictor: str = "ensemble"
    statistics: Array | None = None  # for the statement, where they are more than `risks`
    particle_class_errors: Array | None = None
    particle_row_errors: Array | None = None  # the same with every row alike, under groups
    unclipped_error: float | None = None
    particle_unclipped_errors: Array | None = None
    particle_errors_by_row: Array | None = None  # with every row alike, under groups
    class_counts: tuple[int, ...] = ()
    proven: tuple[Proven, ...] = ()  # the claims besides `statement`
    energy_rows: int | None = None  # how many rows the run ended on, if it used subsets
    energy_costs: tuple[float, ...] | None = None  # the classes' weights in the run
    held_out: bool = False  # see `is_held_out`, which also covers a file of format 2
    threshold: float = 0.0  # on the score of two classes, if a floor moved it

    def __post_init__(self) -> None:
        # Only a file of format 1 or 2 can hold such a run.
        fault = arithmetic_fault(self.log_z, self.beta, self.weights, self.sampler_risks)
        if fault and (caveat := f"This certificate is void. {fault}") not in self.caveats:
            object.__setattr__(self, "caveats", (caveat, *self.caveats))
        super().__post_init__()

    @property
    def default(self) -> Predictor:
        """What the command and the estimators predict with: `single`, `vote` or `mean`."""
        return getattr(self, self.default_name)

    @property
    def default_name(self) -> str:
        """The name of `default`."""
        return "single" if self.predictor == "single" else "vote" if self.classes else "mean"

    @property
    def scope(self) -> Scope:
        """What must be said with each of the bounds."""
        asked = tuple(own for own in self.proven if own.claim != Brier())
        elsewhere = isinstance(self.features, FittedMap)
        wording = Wording(self.grouped, self.outcome.measure, self.features.score_name)
        return Scope(self.delta, self.m, self.grouped, self.caveats, asked, elsewhere, wording)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """`bound` and any class bounds, beside what the m rows showed."""
        name = "single" if self.predictor == "single" else "gibbs"
        return self._findings(name, self.weights, self.bound, self.class_bounds)

    @property
    def claims(self) -> Mapping[Claim, Any]:
        """The bound of each claim that was asked for: a dict by subgroup for `ErrorBy`."""
        return {own.claim: copy(own.claim.shown(own.figure)) for own in self.scope.claims}

    @property
    def is_held_out(self) -> bool:
        """Whether the one predictor was fitted without the m rows."""
        return self.held_out or self.bound_name == "binomial"

    @property
    def bound(self) -> float:
        """The bound on the error of `gibbs`, or of `single` if that is the `predictor`."""
        return self.guarantees.gibbs * self.outcome.scale

    @property
    def empirical_risk(self) -> float:
        """That same error on the m rows. `empirical_error` is another name for it."""
        return self.guarantees.empirical_risk * self.outcome.scale

    empirical_error = empirical_risk

    @property
    def kl(self) -> float:
        """The complexity paid, −log Ẑ − β·risk. It tends to KL(Q_β‖P) with effort."""
        return self.guarantees.kl

    @property
    def bound_name(self) -> str:
        """The inequality used: "maurer", "catoni", "betting" or "binomial"."""
        return self.statement.name

    @property
    def c(self) -> float | None:
        """Catoni's constant, which was chosen on the prior rows, if there is just one."""
        return getattr(self.statement, "c", None)

    @property
    def degree(self) -> int:
        """The degree of the chosen class: 1 unless it is a polynomial."""
        return getattr(self.features, "degree", 1)

    @property
    def range(self) -> tuple[float, float] | None:
        """What a regression's predictions and targets are clipped to."""
        return None if self.classes else (self.outcome.low, self.outcome.high)  # type: ignore[union-attr]

    @property
    def class_errors(self) -> dict[Any, float] | None:
        """The error of `gibbs` on each class's share of the m rows. It is no bound."""
        if self.particle_class_errors is None:
            return None
        return dict(
            zip(self.classes, (self.weights @ self.particle_class_errors).tolist(), strict=True)
        )

    @property
    def class_bounds(self) -> dict[Any, float] | None:
        """Under `Balanced`, the bounds on each class's error that go with `bound`."""
        return self._class_bounds(self.weights @ self._statistics, self.kl)

    @property
    def reached(self) -> bool:
        """Whether the class bounds of `default` meet every target of ``miss_at_most``."""
        aims, bounds = self.loss.aims(self.classes), self.default.class_bounds
        return aims is None or bounds is None or bool(np.all(list(bounds.values()) <= aims))

    @property
    def gibbs(self) -> Gibbs:
        """The randomised predictor, which has the tightest bound."""
        return Gibbs(
            self._ensemble,
            self.bound,
            class_bounds=self.class_bounds,
            scope=replace(self.scope, findings=self.findings),
        )

    @property
    def vote(self) -> Vote:
        """The majority vote: often the most accurate, but its bound is twice that of `gibbs`."""
        if not self.classes:
            raise AttributeError("A regression has no vote; use mean or single.")
        # The vote of one member is that member.
        factor = 1 if self.predictor == "single" else 2
        each = {label: min(1.0, factor * own) for label, own in (self.class_bounds or {}).items()}
        bound = min(1.0, factor * self.bound)
        return Vote(self._ensemble, bound, class_bounds=each or None, scope=self.scope)

    @property
    def mean(self) -> Mean | Probability:
        """A regression's mean clipped prediction, or else the mean probability."""
        if not self.classes:
            own = replace(self.findings[0], name=f"{self.outcome.measure} of mean", by_row=None)
            scope = replace(self.scope, findings=(replace(own, unclipped=self.unclipped_error),))
            return Mean(self._ensemble, self.bound, scope=scope)
        if not self.loss.probabilities:
            raise AttributeError(f"There is no mean under {self.loss!r}; use vote.")
        bound = next((own.figure for own in self.proven if own.claim == Brier()), None)
        return Probability(self._ensemble, bound, scope=self.scope)

    @cached_property
    def single(self) -> Single:
        """One deterministic predictor: the drawn one, or else the particle with the least bound."""
        index = self.guarantees.single_index
        run = self.log_z, self.beta, self.particles, self.weights, self.sampler_risks
        each = self._class_bounds(self._statistics[index], float(description_lengths(*run)[index]))
        bound = self.guarantees.single * self.outcome.scale
        member = self._ensemble.member(index)
        found = self._findings("single", 1.0 * (np.arange(len(self.weights)) == index), bound, each)
        scope = replace(self.scope, findings=found)
        return Single(member, bound, self.digits, class_bounds=each, scope=scope)

    def plot_boundaries(self, X: Any, y: Any, *, ax: "Axes | None" = None) -> "Axes":
        """Plot rows with two numeric columns, the vote's shares and some members' boundaries."""
        return self._ensemble.plot(X, y, ax)

    @property
    def _statistics(self) -> Array:
        return self.risks[:, None] if self.statistics is None else self.statistics

    def _findings(
        self, name: str, weights: Array, bound: float, class_bounds: Mapping[Any, float] | None
    ) -> tuple[Finding, ...]:
        """Set the bounds of one weighting of the particles beside what the m rows showed."""

        def mean(values: Array | None, *place: int) -> float | None:
            return None if values is None else float((weights @ values)[place])

        unclipped = self.particle_unclipped_errors
        if unclipped is None and self.unclipped_error is not None and len(weights) == 1:
            unclipped = np.array([self.unclipped_error])  # all that a file of format 3 has
        error = Finding(
            f"{self.outcome.measure} of {name}", bound, mean(self.outcome.scale * self.risks),
            self.m, by_row=mean(self.particle_errors_by_row), unclipped=mean(unclipped),
            clipped_share=self.clipped_share,
        )  # fmt: skip
        counted = zip((class_bounds or {}).items(), self.class_counts, strict=False)
        return error, *(
            Finding(
                f"share of {label!r} that {name} misses", own,
                mean(self.particle_class_errors, place) if count else None, count,
                by_row=mean(self.particle_row_errors, place) if count else None,
            )
            for place, ((label, own), count) in enumerate(counted)
        )  # fmt: skip

    def _class_bounds(self, statistics: Array, kl: float) -> dict[Any, float] | None:
        bounds = self.statement.class_bounds(statistics, kl)
        return None if bounds is None else dict(zip(self.classes, bounds, strict=True))

    @cached_property
    def _ensemble(self) -> Ensemble:
        design = Design(self.encoding, self.features)
        return Ensemble(design, self.particles, self.weights, self.outcome).above(self.threshold)
