import io
import json
import subprocess
import sys

import pandas as pd
import pytest

import gibbsbound as gb
from gibbsbound.engine import pilot

pytestmark = pytest.mark.filterwarnings("default::UserWarning")


@pytest.fixture
def table(mixed, tmp_path):
    mixed.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def test_sweep(command, table, mixed, tmp_path):
    status, out, _ = command("sweep", table, "--seed=1", "--json", "--out", tmp_path / "new")
    facts, path = json.loads(out), gb.sweep(mixed.iloc[:, :-1], mixed.iloc[:, -1], seed=1)
    assert status == 0 and facts["converged"] and facts["rows"] == 160
    assert {name: facts[name] for name in vars(path.best)} == vars(path.best)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "new/sweep.csv"), path.table())
    assert (tmp_path / "new/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert "certificate" not in command("sweep", table)[1].lower()


@pytest.mark.parametrize("predictor", ["vote", "single"])
def test_certify_then_predict_by_name(command, table, mixed, tmp_path, predictor):
    model, new = tmp_path / "model.nc", tmp_path / "new.csv"
    flags = ["--degree=1..2", "--prior=sparse", "--effort=0.05", "--json"]
    facts = json.loads(command("certify", table, "--save", model, "--test", table, *flags)[1])
    saved = getattr(gb.load(model), predictor)
    assert facts[predictor] == {
        "bound": saved.bound,
        "test_error": saved.error(mixed, mixed.outcome),
        "test_class_errors": saved.class_errors(mixed, mixed.outcome),
    }
    mixed.iloc[:, -2::-1].rename(columns=str.upper).assign(extra="x").to_csv(new, sep=";")
    status, out, _ = command("predict", model, new, "--with", predictor)
    assert status == 0 and out.split()[1:] == list(saved.predict(mixed))
    mixed.drop(columns="age").to_csv(new, index=False)
    assert "needs the column 'age'" in command("predict", model, new)[2]


def test_predictions_stay_text_in_a_spreadsheet(command, mixed, tmp_path):
    table, model = tmp_path / "table.csv", tmp_path / "model.nc"
    mixed.replace({"ill": "=1+1", "well": "-"}).to_csv(table, index=False, header=False)
    command("certify", table, "--save", model, "--effort=0.05", "--seed=0")
    out = command("predict", model, table, "--with=gibbs", "--seed=0")[1]
    assert set(pd.read_csv(io.StringIO(out))["prediction"]) == {"'=1+1", "-"}


def test_a_short_file_without_a_header_loses_no_row(command, mixed, tmp_path):
    table, model = tmp_path / "table.csv", tmp_path / "model.nc"
    rows = mixed[["town", "smoker", "größe", "outcome"]]
    rows.to_csv(table, index=False, header=False)
    command("certify", table, "--save", model, "--effort=0.05", "--seed=0")
    table.write_text("Köln,yes,190\nNew York,no,150\n", "utf-8")
    _, out, err = command("predict", model, table)
    assert out.split() == ["prediction", "ill", "well"] and "columns 1, 2, 3" in err


def test_compare(command, table, tmp_path):
    flags = ["--noise=0.2", "--test", table, "--out", tmp_path, "--seed=0", "--json"]
    facts = json.loads(command("compare", table, *flags)[1])
    written = pd.read_csv(tmp_path / "compare.csv", index_col=0)
    assert facts["noise"] == 0.2 and (tmp_path / "evidence.png").exists()
    assert written.loc["bayes", "test_error"] == pytest.approx(facts["bayes"]["test_error"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sweep missing.csv", "No such file"),
        ("sweep .", "directory"),
        ("sweep table.csv --delta 2", "delta"),
        ("sweep table.csv --beta-max -1", "negative"),
        ("sweep table.csv --degree 3..1", "such as 1..6"),
        ("sweep table.csv --degree 25", "Lower the degree"),
        ("sweep table.csv --out table.csv", "table.csv"),
        ("certify table.csv --save nowhere/model.nc", "folder does not exist"),
        ("certify table.csv --save table.csv", "overwrite an input"),
        ("certify table.csv --checkpoint table.csv", "not a gibbsbound checkpoint"),
        ("certify table.csv --test missing.csv", "missing.csv"),
        ("compare table.csv --noise 0.7", "between 0 and 0.5"),
        ("predict table.csv table.csv", "not a gibbsbound result"),
        ("", "required"),
    ],
)
def test_bad_input_is_one_line_before_any_sampling(command, table, arguments, cause, monkeypatch):
    monkeypatch.chdir(table.parent)
    monkeypatch.setattr(pilot.Pilot, "explore", None)
    before = table.read_bytes()
    status, out, err = command(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err
    assert table.read_bytes() == before


def test_help_imports_nothing_slow():
    arguments = [sys.executable, "-X", "importtime", "-m", "gibbsbound", "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "certify" in result.stdout
    assert not any(slow in result.stderr for slow in ("numba", "pandas", "sklearn", "arviz"))
