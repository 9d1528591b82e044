"""One way that a node was called: the shapes and arguments that cost formulas read."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from nbdebug import ops
from nbdebug.run.model import Argument, Execution, Layout, Node, Rewritten, Signature, Tensor

# What a formula raises when a call is not of the form that it knows.
UNFIT = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


@dataclass(slots=True)
class Call:
    node: Node
    inputs: tuple[Layout, ...]
    outputs: tuple[Layout, ...]
    arguments: tuple[Argument, ...]  # with a Layout for each tensor

    @classmethod
    def of_signature(cls, node: Node, signature: Signature) -> Call:
        return cls(node, signature.inputs, signature.outputs, signature.arguments)

    @property
    def input_size(self) -> int:
        """Of the first argument, which may be a list of arrays, as in `np.mean([a, b], 0)`."""
        if self.arguments and type(first := self.arguments[0]) in (list, tuple):
            return _elements_in(first)
        return size_of(self.inputs[0])

    @property
    def output_size(self) -> int:
        return size_of(self.outputs[0])

    def argument(self, position: int | None, keyword: str, default: Any = None) -> Any:
        return ops.argument(self.node, self.arguments, keyword, position, default)


def signature_of(execution: Execution) -> Signature:
    inputs = tuple(tensor.layout for tensor in execution.inputs)
    outputs = tuple(tensor.layout for tensor in execution.outputs)
    return Signature(inputs, outputs, _with_layouts(execution.arguments), 1, execution.nanos)


def size_of(layout: Layout) -> int:
    return math.prod(layout.shape)


def _elements_in(argument: Argument) -> int:
    if isinstance(argument, Layout):
        return size_of(argument)
    if type(argument) in (list, tuple):
        return sum(map(_elements_in, argument))
    if isinstance(argument, int | float | complex):
        return 1
    raise TypeError("its size is not known")


def function_of(node: Node) -> str:
    """What NumPy code called, however it was spelt: "sum", "add", "linalg.solve"; else ""."""
    for prefix in ("numpy.ndarray.", "numpy.generic.", "numpy.ma.", "numpy.", "operator."):
        if node.callee.startswith(prefix):
            return node.callee[len(prefix) :]
    return ""


def _with_layouts(argument: Argument) -> Argument:
    if isinstance(argument, Rewritten):
        return argument.tensor.layout
    if isinstance(argument, Tensor):
        return argument.layout
    if type(argument) in (tuple, list):
        return type(argument)(map(_with_layouts, argument))
    return argument
