"""Going through a countable class, shortest description first."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gibbsbound import limits, notices
from gibbsbound.bounds import classical
from gibbsbound.losses.classification import ZeroOne
from gibbsbound.models.countable import Countable, CountableClass, Entry
from gibbsbound.models.mixtures import as_mixture
from gibbsbound.models.rules import Rules
from gibbsbound.selection.selection import Rule
from gibbsbound.studies.options import Options
from gibbsbound.studies.task import prepare, settle_seed
from gibbsbound.tables import dependence, labels, split
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.outcomes import Categorical
from gibbsbound.tables.table import check_paired


def one_from_each_group(X: Any, y: Any, groups: Any, seed: int | None) -> tuple[Any, Any, int]:
    """Return independent rows: a random one of each group. These bounds take no other kind."""
    seed = settle_seed(seed)
    if groups is None:
        return X, y, seed
    from sklearn.utils import _safe_indexing

    for other, name in ((y, "y"), (groups, "groups")):
        check_paired(X, other, name)
    labels.fit(y, rows := np.shape(X)[0])
    kept = split.one_from_each(labels.group_numbers(groups, rows), seed)
    return _safe_indexing(X, kept), _safe_indexing(y, kept), seed


def entries(
    X: Any, y: Any, model: CountableClass, options: Options, **settings: Any
) -> tuple[Iterator[Entry], dict[str, Any]]:
    """Return the class's hypotheses with their errors, and the fields that every result has."""
    settings, grouped = {"model": repr(model), **settings}, {"grouped": options.groups is not None}
    X, y, seed = one_from_each_group(X, y, options.groups, options.seed)
    if isinstance(model, Rules):
        problem = prepare(
            X, y, ZeroOne(), as_mixture(None).rows_needed, standardize=True, seed=seed,
            prior_rows=options.prior_rows, strict=options.strict,
        )  # fmt: skip
        whole = problem.whole
        labels.require_two(whole.classes, "Rules")
        needed = problem.m * len(problem.encoding.centers) * (24 + 2**model.depth / 4)
        limits.check_memory(needed, "These rules", "Use fewer rows or columns, or less depth.")
        rows = problem.prior_indices, problem.rows.indices
        listed = model.entries(problem.encoding, whole.table, whole.targets, *rows)
        return listed, problem.shared(settings) | grouped

    # A user's functions get X as it is, whatever it holds, and nothing is fitted.
    assert isinstance(model, Countable)
    if options.prior_rows not in ("auto", 0):
        raise ValueError("A Countable class fits nothing, so leave prior_rows at 'auto'.")
    check_paired(X, y)
    X = np.asarray(X) if isinstance(X, list | tuple) else X
    with notices.keeping_caveats() as caveats:
        classes, signs = labels.fit(y, X.shape[0])
        dependence.examine_any(X, signs, classes, options.strict)
    labels.require_two(classes, "Countable")
    return model.entries(X, signs, classes), {
        "m": len(signs), "prior_indices": np.zeros(0, int), "outcome": Categorical(classes),
        "loss": ZeroOne(), "seed": seed, "settings": settings, "caveats": tuple(caveats), **grouped,
        "encoding": Encoding((), False, (), np.zeros(0), np.zeros(0), False),
    }  # fmt: skip


def search(
    listed: Iterator[Entry], m: int, budget: int, penalised: bool
) -> tuple[list[Entry], int, int, bool]:
    """Return each entry that beat all before it, the winner's place, the count and completeness.

    The objective is risk + √(−log p / 2m) if `penalised`, and otherwise the risk alone.
    """
    rate = penalised * math.log(2) / (2 * m)
    records: list[Entry] = []
    fewest, least, winner, searched = m + 1, math.inf, 0, 0
    for entry in listed:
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
