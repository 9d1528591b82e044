"""Op types for operators and NumPy calls: TensorFlow's name where one fits."""

from __future__ import annotations

import ast

# The op type, and the name in the `operator` module.
OPERATORS: dict[type[ast.AST], tuple[str, str]] = {
    ast.Add: ("Add", "add"),
    ast.Sub: ("Sub", "sub"),
    ast.Mult: ("Mul", "mul"),
    ast.MatMult: ("MatMul", "matmul"),
    ast.Div: ("RealDiv", "truediv"),
    ast.FloorDiv: ("FloorDiv", "floordiv"),
    ast.Mod: ("FloorMod", "mod"),
    ast.Pow: ("Pow", "pow"),
    ast.LShift: ("LeftShift", "lshift"),
    ast.RShift: ("RightShift", "rshift"),
    ast.BitOr: ("BitwiseOr", "or_"),
    ast.BitXor: ("BitwiseXor", "xor"),
    ast.BitAnd: ("BitwiseAnd", "and_"),
    ast.USub: ("Neg", "neg"),
    ast.UAdd: ("Pos", "pos"),
    ast.Invert: ("Invert", "invert"),
    ast.Eq: ("Equal", "eq"),
    ast.NotEq: ("NotEqual", "ne"),
    ast.Lt: ("Less", "lt"),
    ast.LtE: ("LessEqual", "le"),
    ast.Gt: ("Greater", "gt"),
    ast.GtE: ("GreaterEqual", "ge"),
}

# Attributes of an array that are arrays.
ATTRIBUTES = {"T": "Transpose", "mT": "Transpose", "real": "Real", "imag": "Imag"}

_NUMPY_NAMES = {
    "Abs": "abs absolute fabs",
    "Acos": "arccos",
    "Acosh": "arccosh",
    "Add": "add",
    "All": "all",
    "Any": "any",
    "ArgMax": "argmax",
    "ArgMin": "argmin",
    "Asin": "arcsin",
    "Asinh": "arcsinh",
    "Atan": "arctan",
    "Atan2": "arctan2",
    "Atanh": "arctanh",
    "Bincount": "bincount",
    "BroadcastTo": "broadcast_to",
    "Cast": "astype",
    "Ceil": "ceil",
    "Cholesky": "cholesky",
    "ClipByValue": "clip",
    "ConcatV2": "concatenate",
    "Conj": "conj conjugate",
    "Cos": "cos",
    "Cosh": "cosh",
    "Cumprod": "cumprod",
    "Cumsum": "cumsum",
    "Einsum": "einsum",
    "Equal": "equal",
    "Exp": "exp",
    "ExpandDims": "expand_dims",
    "Expm1": "expm1",
    "Fill": "full",
    "Floor": "floor",
    "FloorDiv": "floor_divide",
    "FloorMod": "remainder",
    "GatherV2": "take",
    "Greater": "greater",
    "GreaterEqual": "greater_equal",
    "Imag": "imag",
    "IsFinite": "isfinite",
    "IsInf": "isinf",
    "IsNan": "isnan",
    "Less": "less",
    "LessEqual": "less_equal",
    "LinSpace": "linspace",
    "Log": "log",
    "Log1p": "log1p",
    "LogicalAnd": "logical_and",
    "LogicalNot": "logical_not",
    "LogicalOr": "logical_or",
    "MatMul": "matmul dot",
    "MatrixDeterminant": "det",
    "MatrixInverse": "inv",
    "MatrixSolve": "solve",
    "Max": "max amax",
    "Maximum": "maximum",
    "Mean": "mean",
    "Min": "min amin",
    "Minimum": "minimum",
    "Mul": "multiply",
    "Neg": "negative",
    "NotEqual": "not_equal",
    "OnesLike": "ones_like",
    "Pack": "stack",
    "Pad": "pad",
    "Pow": "power",
    "Prod": "prod",
    "Qr": "qr",
    "Range": "arange",
    "Real": "real",
    "RealDiv": "divide",
    "Reciprocal": "reciprocal",
    "Reshape": "reshape",
    "Roll": "roll",
    "Round": "round around",
    "Select": "where",
    "Sign": "sign",
    "Sin": "sin",
    "Sinh": "sinh",
    "Split": "split",
    "Sqrt": "sqrt",
    "Square": "square",
    "Squeeze": "squeeze",
    "Sub": "subtract",
    "Sum": "sum",
    "Svd": "svd",
    "Tan": "tan",
    "Tanh": "tanh",
    "Tile": "tile",
    "Transpose": "transpose",
    "Unique": "unique",
    "ZerosLike": "zeros_like",
}
NUMPY_OP_TYPES = {name: op for op, names in _NUMPY_NAMES.items() for name in names.split()}

# These overwrite their first argument, or the array whose method they are.
NUMPY_WRITERS = frozenset(
    {
        *(f"numpy.{name}" for name in ("copyto", "fill_diagonal", "place", "put", "putmask")),
        *(f"numpy.ndarray.{name}" for name in ("fill", "partition", "put", "resize", "sort")),
        *(f"numpy.ndarray.__i{name.rstrip('_')}__" for _, name in OPERATORS.values()),
        "numpy.ndarray.__setitem__",
        "numpy.ndarray.setfield",
        "numpy.put_along_axis",
    }
)
# These do if an argument tells them to.
NUMPY_OPTIONAL_WRITERS = frozenset({"numpy.nan_to_num", "numpy.ndarray.byteswap"})
# Assigning to one of these changes the array.
WRITING_ATTRIBUTES = frozenset({"dtype", "flat", "imag", "real", "shape"})
POSITIONAL_OUT = frozenset(
    """accumulate all amax amin any argmax argmin around choose clip compress concatenate cumprod
    cumsum dot fix max mean median min nancumprod nancumsum nanmax nanmean nanmedian nanmin nanprod
    nanstd nansum nanvar outer prod ptp reduce reduceat round stack std sum take trace
    var""".split()  # noqa: SIM905
)
NUMPY_UNINITIALIZED = frozenset({"numpy.empty", "numpy.empty_like"})
# Keywords with which a NumPy call may write to an argument.
WRITING_KEYWORDS = frozenset({"copy", "dst", "inplace", "overwrite_input"})

# Builtins that move values about or describe them, and compute nothing.
PLUMBING = frozenset(
    """callable classmethod dict enumerate filter frozenset getattr globals hasattr id isinstance
    issubclass iter len locals map next object property range reversed set setattr slice
    staticmethod super type vars zip""".split()  # noqa: SIM905
)
# Builtins that are an op only when they make arrays, as in list(map(np.exp, xs)).
COLLECTORS = frozenset({"list", "sorted", "tuple"})
