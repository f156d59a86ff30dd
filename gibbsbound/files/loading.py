"""Reading saved results."""

import os
from typing import Any

from gibbsbound.files import storage


def load(path: str | os.PathLike[str], *, transformer: Any = None) -> Any:
    """Read a result that its `save` method wrote. No code in the file is ever run.

    Parameters
    ----------
    path : path
        A file from this release or any earlier one.
    transformer : transformer or list of them, optional
        Needed only if `save` warned that it could not hold the transformer of `Features`. It is
        checked against outputs in the file, and fitted again on the prior rows if need be.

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
