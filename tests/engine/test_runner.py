"""One seed gives one result: on any threads or workers, and across kills."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from exact import line
from seeded import STUDIES, X, outcomes, y
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_info, threadpool_limits

import gibbsbound as gb
from gibbsbound import blas
from gibbsbound.arrays import digest
from gibbsbound.engine import jobs, progress

SPAWN = multiprocessing.get_context("spawn")


@pytest.fixture(scope="module")
def expected():
    return outcomes(n_jobs=1)


def test_threads_change_nothing_and_global_state_is_untouched(expected):
    before = digest(*np.random.get_state())  # noqa: NPY002
    assert outcomes(n_jobs=3) == expected
    assert digest(STUDIES["certify"](seed=6)) != expected[0]
    assert digest(*np.random.get_state()) == before  # noqa: NPY002


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_the_threads_of_blas_change_nothing_and_are_given_back():
    seen, particles = [], []
    model = gb.Features(FunctionTransformer(lambda X: seen.append(blas_threads()) or X))
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            seen.clear()
            particles.append(gb.certify(*line(600, 300), model, effort=0.05, seed=0).particles)
            assert {1} in seen and blas_threads() == {threads}
    assert np.array_equal(*particles)


def test_the_last_of_two_overlapping_studies_gives_them_back():
    first, second = blas.one_thread(), blas.one_thread()
    with threadpool_limits(2, "blas"):
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert blas_threads() == {1}
        assert blas_threads() == {2}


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


def test_no_writable_cache_directory(tmp_path):
    package = shutil.copytree(
        Path(gb.__file__).parent,
        tmp_path / "gibbsbound",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # A file where each directory would go defeats even root.
    for folder in ("engine", "kernels", "losses"):
        (blocker := package / folder / "__pycache__").touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocker / "none"))
    program = """
import gibbsbound as gb
from gibbsbound.losses import compiled
assert compiled.built_in("absolute").address
print(gb.certify([[1], [-1]] * 9, [1, 0] * 9, seed=0).bound)
"""
    out = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | places
    )
    bound = gb.certify([[1], [-1]] * 9, [1, 0] * 9, seed=0).bound
    assert float(out) == bound and not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("content", [b"", b"\x80\x05\x95\xff"], ids=["empty", "cut short"])
def test_a_damaged_cache_index_is_written_again(content, tmp_path):
    program = """
import kernel
from gibbsbound.losses import compiled
from gibbsbound.kernels import compiling
compiled.built_in("absolute")
print(compiling.compiled(kernel.double)(2))
"""
    (tmp_path / "kernel.py").write_text("def double(x):\n    return 2 * x\n")
    places = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run():
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=places)

    first, indexes = run(), list(tmp_path.rglob("*.nbi"))
    assert first == b"4\n" and len(indexes) == 2
    for index in indexes:
        index.write_bytes(content)
    assert run() == b"4\n" and all(index.read_bytes() != content for index in indexes)


def test_the_bar_shows_only_where_someone_watches(capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    gb.certify(X, y, effort=0.01)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    gb.certify(X, y, effort=0.01)
    out, err = capsys.readouterr()
    assert not out and "certifying" in err


QUICK = {"effort": 0.02, "seed": 0}


def test_a_dask_cluster_that_has_no_workers_yet(loopback):
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=0, processes=False, **loopback) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=200)
        with Client(cluster) as client:
            made = gb.certify(*line(60), executor=client, **QUICK)
            assert client.nthreads()
    assert made.bound == gb.certify(*line(60), **QUICK).bound
