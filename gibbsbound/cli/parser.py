"""The command's arguments."""

import argparse
import re
from typing import Any, NoReturn

from gibbsbound import limits
from gibbsbound.version import __version__


class Parser(argparse.ArgumentParser):
    """Reports a bad argument in one line. Flags must be spelt out, so new ones break nothing."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        """Leave the reporting to `main`."""
        raise ValueError(f"{message}. See {self.prog} --help.")


def degrees(text: str) -> range:
    """Parse "3" or "1..6"."""
    match = re.fullmatch(r"(\d+)(?:\.\.(\d+))?", text)
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= limits.DEGREE:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a degree from 1 to {limits.DEGREE}, or a range such as 1..6"
        )
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def build_parser() -> Parser:
    """Return the parser of all four commands."""
    parser = Parser(prog="gibbsbound", description="PAC-Bayes curves and certified classifiers.")
    parser.add_argument("--version", action="version", version=f"gibbsbound {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    sweep = _study(commands, "sweep", "estimate the trade-off between risk and KL along beta")
    sweep("--beta-max", type=float, metavar="B", help="the coldest beta (default: past the best)")
    sweep("--out", metavar="DIR", help="write sweep.csv and sweep.png here")

    certify = _study(commands, "certify", "fit a classifier with a proven bound on its error")
    certify("--test", metavar="FILE", help="also report the errors on these other rows")
    certify("--save", metavar="MODEL", help="save the certificate, for predict")

    compare = _study(commands, "compare", "set the Bayesian posterior beside the PAC-Bayes one")
    compare("--noise", type=float, metavar="NU", help="label-noise rate (default: most evidence)")
    compare("--test", metavar="FILE", help="also report the errors on these other rows")
    compare("--out", metavar="DIR", help="write the tables and plots here")

    summary = "print a saved certificate's prediction for each row, as CSV"
    predict = commands.add_parser("predict", help=summary, description=summary)
    add = predict.add_argument
    add("model", metavar="MODEL", help="a file from certify --save")
    _file(predict)
    add("--with", dest="predictor", choices=("vote", "single", "gibbs"), default="vote",
        help="the predictor (default: vote)")  # fmt: skip
    add("--keep", action="append", default=[], metavar="COLUMN",
        help="copy this column, such as an ID, to the output (repeatable)")  # fmt: skip
    add("--seed", type=int, metavar="N", help="repeats the draws of --with gibbs")
    return parser


def _file(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="CSV or other text, xlsx, Parquet, ARFF, JSON Lines or LIBSVM")
    add("--header", action=argparse.BooleanOptionalAction,
        help="whether the first row has the names (default: detected)")  # fmt: skip
    add("--decimal", choices=("point", "comma"), help="the decimal mark (default: detected)")
    add("--missing", action="append", default=[], metavar="TEXT",
        help="stands for no value, in the place of NA and the like (repeatable)")  # fmt: skip


def _study(commands: Any, name: str, summary: str) -> Any:
    parser = commands.add_parser(name, help=summary, description=summary)
    _file(parser)
    add = parser.add_argument
    add("--label", metavar="COLUMN", help="a name, or a position from 1 (default: the last)")
    add("--positive", metavar="CLASS", help="take this class against all the others")
    add("--prior-rows", type=int, metavar="N", help="rows to fit the encoding and the prior on")
    for flag, purpose in (("--drop", "leave out"), ("--categorical", "take as categories")):
        add(flag, action="append", default=[], metavar="COLUMN", help=f"{purpose} (repeatable)")
    add("--degree", type=degrees, metavar="R", help="3, or 1..6 for a mixture (default: linear)")
    add("--prior", choices=("gaussian", "sparse", "learned"), default="gaussian",
        help="the prior on the coefficients (default: gaussian)")  # fmt: skip
    add("--delta", type=float, default=0.05, metavar="D", help="chance of failure (default: 0.05)")
    add("--effort", type=float, default=1.0, metavar="E", help="multiplies the work (default: 1)")
    add("--seed", type=int, metavar="N", help="repeats a run (default: drawn and shown)")
    add("--jobs", type=int, metavar="N", help="threads (default: every core)")
    add("--checkpoint", metavar="PATH", help="save the run's state here, and resume from it")
    add("--json", action="store_true", help="print one JSON object")
    return add
