"""FLOPs of TensorFlow and ONNX ops. Where TensorFlow has a formula, this is the same one."""

from __future__ import annotations

import math

from nbdebug.analysis.speed.calls import Call, size_of
from nbdebug.analysis.speed.products import matmul


def across_inputs(call: Call) -> int:
    return (len(call.inputs) - 1) * call.output_size


def mean_across_inputs(call: Call) -> int:
    return len(call.inputs) * call.output_size


def l2_loss(call: Call) -> int:
    return 3 * call.input_size - 1


def per_update(call: Call) -> int:
    """Resource updates have no output, and their first input is a handle."""
    return size_of(call.inputs[-1])


def gradient_descent(call: Call) -> int:
    return 2 * per_update(call)


def convolution(call: Call) -> int:
    """The filter is its window x input channels x output channels."""
    return 2 * call.output_size * math.prod(call.inputs[1].shape[:-1])


def depthwise_convolution(call: Call) -> int:
    return 2 * call.output_size * math.prod(call.inputs[1].shape[:2])


def _backprop(call: Call, image_size: int, filter_shape: tuple[int, ...]) -> int:
    height, width, _, channels = filter_shape
    strides: int = math.prod(call.node.attributes["strides"])
    return 2 * image_size * height * width * channels // strides


def convolution_input_gradient(call: Call) -> int:
    return _backprop(call, call.output_size, call.inputs[1].shape)


def convolution_filter_gradient(call: Call) -> int:
    return _backprop(call, call.input_size, call.outputs[0].shape)


def _window(call: Call) -> int:
    attributes = call.node.attributes
    return int(math.prod(attributes.get("ksize") or attributes["kernel_shape"]))


def pooling(call: Call) -> int:
    return _window(call) * call.output_size


def average_pooling_gradient(call: Call) -> int:
    return 2 * _window(call) * size_of(call.inputs[1])


def max_pooling_gradient(call: Call) -> int:
    return (_window(call) + 1) * size_of(call.inputs[1])


def batch_normalisation(call: Call) -> int:
    """Subtract, divide, scale and shift; training also takes the mean and the variance."""
    attributes = call.node.attributes
    is_training = attributes.get("is_training") or attributes.get("training_mode")
    return (8 if is_training else 4) * call.input_size


def _bias(call: Call) -> int:
    return call.output_size if len(call.inputs) > 2 else 0


def fused_matmul(call: Call) -> int:
    return matmul(call) + _bias(call)


def fused_convolution(call: Call) -> int:
    return convolution(call) + _bias(call)


def onnx_convolution(call: Call) -> int:
    """The weights are output channels x input channels of a group x the window."""
    return 2 * call.output_size * math.prod(call.inputs[1].shape[1:]) + _bias(call)


def onnx_transposed_convolution(call: Call) -> int:
    return 2 * call.input_size * math.prod(call.inputs[1].shape[1:]) + _bias(call)


def integer_convolution(call: Call) -> int:
    """QLinearConv has a scale and a zero point before its weights."""
    weights = call.inputs[3 if call.node.op_type == "QLinearConv" else 1]
    return 2 * call.output_size * math.prod(weights.shape[1:])


def recurrent_layer(call: Call) -> int:
    """Every position meets all the input and recurrent weights once. Gates are left out."""
    positions = math.prod(call.inputs[0].shape[:2])
    return 2 * positions * (size_of(call.inputs[1]) + size_of(call.inputs[2]))


def local_response(call: Call) -> int:
    """Square, sum over the window, scale, shift, raise and divide."""
    return (int(call.node.attributes["size"]) + 4) * call.input_size
