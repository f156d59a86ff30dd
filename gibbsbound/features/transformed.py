"""The features of a scikit-learn transformer that was fitted on the prior rows."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gibbsbound import limits
from gibbsbound.arrays import Array, freeze
from gibbsbound.features.base import FeatureMap
from gibbsbound.files import estimators
from gibbsbound.tables.encoding import Encoding, scaling
from gibbsbound.tables.rows import PriorRows
from gibbsbound.tables.table import Table

PROBED_ROWS = 48
KEPT_ROWS = 8  # of those, in a saved file
TOLERANCE = 1e-4  # of the largest output: float32 sums change this much with the batch


@dataclass(frozen=True, eq=False)
class Transformed(FeatureMap):
    """A fitted transformer's output, less `centers` and over `scales`."""

    transformer: Any
    centers: Array
    scales: Array
    intercept: bool
    rows: PriorRows | None  # to fit it again, should a file be unable to hold it
    first_output: Array | None = field(default=None, repr=False)  # of `fit_transform`
    probe: tuple[Encoding, Table] | None = None

    def __post_init__(self) -> None:
        freeze(self)

    @property
    def size(self) -> int:
        """The number of features."""
        return len(self.centers) + self.intercept

    def apply(self, encoding: Encoding, table: Table, rows: Array) -> Array:
        """Return the features of some rows."""
        return self._scaled(_output(self.transformer, encoding.raw(table, rows)))

    def names(self, input_names: Sequence[str]) -> list[str]:
        """Return the transformer's own names for its output, if it has distinct ones."""
        try:
            names = list(map(str, self.transformer.get_feature_names_out()))
        except (AttributeError, TypeError, ValueError):
            names = []
        if len({"intercept", *names}) != len(self.centers) + 1:
            names = [f"f{number + 1}" for number in range(len(self.centers))]
        return ["intercept"] * self.intercept + names

    def left_out(self, rows: PriorRows) -> Array:
        """Return what `fit_transform` gave, which a supervised transformer cross-fits."""
        if self.first_output is None:
            return super().left_out(rows)
        return self._scaled(self.first_output)

    def checked(self, encoding: Encoding, table: Table) -> Self:
        """Refuse a transformer whose output for a row changes with the rest of the batch."""
        rows = np.unique(np.linspace(0, len(table) - 1, PROBED_ROWS).astype(int))
        together = _output(self.transformer, encoding.raw(table, rows))
        everything = np.arange(len(rows))
        for part in (everything[::-1], everything[1::3], everything[:1], everything[-1:]):
            with warnings.catch_warnings(action="ignore"):
                try:
                    alone = _output(self.transformer, encoding.raw(table, rows[part]))
                except (IndexError, ValueError):  # as when one row is standardised by itself
                    alone = np.zeros(0)
            if len(part) and not _agree(alone, together[part], np.abs(together).max(axis=0)):
                raise ValueError(
                    f"The output of {_name(self.transformer)} for a row depends on the other rows "
                    "in the batch, or is random, which would void the bound. Learn all that it "
                    "needs in fit, so that transform reads each row on its own."
                )
        width = together.shape[1]
        limits.check_shape(0, width)
        # With no prior rows there was nothing to scale by, or to count the features on.
        own = (
            self
            if len(self.centers)
            else replace(self, centers=np.zeros(width), scales=np.ones(width))
        )
        return replace(own, probe=(encoding, table.take(rows[:KEPT_ROWS])))

    def stored(self) -> "Stored":
        """Return what a file holds in this map's place."""
        assert self.probe is not None
        encoding, table = self.probe
        outputs = _output(self.transformer, encoding.raw(table, np.arange(len(table))))
        made = Stored(
            _name(self.transformer), estimators.dump(self.transformer), None, self.centers,
            self.scales, self.intercept, encoding, table, outputs,
        )  # fmt: skip
        if made.archive is not None and made.agrees_with(estimators.load(made.archive)):
            return made
        estimators.warn_not_saved(made.name)
        return replace(made, archive=None, rows=self.rows)

    def _scaled(self, output: Array) -> Array:
        if output.shape[1] != len(self.centers):
            raise ValueError(
                f"{_name(self.transformer)} gave {output.shape[1]} features for these rows, and "
                f"{len(self.centers)} for others. It must always give the same number."
            )
        return self.with_intercept((output - self.centers) / self.scales)


