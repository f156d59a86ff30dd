"""A study goes on from its checkpoint as if it had never stopped."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from exact import line
from seeded import STUDIES, X, outcomes, y

import gibbsbound as gb
from gibbsbound.arrays import digest
from gibbsbound.engine import checkpoint, jobs, pilot


@pytest.fixture(scope="module")
def expected():
    return outcomes(n_jobs=1)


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
import sys; sys.path.insert(0, {str(Path(__file__).parent.parent)!r})
from exact import line
from gibbsbound.engine import checkpoint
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


def test_kills_at_random_moments(tmp_path):
    path, statuses = tmp_path / "state", []
    for delay in np.random.default_rng(0).uniform(0, 0.1, 3):
        with launch(path, 20) as process:
            time.sleep(delay)
            process.kill()
        statuses.append(process.returncode)
    assert statuses[0] == -signal.SIGKILL
    resumed = STUDIES["certify"](effort=20, checkpoint=path)
    assert np.array_equal(resumed, STUDIES["certify"](effort=20, seed=5))


def test_ctrl_c_ends_a_long_run(tmp_path):
    with launch(tmp_path / "state", 1000) as process:
        process.send_signal(signal.SIGINT)
        try:
            assert process.communicate(timeout=60)[1].rstrip().endswith("KeyboardInterrupt")
        finally:
            process.kill()


def test_ctrl_c_as_a_kernel_takes_its_generator_is_no_crash():
    program = """
import ctypes, signal, sys, threading
import numpy as np, gibbsbound as gb
signal.signal(signal.SIGINT, signal.default_int_handler)
cast = ctypes.cast

def interrupted(*arguments):
    if sys._getframe(1).f_code.co_qualname == "Energy.run":  # so Numba's own code is the caller
        if threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
    return cast(*arguments)

ctypes.cast, X = interrupted, np.random.default_rng(0).normal(size=(60, 2))
try:
    gb.certify(X, np.arange(60) % 2, seed=0, effort=0.02, strict=False)
except KeyboardInterrupt:
    print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True\n"


QUICK = {"seed": 0, "effort": 0.02, "n_jobs": 1}


HINGE = gb.CustomLoss(lambda score, y: max(0.0, 1.0 - y * score))


STEP = gb.CustomLoss(lambda score, y: 1.0 if score * y < 0 else 0.0)


def test_a_checkpoint_of_an_edited_loss_names_it(tmp_path):
    X, y = line(60)
    options = QUICK | {"checkpoint": tmp_path / "run"}
    gb.certify(X, y, loss=HINGE, **options)
    with pytest.warns(UserWarning, match=r"CustomLoss\(<lambda>\)"):
        again = gb.certify(X, y, loss=STEP, **options)
    assert again.log_z == gb.certify(X, y, loss=STEP, **QUICK).log_z


LONG = line(4000, 3)
PLANNED = {
    "near rows": lambda **o: gb.certify(*LONG, effort=0.05, **o),
    "subsets": lambda **o: gb.certify(*line(30_000, 40), effort=0.05, **o),
    "merged rows": lambda **o: gb.certify(np.sign(LONG[0]), LONG[1], effort=0.05, **o),
    "learned": lambda **o: gb.certify(X, y, gb.Linear(prior=gb.Learned()), effort=0.05, **o),
    "aimed": lambda **o: gb.certify(
        X, y, loss=gb.Balanced(miss_at_most={1: 0.5}), effort=0.05, **o
    ),
    "mixture": lambda **o: gb.sweep(
        X, y, gb.Mixture([gb.Linear(), gb.RBF(4)]), beta_max=30, effort=0.2, **o
    ),
    "compare": lambda **o: gb.compare(X, X[:, 0] + y, loss=gb.Squared(), effort=0.2, **o),
}


@pytest.mark.filterwarnings("ignore::gibbsbound.DataWarning")
@pytest.mark.parametrize("name", PLANNED)
def test_a_finished_checkpoint_needs_no_pilot_and_no_sampling(name, tmp_path, monkeypatch):
    plain = str(PLANNED[name](seed=1))
    assert str(PLANNED[name](seed=1, checkpoint=tmp_path / "run")) == plain
    monkeypatch.setattr(pilot.Pilot, "__init__", None)
    monkeypatch.setattr(jobs.Job, "advance", None)
    assert str(PLANNED[name](checkpoint=tmp_path / "run")) == plain


def test_a_checkpoint_of_an_edited_prior_starts_afresh(tmp_path):
    class Own:
        def latent(self, features):
            return gb.LatentPrior(np.zeros(7), widths, np.zeros(7))

    widths = np.ones(7)
    gb.certify(X, y, gb.Linear(prior=Own()), checkpoint=tmp_path / "run", **QUICK)
    widths[1] = 1.01
    with pytest.warns(UserWarning, match="never mixed"):
        again = gb.certify(X, y, gb.Linear(prior=Own()), checkpoint=tmp_path / "run", **QUICK)
    assert again.log_z == gb.certify(X, y, gb.Linear(prior=Own()), **QUICK).log_z
