"""What the benchmarks share."""

import re
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import gibbsbound as gb

ROOT = Path(__file__).parent.parent
PRIORS = {"Gaussian": gb.Gaussian(), "Sparse": gb.Sparse(), "Learned": gb.Learned()}
# Some public tables are not independent rows, and serve only to compare methods.
certify = partial(gb.certify, strict=False)
warnings.simplefilter("ignore", gb.DataWarning)


def load(path):
    """Return X and y from a CSV file with a header, and its label last."""
    table = pd.read_csv(path)
    return table.iloc[:, :-1], table.iloc[:, -1]


def tables(folder):
    """Return the folder's CSV files by name."""
    return {path.name.split(".")[0]: path for path in sorted(Path(folder).glob("*.csv*"))}


def standardised(X):
    """Return one-hot coded, imputed and standardised columns, for timing only."""
    X = pd.get_dummies(X).astype(float)
    return ((X - X.mean()) / X.std().replace(0, 1)).fillna(0).to_numpy()


def on_columns(estimator):
    """Put imputing, one-hot coding and standardising before a scikit-learn estimator."""
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    columns = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(columns, StandardScaler(), estimator)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def wdbc():
    """Return wdbc's standardised columns after an intercept, and its labels as signs."""
    X, y = load(ROOT / "data/wdbc.csv")
    return np.c_[np.ones(len(X)), standardised(X)], np.where(y == "benign", -1, 1)


def timed(function, clock=time.perf_counter):
    """Return a call's result and its duration."""
    start = clock()
    return function(), clock() - start


def fastest(*functions, repeats=5):
    """Return each function's least time, taking turns so that noise strikes them alike."""
    return np.min([[timed(function)[1] for function in functions] for _ in range(repeats)], axis=0)


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(page, name, text):
    """Print a result, and put it between its markers in a page of the docs."""
    print(f"\n{text}", flush=True)
    path = ROOT / "docs" / page
    markers = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    content, found = markers.subn(lambda m: f"{m[1]}{text}\n{m[2]}", path.read_text("utf-8"))
    if not found:
        raise ValueError(f"{path} has no marker for {name}.")
    path.write_text(content, "utf-8")
