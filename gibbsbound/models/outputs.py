"""Reading the predictions and the scores of a model that was fitted elsewhere."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gibbsbound import inspection, notices
from gibbsbound.arrays import Array
from gibbsbound.tables import cells, labels
from gibbsbound.tables.table import Table, rows_of

METHODS = "decision_function", "predict_proba", "predict"  # that scores are taken from, best first
LARGEST_SCORE = 1e100
TRIED_ROWS, MOST_TRIED_COLUMNS = 32, 100


def its_columns(model: Any, X: Any) -> Any:
    """Return the columns that a model was fitted to, if X has others too, such as the site."""
    names = list(getattr(model, "feature_names_in_", ()))
    return X[names] if names and set(names) <= set(getattr(X, "columns", ())) else X


def columns_read(model: Any, table: Table) -> list[int]:
    """Return the places of the columns that a model needs.

    A column of a pandas frame is not needed if the model neither misses it nor heeds wild values.
    """
    X, names = table.source, set(map(str, getattr(model, "feature_names_in_", ())))
    everything = list(range(len(table.columns)))
    places = [place for place in everything if table.columns[place].name in names]
    places = places if names and len(places) == len(names) else everything
    if not (table.named and hasattr(X, "iloc") and 1 < len(places) <= MOST_TRIED_COLUMNS):
        return places if table.named else everything
    X = X.iloc[:, places]
    few = rows_of(X, np.arange(0, len(X), -(-len(X) // TRIED_ROWS)))
    same = _same_as(model, few)
    unread = [
        title
        for title in X.columns
        if same(few.drop(columns=[title])) and all(same(_with(few, title, v)) for v in (1e9, -1e9))
    ]
    if not 0 < len(unread) < len(places) or not _same_as(model, X)(X.drop(columns=unread)):
        return places
    return [place for place, title in zip(places, X.columns, strict=True) if title not in unread]


def _with(frame: Any, title: Any, value: float) -> Any:
    frame = frame.copy()
    frame[title] = value
    return frame


def _same_as(model: Any, X: Any) -> Callable[[Any], bool]:
    """Return the test of whether a model gives on other columns all that it gives on these."""
    calls = [getattr(model, name) for name in METHODS if hasattr(model, name)] or [model]
    wanted = [np.asarray(call(its_columns(model, X))) for call in calls]

    def same(other: Any) -> bool:
        answers = (call(its_columns(model, other)) for call in calls)
        return inspection.attempt(lambda: all(map(np.array_equal, answers, wanted)), False)

    return same


def predictions(model: Any, X: Any, rows: int) -> Array:
    """Return what a model or a function predicts for some rows."""
    predicted = np.asarray(getattr(model, "predict", model)(X))
    if predicted.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"The model must give one prediction for each row, but for {rows:,} rows it gave an "
            f"array of shape {predicted.shape}."
        )
    return predicted.ravel()


def predicted_places(model: Any, name: str, X: Any, rows: int, classes: labels.Classes) -> Array:
    """Return the place of the class that a model predicts for each row."""
    codes, values = cells.factorize(predictions(model, X, rows).astype(object))
    if None in (places := labels.find(values, classes)) or codes.min() < 0:
        raise ValueError(
            f"{name} predicted {notices.listing(values)}, but the classes are "
            f"{notices.listing(classes)}. It must return those labels."
        )
    return np.array(places)[codes]


def score_method(model: Any, X: Any, rows: int, classes: labels.Classes) -> str:
    """Return the first of a model's methods that gives a score for each of its classes."""
    wanted = len(_places(model, classes))
    usable = (
        method
        for method in METHODS[:2]
        if hasattr(model, method) and _columns(model, method, X, rows, wanted).shape[1] == wanted
    )
    return next(usable, "predict")


def class_scores(
    model: Any, method: str, X: Any, rows: int, classes: labels.Classes, *, by_second: bool = False
) -> Array:
    """Return a model's score of each class, with the least for one that it does not know.

    If `by_second`, the chances of two classes are ranked by the second alone, as a user would.
    """
    if method == "predict":
        return np.zeros((rows, len(classes)))
    places = _places(model, classes)
    answers = _columns(model, method, X, rows, len(places))
    if answers.shape[1] != len(places) or np.isnan(answers).any():
        raise ValueError(f"The model's {method} must give a number for each class, and never NaN.")
    if method == "predict_proba":
        if by_second and sorted(places) == [0, 1]:
            answers[:, places.index(0)] = 1 - answers[:, places.index(1)]
        answers = np.log(np.maximum(answers, 1e-300))
    answers = np.clip(answers, -LARGEST_SCORE, LARGEST_SCORE)
    scores = np.repeat(answers.min(axis=1, keepdims=True), len(classes), axis=1)
    scores[:, places] = answers
    return scores


def _places(model: Any, classes: labels.Classes) -> list[Any]:
    known = labels.find(list(getattr(model, "classes_", ())), classes)
    return known or list(range(len(classes)))


def _columns(model: Any, method: str, X: Any, rows: int, wanted: int) -> Array:
    answers = np.array(getattr(model, method)(X), float).reshape(rows, -1)
    if answers.shape[1] > 1 or wanted != 2:
        return answers
    # A lone column is about the second class.
    return np.hstack([1 - answers if method == "predict_proba" else 0 * answers, answers])
