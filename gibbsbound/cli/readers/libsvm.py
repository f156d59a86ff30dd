"""Files in LIBSVM's format: a label, then index:value pairs."""

import io
import re
from collections.abc import Collection

import numpy as np

from gibbsbound import limits, notices
from gibbsbound.arrays import Array
from gibbsbound.tables import cells
from gibbsbound.tables.conventions import Schema

QUERY = "qid"
VALUE = rf"({cells.NUMBER.pattern}|nan)"
ROW = re.compile(rf"\s*{VALUE}(\s+(\d+|{QUERY}):{VALUE})*\s*(#.*)?", re.IGNORECASE)


def looks_like(text: str) -> bool:
    """Whether most of the first rows are in this format."""
    rows = [row for row in text[:1_000_000].split("\n")[:50] if row.strip() and row[0] != "#"]
    return any(":" in row for row in rows) and 2 * sum(map(_fits, rows)) > len(rows)


def read(
    text: str, expected: Collection[str], known: Schema | None
) -> tuple[dict[str, Array], int]:
    """Return the features by name, the label and any queries; and the first feature's index.

    An absent entry is 0, so a few rows show neither that index nor the width: a model's do.
    """
    from sklearn.datasets import load_svmlight_file

    try:
        source = io.BytesIO(text.encode())
        sparse, labels, queries = load_svmlight_file(source, zero_based=True, query_id=True)
    except (ValueError, OverflowError) as error:
        rows = enumerate(text.split("\n"), 1)
        bad = (n for n, row in rows if row.strip() and row[0] != "#" and not _fits(row))
        place = next((f" in row {number}" for number in bad), "")
        raise ValueError(f"This LIBSVM file has a fault{place}: {error}. Correct it.") from error
    first = least = 0 if (sparse.indices == 0).any() else 1
    rows, width, shift = sparse.shape[0], sparse.shape[1], 0
    if known is not None and known.first_index is not None:
        first, width = known.first_index, known.first_index + len(known.header) - 1
        if least < first:
            raise ValueError(
                "This LIBSVM file numbers its features from 0, but the training file from 1. "
                "Write both the same way."
            )
        if sparse.shape[1] > width:
            notices.warn(
                f"Features from {width} on, which training never had, are ignored. See that this "
                f"file numbers its features from {first}, as the training file did.",
                notices.DataWarning,
            )
    elif expected:
        first = 0 if "x0" in expected else least
        shift = int(first == 0 and "x0" not in expected)
        width = max(width, first + len(expected))
    limits.check_shape(rows, width - first)
    limits.check_memory(
        24.0 * rows * width, "This file, made dense,", "Use fewer rows or features."
    )
    sparse.resize(rows, width)
    names = [f"x{index + shift}" for index in range(first, width)]
    columns = dict(zip(names, sparse[:, first:].toarray().T, strict=True))
    if len(queries) not in (0, rows):
        raise ValueError(f"Only {len(queries):,} of the {rows:,} rows have a qid. Give each one.")
    # Read as a number, the label +1 would not come back as it was typed.
    typed = [
        words[0] for row in text.split("\n") if (words := row.partition("#")[0].split(None, 1))
    ]
    columns["label"] = np.array(typed, object) if len(set(labels)) <= limits.CLASSES else labels
    return columns | ({QUERY: queries} if len(queries) else {}), first


def _fits(row: str) -> bool:
    return bool(ROW.fullmatch(row))
