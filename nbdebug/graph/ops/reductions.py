"""Reductions and matrix products."""

from __future__ import annotations

import re
from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import Any, Protocol

import numpy as np

from nbdebug.graph.dtypes import as_dtype
from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Tensor
from nbdebug.graph.ops import arrays, elementwise
from nbdebug.graph.ops.core import (
    Name,
    TensorLike,
    cannot_build,
    convert_alike,
    convert_to_tensor,
    create_op,
    dtype_of,
    emit,
    index_tensor,
    op_scope,
)
from nbdebug.graph.spellings import also_takes


class Reduction(Protocol):
    def __call__(
        self, input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: Name = None
    ) -> Tensor: ...


_older_keywords = also_takes(reduction_indices="axis", keep_dims="keepdims")


def _reduction(op_type: str) -> Reduction:
    @_older_keywords
    def function(
        input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: Name = None
    ) -> Tensor:
        with op_scope(name, op_type, input_tensor) as scope:
            is_logical = op_type in ("All", "Any")
            x = convert_to_tensor(input_tensor, "bool" if is_logical else None, "input")
            axes = index_tensor(arrays.all_axes(x) if axis is None else axis, "reduction_indices")
            attrs = {"Tidx": dtype_of(axes)} | ({} if is_logical else {"T": dtype_of(x)})
            op = create_op(op_type, [x, axes], scope, keep_dims=bool(keepdims), **attrs)
        if axis is None and not keepdims:
            op.outputs[0].set_shape(())
        return op.outputs[0]

    function.__doc__ = f"TensorFlow's {op_type} over some axes, or over all of them."
    return function


reduce_all = _reduction("All")
reduce_any = _reduction("Any")
reduce_max = _reduction("Max")
reduce_mean = _reduction("Mean")
reduce_min = _reduction("Min")
reduce_prod = _reduction("Prod")
reduce_sum = _reduction("Sum")


@_older_keywords
def reduce_logsumexp(
    input_tensor: TensorLike, axis: Any = None, keepdims: bool = False, name: Name = None
) -> Tensor:
    with op_scope(name, "ReduceLogSumExp", input_tensor) as scope:
        top = reduce_max(input_tensor, axis, keepdims=True)
        shift = arrays.stop_gradient(elementwise.where(elementwise.is_finite(top), top, 0))
        total = reduce_sum(elementwise.exp(input_tensor - shift), axis, keepdims)
        offset = shift if keepdims else reduce_max(shift, axis)
        return elementwise.add(elementwise.log(total), offset, scope)


@_older_keywords
def norm(
    tensor: TensorLike,
    *,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool = False,
    name: Name = None,
) -> Tensor:
    """The Euclidean norm."""
    is_matrix = isinstance(axis, list | tuple) and len(axis) == 2  # ord=2 is then the spectral norm
    if ord not in ("euclidean", "fro" if is_matrix else 2):
        raise GraphError(f"norm takes ord='euclidean' here, not {ord!r}.")
    with op_scope(name, "norm", tensor) as scope:
        x = convert_to_tensor(tensor, name="tensor")
        x = elementwise.abs(x) if dtype_of(x).dtype.kind == "c" else x
        return elementwise.sqrt(reduce_sum(elementwise.square(x), axis, keepdims), scope)


def clip_by_norm(
    t: TensorLike, clip_norm: TensorLike, axes: Any = None, name: Name = None
) -> Tensor:
    """Scale the tensor so that its norm, over some axes or all, is at most `clip_norm`."""
    with op_scope(name, "clip_by_norm", t) as scope:
        x, limit = convert_alike([t, clip_norm], ("t", "clip_norm"))
        squares = elementwise.maximum(reduce_sum(x * x, axes, True), limit * limit)
        return elementwise.divide(x * limit, elementwise.sqrt(squares), scope)


def clip_by_global_norm(
    t_list: Sequence[TensorLike], clip_norm: TensorLike, name: Name = None
) -> tuple[list[Tensor | None], Tensor]:
    """Scale the tensors so that their joint norm is at most `clip_norm`. Also gives that norm."""
    present = [tensor for tensor in t_list if tensor is not None]
    with op_scope(name, "clip_by_global_norm", present):
        squares = elementwise.add_n([reduce_sum(elementwise.square(one)) for one in present])
        global_norm = elementwise.sqrt(squares, "global_norm")
        scale = clip_norm / elementwise.maximum(global_norm, clip_norm)
        return [None if tensor is None else tensor * scale for tensor in t_list], global_norm


