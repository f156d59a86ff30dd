import math

import mpmath
import numpy as np
import pytest
from exact import arcs, line, z_score
from hypothesis import example, given, settings, strategies as st
from scipy import stats

import gibbsbound as gb
from gibbsbound import bounds

risks = st.floats(0, 1)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (lambda: bounds.mcallester(0.3, kl=5, m=1000, delta=0.05), 0.388352269298),
        (lambda: bounds.seeger(0.3, 5, 1000), 0.384524835209),
        (lambda: bounds.relaxed(0.3, 5, 1000), 0.428009555762),
        (lambda: bounds.maurer(0.3, 5, 1000), 0.372798842794),
        (lambda: bounds.catoni(0.3, 5, 1000, c=0.3), 0.360161224118),
        (lambda: bounds.xi(10), 4.66021568),
        (lambda: bounds.xi(1000) / 100, 0.403032129262),
        (
            lambda: round(bounds.kl_lower(0.3, (5 + math.log(bounds.xi(1000) * 20)) / 1000), 3),
            0.233,
        ),
        (lambda: bounds.kl_upper(0, 0.01), 0.00995016625083),
        (lambda: bounds.kl_upper(0.1, 0.05), 0.220078601107),
        (lambda: bounds.kl_upper(0.999995, 0.01), 1),
        (lambda: bounds.kl_upper(1, 0.01), 1),
        (lambda: bounds.occam(0.1, 1000, prior=2**-20, form="hoeffding"), 0.193679835251),
        (lambda: bounds.occam(0.1, 1000, bits=20), 0.158785525031),
        (lambda: bounds.cardinality(0.1, 1000, size=2**20), 0.193679835251),
        (lambda: bounds.test_set(0, 100), 0.029513049607),
        (lambda: bounds.test_set(100, 1000), 0.116991532096),
        (lambda: round(bounds.vc(0.1, 1000, dimension=10), 5), 0.41877),
        (lambda: bounds.mdl_guarantee(1000, bits=20), math.log(20 * 2**20) / 1000),
        (lambda: bounds.mdl_guarantee(1000, bits=20, form="hoeffding"), 0.093679835251),
        (lambda: bounds.srm_guarantee(0.1, 1000, bits=20), 0.1 + 8**0.5 * 0.093679835251),
    ],
)
def test_reference_values(value, expected):
    assert value() == pytest.approx(expected, abs=5e-12, rel=0)


def precise_kl(a, b):
    a, b = mpmath.mpf(a), mpmath.mpf(b)
    return sum(p * mpmath.log(p / q) for p, q in ((a, b), (1 - a, 1 - b)) if p)


@settings(max_examples=400)
@given(risks, st.floats(0, 800) | st.floats(0, 1e-6) | st.floats(0, 1))
@example(5e-324, 1e-300)
@example(1 - 2**-53, 1e-18)
def test_kl_inverses_are_safe_and_tight(risk, budget):
    upper, lower = bounds.kl_upper(risk, budget), bounds.kl_lower(risk, budget)
    assert lower <= risk <= upper
    with mpmath.workdps(700):
        assert upper == 1 or precise_kl(risk, upper) >= budget
        assert lower == 0 or precise_kl(risk, lower) >= budget
        assert precise_kl(risk, max(risk, upper - 1e-12)) <= budget
        assert precise_kl(risk, min(risk, lower + 1e-12)) <= budget


@given(st.integers(1, 400))
def test_xi_is_its_definition(m):
    k = np.arange(m + 1)
    assert bounds.xi(m) == pytest.approx(stats.binom.pmf(k, m, k / m).sum(), rel=1e-12)


@given(risks, st.floats(0, 1e4), st.integers(1, 10**6), st.floats(1e-12, 0.999))
def test_bounds_are_ordered_and_capped(risk, kl, m, delta):
    maurer, seeger = bounds.maurer(risk, kl, m, delta), bounds.seeger(risk, kl, m, delta)
    looser = min(bounds.mcallester(risk, kl, m, delta), bounds.relaxed(risk, kl, m, delta))
    assert risk <= maurer <= seeger + 1e-12 <= looser + 2e-12 <= 1 + 2e-12


@given(st.integers(1, 2000), risks, st.floats(0, 60))
def test_binomial_occam_is_safe_and_tightest(m, risk, bits):
    errors = min(m - 1, int(risk * m))
    forms = [
        bounds.occam(errors / m, m, bits=bits, form=f) for f in ("binomial", "kl", "hoeffding")
    ]
    assert forms[0] <= forms[1] + 1e-9 <= forms[2] + 2e-9
    assert stats.binom.cdf(errors, m, forms[0]) <= 0.05 * 2**-bits * (1 + 1e-12)
    assert stats.binom.cdf(errors, m, forms[0] - 1e-8) > 0.05 * 2**-bits


def test_occam_takes_weights_too_small_for_a_float():
    assert bounds.occam(0, 10**5, bits=5000) == pytest.approx(1 - 2**-0.05 * 0.05**1e-5)


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ({"size": 1000}, 2 * math.log(2000 / 0.05) / 0.1**2),
        ({"size": 1000, "realizable": True}, math.log(1000 / 0.05) / 0.1),
        ({"bits": 20}, 4 * math.log(2**21 / 0.05) / 0.1**2),
    ],
)
def test_sample_complexities(options, formula):
    assert bounds.sample_complexity(0.1, **options) == math.ceil(formula)


