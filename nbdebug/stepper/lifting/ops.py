"""One recorded execution, as a function of its tensor operands."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.run.model import Argument, Array, Execution, Opaque, Rewritten, Tensor, operands_in
from nbdebug.stepper.lifting.callees import pure_function
from nbdebug.stepper.lifting.memory import with_access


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

    def compute(self, operands: Sequence[Any]) -> list[Any]:
        """The outputs. The written operands are really written; no other can be."""
        assert self.function is not None
        inputs = self.execution.inputs
        written = [inputs[at] for at in self.written]  # `np.exp(a, out=a)` has `a` twice
        given = [with_access(value, inputs[at] in written) for at, value in enumerate(operands)]
        arguments = _filled(self.execution.arguments, iter(given))
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if self.store:
                return [self._store(arguments)]
            keywords = self.execution.node.keywords
            count = len(arguments) - len(keywords)
            named = dict(zip(keywords, arguments[count:], strict=True))
            result = self.function(*arguments[:count], **named)
        parts = result if isinstance(result, tuple | list) else [result]
        outputs = [
            given[self.targets[slot]] if slot in self.targets else parts[tensor.slot]
            for slot, tensor in enumerate(self.execution.outputs)
        ]
        if self.order_of is not None and outputs[0].shape == self.order_of.shape:
            outputs[0], computed = np.empty_like(self.order_of), outputs[0]
            outputs[0][...] = computed
        return outputs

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
