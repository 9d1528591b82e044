"""Gradients of activations, losses, convolutions and pooling."""

from __future__ import annotations

from typing import Any

from nbdebug.graph.autodiff.rules import no_gradient, register_gradient
from nbdebug.graph.graph import Operation, Tensor
from nbdebug.graph.ops import arrays, nn
from nbdebug.graph.ops.core import dtype_of, emit
from nbdebug.graph.ops.elementwise import exp
from nbdebug.graph.ops.reductions import reduce_sum


def _same_attributes(op: Operation) -> dict[str, Any]:
    kept = {key: value for key, value in op.attrs.items() if not key.startswith("_")}
    return kept | {"T": dtype_of(op.outputs[0])}


@register_gradient("Relu Elu Selu")
def from_output(op: Operation, grad: Tensor) -> Any:
    return emit(f"{op.type}Grad", [grad, op.outputs[0]])


@register_gradient("Relu6 LeakyRelu Softplus Softsign")
def from_input(op: Operation, grad: Tensor) -> Any:
    return emit(f"{op.type}Grad", [grad, op.inputs[0]], **_same_attributes(op))


@register_gradient("ReluGrad Relu6Grad LeakyReluGrad")
def piecewise_linear_grad(op: Operation, grad: Tensor) -> Any:
    return emit(op.type, [grad, op.inputs[1]], **_same_attributes(op))


@register_gradient("Softmax")
def softmax(op: Operation, grad: Tensor) -> Any:
    y = op.outputs[0]
    return (grad - reduce_sum(grad * y, -1, True)) * y


@register_gradient("LogSoftmax")
def log_softmax(op: Operation, grad: Tensor) -> Any:
    return grad - reduce_sum(grad, -1, True) * exp(op.outputs[0])


@register_gradient("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits")
def cross_entropy(op: Operation, grad: Tensor, second_order: Tensor | None) -> Any:
    """As in TensorFlow, each row of dense labels is taken to sum to 1."""
    if second_order is not None:
        raise no_gradient(op, "it has no second derivative here. Write the loss with log_softmax")
    column = arrays.expand_dims(grad, -1)
    for_logits = column * op.outputs[1]
    if op.type.startswith("Sparse"):
        return for_logits
    return for_logits, column * -nn.log_softmax(op.inputs[0])


@register_gradient("BiasAdd")
def bias_add(op: Operation, grad: Tensor) -> Any:
    return grad, emit("BiasAddGrad", [grad], **_same_attributes(op))


@register_gradient("L2Loss")
def l2_loss(op: Operation, grad: Tensor) -> Any:
    return op.inputs[0] * grad


@register_gradient("Conv2D DepthwiseConv2dNative")
def convolution(op: Operation, grad: Tensor) -> Any:
    (x, weights), attrs = op.inputs, _same_attributes(op)
    return (
        emit(f"{op.type}BackpropInput", [arrays.shape(x), weights, grad], **attrs),
        emit(f"{op.type}BackpropFilter", [x, arrays.shape(weights), grad], **attrs),
    )


@register_gradient("Conv2DBackpropInput")
def transposed_convolution(op: Operation, grad: Tensor) -> Any:
    (_, weights, x), attrs = op.inputs, _same_attributes(op)
    for_weights = emit("Conv2DBackpropFilter", [grad, arrays.shape(weights), x], **attrs)
    return None, for_weights, emit("Conv2D", [grad, weights], **attrs)


@register_gradient("MaxPool")
def max_pool(op: Operation, grad: Tensor) -> Any:
    return emit("MaxPoolGrad", [op.inputs[0], op.outputs[0], grad], **_same_attributes(op))


@register_gradient("AvgPool")
def avg_pool(op: Operation, grad: Tensor) -> Any:
    return emit("AvgPoolGrad", [arrays.shape(op.inputs[0]), grad], **_same_attributes(op))
