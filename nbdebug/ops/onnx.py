"""ONNX's own ops, and those whose names mean something else in TensorFlow."""

from __future__ import annotations

from nbdebug.ops.table import joined, rows

ROWS = joined(
    rows("Add~Sum Maximum~Max Minimum~Min", flops="across_inputs"),
    rows("Mean", flops="mean_across_inputs"),
    rows(
        "Select~Where GreaterOrEqual LessOrEqual IsNan~IsNaN PRelu Celu Gelu CumSum",
        flops="output",
    ),
    rows("And Or Xor Not", "logical", "output"),
    rows("BitShift", "bitwise"),
    rows("ClipByValue~Clip", flops="output 2"),
    rows("HardSigmoid", flops="output 4"),
    rows("HardSwish", flops="output 5"),
    rows("Mean~ReduceMean GlobalAveragePool", flops="input"),
    rows(
        "ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp QuantizeLinear DequantizeLinear",
        flops="input 2",
    ),
    rows("RMSNormalization DynamicQuantizeLinear", flops="input 4"),
    rows("LayerNormalization InstanceNormalization GroupNormalization", flops="input 8"),
    rows(
        "Sum~ReduceSum Prod~ReduceProd Max~ReduceMax Min~ReduceMin GlobalMaxPool", flops="reduction"
    ),
    rows("BatchNormalization", flops="batch_normalisation"),
    rows("MatMul~Gemm", flops="gemm"),
    rows("MatMulInteger QLinearMatMul", flops="matmul"),
    rows("Conv", "product", "onnx_convolution"),
    rows("ConvTranspose", flops="onnx_transposed_convolution"),
    rows("ConvInteger QLinearConv", flops="integer_convolution"),
    rows("LRN", flops="local_response"),
    rows("RNN GRU LSTM", flops="recurrent_layer"),
    rows("AveragePool", flops="pooling"),
    rows("Flatten", "move reshape", "none"),
    rows(
        """Constant ConstantOfShape ExpandDims~Unsqueeze Expand GatherElements GatherV2~GatherND
        CastLike Trilu Loop Scan SequenceMap NonZero Compress""",
        flops="none",
    ),
    rows("Dropout", "random", "none", pure=False),
    rows(
        "RandomNormal RandomNormalLike RandomUniform RandomUniformLike Bernoulli Multinomial",
        "random",
        pure=False,
    ),
)
