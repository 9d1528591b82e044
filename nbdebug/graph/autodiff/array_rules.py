"""Gradients of ops that move elements about."""

from __future__ import annotations

from typing import Any

from nbdebug.graph.autodiff.rules import (
    no_gradient,
    or_zeros,
    rank_of,
    register_gradient,
    shape_of,
    shaped_like,
    unbroadcast,
)
from nbdebug.graph.graph import Operation, Tensor
from nbdebug.graph.ops import arrays, indexing
from nbdebug.graph.ops.core import INT32, dtype_of, emit
from nbdebug.graph.ops.elementwise import cast, maximum, where
from nbdebug.graph.ops.reductions import reduce_sum
from nbdebug.graph.ops.shapes import static_ints


@register_gradient("Identity RefIdentity Snapshot PlaceholderWithDefault EnsureShape Print")
def unchanged(op: Operation, grad: Tensor) -> Any:
    return grad


@register_gradient("CheckNumerics")
def check_numerics(op: Operation, grad: Tensor) -> Any:
    return emit("CheckNumerics", [grad], message=f"gradient of {op.attrs['message']}")


@register_gradient("IdentityN")
def all_unchanged(op: Operation, *grads: Tensor | None) -> Any:
    return grads


@register_gradient("Reshape ExpandDims Squeeze")
def reshape(op: Operation, grad: Tensor) -> Any:
    return shaped_like(grad, op.inputs[0])


@register_gradient("Transpose")
def transpose(op: Operation, grad: Tensor) -> Any:
    order = op.inputs[1]
    return arrays.transpose(grad, emit("InvertPermutation", [order % arrays.size(order)]))


@register_gradient("ReverseV2")
def reverse(op: Operation, grad: Tensor) -> Any:
    return arrays.reverse(grad, op.inputs[1])


@register_gradient("BroadcastTo")
def broadcast_to(op: Operation, grad: Tensor) -> Any:
    return unbroadcast(grad, op.inputs[0], op.outputs[0])


@register_gradient("Fill")
def fill(op: Operation, grad: Tensor) -> Any:
    return None, reduce_sum(grad)


@register_gradient("Tile")
def tile(op: Operation, grad: Tensor) -> Any:
    x, multiples = op.inputs
    pairs = arrays.reshape(arrays.stack([cast(multiples, INT32), arrays.shape(x)], 1), [-1])
    return reduce_sum(arrays.reshape(grad, pairs), arrays.range(0, arrays.size(pairs), 2))


@register_gradient("Pack")
def stack(op: Operation, grad: Tensor) -> Any:
    return arrays.unstack(grad, len(op.inputs), op.attrs.get("axis", 0))


@register_gradient("Unpack")
def unstack(op: Operation, *grads: Tensor | None) -> Any:
    return arrays.stack(list(map(or_zeros, grads, op.outputs)), op.attrs.get("axis", 0))


@register_gradient("ConcatV2")
def concat(op: Operation, grad: Tensor) -> Any:
    *parts, axis = op.inputs
    sizes = arrays.stack([arrays.shape(part)[axis] for part in parts])
    return arrays.split(grad, sizes, cast(axis, INT32))


@register_gradient("Split")
def split(op: Operation, *grads: Tensor | None) -> Any:
    return None, arrays.concat(list(map(or_zeros, grads, op.outputs)), op.inputs[0])


@register_gradient("SplitV")
def split_by_sizes(op: Operation, *grads: Tensor | None) -> Any:
    return arrays.concat(list(map(or_zeros, grads, op.outputs)), op.inputs[2])


@register_gradient("Pad PadV2")
def pad(op: Operation, grad: Tensor) -> Any:
    inner = indexing.slice(grad, cast(op.inputs[1], INT32)[:, 0], shape_of(op.inputs[0]))
    return inner if op.type == "Pad" else (inner, None, reduce_sum(grad) - reduce_sum(inner))


@register_gradient("MirrorPad")
def mirror_pad(op: Operation, grad: Tensor) -> Any:
    paddings = op.inputs[1]
    attrs = {"mode": op.attrs["mode"], "Tpaddings": dtype_of(paddings)}
    return emit("MirrorPadGrad", [grad, paddings], **attrs)


@register_gradient("Slice")
def take_slice(op: Operation, grad: Tensor) -> Any:
    before = cast(op.inputs[1], INT32)
    after = arrays.shape(op.inputs[0]) - arrays.shape(grad) - before
    return arrays.pad(grad, arrays.stack([before, after], 1))


@register_gradient("StridedSlice")
def strided_slice(op: Operation, grad: Tensor) -> Any:
    x, *bounds = op.inputs
    dims = arrays.shape(x, out_type=dtype_of(bounds[0]))
    return emit("StridedSliceGrad", [dims, *bounds, grad], **(op.attrs | {"T": dtype_of(grad)}))


@register_gradient("MatrixBandPart")
def band_part(op: Operation, grad: Tensor) -> Any:
    return arrays.band_part(grad, op.inputs[1], op.inputs[2])


@register_gradient("GatherV2")
def gather(op: Operation, grad: Tensor) -> Any:
    params, indices, along = op.inputs
    (axis,) = static_ints(along) or [None]
    if axis is None or op.attrs.get("batch_dims"):
        raise no_gradient(op, "its axis must be a constant, and batch_dims 0")
    count = arrays.shape(params)[axis]
    if axis == 0:
        return indexing.unsorted_segment_sum(grad, indices, count)
    rank, index_rank = rank_of(op, params), rank_of(op, indices)
    axis %= rank
    chosen = range(axis, axis + index_rank)
    leading = arrays.transpose(
        grad, [*chosen, *range(axis), *range(chosen.stop, rank + index_rank - 1)]
    )
    sums = indexing.unsorted_segment_sum(leading, indices, count)
    return arrays.transpose(sums, [*range(1, axis + 1), 0, *range(axis + 1, rank)])


@register_gradient("GatherNd")
def gather_nd(op: Operation, grad: Tensor) -> Any:
    params, indices = op.inputs
    dims = arrays.shape(params, out_type=dtype_of(indices))
    return emit("ScatterNd", [indices, grad, dims], T=dtype_of(grad), Tindices=dtype_of(indices))


@register_gradient("UnsortedSegmentSum")
def segment_sum(op: Operation, grad: Tensor) -> Any:
    """Rows with a negative id were dropped, so they read a row of zeros."""
    ids = op.inputs[1]
    with_zeros = arrays.concat([arrays.zeros_like(grad[:1]), grad], 0)
    return indexing.gather(with_zeros, maximum(ids + 1, 0))


@register_gradient("TopKV2")
def top_k(op: Operation, grad: Tensor, _: None) -> Any:
    x = op.inputs[0]
    width = arrays.shape(x)[-1]
    rows = arrays.reshape(cast(op.outputs[1], INT32), [-1, arrays.shape(grad)[-1]])
    flat = rows + arrays.range(arrays.shape(rows)[0])[:, None] * width
    sums = indexing.unsorted_segment_sum(shaped_like(grad, rows), flat, arrays.size(x))
    return shaped_like(sums, x)


@register_gradient("OneHot")
def one_hot(op: Operation, grad: Tensor) -> Any:
    indices, depth = op.inputs[:2]
    hot = arrays.one_hot(indices, depth, True, False, op.attrs.get("axis", -1))
    return None, None, reduce_sum(where(hot, grad, 0)), reduce_sum(where(hot, 0, grad))
