"""How often a certificate is wrong after many looks, or as the best of many models."""

import argparse
from functools import partial

import numpy as np
import pandas as pd

import gibbsbound as gb
from benchmarks import claims
from benchmarks.coverage import DIMENSION, EFFORTS, NOISE, count_violations
from tests.exact import line, line_risk

ERROR, TARGET = 0.1, 0.0999
SIZES = np.arange(50, 2001, 50)
FEW_SIZES = (50, 100, 200, 400, 800, 1600)
CANDIDATES, ROWS = 20, 500


def answers(rows, columns, seed):
    """Return columns that are each wrong with the chance ERROR, independently, and the labels."""
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.5
    wrong = rng.random((rows, columns)) < ERROR
    return pd.DataFrame(y[:, None] ^ wrong).add_prefix("model "), y


def stopping(anytime, delta, seed):
    X, y = answers(SIZES[-1], 1, seed)
    look = partial(gb.certify_fitted, "model 0", delta=delta, anytime=anytime)
    return any(look(X[:size], y[:size]).bound <= TARGET for size in SIZES)


def stopping_a_run(delta, seed):
    X, y = line(FEW_SIZES[-1], DIMENSION, NOISE, seed)
    model = gb.Linear(intercept=False, standardize=False, prior=gb.Learned())
    options = {"predictor": "single", "effort": EFFORTS["starved"], "anytime": True, "n_jobs": 1}
    looks = (gb.certify(X[:n], y[:n], model, delta=delta, seed=seed, **options) for n in FEW_SIZES)
    return any(line_risk(made.particles, NOISE)[0] > made.bound for made in looks)


def marker(X):
    return (X["marker"] > 1).astype(int)


marker.decision_function = lambda X: X["marker"] - 1.5


def stopping_claims(grouped, delta, seed, **options):
    """The claims' own source, whose truths are exact. A rare subgroup may come late."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(len(claims.KINDS), FEW_SIZES[-1], p=claims.CHANCES)
    groups = np.repeat(np.arange(len(kinds)), 1 + grouped * rng.poisson(3 * claims.Y[kinds]))

    def look(size):
        rows = kinds[among := groups[groups < size]]
        return gb.certify_fitted(
            marker, claims.X.iloc[rows], claims.Y[rows], groups=among if grouped else None,
            delta=delta, anytime=True, strict=False, **options,
        )  # fmt: skip

    return any(claims.is_false(look(size)) for size in FEW_SIZES)


def best_of(as_list, delta, seed):
    X, y = answers(ROWS, CANDIDATES, seed)
    best = list(X) if as_list else X.ne(y, axis=0).sum().idxmin()
    return gb.certify_fitted(best, X, y, delta=delta).bound < ERROR


CLAIMS = list(claims.CLAIMS.values())
STATEMENTS = {
    "stopping at the target, `anytime`": partial(stopping, True),
    "BROKEN: the same without it": partial(stopping, False),
    "any look: all four claims": partial(stopping_claims, False, claims=CLAIMS),
    "any look: groups, all but the AUC": partial(
        stopping_claims, True, claims=[claim for claim in CLAIMS if claim != claims.AUC()]
    ),
    "any look: sensitivity floor": partial(
        stopping_claims, False, loss=gb.Balanced(miss_at_most={1: 0.25})
    ),
    "any look: `certify`": stopping_a_run,
    "the best of 20, as a list": partial(best_of, True),
    "BROKEN: the best of 20, picked by hand": partial(best_of, False),
}


def violated(statement, _, delta, seed):
    return STATEMENTS[statement](delta, seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=400)
    samples = parser.parse_args().samples
    count_violations("validation", violated, STATEMENTS, {"false certificates": None}, samples)
