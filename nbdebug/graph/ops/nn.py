"""The ops of neural networks. Images are laid out as batch, rows, columns, channels."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Tensor
from nbdebug.graph.ops import arrays, elementwise
from nbdebug.graph.ops.core import (
    Name,
    TensorLike,
    binary,
    convert_alike,
    convert_to_tensor,
    dtype_of,
    emit,
    float_unary,
    index_tensor,
    op_scope,
    unary,
)
from nbdebug.graph.ops.elementwise import sigmoid, tanh, unary_op
from nbdebug.graph.ops.indexing import gather
from nbdebug.graph.ops.random import random_uniform
from nbdebug.graph.ops.reductions import reduce_mean, reduce_sum
from nbdebug.graph.spellings import also_takes, look_up, takes_only

__all__ = [
    "avg_pool",
    "batch_normalization",
    "bias_add",
    "conv1d",
    "conv2d",
    "conv2d_transpose",
    "depthwise_conv2d",
    "dropout",
    "elu",
    "embedding_lookup",
    "gelu",
    "in_top_k",
    "l2_loss",
    "l2_normalize",
    "layer_norm",
    "leaky_relu",
    "log_softmax",
    "max_pool",
    "moments",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "sigmoid_cross_entropy_with_logits",
    "softmax",
    "softmax_cross_entropy_with_logits",
    "softplus",
    "softsign",
    "sparse_softmax_cross_entropy_with_logits",
    "tanh",
    "top_k",
]

Sizes = int | Sequence[int]

_activation = also_takes(features="x")
elu = _activation(unary_op("Elu"))
relu = _activation(unary_op("Relu", unary))
relu6 = _activation(unary_op("Relu6", unary))
selu = _activation(unary_op("Selu"))
softplus = _activation(unary_op("Softplus"))
softsign = _activation(unary_op("Softsign"))
_channels_last = takes_only(data_format="NHWC")


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


def leaky_relu(features: TensorLike, alpha: float = 0.2, name: Name = None) -> Tensor:
    return float_unary("LeakyRelu", features, name, alpha=float(alpha))


def gelu(features: TensorLike, name: Name = None) -> Tensor:
    with op_scope(name, "Gelu", features) as scope:
        x = convert_to_tensor(features, name="features")
        return elementwise.multiply(0.5 * x, 1 + elementwise.erf(x * math.sqrt(0.5)), scope)


def _on_last_axis(op_type: str, logits: TensorLike, axis: int, name: Name) -> Tensor:
    with op_scope(name, op_type, logits) as scope:
        x = convert_to_tensor(logits, name="logits")
        if axis == -1 or (x.shape is not None and axis == len(x.shape) - 1):
            return float_unary(op_type, x, scope)
        if x.shape is None or not -len(x.shape) <= axis < len(x.shape):
            raise GraphError(f"{op_type} cannot use axis {axis} of {x!r}. Use the last, -1.")
        order = list(range(len(x.shape)))
        order[axis], order[-1] = order[-1], order[axis]
        return arrays.transpose(
            float_unary(op_type, arrays.transpose(x, order), None), order, scope
        )


@also_takes(dim="axis")
def softmax(logits: TensorLike, axis: int = -1, name: Name = None) -> Tensor:
    return _on_last_axis("Softmax", logits, axis, name)


@also_takes(dim="axis")
def log_softmax(logits: TensorLike, axis: int = -1, name: Name = None) -> Tensor:
    return _on_last_axis("LogSoftmax", logits, axis, name)


@_channels_last
def bias_add(value: TensorLike, bias: TensorLike, name: Name = None) -> Tensor:
    return binary("BiasAdd", value, bias, name)


def l2_loss(t: TensorLike, name: Name = None) -> Tensor:
    """Half the sum of the squares."""
    return float_unary("L2Loss", t, name)


def _is_matrix(x: Tensor) -> bool:
    return x.shape is not None and len(x.shape) == 2


def _as_rows(x: Tensor) -> Tensor:
    return arrays.reshape(x, [-1, arrays.shape(x)[-1]])


def _shaped_as_batch(losses: Tensor, logits: Tensor, name: str) -> Tensor:
    result = arrays.reshape(losses, arrays.shape(logits)[:-1], name)
    if logits.shape is not None:
        result.set_shape(logits.shape[:-1])
    return result


def softmax_cross_entropy_with_logits(
    *, labels: TensorLike, logits: TensorLike, name: Name = None
) -> Tensor:
    """One loss for each example. `labels` are probabilities over the last axis."""
    op_type = "SoftmaxCrossEntropyWithLogits"
    with op_scope(name, "softmax_cross_entropy_with_logits", logits, labels) as scope:
        scores, targets = convert_alike([logits, labels], ("logits", "labels"))
        if _is_matrix(scores):
            return emit(op_type, [scores, targets], scope)
        return _shaped_as_batch(emit(op_type, [_as_rows(scores), _as_rows(targets)]), scores, scope)


def sparse_softmax_cross_entropy_with_logits(
    *, labels: TensorLike, logits: TensorLike, name: Name = None
) -> Tensor:
    """One loss for each example. `labels` are class numbers."""
    op_type = "SparseSoftmaxCrossEntropyWithLogits"
    with op_scope(name, op_type, logits, labels) as scope:
        scores, classes = convert_to_tensor(logits, name="logits"), index_tensor(labels, "labels")
        if _is_matrix(scores):
            return emit(op_type, [scores, classes], scope, Tlabels=dtype_of(classes))
        rows = [_as_rows(scores), arrays.reshape(classes, [-1])]
        return _shaped_as_batch(emit(op_type, rows, Tlabels=dtype_of(classes)), scores, scope)


def sigmoid_cross_entropy_with_logits(
    *, labels: TensorLike, logits: TensorLike, name: Name = None
) -> Tensor:
    with op_scope(name, "logistic_loss", logits, labels) as scope:
        scores, targets = convert_alike([logits, labels], ("logits", "labels"))
        # softplus(x) - x * z is the same, but rounds to 0 for a confident right answer.
        missed = targets * softplus(-scores)
        return elementwise.add(missed, (1 - targets) * softplus(scores), scope)


def dropout(
    x: TensorLike,
    keep_prob: TensorLike = None,
    *,
    rate: TensorLike = None,
    seed: int | None = None,
    name: Name = None,
) -> Tensor:
    """Zero each element with probability `rate`, or 1 - `keep_prob`, and scale up the others."""
    if (keep_prob is None) == (rate is None):
        raise GraphError("dropout takes either keep_prob or rate.")
    with op_scope(name, "dropout", x) as scope:
        keep = 1 - rate if keep_prob is None else keep_prob
        if isinstance(keep, int | float) and not 0 < keep <= 1:
            raise GraphError(f"dropout must keep a share above 0 and up to 1, not {keep:g}.")
        values, keep = convert_alike([x, keep], ("x", "keep_prob"))
        noise = random_uniform(arrays.shape(values), dtype=dtype_of(values), seed=seed)
        kept = elementwise.cast(noise < keep, dtype_of(values))
        return elementwise.multiply(values / keep, kept, scope)


def _four(sizes: Sizes, what: str) -> list[int]:
    listed = [sizes] * 2 if isinstance(sizes, int) else [int(size) for size in sizes]
    whole = [1, *listed, 1] if len(listed) == 2 else listed
    if len(whole) != 4 or whole[0] != 1 or whole[3] != 1 or min(whole) < 1:
        raise GraphError(f"{what} takes n, (rows, columns) or [1, rows, columns, 1], not {sizes}.")
    return whole


def _convolve(
    op_type: str,
    inputs: list[TensorLike],
    strides: Sizes,
    padding: str,
    dilations: Sizes,
    name: Name,
) -> Tensor:
    attrs = {"strides": _four(strides, "strides"), "dilations": _four(dilations, "dilations")}
    with op_scope(name, op_type, inputs) as scope:
        operands = convert_alike(inputs, ("input", "filter"))
        return emit(op_type, operands, scope, padding=padding.upper(), **attrs)


@also_takes(filters="filter")
@_channels_last
def conv2d(
    input: TensorLike,
    filter: TensorLike,
    strides: Sizes = 1,
    padding: str = "SAME",
    *,
    dilations: Sizes = 1,
    name: Name = None,
) -> Tensor:
    """The filter's shape is rows, columns, input channels, output channels."""
    return _convolve("Conv2D", [input, filter], strides, padding, dilations, name)


