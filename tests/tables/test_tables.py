import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from exact import PLAIN, line
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

import gibbsbound as gb
from gibbsbound import arrays as arrays_module, limits
from gibbsbound.engine import pilot

X, y = line(60, 3)
X = np.rint(20 * X) + 60


def quick(X, y, model=None, **options):
    return gb.certify(X, y, model, **{"effort": 0.01, "seed": 0} | options)


def read_only(array):
    array = array.copy()
    array.setflags(write=False)
    return array


def with_cell(value):
    array = X.astype(type(value) if isinstance(value, float) else object)
    array[7, 1] = value
    return array


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist, np.asfortranarray, read_only, sparse.csr_matrix, sparse.coo_array,
        pd.DataFrame, lambda X: pd.DataFrame(X).astype("Int64"), lambda X: X.astype(object),
        *(lambda X, to=to: X.astype(to) for to in ("f2", "f4", ">f8", "g", "u1", "i8", "U")),
    ],
)  # fmt: skip
def test_every_form_of_x_gives_one_result(convert):
    assert quick(convert(X), y).bound == quick(X, y).bound


def test_nullable_boolean_and_categorical_columns():
    plain = pd.DataFrame({"a": X[:, 0], "b": 1.0 * (X[:, 1] > 60), "c": np.where(y > 0, "p", "q")})
    plain.loc[3, ["a", "b", "c"]] = None
    plain.loc[10:20, "c"] = "r"
    fancy = plain.astype({"a": "Float64", "b": "boolean", "c": pd.CategoricalDtype(list("zrqp"))})
    assert quick(fancy, y).bound == quick(plain, y).bound


@pytest.mark.parametrize("pair", [("a", "b"), (False, True), (0.5, 2.5), (2, 10), (7, "seven")])
def test_any_two_labels(pair):
    labels = [pair[int(sign > 0)] for sign in y]
    made, reference = quick(X, labels), quick(X, y)
    assert made.classes == pair and made.bound == reference.bound
    assert made.vote.predict(X).tolist() == [pair[int(s > 0)] for s in reference.vote.predict(X)]


def test_spellings_are_one_class():
    labels = np.where(y > 0, "yes", "no").astype(object)
    labels[y.argmax()] = " YES"
    with pytest.warns(gb.DataWarning, match="one class"):
        assert quick(X, labels).classes == ("no", "yes")


@pytest.mark.parametrize("study", [gb.sweep, gb.certify, gb.compare])
@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((with_cell(np.nan), y, PLAIN), {}, "'x2' is missing .NaN. in row 7"),
        ((with_cell(np.inf), y), {}, "'x2' is infinite in row 7"),
        ((with_cell("1O"), y), {}, "'1O' in row 7, column 'x2'"),
        ((with_cell({}), y), {}, "neither text nor numbers"),
        ((X * 1e120, y, gb.Polynomial(3, standardize=False)), {}, "overflow"),
        ((X * 1e120, y, gb.Mixture(gb.Polynomial(r, standardize=False) for r in (1, 3))), {},
         "overflow"),
        ((pd.DataFrame({"t": ["a", "b"] * 30}), y, PLAIN), {}, "'t' holds text"),
        ((X, np.ones(60)), {}, "one class"),
        ((X, X[:, 0] / 7), {}, "continuous.*Squared"),
        ((np.r_[X, X], np.arange(120)), {}, "too many values: 120"),
        ((X, np.where(y > 0, np.nan, 1)), {}, "NaN"),
        ((X, ["a", np.nan] * 30), {}, "NaN"),
        ((X, y[1:]), {}, "lengths differ"),
        ((X[:, 0], y), {}, "two dimensions"),
        ((X + 1j, y), {}, "complex"),
        ((X, y, "linear"), {}, "model"),
        ((X, y), {"delta": 1}, "delta"),
        ((X, y), {"effort": 0}, "effort"),
        ((X, y), {"seed": -1}, "seed"),
        ((X, y), {"n_jobs": 0}, "n_jobs"),
        ((X, y), {"prior_rows": 0}, "standardize=False"),
        ((X, y), {"prior_rows": 60}, "none of the 60"),
        ((sparse.csr_matrix((60, 10**6)), y), {}, "columns are over the limit"),
    ],
)  # fmt: skip
def test_bad_input_is_refused_before_sampling(study, arguments, options, cause, monkeypatch):
    monkeypatch.setattr(pilot.Pilot, "explore", None)
    with pytest.raises(ValueError, match=cause):
        study(*arguments, **options)


