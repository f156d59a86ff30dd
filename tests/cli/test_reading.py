import gzip
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings, strategies as st
from sklearn.datasets import dump_svmlight_file

import gibbsbound as gb
from gibbsbound.cli.readers import dialect, reading
from gibbsbound.tables.conventions import Conventions

pytestmark = pytest.mark.filterwarnings("default::gibbsbound.DataWarning")


def csv(table, **options):
    return table.to_csv(index=False, **{"lineterminator": "\n"} | options)


def column(*arguments):
    return reading.read(*arguments).table({"v": "v"}, {}, Conventions()).columns[0].values


FORMS = {
    "semicolons": lambda t: csv(t, sep=";").encode(),
    "tabs": lambda t: csv(t, sep="\t").encode(),
    "spaces": lambda t: csv(t, sep=" ", na_rep="NA").encode(),
    "decimal commas": lambda t: csv(t, sep=";", decimal=",").encode(),
    "quoted decimal commas": lambda t: csv(t, decimal=",").encode(),
    "spaced decimal commas": lambda t: csv(
        t, sep=" ", decimal=",", na_rep="?", header=False
    ).encode(),
    "BOM": lambda t: csv(t).encode("utf-8-sig"),
    "UTF-16": lambda t: csv(t, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "Windows-1252": lambda t: csv(t).encode("cp1252"),
    "CRLF": lambda t: csv(t, lineterminator="\r\n").strip().encode(),
    "CR": lambda t: csv(t, lineterminator="\r").encode(),
    "gzip": lambda t: gzip.compress(csv(t).encode()),
    "no header": lambda t: csv(t, header=False).encode(),
    "titles": lambda t: f"Survey, spring\nby the clinic\n\n{csv(t)}".encode(),
    "padded titles": lambda t: f"Survey{',' * (t.shape[1] - 1)}\n{csv(t)}".encode(),
    "empty rows": lambda t: csv(t).replace("\n", "\n\n,,,,\n  \n", 9).encode(),
    "stray spaces": lambda t: csv(t, sep=";").replace(";", " ; ").replace("\n", " \n ").encode(),
    "trailing separators": lambda t: csv(t).replace("\n", ",\n").encode(),
    "all quoted": lambda t: csv(t, quoting=1).encode(),
    **{
        mark: lambda t, mark=mark: csv(t, na_rep=mark).encode() for mark in ("?", " ?", "NA", "N/A")
    },
}


@pytest.fixture
def run(command, tmp_path):
    """Certify a file's content, and return the JSON, or the error; and stderr."""

    def certify(content, *flags):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        status, out, err = command("certify", path, "--seed=0", "--effort=0.01", "--json", *flags)
        assert status in (0, 2)
        return (json.loads(out), err) if status == 0 else (None, err)

    return certify


def test_every_form_gives_the_clean_twins_certificate(run, wdbc, mixed):
    for table in (mixed, wdbc[0].assign(label=wdbc[1])[::3]):
        clean = run(csv(table))[0]
        assert clean["rows"] == len(table)
        assert [name for name, form in FORMS.items() if run(form(table))[0] != clean] == []


def test_the_command_and_python_agree(run, mixed):
    made = gb.certify(mixed.iloc[:, :-1], mixed.iloc[:, -1], seed=0, effort=0.01)
    facts, report = run(csv(mixed))
    assert facts["bound"] == made.bound and facts["columns"] == 4
    for phrase in ("160 rows", "2 numeric and 2 categorical", "17 missing", "'ill' ("):
        assert phrase in report


def test_libsvm(run, wdbc, tmp_path):
    X, y = wdbc[0].to_numpy(), np.where(wdbc[1] == "benign", -1, 1)
    dump_svmlight_file(X, y, str(tmp_path / "svm"), zero_based=False)
    content = (tmp_path / "svm").read_text()
    assert run(content.replace("\n", "\r\n"))[0] == run(csv(wdbc[0].assign(label=y)))[0]
    assert "row 2" in run(content.replace("1:20.57", "1:x"))[1]


def rows(template, number=12):
    return "".join(
        template.format(i=i, x=i % 5, c="ab"[i % 2], s="+-"[i % 2]) + "\n" for i in range(number)
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("v;c\n1.234,5;a\n2.000;b\n7;a\n", [1234.5, 2000, 7]),
        ('v,c\n"1,234.5",a\n"2,000",b\n.5,a\n', [1234.5, 2000, 0.5]),
        ("v;c\n1 234,5;a\n−2;b\n1,5e2;a\n", [1234.5, -2, 150]),
        ("v;c\n1,234;a\n2,000;b\n7;a\n", [1.234, 2, 7]),
        ('v,c\n"($1,234)",a\n-$2,b\n$ 7.5,a\n', [-1234, -2, 7.5]),
        ("v;c\n12,5 %;a\n-2%;b\n;a\n", [12.5, -2, np.nan]),
        ("v,c\n00202,a\n+1,b\n?,a\n", [202, 1, np.nan]),
        ("v,c\nTRUE,a\nfalse,b\n,a\n", [1, 0, np.nan]),
        ("   v    c\n  1.5\ta\n -2     b\n", [1.5, -2]),
        ('"v" "c"\n"1" 5 "a"\n"2" 6 "b"\n', [5, 6]),
        ('sep=;\nv;c\n1;"two\nlines"\n2;b\n', [1, 2]),
    ],
)
def test_numbers_as_people_write_them(content, expected, tmp_path):
    (tmp_path / "table").write_text(content)
    assert np.array_equal(column(tmp_path / "table"), expected, equal_nan=True)


