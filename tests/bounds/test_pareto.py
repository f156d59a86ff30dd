import arviz as az
import numpy as np
import pytest
import xarray as xr

from gibbsbound.bounds import pareto
from gibbsbound.sweeps import diagnostics


@pytest.mark.filterwarnings("ignore:Estimated shape")
def test_smoothing_is_arviz_s():
    logs = np.random.default_rng(0).standard_t(8, (2, 1000, 6)) * np.linspace(0.1, 0.9, 6)
    data = xr.Dataset({"y": (("chain", "draw", "row"), logs)})
    theirs = az.loo(
        diagnostics.inference_data({"posterior": data, "log_likelihood": data}), reff=1.0,
        pointwise=True,
    )  # fmt: skip
    ratios = -logs.reshape(-1, 6).T.copy()
    assert pareto.smooth_tails(ratios) == pytest.approx(theirs.pareto_k.values, abs=0.02)
    ours = np.log(np.average(np.exp(logs.reshape(-1, 6).T), 1, np.exp(ratios)))
    assert ours == pytest.approx(getattr(theirs, "elpd_i", getattr(theirs, "loo_i", 0)), abs=0.005)


def test_ties_and_too_few_draws():
    ratios = np.zeros((2, 400))
    ratios[1, 0] = 50
    indices = pareto.smooth_tails(ratios)
    assert indices[0] == 0 and indices[1] > 1 and ratios.sum() == 50
    assert pareto.smooth_tails(np.zeros((1, 10)))[0] == np.inf
