"""Reductions, scans, segments, sorting and counting."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from nbdebug.graph.dtypes import DType
from nbdebug.graph.kernels.common import Value, check_indices, ints, like, scalar, widened
from nbdebug.graph.kernels.elementwise import truncate_div
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array

INT32, INT64 = DType("int32"), DType("int64")


def _axes(x: Array, axes: Array) -> tuple[int, ...]:
    listed = ints(axes)
    if len(listed) < 2 and x.ndim:
        return listed
    if any(not -x.ndim <= axis < x.ndim for axis in listed):
        raise ValueError(f"cannot reduce axes {list(listed)} of {x.ndim} dimensions")
    return tuple({axis % x.ndim for axis in listed})


def _reduce(ufunc: Value, x: Array, axes: Array, keep_dims: bool, **start: Value) -> Value:
    return ufunc.reduce(x, _axes(x, axes), x.dtype, keepdims=keep_dims, **start)


def _extreme(dtype: np.dtype[np.generic], sign: int, finite: bool = False) -> Value:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype.name)
        return limits.max if sign > 0 else limits.min
    return sign * (np.finfo(dtype.name).max if finite else np.inf)


@kernel("Sum")
def reduce_sum(x: Array, axes: Array, *, keep_dims: bool = False) -> Value:
    if x.dtype == np.float16:
        return like(reduce_sum(widened(x), axes, keep_dims=keep_dims), x)
    return _reduce(np.add, x, axes, keep_dims)


@kernel("Mean")
def reduce_mean(x: Array, axes: Array, *, keep_dims: bool = False) -> Value:
    reduced = _axes(x, axes)
    count = math.prod([x.shape[axis] for axis in reduced if -x.ndim <= axis < x.ndim])
    total: Value = widened(x).sum(reduced, keepdims=keep_dims)
    if x.dtype.kind in "iu":
        return like(truncate_div(total, total.dtype.type(max(count, 1))), x)
    return (total / count).astype(x.dtype, copy=False)


@kernel("Prod")
def reduce_prod(x: Array, axes: Array, *, keep_dims: bool = False) -> Value:
    return _reduce(np.multiply, x, axes, keep_dims)


@kernel("Max")
def reduce_max(x: Array, axes: Array, *, keep_dims: bool = False) -> Value:
    return _reduce(np.maximum, x, axes, keep_dims, initial=_extreme(x.dtype, -1))


@kernel("Min")
def reduce_min(x: Array, axes: Array, *, keep_dims: bool = False) -> Value:
    return _reduce(np.minimum, x, axes, keep_dims, initial=_extreme(x.dtype, 1))


@kernel("All", "output:bool")
def reduce_all(x: Array, axes: Array, *, keep_dims: bool = False) -> Value:
    return np.all(x, _axes(x, axes), keepdims=keep_dims)


@kernel("Any", "output:bool")
def reduce_any(x: Array, axes: Array, *, keep_dims: bool = False) -> Value:
    return np.any(x, _axes(x, axes), keepdims=keep_dims)


@kernel("EuclideanNorm")
def euclidean_norm(x: Array, axes: Array, *, keep_dims: bool = False) -> Value:
    return like(np.sqrt(reduce_sum(x * x.conj(), axes, keep_dims=keep_dims)), x)


@kernel("L2Loss")
def l2_loss(x: Array) -> Value:
    return like(np.sum(np.square(widened(x))) / 2, x)


@kernel("ArgMax", "output:output_type=int64")
def arg_max(x: Array, axis: Array, *, output_type: DType = INT64) -> Value:
    return np.argmax(x, scalar(axis)).astype(output_type.dtype)


@kernel("ArgMin", "output:output_type=int64")
def arg_min(x: Array, axis: Array, *, output_type: DType = INT64) -> Value:
    return np.argmin(x, scalar(axis)).astype(output_type.dtype)


def _scan(ufunc: np.ufunc, x: Array, axis: int, exclusive: bool, reverse: bool) -> Value:
    moved = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    result = ufunc.accumulate(moved, 0, x.dtype)
    if exclusive:
        result = np.concatenate([np.full_like(result[:1], ufunc.identity), result[:-1]])
    return np.moveaxis(result[:: -1 if reverse else 1], 0, axis)


@kernel("Cumsum", "out:T")
def cumsum(x: Array, axis: Array, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return _scan(np.add, x, scalar(axis), exclusive, reverse)


@kernel("Cumprod", "out:T")
def cumprod(x: Array, axis: Array, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return _scan(np.multiply, x, scalar(axis), exclusive, reverse)


def _by_segment(ufunc: np.ufunc, x: Array, ids: Array, count: int, empty: Value) -> Value:
    """Negative ids are dropped. A segment with no rows is `empty`."""
    if x.shape[: ids.ndim] != ids.shape:
        raise ValueError("the segment ids' shape must begin the data's")
    rows, flat = x.reshape((ids.size, *x.shape[ids.ndim :])), ids.ravel()
    order = np.argsort(flat, kind="stable")
    order = order[flat[order] >= 0]
    present, starts = np.unique(flat[order], return_index=True)
    check_indices(present, count, "segment id")
    result = np.full((count, *rows.shape[1:]), empty, x.dtype)
    result[present] = ufunc.reduceat(rows[order], starts, 0)
    return result


def _unsorted_segments(ufunc: np.ufunc, sign: int) -> Callable[..., Value]:
    def unsorted_segments(x: Array, ids: Array, count: Array) -> Value:
        empty = _extreme(x.dtype, sign, finite=True) if sign else ufunc.identity
        return _by_segment(ufunc, x, ids, scalar(count), empty)

    return unsorted_segments


def _sorted_segments(ufunc: np.ufunc) -> Callable[..., Value]:
    def sorted_segments(x: Array, ids: Array) -> Value:
        if ids.ndim != 1 or (np.diff(ids, prepend=0) < 0).any():
            raise ValueError("segment ids must be a sorted vector with no negative values")
        return _by_segment(ufunc, x, ids, int(ids.max(initial=-1)) + 1, ufunc.identity or 0)

    return sorted_segments


for _name, _ufunc, _sign in (
    ("Sum", np.add, 0),
    ("Prod", np.multiply, 0),
    ("Max", np.maximum, -1),
    ("Min", np.minimum, 1),
):
    kernel(f"UnsortedSegment{_name}")(_unsorted_segments(_ufunc, _sign))
    kernel(f"Segment{_name}")(_sorted_segments(_ufunc))


@kernel("SegmentMean")
def segment_mean(x: Array, ids: Array) -> Value:
    totals = _sorted_segments(np.add)(x, ids)
    counts = np.maximum(np.bincount(ids), 1).reshape((-1,) + (1,) * (x.ndim - 1))
    return like(totals / counts, x)


@kernel("SparseSegmentSum", hints="sparse_gradient")
def sparse_segment_sum(x: Array, indices: Array, ids: Array) -> Value:
    check_indices(indices, len(x))
    return _sorted_segments(np.add)(x[indices], ids)


@kernel("SparseSegmentMean", hints="sparse_gradient")
def sparse_segment_mean(x: Array, indices: Array, ids: Array) -> Value:
    check_indices(indices, len(x))
    return segment_mean(x[indices], ids)


@kernel("TopKV2", "values:T indices:index_type=int32")
def top_k(x: Array, k: Array, *, index_type: DType = INT32, sorted: Literal[True] = True) -> Value:
    """Unsorted results are refused, because their order would not be TensorFlow's."""
    count = scalar(k)
    if not 0 <= count <= x.shape[-1]:
        raise ValueError(f"k is {count}, but the last dimension has {x.shape[-1]} elements")
    # Sorting the reversed rows and reversing the result puts the lower index first among equals.
    order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1][..., :count]
    return np.take_along_axis(x, order, -1), order.astype(index_type.dtype)


