"""Backpropagation over a graph, through its branches and function calls too."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nbdebug.graph.autodiff import array_rules, math_rules, nn_rules
from nbdebug.graph.autodiff.rules import RULES, no_gradient, or_zeros, register_gradient
from nbdebug.graph.binding import is_stateful
from nbdebug.graph.dtypes import shape_fits
from nbdebug.graph.errors import GraphError
from nbdebug.graph.failures import declared
from nbdebug.graph.graph import Graph, Operation, Tensor
from nbdebug.graph.ops import arrays
from nbdebug.graph.ops.core import (
    TensorLike,
    convert_to_tensor,
    create_op,
    dtype_of,
    emit,
    op_scope,
)
from nbdebug.graph.ops.elementwise import add_n
from nbdebug.graph.schedule import ENTERS, MERGES, SWITCHES, needed_operations

__all__ = ["array_rules", "gradients", "math_rules", "nn_rules", "register_gradient"]

_THROUGH_LOOPS = "gradients through a loop are not supported. Unroll it with a Python `for`"


def gradients(
    ys: Any, xs: Any, grad_ys: Any = None, name: str = "gradients", *, stop_gradients: Any = ()
) -> list[Any]:
    """The gradient of the sum of `ys` for each of `xs`, or None where `ys` does not depend on it.

    The nodes for the gradient of a node X are named "gradients/X_grad/...".
    """
    targets = _listed(ys)
    with op_scope(name, "gradients", targets) as scope:
        outputs = [convert_to_tensor(y) for y in targets]
        seeds = [None] * len(outputs) if grad_ys is None else _listed(grad_ys)
        if len(seeds) != len(outputs) or not outputs:
            raise GraphError("gradients needs at least one y, and one of grad_ys for each.")
        graph = outputs[0].graph
        sources, stops = (
            [_source(graph, x) for x in _listed(group)] for group in (xs, stop_gradients)
        )
        return _backpropagate(outputs, list(map(_seed, outputs, seeds)), sources, set(stops), scope)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _source(graph: Graph, x: Any) -> Tensor:
    element = graph.as_graph_element(x)
    if not isinstance(element, Tensor):
        raise GraphError(f"A gradient is taken for a tensor or a variable, not for {element!r}.")
    return element


def _seed(y: Tensor, given: TensorLike) -> Tensor:
    if not _is_differentiable(y):
        raise GraphError(f"Only float tensors have gradients, and {y.name} is {y.dtype}.")
    if given is None:
        return arrays.ones_like(y, name="grad_ys")
    seed = convert_to_tensor(given, dtype_of(y), "grad_ys")
    if not shape_fits(seed.shape, y.shape):
        raise GraphError(f"grad_ys has shape {seed.shape}, but {y.name} is {declared(y)}.")
    return seed


def _is_differentiable(tensor: Tensor) -> bool:
    return tensor.dtype is None or tensor.dtype.is_floating or tensor.dtype.name.startswith("comp")


def _influenced(ops: Iterable[Operation], xs: Iterable[Tensor], stops: set[Tensor]) -> set[Tensor]:
    users: dict[Tensor, list[Operation]] = {}
    for op in ops:
        for tensor in op.inputs if op.type != "StopGradient" else ():
            users.setdefault(tensor, []).append(op)
    reached = set(filter(_is_differentiable, xs))
    pending = list(reached)
    while pending:
        for op in users.get(pending.pop(), ()):
            new = set(filter(_is_differentiable, op.outputs)) - reached - stops
            reached |= new
            pending += new
    return reached


def _backpropagate(
    ys: Sequence[Tensor],
    seeds: Sequence[Tensor],
    xs: Sequence[Tensor],
    stops: set[Tensor],
    scope: str,
) -> list[Tensor | None]:
    order = needed_operations(ys)
    influenced = _influenced(order, xs, stops)
    parts: dict[Tensor, list[Tensor]] = {}
    for y, seed in zip(ys, seeds, strict=True):
        parts.setdefault(y, []).append(seed)
    for op in reversed(order):
        if influenced.isdisjoint(op.inputs):
            continue
        grads = [None if tensor in stops else _total(parts, tensor) for tensor in op.outputs]
        if any(grad is not None for grad in grads):
            with op.graph.name_scope(f"{scope}{op.name}_grad/"):
                found = _apply_rule(op, grads)
            for tensor, grad in zip(op.inputs, found, strict=False):
                if grad is not None and tensor in influenced:
                    grad.shape = tensor.shape if grad.shape is None else grad.shape
                    parts.setdefault(tensor, []).append(grad)
    return [_total(parts, x) for x in xs]


def _total(parts: dict[Tensor, list[Tensor]], tensor: Tensor) -> Tensor | None:
    if tensor not in parts:
        return None
    if len(parts[tensor]) > 1:
        parts[tensor] = [add_n(parts[tensor])]
    return parts[tensor][0]


def _apply_rule(op: Operation, grads: Sequence[Tensor | None]) -> list[Tensor | None]:
    if op.kernel is not None or op.type not in RULES:
        advice = "Use ng.stop_gradient before it, or ng.register_gradient"
        raise no_gradient(op, f"this op has no gradient. {advice}")
    if any(tensor.dtype and tensor.dtype.name.startswith("comp") for tensor in op.outputs):
        raise no_gradient(op, "gradients of complex tensors are not supported")
    return _listed(RULES[op.type](op, *grads))


@register_gradient("Exit RefExit While StatelessWhile")
def loop_result(op: Operation, *grads: Tensor | None) -> Any:
    raise no_gradient(op, _THROUGH_LOOPS)


@register_gradient("Enter RefEnter")
def loop_invariant(op: Operation, grad: Tensor) -> Any:
    """Reached only when a loop's body takes a gradient within one pass."""
    if not op.attrs.get("is_constant"):
        raise no_gradient(op, _THROUGH_LOOPS)
    return grad


