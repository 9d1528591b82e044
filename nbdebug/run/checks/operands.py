"""Reading an op's operands after it has run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from nbdebug.run.arrays import LiveArrays
from nbdebug.run.live import Group, Operand, Output, Plain, Stale, as_output
from nbdebug.run.model import Array
from nbdebug.run.values import look

Details: TypeAlias = dict[str, Any]  # JSON values
# Given an execution's result and arguments: what was seen, or None if all is well.
Check: TypeAlias = Callable[[Any, list[Operand]], Details | None]


class Reader:
    def __init__(self, arrays: LiveArrays) -> None:
        self._arrays = arrays

    def now(self, operand: Output | Stale) -> Array | None:
        """The program's own array as it is after the op, if it is still alive."""
        live = self._arrays.current_value(as_output(operand))
        seen = None if live is None else look(live)
        if seen is None or seen.missing or seen.mask is not None:
            return None
        return seen.array

    def before(self, operand: Output | Stale, overwritten: Sequence[Any]) -> Array | None:
        """An operand as the op read it, if that is known. It may be the program's own array."""
        live = self.now(operand)
        if live is not None and not any(_overlap(live, result) for result in overwritten):
            return live
        return operand.value if isinstance(operand, Output) else None

    def argument(self, argument: Operand, result: Any) -> Any:
        """Any argument's value, by the quickest way; None for an array that is gone."""
        if isinstance(argument, Plain):
            return argument.value
        if isinstance(argument, Group):
            return argument.kind(self.argument(item, result) for item in argument.items)
        if isinstance(argument, Output) and argument.value is not None:
            return argument.value
        return self.before(argument, (result,))


def first_index(mask: Array) -> list[int]:
    return [int(at) for at in np.unravel_index(int(mask.argmax()), mask.shape)]


def _overlap(operand: Array, result: Any) -> bool:
    is_array = issubclass(type(result), np.ndarray)
    return is_array and bool(np.may_share_memory(operand, np.asarray(result)))
