"""Subscripts, slices and gathers."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Tensor
from nbdebug.graph.operators import Operand
from nbdebug.graph.ops import arrays
from nbdebug.graph.ops.arrays import with_indices
from nbdebug.graph.ops.core import (
    INT32,
    Name,
    TensorLike,
    convert_to_tensor,
    create_op,
    dtype_of,
    emit,
    index_tensor,
    op_scope,
)
from nbdebug.graph.ops.elementwise import cast, where


def subscript(x: TensorLike, index: Any) -> Tensor:
    """`x[index]`, for integers, scalar tensors, slices, None and an ellipsis."""
    items = index if isinstance(index, tuple) else (index,)
    masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    bounds = []
    with op_scope(None, "strided_slice", x) as scope:
        for at, item in enumerate(items):
            flags, triple = _encode(item)
            bounds.append(triple)
            for flag in flags:
                masks[flag] |= 1 << at
        columns = {
            name: [triple[at] for triple in bounds]
            for at, name in enumerate(("stack", "stack_1", "stack_2"))
        }
        attrs = {f"{flag}_mask": mask for flag, mask in masks.items()}
        return with_indices("StridedSlice", x, columns, "Index", scope, **attrs)


def _encode(item: Any) -> tuple[list[str], tuple[Any, Any, Any]]:
    """The masks that an index sets, and its begin, end and stride."""
    if item is None or item is ...:
        return ["new_axis" if item is None else "ellipsis"], (0, 0, 1)
    if not isinstance(item, builtins.slice):
        position = _bound(item, 0)
        return ["shrink_axis"], (position, position + 1, 1)
    flags = [flag for flag, end in (("begin", item.start), ("end", item.stop)) if end is None]
    return flags, (_bound(item.start, 0), _bound(item.stop, 0), _bound(item.step, 1))


def _bound(value: Any, default: int) -> Any:
    if value is None:
        return default
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, Operand):
        tensor = convert_to_tensor(value)
        if not tensor.shape and dtype_of(tensor).is_integer:
            return cast(tensor, INT32)
    raise GraphError(
        f"A tensor's index takes integers, slices, None and ..., not {value!r}. "
        "Use ng.gather for a list of positions, or ng.boolean_mask for a mask."
    )


def slice(input_: TensorLike, begin: TensorLike, size: TensorLike, name: Name = None) -> Tensor:
    return with_indices("Slice", input_, {"begin": begin, "size": size}, "Index", name)


def gather(params: TensorLike, indices: TensorLike, axis: int = 0, name: Name = None) -> Tensor:
    with op_scope(name, "GatherV2", params, indices) as scope:
        table, chosen = convert_to_tensor(params, name="params"), index_tensor(indices, "indices")
        along = index_tensor(axis, "axis")
        attrs = {"Tparams": dtype_of(table), "Tindices": dtype_of(chosen), "Taxis": dtype_of(along)}
        return create_op("GatherV2", [table, chosen, along], scope, **attrs).outputs[0]


def gather_nd(params: TensorLike, indices: TensorLike, name: Name = None) -> Tensor:
    with op_scope(name, "GatherNd", params, indices) as scope:
        table, chosen = convert_to_tensor(params, name="params"), index_tensor(indices, "indices")
        attrs = {"Tparams": dtype_of(table), "Tindices": dtype_of(chosen)}
        return create_op("GatherNd", [table, chosen], scope, **attrs).outputs[0]


def boolean_mask(tensor: TensorLike, mask: TensorLike, name: Name = None) -> Tensor:
    """`tensor[mask]` as in NumPy, for a mask of the leading dimensions."""
    with op_scope(name, "boolean_mask", tensor, mask) as scope:
        return gather_nd(tensor, where(mask), scope)


def sequence_mask(
    lengths: TensorLike, maxlen: TensorLike, dtype: Any = "bool", name: Name = None
) -> Tensor:
    """For each length, a row of `maxlen` whose first so many elements are true."""
    with op_scope(name, "SequenceMask", lengths, maxlen) as scope:
        ends = cast(index_tensor(lengths, "lengths"), INT32)
        positions = arrays.range(cast(index_tensor(maxlen, "maxlen"), INT32))
        return cast(positions < ends[..., None], dtype, scope)


def unsorted_segment_sum(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: Name = None
) -> Tensor:
    with op_scope(name, "UnsortedSegmentSum", data, segment_ids) as scope:
        x, ids = convert_to_tensor(data, name="data"), index_tensor(segment_ids, "segment_ids")
        count = index_tensor(num_segments, "num_segments")
        attrs = {"Tindices": dtype_of(ids), "Tnumsegments": dtype_of(count)}
        return emit("UnsortedSegmentSum", [x, ids, count], scope, **attrs)
