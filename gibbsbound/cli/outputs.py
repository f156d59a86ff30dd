"""The files that a command writes."""

import io
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from gibbsbound import output, plots
from gibbsbound.cli.writing import as_csv

if TYPE_CHECKING:
    import pandas as pd


def checked(options: Namespace, *names: str) -> list[Path | None]:
    """Return the files of --out, having checked every file that the command would write."""
    given = {
        name: getattr(options, name, None) for name in ("test", "checkpoint", "save", "export")
    }
    folder = options.out if names else None
    files = [None if folder is None else Path(folder, name) for name in names]
    paths = [("FILE", options.file), *((f"--{name}", path) for name, path in given.items())]
    paths += [("--out", path) for path in (folder, *files)]
    # A checkpoint refuses any other kind of file by itself.
    named = [(flag, path) for flag, path in paths if path is not None]
    for (first, earlier), (flag, path) in combinations(named, 2):
        if flag not in ("--test", "--checkpoint") and output.same_file(earlier, path):
            if first in ("FILE", "--test", "--checkpoint"):
                raise ValueError(f"Writing {path} would overwrite an input. Choose another path.")
            raise ValueError(f"{first} and {flag} name the same file, {path}. Choose two.")
    if folder is not None:
        Path(folder).mkdir(parents=True, exist_ok=True)
    kinds = [(given["save"], output.RESULT), (given["export"], output.RULE)]
    for path, kind in [*kinds, *((file, None) for file in files)]:
        if path is not None:
            output.check_writable(path, kind)
    return files


def write(path: Path | None, table: Callable[[], "pd.DataFrame"]) -> None:
    """Write a table, if it was asked for."""
    if path is not None:
        output.write(path, as_csv(table()).encode())
        wrote(path)


def draw(path: Path | None, plot: Callable[..., object]) -> None:
    """Write a plot, if it was asked for."""
    if path is not None:
        from matplotlib.figure import Figure

        figure, buffer = Figure(figsize=plots.SIZE, layout="constrained"), io.BytesIO()
        plot(ax=figure.subplots())
        figure.savefig(buffer, format="png", dpi=130)
        output.write(path, buffer.getvalue())
        wrote(path)


def wrote(path: object) -> None:
    """Say that a file was written."""
    with suppress(BrokenPipeError):  # other files may still be waiting
        print(f"Wrote {path}", file=sys.stderr)
