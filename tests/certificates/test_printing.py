"""A printed rule is the rule that was certified."""

import warnings

import numpy as np
import pandas as pd
import pytest
from exact import line
from printed import printed_scores

import gibbsbound as gb

QUICK = {"effort": 0.02, "seed": 0}


@pytest.mark.parametrize("degree", [1, 2, 3, 4, 5])
@pytest.mark.parametrize(("offset", "spread"), [(0, 1), (51.5, 0.03), (1e9, 3600), (1e9, 1)])
def test_the_printed_rule_is_the_certified_one(offset, spread, degree):
    X, y = line(3000, 3, noise=0.02)
    X = pd.DataFrame(offset + spread * X, columns=["a", "b", "c"])
    X.loc[::9, "a"] = np.nan
    single = gb.certify(X[:600], y[:600], gb.Polynomial(degree), **QUICK).single
    assert np.mean(np.sign(printed_scores(str(single), X)[:, 0]) != single.predict(X)) <= 0.002
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        terms = single.coefficients.rename({"intercept": "1"})
    full = X.dropna()
    parts = [value * full.eval(name.replace("^", "**")) for name, value in terms.items()]
    scores = sum(parts)
    if caught:
        # A warning is due only where adding the terms loses over half of a float's digits.
        assert np.median(abs(scores) / sum(map(abs, parts))) < np.sqrt(np.finfo(float).eps)
    else:
        assert np.mean(np.sign(scores) != single.predict(full)) <= 0.002


def test_printed_rules_say_what_gaps_and_categories_stand_for(mixed):
    X, y = mixed.iloc[:, :-1], mixed["outcome"]
    single = gb.certify(X, y, gb.Polynomial(2), **QUICK).single
    assert np.array_equal(printed_scores(str(single), X)[:, 0] > 0, single.predict(X) == "well")
    rule = gb.srm(X[["größe"]], y, gb.Rules(terms=1), seed=0)
    assert f"A missing größe stands at {float(rule.encoding.centers[0])!r}" in str(rule.rule)