@kernel("InTopKV2", "precision:bool")
def in_top_k_v2(predictions: Array, targets: Array, k: Array) -> Value:
    return in_top_k(predictions, targets, k=scalar(k))


@kernel("InTopK", "precision:bool")
def in_top_k(predictions: Array, targets: Array, *, k: int) -> Value:
    valid = (targets >= 0) & (targets < predictions.shape[1]) & np.isfinite(predictions).all(1)
    chosen = np.take_along_axis(predictions, np.where(valid, targets, 0)[:, None], 1)
    return valid & ((predictions > chosen).sum(1) < k)


@kernel("NthElement", "values:T")
def nth_element(x: Array, n: Array, *, reverse: bool = False) -> Value:
    check_indices(n, x.shape[-1], "n")
    return np.sort(x)[..., -1 - scalar(n) if reverse else scalar(n)]


@kernel("UniqueWithCounts", "y:T idx:out_idx=int32 count:out_idx=int32")
def unique_with_counts(x: Array, *, out_idx: DType = INT32) -> Value:
    _, first, inverse, counts = np.unique(x, True, True, True, equal_nan=False)
    order = np.argsort(first)  # TensorFlow keeps the order of first appearance
    positions = np.argsort(order)[inverse]
    return x[first[order]], positions.astype(out_idx.dtype), counts[order].astype(out_idx.dtype)


