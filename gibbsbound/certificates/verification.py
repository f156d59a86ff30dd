"""Checking a certificate against its training rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.bounds.floor import Floor
from gibbsbound.bounds.particles import arithmetic_fault, guarantees
from gibbsbound.certificates import recounting
from gibbsbound.certificates.assessment import Assessment, assess, threshold
from gibbsbound.certificates.certified import Certified
from gibbsbound.certificates.claims import Evidence, Setting
from gibbsbound.certificates.scope import UNSEEN
from gibbsbound.display import Summarised, Summary, upward
from gibbsbound.models.ensemble import Ensemble
from gibbsbound.tables import audit, dependence, encoding, split
from gibbsbound.tables.rows import PriorRows, Rows, labelled

UNCHECKED = (
    "that log Z and the weights came from a faithful run (repeat certify with the same seed and "
    "settings for that)",
    "that the rows are independent draws from the source of the new rows",
    "that the columns, the features and the prior were chosen without seeing the bound's rows",
    "that this is not the best of several seeds or settings",
)
COUNTED, PRECISE = "the sampler counted the same risks", "rounding has not eaten the KL"


@dataclass(frozen=True, repr=False)
class Verification(Summarised):
    """Which of a certificate's claims could be recomputed. It is true if all of them could.

    Attributes
    ----------
    checks : mapping
        Whether each check passed.
    bound : float
        The certificate's `bound`, recomputed.
    unchecked : tuple of str
        The assumptions that the data cannot confirm.
    caveats : tuple of str
        The certificate's own, and any more that these rows give. They do not change `ok`.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> certificate = gb.certify(X, y, seed=0)
    >>> certificate.verify(X, y).ok, certificate.verify(X + 1, y).ok
    (True, False)
    """

    checks: Mapping[str, bool]
    bound: float
    unchecked: tuple[str, ...] = UNCHECKED
    caveats: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return all(self.checks.values())

    def __bool__(self) -> bool:
        return self.ok

    def _summary(self) -> Summary:
        rows = [(name, "yes" if passed else "NO") for name, passed in self.checks.items()]
        passed = (
            "The arithmetic checks out, but the guarantee has caveats that may void it"
            if self.caveats
            else "Verified, as far as recomputing can: the assumptions below remain"
        )
        return Summary(
            passed if self.ok else "Verification FAILED",
            f"The recomputed bound is {upward(self.bound)}."
            if self.ok
            else "Either these are not the training rows, or the certificate was altered.",
            [("check", "passed"), *rows],
            [f"This cannot check {assumption}." for assumption in self.unchecked],
        )


def read(made: Certified, X: Any, y: Any, groups: Any) -> tuple[Rows, Rows]:
    """Return all of a certificate's training rows, and the bound's."""
    if made.grouped != (groups is not None):
        raise ValueError(
            f"The certificate was made {'with' if made.grouped else 'without'} groups=."
        )
    whole = labelled(made.encoding, made.outcome, X, y, groups, warn=False)
    size = len(whole)
    if size <= made.prior_indices.max(initial=0) or not (
        made.grouped or size == made.m + made.prior_rows
    ):
        wanted = f"{made.m} groups and more" if made.grouped else f"{made.m + made.prior_rows} rows"
        raise ValueError(
            f"The certificate was made from {wanted}, not {size} rows. Pass all of them, in their "
            "original order."
        )
    return whole, whole.part(split.others(size, made.prior_indices))


def verify(made: Certified, ensemble: Ensemble, X: Any, y: Any, groups: Any) -> Verification:
    """Recompute all that does not need the run."""
    whole, rows = read(made, X, y, groups)
    # A file of format 1 or 2 kept no caveats, so the rows are looked at again.
    with notices.keeping_caveats(made.caveats, quiet=True) as caveats:
        if not made.caveats:
            dependence.examine(whole, strict=False)
            audit.audit(whole.table, whole.targets, made.encoding)
        found = assess(ensemble, rows, made.statement)
    same = whole.table.fingerprint(whole.targets, whole.groups) == made.fingerprint
    report = recompute(made, ensemble, whole, rows, found)
    checks = {"these are the training rows": same, **report.checks}
    return replace(report, checks=checks, caveats=tuple(caveats))


def recompute(
    made: Certified, ensemble: Ensemble, whole: Rows, rows: Rows, found: Assessment
) -> Verification:
    """Check a certificate against the `whole` table, given what its particles do on its `rows`."""
    if arithmetic_fault(made.log_z, made.beta, made.weights, made.sampler_risks):
        return Verification({PRECISE: False}, made.outcome.scale)
    size, prior = len(whole), whole.part(made.prior_indices)
    again = guarantees(
        made.statement.bound, made.log_z, made.beta, made.particles, made.weights,
        made.sampler_risks, found.statistics, made.statement.score,
    )  # fmt: skip
    numbers: list[Any] = list(
        zip(vars(again).values(), vars(made.guarantees).values(), strict=True)
    )
    evidence, plain = (
        Evidence(ensemble, rows, again.kl, made.is_held_out),
        replace(ensemble, outcome=made.outcome),
    )
    numbers += [
        (own.claim.prove_again(own.figure, evidence, own.delta), own.figure) for own in made.proven
    ]
    numbers += [(threshold(made.statement, plain, rows, again.kl), made.threshold)]
    stated = made.risks[:, None] if made.statistics is None else made.statistics
    drawn = split.prior_indices(size, prior.units, made.seed, whole.groups)
    checks = {
        "the seed alone gives the split": np.array_equal(drawn, made.prior_indices),
        "the prior rows alone give the encoding": _fits_again(made, prior),
        "the statement is for these rows and this delta": _states_rightly(made, rows),
        "the weights are a distribution": made.weights.min() >= 0
        and math.isclose(made.weights.sum(), 1),
        "the particles have the stated risks": np.allclose(found.statistics, stated, 1e-9, 1e-12)
        and np.allclose(found.statistics[:, 0], made.risks, 1e-9, 1e-12),
        "the bounds follow from them": all(_agree(new, old) for new, old in numbers),
    }
    unchecked = UNCHECKED + ("that no other class can occur",) * bool(made.classes)
    if made.scope.fitted_elsewhere:
        unchecked = (f"that {UNSEEN}", unchecked[1], *unchecked[3:])
    if getattr(made.loss, "function", True) is None:
        unchecked = (
            "the sampler's risks, since the file does not hold the loss's code",
            *unchecked,
        )
    else:
        counted = _counted_rightly(made, plain, rows)
        checks[COUNTED], checks[PRECISE] = counted
    passed = {name: bool(value) for name, value in checks.items()}
    return Verification(passed, again.gibbs * made.outcome.scale, unchecked)


def _agree(new: Any, old: Any) -> bool:
    """Whether two numbers, or two tuples or dicts of them, differ by no more than rounding."""
    if isinstance(new, dict):
        return list(new) == list(old) and _agree(tuple(new.values()), tuple(old.values()))
    return all(map(math.isclose, np.ravel(new), np.ravel(old)))


def _fits_again(made: Certified, prior: Rows) -> bool:
    own, table = made.encoding, prior.table.take(prior.indices)
    refitted = encoding.fit(
        table, own.standardizes, own.is_raw, own.floors, own.fewest, prior.groups
    )
    rows = PriorRows(
        table, np.arange(len(prior)), prior.targets, prior.classes, None, refitted, 0, 0, 0, 1
    )
    return refitted.equals(own) and made.loss.outcome(rows, own.standardizes) == made.outcome


def _states_rightly(made: Certified, rows: Rows) -> bool:
    parts = getattr(made.statement, "parts", ())
    spent = sum(part.delta for part in parts) + getattr(made.statement, "joint_delta", 0.0)
    spent += getattr(made.statement, "fallback_delta", 0.0)
    setting = Setting(rows, floor := isinstance(made.statement, Floor))
    alone = made.is_held_out or floor or made.scope.claims  # each needs one fixed predictor
    return (
        made.statement.m == made.m == rows.units
        and math.isclose(made.statement.delta + sum(own.delta for own in made.proven), made.delta)
        and spent <= made.statement.delta
        and (not parts or tuple(part.m for part in parts) == rows.class_counts)
        and not any(own.claim.refusal(setting) for own in made.proven)
        and not (alone and len(made.weights) > 1)
        and not (made.is_held_out and made.beta > 0)
        and not (made.grouped and (floor or made.bound_name == "binomial"))
    )


def _counted_rightly(made: Certified, ensemble: Ensemble, rows: Rows) -> tuple[bool, bool]:
    """Return whether the run's own mean losses are those of the code that predicts, and its KL."""
    if not made.beta:
        return True, True  # they carry no weight
    weights = rows.loss_weights(made.energy_costs or made.outcome.costs)
    if made.energy_rows is not None:
        read = split.subset_order(len(rows), made.seed)[: made.energy_rows]
        rows, weights = rows.part(read), None if weights is None else weights[read]
    same, nats = recounting.recount(
        ensemble, rows, made.loss, weights, made.sampler_risks, made.beta
    )
    return same, recounting.is_negligible(nats, made.kl)
