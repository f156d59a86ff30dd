"""A certificate in plain words. Every bound is rounded up."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gibbsbound import notices
from gibbsbound.bounds.floor import Floor
from gibbsbound.certificates.findings import asides
from gibbsbound.certificates.statements import GROUPED_CLASSES, UNSEEN, ProvenError
from gibbsbound.display import Summary, confidence, upward
from gibbsbound.tables.outcomes import Continuous

if TYPE_CHECKING:
    from gibbsbound.certificates.certificate import Certificate

WORTHWHILE_GAIN = 0.02  # the share of the bound that more effort must promise to be suggested
MOSTLY_MISSED = 0.5

WHAT_IT_IS = {
    "single": "one fixed {kind}",
    "gibbs": "a random one of {members} {kind}s for each row",
    "vote": "their majority vote; predict uses this",
    "mean": "the mean of {members} {kind}s; predict uses this",
}
INEQUALITIES = {
    "maurer": "Maurer's bound",
    "catoni": "Catoni's bound",
    "betting": "the betting bound",
    "binomial": "the binomial bound",
}


def summary(certificate: "Certificate") -> Summary:
    """Say what is proven, what it rests on, and what to try next."""
    classes, measure, scope = certificate.classes, certificate.outcome.measure, certificate.scope
    errors = [
        s for s in certificate.statements if isinstance(s, ProvenError) and s.measure == measure
    ]
    further = scope.further(certificate.statements[len(errors) :])
    terms = {
        "kind": "classifier" if classes else "draw" if certificate._is_posed else "function",
        "members": f"{len(certificate.weights):,}",
    }
    table = [
        (e.predictor, upward(e.bound), WHAT_IT_IS[e.predictor].format(**terms)) for e in errors
    ]
    subject = "a number" if not classes else f"{len(classes)} classes"
    subject = f"{classes[0]!r} against {classes[1]!r}" if len(classes) == 2 else subject
    subject = "its own loss" if certificate.loss.within else subject
    count = ("this holds", "both of these hold", "all three of these hold")[len(errors) - 1]
    count = "all of these bounds hold" if certificate.class_bounds or certificate.claims else count
    new_rows = scope.subject(bool(certificate.class_bounds))
    return Summary(
        f"Certificate for {certificate.chosen}: {subject}",
        f"With {confidence(certificate.delta)} confidence, {count} on {new_rows}:",
        [("predictor", f"{measure} at most", "what it is"), *table],
        [
            *certificate._clipping(), *_targets(certificate), *_floor(certificate),
            *_asides(errors), *further, *_guessing(certificate), _method(certificate),
            assumptions(certificate), *_advice(certificate),
        ],
        [_classes(certificate, errors)] if certificate.class_errors else [],
    )  # fmt: skip


def _classes(certificate: "Certificate", errors: Sequence[ProvenError]) -> list[tuple[str, ...]]:
    measured = certificate.assessment
    columns = {
        "class": list(map(repr, certificate.classes)),
        f"{certificate.scope.unit}s": [f"{count:,}" for count in measured.class_counts],
    }
    shown = {"missed here": measured.class_errors, "of all its rows": measured.class_errors_by_row}
    for head, values in shown.items():
        if values is not None:
            columns[head] = [f"{error:.4f}" for error in certificate.weights @ values]
    for error in errors:
        if error.class_bounds:
            columns[f"{error.predictor} misses at most"] = list(
                map(upward, error.class_bounds.values())
            )
    return [tuple(columns), *zip(*columns.values(), strict=True)]


def _targets(certificate: "Certificate") -> list[str]:
    notes, aims = [], certificate.loss.aims(certificate.classes)
    if certificate.class_bounds and certificate.grouped:
        notes.append(GROUPED_CLASSES)
    for label, aim in zip(certificate.classes, () if aims is None else aims, strict=False):
        bound = (certificate.default.class_bounds or {})[label]
        if aim < 1:
            verdict = "was reached" if bound <= aim else "was NOT reached"
            doubled = certificate.predictor != "single" and bool(bound > aim)
            notes.append(
                f"The target of missing at most {aim:g} of {label!r} {verdict}: the bound of "
                f"{certificate.default_name}, which predict uses, is {upward(bound)}."
                + " With predictor='single' (--predictor single) it is not doubled."
                * doubled
            )
    return notes


def _asides(errors: Sequence[ProvenError]) -> list[str]:
    """Give the first predictor's unclipped error, and the error by row of the first that has it."""
    # The classes' own are in their table.
    first, *others = (error.findings[0] for error in errors)
    shown = [first] if first.observed is not None else [first, replace(others[0], unclipped=None)]
    return [note for finding in shown for note in asides([finding], named=True)]


