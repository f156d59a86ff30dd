import dataclasses
import datetime
import enum
import errno
import json
import os
import pickle
import shutil
import sys
from decimal import Decimal
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from exact import line
from fixtures import calibrations, kinds, own_steps, problems, validations
from fixtures.format_2 import record as format_2
from fixtures.format_3 import record_models as models
from hypothesis import given, strategies as st
from sklearn.tree import DecisionTreeRegressor

import gibbsbound as gb
from gibbsbound import output
from gibbsbound.storage import forms, trees
from gibbsbound.storage.migrations import FORMAT_VERSION

FIXTURES = Path(__file__).parent.parent / "fixtures"
pytestmark = pytest.mark.filterwarnings(
    "ignore::gibbsbound.ConvergenceWarning", "ignore:.*repeat an earlier row"
)

SMALL = {"seed": 2**100, "effort": 0.016}
STUDIES = {
    "certificate": lambda X, y: gb.certify(X, y, particles=8, **SMALL),
    "path": lambda X, y: gb.sweep(X, y, beta_max=4, **SMALL),
    "posterior": lambda X, y: gb.sample(X, y, beta=9, draws=5, method="metropolis", **SMALL),
    "comparison": lambda X, y: gb.compare(X[["age"]], y, **SMALL),
    "classes": lambda X, y: gb.srm(X, y, [gb.Linear()], validation=(X, y), **SMALL),
    "rules": lambda X, y: gb.srm(X, y, gb.Rules(terms=1, depth=1), seed=1),
    "exact": lambda X, y: gb.sweep(X, y, gb.Rules(terms=1, depth=1), seed=1),
}


@pytest.mark.parametrize("name", STUDIES)
def test_every_result_comes_back_whole(name, mixed, tmp_path):
    result = STUDIES[name](mixed.iloc[:, :-1], mixed.iloc[:, -1])
    result.save(tmp_path / "first.nc")
    loaded = gb.load(tmp_path / "first.nc")
    assert type(loaded) is type(result) and str(loaded) == str(result)
    assert (loaded.seed, loaded.settings) == (result.seed, result.settings)
    loaded.save(tmp_path / "second.nc")
    with xr.open_dataset(tmp_path / "first.nc", engine="h5netcdf") as first:
        assert first.attrs["format_version"] == 8 and first.attrs["seed"] == str(result.seed)
        assert first.identical(xr.load_dataset(tmp_path / "second.nc", engine="h5netcdf"))
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


@pytest.mark.parametrize("name", STUDIES)
def test_files_of_format_1_still_open(name):
    expected = json.loads((FIXTURES / "format_1.json").read_text())[name]
    loaded = gb.load(FIXTURES / f"format_1_{name}.nc")
    for attribute, value in expected.items():
        found = loaded
        for part in attribute.split("."):
            found = getattr(found, part)
        assert found == pytest.approx(value)


def test_a_loaded_certificate_predicts_exactly(mixed, tmp_path):
    X = mixed.iloc[:, :-1].set_axis(["a/b", "=1+1", "<b>$x_$", "manifest\0"], axis=1)
    y = mixed["outcome"].map({"ill": "ü/\n", "well": "<i>"})
    made = gb.certify(X, y, gb.Polynomial(2), effort=0.02, seed=0)
    made.save(tmp_path / "model.nc")
    loaded = gb.load(tmp_path / "model.nc")
    assert np.array_equal(loaded.vote.shares(X), made.vote.shares(X))
    assert np.array_equal(loaded.single.predict(X), made.single.predict(X))
    assert np.array_equal(loaded.gibbs.predict(X, seed=1), made.gibbs.predict(X, seed=1))
    assert loaded.single.coefficients.equals(made.single.coefficients) and loaded.verify(X, y)


def test_a_users_function_is_saved_by_name_only(tmp_path):
    X, y = line(50)
    made = gb.srm(X, y, gb.Countable({"first": lambda X: X[:, 0] > 0}))
    made.save(tmp_path / "rule.nc")
    loaded = gb.load(tmp_path / "rule.nc")
    assert (loaded.chosen, loaded.bound) == ("first", made.bound)
    with pytest.raises(ValueError, match="no code"):
        loaded.rule.predict(X)


