"""Networks: every kind of move against plain sampling from the prior, and then their uses."""

import json

import numpy as np
import pytest
from broken import break_kernels
from exact import States, line, sobol, z_score
from scipy import stats
from scipy.special import logsumexp
from starved import is_biased, prepared, starved_runs, truth

import gibbsbound as gb

X = np.linspace(-2, 2, 24)[:, None]
SIGNS = np.where((np.abs(X[:, 0] - 0.5) < 1) != (np.arange(24) % 11 == 3), 1, -1)
THREE, AMOUNTS = np.digitize(X[:, 0], [-0.5, 0.9]), np.abs(X[:, 0]) - 1


def by_hand(w, units, activation, intercept=True, outputs=1):
    """Return the scores, (draw, row[, class]), with none of the package's code."""
    inputs = np.c_[np.ones(24), X] if intercept else X
    start = units * inputs.shape[1]
    sums = w[:, :start].reshape(len(w), units, -1) @ inputs.T
    fired = np.tanh(sums) if activation == "tanh" else np.maximum(sums, 0)
    if intercept:
        fired = np.concatenate([np.ones((len(w), 1, 24)), fired], axis=1)
    return np.squeeze((w[:, start:].reshape(len(w), outputs, -1) @ fired).swapaxes(1, 2))


def wrong(scores):
    return scores * SIGNS <= 0


def wrong_of_three(scores):
    own = scores[:, np.arange(24), THREE]
    return (scores >= own[..., None]).sum(axis=2) > 1


def logistic(scores):
    return np.logaddexp(0, -scores * SIGNS)


def softmax(scores):
    return logsumexp(scores, axis=2) - scores[:, np.arange(24), THREE]


def absolute(scores):
    return np.abs(scores - AMOUNTS)


