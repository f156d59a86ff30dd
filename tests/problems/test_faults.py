"""A fault in a user's problem is one clear error."""

import numba
import numpy as np
import pytest
from posed import DATA, PRIOR, QUICK, gaussian, gaussian_gradient, regression
from scipy import stats

import gibbsbound as gb

pytestmark = pytest.mark.filterwarnings("ignore::gibbsbound.ConvergenceWarning")
SHOWN = r" at slope=\[-?\d.*, -?\d.*\]"
NOISE = np.random.default_rng(0)


def run(problem):
    return gb.sample(problem, beta=60, draws=50, **QUICK)


def is_rare(w):
    """True near the posterior, where the first few points never are."""
    return np.abs(w - [1.0, -0.5]).max(axis=-1, keepdims=True) < 0.1


def raising(w, data):
    if is_rare(w).any():
        raise KeyError("rate")
    return gaussian(w, data)


def editing(w, data):
    data[1][0] += 1e-13
    return gaussian(w, data)


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize(
    ("loss", "fault"),
    [
        (
            lambda w, d: np.where(is_rare(w), np.nan, gaussian(w, d)),
            "returned nan in row 0" + SHOWN,
        ),
        (lambda w, d: np.where(is_rare(w), -np.inf, gaussian(w, d)), "returned -inf.*" + SHOWN),
        (lambda w, d: gaussian(w, d)[..., int(is_rare(w).any()) :], r"shape \(59,\)" + SHOWN),
        (lambda w, d: gaussian(w, d)[..., 1:], r"shape \(59,\)" + SHOWN + r".*\(60,\)"),
        (lambda w, d: gaussian(w, d)[..., None], r"shape \(60, 1\)"),
        (raising, r"raising raised KeyError\('rate'\)" + SHOWN),
        (lambda w: 0.0, "raised TypeError.*positional argument"),
        (lambda w, d: gaussian(w, d) + NOISE.normal() / 1e3, "must not be random"),
        (editing, "changes its data"),
    ],
)
def test_a_faulty_loss(loss, fault, vectorized):
    before = DATA[1].copy()
    with pytest.raises(ValueError, match=fault):
        run(regression(loss=loss, vectorized=vectorized))
    assert np.array_equal(before, DATA[1])


def test_the_users_own_exception_is_the_cause():
    with pytest.raises(ValueError, match="raised") as caught:
        run(regression(loss=raising))
    assert isinstance(caught.value.__cause__, KeyError)


@pytest.mark.parametrize(
    ("loss", "fault"),
    [
        (lambda w, d: gaussian(w[0], d), "first axis of w"),
        (lambda w, d: gaussian(w - w.mean(axis=0) / 10, d), "alone than among others"),
        (lambda w, d: gaussian(w, d).sum(), "first axis of w"),
    ],
)
def test_a_loss_that_is_not_really_vectorised(loss, fault):
    with pytest.raises(ValueError, match=fault):
        run(regression(loss=loss))


def test_compiled_code_that_fails_or_reads_past_the_end():
    @numba.njit
    def brittle(w):
        if abs(w[0] - 1) < 0.01:
            raise ValueError("too near")
        return (w[0] - 1) ** 2

    with pytest.raises(ValueError, match="too near.*" + SHOWN):
        run(gb.Problem(brittle, PRIOR))
    with pytest.raises(ValueError, match="IndexError"):
        run(gb.Problem(numba.njit(lambda w: w[2]), PRIOR))


def test_a_loss_may_fail_where_the_prior_never_goes_and_is_not_asked_about_absurd_values():
    largest = []

    def loss(w):
        largest.append(w[:, 1].max())
        return np.where(np.abs(w[:, 0]) > 7, np.nan, (w[:, 0] - 1) ** 2 + 30 * np.log(w[:, 1]) ** 2)

    problem = gb.Problem(loss, {"w": stats.norm(), "rate": stats.lognorm(1)}, vectorized=True)
    assert gb.compare(problem, seed=0, effort=0.3).converged and max(largest) < 2e3


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize(
    ("factors", "name"), [(60, r"slope\[0\]"), (-1, r"slope\[0\]"), ([1, 1.3], r"slope\[1\]")]
)
def test_a_wrong_gradient_is_reported_and_not_used(factors, name, vectorized):
    def gradient(w, data):
        return gaussian_gradient(w, data) * factors

    with pytest.warns(UserWarning, match=f"disagrees with its loss.*for {name}, where"):
        wrong = run(regression(gradient=gradient, vectorized=vectorized))
    plain = run(regression(vectorized=vectorized))
    assert np.array_equal(wrong.coefficient_draws, plain.coefficient_draws)


def test_a_right_gradient_is_used_in_float32_and_through_a_cube():
    def rough(w, data):
        return gaussian(w, data).astype(np.float32) + np.float32(100)

    cube = gb.UnitCube(lambda u: np.cumsum(stats.norm.ppf(u), axis=-1), 2)
    plain, smooth = (
        run(regression(loss=rough, prior=cube, gradient=g)) for g in (None, gaussian_gradient)
    )
    assert (
        not np.array_equal(plain.coefficient_draws, smooth.coefficient_draws) and smooth.converged
    )


def test_a_gradient_of_the_wrong_shape():
    with pytest.raises(ValueError, match=r"gradient gaussian returned the shape \(60,\).*\(2,\)"):
        run(regression(gradient=gaussian))


def test_a_loss_that_is_never_finite(monkeypatch):
    with pytest.raises(ValueError, match="infinite at each of"):
        run(gb.Problem(lambda w: np.full(len(w), np.inf), PRIOR, vectorized=True))


@pytest.mark.parametrize(
    ("transform", "fault"),
    [(lambda u: u[:1], r"shape \(1,\) at u="), (lambda u: np.log(u - 0.5), "returned nan at u=")],
)
def test_a_faulty_transform(transform, fault):
    with pytest.raises(ValueError, match="The transform.*" + fault):
        run(regression(prior=gb.UnitCube(transform, 2)))


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"loss": 3}, "must be a function"),
        ({"gradient": "auto"}, "must be a function"),
        ({"prior": stats.norm()}, "dict of SciPy"),
        ({"prior": {}}, "dict of SciPy"),
        ({"prior": {"k": stats.poisson(3)}}, "of k needs one continuous.*UnitCube"),
        ({"prior": {"p": stats.dirichlet([1, 1])}}, "of p needs one continuous.*UnitCube"),
        ({"prior": {"s": stats.norm(0, -1)}}, "valid parameters"),
        ({"prior": {"chain": stats.norm()}}, "cannot be called 'chain'"),
        ({"prior": {"w": stats.norm(np.zeros(5000))}}, "at most 2000"),
        ({"data": (DATA[0], DATA[1][1:])}, "59, 60 rows"),
        ({"data": {"x": DATA[0]}}, "an array or a tuple"),
        ({"data": (DATA[0], 3.0)}, "an array or a tuple"),
        ({"data": np.zeros(0)}, "at least one"),
        ({"within": (1, 0)}, "low < high"),
        ({"vectorized": "yes"}, "True or False"),
    ],
)
def test_bad_arguments(options, fault):
    with pytest.raises(ValueError, match=fault):
        regression(**options)


def test_bad_names_for_a_cube():
    for names, fault in ((["a"], "names for 1"), (["a", "a"], "string of its own")):
        with pytest.raises(ValueError, match=fault):
            gb.UnitCube(np.sort, 2, names)
