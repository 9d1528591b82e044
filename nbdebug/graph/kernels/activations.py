"""Activations, biases and losses, with their gradients."""

from __future__ import annotations

from typing import Literal

import numpy as np

from nbdebug.graph.kernels.common import Value, check_indices, like, widened
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array

_SELU_SCALE = 1.0507009873554805
_SELU_SCALED_ALPHA = 1.7580993408473768
_UNSIGNED = {2: np.uint16, 4: np.uint32, 8: np.uint64}


def _masked(values: Array, keep: Array) -> Value:
    """`np.where(keep, values, 0)`. Multiplying the bits is several times faster, and as exact."""
    bits = _UNSIGNED.get(values.dtype.itemsize)
    if bits is None or not values.ndim:
        return np.where(keep, values, 0)
    return (values.view(bits) * keep).view(values.dtype)


@kernel("Relu", "activations:T")
def relu(x: Array) -> Value:
    # With a scalar, clip is several times faster than maximum.
    return x.clip(0, np.inf) if x.dtype.kind == "f" else np.maximum(x, 0)


@kernel("ReluGrad", "backprops:T")
def relu_grad(grad: Array, x: Array) -> Value:
    return _masked(grad, x > 0)


@kernel("Relu6", "activations:T")
def relu6(x: Array) -> Value:
    return np.clip(x, 0, 6)


@kernel("Relu6Grad", "backprops:T")
def relu6_grad(grad: Array, x: Array) -> Value:
    return _masked(grad, (x > 0) & (x < 6))


@kernel("LeakyRelu", "activations:T")
def leaky_relu(x: Array, *, alpha: float = 0.2) -> Value:
    return np.where(x > 0, x, x * alpha)


@kernel("LeakyReluGrad", "backprops:T")
def leaky_relu_grad(grad: Array, x: Array, *, alpha: float = 0.2) -> Value:
    return np.where(x > 0, grad, grad * alpha)


@kernel("Elu", "activations:T")
def elu(x: Array) -> Value:
    return np.where(x < 0, np.expm1(x), x)


@kernel("EluGrad", "backprops:T")
def elu_grad(grad: Array, y: Array) -> Value:
    return np.where(y < 0, grad * (y + 1), grad)


@kernel("Selu", "activations:T")
def selu(x: Array) -> Value:
    return np.where(x < 0, _SELU_SCALED_ALPHA * np.expm1(x), _SELU_SCALE * x)


@kernel("SeluGrad", "backprops:T")
def selu_grad(grad: Array, y: Array) -> Value:
    return np.where(y < 0, grad * (y + _SELU_SCALED_ALPHA), grad * _SELU_SCALE)


@kernel("Sigmoid", "y:T")
def sigmoid(x: Array) -> Value:
    return like(1 / (1 + np.exp(-widened(x))), x)


@kernel("SigmoidGrad", "z:T")
def sigmoid_grad(y: Array, grad: Array) -> Value:
    return grad * y * (1 - y)


@kernel("TanhGrad", "z:T")
def tanh_grad(y: Array, grad: Array) -> Value:
    return grad * (1 - y * y)


@kernel("Softplus", "activations:T")
def softplus(x: Array) -> Value:
    return np.logaddexp(x, 0)


@kernel("SoftplusGrad", "backprops:T")
def softplus_grad(grad: Array, x: Array) -> Value:
    return grad * sigmoid(x)


@kernel("Softsign", "activations:T")
def softsign(x: Array) -> Value:
    return x / (1 + np.abs(x))


@kernel("SoftsignGrad", "backprops:T")
def softsign_grad(grad: Array, x: Array) -> Value:
    return grad / np.square(1 + np.abs(x))


def _shifted(logits: Array) -> Value:
    wide = widened(logits)
    return wide - np.maximum.reduce(wide, -1, keepdims=True, initial=-np.inf)


def _normalized(shifted: Array) -> tuple[Array, Array]:
    """The probabilities, and the sum that they were divided by."""
    powers = np.exp(shifted)
    total = np.add.reduce(powers, -1, keepdims=True)
    powers /= total
    return powers, total


@kernel("Softmax", "softmax:T")
def softmax(logits: Array) -> Value:
    return like(_normalized(_shifted(logits))[0], logits)


@kernel("LogSoftmax", "logsoftmax:T")
def log_softmax(logits: Array) -> Value:
    shifted = _shifted(logits)
    return like(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)), logits)


@kernel("SoftmaxCrossEntropyWithLogits", "loss:T backprop:T")
def softmax_cross_entropy(logits: Array, labels: Array) -> Value:
    shifted = _shifted(logits)
    probabilities, total = _normalized(shifted)
    loss = np.add.reduce(labels * (np.log(total) - shifted), -1)
    return like(loss, logits), like(probabilities - labels, logits)


@kernel("SparseSoftmaxCrossEntropyWithLogits", "loss:T backprop:T")
def sparse_softmax_cross_entropy(logits: Array, labels: Array) -> Value:
    if logits.ndim != 2 or labels.shape != logits.shape[:1]:
        raise ValueError("logits must be a matrix, with one label for each row")
    check_indices(labels, logits.shape[1], "label")
    shifted, chosen = _shifted(logits), (np.arange(len(labels)), labels)
    probabilities, total = _normalized(shifted)
    probabilities[chosen] -= 1
    return like(np.log(total[:, 0]) - shifted[chosen], logits), like(probabilities, logits)


def _channel_axis(x: Array, data_format: str) -> int:
    return 1 if data_format == "NCHW" else x.ndim - 1


@kernel("BiasAdd BiasAddV1")
def bias_add(x: Array, bias: Array, *, data_format: Literal["NHWC", "NCHW"] = "NHWC") -> Value:
    axis = _channel_axis(x, data_format)
    if bias.shape != (x.shape[axis],):
        raise ValueError(f"the bias must be a vector of {x.shape[axis]}, one for each channel")
    return x + bias.reshape(bias.shape + (1,) * (x.ndim - 1 - axis))


@kernel("BiasAddGrad")
def bias_add_grad(grad: Array, *, data_format: Literal["NHWC", "NCHW"] = "NHWC") -> Value:
    channels = _channel_axis(grad, data_format)
    others = tuple(axis for axis in range(grad.ndim) if axis != channels)
    return like(np.add.reduce(widened(grad), others), grad)
