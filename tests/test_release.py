"""What was released keeps working: its files, and every name in its reference."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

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


def draws(result, names):
    """Require each plot to draw some line or bar."""
    for name in names.split():
        assert getattr(result, name)().has_data(), name
        plt.close("all")


def is_point(point, m, bound):
    """Require a point's figures to obey the identities that tie them together."""
    assert point.kl == pytest.approx(-point.log_z - point.beta * point.empirical_risk, abs=1e-6)
    assert point.bound_estimate == pytest.approx(bound(point.empirical_risk, point.kl, m))
    for name in ("log_z", "empirical_risk", "kl", "bound_estimate"):
        assert 0 <= getattr(point, f"{name}_se") < abs(getattr(point, name))


def is_result(result, tmp_path):
    assert result.prior_rows == len(set(result.prior_indices)) == 150 - result.m
    assert result.classes == ("ill", "well") and result.seed == 0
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
    assert (made.beta, made.delta, made.c, made.degree, made.m) == (50, 0.1, None, 1, 130)
    assert (made.bound_name, made.chosen, made.settings["effort"]) == ("maurer", "Linear()", 0.05)
    counted = X.drop(index=made.prior_indices), y.drop(index=made.prior_indices)
    assert made.baseline == pytest.approx(counted[1].value_counts(normalize=True).min())
    assert made.empirical_risk == pytest.approx(made.gibbs.error(*counted))
    assert made.kl == pytest.approx(-made.log_z - 50 * made.empirical_risk)
    assert made.bound == pytest.approx(bounds.maurer(made.empirical_risk, made.kl, 130, 0.1))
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
    assert path.beta_max == 40 and path.converged == (not path.problems) and path.round_trips > 0
    assert np.all(path.swap_rates > 0.05) and len(path.diagnostics()) > 2
    draws(path, "plot_swaps")
    assert path.class_masses([5]).shape == (1, 2) and path.reliable(5) and not path.reliable(41)
    assert path.posterior(5).beta == 5 and path.to_arviz(5) and path.plot_class_masses()
    exact = gb.sweep(X, y, gb.Rules(terms=1, depth=2), seed=0)
    masses = np.exp(exact.log_priors - 5 * exact.risks)
    assert exact.posterior(5)[list(exact.names)].tolist() == pytest.approx(masses / masses.sum())
    assert exact.at(5).log_z == pytest.approx(np.log(masses.sum()))
    for curve, bound in ((path, partial(bounds.catoni, delta=0.1, c=1)), (exact, bounds.maurer)):
        is_result(curve, tmp_path)
        draws(curve, "plot plot_risk_against_kl plot_density")
        is_point(curve.best, curve.m, bound), is_point(curve.at(5), curve.m, bound)
        assert curve.best.beta <= curve.beta_max
        assert set(POINT.split()) < set(curve.table([1, 2]))
    for method in ("tempering", "metropolis"):
        drawn = gb.sample(X, y, beta=20, method=method, chains=2, draws=60, **SHARED)
        is_result(drawn, tmp_path)
        assert drawn.beta == 20 and drawn.converged == (not drawn.problems)
        assert (drawn.round_trips > 0) == (len(drawn.swap_rates) > 0) == (method == "tempering")
        assert len(drawn.diagnostics()) == 4 and drawn.to_arviz().posterior.sizes["draw"] == 60
        draws(drawn, "plot")
        assert drawn.coefficients.shape == (2, 60, 3) and drawn.empirical_risks.shape == (2, 60)
        assert drawn.gibbs.bound is drawn.vote.bound is None and drawn.plot_boundaries(X, y)
    plt.close("all")


def test_compare_and_selection_as_released(tmp_path):
    model = gb.Linear(prior=gb.Learned())
    compared = gb.compare(X, y, model, delta=0.1, noise=0.2, test=(X, y), **SHARED)
    assert compared.noise == 0.2 and compared.bayes.beta == pytest.approx(130 * np.log(4))
    assert compared.converged == (not compared.problems) and len(compared.table()) == 2
    assert 0 < compared.best_noise < 0.5 and 0 < compared.forecast < 0.5
    draws(compared, "plot plot_evidence")
    for side in (compared.bayes, compared.pac_bayes):
        assert side.reliable and side.log_z == pytest.approx(compared.path.at(side.beta).log_z)
        assert abs(side.test_error - side.empirical_risk) <= 20 / 150  # the other rows' share
    assert list(compared.evidence([0.3])["noise"]) == [0.3]
    is_result(compared, tmp_path)
    truth = [lambda X: X["height"] > 150, lambda X: X["weight"] > 70]
    own = gb.Countable(truth, weights=[0.5, 0.5], names=["tall", "heavy"])
    heavy = X["weight"] > 70
    assert gb.mdl(X, heavy, own, delta=0.1, budget=9, seed=0, prior_rows="auto").chosen == "heavy"
    for classes in ([gb.Linear()], gb.Countable(truth, code_lengths=[1, 1])):
        options = SHARED if isinstance(classes, list) else {"budget": 9, "seed": 0}
        chosen = gb.srm(X, y, classes, delta=0.1, validation=(X, y), **options)
        assert chosen.rule in chosen.candidates and chosen.validated in chosen.candidates
        assert chosen.complete and chosen.searched >= len(chosen.table()) >= len(chosen.path()) > 0
        assert chosen.bound == chosen.table()["bound"].min() and chosen.chosen in str(chosen)
        counted = X.drop(index=chosen.prior_indices), y.drop(index=chosen.prior_indices)
        assert chosen.empirical_risk == pytest.approx(chosen.rule.error(*counted))
        draws(chosen, "plot")
        is_result(chosen, tmp_path)


def test_bounds_and_baselines_as_released():
    """The figures are those that the first release gave."""
    values = [
        *(getattr(bounds, n)(0.1, 2, 900, 0.1) for n in ("maurer", "seeger", "mcallester")),
        bounds.relaxed(0.1, 2, 900, 0.1), bounds.catoni(0.1, 2, 900, 0.1, c=1), bounds.xi(9),
        bounds.kl_upper(0.1, 0.1), bounds.kl_lower(0.1, 0.1), bounds.test_set(1, 90, 0.1),
        bounds.occam(0.1, 900, 0.1, prior=0.1, form="kl"), bounds.occam(0.1, 900, bits=3),
        bounds.cardinality(0.1, 900, 0.1, size=9), bounds.vc(0.1, 900, 0.1, dimension=2),
        bounds.mdl_guarantee(900, 0.1, prior=0.1), bounds.srm_guarantee(0.1, 900, 0.1, prior=0.1),
        *(bounds.sample_complexity(0.1, 0.1, **{n: 9}) for n in ("size", "bits", "dimension")),
        bounds.kl_discrete([1, 0], [0.5, 0.5]), bounds.kl_gaussian([1], 1, [0], 1),
        bounds.estimate([[0.5, 0.4] * 9, [0.4, 0.5] * 9], [0, 1], 10).at(1).kl,
    ]  # fmt: skip
    assert values == pytest.approx(json.loads((record.HERE / "bounds.json").read_text()))
    assert bounds.majority_label([1, 1, 2], "aab")([2]) == ["b"]
    tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    for baseline in (
        baselines.holdout(X, y, tree, share=0.5, seed=0),
        baselines.gaussian_posterior(X, y, gb.Linear(), seed=0),
    ):
        assert baseline.empirical_risk < baseline.bound and baseline.m < 150
        wrong = 150 * baseline.error(X, y) - baseline.m * baseline.empirical_risk
        assert -1e-9 < wrong < (150 - baseline.m) / 2  # among the rows that the bound leaves out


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
