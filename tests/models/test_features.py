"""Many classes, feature maps, and the promise that nothing fitted sees the bound's rows."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from exact import PLAIN, line
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, SplineTransformer
from sklearn.tree import DecisionTreeClassifier

import gibbsbound as gb
from gibbsbound.storage import estimators
from gibbsbound.studies.options import Options
from gibbsbound.studies.starting import start

QUICK = {"effort": 0.05, "seed": 0}


def state(value):
    """Return everything that an object holds, at any depth, in a form that can be compared."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        return [state(value[name]) for name in value.dtype.names]
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.shape, value.tobytes()
    if isinstance(value, dict):
        return {key: state(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [state(item) for item in value]
    if dataclasses.is_dataclass(value):
        # A probe only checks a file, and a profile only warns: neither reaches a prediction.
        names = {field.name for field in dataclasses.fields(value)} - {"probe", "profile"}
        return {name: state(getattr(value, name)) for name in names}
    return (
        state(value.__getstate__())
        if type(value).__module__.startswith(("sklearn", "gibbs"))
        else pickle.dumps(value)
    )


TEXT = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["town"]), (SelectKBest(k=1), ["größe"])
)
MODELS = {
    **{
        f"polynomials under {prior!r}": gb.Mixture([gb.Polynomial(r, prior=prior) for r in (1, 2)])
        for prior in (gb.Gaussian(), gb.Sparse(), gb.Learned())
    },
    "RBF": gb.RBF(prior=gb.Learned()),
    "Features": gb.Features(TEXT),
    "Stack": gb.Stack([LogisticRegression(), DecisionTreeClassifier(max_depth=2)]),
    "regression": gb.Stack([Ridge()]),
    "groups": gb.Linear(prior=gb.Learned()),
    "many classes": gb.Linear(prior=gb.Learned()),
}


