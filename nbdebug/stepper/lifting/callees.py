"""Making a recorded call again. A saved Run can name anything, so only pure ops are found."""

from __future__ import annotations

import importlib
import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.ops.numpy import ATTRIBUTES
from nbdebug.run.model import Execution, Tensor

_PUBLIC_HOMES = {"numpy.lib.sliding_window_view": "numpy.lib.stride_tricks"}
_TO_LIST = "numpy.ndarray.tolist"  # it has outputs, and so is run again, only for a few floats


@cache
def pure_function(callee: str) -> Callable[..., Any] | None:
    """The function behind a callee's name, if its results depend on its arguments alone."""
    if not ops.describe_call(callee)[1].pure and callee != _TO_LIST:
        return None
    owner, _, name = callee.rpartition(".")
    if owner == "numpy.ndarray":
        if name in ATTRIBUTES:
            return operator.attrgetter(name)
        return partial(_call_method, name) if callable(vars(np.ndarray).get(name)) else None
    if isinstance(ufunc := pure_function(owner), np.ufunc):
        return getattr(ufunc, name, None)
    try:
        function = vars(importlib.import_module(_PUBLIC_HOMES.get(callee, owner))).get(name)
    except ImportError:
        return None
    return function if callable(function) else None


def has_fixed_shape(execution: Execution) -> bool:
    """Whether the shapes and dtypes of an op's outputs cannot depend on its operands' values."""
    op, others = ops.of(execution.node), execution.inputs[1:]
    if op.name == "GetItem":
        return all(tensor.dtype != "bool" for tensor in others)
    if op.name == "Select":
        return len(execution.arguments) > 1  # `np.where(mask)` alone gives indices
    if "operator" in op.families or isinstance(pure_function(execution.node.callee), np.ufunc):
        return True
    return "fixed_shape" in op.families and not any(map(_may_be_size, others))


def _may_be_size(tensor: Tensor) -> bool:
    return "int" in tensor.dtype and len(tensor.shape) < 2


def _call_method(name: str, receiver: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return getattr(receiver, name)(*arguments, **keywords)
