"""More than two classes."""

import numpy as np
import pandas as pd
import pytest
from exact import PLAIN, States, sobol
from printed import printed_scores

import gibbsbound as gb

QUICK = {"effort": 0.05, "seed": 0}


def blobs(rows, classes=4, seed=0):
    rng = np.random.default_rng(seed)
    places = rng.integers(classes, size=rows)
    angles = 2 * np.pi * places / classes
    X = pd.DataFrame(np.c_[np.cos(angles), np.sin(angles)] * 2.5 + rng.normal(size=(rows, 2)))
    return X.set_axis(["a", "b"], axis=1), np.array([f"c{place:02}" for place in places])


def test_three_classes_against_quadrature():
    X, y = blobs(30, 3)
    w, places = sobol(6).reshape(-1, 3, 2), np.unique(y, return_inverse=True)[1]
    risks = ((w @ X.to_numpy().T).argmax(axis=1) != places).mean(axis=1)
    states = States(w, np.full(len(w), 1 / len(w)), risks)
    result = gb.compare(X, y, PLAIN, noise=0.55, effort=0.5, seed=0)
    exact = np.log(np.mean(0.45 ** (30 - 30 * risks) * 0.275 ** (30 * risks)))
    assert abs(result.log_evidence - exact) < 4 * result.log_evidence_se < 0.1
    point = result.path.at(10)
    assert abs(point.empirical_risk - states.risk(10)) < 4 * point.empirical_risk_se
    drawn = result.path.posterior(10)
    assert drawn.coefficients.dims == ("chain", "draw", "class", "feature")
    assert drawn.gibbs.error(X, y) == pytest.approx(float(drawn.empirical_risks.mean()))
    assert len(drawn.diagnostics()) == 7 and len(result.path.diagnostics()) > 3


@pytest.mark.parametrize("prior", [gb.Gaussian(), gb.Sparse(), gb.Learned()], ids=repr)
@pytest.mark.parametrize("loss", [gb.ZeroOne(), gb.Logistic()], ids=repr)
def test_many_classes(loss, prior, tmp_path):
    (X, y), test = blobs(600), blobs(5000, seed=1)
    made = gb.certify(X, y, gb.Linear(prior=prior), loss=loss, **QUICK)
    made.save(tmp_path / "model.nc")
    assert made.gibbs.error(*test) < made.bound < 0.33 and gb.load(tmp_path / "model.nc").verify(
        X, y
    )
    single, classes = made.single, np.array(made.classes)
    assert np.array_equal(classes[printed_scores(str(single), X).argmax(axis=1)], single.predict(X))
    assert np.array_equal(
        (X @ single.coefficients[1:] + single.coefficients.iloc[0]).idxmax(axis=1),
        single.predict(X),
    )
    assert np.array_equal(classes[made.vote.scores(X).argmax(axis=1)], made.vote.predict(X))


def test_a_hundred_classes():
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 100
    X = rng.normal(size=(100, 8))[y] + rng.normal(0, 0.05, (3000, 8))
    assert gb.certify(X, y, effort=0.03, seed=0).bound < 0.9