@pytest.mark.parametrize("beta", [-1, np.nan, np.inf])
def test_bad_beta(beta):
    for study, name in ((gb.sample, "beta"), (gb.certify, "beta"), (gb.sweep, "beta_max")):
        with pytest.raises(ValueError, match=name):
            study(X, y, **{name: beta})


def test_limits_on_rows_and_categories(monkeypatch):
    monkeypatch.setattr(limits, "CATEGORIES", 50)
    with pytest.raises(ValueError, match="60 categories"):
        quick(pd.DataFrame({"name": [f"n{row}" for row in range(60)]}), y)
    monkeypatch.setattr(limits, "ROWS", 50)
    with pytest.raises(ValueError, match="60 rows are over"):
        quick(X, y)


@pytest.mark.skipif(sys.platform != "linux", reason="needs an enforced address-space limit")
def test_refusals_come_before_the_allocation():
    program = """
import resource; resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
import numpy as np, gibbsbound as gb
for rows, columns, degree in (200, 100, 10), (50_000, 100, 2):
    X = np.random.default_rng(0).normal(size=(rows, columns))
    try:
        gb.certify(X, X.sum(axis=1) > 0, gb.Polynomial(degree))
    except ValueError as error:
        print(error)
"""
    monomials, memory = subprocess.check_output(
        [sys.executable, "-c", program], text=True
    ).splitlines()
    assert "Lower the degree" in monomials and "GB of memory" in memory


def test_prediction_matches_columns_by_name(mixed):
    made = quick(mixed.iloc[:, :-1], mixed["outcome"])
    assert np.array_equal(made.vote.predict(mixed.iloc[:, ::-1]), made.vote.predict(mixed))
    with pytest.raises(ValueError, match="needs the column 'age'"):
        made.vote.predict(mixed.drop(columns="age"))
    with pytest.raises(ValueError, match="'old' in row 0, column 'age'"):
        made.vote.predict(mixed.assign(age="old"))
    with pytest.raises(ValueError, match="not one of the model's classes"):
        made.vote.error(mixed, mixed["smoker"])


def test_a_model_without_names_matches_by_order():
    made, frame = quick(X, y), pd.DataFrame(X, columns=["x3", "x2", "x1"])
    assert np.array_equal(made.vote.shares(frame), made.vote.shares(X))


@settings(max_examples=50)
@given(
    arrays(
        st.sampled_from(["f8", "f4", "i8", "?"]), array_shapes(min_dims=2, max_dims=2, max_side=9)
    ),
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from([gb.Gaussian(), gb.Sparse(), gb.Learned()]),
    st.sampled_from([gb.certify, gb.sweep, gb.compare]),
)
def test_any_array_gives_a_result_or_a_clear_error(array, degree, standardize, prior, study):
    model = gb.Polynomial(degree, standardize=standardize, prior=prior)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            result = study(array, np.arange(len(array)) % 2, model, effort=0.01, seed=0)
    except ValueError as error:
        assert any(cause in str(error) for cause in ("infinite", "NaN", "overflow", "one class"))
    else:
        assert "nan" not in str(result).split()


@pytest.mark.filterwarnings("ignore::gibbsbound.DataWarning")
def test_a_sparse_matrix_is_never_made_dense(monkeypatch):
    wide = sparse.random(4000, 30, 0.1, "csr", random_state=0)
    labels = np.ravel(wide[:, :3].sum(axis=1) > 0)
    expected, toarray = quick(wide.toarray(), labels), sparse.csr_matrix.toarray
    monkeypatch.setattr(arrays_module, "BLOCK_CELLS", 3000)

    def small(matrix):
        assert matrix.shape[0] <= 200
        return toarray(matrix)

    monkeypatch.setattr(sparse.csr_matrix, "toarray", small)
    assert quick(wide, labels).verify(wide, labels)
    assert np.array_equal(expected.single.predict(wide), expected.single.predict(toarray(wide)))
