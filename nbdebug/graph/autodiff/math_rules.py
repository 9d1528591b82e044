"""Gradients of elementwise math, reductions and matrix products."""

from __future__ import annotations

import math
from typing import Any

from nbdebug.graph.autodiff.rules import (
    no_gradient,
    rank_of,
    register_gradient,
    shape_of,
    unbroadcast,
)
from nbdebug.graph.graph import Operation, Tensor
from nbdebug.graph.ops import arrays
from nbdebug.graph.ops import elementwise as ew
from nbdebug.graph.ops.core import dtype_of, emit
from nbdebug.graph.ops.reductions import cumsum, einsum, reduce_any, reduce_prod, reduce_sum
from nbdebug.graph.ops.shapes import static_ints


@register_gradient("Ceil Floor FloorDiv OnesLike Rint Round Sign StopGradient ZerosLike")
def flat(op: Operation, grad: Tensor) -> Any:
    return None


@register_gradient("Cast")
def cast(op: Operation, grad: Tensor) -> Any:
    return ew.cast(grad, dtype_of(op.inputs[0]))


@register_gradient("Neg")
def negative(op: Operation, grad: Tensor) -> Any:
    return -grad


@register_gradient("Abs")
def absolute(op: Operation, grad: Tensor) -> Any:
    return grad * ew.sign(op.inputs[0])


@register_gradient("Square")
def square(op: Operation, grad: Tensor) -> Any:
    return grad * (op.inputs[0] * 2)


@register_gradient("Sqrt Rsqrt Reciprocal Sigmoid Tanh")
def from_output(op: Operation, grad: Tensor) -> Any:
    return emit(f"{op.type}Grad", [op.outputs[0], grad])


@register_gradient("TanhGrad")
def tanh_grad(op: Operation, grad: Tensor) -> Any:
    y, dy = op.inputs
    return grad * dy * y * -2, emit("TanhGrad", [y, grad])


@register_gradient("SigmoidGrad")
def sigmoid_grad(op: Operation, grad: Tensor) -> Any:
    y, dy = op.inputs
    return grad * dy * (1 - 2 * y), emit("SigmoidGrad", [y, grad])


@register_gradient("Exp")
def exp(op: Operation, grad: Tensor) -> Any:
    return grad * op.outputs[0]


@register_gradient("Expm1")
def expm1(op: Operation, grad: Tensor) -> Any:
    return grad * ew.exp(op.inputs[0])


@register_gradient("Log")
def log(op: Operation, grad: Tensor) -> Any:
    return grad * ew.reciprocal(op.inputs[0])


@register_gradient("Log1p")
def log1p(op: Operation, grad: Tensor) -> Any:
    return grad / (1 + op.inputs[0])


@register_gradient("Sin")
def sin(op: Operation, grad: Tensor) -> Any:
    return grad * ew.cos(op.inputs[0])


@register_gradient("Cos")
def cos(op: Operation, grad: Tensor) -> Any:
    return -grad * ew.sin(op.inputs[0])


@register_gradient("Tan")
def tan(op: Operation, grad: Tensor) -> Any:
    return grad * (1 + ew.square(op.outputs[0]))


@register_gradient("Sinh")
def sinh(op: Operation, grad: Tensor) -> Any:
    return grad * ew.cosh(op.inputs[0])


@register_gradient("Cosh")
def cosh(op: Operation, grad: Tensor) -> Any:
    return grad * ew.sinh(op.inputs[0])


@register_gradient("Asin")
def asin(op: Operation, grad: Tensor) -> Any:
    return grad * ew.rsqrt(1 - ew.square(op.inputs[0]))


@register_gradient("Acos")
def acos(op: Operation, grad: Tensor) -> Any:
    return asin(op, -grad)


@register_gradient("Atan")
def atan(op: Operation, grad: Tensor) -> Any:
    return grad / (1 + ew.square(op.inputs[0]))


