"""Certificates of the user's own loss, for a `Problem` and for a `CustomLoss`."""

import numpy as np
import pytest
from posed import DATA, QUICK, TEST, gaussian, regression
from scipy import integrate, stats
from sklearn.linear_model import LinearRegression, LogisticRegression

import gibbsbound as gb
from benchmarks import coverage

pytestmark = pytest.mark.filterwarnings("ignore::gibbsbound.ConvergenceWarning")
LOW, HIGH = -2.0, -0.5


def shifted(w, data):
    return gaussian(w, data) - 3


PROBLEM = regression(loss=shifted, within=(LOW, HIGH))
CUSTOM = gb.CustomLoss(
    lambda score, y: (y - score) ** 2 / 2 + np.log(2 * np.pi) / 2 - 3, True, within=(LOW, HIGH)
)
MODEL = gb.Linear(intercept=False, standardize=False, prior=gb.Gaussian(0, 4))
KINDS = {
    "problem": (lambda study, **o: study(PROBLEM, **o), lambda rows: (rows,), PROBLEM),
    "custom": (lambda study, **o: study(*DATA, MODEL, loss=CUSTOM, **o), lambda rows: rows, CUSTOM),
}


def betting(particles, weights, kl):
    """The bound on the clipped loss, from the formula and nothing of the library's."""
    shares = (shifted(particles, DATA).clip(LOW, HIGH) - LOW) / (HIGH - LOW)
    etas = 1 - np.exp(-np.geomspace(3 / 60**0.5, 5, 8))
    logs = np.array([weights @ np.log(1 - eta * shares).mean(axis=1) for eta in etas])
    return LOW + (HIGH - LOW) * np.min((1 - np.exp(logs - (kl + np.log(8 / 0.05)) / 60)) / etas)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("how", ["ensemble", "single", "path"])
def test_the_bound_is_the_formulas_in_the_losss_own_units(kind, how):
    study, given, _ = KINDS[kind]
    if how == "path":
        path = study(gb.sweep, method="annealing", **QUICK)
        made = path.certificate()
        assert path.best.bound == made.bound and path.verify(*given(DATA))
    else:
        made = study(gb.certify, predictor=how, **QUICK)
    losses = shifted(made.particles, DATA)
    assert made.m == 60 and made.range == (LOW, HIGH) and losses.min() < LOW < HIGH < losses.max()
    assert made.bound == pytest.approx(betting(made.particles, made.weights, made.kl))
    assert made.empirical_risk == pytest.approx(made.weights @ losses.clip(LOW, HIGH).mean(axis=1))
    assert made.gibbs.error(*given(DATA)) == pytest.approx(made.empirical_risk)
    assert made.kl == pytest.approx(
        max(0, -made.log_z - made.beta * made.weights @ losses.mean(axis=1)), abs=1e-3
    )
    one = shifted(made.single.coefficients.to_numpy(), TEST)
    assert made.single.error(*given(TEST)) == pytest.approx(one.clip(LOW, HIGH).mean())
    assert made.single.clipping(*given(TEST)) == pytest.approx(
        (np.mean((one < LOW) | (one > HIGH)), one.mean())
    )
    assert made.verify(*given(DATA)) and not made.verify(*given((DATA[0], DATA[1] + 0.1)))


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_worded_as_clipped_and_covers_no_vote_or_mean(kind, tmp_path):
    made = KINDS[kind][0](gb.certify, **QUICK)
    made.report(tmp_path / "report.html")
    for text in (
        str(made),
        str(made.single),
        made.gibbs.guarantee(),
        (tmp_path / "report.html").read_text(),
    ):
        text = " ".join(text.split())
        assert "clipped mean loss" in text and "range from -2.0 to -0.5" in text
    assert [statement.predictor for statement in made.statements] == ["gibbs", "single"]
    for name in ("vote", "mean"):
        with pytest.raises(AttributeError, match="no vote or mean"):
            getattr(made, name)
    with pytest.raises(ValueError, match="cannot go with within"):
        KINDS[kind][0](gb.certify, predictor="single", claims=[gb.claims.Coverage(0.9)])
    with pytest.raises(ValueError, match="Use save"):
        made.single.export(tmp_path / "rule.json")


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_one_checks_new_rows_once_it_has_its_code(kind, tmp_path):
    study, given, code = KINDS[kind]
    study(gb.certify, **QUICK).save(path := tmp_path / "model.nc")
    with pytest.raises(ValueError, match="hold no code"):
        gb.load(path).check(*given(TEST))
    loaded = gb.load(path, function=code)
    assert loaded.verify(*given(DATA)) and loaded.check(*given(TEST))
    assert len(loaded.check(*given((TEST[0], TEST[1] + 4))).contradicted) == 2


