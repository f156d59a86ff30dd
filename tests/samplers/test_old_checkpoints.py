"""Every format of checkpoint resumes, whatever the present policy is."""

import json
import shutil

import numpy as np
import pytest
from fixtures.release_1 import record

from gibbsbound.samplers import jobs, old_checkpoints
from gibbsbound.samplers.policy import Pace, Policy

ROWS = record.table()
X, y = ROWS[record.NUMBERS], ROWS["state"]


@pytest.fixture
def another_policy(monkeypatch):
    def changed(value):
        if isinstance(value, tuple):
            return (Pace._make if isinstance(value, Pace) else tuple)(map(changed, value))
        return value + 1 if isinstance(value, int) else 1.2 * value

    for name, value in vars(Policy).copy().items():
        if name.isupper():
            monkeypatch.setattr(Policy, name, changed(value))


@pytest.mark.parametrize("folder", ["release_1", "checkpoints_2", "format_3"])
@pytest.mark.parametrize("name", record.INTERRUPTED)
def test_an_interrupted_run_ends_as_it_would_have(
    name, folder, another_policy, tmp_path, monkeypatch
):
    folder = record.HERE.parent / folder
    expected = json.loads((folder / "expected.json").read_text())
    path = shutil.copy(folder / f"{name}.checkpoint", tmp_path)
    if record.rounding() != expected["rounding"]:
        # This machine's plan differs in its last bits, so it has another digest.
        with np.load(path) as file:
            [stored] = [key.split(".")[0] for key in file if key.endswith(".0.words")]
        monkeypatch.setattr(old_checkpoints.Replayed, "_name", lambda *_: stored)
    advance, starts = jobs.Job.advance, {}

    def watched(job, *arguments):
        starts.setdefault(job, job.done)
        advance(job, *arguments)

    monkeypatch.setattr(jobs.Job, "advance", watched)
    resumed = record.INTERRUPTED[name](X, y, checkpoint=path)
    assert (
        resumed.seed == 3 and starts and all(0 < done < job.units for job, done in starts.items())
    )
    log_z = resumed.log_z if name == "certify" else resumed.at(9).log_z
    assert log_z == pytest.approx(expected["log_z"][name], rel=1e-6)


def test_the_changed_policy_would_have_shown(another_policy):
    expected = json.loads((record.HERE / "expected.json").read_text())["log_z"]["certify"]
    assert record.INTERRUPTED["certify"](X, y, seed=3).log_z != pytest.approx(expected, rel=1e-4)


def test_an_old_file_of_another_plan_starts_afresh(tmp_path, monkeypatch):
    path = shutil.copy(record.HERE.parent / "checkpoints_2/certify.checkpoint", tmp_path)
    monkeypatch.setitem(old_checkpoints.POLICIES, 2, {"ACCEPTANCE": 0.3})
    with pytest.warns(UserWarning, match="planned differently"):
        resumed = record.INTERRUPTED["certify"](X, y, checkpoint=path)
    monkeypatch.setattr(Policy, "ACCEPTANCE", 0.3)
    assert resumed.log_z == record.INTERRUPTED["certify"](X, y, seed=3).log_z
