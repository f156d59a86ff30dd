"""Files in LIBSVM's format: a label, then index:value pairs."""

import io
import re

import numpy as np

from gibbsbound import limits
from gibbsbound.arrays import Array

ROW = re.compile(r"\s*[-+]?[\d.]+(\s+(\d+|qid):[-+.\deE]+)*\s*(#.*)?")


def looks_like(text: str) -> bool:
    """Whether most of the first rows are in this format."""
    rows = [row for row in text[:1_000_000].split("\n")[:50] if row.strip() and row[0] != "#"]
    return any(":" in row for row in rows) and 2 * sum(map(_fits, rows)) > len(rows)


def read(text: str, least_width: int) -> tuple[Array, Array, list[str]]:
    """Return the features, the labels and names for the features. An absent entry is 0."""
    from sklearn.datasets import load_svmlight_file

    try:
        sparse, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        rows = enumerate(text.split("\n"), 1)
        bad = (n for n, row in rows if row.strip() and row[0] != "#" and not _fits(row))
        place = next((f" in row {number}" for number in bad), "")
        raise ValueError(f"This LIBSVM file has a fault{place}: {error}. Correct it.") from error
    first = 0 if (sparse.indices == 0).any() else 1
    rows, width = sparse.shape[0], max(sparse.shape[1], least_width + 1)
    limits.check_shape(rows, width - first)
    limits.check_memory(
        24.0 * rows * width, "This file, made dense,", "Use fewer rows or features."
    )
    sparse.resize(rows, width)
    names = [f"x{index}" for index in range(first, width)]
    return sparse[:, first:].toarray(), np.asarray(labels), names


def _fits(row: str) -> bool:
    return bool(ROW.fullmatch(row))
