"""Fitted scikit-learn objects as skops archives, which hold data and names but never code."""

from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array

# Besides those that skops itself trusts. These are containers of numbers; anything that could
# call a function of the file's choosing must stay out.
TRUSTED = frozenset(
    {
        "gibbsbound.features.stacking.Scores",
        "numpy.dtype",
        "scipy._lib.array_api_compat.numpy._aliases.asarray",
        "scipy.interpolate._bsplines.BSpline",
        "scipy.interpolate._bsplines._BSpline",
        "sklearn._loss.link.IdentityLink",
        "sklearn._loss.link.Interval",
        "sklearn._loss.link.LogitLink",
        "sklearn._loss.link.MultinomialLogit",
        "sklearn._loss._loss.CyHalfBinomialLoss",
        "sklearn._loss._loss.CyHalfMultinomialLoss",
        "sklearn._loss._loss.CyHalfSquaredError",
        "sklearn._loss.loss.HalfBinomialLoss",
        "sklearn._loss.loss.HalfMultinomialLoss",
        "sklearn._loss.loss.HalfSquaredError",
        "sklearn.compose._column_transformer._RemainderColsList",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.feature_selection._univariate_selection.f_classif",
        "sklearn.feature_selection._univariate_selection.f_regression",
        "sklearn.metrics._dist_metrics.EuclideanDistance64",
        "sklearn.neighbors._kd_tree.KDTree",
        "sklearn.tree._tree.Tree",
    }
)


def skops() -> Any:
    """Import skops, or name the extra that has it."""
    return notices.optional("skops.io", "skops", "Saving or loading a fitted transformer")


def dump(estimator: Any) -> Array | None:
    """Return an archive, or None if skops is absent or could not safely load this again."""
    import zipfile

    try:
        content = skops().dumps(estimator, compression=zipfile.ZIP_DEFLATED)
        archive = np.frombuffer(content, np.uint8)
        load(archive)
    except Exception:  # skops refuses through many types of exception
        return None
    return archive


def load(archive: Array) -> Any:
    """Rebuild an estimator, from none but trusted types."""
    content = archive.tobytes()
    named = skops().get_untrusted_types(data=content)
    if strangers := sorted(set(named) - TRUSTED):
        raise ValueError(f"The file asks for {notices.listing(strangers)}, which are not trusted.")
    return skops().loads(content, trusted=named)


def warn_not_saved(name: str) -> None:
    """Say that a file will need its transformer to be supplied."""
    try:
        skops()
        cause = "it is made of code that a file must not hold"
    except ImportError:
        cause = "that needs the extra gibbsbound[skops]"
    notices.warn(
        f"The transformer {name} is not saved, because {cause}. The file holds its prior rows "
        "instead, and load(path, transformer=...) will ask for it.",
        UserWarning,
    )
