"""The command's arguments."""

import argparse
import re
from itertools import product
from typing import Any, NoReturn

from gibbsbound import limits
from gibbsbound.version import __version__

REGRESSION_LOSSES = ("squared", "absolute", "quantile", "poisson")
LOSSES = ("zero-one", "balanced", "logistic", "probit", *REGRESSION_LOSSES)
SHOWN_LOSSES = ", ".join(LOSSES).replace("quantile", "quantile=0.9")
FRACTION = r"0?\.\d+|\d(\.\d+)?e-\d+"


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


def loss(text: str) -> tuple[Any, ...]:
    """Parse "squared" or "quantile=0.9" into a name and its arguments."""
    name, _, level = text.partition("=")
    if name == "quantile" and re.fullmatch(FRACTION, level):
        return name, float(level)
    if text not in LOSSES or name == "quantile":
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {SHOWN_LOSSES}")
    return (name,)


def target(text: str) -> tuple[str, float]:
    """Parse "sick=0.1"."""
    label, _, rate = text.rpartition("=")
    if not label or not re.fullmatch(FRACTION, rate):
        raise argparse.ArgumentTypeError(f"{text!r} is not CLASS=RATE, such as sick=0.1")
    return label, float(rate)


def claim(text: str) -> tuple[str, str]:
    """Parse "auc" or "precision=sick"."""
    kind, _, value = text.partition("=")
    if not re.fullmatch(r"auc|(precision|error-by)=.+|coverage=0?\.\d+", text, re.DOTALL):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not auc, precision=CLASS, error-by=COLUMN or coverage=0.9"
        )
    return kind, value