@kernel("Unique", "y:T idx:out_idx=int32")
def unique(x: Array, *, out_idx: DType = INT32) -> Value:
    return unique_with_counts(x, out_idx=out_idx)[:2]


@kernel("Bincount", "bins:T")
def bincount(x: Array, size: Array, weights: Array) -> Value:
    count = scalar(size)
    totals = np.bincount(x.ravel(), weights.ravel() if weights.size else None, count)
    return like(totals[:count], weights)


@kernel("DenseBincount")
def dense_bincount(x: Array, size: Array, weights: Array, *, binary_output: bool = False) -> Value:
    rows = np.atleast_2d(x)
    weight_rows = weights.reshape(len(rows), rows.shape[1] if weights.size else 0)
    counts = np.zeros((len(rows), scalar(size)), weights.dtype)
    for at, (row, row_weights) in enumerate(zip(rows, weight_rows, strict=True)):
        counts[at] = bincount(row, size, row_weights[:0] if binary_output else row_weights)
    counts = np.minimum(counts, 1) if binary_output else counts
    return counts if x.ndim == 2 else counts[0]


@kernel("Bucketize", "output:int32")
def bucketize(x: Array, *, boundaries: Sequence[float]) -> Value:
    return np.searchsorted(np.array(boundaries, np.float32), x, "right").astype(np.int32)


@kernel("HistogramFixedWidth", "out:dtype=int32")
def histogram_fixed_width(x: Array, limits: Array, bins: Array, *, dtype: DType = INT32) -> Value:
    (low, high), count = limits.tolist(), scalar(bins)
    positions = (np.maximum(x, low) - low).astype(np.float64) / ((high - low) / count)
    chosen = np.minimum(positions, count - 1).astype(np.intp)
    return np.bincount(chosen.ravel(), minlength=count).astype(dtype.dtype)


def _search_sorted(rows: Array, values: Array, side: Literal["left", "right"]) -> Array:
    found = [np.searchsorted(row, wanted, side) for row, wanted in zip(rows, values, strict=True)]
    return np.reshape(found, values.shape)


@kernel("LowerBound", "output:out_type=int32")
def lower_bound(rows: Array, values: Array, *, out_type: DType = INT32) -> Value:
    return _search_sorted(rows, values, "left").astype(out_type.dtype)


@kernel("UpperBound", "output:out_type=int32")
def upper_bound(rows: Array, values: Array, *, out_type: DType = INT32) -> Value:
    return _search_sorted(rows, values, "right").astype(out_type.dtype)
