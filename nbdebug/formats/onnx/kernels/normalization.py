"""Softmax and the normalisation layers."""

from __future__ import annotations

from functools import partial

import numpy as np

from nbdebug.formats.onnx.kernels.arrays import flatten
from nbdebug.formats.onnx.kernels.elementwise import reduce_mean
from nbdebug.formats.onnx.kernels.table import is_half, kernel
from nbdebug.graph.graph import Kernel
from nbdebug.graph.kernels import activations
from nbdebug.graph.kernels.common import Value, like
from nbdebug.run.model import Array


def _log_softmax(x: Array) -> Value:
    """The largest term is left out of the sum, so a log probability near 0 keeps its digits."""
    if not x.size:
        return x
    largest = x.argmax(-1, keepdims=True)
    shifted = x - np.take_along_axis(x, largest, -1)
    powers = np.exp(shifted)
    np.put_along_axis(powers, largest, 0, -1)
    return shifted - np.log1p(powers.sum(-1, keepdims=True))


def _hardmax(x: Array) -> Value:
    return like(np.arange(x.shape[-1]) == x.argmax(-1, keepdims=True), x) if x.size else x


def _over_trailing_axes(rule: Kernel, x: Array, *, axis: int = 1) -> Value:
    """Before opset 13, all the axes from `axis` on count as one."""
    return rule(flatten(x, axis=axis)).reshape(x.shape)


def _over_one_axis(rule: Kernel, x: Array, *, axis: int = -1) -> Value:
    return rule(x.swapaxes(axis, -1)).swapaxes(axis, -1)


_ROW_RULES: dict[str, Kernel] = {
    "Softmax": activations.softmax,
    "LogSoftmax": _log_softmax,
    "Hardmax": _hardmax,
}
for _op_type, _rule in _ROW_RULES.items():
    kernel(_op_type, widens=True)(partial(_over_trailing_axes, _rule))
    kernel(_op_type, since=13, widens=True)(partial(_over_one_axis, _rule))


@kernel("BatchNormalization", widens=True)
def batch_normalization(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    is_test: int = 1,
    training_mode: int = 0,
) -> Value:
    """For inference. A node in training has more outputs, and goes to the reference."""
    if training_mode:
        raise NotImplementedError("training")
    shape = scale.shape + (1,) * (x.ndim - 1 - scale.ndim)
    factor = scale / np.sqrt(variance + epsilon)
    result = x * like(factor, x).reshape(shape)
    result += like(bias - mean * factor, x).reshape(shape)
    return result


def _standardized(x: Array, axis: int, epsilon: float) -> tuple[Array, Array, Array]:
    """Over the axes from `axis` on: the result, the mean, and 1 over the standard deviation."""
    mean = reduce_mean(x, axes=range(axis % x.ndim, x.ndim))
    result = x - mean
    rows = flatten(result, axis=axis)
    inverse = 1 / np.sqrt(np.vecdot(rows, rows).reshape(mean.shape) / rows.shape[1] + epsilon)
    result *= inverse
    return result, mean, inverse


@kernel("GroupNormalization InstanceNormalization", widens=True)
def group_normalization(
    x: Array,
    scale: Array,
    bias: Array,
    *,
    num_groups: int = 0,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    """The scale and bias are per channel or, before opset 21, per group."""
    result = _standardized(x.reshape(len(x), num_groups or x.shape[1], -1), 2, epsilon)[0]
    result = result.reshape(len(x), len(scale), -1)
    result *= scale[:, None]
    result += bias[:, None]
    return result.reshape(x.shape)


@kernel("LayerNormalization")
def layer_normalization(
    x: Array,
    scale: Array,
    bias: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
) -> Value:
    result, mean, inverse = _standardized(x.astype(np.float32) if is_half(x) else x, axis, epsilon)
    result *= like(scale, result)
    if bias is not None:
        result += like(bias, result)
    return like(result, x), mean.astype(np.float32), inverse.astype(np.float32)


@kernel("LRN", widens=True)
def local_response_normalization(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    squares = x * x
    total = squares.copy()
    for gap in range(1, min(size // 2 + 1, x.shape[1])):
        total[:, :-gap] += squares[:, gap:]
        if gap <= (size - 1) // 2:
            total[:, gap:] += squares[:, :-gap]
    return x / (bias + alpha / size * total) ** beta