@dataclass(frozen=True, eq=False)
class Stored:
    """A `Transformed` in a file: its skops `archive`, or else the `rows` to fit it on again."""

    name: str
    archive: Array | None
    rows: PriorRows | None
    centers: Array
    scales: Array
    intercept: bool
    encoding: Encoding
    probe: Table
    outputs: Array

    def agrees_with(self, transformer: Any) -> bool:
        """Whether a transformer gives the stored outputs."""
        try:
            raw = self.encoding.raw(self.probe, np.arange(len(self.probe)))
            return _agree(_output(transformer, raw), self.outputs, np.abs(self.outputs).max(axis=0))
        except (AttributeError, TypeError, ValueError):  # it is unfitted, or for other columns
            return False

    def restored(self, supplied: Sequence[Any]) -> Transformed:
        """Rebuild the map, from the archive or from one of the user's transformers."""
        if self.archive is None and not supplied:
            raise ValueError(
                f"This file could not hold its transformer, {self.name}, without holding code. "
                "Pass it, fitted or not, as load(path, transformer=...)."
            )
        options = list(supplied) if self.archive is None else [estimators.load(self.archive)]
        for option in options:
            if not self.agrees_with(option) and self.rows is not None and len(self.rows):
                option = _fitted(option, self.rows)[0]
            if self.agrees_with(option):
                probe = self.encoding, self.probe
                return Transformed(
                    option, self.centers, self.scales, self.intercept, self.rows, None, probe
                )
        raise ValueError(
            f"The transformer does not give the outputs that {self.name} gave when it was "
            "certified. Use the very same one, with the same library versions."
        )


def fit(transformer: Any, rows: PriorRows, standardize: bool, intercept: bool) -> Transformed:
    """Fit a copy of a transformer on the prior rows, and scale its output by them."""
    if not len(rows):
        return Transformed(_unfitted(transformer, rows), np.zeros(0), np.zeros(0), intercept, None)
    fitted, output = _fitted(transformer, rows)
    width = output.shape[1]
    centers, scales = scaling(output) if standardize else (np.zeros(width), np.ones(width))
    return Transformed(fitted, centers, scales, intercept, rows, output)


def _unfitted(transformer: Any, rows: PriorRows) -> Any:
    """Return a copy that has seen no data, and whose random choices follow from the seed."""
    from sklearn.base import clone

    copy = clone(transformer, safe=False)
    if hasattr(copy, "set_params"):
        unset = [
            k for k, v in copy.get_params().items() if k.endswith("random_state") and v is None
        ]
        copy.set_params(**dict.fromkeys(unset, int(rows.rng().integers(2**31))))
    return copy


def _fitted(transformer: Any, rows: PriorRows) -> tuple[Any, Array]:
    copy, y = _unfitted(transformer, rows), rows.places if rows.classes else rows.targets
    X = _suited(copy, rows.frame())
    try:
        if hasattr(copy, "fit_transform"):
            return copy, _dense(copy, copy.fit_transform(X, y), len(rows))
        copy.fit(X, y)
    except ValueError as error:
        raise ValueError(
            f"{_name(copy)} could not be fitted on the {len(rows):,} prior rows: "
            f"{str(error).rstrip('.')}. If they are too few, raise prior_rows."
        ) from error
    return copy, _output(copy, X)


def _output(transformer: Any, X: Any) -> Array:
    from sklearn.exceptions import NotFittedError

    try:
        return _dense(transformer, transformer.transform(_suited(transformer, X)), len(X))
    except AttributeError as error:
        # Some transformers read a fitted attribute without first checking for it.
        if not isinstance(error, NotFittedError) and not (error.name or "").endswith("_"):
            raise
        raise ValueError(
            f"{_name(transformer)} must be fitted, but prior_rows=0 leaves no rows for that."
        ) from error


def _suited(transformer: Any, X: Any) -> Any:
    """Give a lone column of text to a vectoriser as the documents that it expects."""
    return (
        X.iloc[:, 0]
        if X.shape[1:] == (1,) and hasattr(X, "iloc") and reads_text(transformer)
        else X
    )


def reads_text(estimator: Any) -> bool:
    """Whether an estimator starts with a text vectoriser."""
    return hasattr(first_step(estimator), "build_analyzer")


def first_step(estimator: Any) -> Any:
    """Return the first step of a pipeline, or anything else as it is."""
    while hasattr(estimator, "steps"):
        estimator = estimator.steps[0][1]
    return estimator


def _dense(transformer: Any, output: Any, rows: int) -> Array:
    if hasattr(output, "toarray"):
        limits.check_shape(*output.shape)
        output = output.toarray()
    try:
        array = np.array(output, float).reshape(rows, -1) if len(output) == rows else np.zeros(0)
    except (TypeError, ValueError):
        array = np.zeros(0)
    if not array.size or not np.all(np.abs(array) < 1e100):
        raise ValueError(
            f"{_name(transformer)} must give a row of finite numbers for each row. Add an imputer "
            "or an encoder to it if the table has gaps or text."
        )
    return array


def _agree(found: Array, wanted: Array, sizes: Array) -> bool:
    slack = TOLERANCE * sizes + 1e-7 * sizes.max()
    return found.shape == wanted.shape and bool(np.all(np.abs(found - wanted) <= slack))


def _name(transformer: Any) -> str:
    return type(transformer).__name__
