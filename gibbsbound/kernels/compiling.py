"""Compiling the engine's loops for the kernels' types, with a cache that cannot go stale."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import __version__, njit, types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, overload, register_jitable

from gibbsbound import elementary
from gibbsbound.arrays import digest
from gibbsbound.engine import loops, walkers
from gibbsbound.losses.compiled import DAMAGED_CACHE

OPTIONS: Any = {"fastmath": {"contract"}, "error_model": "numpy"}
LOOP_OPTIONS: Any = {"nogil": True, "no_cfunc_wrapper": True, **OPTIONS}
# Numba's cache misses an edit to a callee in another file, so a loop's name carries all of them.
SOURCES = (
    *sorted(Path(__file__).parent.glob("*.py")),
    *(Path(str(module.__file__)) for module in (loops, walkers, elementary)),
)
STAMP = digest(*(source.read_bytes() for source in SOURCES))[:12]

integer: Any = np.int64  # a literal 0 or an int32 would have Numba compile its callee twice
inner = register_jitable(**OPTIONS)  # compiled only as a part of its callers
leaf = register_jitable(forceinline=True, **OPTIONS)  # the same, where a call would slow each step


def by_type(function: Any, **options: Any) -> Any:
    """Have compiled code call what is registered with a `singledispatch` function, too."""

    def choose(first: Any, *others: Any) -> Any:
        plain: type = np.ndarray if isinstance(first, types.Array) else object
        plain = tuple if isinstance(first, types.BaseTuple) else plain
        return function.dispatch(getattr(first, "instance_class", plain))

    overload(function, jit_options=OPTIONS | options, strict=False)(choose)
    return function


@cache
def compiled(loop: Any) -> Callable[..., None]:
    """Compile a loop for Python to call, cached on disk wherever that is possible."""
    dispatcher: Any = njit(**LOOP_OPTIONS)(loop)

    @global_compiler_lock
    def compile_for(signature: tuple[Any, ...]) -> Any:
        if signature not in dispatcher.overloads:
            dispatcher.add_overload(_cached(loop, signature).overloads[signature])
        return dispatcher.overloads[signature].entry_point

    dispatcher.compile = compile_for  # which Numba calls for types that it has not yet met
    return dispatcher


def _cached(loop: Any, signature: tuple[Any, ...]) -> Any:
    """Compile a loop for one signature, under a name of its own.

    Numba numbers one name's files without a lock. If two signatures shared a name, processes that
    saved at once could leave each with the other's code.
    """
    named = FunctionType(loop.__code__, loop.__globals__)
    named.__qualname__ = f"{loop.__name__}_{STAMP}_{digest(str(signature), __version__)[:12]}"
    try:
        cached: Any = njit([signature], cache=True, **LOOP_OPTIONS)(named)
    except (RuntimeError, OSError, *DAMAGED_CACHE):  # the first if Numba found no folder
        with suppress(OSError, RuntimeError):
            njit(cache=True)(named).recompile()  # which starts its index afresh
        return njit([signature], **LOOP_OPTIONS)(named)
    for file in Path(cached.stats.cache_path).glob(f"*.{loop.__name__}_*.nb[ic]"):
        if STAMP not in file.name:
            with suppress(OSError):
                file.unlink()
    return cached


def _call_address(context: Any, address: Any, arguments: Any) -> Any:
    """Call a C function that returns a double. Unlike a jitted argument, this can be cached."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        passed = [builder.extract_value(values[1], place) for place in range(len(arguments))]
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in passed])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), passed)

    return types.float64(address, arguments), generate


call_address: Any = intrinsic(_call_address)


by_type(loops.measure)
by_type(loops.walk)
inner(loops.swap)
inner(loops.renew)
leaf(loops.base_energy)
leaf(loops.untilt)
leaf(loops.weighted_walk)
