"""Batch normalisation and local response normalisation."""

from __future__ import annotations

from functools import wraps

import numpy as np

from nbdebug.graph.kernels.common import Value, like, widened
from nbdebug.graph.kernels.windows import DataFormat, Layout
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array

_FORWARD = "y:T batch_mean:{0} batch_variance:{0} reserve_space_1:{0} reserve_space_2:{0}"
_BACKWARD = "x_backprop:T scale_backprop:{0} offset_backprop:{0} {1}:{0} {2}:{0}"


def _channel_sums(x: Array) -> Value:
    """Reduced in float64, because NumPy adds up rows one by one and so gathers rounding errors."""
    return like(x.sum(tuple(range(x.ndim - 1)), np.float64), x)


@kernel("FusedBatchNormV3", _FORWARD.format("U") + " reserve_space_3:U")
def fused_batch_norm_v3(
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: DataFormat = "NHWC",
    is_training: bool = True,
) -> Value:
    layout = Layout((), "VALID", data_format)
    values = layout.inward(widened(x))
    used = running = mean, variance
    if is_training:
        count = values.size // max(values.shape[-1], 1)
        batch_mean = _channel_sums(values) / count
        used = batch_mean, _channel_sums(np.square(values - batch_mean)) / count
        running = batch_mean, used[1] * (count / max(count - 1, 1))
        if (weight := exponential_avg_factor) != 1:
            running = (
                (1 - weight) * mean + weight * running[0],
                (1 - weight) * variance + weight * running[1],
            )
    y = (values - used[0]) * (scale / np.sqrt(used[1] + epsilon)) + offset
    return like(layout.outward(y), x), *running, *used, np.zeros((), scale.dtype)


@kernel("FusedBatchNorm", _FORWARD.format("T"))
@kernel("FusedBatchNormV2", _FORWARD.format("U"))
@wraps(fused_batch_norm_v3)
def fused_batch_norm(*inputs: Array, **attributes: Value) -> Value:
    return fused_batch_norm_v3(*inputs, **attributes)[:5]


@kernel("FusedBatchNormGrad", _BACKWARD.format("T", "reserve_space_3", "reserve_space_4"))
@kernel("FusedBatchNormGradV2", _BACKWARD.format("U", "reserve_space_3", "reserve_space_4"))
@kernel("FusedBatchNormGradV3", _BACKWARD.format("U", "reserve_space_4", "reserve_space_5"))
def fused_batch_norm_grad(
    grad: Array,
    x: Array,
    scale: Array,
    mean: Array,
    variance: Array,
    scratch: Array | None = None,
    *,
    epsilon: float = 1e-4,
    data_format: DataFormat = "NHWC",
    is_training: bool = True,
) -> Value:
    layout = Layout((), "VALID", data_format)
    dy, inverse = layout.inward(widened(grad)), 1 / np.sqrt(variance + epsilon)
    normal = (layout.inward(widened(x)) - mean) * inverse
    d_scale, d_offset = _channel_sums(dy * normal), _channel_sums(dy)
    if is_training:
        dy = dy - (d_offset + normal * d_scale) / (dy.size // max(dy.shape[-1], 1))
    unused = np.zeros(0, scale.dtype)
    return like(layout.outward(dy * (scale * inverse)), x), d_scale, d_offset, unused, unused


def _neighbourhood_sum(x: Array, radius: int) -> Array:
    total = x.copy()
    for shift in range(1, min(radius + 1, x.shape[-1])):
        total[..., shift:] += x[..., :-shift]
        total[..., :-shift] += x[..., shift:]
    return total


@kernel("LRN")
def local_response_norm(
    x: Array, *, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5
) -> Value:
    squares = _neighbourhood_sum(np.square(widened(x)), depth_radius)
    return like(x / (bias + alpha * squares) ** beta, x)


@kernel("LRNGrad")
def local_response_norm_grad(
    grad: Array,
    x: Array,
    y: Array,
    *,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
) -> Value:
    norm = bias + alpha * _neighbourhood_sum(np.square(widened(x)), depth_radius)
    spread = _neighbourhood_sum(grad * y / norm, depth_radius)
    return like(grad / norm**beta - 2 * alpha * beta * x * spread, x)
