"""Reading saved results."""

import os
from typing import Any

from gibbsbound.files import storage


def load(path: str | os.PathLike[str], *, transformer: Any = None) -> Any:
    """Read a result that its `save` method wrote. Nothing in the file is ever run or fitted.

    Parameters
    ----------
    path : path
        A file from this release or any earlier one.
    transformer : transformer, Stack, or a list of those or of a Stack's estimators, optional
        Needed only if `save` warned that the file could not hold it. It is checked against
        outputs in the file, and a copy is fitted on the file's prior rows if need be.

    Returns
    -------
    Certificate, Path, ExactPath, Posterior, Comparison or Selection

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
    supplied = transformer if isinstance(transformer, list | tuple) else [transformer]
    return storage.load(path, [each for each in supplied if each is not None])
