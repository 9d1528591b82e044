"""The table of gradient rules, and the helpers that rules share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from nbdebug.graph.errors import GraphError
from nbdebug.graph.failures import made_at
from nbdebug.graph.graph import Operation, Tensor
from nbdebug.graph.ops import arrays
from nbdebug.graph.ops.core import TensorLike, emit
from nbdebug.graph.ops.reductions import reduce_sum

# Takes a node and a gradient for each output (None if there is none). Gives the gradient of its
# first input, or a sequence of them for its first few inputs.
Rule: TypeAlias = Callable[..., Any]
RULES: dict[str, Rule] = {}


def register_gradient(op_types: str) -> Callable[[Rule], Rule]:
    """Decorate `rule(op, *output_gradients)`, which builds the gradients of the node's inputs.

    @ng.register_gradient("Scale")
    def scale_gradient(op, grad):
        return grad * op.attrs["factor"]
    """

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types.split(), rule))
        return rule

    return register


def no_gradient(op: Operation, reason: str) -> GraphError:
    return GraphError(f"Cannot differentiate {op.name!r} ({op.type}): {reason}.{made_at(op)}")


def shape_of(x: Tensor) -> TensorLike:
    return arrays.shape(x) if x.shape is None or None in x.shape else list(x.shape)


def rank_of(op: Operation, x: Tensor) -> int:
    if x.shape is None:
        raise no_gradient(op, f"the rank of {x.name} is not known. Give it one with set_shape")
    return len(x.shape)


def shaped_like(grad: Tensor, x: Tensor) -> Tensor:
    return arrays.reshape(grad, shape_of(x))


def or_zeros(grad: Tensor | None, output: Tensor) -> Tensor:
    return arrays.zeros_like(output) if grad is None else grad


def unbroadcast(grad: Tensor, x: Tensor, *others: Tensor, matrix_dims: int = 0) -> Tensor:
    """Sum a gradient over the axes along which `x` was broadcast against the others."""
    axes = _static_broadcast_axes(x, others, matrix_dims)
    if axes is None:
        shapes = [arrays.shape(x), arrays.shape(grad)]
        return shaped_like(reduce_sum(grad, emit("BroadcastGradientArgs", shapes)), x)
    leading, stretched = axes
    grad = reduce_sum(grad, list(range(leading))) if leading else grad
    return reduce_sum(grad, stretched, keepdims=True) if stretched else grad


def _static_broadcast_axes(
    x: Tensor, others: tuple[Tensor, ...], matrix_dims: int
) -> tuple[int, list[int]] | None:
    """How many axes were put before those of `x`, and which of its own were stretched."""
    shapes = [other.shape for other in others if other.shape is not None]
    if x.shape is None or len(shapes) < len(others):
        return None
    rank, stretched = len(x.shape), []
    for axis in range(-rank, -matrix_dims):
        if x.shape[axis] in (1, None) and any(len(s) >= -axis and s[axis] != 1 for s in shapes):
            if x.shape[axis] is None:
                return None  # it may turn out to be 1
            stretched.append(axis + rank)
    return max(rank, *map(len, shapes)) - rank, stretched
