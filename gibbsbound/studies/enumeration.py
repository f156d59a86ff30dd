"""Going through a countable class, shortest description first."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gibbsbound import limits
from gibbsbound.bounds import classical
from gibbsbound.models.countable import Countable, CountableClass, Entry, Hypothesis
from gibbsbound.models.rules import Rules
from gibbsbound.results.exact import ExactPath
from gibbsbound.results.selection import Rule
from gibbsbound.samplers.pilot import FROZEN_COST
from gibbsbound.studies.problem import prepare, settle_seed
from gibbsbound.tables import labels
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.table import check_paired

MOST_ENUMERATED = 20_000_000
MOST_NAMED = 20_000


def entries(
    X: Any, y: Any, model: CountableClass, seed: int | None, prior_rows: int | str, **settings: Any
) -> tuple[Iterator[Entry], dict[str, Any]]:
    """Return the class's hypotheses with their errors, and the fields that every result has."""
    settings = {"model": repr(model), **settings}
    if isinstance(model, Rules):
        problem = prepare(X, y, standardize=True, seed=seed, prior_rows=prior_rows)
        needed = problem.m * len(problem.encoding.centers) * (24 + 2**model.depth / 4)
        limits.check_memory(needed, "These rules", "Use fewer rows or columns, or less depth.")
        rows = problem.prior_indices, problem.bound_indices
        found = model.entries(problem.encoding, problem.table, problem.signs, *rows)
        return found, problem.shared(settings)

    # A user's functions get X as it is, whatever it holds, and nothing is fitted.
    assert isinstance(model, Countable)
    if prior_rows not in ("auto", 0):
        raise ValueError("A Countable class fits nothing, so leave prior_rows at 'auto'.")
    check_paired(X, y)
    X = np.asarray(X) if isinstance(X, list | tuple) else X
    classes, signs = labels.fit(y, X.shape[0])
    return model.entries(X, signs, classes), {
        "m": len(signs), "prior_indices": np.zeros(0, int), "classes": classes,
        "seed": settle_seed(seed), "settings": settings,
        "encoding": Encoding((), False, (), np.zeros(0), np.zeros(0), False),
    }  # fmt: skip


def exact_sweep(
    X: Any, y: Any, model: CountableClass, seed: int | None, prior_rows: int | str, **settings: Any
) -> ExactPath:
    """Count every hypothesis of a finite class."""
    if not model.finite:
        raise ValueError("sweep needs a finite class: give a list, or search with mdl or srm.")
    found, shared = entries(X, y, model, seed, prior_rows, **settings)
    lengths, errors = [], []
    makers: list[Callable[[], Hypothesis]] = []
    for bits, mistakes, make in found:
        lengths.append(bits)
        errors.append(mistakes)
        if len(makers) <= MOST_NAMED:
            makers.append(make)
        if len(errors) > MOST_ENUMERATED:
            raise ValueError(
                f"The class has more than {MOST_ENUMERATED:,} hypotheses, too many to count. "
                "Allow fewer terms or less depth, or search it with srm."
            )
    named = makers if len(makers) <= MOST_NAMED else []
    beta_max = settings["beta_max"]
    return ExactPath(
        **shared,
        delta=settings["delta"],
        log_priors=-math.log(2) * np.array(lengths, float),
        risks=np.array(errors) / shared["m"],
        names=tuple(make().describe(shared["classes"]) for make in named),
        coldest=FROZEN_COST * shared["m"] if beta_max is None else beta_max,
    )


def search(
    found: Iterator[Entry], m: int, budget: int, penalised: bool
) -> tuple[list[Entry], int, int, bool]:
    """Return each entry that beat all before it, the winner's place, the count and completeness.

    The objective is risk + √(−log p / 2m) if `penalised`, and otherwise the risk alone.
    """
    rate = penalised * math.log(2) / (2 * m)
    records: list[Entry] = []
    fewest, least, winner, searched = m + 1, math.inf, 0, 0
    for entry in found:
        bits, errors, _ = entry
        penalty = math.sqrt(rate * bits)
        # No hypothesis from here on is shorter, so not even a perfect one could win.
        if penalty >= least:
            break
        if searched == budget:
            return records, winner, searched, False
        searched += 1
        if errors < fewest:
            # Of equally long hypotheses only the best is worth keeping.
            records = [*(record for record in records if record[0] < bits), entry]
            fewest = errors
            if errors / m + penalty < least:
                least, winner = errors / m + penalty, len(records) - 1
            if not errors:
                break
    if not records:
        raise ValueError("The class has no hypotheses. Was its iterator already used up?")
    return records, winner, searched, True


def rule(entry: Entry, m: int, delta: float, classes: labels.Classes) -> Rule:
    """Return a hypothesis with its Occam bound."""
    bits, errors, make = entry
    return Rule(make(), classes, classical.occam(errors / m, m, delta, bits=bits))
