"""A user's compiled function, fixed as it is at one moment.

Numba reads a function's globals when it first compiles it, and again in every worker process. So a
study compiles a private copy, which has its own copy of all that the function reads.
"""

import functools
import inspect
import marshal
import site
import sys
import types
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gibbsbound import inspection
from gibbsbound.arrays import digest

COMPILED_KEPT = 32  # functions, so that a second study of an unchanged one compiles nothing


@dataclass(frozen=True)
class Snapshot:
    """A function of two arguments. Snapshots with the same `key` behave alike."""

    key: str
    function: Any = field(compare=False)
    defaults: tuple[Any, ...] = field(compare=False)  # of its further arguments

    def compiled(self, signature: Any) -> Any:
        """Compile it, with every index checked."""
        from numba import njit

        function, defaults = self.function, self.defaults

        def call(first: Any, second: Any) -> Any:
            return function(first, second, *defaults)

        return njit(signature, error_model="numpy", forceinline=True)(call)


def take(function: Callable[..., Any]) -> Snapshot:
    """Copy a function, the values that it reads and the functions that it calls."""
    from numba import njit

    keywords = function.keywords if isinstance(function, functools.partial) else {}
    plain = function.func if keywords and not function.args else function  # type: ignore[attr-defined]
    plain = getattr(plain, "py_func", plain)
    if not isinstance(plain, types.FunctionType):
        raise ValueError(f"Numba can compile only a plain function, not {function!r}.")
    copier, further = _Copier(), list(inspect.signature(plain).parameters.values())[2:]
    given = [keywords.get(parameter.name, parameter.default) for parameter in further]
    defaults = tuple(
        copier.copy(default) for default in given if default is not inspect.Parameter.empty
    )
    # Numba takes neither keyword-only arguments nor an array for a default, so all are passed.
    code = plain.__code__
    code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    copy = copier.filled(_hollow(plain, code), plain)
    jitted = njit(error_model="numpy", boundscheck=True, forceinline=True)(copy)
    return Snapshot(digest(*copier.seen), jitted, defaults)


def by_value(function: Any) -> Any:
    """Return what pickles as a function would, though it be a lambda."""
    return _ByValue(function)


@dataclass(frozen=True)
class _ByValue:
    function: Any

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return cloudpickle.loads, (cloudpickle.dumps(self.function),)


class _Copier:
    """Copies what Numba would take as a constant, and lists all that it has `seen`."""

    def __init__(self) -> None:
        self.seen: list[Any] = []
        self._helpers: dict[int, Any] = {}

    def copy(self, value: Any, names: frozenset[str] = frozenset()) -> Any:
        """Return a copy of a value. Of a module of the user's, only these `names` are copied."""
        from numba.core.dispatcher import Dispatcher

        if isinstance(value, np.ndarray):
            self.seen.append(value := value.copy(order="K"))
        elif isinstance(value, tuple):
            self.seen.append((type(value).__name__, getattr(value, "_fields", len(value))))
            return getattr(value, "_make", tuple)([self.copy(item) for item in value])
        elif isinstance(value, types.ModuleType) and _is_users(value.__name__):
            module = types.ModuleType(f"copy of {value.__name__}")
            for name in sorted(names & vars(value).keys()):
                self.seen.append(name)
                setattr(module, name, self.copy(getattr(value, name), names - {name}))
            return module
        elif isinstance(value, Dispatcher) or (
            inspection.is_own_function(value) and _is_users(value.__module__)
        ):
            return self._helper(value)
        elif isinstance(value, types.ModuleType | np.ufunc | types.FunctionType):
            self.seen.append((getattr(value, "__module__", ""), value.__name__))
        else:
            plain = value is None or np.isscalar(value) or inspect.isbuiltin(value)
            self.seen.append(repr(value) if plain else uuid.uuid4())
        return value

    def filled(self, copy: Any, function: Any) -> Any:
        """Give a hollow copy of a function its own globals and closure."""
        self.seen.append(marshal.dumps(function.__code__, 2))  # later versions vary by refcount
        names = frozenset(_names(function.__code__))
        for name in sorted(set(inspection.global_names(function.__code__))):
            if name in function.__globals__:
                self.seen.append(name)
                copy.__globals__[name] = self.copy(function.__globals__[name], names)
        for cell, original in zip(copy.__closure__ or (), function.__closure__ or (), strict=True):
            cell.cell_contents = self.copy(original.cell_contents, names)
        return copy

    def _helper(self, helper: Any) -> Any:
        from numba import jit

        if id(helper) in self._helpers:
            self.seen.append(list(self._helpers).index(id(helper)))
            return self._helpers[id(helper)]
        plain = getattr(helper, "py_func", helper)
        options = getattr(helper, "targetoptions", {"nopython": True}) | {"boundscheck": True}
        copy = _hollow(plain, plain.__code__)
        copy.__defaults__ = plain.__defaults__ and self.copy(plain.__defaults__)
        jitted = self._helpers[id(helper)] = jit(locals=getattr(helper, "locals", {}), **options)(
            copy
        )
        self.filled(copy, plain)
        # Signatures that were declared cast the arguments, and so are part of what it does.
        declared = [] if getattr(helper, "_can_compile", True) else helper.nopython_signatures
        self.seen.append((options, getattr(helper, "locals", {}), list(map(str, declared))))
        for signature in declared:
            jitted.compile(signature)
        jitted.disable_compile(bool(declared))
        return jitted


def _is_users(module: str | None) -> bool:
    """Whether a module may be the user's. A library's may have overloads that a copy lacks."""
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    installed = module != "__main__" and file.startswith(tuple(site.getsitepackages()))
    return not (installed or inspection.is_library(module or "__main__"))


def _hollow(function: Any, code: types.CodeType) -> Any:
    cells = tuple(types.CellType() for _ in function.__closure__ or ())
    space = {"__builtins__": __builtins__, "__name__": __name__}
    return types.FunctionType(code, space, function.__name__, None, cells)


def _names(code: types.CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return [*code.co_names, *(name for nested in inner for name in _names(nested))]
