"""A classifier with a proven bound on its error."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds import pac_bayes
from gibbsbound.bounds.particles import Guarantees, guarantees
from gibbsbound.features.design import Design
from gibbsbound.features.monomials import FeatureMap
from gibbsbound.results import printing
from gibbsbound.results.base import Result
from gibbsbound.results.display import Summary, confidence, upward
from gibbsbound.results.predictors import Ensemble, Gibbs, Single, Vote
from gibbsbound.results.verification import Verification
from gibbsbound.tables import encoding, labels, split
from gibbsbound.tables.table import check_paired

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WORTHWHILE_GAIN = 0.02  # the share of the bound that more effort must promise to be suggested


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Certificate(Result):
    """Three predictors, whose bounds hold together with probability at least 1 − `delta`.

    The probability is over the rows and the run. It does not assume that the sampler mixed.

    Attributes
    ----------
    beta, log_z : float
        Where the run ended, and its log Ẑ, which includes the log weight of the chosen class.
    delta : float
        The probability with which the bounds may fail.
    bound_name : str
        "maurer", or "catoni" with the constant `c`, which was chosen on the prior rows.
    chosen : str
        The class that was run, and `degree` its degree.
    baseline : float
        The error of always guessing the commoner class, on the same m rows.
    particles, weights, risks : ndarray
        The members' coefficients on the standardised features, their weights and their
        empirical risks. `sampler_risks` are the risks as the float32 kernel counted them.
    shortfall : float
        Roughly how many nats of `kl` more effort would remove. It is no part of the guarantee.
    """

    beta: float
    log_z: float
    delta: float
    bound_name: str
    c: float | None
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

    @property
    def bound(self) -> float:
        """The bound on the error of `gibbs`."""
        return self.guarantees.gibbs

    @property
    def empirical_risk(self) -> float:
        """The error of `gibbs` on the m rows."""
        return self.guarantees.empirical_risk

    @property
    def kl(self) -> float:
        """The complexity paid, −log Ẑ − β·risk. It tends to KL(Q_β‖P) with effort."""
        return self.guarantees.kl

    @property
    def degree(self) -> int:
        """The degree of the chosen class."""
        return self.features.degree

    @property
    def gibbs(self) -> Gibbs:
        """The randomised classifier, which has the tightest bound."""
        return Gibbs(self._ensemble, self.classes, self.guarantees.gibbs)

    @property
    def vote(self) -> Vote:
        """The majority vote: often the most accurate, but its bound is twice that of `gibbs`."""
        return Vote(self._ensemble, self.classes, self.guarantees.vote)

    @property
    def single(self) -> Single:
        """The one particle with the least bound: deterministic, with readable coefficients."""
        particle = self.particles[[self.guarantees.single_index]]
        ensemble = Ensemble(self._ensemble.design, particle, np.ones(1))
        return Single(ensemble, self.classes, self.guarantees.single, self.digits)

    def verify(self, X: Any, y: Any) -> Verification:
        """Recompute the risks and bounds from the stored particles and the training data.

        Parameters
        ----------
        X, y
            All the rows that `certify` was given, in the same order.

        Returns
        -------
        Verification
            True if every check passed. It also lists what no recomputation can check.
        """
        check_paired(X, y)
        table = self.encoding.match(X, warn=False)
        signs = labels.signs(y, len(table), self.classes)
        if len(table) != self.m + self.prior_rows:
            raise ValueError(
                f"The certificate was made from {self.m + self.prior_rows} rows, not "
                f"{len(table)}. Pass all of them, in their original order."
            )
        drawn = split.prior_indices(len(table), self.prior_rows, self.seed)
        refitted = encoding.fit(table, self.prior_indices, self.encoding.imputes)
        rows = split.others(len(table), self.prior_indices)
        risks, doubts = self._ensemble.risks(table, signs, rows), self._ensemble.doubts(table, rows)
        bound = pac_bayes.by_name(self.bound_name, self.m, self.delta, self.c)
        again = guarantees(
            bound, self.log_z, self.beta, self.particles, self.weights, self.sampler_risks, risks
        )
        numbers = zip(vars(again).values(), vars(self.guarantees).values(), strict=True)
        checks = {
            "these are the training rows": table.fingerprint(signs) == self.fingerprint,
            "the seed alone gives the split": np.array_equal(drawn, self.prior_indices),
            "the prior rows alone give the encoding": refitted.equals(self.encoding),
            "the weights are a distribution": self.weights.min() >= 0
            and math.isclose(self.weights.sum(), 1),
            "the particles have the stated risks": np.allclose(risks, self.risks, 0, 1e-12),
            "the sampler counted the same risks": np.allclose(
                self.sampler_risks, risks, 0, doubts + 1e-12
            ),
            "the bounds follow from them": all(math.isclose(new, old) for new, old in numbers),
        }
        return Verification({name: bool(passed) for name, passed in checks.items()}, again.gibbs)

    def plot_boundaries(self, X: Any, y: Any, *, ax: "Axes | None" = None) -> "Axes":
        """Plot rows with two numeric columns, the vote's shares and some members' boundaries."""
        return self._ensemble.plot(X, y, self.classes, ax)

    @cached_property
    def _ensemble(self) -> Ensemble:
        return Ensemble(Design(self.encoding, self.features), self.particles, self.weights)

    def _summary(self) -> Summary:
        members = f"{len(self.weights):,} classifiers"
        name = "Maurer's bound" if self.c is None else f"Catoni's bound at C = {self.c:.3g}"
        notes = [
            f"Always guessing the commoner class errs on {self.baseline:.4f} of these rows.",
            f"From {self._rows()}, by {name}: empirical risk {self.empirical_risk:.4f}, "
            f"KL {self.kl:.1f} nats, beta {self.beta:.4g}, seed {self.seed}.",
            "It assumes that the rows are independent draws from the source of the new rows, "
            "that nothing was fitted to them beforehand, and that this is not the best of "
            "several tries. It does not assume that the sampler mixed.",
        ]
        if self.bound >= self.baseline:
            notes.insert(1, "The bound is no better than that guess: it shows nothing learned.")
        bound = pac_bayes.by_name(self.bound_name, self.m, self.delta, self.c)
        hoped = bound(self.empirical_risk, max(0.0, self.kl - self.shortfall))
        if hoped < (1 - WORTHWHILE_GAIN) * self.bound:
            notes.append("The pilot suggests that more effort would tighten the bound.")
        return Summary(
            f"Certificate for {self.chosen}: {self.classes[0]!r} against {self.classes[1]!r}",
            f"With {confidence(self.delta)} confidence, all three of these hold on new rows:",
            [
                ("predictor", "error at most", "what it is"),
                ("gibbs", upward(self.bound), f"a random one of {members} for each row"),
                ("single", upward(self.guarantees.single), "one fixed classifier"),
                ("vote", upward(self.guarantees.vote), f"the majority vote of the {members}"),
            ],
            notes,
        )
