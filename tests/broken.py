"""Deliberately broken kernels, made by editing the real source, for the tests to catch."""

import inspect
from functools import cache

from gibbsbound.samplers import kernels

EDITS = {
    "no accept step": ("if cost * (proposed - errors) < allowance:", "if True:"),
    "weighting after the move": ("rise * trace[:-1].sum()", "rise * trace[1:].sum()"),
    "swaps always accepted": ("if rng.random() < chance:", "if True:"),
}


@cache
def _compiled(fault):
    source = inspect.getsource(kernels).replace("cache=True", "cache=False")
    old, new = EDITS[fault]
    assert source.count(old) == 1, f"the kernel no longer has the line that {fault!r} edits"
    namespace = {"__name__": __name__}
    exec(source.replace(old, new), namespace)
    return namespace


def break_kernels(monkeypatch, fault):
    for name in ("anneal", "temper"):
        monkeypatch.setattr(kernels, name, _compiled(fault)[name])