def test_foreign_newer_and_edited_files(tmp_path):
    path = tmp_path / "file.nc"
    for write in (xr.Dataset({"a": 1}).to_netcdf, lambda path: path.write_text("a,b\n")):
        write(path)
        with pytest.raises(ValueError, match="not a gibbsbound result"):
            gb.load(path)
    shutil.copy(FIXTURES / "format_1_certificate.nc", path)
    with h5py.File(path, "r+") as file:
        file["manifest"][40] = 0
    with pytest.raises(ValueError, match="damaged"):
        gb.load(path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(ValueError, match=r"newer.*Upgrade"):
        gb.load(path)


@given(st.floats(0, 1, exclude_max=True), st.none() | st.integers(1, 255))
def test_damage_is_reported_or_harmless(tmp_path, place, flip):
    original = FIXTURES / "format_1_certificate.nc"
    content = bytearray(original.read_bytes())
    if flip is None:
        del content[int(place * len(content)) :]
    else:
        content[int(place * len(content))] ^= flip
    (tmp_path / "damaged.nc").write_bytes(content)
    try:
        assert str(gb.load(tmp_path / "damaged.nc")) == str(gb.load(original))
    except ValueError as error:
        assert "damaged" in str(error)


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = tmp_path / "model.nc"
    path.write_text("precious")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        gb.load(FIXTURES / "format_1_certificate.nc").save(path)
    assert path.read_text() == "precious" and list(tmp_path.iterdir()) == [path]
    monkeypatch.setattr(output, "SPARE_BYTES", 10**30)
    with pytest.raises(OSError, match="disk is full"):
        output.check_writable(path)


@pytest.mark.parametrize("folder", [f"format_{number}" for number in (2, 3, 5, 6, 7, 8)])
@pytest.mark.parametrize("name", format_2.STUDIES)
def test_files_of_later_formats_still_open(name, folder):
    loaded = gb.load(FIXTURES / folder / f"{name}.nc")
    expected = json.loads((FIXTURES / folder / "expected.json").read_text())[name]
    assert format_2.figures(loaded) == pytest.approx(expected)
    if name == "many_classes":
        assert loaded.verify(format_2.X, format_2.ROWS["town"]) and "Brier" in str(loaded)


KINDS = [
    pytest.param(path.parent, name, figures, id=f"{path.parent.name}-{name}")
    for path in sorted(FIXTURES.glob("*/expected_kinds.json"))
    for name, figures in json.loads(path.read_text()).items()
]


@pytest.mark.filterwarnings("ignore:This file was saved under")
@pytest.mark.parametrize(("folder", "name", "expected"), KINDS)
def test_every_kind_in_every_format_opens_whole(folder, name, expected, tmp_path):
    first = gb.load(folder / f"{name}.nc")
    first.save(tmp_path / "again.nc")
    loaded = gb.load(tmp_path / "again.nc")
    assert kinds.figures(loaded) == pytest.approx(expected) and str(loaded) == str(first)
    if isinstance(loaded, gb.Certificate) or name.startswith("proven"):
        groups = kinds.GROUPS if loaded.grouped else None
        assert loaded.verify(kinds.X, kinds.STUDIES[name][0], groups=groups)


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/from_a_file.nc")), ids=lambda p: p.parent.name
)
def test_a_model_that_the_command_saved_still_reads_its_file(path, command):
    assert command("verify", path, kinds.TABLE)[0] == 0


@pytest.mark.parametrize(
    "folder", [FIXTURES / "format_7", FIXTURES / "format_8"], ids=os.path.basename
)
@pytest.mark.parametrize("name", problems.STUDIES)
def test_the_results_of_problems_and_own_losses_open_whole(name, folder):
    expected = json.loads((folder / "expected_problems.json").read_text())[name]
    loaded = gb.load(folder / f"{name}.nc", function=problems.STUDIES[name][0])
    assert problems.figures(name, loaded) == pytest.approx(expected)


@pytest.mark.parametrize(
    "folder", [FIXTURES / "format_7", FIXTURES / "format_8"], ids=os.path.basename
)
@pytest.mark.parametrize("name", calibrations.STUDIES)
def test_calibrations_and_quantiles_open_whole(name, folder):
    expected = json.loads((folder / "expected_calibrations.json").read_text())[name]
    assert calibrations.figures(gb.load(folder / f"{name}.nc")) == pytest.approx(expected)


@pytest.mark.parametrize("name", validations.STUDIES)
def test_certificates_of_columns_and_lists_open_whole(name):
    expected = json.loads((FIXTURES / "format_8/expected_validations.json").read_text())[name]
    loaded = gb.load(FIXTURES / f"format_8/{name}.nc")
    assert validations.figures(loaded) == expected
    assert loaded.verify(validations.TABLE, validations.STUDIES[name][0])


@pytest.mark.filterwarnings("ignore::gibbsbound.DataWarning", "ignore:.* is not saved")
def test_a_digest_survives_a_file_and_tells_models_apart(tmp_path):
    made = {name: study(kinds.X, y) for name, (y, study) in list(kinds.STUDIES.items())[:5]}
    made["own steps"] = gb.certify(kinds.X, kinds.y, gb.Features(own_steps.STEPS), **kinds.FEW)
    for depth in (1, 2):
        tree = DecisionTreeRegressor(max_depth=depth).fit(kinds.X[:40], kinds.AMOUNTS[:40])
        made[depth] = gb.certify_fitted(tree, kinds.X[40:], kinds.AMOUNTS[40:])
    for certificate in made.values():
        certificate.save(tmp_path / "model.nc")
        loaded = gb.load(tmp_path / "model.nc", transformer=own_steps.STEPS)
        assert loaded.digest == certificate.digest
    assert len({certificate.digest for certificate in made.values()}) == len(made)


