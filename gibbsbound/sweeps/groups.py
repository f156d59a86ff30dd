"""A posterior as the groups of datasets that ArviZ reads."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gibbsbound.arrays import Array
from gibbsbound.kernels.latent import LatentPrior
from gibbsbound.problems.parameters import Parameters
from gibbsbound.sweeps.predictive import Predictive
from gibbsbound.tables.rows import Rows

if TYPE_CHECKING:
    import xarray as xr

Groups = dict[str, "xr.Dataset"]


def of_prior(posterior: "xr.Dataset", prior: LatentPrior, rng: np.random.Generator) -> Groups:
    """Return a chain of exact draws from the prior, and the prior's density at the posterior's."""
    import xarray as xr

    draws, one = posterior["coefficients"], posterior["coefficients"][:1]
    logs = prior.log_density(draws.values.reshape(-1, *draws.shape[2:])).reshape(draws.shape[:2])
    return {
        "prior": one.copy(data=prior.coefficients(rng.standard_normal(one.shape))).to_dataset(),
        "log_prior": xr.Dataset({"coefficients": posterior["empirical_risk"].copy(data=logs)}),
    }


def by_name(posterior: "xr.Dataset", parameters: Parameters) -> Groups:
    """Return a problem's draws, and some from its prior, with a variable for each parameter."""
    import xarray as xr

    def dataset(draws: Array) -> "xr.Dataset":
        variables = {
            name: (("chain", "draw", *(f"{name}_dim_{n}" for n in range(values.ndim - 2))), values)
            for name, values in parameters.variables(draws.copy()).items()
        }
        named = xr.Dataset(variables)
        return named.assign_coords({axis: range(size) for axis, size in named.sizes.items()})

    drawn = dataset(posterior["coefficients"].values).assign(
        empirical_risk=posterior["empirical_risk"]
    )
    return {"posterior": drawn, "prior": dataset(parameters.prior_draws[None])}


def of_rows(groups: Groups, draws: Predictive, rows: Rows, rng: np.random.Generator) -> Groups:
    """Return each row's log likelihood, and its simulated targets under posterior and prior."""
    import xarray as xr

    def dataset(values: Array, like: str) -> "xr.Dataset":
        axes = {name: groups[like][name].values for name in ("chain", "draw")}
        shaped = values.T.reshape(*map(len, axes.values()), -1)
        return xr.Dataset({"y": ((*axes, "row"), shaped)}, axes | {"row": rows.indices})

    likelihood, ensemble = draws.likelihood, draws.ensemble
    assert likelihood is not None
    logs = np.empty((len(rows), len(draws.betas)))
    for block, scores in ensemble.scores(rows.table, rows.indices):
        logs[block] = draws.log_densities(draws.loss.values(scores, rows.targets[block]))
    datasets, sources = {"log_likelihood": dataset(logs, "posterior")}, {"posterior": ensemble}
    if "coefficients" not in groups["posterior"]:
        return datasets  # a problem's loss says nothing of how to simulate a row
    if "prior" in groups and not np.ptp(draws.row_betas):
        sources["prior"] = replace(ensemble, coefficients=groups["prior"]["coefficients"].values[0])
    for name, source in sources.items():
        row_betas = draws.row_betas[: len(source.coefficients)]
        blocks = source.scores(rows.table, rows.indices)
        drawn = [likelihood.draw(scores, row_betas, rng) for _, scores in blocks]
        if known := [block for block in drawn if block is not None]:
            datasets[f"{name}_predictive"] = dataset(np.concatenate(known), name)
    return datasets