def test_vc_sample_complexity_is_the_least_enough():
    m = bounds.sample_complexity(0.1, dimension=5, realizable=True)
    assert bounds.vc(0, m, dimension=5) <= 0.1 < bounds.vc(0, m - 1, dimension=5)
    m = bounds.sample_complexity(0.1, dimension=5)
    assert 0.045 < bounds.vc(0.9, m, dimension=5) - 0.9 <= 0.05


def test_divergences():
    assert bounds.kl_discrete([0, 1, 0], [0.5, 0.125, 0.25]) == pytest.approx(math.log(8))
    assert bounds.kl_discrete([0.5, 0.5], [1, 0]) == math.inf
    assert bounds.kl_gaussian([1, 2], 0.0) == math.inf
    q, p = ([1, -1], [[1, 0.5], [0.5, 2]]), ([0, 0.5], [3, 1])
    draws = stats.multivariate_normal(*q).rvs(20_000, random_state=0)
    logs = [stats.multivariate_normal(*law).logpdf(draws) for law in (q, p)]
    assert z_score(logs[0] - logs[1], bounds.kl_gaussian(*q, *p)) < 4
    assert z_score(logs[0] - logs[1], bounds.kl_gaussian(*p, *q)) > 4


@given(st.lists(st.floats(1, 1e9), min_size=1, max_size=6), st.integers(0, 5))
def test_reweighting_solves_any_ladder(betas, least):
    # With two risks, each of half the prior's mass, draws can be given in exact proportion.
    betas = np.array([0, 5, 15, 40, *betas])
    worse = np.rint(4000 / (1 + np.exp(np.minimum(betas / 10, 50))))
    density = bounds.estimate([(least + (np.arange(4000) < n)) / 10 for n in worse], betas, 10)
    exact = np.logaddexp(0, -betas.max() / 10) - math.log(2) - betas.max() * least / 10
    assert density.at(betas.max()).log_z == pytest.approx(exact, abs=2e-3, rel=0)


def test_majority_label():
    rule = bounds.majority_label([[0], [0], [0], [1], [2], [2]], list("abbacc")[::-1])
    assert rule(np.array([[0], [1], [7]])) == ["c", "b", "c"]


def test_estimate_from_exact_draws():
    states, rng = arcs(*line(100)), np.random.default_rng(0)
    betas = [30.0, 0.0, 8.0, 120.0]
    weights = [states.masses * np.exp(-beta * states.risks) for beta in betas]
    draws = [rng.choice(states.risks, 3000 + 500 * i, p=w / w.sum()) for i, w in enumerate(weights)]
    for beta in (3, 30, 100):
        point = bounds.estimate(draws, betas, 100).at(beta)
        assert abs(point.log_z - states.log_z(beta)) < 4 * point.log_z_se < 0.2
        assert abs(point.kl - states.kl(beta)) < 4 * point.kl_se
        assert abs(point.empirical_risk - states.risk(beta)) < 4 * point.empirical_risk_se
    mislabelled = bounds.estimate(draws, [30.0, 0.0, 16.0, 120.0], 100).at(30)
    assert abs(mislabelled.log_z - states.log_z(30)) > 4 * mislabelled.log_z_se


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bounds.maurer(1.1, 1, 10), "risk"),
        (lambda: bounds.maurer(0.1, math.nan, 10), "kl"),
        (lambda: bounds.seeger(0.1, -1, 10), "negative"),
        (lambda: bounds.relaxed(0.1, 1, 0), "m must"),
        (lambda: bounds.mcallester(0.1, 1, 10, 1), "delta"),
        (lambda: bounds.catoni(0.1, 1, 10, c=0), "positive"),
        (lambda: bounds.occam(0.1, 10), "exactly one"),
        (lambda: bounds.test_set(11, 10), "cannot"),
        (lambda: bounds.kl_discrete([1, 0], [0.8, 0.8]), "at most 1"),
        (lambda: bounds.estimate([[0.1, 0.2]], [5], 10), "beta = 0"),
        (lambda: bounds.estimate([[0.15, 0.2]], [0], 10), "1/m"),
        (lambda: bounds.estimate([[0.1, 0.2]], [0], 10).at(1), "coldest rung"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_bounds_take_arrays():
    risks, sizes = np.array([[0.1], [0.3]]), [100, 1000]
    assert bounds.maurer(risks, 5, sizes).tolist() == [
        [bounds.maurer(r, 5, m) for m in sizes] for r in (0.1, 0.3)
    ]
    assert bounds.occam(0.1, 100, bits=[1, 9], form="kl")[1] == bounds.occam(
        0.1, 100, bits=9, form="kl"
    )


def test_the_sub_gamma_estimate():
    found = gb.bounds.sub_gamma(2.0, 7.0, 100, 0.05, variance=0.3, scale=0.25)
    assert found == pytest.approx(2 + (7 + math.log(20)) / 100 + 0.2)
    with pytest.raises(ValueError, match="scale"):
        gb.bounds.sub_gamma(2.0, 7.0, 100, 0.05, variance=0.3, scale=1.0)
