"""Which recorded calls may be made again. A saved Run can name anything, so this allows by list."""

from __future__ import annotations

import importlib
import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from nbdebug.ops.numpy import ATTRIBUTES, OPERATORS
from nbdebug.run.model import Execution, Tensor


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OPERATORS = {name for _, name in OPERATORS.values()}
_OPERATORS |= {f"i{name.rstrip('_')}" for name in _OPERATORS} | {"getitem", "setitem"}
_BUILTINS = words("abs all any bool complex divmod float int max min pow round sum")
_METHODS = words(
    """all any argmax argmin argpartition argsort astype choose clip compress conj conjugate copy
    cumprod cumsum diagonal dot fill flatten item max mean min nonzero partition prod put ravel
    repeat reshape round searchsorted sort squeeze std sum swapaxes take trace transpose var view"""
)
_UFUNC_METHODS = words("accumulate at outer reduce reduceat")
# NumPy's functions that are neither ufuncs nor dispatched on their arguments.
_MAKERS = words(
    """arange array asanyarray asarray ascontiguousarray asfortranarray eye full identity indices
    isscalar ones tri tril_indices triu_indices zeros"""
)
_WHOLLY_PURE = words(
    """cmath math numpy.fft numpy.linalg scipy.fft scipy.linalg scipy.ndimage scipy.signal
    scipy.spatial.distance scipy.special"""
)
_DISPATCHED = words("numpy numpy.lib numpy.lib.stride_tricks")
_NOT_PURE = ("save", "set_", "register", "test", "show", "empty", "may_share", "shares_memory", "_")

# These show or store what they are given, and the program learns nothing of its values.
_SINKS = (
    *("builtins.print", "IPython.", "logging.", "matplotlib.", "nbdebug.", "tqdm.", "warnings."),
    *("numpy.save", "numpy.shape", "numpy.result_type"),
)
_CONVERSIONS = ("builtins.", "numpy.ndarray.to", "numpy.array2string", "numpy.array_")
# Any other call that is not pure may read a file, a closure or an object that holds an array.
_SELF_CONTAINED = (
    *("numpy.random.", "numpy.ndarray.", "numpy.ma.", "numpy.testing.", "numpy.empty"),
    *("numpy.array2string", "numpy.array_", "numpy.may_share_memory", "numpy.shares_memory"),
)

# With no integer among their tensors, the shapes of these follow from their operands' shapes.
_FIXED_SHAPE = words(
    """T argmax argmin array astype clip concatenate copy cumsum dot einsum max mean min norm
    ones_like outer ravel reshape stack std sum swapaxes transpose var zeros_like"""
)


@cache
def pure_function(callee: str) -> Callable[..., Any] | None:
    """The function behind a callee's name, if its results depend on its arguments alone."""
    owner, _, name = callee.rpartition(".")
    if owner == "operator":
        return getattr(operator, name, None) if name in _OPERATORS else None
    if owner == "numpy.ndarray":
        if name in ATTRIBUTES:
            return operator.attrgetter(name)
        return partial(_call_method, name) if name in _METHODS else None
    if name in _UFUNC_METHODS and isinstance(ufunc := pure_function(owner), np.ufunc):
        return getattr(ufunc, name)  # type: ignore[no-any-return]
    is_listed = owner in _WHOLLY_PURE or (owner == "builtins" and name in _BUILTINS)
    is_listed = is_listed or callee in ("copy.copy", "copy.deepcopy")
    if not (is_listed or owner in _DISPATCHED) or name.startswith(_NOT_PURE):
        return None
    try:
        module = importlib.import_module(_PUBLIC_HOMES.get(callee, owner))
    except ImportError:
        return None
    function = vars(module).get(name)
    is_scalar_type = isinstance(function, type) and issubclass(function, np.number | np.bool_)
    is_numpy = isinstance(function, np.ufunc | type(np.sum)) or is_scalar_type or name in _MAKERS
    return function if callable(function) and (is_listed or is_numpy) else None


_PUBLIC_HOMES = {"numpy.lib.sliding_window_view": "numpy.lib.stride_tricks"}


def is_sink(callee: str) -> bool:
    return callee.startswith(_SINKS)


def reads_only_arguments(callee: str) -> bool:
    return callee.startswith(_SELF_CONTAINED)


def is_conversion(callee: str) -> bool:
    """Whether a call with no array result only turns its operands into Python values."""
    return callee.startswith(_CONVERSIONS)


def has_fixed_shape(execution: Execution) -> bool:
    """Whether the shapes and dtypes of an op's outputs cannot depend on its operands' values."""
    callee, inputs = execution.node.callee, execution.inputs
    if callee == "operator.getitem":
        return all(tensor.dtype != "bool" for tensor in inputs[1:])
    if callee.startswith("operator.") or isinstance(pure_function(callee), np.ufunc):
        return True
    if callee == "numpy.where":
        return len(execution.arguments) == 3
    return callee.rpartition(".")[2] in _FIXED_SHAPE and not any(map(_may_be_size, inputs[1:]))


def _may_be_size(tensor: Tensor) -> bool:
    return "int" in tensor.dtype and len(tensor.shape) < 2


def _call_method(name: str, receiver: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return getattr(receiver, name)(*arguments, **keywords)
