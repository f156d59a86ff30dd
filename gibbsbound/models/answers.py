"""A column of predictions, and any of scores, in the place of the model that made them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array, digest
from gibbsbound.models.fitted import NUDGE, OwnScores
from gibbsbound.tables import labels
from gibbsbound.tables.columns import Column, interpret
from gibbsbound.tables.conventions import Conventions, Origin, schema_of
from gibbsbound.tables.encoding import Encoding
from gibbsbound.tables.numerals import pointed
from gibbsbound.tables.outcomes import NO_ANSWER
from gibbsbound.tables.rows import Rows
from gibbsbound.tables.table import Table, as_frame, as_table

# Shares of the pairs of unlike answers that the scores put in the same order.
REVERSED, MUDDLED = 0.1, 0.75
MANY_UNUSABLE = 0.2  # of the answers, which suggests that a class is misspelt
AS_A_COLUMN = (
    "If you have the predictions themselves, put them in a DataFrame: "
    "certify_fitted('answer', pd.DataFrame({'answer': predictions}), y)."
)


@dataclass(frozen=True, eq=False)
class Answers(OwnScores):
    """Scores that decide as the column `name` does, or if it `ranks` are the column `scores`.

    Of two classes, that column is higher for the one at the place `scored`. Of more, it is higher
    where the answer is surer.
    """

    scores: str | None = None
    scored: int = 1
    ranks: bool = False

    @classmethod
    def of(cls, name: str, scores: Any, encoding: Encoding, whole: Rows) -> "Answers":
        """Return the map of some columns, unless they cannot be meant so."""
        classes, table = whole.classes, whole.table
        positive = schema_of(encoding.conventions).positive
        label = next(iter(scores)) if isinstance(scores, Mapping) else positive
        if isinstance(scores, Mapping) and len(classes) > 2:
            raise ValueError(
                "With more than two classes, scores= names one column: how sure each answer is."
            )
        scored = 1 if label is None else labels.place_of(label, classes, "scores")
        answers = cls(name, classes, _score_column(scores), scored)
        deciding = answers.apply(encoding, table, whole.indices)
        if np.isnan(deciding).all():
            raise ValueError(
                f"No cell of the column {name!r} is "
                f"{f'one of the classes, {notices.listing(classes)}' if classes else 'a number'}. "
                "Name the right columns, and spell the answers as the labels are."
            )
        if classes and (share := np.isnan(deciding).mean()) > MANY_UNUSABLE:
            notices.caveat(
                f"{share:.0%} of the column {name!r} is blank or no known class. Those are errors. "
                f"See that the answers are spelt as the labels are: {notices.listing(classes)}.",
                only_loosens=True,
            )
        ranking = answers.ranking().apply(encoding, table, whole.indices)
        if answers.scores and len(classes) == 2:
            answers._require_agreement(deciding, ranking)
        return replace(answers, fingerprint=digest(np.nan_to_num([deciding, ranking])))

    @property
    def title(self) -> str:
        return f"the column {self.name!r}"

    @property
    def subject(self) -> str:
        return f"whatever made {self.title}"

    @property
    def origin(self) -> str:  # type: ignore[override]
        return (
            f"What is certified is {self.subject}, for as long as it answers each row on its own, "
            "and as it did here."
        )

    @property
    def score_name(self) -> str:
        return "the predicted labels" if self.scores is None else f"the column {self.scores!r}"

    def ranking(self) -> Self:
        return replace(self, ranks=self.scores is not None and len(self.classes) == 2)

    def apply(self, encoding: Encoding, table: Table, rows: Array) -> Array:
        columns = {column.name: column.at(rows) for column in table.columns}
        if not self.classes:
            return columns[self.name].values.astype(float)[:, None]
        places = self._places(columns[self.name], encoding.conventions)
        sureness = columns[self.scores].values.astype(float) if self.scores else np.ones(len(rows))
        if self.ranks:
            scores = (2 * self.scored - 1) * sureness[:, None]
        else:
            if self.scores and self.size == 1:
                sureness = np.where(places == self.scored, sureness, 1 - sureness)
            # The answer must lead, however unsure it is. Squeezing keeps the rows in their order.
            squeezed = NUDGE * np.exp(np.arctan(np.nan_to_num(sureness, nan=-np.inf)))
            leads = np.fmax(sureness, squeezed)[:, None]
            scores = leads * (places[:, None] == np.arange(len(self.classes)))
            scores = np.diff(scores) if self.size == 1 else scores
        return np.where(places[:, None] == NO_ANSWER, np.nan, scores)

    def _places(self, answers: Column, conventions: Conventions) -> Array:
        """Return each answer's place among the classes."""
        present, codes = np.unique_inverse(answers.values)
        spellings = [(answers.levels or ())[code] for code in present]
        schema = schema_of(conventions)
        known, places = self.classes, list(range(len(self.classes)))
        if schema.positive:  # one class was taken against the rest
            known, place = schema.labels, labels.place_of(schema.positive, known, "--positive")
            places = [place if label == schema.positive else 1 - place for label in known]
        # A number may have a decimal comma, as the labels may.
        matches = zip(
            labels.find(spellings, known),
            labels.find(list(map(pointed, spellings)), known),
            strict=True,
        )
        found = [as_number if as_typed is None else as_typed for as_typed, as_number in matches]
        return np.array([NO_ANSWER if at is None else places[at] for at in found], np.intp)[codes]

    def _require_agreement(self, deciding: Array, ranking: Array) -> None:
        """Refuse scores that are plainly the other class's. No label is read."""
        from scipy.stats import mannwhitneyu

        second, first = (ranking[(side * deciding > 0) & ~np.isnan(ranking)] for side in (1, -1))
        if not (pairs := len(first) * len(second)) or not np.ptp([*first, *second]):
            return
        agreement = mannwhitneyu(second, first, method="asymptotic").statistic / pairs
        ours, other = self.classes[self.scored], self.classes[1 - self.scored]
        subject = f"The column {self.scores!r} is taken as the score of {ours!r}, but"
        if agreement < REVERSED:
            raise ValueError(
                f"{subject} is higher where the answer is {other!r}. If it is that class's, pass "
                f"scores={{{other!r}: {self.scores!r}}} (--scores {other}={self.scores})."
            )
        if agreement < MUDDLED:
            notices.caveat(
                f"{subject} hardly follows the answers. If it says how sure each answer is, turn "
                "it into the chance of that one class.",
                only_loosens=True,
            )