@register_gradient("Erf")
def erf(op: Operation, grad: Tensor) -> Any:
    return grad * (2 / math.sqrt(math.pi)) * ew.exp(-ew.square(op.inputs[0]))


@register_gradient("Erfc")
def erfc(op: Operation, grad: Tensor) -> Any:
    return erf(op, -grad)


def _both(op: Operation, for_x: Tensor, for_y: Tensor) -> Any:
    x, y = op.inputs
    return unbroadcast(for_x, x, y), unbroadcast(for_y, y, x)


@register_gradient("Add AddV2")
def add(op: Operation, grad: Tensor) -> Any:
    return _both(op, grad, grad)


@register_gradient("Sub")
def subtract(op: Operation, grad: Tensor) -> Any:
    return _both(op, grad, -grad)


@register_gradient("Mul")
def multiply(op: Operation, grad: Tensor) -> Any:
    return _both(op, grad * op.inputs[1], grad * op.inputs[0])


@register_gradient("RealDiv Div")
def divide(op: Operation, grad: Tensor) -> Any:
    quotient = grad / op.inputs[1]
    return _both(op, quotient, -quotient * op.outputs[0])


@register_gradient("DivNoNan")
def div_no_nan(op: Operation, grad: Tensor) -> Any:
    quotient = ew.div_no_nan(grad, op.inputs[1])
    return _both(op, quotient, -quotient * op.outputs[0])


