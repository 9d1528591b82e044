"""Convolution and pooling, with channels first and any number of spatial axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nbdebug.formats.onnx.kernels.elementwise import reduce_mean
from nbdebug.formats.onnx.kernels.table import kernel
from nbdebug.graph.kernels.common import Value
from nbdebug.graph.kernels.pooling import fold, lowest
from nbdebug.graph.kernels.windows import Windows
from nbdebug.run.model import Array

Sizes = Sequence[int]


def _planes(x: Array) -> Array:
    """Each channel as an image of its own, which is the form that Windows takes."""
    return x.reshape(x.shape[0] * x.shape[1], *x.shape[2:], 1)


def _split(total: int, auto_pad: str) -> tuple[int, int]:
    small, large = total // 2, total - total // 2
    return (small, large) if auto_pad == "SAME_UPPER" else (large, small)


def _windows(
    shape: Sizes, window: Sizes, strides: Sizes, dilations: Sizes, pads: Sizes, auto_pad: str
) -> Windows:
    rank = len(window)
    if len(shape) != rank + 2:
        raise ValueError(f"a window of {list(window)} needs an input with {rank + 2} axes")
    strides, dilations = tuple(strides or [1] * rank), tuple(dilations or [1] * rank)
    sides, counts = [], []
    for at, (size, stride) in enumerate(zip(shape[2:], strides, strict=True)):
        reach = (window[at] - 1) * dilations[at] + 1
        if auto_pad.startswith("SAME"):
            sides.append(_split(max(reach - (size % stride or stride), 0), auto_pad))
        else:
            sides.append((pads[at], pads[at + rank]) if pads and auto_pad != "VALID" else (0, 0))
        counts.append((size + sum(sides[-1]) - reach) // stride + 1)
    if min(counts) < 0:
        raise ValueError(f"a window of {list(window)} does not fit in {list(shape[2:])}")
    planes = (shape[0] * shape[1], *shape[2:], 1)
    return Windows(planes, tuple(window), strides, dilations, sides, tuple(counts))


def _rounded_up(windows: Windows) -> Windows:
    """With a last, partial window wherever one would begin inside the input."""
    sides, counts = [], []
    for at, (before, after) in enumerate(windows.pads):
        size, count, stride = windows.shape[at + 1], windows.counts[at], windows.strides[at]
        reach = (windows.window[at] - 1) * windows.dilations[at] + 1
        lacking = count * stride + reach - (before + size + after)
        is_added = lacking < stride and count * stride < before + size
        sides.append((before, after + lacking * is_added))
        counts.append(count + is_added)
    return replace(windows, pads=sides, counts=tuple(counts))


def _with_bias(result: Array, bias: Array | None) -> Array:
    if bias is not None:
        result += bias.reshape(-1, *[1] * (result.ndim - 2))
    return result


@kernel("Conv", widens=True)
def convolve(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    filters, depth, *window = weights.shape
    windows = _windows(x.shape, window, strides, dilations, pads, auto_pad)
    if x.shape[1] != depth * group:
        raise ValueError(f"the input has {x.shape[1]} channels; the weights take {depth * group}")
    rank, size, places = len(window), depth * math.prod(window), math.prod(windows.counts)
    patches = windows.patches(_planes(x))[..., 0]
    patches = patches.transpose(0, *range(rank + 1, 2 * rank + 1), *range(1, rank + 1))
    matrices = weights.reshape(group, filters // group, size)
    result = np.empty((len(x), group, filters // group, places), x.dtype)
    # The unfolded input is many times its size, so only one example's is held at a time.
    for at, example in enumerate(result):
        columns = patches[at * x.shape[1] : (at + 1) * x.shape[1]].reshape(group, size, places)
        np.matmul(matrices, np.ascontiguousarray(columns), out=example)
    return _with_bias(result.reshape(len(x), filters, *windows.counts), bias)


@kernel("ConvTranspose", widens=True)
def convolve_transposed(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    output_padding: Sizes = (),
    output_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    channels, width, *window = weights.shape
    if x.shape[1] != channels:
        raise ValueError(f"the input has {x.shape[1]} channels; the weights take {channels}")
    rank, counts = len(window), x.shape[2:]
    strides, dilations = tuple(strides or [1] * rank), tuple(dilations or [1] * rank)
    sides, sizes = [], []
    for at, count in enumerate(counts):
        full = (count - 1) * strides[at] + (window[at] - 1) * dilations[at] + 1
        full += output_padding[at] if output_padding else 0
        if output_shape or auto_pad.startswith("SAME"):
            sizes.append(output_shape[at - rank] if output_shape else count * strides[at])
            sides.append(_split(max(full - sizes[-1], 0), auto_pad))
        else:
            sides.append((pads[at], pads[at + rank]) if pads else (0, 0))
            sizes.append(full - sum(sides[-1]))
    planes = (len(x) * width * group, *sizes, 1)
    windows = Windows(planes, tuple(window), strides, dilations, sides, counts)
    columns = x.reshape(len(x), group, channels // group, math.prod(counts))
    taps = np.moveaxis(weights.reshape(group, -1, width, *window), (0, 1, 2), (-3, -1, -2))
    taps, result = np.ascontiguousarray(taps), windows.blank(x.dtype)
    for offset, met in windows.taps():
        result[met] += (taps[offset] @ columns).reshape(planes[0], *counts, 1)
    return _with_bias(windows.interior(result).reshape(len(x), width * group, *sizes), bias)


@kernel("MaxPool", widens=True)
def max_pool(
    x: Array,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    storage_order: int = 0,
    strides: Sizes = (),
    outputs: int,
) -> Value:
    windows = _windows(x.shape, kernel_shape, strides, dilations, pads, auto_pad)
    windows = _rounded_up(windows) if ceil_mode else windows
    padded = windows.padded(_planes(x), lowest(x))
    results = [fold(np.maximum, windows, padded)]
    if outputs > 1:
        results.append(_winners(windows, padded, results[0], _positions(x.shape, storage_order)))
    return tuple(one.reshape(*x.shape[:2], *windows.counts) for one in results)


def _positions(shape: Sizes, by_column: int) -> Array:
    counted = np.arange(math.prod(shape), dtype=np.int64)
    if not by_column:
        return counted.reshape(shape)
    return counted.reshape(*shape[:2], *shape[:1:-1]).transpose(0, 1, *range(len(shape) - 1, 1, -1))


def _winners(windows: Windows, padded: Array, largest: Array, positions: Array) -> Array:
    """The position of each window's first largest element."""
    places, found = windows.padded(_planes(positions), -1), np.full(largest.shape, -1, np.int64)
    for _, met in windows.taps():
        wins = (padded[met] == largest) | np.isnan(padded[met])
        np.copyto(found, places[met], where=wins & (found < 0))
    return found


@kernel("AveragePool", widens=True)
def average_pool(
    x: Array,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    declared = _windows(x.shape, kernel_shape, strides, dilations, pads, auto_pad)
    windows = _rounded_up(declared) if ceil_mode else declared
    # The room that ceil_mode adds never counts in an average; the declared padding may.
    counted = declared.padded(np.ones(declared.shape, x.dtype), count_include_pad)[:1]
    added = [(0, new[1] - old[1]) for new, old in zip(windows.pads, declared.pads, strict=True)]
    total = fold(np.add, windows, windows.padded(_planes(x)))
    total /= fold(np.add, windows, np.pad(counted, [(0, 0), *added, (0, 0)]))
    return total.reshape(*x.shape[:2], *windows.counts)


@kernel("GlobalAveragePool", widens=True)
def global_average_pool(x: Array) -> Value:
    return reduce_mean(x, axes=range(2, x.ndim), noop_with_empty_axes=1)


@kernel("GlobalMaxPool")
def global_max_pool(x: Array) -> Value:
    return x.max(tuple(range(2, x.ndim)), keepdims=True)
