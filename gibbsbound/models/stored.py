"""A fitted transformer as a file holds it, and the way back.

Nothing that comes from a file is ever fitted: only what the user passes to `load`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.models import transformed
from gibbsbound.models.transformed import Transformed
from gibbsbound.storage import estimators
from gibbsbound.storage.trees import Supplied
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.rows import PriorRows
from gibbsbound.tables.table import Table

STACK_NAMES = "Stack", "Scores"  # the second in format 2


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
    own_labels: bool = False

    @classmethod
    def of(cls, features: Transformed) -> "Stored":
        """Return what a file holds in a map's place, having checked that it would load."""
        transformer = features.transformer
        if features.probe is None:
            raise ValueError(
                f"{transformed.name_of(transformer)} fails on the made-up rows by which a file "
                "would know it again. Let it take values that it has not seen, as with "
                "handle_unknown='ignore', and certify again."
            )
        features.require_unchanged()
        encoding, table, outputs = features.probe
        made = cls(
            transformed.name_of(transformer), estimators.dump(transformer), None, features.centers,
            features.scales, features.intercept, encoding, table, outputs, features.own_labels,
        )  # fmt: skip
        if made.archive is not None and made._agrees_with(estimators.load(made.archive)):
            return made
        notices.warn(
            f"{made._subject} is not saved, because it is made of code that a file must not hold. "
            f"The file holds its prior rows instead, and {made._call} will ask for it.",
            UserWarning,
        )
        return replace(made, archive=None, rows=features.rows)

    def restored(self, supplied: Sequence[Any]) -> Transformed:
        """Rebuild the map, from the archive or from one of the user's transformers."""
        supplied = [each for each in supplied if not isinstance(each, Supplied)]
        for option in self._options(supplied):
            if self._agrees_with(option):
                return Transformed(
                    option, self.centers, self.scales, self.intercept, self.rows, None,
                    (self.encoding, self.probe, self.outputs), self.own_labels,
                )  # fmt: skip
        if self.archive is not None:
            raise ValueError(
                f"{self._subject} in this file does not give the outputs that it gave when it was "
                f"certified. {estimators.cure(self.archive)}"
            )
        if not supplied:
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

    def _agrees_with(self, transformer: Any) -> bool:
        return transformed.repeats(transformer, self.encoding, self.probe, self.outputs)

    def _options(self, supplied: Sequence[Any]) -> Iterator[Any]:
        if self.archive is not None:
            yield estimators.load(self.archive)
        given = [part for each in supplied for part in _unwrapped(each)]
        yield from given
        if (rows := self.rows) is None or not len(rows):
            return
        if not self.own_labels:
            rows = replace(rows, classes=tuple(range(len(rows.classes))))
        for option in self._stacks(given, rows) if self.name in STACK_NAMES else given:
            try:
                yield transformed.fitted(option, rows)[0]
            except (AttributeError, ValueError):  # it may be meant for another class of a mixture
                continue

    def _stacks(self, given: list[Any], rows: PriorRows) -> Iterator[Any]:
        """Yield a stack for each `Stack` that was given, and one of all the bare estimators."""
        from gibbsbound.models import stack

        members = [each for each in given if hasattr(each, "predict")]
        lists = [e.estimators for e in given if hasattr(e, "estimators") and e not in members]
        most = None if self.own_labels else stack.FORMAT_2_MEMBERS
        # A stack of format 2 or 3 was certified with scaled columns for its frozen members too.
        for scale_frozen, own in product((False, True), [*lists, *[members] * bool(members)]):
            scores = stack.scores(own, rows, most, scale_frozen=scale_frozen)
            yield scores if self.own_labels else scores.set_params(own_y=False)


def _unwrapped(given: Any) -> list[Any]:
    """Return the classes of a `Mixture`, the transformer of `Features`, or else what is given."""
    if hasattr(given, "transform") or hasattr(given, "predict"):
        return [given]
    return [getattr(own, "transformer", own) for own in getattr(given, "classes", [given])]
