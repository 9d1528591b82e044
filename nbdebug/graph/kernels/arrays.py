"""Making, joining, splitting, padding and rearranging arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from nbdebug.graph.dtypes import DType
from nbdebug.graph.kernels.common import Value, check_indices, ints, like, scalar
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array

INT32 = DType("int32")


@kernel("Const", "output:dtype")
def constant(*, value: np.ndarray[Any, Any]) -> Value:
    return value


@kernel("Identity StopGradient Snapshot")
@kernel("PreventGradient", hints="message")
@kernel("DeepCopy", "y:T")
@kernel("PlaceholderWithDefault", "output:dtype", hints="shape")
def identity(x: Value) -> Value:
    return x


@kernel("IdentityN")
def identity_n(*values: Value) -> Value:
    return values


@kernel("Shape", "output:out_type=int32")
def shape(x: Array, *, out_type: DType = INT32) -> Value:
    return np.array(x.shape, out_type.dtype)


@kernel("ShapeN", "output:out_type=int32*N")
def shape_n(*values: Array, out_type: DType = INT32) -> Value:
    return [shape(x, out_type=out_type) for x in values]


@kernel("Size", "output:out_type=int32")
def size(x: Array, *, out_type: DType = INT32) -> Value:
    return out_type.dtype.type(x.size)


@kernel("Rank", "output:int32")
def rank(x: Array) -> Value:
    return np.int32(x.ndim)


@kernel("Fill")
def fill(dims: Array, value: Array) -> Value:
    return np.full(ints(dims), value.reshape(()))


@kernel("OnesLike", "y:T")
def ones_like(x: Array) -> Value:
    return np.ones(x.shape, x.dtype)


@kernel("Range", "output:Tidx=int32")
def arange(start: Array, limit: Array, delta: Array) -> Value:
    first, last, step = scalar(start), scalar(limit), scalar(delta)
    if step == 0 or (last - first) * step < 0:
        raise ValueError(f"steps of {step} never lead from {first} to {last}")
    if start.dtype.kind != "f":
        return np.arange(first, last, step, dtype=start.dtype)
    count = int(np.ceil(np.abs((limit - start) / delta)))  # rounded as in the tensor's dtype
    return start + np.arange(count, dtype=start.dtype) * delta


@kernel("OneHot")
def one_hot(indices: Array, depth: Array, on: Array, off: Array, *, axis: int = -1) -> Value:
    hot = np.asarray(indices)[..., None] == np.arange(scalar(depth))
    return np.moveaxis(np.where(hot, on, off), -1, axis)


@kernel("Reshape")
def reshape(x: Array, dims: Array) -> Value:
    sizes = ints(dims)
    if 0 in sizes and -1 in sizes:  # TensorFlow then works out the -1 from the other sizes alone
        missing = math.prod(filter(None, x.shape)) // -math.prod(filter(None, sizes))
        sizes = tuple(missing if size == -1 else size for size in sizes)
    return x.reshape(sizes)


@kernel("ExpandDims")
def expand_dims(x: Array, axis: Array) -> Value:
    at = scalar(axis)
    if not -x.ndim - 1 <= at <= x.ndim:
        raise ValueError(f"axis {at} is out of range for {x.ndim} dimensions")
    return x[(slice(None),) * (at % (x.ndim + 1)) + (None,)]


@kernel("Squeeze")
def squeeze(x: Array, *, squeeze_dims: Sequence[int] = ()) -> Value:
    return np.squeeze(x, tuple(squeeze_dims) or None)


@kernel("Transpose", "y:T")
def transpose(x: Array, permutation: Array) -> Value:
    return np.transpose(x, ints(permutation))


@kernel("ConjugateTranspose", "y:T")
def conjugate_transpose(x: Array, permutation: Array) -> Value:
    return transpose(x, permutation).conj()


@kernel("InvertPermutation", "y:T")
def invert_permutation(x: Array) -> Value:
    if not np.array_equal(np.sort(x), np.arange(len(x))):
        raise ValueError(f"{x.tolist()} is not a permutation")
    return like(np.argsort(x), x)


@kernel("BroadcastTo")
def broadcast_to(x: Array, dims: Array) -> Value:
    return np.full(ints(dims), x)


@kernel("BroadcastArgs", "r0:T")
def broadcast_args(first: Array, second: Array) -> Value:
    return np.array(np.broadcast_shapes(ints(first), ints(second)), first.dtype)


@kernel("BroadcastGradientArgs", "r0:T r1:T")
def broadcast_gradient_args(first: Array, second: Array) -> Value:
    """For each operand, the axes to sum its gradient over."""
    shapes = ints(first), ints(second)
    if shapes[0] == shapes[1]:
        return first[:0], first[:0]
    count = max(map(len, shapes))
    padded = [(1,) * (count - len(dims)) + dims for dims in shapes]
    if any(1 not in pair and pair[0] != pair[1] for pair in zip(*padded, strict=True)):
        raise ValueError(f"shapes {shapes[0]} and {shapes[1]} do not broadcast")
    return [np.array([at for at, n in enumerate(dims) if n == 1], first.dtype) for dims in padded]


@kernel("Tile")
def tile(x: Array, multiples: Array) -> Value:
    if multiples.size != x.ndim:
        raise ValueError(f"{x.ndim} multiples are needed, one for each dimension")
    return np.tile(x, ints(multiples))


@kernel("Pack")
def pack(first: Array, *others: Array, axis: int = 0) -> Value:
    return np.stack((first, *others), axis)


@kernel("Unpack", "output:T*num")
def unpack(x: Array, *, num: int, axis: int = 0) -> Value:
    if x.shape[axis] != num:
        raise ValueError(f"axis {axis} has {x.shape[axis]} elements, not {num}")
    return list(np.moveaxis(x, axis, 0))


@kernel("ConcatV2")
def concat_v2(*values_then_axis: Array) -> Value:
    return concat(values_then_axis[-1], *values_then_axis[:-1])


@kernel("Concat")
def concat(axis: Array, *values: Array) -> Value:
    return np.concatenate(values, scalar(axis))


@kernel("ParallelConcat", hints="shape")
def parallel_concat(*values: Array) -> Value:
    return np.concatenate(values)


@kernel("ConcatOffset", "offset:shape_type=int32*N")
def concat_offset(axis: Array, *shapes: Array) -> Value:
    offsets = np.zeros((len(shapes), len(shapes[0])), shapes[0].dtype)
    offsets[1:, scalar(axis)] = np.cumsum([dims[scalar(axis)] for dims in shapes[:-1]])
    return list(offsets)


@kernel("Split", "output:T*num_split")
def split(axis: Array, x: Array, *, num_split: int) -> Value:
    return np.split(x, num_split, scalar(axis))


@kernel("SplitV", "output:T*num_split")
def split_v(x: Array, sizes: Array, axis: Array) -> Value:
    total, lengths = x.shape[scalar(axis)], list(ints(sizes))
    if -1 in lengths:
        lengths[lengths.index(-1)] = total - sum(lengths) - 1
    if sum(lengths) != total or min(lengths) < 0:
        raise ValueError(f"sizes {list(ints(sizes))} do not add up to {total}")
    return np.split(x, np.cumsum(lengths[:-1], dtype=int), scalar(axis))


def _pairs(x: Array, paddings: Array) -> list[list[int]]:
    if paddings.shape != (x.ndim, 2):
        raise ValueError(f"paddings must have shape ({x.ndim}, 2)")
    pairs: list[list[int]] = paddings.tolist()
    return pairs


@kernel("Pad PadV2")
def pad(x: Array, paddings: Array, value: Array | None = None) -> Value:
    filler = np.zeros((), x.dtype) if value is None else value
    return np.pad(x, _pairs(x, paddings), constant_values=filler) if x.ndim else x


@kernel("MirrorPad")
def mirror_pad(x: Array, paddings: Array, *, mode: Literal["REFLECT", "SYMMETRIC"]) -> Value:
    pairs, spare = _pairs(x, paddings), mode == "REFLECT"
    if any(max(pair) > max(n - spare, 0) for pair, n in zip(pairs, x.shape, strict=True)):
        raise ValueError(f"paddings {pairs} are too wide to mirror")
    return np.pad(x, pairs, "reflect" if spare else "symmetric") if x.ndim else x


@kernel("MirrorPadGrad")
def mirror_pad_grad(
    grad: Array, paddings: Array, *, mode: Literal["REFLECT", "SYMMETRIC"]
) -> Value:
    dims = np.subtract(grad.shape, paddings.sum(1))
    sources = mirror_pad(np.arange(dims.prod()).reshape(dims), paddings, mode=mode)
    return like(np.bincount(sources.ravel(), grad.ravel()).reshape(dims), grad)


@kernel("ReverseV2")
def reverse(x: Array, axes: Array) -> Value:
    return np.flip(x, ints(axes))


@kernel("ReverseSequence")
def reverse_sequence(x: Array, lengths: Array, *, seq_dim: int, batch_dim: int = 0) -> Value:
    check_indices(lengths, x.shape[seq_dim] + 1, "length")
    result = x.copy()
    rows = np.moveaxis(result, (batch_dim, seq_dim), (0, 1))
    for row, length in zip(rows, ints(lengths), strict=True):
        row[:length] = row[:length][::-1]
    return result


@kernel("Roll")
def roll(x: Array, shift: Array, axis: Array) -> Value:
    return np.roll(x, ints(shift), ints(axis))


@kernel("SpaceToBatchND")
def space_to_batch(x: Array, block_shape: Array, paddings: Array) -> Value:
    blocks, count = ints(block_shape), block_shape.size
    rest = x.shape[1 + count :]
    padded = np.pad(x, [(0, 0), *paddings.tolist(), *[(0, 0)] * len(rest)])
    outer = [n // block for n, block in zip(padded.shape[1:], blocks, strict=False)]
    cut = padded.reshape(len(x), *np.ravel([outer, blocks], "F"), *rest)
    moved = np.moveaxis(cut, range(2, 2 * count + 1, 2), range(count))
    return moved.reshape(len(x) * int(np.prod(blocks)), *outer, *rest)


@kernel("BatchToSpaceND")
def batch_to_space(x: Array, block_shape: Array, crops: Array) -> Value:
    blocks, count = ints(block_shape), block_shape.size
    batch, sizes = len(x) // int(np.prod(blocks)), np.multiply(x.shape[1 : 1 + count], blocks)
    cut = x.reshape(*blocks, batch, *x.shape[1:])
    moved = np.moveaxis(cut, range(count), range(2, 2 * count + 1, 2))
    kept = [slice(low, n - high) for (low, high), n in zip(crops.tolist(), sizes, strict=True)]
    return moved.reshape(batch, *sizes, *x.shape[1 + count :])[(slice(None), *kept)]


@kernel("SpaceToDepth")
def space_to_depth(
    x: Array, *, block_size: int, data_format: Literal["NHWC", "NCHW"] = "NHWC"
) -> Value:
    if data_format == "NCHW":
        return np.moveaxis(space_to_depth(np.moveaxis(x, 1, 3), block_size=block_size), 3, 1)
    batch, rows, columns = len(x), x.shape[1] // block_size, x.shape[2] // block_size
    cut = x.reshape(batch, rows, block_size, columns, block_size, x.shape[3])
    return cut.swapaxes(2, 3).reshape(batch, rows, columns, x.shape[3] * block_size**2)


@kernel("DepthToSpace")
def depth_to_space(
    x: Array, *, block_size: int, data_format: Literal["NHWC", "NCHW"] = "NHWC"
) -> Value:
    if data_format == "NCHW":
        return np.moveaxis(depth_to_space(np.moveaxis(x, 1, 3), block_size=block_size), 3, 1)
    (batch, rows, columns), depth = x.shape[:3], x.shape[3] // block_size**2
    cut = x.reshape(batch, rows, columns, block_size, block_size, depth)
    return cut.swapaxes(2, 3).reshape(batch, rows * block_size, columns * block_size, depth)