@also_takes(input="value")
def conv1d(
    value: TensorLike,
    filters: TensorLike,
    stride: int = 1,
    padding: str = "SAME",
    *,
    name: Name = None,
) -> Tensor:
    """Over batch, positions, channels. The filter is width, input channels, output channels."""
    with op_scope(name, "conv1d", value, filters) as scope:
        x, weights = convert_alike([value, filters], ("value", "filters"))
        rows = conv2d(
            arrays.expand_dims(x, 1), arrays.expand_dims(weights, 0), (1, stride), padding
        )
        return arrays.squeeze(rows, [1], scope)


@also_takes(input="value", filters="filter")
@_channels_last
def conv2d_transpose(
    value: TensorLike,
    filter: TensorLike,
    output_shape: TensorLike,
    strides: Sizes = 1,
    padding: str = "SAME",
    *,
    name: Name = None,
) -> Tensor:
    """The filter's shape is rows, columns, output channels, input channels."""
    with op_scope(name, "conv2d_transpose", value, filter) as scope:
        x, weights = convert_alike([value, filter], ("value", "filter"))
        inputs = [index_tensor(output_shape, "output_shape"), weights, x]
        attrs = {"T": dtype_of(x), "strides": _four(strides, "strides"), "padding": padding.upper()}
        return emit("Conv2DBackpropInput", inputs, scope, **attrs)


