"""Arithmetic, activations, reductions and matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from nbdebug.formats.onnx.kernels.table import kernel
from nbdebug.graph.graph import Kernel
from nbdebug.graph.kernels import activations, special
from nbdebug.graph.kernels.common import Value, ints, like
from nbdebug.run.model import Array


def divide(a: Array, b: Array) -> Value:
    if a.dtype.kind not in "iu":
        return a / b
    return (a - np.fmod(a, b)) // b  # towards zero


def power(x: Array, exponent: Array) -> Value:
    if exponent.size == 1 and exponent.ndim <= x.ndim and exponent.item() in (2, 3):
        return x * x if exponent.item() == 2 else x * x * x
    return like(np.power(x, exponent), x)


def _with_axis(
    function: Kernel, a: Array, b: Array, *, broadcast: int = 0, axis: int | None = None
) -> Value:
    """Before opset 7, the second input lines up with the first from `axis` on."""
    if broadcast and axis is not None:
        b = b.reshape(b.shape + (1,) * (a.ndim - axis % a.ndim - b.ndim))
    return function(a, b)


_BINARY: dict[str, Kernel] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": divide,
    "Pow": power,
    "Greater": np.greater,
    "Less": np.less,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
}
for _op_type, _function in _BINARY.items():
    kernel(_op_type)(partial(_with_axis, _function))
    kernel(_op_type, since=7)(_function)

kernel("Sqrt")(np.sqrt)
kernel("Tanh")(np.tanh)
kernel("Exp")(np.exp)
kernel("Neg")(np.negative)
kernel("Relu", widens=True)(activations.relu)
kernel("Sigmoid", widens=True)(activations.sigmoid)
kernel("Erf", widens=True)(special.erf)
kernel("Softplus", widens=True)(activations.softplus)


@kernel("Sum")
def add_all(*terms: Array) -> Value:
    return reduce(np.add, terms)


@kernel("Gelu", widens=True)
def gelu(x: Array, *, approximate: str = "none") -> Value:
    if approximate == "tanh":
        gate = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    else:
        gate = special.erf(x * math.sqrt(0.5))
    gate += 1
    gate *= 0.5
    gate *= x
    return gate


@kernel("PRelu", widens=True)
def channel_prelu(x: Array, slope: Array) -> Value:
    """Before opset 7, a vector of slopes has one for each channel."""
    return prelu(x, slope.reshape(-1, *[1] * (x.ndim - 2)) if slope.ndim == 1 else slope)


@kernel("PRelu", since=7, widens=True)
def prelu(x: Array, slope: Array) -> Value:
    return np.where(x < 0, x * slope, x)


@kernel("ReduceMean", widens=True)
def reduce_mean(
    x: Array,
    axes_input: Array | None = None,
    *,
    axes: Sequence[int] = (),
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Value:
    chosen = tuple(axes) if axes_input is None else ints(axes_input)
    if noop_with_empty_axes and not chosen:
        return x
    total = x.sum(chosen or None, keepdims=bool(keepdims))
    return like(total / (x.size // max(total.size, 1)), x)


@kernel("MatMul", widens=True)
def matmul(a: Array, b: Array) -> Value:
    if not (a.ndim and b.ndim):
        raise ValueError("an input is a scalar")
    if a.shape[-1] != (depth := b.shape[-min(b.ndim, 2)]):
        raise ValueError(f"inner dimensions differ: {a.shape[-1]} and {depth}")
    if a.ndim > 2 and b.ndim == 2 and a.size:  # one large product is faster than a stack of them
        return (a.reshape(-1, depth) @ b).reshape(*a.shape[:-1], b.shape[1])
    return a @ b


@kernel("Gemm", widens=True)
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 0,
) -> Value:
    result = matmul(a.mT if transA and a.ndim > 1 else a, b.T if transB else b)
    if alpha != 1:
        result = result * alpha
    if c is not None and beta:
        result = result + (c if beta == 1 else c * beta)
    return like(result, a)
