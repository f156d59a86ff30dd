"""Deliberately broken code, made by editing the real source, for the tests to catch.

All the faults of the kernels are in one copy of them, behind a switch that is read as they run. So
each type of rows is compiled once, and is cached on disk like the real one.
"""

import importlib
import inspect
import shutil
import sys
import tempfile
import types
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from llvmlite import binding, ir
from numba import int64
from numba.extending import intrinsic

from gibbsbound.arrays import digest
from gibbsbound.engine import annealing, loops
from gibbsbound.kernels import compiling, energy

REDRAW = "{0}if BROKEN:\n{0}    redraw_length(position, rng)\n{0}    {1}\n"
# The file, some text in it, and what takes its place. BROKEN is true while that fault is on.
FAULTS = {
    "no accept step": ("counting", "if beta * (proposed", "if BROKEN or beta * (proposed"),
    "weighting after the move": ("loops", "moves = trace[0]", "moves = trace[-1 if BROKEN else 0]"),
    "swaps always accepted": ("loops", "if rng.random() < ch", "if BROKEN or rng.random() < ch"),
    "no Hamiltonian accept step": ("hamiltonian", "if beta * (", "if BROKEN or beta * ("),
    "no accept step under a real loss": ("rough", "if gain +", "if (9 if BROKEN else gain) +"),
    "rounding left at a spike": ("rough", "or after != 0)", "or after != 0 or BROKEN)"),
    "a fresh total unweighted": ("loops", "-= first_beta *", "-= (not BROKEN) * first_beta *"),
    "no Jacobian": ("proposals", "+ log_jacobian", "+ (not BROKEN) * log_jacobian"),
    "far rows unchecked": ("screened", "if first_beta * far", "if not BROKEN and first_beta * far"),
    "axes in one order": ("screened", "rng.random() < 0.5", "rng.random() < 0.5 and not BROKEN"),
    "headings kept on refusal": ("screened", "-before[1,", "(1 if BROKEN else -1) * before[1,"),
    # Before the first move, annealing would weight the change in the total, and stay unbiased.
    "radius redrawn under a smooth loss": (
        "hamiltonian", "        trace[move] = total\n",
        REDRAW.format(8 * " ", "total = slope(target, position, scratch, gradient)")
        + "        trace[move] = total\n",
    ),
    "a network's radius redrawn": (
        "network_steps", "totals[start:],\n        )  # fmt: skip\n",
        "totals[start:],\n        )\n"
        + REDRAW.format(8 * " ", "totals[-1] = measure(network, position, scratch)"),
    ),
    "no accept step for a unit": ("network_steps", "if (first_beta", "if BROKEN or (first_beta"),
    "no accept step for a formula": ("turned", "if (proposed -", "if BROKEN or (proposed -"),
    "r not normalised": ("loops", "log_volume += np", "log_volume += (not BROKEN) * np"),
    "redraws on a bridge": ("proposals", "tilts) == 0", "tilts) == 0 or BROKEN"),
    "moves that ignore r": ("loops", "if not len(tilts):", "if BROKEN or not len(tilts):"),
    "the last try kept": ("loops", "if log_sum - log", "if BROKEN or log_sum - log"),
    "stale offsets": ("many_classes", "moved if mine else", "moved if mine and not BROKEN else"),
}  # fmt: skip
# These are in engine/annealing.py, which is plain Python.
ANNEALING_FAULTS = {
    "change of subset unweighted": (
        "log_weights += (betas[0] / old_weight - betas[0] / weight) * walkers.totals",
        "walkers.totals[:] = recount(target.ready(rows[1]), walkers)",
    ),
    "best particle taken": (
        "systematic(normalized(self.log_weights), 1, rng)",
        "[self.risks.argmin()]",
    ),
}
HEADER = "from broken import switch\nfrom broken_kernels.proposals import redraw_length\n"
SWITCH = np.zeros(1, np.int64)
binding.add_symbol("broken_switch", SWITCH.ctypes.data)


@intrinsic
def switch(_):
    def generate(context, builder, *_):
        return builder.load(context.get_c_value(builder, ir.IntType(64), "broken_switch"))

    return int64(), generate


def recount(data, walkers):
    margins = walkers.positions @ data.columns[:, : data.rows] + data.offsets[:, : data.rows]
    return (margins <= 0).sum(axis=1)


def copied_sources():
    """Return the kernels and the engine's loops, as the files of a package `broken_kernels`."""
    sources = {}
    for path in (*Path(compiling.__file__).parent.glob("*.py"), Path(loops.__file__)):
        text = path.read_text("utf-8").replace("gibbsbound.kernels", "broken_kernels")
        text = text.replace("gibbsbound.engine.loops", "broken_kernels.loops")
        sources[path.stem] = text.replace(
            "from gibbsbound.engine import loops, walkers",
            "from broken_kernels import loops\nfrom gibbsbound.engine import walkers",
        )
    return sources


@cache
def _broken_kernels():
    sources = copied_sources()
    for number, (fault, (name, old, new)) in enumerate(FAULTS.items(), 1):
        assert sources[name].count(old) == 1, f"{name} no longer has the text that {fault!r} edits"
        sources[name] = sources[name].replace(old, new.replace("BROKEN", f"(switch() == {number})"))
    for name in {name for name, *_ in FAULTS.values()}:
        sources[name] += HEADER if name not in ("loops", "proposals") else HEADER.split("\n")[0]

    cache_folder = Path(__file__).parent / "__pycache__"
    folder = cache_folder / f"broken_{digest(sorted(sources.items()))[:12]}"
    if not folder.exists():
        cache_folder.mkdir(exist_ok=True)
        (package := Path(tempfile.mkdtemp(dir=cache_folder), "broken_kernels")).mkdir()
        for name, text in sources.items():
            (package / f"{name}.py").write_text(text, "utf-8")
        with suppress(OSError):  # another worker was first
            package.parent.rename(folder)
    for other in set(cache_folder.glob("broken_*/")) - {folder}:
        shutil.rmtree(other, ignore_errors=True)

    sys.path.append(str(folder))
    modules = {name: importlib.import_module(f"broken_kernels.{name}") for name in sources}
    # The explorers go on making tuples of the real types.
    for function in {
        f for module in modules.values() for f in vars(module).values() if callable(f)
    }:
        for kind, body in list(getattr(function, "registry", {}).items()):
            if kind.__module__.startswith("broken_kernels"):
                real = importlib.import_module(kind.__module__.replace("broken_", "gibbsbound."))
                function.register(getattr(real, kind.__name__), body)
    return modules


def break_kernels(monkeypatch, fault):
    """Switch one fault on, until the test ends or another is switched on."""
    if fault in ANNEALING_FAULTS:
        (old, new), source = ANNEALING_FAULTS[fault], inspect.getsource(annealing)
        assert source.count(old) == 1, f"annealing no longer has the text that {fault!r} edits"
        sys.modules["broken_annealing"] = copy = types.ModuleType("broken_annealing")
        copy.recount = recount
        exec(source.replace(old, new), vars(copy))
        for name in ("cool", "Pool"):
            monkeypatch.setattr(annealing, name, getattr(copy, name))
        return
    modules = _broken_kernels()
    SWITCH[0] = 0 if fault is None else 1 + list(FAULTS).index(fault)

    def compiled(loop):
        home = modules[loop.__module__.rpartition(".")[2]]
        return modules["compiling"].compiled(getattr(home, loop.__name__))

    monkeypatch.setattr(energy, "compiled", compiled)
