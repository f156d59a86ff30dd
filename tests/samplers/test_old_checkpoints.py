"""Checkpoints of formats 1 and 2 resume, whatever the present policy is."""

import json
import shutil
from pathlib import Path

import pytest
from fixtures.release_1 import record

import gibbsbound as gb
from gibbsbound.samplers import jobs

ROWS = record.table()


X, y = ROWS[record.NUMBERS], ROWS["state"]


@pytest.mark.parametrize("format_", ["release_1", "checkpoints_2"])
@pytest.mark.parametrize("name", record.INTERRUPTED)
def test_a_released_checkpoint_resumes_and_does_not_restart(name, format_, tmp_path, monkeypatch):
    folder = record.HERE.parent / format_
    expected = json.loads((folder / "expected.json").read_text())
    advance, starts = jobs.Job.advance, {}

    def watched(job, *arguments):
        starts.setdefault(job, job.done)
        advance(job, *arguments)

    monkeypatch.setattr(jobs.Job, "advance", watched)
    path = shutil.copy(folder / f"{name}.checkpoint", tmp_path)
    resumed = record.INTERRUPTED[name](X, y, checkpoint=path)
    assert resumed.seed == 3
    if record.rounding() != expected["rounding"]:
        pytest.skip("This machine rounds differently, so its pilot makes another plan.")
    assert starts and all(0 < done < job.units for job, done in starts.items())
    log_z = resumed.log_z if name == "certify" else resumed.at(9).log_z
    assert log_z == pytest.approx(expected["log_z"][name], rel=1e-6)


FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.filterwarnings("ignore:.*planned differently")
def test_a_checkpoint_of_format_1_is_accepted(tmp_path):
    path = shutil.copy(FIXTURES / "format_1.checkpoint", tmp_path)
    rows = [[row % 7, row % 11] for row in range(60)]
    labels = [first > second for first, second in rows]
    resumed = gb.certify(rows, labels, particles=8, effort=0.01, checkpoint=path)
    again = gb.certify(rows, labels, particles=8, effort=0.01, checkpoint=path)
    assert resumed.seed == 7 and resumed.bound == again.bound and resumed.verify(rows, labels)
