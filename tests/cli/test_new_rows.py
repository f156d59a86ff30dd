"""New rows are read as the training rows were, or the user is told why not."""

import bz2
import io
import json
import lzma
import os
import subprocess
import sys
import warnings
import zipfile

import numpy as np
import pandas as pd
import polars
import pytest
from hypothesis import given, settings, strategies as st

import gibbsbound as gb
from gibbsbound import limits
from gibbsbound.tables import cells

pytestmark = pytest.mark.filterwarnings("default::gibbsbound.DataWarning")
QUICK = ["--seed=0", "--effort=0.02"]


def orders(rows=150, seed=0, decimals=2):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "price": rng.integers(200, 9000, rows),
            "weight": rng.normal(20, 4, rows).round(decimals),
            "depot": rng.choice(["North", "South West", "East"], rows),
            "lane": rng.choice([1, 2, 4], rows),
        }
    )
    score = (table.price - 4500) / 2500 + (table.weight - 20) / 4
    score += (table.depot == "East") - 1.0 * (table.lane == 2)
    table.loc[7::19, "weight"] = np.nan
    return table.assign(late=np.where(score > 0, "yes", "no"))


def csv(table, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options).encode()


def grouped(table, mark):
    return table.assign(price=[f"{price:,}".replace(",", mark) for price in table.price])


