"""What was released keeps working: its files, and every name in its reference."""

import json
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pytest
from fixtures.release_1 import record
from sklearn.tree import DecisionTreeClassifier

import gibbsbound as gb
from gibbsbound import baselines, bounds

pytestmark = pytest.mark.filterwarnings("ignore::gibbsbound.ConvergenceWarning")

EXPECTED = json.loads((record.HERE / "expected.json").read_text())
ROWS = record.table()
X, y = ROWS[record.NUMBERS], ROWS["state"]
SHARED = {"seed": 0, "effort": 0.05, "prior_rows": 20, "n_jobs": 1, "progress": False}
POINT = "beta log_z log_z_se empirical_risk empirical_risk_se kl kl_se bound_estimate"


def initials(labels):
    return "".join(label[0] for label in labels)


@pytest.mark.parametrize("name", record.MODELS)
def test_saved_certificates_predict_as_they_did(name):
    loaded, expected = gb.load(record.HERE / f"{name}.nc"), EXPECTED[name]
    assert [loaded.gibbs.bound, loaded.single.bound, loaded.vote.bound] == expected["bounds"]
    assert initials(loaded.single.predict(ROWS)) == expected["single"]
    assert initials(loaded.vote.predict(ROWS)) == expected["vote"]
    assert initials(loaded.gibbs.predict(ROWS, seed=1)) == expected["gibbs"]
    assert loaded.single.coefficients.to_dict() == pytest.approx(expected["coefficients"])
    assert loaded.verify(ROWS, y)


def test_a_saved_mixture_predicts_as_it_did():
    path, expected = gb.load(record.HERE / "mixture_path.nc"), EXPECTED["mixture_path"]
    assert path.class_masses([5.0]).iloc[0].tolist() == pytest.approx(expected["masses"])
    assert initials(path.posterior(5.0).vote.predict(ROWS)) == expected["vote"]


def has(result, attributes="", calls=""):
    """Require a value of each attribute, and something drawn or listed from each method."""
    for name in attributes.split():
        value = getattr(result, name)
        assert not callable(value) and (value is not None or name == "c"), name
        assert not isinstance(value, float) or np.isfinite(value), name
    for name in calls.split():
        value = getattr(result, name)()
        assert value.has_data() if name.startswith("plot") else len(value), name
        plt.close("all")


def is_result(result, tmp_path):
    has(result, "m prior_rows prior_indices classes seed settings")
    result.save(tmp_path / "result.nc")
    assert str(gb.load(tmp_path / "result.nc")) == str(result)


def test_certify_as_released(tmp_path):
    model = gb.Linear(intercept=True, standardize=True, prior=gb.Gaussian(mean=0, covariance=1))
    with ThreadPoolExecutor(1) as executor:
        made = gb.certify(
            X, y, model, delta=0.1, beta=50, particles=8, executor=executor,
            checkpoint=tmp_path / "run", **SHARED,
        )  # fmt: skip
    is_result(made, tmp_path)
    has(made, "bound empirical_risk kl log_z beta delta bound_name c chosen degree baseline")
    assert made.particles.shape == (8, 3) and made.weights.shape == (8,)
    assert made.verify(X, y) and made.plot_boundaries(X, y, ax=None).has_data()
    for predictor in (made.gibbs, made.single, made.vote):
        assert predictor.error(X, y) < predictor.bound and predictor.predict(X).shape == (150,)
    assert made.gibbs.predict(X, seed=0).shape == made.vote.shares(X).shape == (150,)
    assert list(made.single.coefficients.index) == ["intercept", *X]
    options = SHARED | {"delta": 0.1, "beta": 50, "particles": 8, "random_state": 1}
    assert gb.GibbsClassifier(model, **options).fit(X, y).certificate_.bound == made.bound
    plt.close("all")


def test_sweep_and_sample_as_released(tmp_path):
    classes = [gb.Linear(prior=gb.Sparse(active=1)), gb.Polynomial(2, intercept=True)]
    model = gb.Mixture(classes, [0.5, 0.25])
    path = gb.sweep(X, y, model, delta=0.1, beta_max=40, bound="catoni", c=1, **SHARED)
    has(path, "beta_max converged problems swap_rates round_trips", "diagnostics plot_swaps")
    assert path.class_masses([5]).shape == (1, 2) and path.reliable(5) and not path.reliable(41)
    assert path.posterior(5).beta == 5 and path.to_arviz(5) and path.plot_class_masses()
    exact = gb.sweep(X, y, gb.Rules(terms=1, depth=2), seed=0)
    has(exact, "beta_max names risks log_priors")
    assert exact.posterior(5).sum() == pytest.approx(1)
    for curve in (path, exact):
        is_result(curve, tmp_path)
        has(curve, "", "plot plot_risk_against_kl plot_density")
        has(curve.best, POINT), has(curve.at(5), f"{POINT} bound_estimate_se")
        assert set(POINT.split()) < set(curve.table([1, 2]))
    for method in ("tempering", "metropolis"):
        drawn = gb.sample(X, y, beta=20, method=method, chains=2, draws=60, **SHARED)
        is_result(drawn, tmp_path)
        has(drawn, "beta converged problems swap_rates round_trips", "diagnostics to_arviz plot")
        assert drawn.coefficients.shape == (2, 60, 3) and drawn.empirical_risks.shape == (2, 60)
        assert drawn.gibbs.bound is drawn.vote.bound is None and drawn.plot_boundaries(X, y)
    plt.close("all")


