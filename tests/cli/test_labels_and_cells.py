"""Labels and typed cells are the user's, whatever the format."""

import datetime
import io
import json
import os
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

import gibbsbound as gb
from gibbsbound import limits
from gibbsbound.cli.readers import layout, reading
from gibbsbound.tables.conventions import Conventions

pytestmark = pytest.mark.filterwarnings("default::gibbsbound.DataWarning")

VALUES = np.sin(np.arange(90.0) ** 2).round(3)
THIRDS = np.digitize(VALUES, [-0.5, 0.5])


def lines(template, *columns):
    return "".join(template.format(*row) + "\n" for row in zip(*columns, strict=True))


def arff(attributes, data):
    return "@relation t\n" + "".join(f"@attribute {own}\n" for own in attributes) + f"@data\n{data}"


@pytest.fixture
def file(tmp_path):
    def write(content, name="table"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def run(command, file, tmp_path):
    """Certify and save, and return the JSON, or None after an error; and stderr."""

    def certify(content, *flags):
        usual = "--seed=0", "--effort=0.02", "--json", "--save", tmp_path / "model.nc"
        status, out, err = command("certify", file(content), *usual, *flags)
        return json.loads(out) if status == 0 else None, err

    return certify


def read(path, decimal=""):
    sheet = reading.read(path)
    known = Conventions().declaring(sheet.columns)
    table = sheet.table({name: name for name in sheet.columns}, {}, known, decimal)
    return {
        own.name: own.values.tolist() if own.levels is None else [own.levels[v] for v in own.values]
        for own in table.columns
    }


@pytest.mark.parametrize("names", [["aa", "Aa", "AA"], ["1.1", "1.10", "02"], ["NA", "na", "N A"]])
def test_declared_classes_are_never_merged(names, run, command, tmp_path):
    labels = np.array(names)[THIRDS]
    body, declared = lines("{},'{}'", VALUES, labels), ",".join(map(repr, names))
    forms = [(arff(["v real", f"k {{{declared}}}"], body),)]
    if "NA" not in names:
        forms.append(("v,k\n" + body.replace("'", ""), "--categorical", "k"))
        assert "--categorical 'k'" in run(forms[1][0])[1]
    for form in forms:
        facts, _ = run(*form)
        assert sorted(facts["classes"]) == sorted(names) and not facts["caveats"]
        out = command("predict", tmp_path / "model.nc", tmp_path / "table")[1]
        assert np.mean(out.splitlines()[1:] == labels) > 0.8
        assert command("verify", tmp_path / "model.nc", tmp_path / "table")[0] == 0
    fitted = gb.GibbsClassifier(effort=0.02, seed=0).fit(VALUES[:, None], pd.Categorical(labels))
    assert len(fitted.classes_) == 3 and fitted.score(VALUES[:, None], labels) > 0.8


@pytest.mark.parametrize("names", [["02", "3"], ["+1", "-1"], ["0.0", "1.0"], ["1.10", "2"]])
def test_labels_come_back_as_typed_and_name_their_scores(names, run, command, tmp_path):
    table = tmp_path / "table"
    facts, _ = run(
        "v,k\n" + lines("{},{}", VALUES, np.array(names)[1 * (VALUES > 0)]), "--test", table
    )
    assert len(facts["vote"]["test_class_errors"]) == 2
    out = command("predict", tmp_path / "model.nc", table, "--scores")[1]
    found = pd.read_csv(io.StringIO(out), dtype={"prediction": str})
    assert set(found["prediction"]) == set(names)
    for name in names:
        assert (found[f"score {name}"] > 0).equals(found["prediction"] == name)


def test_the_test_rows_get_each_class_error(command, file):
    table = file("v,k\n" + lines("{},{}", VALUES, np.where(VALUES > 0, "ill", "well")))
    for study in ("certify", "sweep", "compare"):
        assert "error on 'ill'" in command(study, table, "--test", table, "--effort=0.1")[1]


def test_a_nominal_target_can_be_a_regression(run):
    body = lines("{},{}", VALUES, THIRDS + 1)
    twin = run("v,k\n" + body, "--loss=absolute")[0]
    assert twin and run(arff(["v real", "k {1,2,3}"], body), "--loss=absolute")[0] == twin


@pytest.mark.parametrize("code", [-200, 12345, -0.125])
def test_any_value_that_repeats_far_from_the_rest_is_named(code, run):
    clean = 20 + 9 * VALUES
    coded = np.where(np.arange(90) % 15, clean, code)
    for columns, subject in (((coded, clean), "Column 'v'"), ((clean, coded), "The target")):
        table = "v,k\n" + lines("{},{}", *columns)
        [caveat] = run(table, "--loss=absolute")[0]["caveats"]
        assert caveat.startswith(subject) and f"--missing {code}" in caveat
        assert run(table, "--loss=absolute", f"--missing={code}")[0]["caveats"] == []


def test_a_declared_category_is_not_missing_in_training_or_later(run, command, file, tmp_path):
    body = lines("{},{}", np.array(["NA", "EU", "?"])[THIRDS], np.where(THIRDS, "a", "b"))
    assert (
        f"{np.sum(THIRDS == 2)} missing cells" in run(arff(["region {NA,EU}", "k {a,b}"], body))[1]
    )
    out = command("predict", tmp_path / "model.nc", file("region,n\nNA,1\n,1\n", "new"))[1]
    assert out.split() == ["prediction", "b", "a"]


@pytest.mark.parametrize(
    "data",
    [
        "1.5,0,'x y',b\n?,2,z,a\n",
        "1.5\t0\t'x y'\tb\n? 2 z a % a comment\n",
        "1.5, 0 , x y ,b\n,2,Z,a\n",
        "{0 1.5, 3 b}\n{0 ?,1 2,2 z}\n",
    ],
    ids=["commas", "tabs and spaces", "by hand", "sparse"],
)
def test_arff_as_weka_reads_it(data, file):
    found = read(file(arff(["u numeric", "v integer", "w {'x y', z}", "k {a b}"], data)), ",")
    assert np.array_equal(found.pop("u"), [1.5, np.nan], equal_nan=True)
    assert found == {"v": [0, 2], "w": ["x y", "z"], "k": ["b", "a"]}


def test_arff_dates_weights_and_undeclared_values(file, run):
    dated = arff(["d date \"dd/MM/yy 'at' HH:mm\"", "k {a}"], "'02/01/70 at 01:00',a\n")
    assert read(file(dated))["d"] == [25 * 3600]
    for data, cause in (("1,a,{5}\n", "weight"), ("{0 1}, {5}\n", "weight"), ("1,c\n", "declares")):
        assert cause in run(arff(["v real", "k {a,b}"], data))[1]


def test_libsvm_with_small_labels_and_queries(run):
    facts, report = run(
        lines("{:.2e} 1:{} 2:{}", 1e-6 * VALUES, VALUES, VALUES[::-1]), "--loss=squared"
    )
    assert "LIBSVM" in report and facts["columns"] == 2
    ranked = lines("{} qid:{} 1:{}", 1 * (VALUES > 0), np.arange(90) // 10, VALUES)
    alone, grouped = run(ranked)[0], run(ranked, "--group=qid")[0]
    assert "'qid' looks like an ID that repeats" in alone["caveats"][0] and alone["columns"] == 1
    assert grouped["m"] < 9 and "qid" not in str(grouped["caveats"])


def workbook(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(content)
    return content.getvalue()


def test_formulas_without_results_are_refused(run):
    assert "recalculate and save" in run(workbook([["v", "w", "k"], [1, "=A2*2", "a"]]))[1]


@pytest.mark.parametrize("decimal", ["", ","])
def test_a_typed_cell_never_passes_through_text(decimal, file, recwarn):
    rows = [[1.43, 1.125, "a"], [1.125, "2,5", "b"]]
    records = "".join(json.dumps(dict(zip("uvk", row, strict=True))) + "\n" for row in rows)
    for content in (workbook([["A title"], list("uvk"), *rows]), records):
        assert read(file(content), decimal) == {
            "u": [1.43, 1.125],
            "v": [1.125, 2.5],
            "k": ["a", "b"],
        }
    assert any("decimal comma" in str(own.message) for own in recwarn) == (not decimal)


def test_brackets_are_negative_numbers(file):
    assert read(file('v,k\n(0.37),a\n"(1,234.5)",b\n2,a\n'))["v"] == [-0.37, -1234.5, 2]
    assert read(file("v;k\n(0,37);a\n2;b\n"))["v"] == [-0.37, 2]


def test_another_encoding_is_named_and_then_remembered(run, command, tmp_path):
    content = ("вес,ответ\n" + lines("{},{}", VALUES, np.where(VALUES > 0, "да", "нет"))).encode(
        "cp1251"
    )
    assert "Windows-1252 by a guess that --encoding overrides" in run(content)[1]
    for flags in (["--encoding=utf-8"], ["--encoding=nonesuch"]):
        facts, report = run(content, *flags)
        assert facts is None and "--encoding" in report
    assert run(content, "--encoding=cp1251")[0]["classes"] == ["да", "нет"]
    assert command("verify", tmp_path / "model.nc", tmp_path / "table")[0] == 0


def test_dates_far_from_today(file):
    days = (datetime.date(9999, 12, 31) - datetime.date(1970, 1, 1)).days
    for spelt in ("9999-12-31", "31/12/9999", "12/31/9999"):
        assert read(file(f"d,k\n{spelt},a\n{spelt},b\n"))["d"] == [86400 * days] * 2


def test_too_many_rows_are_refused_before_they_are_split(run, monkeypatch):
    monkeypatch.setattr(limits, "ROWS", 50)
    monkeypatch.setattr(layout, "read_grid", None)
    assert "over the limit of 50" in run("v,k\n" + lines("{},{}", VALUES, THIRDS))[1]


def limited(size, code, **options):
    """Run Python with a limit on the size of any file that it writes, which is like a full disk."""
    pytest.importorskip("resource")
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))\n"
    command = [sys.executable, "-B", "-c", limit + code]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **options)


def test_predictions_that_do_not_fit_on_the_disk_are_an_error(run, tmp_path):
    run("v,k\n" + lines("{},{}", VALUES, THIRDS))
    arguments = ["gibbsbound", "predict", str(tmp_path / "model.nc"), str(tmp_path / "table")]
    code = f"import sys, gibbsbound.cli; sys.argv = {arguments}; gibbsbound.cli.run()"
    with open(tmp_path / "out.csv", "wb") as out:
        done = limited(50, code, stdout=out, env=os.environ | {"PYTHONUNBUFFERED": "1"})
    assert done.returncode == 2 and "too large" in done.stderr.splitlines()[-1]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    code = """
from gibbsbound.losses import compiled
from gibbsbound.kernels import compiling, counting
assert compiled.built_in("absolute").address and compiling.compiled(counting.is_wrong)(-1.0) == 1
"""
    done = limited(50, code, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})
    assert done.returncode == 0, done.stderr
