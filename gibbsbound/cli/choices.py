"""From the flags of a study to its model and its keywords."""

from argparse import Namespace
from typing import Any

import gibbsbound as gb
from gibbsbound.cli.parser import REGRESSION_LOSSES
from gibbsbound.losses.base import Loss
from gibbsbound.models.mixtures import Model


def model(options: Namespace) -> Model:
    """Return the class, or the mixture."""
    prior = {} if options.prior is None else {"prior": getattr(gb, options.prior.title())()}
    if options.degree is None:
        return getattr(gb, "RBF" if options.model == "rbf" else options.model.title())(**prior)
    if options.model != "linear":
        raise ValueError(f"--model {options.model} has no degree. Leave out --degree.")
    classes = [gb.Polynomial(degree, **prior) for degree in options.degree]
    return classes[0] if len(classes) == 1 else gb.Mixture(classes)


def refuse_fitting(options: Namespace) -> None:
    """Refuse the flags that say how to fit a predictor, beside a column of predictions."""
    usual = {"model": "linear", "effort": 1.0, "predictor": "single"}
    for name in (*usual, "degree", "prior", "prior_rows", "checkpoint", "export"):
        if getattr(options, name) not in (None, usual.get(name)):
            raise ValueError(f"--predictions fits nothing. Leave out --{name.replace('_', '-')}.")


def _loss(options: Namespace) -> Loss:
    targets = dict(getattr(options, "miss_at_most", ()))
    name, *level = options.loss
    name = name or ("balanced" if targets else "zero-one")
    if targets and name != "balanced":
        raise ValueError(f"--miss-at-most needs --loss balanced, not {name}.")
    if name in REGRESSION_LOSSES:
        return getattr(gb, name.title())(*level, range=options.range)
    if options.range:
        raise ValueError("--range is for a regression. Add --loss squared or --loss absolute.")
    return (
        gb.Balanced(miss_at_most=targets)
        if name == "balanced"
        else getattr(gb, name.title().replace("-", ""))()
    )


def shared(options: Namespace) -> dict[str, Any]:
    """Return the keywords that the studies share."""
    names = vars(options).keys() & {"delta", "effort", "seed", "checkpoint"}
    shared = {name: getattr(options, name) for name in names}
    prior_rows = "auto" if options.prior_rows is None else options.prior_rows
    return shared | {"n_jobs": options.jobs, "prior_rows": prior_rows, "loss": _loss(options)}
