"""Looking inside a user's estimators, for what they have learnt and for their random choices."""

import functools
import inspect
import sys
import types
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from gibbsbound import notices

# What `fit` records of a table's layout, which is known in advance.
LAYOUT = frozenset(
    {"n_features_in_", "feature_names_in_", "n_output_features_"}
    | {"transformers_", "transformer_list_", "sparse_output_", "output_indices_"}
)
LIBRARIES = frozenset(
    {"gibbsbound", "numba", "numpy", "pandas", "scipy", "sklearn", "_loss", "joblib"}
)
MOST_PARTS = 100_000

FAILED = object()


def attempt(function: Callable[[], Any], failure: Any = None) -> Any:
    """Return what a user's code gives on rows that it may not expect, or else `failure`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return function()
    except Exception:
        return failure


def fresh_copy(estimator: Any, seed: int) -> Any:
    """Return a clone in which every unset `random_state`, a splitter's too, is `seed`."""
    from sklearn.base import clone

    copy, shared = clone(estimator, safe=False), set(map(id, parts(estimator)))
    for part in parts(copy):
        if id(part) not in shared and _attributes(part).get("random_state", 0) is None:
            part.random_state = seed
    return copy


def learnt_parts(estimator: Any) -> list[str]:
    """Name the fitted estimators that an object is or holds, at any depth."""
    names = (
        type(part).__name__
        for part in parts(estimator)
        if hasattr(type(part), "fit") and any(map(_is_learnt, _attributes(part)))
    )
    return list(dict.fromkeys(names))


def warn_if_frozen(copy: Any, subject: str) -> None:
    """Keep it as a caveat if something fitted has survived cloning."""
    if names := learnt_parts(copy):
        notices.caveat(
            f"{subject} holds {notices.listing(names[:1])}, frozen as it was fitted beforehand. "
            "The bound assumes that it never saw any of these rows, and is void if it did. Pass "
            "it unfitted, to have it fitted on rows that the bound leaves out."
        )


def pipeline_fault(estimator: Any) -> tuple[str, bool] | None:
    """Describe the steps that a pipeline fitted before `estimator`, and say if they read labels.

    A pipeline tells its last step nothing, so this looks for one among the callers.
    """
    from sklearn.pipeline import Pipeline

    frame, names, supervised = inspect.currentframe(), [], False
    while frame := frame.f_back if frame else None:
        caller = frame.f_locals.get("self") if frame.f_code.co_name.startswith("fit") else None
        if not isinstance(caller, Pipeline):
            continue
        if learnt := learnt_parts([step for _, step in caller.steps[:-1] if step is not estimator]):
            names += learnt
            supervised = supervised or needs_labels(caller[:-1], frame.f_locals["X"])
    if not names:
        return None
    name, rows = type(estimator).__name__, "rows and their labels" if supervised else "rows"
    return (
        f"The pipeline fitted {notices.listing(names)} before {name}, on these very {rows}, which "
        f"voids the bound. Move those steps into the model, as in "
        f"{name}(Features(make_pipeline(...)))."
    ), supervised


def needs_labels(transformer: Any, X: Any) -> bool:
    """Whether a transformer, which can be fitted to X and its labels, fails without them."""
    return attempt(lambda: fresh_copy(transformer, 0).fit(X, None), FAILED) is FAILED


def is_self_contained(model: Any) -> bool:
    """Whether a model is all data and libraries' code, so that a copy of it can never change."""
    return not any(
        is_own_function(part)
        or not is_library(type(part).__module__)
        or type(part).__name__ == "FrozenEstimator"  # whose clone is itself
        for part in parts(model)
    )


def is_own_function(value: Any) -> bool:
    """Whether a value is a function that the user, and not a library, wrote."""
    if not isinstance(value, types.FunctionType):
        return False
    return not is_library(value.__globals__.get("__name__", "__main__"))


def is_library(module: str) -> bool:
    """Whether a module is one of Python's, or of the libraries that this package stands on."""
    root = module.partition(".")[0]
    return root != "__main__" and (root in sys.stdlib_module_names or root in LIBRARIES)


def _is_learnt(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_") and name not in LAYOUT


def _attributes(part: Any) -> Mapping[str, Any]:
    return {} if isinstance(part, type | types.ModuleType) else getattr(part, "__dict__", {})


def parts(whole: Any) -> Iterator[Any]:
    """Yield an object and all that it holds, outermost first."""
    queue, seen = [whole], {id(whole)}
    for part in queue:
        yield part
        for inner in _held(part) if len(queue) < MOST_PARTS else ():
            if id(inner) not in seen and not isinstance(inner, str | int | float):
                seen.add(id(inner))
                queue.append(inner)


def _held(part: Any) -> list[Any]:
    match part:
        case list() | tuple() | set() | frozenset():
            return list(part)
        case dict():
            return list(part.values())
        case np.ndarray() if part.dtype == object:
            return list(part.flat[:MOST_PARTS])
        case types.MethodType():
            return [part.__self__]
        case functools.partial():
            return [part.func, part.args, part.keywords]
        case types.FunctionType():
            names = (name for name in global_names(part.__code__) if name in part.__globals__)
            named = [part.__globals__[name] for name in names]
            # Another module's functions are a library's, and hold nothing of the user's.
            users = [each for each in named if not _is_foreign(each, part)]
            return [*users, *(part.__closure__ or ()), part.__defaults__, part.__kwdefaults__]
        case types.CellType():
            return [] if part == types.CellType() else [part.cell_contents]
    return list(_attributes(part).values())


def global_names(code: types.CodeType) -> Iterator[str]:
    """Yield the globals that some code reads."""
    import dis

    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from global_names(constant)


def _is_foreign(part: Any, function: types.FunctionType) -> bool:
    return isinstance(part, types.FunctionType) and part.__module__ != function.__module__