def test_compare_and_selection_as_released(tmp_path):
    model = gb.Linear(prior=gb.Learned())
    compared = gb.compare(X, y, model, delta=0.1, noise=0.2, test=(X, y), **SHARED)
    has(compared, "noise best_noise forecast converged problems path", "table plot plot_evidence")
    for side in (compared.bayes, compared.pac_bayes):
        has(side, f"{POINT} test_error reliable")
    assert list(compared.evidence([0.3])["noise"]) == [0.3]
    is_result(compared, tmp_path)
    truth = [lambda X: X["height"] > 150, lambda X: X["weight"] > 70]
    own = gb.Countable(truth, weights=[0.5, 0.5], names=["tall", "heavy"])
    heavy = X["weight"] > 70
    assert gb.mdl(X, heavy, own, delta=0.1, budget=9, seed=0, prior_rows="auto").chosen == "heavy"
    for classes in ([gb.Linear()], gb.Countable(truth, code_lengths=[1, 1])):
        options = SHARED if isinstance(classes, list) else {"budget": 9}
        chosen = gb.srm(X, y, classes, delta=0.1, validation=(X, y), **options)
        has(chosen, "rule chosen bound empirical_risk validated candidates searched complete")
        has(chosen, "", "table path plot")
        is_result(chosen, tmp_path)


def test_bounds_and_baselines_as_released():
    values = [
        *(getattr(bounds, n)(0.1, 2, 900, 0.1) for n in ("maurer", "seeger", "mcallester")),
        bounds.relaxed(0.1, 2, 900, 0.1), bounds.catoni(0.1, 2, 900, 0.1, c=1), 1 / bounds.xi(9),
        bounds.kl_upper(0.1, 0.1), bounds.kl_lower(0.1, 0.1), bounds.test_set(1, 90, 0.1),
        bounds.occam(0.1, 900, 0.1, prior=0.1, form="kl"), bounds.occam(0.1, 900, bits=3),
        bounds.cardinality(0.1, 900, 0.1, size=9), bounds.vc(0.1, 900, 0.1, dimension=2),
        bounds.mdl_guarantee(900, 0.1, prior=0.1), bounds.srm_guarantee(0.1, 900, 0.1, prior=0.1),
        *(1 / bounds.sample_complexity(0.1, 0.1, **{n: 9}) for n in ("size", "bits", "dimension")),
        bounds.kl_discrete([1, 0], [0.5, 0.5]), bounds.kl_gaussian([1], 1, [0], 1),
        bounds.estimate([[0.5, 0.4] * 9, [0.4, 0.5] * 9], [0, 1], 10).at(1).kl,
    ]  # fmt: skip
    assert all(type(value) is float and 0 < value < 1 for value in values)
    assert bounds.majority_label([1, 1, 2], "aab")([2]) == ["b"]
    tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    for baseline in (
        baselines.holdout(X, y, tree, share=0.5, seed=0),
        baselines.gaussian_posterior(X, y, gb.Linear(), seed=0),
    ):
        assert baseline.empirical_risk < baseline.bound and baseline.m < 150
        assert np.isfinite(baseline.error(X, y))


def test_the_command_as_released(command, tmp_path):
    table, model = record.HERE / "table.csv", tmp_path / "model.nc"
    flags = [
        table, "--header", "--decimal", "point", "--label", "STATE", "--positive", "ill",
        "--drop", "3", "--categorical", "town", "--degree", "1..2", "--prior", "sparse",
        "--delta", "0.1", "--effort", "0.05", "--seed", "0", "--jobs", "1", "--json",
    ]  # fmt: skip
    for name, own, keys in (
        ("sweep", ["--beta-max", "9", "--out", tmp_path], f"{POINT} converged"),
        ("certify", ["--test", table, "--save", model], "bound kl log_z chosen degree vote"),
        ("compare", ["--noise", "0.3", "--test", table, "--out", tmp_path], "bayes forecast"),
    ):
        status, out, _ = command(name, *flags, *own, "--checkpoint", tmp_path / name)
        assert status == 0
        assert {*keys.split(), "rows", "columns", "unlabelled_rows"} <= set(json.loads(out))
    for predictor in ("vote", "single", "gibbs"):
        out = command("predict", model, table, "--with", predictor, "--seed", "1")[1]
        assert out.splitlines()[0] == "prediction" and len(out.splitlines()) == 151
    out = command("predict", record.HERE / "categories.nc", table)[1]
    assert initials(out.split()[1:]) == EXPECTED["categories"]["vote"]
