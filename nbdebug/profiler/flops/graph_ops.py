"""FLOPs of TensorFlow and ONNX ops. Where TensorFlow has a formula, this is the same one."""

from __future__ import annotations

import math

from nbdebug.analysis.speed.calls import Call, size_of
from nbdebug.analysis.speed.products import Formula, matmul
from nbdebug.profiler.flops.formulas import nothing, per_input, per_output, reduction, table
from nbdebug.run.model import Node


def graph_formula(node: Node) -> Formula | None:
    if node.callee == "onnx.function":  # the nodes of its body have the counts
        return nothing
    if node.callee.startswith("onnx.") and node.op_type in _ONNX:
        return _ONNX[node.op_type]
    return _SHARED.get(node.op_type) or _ONNX.get(node.op_type)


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


_SHARED = table(
    (
        per_output(1),
        """Add AddV2 Sub Mul Div RealDiv FloorDiv FloorMod Mod TruncateDiv TruncateMod DivNoNan
        MulNoNan Maximum Minimum Pow Atan2 Greater GreaterEqual Less LessEqual Equal NotEqual
        LogicalAnd LogicalOr LogicalNot Select SelectV2 BiasAdd BiasAddV1 Reciprocal Inv Square Sqrt
        Neg Abs Sign Floor Ceil Round Rint Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh
        Tanh Asinh Acosh Atanh Erf Erfc Sigmoid Relu LeakyRelu Elu Selu Softplus Softsign IsNan
        IsInf IsFinite ReluGrad Relu6Grad LeakyReluGrad Cumsum Cumprod""",
    ),
    (per_output(2), "Rsqrt SquaredDifference Relu6 ClipByValue SqrtGrad EluGrad Xlogy"),
    (per_output(3), "SigmoidGrad TanhGrad ReciprocalGrad SoftplusGrad"),
    (per_output(4), "RsqrtGrad"),
    (per_input(1), "Mean"),
    (per_input(5), "Softmax LogSoftmax"),
    (per_input(8), "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits"),
    (reduction, "Sum Prod Max Min All Any ArgMax ArgMin BiasAddGrad"),
    (across_inputs, "AddN"),
    (l2_loss, "L2Loss"),
    (per_update, "AssignAdd AssignSub AssignAddVariableOp AssignSubVariableOp"),
    (gradient_descent, "ApplyGradientDescent ResourceApplyGradientDescent"),
    (convolution, "Conv2D Conv3D"),
    (depthwise_convolution, "DepthwiseConv2dNative Dilation2D"),
    (convolution_input_gradient, "Conv2DBackpropInput"),
    (convolution_filter_gradient, "Conv2DBackpropFilter"),
    (pooling, "MaxPool AvgPool MaxPool3D AvgPool3D"),
    (average_pooling_gradient, "AvgPoolGrad"),
    (max_pooling_gradient, "MaxPoolGrad"),
    (batch_normalisation, "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"),
    (fused_matmul, "_FusedMatMul"),
    (fused_convolution, "_FusedConv2D"),
    (
        nothing,
        """Const Placeholder PlaceholderWithDefault Variable VariableV2 VarHandleOp ReadVariableOp
        Assign AssignVariableOp Identity IdentityN StopGradient PreventGradient Snapshot NoOp Cast
        Reshape Transpose Squeeze ExpandDims Shape ShapeN Size Rank Fill ZerosLike OnesLike Range
        Concat ConcatV2 ConcatOffset Pack Unpack Split SplitV Slice StridedSlice StridedSliceGrad
        Gather GatherV2 GatherNd ResourceGather Tile Pad PadV2 MirrorPad BroadcastTo ReverseV2
        BroadcastGradientArgs DynamicStitch InvertPermutation OneHot SpaceToBatchND BatchToSpaceND
        SpaceToDepth DepthToSpace Switch Merge Enter Exit NextIteration LoopCond If StatelessIf
        While StatelessWhile PartitionedCall StatefulPartitionedCall Assert _Arg _Retval
        TensorArrayV3 TensorArrayReadV3 TensorArrayWriteV3 TensorArrayGatherV3 TensorArrayScatterV3
        TensorArraySizeV3 TensorListReserve TensorListGetItem TensorListSetItem TensorListStack
        TensorListFromTensor View""",
    ),
)
# ONNX's own ops, and those whose names mean something else in TensorFlow.
_ONNX = table(
    (across_inputs, "Sum Max Min"),
    (mean_across_inputs, "Mean"),
    (per_output(1), "And Or Xor Not Where GreaterOrEqual LessOrEqual IsNaN PRelu Celu Gelu CumSum"),
    (per_output(2), "Clip"),
    (per_output(4), "HardSigmoid"),
    (per_output(5), "HardSwish"),
    (per_input(1), "ReduceMean GlobalAveragePool"),
    (per_input(2), "ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp"),
    (per_input(4), "RMSNormalization"),
    (per_input(8), "LayerNormalization InstanceNormalization GroupNormalization"),
    (reduction, "ReduceSum ReduceProd ReduceMax ReduceMin GlobalMaxPool"),
    (batch_normalisation, "BatchNormalization"),
    (onnx_convolution, "Conv"),
    (onnx_transposed_convolution, "ConvTranspose"),
    (integer_convolution, "ConvInteger QLinearConv"),
    (matmul, "QLinearMatMul"),
    (per_input(2), "QuantizeLinear DequantizeLinear"),
    (per_input(4), "DynamicQuantizeLinear"),
    (local_response, "LRN"),
    (recurrent_layer, "RNN GRU LSTM"),
    (pooling, "AveragePool"),
    (
        nothing,
        """Constant ConstantOfShape Unsqueeze Flatten Expand GatherElements GatherND CastLike Trilu
        Dropout Loop Scan SequenceMap NonZero Compress""",
    ),
)