WIDE = gb.Gaussian(covariance=4), lambda z: 2 * z
SHIFTED = gb.Gaussian(0.5), lambda z: z + 0.5
SPIKED = gb.Sparse(active=3.5), lambda z: z - np.clip(z, -(edge := stats.norm.isf(0.25)), edge)
# The shape of the network, the prior, the loss, its targets, the same by hand, and a fault.
CASES = {
    "relu": ((2, "relu", True, 1), WIDE, gb.ZeroOne(), SIGNS, wrong, None),
    "tanh": ((2, "tanh", True, 1), WIDE, gb.ZeroOne(), SIGNS, wrong, "a network's radius redrawn"),
    "shifted": ((2, "tanh", True, 1), SHIFTED, gb.ZeroOne(), SIGNS, wrong, None),
    "ties": ((2, "relu", False, 1), WIDE, gb.ZeroOne(), SIGNS, wrong, None),
    "spikes": ((2, "relu", True, 1), SPIKED, gb.ZeroOne(), SIGNS, wrong, None),
    "three": ((2, "relu", True, 3), WIDE, gb.ZeroOne(), THREE, wrong_of_three, None),
    "logistic": ((2, "tanh", True, 1), SHIFTED, gb.Logistic(), SIGNS, logistic, None),
    "softmax": ((2, "relu", True, 3), SHIFTED, gb.Logistic(), THREE, softmax, None),
    "absolute": ((2, "relu", True, 1), SHIFTED, gb.Absolute((-3, 3)), AMOUNTS, absolute,
                 "no accept step for a unit"),
    "spiked logistic": ((2, "tanh", True, 1), SPIKED, gb.Logistic(), SIGNS, logistic, None),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore::gibbsbound.DataWarning")
@pytest.mark.parametrize("name", CASES)
def test_starved_runs_are_unbiased(name, monkeypatch):
    shape, (prior, transform), loss, targets, losses, fault = CASES[name]
    model = gb.Network(*shape[:2], intercept=shape[2], standardize=False, prior=prior)
    study, scouted = prepared(model, (X, targets), beta=8.0, given_loss=loss)
    w = transform(sobol(study.candidates[0].features.size))
    risks = losses(by_hand(w, *shape)).mean(axis=1)
    exact = truth(States(w, np.full(len(w), 1 / len(w)), risks), 8.0)
    # Many particles make each run's noise small, so that a slight bias shows.
    assert z_score(starved_runs(scouted, (96,), 750), exact).max() < 4
    if fault:
        break_kernels(monkeypatch, fault)
        assert is_biased(exact, scouted, (96,), 750)


@pytest.mark.filterwarnings("ignore::gibbsbound.DataWarning")
@pytest.mark.parametrize(
    ("prior", "transform"),
    [WIDE, (gb.Independent(stats.expon(-0.3)), lambda z: stats.expon(-0.3).ppf(stats.norm.cdf(z)))],
    ids=["Gaussian", "skewed"],
)
def test_runs_on_rows_that_are_mostly_zeros_are_unbiased(prior, transform):
    zeros = np.arange(24) % 3 > 0
    model = gb.Network(2, intercept=False, standardize=False, prior=prior)
    scouted, w = prepared(model, (X * ~zeros[:, None], SIGNS), beta=8.0)[1], transform(sobol(4))
    risks = (wrong(by_hand(w, 2, "relu", False)) | zeros).mean(axis=1)
    exact = truth(States(w, np.full(len(w), 1 / len(w)), risks), 8.0)
    assert z_score(starved_runs(scouted, (96,), 750), exact).max() < 4


@pytest.mark.filterwarnings("ignore::gibbsbound.DataWarning")
@pytest.mark.parametrize("name", ["logistic", "softmax"])
def test_back_propagation_is_the_gradient(name):
    shape, _, loss, targets, losses, _ = CASES[name]
    model = gb.Network(*shape[:2], standardize=False, prior=gb.Gaussian(0.5, 4))
    energy = prepared(model, (X, targets), beta=1.0, given_loss=loss)[1].target
    z = np.random.default_rng(0).normal(size=(1, energy.size))
    up, down = (
        losses(by_hand(0.5 + 2 * (z + side * np.eye(energy.size)), *shape)).sum(axis=1)
        for side in (1e-6, -1e-6)
    )
    assert energy.slopes(z)[1][0] == pytest.approx((up - down) / 2e-6, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("name", ["relu", "logistic"])
def test_log_z_of_one_unit(name):
    (_, activation, *_), _, loss, _, losses, _ = CASES[name]
    model = gb.Network(1, activation, standardize=False, prior=gb.Gaussian())
    point = gb.sweep(X, SIGNS, model, loss=loss, beta_max=24, seed=0).at(24)
    totals = losses(by_hand(sobol(4), 1, activation)).sum(axis=1)
    assert abs(point.log_z - logsumexp(-totals, b=1 / len(totals))) < 0.05


def test_a_curved_boundary_is_certified_saved_and_exported(moons, tmp_path, command):
    made = gb.certify(*moons, gb.Network(), predictor="single", effort=0.2, seed=0)
    assert made.bound < 0.7 * gb.certify(*moons, effort=0.2, seed=0).bound
    made.save(tmp_path / "net.nc")
    loaded = gb.load(tmp_path / "net.nc")
    assert loaded.verify(*moons) and loaded.plot_boundaries(*moons).collections
    loaded.single.export(tmp_path / "net.json")
    rule = json.loads((tmp_path / "net.json").read_text())
    values = np.transpose(
        [(moons[0][i["column"]] - i["center"]) / i["scale"] for i in rule["inputs"]]
    )
    units = [np.maximum(u["bias"] + values @ u["weights"], 0) for u in rule["network"]["hidden"]]
    [output] = rule["network"]["output"]
    assert rule["format_version"] == 2 and len(made.single.coefficients) == 65
    assert output["bias"] + np.dot(output["weights"], units) == pytest.approx(
        made.single.scores(moons[0])
    )
    moons[0].assign(moon=moons[1]).to_csv(tmp_path / "moons.csv", index=False)
    flags = "--model", "network", "--effort", 0.05, "--prior", "learned", "--seed", 0, "--json"
    assert json.loads(command("certify", tmp_path / "moons.csv", *flags)[1])["bound"] < 0.15


def test_diagnostics_are_on_predictions_since_weights_have_symmetries():
    model = gb.Network(1, "tanh", prior=gb.Gaussian())
    rows = line(1000, 1, noise=0.05)
    options = {"loss": gb.Logistic(), "beta": 900, "method": "metropolis", "chains": 8, "seed": 0}
    posterior = gb.sample(*rows, model, **options)
    assert posterior.coefficients.mean("draw").std("chain").max() > 0.5  # they are in other modes
    table = posterior.diagnostics()
    assert posterior.converged and table.index[1] == "prediction 1" and table["r_hat"].max() < 1.1


@pytest.mark.filterwarnings("ignore::gibbsbound.ConvergenceWarning")
@pytest.mark.parametrize(("method", "labels"), [("tempering", SIGNS), ("annealing", THREE)])
def test_a_mixture_over_widths_and_a_linear_class(method, labels, tmp_path):
    rows = np.repeat(X, 3, axis=0) + np.linspace(0, 0.1, 72)[:, None], np.repeat(labels, 3)
    model = gb.Mixture([gb.Linear(), gb.Network(1), gb.Network(3)])
    gb.sweep(*rows, model, method=method, beta_max=20, effort=0.1, seed=0).save(tmp_path / "p.nc")
    path = gb.load(tmp_path / "p.nc")
    posterior, kept = (
        path.posterior(5.0, draws=200),
        np.setdiff1d(np.arange(72), path.prior_indices),
    )
    assert set(np.unique(posterior.coefficients.sel(feature="class"))) == {1, 2, 3}
    risk = posterior.gibbs.error(rows[0][kept], rows[1][kept])
    assert risk == pytest.approx(float(posterior.empirical_risks.mean()))
    assert list(posterior.diagnostics().index) == ["empirical_risk"]
    assert method == "tempering" or path.verify(*rows)


def test_a_long_table_is_read_in_subsets_and_resumed(tmp_path):
    rows = line(20_000, 3)
    options = {"effort": 0.01, "seed": 0, "checkpoint": tmp_path / "run"}
    made = gb.certify(*rows, gb.Network(), **options)
    assert made.shortfall and len(made.weights) == 2 and made.bound < 0.14 and made.verify(*rows)
    assert gb.certify(*rows, gb.Network(), **options).bound == made.bound


def test_what_needs_a_linear_class_refuses_a_network():
    rows = line(60)
    with pytest.raises(ValueError, match="only for classes that are linear"):
        gb.srm(*rows, [gb.Network()])
    with pytest.raises(ValueError, match="only for classes that are linear"):
        gb.baselines.gaussian_posterior(*rows, gb.Network(prior=gb.Gaussian()))
    with pytest.raises(ValueError, match="independent weights"):
        gb.certify(*rows, gb.Network(1, prior=gb.Gaussian(covariance=np.eye(5) + 1)))
    with pytest.raises(ValueError, match="activation must be"):
        gb.Network(activation="sigmoid")
