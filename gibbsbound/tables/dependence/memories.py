"""A fitted model that shows it has seen the very rows that its bound would be measured on."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from gibbsbound import inspection, notices
from gibbsbound.arrays import Array

READ_CELLS = 20_000_000
MOST_PIPELINES, MOST_TREES = 10, 20
CHANCE = 1e-6
FEWEST_LEAVES, FEWEST_SMALL_LEAVES = 12, 15


def examine(model: Any, X: Any, subject: str, strict: bool) -> None:
    """Refuse a model that holds some rows of X, or has counted them; or warn unless `strict`."""
    parts = list(inspection.parts(model))
    # A function may name a table for many reasons, but an estimator keeps what it was fitted to.
    estimators = [part for part in parts if hasattr(type(part), "fit") or hasattr(part, "predict")]
    for rows in _views(X, estimators) if estimators else ():
        if _holds(estimators, rows) or _has_averaged(estimators, rows) or _has_split(parts, rows):
            notices.void(
                f"{subject} was fitted to some or all of these very rows: it holds them, or what "
                "it counted of them. Its errors on them are too few, which voids the bound. Use "
                "rows that were kept apart from its training, or let certify fit it, in a Stack.",
                strict,
            )
            return


def _views(X: Any, estimators: list[Any]) -> Iterator[Any]:
    """Yield the rows as matrices of numbers: as they are, and after each step of a pipeline."""
    from sklearn.utils import _safe_indexing

    shape = np.shape(X)
    X = _safe_indexing(X, np.arange(min(shape[0], READ_CELLS // int(np.prod(shape[1:])))))
    views = [X]
    pipelines = [estimator for estimator in estimators if hasattr(estimator, "steps")]
    for pipeline in pipelines[:MOST_PIPELINES]:
        # An inner pipeline may be meant for other columns.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            rows = X
            for _, step in pipeline.steps[:-1]:
                views.append(rows := step.transform(rows) if hasattr(step, "transform") else rows)
    return (matrix for view in views if (matrix := _matrix(view)) is not None)


def _matrix(value: Any) -> Any:
    if len(getattr(value, "shape", ())) != 2 and not isinstance(value, list):
        return None
    if hasattr(value, "tocsr"):
        return value.tocsr().astype(float).sorted_indices()
    try:
        matrix = np.asarray(value, float)
    except (TypeError, ValueError):
        return None
    return matrix if matrix.ndim == 2 else None


def _attributes(estimators: list[Any], shape: tuple[int, ...]) -> Iterator[Any]:
    """Yield the arrays that the estimators hold, of a shape whose first axis may be −1 for any."""
    for estimator in estimators:
        for value in getattr(estimator, "__dict__", {}).values():
            its_shape = value.shape if isinstance(getattr(value, "shape", None), tuple) else ()
            if its_shape == shape or (shape[0] < 0 and its_shape and its_shape[1:] == shape[1:]):
                yield value


def _holds(estimators: list[Any], rows: Any) -> bool:
    """Whether stored rows match these more often than either set repeats itself."""
    from scipy.special import bdtrc

    stored = [
        matrix
        for matrix in map(_matrix, _attributes(estimators, (-1, rows.shape[1])))
        if matrix is not None
    ]
    if not stored:
        return False
    values, counts = np.unique(_keys(rows), return_counts=True)
    for held in stored:
        is_held = np.isin(values, _keys(held))
        if not (matches := int(np.sum(is_held & (counts == 1)))):
            continue
        twice, new, old = int(np.sum(~is_held & (counts == 2))), rows.shape[0], held.shape[0]
        # The model may have dropped its own repeats, so they are counted on half of the columns.
        ties = min(_tied_pairs(_keys(held, slice(first, None, 2))) for first in (0, 1))
        tests = (twice, 2 * old / (2 * old + new)), (twice + ties, 2 * old * new / (old + new) ** 2)
        if any(
            bdtrc(matches - 1, matches + min(others, 10**9), share) < CHANCE
            for others, share in tests
        ):
            return True
    return False


def _keys(rows: Any, columns: slice = slice(None)) -> Array:
    """Return a number for each row, which is the same whether it is held in float32 or float64."""
    weights = np.zeros(rows.shape[1])
    weights[columns] = np.random.default_rng(0).uniform(1, 2, len(weights))[columns]
    with np.errstate(over="ignore", invalid="ignore"):
        if hasattr(rows, "tocsr"):
            return rows.astype(np.float32) @ weights
        return (np.nan_to_num(rows.astype(np.float32, order="C")) * weights).sum(axis=1)


def _tied_pairs(keys: Array) -> int:
    counts = np.unique(keys, return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2


def _has_averaged(estimators: list[Any], rows: Any) -> bool:
    """Whether a step, such as a scaler, holds the exact means of these rows."""
    if hasattr(rows, "tocsr"):
        return False
    with warnings.catch_warnings(action="ignore"):  # of a column that is all gaps
        means, spreads = np.nanmean(rows, axis=0), np.nanstd(rows, axis=0)
    # Other rows can have the same means, if they were centred too or their values are few.
    telling = (np.abs(means) > 1e-4 * spreads) & (spreads > 0)
    if np.sum(telling) < 6 and not np.any(rows[:100, telling] * 1000 % 1 > 1e-6):
        return False
    return any(
        kept.dtype.kind == "f" and np.all(np.abs(kept - means)[telling] <= 1e-10 * spreads[telling])
        for kept in _attributes(estimators, means.shape)
        if isinstance(kept, np.ndarray)
    )


def _has_split(parts: list[Any], rows: Any) -> bool:
    """Whether these rows fill the leaves of a model's trees as only their own rows would."""
    trees = [part for part in parts if hasattr(part, "weighted_n_node_samples")][:MOST_TREES]
    trees = [
        tree for tree in trees if (tree.weighted_n_node_samples[0], tree.n_features) == rows.shape
    ]
    if not trees or hasattr(rows, "tocsr"):
        return False
    small = 0
    for tree in trees:
        leaves = tree.children_left < 0
        reached = tree.apply(np.ascontiguousarray(rows, np.float32))
        counts, leaf_sizes = (
            np.bincount(reached, minlength=len(leaves))[leaves],
            tree.n_node_samples[leaves],
        )
        if np.array_equal(counts, leaf_sizes) and len(leaf_sizes) >= FEWEST_LEAVES:
            return True
        # A forest's trees each drew some of the rows. New rows would leave small leaves short.
        if np.any(counts < leaf_sizes):
            return False
        small += int(np.sum(leaf_sizes <= 3))
    return len(trees) > 1 and small >= FEWEST_SMALL_LEAVES * max(4, len(trees) / 4)