def binary(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(*contents):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("__MACOSX/._table", "junk")
            for number, content in enumerate(contents):
                archive.writestr(f"folder/{number}.csv", content)

    return binary(write)


def arff(table):
    kinds = {"depot": "{North,'South West',East}", "late": "string"}
    head = "".join(f"@attribute '{name}' {kinds.get(name, 'numeric')}\n" for name in table)
    body = table.to_csv(index=False, header=False, na_rep="?").replace("South West", "'South West'")
    return f"% it's a note, with a comma\n@relation orders\n{head}@DATA\n{body}".encode()


WRITERS = {
    "plain": csv,
    "no header": lambda t: csv(t, header=False),
    "decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "thousands": lambda t: csv(grouped(t, ",")),
    "thousands by points": lambda t: csv(grouped(t, "."), sep=";", decimal=","),
    "dollars": lambda t: csv(t.assign(price=[f"${price:,}" for price in t.price])),
    "floats for codes": lambda t: csv(t.astype({"lane": float})),
    "upper case": lambda t: csv(t.assign(depot=t.depot.str.upper().str.replace(" ", ""))),
    "single quotes": lambda t: csv(t, quoting=1, quotechar="'"),
    "Stata": lambda t: csv(t, na_rep=".", sep="\t"),
    "SPSS": lambda t: csv(t, na_rep="#NULL!"),
    "NumPy": lambda t: b"# made by savetxt\n# " + csv(t, sep=" ", na_rep="nan"),
    "bz2": lambda t: bz2.compress(csv(t)),
    "xz": lambda t: lzma.compress(csv(t)),
    "zip": lambda t: zipped(csv(t)),
    "xlsx": lambda t: binary(lambda buffer: t.to_excel(buffer, index=False, startrow=1)),
    "Parquet": lambda t: binary(t.to_parquet),
    "JSON Lines": lambda t: t.to_json(orient="records", lines=True).encode(),
    "ARFF": arff,
}


@pytest.fixture
def file(tmp_path):
    def write(content, name="table"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def predict(command, file, tmp_path):
    """Train on one file's content and predict on another's. Return the labels and stderr."""

    def run(old, new, *flags):
        model = tmp_path / "model.nc"
        status, _, err = command("certify", file(old), "--save", model, *QUICK, *flags)
        assert status == 0, err
        status, out, err = command("predict", model, file(new, "new"), "--with=single")
        return out.splitlines()[1:] if status == 0 else None, err

    return run


@pytest.fixture(scope="module")
def reference():
    table = orders().astype({"lane": "category"})
    return gb.certify(table.iloc[:, :-1], table.late, seed=0, effort=0.02)


@pytest.mark.parametrize("way", WRITERS)
def test_each_way_of_writing_trains_and_predicts_as_python_does(way, predict, reference):
    new = orders(40, seed=1)
    found, err = predict(WRITERS[way](orders()), WRITERS[way](new), "--categorical=4")
    assert found == list(reference.single.predict(new)), err


@settings(max_examples=25)
@given(*[st.sampled_from(list(WRITERS))] * 2, st.integers(1, 30), st.integers(1, 99), st.booleans())
def test_two_ways_of_writing_agree_or_the_cause_is_named(
    predict, reference, old, way, rows, seed, labelled
):
    new = orders(rows, seed, decimals=seed % 4)
    content = WRITERS[way](new if labelled else new.drop(columns="late"))
    found, err = predict(WRITERS[old](orders()), content, "--categorical=4")
    if found is None:
        assert "decimal or in the thousands" in err or "--header or --no-header" in err
    else:
        assert found == list(reference.single.predict(new)), err


def test_an_ambiguous_number_is_read_by_the_models_marks(predict, reference):
    new = orders(30, 1).query("price > 999").assign(weight=20)
    for way in ("thousands", "thousands by points"):
        found, _ = predict(WRITERS[way](orders()), WRITERS[way](new), "--categorical=4")
        assert found == list(reference.single.predict(new))


def test_missing_codes_are_kept_for_the_command_and_for_python(predict, reference, command, file):
    old, new = (csv(table, na_rep="-999") for table in (orders(), orders(60, 1)))
    assert "--missing -999" in command("certify", file(old), *QUICK)[2]
    found, _ = predict(old, new, "--missing", "-999", "--categorical=lane")
    loaded = gb.load(file("").parent / "model.nc")
    assert found == list(reference.single.predict(orders(60, 1)))
    assert np.array_equal(
        loaded.vote.shares(orders().fillna(-999)), reference.vote.shares(orders())
    )


def test_a_class_called_na(command, file):
    table = file(csv(orders().replace({"yes": "NA"})))
    status, _, err = command("certify", table, *QUICK)
    assert status == 2 and "'NA'" in err and "--missing" in err
    facts = json.loads(command("certify", table, "--missing=?", "--json", *QUICK)[1])
    assert facts["classes"] == ["NA", "no"] and facts["rows"] == 150


@pytest.mark.parametrize(
    ("new", "known", "places"),
    [
        (["4.0", "04", "4,0", "5"], ["4", "x"], [0, 0, 0, 2]),
        (["01", "1", "1.0"], ["01", "1"], [0, 1, 2]),
        (["NEW YORK", "newyork", "oslo", "Oslo"], ["New York", "OSLO", "Oslo"], [0, 0, 3, 2]),
        (["TRUE", "1", "9007199254740993"], ["True", "9007199254740992"], [0, 0, 2]),
    ],
)
def test_categories_match_only_where_it_is_unambiguous(new, known, places):
    assert cells.match(new, known).tolist() == places


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"depot": "Mars"}, "'depot' has unseen categories in 50 of 50 rows.*'Mars'"),
        ({"price": np.nan}, "'price' has missing cells in 50 of 50"),
        ({"weight": 20_000}, "'weight' has far-out values in 50 of 50.*20000"),
    ],
)
def test_unlike_rows_are_reported(change, message, reference):
    with warnings.catch_warnings(action="error"):
        for seed in range(1, 20):
            reference.vote.predict(orders(50, seed))
    with pytest.warns(gb.DataWarning, match=message):
        reference.vote.predict(orders(50).assign(**change))


def test_another_unit_is_refused_or_reported(predict):
    def signed(sign):
        return csv(orders().assign(price=orders().price.astype(str) + sign))

    assert "written as '€', but the model was fitted to '$'" in predict(signed("$"), signed("€"))[1]
    assert "25% counts as 25" in predict(signed("%"), signed(""))[1]