@_channels_last
def depthwise_conv2d(
    input: TensorLike,
    filter: TensorLike,
    strides: Sizes = 1,
    padding: str = "SAME",
    *,
    name: Name = None,
) -> Tensor:
    """The filter's shape is rows, columns, input channels, outputs for each channel."""
    return _convolve("DepthwiseConv2dNative", [input, filter], strides, padding, 1, name)


def _pool(
    op_type: str, x: TensorLike, ksize: Sizes, strides: Sizes, padding: str, name: Name
) -> Tensor:
    attrs = {"ksize": _four(ksize, "ksize"), "strides": _four(strides, "strides")}
    return unary(op_type, x, name, padding=padding.upper(), **attrs)


@also_takes(input="value")
@_channels_last
def max_pool(
    value: TensorLike, ksize: Sizes, strides: Sizes, padding: str = "VALID", *, name: Name = None
) -> Tensor:
    return _pool("MaxPool", value, ksize, strides, padding, name)


@also_takes(input="value")
@_channels_last
def avg_pool(
    value: TensorLike, ksize: Sizes, strides: Sizes, padding: str = "VALID", *, name: Name = None
) -> Tensor:
    return _pool("AvgPool", value, ksize, strides, padding, name)


@also_takes(keep_dims="keepdims")
def moments(
    x: TensorLike, axes: Any, *, keepdims: bool = False, name: Name = None
) -> tuple[Tensor, Tensor]:
    """The mean and the variance."""
    with op_scope(name, "moments", x):
        mean = reduce_mean(x, axes, True, "mean")
        variance = reduce_mean(elementwise.squared_difference(x, mean), axes, keepdims, "variance")
        return mean if keepdims else arrays.squeeze(mean, axes), variance


def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike,
    scale: TensorLike,
    variance_epsilon: float,
    name: Name = None,
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * scale + offset`. Scale and offset may be None."""
    with op_scope(name, "batchnorm", x) as scope:
        x, mean, variance = convert_alike([x, mean, variance], ("x", "mean", "variance"))
        factor = elementwise.rsqrt(variance + variance_epsilon)
        factor = factor if scale is None else factor * scale
        if offset is None:
            return elementwise.multiply(x - mean, factor, scope)
        return elementwise.add((x - mean) * factor, offset, scope)


def layer_norm(
    x: TensorLike,
    scale: TensorLike = None,
    offset: TensorLike = None,
    epsilon: float = 1e-5,
    name: Name = None,
) -> Tensor:
    """Normalise over the last axis."""
    with op_scope(name, "layer_norm", x) as scope:
        mean, variance = moments(x, [-1], keepdims=True)
        return batch_normalization(x, mean, variance, offset, scale, epsilon, scope)


@also_takes(dim="axis")
def l2_normalize(
    x: TensorLike, axis: Any = None, epsilon: float = 1e-12, name: Name = None
) -> Tensor:
    with op_scope(name, "l2_normalize", x) as scope:
        squares = elementwise.maximum(reduce_sum(elementwise.square(x), axis, True), epsilon)
        return elementwise.multiply(x, elementwise.rsqrt(squares), scope)


def embedding_lookup(params: TensorLike, ids: TensorLike, name: Name = None) -> Tensor:
    return gather(params, ids, name=name or "embedding_lookup")


def top_k(input: TensorLike, k: TensorLike = 1, *, name: Name = None) -> TopK:
    """The k largest values along the last axis, largest first, and their positions."""
    with op_scope(name, "TopKV2", input) as scope:
        inputs = [convert_to_tensor(input, name="input"), index_tensor(k, "k")]
        return TopK(*emit("TopKV2", inputs, scope).op.outputs)


def in_top_k(predictions: TensorLike, targets: TensorLike, k: int, name: Name = None) -> Tensor:
    """For each row, whether the target class has one of the k highest predictions."""
    with op_scope(name, "in_top_k", predictions, targets) as scope:
        classes = index_tensor(targets, "targets")
        scores = elementwise.cast(predictions, "float32")
        return emit("InTopK", [scores, classes], scope, T=dtype_of(classes), k=k)


def __getattr__(name: str) -> object:
    return look_up(sys.modules[__name__], name)
