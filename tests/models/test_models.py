import numpy as np
import pandas as pd
import pytest
from exact import line, z_score
from hypothesis import given, strategies as st
from sklearn.preprocessing import PolynomialFeatures

import gibbsbound as gb
from gibbsbound.models.polynomial import Monomials


@given(st.integers(1, 5), st.integers(1, 5))
def test_polynomial_features_give_the_kernel(inputs, degree):
    X = np.random.default_rng(inputs).standard_normal((6, inputs))
    features = Monomials(inputs, degree, True, True)
    expanded = features.expand(X)
    assert np.allclose(expanded @ expanded.T, (1 + X @ X.T / inputs) ** degree)
    reference = PolynomialFeatures(degree).fit(X)
    assert np.allclose(expanded / features.weights, reference.transform(X))
    names = [name.replace(" ", "*") for name in reference.get_feature_names_out()[1:]]
    assert features.names([f"x{i}" for i in range(inputs)]) == ["intercept", *names]


@given(st.integers(1, 3), st.integers(1, 3), st.booleans(), st.booleans())
def test_embedding_keeps_the_scores(inputs, degree, intercept, weighted):
    rng, larger = np.random.default_rng(0), Monomials(inputs, 4, True, True)
    small = Monomials(inputs, degree, intercept, weighted)
    X, w = rng.standard_normal((5, inputs)), rng.standard_normal(small.size)
    assert np.allclose(small.expand(X) @ w, larger.expand(X) @ larger.include(w, small))


def test_sparse_has_the_stated_number_of_active_features():
    model = gb.Linear(intercept=False, standardize=False, prior=gb.Sparse(active=4))
    draws = gb.sample(*line(20, 40), model, beta=0, seed=0).coefficients.values.reshape(-1, 40)
    active = np.count_nonzero(draws, axis=1)
    assert z_score(active, 4) < 4 < z_score(active, 4.5)


def test_encoding_is_the_prior_rows_own(mixed):
    X, y = mixed.iloc[:, :-1], mixed.iloc[:, -1]
    made = gb.certify(X, y, effort=0.01, seed=0)
    rows, encoding = X.iloc[made.prior_indices], made.encoding
    assert encoding.centers[0] == pytest.approx(rows["größe"].mean())
    assert encoding.scales[0] == pytest.approx(rows["größe"].std(ddof=0))
    assert set(encoding.categories[1]) == set(rows["town"].fillna(""))
    new = pd.DataFrame({"größe": [np.nan], "town": ["Atlantis"], "age": [30], "smoker": ["no"]})
    inputs = encoding.inputs(encoding.match(new), np.arange(1))[0]
    assert inputs[0] == 0 and inputs[encoding.input_names.index("town=(other)")] == 2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gb.Polynomial(0), "degree"),
        (lambda: gb.Polynomial(99), "limit"),
        (lambda: gb.Linear(prior="gaussian"), "Gaussian"),
        (lambda: gb.Gaussian(covariance=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: gb.Gaussian(covariance=[[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: gb.Gaussian(mean=np.nan), "finite"),
        (lambda: gb.certify(*line(40), gb.Linear(prior=gb.Gaussian([1, 2]))), "3 features"),
        (lambda: gb.Mixture([gb.Linear()] * 2, [0.7, 0.7]), "more than 1"),
        (lambda: gb.Mixture([gb.Linear(), gb.Linear(standardize=False)]), "one split"),
        (lambda: gb.Mixture([gb.Linear(), gb.Linear(prior=gb.Learned())]), "one split"),
        (lambda: gb.Mixture([]), "one or more"),
    ],
)
def test_bad_models(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
