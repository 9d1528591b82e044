"""Quantised models. Integer products go through float64, which is exact for them and has BLAS."""

from __future__ import annotations

import numpy as np

from nbdebug.formats.onnx.kernels.convolution import Sizes, convolve
from nbdebug.formats.onnx.kernels.elementwise import matmul
from nbdebug.formats.onnx.kernels.table import kernel, use_reference
from nbdebug.graph.kernels.common import Value
from nbdebug.run.model import Array


def _on_axis(parameter: Array, x: Array, axis: int) -> Array:
    """A scale or a zero point: one for all of `x`, or one for each position along an axis."""
    if parameter.size == 1:
        return parameter.reshape(())
    if parameter.ndim > 1:
        return parameter
    return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def _centred(x: Array, zero: Array | None, axis: int, dtype: type = np.float64) -> Array:
    result: Array = x.astype(dtype)
    if zero is not None:
        result -= _on_axis(zero, x, axis)
    return result


@kernel("DequantizeLinear")
def dequantize(x: Array, scale: Array, zero: Array | None = None, *, axis: int = 1) -> Value:
    return _centred(x, zero, axis, np.float32) * _on_axis(scale, x, axis)


use_reference("DequantizeLinear", since=19)


@kernel("QuantizeLinear")
def quantize(x: Array, scale: Array, zero: Array | None = None, *, axis: int = 1) -> Value:
    zero = np.zeros((), np.uint8) if zero is None else zero
    limits = np.iinfo(zero.dtype.name)
    levels = np.rint(x / _on_axis(scale, x, axis)) + _on_axis(zero, x, axis)
    return np.clip(levels, limits.min, limits.max).astype(zero.dtype)


use_reference("QuantizeLinear", since=19)


@kernel("MatMulInteger")
def matmul_integer(
    a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None
) -> Value:
    return matmul(_centred(a, a_zero, -2), _centred(b, b_zero, -1)).astype(np.int32)


@kernel("ConvInteger")
def convolve_integer(
    x: Array,
    weights: Array,
    x_zero: Array | None = None,
    weights_zero: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Value:
    return convolve(
        _centred(x, x_zero, 1),
        _centred(weights, weights_zero, 0),
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        pads=pads,
        strides=strides,
    ).astype(np.int32)
