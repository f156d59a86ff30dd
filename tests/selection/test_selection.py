import itertools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from exact import PLAIN, arcs, line
from hypothesis import given, strategies as st
from scipy.special import logsumexp

import gibbsbound as gb
from gibbsbound.selection import enumeration
from gibbsbound.studies.options import Options

pytestmark = pytest.mark.filterwarnings("ignore::gibbsbound.DataWarning")

INPUTS = np.arange(40) % 8


def lookup(number):
    """The hypothesis on the inputs 0 to 7 whose truth table is a number's bits."""
    return lambda inputs: (number >> inputs) % 2 == 1


@given(st.lists(st.integers(0, 255), min_size=1, max_size=12), st.integers(1, 254), st.randoms())
def test_agreement_with_brute_force(numbers, truth, random):
    numbers, y = [*numbers, truth], lookup(truth)(INPUTS)
    weights = np.array([random.uniform(0.01, 1) ** 6 for _ in numbers]) / len(numbers)
    model = gb.Countable([lookup(number) for number in numbers], weights=weights)
    risks = np.array([np.mean(lookup(number)(INPUTS) != y) for number in numbers])

    shortest = gb.mdl(INPUTS, y, model)
    assert shortest.bound == pytest.approx(gb.bounds.occam(0, 40, prior=weights[risks == 0].max()))
    assert np.array_equal(shortest.rule.predict(INPUTS), y)

    chosen = gb.srm(INPUTS, y, model)
    objective = chosen.empirical_risk + math.sqrt(
        chosen.complexities[chosen.index] * math.log(2) / 80
    )
    assert objective == pytest.approx(min(risks + np.sqrt(-np.log(weights) / 80)))

    point = gb.sweep(INPUTS, y, model).at(9.0)
    log_z = logsumexp(-9 * risks, b=weights)
    posterior = weights * np.exp(-9 * risks - log_z)
    assert (point.log_z, point.log_z_se) == pytest.approx((log_z, 0))
    assert point.empirical_risk == pytest.approx(posterior @ risks)
    assert point.kl == pytest.approx(gb.bounds.kl_discrete(posterior, weights))


def test_a_point_mass_pays_its_description_length():
    model = gb.Countable({"a": lookup(1), "b": lookup(6)}, code_lengths=[1, 5])
    path = gb.sweep(INPUTS, lookup(6)(INPUTS), model, beta_max=1e6)
    assert path.at(1e6).kl == pytest.approx(5 * math.log(2))
    assert path.posterior(1e6).to_dict() == {"a": 0, "b": 1}


def endless():
    lengths = (2 * math.log2(rank + 2) for rank in itertools.count())
    return gb.Countable(map(lookup, itertools.cycle(range(256))), code_lengths=lengths)


def test_an_endless_class_is_searched_only_as_far_as_needed():
    y, model = lookup(77)(INPUTS), endless()
    assert gb.mdl(INPUTS, y, model).searched == gb.mdl(INPUTS, y, model).searched == 78
    noisy = y ^ (np.arange(40) == 0)
    chosen = gb.srm(INPUTS, noisy, model)
    assert chosen.complete and chosen.searched < 1000
    with pytest.warns(gb.ConvergenceWarning, match="budget of 5"):
        stopped = gb.srm(INPUTS, noisy, model, budget=5)
    assert not stopped.complete and "budget" in str(stopped)
    with pytest.raises(ValueError, match=r"No consistent.*Use srm"):
        gb.mdl(INPUTS, noisy, model, budget=300)
    with pytest.raises(ValueError, match="finite"):
        gb.sweep(INPUTS, y, model)


def test_krafts_inequality_is_checked_as_hypotheses_are_consumed():
    model = gb.Countable(map(lookup, itertools.count()), code_lengths=itertools.repeat(2))
    for truth in (77, 1):  # once it is known to be broken, even a short search is refused
        with pytest.raises(ValueError, match=r"first 5 weights.*Kraft"):
            gb.mdl(INPUTS, lookup(truth)(INPUTS), model)
    with pytest.raises(ValueError, match="more than 1"):
        gb.Countable([lookup(1), lookup(2)], weights=[0.6, 0.6])
    with pytest.raises(ValueError, match="shortest first"):
        gb.mdl(INPUTS, INPUTS > 3, gb.Countable(map(lookup, range(9)), code_lengths=[3, 2]))


