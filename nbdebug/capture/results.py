"""Looking at what an op returned."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nbdebug.capture.functions import Activation
from nbdebug.capture.operands import is_tensor
from nbdebug.run.live import Operand, as_output, tensors_in

if TYPE_CHECKING:
    pass

ndarray = np.ndarray
_MOST_OUTPUTS = 256


def items_of(sequence: Any) -> list[Any]:
    base: Any = tuple if issubclass(type(sequence), tuple) else list
    return list(base.__iter__(sequence)) if base.__len__(sequence) <= _MOST_OUTPUTS else []


def parts_of(value: Any) -> list[Any]:
    """The tensors in a result, one to a slot; empty if it has none."""
    if is_tensor(value):
        return [value]
    if not issubclass(type(value), (tuple, list)):
        return []
    parts = [item if is_tensor(item) else None for item in items_of(value)]
    return parts if any(part is not None for part in parts) else []


def is_number(value: Any) -> bool:
    kind = type(value)
    return kind is float or kind is bool or kind is complex or (kind is int and abs(value) < 2**63)


def is_known(act: Activation, value: Any) -> bool:
    arrays = act.recorder.arrays
    found = arrays.operand(value) if issubclass(type(value), ndarray) else arrays.scalar(value)
    return found is not None


def position_among(arguments: list[Operand], value: Any) -> int | None:
    """Which of the tensors among the arguments is this very array."""
    keys = [as_output(operand).key for operand in tensors_in(arguments)]
    return keys.index(id(value)) if issubclass(type(value), ndarray) and id(value) in keys else None
