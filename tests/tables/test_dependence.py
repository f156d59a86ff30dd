"""A guarantee that is known to be void is refused, and an innocent table is not."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import signal, sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import gibbsbound as gb

QUICK = {"seed": 0, "effort": 0.02}
pytestmark = pytest.mark.filterwarnings(
    "ignore::gibbsbound.DataWarning", "ignore::gibbsbound.ConvergenceWarning"
)


def noisy(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, 1 * (X[:, 0] + rng.normal(size=rows) > 0)


def visits(name, spread=0.05):
    rng = np.random.default_rng(0)
    who = rng.permutation(np.repeat(np.arange(30), 8))
    X = pd.DataFrame(rng.normal(size=(30, 6))[who] + rng.normal(0, spread, (240, 6)))
    return X.add_prefix("m").assign(**{name: rng.permutation(900)[who]}), rng.integers(2, size=30)[
        who
    ]


def series(rows=1200, memory=0.97):
    steps = np.random.default_rng(0).normal(size=(rows + 300, 4))
    Z = signal.lfilter([(1 - memory**2) ** 0.5], [1, -memory], steps, axis=0)[300:]
    return pd.DataFrame(Z[:, 1:]).add_prefix("s"), Z[:, 0] + Z[:, 1] > 0


def traits():
    """Visits in order, with no ID: what a patient keeps, and what is measured each time."""
    rng, who = np.random.default_rng(0), np.repeat(np.arange(40), 8)
    X = np.c_[rng.normal(size=(40, 3))[who], rng.normal(size=(320, 2))]
    return X, rng.integers(2, size=40)[who]


def copied(taken):
    X, y = noisy(300)
    rows = np.random.default_rng(1).permutation(taken(y))
    return pd.DataFrame(X[rows].round(2)), y[rows]


def oversampled(y):
    return np.r_[:300, np.random.default_rng(2).choice(np.flatnonzero(y)[:25], 200)]


def with_column(rows, **column):
    return rows[0].assign(**column), rows[1]


def by_label(X, y):
    return X.iloc[np.argsort(y, kind="stable")], np.sort(y)


VOID = {
    "a patient's ID": (lambda: visits("patient_id"), "ID that repeats"),
    "loosely alike visits": (lambda: visits("subject", 0.8), "ID that repeats"),
    "a code": (lambda: visits("code"), "ID that repeats"),
    "every row twice": (lambda: copied(lambda y: np.tile(np.arange(300), 2)), "Copies void"),
    "a rare class oversampled": (
        lambda: copied(oversampled),
        "Copies void",
    ),
    "numbered copies": (
        lambda: with_column(copied(lambda y: np.r_[:300, :60]), line=np.arange(360)), "Copies void",
    ),
    "visits in order": (traits, "from one person"),
    "a time series": (series, "blocks so long"),
    "with a timestamp": (
        lambda: with_column(series(), when=pd.date_range("2024", periods=1200, freq="h")),
        "blocks so long",
    ),
    "with a plain clock": (
        lambda: with_column(series(), x=np.linspace(0, 1, 1200)), "blocks so long",
    ),
    "then sorted by its label": (lambda: by_label(*series()), "blocks so long"),
}  # fmt: skip


@pytest.mark.parametrize("name", VOID)
def test_dependent_rows_are_refused_with_the_cure(name):
    rows, cause = VOID[name][0](), VOID[name][1]
    with warnings.catch_warnings(action="error"), pytest.raises(ValueError, match=cause) as caught:
        gb.certify(*rows, **QUICK)
    assert "groups=" in str(caught.value) and "strict=False" in str(caught.value)
    with pytest.warns(gb.DataWarning, match=cause):
        assert cause in gb.certify(*rows, strict=False, **QUICK).caveats[0]


POSITIVE = gb.Countable([lambda X: X["s0"] > 0])
PROOFS = {
    "fitted": lambda X, y, **strict: gb.certify_fitted(lambda X: X["s0"] > 0, X, y, **strict),
    "path": lambda X, y, **strict: gb.sweep(X, y, method="annealing", **strict, **QUICK),
    "srm": lambda X, y, **strict: gb.srm(X, y, [gb.Linear()], **strict, **QUICK),
    "rules": lambda X, y, **strict: gb.srm(X, y, gb.Rules(terms=1), **strict),
    "mdl": lambda X, y, **strict: gb.mdl(X, X["s0"] > 0, POSITIVE, **strict),
    "estimator": lambda X, y, **strict: (
        gb.GibbsClassifier(**strict, **QUICK).fit(X, y).certificate_
    ),
    "holdout": lambda X, y, **strict: gb.baselines.holdout(X, y, SVC(), **strict),
    "gaussian": gb.baselines.gaussian_posterior,
}


@pytest.mark.parametrize("name", PROOFS)
def test_everything_that_proves_refuses(name):
    with pytest.raises(ValueError, match="Neighbouring rows"):
        PROOFS[name](*series(400))
    assert "Neighbouring rows" in PROOFS[name](*series(400), strict=False).caveats[0]


def test_estimates_are_never_refused():
    X, y = series(300)
    for result in (
        gb.sweep(X, y, **QUICK),
        gb.sample(X, y, beta=9, **QUICK),
        gb.compare(X, y, **QUICK),
    ):
        assert "Neighbouring rows" in result.caveats[0]


def test_groups_cure_it_only_if_they_are_independent():
    X, y = series(3000)
    assert gb.certify(X, y, groups=np.arange(3000) // 100, **QUICK).caveats == ()
    with pytest.raises(ValueError, match="Even with one row from each group"):
        gb.certify(X, y, groups=np.arange(3000) // 3, **QUICK)


def test_the_command_looks_at_a_dropped_column(command, tmp_path):
    X, y = visits("patient_id")
    X.assign(y=y).to_csv(table := tmp_path / "visits.csv", index=False)
    flags = table, "--effort=0.02", "--seed=0", "--json"
    status, out, err = command("certify", *flags, "--drop=patient_id")
    assert (status, out) == (2, "") and "--group" in err and "--no-strict" in err
    lax = json.loads(command("certify", *flags, "--drop=patient_id", "--no-strict")[1])
    grouped = json.loads(command("certify", *flags, "--group=patient_id")[1])
    assert "ID that repeats" in lax["caveats"][0] and not grouped["caveats"]
    assert lax["bound"] < 0.5 < grouped["bound"]  # the labels are coin flips


def test_at_most_two_in_a_thousand_independent_tables_are_refused():
    from benchmarks import refusals

    verdicts = [refusals.verdict(*refusals.independent(seed)[:2])[0] for seed in range(1000)]
    assert verdicts.count("refused") <= 2
    # The same judge does refuse.
    assert {refusals.verdict(*refusals.dependent(f, 0))[0] for f in refusals.FAULTS[1:]} == {
        "refused"
    }


def test_the_example_tables_pass_in_any_sorted_order(wdbc, moons):
    for X, y in (wdbc, moons):
        for keys in ([], ["y"], [X.columns[0]], ["y", X.columns[1]]):
            table = X.assign(y=y).sort_values(keys)
            assert gb.certify(table[X.columns], table["y"], **QUICK).caveats == ()


class ClassMeans(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.direction_ = X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0) + 0 * y.mean()
        return self

    def transform(self, X):
        return X @ self.direction_[:, None]


@pytest.mark.parametrize(
    "step", [SelectKBest(k=2), LinearDiscriminantAnalysis(), ClassMeans()], ids=repr
)
def test_after_a_step_that_read_the_labels_only_the_bound_refuses(step):
    X, y = noisy(200)
    pipeline = make_pipeline(step, gb.GibbsClassifier(**QUICK)).fit(X, y)
    assert pipeline.score(X, y) > 0.6 and not hasattr(pipeline[-1], "bound_")
    for name in ("bound_", "certificate_"):
        with pytest.raises(ValueError, match=r"Features.*strict=False"):
            getattr(pipeline[-1], name)
    assert pipeline.set_params(gibbsclassifier__strict=False).fit(X, y)[-1].bound_ <= 1
    assert make_pipeline(StandardScaler(), gb.GibbsClassifier(**QUICK)).fit(X, y)[-1].bound_ <= 1


MEMORISERS = {
    "neighbours": KNeighborsClassifier(1),
    "support vectors": SVC(),
    "after steps": make_pipeline(PCA(3), KNeighborsClassifier(3)),
    "in a search": GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=2),
    "a scaler": make_pipeline(StandardScaler(), LogisticRegression()),
    "a tree": DecisionTreeClassifier(random_state=0),
    "a forest": RandomForestClassifier(20, random_state=0),
}


@pytest.mark.parametrize("name", MEMORISERS)
def test_a_model_that_has_seen_the_rows_is_refused(name):
    model = MEMORISERS[name].fit(*noisy(300))
    with pytest.raises(ValueError, match=r"these very rows.*strict=False"):
        gb.certify_fitted(model, *noisy(300))
    assert "these very rows" in gb.certify_fitted(model, *noisy(300), strict=False).caveats[0]
    assert gb.certify_fitted(model, *noisy(300, seed=1)).caveats == ()


def test_held_rows_are_found_wherever_they_are():
    X, y = noisy(400)
    model, few = KNeighborsClassifier(1).fit(X[:230], y[:230]), (X[200:], y[200:])
    packed = sparse.csr_matrix(X)
    for study in (
        lambda: gb.certify_fitted(model, *few),
        lambda: gb.certify_fitted(lambda rows: model.predict(rows), *few),
        lambda: gb.certify_fitted(KNeighborsClassifier(1).fit(packed, y), packed, y),
        lambda: gb.certify(X, y, gb.Stack([FrozenEstimator(model)]), **QUICK),
        lambda: gb.baselines.holdout(X, y, FrozenEstimator(model), seed=0),
    ):
        with pytest.raises(ValueError, match="these very rows"):
            study()


@pytest.mark.parametrize("trained", [30, 300, 5000])
@pytest.mark.parametrize("distinct", [False, True])
def test_coarse_rows_that_a_model_holds_by_chance_pass(trained, distinct):
    (X, y), (X_new, y_new) = noisy(trained), noisy(200, seed=1)
    kept = np.unique(X.round(), axis=0, return_index=True)[1] if distinct else slice(None)
    for model in KNeighborsClassifier(1), SVC():
        model.fit(X.round()[kept], y[kept])
        assert "very rows" not in str(gb.certify_fitted(model, X_new.round(), y_new))
