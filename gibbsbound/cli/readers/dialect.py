"""How a text file is written: its encoding, its separator and its quotes."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import Any

import numpy as np

from gibbsbound.cli.readers import header
from gibbsbound.tables import numerals

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
# Among all encodings, the guess would take Western text for Polish or Chinese.
UNICODE = "ascii", "utf_8", "utf_16", "utf_32"
NAMES = {"ascii": "UTF-8", "cp1252": "Windows-1252 by a guess that --encoding overrides"}
SAMPLE_ROWS, SAMPLE_CHARACTERS = 200, 2_000_000


def decode(content: bytes, path: str, encoding: str = "", usual: str = "") -> tuple[str, str]:
    """Return a file's text, with plain line ends, and the name of its encoding.

    That is the given `encoding`, or what a BOM or valid UTF-8 shows, or else the `usual` one.
    """
    cure = (
        "Name its encoding with --encoding, such as cp1251 or utf-16-le, or save it as UTF-8 CSV."
    )
    if encoding:
        try:
            text = content.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"{path} cannot be read as {encoding} ({error}). {cure}") from error
    else:
        from charset_normalizer import from_bytes

        # The library reads as little as it can for style, since a table of symbols looks messier
        # than its own mojibake, and a cell may name an encoding that it is not in.
        guess = from_bytes(
            content, steps=1, chunk_size=1, threshold=1e9, preemptive_behaviour=False,
            cp_isolation=[*UNICODE, usual or "cp1252"],
        ).best()  # fmt: skip
        if guess is None:
            raise ValueError(f"{path} is binary data, or text in an unknown encoding. {cure}")
        text = str(guess)
        encoding = NAMES.get(guess.encoding, guess.encoding.replace("utf_", "UTF-"))
    if "\0" in text:
        raise ValueError(f"{path} holds binary data, or is not {encoding}. {cure}")
    text = text.lstrip("\ufeff")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.rstrip("\x1a"), encoding


def find_quote(text: str) -> str:
    """Return a single quote if such quotes wrap whole cells, and no cell opens one in vain."""
    sample = text[:SAMPLE_CHARACTERS]
    sample = sample if sample == text else sample.rpartition("\n")[0]
    start = r"(?<![^\n\t;|, ])"
    wrapped = re.findall(rf"{start}'(?:[^'\n]|'')*'(?![^\n\t;|, ])", sample)
    opened = re.findall(r"(?<![^\n\t;|,]) *'", sample)
    doubled = re.search(rf'{start}"', re.sub(r"'[^'\n]*'", "", sample))
    return "'" if len(wrapped) >= len(opened) > 0 and not doubled else '"'


def find_separator(text: str, quote: str, expected: Collection[str]) -> str:
    """Return the separator that splits the first rows most evenly."""
    sample = "\n".join(filter(str.strip, text[:SAMPLE_CHARACTERS].split("\n")))
    if declared := re.match(r'"?sep=([\t;|,])"?\n', sample):
        return declared[1]
    if len(expected) == 1 and header.has_names([sample.partition("\n")[0].strip(quote)], expected):
        # A lone column has no separator, but R may have put row names beside it.
        return " " if re.match(r'.*\n"[^"]*" \S', sample) else "\t"
    scores, stray_quotes, split = {}, {}, {}
    for separator in SEPARATORS:
        source = spaces_only(sample) if separator == " " else sample
        rows = split[separator] = list(islice(reader(source, separator, quote), SAMPLE_ROWS))
        width, count = Counter(map(len, rows[::-1])).most_common(1)[0]
        scores[separator] = count / len(rows) if width > 1 else 0.0
        stray_quotes[separator] = np.mean([any(quote in cell for cell in row) for row in rows])
    # The wrong separator cuts quoted cells open.
    fewest = min((stray_quotes[each] for each in SEPARATORS if scores[each] >= 0.5), default=1)
    scores = {each: score * (stray_quotes[each] < fewest + 0.5) for each, score in scores.items()}
    # Decimal commas split rows evenly too, so they lose to any other separator that does.
    rival = max((each for each in SEPARATORS if each != ","), key=scores.__getitem__)
    words = [
        numerals.without_sign(w)[0]
        for row in split[rival][-20:][1:]
        for w in " ".join(row).split()
        if "," in w
    ]
    decimal = sum(numerals.pointed(word) != word for word in words) > len(words) / 2
    if decimal and scores[rival] >= 0.5:
        scores[","] = 0.0
    if max(scores[other] for other in SEPARATORS if other != " ") >= 0.5:
        scores[" "] = 0.0
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def spaces_only(text: str) -> str:
    """Return text whose cells are parted by spaces alone."""
    return "\n".join(line.strip(" ") for line in text.replace("\t", " ").split("\n"))


def reader(text: str, separator: str, quote: str) -> Any:
    """Return a `csv.reader` of the text."""
    # The csv module's limit on a cell's length is global, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    return csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
