"""Looking inside a user's estimators, for what they have learnt and for their random choices."""

import functools
import inspect
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gibbsbound import notices

# What `fit` records of a table's layout, which is known in advance.
LAYOUT = frozenset(
    {"n_features_in_", "feature_names_in_", "n_output_features_"}
    | {"transformers_", "transformer_list_", "sparse_output_", "output_indices_"}
)
MOST_PARTS = 100_000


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


def warn_if_in_pipeline(estimator: Any) -> None:
    """Keep it as a caveat if a pipeline that is fitting `estimator` has fitted steps before it.

    A pipeline tells its last step nothing, so this looks for one among the callers.
    """
    from sklearn.pipeline import Pipeline

    frame, earlier = inspect.currentframe(), []
    while frame := frame.f_back if frame else None:
        caller = frame.f_locals.get("self") if frame.f_code.co_name.startswith("fit") else None
        if isinstance(caller, Pipeline):
            earlier += [step for _, step in caller.steps[:-1] if step is not estimator]
    if names := learnt_parts(earlier):
        notices.caveat(
            f"The pipeline fitted {notices.listing(names)} before {type(estimator).__name__}, on "
            "these very rows, which voids the bound. Move those steps into the model, as in "
            f"{type(estimator).__name__}(Features(make_pipeline(...)))."
        )


def _is_learnt(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_") and name not in LAYOUT


def _attributes(part: Any) -> Mapping[str, Any]:
    return {} if isinstance(part, type | types.ModuleType) else getattr(part, "__dict__", {})


def parts(whole: Any) -> Iterator[Any]:
    """Yield an object and all that it holds, outermost first."""
    found, seen = [whole], {id(whole)}
    for part in found:
        yield part
        for inner in _held(part) if len(found) < MOST_PARTS else ():
            if id(inner) not in seen and not isinstance(inner, str | int | float):
                seen.add(id(inner))
                found.append(inner)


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
            names = (name for name in _global_names(part.__code__) if name in part.__globals__)
            named = [part.__globals__[name] for name in names]
            # Another module's functions are a library's, and hold nothing of the user's.
            own = [each for each in named if not _is_foreign(each, part)]
            return [*own, *(part.__closure__ or ()), part.__defaults__, part.__kwdefaults__]
        case types.CellType():
            return [] if part == types.CellType() else [part.cell_contents]
    return list(_attributes(part).values())


def _global_names(code: types.CodeType) -> Iterator[str]:
    import dis

    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def _is_foreign(part: Any, function: types.FunctionType) -> bool:
    return isinstance(part, types.FunctionType) and part.__module__ != function.__module__
