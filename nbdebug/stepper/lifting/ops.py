"""One recorded execution, as a function of its tensor operands."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nbdebug import ops
from nbdebug.ops.numpy import WRITING_KEYWORDS
from nbdebug.run.model import Argument, Array, Execution, Opaque, Rewritten, Tensor, operands_in
from nbdebug.stepper.lifting.callees import pure_function
from nbdebug.stepper.lifting.memory import with_access
from nbdebug.stepper.lifting.signals import Signal, collected_signals


class Outcome(NamedTuple):
    outputs: list[Any]
    signals: set[Signal]
    rest: list[Any]  # the parts of its result, with None for each that is an output


@dataclass(eq=False)
class Op:
    execution: Execution
    function: Callable[..., Any] | None
    # For each output that overwrites an operand, that operand's position among the tensors.
    targets: dict[int, int] = field(default_factory=dict)
    store: tuple[int, int] | None = None  # the places of `a` and `i` in `a[i] = v` or `a[i] += v`
    # NumPy reused a large temporary, whose memory order the result then has.
    order_of: Array | None = None

    @classmethod
    def of(cls, execution: Execution, operands: Sequence[Any]) -> Op:
        node, arguments = execution.node, execution.arguments
        op = cls(execution, pure_function(node.callee))
        roles = ops.roles(node, arguments)
        if roles.is_part and roles.target is not None and roles.key is not None:
            op.store = roles.target, roles.key
            if isinstance(arguments[op.store[0]], Tensor | Rewritten):
                op.targets[0] = len(list(operands_in(arguments[: op.store[0]])))
        elif ops.is_update(node):
            if isinstance(arguments[0], Tensor | Rewritten) and isinstance(operands[0], np.ndarray):
                op.targets[0] = 0
        else:
            writes = node.attributes.get("writes", ())
            for slot, tensor in enumerate(execution.outputs):
                at = writes[tensor.slot] if tensor.slot < len(writes) else None
                if at is not None and at < len(operands) and np.shape(operands[at]) == tensor.shape:
                    op.targets[slot] = at
        return op

    @property
    def written(self) -> list[int]:
        return list(self.targets.values())

    @property
    def may_write_unseen(self) -> bool:
        """Whether it was allowed to overwrite an operand, and changed nothing if it did."""
        node, arguments = self.execution.node, self.execution.arguments
        if self.targets or self.function is None or ops.is_a(node, "conversion", "reshape"):
            return False
        count = len(arguments) - len(node.keywords)
        given = dict(zip(node.keywords, arguments[count:], strict=True))
        with suppress(TypeError, ValueError):  # a builtin has no signature
            given |= inspect.signature(self.function).bind_partial(*arguments[:count]).arguments
        return any(
            asks_to_write(name) and value is not None and value is not (name == "copy")
            for name, value in given.items()
        )

    def compute(self, operands: Sequence[Any]) -> Outcome:
        """The written operands are really written; no other can be."""
        assert self.function is not None
        inputs = self.execution.inputs
        written = [inputs[at] for at in self.written]  # `np.exp(a, out=a)` has `a` twice
        given = [with_access(value, inputs[at] in written) for at, value in enumerate(operands)]
        arguments = _filled(self.execution.arguments, iter(given))
        node = self.execution.node
        with collected_signals(node.callee.startswith("scipy.special.")) as signals:
            if self.store:
                result = self._store(arguments)
            else:
                count = len(arguments) - len(node.keywords)
                named = dict(zip(node.keywords, arguments[count:], strict=True))
                result = self.function(*arguments[:count], **named)
        if self.store:
            return Outcome([result], signals, [])
        parts = result if isinstance(result, tuple | list) else [result]
        if any(
            tensor.slot >= len(parts) and slot not in self.targets
            for slot, tensor in enumerate(self.execution.outputs)
        ):
            return Outcome([], signals, [None] * len(parts))
        outputs = [
            given[self.targets[slot]] if slot in self.targets else parts[tensor.slot]
            for slot, tensor in enumerate(self.execution.outputs)
        ]
        if self.order_of is not None and outputs[0].shape == self.order_of.shape:
            outputs[0], computed = np.empty_like(self.order_of), outputs[0]
            outputs[0][...] = computed
        slots = {tensor.slot for tensor in self.execution.outputs}
        rest = [None if slot in slots else part for slot, part in enumerate(parts)]
        return Outcome(outputs, signals, rest if parts is result else [])

    def put(self, operands: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
        """Write these outputs where the op writes its own, and return them as they then lie."""
        outputs = list(outputs)
        for slot, at in self.targets.items():
            target, key = with_access(operands[at], True), ...
            if self.store:
                key = _filled(self.execution.arguments, iter(operands))[self.store[1]]
            if np.shape(target[key]) != np.shape(outputs[slot]):
                raise ValueError("the value does not fit the part that is written")
            target[key] = outputs[slot]
            outputs[slot] = target[key] if self.store else target
        return outputs

    def _store(self, arguments: Sequence[Any]) -> Any:
        assert self.store and self.function
        array, key = arguments[self.store[0]], arguments[self.store[1]]
        if self.store[0]:
            old = arguments[0]
            value = self.function(
                old.copy("K") if isinstance(old, np.ndarray) else old, arguments[1]
            )
        else:
            value = arguments[2]
        array[key] = value
        return array[key]


def asks_to_write(parameter: str) -> bool:
    return parameter in {*WRITING_KEYWORDS, "out", "output"} or parameter.startswith("overwrite")


def plain_values(argument: Argument) -> Iterator[Any]:
    """Everything among the arguments that is not a tensor."""
    if type(argument) in (tuple, list):
        for item in argument:
            yield from plain_values(item)
    elif not isinstance(argument, Tensor | Rewritten):
        yield argument


def has_opaque_argument(execution: Execution) -> bool:
    return any(isinstance(value, Opaque) for value in plain_values(execution.arguments))


def _filled(argument: Argument, operands: Iterator[Any]) -> Any:
    if isinstance(argument, Tensor | Rewritten):
        return next(operands)
    if type(argument) in (tuple, list):
        return type(argument)([_filled(item, operands) for item in argument])
    return argument
