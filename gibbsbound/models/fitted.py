"""A model that was fitted elsewhere, as features that are its own scores. It is never refitted."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gibbsbound import inspection, notices
from gibbsbound.arrays import Array, digest
from gibbsbound.features import FeatureMap
from gibbsbound.models import outputs
from gibbsbound.models.transformed import reads_text
from gibbsbound.storage import estimators
from gibbsbound.tables import labels
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.rows import Rows
from gibbsbound.tables.table import Table, rows_of
from gibbsbound.usercode import batches, probes
from gibbsbound.usercode.recognising import Supplied, changed, recognised

NUDGE = 1e-12  # the size of a score that must be put on the side of the model's own prediction
# A threshold's margin: this share of a typical score, and so many times the rounding seen.
LEAST_ROUNDING, ROUNDING_SAFETY = 1e-5, 16
ROUNDED_ROWS = 21  # that are scored again, alone and in sevens
SCORE_NAMES = {
    "decision_function": "the model's decision_function",
    "predict_proba": "the log odds of the model's predict_proba",
    "predict": "the predicted labels",
}


@dataclass(frozen=True, eq=False)
class OwnScores(FeatureMap):
    """Features that are the scores of something fitted elsewhere: one, or one for each class."""

    name: str
    classes: labels.Classes
    fingerprint: str = field(default="", kw_only=True)  # of its scores on the table

    intercept, is_fitted_elsewhere = False, True

    @property
    def size(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    @property
    def title(self) -> str:
        """What to call it in a heading."""
        return self.name

    @property
    def subject(self) -> str:
        """What it is that predicts."""
        return f"the fitted {self.name}"

    def names(self, input_names: Sequence[str]) -> list[str]:
        return [f"score {place + 1}" for place in range(self.size)]

    def require_scores(self) -> None:
        """Refuse a classifier that has scores, but in a form that cannot be read."""

    def with_rounding(self, encoding: Encoding, rows: Rows) -> Self:
        """Measure how far the scores of some rows move with the batch that they come in."""
        return self


@dataclass(frozen=True, eq=False)
class FittedMap(OwnScores):
    """Scores that decide as the model's `predict` does, or if it `ranks` are the model's own.

    A model is given X just as the user gave it. A file that the command reads has no such form, so
    it is accepted only if the model `reads_cleaned` columns alike.
    """

    model: Any = None
    method: str = ""  # that its scores come from. A file of format 3 does not say
    ranks: bool | None = False  # None in such a file, whose claims are on the deciding scores
    rounding: float = 0.0
    reads_cleaned: bool = False
    # In such a file it is eight cleaned rows, and their scores.
    probe: probes.Probe | tuple[Encoding, Table, Array] | None = None
    archive: Array | None = None
    # Real rows and their scores, to watch a model by if it will take no made-up ones.
    watched: tuple[Any, Array] | None = None

    @property
    def score_name(self) -> str:
        return "its scores" if self.ranks is None else SCORE_NAMES[self.method]

    def ranking(self) -> Self:
        return self if self.ranks is None else replace(self, ranks=True)

    def apply(self, encoding: Encoding, table: Table, rows: Array) -> Array:
        if self.model is None and self.archive is not None:
            raise notices.MissingCode(
                f"The file kept nothing to check {self.name} by. {estimators.cure(self.archive)}"
            )
        if self.model is None:
            raise notices.MissingCode(
                f"The file could not hold {self.name}. Pass it in Python, as in "
                "load(path, function=model)."
            )
        if table.source is not None:
            return self._scores(rows_of(table.source, rows), len(rows))
        if not self.reads_cleaned:
            raise notices.MissingCode(
                f"{self.name} predicts otherwise on the columns as this command reads them. Use "
                "Python, and pass X as you did to certify_fitted."
            )
        return self._cleaned(encoding, table, rows)

    def confirm(self, encoding: Encoding, table: Table, rows: Array, features: Array) -> None:
        batches.confirm(lambda some: self.apply(encoding, table, rows[some]), features, self.name)

    def require_unchanged(self) -> None:
        if self.model is not None and self._may_change and self._is_same(probes.BATCH) is False:
            raise changed(self.name)

    @classmethod
    def around(cls, model: Any, name: str, encoding: Encoding, whole: Rows) -> "FittedMap":
        """Return the map of a model, with what is needed to know it again."""
        table, model = whole.table, _own_copy(model)
        X = rows_of(table.source, whole.indices[: probes.BATCH])
        size = min(len(whole), probes.BATCH)
        method = "predict"
        if whole.classes:
            method = outputs.score_method(model, outputs.its_columns(model, X), size, whole.classes)
        features = cls(name, whole.classes, model, method)
        scores = features.apply(encoding, table, whole.indices)
        reads_cleaned = features._gives(scores, encoding, table)
        features = replace(features, reads_cleaned=reads_cleaned, fingerprint=digest(scores))
        if (probe := probes.make(whole, features._all_scores)) is None:
            return replace(features, watched=(X, features._all_scores(X, size)))
        return replace(features, probe=probe)

    def require_scores(self) -> None:
        offered = [method for method in outputs.METHODS[:2] if hasattr(self.model, method)]
        if self.classes and offered and self.method == "predict":
            raise ValueError(
                f"The {offered[0]} of {self.name} does not give one score for each class, so "
                "cannot be read. Make it do so, or pass the model's predict alone."
            )

    def with_rounding(self, encoding: Encoding, rows: Rows) -> Self:
        scores = self.apply(encoding, rows.table, rows.indices)
        some, size = np.arange(0, len(rows), -(-len(rows) // ROUNDED_ROWS)), np.abs(scores)
        parts = [*some[:, None], *np.array_split(some, -(-len(some) // 7))]
        again = np.concatenate([self.apply(encoding, rows.table, rows.indices[p]) for p in parts])
        gaps = np.abs(again - scores[np.concatenate(parts)])
        seen = gaps[gaps <= batches.TOLERANCE * size.max()].max(initial=0.0)  # more is no rounding
        return replace(
            self, rounding=float(ROUNDING_SAFETY * seen + LEAST_ROUNDING * np.median(size))
        )

    def stored(self) -> "FittedMap":
        """Return this map as a file holds it: with the model, if that is made of trusted parts."""
        if self.model is None or self.archive is not None:
            return self
        if self.probe is None:
            cause = "it fails on the made-up rows by which a file would know it again"
            cure = "To predict with it, run certify_fitted again."
        elif (archive := estimators.dump(self.model)) is not None:
            return replace(self, archive=archive)
        else:
            cause = "it is made of code that a file must not hold"
            cure = "Pass it again, as in load(path, function=model)."
        notices.warn(f"{self.name} is not saved, because {cause}. {cure}", UserWarning)
        return self

    def restored(self, supplied: Supplied) -> "FittedMap":
        """Return this map from a file, with its own model or the one that is supplied."""
        if self.archive is not None:
            models = [estimators.load(self.archive)]
        else:
            models = [*supplied.transformers, *supplied.functions]
            models = list(map(_own_copy, models)) if self.method else models
        if self.probe is None and models:
            return self._without_probe(models[0])
        methods = [self.method] if self.method else outputs.METHODS
        options = (
            replace(self, model=model, method=method) for model in models for method in methods
        )
        fault = (
            f"This model does not give the scores that {self.name} gave when it was certified. "
            "Use the very same one, with the same library versions."
        )
        return (
            recognised(options, lambda option: option if option._is_same() else None, fault) or self
        )

    def _without_probe(self, model: Any) -> "FittedMap":
        """Take a model that nothing can check only from the file, as it was saved."""
        if self.archive is None:
            raise ValueError(
                f"The file cannot tell whether this is the {self.name} that was certified. Load it "
                "without function= to read its figures. To predict, run certify_fitted again."
            )
        if not estimators.is_current(self.archive):
            return self
        method = next(name for name in outputs.METHODS if hasattr(model, name))
        return replace(self, model=model, method=self.method or method)

    @cached_property
    def _may_change(self) -> bool:
        return not inspection.is_self_contained(self.model)

    def _is_same(self, most: int | None = None) -> bool | None:
        """Whether the model gives the scores that it gave, if any were kept."""
        if isinstance(self.probe, probes.Probe):
            return self.probe.agrees(self._all_scores, most)
        if self.probe is not None:
            return self._gives(self.probe[2], *self.probe[:2])
        if self.watched is None:
            return None
        X, scores = self.watched
        return probes.agree(self._all_scores(X, len(scores)), scores)

    def _gives(self, scores: Array, encoding: Encoding, table: Table) -> bool:
        """Whether the model gives these scores on a table's cleaned columns."""
        scores_now = inspection.attempt(
            lambda: self._cleaned(encoding, table, np.arange(len(table)))
        )
        return scores_now is not None and np.allclose(
            scores_now, scores, 1e-5, 1e-7 * np.abs(scores).max()
        )

    def _cleaned(self, encoding: Encoding, table: Table, rows: Array) -> Array:
        X = encoding.raw(table, rows)
        return self._scores(X.iloc[:, 0] if reads_text(self.model) else X, len(rows))

    def _all_scores(self, X: Any, rows: int) -> Array:
        """Return the deciding scores, each with its side, and then the model's own."""
        deciding = replace(self, ranks=False)._scores(X, rows)
        if not self.classes:
            return deciding
        chosen = np.sign(deciding) if self.size == 1 else deciding.argmax(axis=1)[:, None]
        return np.hstack([chosen, replace(self, ranks=True)._scores(X, rows)])

    def _scores(self, X: Any, rows: int) -> Array:
        model, classes = self.model, self.classes
        X = outputs.its_columns(model, X)
        if not classes:
            return labels.numbers(outputs.predictions(model, X, rows), rows)[:, None]
        ranks = bool(self.ranks) and self.method != "predict"
        scores = outputs.class_scores(model, self.method, X, rows, classes, by_second=ranks)
        leads = scores[:, 1:] - scores[:, :1] if len(classes) == 2 else scores
        if ranks:
            return leads
        places = outputs.predicted_places(model, self.name, X, rows, classes)
        if len(classes) == 2:
            signs = 2.0 * places[:, None] - 1
            # Squeezing the others towards 0 keeps the rows in their order.
            return np.where(
                signs * leads > 0, leads, NUDGE * signs * np.exp(signs * np.arctan(leads))
            )
        chosen = np.arange(rows), places
        leads, scores[chosen] = scores[chosen], -np.inf
        rival = scores.max(axis=1)
        scores[chosen] = np.where(leads > rival, leads, rival + NUDGE * (1 + np.abs(rival)))
        return scores


def _own_copy(model: Any) -> Any:
    """Return a copy that cannot be refitted behind the certificate's back, if one can be made."""
    with suppress(Exception):  # it is the user's object
        copy, shared = deepcopy(model), set(map(id, inspection.parts(model)))
        for part in inspection.parts(copy):
            # One score for each class is needed, not one for each pair. No prediction changes.
            if id(part) not in shared and getattr(part, "decision_function_shape", "") == "ovo":
                part.decision_function_shape = "ovr"
        return copy
    return model