@register_gradient("Switch RefSwitch")
def switch(op: Operation, *grads: Tensor | None) -> Any:
    if op.inputs[1].op.type == "LoopCond":
        raise no_gradient(op, _THROUGH_LOOPS)
    return emit("Merge", list(map(or_zeros, grads, op.outputs)), N=2)


@register_gradient("Merge")
def merge(op: Operation, grad: Tensor, _: None) -> Any:
    guards = [_guard(op, tensor) for tensor in op.inputs]
    return [
        emit("Switch", [grad, guard.op.inputs[1]]).op.outputs[guard.value_index] for guard in guards
    ]


def _guard(merge: Operation, tensor: Tensor) -> Tensor:
    """An output of a Switch that is alive exactly when this tensor in a branch is."""
    while True:
        op = tensor.op
        if op.type in SWITCHES and op.inputs[1].op.type != "LoopCond":
            return tensor
        if op.type in MERGES and op.inputs[0].op.type not in ENTERS:
            tensor = _guard(merge, op.inputs[0]).op.inputs[1]  # step over a whole inner cond
        elif op.inputs:
            tensor = op.inputs[0]
        elif op.control_inputs and op.control_inputs[-1].outputs:
            tensor = op.control_inputs[-1].outputs[0]
        else:
            raise no_gradient(merge, "it does not end a cond")


@register_gradient("PartitionedCall StatefulPartitionedCall")
def call(op: Operation, *grads: Tensor | None) -> Any:
    """Compute the body again in the calling graph, and differentiate that."""
    body = op.attrs["f"]
    arguments = [arrays.identity(tensor) for tensor in op.inputs]
    copies = _inline(op, body, dict(zip(body.inputs, arguments, strict=True)))
    wanted = [
        (copies[y], grad) for y, grad in zip(body.outputs, grads, strict=True) if grad is not None
    ]
    ys, seeds = zip(*wanted, strict=True)
    return gradients(ys, arguments, seeds)


def _inline(call: Operation, body: Graph, given: Mapping[Tensor, Tensor]) -> dict[Tensor, Tensor]:
    copies = dict(given)
    made = {inner.op: outer.op for inner, outer in given.items()}
    scopes = call.graph.scopes
    for op in needed_operations(body.outputs, set(given)):
        if op.type in ENTERS:
            raise no_gradient(call, _THROUGH_LOOPS)
        if is_stateful(op) and op.type != "Assert":
            raise no_gradient(call, f"its body would have to run {op.name} ({op.type}) again")
        controls = (*scopes.controls, *(made[control] for control in op.control_inputs))
        with scopes.changed(controls=controls):
            made[op] = create_op(op.type, [copies[one] for one in op.inputs], op.name, **op.attrs)
        for inner, outer in zip(op.outputs, made[op].outputs, strict=True):
            copies[inner], outer.shape = outer, inner.shape
    return copies