def build_parser() -> Parser:
    """Return the parser of all the commands."""
    parser = Parser(prog="gibbsbound", description="PAC-Bayes curves and certified predictors.")
    parser.add_argument("--version", action="version", version=f"gibbsbound {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    sweep = _study(commands, "sweep", "trace the trade-off between risk and KL along beta")
    sweep("--method", choices=("tempering", "annealing"), default="tempering",
          help="annealing proves the bound at every beta (default: tempering)")  # fmt: skip
    sweep("--save", metavar="MODEL", help="save the path; a proven one serves predict and verify")
    sweep("--beta-max", type=float, metavar="B", help="the coldest beta (default: past the best)")
    sweep("--out", metavar="DIR", help="write the curve and the predictive scores here")

    certify = _study(commands, "certify", "prove a bound on a new predictor, or on predictions")
    certify("--predictor", choices=("ensemble", "single"),
            help="single spends all of delta on one fixed rule (default: ensemble)")  # fmt: skip
    certify("--miss-at-most", type=target, action="append", default=[], metavar="CLASS=RATE",
            help="aim for this bound on a class's error; implies --loss balanced")  # fmt: skip
    certify("--claim", type=claim, action="append", default=[], metavar="CLAIM",
            help="also prove auc, precision=CLASS, error-by=COLUMN or coverage=0.9")  # fmt: skip
    certify("--predictions", action="append", default=[], metavar="COLUMN",
            help="certify these answers, or the best of several such columns")  # fmt: skip
    certify("--scores", action="append", default=[], metavar="[CLASS=]COLUMN",
            help="their scores, for each --predictions (default class: the second)")  # fmt: skip
    certify("--anytime", action="store_true",
            help="stay valid however often rows are appended and this is run again")  # fmt: skip
    certify("--save", metavar="MODEL", help="save the certificate, for the other commands")
    certify("--export", metavar="RULE.json", help="write the single rule as JSON")

    for add in (sweep, certify):
        add("--strict", action=argparse.BooleanOptionalAction, default=True,
            help="refuse a proof that is known to be void, or else give a caveat")  # fmt: skip

    compare = _study(commands, "compare", "set the Bayesian posterior beside the PAC-Bayes one")
    compare("--noise", type=float, metavar="NU", help="its rate, sd or scale (default: likeliest)")
    compare("--out", metavar="DIR", help="write the tables and plots here")

    summary = "estimate the beta at which the coefficients' intervals cover"
    calibrate = _study(commands, "calibrate", summary, bounded=False)
    calibrate("--level", type=float, default=0.95, help="the intervals' coverage (default: 0.95)")
    calibrate("--of", action="append", metavar="NAME",
              help="a coefficient that must be covered (repeatable; default: all)")  # fmt: skip
    calibrate("--resamples", type=int, default=200, metavar="N", help="(default: 200)")
    calibrate("--save", metavar="FILE", help="save the result, for load in Python")
    calibrate("--out", metavar="DIR", help="write the intervals, the coverage and its plot here")

    add = _of_a_model(commands, "predict", "print a saved certificate's prediction for each row")
    add("--with", dest="predictor", choices=("vote", "single", "gibbs", "mean"),
        help="the predictor (default: single if certified so; else vote or mean)")  # fmt: skip
    add("--keep", action="append", default=[], metavar="COLUMN",
        help="copy this column, such as an ID, to the output (repeatable)")  # fmt: skip
    add("--scores", action="store_true", help="also print each class's score, to rank the rows by")
    add("--seed", type=int, metavar="N", help="repeats the draws of --with gibbs")

    verify = _of_a_model(commands, "verify", "check a saved certificate against its training file")
    check = _of_a_model(commands, "check", "test a certificate's claims on newly labelled rows")
    for add, flag in product((verify, check), ("--label", "--group")):
        add(flag, metavar="COLUMN", help="needed only for a certificate that was made in Python")
    check("--level", type=float, default=0.05, help="chance of a false alarm (default: 0.05)")
    check("--json", action="store_true", help="print one JSON object")

    summary = "write a saved certificate as one HTML page"
    add = commands.add_parser("report", help=summary, description=summary).add_argument
    add("model", metavar="MODEL", help="a file from certify --save")
    add("--out", required=True, metavar="FILE.html", help="where to write it")
    add("--title", metavar="TEXT", help="the page's heading")
    add("--intended-use", metavar="TEXT", help="what the model is for, in your own words")
    add("--positive", metavar="CLASS", help="which of two classes the sensitivity is about")
    return parser


def _of_a_model(commands: Any, name: str, summary: str) -> Any:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument("model", metavar="MODEL", help="a file from certify --save")
    _file(parser)
    return parser.add_argument


def _file(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="CSV or other text, xlsx, Parquet, ARFF, JSON Lines or LIBSVM")
    add("--header", action=argparse.BooleanOptionalAction,
        help="whether the first row has the names (default: detected)")  # fmt: skip
    add("--encoding", default="", metavar="NAME", help="such as cp1251 (default: detected)")
    add("--decimal", choices=("point", "comma"), help="the decimal mark (default: detected)")
    add("--missing", action="append", default=[], metavar="TEXT",
        help="stands for no value, in the place of NA and the like (repeatable)")  # fmt: skip


def _study(commands: Any, name: str, summary: str, bounded: bool = True) -> Any:
    parser = commands.add_parser(name, help=summary, description=summary)
    _file(parser)
    add = parser.add_argument
    add("--label", metavar="COLUMN", help="a name, or a position from 1 (default: the last)")
    add("--positive", metavar="CLASS", help="take this class against all the others")
    add("--prior-rows", type=int, metavar="N", help="rows to fit the encoding and the prior on")
    for flag, purpose in (
        ("--drop", "leave out"),
        ("--categorical", "take as categories, or as labels just as typed"),
    ):
        add(flag, action="append", default=[], metavar="COLUMN", help=f"{purpose} (repeatable)")
    add("--group", metavar="COLUMN", help="rows that share its value are one unit")
    add("--loss", type=loss, default=(None,), metavar="NAME",
        help=f"{SHOWN_LOSSES}: the last four are for regression (default: zero-one)")  # fmt: skip
    add("--range", type=float, nargs=2, metavar=("LO", "HI"),
        help="what a regression is clipped to (default: the prior rows' range)")  # fmt: skip
    add("--model", choices=("linear", "rbf", "network", "stack"), default="linear",
        help="stack usually gives the best guarantee (default: linear)")  # fmt: skip
    add("--degree", type=degrees, metavar="R", help="3, or 1..6 for a mixture (default: linear)")
    add("--prior", choices=("gaussian", "sparse", "horseshoe", "learned"),
        help="the prior on the coefficients (default: the model's own)")  # fmt: skip
    add("--effort", type=float, default=1.0, metavar="E", help="multiplies the work (default: 1)")
    add("--seed", type=int, metavar="N", help="repeats a run (default: drawn and shown)")
    add("--jobs", type=int, metavar="N", help="threads (default: every core)")
    add("--checkpoint", metavar="PATH", help="save the run's state here, and resume from it")
    add("--json", action="store_true", help="print one JSON object")
    if bounded:
        add("--test", metavar="FILE", help="also report the errors on these other rows")
        add("--delta", type=float, default=0.05, metavar="D",
            help="chance of failure (default: 0.05)")  # fmt: skip
    return add
