"""A model that was fitted elsewhere, as features that are its own scores. It is never refitted."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.features import batches
from gibbsbound.features.base import FeatureMap
from gibbsbound.features.transformed import KEPT_ROWS, reads_text
from gibbsbound.files import estimators
from gibbsbound.files.trees import Supplied
from gibbsbound.tables import cells, labels
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.table import Table

NUDGE = 1e-12  # the size of a score that must be put on the side of the model's own prediction
LARGEST_SCORE = 1e100


@dataclass(frozen=True, eq=False)
class FittedMap(FeatureMap):
    """Scores that decide as the model's `predict` does, and rank as its own scores do.

    A model is given X just as the user gave it. A file that the command reads has no such form, so
    it is accepted only if the model `reads_cleaned` columns alike.
    """

    name: str
    classes: labels.Classes
    model: Any = field(default=None, metadata={"saved": False})
    reads_cleaned: bool = False
    probe: tuple[Encoding, Table, Array] | None = None  # some rows, and their scores
    archive: Array | None = None

    intercept = False

    @property
    def size(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    def names(self, input_names: Sequence[str]) -> list[str]:
        return [f"score {place + 1}" for place in range(self.size)]

    def apply(self, encoding: Encoding, table: Table, rows: Array) -> Array:
        from sklearn.utils import _safe_indexing

        if self.model is None:
            raise ValueError(
                f"The file could not hold {self.name}. Pass it, as in load(path, function=model)."
            )
        if table.source is not None:
            return self._scores(_safe_indexing(table.source, rows), len(rows))
        if not self.reads_cleaned:
            raise ValueError(
                f"{self.name} predicts otherwise on the columns as this command reads them. Use "
                "Python, and pass X as you did to certify_fitted."
            )
        return self._cleaned(encoding, table, rows)

    def confirm(self, encoding: Encoding, table: Table, rows: Array, features: Array) -> None:
        batches.confirm(lambda some: self.apply(encoding, table, rows[some]), features, self.name)

    def checked(self, encoding: Encoding, table: Table) -> Self:
        rows = np.arange(len(table))
        scores = self.apply(encoding, table, rows)
        if not self._gives(scores, encoding, table):
            return self
        probe = encoding, table.take(rows[:KEPT_ROWS]), scores[:KEPT_ROWS]
        return replace(self, reads_cleaned=True, probe=probe)

    @classmethod
    def of(cls, features: "FittedMap") -> "FittedMap":
        """Return a map as a file holds it: with the model, if that is made of trusted parts."""
        if features.model is None or features.archive is not None:
            return features
        if (archive := estimators.dump(features.model)) is None:
            notices.warn(
                f"{features.name} is not saved, because it is made of code that a file must not "
                "hold. Pass it again, as in load(path, function=model).",
                UserWarning,
            )
        return replace(features, archive=archive)

    def restored(self, supplied: Sequence[Any]) -> "FittedMap":
        """Return this map from a file, with its own model or the one that is supplied."""
        models = [each.function if isinstance(each, Supplied) else each for each in supplied]
        if self.archive is not None:
            models = [estimators.load(self.archive)]
        elif models and self.probe is None:
            notices.warn(
                f"The file cannot tell whether this is the {self.name} that was certified. Run "
                "verify on its rows before you rely on it.",
                notices.DataWarning,
            )
        for model in models:
            own = replace(self, model=model)
            if self.probe is None or own._gives(self.probe[2], *self.probe[:2]):
                return own
        if models:
            raise ValueError(
                f"This model does not give the scores that {self.name} gave when it was certified. "
                "Use the very same one, with the same library versions."
            )
        return self

    def _gives(self, scores: Array, encoding: Encoding, table: Table) -> bool:
        """Whether the model gives these scores on a table's cleaned columns."""
        try:
            with warnings.catch_warnings(action="ignore"):
                found = self._cleaned(encoding, table, np.arange(len(table)))
        except Exception:  # it is the user's code, on columns that it may never have met
            return False
        return np.allclose(found, scores, 1e-5, 1e-7 * np.abs(scores).max())

    def _cleaned(self, encoding: Encoding, table: Table, rows: Array) -> Array:
        X = encoding.raw(table, rows)
        return self._scores(X.iloc[:, 0] if reads_text(self.model) else X, len(rows))

    def _scores(self, X: Any, rows: int) -> Array:
        X = its_columns(self.model, X)
        predicted = predictions(self.model, X, rows)
        if not self.classes:
            return labels.numbers(predicted, rows)[:, None]
        codes, values = cells.factorize(predicted.astype(object))
        if None in (found := labels.find(values, self.classes)) or codes.min() < 0:
            raise ValueError(
                f"{self.name} predicted {notices.listing(values)}, but the classes are "
                f"{notices.listing(self.classes)}. It must return those labels."
            )
        places, scores = np.array(found)[codes], self._own_scores(X, rows)
        if len(self.classes) == 2:
            signs, own = 2.0 * places - 1, scores[:, 1] - scores[:, 0]
            # Squeezing the others towards 0 keeps the rows in their order.
            return np.where(signs * own > 0, own, NUDGE * signs * np.exp(signs * np.arctan(own)))[
                :, None
            ]
        chosen = np.arange(rows), places
        own, scores[chosen] = scores[chosen], -np.inf
        rival = scores.max(axis=1)
        scores[chosen] = np.where(own > rival, own, rival + NUDGE * (1 + np.abs(rival)))
        return scores

    def _own_scores(self, X: Any, rows: int) -> Array:
        """Return the model's score of each class, with the least for one that it does not know."""
        model, own = self.model, np.zeros((rows, 0))
        places = labels.find(list(getattr(model, "classes_", ())), self.classes)
        places = places or list(range(len(self.classes)))
        if hasattr(model, "decision_function"):
            own = np.reshape(model.decision_function(X), (rows, -1))
            own = np.hstack([np.zeros_like(own), own]) if own.shape[1] == 1 else own
        if own.shape[1] != len(places) and hasattr(model, "predict_proba"):
            own = np.log(np.maximum(np.asarray(model.predict_proba(X), float), 1e-300))
        if own.shape != (rows, len(places)):
            return np.zeros((rows, len(self.classes)))
        if np.isnan(own).any():
            raise ValueError(f"{self.name} gave a score of NaN.")
        own = np.clip(own.astype(float), -LARGEST_SCORE, LARGEST_SCORE)
        scores = np.repeat(own.min(axis=1, keepdims=True), len(self.classes), axis=1)
        scores[:, np.array(places)] = own
        return scores


def its_columns(model: Any, X: Any) -> Any:
    """Return the columns that a model was fitted to, if X has others too, such as the site."""
    names = list(getattr(model, "feature_names_in_", ()))
    return X[names] if names and set(names) <= set(getattr(X, "columns", ())) else X


def predictions(model: Any, X: Any, rows: int) -> Array:
    """Return what a model or a function predicts for some rows."""
    predicted = np.asarray(getattr(model, "predict", model)(X))
    if predicted.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"The model must give one prediction for each row, but for {rows:,} rows it gave an "
            f"array of shape {predicted.shape}."
        )
    return predicted.ravel()
