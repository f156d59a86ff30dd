"""Numba's cache on disk never outlives an edit."""

import shutil
import subprocess
import sys
from pathlib import Path

import gibbsbound as gb
from gibbsbound.kernels import compiling

PACKAGE = Path(gb.__file__).parent
# The loop is in energy.py and the move in two_classes.py, which both stay as they are.
PROGRAM = """
import numpy as np
from gibbsbound import ZeroOne
from gibbsbound.kernels.energy import Energy, aligned
from gibbsbound.kernels.two_classes import TwoClasses
data = TwoClasses(aligned(1, 64) + 1, aligned(1, 64), np.zeros(1), 64, 1, None, False)
print(int(Energy(data, ZeroOne(), None, 64, 1, 1).totals(np.ones((1, 1)))[0]))
"""


def test_editing_a_callee_in_another_file_recompiles_its_callers(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    ignored = shutil.ignore_patterns("__pycache__")
    callee = (
        shutil.copytree(PACKAGE, tmp_path / "gibbsbound", ignore=ignored) / "kernels/counting.py"
    )

    def errors():
        return int(subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path))

    assert errors() == 0
    [index] = tmp_path.rglob("*.nbi")
    callee.write_text(callee.read_text("utf-8").replace("int32) <= 0", "int32) > 0"), "utf-8")
    assert errors() == 64
    assert not index.exists() and len(list(tmp_path.rglob("*.nbi"))) == 1


def test_every_file_with_compiled_code_is_in_the_stamp():
    compiled = {
        path
        for path in PACKAGE.rglob("*.py")
        if "singledispatch" in (text := path.read_text("utf-8")) or "kernels.compiling" in text
    }
    assert len(compiled) > 10 and compiled <= set(compiling.SOURCES)


def test_processes_that_save_at_once_cannot_mix_their_kernels(tmp_path, monkeypatch):
    (tmp_path / "kernel.py").write_text("def double(x):\n    return 2 * x\n")

    def double(value, cache):
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / cache))
        program = (
            "import kernel; from gibbsbound.kernels.compiling import compiled\n"
            f"print(compiled(kernel.double)({value}))"
        )
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)

    # Neither sees the other's files. One is the last to write code, and the other an index.
    double(1.25, "first"), double(1, "second")
    ignored = shutil.ignore_patterns("*.nbi")
    shutil.copytree(tmp_path / "second", tmp_path / "first", ignore=ignored, dirs_exist_ok=True)
    assert float(double(1.25, "first")) == 2.5


def test_a_seed_gives_the_same_run_whatever_was_compiled_before(tmp_path, monkeypatch):
    program = (
        "import numpy as np, gibbsbound as gb\n"
        "X = np.random.default_rng(0).normal(size=(80, 4))\n"
        "made = gb.certify(X[:, 1:], X.sum(axis=1) > 0, seed=0, effort=0.1)\n"
        "print(made.log_z, made.digest)"
    )

    def run(before, cache):
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / cache))
        return subprocess.check_output([sys.executable, "-c", before + program], text=True)

    # These are the options that a user's own loss is compiled with.
    users = "import numba; numba.njit(error_model='numpy')(lambda x: x**2)(1.0)\n"
    assert run(users, "second") == run("", "first")
