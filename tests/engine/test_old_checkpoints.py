"""A checkpoint from another release is never harmed, and its call still finishes."""

import shutil

import pytest
from fixtures.release_1 import record

ROWS = record.table()
X, y = ROWS[record.NUMBERS], ROWS["state"]


@pytest.mark.parametrize("folder", ["release_1", "checkpoints_2", "format_3"])
@pytest.mark.parametrize("name", record.INTERRUPTED)
def test_the_run_starts_again_from_its_seed(name, folder, tmp_path):
    old, path = record.HERE.parent / folder / f"{name}.checkpoint", tmp_path / "run"
    shutil.copy(old, path)
    study = record.INTERRUPTED[name]
    with pytest.warns(UserWarning, match="another release"):
        first = study(X, y, checkpoint=path)
    assert str(first) == str(study(X, y, seed=3)) == str(study(X, y, checkpoint=path))
    assert path.read_bytes() == old.read_bytes() and len(list(tmp_path.iterdir())) == 2
