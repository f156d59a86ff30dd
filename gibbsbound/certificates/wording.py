"""A certificate in plain words. Every bound is rounded up."""

import math
from dataclasses import replace

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.bounds.floor import Floor
from gibbsbound.certificates.certified import Certified
from gibbsbound.certificates.findings import asides
from gibbsbound.certificates.scope import GROUPED_CLASSES, UNSEEN
from gibbsbound.display import Summary, confidence, upward

WORTHWHILE_GAIN = 0.02  # the share of the bound that more effort must promise to be suggested
MOSTLY_MISSED = 0.5
USED = "predict uses this"
INEQUALITIES = {
    "maurer": "Maurer's bound",
    "catoni": "Catoni's bound",
    "betting": "the betting bound",
    "binomial": "the binomial bound",
}


def certificate(made: Certified, rows: str, clipping: list[str], statistics: Array) -> Summary:
    """Say what is proven, what it rests on, and what to try next."""
    classes, predictors = made.classes, _predictors(made)
    subject = "a number" if not classes else f"{len(classes)} classes"
    subject = f"{classes[0]!r} against {classes[1]!r}" if len(classes) == 2 else subject
    per_class = _classes(made)
    count = {1: "this holds", 3: "all three of these hold"}.get(
        len(predictors), "all of these hold"
    )
    count = "all of these bounds hold" if made.class_bounds or made.claims else count
    new = made.scope.subject(bool(made.class_bounds))
    return Summary(
        f"Certificate for {made.chosen}: {subject}",
        f"With {confidence(made.delta)} confidence, {count} on {new}:",
        [("predictor", f"{made.outcome.measure} at most", "what it is"), *predictors],
        [
            *clipping,
            *_readings(made),
            _method(made, rows),
            assumptions(made),
            *_advice(made, statistics),
        ],
        [per_class] if per_class else [],
    )


def _predictors(made: Certified) -> list[tuple[str, str, str]]:
    kind = "classifier" if made.classes else "function"
    single = ("single", upward(made.single.bound or 0.0), f"one fixed {kind}")
    if made.predictor == "single":
        return [single]
    members = f"{len(made.weights):,} {kind}s"
    gibbs = ("gibbs", upward(made.bound), f"a random one of {members} for each row")
    if not made.classes:
        return [("mean", upward(made.bound), f"the mean of {members}; {USED}"), gibbs, single]
    vote = ("vote", upward(made.vote.bound or 0.0), f"their majority vote; {USED}")
    return [gibbs, vote, single]


def _classes(made: Certified) -> list[tuple[str, ...]]:
    if made.class_errors is None:
        return []
    columns = {
        "class": list(map(repr, made.classes)),
        "groups" if made.grouped else "rows": [f"{count:,}" for count in made.class_counts],
        "missed here": [f"{error:.4f}" for error in made.class_errors.values()],
    }
    if made.particle_row_errors is not None:
        columns["of all its rows"] = [f"{e:.4f}" for e in made.weights @ made.particle_row_errors]
    names = ["single"] if made.predictor == "single" else ["gibbs", "vote", "single"]
    for name in names if made.class_bounds else ():
        bounds = getattr(made, name).class_bounds.values()
        columns[f"{name} misses at most"] = list(map(upward, bounds))
    return [tuple(columns), *zip(*columns.values(), strict=True)]


def _readings(made: Certified) -> list[str]:
    notes, aims = [], made.loss.aims(made.classes)
    if made.class_bounds and made.grouped:
        notes.append(GROUPED_CLASSES)
    for label, aim in zip(made.classes, () if aims is None else aims, strict=False):
        bound = (made.default.class_bounds or {})[label]
        if aim < 1:
            verdict = "was reached" if bound <= aim else "was NOT reached"
            doubled = made.predictor != "single" and bool(bound > aim)
            notes.append(
                f"The target of missing at most {aim:g} of {label!r} {verdict}: the bound of "
                f"{made.default_name}, which predict uses, is {upward(bound)}."
                + " With predictor='single' (--predictor single) it is not doubled."
                * doubled
            )
    notes += _floor(made)
    shown = made.findings[:1]  # the classes' own are in their table
    if made.default_name == "mean" and made.mean.scope:
        shown = (*made.mean.scope.findings, replace(shown[0], unclipped=None))
    notes += [note for own in shown for note in asides([own], named=True)]
    notes += replace(made.scope, claims=made.proven).further()
    if made.range:
        guess = "mean" if "squared" in made.outcome.measure else "median"
        notes.append(
            f"Always guessing the {guess} has a clipped error of {made.baseline:.4g} here."
        )
    elif made.class_bounds:
        notes.append(
            f"The best constant guess has a {made.outcome.measure} of {made.baseline:.4f}."
        )
    else:
        commonest = "commoner" if len(made.classes) == 2 else "commonest"
        notes.append(
            f"Always guessing the {commonest} class errs on {made.baseline:.4f} of these rows."
        )
    return notes + ["The bound is no better than that guess: it shows nothing learned."] * (
        made.bound >= made.baseline
    )