@pytest.mark.filterwarnings("ignore::gibbsbound.DataWarning")
@pytest.mark.parametrize("name", MODELS)
def test_the_bounds_rows_cannot_touch_anything_that_is_fitted(name, mixed):
    labels = ["ill", "well", "gone"][: 2 + (name == "many classes")]
    mixed = mixed.assign(outcome=mixed["outcome"].where(mixed.index % 7 > 0, labels[-1]))
    mixed = mixed.assign(group=mixed.index // 2, amount=mixed["größe"] / 7)

    def fitted(table):
        loss = {"regression": gb.Squared(), "groups": gb.Logistic()}.get(name)
        groups = table["group"] if name == "groups" else None
        options = Options(7, 1.0, "auto", 1, None, False, None, loss, groups)
        y = table["amount" if name == "regression" else "outcome"]
        with start(table.iloc[:, :4], y, MODELS[name], options, 0, proves=True) as study:
            problem = study.problem
        parts = (
            study.candidates,
            study.statement(0.05),
            problem.encoding,
            problem.outcome,
            problem.prior,
        )
        return problem, state(parts)

    def altered(rows):
        table, rng = mixed.copy(), np.random.default_rng(0)
        table.loc[rows, ["größe", "age", "amount"]] = rng.normal(-1e3, 50, (len(rows), 3))
        table.loc[rows, "town"] = rng.choice(["Aachen", "Oslo, east"], len(rows))
        table.loc[rows, "outcome"] = rng.choice(labels, len(rows))
        if name == "groups" and len(rows) > 1:  # nor may the sizes of the bound's groups matter
            table = pd.concat([table, *[table.loc[rows[:30]]] * 9], ignore_index=True)
        return table.astype({"town": "category"})

    problem, before = fitted(mixed)
    assert not np.isin(problem.prior_indices, problem.rows.indices).any()
    assert fitted(altered(problem.rows.indices))[1] == before
    assert fitted(altered(problem.prior_indices[:1]))[1] != before


def test_rarely_lit_pixels_get_no_huge_weight():
    rng = np.random.default_rng(0)
    lit = rng.random((1000, 60)) < np.linspace(0.003, 0.5, 60)
    X = lit * rng.choice([3, 200, 255], (1000, 60))
    made = gb.certify(X, X[:, -1] + X[:, -2] > rng.normal(200, 50, 1000), **QUICK)
    assert np.abs((X - made.encoding.centers) / made.encoding.scales).max() < 10


def test_rbf_features_give_the_kernel_and_fit_a_ring():
    X = line(1500)[0]
    y = (X**2).sum(axis=1) > 1.4
    made = gb.certify(X, y, gb.Mixture([gb.Linear(), gb.RBF(intercept=False)]), **QUICK)
    points, width = made.features.landmarks, made.features.width
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    assert width == pytest.approx(np.median(distances[distances > 0]) / 2)
    features = made.features_of(X[made.prior_indices]).to_numpy()
    kernel = features @ features.T
    assert np.allclose(
        kernel / kernel.diagonal().mean(), np.exp(-(distances**2) / (2 * width**2)), atol=2e-3
    )
    assert made.chosen.startswith("RBF") and made.bound < 0.12


@pytest.mark.filterwarnings("ignore::gibbsbound.ConvergenceWarning")
def test_draws_from_a_mixture_of_unlike_classes(moons):
    X, y = moons[0][:200], moons[1][:200]
    drawn = gb.sample(X, y, gb.Mixture([gb.Linear(), gb.RBF(10)]), beta=60, draws=100, **QUICK)
    rest = np.delete(np.arange(200), drawn.prior_indices)
    assert drawn.gibbs.error(X.iloc[rest], y.iloc[rest]) == pytest.approx(
        float(drawn.empirical_risks.mean())
    )
    assert "resampled" in str(drawn)


def test_feature_selection_on_coin_flips_certifies_nothing():
    X, y = line(200, 2000, noise=0.5)
    assert gb.certify(X, y, gb.Features(SelectKBest(k=20)), **QUICK).bound > 0.5


def documents(rows=600):
    rng = np.random.default_rng(0)
    y, words = rng.random(rows) < 0.5, np.array([f"word{n}" for n in range(40)])
    return [" ".join(rng.choice(words[15 * label :][:25], 12)) for label in y], y


@pytest.mark.parametrize("name", ["splines", "PCA", "text column", "documents", "stack", "rbf"])
def test_transformers_are_saved_without_pickle(name, moons, tmp_path, monkeypatch):
    texts, topics = documents()
    X, y, model = {
        "splines": (*moons, gb.Features(SplineTransformer())),
        "PCA": (*line(400, 5), gb.Features(PCA(5))),
        "text column": (pd.DataFrame({"text": texts, "n": 1}), topics,
                        gb.Features(make_column_transformer((TfidfVectorizer(), "text")))),
        "documents": (texts, topics, gb.Features(make_pipeline(TfidfVectorizer()))),
        "stack": (moons[0][:300], moons[1][:300], gb.Stack()),
        "rbf": (*moons, gb.RBF()),
    }[name]  # fmt: skip
    made = gb.certify(X, y, model, **QUICK)
    made.save(tmp_path / "model.nc")
    monkeypatch.setattr(pickle, "loads", None)
    loaded = gb.load(tmp_path / "model.nc")
    assert np.array_equal(loaded.single.scores(X), made.single.scores(X)) and loaded.verify(X, y)
    assert made.bound < 0.3


class Distances(TransformerMixin, BaseEstimator):
    def __init__(self, power=2):
        self.power = power

    def fit(self, X, y=None):
        self.points_ = np.asarray(X)[:9]
        return self

    def transform(self, X):
        return (np.abs(np.asarray(X)[:, None] - self.points_) ** self.power).sum(axis=2)


def test_a_transformer_that_a_file_cannot_hold(moons, tmp_path):
    made, path = gb.certify(*moons, gb.Features(Distances()), **QUICK), tmp_path / "model.nc"
    with pytest.warns(UserWarning, match="will ask for it"):
        made.save(path)
    with pytest.raises(ValueError, match=r"Distances.*transformer="):
        gb.load(path)
    with pytest.raises(ValueError, match="does not give the outputs"):
        gb.load(path, transformer=Distances(power=1))
    for given in (Distances(), made.features.transformer):
        assert np.array_equal(
            gb.load(path, transformer=given).vote.shares(moons[0]), made.vote.shares(moons[0])
        )


def test_a_file_cannot_bring_a_function_of_its_own_choosing():
    import skops.io

    content = skops.io.dumps(FunctionTransformer(np.load))
    with pytest.raises(ValueError, match="not trusted"):
        estimators.load(np.frombuffer(content, np.uint8))


@pytest.mark.parametrize("prior_rows", [0, 20])
@pytest.mark.parametrize(
    "function",
    [
        lambda X: X - X.mean(axis=0),
        lambda X: X / np.abs(X).max(),
        lambda X: np.cumsum(X, axis=0),
        lambda X: X + np.random.default_rng().normal(size=X.shape),
    ],
)
def test_a_transformer_that_reads_the_batch_is_refused(function, prior_rows):
    model = gb.Features(FunctionTransformer(function), standardize=False)
    with pytest.raises(ValueError, match="depends on the other rows"):
        gb.certify(*line(100), model, prior_rows=prior_rows)


def test_a_fixed_map_needs_no_prior_rows():
    X, y = line(100)
    model = gb.Features(FunctionTransformer(np.positive), standardize=False, intercept=False)
    made = gb.certify(X, y, model, prior_rows=0, **QUICK)
    assert made.m == 100 and made.bound == gb.certify(X, y, PLAIN, **QUICK).bound
    with pytest.raises(ValueError, match="must be fitted"):
        gb.certify(X, y, gb.Features(PCA(), standardize=False), prior_rows=0)
