"""Deliberately broken code, made by editing the real source, for the tests to catch."""

import inspect
import sys
import types
from functools import cache

from gibbsbound.engine import annealing
from gibbsbound.kernels import kernels

EDITS = {
    "no accept step": (kernels, "if beta * (proposed - errors) < allowance:", "if True:"),
    "weighting after the move": (kernels, "before_moves = trace[0]", "before_moves = trace[-1]"),
    "swaps always accepted": (kernels, "if rng.random() < chance:", "if True:"),
    "no Hamiltonian accept step": (kernels, "if beta * (proposed - total) < surplus:", "if True:"),
    "no accept step under a real loss": (kernels, "if gain + allowance", "if 9 + allowance"),
    "rounding left at a spike": (
        kernels, "or after != 0) and abs(before) < H", "or True) and abs(before) < H",
    ),
    "a fresh total unweighted": (kernels, "-= first_beta * (trace[0] -", "-= 0 * (trace[0] -"),
    "no Jacobian": (kernels, "+ log_jacobian", ""),
    "far rows unchecked": (kernels, "if first_beta * far_change >", "if 0 >"),
    "axes in one order": (kernels, "rng.random() < 0.5", "False"),
    "headings kept on refusal": (kernels, "-before[1, axis]", "before[1, axis]"),
    # Before the first move, annealing would weight the change in the total, and stay unbiased.
    "radius redrawn under a smooth loss": (
        kernels,
        "        trace[move] = total\n",
        "        redraw_length(position, rng)\n"
        "        total = trace[move] = slope(target, position, scratch, gradient)\n",
    ),
    "a network's radius redrawn": (
        kernels,
        "            accepted[start:], own[start:],\n        )  # fmt: skip\n",
        "            accepted[start:], own[start:],\n        )\n"
        "        redraw_length(position, rng)\n"
        "        own[-1] = measure(target, position, scratch)\n",
    ),
    "no accept step for a unit": (kernels, "(place + 1)) * (proposed - total) <", "0) * 0 - 9 <"),
    "no accept step for a formula": (kernels, "(first + axis)) < allowance", "0) < np.inf"),
    "stale offsets": (kernels, "= moved if mine else truth, rival", "= truth, rival"),
    "change of subset unweighted": (
        annealing,
        "log_weights += (plan.row_betas[stage] - first_beta) * walkers.errors",
        "walkers.errors[:] = recount(energy.on(rows), walkers, scratch)",
    ),
    "best particle taken": (
        annealing, "systematic(self.weights, 1, rng)", "[self.errors.argmin()]",
    ),
}  # fmt: skip


def recount(target, walkers, scratch):
    margins = (
        walkers.positions @ target.columns[:, : target.rows] + target.offsets[:, : target.rows]
    )
    return (margins <= 0).sum(axis=1)


@cache
def _edited(fault):
    module, old, new = EDITS[fault]
    source = inspect.getsource(module).replace("cache=True", "cache=False")
    assert source.count(old) == 1, f"the source no longer has the line that {fault!r} edits"
    copy = types.ModuleType(f"broken_{len(sys.modules)}")
    sys.modules[copy.__name__], copy.recount = copy, recount
    exec(source.replace(old, new), vars(copy))
    if module is kernels:
        # The samplers go on making targets of the real types.
        for table in (copy.MOVES, copy.CARRIES):
            table.update({getattr(kernels, k.__name__): v for k, v in list(table.items()) if k})
    return module, copy


def break_kernels(monkeypatch, fault):
    module, copy = _edited(fault)
    for name in ("anneal", "temper") if module is kernels else ("Annealing", "Pool"):
        monkeypatch.setattr(module, name, getattr(copy, name))
