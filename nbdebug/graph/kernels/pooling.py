"""Pooling and its gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from nbdebug.graph.dtypes import DType
from nbdebug.graph.kernels.common import Value, ints, like, widened
from nbdebug.graph.kernels.windows import DataFormat, Layout, Padding, Windows
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array

INT64 = DType("int64")
Rule = Callable[..., Value]


def _pooling(op_types: str) -> Callable[[Rule], Rule]:
    """Register `rule(layout, window, *inputs)` with the attributes that all pooling has."""

    def register(rule: Rule) -> Rule:
        @kernel(op_types)
        def pool(
            *inputs: Array,
            ksize: Sequence[int],
            strides: Sequence[int],
            padding: Padding,
            data_format: DataFormat = "NHWC",
            explicit_paddings: Sequence[int] = (),
        ) -> Value:
            layout = Layout(strides, padding, data_format, (), explicit_paddings)
            result = rule(layout, layout.spatial(ksize, "windows"), *map(widened, inputs))
            return like(layout.outward(result), inputs[-1])

        return rule

    return register


def lowest(x: Array) -> Value:
    return np.iinfo(x.dtype.name).min if x.dtype.kind in "iu" else -np.inf


def fold(ufunc: np.ufunc, windows: Windows, padded: Array) -> Array:
    first, *others = (padded[met] for _, met in windows.taps())
    result = first.copy()
    for other in others:
        ufunc(result, other, out=result)
    return result


@_pooling("MaxPool MaxPool3D")
def max_pool(layout: Layout, window: Sequence[int], x: Array) -> Value:
    x = layout.inward(x)
    windows = layout.windows(x.shape, window)
    return fold(np.maximum, windows, windows.padded(x, lowest(x)))


@kernel("MaxPoolV2")
def max_pool_v2(
    x: Array, ksize: Array, strides: Array, *, padding: Padding, data_format: DataFormat = "NHWC"
) -> Value:
    layout = Layout(ints(strides), padding, data_format)
    return layout.outward(max_pool(layout, layout.spatial(ints(ksize), "windows"), x))


def _winners(windows: Windows, x: Array) -> Array:
    """For each window, the flat position in `x` of its first largest element."""
    padded = windows.padded(x, lowest(x))
    positions = windows.padded(np.arange(x.size).reshape(x.shape), -1)
    largest = fold(np.maximum, windows, padded)
    winners = np.full(largest.shape, -1)
    for _, met in windows.taps():
        is_largest = (padded[met] == largest) | (padded[met] != padded[met])
        np.copyto(winners, positions[met], where=is_largest & (winners < 0))
    return winners


@_pooling("MaxPoolGrad MaxPool3DGrad")
def max_pool_grad(layout: Layout, window: Sequence[int], x: Array, y: Array, grad: Array) -> Value:
    x, grad = layout.inward(x), layout.inward(grad)
    windows = layout.windows(x.shape, window)
    windows.check_gradient(grad)
    return np.bincount(_winners(windows, x).ravel(), grad.ravel(), x.size).reshape(x.shape)


@kernel("MaxPoolWithArgmax", "output:T argmax:Targmax=int64")
def max_pool_with_argmax(
    x: Array,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    include_batch_in_index: bool = False,
    Targmax: DType = INT64,
) -> Value:
    layout = Layout(strides, padding)
    winners = _winners(layout.windows(x.shape, layout.spatial(ksize, "windows")), x)
    positions = winners if include_batch_in_index else winners % x[:1].size
    return x.ravel()[winners], positions.astype(Targmax.dtype)


def _covered(windows: Windows, like_values: Array) -> Array:
    """How many real elements each window holds, since padding does not count in an average."""
    present = windows.blank(like_values.dtype)[:1, ..., :1]
    windows.interior(present)[...] = 1
    return fold(np.add, windows, present)


@_pooling("AvgPool AvgPool3D")
def avg_pool(layout: Layout, window: Sequence[int], x: Array) -> Value:
    x = layout.inward(x)
    windows = layout.windows(x.shape, window)
    return fold(np.add, windows, windows.padded(x)) / _covered(windows, x)


@_pooling("AvgPoolGrad AvgPool3DGrad")
def avg_pool_grad(layout: Layout, window: Sequence[int], sizes: Array, grad: Array) -> Value:
    grad = layout.inward(grad)
    windows = layout.windows(layout.reordered(ints(sizes)), window)
    windows.check_gradient(grad)
    result, share = windows.blank(grad.dtype), grad / _covered(windows, grad)
    for _, met in windows.taps():
        result[met] += share
    return windows.interior(result)
