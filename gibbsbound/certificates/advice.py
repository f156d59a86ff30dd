"""What to try next, where a certificate falls short. None of it is proven."""

import math
from typing import TYPE_CHECKING

from gibbsbound import notices
from gibbsbound.bounds import looks
from gibbsbound.bounds.floor import Floor
from gibbsbound.bounds.statements import Rate, Statement
from gibbsbound.certificates.statements import UNANSWERED

if TYPE_CHECKING:
    from gibbsbound.certificates.certificate import Certificate

WORTHWHILE_GAIN = 0.02  # the share of the bound that more effort must promise to be suggested
MOSTLY_MISSED = 0.5
HOPELESS = 0.99  # of a goal: an error above this leaves too little room for a bound


def notes(certificate: "Certificate") -> list[str]:
    """Return all the advice."""
    errors = certificate.class_errors or {}
    missed = [label for label, error in errors.items() if error > MOSTLY_MISSED]
    advice = []
    if missed and not certificate.class_bounds and not certificate.scope.fitted_elsewhere:
        advice.append(
            f"Most rows of {notices.listing(missed)} are missed. To weigh the classes alike and "
            "bound each one's error, use loss=Balanced() (--loss balanced)."
        )
    if certificate.anytime and certificate.scope.fitted_elsewhere and certificate.prior_rows:
        advice.append("With range= (--range) from the first look on, the bound would be tighter.")
    statistics = certificate.weights @ certificate.assessment.statistics
    less_kl = max(0.0, certificate.kl - certificate.shortfall)
    hoped = certificate.statement.bound(statistics, less_kl)
    if hoped < (1 - WORTHWHILE_GAIN) * certificate.guarantees.gibbs:
        advice.append("The pilot suggests that more effort would tighten the bound.")
    return advice


def against_guessing(certificate: "Certificate") -> str:
    """Say what more rows could do for a bound that is no better than a constant guess."""
    floor = certificate.outcome.floor
    figures = certificate.empirical_risk, certificate.bound, certificate.baseline
    error, bound, goal = (figure - floor for figure in figures)
    units = f"{certificate.scope.unit}s"
    return _more_rows(certificate, certificate.statement, error, bound, goal, units)


def towards_target(certificate: "Certificate", place: int, target: float) -> str:
    """Say what more rows could do for a class whose bound is above its target."""
    statement, label = certificate.statement, certificate.classes[place]
    part, units = statement.parts[place], f"{certificate.scope.unit}s of {label!r}"  # type: ignore[attr-defined]
    if isinstance(statement, Floor):
        if statement.misses_allowed(certificate.kl) >= 0:
            return f"No threshold can prove it, since too many {units} have {UNANSWERED} or score."
        needed = statement.price(certificate.kl).units_needed(target)
        return (
            f"No threshold can prove it from {part.m:,} {units}. It would take at least "
            f"{needed:,} of them{_in_all(certificate, needed)}."
        )
    # The vote's bound is twice that of its members, which is what more rows would lower.
    goal = target if certificate.predictor == "single" else target / 2
    error, bound = (
        (figures or {})[label] for figures in (certificate.class_errors, certificate.class_bounds)
    )
    return _more_rows(certificate, part, error, bound, goal, units)


def _more_rows(
    certificate: "Certificate", statement: Statement, error: float, bound: float, goal: float,
    units: str,
) -> str:  # fmt: skip
    """Guess the size at which the `bound` on an `error` would fall to a `goal`."""
    if not statement.m:
        return f"The bound has no {units}."
    if error >= HOPELESS * goal:
        return f"More {units} are unlikely to be enough, since the error on these is too high."
    if statement.name == "binomial" and isinstance(statement, Rate):
        needed = looks.rows_needed(error, goal, statement.delta)
        text = "If the true error is as here, {} would be enough four times in five."
    else:
        # A bound's slack shrinks about as the square root of the rows.
        needed = math.ceil(statement.m * ((bound - error) / (goal - error)) ** 2)
        text = "If the error and any KL stayed as here, roughly {} would be enough."
    needed = max(needed, statement.m + 1)
    return text.format(f"{needed:,} {units}{_in_all(certificate, needed)}")


def _in_all(certificate: "Certificate", needed: int) -> str:
    """Count the prior rows too. How many groups those are is not kept."""
    if not certificate.prior_rows:
        return ""
    in_all = math.ceil(needed * (1 + certificate.prior_rows / certificate.m))
    return " in the bound" + f" (about {in_all:,} in the whole table)" * (not certificate.grouped)
