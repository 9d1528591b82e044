"""TensorFlow's ops. Where TensorFlow has a formula for their FLOPs, this is the same one."""

from __future__ import annotations

from nbdebug.ops.table import joined, rows

ROWS = joined(
    rows(
        "Add~Add,AddV2,BiasAdd,BiasAddV1 Sub Mul RealDiv~RealDiv,Div Pow FloorDiv "
        "FloorMod~FloorMod,Mod,TruncateMod",
        flops="output",
    ),
    rows("SquaredDifference", "arithmetic elementwise", "output 2"),
    rows(
        """TruncateDiv Maximum Minimum Atan2 Greater GreaterEqual Less LessEqual
        Equal NotEqual LogicalAnd LogicalOr LogicalNot Select~Select,SelectV2 Square Sqrt Neg Abs
        Reciprocal~Reciprocal,Inv Sign Floor Ceil Round Rint Exp Expm1 Log Log1p Sin Cos Tan Asin
        Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Erf Erfc Softsign IsNan IsInf IsFinite Relu6Grad
        LeakyReluGrad Cumsum Cumprod Where""",
        flops="output",
    ),
    rows("DivNoNan MulNoNan", "guard", "output"),
    rows("Xlogy", "guard", "output 2"),
    rows("Xdivy Xlog1py", "guard"),
    rows("Abs~ComplexAbs"),
    rows("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift Invert", "bitwise"),
    rows("Sigmoid LeakyRelu Elu Selu Softplus", "activation elementwise", "output"),
    rows("Relu", "activation elementwise rectifier", "output"),
    rows("Relu6", "activation elementwise rectifier", "output 2"),
    rows("ReluGrad", "elementwise", "output"),
    rows("Rsqrt", "division elementwise", "output 2"),
    rows("SqrtGrad", "elementwise", "output 2"),
    rows("SigmoidGrad TanhGrad", "elementwise", "output 3"),
    rows("ClipByValue EluGrad", flops="output 2"),
    rows("ReciprocalGrad SoftplusGrad", flops="output 3"),
    rows("RsqrtGrad", flops="output 4"),
    rows("Mean", flops="input"),
    rows("Softmax LogSoftmax", flops="input 5"),
    rows("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", flops="input 8"),
    rows("Sum Prod Max Min All Any ArgMax ArgMin BiasAddGrad", flops="reduction"),
    rows("AddN", flops="across_inputs"),
    rows("L2Loss", flops="l2_loss"),
    # Products, and the layers of networks.
    rows("MatMul~MatMul,BatchMatMul,BatchMatMulV2 BatchMatMulV3", flops="matmul"),
    rows("Einsum", flops="graph_einsum"),
    rows("_FusedMatMul", flops="fused_matmul"),
    rows("Conv2D Conv3D", "product", "convolution"),
    rows("_FusedConv2D", flops="fused_convolution"),
    rows("DepthwiseConv2dNative", "product", "depthwise_convolution"),
    rows("Dilation2D", flops="depthwise_convolution"),
    rows("Conv2DBackpropInput", flops="convolution_input_gradient"),
    rows("Conv2DBackpropFilter", flops="convolution_filter_gradient"),
    rows("MaxPool AvgPool MaxPool3D AvgPool3D", flops="pooling"),
    rows("AvgPoolGrad", flops="average_pooling_gradient"),
    rows("MaxPoolGrad", flops="max_pooling_gradient"),
    rows("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", flops="batch_normalisation"),
    # Variables.
    rows("Variable VariableV2 VarHandleOp", flops="none", pure=False),
    rows("ReadVariableOp", "move reshape", "none", pure=False),
    rows("GatherV2~ResourceGather", flops="none", pure=False),
    rows("Assign~Assign,AssignVariableOp", "move", "none", pure=False),
    rows(
        "Add~AssignAdd,AssignAddVariableOp Sub~AssignSub,AssignSubVariableOp",
        flops="per_update",
        pure=False,
    ),
    rows("ApplyGradientDescent ResourceApplyGradientDescent", flops="gradient_descent", pure=False),
    # Making and moving data, and control flow.
    rows(
        "Identity StopGradient Snapshot Placeholder PlaceholderWithDefault Enter Exit Switch "
        "NextIteration",
        "move reshape",
        "none",
    ),
    rows("Shape ShapeN Size Rank", "layout", "none"),
    rows("Merge", "move", "none"),
    rows("Unpack", "move selection", "none"),
    rows("View", "move selection view", "none"),  # NumPy code: a view that no recorded op made
    rows(
        """Const IdentityN PreventGradient NoOp Cast Reshape Transpose Squeeze ExpandDims
        Fill ZerosLike OnesLike Range ConcatV2~ConcatV2,Concat ConcatOffset Pack
        Split SplitV GetItem~Slice,StridedSlice StridedSliceGrad GatherV2~GatherV2,Gather,GatherNd
        Tile Pad PadV2 MirrorPad BroadcastTo ReverseV2 BroadcastGradientArgs DynamicStitch
        InvertPermutation OneHot SpaceToBatchND BatchToSpaceND SpaceToDepth DepthToSpace LoopCond
        StatelessIf StatelessWhile PartitionedCall _Arg _Retval TensorListReserve TensorListGetItem
        TensorListSetItem TensorListStack TensorListFromTensor""",
        flops="none",
    ),
    rows(
        """If While StatefulPartitionedCall Assert TensorArrayV3 TensorArrayReadV3
        TensorArrayWriteV3 TensorArrayGatherV3 TensorArrayScatterV3 TensorArraySizeV3""",
        flops="none",
        pure=False,
    ),
)
