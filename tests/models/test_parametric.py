import math
import pickle

import numpy as np
import pytest
from broken import break_kernels
from exact import States, sobol, z_score
from scipy import stats
from scipy.special import logsumexp
from starved import is_biased, prepared, starved_runs, truth

import gibbsbound as gb

rng = np.random.default_rng(0)
X = rng.uniform(-2, 2, (30, 1))
AMOUNTS = 0.8 * np.tanh(1.5 * X[:, 0]) + 0.3 * rng.normal(size=30)


def saturating(w, x):
    return w[0] * np.tanh(w[1] * x[0])


def wave(w, x):
    return math.sin(3 * w[0] * x[0]) + w[1] ** 2 - 1


CURVE = gb.Parametric(saturating, 2)


def test_log_z_and_the_learning_coefficient_of_a_singular_model():
    w, made = sobol(2), gb.compare(X, AMOUNTS, CURVE, loss=gb.Squared(), noise=0.3, seed=0)
    logs = stats.norm.logpdf(AMOUNTS, w[:, :1] * np.tanh(w[:, 1:] * X.T), 0.3).sum(axis=1)
    assert made.converged and abs(made.log_evidence - logsumexp(logs, b=1 / len(w))) < 0.05
    tempered = States(w, np.full(len(w), 1 / len(w)), -logs / math.log(30))
    heat = tempered.mean(tempered.risks**2, 1) - tempered.risk(1) ** 2
    assert abs(made.learning_coefficient - heat) < 4 * made.learning_coefficient_se < 0.3


def test_separated_modes_are_weighed():
    targets, w = np.sin(3 * X[:, 0]) + 0.3 * np.random.default_rng(1).normal(size=30), sobol(2)
    w = w + np.array([0, 0.5])
    model = gb.Parametric(wave, 2, prior=gb.Gaussian([0, 0.5]))
    path = gb.sweep(X, targets, model, loss=gb.Squared(), beta_max=150, seed=0)
    risks = ((np.sin(3 * w[:, :1] * X.T) + w[:, 1:] ** 2 - 1 - targets) ** 2).mean(axis=1)
    states = States(w, np.full(len(w), 1 / len(w)), risks)
    assert abs(path.at(150).log_z - states.log_z(150)) < 0.05
    share = (path.posterior(150).coefficients.sel(feature="w[1]") > 0).mean()
    assert share == pytest.approx(states.mean(w[:, 1] > 0, 150), abs=0.05)


FACTOR = np.array([[1, 0], [0.8, 0.6]])


@pytest.mark.filterwarnings("ignore:Column 'x1' gives away")
@pytest.mark.parametrize("loss", [gb.Squared((-2, 2)), gb.ZeroOne()], ids=repr)
def test_starved_runs_are_unbiased(loss, monkeypatch):
    targets = AMOUNTS if loss.regression else np.sign(AMOUNTS)
    model = gb.Parametric(saturating, 2, prior=gb.Gaussian(0.3, FACTOR @ FACTOR.T))
    scouted, w = prepared(model, (X, targets), given_loss=loss)[1], 0.3 + sobol(2) @ FACTOR.T
    scores = w[:, :1] * np.tanh(w[:, 1:] * X.T)
    risks = np.mean((scores - targets) ** 2 if loss.regression else scores * targets <= 0, axis=1)
    exact = truth(States(w, np.full(len(w), 1 / len(w)), risks))

    # Long steps make a trajectory's error large enough to show, were it not corrected.
    def longer(proposals):
        return proposals._replace(steps=proposals.steps * (2.5 if loss.smooth else 1.0))

    assert z_score(starved_runs(scouted, (16,), retune=longer), exact).max() < 4
    fault = "no Hamiltonian accept step" if loss.smooth else "no accept step for a formula"
    break_kernels(monkeypatch, fault)
    assert is_biased(exact, scouted, (16,), retune=longer)


def test_it_is_saved_by_name(tmp_path):
    made = gb.certify(X, AMOUNTS, CURVE, loss=gb.Absolute((-2, 2)), effort=0.1, seed=0)
    made.save(tmp_path / "curve.nc")
    bare = gb.load(tmp_path / "curve.nc")
    assert str(bare) == str(made) and "Parametric(saturating, 2)" in str(made)
    with pytest.raises(ValueError, match=r"load\(path, function=saturating\)"):
        bare.mean.predict(X)
    with pytest.raises(ValueError, match="another function"):
        gb.load(tmp_path / "curve.nc", function=wave)
    for again in (
        gb.load(tmp_path / "curve.nc", function=saturating),
        pickle.loads(pickle.dumps(made)),
    ):
        assert again.verify(X, AMOUNTS)


def test_a_decay_curve_that_overflows_under_its_prior():
    times = np.linspace(0, 400, 60)[:, None]
    amounts = 2 * np.exp(-0.01 * times[:, 0]) + 0.05 * np.random.default_rng(0).normal(size=60)
    model = gb.Parametric(lambda w, x: w[0] * np.exp(-w[1] * x[0]), 2)
    posterior = gb.sample(times, amounts, model, loss=gb.Squared(), beta=12_000, seed=0)
    assert posterior.coefficients.mean(("chain", "draw")).values == pytest.approx(
        [2, 0.01], rel=0.05
    )


def raising(w, x):
    if w[0] > 2.5:
        raise ArithmeticError
    return w[0]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda w, x: stats.norm.cdf(w[0]), "Numba could not compile"),
        (lambda w, x: w[2], "raised IndexError"),
        (raising, "raised ArithmeticError"),
        (lambda w, x: np.log(2.5 - w[0]), "returned NaN for w ="),
    ],
)
def test_a_faulty_function_gives_one_clear_error(function, cause):
    with pytest.raises(ValueError, match=cause):
        gb.certify(X, AMOUNTS, gb.Parametric(function, 2), loss=gb.Squared(), seed=0)


def polynomial(w, x):
    score = 0.0
    for weight in w:
        score = score * x[0] + weight
    return score


def one_sided(w, x):
    score = 0.0
    for weight in w:
        score = score * x[0] + weight
    return score if score > 0 else 0.1 * score


@pytest.mark.parametrize(("function", "has_tape"), [(polynomial, True), (one_sided, False)])
def test_many_weights_follow_a_gradient_only_if_it_is_exact(function, has_tape):
    model, loss = gb.Parametric(function, 9), gb.Squared((-3, 3))
    assert prepared(model, (X, AMOUNTS), given_loss=loss)[1].target.has_gradient == has_tape
