"""Reading saved results."""

import os
from typing import Any

from gibbsbound.storage import netcdf
from gibbsbound.usercode.recognising import Supplied


def load(path: str | os.PathLike[str], *, transformer: Any = None, function: Any = None) -> Any:
    """Read a result that its `save` method wrote. Nothing in the file is ever run or fitted.

    Parameters
    ----------
    path : path
        A file from this release or any earlier one.
    transformer : transformer, Stack, or a list of those or of a Stack's estimators, optional
        Needed only if `save` warned that the file could not hold it. It is checked against
        outputs in the file, and a copy is fitted on the file's prior rows if need be.
    function : callable or a list of them, optional
        That of a `Parametric` model or a `CustomLoss`, or the model of `certify_fitted` if `save`
        warned of it, or a `Problem` itself. It is refused unless it repeats the scores that the
        file keeps.

    Returns
    -------
    Certificate, Path, ExactPath, Posterior, Comparison, Calibration or Selection

    Raises
    ------
    ValueError
        If the file is truncated, damaged, foreign, or from a newer release.

    Examples
    --------
    >>> import gibbsbound as gb
    >>> gb.certify(X, y, seed=0).save("model.nc")
    >>> bool(gb.load("model.nc").verify(X, y))
    True
    """
    functions = [getattr(each, "function", each) for each in _listed(function)]
    transformers = [part for each in _listed(transformer) for part in _unwrapped(each)]
    if members := [each for each in transformers if hasattr(each, "predict")]:
        from gibbsbound.models.stack import Stack

        transformers.append(Stack(members))
    return netcdf.load(path, Supplied(transformers, functions))


def _listed(given: Any) -> list[Any]:
    listed = given if isinstance(given, list | tuple) else [given]
    return [each for each in listed if each is not None]


def _unwrapped(given: Any) -> list[Any]:
    """Return the classes of a `Mixture`, the transformer of `Features`, or else what is given."""
    if hasattr(given, "transform") or hasattr(given, "predict"):
        return [given]
    return [getattr(member, "transformer", member) for member in getattr(given, "classes", [given])]
