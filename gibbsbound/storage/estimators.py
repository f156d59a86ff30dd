"""Fitted scikit-learn objects as skops archives, which hold data and names but never code."""

import io
import re
import warnings
import zipfile
from typing import Any

import numpy as np

from gibbsbound import notices
from gibbsbound.arrays import Array
from gibbsbound.storage import upgrades

# Besides those that skops itself trusts. These hold numbers or compute them; anything that could
# call a function of the file's choosing must stay out. A partial's function must be trusted too.
TRUSTED = re.compile(
    r"""gibbsbound\.models\.stack\.Scores
    | builtins\.object | functools\.partial
    | numpy\.(dtype|number|integer|floating)
    | scipy\.interpolate\._bsplines\._?BSpline
    | sklearn\.(
        _loss\.(link\.(\w+Link|Interval|MultinomialLogit) | (loss\.|_loss\.Cy)[A-Z]\w+(Loss|Error))
        | calibration\._(CalibratedClassifier|SigmoidCalibration)
        | compose\._column_transformer\.make_column_selector
        | ensemble\._hist_gradient_boosting\.(binning\._BinMapper|predictor\.TreePredictor)
        | feature_selection\._univariate_selection\.(chi2|f_classif|f_regression)
        | gaussian_process\._gpc\._BinaryGaussianProcessClassifierLaplace
        | gaussian_process\.kernels\.(ConstantKernel|DotProduct|Matern|Product|RBF|Sum|WhiteKernel)
        | metrics\._(classification|ranking|regression)\.[a-z]\w+_(score|loss|error|corrcoef)
        | metrics\._dist_metrics\.(?!PyFunc)[A-Z]\w+Distance(32|64)
        | metrics\._scorer\._(Passthrough|Curve|Multimetric)?Scorer
        | model_selection\._split\.(Repeated)?(Stratified)?(Group)?(KFold|ShuffleSplit)
        | neighbors\.(_kd_tree\.KDTree|_ball_tree\.BallTree)
        | neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer
        | tree\._tree\.Tree
        | utils\._bunch\.Bunch
        | utils\.validation\.check_array
        | utils\._metadata_requests\.(Method)?MetadataRequest
    )""",
    re.VERBOSE,
)


def dump(estimator: Any) -> Array | None:
    """Return an archive, or None if it could not safely be loaded again."""
    import skops.io

    try:
        content = skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED)
        archive = np.frombuffer(content, np.uint8)
        load(archive)
    except Exception:  # skops refuses through many types of exception
        return None
    return archive


def load(archive: Array) -> Any:
    """Rebuild an estimator, from none but trusted types, for the installed scikit-learn."""
    import sklearn
    import skops.io

    version = _version(archive)
    try:
        content = upgrades.rewritten(archive.tobytes())
        named = skops.io.get_untrusted_types(data=content)
        if strangers := [name for name in named if not TRUSTED.fullmatch(name)]:
            raise ValueError(f"it asks for {notices.listing(strangers)}, which are not trusted")
        with warnings.catch_warnings(action="ignore"):  # of the version, once for each estimator
            estimator = skops.io.loads(content, trusted=named)
        upgrades.complete(estimator)
    except Exception as error:  # as above
        reason = " ".join(str(error).split())[:300]
        raise ValueError(
            f"The transformer in this file cannot be loaded: {reason}. {cure(archive)}"
        ) from error
    if not is_current(archive):
        notices.warn(
            f"This file was saved under scikit-learn {version}, and {sklearn.__version__} is "
            "installed. Loading checks its outputs on a few rows, and verify on all of them.",
            UserWarning,
        )
    return estimator


def is_current(archive: Array) -> bool:
    """Whether an archive was saved under the installed scikit-learn."""
    import sklearn

    return _version(archive) in (None, sklearn.__version__)


def cure(archive: Array) -> str:
    """Say what to do about an archive that does not work here."""
    import sklearn

    version = _version(archive)
    if is_current(archive):
        return "Use the library versions that saved it, or certify again."
    return (
        f"It was saved under scikit-learn {version}, and {sklearn.__version__} is installed. Load "
        f"it after pip install scikit-learn=={version}, or certify again under this version."
    )


def _version(archive: Array) -> str | None:
    with zipfile.ZipFile(io.BytesIO(archive.tobytes())) as file:
        match = re.search(
            rb'"_sklearn_version".*?"\\"([\w.+]+)\\""', file.read("schema.json"), re.S
        )
    return match[1].decode() if match else None