def _guessing(certificate: "Certificate") -> list[str]:
    measure, baseline = certificate.outcome.measure, certificate.baseline
    if certificate.loss.within:
        return ["The bound is the top of the range: it shows nothing."] * (
            certificate.bound >= baseline
        )
    if isinstance(certificate.outcome, Continuous):
        guess = certificate.outcome.guess_name
        note = f"Always guessing the {guess} has a clipped error of {baseline:.4g} here."
    elif certificate.class_bounds:
        note = f"The best constant guess has a {measure} of {baseline:.4f}."
    else:
        commonest = "commoner" if len(certificate.classes) == 2 else "commonest"
        note = f"Always guessing the {commonest} class errs on {baseline:.4f} of these rows."
    vacuous = "The bound is no better than that guess: it shows nothing learned."
    return [note, vacuous] if certificate.bound >= baseline else [note]


def _floor(certificate: "Certificate") -> list[str]:
    if not isinstance(floor := certificate.statement, Floor):
        return []
    label, count = certificate.classes[floor.place], floor.parts[floor.place].m
    if floor.misses_allowed(certificate.kl) >= 0:
        return [
            f"For that, the threshold on {certificate.features.score_name} was moved to "
            f"{certificate.threshold!r}. Above it, {certificate.classes[1]!r} is predicted. Do not "
            "round it."
        ]
    needed = floor.price(certificate.kl).units_needed(floor.targets[floor.place])
    in_all = math.ceil(needed * (1 + certificate.prior_rows / certificate.m))
    return [
        f"No threshold can prove it from {count:,} rows of {label!r}. It would take at least "
        f"{needed:,} of them in the bound"
        + f", or about {in_all:,} in the whole table" * bool(certificate.prior_rows)
        + "."
    ]


def _method(certificate: "Certificate") -> str:
    rows = certificate._rows()
    risk = (
        f"clipped empirical risk {certificate.empirical_risk:.4g}"
        if certificate.range
        else f"empirical risk {certificate.empirical_risk:.4f}"
    )
    inequality = INEQUALITIES[certificate.bound_name] + (
        f" at C = {certificate.c:.3g}" if certificate.c else ""
    )
    if certificate.scope.fitted_elsewhere:
        return f"The model was not refitted, so this is {inequality} on {rows}: {risk}."
    if certificate.held_out:
        return (
            f"The prior rows chose their own fit over a Gibbs draw, so this is {inequality} on "
            f"{rows}: {risk}, seed {certificate.seed}."
        )
    drawn = "The predictor is one Gibbs draw. " * (certificate.predictor == "single")
    loss = f" under {certificate.settings['loss']}" if "loss" in certificate.settings else ""
    return (
        f"{drawn}From {rows}, by {inequality}: {risk}, KL {certificate.kl:.1f} nats, beta "
        f"{certificate.beta:.4g}{loss}, seed {certificate.seed}."
    )


def assumptions(certificate: "Certificate") -> str:
    """Say what a certificate rests on."""
    units = "groups" if certificate.grouped else "rows"
    source = f"the source of the new {units}"
    within = " (the classes' shares may differ)" * bool(
        certificate.class_bounds and not (certificate.grouped or certificate.claims)
    )
    complete = "that the list of classes is complete, " * bool(certificate.classes)
    if certificate.scope.fitted_elsewhere:
        return (
            f"It assumes that {UNSEEN}. That can seldom be checked. It also assumes {complete}that "
            f"the {units} are independent draws from {source}{within}, and that this is not the "
            "best of several tries."
        )
    fixed = "that the loss and its range were chosen without seeing them, " * bool(
        certificate.loss.within
    )
    return (
        f"It assumes that the {units} are independent draws from {source}{within}, {complete}"
        f"{fixed}that nothing was fitted to them beforehand, and that this is not the best of "
        "several tries. It does not assume that the sampler mixed."
    )


def _advice(certificate: "Certificate") -> list[str]:
    notes = []
    missed = [
        label for label, error in (certificate.class_errors or {}).items() if error > MOSTLY_MISSED
    ]
    if missed and not certificate.class_bounds and not certificate.scope.fitted_elsewhere:
        notes.append(
            f"Most rows of {notices.listing(missed)} are missed. To weigh the classes alike and "
            "bound each one's error, use loss=Balanced() (--loss balanced)."
        )
    statistics = certificate.weights @ certificate.assessment.statistics
    hoped = certificate.statement.bound(
        statistics, max(0.0, certificate.kl - certificate.shortfall)
    )
    if hoped < (1 - WORTHWHILE_GAIN) * certificate.guarantees.gibbs:
        notes.append("The pilot suggests that more effort would tighten the bound.")
    return notes
