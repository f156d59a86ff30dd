"""A predictor with a proven bound on its error."""

import os
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gibbsbound import arguments
from gibbsbound.arrays import Array
from gibbsbound.bounds.particles import Guarantees, Run
from gibbsbound.bounds.statements import Statement
from gibbsbound.certificates import checking, printing, reporting, verification, wording
from gibbsbound.certificates.assessment import Assessment, brier_bound
from gibbsbound.certificates.claiming import Claim
from gibbsbound.certificates.predictors import Gibbs, Mean, Predictor, Probability, Single, Vote
from gibbsbound.certificates.statements import Proven, ProvenClaim, ProvenError, Scope
from gibbsbound.display import Summary
from gibbsbound.features import Design, FeatureMap
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.storage import trees
from gibbsbound.studies.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Certificate(Result):
    """Predictors whose bounds all hold together, with probability at least 1 − `delta`.

    The probability is over the rows and the run. It does not assume that the sampler mixed.

    Attributes
    ----------
    beta, log_z : float
        Where the run ended, and its log Ẑ, which includes the log weight of the chosen class.
    delta : float
        The probability with which the bounds may fail.
    predictor : str
        "ensemble", or "single" if all of `delta` went to one deterministic predictor.
    anytime : bool
        Whether they hold however often rows are appended, or else are for one look.
    chosen : str or int
        The hypothesis class that was run, or the position of the best in a list of fitted models.
    candidates : int
        How many fitted models shared `delta`.
    particles, weights, sampler_risks : ndarray
        The members' coefficients on the standardised features, their weights, and the mean losses
        that the run counted.
    caveats : tuple of str
        Each warning about the rows or the model that bears on the guarantee, and may void it.
    clipped_share : float or None
        For a regression, the share of the m rows' targets that lie outside `range`.
    threshold : float
        The score above which the second of two classes is predicted: 0 unless ``miss_at_most``
        moved it. The predictors' `scores` are measured from it.
    shortfall : float
        Roughly how many nats of `kl` more effort would remove. It is no part of the guarantee.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> certificate = gb.certify(X, y, seed=0)
    >>> certificate.gibbs.error(X_test, y_test) < certificate.bound < certificate.baseline
    True
    """

    beta: float
    log_z: float
    delta: float
    statement: Statement  # the inequality behind the main bound
    chosen: str | int
    features: FeatureMap
    particles: Array
    weights: Array
    sampler_risks: Array
    assessment: Assessment
    guarantees: Guarantees
    brier_bound: float | None = None  # which has as much of δ as the main bound
    proven: tuple[ProvenClaim, ...] = ()
    predictor: str = "ensemble"
    shortfall: float = 0.0
    digits: int = printing.EXACT
    energy_rows: int | None = None  # how many rows the run ended on, if it used subsets
    held_out: bool = False  # whether the one predictor was fitted without the m rows
    threshold: float = 0.0
    anytime: bool = False
    candidates: int = 1

    def __post_init__(self) -> None:
        # Only a file of format 1 or 2 can hold such a run.
        fault = self._run.fault()
        if fault and (caveat := f"This certificate is void. {fault}") not in self.caveats:
            object.__setattr__(self, "caveats", (caveat, *self.caveats))
        super().__post_init__()

    @classmethod
    def of(cls, run: Run, assessment: Assessment, statement: Statement, **fields: Any) -> Self:
        """Return the certificate of a run, given what its particles do on the bound's rows."""
        bounds = run.guarantees(statement, assessment.statistics)
        brier = brier_bound(assessment, run.weights, bounds.kl, statement)
        return cls(
            **fields, **run._asdict(), statement=statement, assessment=assessment,
            guarantees=bounds, brier_bound=brier,
        )  # fmt: skip

    @cached_property
    def statements(self) -> tuple[Proven, ...]:
        """All that is proven. Printing, `report` and `check` each render this list."""
        names = ["gibbs", "vote", "single"] if self.classes else ["mean", "gibbs", "single"]
        names = ["single"] if self.predictor == "single" else names
        names += ["mean"] * (self.brier_bound is not None)
        return (*map(self._error, names), *self.proven)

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
        return Scope(
            self.delta, self.m, self.grouped, self.caveats, self.outcome.measure,
            self.features.score_name, self.features.is_fitted_elsewhere, self.features.origin,
            self.anytime, claims=self.proven,
        )  # fmt: skip

    @property
    def claims(self) -> Mapping[Claim, Any]:
        """The bound of each claim that was asked for: a dict by subgroup for `ErrorBy`."""
        return {proven.claim: copy(proven.claim.shown(proven.figure)) for proven in self.proven}

    @property
    def bound(self) -> float:
        """The bound on the error of `gibbs`, or of `single` if that is the `predictor`."""
        return self.outcome.unscaled(self.guarantees.gibbs)

    @property
    def empirical_risk(self) -> float:
        """That same error on the m rows."""
        return self.outcome.unscaled(self.guarantees.empirical_risk)

    @property
    def kl(self) -> float:
        """The complexity paid, −log Ẑ − β·risk. It tends to KL(Q_β‖P) with effort."""
        return self.guarantees.kl

    @property
    def bound_name(self) -> str:
        """The inequality used: "maurer", "catoni", "betting", "binomial" or "mixture"."""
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
    def risks(self) -> Array:
        """Each member's error on the m rows, on a scale from 0 to 1."""
        return self.assessment.statistics[:, 0]

    @property
    def baseline(self) -> float:
        """The error of the best constant guess, on the same m rows."""
        return self.assessment.baseline

    @property
    def unanswered(self) -> int:
        """How many of the m rows have no usable prediction in a column, and count as errors."""
        return self.assessment.unanswered

    @cached_property
    def digest(self) -> str:
        """A SHA-256 digest of the predictors, as `fingerprint` is of the rows.

        A user's own model or code enters by its outputs.
        """
        # How the table's file was written is left out. A Problem has no columns.
        names = "names", "categories", "centers", "scales"
        inputs = [getattr(self.encoding, name, None) for name in names]
        members = self.features, self.particles, self.weights
        return trees.digest_of([inputs, *members, self.outcome, self.threshold])

    @property
    def unclipped_error(self) -> float | None:
        """The error of a regression's `default` from the targets as they are. It is no bound."""
        return self.assessment.unclipped_error

    @property
    def class_errors(self) -> dict[Any, float] | None:
        """The error of `gibbs` on each class's share of the m rows. It is no bound."""
        errors = self.assessment.class_errors
        return None if errors is None else self._by_class((self.weights @ errors).tolist())

    @property
    def class_bounds(self) -> dict[Any, float] | None:
        """Under `Balanced`, the bounds on each class's error that go with `bound`."""
        statistics = self.weights @ self.assessment.statistics
        return self._by_class(self.statement.class_bounds(statistics, self.kl))

    @property
    def reached(self) -> bool:
        """Whether the class bounds of `default` meet every target of ``miss_at_most``."""
        aims, bounds = self.loss.aims(self.classes), self.default.class_bounds
        return aims is None or bounds is None or bool(np.all(list(bounds.values()) <= aims))

    @property
    def gibbs(self) -> Gibbs:
        """The randomised predictor, which has the tightest bound."""
        return self._predictor(Gibbs, "gibbs", self._ensemble)

    @property
    def vote(self) -> Vote:
        """The majority vote: often the most accurate, but its bound is twice that of `gibbs`."""
        if not self.classes:
            raise AttributeError("A regression has no vote; use mean or single.")
        return self._predictor(Vote, "vote", self._ensemble)

    @property
    def mean(self) -> Mean | Probability:
        """A regression's mean clipped prediction, or else the mean probability."""
        if self.classes and not self.loss.probabilities:
            raise AttributeError(f"There is no mean under {self.loss!r}; use vote.")
        if self.classes and self.brier_bound is None:
            return Probability(self._ensemble, None, scope=self.scope)
        return self._predictor(Probability if self.classes else Mean, "mean", self._ensemble)

    @cached_property
    def single(self) -> Single:
        """One deterministic predictor: the drawn one, or else the particle with the least bound."""
        member = self._ensemble.member(self.guarantees.single_index)
        return self._predictor(Single, "single", member, self.digits)

    def verify(self, X: Any, y: Any = None, *, groups: Any = None) -> verification.Verification:
        """Recompute the risks and bounds from the stored particles and the training data.

        Parameters
        ----------
        X, y, groups
            All the rows that `certify` was given, in the same order. For a `Problem`, X is it or
            its data, and there is no y.

        Returns
        -------
        Verification
            True if every check passed. It also lists what no recomputation can check.
        """
        return verification.verify(self, X, y, groups)

    def check(
        self, X: Any, y: Any = None, *, groups: Any = None, level: float = 0.05
    ) -> checking.Check:
        """Test every statement on newly labelled rows, to watch a predictor that is deployed.

        Parameters
        ----------
        X, y, groups
            Rows that the certificate never saw, drawn without regard to the predictions. To check
            again, append rows, or whole groups, and pass them all.
        level : float
            The most that the chance may be of ever contradicting anything, if all of it is true.

        Returns
        -------
        Check
            True if everything could be tested, and nothing is contradicted.
        """
        if self.grouped != (groups is not None):
            raise ValueError(
                f"The certificate was made {'with' if self.grouped else 'without'} groups=, and "
                "so must its check be."
            )
        level, rows = arguments.fraction("level", level), self._ensemble.labelled(X, y, groups)
        findings = [
            finding
            for statement in self.statements
            for finding in statement.test(getattr(self, statement.predictor), rows)
        ]
        return checking.Check(tuple(findings), level, self.caveats, self.grouped)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        intended_use: str | None = None,
        positive: Any = None,
    ) -> None:
        """Write one HTML page for a reviewer to sign, which has no script and needs no other file.

        Parameters
        ----------
        path : path
            Where to write it.
        title, intended_use : str, optional
            Your own words, which are shown as plain text.
        positive : label, optional
            Which of two classes the sensitivity is about. By default it is the one that a target,
            a precision or a column of scores was for, and otherwise the second.
        """
        reporting.write(self, path, title, intended_use, positive)

    def plot_boundaries(self, X: Any, y: Any, *, ax: "Axes | None" = None) -> "Axes":
        """Plot rows with two numeric columns, the vote's shares and some members' boundaries."""
        return self._ensemble.plot(X, y, ax)

    def _predictor(self, kind: Any, name: str, ensemble: Ensemble, *more: Any) -> Any:
        error = self._error(name)
        scope = replace(self.scope, error=error)
        return kind(ensemble, error.bound, *more, class_bounds=error.class_bounds, scope=scope)

    def _error(self, name: str) -> ProvenError:
        """Return the statement about one predictor's error."""
        measure, bound, classes = self.outcome.measure, self.bound, self.class_bounds
        weights = self.weights if name == "gibbs" else None  # a vote or a mean was not measured
        if name == "single":
            index, bound = (
                self.guarantees.single_index,
                self.outcome.unscaled(self.guarantees.single),
            )
            length = float(self._run.description_lengths()[index])
            classes = self._by_class(
                self.statement.class_bounds(self.assessment.statistics[index], length)
            )
            weights = 1.0 * (np.arange(len(self.weights)) == index)
        elif name == "vote" and self.predictor != "single":  # the vote of one member is that member
            bound, classes = (
                min(1.0, 2 * bound),
                classes and {k: min(1.0, 2 * v) for k, v in classes.items()},
            )
        elif name == "mean" and self.brier_bound is not None:
            measure, bound, classes = "Brier score", self.brier_bound, None
        return self.assessment.beside(ProvenError(name, measure, bound, classes), weights, self)

    def _by_class(self, values: Iterable[float] | None) -> dict[Any, float] | None:
        return None if values is None else dict(zip(self.classes, values, strict=True))

    @property
    def _run(self) -> Run:
        return Run._make(getattr(self, name) for name in Run._fields)

    @cached_property
    def _ensemble(self) -> Ensemble:
        design = Design(self.encoding, self.features)
        return Ensemble(design, self.particles, self.weights, self.outcome).above(self.threshold)

    def _summary(self) -> Summary:
        return wording.summary(self)