def test_rules_have_a_prefix_free_code_and_true_error_counts(mixed):
    X, y = mixed.iloc[:, :-1], mixed.iloc[:, -1]
    found, shared = enumeration.entries(
        X, y, gb.Rules(terms=2, depth=2), Options(0, 1.0, "auto", 1, None, False)
    )
    entries = [(bits, errors, make()) for bits, errors, make in found]
    codes = sorted(rule.code for _, _, rule in entries)
    assert not any(second.startswith(first) for first, second in itertools.pairwise(codes))
    assert [bits for bits, _, _ in entries] == sorted(len(code) for code in codes)
    rest = X.drop(index=shared["prior_indices"])
    for bits, errors, rule in entries[::7]:
        assert bits == len(rule.code)
        assert errors == np.sum(
            rule.positive(rest, shared["outcome"].classes) != (y[rest.index] == "well")
        )
    best = min(
        errors / len(rest) + (bits * math.log(2) / 2 / len(rest)) ** 0.5
        for bits, errors, _ in entries
    )
    chosen = gb.srm(X, y, gb.Rules(terms=2, depth=2), seed=0)
    penalty = (chosen.complexities[chosen.index] * math.log(2) / 2 / len(rest)) ** 0.5
    assert chosen.empirical_risk + penalty == pytest.approx(best)


def test_thresholds_come_from_the_prior_rows_alone():
    X, y = line(100)
    first = gb.sweep(X, y, gb.Rules(terms=1), seed=0)
    X[np.delete(np.arange(100), first.prior_indices)] += 5
    assert gb.sweep(X, y, gb.Rules(terms=1), seed=0).names == first.names


def test_mdl_returns_a_readable_rule():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"hue": rng.choice(list("rgb"), 300), "legs": rng.integers(0, 4, 300)})
    found = gb.mdl(X, np.where((X.hue == "g") & (X.legs > 1), "frog", "other"), gb.Rules(), seed=0)
    assert found.chosen.endswith("then 'frog' else 'other'")
    assert set(found.chosen[3:].split(" then ")[0].split(" and ")) == {"hue is 'g'", "legs > 1"}


def test_annealing_finds_the_empirical_minimiser():
    X, y = line(300)
    chosen = gb.srm(X, y, [PLAIN], seed=0)
    assert chosen.empirical_risk == arcs(X, y).risks.min() == chosen.rule.error(X, y)
    assert chosen.bound == pytest.approx(
        gb.bounds.vc(chosen.empirical_risk, 300, 0.025, dimension=2)
    )


def test_the_two_criteria_path(moons):
    X, y = moons
    classes = [gb.Polynomial(degree) for degree in range(1, 6)]
    chosen = gb.srm(X[:700], y[:700], classes, validation=(X[700:], y[700:]), effort=0.2, seed=0)
    table, path = chosen.table(), chosen.path()
    assert chosen.bound == table["bound"].min()
    for index, row in path.iterrows():
        rate = (row["lambda_min"] + min(row["lambda_max"], 1)) / 2
        assert (table["empirical_risk"] + rate * table["features"]).idxmin() == index
    assert chosen.validated.error(X[700:], y[700:]) == path["validation_error"].min() < 0.08


def test_options_that_a_class_cannot_honour(tmp_path):
    with pytest.raises(ValueError, match="leave out checkpoint"):
        gb.sweep(*line(40), gb.Rules(), checkpoint=tmp_path / "run")
    with ThreadPoolExecutor(1) as pool, pytest.raises(ValueError, match="leave out executor"):
        gb.srm(*line(40), gb.Rules(), executor=pool)
    with pytest.raises(ValueError, match="budget counts"):
        gb.srm(*line(40), [gb.Linear()], budget=5)