def test_one_prediction_for_each_record_with_its_id(predict, command, file, tmp_path):
    text = 'id,price,weight,depot,lane\n007,300,9,East,1\n,,,,\n\n"a,\nb",8000,30,East,1\n,,,,\n'
    assert len(predict(csv(orders()), text)[0]) == 4
    out = command("predict", tmp_path / "model.nc", file(text), "--keep=ID")[1]
    table = pd.read_csv(io.StringIO(out), dtype=str, keep_default_na=False)
    assert list(table["id"]) == ["007", "", "a,\nb", ""] and table.prediction[2] == "yes"
    assert len(predict(csv(orders()[["price", "late"]]), "price\n300\n\n8000\n")[0]) == 3


def test_a_closed_pipe_loses_no_model_and_predictions_are_utf8(file, tmp_path):
    table, model = file(csv(orders().replace({"yes": "späť"}))), tmp_path / "model.nc"
    program = [sys.executable, "-m", "gibbsbound"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONUNBUFFERED": "1"}
    arguments = [*program, "certify", table, "--save", model, *QUICK]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env=environment) as process:
        process.stdout.close()
    out = subprocess.check_output([*program, "predict", model, table], env=environment)
    assert set(out.decode().split()) == {"prediction", "späť", "no"}


def test_labels_that_training_never_had(command, file):
    test = file(csv(orders().replace({"yes": "yes."})), "test")
    status, _, err = command("certify", file(csv(orders())), "--test", test, "--positive=yes")
    assert status == 2 and "never had the label 'yes.'" in err


def test_r_row_names_and_swapped_columns(predict, reference):
    def written(table):
        return csv(
            table.set_axis(table.index[::-1] + 77),
            sep=" ",
            index=True,
            index_label=False,
            na_rep="NA",
        )

    new = orders(40, 1)
    found, _ = predict(written(orders()), written(new.iloc[:, ::-1]), "--drop=1", "--categorical=5")
    assert found == list(reference.single.predict(new))


