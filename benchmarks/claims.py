"""How often a further claim is wrong, on a source with so few kinds of row that all is exact.

Its scores tie all the time, and one of its sites has 4% of the rows.
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import gibbsbound as gb
from benchmarks.coverage import EFFORTS, count_violations
from gibbsbound.claims import AUC, Coverage, ErrorBy, Precision

ROWS, SITES = 300, np.array([0.6, 0.36, 0.04])
KINDS = pd.DataFrame(product(range(-4, 8), range(3), (0, 1)), columns=["marker", "site", "sick"])
# At the small site the marker says nothing.
CENTRES = np.where(KINDS["site"] == 2, 1.5, 3 * KINDS["sick"])
CHANCES = stats.norm.pdf(KINDS["marker"], CENTRES, 1.5) * SITES[KINDS["site"]]
CHANCES = (CHANCES * np.where(KINDS["sick"], 0.4, 0.6)).copy()
CHANCES /= CHANCES.sum()
X, Y = KINDS[["marker", "site"]], KINDS["sick"].to_numpy()
CLAIMS = {
    "precision": Precision(1),
    "AUC": AUC(),
    "subgroups": ErrorBy("site"),
    "sets": Coverage(0.85),
}


def sample(seed, grouped=False):
    """Return kinds of row, and any groups: copies, of which the sick have more."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(len(KINDS), ROWS, p=CHANCES)
    groups = np.repeat(np.arange(ROWS), 1 + grouped * rng.poisson(3 * Y[kinds]))
    return kinds[groups], groups if grouped else None


def rate(losses, among=slice(None)):
    return np.average(losses[among], weights=CHANCES[among]) if CHANCES[among].size else 0.0


def is_false(made):
    """Whether any bound of a classifier's certificate is on the wrong side of the truth."""
    said = made.single.predict(X)
    wrong, false = said != Y, []
    for claim, bound in made.claims.items():
        match claim:
            case Precision():
                false += [1 - rate(wrong, said == 1) < bound]
            case AUC():
                false += [roc_auc_score(Y, made.single.scores(X), sample_weight=CHANCES) < bound]
            case ErrorBy():
                false += [rate(wrong, X["site"] == site) > own for site, own in bound.items()]
            case Coverage():
                false += [rate(made.single.predict_set(X)[np.arange(len(Y)), Y]) < bound]
    if made.class_bounds:
        return any(false) or any(rate(wrong, c == Y) > own for c, own in made.class_bounds.items())
    return any(false) or rate(wrong) > made.bound


def claimed(claims, certify, seed, grouped=False, **options):
    kinds, groups = sample(seed, grouped)
    return is_false(certify(X.iloc[kinds], Y[kinds], claims=claims, groups=groups, **options))


def floor_with_wrong_ties(certify, seed):
    """A broken variant, in which a row that is at the threshold counts as missed."""
    kinds = sample(seed)[0]
    made = certify(X.iloc[kinds], Y[kinds], loss=gb.Balanced(miss_at_most={1: 0.25}))
    scores = made.single.scores(X)
    return rate(scores <= 1e-5 * scores.std(), Y == 1) > made.class_bounds[1]


def intervals(certify, seed):
    kinds, inputs, marker = sample(seed)[0], KINDS[["sick", "site"]], KINDS["marker"].to_numpy()
    made = certify(inputs.iloc[kinds], marker[kinds], loss=gb.Absolute(), claims=[Coverage(0.8)])
    low, high = made.single.predict_interval(inputs).T
    errors = np.abs(made.single.predict(inputs) - np.clip(marker, *made.range))
    return rate((low <= marker) & (marker <= high)) < 0.8 or rate(errors) > made.bound


STATEMENTS = {name: partial(claimed, [claim]) for name, claim in CLAIMS.items()} | {
    "groups: all but the AUC": partial(
        claimed, [c for c in CLAIMS.values() if c != AUC()], grouped=True
    ),
    "sensitivity floor": partial(claimed, [], loss=gb.Balanced(miss_at_most={1: 0.25})),
    "intervals": intervals,
    "BROKEN: the floor, with ties missed": floor_with_wrong_ties,
}
SETTINGS = ["a starved draw", "`Learned`", "a fitted tree"]


def violated(statement, setting, delta, seed):
    def fitted(rows, y, **options):
        kinds = sample([seed, 1])[0][:60]
        known, tree = KINDS.iloc[kinds], DecisionTreeClassifier(max_depth=3, random_state=0)
        [target] = set(KINDS) - set(rows)
        return gb.certify_fitted(
            tree.fit(known[list(rows)], known[target]), rows, y, delta=delta, **options
        )

    prior, sampler = (
        (gb.Learned(), "healthy") if "Learned" in setting else (gb.Gaussian(), "starved")
    )
    options = {"predictor": "single", "effort": EFFORTS[sampler], "delta": delta, "seed": seed}
    certify = partial(gb.certify, model=gb.Linear(prior=prior), n_jobs=1, **options)
    return STATEMENTS[statement](fitted if "fitted" in setting else certify, seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=400)
    count_violations(
        "claims", violated, STATEMENTS, {s: s for s in SETTINGS}, parser.parse_args().samples
    )
