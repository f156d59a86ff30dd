"""Save models under one scikit-learn, and load them under another: see `make test-upgrade`."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

import gibbsbound as gb

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
AMOUNTS = X["a"] + X["b"]
X = X.assign(town=rng.choice(["x", "y"], 200), gap=X["a"].where(X["b"] < 1))
COLUMNS = make_column_transformer(
    (OneHotEncoder(), ["town"]),
    (make_pipeline(SimpleImputer(), SplineTransformer(), PCA(2)), ["gap"]),
    remainder="passthrough",
)
STUDIES = {
    "stack": (AMOUNTS > 0, gb.Stack(), None),
    "three classes": (np.digitize(AMOUNTS, [-0.5, 0.5]), gb.Stack(), None),
    "regression": (AMOUNTS, gb.Stack(), gb.Absolute()),
    "features": (AMOUNTS > 0, gb.Features(COLUMNS), None),
}

if __name__ == "__main__":
    action, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for name, (y, model, loss) in STUDIES.items():
        if action == "save":
            made = gb.certify(X, y, model, loss=loss, predictor="single", seed=0, effort=0.02)
            made.save(folder / f"{name}.nc")
            np.save(folder / f"{name}.npy", made.single.scores(X))
            continue
        with warnings.catch_warnings(record=True, action="always") as caught:
            loaded = gb.load(folder / f"{name}.nc")
        assert "saved under scikit-learn" in str(caught[0].message)
        np.testing.assert_allclose(
            loaded.single.scores(X), np.load(folder / f"{name}.npy"), 1e-9, 1e-9
        )
        assert loaded.verify(X, y)
    print(f"{action}: {len(STUDIES)} models under scikit-learn {sklearn.__version__}")
