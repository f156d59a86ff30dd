"""The bridge to ArviZ, through the calls that its versions 0.23 and 1 share."""

import math
import warnings
from dataclasses import is_dataclass, replace
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.bounds.pareto import GOOD_INDEX

if TYPE_CHECKING:
    import xarray as xr


def inference_data(groups: dict[str, "xr.Dataset"]) -> Any:
    """Wrap datasets in the container that the installed ArviZ expects."""
    import xarray as xr

    arviz = _arviz()
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)


def elpd_data(left_out: Array, fitted: Array, tail_indices: Array, rows: Array, draws: int) -> Any:
    """Return what `az.loo` would, from each unit's log density when left out and when fitted."""
    import xarray as xr

    # The fields differ between versions, so the installed one makes a blank for us to fill.
    noise = xr.Dataset({"y": (("chain", "draw", "row"), np.sin(np.arange(400)).reshape(2, -1, 2))})
    with warnings.catch_warnings(action="ignore"):
        blank = inference_data({"posterior": noise, "log_likelihood": noise})
        data = _arviz().loo(blank, pointwise=True)
    each, indices = (xr.DataArray(values, {"row": rows}) for values in (left_out, tail_indices))
    total, penalty = float(left_out.sum()), float(np.sum(fitted - left_out))
    good = min(1 - 1 / math.log10(max(draws, 2)), GOOD_INDEX)  # as ArviZ has it
    fields = {
        "se": math.sqrt(len(left_out) * left_out.var()), "n_samples": draws, "pareto_k": indices,
        "n_data_points": len(left_out), "warning": bool(tail_indices.max() > good),
        "good_k": good, "scale": "log",
    }  # fmt: skip
    if is_dataclass(data):
        return replace(data, elpd=total, p=penalty, elpd_i=each, log_weights=None, **fields)  # type: ignore[type-var]
    fields |= {"elpd_loo": total, "p_loo": penalty, "loo_i": each.rename("loo_i")}
    return type(data)([fields.get(name, data[name]) for name in data.index], data.index)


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
