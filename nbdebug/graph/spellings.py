"""TensorFlow has several names for many things. The builder has one, and understands the rest."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, TypeVar, cast

from nbdebug.graph.errors import GraphError
from nbdebug.run.errors import nearest

Function = TypeVar("Function", bound=Callable[..., Any])

_OTHER_NAMES = {
    "arg_max": "argmax",
    "arg_min": "argmin",
    "avg_pool2d": "avg_pool",
    "double": "float64",
    "floormod": "mod",
    "half": "float16",
    "initialize_all_variables": "global_variables_initializer",
    "matrix_band_part": "band_part",
    "max_pool2d": "max_pool",
    "realdiv": "divide",
    "softmax_cross_entropy_with_logits_v2": "softmax_cross_entropy_with_logits",
    "truediv": "divide",
}
_ADVICE = {
    "Print": "Record the run with %%graphrun to see every tensor.",
    "Saver": "Fetch the variables to save them, and restore each with variable.load(array).",
    "TensorShape": "A shape is a list, with None for a size that is not known.",
    "add_check_numerics_ops": "Use %%graphrun -f has_inf_or_nan.",
    "xw_plus_b": "Write x @ w + b.",
    "div": "Use ng.divide or ng.floordiv.",
    "import_graph_def": "Use nbdebug.load_graph(path).",
    "layers": "Write a layer with ng.get_variable and ops: ng.relu(x @ w + b).",
    "losses": "Use ng.reduce_mean of ng.squared_difference or of a cross-entropy in ng.nn.",
    "py_func": "Give the function to ng.register_kernel, and call it with ng.apply_op.",
    **dict.fromkeys(("to_double", "to_float", "to_int32", "to_int64"), "Use ng.cast."),
    **dict.fromkeys(
        ("TensorArray", "dynamic_rnn", "map_fn", "rnn_cell", "scan"),
        "Use a Python `for` over ng.unstack(x), or ng.while_loop.",
    ),
}


def look_up(module: ModuleType, name: str) -> Any:
    """What a TensorFlow user means by a name that the module lacks."""
    names = vars(module)
    if _OTHER_NAMES.get(name) in names:
        return names[_OTHER_NAMES[name]]
    if "Session" in names and name in ("linalg", "math"):
        return module
    if "Session" in names and name == "random":
        return SimpleNamespace(
            normal=module.random_normal,
            uniform=module.random_uniform,
            truncated_normal=module.truncated_normal,
            set_random_seed=module.set_random_seed,
        )
    near = nearest(name, names.get("__all__", ()))
    guess = f"Did you mean {' or '.join(near)}? " if near else ""
    advice = _ADVICE.get(name, f"{guess}ng.apply_op builds any op type that has a kernel.")
    raise AttributeError(f"The graph builder has no {name!r}. {advice}")


def also_takes(**other_keywords: str) -> Callable[[Function], Function]:
    """Let a function take `other=` for one of its keywords, given as `other="keyword"`."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def renamed(*arguments: Any, **keywords: Any) -> Any:
            for other in other_keywords.keys() & keywords.keys():
                if other_keywords[other] in keywords:
                    raise TypeError(f"Pass {other_keywords[other]} or {other}, not both.")
                keywords[other_keywords[other]] = keywords.pop(other)
            return function(*arguments, **keywords)

        return cast(Function, renamed)

    return decorate


def takes_only(**fixed: Any) -> Callable[[Function], Function]:
    """Let a function take keywords that restate what it does anyway."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for key, value in fixed.items():
                if (given := keywords.pop(key, value)) != value:
                    raise GraphError(f"{function.__name__} takes {key}={value!r}, not {given!r}.")
            return function(*arguments, **keywords)

        return cast(Function, checked)

    return decorate