@pytest.mark.parametrize(
    ("content", "flags", "facts"),
    [
        (
            rows("{i},{x},{x}").replace(",2\n", ",1\n"),
            ["--positive=1"],
            {"classes": ["1", "not 1"]},
        ),
        (rows("{i}.5,{c}"), [], {"rows": 12, "classes": ["a", "b"]}),
        (rows("{i}, ?, {x}, {s}"), ["--drop=1"], {"columns": 2, "classes": ["+", "-"]}),
        ("0,1,label\n" + rows("{i},{x},{c}"), [], {"rows": 12}),
        ("Kind,v\n" + rows("{c},{i}"), ["--label", "KIND"], {"classes": ["a", "b"]}),
        ("k,v\n" + rows("{c},{i}"), ["--label", "1"], {"classes": ["a", "b"]}),
        ("v,k\n" + rows("{i},{c}") + "1,\n2,NA\n3, A \n", [], {"rows": 13, "unlabelled_rows": 2}),
        ("v,k\n1,1\n2,1.0\n3,+1\n4,-1\n", [], {"classes": [-1, 1]}),
        ("v,k\n" + rows("{x},{c}") + "5more,a\n", ["--categorical", "v"], {"rows": 13}),
    ],
)
def test_quirks(run, content, flags, facts):
    found, report = run(content, *flags)
    assert found, report
    assert {name: found[name] for name in facts} == facts


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("title\n\nv,k\n" + rows("{i},{c}") + "1O,a\n", [], "'1O' in row 16, column 'v'"),
        ("v,k\n" + rows("{i},{c}") + "1_0,a\n", [], "'1_0' in row 14"),
        ("v,k\n" + rows("{i},{c}") + "inf,a\n", [], "'v' is infinite in row 14"),
        ("v,w,k\n" + rows("{i},{x},{c}") + "1,a\n", [], "Row 14 has 2 cells"),
        ("v,k\n" + rows("{i},{c}") + "1,5,a\n", [], "Row 14 has 3 cells"),
        ('v,k\n1,"a\n' + rows("{i},{c}"), [], "quote in row 2"),
        ("v\tk\n" + rows("{i},123\t{c}")[8:], [], "'1,123' in row 2, column 'v' could be"),
        ("v;w;k\n" + rows("{i},5;{x}.25;{c}"), [], "mixes decimal marks"),
        ("1,oops,3,a\n" + rows("{i},{x},{x},{c}"), [], "--header or --no-header"),
        ("v,v,k\n" + rows("{i},{x},{c}"), [], "'v' more than once"),
        ("v,k\n" + rows("{i},{i}.5"), [], "--loss squared"),
        ("v,outcome\n" + rows("{i},{c}"), ["--label=outcom"], "Did you mean 'outcome'"),
        ("v,k\n" + rows("{i},{c}"), ["--label=0"], "from 1 to 2"),
        ("v,k\n" + rows("{i},{c}"), ["--positive=c"], "not among"),
        ("v,k\n", [], "no rows"),
        ("", [], "empty"),
        (gzip.compress(rows("{i},{c}").encode(), mtime=0)[:-9], [], "gzip"),
        (b"PK\x03\x04", [], "damaged zip"),
        ("v,ü\n".encode() + b"1,\xe9\n", ["--encoding=utf-8"], "cannot be read as utf-8"),
    ],
)
def test_ambiguous_or_faulty_files(run, content, flags, cause):
    found, report = run(content, *flags)
    assert found is None and cause in report and report.count("\n") == 1


