"""Convolutions and their gradients. The rules here see float32 or wider, with channels last."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from nbdebug.graph.kernels.common import Value, ints, like, widened
from nbdebug.graph.kernels.windows import DataFormat, Layout, Padding
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array

Rule = Callable[..., Value]


def _convolution(op_types: str) -> Callable[[Rule], Rule]:
    """Register `rule(layout, *inputs)` with the attributes that all convolutions have."""

    def register(rule: Rule) -> Rule:
        @kernel(op_types, hints="use_cudnn_on_gpu")
        def convolve(
            *inputs: Array,
            strides: Sequence[int],
            padding: Padding,
            data_format: DataFormat = "NHWC",
            dilations: Sequence[int] = (),
            explicit_paddings: Sequence[int] = (),
        ) -> Value:
            layout = Layout(strides, padding, data_format, dilations, explicit_paddings)
            return like(rule(layout, *map(widened, inputs)), inputs[-1])

        return rule

    return register


def _groups(channels: int, filter_shape: Sequence[int]) -> list[tuple[slice, slice]]:
    """The input and output channels of each group. An ordinary convolution has one."""
    depth, outputs = filter_shape[-2:]
    if not depth or channels % depth or outputs % (channels // depth):
        raise ValueError(f"the input has {channels} channels and the filter takes {depth}")
    width = outputs // (channels // depth)
    return [
        (slice(at * depth, (at + 1) * depth), slice(at * width, (at + 1) * width))
        for at in range(channels // depth)
    ]


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, -1)


@_convolution("Conv2D Conv3D")
def convolve(layout: Layout, x: Array, weights: Array) -> Value:
    x = layout.inward(x)
    windows = layout.windows(x.shape, weights.shape[:-2])
    patches, size = windows.patches(x), math.prod(weights.shape[:-1])
    parts = [
        patches[..., taken].reshape(-1, size) @ weights[..., given].reshape(size, -1)
        for taken, given in _groups(x.shape[-1], weights.shape)
    ]
    return layout.outward(_joined(parts).reshape(len(x), *windows.counts, weights.shape[-1]))


@_convolution("Conv2DBackpropFilter Conv3DBackpropFilterV2")
def filter_gradient(layout: Layout, x: Array, filter_sizes: Array, grad: Array) -> Value:
    x, grad, shape = layout.inward(x), layout.inward(grad), ints(filter_sizes)
    windows = layout.windows(x.shape, shape[:-2])
    windows.check_gradient(grad)
    patches, rows = windows.patches(x), grad.reshape(-1, shape[-1])
    parts = [
        patches[..., taken].reshape(len(rows), math.prod(shape[:-1])).T @ rows[:, given]
        for taken, given in _groups(x.shape[-1], shape)
    ]
    return _joined(parts).reshape(shape)


@_convolution("Conv2DBackpropInput Conv3DBackpropInputV2")
def input_gradient(layout: Layout, input_sizes: Array, weights: Array, grad: Array) -> Value:
    grad, sizes = layout.inward(grad), ints(input_sizes)
    only_spatial = len(sizes) == grad.ndim - 2
    shape = (len(grad), *sizes, weights.shape[-2]) if only_spatial else layout.reordered(sizes)
    windows = layout.windows(shape, weights.shape[:-2])
    windows.check_gradient(grad)
    result, rows = windows.blank(grad.dtype), grad.reshape(-1, weights.shape[-1])
    groups = _groups(shape[-1], weights.shape)
    for offset, met in windows.taps():
        parts = [rows[:, given] @ weights[offset][:, given].T for _, given in groups]
        result[met] += _joined(parts).reshape(*grad.shape[:-1], shape[-1])
    return layout.outward(windows.interior(result))


@_convolution("DepthwiseConv2dNative")
def depthwise(layout: Layout, x: Array, weights: Array) -> Value:
    x = layout.inward(x)
    if x.shape[-1] != weights.shape[-2]:
        raise ValueError(f"the input has {x.shape[-1]} channels and the filter {weights.shape[-2]}")
    windows = layout.windows(x.shape, weights.shape[:-2])
    multiplier = weights.shape[-1]
    padded = windows.padded(x)
    padded = padded if multiplier == 1 else padded.repeat(multiplier, -1)
    result = np.zeros((len(x), *windows.counts, padded.shape[-1]), x.dtype)
    for offset, met in windows.taps():
        result += padded[met] * weights[offset].ravel()
    return layout.outward(result)


@_convolution("DepthwiseConv2dNativeBackpropFilter")
def depthwise_filter_gradient(layout: Layout, x: Array, filter_sizes: Array, grad: Array) -> Value:
    x, grad, shape = layout.inward(x), layout.inward(grad), ints(filter_sizes)
    windows = layout.windows(x.shape, shape[:-2])
    windows.check_gradient(grad)
    padded, split = windows.padded(x), grad.reshape(*grad.shape[:-1], *shape[-2:])
    result = np.empty(shape, x.dtype)
    for offset, met in windows.taps():
        result[offset] = np.einsum("bhwc,bhwcm->cm", padded[met], split)
    return result


@_convolution("DepthwiseConv2dNativeBackpropInput")
def depthwise_input_gradient(layout: Layout, sizes: Array, weights: Array, grad: Array) -> Value:
    grad = layout.inward(grad)
    windows = layout.windows(layout.reordered(ints(sizes)), weights.shape[:-2])
    windows.check_gradient(grad)
    result, split = windows.blank(grad.dtype), grad.reshape(*grad.shape[:-1], *weights.shape[-2:])
    for offset, met in windows.taps():
        result[met] += np.einsum("bhwcm,cm->bhwc", split, weights[offset])
    return layout.outward(windows.interior(result))


@kernel("ExtractImagePatches", "patches:T")
def extract_image_patches(
    x: Array,
    *,
    ksizes: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: Padding,
) -> Value:
    layout = Layout(strides, padding, dilations=rates)
    patches = layout.windows(x.shape, layout.spatial(ksizes, "windows")).patches(x)
    return patches.reshape(*patches.shape[:3], math.prod(patches.shape[3:]))
