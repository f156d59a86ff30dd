"""From a user's X and y to checked, split and encoded rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from gibbsbound import arguments, limits
from gibbsbound.arrays import Array
from gibbsbound.features.design import Design
from gibbsbound.features.monomials import FeatureMap
from gibbsbound.samplers.latent import LatentPrior
from gibbsbound.samplers.space import Space
from gibbsbound.streams import fresh_seed
from gibbsbound.tables import audit, drift, encoding, labels, split
from gibbsbound.tables.table import Table, as_table, check_paired


@dataclass(frozen=True, eq=False)
class Candidate:
    """One class with its prior, and the log of its weight among the others."""

    name: str
    log_weight: float
    features: FeatureMap
    prior: LatentPrior


@dataclass(frozen=True, eq=False)
class Problem:
    """A labelled table, split into the prior's rows and the bound's."""

    table: Table
    signs: Array
    classes: labels.Classes
    encoding: encoding.Encoding
    prior_indices: Array
    bound_indices: Array
    seed: int

    @property
    def m(self) -> int:
        """The number of the bound's rows."""
        return len(self.bound_indices)

    def design(self, features: FeatureMap) -> Design:
        """Return the way from the table to some features."""
        return Design(self.encoding, features)

    def space(self, candidate: Candidate) -> Space:
        """Return the bound's rows as the samplers see them."""
        signed = self.design(candidate.features).signed(self.table, self.signs, self.bound_indices)
        return Space(signed, candidate.prior)

    def check_memory(self, features: FeatureMap, kept_vectors: float) -> None:
        """Refuse a class whose rows, basis and `kept_vectors` of coefficients would not fit."""
        rows, size = len(self.table), features.size
        needed = 16 * rows * size + 64 * min(rows, size) * size + 32 * kept_vectors * size
        cure = "Use fewer rows, columns, draws or particles, or a lower degree."
        limits.check_memory(needed, f"{rows:,} rows of {size:,} features", cure)

    def check_test_set(self, X: Any, y: Any) -> None:
        """Raise now, before a long run, if other rows do not fit the columns or the classes."""
        check_paired(X, y)
        labels.signs(y, len(self.encoding.match(X, warn=False)), self.classes)

    def shared(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Return the fields that every result has."""
        return {
            "m": self.m, "prior_indices": self.prior_indices, "classes": self.classes,
            "seed": self.seed, "settings": settings, "encoding": self.encoding,
        }  # fmt: skip


def settle_seed(seed: int | None) -> int:
    """Check the user's seed, or draw one."""
    return fresh_seed() if seed is None else arguments.count("seed", seed, 0)


def prepare(
    X: Any,
    y: Any,
    *,
    standardize: bool,
    seed: int | None,
    prior_rows: int | str,
    automatic: Callable[[int, int], int] | None = None,
) -> Problem:
    """Check, split and encode. `automatic` sizes the prior's share from the table's shape."""
    seed = settle_seed(seed)
    check_paired(X, y)
    table = as_table(X)
    rows = len(table)
    classes, signs = labels.fit(y, rows)
    usual = split.rows_for_scaling(rows) if standardize else 0
    usual = automatic(rows, len(table.columns)) if automatic else usual
    indices = split.prior_indices(rows, split.prior_row_count(prior_rows, usual, rows), seed)
    fitted = encoding.fit(table, indices, standardize)
    audit.audit(table, signs, fitted)
    fitted = replace(fitted, profile=drift.profile(table, fitted.categories))
    return Problem(table, signs, classes, fitted, indices, split.others(rows, indices), seed)
