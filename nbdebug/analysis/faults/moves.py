"""Which element an op that only moves elements put in a place, found by moving their numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbdebug.analysis.faults.lineage import Operand, data_arguments, is_operand, keyword, tensor_of
from nbdebug.run.health import unravel
from nbdebug.run.model import Execution, Opaque

# For each, how many of its leading arguments hold elements. None makes more than it is given.
_MOVERS = {
    **dict.fromkeys(("concatenate", "stack", "vstack", "hstack", "dstack", "column_stack"), 1),
    **dict.fromkeys(("array", "asarray", "block", "roll", "flip", "fliplr", "flipud"), 1),
    **dict.fromkeys(("transpose", "swapaxes", "moveaxis"), 1),
    "append": 2,
}
_MOST_ELEMENTS = 1 << 22


def moved_from(execution: Execution, index: tuple[int, ...]) -> tuple[Operand, Any] | None:
    """The operand and the index in it that gave this element of the result, if that is known."""
    module, _, name = execution.node.callee.rpartition(".")
    if module != "numpy" or name not in _MOVERS:
        return None
    if sum(tensor.size for tensor in execution.inputs) > _MOST_ELEMENTS:
        return None
    starts: list[tuple[int, Operand]] = []

    def numbered(argument: Any) -> Any:
        if type(argument) in (tuple, list):
            return type(argument)(map(numbered, argument))
        if isinstance(argument, Opaque):
            raise ValueError("part of it was not recorded")
        if not is_operand(argument):
            return -1
        start = starts[-1][0] + tensor_of(starts[-1][1]).size if starts else 0
        starts.append((start, argument))
        return start + np.arange(tensor_of(argument).size).reshape(tensor_of(argument).shape)

    arguments, count = data_arguments(execution), _MOVERS[name]
    rest = () if name in ("array", "asarray") else arguments[count:]
    places = {
        k: keyword(execution, k) for k in ("axis", "axes", "shift") if k in execution.node.keywords
    }
    try:
        moved = getattr(np, name)(*map(numbered, arguments[:count]), *rest, **places)
        number = int(moved[index]) if moved.shape == execution.outputs[0].shape else -1
    except (IndexError, TypeError, ValueError):
        return None
    for start, operand in reversed(starts):
        if 0 <= number - start < tensor_of(operand).size:
            return operand, unravel(number - start, tensor_of(operand).shape)
    return None