def _along_axis(op_type: str, x: TensorLike, axis: TensorLike, name: Name, **attrs: Any) -> Tensor:
    with op_scope(name, op_type, x) as scope:
        inputs = [convert_to_tensor(x, name="input"), index_tensor(axis, "axis")]
        return emit(op_type, inputs, scope, Tidx=dtype_of(inputs[1]), **attrs)


@also_takes(dimension="axis")
def argmax(
    input: TensorLike, axis: Any = 0, name: Name = None, output_type: Any = "int64"
) -> Tensor:
    return _along_axis("ArgMax", input, axis or 0, name, output_type=as_dtype(output_type))


@also_takes(dimension="axis")
def argmin(
    input: TensorLike, axis: Any = 0, name: Name = None, output_type: Any = "int64"
) -> Tensor:
    return _along_axis("ArgMin", input, axis or 0, name, output_type=as_dtype(output_type))


def cumsum(
    x: TensorLike, axis: Any = 0, exclusive: bool = False, reverse: bool = False, name: Name = None
) -> Tensor:
    return _along_axis("Cumsum", x, axis, name, exclusive=exclusive, reverse=reverse)


def matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    name: Name = None,
) -> Tensor:
    """The matrix product. Batches broadcast and vectors are taken as NumPy takes them."""
    with op_scope(name, "MatMul", a, b) as scope:
        a, b = convert_alike([a, b], "ab")
        ranks = [None if operand.shape is None else len(operand.shape) for operand in (a, b)]
        if 0 in ranks:
            raise GraphError("matmul takes no scalars. Use * to scale a tensor.")
        if ranks[1] == 1:
            column = matmul(a, arrays.expand_dims(b, 1), transpose_a)
            return arrays.squeeze(column, [-1], scope)
        if ranks[0] == 1:
            row = matmul(arrays.expand_dims(a, 0), b, transpose_b=transpose_b)
            return arrays.squeeze(row, [-2], scope)
        if 2 in ranks and set(ranks) <= {2, None}:
            return emit("MatMul", [a, b], scope, transpose_a=transpose_a, transpose_b=transpose_b)
        if dtype_of(a).dtype.kind == "c":  # that op's adjoint would conjugate them too
            a = emit("Conj", [a]) if transpose_a else a
            b = emit("Conj", [b]) if transpose_b else b
        return emit("BatchMatMulV2", [a, b], scope, adj_x=transpose_a, adj_y=transpose_b)


def einsum(equation: str, *inputs: TensorLike, name: Name = None) -> Tensor:
    """A sum of products of one or two tensors, such as "bqd,bkd->bqk"."""
    equation = equation.replace(" ", "")
    if not 1 <= len(inputs) <= 2 or equation.count(",") != len(inputs) - 1:
        raise GraphError("einsum takes one or two tensors, with one group of labels for each.")
    if "->" not in equation:
        once = sorted(label for label in re.findall(r"\w", equation) if equation.count(label) == 1)
        equation += "->" + "..." * ("..." in equation) + "".join(once)
    with op_scope(name, "einsum", inputs) as scope:
        return emit("Einsum", convert_alike(inputs, "ab"), scope, equation=equation, N=len(inputs))


def tensordot(a: TensorLike, b: TensorLike, axes: Any, name: Name = None) -> Tensor:
    """As NumPy's: `axes` is how many to contract, or the axes of `a` and those of `b`."""
    with op_scope(name, "Tensordot", a, b) as scope:
        a, b = convert_alike([a, b], "ab")
        if a.shape is None or b.shape is None:
            raise GraphError("tensordot needs the rank of both tensors. Give them with set_shape.")
        left, right = list(ascii_lowercase[: len(a.shape)]), list(ascii_uppercase[: len(b.shape)])
        pairs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
        try:
            for one, other in zip(*map(np.ravel, pairs), strict=True):
                right[other] = left[one]
        except (IndexError, ValueError):
            raise cannot_build("tensordot", f"the axes {axes} do not fit", [a, b]) from None
        kept = [label for label in left + right if (label in left) != (label in right)]
        return einsum("".join([*left, ",", *right, "->", *kept]), a, b, name=scope)
