"""The limits follow the machine."""

import pytest

from gibbsbound import limits


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "1000", "job/step/memory.max": "max",
                          "job/step/cpu.max": "50000 100000"}),
        ("4:memory:/job\n2:cpu,cpuacct:/job", {
            "memory/job/memory.limit_in_bytes": "1000", "cpu,cpuacct/job/cpu.cfs_quota_us": "100",
            "cpu,cpuacct/job/cpu.cfs_period_us": "100"}),
    ],
)  # fmt: skip
def test_limits_follow_the_process_own_control_group(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "GROUPS", tmp_path)
    monkeypatch.setattr(limits, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    assert (limits.memory(), limits.cores()) == (1000, 1)
