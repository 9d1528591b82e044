"""One vocabulary for NumPy's, TensorFlow's and ONNX's ops, and the families that rules speak of."""

from __future__ import annotations

from functools import cache

from nbdebug.run.model import Node


def family(names: str) -> frozenset[str]:
    return frozenset(names.split())


_SYNONYMS = {
    "Abs": "abs ComplexAbs",
    "Add": "AddV2 BiasAdd BiasAddV1",
    "ClipByValue": "Clip",
    "ConcatV2": "Concat",
    "ExpandDims": "Unsqueeze",
    "FloorMod": "Mod TruncateMod fmod",
    "GatherV2": "Gather GatherNd GatherND ResourceGather take_along_axis",
    "GetItem": "StridedSlice Slice",
    "IsNan": "IsNaN isnan",
    "IsInf": "isinf isposinf isneginf",
    "IsFinite": "isfinite",
    "Log": "log log2 log10",
    "MatMul": "BatchMatMul BatchMatMulV2 Gemm inner tensordot vdot vecdot",
    "Max": "ReduceMax maximum.reduce",
    "Mean": "ReduceMean average",
    "Min": "ReduceMin minimum.reduce",
    "Pow": "float_power",
    "Prod": "ReduceProd multiply.reduce",
    "RealDiv": "Div",
    "Reciprocal": "Inv",
    "Select": "SelectV2",
    "Sqrt": "sqrt",
    "Sum": "ReduceSum add.reduce",
}
_CANONICAL = {name: op for op, names in _SYNONYMS.items() for name in names.split()}
_ONNX = {"Where": "Select", "Max": "Maximum", "Min": "Minimum", "Sum": "Add"}

ARITHMETIC = family("Add Sub Mul RealDiv Pow FloorDiv FloorMod SquaredDifference")
COMPARISONS = family("Equal NotEqual Less LessEqual Greater GreaterEqual isclose allclose")
BIT_OPS = family(
    """BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift Invert BitShift bitwise_and bitwise_or
    bitwise_xor left_shift right_shift invert bitwise_xor.reduce bitwise_count"""
)
EXPONENTIALS = family("Exp Expm1 Sinh Cosh exp2")
ACTIVATIONS = family("Maximum Relu Relu6 LeakyRelu Elu Selu Tanh Sigmoid expit Softplus")
PRODUCTS = family("MatMul Einsum Conv2D Conv3D Conv DepthwiseConv2dNative")
ELEMENTWISE = (
    ARITHMETIC
    | EXPONENTIALS
    | ACTIVATIONS
    | (COMPARISONS - {"allclose"})
    | family(
        """Abs Neg Pos Square Sqrt Rsqrt Reciprocal Log Log1p Sin Cos Tan Asin Acos Atan Atan2 Acosh
        Asinh Atanh SqrtGrad SigmoidGrad TanhGrad ReluGrad
        Minimum ClipByValue Floor Ceil Round Sign Cast Select Real Imag Conj degrees
        radians deg2rad rad2deg hypot cbrt logaddexp ndtri logit"""
    )
)
# The result holds the first operand's elements, all of them and in the same order.
RESHAPES = family(
    """Reshape ExpandDims Squeeze Flatten Identity StopGradient Snapshot ReadVariableOp Placeholder
    PlaceholderWithDefault Enter Exit Switch NextIteration ravel flatten copy deepcopy view array
    asarray ascontiguousarray atleast_1d atleast_2d item float float64"""
)
SELECTIONS = family("GetItem GatherV2 View Split Unpack compress extract delete diag diagonal")
# Every element of the result is an element of an operand.
MOVES = (
    RESHAPES
    | SELECTIONS
    | family(
        """Transpose swapaxes moveaxis ConcatV2 Pack vstack hstack dstack column_stack append
        insert Tile repeat Roll flip BroadcastTo Pad SetItem Assign Merge sliding_window_view
        meshgrid array_split block rot90 flipud fliplr"""
    )
)
REDUCTIONS = family("Sum Mean Prod Max Min std var median norm sum max min ptp trace")


def operation(node: Node) -> str:
    """What a node computes, however it was spelt: `a += b`, `np.add` and AddV2 are all "Add"."""
    return _operation(node.op_type, node.callee)


@cache
def _operation(op_type: str, callee: str) -> str:
    if callee.startswith("onnx.") and op_type in _ONNX:
        return _ONNX[op_type]
    if op_type.startswith("Assign"):
        op_type = op_type.removeprefix("Assign").removesuffix("VariableOp") or "Assign"
    return _CANONICAL.get(op_type, op_type)


def is_graph_node(node: Node) -> bool:
    return "output_dtypes" in node.attributes


def is_update(node: Node) -> bool:
    """Whether NumPy code wrote it as `a += b` or the like."""
    return node.op_type.startswith("Assign") and node.callee.startswith("operator.")


def is_store(node: Node) -> bool:
    return node.callee == "operator.setitem"


def library_of(node: Node) -> str:
    """The package of a call whose insides went unseen; nothing for NumPy, Python and graphs."""
    package = node.callee.partition(".")[0]
    return "" if package in ("numpy", "operator", "builtins", "math", "onnx", "copy") else package
