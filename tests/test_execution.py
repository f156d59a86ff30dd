"""One seed gives one result: on any threads or workers, and across kills."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from exact import line

import gibbsbound as gb
from gibbsbound.arrays import digest
from gibbsbound.samplers import checkpoint, jobs, progress

X, y = line(300, 6)
SPAWN = multiprocessing.get_context("spawn")
STUDIES = {
    "certify": lambda **options: gb.certify(X, y, **options).particles,
    "sweep": lambda **options: gb.sweep(X, y, **options).density.log_masses,
    "sample": lambda **options: gb.sample(X, y, beta=100, **options).coefficient_draws,
}


def outcomes(**options):
    return [digest(study(seed=5, **options)) for study in STUDIES.values()]


@pytest.fixture(scope="module")
def expected():
    return outcomes(n_jobs=1)


def test_threads_change_nothing_and_global_state_is_untouched(expected):
    before = digest(*np.random.get_state())  # noqa: NPY002
    assert outcomes(n_jobs=3) == expected
    assert digest(STUDIES["certify"](seed=6)) != expected[0]
    assert digest(*np.random.get_state()) == before  # noqa: NPY002


def test_a_drawn_seed_is_recorded():
    first = gb.certify(X, y, effort=0.01)
    assert gb.certify(X, y, effort=0.01, seed=first.seed).bound == first.bound


def test_studies_from_several_threads_at_once(expected):
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: outcomes(), range(3))) == [expected] * 3
        assert outcomes(executor=pool) == expected


def test_processes_even_when_one_dies(expected):
    with ProcessPoolExecutor(2, SPAWN) as pool:
        assert outcomes(executor=pool) == expected
        pool.submit(os._exit, 1)
        with pytest.warns(RuntimeWarning, match="worker died"):
            assert outcomes(executor=pool) == expected


def die_in_mid_run(marker):
    """Make the first worker that has done part of a job kill itself."""
    advance = jobs.Job.advance

    def fatal(job, target):
        advance(job, target)
        try:
            os.mkdir(marker)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    jobs.Job.advance = fatal


def test_processes_when_one_is_killed_in_mid_run(expected, tmp_path):
    with (
        ProcessPoolExecutor(2, SPAWN, die_in_mid_run, (str(tmp_path / "died"),)) as pool,
        pytest.warns(RuntimeWarning, match="worker died"),
    ):
        assert outcomes(executor=pool) == expected
    assert (tmp_path / "died").exists()


@pytest.mark.filterwarnings("ignore:The executor lost")
def test_dask_even_when_a_worker_is_killed(expected, tmp_path, loopback):
    from distributed import Client

    with Client(n_workers=2, silence_logs=50, **loopback) as client:
        assert outcomes(executor=client) == expected
        client.run(die_in_mid_run, str(tmp_path / "died"))
        assert outcomes(executor=client) == expected
    assert (tmp_path / "died").exists()


@pytest.mark.parametrize("name", STUDIES)
def test_resuming_after_interrupts(name, expected, tmp_path, monkeypatch):
    path, save, saves = tmp_path / "state", checkpoint.Checkpoint.save, []

    def interrupted(self, name, jobs):
        save(self, name, jobs)
        saves.append(sum(job.done for job in jobs))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "save", interrupted)
        patch.setattr(checkpoint, "INTERVAL_SECONDS", 0)
        patch.setattr(jobs, "CHUNK_CELLS", 3e7)
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                STUDIES[name](seed=5, checkpoint=path)
    assert saves[0] < saves[1] < saves[2]
    advance, starts = jobs.Job.advance, {}

    def watched(job, target):
        starts.setdefault(job, job.done)
        advance(job, target)

    monkeypatch.setattr(jobs.Job, "advance", watched)
    assert digest(STUDIES[name](checkpoint=path)) == expected[list(STUDIES).index(name)]
    assert any(starts.values()), "it began again"


def test_a_checkpoint_of_another_run_is_refused(tmp_path):
    path, options = tmp_path / "state", {"seed": 1, "effort": 0.01}
    gb.certify(X, y, checkpoint=path, **options)
    before = path.read_bytes()
    for cause, rows, changes in (
        ("data", (X, -y), {}),
        ("seed", (X, y), {"seed": 2}),
        ("delta", (X, y), {"delta": 0.1}),
        ("model", (X, y, gb.Linear(prior=gb.Gaussian(np.ones(7)))), {}),
    ):
        with pytest.raises(ValueError, match=f"other {cause}"):
            gb.certify(*rows, checkpoint=path, **options | changes)
    with pytest.raises(ValueError, match="not a gibbsbound result"):
        gb.load(path)
    assert path.read_bytes() == before


def launch(path, effort):
    program = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})
from exact import line
from gibbsbound.samplers import checkpoint
import gibbsbound as gb
import signal; signal.signal(signal.SIGINT, signal.default_int_handler)  # `&` would ignore it
checkpoint.INTERVAL_SECONDS = 0.05
gb.certify(*line(300, 6), seed=5, effort={effort}, checkpoint={str(path)!r})
"""
    stamp = path.stat().st_mtime_ns if path.exists() else 0
    process = subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE, text=True)
    while process.poll() is None:
        if path.exists() and path.stat().st_size > 5000 and path.stat().st_mtime_ns > stamp:
            break
        time.sleep(0.005)
    return process


def test_five_kills_at_random_moments(tmp_path):
    path, statuses = tmp_path / "state", []
    for delay in np.random.default_rng(0).uniform(0, 0.1, 5):
        with launch(path, 60) as process:
            time.sleep(delay)
            process.kill()
        statuses.append(process.returncode)
    assert statuses[0] == -signal.SIGKILL
    resumed = STUDIES["certify"](effort=60, checkpoint=path)
    assert np.array_equal(resumed, STUDIES["certify"](effort=60, seed=5))


def test_ctrl_c_ends_a_long_run(tmp_path):
    with launch(tmp_path / "state", 1000) as process:
        process.send_signal(signal.SIGINT)
        try:
            assert process.communicate(timeout=60)[1].rstrip().endswith("KeyboardInterrupt")
        finally:
            process.kill()


def test_no_writable_cache_directory(tmp_path):
    package = shutil.copytree(
        Path(gb.__file__).parent,
        tmp_path / "gibbsbound",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # A file where each directory would go defeats even root.
    (blocker := package / "samplers" / "__pycache__").touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocker / "none"))
    program = """
import gibbsbound as gb
print(gb.certify([[1], [-1]] * 9, [1, 0] * 9, seed=0).bound)
"""
    out = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | places
    )
    bound = gb.certify([[1], [-1]] * 9, [1, 0] * 9, seed=0).bound
    assert float(out) == bound and not list(tmp_path.rglob("*.nbi"))


def test_the_bar_shows_only_where_someone_watches(capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    gb.certify(X, y, effort=0.01)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    gb.certify(X, y, effort=0.01)
    out, err = capsys.readouterr()
    assert not out and "certifying" in err
