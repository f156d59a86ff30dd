"""The pinball loss: its evidence, its noise and its certificate."""

import numpy as np
import pytest
from exact import PLAIN, States, sobol, z_score
from scipy import stats
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss

import gibbsbound as gb

LEVEL = 0.8
QUICK = {"seed": 0, "effort": 0.05}


def rows(number, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (number, 2))
    return X, X[:, 0] + (1.2 + X[:, 1]) * rng.normal(size=number)


def noise(level, scale):
    """SciPy's asymmetric Laplace law, under which `level` of the mass is below 0."""
    return stats.laplace_asymmetric(
        (level / (1 - level)) ** 0.5, 0, scale / (level - level**2) ** 0.5
    )


def test_the_evidence_against_quadrature():
    (X, y), w = rows(25), sobol(2)
    result = gb.compare(X, y, PLAIN, loss=gb.Quantile(LEVEL), noise=0.4, effort=0.3, seed=0)
    right, mirrored = (
        States(w, np.full(len(w), 1 / len(w)), -law.logpdf(y - w @ X.T).sum(axis=1)).log_z(1)
        for law in (noise(LEVEL, 0.4), noise(1 - LEVEL, 0.4))
    )
    assert abs(result.log_evidence - right) < 4 * result.log_evidence_se < abs(right - mirrored)


def test_simulated_rows_and_the_forecast():
    likelihood, rng = gb.Quantile(LEVEL).likelihood(0), np.random.default_rng(0)
    drawn = likelihood.draw(np.zeros((20_000, 1)), np.array([2.5]), rng)[:, 0]
    assert stats.kstest(drawn, noise(LEVEL, 0.4).cdf).pvalue > 1e-3
    # Either of two predictors is the truth, and the other predicts.
    losses = np.mean(
        [gb.Quantile(LEVEL).values(np.full((20_000, 1), gap), drawn) for gap in (1, -1)], 0
    )
    forecast, wrong = (likelihood.forecast(np.array([[0.0, gap]]), 2.5) for gap in (1.0, 0.8))
    assert z_score(losses, forecast) < 4 < z_score(losses, wrong)


@pytest.mark.parametrize("level", [0.1, LEVEL])
def test_the_certificate_is_on_the_clipped_pinball_loss(level):
    (X, y), (X_new, y_new) = rows(600), rows(20_000, 1)
    made = gb.certify(X, y, loss=gb.Quantile(level, range=(-2, 3)), **QUICK)
    for predictor in (made.mean, made.single):
        error = mean_pinball_loss(y_new.clip(-2, 3), predictor.predict(X_new), alpha=level)
        assert error == pytest.approx(predictor.error(X_new, y_new)) and error < predictor.bound
    # No loss may pass the scale, or clipping to it would hide some of the error.
    ends = np.array([-9.0, 9.0])
    assert made.outcome.errors(np.array([ends, ends]), ends).max() == made.outcome.scale
    kept = np.delete(y, made.prior_indices).clip(-2, 3)
    guesses = [
        mean_pinball_loss(kept, 0 * kept + guess, alpha=level) for guess in np.sort(kept)[::9]
    ]
    assert made.baseline <= min(guesses) == pytest.approx(made.baseline, rel=0.01)
    assert f"clipped mean pinball loss at {level}" in str(made) and made.verify(X, y)


def test_a_learned_prior_and_a_fitted_model_aim_at_the_quantile():
    (X, y), (X_new, y_new), loss = rows(2000), rows(20_000, 1), gb.Quantile(LEVEL, range=(-6, 6))
    model = gb.Linear(prior=gb.Learned())
    made = gb.certify(X, y, model, loss=loss, predictor="single", **QUICK)
    below = np.mean(y_new < made.single.predict(X_new))
    assert abs(below - LEVEL) < 4 * (LEVEL * (1 - LEVEL) / made.prior_rows) ** 0.5
    fitted = QuantileRegressor(quantile=LEVEL, alpha=0).fit(*rows(300, 2))
    held_out = gb.certify_fitted(fitted, X, y, loss=loss)
    error = mean_pinball_loss(y.clip(-6, 6), fitted.predict(X), alpha=LEVEL)
    assert held_out.empirical_risk == pytest.approx(error) and error < held_out.bound


@pytest.mark.parametrize("level", [0, 1, 90, "0.9"])
def test_a_level_is_a_fraction(level):
    with pytest.raises(ValueError, match="quantile's level"):
        gb.Quantile(level)