def test_changes_of_meaning_are_announced(run):
    assert "'A' is taken as the class 'a'" in run("v,k\n" + rows("{i},{c}") + "1,A\n")[1]
    assert "'z' has just one row, row 14" in run("v,k\n" + rows("{i},{c}") + "1,z\n")[1]
    half_words = "v,k\n" + rows("{x},{c}") + rows("low,{c}")
    assert "'low' in row 14, column 'v', is not a number" in run(half_words)[1]


CELLS = [
    "1",
    "2",
    "-0.5",
    "1,5",
    "1e400",
    "1e300",
    "",
    "?",
    "a",
    "b",
    " A",
    '"',
    "é",
    "1:2",
    "\n",
    "²",
]


@settings(max_examples=150)
@given(
    st.lists(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3), max_size=8),
    st.sampled_from(",;\t "),
    st.sampled_from([[], ["--header"], ["--no-header"]]),
    st.just(b"") | st.binary(max_size=4),
)
def test_any_file_gives_a_result_or_one_line(run, table, separator, flags, junk):
    text = "\n".join(separator.join([*row, "ab"[i % 2]]) for i, row in enumerate(table))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gb.DataWarning)
        found, report = run(text.encode() + junk, *flags)
    assert 0 < found["bound"] <= 1 if found else report.count("\n") == 1


@given(st.lists(st.floats(allow_infinity=False), min_size=2, max_size=20), st.sampled_from(".,"))
def test_numbers_survive_exactly(tmp_path, numbers, mark):
    table = pd.DataFrame({"v": [*numbers, 0.25], "k": "a"})
    (tmp_path / "table").write_text(csv(table, sep=";", decimal=mark))
    assert np.array_equal(column(tmp_path / "table", True), table["v"], equal_nan=True)


def test_valid_utf_8_is_never_taken_for_another_encoding():
    lines = [f"{n / 7},{'<b>病 $x^$' if n % 3 else '<script>'}" for n in range(900)]
    text = "\n".join(["marker,state", *lines])
    assert dialect.decode(text.encode(), "odd.csv") == (text, "UTF-8")


WESTERN = [
    "12°",
    "Zürich",
    "£5",
    "µg",
    "É",
    "text/html; charset=windows-1252",
    "charset=utf-8",
    "#",
]


@given(st.lists(st.sampled_from([*WESTERN, "−2", "→", "病"]), min_size=1, max_size=3))
@example(["12°"])
@example(["text/html; charset=windows-1252", "Zürich"])
def test_no_cell_changes_how_a_file_is_decoded(cells):
    text = "".join(f"{cell},{row % 2}\n" for row, cell in enumerate(cells * 40))
    for encoding in ["utf-8", "utf-8-sig", "utf-16", *["cp1252"] * (set(cells) <= set(WESTERN))]:
        assert dialect.decode(text.encode(encoding), "table.csv")[0] == text


def test_utf_16_without_a_bom_is_asked_about():
    content = "v,ü\n1,a\n".encode("utf-16-be")
    with pytest.raises(ValueError, match=r"--encoding.*utf-16"):
        dialect.decode(content, "table.csv")
    assert dialect.decode(content, "table.csv", "utf-16-be")[0] == "v,ü\n1,a\n"