def test_an_edited_loss_is_refused_in_memory_and_in_load(tmp_path, command):
    offsets = [3.0]
    problem = regression(loss=lambda w, data: gaussian(w, data) - offsets[0], within=(LOW, HIGH))
    made = gb.certify(problem, **QUICK)
    made.save(path := tmp_path / "model.nc")
    bare = gb.load(path, function=problem.loss)
    assert bare.verify(problem) and command("verify", path, path)[0] == 2
    with pytest.raises(ValueError, match="Only the data that were sampled on"):
        bare.check(TEST)
    offsets[0] = 3.01
    for request in (lambda: made.check(TEST), lambda: bare.verify(DATA)):
        with pytest.raises(ValueError, match="no longer gives"):
            request()
    with pytest.raises(ValueError, match="another problem"):
        gb.load(path, function=problem)


COUPLED = {
    "centred": lambda w, d: gaussian(w, (d[0], d[1] - d[1].mean())),
    "cumulative": lambda w, d: np.cumsum(gaussian(w, d), axis=1) / 60,
    "over the count": lambda w, d: gaussian(w, d) * 60 / len(d[1]),
    "by place": lambda w, d: gaussian(w, d) * (np.arange(len(d[1])) % 2),
    "from outside": lambda w, d: gaussian(w, DATA),
    "near the posterior": lambda w, d: (
        gaussian(w, d) - d[1].std() * (np.abs(w - [1, -0.5]).max(axis=1, keepdims=True) < 0.4)
    ),
    "one number": lambda w, d: gaussian(w, d).mean(axis=1),
}


@pytest.mark.parametrize("name", COUPLED)
@pytest.mark.parametrize("method", ["certify", "annealing"])
def test_a_loss_that_reads_other_rows_is_refused(name, method):
    problem = regression(loss=COUPLED[name], within=(0, 5))
    with pytest.raises(ValueError, match=r"other rows|one number"):
        gb.certify(problem, **QUICK) if method == "certify" else gb.sweep(
            problem, method=method, **QUICK
        )


def test_rows_that_are_hidden_or_copied_are_refused():
    with pytest.raises(ValueError, match="not passed as data"):
        gb.certify(regression(loss=lambda w: gaussian(w, DATA), data=None, within=(0, 5)))
    thrice = regression(data=tuple(np.repeat(part, 3, axis=0) for part in DATA), within=(0, 5))
    with pytest.raises(ValueError, match=r"Nothing is certified.*repeat an earlier row"):
        gb.certify(thrice, **QUICK)
    grouped = gb.certify(thrice, groups=np.repeat(np.arange(60), 3), **QUICK)
    assert grouped.m == 60 and "each group counts once" in " ".join(str(grouped).split())


def test_under_a_constraint_only_particles_inside_it_are_certified():
    def barred(w, data):
        return np.where(w[:, :1] > 1.2, shifted(w, data), np.inf)

    problem = regression(loss=barred, within=(LOW, HIGH))
    path = gb.sweep(problem, method="annealing", **QUICK)
    for made in (gb.certify(problem, **QUICK), path.certificate(), path.certificate(0)):
        assert made.particles[:, 0].min() > 1.2 and made.verify(problem)
    assert path.certificate(0).kl > 0.5


def test_a_count_of_errors_is_certified_about_as_tightly_as_by_the_built_in_loss():
    X, y = TEST[0], np.where(TEST[1] > 0, 1.0, -1.0)
    problem = regression(loss=lambda w, d: w @ d[0].T * d[1] <= 0, data=(X, y), within=(0, 1))
    assert gb.certify(problem, seed=0).bound == pytest.approx(
        gb.certify(X, y, MODEL, seed=0).bound, rel=0.05
    )


def test_estimators_and_fitted_models_take_it():
    regressor = gb.GibbsRegressor(MODEL, loss=CUSTOM, **QUICK).fit(*DATA)
    single = regressor.certificate_.single
    assert regressor.bound_ == single.bound
    assert np.allclose(regressor.predict(TEST[0]), TEST[0] @ single.coefficients.to_numpy())
    hinge = gb.CustomLoss(lambda score, y: max(0.0, 1 - y * score), within=(0, 2))
    classifier = gb.GibbsClassifier(loss=hinge, **QUICK).fit(DATA[0], DATA[1] > 0)
    assert np.array_equal(classifier.predict(TEST[0]), classifier.decision_function(TEST[0]) > 0)
    fitted = LinearRegression(fit_intercept=False).fit(*TEST)
    made = gb.certify_fitted(fitted, *DATA, loss=CUSTOM)
    assert made.bound == pytest.approx(betting(fitted.coef_[None], np.ones(1), 0.0))
    with pytest.raises(ValueError, match="Drop within"):
        gb.certify_fitted(
            LogisticRegression().fit(TEST[0], TEST[1] > 0), DATA[0], DATA[1] > 0, loss=hinge
        )


def test_the_benchmarks_true_risk_is_right():
    def integrand(residual):
        return min(coverage.pinball(residual), 1) * stats.norm.pdf(residual, -0.7, 4)

    expected = integrate.quad(integrand, -40, 40, points=[-10, 0, 1 / 0.9])[0]
    assert coverage.clipped_pinball(-0.7, 4.0) == pytest.approx(expected)
