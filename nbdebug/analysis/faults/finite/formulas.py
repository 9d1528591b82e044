"""Working a recorded op out again in NumPy, on other values. None of the program's code runs."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults.lineage import roles_of
from nbdebug.run.model import (
    Argument,
    Array,
    Execution,
    Node,
    Opaque,
    Rewritten,
    Tensor,
    operands_in,
)

MOST_ELEMENTS = 1 << 21
Values: TypeAlias = Callable[[Tensor], Any]  # None for one that is not known

_FAMILIES = ("elementwise", "reduction", "sum", "bilinear", "power", "move", "conversion", "local")
_OTHERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("float", "float32", "float64", "double", "item", "to_numpy"), np.asarray),
    "average": np.average,
    "polyval": np.polyval,
    "norm": np.linalg.norm,
}
_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}
_UNKNOWN = object()


def recorded(tensor: Tensor) -> Array | None:
    is_usable = tensor.value is not None and tensor.size <= MOST_ELEMENTS
    return tensor.value if is_usable else None


def is_repeatable(execution: Execution) -> bool:
    """Whether NumPy's function of that name gives the recorded result from its operands."""
    if len(execution.outputs) != 1 or (value := recorded(execution.outputs[0])) is None:
        return False
    node = execution.node
    is_numpys = node.callee.startswith("operator.") and "value_type" not in node.attributes
    if is_numpys and _function_of(node) and not roles_of(execution).is_part:
        given = operands_in(execution.arguments)
        return all(isinstance(each, Tensor) and recorded(each) is not None for each in given)
    again = np.asarray(evaluate(execution, recorded))
    if again.shape != value.shape or not {again.dtype.kind, value.dtype.kind} <= set("biufc"):
        return False
    with np.errstate(all="ignore"):
        scale = float(np.abs(value[np.isfinite(value)] * 1.0).max(initial=0))
        return bool(np.allclose(again, value, 1e-2, 1e-2 * scale, equal_nan=True))


def evaluate(
    execution: Execution,
    values: Values,
    number: Callable[[float], Any] = float,
    function: Callable[..., Any] | None = None,
) -> Any:
    """The op's result, or None. `number` converts the floats that it was given."""
    node = execution.node
    function = function or _function_of(node)
    count = len(execution.arguments) - len(node.keywords)
    given = execution.arguments[: 2 if roles_of(execution).is_part else None]
    arguments = [_value_of(argument, values, number) for argument in given]
    if function is None or any(argument is _UNKNOWN for argument in arguments):
        return None
    names = (_KEYWORDS.get(name, name) for name in node.keywords)
    keywords = dict(zip(names, arguments[count:], strict=False))
    keywords.pop("dtype", None)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return function(*arguments[:count], **keywords)
    except (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError):
        return None


def _value_of(argument: Argument, values: Values, number: Callable[[float], Any]) -> Any:
    if isinstance(argument, Tensor):
        value = values(argument)
        return _UNKNOWN if value is None else value
    if type(argument) in (tuple, list):
        items = [_value_of(item, values, number) for item in argument]
        return _UNKNOWN if any(item is _UNKNOWN for item in items) else type(argument)(items)
    if isinstance(argument, Rewritten):
        return _UNKNOWN
    if isinstance(argument, Opaque):
        return None  # such as a dtype, which is left out
    return number(argument) if type(argument) is float else argument


def _function_of(node: Node) -> Callable[..., Any] | None:
    owner, _, name = node.callee.rpartition(".")
    if "out" in node.keywords or ops.is_store(node):
        return None
    if owner == "operator":
        plain = name.removeprefix("i") if ops.is_update(node) else name
        return _first if name == "getattr" else getattr(operator, plain, None)
    if ops.is_a(node, "conversion") or name in ("copy", "clone", "detach"):
        return _first
    if name in _OTHERS or not (ops.is_formula(node) and ops.is_a(node, *_FAMILIES)):
        return _OTHERS.get(name)
    if owner == "builtins" and name in ("max", "min"):
        return lambda *items: getattr(np, name)(items)
    if name == "reshape":
        return lambda array, *shape: np.reshape(array, shape[0] if len(shape) == 1 else shape)
    return np.transpose if name in ("T", "mT") else getattr(np, name, None)


def _first(value: Any, *_: Any, **__: Any) -> Array:
    return np.asarray(value)