def stored_objects(node):
    if isinstance(node, dict) and "fields" in node:
        yield node["type"], set(node["fields"])
    for part in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from stored_objects(part)


def test_the_forms_are_those_of_the_newest_fixtures():
    seen = {}
    for path in (FIXTURES / f"format_{FORMAT_VERSION}").glob("*.nc"):
        with h5py.File(path) as file:
            seen |= stored_objects(json.loads(file["manifest"][...].tobytes()))
    only_in_checkpoints = {"findings", "forecast", "sketch", "survey"}
    assert seen == {
        tag: set(forms.attributes(tag)) for tag in forms.FORMS.keys() - only_in_checkpoints
    }
    assert all(forms.tag_of(forms.type_of(tag)) == tag for tag in forms.FORMS)


def test_renaming_an_attribute_changes_no_file(monkeypatch):
    @dataclasses.dataclass
    class Renamed:
        level: float

    stored = trees.encode(gb.claims.Coverage(0.8), {}, "")
    monkeypatch.setitem(forms.FORMS, "coverage", forms.Form("", "share=level"))
    monkeypatch.setattr(forms, "type_of", lambda tag: Renamed)
    monkeypatch.setattr(forms, "tag_of", lambda kind: "coverage")
    assert trees.decode(stored, {}) == Renamed(0.8) and trees.encode(Renamed(0.8), {}, "") == stored


QUICK = {"effort": 0.02, "seed": 0}


Grade = enum.Enum("Grade", ["LOW", "HIGH"])


@pytest.mark.parametrize(
    "pair",
    [
        np.array([b"fail", b"pass"]), np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
        np.array([1, 2], "timedelta64[ns]"), pd.date_range("2020", periods=2, tz="Europe/Oslo"),
        [datetime.date(2020, 1, 1), datetime.time(3)], [Decimal("0.1"), Decimal("0.2")],
        pd.interval_range(0, 2), pd.period_range("2020", periods=2, freq="Q"), list(Grade),
        pd.Series([(1, "a"), (2, b"b")]),
    ],
    ids=lambda pair: type(pair[0]).__name__,
)  # fmt: skip
def test_labels_of_any_type_survive_a_file(pair, tmp_path):
    X, signs = line(60)
    y = pd.Series(pair).iloc[(signs > 0).astype(int)].to_numpy()
    made = gb.certify(X, y, **QUICK)
    made.save(tmp_path / "model.nc")
    loaded = gb.load(tmp_path / "model.nc")
    assert loaded.classes == made.classes and loaded.verify(X, y)
    assert list(map(type, loaded.classes)) == list(map(type, made.classes))
    assert np.mean(loaded.vote.predict(X) != y) == made.vote.error(X, y) < 0.3


def test_a_missing_library_is_not_a_damaged_file(tmp_path, monkeypatch):
    gb.certify(*line(40), **QUICK).save(tmp_path / "model.nc")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match="h5py"):
        gb.load(tmp_path / "model.nc")


@pytest.mark.filterwarnings(
    "ignore:This file was saved under", "ignore::gibbsbound.DataWarning", "ignore:.* is not saved"
)
@pytest.mark.parametrize("folder", [f"format_{number}" for number in range(3, 9)])
@pytest.mark.parametrize("name", models.STUDIES)
def test_files_with_a_users_model_still_open(name, folder, tmp_path):
    _, rows, function = models.STUDIES[name]
    expected = json.loads((FIXTURES / folder / "expected_models.json").read_text())[name]
    first = gb.load(FIXTURES / folder / f"{name}.nc", function=function)
    first.save(tmp_path / "again.nc")
    for loaded in first, gb.load(tmp_path / "again.nc", function=function):
        assert models.figures(loaded, rows[0]) == pytest.approx(expected)
        assert str(loaded) == str(first)
        if isinstance(loaded, gb.Certificate):
            groups = models.GROUPS if loaded.grouped else None
            assert loaded.verify(*rows, groups=groups) and loaded.check(*rows, groups=groups)
            if loaded is first:
                loaded.report(tmp_path / "page.html")
        elif name == "tested_comparison":
            assert loaded.bayes.clipped_test_error > 0 and loaded.plot().has_data()
            assert (loaded.bayes.test_error is None) == (folder == "format_3")


@pytest.mark.parametrize("folder", [f"format_{number}" for number in range(3, 9)])
def test_files_that_hold_prior_rows_in_the_place_of_code_still_open(folder):
    loaded = gb.load(FIXTURES / folder / "own_steps.nc", transformer=own_steps.STEPS)
    expected = json.loads((FIXTURES / folder / "own_steps.json").read_text())
    assert kinds.figures(loaded) == pytest.approx(expected) and loaded.verify(kinds.X, kinds.y)
