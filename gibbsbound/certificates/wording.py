"""A certificate in plain words. Every bound is rounded up."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gibbsbound.bounds.floor import Floor
from gibbsbound.certificates import advice
from gibbsbound.certificates.findings import asides
from gibbsbound.certificates.statements import GROUPED_CLASSES, LOOKS, UNSEEN, ProvenError
from gibbsbound.display import Summary, confidence, upward
from gibbsbound.tables.outcomes import Continuous

if TYPE_CHECKING:
    from gibbsbound.certificates.certificate import Certificate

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
    "mixture": "the bound of Jeffreys's mixture",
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
    count = ("this holds", "both of these hold", "all three of these hold")[len(errors) - 1]
    count = "all of these bounds hold" if certificate.class_bounds or certificate.claims else count
    new_rows = scope.subject(bool(certificate.class_bounds))
    return Summary(
        title(certificate),
        f"With {confidence(certificate.delta)} confidence, {count} on {new_rows}:",
        [("predictor", f"{measure} at most", "what it is"), *table],
        [
            *choice(certificate), *unanswered(certificate), *certificate._clipping(),
            *[GROUPED_CLASSES] * bool(certificate.class_bounds and certificate.grouped),
            *targets(certificate), *_asides(errors), *further, *guessing(certificate),
            method(certificate), *assumed(certificate), *advice.notes(certificate),
        ],
        [_classes(certificate, errors)] if certificate.class_errors else [],
    )  # fmt: skip


def title(certificate: "Certificate") -> str:
    """Say what predicts what."""
    classes = certificate.classes
    subject = "a number" if not classes else f"{len(classes)} classes"
    subject = f"{classes[0]!r} against {classes[1]!r}" if len(classes) == 2 else subject
    subject = "its own loss" if certificate.loss.within else subject
    fitted = certificate.scope.fitted_elsewhere
    name = certificate.settings["model"] if fitted else certificate.chosen
    return f"Certificate for {name}: {subject}"


def choice(certificate: "Certificate") -> list[str]:
    """Say which of a list of models this is."""
    return [
        f"It is the best of {certificate.candidates} candidates, at position {certificate.chosen} "
        "counting from 0. Every bound pays for that choice."
    ] * (certificate.candidates > 1)


def unanswered(certificate: "Certificate") -> list[str]:
    """Say how many of a column's predictions could not be used."""
    if not certificate.scope.origin:
        return []
    fault = "blank or no known class" if certificate.classes else "blank"
    fault += ", or have no score," * getattr(certificate.features, "ranks", False)
    cost = "errors" if certificate.classes else "the largest error"
    return [f"Answers that are {fault} count as {cost}. There are {certificate.unanswered:,} here."]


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


def targets(certificate: "Certificate") -> list[str]:
    """Say whether each target of ``miss_at_most`` was reached, and how, or else what it takes."""
    notes, aims = [], certificate.loss.aims(certificate.classes)
    bounds, is_single = certificate.default.class_bounds or {}, certificate.predictor == "single"
    for place, aim in enumerate([] if aims is None else aims.tolist()):
        label = certificate.classes[place]
        target = f"The target of missing at most {aim:g} of {label!r}"
        bound = "its bound is" if is_single else "the bound of vote, which predict uses, is"
        if bounds[label] > aim:
            notes.append(
                f"{target} was NOT reached: {bound} {upward(bounds[label])}. "
                + "With predictor='single' (--predictor single) it is not doubled. "
                * (not is_single)
                + advice.towards_target(certificate, place, aim)
            )
        elif aim < 1:
            notes.append(f"{target} was reached.")
    floor = certificate.statement
    if isinstance(floor, Floor) and floor.misses_allowed(certificate.kl) >= 0:
        features = certificate.features
        sign, side = (1, "Above") if features.scored else (-1, "Below")
        notes.append(
            f"The threshold on {features.score_name} was moved to "
            f"{sign * certificate.threshold!r}. {side} it, {certificate.classes[1]!r} is "
            "predicted. Do not round it."
        )
    return notes


def _asides(errors: Sequence[ProvenError]) -> list[str]:
    """Give the first predictor's unclipped error, and the error by row of the first that has it."""
    # The classes' own are in their table.
    first, *others = (error.findings[0] for error in errors)
    shown = [first] if first.observed is not None else [first, replace(others[0], unclipped=None)]
    return [note for finding in shown for note in asides([finding], named=True)]


def guessing(certificate: "Certificate") -> list[str]:
    """Set the bound beside the best constant guess."""
    measure, baseline = certificate.outcome.measure, certificate.baseline
    if certificate.loss.within:
        if certificate.bound < baseline:
            return []
        return [
            "The bound is the top of the range: it shows nothing.",
            advice.against_guessing(certificate),
        ]
    if isinstance(certificate.outcome, Continuous):
        guess = certificate.outcome.guess_name
        note = f"Always guessing the {guess} has a clipped error of {baseline:.4g} here."
    elif certificate.class_bounds:
        note = f"The best constant guess has a {measure} of {baseline:.4f}."
    else:
        commonest = "commoner" if len(certificate.classes) == 2 else "commonest"
        note = f"Always guessing the {commonest} class errs on {baseline:.4f} of these rows."
    if certificate.bound < baseline:
        return [note]
    vacuous = "The bound is no better than that guess: it shows nothing learned."
    return [note, vacuous, *[advice.against_guessing(certificate)] * certificate.reached]


def method(certificate: "Certificate") -> str:
    """Name the inequality, and give the sampler's figures."""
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


def assumed(certificate: "Certificate") -> list[str]:
    """Say all that a certificate rests on."""
    scope, (*some, last) = certificate.scope, assumptions(certificate)
    text = f"It assumes that {', that '.join(some)}, and that {last}."
    text += " It does not assume that the sampler mixed." * (not scope.fitted_elsewhere)
    return [text, *filter(None, [scope.origin]), LOOKS[scope.anytime]]


def assumptions(certificate: "Certificate") -> list[str]:
    """Return what a certificate rests on, as clauses."""
    units, fitted = f"{certificate.scope.unit}s", certificate.scope.fitted_elsewhere
    by_class = certificate.class_bounds and not (certificate.grouped or certificate.claims)
    listed = "the candidates never saw these rows (none was used to fit, tune or shortlist them)"
    tries = "tries" if certificate.candidates == 1 else "lists"
    clauses = {
        UNSEEN if certificate.candidates == 1 else listed: fitted,
        f"the {units} are independent draws from the source of the new {units}"
        + " (the classes' shares may differ)" * bool(by_class): True,
        "the list of classes is complete": certificate.classes,
        "the loss and its range were chosen without seeing the rows": certificate.loss.within,
        "the claims were chosen without seeing the rows": certificate.claims,
        "nothing was fitted to the rows or chosen from them beforehand": not fitted,
        f"this is not the best of several {tries}": True,
    }
    return [clause for clause, applies in clauses.items() if applies]
