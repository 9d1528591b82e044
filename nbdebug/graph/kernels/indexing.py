"""Slices, gathers and scatters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from nbdebug.graph.kernels.common import Value, check_indices, ints, scalar
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array

Policy = Literal["", "DEFAULT", "ERROR"]  # "IGNORE" would skip bad indices


@kernel("Slice")
def take_slice(x: Array, begin: Array, size: Array) -> Value:
    index = []
    for start, length, total in zip(ints(begin), ints(size), x.shape, strict=True):
        stop = total if length == -1 else start + length
        if not 0 <= start <= stop <= total:
            raise ValueError(f"[{start}:{stop}] does not fit a dimension of {total}")
        index.append(slice(start, stop))
    return x[tuple(index)]


def strided_index(
    begin: Sequence[int], end: Sequence[int], strides: Sequence[int], masks: Sequence[int]
) -> tuple[Any, ...]:
    """NumPy's index. The masks are for begin, end, ellipsis, new axis and shrink, in that order."""
    index: list[Any] = []
    for at, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        open_start, open_stop, ellipsis, new_axis, shrink = (mask >> at & 1 for mask in masks)
        if ellipsis or new_axis:
            index.append(... if ellipsis else None)
        elif shrink:
            index.append(start)
        else:
            index.append(slice(None if open_start else start, None if open_stop else stop, step))
    return tuple(index)


def _strided(apply: Callable[..., Value]) -> Callable[..., Value]:
    """Give `apply(first, index, *rest)` the inputs and attributes that these ops have in common."""

    def strided_op(
        first: Array,
        begin: Array,
        end: Array,
        strides: Array,
        *rest: Array,
        begin_mask: int = 0,
        end_mask: int = 0,
        ellipsis_mask: int = 0,
        new_axis_mask: int = 0,
        shrink_axis_mask: int = 0,
    ) -> Value:
        masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
        return apply(first, strided_index(ints(begin), ints(end), ints(strides), masks), *rest)

    return strided_op


@kernel("StridedSlice")
@_strided
def strided_slice(x: Array, index: tuple[Any, ...]) -> Value:
    return np.asarray(x)[index]


@kernel("StridedSliceGrad")
@_strided
def strided_slice_grad(dims: Array, index: tuple[Any, ...], grad: Array) -> Value:
    result = np.zeros(ints(dims), grad.dtype)
    result[index] = grad
    return result


@kernel("TensorStridedSliceUpdate")
@_strided
def strided_slice_update(x: Array, index: tuple[Any, ...], value: Array) -> Value:
    result = np.array(x)
    result[index] = value
    return result


@kernel("Gather", "output:Tparams", hints="validate_indices")
def gather(params: Array, indices: Array) -> Value:
    return gather_v2(params, indices, np.array(0))


@kernel("GatherV2", "output:Tparams")
def gather_v2(params: Array, indices: Array, axis: Array, *, batch_dims: int = 0) -> Value:
    along = range(params.ndim)[scalar(axis)]
    check_indices(indices, params.shape[along])
    batch = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    if not batch:
        return np.take(params, indices, along)
    if batch > along or params.shape[:batch] != indices.shape[:batch]:
        raise ValueError(f"the first {batch} dimensions must be equal, and come before the axis")
    dims = params.shape[:along] + indices.shape[batch:] + params.shape[along + 1 :]
    result = np.empty(dims, params.dtype)
    for at in np.ndindex(params.shape[:batch]):
        result[at] = np.take(params[at], indices[at], along - batch)
    return result


def nd_index(indices: Array, dims: Sequence[int]) -> tuple[Array, ...]:
    if indices.shape[-1] > len(dims):
        raise ValueError(f"indices have {indices.shape[-1]} components for {len(dims)} dimensions")
    components = tuple(np.moveaxis(indices, -1, 0))
    for component, size in zip(components, dims, strict=False):
        check_indices(component, size)
    return components


@kernel("GatherNd", "output:Tparams")
def gather_nd(params: Array, indices: Array, *, bad_indices_policy: Policy = "") -> Value:
    if not indices.shape[-1]:
        return np.broadcast_to(params, indices.shape[:-1] + params.shape)
    return params[nd_index(indices, params.shape)]


@kernel("ScatterNd")
def scatter_nd(
    indices: Array, updates: Array, dims: Array, *, bad_indices_policy: Policy = ""
) -> Value:
    return _scatter_with(np.add)(np.zeros(ints(dims), updates.dtype), indices, updates)


@kernel("TensorScatterUpdate")
def tensor_scatter_update(
    x: Array, indices: Array, updates: Array, *, bad_indices_policy: Policy = ""
) -> Value:
    result = x.copy()
    result[nd_index(indices, x.shape)] = updates
    return result


def _scatter_with(ufunc: np.ufunc) -> Callable[..., Value]:
    def tensor_scatter(
        x: Array, indices: Array, updates: Array, *, bad_indices_policy: Policy = ""
    ) -> Value:
        result = x.copy()
        ufunc.at(result, nd_index(indices, x.shape), updates)
        return result

    return tensor_scatter


for _name, _ufunc in {
    "Add": np.add,
    "Sub": np.subtract,
    "Max": np.maximum,
    "Min": np.minimum,
}.items():
    kernel(f"TensorScatter{_name}")(_scatter_with(_ufunc))


@kernel("SparseToDense", "dense:T", hints="validate_indices")
def sparse_to_dense(indices: Array, dims: Array, values: Array, default: Array) -> Value:
    dense = np.full(ints(dims), default, np.result_type(values, default))
    return tensor_scatter_update(dense, indices.reshape(-1, dims.size), values)


@kernel("SparseTensorDenseAdd")
def sparse_dense_add(indices: Array, values: Array, dims: Array, dense: Array) -> Value:
    return dense + scatter_nd(indices, values, dims)


@kernel("Where", "index:int64")
def where(condition: Array) -> Value:
    return np.argwhere(condition).astype(np.int64)


@kernel("DynamicPartition", "outputs:T*num_partitions")
def dynamic_partition(x: Array, partitions: Array, *, num_partitions: int) -> Value:
    check_indices(partitions, num_partitions, "partition")
    return [x[partitions == number] for number in range(num_partitions)]


@kernel("DynamicStitch ParallelDynamicStitch", "merged:T")
def dynamic_stitch(*indices_then_data: Array) -> Value:
    half = len(indices_then_data) // 2
    indices, data = indices_then_data[:half], indices_then_data[half:]
    count = max(int(part.max(initial=-1)) for part in indices) + 1
    result = np.zeros((count, *data[0].shape[indices[0].ndim :]), np.result_type(*data))
    for index, part in zip(indices, data, strict=True):
        check_indices(index, count)
        result[index] = part
    return result


@kernel("ListDiff", "out:T idx:out_idx=int32")
def list_diff(x: Array, y: Array, *, out_idx: Any = np.int32) -> Value:
    kept = np.flatnonzero(~np.isin(x, y))
    return x[kept], kept.astype(out_idx)