@register_gradient("FloorMod")
def floor_mod(op: Operation, grad: Tensor) -> Any:
    return _both(op, grad, -grad * (op.inputs[0] // op.inputs[1]))


@register_gradient("Pow")
def power(op: Operation, grad: Tensor) -> Any:
    x, y = op.inputs
    log_x = ew.log(ew.where(x > 0, x, 1))
    return _both(op, grad * y * x ** (y - 1), grad * op.outputs[0] * log_x)


@register_gradient("SquaredDifference")
def squared_difference(op: Operation, grad: Tensor) -> Any:
    for_x = grad * 2 * (op.inputs[0] - op.inputs[1])
    return _both(op, for_x, -for_x)


@register_gradient("Maximum Minimum")
def extremum(op: Operation, grad: Tensor) -> Any:
    x, y = op.inputs
    took_x = x >= y if op.type == "Maximum" else x <= y
    return _both(op, ew.where(took_x, grad, 0), ew.where(took_x, 0, grad))


@register_gradient("SelectV2")
def select(op: Operation, grad: Tensor) -> Any:
    chooser, x, y = op.inputs
    for_x, for_y = ew.where(chooser, grad, 0), ew.where(chooser, 0, grad)
    return None, unbroadcast(for_x, x, y, chooser), unbroadcast(for_y, y, x, chooser)


@register_gradient("AddN")
def add_n(op: Operation, grad: Tensor) -> Any:
    return [grad] * len(op.inputs)


def _with_kept_dims(op: Operation, reduced: Tensor) -> Tensor:
    """Something of the reduction's output shape, made to broadcast against its input."""
    x, axes = op.inputs
    if op.attrs.get("keep_dims") or op.outputs[0].shape == ():
        return reduced
    listed = static_ints(axes)
    if x.shape is not None and listed is not None and None not in listed:
        for axis in sorted({(axis or 0) % len(x.shape) for axis in listed}):
            reduced = arrays.expand_dims(reduced, axis)
        return reduced
    rank = arrays.rank(x)
    column = arrays.reshape(ew.cast(axes, "int32") % rank, [-1, 1])
    is_reduced = reduce_any(ew.equal(column, arrays.range(rank)), 0)
    return arrays.reshape(reduced, ew.where(is_reduced, 1, arrays.shape(x)))


@register_gradient("Sum")
def total(op: Operation, grad: Tensor) -> Any:
    return arrays.broadcast_to(_with_kept_dims(op, grad), shape_of(op.inputs[0]))


@register_gradient("Mean")
def mean(op: Operation, grad: Tensor) -> Any:
    count = arrays.size(op.inputs[0])
    if op.outputs[0].shape != ():
        count //= ew.maximum(arrays.size(op.outputs[0]), 1)
    return total(op, grad / ew.cast(count, dtype_of(grad)))


@register_gradient("Max Min")
def reduced_extremum(op: Operation, grad: Tensor) -> Any:
    """Ties share the gradient equally."""
    x, axes = op.inputs
    chosen = ew.cast(ew.equal(x, _with_kept_dims(op, op.outputs[0])), dtype_of(grad))
    return chosen / reduce_sum(chosen, axes, True) * _with_kept_dims(op, grad)


@register_gradient("Prod")
def product(op: Operation, grad: Tensor) -> Any:
    """The product of the other elements, found without dividing by a zero."""
    x, axes = op.inputs
    zero = ew.cast(ew.equal(x, 0), dtype_of(grad))
    no_other_zero = ew.equal(reduce_sum(zero, axes, True), zero)
    others = reduce_prod(x + zero, axes, True) / (x + zero)
    return ew.where(no_other_zero, others, 0) * _with_kept_dims(op, grad)


@register_gradient("Cumsum")
def cumulative_sum(op: Operation, grad: Tensor) -> Any:
    return cumsum(grad, op.inputs[1], op.attrs.get("exclusive", False), not op.attrs.get("reverse"))


@register_gradient("MatMul BatchMatMul BatchMatMulV2")
def matrix_product(op: Operation, grad: Tensor) -> Any:
    a, b = op.inputs
    flip_a = bool(op.attrs.get("transpose_a") or op.attrs.get("adj_x"))
    flip_b = bool(op.attrs.get("transpose_b") or op.attrs.get("adj_y"))

    def times(x: Tensor, y: Tensor, flip_x: bool, flip_y: bool) -> Tensor:
        if op.type == "MatMul":
            return emit("MatMul", [x, y], transpose_a=flip_x, transpose_b=flip_y)
        return emit("BatchMatMulV2", [x, y], adj_x=flip_x, adj_y=flip_y)

    for_a = times(b, grad, flip_b, True) if flip_a else times(grad, b, False, not flip_b)
    for_b = times(grad, a, True, flip_a) if flip_b else times(a, grad, not flip_a, False)
    if op.type == "MatMul":
        return for_a, for_b
    return unbroadcast(for_a, a, b, matrix_dims=2), unbroadcast(for_b, b, a, matrix_dims=2)


@register_gradient("Einsum")
def sum_of_products(op: Operation, grad: Tensor) -> Any:
    operands, result = _spelled_out(op)
    gradients = []
    for at, (labels, x) in enumerate(zip(operands, op.inputs, strict=True)):
        if len(set(labels)) < len(labels):
            raise no_gradient(op, "one operand repeats a label")
        given = [result, *operands[:at], *operands[at + 1 :]]
        kept = "".join(label for label in labels if label in "".join(given))
        part = einsum(f"{','.join(given)}->{kept}", grad, *op.inputs[:at], *op.inputs[at + 1 :])
        if kept != labels:
            part = part[tuple(slice(None) if label in kept else None for label in labels)]
            part = part + arrays.zeros_like(x)
        gradients.append(unbroadcast(part, x, part) if "." in op.attrs["equation"] else part)
    return gradients


def _spelled_out(op: Operation) -> tuple[list[str], str]:
    """The labels of an Einsum's operands and result, with spare letters in place of "..."."""
    equation = op.attrs["equation"]
    left, _, result = equation.partition("->")
    spare = "".join(letter for letter in "ZYXWVUTSRQPONMLK" if letter not in equation)
    operands, most = [], 0
    for labels, x in zip(left.split(","), op.inputs, strict=True):
        count = rank_of(op, x) - len(labels) + 3 if "..." in labels else 0
        operands.append(labels.replace("...", spare[:count][::-1]))
        most = max(most, count)
    return operands, result.replace("...", spare[:most][::-1])
