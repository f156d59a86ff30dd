"""The class of a scikit-learn transformer, which is fitted on the prior rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gibbsbound import inspection, limits, notices
from gibbsbound.arrays import Array, Frozen
from gibbsbound.features import FeatureMap
from gibbsbound.models.base import HypothesisClass, spelt
from gibbsbound.storage import estimators
from gibbsbound.tables import made_up, split
from gibbsbound.tables.encoding import Encoding, scaling
from gibbsbound.tables.rows import PriorRows, Rows
from gibbsbound.tables.table import Table
from gibbsbound.usercode import batches
from gibbsbound.usercode.recognising import Supplied, changed

PROBED_ROWS, PROBED_OUTPUTS = 256, 50_000  # at most, by which a transformer is known again

STACK_NAMES = "Stack", "Scores"  # the second in format 2


class MemberError(ValueError):
    """A failure inside a `Stack`, which already names the member at fault."""


@dataclass(frozen=True, repr=False)
class Features(HypothesisClass):
    """Linear in the output of any scikit-learn transformer, without voiding the guarantee.

    A copy is fitted on the prior rows' raw columns, with their labels, and on nothing else. Text
    reaches it as strings, and a missing text cell as "".

    Parameters
    ----------
    transformer : scikit-learn transformer
        It may be a pipeline, and may give sparse output. Its output for a row must not depend on
        the other rows in the batch.
    intercept : bool
        Whether to add a constant feature.
    standardize : bool
        Whether to centre and scale its output. If false, a transformer that learns nothing may
        have ``prior_rows=0``.
    prior : Gaussian, Sparse, Horseshoe, Independent, Learned or a Prior of your own
        The prior on the coefficients.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> from sklearn.preprocessing import SplineTransformer
    >>> gb.certify(X, y, gb.Features(SplineTransformer()), seed=0).bound < 0.35
    True
    """

    transformer: Any

    raw = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.transformer, type) or not hasattr(self.transformer, "transform"):
            raise ValueError(
                f"Features needs a transformer, such as PCA(5), not {self.transformer!r}. Wrap a "
                "function in scikit-learn's FunctionTransformer."
            )

    def fit(self, rows: PriorRows) -> "Transformed":
        """Fit a copy of the transformer on the prior rows."""
        return fit(self.transformer, rows, self.standardize, bool(self.intercept))

    def rows_needed(self, rows: int) -> int:
        """Return a tenth of the rows, since a transformer may have much to learn."""
        return max(split.rows_for_scaling(rows), min(rows // 10, 5000))

    def reads_labels(self, rows: PriorRows, features: FeatureMap) -> bool:
        return reads_labels(self.transformer, rows, features)

    def estimators_given(self) -> list[Any]:
        return [self.transformer]

    def _arguments(self) -> list[str]:
        return [spelt(self.transformer)]


@dataclass(frozen=True, eq=False)
class Transformed(FeatureMap, Frozen):
    """A fitted transformer's output, less `centers` and over `scales`."""

    name: str
    centers: Array
    scales: Array
    intercept: bool
    rows: PriorRows | None  # to fit it again, should a file be unable to hold it
    transformer: Any = None
    archive: Array | None = None  # of the transformer, in a file
    first_output: Array | None = field(default=None, repr=False)  # of `fit_transform`
    probe: tuple[Encoding, Table, Array] | None = None  # made-up rows, and its output on them
    own_labels: bool = True  # false if it was fitted to the classes' places, as in format 2

    @property
    def size(self) -> int:
        return len(self.centers) + self.intercept

    @property
    def are_scores(self) -> bool:
        return getattr(self.transformer, "gives_scores", False)

    def apply(self, encoding: Encoding, table: Table, rows: Array) -> Array:
        return self._scaled(output(self.transformer, encoding.raw(table, rows)))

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

    def checked(self, encoding: Encoding, whole: Rows) -> Self:
        """Refuse a transformer whose output for a row changes with the rest of the batch."""
        table = whole.table
        rows = np.unique(np.linspace(0, len(table) - 1, batches.FEW_ROWS).astype(int))
        together = output(self.transformer, encoding.raw(table, rows))
        self._confirm(encoding, table, rows, together)
        width = together.shape[1]
        limits.check_shape(0, width)
        # With no prior rows there was nothing to scale by, or to count the features on.
        scaled = (
            self
            if len(self.centers)
            else replace(self, centers=np.zeros(width), scales=np.ones(width))
        )
        return replace(scaled, probe=self._probe(encoding, whole, width))

    def require_unchanged(self) -> None:
        if self._may_change and self.probe and not repeats(self.transformer, *self.probe):
            raise changed(self.name)

    @cached_property
    def _may_change(self) -> bool:
        return not inspection.is_self_contained(self.transformer)

    def _probe(
        self, encoding: Encoding, whole: Rows, width: int
    ) -> tuple[Encoding, Table, Array] | None:
        size = int(np.clip(PROBED_OUTPUTS // max(width, len(encoding.names)), 8, PROBED_ROWS))
        for cautious in (False, True):
            table = made_up.table(whole, size, cautious=cautious)
            if (outputs := _attempt(self.transformer, encoding, table)) is not None:
                return encoding, table, outputs
        return None

    def confirm(self, encoding: Encoding, table: Table, rows: Array, features: Array) -> None:
        outputs = features[:, int(self.intercept) :] * self.scales + self.centers
        self._confirm(encoding, table, rows, outputs)

    def stored(self) -> Self:
        """Return this map as a file holds it: with an archive, or else rows to fit it again."""
        if self.probe is None:
            raise ValueError(
                f"{self.name} fails on the made-up rows by which a file would know it again. Let "
                "it take values that it has not seen, as with handle_unknown='ignore', and certify "
                "again."
            )
        self.require_unchanged()
        archive = estimators.dump(self.transformer)
        if archive is not None and repeats(estimators.load(archive), *self.probe):
            return replace(self, archive=archive, rows=None)
        notices.warn(
            f"{self._subject} is not saved, because it is made of code that a file must not hold. "
            f"The file holds its prior rows instead, and {self._call} will ask for it.",
            UserWarning,
        )
        return self

    def restored(self, supplied: Supplied) -> Self:
        """Return this map from a file, with the archive's transformer or one that is supplied."""
        for option in self._options(supplied.transformers):
            if self.probe and repeats(option, *self.probe):
                return replace(self, transformer=option, archive=None)
        if self.archive is not None:
            raise ValueError(
                f"{self._subject} in this file does not give the outputs that it gave when it was "
                f"certified. {estimators.cure(self.archive)}"
            )
        if not supplied.transformers:
            raise ValueError(
                f"{self._subject} could not be held in this file. Pass it as you gave it to the "
                f"study, fitted or not: {self._call}."
            )
        raise ValueError(
            f"The transformer does not give the outputs that {self.name} gave when it was "
            "certified. Use the very same one, with the same library versions."
        )

    @property
    def _subject(self) -> str:
        return "The Stack" if self.name in STACK_NAMES else f"The transformer {self.name}"

    @property
    def _call(self) -> str:
        return f"load(path, transformer={'Stack(...)' if self.name in STACK_NAMES else '...'})"

    def _options(self, given: Sequence[Any]) -> Iterator[Any]:
        """Yield the transformers that may be this one. Only what the user gave is ever fitted."""
        if self.archive is not None:
            yield estimators.load(self.archive)
        yield from given
        if (rows := self.rows) is None or not len(rows):
            return
        if not self.own_labels:
            rows = replace(rows, classes=tuple(range(len(rows.classes))))
        if self.name in STACK_NAMES:
            stacks = (each for each in given if hasattr(each, "as_certified"))
            given = [
                option for stack in stacks for option in stack.as_certified(rows, self.own_labels)
            ]
        for option in given:
            # It may be meant for another class of a mixture.
            with suppress(AttributeError, ValueError):
                yield fitted(option, rows)[0]

    def _confirm(self, encoding: Encoding, table: Table, rows: Array, outputs: Array) -> None:
        def again(places: Array) -> Array:
            return output(self.transformer, encoding.raw(table, rows[places]))

        if not getattr(self.transformer, "reads_rows_alone", False):
            batches.confirm(again, outputs, self.name)

    def _scaled(self, outputs: Array) -> Array:
        if outputs.shape[1] != len(self.centers):
            raise ValueError(
                f"{self.name} gave {outputs.shape[1]} features for these rows, and "
                f"{len(self.centers)} for others. It must always give the same number."
            )
        return self.with_intercept((outputs - self.centers) / self.scales)


def fit(transformer: Any, rows: PriorRows, standardize: bool, intercept: bool) -> Transformed:
    """Fit a copy of a transformer on the prior rows, and scale its output by them."""
    copy = unfitted(transformer, rows)
    inspection.warn_if_frozen(copy, name_of(copy))
    if not len(rows):
        return Transformed(name_of(copy), np.zeros(0), np.zeros(0), intercept, None, copy)
    copy, outputs = fitted(transformer, rows)
    width = outputs.shape[1]
    centers, scales = scaling(outputs) if standardize else (np.zeros(width), np.ones(width))
    return Transformed(name_of(copy), centers, scales, intercept, rows, copy, first_output=outputs)


def unfitted(transformer: Any, rows: PriorRows) -> Any:
    """Return a copy that has seen no data, and whose random choices follow from the seed."""
    return inspection.fresh_copy(transformer, int(rows.rng().integers(2**31)))


def fitted(transformer: Any, rows: PriorRows) -> tuple[Any, Array]:
    """Return a copy that was fitted to the prior rows and the user's own y, and its output."""
    try:
        return _fitted(transformer, rows, rows.y())
    except MemberError:
        raise
    except (TypeError, ValueError) as error:
        failure = ValueError(
            f"{name_of(transformer)} could not be fitted on the {len(rows):,} prior rows: "
            f"{str(error).rstrip('.')}. If they are too few, raise prior_rows."
        )
        if not rows.classes or rows.classes == tuple(range(len(rows.classes))):
            raise failure from error
        try:
            recoded = _fitted(transformer, rows, rows.places)
        except (TypeError, ValueError):
            raise failure from error
        warn_of_recoding(name_of(transformer), rows.classes, error)
        return recoded


def reads_labels(transformer: Any, rows: PriorRows, features: FeatureMap) -> bool:
    """Whether a transformer fails without the labels, or then gives other `features`."""
    assert isinstance(features, Transformed) and features.first_output is not None
    known = features.first_output
    return not inspection.attempt(lambda: np.allclose(_fitted(transformer, rows, None)[1], known))


def warn_of_recoding(name: str, classes: Sequence[Any], error: Exception) -> None:
    """Say that an estimator that takes only numbers for labels was given the classes' places."""
    notices.warn(
        f"{name} refused the labels {notices.listing(classes)}, so it was given 0, 1, ... in that "
        f"order. It said: {error}",
        UserWarning,
    )


def output(transformer: Any, X: Any) -> Array:
    """Return a fitted transformer's output as a dense array of finite numbers."""
    from sklearn.exceptions import NotFittedError

    try:
        return _dense(transformer, transformer.transform(suited(transformer, X)), len(X))
    except AttributeError as error:
        # Some transformers read a fitted attribute without first checking for it.
        if not isinstance(error, NotFittedError) and not (error.name or "").endswith("_"):
            raise
        raise ValueError(
            f"{name_of(transformer)} must be fitted, but prior_rows=0 leaves no rows for that."
        ) from error


def repeats(transformer: Any, encoding: Encoding, table: Table, outputs: Array) -> bool:
    """Whether a transformer gives these outputs on some rows."""
    repeated = _attempt(transformer, encoding, table)
    return (
        repeated is not None
        and batches.agreement(repeated, outputs, np.abs(outputs).max(axis=0)) == 1
    )


def _attempt(transformer: Any, encoding: Encoding, table: Table) -> Array | None:
    return inspection.attempt(
        lambda: output(transformer, encoding.raw(table, np.arange(len(table))))
    )


def reads_text(estimator: Any) -> bool:
    """Whether an estimator starts with a text vectoriser."""
    return hasattr(first_step(estimator), "build_analyzer")


def first_step(estimator: Any) -> Any:
    """Return the first step of a pipeline, or anything else as it is."""
    while hasattr(estimator, "steps"):
        estimator = estimator.steps[0][1]
    return estimator


def name_of(transformer: Any) -> str:
    """Return what the user knows a transformer as."""
    return getattr(type(transformer), "public_name", type(transformer).__name__)


def _fitted(transformer: Any, rows: PriorRows, y: Array | None) -> tuple[Any, Array]:
    copy = unfitted(transformer, rows)
    X = suited(copy, rows.frame())
    if hasattr(copy, "fit_transform"):
        return copy, _dense(copy, copy.fit_transform(X, y), len(rows))
    copy.fit(X, y)
    return copy, output(copy, X)


def suited(transformer: Any, X: Any) -> Any:
    """Give a lone column of text to a vectoriser as the documents that it expects."""
    lone = X.shape[1:] == (1,) and hasattr(X, "iloc")
    return X.iloc[:, 0] if lone and reads_text(transformer) else X


def _dense(transformer: Any, outputs: Any, rows: int) -> Array:
    if hasattr(outputs, "toarray"):
        limits.check_shape(*outputs.shape)
        outputs = outputs.toarray()
    try:
        array = np.array(outputs, float).reshape(rows, -1) if len(outputs) == rows else np.zeros(0)
    except (TypeError, ValueError):
        array = np.zeros(0)
    if not array.size or not np.all(np.abs(array) < 1e100):
        raise ValueError(
            f"{name_of(transformer)} must give a row of finite numbers for each row. Add an "
            "imputer or an encoder to it if the table has gaps or text."
        )
    return array
