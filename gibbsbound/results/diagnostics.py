"""The bridge to ArviZ, through the calls that its versions 0.23 and 1 share."""

import warnings
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound.arrays import Array

if TYPE_CHECKING:
    import xarray as xr


def inference_data(groups: dict[str, "xr.Dataset"]) -> Any:
    """Wrap datasets in the container that the installed ArviZ expects."""
    import xarray as xr

    arviz = _arviz()
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)


def statistics(values: Array) -> dict[str, Array]:
    """Return ArviZ's R-hat, bulk ESS and MCSE of the mean, for (chain, draw, quantity) values.

    A constant trace gets NaN throughout, where ArviZ would credit it with full ESS.
    """
    import xarray as xr

    arviz, data = _arviz(), xr.Dataset({"value": (("chain", "draw", "quantity"), values.copy())})
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        results = {
            "r_hat": arviz.rhat(data),
            "ess": arviz.ess(data, method="bulk"),
            "mcse": arviz.mcse(data, method="mean"),
        }
    constant = np.ptp(values, axis=(0, 1)) == 0
    return {name: np.where(constant, np.nan, result["value"]) for name, result in results.items()}


def _arviz() -> ModuleType:
    # Version 0.23 announces version 1 on import, which is nothing to do with the user's run.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        import arviz
    return arviz