def _floor(made: Certified) -> list[str]:
    if not isinstance(floor := made.statement, Floor):
        return []
    label, count = made.classes[floor.place], floor.parts[floor.place].m
    if floor.misses_allowed(made.kl) >= 0:
        return [
            f"For that, the threshold on {made.features.score_name} was moved to "
            f"{made.threshold!r}. Above it, {made.classes[1]!r} is predicted. Do not round it."
        ]
    needed = floor.price(made.kl).units_needed(floor.targets[floor.place])
    in_all = math.ceil(needed * (1 + made.prior_rows / made.m))
    return [
        f"No threshold can prove it from {count:,} rows of {label!r}. It would take at least "
        f"{needed:,} of them in the bound"
        + f", or about {in_all:,} in the whole table" * bool(made.prior_rows)
        + "."
    ]


def _method(made: Certified, rows: str) -> str:
    risk = (
        f"empirical risk {made.empirical_risk:.4f}"
        if made.classes
        else f"clipped empirical risk {made.empirical_risk:.4g}"
    )
    inequality = INEQUALITIES[made.bound_name] + (f" at C = {made.c:.3g}" if made.c else "")
    if made.scope.fitted_elsewhere:
        return f"The model was not refitted, so this is {inequality} on {rows}: {risk}."
    if made.is_held_out:
        return (
            f"The prior rows chose their own fit over a Gibbs draw, so this is {inequality} on "
            f"{rows}: {risk}, seed {made.seed}."
        )
    drawn = "The predictor is one Gibbs draw. " * (made.predictor == "single")
    loss = f" under {made.settings['loss']}" if "loss" in made.settings else ""
    return (
        f"{drawn}From {rows}, by {inequality}: {risk}, KL {made.kl:.1f} nats, beta "
        f"{made.beta:.4g}{loss}, seed {made.seed}."
    )


def assumptions(made: Certified) -> str:
    """Say what a certificate rests on."""
    units = "groups" if made.grouped else "rows"
    source = f"the source of the new {units}"
    within = " (the classes' shares may differ)" * bool(
        made.class_bounds and not (made.grouped or made.claims)
    )
    complete = "that the list of classes is complete, " * bool(made.classes)
    if made.scope.fitted_elsewhere:
        return (
            f"It assumes that {UNSEEN}. That can seldom be checked. It also assumes {complete}that "
            f"the {units} are independent draws from {source}{within}, and that this is not the "
            "best of several tries."
        )
    return (
        f"It assumes that the {units} are independent draws from {source}{within}, {complete}that "
        "nothing was fitted to them beforehand, and that this is not the best of several tries. It "
        "does not assume that the sampler mixed."
    )


def _advice(made: Certified, statistics: Array) -> list[str]:
    notes = []
    missed = [label for label, error in (made.class_errors or {}).items() if error > MOSTLY_MISSED]
    if missed and not made.class_bounds and not made.scope.fitted_elsewhere:
        notes.append(
            f"Most rows of {notices.listing(missed)} are missed. To weigh the classes alike and "
            "bound each one's error, use loss=Balanced() (--loss balanced)."
        )
    hoped = made.statement.bound(statistics, max(0.0, made.kl - made.shortfall))
    if hoped < (1 - WORTHWHILE_GAIN) * made.guarantees.gibbs:
        notes.append("The pilot suggests that more effort would tighten the bound.")
    return notes
