"""Checking a certificate against its training rows."""

import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound import notices
from gibbsbound.bounds.floor import Floor
from gibbsbound.certificates.assessment import Assessment, assess, brier_bound, threshold
from gibbsbound.certificates.claiming import Evidence, fingerprint, main_share
from gibbsbound.certificates.recounting import PRECISE, recount
from gibbsbound.certificates.wording import assumptions
from gibbsbound.display import Summarised, Summary, upward
from gibbsbound.tables import audit, dependence, encoding, split
from gibbsbound.tables.rows import PriorRows, Rows, labelled

if TYPE_CHECKING:
    from gibbsbound.certificates.certificate import Certificate

FAITHFUL = (
    "that log Z and the weights came from a faithful run (repeat certify with the same seed and "
    "settings for that)"
)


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
    digest, fingerprint : str
        Those of the certificate's model and rows, to compare with a report's.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> certificate = gb.certify(X, y, seed=0)
    >>> certificate.verify(X, y).ok, certificate.verify(X + 1, y).ok
    (True, False)
    """

    checks: Mapping[str, bool]
    bound: float
    unchecked: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    digest: str = ""
    fingerprint: str = ""

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return all(self.checks.values())

    def __bool__(self) -> bool:
        return self.ok

    def _summary(self) -> Summary:
        digests = [("of the", "SHA-256 digest"), ("model", self.digest), ("rows", self.fingerprint)]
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
            [digests] * bool(self.digest),
        )


def read(certificate: "Certificate", X: Any, y: Any, groups: Any) -> tuple[Rows, Rows]:
    """Return all of a certificate's training rows, and the bound's."""
    if certificate.grouped != (groups is not None):
        raise ValueError(
            f"The certificate was made {'with' if certificate.grouped else 'without'} groups=."
        )
    whole = labelled(certificate.encoding, certificate.outcome, X, y, groups, warn=False)
    size = len(whole)
    if size <= certificate.prior_indices.max(initial=0) or not (
        certificate.grouped or size == certificate.m + certificate.prior_rows
    ):
        wanted = (
            f"{certificate.m} groups and more"
            if certificate.grouped
            else f"{certificate.m + certificate.prior_rows} rows"
        )
        raise ValueError(
            f"The certificate was made from {wanted}, not {size} rows. Pass all of them, in their "
            "original order."
        )
    return whole, whole.part(split.others(size, certificate.prior_indices))


def verify(certificate: "Certificate", X: Any, y: Any, groups: Any) -> Verification:
    """Recompute all that does not need the run."""
    whole, rows = read(certificate, X, y, groups)
    # A file of format 1 or 2 kept no caveats, so the rows are looked at again.
    with notices.keeping_caveats(certificate.caveats, quiet=True) as caveats:
        if not (certificate.caveats or certificate._is_posed or certificate.scope.fitted_elsewhere):
            dependence.examine(whole, strict=False)
            audit.audit(whole.table, whole.targets, certificate.encoding)
        with_brier = certificate.brier_bound is not None
        # A tied vote of many may round otherwise on another machine.
        with_vote = certificate.assessment.confusion is not None and len(certificate.weights) == 1
        measured = assess(certificate._ensemble, rows, certificate.statement, with_brier, with_vote)
    of_table = whole.table.fingerprint(whole.targets, whole.groups)
    # The digest in an older file leaves the subgroups out.
    same = certificate.fingerprint in (fingerprint(of_table, certificate.proven, whole), of_table)
    report = recompute(certificate, whole, rows, measured)
    checks = {"these are the training rows": same, **report.checks}
    report = replace(report, digest=certificate.digest, fingerprint=certificate.fingerprint)
    return replace(report, checks=checks, caveats=tuple(caveats))


def recompute(
    certificate: "Certificate", whole: Rows, rows: Rows, measured: Assessment
) -> Verification:
    """Check a certificate against the `whole` table, given what its particles do on its `rows`."""
    run, statement, ensemble = certificate._run, certificate.statement, certificate._ensemble
    if run.fault():
        return Verification({PRECISE: False}, certificate.outcome.unscaled(1.0))
    again = run.guarantees(statement, measured.statistics)
    unmoved = replace(ensemble, outcome=certificate.outcome)
    evidence = Evidence(ensemble, rows, run.kl, certificate.held_out, statement)
    brier = brier_bound(measured, run.weights, run.kl, statement)
    figures = [
        (astuple(again), astuple(certificate.guarantees)),
        (brier or 0.0, certificate.brier_bound or 0.0),
        (threshold(statement, unmoved, rows, run.kl), certificate.threshold),
        *((p.claim.prove_again(p.figure, evidence, p.delta), p.figure) for p in certificate.proven),
    ]
    prior, stated = whole.part(certificate.prior_indices), certificate.assessment
    drawn = split.prior_indices(len(whole), prior.units, certificate.seed, whole.groups)
    checks = {
        "the seed alone gives the split": np.array_equal(drawn, certificate.prior_indices),
        "the prior rows alone give the encoding": _fits_again(certificate, prior),
        "the statement is for these rows and this delta": _states_rightly(certificate, whole, rows),
        "the weights are a distribution": run.weights.min() >= 0
        and math.isclose(run.weights.sum(), 1),
        "the particles have the stated risks": np.allclose(
            measured.statistics, stated.statistics, 1e-9, 1e-12
        )
        and measured.confusion in (None, stated.confusion)
        and measured.unanswered == stated.unanswered,
        "the bounds follow from them": all(_agree(new, old) for new, old in figures),
    }
    unchecked: tuple[str, ...] = (FAITHFUL,) * (not certificate.scope.fitted_elsewhere)
    unchecked += tuple(f"that {each}" for each in assumptions(certificate))
    if certificate.loss.has_code:
        checks |= recount(certificate, unmoved, rows, run, certificate.energy_rows)
    else:
        unchecked = (
            "the sampler's risks, since the file does not hold the loss's code",
            *unchecked,
        )
    passed = {name: bool(value) for name, value in checks.items()}
    return Verification(passed, certificate.outcome.unscaled(again.gibbs), unchecked)


def _agree(new: Any, old: Any) -> bool:
    """Whether two numbers, or two tuples or dicts of them, differ by no more than rounding."""
    if isinstance(new, dict):
        return list(new) == list(old) and _agree(tuple(new.values()), tuple(old.values()))
    return all(map(math.isclose, np.ravel(new), np.ravel(old)))


def _fits_again(certificate: "Certificate", prior: Rows) -> bool:
    if certificate._is_posed:
        return not len(prior)
    stated, table = certificate.encoding, prior.table.take(prior.indices)
    refitted = encoding.fit(
        table, stated.standardizes, stated.is_raw, stated.floors, stated.fewest, prior.groups
    )
    rows = PriorRows(
        table, np.arange(len(prior)), prior.targets, prior.classes, None, refitted, 0, 0, 0, 1
    )
    loss = certificate.loss
    outcome = loss.judged(loss.outcome(rows, stated.standardizes))
    return refitted.equals(stated) and outcome == certificate.outcome


def _states_rightly(certificate: "Certificate", whole: Rows, rows: Rows) -> bool:
    parts = getattr(certificate.statement, "parts", ())
    spent = sum(part.delta for part in parts) + getattr(certificate.statement, "joint_delta", 0.0)
    spent += getattr(certificate.statement, "fallback_delta", 0.0)
    floor = isinstance(certificate.statement, Floor)
    claimed = certificate.statement.delta + sum(proven.delta for proven in certificate.proven)
    alone = certificate.held_out or floor or certificate.proven  # each needs one fixed predictor
    # Only a predictor that is the same at every look need not pay for each.
    is_steady = certificate.scope.fitted_elsewhere and not certificate.prior_rows
    size = whole.units if certificate.anytime and not certificate.statement.anytime else None
    with_brier = certificate.brier_bound is not None
    allowed = main_share(certificate.delta / certificate.candidates, with_brier, size)
    return (
        certificate.statement.m == certificate.m == rows.units
        and math.isclose(claimed, allowed)
        and (is_steady or not certificate.statement.anytime)
        and spent <= certificate.statement.delta
        and (not parts or tuple(part.m for part in parts) == rows.class_counts)
        and not any(proven.claim.refusal(rows, floor) for proven in certificate.proven)
        and not (alone and len(certificate.weights) > 1)
        and not (certificate.held_out and certificate.beta > 0)
        and not (certificate.grouped and (floor or certificate.bound_name == "binomial"))
    )