def read(X: Any, name: str, scores: Any, regression: bool) -> Table:
    """Return the table of the answers and their scores, which knows the rest of X only as typed."""
    if regression and scores is not None:
        raise ValueError("A regression's predictions are its scores. Leave out scores=.")
    if (score_column := _score_column(scores)) == name:
        raise ValueError(f"The column {name!r} cannot be both the predictions and the scores.")
    wanted = [name] if score_column is None else [name, score_column]
    if isinstance(X, Table):
        table = X.narrowed([at for at, column in enumerate(X.columns) if column.name in wanted])
    else:
        frame = as_frame(X)
        frame = None if frame is None else frame.rename(columns=str)
        if frame is None or not set(wanted) <= set(frame.columns):
            has = "no named columns" if frame is None else notices.listing(frame.columns)
            raise ValueError(
                f"X must be a table with the column {notices.listing(wanted)}, but it has {has}. "
                f"{AS_A_COLUMN}"
            )
        try:
            columns = frame[wanted].astype({} if regression else {name: "category"})
        except TypeError as error:
            raise ValueError(f"Each cell of {name!r} must be one answer ({error}).") from error
        table = replace(as_table(columns), typed=dict(frame.items()))
    for column in table.columns:
        if column.levels is not None and (regression or column.name != name):
            raise ValueError(
                f"The column {column.name!r} must hold numbers, but has text such as "
                f"{max(column.levels)[:40]!r}. Correct those cells, or leave them blank."
            )
    return table


def context(whole: Rows, name: str, label: object) -> Rows | None:
    """Return the rows by their other columns, in which alone a dependence could show."""
    table = whole.table
    columns = [column for column in table.columns if column.name != name]
    answers = tuple(column for column in table.columns if column.name == name)
    known = {label, schema_of(table.conventions).label, *(each.name for each in table.columns)}
    for title, cells in table.typed.items():
        if title not in known:
            # No model reads these, so one that cannot be read is no fault.
            with suppress(ValueError), notices.keeping_caveats(quiet=True):
                columns += interpret({title: cells}, {}, Conventions(), Origin())[0]
    return replace(whole, table=Table(tuple(columns), True, unused=answers)) if columns else None


def _score_column(scores: Any) -> str | None:
    column = next(iter(scores.values())) if isinstance(scores, Mapping) and scores else scores
    if not isinstance(column, str | None) or (isinstance(scores, Mapping) and len(scores) != 1):
        raise ValueError(
            "scores must be the name of a column of X, or a class and its column, as in "
            "{'sick': 'probability'}."
        )
    return column
