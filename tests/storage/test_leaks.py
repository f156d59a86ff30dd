"""Nothing personal leaves by accident, and no output replaces an input."""

import io
import json
import re
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import gibbsbound as gb

SINGLE = {"predictor": "single", "effort": 0.02, "seed": 0}
pytestmark = pytest.mark.filterwarnings("ignore::gibbsbound.DataWarning", "ignore:.* is not saved")

rng = np.random.default_rng(0)
NUMBERS = pd.DataFrame({"dose": rng.normal(size=300), "age": rng.uniform(20, 90, 300)})
X = NUMBERS.assign(email=[f"user{row}@example.org" for row in range(300)])
y = X["dose"] + rng.normal(0, 0.5, 300) > 0
OLD = NUMBERS[:100] + 0.1, y[:100]


def contents(path):
    """A file's bytes, with those of the archives in it."""
    found = [path.read_bytes()]
    if path.suffix == ".nc":
        with h5py.File(path) as file:
            for name in (own for own in file if own.startswith("archive") and "axis" not in own):
                with zipfile.ZipFile(io.BytesIO(file[name][...].tobytes())) as archive:
                    found += map(archive.read, archive.namelist())
    return b"".join(found)


def leaks(path):
    """The addresses, and the rows' own numbers, that a file holds."""
    held = contents(path)
    numbers = [own for own in NUMBERS.to_numpy().ravel() if own.tobytes() in held]
    return re.findall(rb"(?i)user\d+", held) + numbers


@pytest.mark.parametrize("grouped", [False, True])
def test_an_identifier_is_never_kept_as_a_category(grouped, tmp_path):
    rows = X.assign(email=X["email"].to_numpy()[np.arange(300) // (1 + 2 * grouped)])
    rows.loc[7, "email"] = "USER0@example.org"  # which is warned of, by example
    groups = np.arange(300) // 3 if grouped else None
    made = gb.certify(rows, y, gb.Linear(prior=gb.Learned()), groups=groups, **SINGLE)
    for name, write in ("a.html", made.report), ("a.json", made.single.export), ("a.nc", made.save):
        write(tmp_path / name)
        assert leaks(tmp_path / name) == []
    assert "user" not in str(made.single).lower() and made.verify(rows, y, groups=groups)


PICKING = make_column_transformer(("passthrough", ["dose", "age"]))
STUDIES = {
    "fitted": lambda: gb.certify_fitted(LogisticRegression().fit(*OLD), X, y),
    "a pipeline": lambda: gb.certify_fitted(
        make_pipeline(PICKING, LogisticRegression()).fit(OLD[0].assign(email=""), OLD[1]), X, y
    ),
    "a function": lambda: gb.certify_fitted(lambda rows: rows["dose"] > 0, X, y),
    "one that reads them": lambda: gb.certify_fitted(
        lambda rows: rows["email"].str.endswith(".org") & (rows["dose"] > 0), X, y
    ),
    "features": lambda: gb.certify(X, y, gb.Features(PICKING), **SINGLE),
    "a stack": lambda: gb.certify(X, y, gb.Stack([LogisticRegression()]), **SINGLE),
}


@pytest.mark.parametrize("name", STUDIES)
def test_a_saved_model_holds_no_row(name, tmp_path):
    made = STUDIES[name]()
    made.save(tmp_path / "model.nc")
    assert leaks(tmp_path / "model.nc") == []
    if name in ("fitted", "a pipeline", "a function"):
        assert np.array_equal(made.single.predict(NUMBERS), made.single.predict(X))


@given(st.lists(st.text("ab@ .1", min_size=1, max_size=9), min_size=1, max_size=40))
def test_made_up_text_has_no_word_that_few_rows_have(texts):
    from gibbsbound.tables import made_up

    made = made_up.values(np.array(texts, object), 50, np.random.default_rng(0))
    for word in {word for text in made for word in re.findall(r"\w\w+", text)}:
        assert sum(word in re.findall(r"\w+", text) for text in texts) >= 3


def test_subgroups_that_name_rows_are_refused():
    with pytest.raises(ValueError, match="name a single row"):
        gb.certify(X[:60], y[:60], claims=[gb.claims.ErrorBy("email")], **SINGLE)


@pytest.mark.parametrize(
    "line",
    [
        "report model.nc --out table.csv",
        "certify table.csv --save other.csv",
        "certify table.csv --export model.nc",
        "sweep table.csv --save out/sweep.csv --out out",
        "sweep table.csv --save out --out out",
    ],
)
def test_no_output_replaces_an_input_or_another_output(line, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "table.csv", "other.csv":
        NUMBERS.assign(y=y).to_csv(name, index=False)
    gb.certify(NUMBERS, y, **SINGLE).save("model.nc")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, err = command(*line.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_file_of_its_own_kind_is_replaced_and_no_other(tmp_path):
    made = gb.certify(NUMBERS, y, **SINGLE)
    NUMBERS.to_csv(table := tmp_path / "table.csv")
    for place, write in enumerate([made.save, made.report, made.single.export]):
        write(tmp_path / str(place)), write(tmp_path / str(place))
        with pytest.raises(ValueError, match="may be an input"):
            write(table)
    assert json.loads((tmp_path / "2").read_text())["bound"] == made.bound


def test_verify_says_when_it_cannot_run(command, tmp_path):
    NUMBERS.assign(y=y).to_csv(tmp_path / "table.csv", index=False)
    curve = gb.Parametric(lambda w, x: w[0] * x[0], 1)
    for made in STUDIES["a function"](), gb.certify(NUMBERS, y, curve, **SINGLE):
        made.save(tmp_path / "model.nc")
        status, out, err = command("verify", tmp_path / "model.nc", tmp_path / "table.csv")
        assert (status, out) == (2, "") and re.search(r"cannot run.*load\(path, function=", err)


def test_parquet_whose_index_is_also_a_column(command, tmp_path):
    table = NUMBERS.assign(y=y).set_index("age", drop=False)
    table.to_parquet(tmp_path / "table.parquet")
    out = command("certify", tmp_path / "table.parquet", "--effort=0.02", "--json")[1]
    assert json.loads(out)["columns"] == 2