def test_libsvm_keeps_its_base_and_width(predict):
    rows = [(n % 3 > 0, n % 7, n % 2) for n in range(90)]
    old = "".join(f"{int(b > 3)} {'0:1 ' * a}1:{b} 3:{c}\n" for a, b, c in rows)
    assert predict(old, "1 1:6\n0 1:1\n")[0] == ["1", "0"]
    assert "from 4 on" in predict(old, "1 2:6 4:1\n")[1]
    assert "from 0, but the training file from 1" in predict(old.replace("0:1 ", ""), old)[1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (csv(orders()) + f"{orders().price.sum()},,Total,,yes\n".encode(), "Row 152 holds totals"),
        (csv(orders()) + b"%d,,,%d,74\n" % (*orders()[["price", "lane"]].sum(),), "152 holds"),
        (csv(orders()).replace(b"\n", b"\nEUR,kg,Where?,No.,Late?\n", 1), "2 .* second heading"),
        (csv(orders()) * 2, "Row 152 repeats the header"),
        (zipped("a", "b"), "2 files"),
        (orders().to_json(orient="records"), "is JSON"),
        (binary(lambda buffer: np.save(buffer, np.ones(3))), "NumPy array"),
        (binary(lambda buffer: np.savez(buffer, np.ones(3))), "NumPy archive"),
        (binary(orders().to_feather), "Feather"),
        (binary(lambda buffer: orders().to_stata(buffer)), "Stata"),
        (binary(orders().to_pickle), "pickle"),
        (orders().to_html(), "HTML"),
        (b"\xd0\xcf\x11\xe0", "xls"),
        (binary(orders().to_parquet)[:-9], "damaged Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)  # fmt: skip
def test_refusals_name_their_cause(content, cause, command, file):
    status, _, err = command("certify", file(content), *QUICK)
    assert status == 2 and pd.Series([err]).str.contains(cause).all(), err


def test_lists_of_answers_are_not_silently_decimals(command, file):
    table = orders().drop(columns="weight").assign(lane=["1", "1,2", "3"] * 50)
    assert "'lane' is read with a decimal comma" in command("certify", file(csv(table)), *QUICK)[2]


@given(st.lists(st.text(alphabet='ab ,;"\n\t', max_size=12), min_size=1, max_size=4))
@settings(max_examples=20)
def test_any_valid_rfc_4180_file(command, file, notes):
    table = orders(30).assign(depot=(notes * 30)[:30])
    out = command("certify", file(csv(table, lineterminator="\r\n")), "--json", *QUICK)[1]
    assert (json.loads(out)["rows"], json.loads(out)["columns"]) == (30, 4)


@pytest.mark.parametrize("way", ["bz2", "xz", "zip", "xlsx", "Parquet"])
def test_limits_apply_once_unpacked(way, command, file, monkeypatch):
    table = file(WRITERS[way](pd.concat([orders(5)] * (600 if way == "xlsx" else 4000))))
    monkeypatch.setattr(limits, "memory", lambda: 25 * table.stat().st_size)
    assert "GB of memory" in command("certify", table)[2]


@pytest.mark.parametrize(("way", "library"), [("xlsx", "openpyxl"), ("Parquet", "pyarrow.parquet")])
def test_a_missing_extra_is_named(way, library, command, file, monkeypatch):
    table = file(WRITERS[way](orders()))
    monkeypatch.setitem(sys.modules, library, None)
    status, _, err = command("certify", table)
    assert status == 2 and f"gibbsbound[{way.lower()}]" in err


@pytest.mark.parametrize("layout", [None, "%d/%m/%Y %H:%M"])
def test_dates_and_durations_are_numbers_in_python_and_in_files(layout, predict):
    table = orders().assign(
        price=lambda t: pd.Timestamp("2021-01-01") + pd.to_timedelta(t.price, "h"),
        weight=lambda t: pd.to_timedelta(t.weight.round(), "min"),
    )
    with pytest.warns(gb.DataWarning, match="looks like a date"):
        made = gb.certify(table.iloc[:, :-1], table.late, seed=0, effort=0.02)
    assert made.encoding.categories[:2] == (None, None) and made.bound < 0.45
    early = table[table.price.dt.day < 13]
    found, _ = predict(csv(table, date_format=layout), csv(early, date_format=layout))
    assert found == list(made.single.predict(early))


def test_indexes_in_another_order_are_refused(reference):
    X, y = orders().iloc[:, :-1].sort_values("price"), orders().late
    for call in (
        gb.certify, gb.GibbsClassifier().fit, reference.single.error, reference.verify,
        lambda X, y: gb.srm(X, y, gb.Countable([lambda X: X.price > 5])),
        lambda X, y: gb.baselines.holdout(X, y, None),
    ):  # fmt: skip
        with pytest.raises(ValueError, match=r"same index in another order.*y\.loc\[X\.index\]"):
            call(X, y)
    assert reference.single.error(X, y.loc[X.index]) == reference.single.error(orders(), y)


@pytest.mark.parametrize(
    "titles", [[0, 1, 2], [2, 0, 1], [0.5, 1.5, 2.0], [(1, "a"), (1, "b"), (2, "a")]]
)
def test_names_that_are_not_text_still_match(titles):
    X, y = orders()[["price", "weight", "lane"]].set_axis(titles, axis=1), orders().late
    fitted = gb.GibbsClassifier(effort=0.02, seed=0).fit(X, y)
    for moved in (X.iloc[:, ::-1], X.sort_index(axis=1)):
        assert np.array_equal(fitted.decision_function(moved), fitted.decision_function(X))


def test_polars_frames_keep_their_names(reference):
    table = orders().astype({"lane": str})
    frame = polars.DataFrame(table.to_dict("list")).cast({"lane": polars.Categorical})
    fitted = gb.GibbsClassifier(effort=0.02, seed=0).fit(frame.drop("late"), frame["late"])
    assert fitted.certificate_.bound == reference.bound
    assert np.array_equal(reference.vote.shares(frame[:, ::-1]), reference.vote.shares(table))


@pytest.mark.filterwarnings("error::gibbsbound.DataWarning")
def test_few_training_rows_raise_no_false_alarm_of_drift():
    rng = np.random.default_rng(0)
    made = gb.certify(rng.standard_normal((24, 60)), [0, 1] * 12, seed=0, effort=0.02)
    new = rng.standard_normal((5000, 60))
    assert len(made.single.predict(new)) == 5000
    with pytest.warns(gb.DataWarning, match="far-out values"):
        made.single.predict(new + 50)
